//! One listing of the end of `_delta_log`, from which a version is read without listing again.
//!
//! From an object store, the last checkpoint and the commits after it are requested all at once. Replaying them then
//! takes one round trip, however often the kernel reads them.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use bytes::Bytes;
use silt_storage::Location;
use silt_types::parallel::lock;
use silt_types::{ErrorClass, FileMeta, Lease, Result};

use super::log_files::{
    LAST_CHECKPOINT_PATH, LOG_DIRECTORY, get_commit_location, is_checkpoint, is_commit,
    parse_checkpoint_version, parse_commit, parse_file_version,
};
use super::summary::CommitSummary;

/// A larger checkpoint is read by column, because opening a table needs little of it.
const MAX_PREFETCHED_FILE_BYTES: u64 = 16 << 20;
const MAX_PREFETCHED_BYTES: u64 = 64 << 20;

/// The log's files from one version on.
pub struct LogListing {
    root: Location,
    /// The content of `_last_checkpoint`, if the listing starts at the checkpoint that it names.
    last_checkpoint: Option<Bytes>,
    first_version: u64,
    /// Sorted by name.
    files: Vec<FileMeta>,
    leases: Mutex<Vec<Lease>>,
}

impl LogListing {
    /// Lists the files that the newest version needs.
    pub fn list_latest(root: &Location) -> Result<Self> {
        let last_checkpoint = root.join(LAST_CHECKPOINT_PATH).read()?;
        if let Some(version) = last_checkpoint
            .as_deref()
            .and_then(parse_checkpoint_version)
        {
            let listing = Self::list_from(root, version)?;
            if listing.find_latest().is_some() {
                return Ok(Self {
                    last_checkpoint,
                    ..listing
                });
            }
        }
        Self::list_from(root, 0)
    }

    /// Lists the files of `first_version` and all later versions.
    pub fn list_from(root: &Location, first_version: u64) -> Result<Self> {
        let files = root.store().list_with_offset(
            root.join(LOG_DIRECTORY).url(),
            &format!("{first_version:020}"),
        )?;
        Ok(Self {
            root: root.clone(),
            last_checkpoint: None,
            first_version,
            files,
            leases: Mutex::default(),
        })
    }

    /// Starts to download the commit of `version`, which is all that a run with no new files reads.
    pub fn prefetch_commit(&self, version: u64) -> Result<()> {
        self.prefetch_files(version..=version, is_commit)
    }

    /// Starts to download the files that replaying `version` reads.
    pub fn prefetch_replay(&self, version: u64) -> Result<()> {
        let last_checkpoint = self
            .iter_versions()
            .rfind(|(file_version, file)| *file_version <= version && is_checkpoint(file));
        self.prefetch_files(
            last_checkpoint.map_or(0, |(file_version, _)| file_version)..=version,
            |_| true,
        )
    }

    fn prefetch_files(
        &self,
        versions: RangeInclusive<u64>,
        is_selected: fn(&FileMeta) -> bool,
    ) -> Result<()> {
        if !self.root.is_remote() {
            return Ok(());
        }
        let mut total_bytes = 0;
        // The kernel replays the newest file first.
        for file in self.files.iter().rev() {
            let is_needed = is_selected(file)
                && parse_file_version(file).is_some_and(|version| versions.contains(&version));
            if is_needed
                && file.size <= MAX_PREFETCHED_FILE_BYTES
                && total_bytes + file.size <= MAX_PREFETCHED_BYTES
            {
                total_bytes += file.size;
                lock(&self.leases).push(self.root.store().open(file)?.prefetch(0..file.size));
            }
        }
        Ok(())
    }

    /// Returns the table's directory.
    pub fn root(&self) -> &Location {
        &self.root
    }

    /// Returns the first version whose files are listed.
    pub fn first_version(&self) -> u64 {
        self.first_version
    }

    /// Returns the content of `_last_checkpoint`, unless the listing starts at version 0 and so needs none.
    pub fn last_checkpoint(&self) -> Option<&Bytes> {
        self.last_checkpoint.as_ref()
    }

    /// Returns the commits and checkpoints with their versions, oldest first.
    pub fn iter_versions(&self) -> impl DoubleEndedIterator<Item = (u64, &FileMeta)> {
        let files = self
            .files
            .iter()
            .filter(|file| is_commit(file) || is_checkpoint(file));
        files.filter_map(|file| Some((parse_file_version(file)?, file)))
    }

    /// Returns the newest version, with its commit or else its checkpoint.
    pub fn find_latest(&self) -> Option<(u64, &FileMeta)> {
        self.iter_versions().next_back()
    }

    /// Returns the files whose names sort after `name`, or `None` if the listing starts later than that.
    pub fn get_files_after(&self, name: &str) -> Option<&[FileMeta]> {
        if self.first_version > 0 && name < format!("{:020}", self.first_version).as_str() {
            return None;
        }
        Some(&self.files[self.files.partition_point(|file| file.name() <= name)..])
    }

    /// Returns the listed file at `location`.
    pub fn find_file(&self, location: &Location) -> Option<&FileMeta> {
        let index = self
            .files
            .binary_search_by(|file| file.url.cmp(location.url()))
            .ok()?;
        Some(&self.files[index])
    }

    /// Reads a commit. Returns `None` if it is not in the log.
    pub fn read_commit(&self, version: u64) -> Result<Option<CommitSummary>> {
        let file = get_commit_location(&self.root, version);
        self.read_file(&file)?
            .map(|json| parse_commit(&file, &json))
            .transpose()
    }

    /// Reads a whole file of the table, from memory if it was prefetched. Returns `None` if it does not exist.
    pub fn read_file(&self, location: &Location) -> Result<Option<Bytes>> {
        if let Some(file) = self.find_file(location).filter(|_| location.is_remote()) {
            match location.store().open(file)?.read_vec(0, file.size as usize) {
                // It was deleted or replaced after the listing.
                Err(error) if error.class() == ErrorClass::PathNotFound => {}
                result => return Ok(Some(result?.into())),
            }
        }
        location.read()
    }
}
