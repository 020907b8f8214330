//! DELETE, UPDATE and MERGE, by copy-on-write: each data file with a changed row is rewritten without that row.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use silt_types::{Column, Error, ErrorClass, Result};

use super::row_writer::{NewRows, RowWriter};
use crate::add_file::AddFile;
use crate::change_data::{ChangeDataWriter, ChangeType};
use crate::constraints::{ExpressionCompiler, WriteConstraints};
use crate::delta::{Metric, Operation, ReadSet, Snapshot, Transaction};

/// Identifies an existing row.
#[derive(Clone, Copy, Debug)]
pub struct RowPosition {
    /// The index in the files that were passed to [`DmlWriter::new`].
    pub file_index: usize,
    /// The index among the live rows of that file.
    pub row_index: usize,
}

/// The number of rows that a statement changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RowCounts {
    /// The existing rows that get new values.
    pub updated: u64,
    /// The existing rows that are deleted.
    pub deleted: u64,
    /// The new rows.
    pub inserted: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum RowAction {
    Keep,
    Update,
    Delete,
}

/// Collects row-level changes to one snapshot, and writes their data and change files.
pub struct DmlWriter<'a> {
    snapshot: &'a Snapshot,
    files: &'a [AddFile],
    row_writer: RowWriter,
    change_writer: ChangeDataWriter,
    /// The action for each row, by the index of its file. Rows beyond the end of a vector are kept.
    row_actions: BTreeMap<usize, Vec<RowAction>>,
    row_counts: RowCounts,
}

impl<'a> DmlWriter<'a> {
    /// Creates a writer for changes to `files`, the data files of `snapshot`.
    pub fn new(
        snapshot: &'a Snapshot,
        files: &'a [AddFile],
        compiler: &dyn ExpressionCompiler,
    ) -> Result<Self> {
        let metadata = snapshot.get_metadata()?;
        let mut constraints = WriteConstraints::compile(&metadata, &[], compiler)?;
        constraints.allow_explicit_identity_values();
        Ok(Self {
            snapshot,
            files,
            row_writer: RowWriter::with_constraints(
                snapshot.root(),
                (*metadata).clone(),
                constraints,
            )?,
            change_writer: ChangeDataWriter::new(snapshot.root(), &metadata)?,
            row_actions: BTreeMap::new(),
            row_counts: RowCounts::default(),
        })
    }

    /// Returns the table's columns.
    pub fn columns(&self) -> &[Column] {
        self.row_writer.columns()
    }

    /// Returns the counts of the changes so far.
    pub fn row_counts(&self) -> RowCounts {
        self.row_counts
    }

    /// Inserts `rows`. The caller must reject explicit values for a GENERATED ALWAYS identity column.
    pub fn insert_rows(&mut self, rows: NewRows) -> Result<()> {
        self.row_counts.inserted += rows.row_count as u64;
        let arrays = self.row_writer.write_new_rows(rows)?;
        self.change_writer
            .write_changes(&arrays, ChangeType::Insert)
    }

    /// Replaces the rows at `positions` with `rows`. Fails if one of them was already updated or deleted.
    pub fn update_rows(&mut self, positions: &[RowPosition], rows: NewRows) -> Result<()> {
        self.row_counts.updated += self.record_action(positions, RowAction::Update)?;
        let arrays = self.row_writer.write_new_rows(rows)?;
        self.change_writer
            .write_changes(&arrays, ChangeType::UpdatePostimage)
    }

    /// Deletes the rows at `positions`. A row may be deleted repeatedly, but not after it was updated.
    pub fn delete_rows(&mut self, positions: &[RowPosition]) -> Result<()> {
        self.row_counts.deleted += self.record_action(positions, RowAction::Delete)?;
        Ok(())
    }

    /// Returns the number of rows that had no action before.
    fn record_action(&mut self, positions: &[RowPosition], action: RowAction) -> Result<u64> {
        let mut row_count = 0;
        for &RowPosition {
            file_index,
            row_index,
        } in positions
        {
            let actions = self.row_actions.entry(file_index).or_default();
            actions.resize(actions.len().max(row_index + 1), RowAction::Keep);
            match std::mem::replace(&mut actions[row_index], action) {
                RowAction::Keep => row_count += 1,
                RowAction::Delete if action == RowAction::Delete => {}
                _ => {
                    return Err(Error::new(
                        ErrorClass::MultipleMatches,
                        "several source rows match one target row",
                    )
                    .with_hint("deduplicate the source so that it has one row for each key"));
                }
            }
        }
        Ok(row_count)
    }

    /// Rewrites the affected files, and returns the transaction, or `None` if no row changes.
    ///
    /// `check_cancelled` is called before each batch is copied.
    pub fn into_transaction(
        mut self,
        operation: Operation,
        check_cancelled: impl Fn() -> Result<()>,
    ) -> Result<Option<Transaction>> {
        if self.row_counts == RowCounts::default() {
            return Ok(None);
        }
        self.copy_unchanged_rows(check_cancelled)?;
        // As in Databricks, a concurrent append is serialized after a DELETE or UPDATE, but conflicts with a MERGE.
        let read_set = if matches!(operation, Operation::Merge { .. }) {
            ReadSet::WholeTable
        } else {
            ReadSet::RemovedFiles
        };
        let mut transaction = self.snapshot.begin_transaction(operation);
        transaction.set_read_set(read_set);
        transaction.add_metric(Metric::UpdatedRows, self.row_counts.updated);
        transaction.add_metric(Metric::DeletedRows, self.row_counts.deleted);
        transaction.add_metric(Metric::InsertedRows, self.row_counts.inserted);
        transaction.remove_files(
            self.row_actions
                .keys()
                .map(|&index| self.files[index].clone())
                .collect(),
        );
        let files = self.row_writer.finish(&mut transaction)?;
        transaction.add_rewritten_files(files);
        transaction.add_change_files(self.change_writer.finish()?);
        Ok(Some(transaction))
    }

    fn copy_unchanged_rows(&mut self, check_cancelled: impl Fn() -> Result<()>) -> Result<()> {
        let projection = Vec::from_iter(0..self.row_writer.columns().len());
        let changed_files = self
            .row_actions
            .keys()
            .map(|&file_index| self.files[file_index].clone())
            .collect();
        // A single stream reads the files in order.
        let stream = self
            .snapshot
            .scan_files(changed_files, &projection, 1)
            .start_stream(0);
        for ((_, batches), actions) in stream.zip(self.row_actions.values()) {
            let mut row_offset = 0;
            for batch in batches? {
                check_cancelled()?;
                let batch = batch?;
                let actions = actions.get(row_offset..).unwrap_or_default();
                self.row_writer.write_existing_rows(&filter_by_action(
                    &batch,
                    actions,
                    RowAction::Keep,
                )?)?;
                if self.change_writer.is_enabled() {
                    let updated_rows = filter_by_action(&batch, actions, RowAction::Update)?;
                    self.change_writer
                        .write_changes(&updated_rows, ChangeType::UpdatePreimage)?;
                    let deleted_rows = filter_by_action(&batch, actions, RowAction::Delete)?;
                    self.change_writer
                        .write_changes(&deleted_rows, ChangeType::Delete)?;
                }
                row_offset += batch.num_rows();
            }
        }
        Ok(())
    }
}

fn filter_by_action(
    batch: &RecordBatch,
    actions: &[RowAction],
    action: RowAction,
) -> Result<Vec<ArrayRef>> {
    let mask: BooleanArray = (0..batch.num_rows())
        .map(|row| Some(*actions.get(row).unwrap_or(&RowAction::Keep) == action))
        .collect();
    Ok(filter_record_batch(batch, &mask)
        .map_err(Error::internal)?
        .columns()
        .to_vec())
}
