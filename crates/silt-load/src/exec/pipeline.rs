//! The operators between the readers and the final sink: the load's query, then the table's constraints.
//!
//! Operators and final sinks implement the readers' sink trait, and report errors by returning them. A batch can
//! hold several files, so an operator passes the error of one file to the stage and continues with the next.

use std::ops::Range;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::thread;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, SchemaRef};
use silt_formats::{BadRecord, BatchBuilder, BatchSink, DecodedBatch, ReadInterrupt, ReadResult};
use silt_table::NO_SOURCE_FILE;
use silt_types::parallel::{self, lock};
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, ErrorClass, FileMeta, Result, catch_panic, to_arrow_schema};

use super::stage::{InterruptScope, Stage};
use crate::engine::Transform;
use crate::plan::TransformPlan;

/// The number of batches that a [`ChannelSink`] may be ahead of its receiver.
pub(crate) const FILE_BATCH_CHANNEL_CAPACITY: usize = 4;

/// Runs `stage` with one sink for each worker, and returns the results of `close_sink` in worker order.
///
/// A worker that panics, or whose `close_sink` fails, has no result and fails the stage.
pub(crate) fn run_pipeline<S: BatchSink, T: Send>(
    stage: &Stage,
    create_sink: impl Fn() -> S + Sync,
    close_sink: impl Fn(S) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let worker_indices = (0..stage.worker_count()).collect();
    let results = parallel::map(stage.worker_count(), worker_indices, |worker_index| {
        let result = catch_panic(ErrorClass::Internal, || {
            let mut constraints = ConstraintOperator {
                stage,
                sink: create_sink(),
            };
            run_operators(stage, worker_index, &mut constraints);
            close_sink(constraints.sink)
        });
        Ok(result
            .map_err(|error| {
                stage.handle_interrupt(InterruptScope::Stage, ReadInterrupt::SinkError(error))
            })
            .ok())
    })?;
    Ok(results.into_iter().flatten().collect())
}

fn run_operators(stage: &Stage, worker_index: usize, sink: &mut dyn BatchSink) {
    let Some((plan, query)) = stage.input.plan.transform() else {
        return stage.run_worker(worker_index, sink);
    };
    let mut transform = TransformOperator::new(stage, plan, query, sink);
    if query.is_row_wise() {
        stage.run_worker(worker_index, &mut transform);
    } else {
        transform.transform_all_files();
    }
}

/// Returns the index and the rows of each file that has rows in `batch`.
fn iter_file_rows(batch: &DecodedBatch) -> impl Iterator<Item = (u32, Range<usize>)> {
    let mut next_row = 0;
    batch
        .source_runs
        .iter()
        .filter(|(_, row_count)| *row_count > 0)
        .map(move |&(file_index, row_count)| {
            let first_row = next_row;
            next_row += row_count;
            (file_index, first_row..next_row)
        })
}

fn slice_columns(columns: &[ArrayRef], rows: &Range<usize>) -> Vec<ArrayRef> {
    columns
        .iter()
        .map(|column| column.slice(rows.start, rows.len()))
        .collect()
}

fn slice_record_batch(
    batch: &DecodedBatch,
    schema: &SchemaRef,
    rows: &Range<usize>,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
    RecordBatch::try_new_with_options(
        schema.clone(),
        slice_columns(&batch.columns, rows),
        &options,
    )
    .map_err(Error::internal)
}

/// Passes an error that is specific to one file to the stage, and returns any other.
fn isolate_file_error(stage: &Stage, file_index: u32, result: ReadResult) -> ReadResult {
    match result {
        Err(ReadInterrupt::FileError(error)) if file_index == NO_SOURCE_FILE => {
            Err(ReadInterrupt::SinkError(error))
        }
        Err(interrupt @ ReadInterrupt::FileError(_)) => {
            stage.handle_interrupt(InterruptScope::File(file_index), interrupt);
            Ok(())
        }
        result => result,
    }
}

/// Fills default, generated and identity columns, and checks constraints and expectations.
struct ConstraintOperator<'a, S> {
    stage: &'a Stage<'a>,
    sink: S,
}

impl<S: BatchSink> ConstraintOperator<'_, S> {
    fn process_file_rows(
        &mut self,
        batch: &DecodedBatch,
        file_index: u32,
        rows: Range<usize>,
    ) -> ReadResult {
        let plan = self.stage.input.plan;
        let presence_masks: Vec<_> = batch
            .presence_masks
            .iter()
            .map(|mask| mask.as_ref().map(|mask| mask.slice(rows.start, rows.len())))
            .collect();
        let mut violations = Vec::new();
        let columns = plan.constraints.apply_to_rows(
            slice_columns(&batch.columns, &rows),
            &presence_masks,
            &mut violations,
        )?;
        let lines = &batch.line_numbers[rows];
        if violations.is_empty() {
            let spans = vec![(file_index, columns[0].len())];
            return self.sink.write_batch(DecodedBatch {
                columns,
                presence_masks: Vec::new(),
                source_runs: spans,
                line_numbers: lines.to_vec(),
            });
        }
        violations.sort_by_key(|(row, _)| *row);
        for (row, error) in violations {
            let error = error.with_line(Some(lines[row]).filter(|&line| line > 0));
            if !plan.stage_plan.diverts_violations {
                return Err(ReadInterrupt::FileError(error));
            }
            self.sink.write_bad_record(
                file_index,
                BadRecord {
                    error,
                    value: None,
                    record: String::new(),
                },
            )?;
        }
        Ok(())
    }
}

impl<S: BatchSink> BatchSink for ConstraintOperator<'_, S> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        if batch.columns.is_empty() {
            return Err(ReadInterrupt::SinkError(Error::new(
                ErrorClass::InferenceFailed,
                "the files have rows but no columns",
            )));
        }
        let constraints = &self.stage.input.plan.constraints;
        let mut violations = Vec::new();
        if !constraints.may_drop_rows()
            && let Ok(columns) = constraints.apply_to_rows(
                batch.columns.clone(),
                &batch.presence_masks,
                &mut violations,
            )
            && violations.is_empty()
        {
            return self.sink.write_batch(DecodedBatch { columns, ..batch });
        }
        // Each file needs its own row count and its own error.
        for (file_index, rows) in iter_file_rows(&batch) {
            let result = self.process_file_rows(&batch, file_index, rows);
            isolate_file_error(self.stage, file_index, result)?;
        }
        Ok(())
    }

    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult {
        self.sink.write_bad_record(file_index, record)
    }

    fn add_warning(&mut self, file_index: u32, warning: &str) {
        self.sink.add_warning(file_index, warning);
    }

    fn try_copy_row_group(
        &mut self,
        file_index: u32,
        file: &ParquetFile,
        row_group_index: usize,
    ) -> ReadResult<bool> {
        Ok(self.stage.input.plan.constraints.is_empty()
            && self
                .sink
                .try_copy_row_group(file_index, file, row_group_index)?)
    }

    fn notify_input_ending(&mut self) {
        self.sink.notify_input_ending();
    }
}

/// Runs the load's query, and casts its result to the table's schema as if it were a typed file.
struct TransformOperator<'a> {
    stage: &'a Stage<'a>,
    plan: &'a TransformPlan,
    query: &'a dyn Transform,
    input_schema: SchemaRef,
    /// The schema of the result with `plan.output_names`. It is derived from the first result batch.
    result_schema: Option<SchemaRef>,
    output: BatchBuilder<'a>,
}

impl<'a> TransformOperator<'a> {
    fn new(
        stage: &'a Stage,
        plan: &'a TransformPlan,
        query: &'a dyn Transform,
        sink: &'a mut dyn BatchSink,
    ) -> Self {
        let compiled_plan = stage.input.plan;
        Self {
            stage,
            plan,
            query,
            input_schema: to_arrow_schema(&compiled_plan.stage_plan.read_schema.columns),
            result_schema: None,
            output: BatchBuilder::new(&plan.output_schema, &compiled_plan.read_options, sink),
        }
    }

    fn transform_file_rows(&mut self, file_index: u32, rows: &RecordBatch) -> ReadResult {
        let file = &self.stage.input.files[file_index as usize];
        let result = self.query.transform_batch(rows, file)?;
        self.write_result(file_index, file, &result)
    }

    fn write_result(
        &mut self,
        file_index: u32,
        file: &FileMeta,
        result: &RecordBatch,
    ) -> ReadResult {
        let schema = self
            .result_schema
            .get_or_insert_with(|| rename_fields(result, &self.plan.output_names));
        let renamed = RecordBatch::try_new(schema.clone(), result.columns().to_vec())
            .map_err(Error::internal)?;
        self.output.begin_file(file_index, file, Vec::new());
        let push_result = self.output.push_batch(&renamed, None);
        self.stage
            .finish_file(file_index, push_result, &mut self.output)
    }

    /// Runs a query that is not row-wise over all tasks. Its result rows have no source file.
    fn transform_all_files(&mut self) {
        let stage = self.stage;
        let (sender, receiver) = sync_channel(FILE_BATCH_CHANNEL_CAPACITY);
        let bad_records = thread::scope(|scope| {
            let reader_thread = scope.spawn(move || {
                let on_warning =
                    |file_index, warning: &str| stage.record_warning(file_index, warning);
                let mut sink = ChannelSink::new(stage, sender, &on_warning);
                stage.run_worker(0, &mut sink);
                sink.bad_records
            });
            let receiver = Arc::new(Mutex::new(receiver));
            let query_receiver = receiver.clone();
            let input = std::iter::from_fn(move || lock(&query_receiver).recv().ok());
            if let Err(interrupt) = self.transform_stream(Box::new(input)) {
                stage.handle_interrupt(InterruptScope::Stage, interrupt);
            }
            // A LIMIT can end the query early, but a file counts as loaded only if it was read completely.
            while lock(&receiver).recv().is_ok() {}
            reader_thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        for (file_index, record) in bad_records {
            if let Err(interrupt) = self.write_bad_record(file_index, record) {
                return stage.handle_interrupt(InterruptScope::Stage, interrupt);
            }
        }
    }

    fn transform_stream(&mut self, input: crate::engine::FileBatches) -> ReadResult {
        for result in self
            .query
            .transform_stream(input)
            .map_err(ReadInterrupt::SinkError)?
        {
            self.write_result(
                NO_SOURCE_FILE,
                &FileMeta::default(),
                &result.map_err(ReadInterrupt::SinkError)?,
            )?;
        }
        Ok(())
    }
}

fn rename_fields(batch: &RecordBatch, names: &[String]) -> SchemaRef {
    let fields = batch.schema_ref().fields().iter().zip(names);
    Arc::new(Schema::new(
        fields
            .map(|(field, name)| field.as_ref().clone().with_name(name))
            .collect::<Vec<_>>(),
    ))
}

impl BatchSink for TransformOperator<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        for (file_index, rows) in iter_file_rows(&batch) {
            let rows = slice_record_batch(&batch, &self.input_schema, &rows)
                .map_err(ReadInterrupt::SinkError)?;
            let result = self.transform_file_rows(file_index, &rows);
            isolate_file_error(self.stage, file_index, result)?;
        }
        Ok(())
    }

    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult {
        self.output.sink_mut().write_bad_record(file_index, record)
    }

    fn add_warning(&mut self, file_index: u32, warning: &str) {
        self.output.sink_mut().add_warning(file_index, warning);
    }
}

/// Sends the rows of each source file to another thread.
pub(crate) struct ChannelSink<'a> {
    stage: &'a Stage<'a>,
    schema: SchemaRef,
    sender: SyncSender<Result<(RecordBatch, FileMeta)>>,
    on_warning: &'a dyn Fn(u32, &str),
    bad_records: Vec<(u32, BadRecord)>,
}

impl<'a> ChannelSink<'a> {
    pub fn new(
        stage: &'a Stage<'a>,
        sender: SyncSender<Result<(RecordBatch, FileMeta)>>,
        on_warning: &'a dyn Fn(u32, &str),
    ) -> Self {
        let schema = to_arrow_schema(&stage.input.plan.stage_plan.read_schema.columns);
        Self {
            stage,
            schema,
            sender,
            on_warning,
            bad_records: Vec::new(),
        }
    }
}

impl BatchSink for ChannelSink<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        for (file_index, rows) in iter_file_rows(&batch) {
            let file = self.stage.input.files[file_index as usize].clone();
            let message = slice_record_batch(&batch, &self.schema, &rows).map(|rows| (rows, file));
            self.sender
                .send(message)
                .map_err(|_| ReadInterrupt::LimitReached)?;
        }
        Ok(())
    }

    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult {
        self.bad_records.push((file_index, record));
        Ok(())
    }

    fn add_warning(&mut self, file_index: u32, warning: &str) {
        (self.on_warning)(file_index, warning);
    }
}
