//! Which files a transaction keeps and deletes for each outcome, and how it moves the handle.

use silt_table::operations::{restore_table, truncate_table};
use silt_table::{CommitResult, DeltaTable, Operation, ReadSet};
use silt_types::ErrorClass;

use crate::fixture::{
    append_data_file, begin_append, commit_successfully, count_stored_files, create_table,
    get_commit_location, write_data_file,
};

#[test]
fn dropped_transaction_deletes_its_written_files() {
    let table = create_table(&[]);
    let transaction = begin_append(&table);
    assert_eq!(count_stored_files(table.root()), 1);
    drop(transaction);
    assert_eq!(count_stored_files(table.root()), 0);
}

#[test]
fn commit_keeps_its_files_and_leaves_earlier_snapshots_unchanged() {
    let mut table = create_table(&[]);
    let earlier = table.snapshot().clone();
    append_data_file(&mut table);
    assert_eq!(count_stored_files(table.root()), 1);
    assert_eq!(
        (table.version(), table.list_files().unwrap().len()),
        (Some(1), 1)
    );
    assert_eq!(
        (earlier.version(), earlier.list_files().unwrap().len()),
        (Some(0), 0)
    );
}

#[test]
fn append_is_committed_after_a_concurrent_append() {
    let mut table = create_table(&[]);
    let transaction = begin_append(&table);
    append_data_file(&mut table.clone());
    assert_eq!(commit_successfully(&mut table, transaction), 2);
    assert_eq!(table.list_files().unwrap().len(), 2);
    assert_eq!(count_stored_files(table.root()), 2);
}

#[test]
fn conflict_returns_written_files_and_deletes_rewritten_files() {
    let mut table = create_table(&[]);
    let mut transaction = begin_append(&table);
    transaction.add_rewritten_files(write_data_file(&table));
    transaction.set_read_set(ReadSet::WholeTable);
    append_data_file(&mut table.clone());
    let CommitResult::Conflict { written_files } = table.commit_transaction(transaction).unwrap()
    else {
        panic!("expected a conflict")
    };
    assert_eq!(table.version(), Some(1));
    assert_eq!(count_stored_files(table.root()), 2);
    assert!(
        written_files[0]
            .file
            .resolve_location(table.root())
            .unwrap()
            .stat()
            .unwrap()
            .is_some()
    );
    drop(written_files);
    assert_eq!(count_stored_files(table.root()), 1);
}

#[test]
fn conflict_does_not_delete_existing_files() {
    let mut table = create_table(&[]);
    append_data_file(&mut table);
    table
        .commit_with_retry(None, |snapshot| truncate_table(snapshot).map(Some))
        .unwrap();
    let transaction = restore_table(&table, &table.open_at_version(1).unwrap()).unwrap();
    append_data_file(&mut table.clone());
    assert!(matches!(
        table.commit_transaction(transaction).unwrap(),
        CommitResult::Conflict { .. }
    ));
    assert_eq!(count_stored_files(table.root()), 2);
}

#[test]
fn rejected_commit_deletes_written_files_and_keeps_removed_files() {
    let mut table = create_table(&[("delta.appendOnly", "true")]);
    append_data_file(&mut table);
    let mut transaction = begin_append(&table);
    transaction.remove_files(table.list_files().unwrap());
    assert_eq!(
        table.commit_transaction(transaction).err().unwrap().class(),
        ErrorClass::AppendOnly
    );
    assert_eq!(count_stored_files(table.root()), 1);
    assert!(
        table
            .read_file(&table.list_files().unwrap()[0], &[0])
            .is_ok()
    );
}

#[test]
fn unknown_outcome_keeps_written_files() {
    let mut table = create_table(&[]);
    let transaction = begin_append(&table);
    // As after log cleanup, the put succeeds but the read version is gone.
    get_commit_location(table.root(), 0).delete().unwrap();
    let CommitResult::Unknown(error) = table.commit_transaction(transaction).unwrap() else {
        panic!("expected an unknown outcome")
    };
    assert_eq!(error.class(), ErrorClass::CommitUnknown);
    assert_eq!(count_stored_files(table.root()), 1);
}

#[test]
fn retry_creates_a_new_transaction_at_the_latest_version() {
    let mut table = create_table(&[]);
    let mut read_versions = Vec::new();
    let result = table.commit_with_retry(Some("alice"), |snapshot| {
        if read_versions.is_empty() {
            append_data_file(&mut DeltaTable::open(snapshot.root())?);
        }
        read_versions.push(snapshot.version().unwrap());
        let mut transaction = snapshot.begin_transaction(Operation::Overwrite);
        transaction.set_read_set(ReadSet::WholeTable);
        transaction.add_written_files(write_data_file(snapshot));
        Ok(Some(transaction))
    });
    assert!(result.unwrap().is_some());
    assert_eq!(read_versions, [0, 1]);
    assert_eq!(count_stored_files(table.root()), 2);
    assert_eq!(
        table.read_history(Some(1)).unwrap()[0].fields["userName"],
        "alice"
    );
}
