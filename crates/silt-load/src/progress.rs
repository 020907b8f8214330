//! The state that a running statement shares with the threads that observe or stop it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use silt_types::{Error, ErrorClass, Result};

/// The handle through which other threads observe and control one statement.
#[derive(Debug, Default)]
pub struct StatementHandle {
    /// The progress of the current stage.
    pub counters: ProgressCounters,
    /// Stops or cancels the statement.
    pub cancellation: CancellationToken,
    /// Makes a continuous load list its source.
    pub listing_trigger: ListingTrigger,
}

/// The number of files and bytes that the current stage must read, and has read.
#[derive(Debug, Default)]
pub struct ProgressCounters {
    /// The number of source files in the stage.
    pub total_files: AtomicU64,
    /// The total size of the source files in the stage.
    pub total_bytes: AtomicU64,
    /// The number of files whose first split has been read.
    pub files_read: AtomicU64,
    /// The number of bytes read. It can exceed `total_bytes`, because splits overlap.
    pub bytes_read: AtomicU64,
}

impl ProgressCounters {
    pub(crate) fn start_stage(&self, total_files: u64, total_bytes: u64) {
        self.total_files.store(total_files, Relaxed);
        self.total_bytes.store(total_bytes, Relaxed);
        self.files_read.store(0, Relaxed);
        self.bytes_read.store(0, Relaxed);
    }
}

/// A request to stop work, either after the current micro-batch or immediately.
#[derive(Debug, Default)]
pub struct CancellationToken {
    is_cancelled: AtomicBool,
    is_stopping: AtomicBool,
}

impl CancellationToken {
    /// Ends the statement as soon as possible, without another commit.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Relaxed);
        self.request_stop();
    }

    /// Ends a stream after the current micro-batch.
    pub fn request_stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Returns `true` after [`request_stop`](Self::request_stop) or [`cancel`](Self::cancel).
    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Relaxed)
    }

    /// Returns a `Cancelled` error after [`cancel`](Self::cancel).
    pub fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled.load(Relaxed) {
            return Err(Error::new(
                ErrorClass::Cancelled,
                "interrupted before the commit",
            ));
        }
        Ok(())
    }
}

/// Requests that a continuous load list its source without waiting for a notification.
#[derive(Debug, Default)]
pub struct ListingTrigger {
    last_requested_id: AtomicU64,
    last_completed_id: AtomicU64,
}

impl ListingTrigger {
    /// Requests a listing, and returns the request id for [`is_completed`](Self::is_completed).
    pub fn request_listing(&self) -> u64 {
        self.last_requested_id.fetch_add(1, Relaxed) + 1
    }

    /// Returns `true` if a trigger that started after the request has ended.
    pub fn is_completed(&self, request_id: u64) -> bool {
        self.last_completed_id.load(Relaxed) >= request_id
    }

    pub(crate) fn last_requested_id(&self) -> u64 {
        self.last_requested_id.load(Relaxed)
    }

    pub(crate) fn has_pending_request(&self) -> bool {
        !self.is_completed(self.last_requested_id())
    }

    pub(crate) fn complete_requests(&self, last_request_id: u64) {
        self.last_completed_id.store(last_request_id, Relaxed);
    }
}
