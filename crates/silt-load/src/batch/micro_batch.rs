//! Loads one set of files in one commit.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

use silt_formats::Format;
use silt_storage::Location;
use silt_table::ledger::FileLoadState;
use silt_table::{CommitResult, DeltaTable, UncommittedFiles};
use silt_types::parallel::{self, lock};
use silt_types::{FileMeta, Result};

use super::commit::BatchCommit;
use super::driver::StageDriver;
use super::file_states::FileState;
use crate::bad_records::{BadRecordsWriter, RecordOrigin};
use crate::cluster::Cluster;
use crate::context::ResolvedLoad;
use crate::discovery::{LoadDecision, get_load_decisions};
use crate::exec::{
    LocalExecutor, RemoteExecutor, StageExecutor, StageInput, StageResult, get_local_only_reason,
};
use crate::metrics::LoadMetrics;
use crate::plan::Task;

/// VACUUM may delete an unreferenced data file after seven days, so one that is older than this is written again.
const MAX_UNCOMMITTED_AGE_MILLIS: i64 = 3 * 86_400_000;

/// Reads and commits `files`, which are sorted by URL. With no `format`, they are only marked as loaded.
pub(crate) fn load_micro_batch(
    load: &ResolvedLoad,
    table: &mut DeltaTable,
    source_root: &Location,
    files: &[FileMeta],
    format: Option<Format>,
) -> Result<LoadMetrics> {
    let started_at = Instant::now();
    table.validate_empty_location()?;
    let table_root = table.root().clone();
    let mut batch = MicroBatch {
        driver: StageDriver::for_table(load, source_root, files, Some(table_root.clone())),
        executor: TableExecutor {
            table_root,
            cluster: load.context.cluster.as_ref(),
            bad_records: Mutex::default(),
            local_only_reason: None,
        },
        format,
        first_write_millis: 0,
    };
    loop {
        if let Some(metrics) = batch.attempt_commit(table)? {
            return Ok(LoadMetrics {
                duration: started_at.elapsed(),
                ..metrics
            });
        }
    }
}

struct MicroBatch<'a> {
    driver: StageDriver<'a>,
    executor: TableExecutor<'a>,
    format: Option<Format>,
    /// A lower bound of the creation time of the current data files, by the table's clock.
    first_write_millis: i64,
}

impl MicroBatch<'_> {
    /// Makes the data files consistent with the table's current snapshot, and commits them.
    ///
    /// Returns `None` after a conflict, or if the data files have expired.
    fn attempt_commit(&mut self, table: &mut DeltaTable) -> Result<Option<LoadMetrics>> {
        let load = self.driver.load;
        table.get_metadata()?.protocol.validate_writable()?;
        let decisions = get_load_decisions(&load.policy, table, self.driver.files)?;
        self.driver
            .file_states
            .apply_ledger_state(decisions.iter().map(|decision| decision.should_load));
        self.write_pending_files(table)?;
        load.cancellation().check_cancelled()?;
        let has_expired =
            table.clock().now_millis() - self.first_write_millis > MAX_UNCOMMITTED_AGE_MILLIS;
        if has_expired && !self.driver.file_states.data_files().is_empty() {
            self.driver.file_states.discard_all_data_files();
            return Ok(None);
        }
        let mut metrics = self.collect_metrics();
        self.write_bad_records(&decisions, &mut metrics)?;
        let data_files =
            UncommittedFiles::new(table.root(), self.driver.file_states.take_data_files());
        let commit = BatchCommit {
            load,
            snapshot: table,
            files: self.driver.files,
            states: self.driver.file_states.states(),
            plan: self.driver.plan.as_ref(),
            metrics: &metrics,
            recorded_at: table.clock().now_micros(),
        };
        let Some(transaction) = commit.create_transaction(&decisions, data_files)? else {
            return Ok(Some(metrics));
        };
        match table.commit_transaction(transaction)? {
            CommitResult::Committed { version } => Ok(Some(LoadMetrics {
                version: Some(version),
                ..metrics
            })),
            CommitResult::Conflict { written_files } => {
                self.driver
                    .file_states
                    .restore_data_files(written_files.into_files());
                Ok(None)
            }
            CommitResult::Unknown(error) => Err(error),
        }
    }

    fn write_pending_files(&mut self, table: &DeltaTable) -> Result<()> {
        let Some(format) = self.format else {
            self.driver
                .file_states
                .mark_pending_as_written(&BTreeMap::new());
            return Ok(());
        };
        if self.driver.file_states.data_files().is_empty() {
            self.first_write_millis = table.clock().now_millis();
        }
        let metadata = table.get_metadata()?;
        self.driver.run_stages(
            format,
            table.version().is_some().then_some(&*metadata),
            &mut self.executor,
        )?;
        self.driver.release_inferred_schema();
        Ok(())
    }

    fn collect_metrics(&self) -> LoadMetrics {
        let StageDriver {
            files,
            file_states,
            plan,
            source_root,
            ..
        } = &self.driver;
        let root_url = source_root.url();
        let mut metrics = LoadMetrics::default();
        let mut missing_paths = Vec::new();
        let mut modified_paths = Vec::new();
        for (file, state) in files.iter().zip(file_states.states()) {
            match state {
                FileState::Written {
                    rescued_row_count, ..
                } => {
                    metrics.loaded_file_count += 1;
                    metrics.byte_count += file.size;
                    metrics.rescued_row_count += rescued_row_count;
                }
                FileState::Failed(error) => {
                    metrics.failed_files.push((file.url.clone(), error.clone()))
                }
                FileState::Missing => missing_paths.push(file.get_relative_path(root_url)),
                FileState::ModifiedDuringRead => {
                    modified_paths.push(file.get_relative_path(root_url));
                    metrics.deferred_urls.push(file.url.clone());
                }
                FileState::LoadedConcurrently => metrics.skipped_file_count += 1,
                FileState::Pending => {}
            }
        }
        metrics.row_count = file_states
            .data_files()
            .iter()
            .flat_map(|file| &file.ranges)
            .map(|range| range.row_count)
            .sum();
        metrics.add_file_warning(
            "skipped files that were deleted after they were listed",
            missing_paths,
        );
        metrics.add_file_warning(
            "deferred files to a later run, as they changed while they were read",
            modified_paths,
        );
        for (warning, file_indices) in file_states.warnings() {
            let paths = file_indices
                .iter()
                .map(|&file_index| files[file_index as usize].get_relative_path(root_url));
            metrics.add_file_warning(warning, paths);
        }
        if let Some(plan) = plan {
            metrics.warnings.extend(plan.constraints.iter_warnings());
        }
        if let Some(reason) = self.executor.local_only_reason {
            metrics.add_warning(format!("ran on the driver alone, as {reason}"));
        }
        metrics
    }

    /// Writes the bad records of the written files, and the files that failed for the first time.
    fn write_bad_records(
        &self,
        decisions: &[LoadDecision],
        metrics: &mut LoadMetrics,
    ) -> Result<()> {
        let Some(output_directory) = &self.driver.load.spec.bad_records else {
            return Ok(());
        };
        let file_states = &self.driver.file_states;
        let mut newly_failed_files = Vec::new();
        for ((file, state), decision) in self
            .driver
            .files
            .iter()
            .zip(file_states.states())
            .zip(decisions)
        {
            if let FileState::Failed(error) = state
                && decision.load_state != FileLoadState::Failed
            {
                newly_failed_files.push((file, error));
            }
        }
        let is_current = |origin: RecordOrigin| match file_states
            .states()
            .get(origin.file_index as usize)
        {
            Some(FileState::Written { stage_number, .. }) => origin.stage_number == *stage_number,
            Some(_) => false,
            // All rows without lineage come from the last stage.
            None => origin.stage_number == file_states.stage_count(),
        };
        let record_count = lock(&self.executor.bad_records).write_output(
            output_directory,
            is_current,
            &newly_failed_files,
        )?;
        if record_count > 0 {
            metrics.add_warning(format!(
                "wrote {record_count} bad record(s) below {output_directory}"
            ));
        }
        Ok(())
    }
}

/// Writes a stage to the table: on the cluster if there is one and the plan permits it, and otherwise locally.
struct TableExecutor<'a> {
    table_root: Location,
    cluster: Option<&'a Cluster>,
    bad_records: Mutex<BadRecordsWriter>,
    /// Why the last stage did not run on the cluster.
    local_only_reason: Option<&'static str>,
}

impl StageExecutor for TableExecutor<'_> {
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult> {
        let file_count = input
            .tasks
            .iter()
            .filter(|task| task.is_first_split())
            .count();
        input.progress.counters.start_stage(
            file_count as u64,
            input.tasks.iter().map(Task::byte_count).sum(),
        );
        let table_root = &self.table_root;
        if let Some(cluster) = self.cluster {
            self.local_only_reason = get_local_only_reason(input.plan);
            if self.local_only_reason.is_none() {
                return RemoteExecutor {
                    cluster,
                    table_root,
                }
                .execute_stage(input);
            }
        }
        LocalExecutor {
            table_root,
            bad_records: &self.bad_records,
            max_worker_count: parallel::get_thread_count(),
        }
        .execute_stage(input)
    }
}
