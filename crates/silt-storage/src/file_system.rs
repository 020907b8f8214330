//! The file system interface.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use silt_types::{FileMeta, FileUrl, RandomAccessFile, Result};

/// Given a subdirectory's path relative to the listed directory, returns whether the listing includes it.
pub type DirectoryFilter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

/// The behavior of a put when the file exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutMode {
    /// Keeps the existing file.
    Create,
    /// Replaces the existing file.
    Overwrite,
}

/// A blocking, thread-safe file system.
pub trait FileSystem: Send + Sync {
    /// Returns the metadata of the file at `url`, or `None` if `url` is missing or a directory.
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>>;

    /// Returns the files below `directory`, sorted by URL.
    ///
    /// Returns `None` if the file system has real directories and `directory` is not one.
    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>>;

    /// Returns the files directly in `directory` whose names sort after `offset`, sorted by URL.
    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>>;

    /// Opens the listed version of `file` without waiting for a request.
    ///
    /// A deleted file gives `PATH_NOT_FOUND`, either here or on a read.
    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>>;

    /// Returns the content of the file at `url`, or `None` if it does not exist.
    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>>;

    /// Starts writing a new file at `url`, which no other writer may use.
    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>>;

    /// Writes a file atomically and durably.
    ///
    /// Returns `false` if [`PutMode::Create`] found an existing file, which a retry within this call may have
    /// written. After an error, the write may still take effect.
    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool>;

    /// Deletes the file at `url`. A missing file is not an error.
    fn delete(&self, url: &FileUrl) -> Result<()>;

    /// Deletes the directories strictly below `root` that contained `deleted_urls` and are now empty.
    ///
    /// Only a hierarchical namespace on Azure does so, because every recursive listing there returns each
    /// directory. Errors are ignored: an empty directory affects no result.
    fn delete_empty_directories(&self, _root: &FileUrl, _deleted_urls: &[FileUrl]) {}

    /// Moves a file within this file system. Returns `false`, and moves nothing, if `to` exists.
    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool>;

    /// Makes the entries of `directory` durable.
    fn sync_directory(&self, _directory: &FileUrl) -> Result<()> {
        Ok(())
    }

    /// Returns the URLs below `directory` that are detectably still being written.
    ///
    /// Call it after listing `directory`: an object store answers from its latest responses, and may block for
    /// a few seconds to see whether a new file still grows.
    fn list_files_open_for_write(&self, _directory: &FileUrl) -> HashSet<FileUrl> {
        HashSet::new()
    }

    /// Returns `true` for an object store, where latency is high and a directory is only a key prefix.
    fn is_remote(&self) -> bool {
        false
    }

    /// The number of concurrent requests beyond which throughput does not improve.
    fn concurrency(&self) -> usize {
        1
    }
}

/// A file that is being written. Dropping it before [`finish`](Self::finish) deletes the file.
pub trait Upload: Send {
    /// Appends `parts` in order.
    fn write(&mut self, parts: &[&[u8]]) -> Result<()>;

    /// Blocks until the content is durable.
    fn finish(self: Box<Self>) -> Result<()>;
}
