//! The counts and warnings that a load returns.

use std::time::Duration;

use silt_types::{Error, FileUrl};

/// The maximum number of file names in one warning.
const MAX_FILE_NAMES_PER_WARNING: usize = 5;

/// The result of a load, or of one of its micro-batches.
#[derive(Clone, Debug, Default)]
pub struct LoadMetrics {
    /// The number of rows that were committed.
    pub row_count: u64,
    /// The total size of the loaded source files.
    pub byte_count: u64,
    /// The number of source files that were loaded.
    pub loaded_file_count: u64,
    /// The number of files that were skipped because they were loaded earlier, including modified ones.
    pub skipped_file_count: u64,
    /// The number of files that were modified after an earlier load.
    pub modified_file_count: u64,
    /// The number of rows with a value in the rescued data column.
    pub rescued_row_count: u64,
    /// The table version after the load.
    pub version: Option<u64>,
    /// The time spent reading, writing and committing.
    pub duration: Duration,
    /// Non-fatal diagnostics.
    pub warnings: Vec<String>,
    /// The URL and the error of each file that failed and was skipped.
    pub failed_files: Vec<(FileUrl, Error)>,
    /// The URLs of files that are deferred to a later load, because they are empty or still being written.
    pub deferred_urls: Vec<FileUrl>,
}

impl LoadMetrics {
    pub(crate) fn add_warning(&mut self, warning: impl Into<String>) {
        self.warnings.push(warning.into());
    }

    /// Adds the warning `message: a, b and 3 more`, unless `file_names` is empty.
    pub(crate) fn add_file_warning<'a>(
        &mut self,
        message: &str,
        file_names: impl IntoIterator<Item = &'a str>,
    ) {
        let mut file_names = file_names.into_iter();
        let first_names: Vec<_> = file_names
            .by_ref()
            .take(MAX_FILE_NAMES_PER_WARNING)
            .collect();
        if first_names.is_empty() {
            return;
        }
        let list = first_names.join(", ");
        match file_names.count() {
            0 => self.add_warning(format!("{message}: {list}")),
            omitted_count => {
                self.add_warning(format!("{message}: {list} and {omitted_count} more"))
            }
        }
    }

    pub(crate) fn merge_metrics(&mut self, other: Self) {
        self.row_count += other.row_count;
        self.byte_count += other.byte_count;
        self.loaded_file_count += other.loaded_file_count;
        self.skipped_file_count += other.skipped_file_count;
        self.modified_file_count += other.modified_file_count;
        self.rescued_row_count += other.rescued_row_count;
        self.duration += other.duration;
        self.version = other.version.or(self.version);
        self.warnings.extend(other.warnings);
        self.failed_files.extend(other.failed_files);
        self.deferred_urls.extend(other.deferred_urls);
    }
}
