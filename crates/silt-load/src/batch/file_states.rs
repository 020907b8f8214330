//! The state machine of a micro-batch. It does no I/O.
//!
//! Invariant: the data files contain all rows of each `Written` source file exactly once, and no other rows.
//! A schema mismatch, a failed file and a commit conflict all restore it in the same way. The affected data files
//! are discarded, and the other source files that had rows in them become `Pending` again.

use std::collections::BTreeMap;

use silt_table::{NO_SOURCE_FILE, WrittenFile};
use silt_types::Error;

use crate::exec::{FileFailure, StageResult};
use crate::plan::Task;

/// After this many stages, an unconfirmed failure disables splitting, so that each file does not cost a stage.
const MAX_STAGES_BEFORE_UNSPLIT_READ: u32 = 2;

#[derive(Clone, Debug)]
pub(crate) enum FileState {
    Pending,
    /// The data files contain its rows.
    Written {
        stage_number: u32,
        rescued_row_count: u64,
    },
    Failed(Error),
    Missing,
    ModifiedDuringRead,
    /// Another writer committed it after it was listed.
    LoadedConcurrently,
}

impl FileState {
    pub fn is_written(&self) -> bool {
        matches!(self, Self::Written { .. })
    }
}

/// What the driver must do next.
#[derive(Debug)]
#[must_use]
pub(crate) enum NextStep {
    /// Discard the inferred schema, and plan again.
    Replan,
    /// Extend the inferred schema to these tasks, and plan again.
    RefineSchema(Vec<Task>),
    /// Run a stage over the pending files, under the current plan.
    RunStage,
    /// No file is pending.
    Commit,
    Fail(Error),
}

/// Which results of a stage lead to another stage.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RetryMode {
    /// Continues until the invariant holds and no file is pending.
    UntilConsistent,
    /// Repeats all files after a schema mismatch, and otherwise accepts the result. For a stage that writes nothing.
    OnSchemaMismatch,
}

/// The properties of a plan that the transitions depend on.
#[derive(Clone, Copy, Debug)]
pub(super) struct PlanProperties {
    /// The data files of the previous plan are valid under this one.
    pub keeps_data_files: bool,
    /// Each row comes from exactly one source file.
    pub has_row_lineage: bool,
    /// The schema depends on which files are included.
    pub depends_on_files: bool,
}

pub(crate) struct FileStates {
    retry_mode: RetryMode,
    states: Vec<FileState>,
    may_split: Vec<bool>,
    data_files: Vec<WrittenFile>,
    /// The data files that the driver must delete.
    discarded_data_files: Vec<WrittenFile>,
    stage_count: u32,
    has_row_lineage: bool,
    plan_depends_on_files: bool,
    warnings: BTreeMap<String, Vec<u32>>,
}

impl FileStates {
    pub(super) fn new(file_count: usize, retry_mode: RetryMode) -> Self {
        Self {
            retry_mode,
            states: vec![FileState::Pending; file_count],
            may_split: vec![true; file_count],
            data_files: Vec::new(),
            discarded_data_files: Vec::new(),
            stage_count: 0,
            has_row_lineage: true,
            plan_depends_on_files: false,
            warnings: BTreeMap::new(),
        }
    }

    /// Returns the state of each source file, by file index.
    pub fn states(&self) -> &[FileState] {
        &self.states
    }

    pub(super) fn data_files(&self) -> &[WrittenFile] {
        &self.data_files
    }

    /// Returns the number of stages that have ended, which is also the number of the last one.
    pub(super) fn stage_count(&self) -> u32 {
        self.stage_count
    }

    /// Returns the indices of the files that each warning of a reader applies to.
    pub(super) fn warnings(&self) -> &BTreeMap<String, Vec<u32>> {
        &self.warnings
    }

    pub(super) fn disable_splitting(&mut self) {
        self.may_split.fill(false);
    }

    /// Returns the index of each pending file and whether it may be split. Files that may not be split are first.
    pub(super) fn list_pending_files(&self) -> Vec<(u32, bool)> {
        let mut files = self.list_files(|state| matches!(state, FileState::Pending));
        files.sort_by_key(|&(_, may_split)| may_split);
        files
    }

    /// Returns the index of each file that a plan must cover, and whether it may be split.
    pub(super) fn list_included_files(&self) -> Vec<(u32, bool)> {
        self.list_files(|state| matches!(state, FileState::Pending | FileState::Written { .. }))
    }

    fn list_files(&self, predicate: impl Fn(&FileState) -> bool) -> Vec<(u32, bool)> {
        let indices = (0..self.states.len()).filter(|&index| predicate(&self.states[index]));
        indices
            .map(|index| (index as u32, self.may_split[index]))
            .collect()
    }

    /// Applies the latest ledger. `should_load` has one value for each file. The driver must then plan again.
    pub(super) fn apply_ledger_state(&mut self, should_load: impl IntoIterator<Item = bool>) {
        for (state, should_load) in self.states.iter_mut().zip(should_load) {
            if !should_load {
                *state = FileState::LoadedConcurrently;
            } else if matches!(state, FileState::LoadedConcurrently) {
                *state = FileState::Pending;
            }
        }
        if self.has_row_lineage {
            self.discard_invalidated_data_files();
        } else {
            self.discard_all_data_files();
        }
    }

    pub(super) fn apply_plan(&mut self, plan: PlanProperties) -> NextStep {
        if !plan.keeps_data_files {
            self.discard_all_data_files();
        }
        self.has_row_lineage = plan.has_row_lineage;
        self.plan_depends_on_files = plan.depends_on_files;
        self.run_stage_or_commit()
    }

    /// Applies the result of a stage that ran over all pending files.
    pub(super) fn apply_stage_result(&mut self, mut result: StageResult) -> NextStep {
        self.stage_count += 1;
        self.data_files.append(&mut result.data_files);
        if let Some((_, error)) = result.fatal_error {
            return NextStep::Fail(error);
        }
        let mismatched_tasks = result.schema_mismatch_tasks;
        if self.retry_mode == RetryMode::OnSchemaMismatch {
            if !mismatched_tasks.is_empty() {
                return NextStep::RefineSchema(mismatched_tasks);
            }
            self.apply_file_failures(result.file_failures);
            return NextStep::Commit;
        }
        if !result.is_aborted {
            self.mark_pending_as_written(&result.rescued_row_counts);
        }
        self.warnings.extend(result.warnings);
        let excludes_file = result
            .file_failures
            .values()
            .any(|failure| !matches!(failure, FileFailure::InvalidSplitBoundary));
        self.apply_file_failures(result.file_failures);
        if result.has_unconfirmed_failure && self.stage_count > MAX_STAGES_BEFORE_UNSPLIT_READ {
            self.disable_splitting();
        }
        if excludes_file && self.plan_depends_on_files {
            // The table's columns must not depend on a file that is not loaded.
            NextStep::Replan
        } else if !mismatched_tasks.is_empty() {
            NextStep::RefineSchema(mismatched_tasks)
        } else {
            self.run_stage_or_commit()
        }
    }

    /// Makes every pending file `Written` by the last stage.
    pub(super) fn mark_pending_as_written(&mut self, rescued_row_counts: &BTreeMap<u32, u64>) {
        for (state, file_index) in self.states.iter_mut().zip(0..) {
            if matches!(state, FileState::Pending) {
                let rescued_row_count = rescued_row_counts.get(&file_index).copied().unwrap_or(0);
                *state = FileState::Written {
                    stage_number: self.stage_count,
                    rescued_row_count,
                };
            }
        }
    }

    fn apply_file_failures(&mut self, failures: BTreeMap<u32, FileFailure>) {
        if failures.is_empty() {
            return;
        }
        if !self.has_row_lineage {
            self.discard_all_data_files();
        }
        for (file_index, failure) in failures {
            self.may_split[file_index as usize] = false;
            self.states[file_index as usize] = match failure {
                FileFailure::Invalid(error) => FileState::Failed(error),
                FileFailure::Missing => FileState::Missing,
                FileFailure::ModifiedDuringRead => FileState::ModifiedDuringRead,
                FileFailure::InvalidSplitBoundary => FileState::Pending,
            };
        }
        self.discard_invalidated_data_files();
    }

    fn run_stage_or_commit(&self) -> NextStep {
        let has_pending_file = self
            .states
            .iter()
            .any(|state| matches!(state, FileState::Pending));
        if has_pending_file {
            NextStep::RunStage
        } else {
            NextStep::Commit
        }
    }

    /// Discards each data file that has rows of a source file that is not `Written`, transitively.
    fn discard_invalidated_data_files(&mut self) {
        loop {
            let states = &self.states;
            let is_invalid = |data_file: &mut WrittenFile| {
                iter_source_indices(data_file).any(|index| !states[index].is_written())
            };
            let invalidated: Vec<_> = self.data_files.extract_if(.., is_invalid).collect();
            if invalidated.is_empty() {
                return;
            }
            for file_index in invalidated.iter().flat_map(iter_source_indices) {
                if self.states[file_index].is_written() {
                    self.states[file_index] = FileState::Pending;
                }
            }
            self.discarded_data_files.extend(invalidated);
        }
    }

    pub(super) fn discard_all_data_files(&mut self) {
        self.discarded_data_files.append(&mut self.data_files);
        for state in &mut self.states {
            if state.is_written() {
                *state = FileState::Pending;
            }
        }
    }

    pub(super) fn take_discarded_data_files(&mut self) -> Vec<WrittenFile> {
        std::mem::take(&mut self.discarded_data_files)
    }

    /// Moves the data files to a transaction. After a conflict they must be restored before any transition.
    pub(super) fn take_data_files(&mut self) -> Vec<WrittenFile> {
        std::mem::take(&mut self.data_files)
    }

    pub(super) fn restore_data_files(&mut self, data_files: Vec<WrittenFile>) {
        self.data_files = data_files;
    }
}

fn iter_source_indices(data_file: &WrittenFile) -> impl Iterator<Item = usize> {
    data_file
        .ranges
        .iter()
        .filter(|range| range.source_index != NO_SOURCE_FILE)
        .map(|range| range.source_index as usize)
}
