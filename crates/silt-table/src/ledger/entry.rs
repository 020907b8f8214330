//! What the ledger records about one source file.

use std::sync::Arc;

use silt_types::FileMeta;

/// The outcome of a source file's last load. The discriminants are stored in segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The file's rows were committed.
    Loaded = 0,
    /// The file was recorded without being read.
    Marked = 1,
    /// The file could not be loaded.
    Failed = 2,
    /// A tombstone, which hides older entries.
    Forgotten = 3,
}

impl Status {
    /// Returns the name that `load_history()` shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Loaded => "loaded",
            Self::Marked => "marked",
            Self::Failed => "failed",
            Self::Forgotten => "forgotten",
        }
    }
}

/// Consecutive rows of a data file that were loaded from one source file.
#[derive(Clone, Debug, PartialEq)]
pub struct DataFileRowRange {
    /// The `path` of the data file's `add` action.
    pub data_file: Arc<str>,
    /// The index of the first row in the data file.
    pub first_row: u64,
    /// The number of rows.
    pub row_count: u64,
}

/// The ledger's record of one source file.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The source file, as it was when it was recorded.
    pub file: FileMeta,
    /// The outcome of the load.
    pub status: Status,
    /// Microseconds since the Unix epoch.
    pub recorded_at: i64,
    /// The table version that recorded the entry, or `None` if it is not committed yet.
    pub version: Option<u64>,
    /// The rows of every load of the file, or `None` if they have no lineage.
    pub row_ranges: Option<Vec<DataFileRowRange>>,
    /// The error message of a failed file.
    pub error: Option<String>,
}

impl Entry {
    /// Creates an uncommitted entry with no rows. `recorded_at` is in microseconds since the Unix epoch.
    pub fn new(file: FileMeta, status: Status, recorded_at: i64) -> Self {
        let row_ranges = (status != Status::Marked).then(Vec::new);
        Self {
            file,
            status,
            recorded_at,
            version: None,
            row_ranges,
            error: None,
        }
    }

    /// Returns the number of rows loaded from the file, or `None` if they have no lineage.
    pub fn row_count(&self) -> Option<u64> {
        self.row_ranges
            .as_ref()
            .map(|ranges| ranges.iter().map(|range| range.row_count).sum())
    }
}

/// The state of a listed file according to the ledger.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileLoadState {
    /// The file has no entry.
    New,
    /// Its last load failed.
    Failed,
    /// This version of the file was loaded or marked.
    Loaded,
    /// Another version of the file was loaded or marked.
    Modified,
}
