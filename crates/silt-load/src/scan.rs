//! `read_files`: reads files as a load does, without a table or a ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use silt_formats::{BadRecord, BatchSink, DecodedBatch, ReadResult};
use silt_storage::Location;
use silt_types::parallel::{self, lock};
use silt_types::{Column, Error, ErrorClass, FileMeta, Result, catch_panic};

use crate::batch::{FileState, StageDriver};
use crate::discovery::{FileLister, infer_format};
use crate::engine::FileBatches;
use crate::exec::{
    ChannelSink, FILE_BATCH_CHANNEL_CAPACITY, Stage, StageExecutor, StageInput, StageResult,
};
use crate::loader::Loader;
use crate::metrics::LoadMetrics;
use crate::plan::{CompiledPlan, RetainedDownloads, Task, create_whole_file_tasks};
use crate::progress::StatementHandle;

/// The files and the schema of one call of `read_files`.
pub struct FileScan {
    plan: CompiledPlan,
    source_root: Location,
    files: Vec<FileMeta>,
    progress: Arc<StatementHandle>,
    planning_warnings: Vec<String>,
    /// The indices of the files that each warning of a reader applies to.
    reader_warnings: Mutex<BTreeMap<String, BTreeSet<u32>>>,
    _downloads: Arc<Mutex<RetainedDownloads>>,
}

impl FileScan {
    /// Lists the source and infers its schema.
    pub fn new(loader: Loader) -> Result<Self> {
        let spec = &loader.spec;
        if spec.bad_records.is_some() {
            return Err(Error::unsupported("`badRecordsPath` in a query")
                .with_hint("bad records are in `_rescued_data`"));
        }
        let (load, mut metrics) = loader.resolve_options()?;
        let (lister, mut files) = FileLister::discover_files(&load, None, &mut metrics)?;
        let source_root = lister.root;
        if files.is_empty() && spec.options.schema.is_empty() {
            return Err(Error::new(
                ErrorClass::InferenceFailed,
                "cannot infer the schema: the source has no files",
            )
            .with_file(source_root.url())
            .with_hint("declare the columns with `schema`"));
        }
        let format = infer_format(&spec.options, &files, None)?;
        if spec.options.format.is_none() {
            metrics.warnings.extend(spec.get_reader_warnings(format)?);
        }
        let mut driver = StageDriver::for_reading(&load, &source_root, &files);
        // Returned rows cannot be retracted, so the files to skip are determined first.
        if spec.options.ignore_corrupt_files {
            driver.run_stages(format, None, &mut DryRunExecutor)?;
        }
        let states = driver.file_states.states().iter();
        let is_readable: Vec<_> = states
            .map(|state| matches!(state, FileState::Pending) || state.is_written())
            .collect();
        let (plan, downloads) = driver.into_plan(format)?;
        let mut is_readable = is_readable.into_iter();
        let skipped_files: Vec<_> = files
            .extract_if(.., |_| is_readable.next() == Some(false))
            .collect();
        let skipped_paths = skipped_files
            .iter()
            .map(|file| file.get_relative_path(source_root.url()));
        metrics.add_file_warning("skipped files that could not be read", skipped_paths);
        Ok(Self {
            plan,
            source_root,
            files,
            progress: loader.context.progress.clone(),
            planning_warnings: metrics.warnings,
            reader_warnings: Mutex::default(),
            _downloads: downloads,
        })
    }

    /// Returns the columns of the batches.
    pub fn columns(&self) -> &[Column] {
        &self.plan.stage_plan.table_metadata.columns
    }

    /// Returns the warnings about options and skipped files.
    pub fn planning_warnings(&self) -> &[String] {
        &self.planning_warnings
    }

    /// Returns the warnings about the rows that the streams have read so far.
    pub fn list_reader_warnings(&self) -> Vec<String> {
        let mut metrics = LoadMetrics::default();
        for (warning, file_indices) in &*lock(&self.reader_warnings) {
            let files = file_indices
                .iter()
                .map(|&file_index| &self.files[file_index as usize]);
            metrics.add_file_warning(
                warning,
                files.map(|file| file.get_relative_path(self.source_root.url())),
            );
        }
        metrics.warnings
    }

    /// Partitions the files into streams. Each starts to read when its first batch is requested.
    pub fn create_streams(self: &Arc<Self>) -> Vec<FileBatches> {
        let tasks = create_whole_file_tasks(&self.files);
        let mut streams: Vec<FileBatches> = Vec::new();
        for chunk in tasks.chunks(tasks.len().div_ceil(parallel::get_thread_count()).max(1)) {
            let scan = self.clone();
            let chunk = chunk.to_vec();
            streams.push(Box::new(
                std::iter::once_with(move || scan.start_stream(chunk)).flatten(),
            ));
        }
        streams
    }

    fn start_stream(self: Arc<Self>, tasks: Vec<Task>) -> FileBatches {
        let (sender, receiver) = sync_channel(FILE_BATCH_CHANNEL_CAPACITY);
        std::thread::spawn(move || {
            if let Err(error) = catch_panic(ErrorClass::Internal, || {
                self.read_tasks(&tasks, sender.clone())
            }) {
                // The receiver may have been dropped.
                let _ = sender.send(Err(error));
            }
        });
        Box::new(receiver.into_iter())
    }

    fn read_tasks(
        &self,
        tasks: &[Task],
        sender: SyncSender<Result<(RecordBatch, FileMeta)>>,
    ) -> Result<()> {
        let Self {
            plan,
            source_root,
            files,
            progress,
            ..
        } = self;
        let stage = Stage::new(
            StageInput {
                stage_number: 0,
                plan,
                source_root,
                files,
                tasks,
                progress,
            },
            1,
        );
        // A warning is recorded before its rows are sent, because the query may not read the stream to its end.
        let on_warning = |file_index, warning: &str| {
            lock(&self.reader_warnings)
                .entry(warning.to_owned())
                .or_default()
                .insert(file_index);
        };
        stage.run_worker(0, &mut ChannelSink::new(&stage, sender, &on_warning));
        progress.cancellation.check_cancelled()?;
        let result = stage.take_result();
        if let Some((_, error)) = result.fatal_error {
            return Err(error);
        }
        let mismatched_indices = result
            .schema_mismatch_tasks
            .iter()
            .map(|task| task.file_index);
        if let Some(file_index) = result
            .file_failures
            .into_keys()
            .chain(mismatched_indices)
            .next()
        {
            return Err(Error::new(
                ErrorClass::UnreadableFile,
                "the file was modified or deleted during the query",
            )
            .with_file(files[file_index as usize].format_display_path()));
        }
        Ok(())
    }
}

/// Decodes the files and discards their rows.
struct DryRunExecutor;

impl StageExecutor for DryRunExecutor {
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult> {
        let stage = Stage::new(input, 1);
        stage.run_worker(0, &mut NullSink);
        Ok(stage.take_result())
    }
}

struct NullSink;

impl BatchSink for NullSink {
    fn write_batch(&mut self, _: DecodedBatch) -> ReadResult {
        Ok(())
    }

    fn write_bad_record(&mut self, _: u32, _: BadRecord) -> ReadResult {
        Ok(())
    }

    fn add_warning(&mut self, _: u32, _: &str) {}
}
