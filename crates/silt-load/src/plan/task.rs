//! Splits source files into units of parallel work.

use serde::{Deserialize, Serialize};
use silt_formats::{FileSplit, ReadOptions};
use silt_types::{FileMeta, parallel};

const MIN_SPLIT_BYTES: u64 = 4 << 20;
const MAX_SPLIT_BYTES: u64 = 64 << 20;
const SPLITS_PER_THREAD: u64 = 24;
/// The total task cost that justifies another worker, and therefore another data file.
pub(crate) const MIN_WORKER_COST: u64 = 1 << 20;
/// Opening a file takes about as long as reading this many bytes.
const OPEN_COST_BYTES: u64 = 8 << 10;

/// One split of one source file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    /// The index of the file in the micro-batch. The writer records it as the lineage of the rows.
    pub file_index: u32,
    pub split: FileSplit,
}

impl Task {
    pub fn byte_count(&self) -> u64 {
        self.split.end - self.split.start
    }

    /// Estimates the duration of the task, in bytes read.
    pub fn estimate_cost(&self) -> u64 {
        self.byte_count() + OPEN_COST_BYTES
    }

    pub fn is_first_split(&self) -> bool {
        self.split.start == 0
    }

    pub fn get_file<'a>(&self, files: &'a [FileMeta]) -> &'a FileMeta {
        &files[self.file_index as usize]
    }

    /// Returns the task that reads the same file as one split.
    pub fn to_whole_file(self, files: &[FileMeta]) -> Self {
        Self {
            split: FileSplit::from_whole_file(self.get_file(files)),
            ..self
        }
    }
}

pub(crate) fn create_whole_file_tasks(files: &[FileMeta]) -> Vec<Task> {
    files
        .iter()
        .zip(0..)
        .map(|(file, file_index)| Task {
            file_index,
            split: FileSplit::from_whole_file(file),
        })
        .collect()
}

/// Creates the tasks of `selected_files`, each of which is an index into `files` and whether it may be split.
pub(crate) fn create_tasks(
    files: &[FileMeta],
    selected_files: &[(u32, bool)],
    read_options: &ReadOptions,
    split_bytes: Option<u64>,
) -> Vec<Task> {
    let split_bytes = split_bytes.unwrap_or_else(|| {
        let total_bytes: u64 = selected_files
            .iter()
            .map(|&(file_index, _)| files[file_index as usize].size)
            .sum();
        (total_bytes / (SPLITS_PER_THREAD * parallel::get_thread_count() as u64))
            .clamp(MIN_SPLIT_BYTES, MAX_SPLIT_BYTES)
    });
    let mut tasks = Vec::with_capacity(selected_files.len());
    for &(file_index, may_split) in selected_files {
        let max_bytes = if may_split {
            split_bytes.max(1)
        } else {
            u64::MAX
        };
        let splits = FileSplit::plan_splits(&files[file_index as usize], read_options, max_bytes);
        tasks.extend(splits.into_iter().map(|split| Task { file_index, split }));
    }
    tasks
}
