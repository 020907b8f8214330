//! Tables for the tests.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use silt_storage::Location;
use silt_storage::memory::MemoryFileSystem;
use silt_table::{
    CommitResult, DeltaTable, NO_SOURCE_FILE, Operation, Snapshot, SourceRun, TableMetadata,
    TableWriter, Transaction, UncommittedFiles,
};
use silt_types::FileUrl;
use silt_types::ddl;

pub fn create_root() -> Location {
    Location::new(
        Arc::new(MemoryFileSystem::default()),
        FileUrl::from_canonical("memory://bucket/table"),
    )
}

/// Commits version 0 of `table`, with one BIGINT column and `properties`.
pub fn initialize_table(table: &mut DeltaTable, properties: &[(&str, &str)]) {
    let mut metadata = TableMetadata {
        columns: ddl::parse_columns("id BIGINT").unwrap(),
        ..TableMetadata::default()
    };
    for (key, value) in properties {
        metadata.set_user_property(key, value).unwrap();
    }
    metadata.validate_and_upgrade_protocol(None).unwrap();
    let operation = Operation::CreateTable {
        replaces_table: false,
        has_query: false,
        partition_columns: Vec::new(),
    };
    let mut transaction = table.begin_transaction(operation);
    transaction.set_metadata(metadata);
    commit_successfully(table, transaction);
}

pub fn create_table(properties: &[(&str, &str)]) -> DeltaTable {
    let mut table = DeltaTable::open(&create_root()).unwrap();
    initialize_table(&mut table, properties);
    table
}

/// Writes one data file with three rows.
pub fn write_data_file(snapshot: &Snapshot) -> UncommittedFiles {
    let mut writer = TableWriter::new(snapshot.root(), &snapshot.get_metadata().unwrap()).unwrap();
    let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2, 3]));
    writer
        .write_batch(
            &[ids],
            &[SourceRun {
                source_index: NO_SOURCE_FILE,
                row_count: 3,
            }],
        )
        .unwrap();
    UncommittedFiles::new(snapshot.root(), writer.finish().unwrap())
}

pub fn begin_append(snapshot: &Snapshot) -> Transaction {
    let mut transaction = snapshot.begin_transaction(Operation::Append);
    transaction.add_written_files(write_data_file(snapshot));
    transaction
}

pub fn append_data_file(table: &mut DeltaTable) {
    let transaction = begin_append(table);
    commit_successfully(table, transaction);
}

/// Returns the committed version.
pub fn commit_successfully(table: &mut DeltaTable, transaction: Transaction) -> u64 {
    match table.commit_transaction(transaction).unwrap() {
        CommitResult::Committed { version } => version,
        CommitResult::Conflict { .. } => panic!("the commit had a conflict"),
        CommitResult::Unknown(error) => panic!("{error}"),
    }
}

/// Returns the number of data files in storage, whether or not a version references them.
pub fn count_stored_files(root: &Location) -> usize {
    root.store().list_with_offset(root.url(), "").unwrap().len()
}

pub fn get_commit_location(root: &Location, version: u64) -> Location {
    root.join(&format!("_delta_log/{version:020}.json"))
}
