//! One worker's sliding window of downloads, bounded in bytes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use silt_types::byte_range::coalesce_ranges;
use silt_types::parallel::{self, lock};
use silt_types::{Lease, RandomAccessFile, Result};

use super::TaskQueue;

/// A connection carries about 90 MB/s, so a request of this size takes a tenth of a second.
pub const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// A full window holds at least this many requests, which run in parallel.
const MIN_REQUESTS_PER_WINDOW: u64 = 8;
/// The size of a worker's first request. Short requests in parallel deliver the first bytes soonest.
const MIN_REQUEST_BYTES: u64 = 1 << 20;
/// A request may be larger by this fraction of the bytes before it, which take longer to decode than it to arrive.
const REQUEST_GROWTH_DIVISOR: u64 = 6;
/// What one core decodes while a request is in flight. A larger window would only touch more memory.
const INITIAL_WINDOW_BYTES: u64 = 32 << 20;
/// A window grows to this size if the store is too slow for the initial one.
pub const MAX_WINDOW_BYTES: u64 = 64 << 20;
/// A read that takes this long has waited for a download.
const MIN_STALL: Duration = Duration::from_millis(10);
/// The budget of the process is one full window for each core, up to this many.
const MAX_FULL_WINDOWS: u64 = 16;

/// The number of windows that share the budget.
static WINDOW_COUNT: AtomicU64 = AtomicU64::new(0);

/// Requests the ranges of queued files in order, as reading frees capacity.
pub struct Window {
    queue: Arc<TaskQueue>,
    state: Mutex<WindowState>,
}

#[derive(Default)]
struct WindowState {
    files: VecDeque<QueuedFile>,
    /// The bytes that have ever been enqueued, which set the size of the next request.
    enqueued_bytes: u64,
    read_bytes: u64,
    /// What stalls have added to the initial capacity.
    extra_capacity: u64,
}

struct QueuedFile {
    task_index: usize,
    is_claimed_here: bool,
    file: Arc<dyn RandomAccessFile>,
    unrequested: VecDeque<Range<u64>>,
    leases: Vec<(Range<u64>, Lease)>,
}

/// A queued file. Dropping it frees its part of the window.
struct PrefetchedFile {
    window: Arc<Window>,
    task_index: usize,
    file: Arc<dyn RandomAccessFile>,
    _footer: Lease,
}

fn count_common_bytes(left: &Range<u64>, right: &Range<u64>) -> u64 {
    left.end
        .min(right.end)
        .saturating_sub(left.start.max(right.start))
}

impl Window {
    pub fn new(queue: Arc<TaskQueue>) -> Arc<Self> {
        WINDOW_COUNT.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self {
            queue,
            state: Mutex::default(),
        })
    }

    /// Queues `ranges` of a task's file, and returns the handle to read them through. The handle keeps `footer`.
    pub fn enqueue_file(
        self: &Arc<Self>,
        task_index: usize,
        file: Arc<dyn RandomAccessFile>,
        ranges: Vec<Range<u64>>,
        footer: Lease,
    ) -> Arc<dyn RandomAccessFile> {
        let mut state = lock(&self.state);
        // Several requests must fit in the window, or they would run one at a time.
        let max_request_bytes = (state.get_capacity() / MIN_REQUESTS_PER_WINDOW)
            .clamp(MIN_REQUEST_BYTES, MAX_REQUEST_BYTES);
        let mut unrequested = VecDeque::new();
        for range in coalesce_ranges(ranges) {
            let end = range.end.min(file.size());
            let mut start = range.start;
            while start < end {
                let request_bytes =
                    MIN_REQUEST_BYTES + state.enqueued_bytes / REQUEST_GROWTH_DIVISOR;
                let request_count = (end - start).div_ceil(request_bytes.min(max_request_bytes));
                let length = (end - start).div_ceil(request_count);
                unrequested.push_back(start..start + length);
                state.enqueued_bytes += length;
                start += length;
            }
        }
        let queued = QueuedFile {
            task_index,
            is_claimed_here: false,
            file: file.clone(),
            unrequested,
            leases: Vec::new(),
        };
        state.files.push_back(queued);
        self.send_requests(&mut state);
        Arc::new(PrefetchedFile {
            window: self.clone(),
            task_index,
            file,
            _footer: footer,
        })
    }

    /// Claims a task for this window's worker. Returns `false` if another worker has it.
    pub fn try_claim_task(&self, task_index: usize) -> bool {
        let mut state = lock(&self.state);
        let is_claimed_here = self.queue.try_claim(task_index);
        if let Some(queued) = state.find_file(task_index) {
            queued.is_claimed_here = is_claimed_here;
        }
        is_claimed_here
    }

    fn send_requests(&self, state: &mut WindowState) {
        state
            .files
            .retain(|queued| queued.is_claimed_here || !self.queue.is_claimed(queued.task_index));
        let capacity = state.get_capacity();
        let leases = state.files.iter().flat_map(|queued| &queued.leases);
        let mut leased_bytes: u64 = leases.map(|(range, _)| range.end - range.start).sum();
        for queued in &mut state.files {
            while let Some(range) = queued.unrequested.front().cloned() {
                leased_bytes += range.end - range.start;
                if leased_bytes > capacity {
                    return;
                }
                queued.unrequested.pop_front();
                queued.lease_range(range);
            }
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        WINDOW_COUNT.fetch_sub(1, Ordering::Relaxed);
    }
}

impl WindowState {
    /// Returns the window's size, within its share of the budget of the process.
    fn get_capacity(&self) -> u64 {
        let budget = MAX_WINDOW_BYTES * (parallel::get_thread_count() as u64).min(MAX_FULL_WINDOWS);
        (budget / WINDOW_COUNT.load(Ordering::Relaxed))
            .min(INITIAL_WINDOW_BYTES + self.extra_capacity)
    }

    /// Grows the window after a read has waited, unless it waited for the first bytes, which no window can hide.
    fn record_stall(&mut self) {
        if self.read_bytes >= INITIAL_WINDOW_BYTES / 2 {
            self.extra_capacity = (self.extra_capacity + MAX_REQUEST_BYTES)
                .min(MAX_WINDOW_BYTES - INITIAL_WINDOW_BYTES);
        }
    }

    fn find_file(&mut self, task_index: usize) -> Option<&mut QueuedFile> {
        self.files
            .iter_mut()
            .find(|queued| queued.task_index == task_index)
    }
}

impl QueuedFile {
    fn lease_range(&mut self, range: Range<u64>) {
        self.leases.push((range.clone(), self.file.prefetch(range)));
    }

    /// Requests, whatever the capacity, the queued ranges that a read of `range` needs.
    fn request_overlapping(&mut self, range: &Range<u64>) {
        let leased_bytes: u64 = self
            .leases
            .iter()
            .map(|(leased, _)| count_common_bytes(leased, range))
            .sum();
        if leased_bytes >= range.end - range.start {
            return;
        }
        for queued_range in std::mem::take(&mut self.unrequested) {
            if count_common_bytes(&queued_range, range) > 0 {
                self.lease_range(queued_range);
            } else {
                self.unrequested.push_back(queued_range);
            }
        }
    }
}

impl RandomAccessFile for PrefetchedFile {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if let Some(queued) = lock(&self.window.state).find_file(self.task_index) {
            queued.request_overlapping(&(offset..offset.saturating_add(buffer.len() as u64)));
        }
        let start_time = Instant::now();
        self.file.read_at(offset, buffer)?;
        let mut state = lock(&self.window.state);
        if start_time.elapsed() >= MIN_STALL {
            state.record_stall();
        }
        state.read_bytes += buffer.len() as u64;
        Ok(())
    }

    fn has_changed(&self) -> bool {
        self.file.has_changed()
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn is_gzip_encoded(&self) -> bool {
        self.file.is_gzip_encoded()
    }

    fn prefetch(&self, range: Range<u64>) -> Lease {
        self.file.prefetch(range)
    }

    fn release(&self, range: Range<u64>) {
        let mut state = lock(&self.window.state);
        let Some(queued) = state.find_file(self.task_index) else {
            return;
        };
        let lease_count = queued.leases.len();
        queued
            .leases
            .retain(|(leased, _)| leased.start < range.start || leased.end > range.end);
        if queued.leases.len() < lease_count {
            self.window.send_requests(&mut state);
        }
    }
}

impl Drop for PrefetchedFile {
    fn drop(&mut self) {
        let mut state = lock(&self.window.state);
        let Some(position) = state
            .files
            .iter()
            .position(|queued| queued.task_index == self.task_index)
        else {
            return;
        };
        // An unclaimed task is dropped when its worker stops, and then nothing more should be requested.
        if state
            .files
            .remove(position)
            .is_some_and(|queued| queued.is_claimed_here)
        {
            self.window.send_requests(&mut state);
        }
    }
}
