//! TRUNCATE TABLE.

use silt_types::Result;

use crate::delta::{Metric, Operation, ReadSet, Snapshot, Transaction};

/// Removes all rows. The ledger is kept, so the source files still count as loaded.
pub fn truncate_table(snapshot: &Snapshot) -> Result<Transaction> {
    let files = snapshot.list_files()?;
    let mut transaction = snapshot.begin_transaction(Operation::Truncate);
    transaction.set_read_set(ReadSet::WholeTable);
    transaction.add_metric(Metric::RemovedFiles, files.len() as u64);
    transaction.remove_files(files);
    Ok(transaction)
}
