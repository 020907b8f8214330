//! The commit protocol.
//!
//! Every file that a commit references is durable before the commit file is put, and the conditional put
//! succeeds for only one writer. A transaction is therefore atomic, whenever the process crashes.

use std::collections::BTreeSet;
use std::iter::successors;
use std::time::Duration;

use bytes::Bytes;
use silt_storage::{Location, PutMode};
use silt_types::{Error, ErrorClass, FileMeta, Result, catch_panic, parallel};

use super::conflict::has_conflict;
use super::serialize::serialize_commit;
use super::snapshot::Snapshot;
use super::transaction::ChangeSet;
use super::{checkpoint, kernel, log_files};
use crate::ledger::{self, Ledger};
use crate::metadata::TableFeature;
use crate::uncommitted::UncommittedFiles;

const MAX_PUT_ATTEMPTS: u32 = 5;
const DIRECTORY_SYNC_THREAD_COUNT: usize = 8;

/// The outcome of a commit. A commit that returns `Err` instead was not applied, and its files were deleted.
#[must_use]
pub enum CommitResult {
    /// The transaction is the table's `version`.
    Committed { version: u64 },
    /// A concurrent commit invalidated the transaction, which was not applied. `written_files` are those of
    /// `Transaction::add_written_files`.
    Conflict { written_files: UncommittedFiles },
    /// The transaction may have been applied, or may still be, so its files were kept. The error has the class
    /// `CommitUnknown`.
    Unknown(Error),
}

/// The outcome of writing the commit file of one version.
enum CommitFileOutcome {
    Written(FileMeta),
    /// The version was read back, and is another writer's.
    VersionTaken,
    Unknown {
        cause: String,
    },
}

/// The outcome of one conditional put of a commit file.
enum PutOutcome {
    Resolved(CommitFileOutcome),
    /// The put was rejected, but no commit file can be read yet.
    Pending,
}

/// Commits `changes`, which were made against `snapshot`, and replaces `snapshot` with the latest one seen.
pub(super) fn commit_changes(
    snapshot: &mut Snapshot,
    mut changes: ChangeSet,
) -> Result<CommitResult> {
    validate_changes(snapshot, &mut changes)?;
    sync_directories(snapshot, &changes)?;
    let transaction_id = uuid::Uuid::new_v4().to_string();
    loop {
        let version = snapshot.next_version();
        let new_ledger = changes
            .ledger_update
            .as_ref()
            .map(|update| update.write_head(snapshot.root(), version))
            .transpose()?;
        let json = serialize_commit(
            snapshot,
            &changes,
            &transaction_id,
            new_ledger.as_ref().map(Ledger::head_number),
        )?;
        // From the put until the version is known to be another writer's, not even a panic may delete the files.
        changes.set_deletes_on_drop(false);
        match write_commit_file(snapshot, json.into(), &transaction_id) {
            CommitFileOutcome::Written(commit_file) => {
                *snapshot = snapshot.apply_own_commit(commit_file, changes.metadata, new_ledger);
                // The commit is valid without its checkpoint, and the next checkpoint covers it.
                let _ = catch_panic(ErrorClass::Internal, || {
                    checkpoint::write_checkpoint_if_due(snapshot, version)
                });
                return Ok(CommitResult::Committed { version });
            }
            CommitFileOutcome::Unknown { cause } => {
                return Ok(CommitResult::Unknown(create_unknown_outcome_error(
                    snapshot.root(),
                    version,
                    &cause,
                )));
            }
            CommitFileOutcome::VersionTaken => changes.set_deletes_on_drop(true),
        }
        if let Some(ledger) = new_ledger {
            ledger.delete_head();
        }
        let update = snapshot.read_latest()?;
        *snapshot = update.snapshot;
        if update
            .commits
            .is_none_or(|winners| winners.iter().any(|winner| has_conflict(&changes, winner)))
        {
            return Ok(CommitResult::Conflict {
                written_files: changes.written_files,
            });
        }
    }
}

/// Rejects changes that the table forbids, and leaves `changes.metadata` set only if it must be written.
fn validate_changes(snapshot: &Snapshot, changes: &mut ChangeSet) -> Result<()> {
    let old_metadata = snapshot.get_metadata()?;
    old_metadata.protocol.validate_writable()?;
    let removes_rows = !changes.removed_files.is_empty() && changes.operation.is_data_change();
    if removes_rows && old_metadata.is_feature_enabled(TableFeature::AppendOnly) {
        return Err(
            Error::new(ErrorClass::AppendOnly, "the table is append-only")
                .with_hint("unset its `delta.appendOnly` property first"),
        );
    }
    snapshot.validate_empty_location()?;
    let mut metadata = changes
        .metadata
        .take()
        .unwrap_or_else(|| (*old_metadata).clone());
    if changes.ledger_update.is_some() {
        metadata
            .properties
            .insert(ledger::LEDGER_PROPERTY.into(), "true".into());
    }
    metadata.validate_writable_properties()?;
    if metadata.protocol.supports_feature(TableFeature::Clustering) {
        if let Some(clustering) = &changes.clustering {
            metadata.validate_clustering_statistics(clustering)?;
        } else if metadata.has_other_statistics_properties(&old_metadata) {
            metadata.validate_clustering_statistics(&snapshot.read_clustering()?)?;
        }
    }
    if metadata != *old_metadata || snapshot.version().is_none() {
        kernel::validate_readable(&metadata)?;
        changes.metadata = Some(metadata);
    }
    Ok(())
}

/// Makes the directory entries of the added files durable.
fn sync_directories(snapshot: &Snapshot, changes: &ChangeSet) -> Result<()> {
    let root = snapshot.root();
    let mut directory_urls = BTreeSet::new();
    for file in changes
        .iter_added_files()
        .chain(changes.iter_change_files())
    {
        let ancestors = successors(file.resolve_location(root)?.parent(), Location::parent);
        let urls = ancestors.map(|directory| directory.url().to_owned());
        directory_urls.extend(urls.take_while(|url| url.len() >= root.url().len()));
    }
    if snapshot.version().is_none() && !directory_urls.is_empty() {
        // Writing the first data file may have created the root's ancestors. One that cannot be opened is not new.
        for ancestor in successors(root.parent(), Location::parent) {
            let _ = ancestor.store().sync_directory(ancestor.url());
        }
    }
    let directory_urls = directory_urls.into_iter().collect();
    parallel::map(DIRECTORY_SYNC_THREAD_COUNT, directory_urls, |url| {
        root.store().sync_directory(&url)
    })?;
    Ok(())
}

/// Writes `json` as the version after `snapshot`, and retries until the outcome is known.
fn write_commit_file(snapshot: &Snapshot, json: Bytes, transaction_id: &str) -> CommitFileOutcome {
    let mut cause = String::new();
    for attempt in 0..MAX_PUT_ATTEMPTS {
        match put_commit_file(snapshot, json.clone(), transaction_id) {
            Ok(PutOutcome::Resolved(outcome)) => return outcome,
            Ok(PutOutcome::Pending) => cause = "another put of it is in progress".into(),
            Err(error) => {
                cause = error.message().into();
                if attempt == 0 && error.class() == ErrorClass::PermissionDenied {
                    break;
                }
            }
        }
        if snapshot.root().is_remote() {
            std::thread::sleep(Duration::from_millis(100 << attempt));
        }
    }
    CommitFileOutcome::Unknown { cause }
}

fn put_commit_file(snapshot: &Snapshot, json: Bytes, transaction_id: &str) -> Result<PutOutcome> {
    let root = snapshot.root();
    let version = snapshot.next_version();
    let location = log_files::get_commit_location(root, version);
    if !location.put(json, PutMode::Create)? {
        // The existing file may be this transaction's, from a request whose response was lost.
        let Some(existing) = log_files::read_commit(root, version)? else {
            return Ok(PutOutcome::Pending);
        };
        if !existing.has_transaction_id(transaction_id) {
            return Ok(PutOutcome::Resolved(CommitFileOutcome::VersionTaken));
        }
    }
    // A put that was delayed for long enough can succeed at a version that log cleanup has deleted.
    let (commit_file, is_retained) = parallel::join(
        root.is_remote(),
        || location.stat(),
        || snapshot.is_read_version_retained(),
    );
    Ok(PutOutcome::Resolved(match (commit_file?, is_retained?) {
        (Some(commit_file), true) => CommitFileOutcome::Written(commit_file),
        _ => CommitFileOutcome::Unknown {
            cause: "the log was cleaned, or the table dropped, meanwhile".into(),
        },
    }))
}

fn create_unknown_outcome_error(root: &Location, version: u64, cause: &str) -> Error {
    Error::new(
        ErrorClass::CommitUnknown,
        format!("version {version} may or may not have been committed: {cause}"),
    )
    .with_file(&root.to_string())
    .with_hint("run the load again; it skips the files if they were loaded")
}
