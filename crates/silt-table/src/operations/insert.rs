//! INSERT INTO and INSERT OVERWRITE.

use silt_types::Result;

use super::row_writer::RowWriter;
use crate::delta::{Metric, Operation, ReadSet, Snapshot, Transaction};

/// Adds the rows of `writer` to the table.
pub fn append_rows(snapshot: &Snapshot, writer: RowWriter) -> Result<Transaction> {
    create_write_transaction(snapshot, Operation::Append, writer)
}

/// Replaces all rows of the table with those of `writer`. The ledger is kept.
pub fn overwrite_rows(snapshot: &Snapshot, writer: RowWriter) -> Result<Transaction> {
    let mut transaction = create_write_transaction(snapshot, Operation::Overwrite, writer)?;
    transaction.set_read_set(ReadSet::WholeTable);
    transaction.remove_files(snapshot.list_files()?);
    Ok(transaction)
}

fn create_write_transaction(
    snapshot: &Snapshot,
    operation: Operation,
    writer: RowWriter,
) -> Result<Transaction> {
    let mut transaction = snapshot.begin_transaction(operation);
    let row_count = writer.new_row_count();
    let files = writer.finish(&mut transaction)?;
    transaction.add_metric(Metric::OutputFiles, files.len() as u64);
    transaction.add_metric(Metric::OutputRows, row_count);
    transaction.add_metric(Metric::OutputBytes, files.byte_count());
    transaction.add_written_files(files);
    Ok(transaction)
}
