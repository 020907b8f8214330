//! Reads the tasks of a stage in this process, and attributes each error to a file.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use silt_formats::{
    BatchBuilder, BatchSink, Format, OpenSplit, ReadInterrupt, ReadResult, SplitReader,
};
use silt_storage::{Location, ReadPlanner, TaskQueue};
use silt_types::parallel::{self, lock};
use silt_types::{Error, ErrorClass, FileMeta, Lease, RandomAccessFile, Result, find_column};

use super::result::{FileFailure, StageResult};
use crate::plan::{CompiledPlan, MIN_WORKER_COST, Task};
use crate::progress::StatementHandle;

/// The plan and the tasks of one stage.
#[derive(Clone, Copy)]
pub(crate) struct StageInput<'a> {
    /// The position of the stage in its micro-batch.
    pub stage_number: u32,
    pub plan: &'a CompiledPlan,
    pub source_root: &'a Location,
    pub files: &'a [FileMeta],
    pub tasks: &'a [Task],
    pub progress: &'a Arc<StatementHandle>,
}

/// Runs the tasks of a stage to some destination.
pub(crate) trait StageExecutor {
    /// The caller owns the data files of the result. After an `Err` there are none.
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult>;
}

/// The state that the worker threads of a running stage share.
pub(crate) struct Stage<'a> {
    pub input: StageInput<'a>,
    queue: Arc<TaskQueue>,
    is_split: Vec<bool>,
    is_aborted: Arc<AtomicBool>,
    result: Mutex<StageResult>,
}

impl<'a> Stage<'a> {
    /// Creates a stage with up to `max_worker_count` workers. A single worker reads the tasks in order.
    pub fn new(input: StageInput<'a>, max_worker_count: usize) -> Self {
        let total_cost: u64 = input.tasks.iter().map(Task::estimate_cost).sum();
        let max_worker_count = if input.plan.has_row_lineage() {
            max_worker_count.min(input.tasks.len())
        } else {
            1
        };
        let worker_count = (total_cost.div_ceil(MIN_WORKER_COST) as usize)
            .min(max_worker_count)
            .max(1);
        let mut is_split = vec![false; input.files.len()];
        for task in input.tasks {
            is_split[task.file_index as usize] |= *task != task.to_whole_file(input.files);
        }
        Self {
            input,
            queue: TaskQueue::new(
                input.tasks.len(),
                worker_count,
                input.source_root.is_remote(),
            ),
            is_split,
            is_aborted: Arc::default(),
            result: Mutex::default(),
        }
    }

    pub fn worker_count(&self) -> usize {
        self.queue.worker_count()
    }

    /// Returns `true` if the file at `file_index` is read in splits.
    pub fn is_split(&self, file_index: u32) -> bool {
        self.is_split[file_index as usize]
    }

    pub fn is_aborted(&self) -> bool {
        self.is_aborted.load(Relaxed)
    }

    /// Returns the result, without data files, after all workers have ended.
    pub fn take_result(&self) -> StageResult {
        StageResult {
            is_aborted: self.is_aborted(),
            ..std::mem::take(&mut *lock(&self.result))
        }
    }

    /// Reads tasks into `sink` until none is left or the stage is aborted.
    pub fn run_worker(&self, worker_index: usize, sink: &mut dyn BatchSink) {
        let plan = self.input.plan;
        let mut reader = SplitReader::new(&plan.read_options);
        let mut builder = BatchBuilder::new(&plan.stage_plan.read_schema, &plan.read_options, sink);
        let mut tasks = self.queue.start_worker(worker_index, self);
        while !self.is_aborted() {
            let Some((task_index, opened_file)) = tasks.next() else {
                if let Err(interrupt) = builder.flush() {
                    self.handle_interrupt(InterruptScope::Stage, interrupt);
                }
                return;
            };
            let task = self.input.tasks[task_index];
            if self.is_input_ending() {
                builder.sink_mut().notify_input_ending();
            }
            let result = self.read_task(task, opened_file, &mut reader, &mut builder);
            if let Err(interrupt) = result.and_then(|()| builder.flush_if_full()) {
                self.handle_interrupt(InterruptScope::Task(task), interrupt);
            }
            self.input
                .progress
                .counters
                .files_read
                .fetch_add(u64::from(task.is_first_split()), Relaxed);
        }
    }

    /// Returns `true` if fewer than a tenth of the tasks, and fewer than three for each worker, are unclaimed.
    fn is_input_ending(&self) -> bool {
        self.queue.unclaimed_count() < (self.input.tasks.len() / 10).min(3 * self.worker_count())
    }

    fn read_task(
        &self,
        task: Task,
        opened_file: Result<Arc<dyn RandomAccessFile>>,
        reader: &mut SplitReader,
        builder: &mut BatchBuilder,
    ) -> ReadResult {
        if self.is_split(task.file_index)
            && lock(&self.result)
                .file_failures
                .contains_key(&task.file_index)
        {
            return Ok(());
        }
        let info = task.get_file(self.input.files);
        let file = Arc::new(InstrumentedFile {
            file: opened_file?,
            progress: self.input.progress.clone(),
            is_stage_aborted: self.is_aborted.clone(),
        });
        builder.begin_file(task.file_index, info, self.get_partition_values(info));
        let source = OpenSplit {
            file_meta: info,
            file,
            bounds: task.split,
            has_idle_core: self.worker_count() < parallel::get_thread_count(),
        };
        let read_result = reader.read_split(&source, builder);
        // Neither the rows nor the errors of a file that changed during the read are meaningful.
        if source.file.has_changed()
            && !matches!(
                read_result,
                Err(ReadInterrupt::SinkError(_) | ReadInterrupt::LimitReached)
            )
        {
            builder.rollback_file();
            lock(&self.result)
                .file_failures
                .insert(task.file_index, FileFailure::ModifiedDuringRead);
            return Ok(());
        }
        self.finish_file(task.file_index, read_result, builder)
    }

    /// Ends the current file of `builder`, or rolls back its buffered rows if `read_result` is an error.
    pub(super) fn finish_file(
        &self,
        file_index: u32,
        read_result: ReadResult,
        builder: &mut BatchBuilder,
    ) -> ReadResult {
        let rescued_row_count = read_result
            .and_then(|()| builder.finish_file())
            .inspect_err(|_| builder.rollback_file())?;
        if rescued_row_count > 0 {
            *lock(&self.result)
                .rescued_row_counts
                .entry(file_index)
                .or_default() += rescued_row_count;
        }
        Ok(())
    }

    /// Returns the index and the value of each column that a partition directory of `file` provides.
    fn get_partition_values(&self, file: &FileMeta) -> Vec<(usize, Option<String>)> {
        let plan = &self.input.plan.stage_plan;
        let mut values = Vec::new();
        for (key, value) in plan
            .partition_discovery
            .parse_partition_values(self.input.source_root.url(), file)
        {
            if let Some(column_index) = find_column(&plan.read_schema.columns, &key)
                && plan.partition_column_indices.contains(&column_index)
            {
                values.push((column_index, value));
            }
        }
        values
    }

    /// Attributes `warning` to the file at `file_index`.
    pub fn record_warning(&self, file_index: u32, warning: &str) {
        lock(&self.result)
            .warnings
            .entry(warning.to_owned())
            .or_default()
            .push(file_index);
    }

    /// Records why a reader, an operator or a sink stopped. Every error of a stage passes through here.
    pub(super) fn handle_interrupt(&self, scope: InterruptScope, interrupt: ReadInterrupt) {
        let mut result = lock(&self.result);
        let should_abort = match (interrupt, scope) {
            (
                ReadInterrupt::FileError(error),
                InterruptScope::Task(Task { file_index, .. }) | InterruptScope::File(file_index),
            ) => self.record_file_error(&mut result, file_index, error),
            (ReadInterrupt::InvalidSplitBoundary, InterruptScope::Task(task)) => {
                result
                    .file_failures
                    .insert(task.file_index, FileFailure::InvalidSplitBoundary);
                false
            }
            (ReadInterrupt::SchemaChanged, InterruptScope::Task(task)) => {
                result.schema_mismatch_tasks.push(task);
                true
            }
            (ReadInterrupt::FileError(error) | ReadInterrupt::SinkError(error), _) => {
                result.record_fatal_error(0, error);
                true
            }
            (
                ReadInterrupt::LimitReached
                | ReadInterrupt::SchemaChanged
                | ReadInterrupt::InvalidSplitBoundary,
                _,
            ) => true,
        };
        if should_abort {
            self.is_aborted.store(true, Relaxed);
        }
    }

    /// Returns `true` if the stage must be aborted.
    fn record_file_error(&self, result: &mut StageResult, file_index: u32, error: Error) -> bool {
        let policy = self.input.plan.stage_plan.file_errors;
        let error = error.with_file(self.input.files[file_index as usize].format_display_path());
        let should_skip = policy.should_skip_file(&error);
        let has_exact_splits = matches!(
            self.input.plan.read_options.format,
            Format::Parquet | Format::Orc
        );
        let (failure, should_abort) = match error.class() {
            ErrorClass::Cancelled => return true,
            ErrorClass::PathNotFound if policy.skips_missing_files => (FileFailure::Missing, false),
            // Only a read of the whole file gives the line number, and rules out an invalid split boundary.
            _ if self.is_split(file_index) && !has_exact_splits => {
                result.has_unconfirmed_failure |= !should_skip;
                (FileFailure::InvalidSplitBoundary, !should_skip)
            }
            _ if should_skip => (FileFailure::Invalid(error), false),
            _ => {
                result.record_fatal_error(file_index, error);
                return true;
            }
        };
        result.file_failures.entry(file_index).or_insert(failure);
        should_abort
    }
}

/// What an interrupt applies to.
#[derive(Clone, Copy)]
pub(super) enum InterruptScope {
    /// The task that the worker is reading.
    Task(Task),
    /// One of the files in a batch.
    File(u32),
    Stage,
}

impl ReadPlanner for &Stage<'_> {
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>> {
        let StageInput {
            source_root,
            files,
            tasks,
            ..
        } = self.input;
        source_root.store().open(tasks[task_index].get_file(files))
    }

    fn get_footer_range(&self, task_index: usize) -> Option<Range<u64>> {
        let StageInput {
            plan, files, tasks, ..
        } = self.input;
        plan.read_options
            .format
            .get_footer_range(tasks[task_index].get_file(files))
    }

    fn list_byte_ranges(
        &self,
        task_index: usize,
        file: &Arc<dyn RandomAccessFile>,
    ) -> Result<Vec<Range<u64>>> {
        let StageInput {
            plan, files, tasks, ..
        } = self.input;
        let task = tasks[task_index];
        let source = OpenSplit {
            file_meta: task.get_file(files),
            file: file.clone(),
            bounds: task.split,
            has_idle_core: false,
        };
        plan.read_options
            .format
            .list_read_ranges(&source, &plan.stage_plan.read_schema)
    }
}

/// A file whose reads are counted as progress, and fail after a cancellation or an abort.
struct InstrumentedFile {
    file: Arc<dyn RandomAccessFile>,
    progress: Arc<StatementHandle>,
    is_stage_aborted: Arc<AtomicBool>,
}

impl RandomAccessFile for InstrumentedFile {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.progress.cancellation.check_cancelled()?;
        if self.is_stage_aborted.load(Relaxed) {
            return Err(Error::new(ErrorClass::Cancelled, "the stage was aborted"));
        }
        self.progress
            .counters
            .bytes_read
            .fetch_add(buffer.len() as u64, Relaxed);
        self.file.read_at(offset, buffer)
    }

    fn has_changed(&self) -> bool {
        self.file.has_changed()
    }

    fn is_remote(&self) -> bool {
        self.file.is_remote()
    }

    fn is_gzip_encoded(&self) -> bool {
        self.file.is_gzip_encoded()
    }

    fn prefetch(&self, range: Range<u64>) -> Lease {
        self.file.prefetch(range)
    }

    fn release(&self, range: Range<u64>) {
        self.file.release(range);
    }
}
