use silt_formats::FileSplit;
use silt_table::{NO_SOURCE_FILE, SourceRowRange, WrittenFile};
use silt_types::{Error, ErrorClass};

use super::file_states::{FileState, FileStates, NextStep, PlanProperties, RetryMode};
use crate::exec::{FileFailure, StageResult};
use crate::plan::Task;

const FIXED_PLAN: PlanProperties = PlanProperties {
    keeps_data_files: true,
    has_row_lineage: true,
    depends_on_files: false,
};
const INFERRED_PLAN: PlanProperties = PlanProperties {
    depends_on_files: true,
    ..FIXED_PLAN
};
const AGGREGATE_PLAN: PlanProperties = PlanProperties {
    has_row_lineage: false,
    ..FIXED_PLAN
};

fn create_states(file_count: usize, plan: PlanProperties) -> FileStates {
    let mut states = FileStates::new(file_count, RetryMode::UntilConsistent);
    assert!(matches!(states.apply_plan(plan), NextStep::RunStage));
    states
}

/// Creates the result of a completed stage. Each element of `data_files` lists the source files in one data file.
fn create_result(data_files: &[&[u32]], failures: &[(u32, FileFailure)]) -> StageResult {
    let data_files = data_files.iter().map(|file_indices| WrittenFile {
        ranges: file_indices
            .iter()
            .map(|&tag| SourceRowRange {
                source_index: tag,
                first_row: 0,
                row_count: 1,
            })
            .collect(),
        ..WrittenFile::default()
    });
    StageResult {
        data_files: data_files.collect(),
        file_failures: failures.iter().cloned().collect(),
        ..StageResult::default()
    }
}

fn create_mismatch_result(file_index: u32, failures: &[(u32, FileFailure)]) -> StageResult {
    let task = Task {
        file_index,
        split: FileSplit { start: 0, end: 1 },
    };
    StageResult {
        is_aborted: true,
        schema_mismatch_tasks: vec![task],
        ..create_result(&[], failures)
    }
}

fn create_invalid_failure() -> FileFailure {
    FileFailure::Invalid(Error::new(ErrorClass::MalformedRecord, "malformed"))
}

fn format_states(states: &FileStates) -> String {
    let names = states.states().iter().map(|state| match state {
        FileState::Pending => "pending",
        FileState::Written { .. } => "written",
        FileState::Failed(_) => "failed",
        FileState::Missing => "missing",
        FileState::ModifiedDuringRead => "modified",
        FileState::LoadedConcurrently => "concurrent",
    });
    names.collect::<Vec<_>>().join(" ")
}

fn list_source_indices(data_files: &[WrittenFile]) -> Vec<Vec<u32>> {
    data_files
        .iter()
        .map(|data_file| {
            data_file
                .ranges
                .iter()
                .map(|range| range.source_index)
                .collect()
        })
        .collect()
}

#[test]
fn successful_stage_leads_to_commit() {
    let mut states = create_states(2, INFERRED_PLAN);
    let result = StageResult {
        rescued_row_counts: [(1, 7)].into(),
        ..create_result(&[&[0, 1]], &[])
    };
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::Commit
    ));
    assert!(matches!(
        states.states()[0],
        FileState::Written {
            stage_number: 1,
            rescued_row_count: 0
        }
    ));
    assert!(matches!(
        states.states()[1],
        FileState::Written {
            stage_number: 1,
            rescued_row_count: 7
        }
    ));
    assert!(states.take_discarded_data_files().is_empty());
}

#[test]
fn failed_file_discards_data_files_transitively() {
    let mut states = create_states(4, FIXED_PLAN);
    let result = create_result(&[&[1, 2], &[0, 1], &[3]], &[(0, create_invalid_failure())]);
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::RunStage
    ));
    assert_eq!(format_states(&states), "failed pending pending written");
    assert_eq!(
        list_source_indices(&states.take_discarded_data_files()),
        [[0, 1], [1, 2]]
    );

    assert!(matches!(
        states.apply_stage_result(create_result(&[&[1, 2]], &[])),
        NextStep::Commit
    ));
    assert_eq!(
        list_source_indices(states.data_files()),
        [vec![3], vec![1, 2]]
    );
    assert!(matches!(
        states.states()[1],
        FileState::Written {
            stage_number: 2,
            ..
        }
    ));
    assert!(matches!(
        states.states()[3],
        FileState::Written {
            stage_number: 1,
            ..
        }
    ));
}

#[test]
fn failed_file_without_written_rows_discards_nothing() {
    let mut states = create_states(3, FIXED_PLAN);
    let result = create_result(
        &[&[0]],
        &[
            (1, FileFailure::Missing),
            (2, FileFailure::ModifiedDuringRead),
        ],
    );
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::Commit
    ));
    assert_eq!(format_states(&states), "written missing modified");
}

#[test]
fn excluded_file_restarts_inference_even_after_a_schema_mismatch() {
    let mut states = create_states(2, INFERRED_PLAN);
    let result = create_mismatch_result(1, &[(0, create_invalid_failure())]);
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::Replan
    ));
    assert_eq!(states.list_included_files(), [(1, true)]);
}

#[test]
fn invalid_split_boundary_reads_the_file_first_and_unsplit() {
    let mut states = create_states(2, INFERRED_PLAN);
    let result = create_result(&[&[0, 1]], &[(1, FileFailure::InvalidSplitBoundary)]);
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::RunStage
    ));
    assert_eq!(states.list_pending_files(), [(1, false), (0, true)]);
}

#[test]
fn third_unconfirmed_failure_disables_splitting() {
    let mut states = create_states(4, FIXED_PLAN);
    for (file_index, expected_may_split) in [(0, true), (1, true), (2, false)] {
        let result = create_result(&[], &[(file_index, FileFailure::InvalidSplitBoundary)]);
        let result = StageResult {
            is_aborted: true,
            has_unconfirmed_failure: true,
            ..result
        };
        assert!(matches!(
            states.apply_stage_result(result),
            NextStep::RunStage
        ));
        assert_eq!(states.list_pending_files()[3], (3, expected_may_split));
    }
}

#[test]
fn schema_mismatch_leaves_files_pending() {
    let mut states = create_states(2, INFERRED_PLAN);
    let step = states.apply_stage_result(create_mismatch_result(1, &[]));
    assert!(matches!(step, NextStep::RefineSchema(tasks) if tasks[0].file_index == 1));
    assert_eq!(format_states(&states), "pending pending");
}

#[test]
fn only_an_incompatible_plan_discards_data_files() {
    let mut states = create_states(2, FIXED_PLAN);
    assert!(matches!(
        states.apply_stage_result(create_result(&[&[0]], &[])),
        NextStep::Commit
    ));
    assert!(matches!(states.apply_plan(FIXED_PLAN), NextStep::Commit));
    let step = states.apply_plan(PlanProperties {
        keeps_data_files: false,
        ..FIXED_PLAN
    });
    assert!(matches!(step, NextStep::RunStage));
    // File 1 had no rows, but it must match the new schema too.
    assert_eq!(format_states(&states), "pending pending");
    assert_eq!(
        list_source_indices(&states.take_discarded_data_files()),
        [[0]]
    );
}

#[test]
fn concurrently_loaded_file_is_excluded_until_it_is_forgotten() {
    let mut states = create_states(3, FIXED_PLAN);
    assert!(matches!(
        states.apply_stage_result(create_result(&[&[0, 1], &[2]], &[])),
        NextStep::Commit
    ));
    states.apply_ledger_state([false, true, true]);
    assert_eq!(format_states(&states), "concurrent pending written");
    assert_eq!(list_source_indices(states.data_files()), [[2]]);
    states.apply_ledger_state([true, true, true]);
    assert_eq!(format_states(&states), "pending pending written");
}

#[test]
fn rows_without_lineage_are_discarded_after_any_failure_or_conflict() {
    let mut states = create_states(2, AGGREGATE_PLAN);
    let result = create_result(&[&[NO_SOURCE_FILE]], &[(0, create_invalid_failure())]);
    assert!(matches!(
        states.apply_stage_result(result),
        NextStep::RunStage
    ));
    assert_eq!(format_states(&states), "failed pending");
    assert!(states.data_files().is_empty());

    assert!(matches!(
        states.apply_stage_result(create_result(&[&[NO_SOURCE_FILE]], &[])),
        NextStep::Commit
    ));
    states.apply_ledger_state([true, true]);
    assert_eq!(format_states(&states), "failed pending");
    assert_eq!(states.take_discarded_data_files().len(), 2);
}

#[test]
fn fatal_error_fails_the_batch() {
    let mut states = create_states(1, FIXED_PLAN);
    let fatal_error = Some((0, Error::new(ErrorClass::Io, "disk full")));
    let step = states.apply_stage_result(StageResult {
        is_aborted: true,
        fatal_error,
        ..StageResult::default()
    });
    assert!(matches!(step, NextStep::Fail(error) if error.class() == ErrorClass::Io));
}

#[test]
fn validation_retries_only_after_a_schema_mismatch() {
    let mut states = FileStates::new(2, RetryMode::OnSchemaMismatch);
    assert!(matches!(
        states.apply_plan(INFERRED_PLAN),
        NextStep::RunStage
    ));
    let failures = [(0, create_invalid_failure())];
    assert!(matches!(
        states.apply_stage_result(create_mismatch_result(1, &failures)),
        NextStep::RefineSchema(_)
    ));
    assert_eq!(format_states(&states), "pending pending");

    let limited_result = StageResult {
        is_aborted: true,
        ..create_result(&[], &failures)
    };
    assert!(matches!(
        states.apply_stage_result(limited_result),
        NextStep::Commit
    ));
    assert_eq!(format_states(&states), "failed pending");
}
