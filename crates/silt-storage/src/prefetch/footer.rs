//! Keeps the metadata that planning a task reads, because the task's reader reads it again.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use silt_types::parallel::lock;
use silt_types::{Lease, RandomAccessFile, Result};

/// Leases on a file's footers, and their total size.
#[derive(Default)]
pub struct FooterLeases {
    ranges: Vec<Range<u64>>,
    leases: Vec<Lease>,
}

impl FooterLeases {
    /// Starts to download `range` of `file`, unless an earlier range contains it.
    pub fn add_range(&mut self, file: &dyn RandomAccessFile, range: Range<u64>) {
        if !self
            .ranges
            .iter()
            .any(|leased| leased.start <= range.start && range.end <= leased.end)
        {
            self.leases.push(file.prefetch(range.clone()));
            self.ranges.push(range);
        }
    }

    pub fn total_bytes(&self) -> u64 {
        silt_types::byte_range::sum_lengths(&self.ranges)
    }
}

/// A file that leases every range that is read through it.
pub struct RetainingFile {
    pub file: Arc<dyn RandomAccessFile>,
    pub footers: Mutex<FooterLeases>,
}

impl RandomAccessFile for RetainingFile {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        lock(&self.footers).add_range(
            &*self.file,
            offset..offset.saturating_add(buffer.len() as u64),
        );
        self.file.read_at(offset, buffer)
    }

    fn has_changed(&self) -> bool {
        self.file.has_changed()
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn prefetch(&self, range: Range<u64>) -> Lease {
        self.file.prefetch(range)
    }
}
