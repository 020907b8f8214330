//! Writes the rows of INSERT, UPDATE, MERGE and CREATE TABLE AS SELECT, which have no source file.

use arrow::array::{ArrayRef, new_null_array};
use arrow::buffer::NullBuffer;
use silt_storage::Location;
use silt_types::{Column, Error, ErrorClass, Result};

use crate::constraints::{ExpressionCompiler, WriteConstraints};
use crate::delta::{Snapshot, Transaction};
use crate::metadata::TableMetadata;
use crate::uncommitted::UncommittedFiles;
use crate::write::{NO_SOURCE_FILE, SourceRun, TableWriter};

/// A batch of rows that need not have every column of the table.
pub struct NewRows {
    /// For each column of the table, its values with the column's type, or `None` if the rows omit it.
    pub columns: Vec<Option<ArrayRef>>,
    /// The length of each array.
    pub row_count: usize,
}

/// Applies a table's generators and constraints to rows, and writes them. Dropping it deletes its files.
pub struct RowWriter {
    root: Location,
    metadata: TableMetadata,
    constraints: WriteConstraints,
    writer: TableWriter,
    new_row_count: u64,
}

impl RowWriter {
    /// Creates a writer for the schema of `snapshot`.
    pub fn new(snapshot: &Snapshot, compiler: &dyn ExpressionCompiler) -> Result<Self> {
        let metadata = (*snapshot.get_metadata()?).clone();
        let constraints = WriteConstraints::compile(&metadata, &[], compiler)?;
        Self::with_constraints(snapshot.root(), metadata, constraints)
    }

    pub(super) fn with_constraints(
        root: &Location,
        metadata: TableMetadata,
        constraints: WriteConstraints,
    ) -> Result<Self> {
        if metadata.columns.is_empty() {
            return Err(
                Error::new(ErrorClass::NoColumns, "the table has no columns yet")
                    .with_hint("load it first, with COPY_OPTIONS ('mergeSchema' = 'true')"),
            );
        }
        let writer = TableWriter::new(root, &metadata)?;
        Ok(Self {
            root: root.clone(),
            metadata,
            constraints,
            writer,
            new_row_count: 0,
        })
    }

    /// Returns the table's columns.
    pub fn columns(&self) -> &[Column] {
        &self.metadata.columns
    }

    /// Returns the number of rows that [`write_new_rows`](Self::write_new_rows) has written.
    pub fn new_row_count(&self) -> u64 {
        self.new_row_count
    }

    /// Completes, validates and writes `rows`, and returns all columns as written.
    pub fn write_new_rows(&mut self, rows: NewRows) -> Result<Vec<ArrayRef>> {
        let NewRows { columns, row_count } = rows;
        let mut presence_masks = Vec::new();
        for index in self.constraints.list_generated_columns() {
            presence_masks.push(
                columns[index]
                    .is_none()
                    .then(|| NullBuffer::new_null(row_count)),
            );
        }
        let mut arrays = Vec::new();
        for (array, column) in columns.into_iter().zip(self.columns()) {
            arrays.push(array.unwrap_or_else(|| new_null_array(&column.ty.to_arrow(), row_count)));
        }
        let arrays = self.constraints.apply_or_fail(arrays, &presence_masks)?;
        self.write_existing_rows(&arrays)?;
        self.new_row_count += row_count as u64;
        Ok(arrays)
    }

    /// Writes complete rows without validation.
    pub(super) fn write_existing_rows(&mut self, arrays: &[ArrayRef]) -> Result<()> {
        self.writer.write_batch(
            arrays,
            &[SourceRun {
                source_index: NO_SOURCE_FILE,
                row_count: arrays[0].len(),
            }],
        )
    }

    /// Sets the metadata of `transaction`, with the new identity high-water marks, and returns the durable files.
    pub(super) fn finish(mut self, transaction: &mut Transaction) -> Result<UncommittedFiles> {
        self.constraints
            .update_identity_high_water_marks(&mut self.metadata);
        transaction.set_metadata(self.metadata);
        Ok(UncommittedFiles::new(&self.root, self.writer.finish()?))
    }
}
