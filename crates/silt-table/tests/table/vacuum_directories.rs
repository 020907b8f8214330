//! VACUUM's cleanup of the directories that it empties.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use silt_storage::memory::MemoryFileSystem;
use silt_storage::{DirectoryFilter, FileSystem, Location, PutMode, Upload};
use silt_table::DeltaTable;
use silt_table::operations::{truncate_table, vacuum_table};
use silt_types::{FileMeta, FileUrl, RandomAccessFile, Result};

use crate::fixture::{append_data_file, initialize_table};

/// Records the arguments of `delete_empty_directories`.
#[derive(Default)]
struct RecordingStore {
    inner: MemoryFileSystem,
    calls: Mutex<Vec<(FileUrl, Vec<FileUrl>)>>,
}

impl FileSystem for RecordingStore {
    fn delete_empty_directories(&self, root: &FileUrl, deleted_urls: &[FileUrl]) {
        assert!(
            deleted_urls
                .iter()
                .all(|url| self.inner.stat(url).unwrap().is_none())
        );
        self.calls
            .lock()
            .unwrap()
            .push((root.to_owned(), deleted_urls.to_vec()));
    }

    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        self.inner.stat(url)
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        self.inner.list_recursive(directory, filter)
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        self.inner.list_with_offset(directory, offset)
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        self.inner.open(file)
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        self.inner.read(url)
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        self.inner.create(url)
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        self.inner.put(url, bytes, mode)
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        self.inner.delete(url)
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        self.inner.rename(from, to)
    }
}

#[test]
fn vacuum_deletes_empty_directories_after_their_files() {
    let store = Arc::new(RecordingStore::default());
    let root = Location::new(
        store.clone(),
        FileUrl::from_canonical("memory://bucket/table"),
    );
    let mut table = DeltaTable::open(&root).unwrap();
    initialize_table(&mut table, &[]);
    append_data_file(&mut table);
    let file_url = table.list_files().unwrap()[0]
        .resolve_location(&root)
        .unwrap()
        .url()
        .to_owned();
    table
        .commit_with_retry(None, |snapshot| truncate_table(snapshot).map(Some))
        .unwrap();
    vacuum_table(&table, Some(Duration::ZERO)).unwrap();
    assert_eq!(
        *store.calls.lock().unwrap(),
        [(root.url().to_owned(), vec![file_url])]
    );
}
