//! The handle through which a table is read and committed to.

use std::ops::Deref;
use std::sync::Arc;

use silt_storage::Location;
use silt_types::clock::{Clock, SystemClock};
use silt_types::{Error, Result};

use super::commit::{CommitResult, commit_changes};
use super::operation::OperationMetrics;
use super::snapshot::Snapshot;
use super::transaction::Transaction;

/// A handle to a table. It dereferences to the latest snapshot that it has seen.
#[derive(Clone)]
pub struct DeltaTable {
    snapshot: Snapshot,
}

impl DeltaTable {
    /// Opens the latest version of the table at `root`. If there is no table, the first commit creates it.
    pub fn open(root: &Location) -> Result<Self> {
        Self::open_with_clock(root, Arc::new(SystemClock))
    }

    /// Like [`open`](Self::open), with `clock` as the time source of commits and retention rules.
    pub fn open_with_clock(root: &Location, clock: Arc<dyn Clock>) -> Result<Self> {
        Ok(Self {
            snapshot: Snapshot::open_latest(root, clock)?,
        })
    }

    /// Returns the latest snapshot that this handle has seen.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    /// Moves the handle to the table's latest version.
    pub fn update_snapshot(&mut self) -> Result<()> {
        self.snapshot = self.snapshot.read_latest()?.snapshot;
        Ok(())
    }

    /// Commits `transaction` as the next version, after any concurrent commits that do not conflict with it.
    ///
    /// The handle moves to the new version, or after a conflict to the latest one.
    pub fn commit_transaction(&mut self, transaction: Transaction) -> Result<CommitResult> {
        let Transaction {
            read_snapshot,
            changes,
        } = transaction;
        if read_snapshot.root().url() != self.root().url() {
            let message = format!(
                "a transaction on {} was committed to {}",
                read_snapshot.root(),
                self.root()
            );
            return Err(Error::internal(message));
        }
        self.snapshot = read_snapshot;
        commit_changes(&mut self.snapshot, changes)
    }

    /// Commits the transaction that `create_transaction` returns, and calls it again after each conflict.
    ///
    /// Returns the metrics of the commit, or `None` if `create_transaction` found nothing to change.
    pub fn commit_with_retry(
        &mut self,
        user: Option<&str>,
        mut create_transaction: impl FnMut(&Snapshot) -> Result<Option<Transaction>>,
    ) -> Result<Option<OperationMetrics>> {
        loop {
            self.get_metadata()?.protocol.validate_writable()?;
            let Some(mut transaction) = create_transaction(&self.snapshot)? else {
                return Ok(None);
            };
            transaction.set_user(user);
            let metrics = transaction.changes.metrics.clone();
            match self.commit_transaction(transaction)? {
                CommitResult::Committed { .. } => return Ok(Some(metrics)),
                CommitResult::Conflict { .. } => {}
                CommitResult::Unknown(error) => return Err(error),
            }
        }
    }
}

impl Deref for DeltaTable {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}
