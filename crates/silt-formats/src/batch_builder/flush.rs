//! Converts the accumulated rows into a batch and writes it to the sink.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, BooleanArray, new_null_array};
use silt_types::builder::into_string_array;
use silt_types::{Error, Result};

use super::{
    BatchBuilder, DecodedBatch, ErrorColumnValue, TARGET_BATCH_INPUT_BYTES, TARGET_BATCH_ROWS,
};
use crate::{ReadInterrupt, ReadResult};

impl BatchBuilder<'_> {
    pub(super) fn flush_within_file(&mut self) -> ReadResult {
        self.finish_source_run()?;
        self.flush()
    }

    /// Writes the batch to the sink if it is full. Call this only between files.
    pub fn flush_if_full(&mut self) -> ReadResult {
        let is_full = self.line_numbers.len() >= TARGET_BATCH_ROWS
            || self.input_bytes >= TARGET_BATCH_INPUT_BYTES;
        if is_full { self.flush() } else { Ok(()) }
    }

    /// Writes the batch to the sink unless it is empty. Call this only between files.
    pub fn flush(&mut self) -> ReadResult {
        let batch = self.take_batch().map_err(ReadInterrupt::SinkError)?;
        if batch.line_numbers.is_empty() {
            Ok(())
        } else {
            self.sink.write_batch(batch)
        }
    }

    fn take_batch(&mut self) -> Result<DecodedBatch> {
        let line_numbers = std::mem::replace(
            &mut self.line_numbers,
            Vec::with_capacity(TARGET_BATCH_ROWS),
        );
        let row_count = line_numbers.len();
        let mut typed_arrays = std::mem::take(&mut self.typed_arrays);
        typed_arrays.resize(self.builders.len(), None);
        self.current_file.first_row = 0;
        self.input_bytes = 0;

        let mut presence_masks = Vec::with_capacity(self.schema.presence_tracked_indices.len());
        for &column_index in &self.schema.presence_tracked_indices {
            presence_masks.push(match typed_arrays[column_index] {
                Some(_) => None,
                None => self.builders[column_index].take_presence_mask(row_count),
            });
        }
        let mut columns = Vec::with_capacity(self.builders.len());
        for (builder, typed_array) in self.builders.iter_mut().zip(typed_arrays) {
            columns.push(match typed_array {
                Some(array) => array,
                None if builder.row_count() == 0 => {
                    new_null_array(&builder.ty().to_arrow(), row_count)
                }
                None => builder.finish(row_count)?,
            });
        }
        for column_index in [
            self.schema.rescued_data_index,
            self.schema.corrupt_record_index,
        ]
        .into_iter()
        .flatten()
        {
            self.fill_error_column(column_index, &mut columns[column_index])?;
        }
        let source_runs = std::mem::take(&mut self.source_runs);
        let mut batch = DecodedBatch {
            columns,
            presence_masks,
            source_runs,
            line_numbers,
        };
        if !self.dropped_rows.is_empty() {
            let mut is_retained = vec![true; row_count];
            for row in self.dropped_rows.drain(..) {
                is_retained[row] = false;
            }
            retain_rows(&mut batch, is_retained)?;
        }
        Ok(batch)
    }

    /// Writes the pending values of the rescued data or corrupt record column at `column_index` into `array`.
    fn fill_error_column(&mut self, column_index: usize, array: &mut ArrayRef) -> Result<()> {
        let mut pending_values = self
            .error_column_values
            .extract_if(.., |(_, index, _)| *index == column_index)
            .peekable();
        if pending_values.peek().is_none() {
            return Ok(());
        }
        let column_name = &self.schema.columns[column_index].name;
        let values =
            array.as_string::<i32>().iter().enumerate().map(
                |(row, file_value)| match pending_values
                    .next_if(|(pending_row, ..)| *pending_row == row)
                {
                    Some((.., value)) => {
                        Some(serialize_error_value(value, column_name, file_value))
                    }
                    None => file_value.map(Vec::from),
                },
            );
        *array = Arc::new(into_string_array(values.collect::<BinaryArray>())?);
        Ok(())
    }
}

/// `file_value` is the row's value in the file, if the file also has a column named `column_name`.
fn serialize_error_value(
    value: ErrorColumnValue,
    column_name: &str,
    file_value: Option<&str>,
) -> Vec<u8> {
    match value {
        ErrorColumnValue::CorruptRecord(record) => record.into_bytes(),
        ErrorColumnValue::Rescued { mut data, file_url } => {
            if let Some(file_value) = file_value {
                data.insert_string(column_name, file_value);
            }
            data.insert_string("_file_path", &file_url);
            data.into_json()
        }
    }
}

/// Removes the rows of `batch` for which `is_retained` is `false`. The source runs already exclude them.
fn retain_rows(batch: &mut DecodedBatch, is_retained: Vec<bool>) -> Result<()> {
    batch.line_numbers = filter_values(batch.line_numbers.iter().copied(), &is_retained).collect();
    for mask in batch.presence_masks.iter_mut().flatten() {
        *mask = filter_values(mask.iter(), &is_retained).collect();
    }
    let predicate = BooleanArray::from(is_retained);
    for column in &mut batch.columns {
        *column = arrow::compute::filter(column, &predicate).map_err(Error::internal)?;
    }
    Ok(())
}

fn filter_values<T>(
    values: impl Iterator<Item = T>,
    is_retained: &[bool],
) -> impl Iterator<Item = T> {
    values
        .zip(is_retained)
        .filter(|(_, is_retained)| **is_retained)
        .map(|(value, _)| value)
}
