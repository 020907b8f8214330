//! Executes a stage on a cluster: partitions the tasks, and merges the results of the workers.

use std::sync::atomic::Ordering::Relaxed;

use silt_storage::Location;
use silt_table::{WrittenFile, delete_data_files};
use silt_types::{Error, ErrorClass, FileMeta, Result};

use super::protocol::{
    RemoteLocation, SILT_VERSION, StageDescriptor, TaskGroup, decode_message, encode_message,
};
use super::result::StageResult;
use super::stage::{StageExecutor, StageInput};
use crate::cluster::{Cluster, JobHandle};
use crate::plan::{CompiledPlan, MIN_WORKER_COST, Task};

/// Limits the work that a failed worker loses, while a group still fills most of a data file.
const MAX_GROUP_COST: u64 = 512 << 20;

/// Returns why a stage under `plan` cannot run on remote workers, or `None` if it can.
pub(crate) fn get_local_only_reason(plan: &CompiledPlan) -> Option<&'static str> {
    if !plan.has_row_lineage() {
        Some("the SELECT needs all rows at once")
    } else if plan.constraints.has_identity_columns() {
        Some("identity values come from a single counter")
    } else if !plan.stage_plan.expectations.is_empty() {
        Some("expectations are counted in a single process")
    } else if plan.stage_plan.read_schema.divert_bad_records {
        Some("`badRecordsPath` collects its records in a single process")
    } else {
        None
    }
}

pub(crate) struct RemoteExecutor<'a> {
    pub cluster: &'a Cluster,
    pub table_root: &'a Location,
}

/// The driver's record of a task group that was sent to a worker.
struct SubmittedGroup<'a> {
    tasks: &'a [Task],
    /// The stage's index of each file of the group.
    file_indices: Vec<u32>,
}

impl StageExecutor for RemoteExecutor<'_> {
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult> {
        let slot_count = self.cluster.scheduler.get_slot_count()?.max(1) as u64;
        let mut groups = Vec::new();
        let mut messages = Vec::new();
        for tasks in partition_tasks(input.tasks, slot_count) {
            let (group, file_indices) = create_task_group(input.files, tasks);
            messages.push(encode_message(&group)?);
            groups.push(SubmittedGroup {
                tasks,
                file_indices,
            });
        }
        let descriptor = StageDescriptor {
            silt_version: SILT_VERSION.into(),
            source_root: RemoteLocation::new(input.source_root, &self.cluster.source_access),
            table_root: RemoteLocation::new(self.table_root, &self.cluster.table_access),
            session_names: self.cluster.session_names.clone(),
            plan: &input.plan.stage_plan,
        };
        let mut job = self
            .cluster
            .scheduler
            .start_job(&encode_message(&descriptor)?, &messages)?;
        let mut result = StageResult::default();
        let outcome = self.collect_results(&mut *job, input, &groups, &mut result);
        if outcome.is_err() {
            job.cancel();
        }
        if outcome.is_err() || result.is_aborted {
            let data_files = std::mem::take(&mut result.data_files);
            delete_data_files(
                self.table_root,
                data_files.iter().map(|written| &written.file),
            );
        }
        outcome?;
        Ok(result)
    }
}

impl RemoteExecutor<'_> {
    fn collect_results(
        &self,
        job: &mut dyn JobHandle,
        input: StageInput,
        groups: &[SubmittedGroup],
        result: &mut StageResult,
    ) -> Result<()> {
        let counters = &input.progress.counters;
        let cancellation = &input.progress.cancellation;
        let mut is_job_cancelled = false;
        while let Some(messages) = job.poll_results()? {
            for (group_index, message) in messages {
                let group = &groups[group_index];
                let earlier_file_count = result.data_files.len();
                result.merge_group_result(decode_message(&message)?, &group.file_indices);
                let file_count = group
                    .tasks
                    .iter()
                    .filter(|task| task.is_first_split())
                    .count();
                counters.files_read.fetch_add(file_count as u64, Relaxed);
                counters
                    .bytes_read
                    .fetch_add(group.tasks.iter().map(Task::byte_count).sum(), Relaxed);
                self.validate_files_visible(&result.data_files[earlier_file_count..])?;
            }
            if !is_job_cancelled && (result.is_aborted || cancellation.check_cancelled().is_err()) {
                job.cancel();
                is_job_cancelled = true;
            }
        }
        cancellation.check_cancelled()
    }

    /// Prevents a commit of data files that a worker wrote to a disk that only it can read.
    fn validate_files_visible(&self, data_files: &[WrittenFile]) -> Result<()> {
        if self.table_root.is_remote() {
            return Ok(());
        }
        for written in data_files {
            if written
                .file
                .resolve_location(self.table_root)?
                .stat()?
                .is_none()
            {
                let message = format!(
                    "the data file {} of a worker is not on the driver's disk",
                    written.file.path
                );
                return Err(Error::new(ErrorClass::InvalidPath, message)
                    .with_file(&self.table_root.to_string())
                    .with_hint("put the table in an object store, or on a disk that every node mounts at this path"));
            }
        }
        Ok(())
    }
}

/// Partitions `tasks` into consecutive groups of about equal cost. For a large stage, their number is a multiple
/// of `slot_count`.
fn partition_tasks(tasks: &[Task], slot_count: u64) -> Vec<&[Task]> {
    let total_cost: u64 = tasks.iter().map(Task::estimate_cost).sum();
    let wave_count = total_cost.div_ceil(slot_count * MAX_GROUP_COST);
    let group_count = (slot_count * wave_count).min(total_cost.div_ceil(MIN_WORKER_COST));
    let mut groups = Vec::new();
    let mut assigned_cost = 0;
    let mut end = 0;
    for group_number in 1..=group_count {
        let target_cost =
            (u128::from(total_cost) * u128::from(group_number) / u128::from(group_count)) as u64;
        let start = end;
        while let Some(task) = tasks.get(end)
            && assigned_cost + task.estimate_cost() / 2 <= target_cost
        {
            assigned_cost += task.estimate_cost();
            end += 1;
        }
        if end > start {
            groups.push(&tasks[start..end]);
        }
    }
    groups
}

/// Returns the group of `tasks`, and the index in `files` of each of its files.
fn create_task_group(files: &[FileMeta], tasks: &[Task]) -> (TaskGroup, Vec<u32>) {
    let mut group = TaskGroup::default();
    let mut file_indices = Vec::new();
    for (file_tasks, file_index) in tasks.chunk_by(|a, b| a.file_index == b.file_index).zip(0..) {
        file_indices.push(file_tasks[0].file_index);
        group.files.push(file_tasks[0].get_file(files).clone());
        group.tasks.extend(file_tasks.iter().map(|task| Task {
            file_index,
            ..*task
        }));
    }
    (group, file_indices)
}

#[cfg(test)]
mod tests {
    use silt_formats::FileSplit;

    use super::*;

    #[test]
    fn partition_tasks_assigns_each_task_once_in_order() {
        for sizes in [
            vec![1],
            vec![5 << 30, 1, 1],
            vec![1, 1, 5 << 30],
            vec![3 << 20; 1000],
        ] {
            let splits = sizes.into_iter().map(|end| FileSplit { start: 0, end });
            let tasks: Vec<_> = splits
                .zip(0..)
                .map(|(split, file_index)| Task { file_index, split })
                .collect();
            for slot_count in [1, 2, 7, 5000] {
                assert_eq!(partition_tasks(&tasks, slot_count).concat(), tasks);
            }
        }
    }
}
