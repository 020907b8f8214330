//! Reads one data file as rows of the table's current schema.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::datatypes::{Field, Fields};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use silt_types::builder::ColumnBuilder;
use silt_types::calendar::{RebaseMode, RebaseSpec};
use silt_types::parquet_file::{ParquetFile, RowGroupReader};
use silt_types::schema_adapter::{self, SchemaAdapter};
use silt_types::text::swar::PaddedSlice;
use silt_types::text::{ParseOptions, Syntax};
use silt_types::{Column, Error, ErrorClass, Result, SqlType, TypeSource, to_arrow_schema};

use crate::add_file::AddFile;
use crate::mapping;
use crate::metadata::TableMetadata;

const BATCH_SIZE: usize = 8192;

/// The projected columns of a scan, and how they are matched to the fields of a data file.
pub(super) struct ScanSchema {
    logical_columns: Vec<Column>,
    physical_columns: Vec<Column>,
    is_partition_column: Vec<bool>,
    matches_by_id: bool,
}

impl ScanSchema {
    pub fn new(metadata: &TableMetadata, projection: &[usize]) -> Self {
        let logical_columns: Vec<_> = projection
            .iter()
            .map(|&index| metadata.columns[index].clone())
            .collect();
        let partition_indices = metadata.list_partition_indices();
        Self {
            physical_columns: mapping::to_physical_columns(
                &logical_columns,
                metadata.has_column_mapping(),
            ),
            logical_columns,
            is_partition_column: projection
                .iter()
                .map(|index| partition_indices.contains(index))
                .collect(),
            matches_by_id: metadata.has_column_mapping()
                && metadata.get_mapping_mode() == Some("id"),
        }
    }

    /// Returns the indices of the top-level fields of `file` that the scan reads.
    pub fn project_fields(&self, file: &ParquetFile) -> Vec<usize> {
        self.map_fields(file.schema().fields(), &self.physical_columns)
            .into_iter()
            .flatten()
            .collect()
    }

    fn map_fields(&self, fields: &Fields, columns: &[Column]) -> Vec<Option<usize>> {
        if self.matches_by_id {
            columns
                .iter()
                .map(|column| find_field_by_id(fields, column))
                .collect()
        } else {
            schema_adapter::map_fields_by_name(fields, columns)
        }
    }

    /// Returns a one-row array for each partition column, and `None` for each other column.
    pub fn parse_partition_values(&self, data_file: &AddFile) -> Result<Vec<Option<ArrayRef>>> {
        let mut values = Vec::new();
        for (column, &is_partition_column) in
            self.physical_columns.iter().zip(&self.is_partition_column)
        {
            values.push(if is_partition_column {
                Some(parse_partition_value(data_file, column)?)
            } else {
                None
            });
        }
        Ok(values)
    }
}

pub(super) struct DataFileReader {
    file: ParquetFile,
    schema: ScanSchema,
    rebase_spec: RebaseSpec,
    partition_values: Vec<Option<ArrayRef>>,
    field_indices: Vec<usize>,
    /// In ascending order.
    deleted_rows: Vec<u64>,
    next_row_group: usize,
    row_group_reader: Option<RowGroupReader>,
    next_row: u64,
}

impl DataFileReader {
    pub fn new(
        file: ParquetFile,
        data_file: &AddFile,
        schema: ScanSchema,
        deleted_rows: Vec<u64>,
    ) -> Result<Self> {
        Ok(Self {
            rebase_spec: file.get_rebase_spec(RebaseMode::Corrected, RebaseMode::Corrected),
            partition_values: schema.parse_partition_values(data_file)?,
            field_indices: schema.project_fields(&file),
            file,
            schema,
            deleted_rows,
            next_row_group: 0,
            row_group_reader: None,
            next_row: 0,
        })
    }

    /// Returns the next batch of live rows, or `None` at the end of the file.
    pub fn read_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(batch) = self.row_group_reader.as_mut().and_then(Iterator::next) {
                let batch = self.rebase_spec.rebase_batch(batch?)?;
                return self
                    .remove_deleted_rows(self.to_logical_batch(&batch)?)
                    .map(Some);
            }
            if self.next_row_group == self.file.footer().num_row_groups() {
                return Ok(None);
            }
            // Dropping the reader frees its row group, which lets the next one be downloaded.
            self.row_group_reader = None;
            self.row_group_reader = Some(self.file.read_row_group(
                self.next_row_group,
                &self.field_indices,
                BATCH_SIZE,
            )?);
            self.next_row_group += 1;
        }
    }

    fn to_logical_batch(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let adapter = SchemaAdapter {
            parse_options: &ParseOptions::default(),
            field_mapping: &|fields, columns| self.schema.map_fields(fields, columns),
            report_unknown_fields: false,
        };
        let mut errors = Vec::new();
        let stored_arrays = adapter.adapt_fields(
            batch.schema().fields(),
            batch.columns(),
            &self.schema.physical_columns,
            &mut errors,
        )?;
        if let Some((_, error)) = errors.first() {
            return Err(Error::new(
                ErrorClass::UnreadableFile,
                error.to_error().message(),
            ));
        }
        let row_count = batch.num_rows();
        let mut arrays = Vec::new();
        for (index, stored_array) in stored_arrays.into_iter().enumerate() {
            let data_type = &self.schema.logical_columns[index].ty;
            arrays.push(match (&self.partition_values[index], stored_array) {
                (Some(value), _) => {
                    arrow::compute::take(value, &UInt32Array::from_value(0, row_count), None)
                        .map_err(Error::internal)?
                }
                (None, Some(array)) => rename_nested_fields(array, data_type)?,
                (None, None) => new_null_array(&data_type.to_arrow(), row_count),
            });
        }
        let options = RecordBatchOptions::new().with_row_count(Some(row_count));
        RecordBatch::try_new_with_options(
            to_arrow_schema(&self.schema.logical_columns),
            arrays,
            &options,
        )
        .map_err(Error::internal)
    }

    fn remove_deleted_rows(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let rows = self.next_row..self.next_row + batch.num_rows() as u64;
        self.next_row = rows.end;
        if self.deleted_rows.is_empty() {
            return Ok(batch);
        }
        let is_live: BooleanArray = rows
            .map(|row| Some(self.deleted_rows.binary_search(&row).is_err()))
            .collect();
        arrow::compute::filter_record_batch(&batch, &is_live).map_err(Error::internal)
    }
}

fn find_field_by_id(fields: &Fields, column: &Column) -> Option<usize> {
    let id = column.metadata.get(mapping::FIELD_ID_KEY)?.to_string();
    fields
        .iter()
        .position(|field| field.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&id))
}

/// Replaces the physical names of the nested fields in `array` with those of `logical_type`.
fn rename_nested_fields(array: ArrayRef, logical_type: &SqlType) -> Result<ArrayRef> {
    if *array.data_type() == logical_type.to_arrow() {
        return Ok(array);
    }
    let adapter = SchemaAdapter {
        parse_options: &ParseOptions::default(),
        field_mapping: &|fields, _| (0..fields.len()).map(Some).collect(),
        report_unknown_fields: false,
    };
    let fields = Fields::from([Arc::new(Field::new("", array.data_type().clone(), true))]);
    let arrays = adapter.adapt_fields(
        &fields,
        &[array],
        &[Column::new("", logical_type.clone())],
        &mut Vec::new(),
    )?;
    arrays
        .into_iter()
        .flatten()
        .next()
        .ok_or_else(|| Error::internal("the schema adapter returned no array"))
}

/// Returns the value of the partition `column` in `data_file`, as a one-row array.
fn parse_partition_value(data_file: &AddFile, column: &Column) -> Result<ArrayRef> {
    let entry = data_file
        .partition_values
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(&column.name));
    let mut builder = ColumnBuilder::new(&column.ty, TypeSource::Declared);
    match entry.and_then(|(_, value)| value.as_deref()) {
        None | Some("") => {}
        Some(value) if column.ty == SqlType::Binary => builder.push_bytes(value.as_bytes()),
        Some(value) => {
            if builder
                .parse_and_push(
                    PaddedSlice::from_unpadded(value.as_bytes()),
                    &ParseOptions::default(),
                    Syntax::String,
                )
                .is_err()
            {
                let message = format!("the partition value {value:?} is not a valid {}", column.ty);
                return Err(Error::new(ErrorClass::UnreadableFile, message));
            }
        }
    }
    builder.finish(1)
}
