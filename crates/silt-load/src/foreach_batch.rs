//! `foreachBatch`: a table that stores one micro-batch until a function has processed it.
//!
//! The micro-batch is loaded into the table first, so its rows and files are fixed before the function is called.
//! One commit then removes the rows and increments the batch id. The table's rows are therefore always the
//! unprocessed batch, and a run after a crash passes them to the function again with the same id.

use silt_table::{CommitResult, DeltaTable, Operation, ReadSet, delete_data_files};
use silt_types::{Error, ErrorClass, Result};

const NEXT_BATCH_ID_PROPERTY: &str = "silt.nextBatchId";

pub(crate) fn is_batch_table(table: &DeltaTable) -> Result<bool> {
    Ok(table
        .get_metadata()?
        .get_property(NEXT_BATCH_ID_PROPERTY)
        .is_some())
}

/// Calls `process_batch` with the id of the unprocessed batch and the table version that holds it, if there is one.
pub fn process_pending_batch(
    table: &mut DeltaTable,
    process_batch: impl FnOnce(u64, u64) -> Result<()>,
) -> Result<()> {
    let data_files = table.list_files()?;
    let Some(version) = table.version() else {
        return Ok(());
    };
    if data_files.is_empty() {
        return Ok(());
    }
    let mut metadata = (*table.get_metadata()?).clone();
    let stored_id = metadata.get_property(NEXT_BATCH_ID_PROPERTY).unwrap_or("0");
    let Ok(batch_id) = stored_id.parse::<u64>() else {
        let message =
            format!("the checkpoint's `{NEXT_BATCH_ID_PROPERTY}` ({stored_id}) is not an integer");
        return Err(Error::new(ErrorClass::TableCorrupt, message));
    };
    process_batch(batch_id, version)?;
    metadata
        .properties
        .insert(NEXT_BATCH_ID_PROPERTY.into(), (batch_id + 1).to_string());
    let mut transaction = table.begin_transaction(Operation::DeleteProcessedBatch);
    transaction.set_metadata(metadata);
    transaction.set_read_set(ReadSet::WholeTable);
    transaction.remove_files(data_files.clone());
    match table.commit_transaction(transaction)? {
        CommitResult::Committed { .. } => {
            delete_data_files(table.root(), &data_files);
            Ok(())
        }
        CommitResult::Conflict { .. } => Err(Error::new(
            ErrorClass::InvalidOption,
            "another query is using this `checkpointLocation`",
        )
        .with_file(&table.root().to_string())),
        CommitResult::Unknown(error) => Err(error),
    }
}
