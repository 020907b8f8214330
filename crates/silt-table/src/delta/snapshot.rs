//! One immutable version of a table. Each part is read from the log on first use.

use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use silt_storage::Location;
use silt_types::clock::Clock;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use super::actions::LEDGER_APP_ID;
use super::history::{self, CommitInfo};
use super::kernel::KernelSnapshot;
use super::listing::LogListing;
use super::summary::CommitSummary;
use super::{log_files, table_directory};
use crate::add_file::AddFile;
use crate::ledger::{self, Ledger, create_corruption_error};
use crate::metadata::{ClusteringDomain, TableFeature, TableMetadata};

/// One version of a table, or the state before its first commit. Clones share what has been read.
#[derive(Clone)]
pub struct Snapshot {
    state: Arc<SnapshotState>,
}

struct SnapshotState {
    root: Location,
    clock: Arc<dyn Clock>,
    version: Option<u64>,
    /// The log file of `version`, as it was when that was the latest version.
    read_version_file: Option<FileMeta>,
    /// A listing from which `version` can be replayed.
    listing: OnceLock<Arc<LogListing>>,
    kernel: OnceLock<Arc<KernelSnapshot>>,
    metadata: OnceLock<Arc<TableMetadata>>,
    ledger: OnceLock<Ledger>,
}

/// The latest snapshot of a table, relative to an earlier one.
pub(super) struct SnapshotUpdate {
    pub snapshot: Snapshot,
    /// The commits in between, or `None` if the table was opened again because some may be missing from the log.
    pub commits: Option<Vec<CommitSummary>>,
}

impl SnapshotState {
    fn new(root: &Location, clock: Arc<dyn Clock>, version: Option<u64>) -> Self {
        Self {
            root: root.clone(),
            clock,
            version,
            read_version_file: None,
            listing: OnceLock::new(),
            kernel: OnceLock::new(),
            metadata: OnceLock::new(),
            ledger: OnceLock::new(),
        }
    }

    fn from_listing(clock: Arc<dyn Clock>, version: u64, listing: LogListing) -> Result<Self> {
        listing.prefetch_commit(version)?;
        let state = Self::new(listing.root(), clock, Some(version));
        Ok(Self {
            listing: Arc::new(listing).into(),
            ..state
        })
    }

    /// Returns the state of a later `version`, which inherits the cached metadata and ledger.
    fn create_successor(&self, version: u64, read_version_file: Option<FileMeta>) -> Self {
        Self {
            read_version_file,
            metadata: self.metadata.clone(),
            ledger: self.ledger.clone(),
            ..Self::new(&self.root, self.clock.clone(), Some(version))
        }
    }

    fn into_snapshot(self) -> Snapshot {
        Snapshot {
            state: Arc::new(self),
        }
    }
}

/// Returns the value in `cell`, and initializes it with `read` if it is empty. Errors are not cached.
fn get_or_read<T: Clone>(cell: &OnceLock<T>, read: impl FnOnce() -> Result<T>) -> Result<T> {
    if let Some(value) = cell.get() {
        return Ok(value.clone());
    }
    let value = read()?;
    Ok(cell.get_or_init(|| value).clone())
}

fn create_version_error(message: String) -> Error {
    Error::new(ErrorClass::VersionNotFound, message)
        .with_hint("DESCRIBE HISTORY lists the versions")
}

impl Snapshot {
    pub(super) fn open_latest(root: &Location, clock: Arc<dyn Clock>) -> Result<Self> {
        let listing = LogListing::list_latest(root)?;
        let Some((version, file)) = listing.find_latest() else {
            return Ok(SnapshotState::new(root, clock, None).into_snapshot());
        };
        let read_version_file = Some(file.clone());
        Ok(SnapshotState {
            read_version_file,
            ..SnapshotState::from_listing(clock, version, listing)?
        }
        .into_snapshot())
    }

    /// Returns the table's directory.
    pub fn root(&self) -> &Location {
        &self.state.root
    }

    /// Returns the clock that the table was opened with.
    pub fn clock(&self) -> &Arc<dyn Clock> {
        &self.state.clock
    }

    /// Returns the version, or `None` if the table does not exist yet.
    pub fn version(&self) -> Option<u64> {
        self.state.version
    }

    pub(super) fn next_version(&self) -> u64 {
        self.version().map_or(0, |version| version + 1)
    }

    pub(super) fn read_version_file(&self) -> Option<&FileMeta> {
        self.state.read_version_file.as_ref()
    }

    fn require_version(&self) -> Result<u64> {
        self.version()
            .ok_or_else(|| Error::internal(format!("there is no table to read at {}", self.root())))
    }

    /// Opens `version`, which must not be later than this snapshot.
    pub fn open_at_version(&self, version: u64) -> Result<Self> {
        let listing = LogListing::list_from(self.root(), 0)?;
        let earliest = history::find_earliest_version(&listing.iter_versions().collect::<Vec<_>>());
        if version < earliest || Some(version) > self.version() {
            let latest = self.version().unwrap_or(0);
            let message =
                format!("the table has no version {version}; it has {earliest} to {latest}");
            return Err(create_version_error(message));
        }
        Ok(SnapshotState::from_listing(self.clock().clone(), version, listing)?.into_snapshot())
    }

    /// Opens the latest version that was committed at or before `timestamp_micros`.
    pub fn open_at_timestamp(&self, timestamp_micros: i64) -> Result<Self> {
        let timestamp_millis = timestamp_micros.div_euclid(1000);
        match self
            .read_history(None)?
            .iter()
            .find(|commit| commit.timestamp <= timestamp_millis)
        {
            Some(commit) => self.open_at_version(commit.version),
            None => Err(create_version_error(
                "the table has no version that old".into(),
            )),
        }
    }

    fn get_listing(&self) -> Result<Arc<LogListing>> {
        let version = self.require_version()?;
        get_or_read(&self.state.listing, || {
            let mut listing = LogListing::list_latest(self.root())?;
            if listing.first_version() > version {
                listing = LogListing::list_from(self.root(), 0)?;
            }
            Ok(Arc::new(listing))
        })
    }

    pub(crate) fn get_kernel_snapshot(&self) -> Result<Arc<KernelSnapshot>> {
        get_or_read(&self.state.kernel, || {
            Ok(Arc::new(KernelSnapshot::open(
                self.require_version()?,
                self.get_listing()?,
            )?))
        })
    }

    /// Returns the metadata and protocol. A table that does not exist yet has no columns.
    pub fn get_metadata(&self) -> Result<Arc<TableMetadata>> {
        get_or_read(&self.state.metadata, || match self.version() {
            Some(_) => Ok(Arc::new(self.get_kernel_snapshot()?.to_metadata()?)),
            None => Ok(Arc::default()),
        })
    }

    /// Returns the ledger of the source files that this version has loaded.
    pub fn get_ledger(&self) -> Result<Ledger> {
        get_or_read(&self.state.ledger, || {
            self.open_ledger()?.prefetch_segments()
        })
    }

    /// Reads the ledger of a remote table now, so that its round trips overlap the caller's other work.
    pub fn prefetch_metadata(&self) {
        if self.root().is_remote() {
            // Errors are not cached, so the call that needs the ledger reports them.
            let _ = self.get_ledger();
        }
    }

    fn open_ledger(&self) -> Result<Ledger> {
        let root = self.root();
        let Some(version) = self.version() else {
            return Ok(Ledger::empty(root));
        };
        let own_commit = match self.state.listing.get() {
            Some(listing) => listing.read_commit(version)?,
            None => log_files::read_commit(root, version)?,
        };
        if let Some(head_number) = own_commit.and_then(|commit| commit.ledger_head) {
            return Ledger::open(root, head_number);
        }
        let head_number = self
            .get_kernel_snapshot()?
            .read_app_version(LEDGER_APP_ID)?;
        let ledger = match (
            head_number,
            self.get_metadata()?.get_property(ledger::LEDGER_PROPERTY),
        ) {
            (None, None) => return Ok(Ledger::empty(root)),
            (None, Some(_)) => {
                return Err(create_corruption_error(
                    root,
                    "the table is a clone, made without it",
                ));
            }
            (Some(_), None) => {
                return Err(create_corruption_error(
                    root,
                    "another engine replaced or restored the table",
                ));
            }
            (Some(head_number), Some(_)) => Ledger::open(root, head_number)?,
        };
        // Another engine's RESTORE removes rows but keeps the ledger's `txn` action.
        let load_version = ledger.version().unwrap_or(0);
        if history::is_reverted_by_restore(&self.read_commits_from(load_version)?, load_version) {
            let cause = format!(
                "another engine restored the table to before the load in version {load_version}"
            );
            return Err(create_corruption_error(root, cause));
        }
        Ok(ledger)
    }

    /// Lists the data files.
    pub fn list_files(&self) -> Result<Vec<AddFile>> {
        let metadata = self.get_metadata()?;
        if metadata.columns.is_empty() {
            return Ok(Vec::new());
        }
        let mut files = self.get_kernel_snapshot()?.list_files(&metadata)?;
        // The kernel omits a partition value that is NULL, but an action must have it.
        for index in metadata.list_partition_indices() {
            let name = metadata.get_physical_name(index);
            for file in &mut files {
                if !file
                    .partition_values
                    .keys()
                    .any(|key| key.eq_ignore_ascii_case(&name))
                {
                    file.partition_values.insert(name.clone(), None);
                }
            }
        }
        Ok(files)
    }

    /// Returns the last version that the application `app_id` has committed.
    pub fn read_app_version(&self, app_id: &str) -> Result<Option<i64>> {
        if app_id == LEDGER_APP_ID {
            let message = format!("the application id `{LEDGER_APP_ID}` is reserved for silt");
            return Err(Error::new(ErrorClass::InvalidOption, message));
        }
        self.get_kernel_snapshot()?.read_app_version(app_id)
    }

    /// Returns the configuration of the metadata domain `name`, or `None` if it is absent or malformed.
    pub(super) fn read_domain<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        if self.version().is_none() {
            return Ok(None);
        }
        let json = self.get_kernel_snapshot()?.read_domain(name)?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// Returns the clustering columns. A table that is not clustered has none.
    pub fn read_clustering(&self) -> Result<ClusteringDomain> {
        Ok(self
            .read_domain(ClusteringDomain::NAME)?
            .unwrap_or_default())
    }

    /// Returns up to `limit` of the commits that are still in the log, newest first.
    pub fn read_history(&self, limit: Option<u64>) -> Result<Vec<CommitInfo>> {
        let first_version = limit.map_or(0, |limit| self.next_version().saturating_sub(limit));
        Ok(self
            .read_commits_from(first_version)?
            .into_iter()
            .map(|(commit, _)| commit)
            .collect())
    }

    /// Reads the commits from `first_version` to this version, and returns them newest first.
    pub(crate) fn read_commits_from(
        &self,
        first_version: u64,
    ) -> Result<Vec<(CommitInfo, CommitSummary)>> {
        let listing = match self.state.listing.get() {
            Some(listing) if listing.first_version() <= first_version => listing.clone(),
            _ => Arc::new(LogListing::list_from(self.root(), first_version)?),
        };
        history::read_commits(&listing, first_version, self.version())
    }

    /// Fails if the table does not exist yet and its directory contains unrelated files.
    pub fn validate_empty_location(&self) -> Result<()> {
        if self.version().is_some() {
            Ok(())
        } else {
            table_directory::validate_empty_directory(self.root())
        }
    }

    /// Returns `true` if the log file of this version still exists with its original ETag, or size and
    /// modification time.
    ///
    /// Log cleanup deletes in ascending version order, so `true` implies that no later commit was deleted.
    /// Existence alone is insufficient: a delayed put can recreate a deleted version.
    pub(super) fn is_read_version_retained(&self) -> Result<bool> {
        let Some(original) = self.read_version_file() else {
            return Ok(self.version().is_none());
        };
        let Some(current) = self.root().store().stat(&original.url)? else {
            return Ok(false);
        };
        Ok(current.is_same_version(original)
            || (current.size, current.modified) == (original.size, original.modified))
    }

    /// Returns the snapshot after this writer's `commit_file`, which set `metadata` and `ledger` if they are given.
    pub(super) fn apply_own_commit(
        &self,
        commit_file: FileMeta,
        metadata: Option<TableMetadata>,
        ledger: Option<Ledger>,
    ) -> Self {
        let mut state = self
            .state
            .create_successor(self.next_version(), Some(commit_file));
        if let Some(metadata) = metadata {
            // Enabling in-commit timestamps adds properties during serialization, which `metadata` lacks.
            let is_incomplete = metadata.is_feature_enabled(TableFeature::InCommitTimestamp);
            state.metadata = if is_incomplete {
                OnceLock::new()
            } else {
                Arc::new(metadata).into()
            };
        }
        if let Some(ledger) = ledger {
            state.ledger = ledger.into();
        }
        state.into_snapshot()
    }

    /// Reads the commits after this version, and returns the latest snapshot.
    pub(super) fn read_latest(&self) -> Result<SnapshotUpdate> {
        let root = self.root();
        let mut commits = Vec::new();
        let mut next_version = self.next_version();
        while let Some(commit) = log_files::read_commit(root, next_version)? {
            commits.push(commit);
            next_version += 1;
        }
        let latest_file = if commits.is_empty() {
            None
        } else {
            log_files::get_commit_location(root, next_version - 1).stat()?
        };
        if self.version().is_none() || !self.is_read_version_retained()? {
            let snapshot = Self::open_latest(root, self.clock().clone())?;
            if self.version().is_some() && snapshot.version().is_none() {
                return Err(
                    Error::new(ErrorClass::TableNotFound, "the table has been dropped")
                        .with_file(&root.to_string()),
                );
            }
            return Ok(SnapshotUpdate {
                snapshot,
                commits: None,
            });
        }
        if commits.is_empty() {
            return Ok(SnapshotUpdate {
                snapshot: self.clone(),
                commits: Some(commits),
            });
        }
        let mut state = self.state.create_successor(next_version - 1, latest_file);
        if commits.iter().any(|commit| commit.changes_metadata) {
            state.metadata = OnceLock::new();
        }
        if commits.iter().any(CommitSummary::invalidates_ledger) {
            state.ledger = OnceLock::new();
        }
        Ok(SnapshotUpdate {
            snapshot: state.into_snapshot(),
            commits: Some(commits),
        })
    }
}
