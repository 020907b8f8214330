//! RESTORE TABLE.

use std::collections::HashSet;

use silt_types::clock::subtract_duration;
use silt_types::{Error, ErrorClass, Result, parallel};

use super::vacuum::{MAX_CONCURRENT_REQUESTS, resolve_data_file_urls};
use crate::add_file::AddFile;
use crate::delta::{Metric, Operation, ReadSet, Snapshot, Transaction};
use crate::metadata::TableFeature;

/// Reverts the rows, the metadata and the ledger of `snapshot` to those of the earlier snapshot `target`.
pub fn restore_table(snapshot: &Snapshot, target: &Snapshot) -> Result<Transaction> {
    let version = target.version().unwrap_or(0);
    validate_retention(snapshot, version)?;
    let current_files = snapshot.list_files()?;
    let target_files = target.list_files()?;
    let restored_files = subtract_files(&target_files, &current_files);
    let removed_files = subtract_files(&current_files, &target_files);
    validate_files_exist(target, &restored_files, version)?;

    let mut transaction = snapshot.begin_transaction(Operation::Restore { version });
    transaction.set_read_set(ReadSet::WholeTable);
    transaction.add_metric(Metric::RestoredFiles, restored_files.len() as u64);
    transaction.add_metric(Metric::RemovedFiles, removed_files.len() as u64);
    transaction.add_metric(Metric::FilesAfterRestore, target_files.len() as u64);
    transaction.add_existing_files(restored_files);
    transaction.remove_files(removed_files);

    let mut metadata = (*target.get_metadata()?).clone();
    metadata.preserve_high_water_marks(&*snapshot.get_metadata()?);
    if metadata.protocol.supports_feature(TableFeature::Clustering) {
        transaction.set_clustering(target.read_clustering()?);
    }
    transaction.set_metadata(metadata);

    // Reading every entry verifies that the segments still exist and are intact.
    let ledger = target.get_ledger()?;
    for entry in ledger.read_entries()? {
        entry?;
    }
    if ledger.version().is_some()
        || !snapshot
            .get_ledger()
            .is_ok_and(|current| current.version().is_none())
    {
        transaction.set_ledger_update(ledger.prepare_update(Vec::new())?);
    }
    Ok(transaction)
}

/// Fails if VACUUM is allowed to delete the files of `version`.
fn validate_retention(snapshot: &Snapshot, version: u64) -> Result<()> {
    let history = snapshot.read_history(None)?;
    let retention = snapshot.get_metadata()?.get_deleted_file_retention();
    let cutoff_millis = subtract_duration(snapshot.clock().now_micros(), retention) / 1000;
    if history
        .iter()
        .any(|commit| commit.version == version + 1 && commit.writer_timestamp < cutoff_millis)
    {
        return Err(create_restore_error(
            version,
            "it is past the table's `delta.deletedFileRetentionDuration`",
        ));
    }
    Ok(())
}

fn validate_files_exist(target: &Snapshot, files: &[AddFile], version: u64) -> Result<()> {
    let store = target.root().store();
    let urls = resolve_data_file_urls(target, files)?.into_iter().collect();
    parallel::map(
        store.concurrency().min(MAX_CONCURRENT_REQUESTS),
        urls,
        |url| {
            store
                .stat(&url)?
                .ok_or_else(|| create_restore_error(version, "VACUUM has removed its files"))
        },
    )?;
    Ok(())
}

fn create_restore_error(version: u64, cause: &str) -> Error {
    Error::new(
        ErrorClass::VersionNotFound,
        format!("version {version} cannot be restored: {cause}"),
    )
}

/// Returns those of `files` that are not in `excluded`.
fn subtract_files(files: &[AddFile], excluded: &[AddFile]) -> Vec<AddFile> {
    let excluded_keys: HashSet<_> = excluded.iter().map(get_file_key).collect();
    files
        .iter()
        .filter(|file| !excluded_keys.contains(&get_file_key(file)))
        .cloned()
        .collect()
}

/// Delta identifies a logical file by its path and its deletion vector.
fn get_file_key(file: &AddFile) -> (&str, Option<(&str, Option<i32>)>) {
    (
        &file.path,
        file.deletion_vector
            .as_ref()
            .map(|vector| (vector.path_or_inline_dv.as_str(), vector.offset)),
    )
}
