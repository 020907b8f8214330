//! VALIDATE: reads and checks files as a load does, and writes nothing.

use arrow::array::RecordBatch;
use silt_formats::{BadRecord, BatchSink, DecodedBatch, ReadInterrupt, ReadResult};
use silt_table::DeltaTable;
use silt_types::{Column, Error, FileMeta, Result, parallel, to_arrow_schema};

use crate::batch::{FileState, StageDriver};
use crate::discovery::{FileLister, FileSelection, infer_format};
use crate::exec::{Stage, StageExecutor, StageInput, StageResult, run_pipeline};
use crate::loader::Loader;

const MAX_PREVIEW_ROWS: usize = 50;
/// Validation stops when one worker has found this many bad records.
const MAX_ERROR_COUNT: usize = 500_000;
const MAX_VALUE_BYTES: usize = 1000;

/// A record or a file that a load would reject.
pub struct ValidationError {
    /// The path of the source file. It is empty for a row of an aggregating query.
    pub path: String,
    /// The start of the invalid value or record.
    pub value: Option<String>,
    /// The cause, with its line and column.
    pub error: Error,
}

/// The result of VALIDATE.
pub struct ValidationResult {
    /// The columns that the table would have after the load.
    pub columns: Vec<Column>,
    /// Up to 50 of the rows that would be loaded.
    pub preview: Vec<RecordBatch>,
    /// The errors, sorted by file and line.
    pub errors: Vec<ValidationError>,
    /// Non-fatal diagnostics.
    pub warnings: Vec<String>,
}

impl Loader {
    /// Checks the pending files, or only their first `row_limit` rows.
    pub fn validate_files(
        &self,
        table: &DeltaTable,
        row_limit: Option<usize>,
    ) -> Result<ValidationResult> {
        let (mut load, mut metrics) = self.resolve_options()?;
        load.policy.enable_validation();
        let metadata = table.get_metadata()?;
        let lister = FileLister::resolve_source(&load, Some(table.root()))?;
        let listed_files = lister.list_files(&mut metrics)?;
        let files = FileSelection::from_listing(&load, table, lister.root.url(), listed_files)?
            .pending_files;
        let mut driver = StageDriver::for_reading(&load, &lister.root, &files);
        let mut executor = ValidationExecutor {
            row_limit,
            outputs: Vec::new(),
        };
        if !files.is_empty() {
            driver.run_stages(
                infer_format(&self.spec.options, &files, None)?,
                Some(&metadata),
                &mut executor,
            )?;
        }
        let mut errors: Vec<_> = executor
            .outputs
            .iter_mut()
            .flat_map(|output| output.errors.drain(..))
            .collect();
        if errors.len() >= MAX_ERROR_COUNT {
            metrics.add_warning(format!("stopped after {} bad records", errors.len()));
        }
        if let (Some(row_limit), Some(output)) = (row_limit, executor.outputs.first()) {
            retain_errors_within_limit(&mut errors, &output.valid_row_positions, row_limit);
        }
        for (state, file_index) in driver.file_states.states().iter().zip(0..) {
            if let FileState::Failed(error) = state {
                errors.push(RecordError {
                    file_index,
                    value: None,
                    error: error.clone(),
                });
            }
        }
        errors.sort_by_key(RecordError::position);
        let largest_preview = executor
            .outputs
            .into_iter()
            .max_by_key(ValidationOutput::count_preview_rows);
        Ok(ValidationResult {
            columns: driver
                .plan
                .as_ref()
                .map_or(&*metadata, |plan| &plan.stage_plan.table_metadata)
                .columns
                .clone(),
            preview: largest_preview
                .map(|output| output.preview)
                .unwrap_or_default(),
            errors: errors
                .into_iter()
                .map(|error| error.resolve_path(&files))
                .collect(),
            warnings: metrics.warnings,
        })
    }
}

/// A file index and a line number. The line number is 0 if it is unknown.
type RowPosition = (u32, u64);

struct RecordError {
    file_index: u32,
    value: Option<String>,
    error: Error,
}

impl RecordError {
    fn position(&self) -> RowPosition {
        (self.file_index, self.error.line().unwrap_or(0))
    }

    fn resolve_path(self, files: &[FileMeta]) -> ValidationError {
        let path = files
            .get(self.file_index as usize)
            .map_or("", |file| file.format_display_path())
            .to_owned();
        ValidationError {
            path,
            value: self.value,
            error: self.error,
        }
    }
}

/// Removes the errors after the first `row_limit` rows, which were found because a reader decodes whole batches.
fn retain_errors_within_limit(
    errors: &mut Vec<RecordError>,
    valid_row_positions: &[RowPosition],
    row_limit: usize,
) {
    let mut positions = valid_row_positions.to_vec();
    positions.extend(errors.iter().map(RecordError::position));
    positions.sort_unstable();
    if let Some(last_position) = row_limit
        .checked_sub(1)
        .and_then(|index| positions.get(index))
    {
        errors.retain(|error| error.position() <= *last_position);
    }
}

/// What one worker has found.
#[derive(Default)]
struct ValidationOutput {
    preview: Vec<RecordBatch>,
    /// It is filled only with a row limit.
    valid_row_positions: Vec<RowPosition>,
    errors: Vec<RecordError>,
}

impl ValidationOutput {
    fn count_preview_rows(&self) -> usize {
        self.preview.iter().map(RecordBatch::num_rows).sum()
    }
}

struct ValidationExecutor {
    row_limit: Option<usize>,
    /// The outputs of the last stage.
    outputs: Vec<ValidationOutput>,
}

impl StageExecutor for ValidationExecutor {
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult> {
        let row_limit = self.row_limit;
        let stage = Stage::new(
            input,
            if row_limit.is_some() {
                1
            } else {
                parallel::get_thread_count()
            },
        );
        let create_sink = || ValidationSink {
            stage: &stage,
            row_limit,
            output: ValidationOutput::default(),
        };
        self.outputs = run_pipeline(&stage, create_sink, |sink| Ok(sink.output))?;
        Ok(stage.take_result())
    }
}

struct ValidationSink<'a> {
    stage: &'a Stage<'a>,
    row_limit: Option<usize>,
    output: ValidationOutput,
}

impl BatchSink for ValidationSink<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        let output = &mut self.output;
        let max_preview_rows = self
            .row_limit
            .unwrap_or(MAX_PREVIEW_ROWS)
            .min(MAX_PREVIEW_ROWS);
        let missing_row_count = max_preview_rows - output.count_preview_rows();
        if missing_row_count > 0 {
            let schema = to_arrow_schema(&self.stage.input.plan.stage_plan.table_metadata.columns);
            let rows = RecordBatch::try_new(schema, batch.columns)
                .map_err(|error| ReadInterrupt::SinkError(Error::internal(error)))?;
            output
                .preview
                .push(rows.slice(0, missing_row_count.min(rows.num_rows())));
        }
        let Some(row_limit) = self.row_limit else {
            return Ok(());
        };
        let file_indices = batch
            .source_runs
            .into_iter()
            .flat_map(|(file_index, rows)| std::iter::repeat_n(file_index, rows));
        output
            .valid_row_positions
            .extend(file_indices.zip(batch.line_numbers));
        if output.valid_row_positions.len() + output.errors.len() >= row_limit {
            Err(ReadInterrupt::LimitReached)
        } else {
            Ok(())
        }
    }

    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult {
        // A constraint violation has neither a value nor a record.
        let mut value = record
            .value
            .or(Some(record.record).filter(|record| !record.is_empty()));
        if let Some(value) = &mut value {
            value.truncate(value.floor_char_boundary(MAX_VALUE_BYTES));
            value.shrink_to_fit();
        }
        self.output.errors.push(RecordError {
            file_index,
            value,
            error: record.error,
        });
        if self.output.errors.len() >= MAX_ERROR_COUNT {
            Err(ReadInterrupt::LimitReached)
        } else {
            Ok(())
        }
    }

    fn add_warning(&mut self, file_index: u32, warning: &str) {
        self.stage.record_warning(file_index, warning);
    }
}
