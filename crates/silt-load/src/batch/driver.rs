//! Plans and runs stages as [`FileStates`] directs. Loads, VALIDATE and `read_files` all use it.

use std::sync::{Arc, Mutex};

use silt_formats::{Format, ReadOptions};
use silt_storage::Location;
use silt_table::{TableMetadata, delete_data_files};
use silt_types::{FileMeta, Result};

use super::file_states::{FileStates, NextStep, PlanProperties, RetryMode};
use crate::context::ResolvedLoad;
use crate::exec::{StageExecutor, StageInput};
use crate::plan::{
    CompiledPlan, InferredSchema, LoadPlanner, ReaderConfig, RetainedDownloads, SchemaInferrer,
    Task, create_tasks,
};

/// Dropping the driver deletes the data files that it has not passed to a transaction.
pub(crate) struct StageDriver<'a> {
    pub(super) load: &'a ResolvedLoad<'a>,
    pub(super) source_root: &'a Location,
    pub(super) files: &'a [FileMeta],
    /// Where the stages write, if they do.
    table_root: Option<Location>,
    pub file_states: FileStates,
    /// The current plan. It is `None` if no file is included.
    pub plan: Option<CompiledPlan>,
    inferred: InferredSchema,
}

/// The inputs of planning that are constant until the next commit attempt.
struct PlanningInput<'a> {
    reader: ReaderConfig,
    read_options: ReadOptions,
    table_metadata: Option<&'a TableMetadata>,
}

impl<'a> StageDriver<'a> {
    /// Creates the driver of stages that write `files` to the table at `table_root`.
    pub(super) fn for_table(
        load: &'a ResolvedLoad<'a>,
        source_root: &'a Location,
        files: &'a [FileMeta],
        table_root: Option<Location>,
    ) -> Self {
        let retry_mode = if load.policy.is_validation {
            RetryMode::OnSchemaMismatch
        } else {
            RetryMode::UntilConsistent
        };
        let file_states = FileStates::new(files.len(), retry_mode);
        Self {
            load,
            source_root,
            files,
            table_root,
            file_states,
            plan: None,
            inferred: InferredSchema::default(),
        }
    }

    /// Creates the driver of stages that write nothing. It does not split files, so that line numbers are exact.
    pub fn for_reading(
        load: &'a ResolvedLoad<'a>,
        source_root: &'a Location,
        files: &'a [FileMeta],
    ) -> Self {
        let mut driver = Self::for_table(load, source_root, files, None);
        driver.file_states.disable_splitting();
        driver
    }

    /// Plans and runs stages until no file is pending. `table_metadata` is `None` if the table does not exist.
    pub fn run_stages(
        &mut self,
        format: Format,
        table_metadata: Option<&TableMetadata>,
        executor: &mut dyn StageExecutor,
    ) -> Result<()> {
        let input = self.create_planning_input(format, table_metadata)?;
        let mut step = NextStep::Replan;
        loop {
            self.delete_discarded_files();
            step = match step {
                NextStep::Replan => {
                    self.inferred = InferredSchema::default();
                    self.update_plan(&input, &[])?
                }
                NextStep::RefineSchema(mismatched_tasks) => {
                    self.update_plan(&input, &mismatched_tasks)?
                }
                NextStep::RunStage => self.run_stage(executor)?,
                NextStep::Commit => return Ok(()),
                NextStep::Fail(error) => return Err(error),
            };
        }
    }

    /// Returns the current plan, or else a new one, even for no files, with the downloads of its inference.
    pub fn into_plan(
        mut self,
        format: Format,
    ) -> Result<(CompiledPlan, Arc<Mutex<RetainedDownloads>>)> {
        let plan = match self.plan.take() {
            Some(plan) => plan,
            None => {
                let input = self.create_planning_input(format, None)?;
                let tasks =
                    self.create_tasks(&self.file_states.list_included_files(), &input.read_options);
                self.create_plan(&input, &tasks, &[])?.0
            }
        };
        Ok((plan, self.inferred.downloads.clone()))
    }

    /// Frees the memory that only stages need.
    pub(super) fn release_inferred_schema(&mut self) {
        self.inferred = InferredSchema::default();
    }

    pub(super) fn delete_discarded_files(&mut self) {
        let data_files = self.file_states.take_discarded_data_files();
        if let Some(table_root) = &self.table_root {
            delete_data_files(table_root, data_files.iter().map(|written| &written.file));
        }
    }

    fn create_planning_input<'m>(
        &self,
        format: Format,
        table_metadata: Option<&'m TableMetadata>,
    ) -> Result<PlanningInput<'m>> {
        let reader = ReaderConfig::new(self.load, format)?;
        Ok(PlanningInput {
            read_options: reader.create_read_options()?,
            reader,
            table_metadata,
        })
    }

    fn create_tasks(
        &self,
        selected_files: &[(u32, bool)],
        read_options: &ReadOptions,
    ) -> Vec<Task> {
        create_tasks(
            self.files,
            selected_files,
            read_options,
            self.load.context.split_bytes,
        )
    }

    fn update_plan(
        &mut self,
        input: &PlanningInput,
        mismatched_tasks: &[Task],
    ) -> Result<NextStep> {
        let tasks = self.create_tasks(&self.file_states.list_included_files(), &input.read_options);
        if tasks.is_empty() {
            self.plan = None;
            return Ok(NextStep::Commit);
        }
        let (plan, depends_on_files) = self.create_plan(input, &tasks, mismatched_tasks)?;
        let compatible_plan = self
            .plan
            .take()
            .filter(|previous| previous.is_write_compatible(&plan));
        if let Some(previous) = &compatible_plan {
            plan.constraints
                .continue_identity_sequences(&previous.constraints);
        }
        let properties = PlanProperties {
            keeps_data_files: compatible_plan.is_some(),
            has_row_lineage: plan.has_row_lineage(),
            depends_on_files,
        };
        self.plan = Some(plan);
        Ok(self.file_states.apply_plan(properties))
    }

    /// Reads as little of `tasks` as a plan requires. Also returns whether the plan has columns from the files.
    fn create_plan(
        &mut self,
        input: &PlanningInput,
        tasks: &[Task],
        mismatched_tasks: &[Task],
    ) -> Result<(CompiledPlan, bool)> {
        let load = self.load;
        let files = self.files;
        let read_options = &input.read_options;
        let included_files = tasks
            .iter()
            .filter(|task| task.is_first_split())
            .map(|task| task.get_file(files));
        let partition_fields = load
            .policy
            .partition_discovery
            .infer_fields(self.source_root.url(), included_files)?;
        let planner = LoadPlanner::new(
            load,
            &input.reader,
            read_options,
            input.table_metadata,
            partition_fields,
        )?;
        let known_columns = &planner.known_columns;
        let inferrer = SchemaInferrer {
            load,
            read_options,
            files,
            tasks,
            header: &planner.header,
            known_columns,
        };
        let inferred = &mut self.inferred;
        if !mismatched_tasks.is_empty() {
            inferrer.refine_schema(mismatched_tasks, inferred)?;
        } else if load.policy.schema.infers_from_all_rows {
            if planner.may_add_columns() {
                inferrer.infer_from_all_rows(inferred)?;
            }
            inferred.is_exhaustive = true;
        } else {
            if read_options.merge_schema == Some(false) {
                inferrer.validate_equal_columns(inferred)?;
            }
            if planner.requires_inference() {
                inferrer.infer_from_sample(inferred)?;
            }
        }
        let plan = match planner.create_plan(inferred) {
            // The query can refer to a column that the sample does not have.
            Err(_) if load.spec.select.is_some() && !inferred.is_exhaustive => {
                inferrer.infer_from_all_rows(inferred)?;
                planner.create_plan(inferred)?
            }
            result => result?,
        };
        let depends_on_files = plan.stage_plan.read_schema.columns != *known_columns;
        Ok((plan, depends_on_files))
    }

    fn run_stage(&mut self, executor: &mut dyn StageExecutor) -> Result<NextStep> {
        let Some(plan) = &self.plan else {
            return Ok(NextStep::Replan);
        };
        let tasks = self.create_tasks(&self.file_states.list_pending_files(), &plan.read_options);
        let result = executor.execute_stage(StageInput {
            stage_number: self.file_states.stage_count() + 1,
            plan,
            source_root: self.source_root,
            files: self.files,
            tasks: &tasks,
            progress: &self.load.context.progress,
        })?;
        let step = self.file_states.apply_stage_result(result);
        self.load.cancellation().check_cancelled()?;
        Ok(step)
    }
}

impl Drop for StageDriver<'_> {
    fn drop(&mut self) {
        self.file_states.discard_all_data_files();
        self.delete_discarded_files();
    }
}
