//! The result of a stage.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use silt_table::WrittenFile;
use silt_types::Error;

use crate::plan::Task;

/// The reason to discard the rows that a stage read from a source file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum FileFailure {
    /// The file could not be decoded, or a row violated a constraint.
    Invalid(Error),
    /// The file was deleted after it was listed.
    Missing,
    /// The file's size, modification time or ETag changed during the read.
    ModifiedDuringRead,
    /// A split may not start at a record boundary. The file must be read again as one split.
    InvalidSplitBoundary,
}

/// What a stage wrote, and what it found out about each file. The `u32` values are file indices.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StageResult {
    /// The stage ended before all tasks were read. It has no data files.
    pub is_aborted: bool,
    pub data_files: Vec<WrittenFile>,
    pub file_failures: BTreeMap<u32, FileFailure>,
    /// The tasks that need another schema.
    pub schema_mismatch_tasks: Vec<Task>,
    /// A split file had an error that fails the load if it recurs when the file is read as one split.
    pub has_unconfirmed_failure: bool,
    /// The error that fails the load.
    pub fatal_error: Option<(u32, Error)>,
    pub rescued_row_counts: BTreeMap<u32, u64>,
    /// The files that each warning applies to.
    pub warnings: BTreeMap<String, Vec<u32>>,
}

impl StageResult {
    /// Keeps the error of the first file, so that the result depends less on thread timing.
    pub fn record_fatal_error(&mut self, file_index: u32, error: Error) {
        if self
            .fatal_error
            .as_ref()
            .is_none_or(|(first_index, _)| file_index < *first_index)
        {
            self.fatal_error = Some((file_index, error));
        }
    }

    /// Merges the result of a task group. `file_indices` maps the group's file indices to the stage's.
    pub fn merge_group_result(&mut self, group_result: Self, file_indices: &[u32]) {
        let Self {
            is_aborted,
            data_files,
            file_failures,
            schema_mismatch_tasks,
            has_unconfirmed_failure,
            fatal_error,
            rescued_row_counts,
            warnings,
        } = group_result;
        let map_index = |group_index: u32| file_indices[group_index as usize];
        self.is_aborted |= is_aborted;
        self.has_unconfirmed_failure |= has_unconfirmed_failure;
        for mut data_file in data_files {
            for range in &mut data_file.ranges {
                range.source_index = map_index(range.source_index);
            }
            self.data_files.push(data_file);
        }
        for (index, failure) in file_failures {
            self.file_failures
                .entry(map_index(index))
                .or_insert(failure);
        }
        for task in schema_mismatch_tasks {
            self.schema_mismatch_tasks.push(Task {
                file_index: map_index(task.file_index),
                ..task
            });
        }
        if let Some((index, error)) = fatal_error {
            self.record_fatal_error(map_index(index), error);
        }
        for (index, row_count) in rescued_row_counts {
            *self.rescued_row_counts.entry(map_index(index)).or_default() += row_count;
        }
        for (warning, indices) in warnings {
            self.warnings
                .entry(warning)
                .or_default()
                .extend(indices.into_iter().map(map_index));
        }
    }
}
