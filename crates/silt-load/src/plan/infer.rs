//! Infers the columns of source files: from a sample first, and from every row only if the sample is insufficient.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use silt_formats::{HeaderPolicy, OpenSplit, ReadInterrupt, ReadOptions, SplitReader};
use silt_storage::{ReadPlanner, TaskQueue, TaskReader};
use silt_types::byte_range::{coalesce_ranges, sum_lengths};
use silt_types::infer::InferredFields;
use silt_types::parallel::{self, lock};
use silt_types::{Column, Error, ErrorClass, FileMeta, Lease, RandomAccessFile, Result, fold_name};

use super::task::Task;
use crate::context::ResolvedLoad;

const SAMPLE_TASK_COUNT: usize = 12;
const SAMPLE_BYTES: usize = 64 << 10;
/// Up to this many tasks are read completely if their total size is at most `SAMPLE_BYTES`.
const MAX_SMALL_INPUT_TASKS: usize = 100;
/// The number of schema mismatches after which all rows are read.
const MAX_PARTIAL_REFINEMENTS: u32 = 2;
/// The maximum number of tasks whose fields one thread merges before they are merged with the others.
const MAX_CHUNK_TASKS: usize = 256;
/// The maximum size of the downloads of inference that stay in memory for the load.
const MAX_RETAINED_BYTES: u64 = 64 << 20;

/// The downloads of inference that are kept, so that the load does not request them again.
#[derive(Default)]
pub(crate) struct RetainedDownloads {
    leases: Vec<Lease>,
    total_bytes: u64,
}

/// The state of inference, which is refined after each schema mismatch.
#[derive(Default)]
pub(crate) struct InferredSchema {
    pub fields: InferredFields,
    /// Every row has been read, so no schema mismatch is possible.
    pub is_exhaustive: bool,
    pub downloads: Arc<Mutex<RetainedDownloads>>,
    has_sample: bool,
    refinement_count: u32,
}

pub(crate) struct SchemaInferrer<'a> {
    pub load: &'a ResolvedLoad<'a>,
    pub read_options: &'a ReadOptions,
    pub files: &'a [FileMeta],
    /// The tasks of all files that the schema must cover.
    pub tasks: &'a [Task],
    pub header: &'a HeaderPolicy,
    /// The columns whose types are fixed.
    pub known_columns: &'a [Column],
}

/// Plans inference's reads of `tasks`, each of which stops after about `max_bytes`.
struct InferenceReadPlanner<'a> {
    inferrer: &'a SchemaInferrer<'a>,
    tasks: &'a [Task],
    max_bytes: usize,
    downloads: &'a Mutex<RetainedDownloads>,
}

impl InferenceReadPlanner<'_> {
    fn start_reading(self) -> TaskReader<Self> {
        TaskQueue::new(
            self.tasks.len(),
            1,
            self.inferrer.load.spec.source.is_remote(),
        )
        .start_worker(0, self)
    }
}

impl ReadPlanner for InferenceReadPlanner<'_> {
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>> {
        self.inferrer
            .load
            .spec
            .source
            .store()
            .open(self.tasks[task_index].get_file(self.inferrer.files))
    }

    fn get_footer_range(&self, _: usize) -> Option<Range<u64>> {
        None
    }

    fn list_byte_ranges(
        &self,
        task_index: usize,
        file: &Arc<dyn RandomAccessFile>,
    ) -> Result<Vec<Range<u64>>> {
        let task = self.tasks[task_index];
        let info = task.get_file(self.inferrer.files);
        let format = self.inferrer.read_options.format;
        let ranges =
            coalesce_ranges(format.list_inference_ranges(info, task.split, self.max_bytes));
        let mut downloads = lock(self.downloads);
        let total_bytes = downloads.total_bytes + sum_lengths(&ranges);
        if total_bytes <= MAX_RETAINED_BYTES {
            downloads.total_bytes = total_bytes;
            downloads
                .leases
                .extend(ranges.iter().map(|range| file.prefetch(range.clone())));
        }
        Ok(ranges)
    }
}

impl SchemaInferrer<'_> {
    /// Extends `schema` with the types of a sample of the tasks.
    pub fn infer_from_sample(&self, schema: &mut InferredSchema) -> Result<()> {
        let is_small_input = self.tasks.len() <= MAX_SMALL_INPUT_TASKS
            && self.tasks.iter().map(Task::byte_count).sum::<u64>() <= SAMPLE_BYTES as u64;
        // A typed file has its schema in its metadata, and all schemas are needed to merge the types.
        if self.read_options.format.has_declared_schema() || is_small_input {
            return self.infer_from_all_rows(schema);
        }
        let stride = self.tasks.len().div_ceil(SAMPLE_TASK_COUNT).max(1);
        let sample_tasks: Vec<_> = self.tasks.iter().copied().step_by(stride).collect();
        self.infer_from_splits(&sample_tasks, SAMPLE_BYTES, schema)
    }

    /// Extends `schema` so that it covers `mismatched_tasks`.
    pub fn refine_schema(
        &self,
        mismatched_tasks: &[Task],
        schema: &mut InferredSchema,
    ) -> Result<()> {
        if schema.is_exhaustive {
            return Err(Error::internal(
                "a file does not match the schema that was inferred from all its rows",
            )
            .with_file(
                mismatched_tasks[0]
                    .get_file(self.files)
                    .format_display_path(),
            ));
        }
        schema.refinement_count += 1;
        if schema.refinement_count > MAX_PARTIAL_REFINEMENTS
            || self.read_options.format.has_declared_schema()
        {
            return self.infer_from_all_rows(schema);
        }
        if !schema.has_sample {
            self.infer_from_sample(schema)?;
        }
        if !schema.is_exhaustive {
            self.infer_from_splits(mismatched_tasks, usize::MAX, schema)?;
        }
        Ok(())
    }

    /// Replaces `schema` with one that is inferred from all rows of all files.
    pub fn infer_from_all_rows(&self, schema: &mut InferredSchema) -> Result<()> {
        let downloads = schema.downloads.clone();
        *schema = InferredSchema {
            is_exhaustive: true,
            downloads,
            ..InferredSchema::default()
        };
        // A split with an invalid boundary would yield rows that do not exist.
        self.infer_from_splits(&self.list_whole_file_tasks(), usize::MAX, schema)
    }

    fn list_whole_file_tasks(&self) -> Vec<Task> {
        self.tasks
            .iter()
            .filter(|task| task.is_first_split())
            .map(|task| task.to_whole_file(self.files))
            .collect()
    }

    fn infer_from_splits(
        &self,
        tasks: &[Task],
        max_bytes: usize,
        schema: &mut InferredSchema,
    ) -> Result<()> {
        let thread_count =
            parallel::get_thread_count().max(self.load.spec.source.store().concurrency().min(16));
        let chunks = tasks
            .chunks(
                tasks
                    .len()
                    .div_ceil(4 * thread_count)
                    .clamp(1, MAX_CHUNK_TASKS),
            )
            .collect();
        let downloads = &*schema.downloads;
        let chunk_fields = parallel::map(thread_count, chunks, |chunk| {
            self.infer_chunk(chunk, max_bytes, downloads)
        })?;
        schema.has_sample = true;
        for fields in chunk_fields {
            schema.fields.merge(fields)?;
        }
        Ok(())
    }

    fn infer_chunk(
        &self,
        tasks: &[Task],
        max_bytes: usize,
        downloads: &Mutex<RetainedDownloads>,
    ) -> Result<InferredFields> {
        let mut reader = SplitReader::new(self.read_options);
        let mut merged_fields = InferredFields::default();
        let read_planner = InferenceReadPlanner {
            inferrer: self,
            tasks,
            max_bytes,
            downloads,
        };
        for (task_index, opened_file) in read_planner.start_reading() {
            let task = tasks[task_index];
            if let Some(mut fields) = self.infer_task(&mut reader, task, opened_file, max_bytes)? {
                fields.reset_known_types(self.known_columns);
                merged_fields.merge(fields).map_err(|error| {
                    error.with_file(task.get_file(self.files).format_display_path())
                })?;
            }
        }
        Ok(merged_fields)
    }

    /// Returns `None` after an error that may not fail the load. The stage that reads the file reports it.
    fn infer_task(
        &self,
        reader: &mut SplitReader,
        task: Task,
        opened_file: Result<Arc<dyn RandomAccessFile>>,
        max_bytes: usize,
    ) -> Result<Option<InferredFields>> {
        self.load.cancellation().check_cancelled()?;
        let info = task.get_file(self.files);
        let result = opened_file
            .map_err(ReadInterrupt::FileError)
            .and_then(|file| {
                reader.infer_schema(
                    &OpenSplit {
                        file_meta: info,
                        file,
                        bounds: task.split,
                        has_idle_core: false,
                    },
                    self.header,
                    max_bytes,
                )
            });
        match result {
            Ok(fields) => Ok(Some(fields)),
            Err(ReadInterrupt::FileError(error))
                if task == task.to_whole_file(self.files)
                    && error.class() != ErrorClass::PathNotFound
                    && !self.load.policy.file_errors.should_skip_file(&error) =>
            {
                Err(error)
            }
            Err(_) => Ok(None),
        }
    }

    /// Checks that all files have the same column names, for `'mergeSchema' = 'false'`.
    pub fn validate_equal_columns(&self, schema: &InferredSchema) -> Result<()> {
        let tasks = self.list_whole_file_tasks();
        let thread_count = parallel::get_thread_count();
        let chunks = tasks
            .chunks(tasks.len().div_ceil(4 * thread_count).max(1))
            .collect();
        let chunk_names = parallel::map(thread_count, chunks, |chunk| {
            self.list_column_names(chunk, &schema.downloads)
        })?;
        let mut names_by_file = chunk_names.into_iter().flatten();
        let Some((first_file, expected_names)) = names_by_file.next() else {
            return Ok(());
        };
        for (file, names) in names_by_file {
            if let Some(name) = names.symmetric_difference(&expected_names).next() {
                let message = format!(
                    "the column `{name}` is in only one of this file and {}",
                    first_file.name()
                );
                return Err(Error::new(ErrorClass::CannotMergeSchemas, message)
                    .with_file(file.format_display_path())
                    .with_hint("remove FORMAT_OPTIONS ('mergeSchema' = 'false')"));
            }
        }
        Ok(())
    }

    /// Returns each file that has columns, with their case-folded names.
    fn list_column_names(
        &self,
        tasks: &[Task],
        downloads: &Mutex<RetainedDownloads>,
    ) -> Result<Vec<(&FileMeta, BTreeSet<String>)>> {
        let mut names_by_file = Vec::new();
        let read_planner = InferenceReadPlanner {
            inferrer: self,
            tasks,
            max_bytes: usize::MAX,
            downloads,
        };
        for (task_index, opened_file) in read_planner.start_reading() {
            let task = tasks[task_index];
            let fields = self.infer_task(
                &mut SplitReader::new(self.read_options),
                task,
                opened_file,
                usize::MAX,
            )?;
            let names: BTreeSet<_> = fields
                .iter()
                .flat_map(InferredFields::names)
                .map(fold_name)
                .collect();
            if !names.is_empty() {
                names_by_file.push((task.get_file(self.files), names));
            }
        }
        Ok(names_by_file)
    }
}
