//! An in-memory object store, for tests and simulations. Its URLs are `memory://bucket/...`.
//!
//! Each write has a distinct modification time, which is also its ETag.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use silt_types::parallel::lock;
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use crate::{DirectoryFilter, FileSystem, PutMode, Upload, flat};

/// An in-memory file system. Clones share their files.
#[derive(Clone, Default)]
pub struct MemoryFileSystem(Arc<Mutex<Objects>>);

#[derive(Default)]
struct Objects {
    by_url: BTreeMap<FileUrl, (FileMeta, Bytes)>,
    last_write_micros: i64,
}

impl Objects {
    fn insert(&mut self, url: &FileUrl, bytes: Bytes) {
        self.last_write_micros = chrono::Utc::now()
            .timestamp_micros()
            .max(self.last_write_micros + 1);
        let size = bytes.len() as u64;
        let etag = Some(self.last_write_micros.to_string().into());
        let info = FileMeta {
            url: url.clone(),
            size,
            modified: self.last_write_micros,
            etag,
            unresolved_url: None,
        };
        self.by_url.insert(url.clone(), (info, bytes));
    }
}

fn create_not_found_error(url: &str) -> Error {
    Error::new(ErrorClass::PathNotFound, "the file does not exist").with_file(url)
}

impl MemoryFileSystem {
    fn list_descendants(&self, directory: &FileUrl) -> Vec<FileMeta> {
        // `0` is the character after `/`.
        let range = directory.join("")..FileUrl::from_canonical(format!("{directory}0"));
        lock(&self.0)
            .by_url
            .range(range)
            .map(|(_, (info, _))| info.clone())
            .collect()
    }
}

impl FileSystem for MemoryFileSystem {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        Ok(lock(&self.0).by_url.get(url).map(|(info, _)| info.clone()))
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        let mut files = self.list_descendants(directory);
        flat::apply_directory_filter(directory, &mut files, filter);
        Ok(Some(files))
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        let mut files = self.list_descendants(directory);
        files.retain(|file| {
            file.name() > offset && file.name() == file.get_relative_path(directory)
        });
        Ok(files)
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        Ok(Arc::new(OpenObject {
            store: self.clone(),
            listed: file.clone(),
        }))
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        Ok(lock(&self.0)
            .by_url
            .get(url)
            .map(|(_, bytes)| bytes.clone()))
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        Ok(Box::new(NewObject {
            store: self.clone(),
            url: url.clone(),
            content: Vec::new(),
        }))
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        let mut objects = lock(&self.0);
        let is_written = mode == PutMode::Overwrite || !objects.by_url.contains_key(url);
        if is_written {
            objects.insert(url, bytes);
        }
        Ok(is_written)
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        lock(&self.0).by_url.remove(url);
        Ok(())
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        let mut objects = lock(&self.0);
        if objects.by_url.contains_key(to) {
            return Ok(false);
        }
        let (_, bytes) = objects
            .by_url
            .remove(from)
            .ok_or_else(|| create_not_found_error(from))?;
        objects.insert(to, bytes);
        Ok(true)
    }
}

struct OpenObject {
    store: MemoryFileSystem,
    listed: FileMeta,
}

impl OpenObject {
    fn get_content(&self) -> Result<Bytes> {
        match lock(&self.store.0).by_url.get(&self.listed.url) {
            Some((current, bytes)) if self.listed.matches_response(current) => Ok(bytes.clone()),
            Some(_) => Err(flat::create_replaced_error(&self.listed.url)),
            None => Err(create_not_found_error(&self.listed.url)),
        }
    }
}

impl RandomAccessFile for OpenObject {
    fn size(&self) -> u64 {
        self.listed.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self.get_content()?[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn has_changed(&self) -> bool {
        self.get_content().is_err()
    }
}

struct NewObject {
    store: MemoryFileSystem,
    url: FileUrl,
    content: Vec<u8>,
}

impl Upload for NewObject {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        for part in parts {
            self.content.extend_from_slice(part);
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.store
            .put(&self.url, self.content.into(), PutMode::Overwrite)?;
        Ok(())
    }
}
