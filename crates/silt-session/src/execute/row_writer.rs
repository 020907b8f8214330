//! Casts the rows of a query to a table's column types, and passes them to the table's row writer.

use arrow::array::ArrayRef;
use silt_spark::{QueryResult, QuerySettings};
use silt_table::operations::{NewRows, RowWriter};
use silt_types::{Column, Error, ErrorClass, Result};

use crate::Session;

impl Session {
    /// Writes a query's `result` to the table's columns at `column_indices`.
    pub(super) fn write_query_result(
        &self,
        writer: &mut RowWriter,
        result: QueryResult,
        column_indices: &[usize],
    ) -> Result<()> {
        if result.columns.len() != column_indices.len() {
            let message = format!(
                "there are {} values for {} columns",
                result.columns.len(),
                column_indices.len()
            );
            return Err(Error::new(ErrorClass::ArityMismatch, message));
        }
        let settings = self.get_query_settings();
        for batch in result.batches {
            let batch = batch?;
            self.progress.cancellation.check_cancelled()?;
            let columns =
                cast_to_columns(batch.columns(), column_indices, writer.columns(), &settings)?;
            writer.write_new_rows(NewRows {
                columns,
                row_count: batch.num_rows(),
            })?;
        }
        Ok(())
    }
}

/// Casts `arrays` to the types of the `columns` at `column_indices`. Returns `None` for each other column.
pub fn cast_to_columns(
    arrays: &[ArrayRef],
    column_indices: &[usize],
    columns: &[Column],
    settings: &QuerySettings,
) -> Result<Vec<Option<ArrayRef>>> {
    let mut cast_arrays = vec![None; columns.len()];
    for (array, &index) in arrays.iter().zip(column_indices) {
        let column = &columns[index];
        cast_arrays[index] = Some(
            silt_spark::cast_array(array, &column.ty, settings)
                .map_err(|error| error.with_column(&column.name))?,
        );
    }
    Ok(cast_arrays)
}
