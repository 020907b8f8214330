//! A change to a table that is not committed yet.

use super::operation::{Metric, Operation, OperationMetrics};
use super::snapshot::Snapshot;
use crate::add_file::AddFile;
use crate::ledger::LedgerUpdate;
use crate::metadata::{ClusteringDomain, TableMetadata};
use crate::uncommitted::UncommittedFiles;

/// The rows that a transaction depends on. A concurrent change to them is a conflict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadSet {
    /// Only the files that the transaction removes. Concurrent appends are ordered after it.
    #[default]
    RemovedFiles,
    /// All rows of the table, and its ledger.
    WholeTable,
}

/// A set of changes to one snapshot, which `DeltaTable::commit_transaction` applies atomically.
///
/// A transaction owns the files that were written for it, and deletes them when it is dropped, unless it was
/// committed or its outcome is unknown. It never deletes an existing or a removed file.
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction {
    pub(super) read_snapshot: Snapshot,
    pub(super) changes: ChangeSet,
}

/// The part of a transaction that stays the same when it is retried at a later version.
pub(super) struct ChangeSet {
    pub operation: Operation,
    pub metrics: OperationMetrics,
    pub user: Option<String>,
    pub read_set: ReadSet,
    pub metadata: Option<TableMetadata>,
    pub clustering: Option<ClusteringDomain>,
    pub ledger_update: Option<LedgerUpdate>,
    pub app_version: Option<(String, i64)>,
    pub written_files: UncommittedFiles,
    pub rewritten_files: UncommittedFiles,
    pub change_files: UncommittedFiles,
    pub existing_files: Vec<AddFile>,
    pub removed_files: Vec<AddFile>,
}

impl Snapshot {
    /// Begins a transaction that reads this snapshot.
    pub fn begin_transaction(&self, operation: Operation) -> Transaction {
        let changes = ChangeSet {
            operation,
            metrics: Vec::new(),
            user: None,
            read_set: ReadSet::default(),
            metadata: None,
            clustering: None,
            ledger_update: None,
            app_version: None,
            written_files: UncommittedFiles::empty(self.root()),
            rewritten_files: UncommittedFiles::empty(self.root()),
            change_files: UncommittedFiles::empty(self.root()),
            existing_files: Vec::new(),
            removed_files: Vec::new(),
        };
        Transaction {
            read_snapshot: self.clone(),
            changes,
        }
    }
}

impl Transaction {
    /// Adds new data files. After a conflict they are returned to the caller, who may commit them again.
    pub fn add_written_files(&mut self, files: UncommittedFiles) {
        self.changes.written_files.add_files(files.into_files());
    }

    /// Adds new data files that hold rows of removed files. A conflict makes them obsolete, and deletes them.
    pub fn add_rewritten_files(&mut self, files: UncommittedFiles) {
        self.changes.rewritten_files.add_files(files.into_files());
    }

    /// Adds new files of the change data feed. A conflict deletes them.
    pub fn add_change_files(&mut self, files: UncommittedFiles) {
        self.changes.change_files.add_files(files.into_files());
    }

    /// Adds data files that an earlier version references. They are never deleted.
    pub fn add_existing_files(&mut self, files: Vec<AddFile>) {
        self.changes.existing_files.extend(files);
    }

    /// Removes `files` from the table. They stay in storage until VACUUM deletes them.
    pub fn remove_files(&mut self, files: Vec<AddFile>) {
        self.changes.removed_files.extend(files);
    }

    /// Sets the table's new metadata, which `validate_and_upgrade_protocol` must have accepted.
    pub fn set_metadata(&mut self, metadata: TableMetadata) {
        self.changes.metadata = Some(metadata);
    }

    /// Sets the table's clustering columns.
    pub fn set_clustering(&mut self, clustering: ClusteringDomain) {
        self.changes.clustering = Some(clustering);
    }

    /// Sets the table's new ledger. Any concurrent change to the ledger is then a conflict.
    pub fn set_ledger_update(&mut self, update: LedgerUpdate) {
        self.changes.ledger_update = Some(update);
    }

    /// Records that this is `version` of the application `app_id`, which makes a write idempotent.
    pub fn set_app_version(&mut self, app_id: String, version: i64) {
        self.changes.app_version = Some((app_id, version));
    }

    /// Sets the rows that the transaction depends on.
    pub fn set_read_set(&mut self, read_set: ReadSet) {
        self.changes.read_set = read_set;
    }

    /// Sets the user name that the commit records.
    pub fn set_user(&mut self, user: Option<&str>) {
        self.changes.user = user.map(str::to_owned);
    }

    /// Appends a count to the commit's `operationMetrics`.
    pub fn add_metric(&mut self, metric: Metric, count: u64) {
        self.changes.metrics.push((metric, count));
    }
}

impl ChangeSet {
    /// Returns the files of the `add` actions.
    pub fn iter_added_files(&self) -> impl Iterator<Item = &AddFile> {
        let new_files = self.written_files.iter().chain(self.rewritten_files.iter());
        new_files
            .map(|written| &written.file)
            .chain(&self.existing_files)
    }

    /// Returns the files of the `cdc` actions.
    pub fn iter_change_files(&self) -> impl Iterator<Item = &AddFile> {
        self.change_files.iter().map(|written| &written.file)
    }

    /// Sets whether dropping the change set deletes its new files.
    pub fn set_deletes_on_drop(&mut self, deletes_on_drop: bool) {
        for files in [
            &mut self.written_files,
            &mut self.rewritten_files,
            &mut self.change_files,
        ] {
            files.set_deletes_on_drop(deletes_on_drop);
        }
    }
}
