//! Accumulates the rows of consecutive files into batches.
//!
//! A reader appends values to the column builders and a line number for each row, reports parse errors, and
//! then calls [`BatchBuilder::handle_parse_errors`]. Small files share a batch, and the rows of a failed file
//! can be rolled back until the batch is flushed.

mod flush;
mod parse_errors;
mod sink;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray};
use arrow::datatypes::SchemaRef;
use silt_types::builder::{CHUNK_ROWS, ColumnBuilder, FieldChunk};
use silt_types::infer::{InferredFields, InferredType};
use silt_types::parquet_file::ParquetFile;
use silt_types::schema_adapter::{self, CastFailure, SchemaAdapter, ValueError};
use silt_types::text::{ParseOptions, Syntax};
use silt_types::{Error, FileMeta, Result, SqlType, render};

use crate::{ReadOptions, ReadResult, ReadSchema, UnknownColumnPolicy};
use parse_errors::{ErrorColumnValue, ParseError};
pub use sink::{BadRecord, BatchSink, DecodedBatch};

const TARGET_BATCH_ROWS: usize = 4096;
const TARGET_BATCH_INPUT_BYTES: usize = 2 << 20;

/// Builds batches in a [`ReadSchema`], applies the parse mode, and writes the batches to a [`BatchSink`].
pub struct BatchBuilder<'a> {
    /// A builder for each column of the read schema.
    pub(crate) builders: Vec<ColumnBuilder>,
    /// The first line of each row, or 0 if it has none. The length is the number of finished rows.
    pub(crate) line_numbers: Vec<u64>,
    schema: &'a ReadSchema,
    options: &'a ReadOptions,
    sink: &'a mut (dyn BatchSink + 'a),
    /// The arrays of a typed file, which are used instead of the builders at the same indices.
    typed_arrays: Vec<Option<ArrayRef>>,
    /// The errors that are reported but not yet handled, with their row indices.
    pending_errors: Vec<(usize, ParseError)>,
    /// The row index, column index and value of each entry for the rescued data and corrupt record columns.
    error_column_values: Vec<(usize, usize, ErrorColumnValue)>,
    dropped_rows: Vec<usize>,
    source_runs: Vec<(u32, usize)>,
    input_bytes: usize,
    current_file: CurrentFile,
    checked_schema: Option<SchemaRef>,
}

#[derive(Default)]
struct CurrentFile {
    index: u32,
    url: Arc<str>,
    /// The index in the current batch of the file's first row that is not yet in `source_runs`.
    first_row: usize,
    partition_values: Vec<(usize, Option<String>)>,
    rescued_row_count: u64,
    has_partition_warning: bool,
}

impl<'a> BatchBuilder<'a> {
    /// Creates an empty builder.
    pub fn new(
        schema: &'a ReadSchema,
        options: &'a ReadOptions,
        sink: &'a mut dyn BatchSink,
    ) -> Self {
        let mut builders: Vec<_> = schema
            .columns
            .iter()
            .map(ColumnBuilder::from_column)
            .collect();
        for &column_index in &schema.presence_tracked_indices {
            builders[column_index].track_presence();
        }
        Self {
            builders,
            line_numbers: Vec::new(),
            schema,
            options,
            sink,
            typed_arrays: Vec::new(),
            pending_errors: Vec::new(),
            error_column_values: Vec::new(),
            dropped_rows: Vec::new(),
            source_runs: Vec::new(),
            input_bytes: 0,
            current_file: CurrentFile::default(),
            checked_schema: None,
        }
    }

    /// Returns the read schema.
    pub fn read_schema(&self) -> &'a ReadSchema {
        self.schema
    }

    /// Returns the sink that receives the batches.
    pub fn sink_mut(&mut self) -> &mut dyn BatchSink {
        self.sink
    }

    /// Starts reading `file`. `partition_values` has a column index and a value for each partition directory.
    pub fn begin_file(
        &mut self,
        file_index: u32,
        file: &FileMeta,
        partition_values: Vec<(usize, Option<String>)>,
    ) {
        self.current_file = CurrentFile {
            index: file_index,
            url: file.url.as_str().into(),
            first_row: self.line_numbers.len(),
            partition_values,
            ..CurrentFile::default()
        };
    }

    /// Finishes a file that was read successfully, and returns the number of its rows with rescued data.
    pub fn finish_file(&mut self) -> ReadResult<u64> {
        self.finish_source_run()?;
        Ok(self.current_file.rescued_row_count)
    }

    /// Discards the current file's rows that have not been flushed.
    pub fn rollback_file(&mut self) {
        let first_row = self.current_file.first_row;
        self.line_numbers.truncate(first_row);
        self.discard_unfinished_row();
        self.error_column_values
            .retain(|(row, ..)| *row < first_row);
        self.dropped_rows.retain(|row| *row < first_row);
        self.typed_arrays.clear();
    }

    /// Discards the values after the last finished row, and the pending errors.
    pub(crate) fn discard_unfinished_row(&mut self) {
        let row_count = self.line_numbers.len();
        for builder in &mut self.builders {
            builder.truncate(row_count);
        }
        self.pending_errors.clear();
    }

    /// Reports a warning about the current file.
    pub(crate) fn add_warning(&mut self, warning: &str) {
        self.sink.add_warning(self.current_file.index, warning);
    }

    /// Finishes a row whose values are in the builders, and handles its errors. Drains `value_errors`.
    #[inline]
    pub(crate) fn finish_record(
        &mut self,
        line_number: u64,
        raw_record: &[u8],
        value_errors: &mut Vec<ValueError>,
        record_error: Option<Error>,
    ) -> ReadResult {
        let row = self.line_numbers.len();
        self.line_numbers.push(line_number);
        if !value_errors.is_empty() || record_error.is_some() {
            let errors = value_errors
                .drain(..)
                .map(ParseError::Value)
                .chain(record_error.map(ParseError::Record));
            self.pending_errors.extend(errors.map(|error| (row, error)));
            self.handle_parse_errors(&|_| String::from_utf8_lossy(raw_record).into_owned())?;
        }
        self.add_input_bytes(raw_record.len())
    }

    /// Counts `byte_count` bytes of input whose errors have been handled, and flushes the batch if it is full.
    #[inline]
    pub(crate) fn add_input_bytes(&mut self, byte_count: usize) -> ReadResult {
        self.input_bytes += byte_count;
        // The thresholds are higher within a file than between files, so that a small file is in one batch.
        let file_row_count = self.line_numbers.len() - self.current_file.first_row;
        if file_row_count >= TARGET_BATCH_ROWS || self.input_bytes >= 2 * TARGET_BATCH_INPUT_BYTES {
            self.flush_within_file()
        } else {
            Ok(())
        }
    }

    /// Appends and flushes the typed rows of `batch`. `first_line` is the line number of its first row, if any.
    pub fn push_batch(&mut self, batch: &RecordBatch, first_line: Option<u64>) -> ReadResult {
        self.check_schema(batch.schema_ref())?;
        let adapter = SchemaAdapter {
            parse_options: &self.options.parse_options,
            field_mapping: &schema_adapter::map_fields_by_name,
            report_unknown_fields: self.schema.unknown_column_policy == UnknownColumnPolicy::Rescue,
        };
        let mut errors = Vec::new();
        self.typed_arrays = adapter.adapt_fields(
            batch.schema_ref().fields(),
            batch.columns(),
            &self.schema.columns,
            &mut errors,
        )?;
        self.line_numbers.extend(
            (0..batch.num_rows() as u64).map(|row| first_line.map_or(0, |first| first + row)),
        );
        for (row, error) in errors {
            self.report_value_error(row, error);
        }
        self.handle_parse_errors(&|row| {
            render::format_json(&StructArray::from(batch.clone()), row)
        })?;
        self.flush_within_file()
    }

    /// Returns `true` if the sink copied the row group at `row_group_index`, so that it need not be decoded.
    pub(crate) fn try_copy_row_group(
        &mut self,
        file: &ParquetFile,
        row_group_index: usize,
    ) -> ReadResult<bool> {
        if !self.current_file.partition_values.is_empty() {
            return Ok(false);
        }
        self.sink
            .try_copy_row_group(self.current_file.index, file, row_group_index)
    }

    /// Applies the unknown column policy to the schema of a typed file, even if the file has no rows.
    pub(crate) fn check_schema(&mut self, file_schema: &SchemaRef) -> ReadResult {
        if let Some(checked_schema) = &self.checked_schema
            && (Arc::ptr_eq(checked_schema, file_schema) || checked_schema == file_schema)
        {
            return Ok(());
        }
        silt_types::ddl::check_names(
            file_schema
                .fields()
                .iter()
                .map(|field| field.name().as_str()),
        )?;
        if let Some(path) =
            schema_adapter::find_unknown_field(file_schema.fields(), &self.schema.columns)
        {
            self.handle_unknown_column(&path)?;
        }
        self.checked_schema = Some(file_schema.clone());
        Ok(())
    }

    /// Ends the run of the current file's rows in this batch.
    fn finish_source_run(&mut self) -> ReadResult {
        self.fill_partition_columns()?;
        let first_row = self.current_file.first_row;
        let end_row = self.line_numbers.len();
        let dropped_count = self
            .dropped_rows
            .iter()
            .filter(|&&row| row >= first_row)
            .count();
        self.source_runs
            .push((self.current_file.index, end_row - first_row - dropped_count));
        self.current_file.first_row = end_row;
        Ok(())
    }

    /// Sets the partition columns of the current file's rows, replacing any values read from the file.
    fn fill_partition_columns(&mut self) -> Result<()> {
        let first_row = self.current_file.first_row;
        let end_row = self.line_numbers.len();
        for (column_index, value) in &self.current_file.partition_values {
            let name = &self.schema.columns[*column_index].name;
            let builder = &mut self.builders[*column_index];
            let typed_array = self
                .typed_arrays
                .get_mut(*column_index)
                .and_then(Option::take);
            let is_in_file = typed_array.is_some() || builder.row_count() > first_row;
            if is_in_file && !self.current_file.has_partition_warning {
                self.current_file.has_partition_warning = true;
                let warning = format!(
                    "read `{name}` from the partition directory, not from the file's own column"
                );
                self.sink.add_warning(self.current_file.index, &warning);
            }
            builder.truncate(first_row);
            builder.pad_with_nulls(first_row);
            let Some(value) = value else { continue };
            // The fast parsers load 40 bytes.
            let padded_value = [value.as_bytes(), &[0; 40]].concat();
            let options = ParseOptions {
                zone: self.options.parse_options.zone,
                ..ParseOptions::default()
            };
            let mut error_kind = None;
            for row in (first_row..end_row).step_by(CHUNK_ROWS) {
                let chunk = FieldChunk::from_constant(
                    &padded_value,
                    value.len(),
                    (end_row - row).min(CHUNK_ROWS),
                );
                builder.parse_and_extend(
                    &chunk,
                    &mut (),
                    &options,
                    Syntax::String,
                    &mut |_, _, kind| {
                        error_kind = Some(kind);
                    },
                );
            }
            if let Some(kind) = error_kind {
                let failure = CastFailure::new(kind, builder);
                let error =
                    ValueError::from_string(vec![name.clone()], value.clone(), Some(failure));
                return Err(error
                    .to_error()
                    .with_hint("the value is in the name of a partition directory"));
            }
        }
        Ok(())
    }
}

/// Returns the inferred fields of a format whose `columns` are fixed.
pub fn create_declared_fields<'n>(
    columns: impl IntoIterator<Item = (&'n str, SqlType)>,
) -> Result<InferredFields> {
    let mut fields = InferredFields::default();
    for (name, ty) in columns {
        *fields.get_or_insert(name)? = InferredType::Declared(ty);
    }
    Ok(fields)
}
