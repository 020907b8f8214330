//! A table's directory as the read-only object store that the Delta kernel reads.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    Attributes, CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use silt_storage::Location;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use super::listing::LogListing;
use super::log_files::{LAST_CHECKPOINT_PATH, LOG_DIRECTORY};

/// Answers from a [`LogListing`] where it can, and otherwise from the table's store.
pub struct ObjectStoreAdapter {
    pub root: Location,
    pub listing: Arc<LogListing>,
}

fn to_store_error(error: Error) -> object_store::Error {
    object_store::Error::Generic {
        store: "table",
        source: Box::new(error),
    }
}

fn reject_operation<T>() -> object_store::Result<T> {
    Err(to_store_error(Error::internal(
        "the Delta kernel may only read",
    )))
}

fn get_relative_path(path: &Path) -> &str {
    path.as_ref().trim_start_matches("table/")
}

fn to_object_meta(path: Path, file: &FileMeta) -> ObjectMeta {
    let last_modified = chrono::DateTime::from_timestamp_micros(file.modified).unwrap_or_default();
    ObjectMeta {
        location: path,
        last_modified,
        size: file.size,
        e_tag: None,
        version: None,
    }
}

fn to_get_result(path: &Path, file: &FileMeta, offset: u64, bytes: Bytes) -> GetResult {
    GetResult {
        meta: to_object_meta(path.clone(), file),
        range: offset..offset + bytes.len() as u64,
        payload: GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed()),
        attributes: Attributes::new(),
        extensions: Default::default(),
    }
}

impl ObjectStoreAdapter {
    fn read_whole_file(&self, path: &Path) -> Result<Option<GetResult>> {
        let bytes = match get_relative_path(path) {
            LAST_CHECKPOINT_PATH => self.listing.last_checkpoint().cloned(),
            relative_path => self.listing.read_file(&self.root.join(relative_path))?,
        };
        Ok(bytes.map(|bytes| {
            to_get_result(
                path,
                &FileMeta::new_immutable("", bytes.len() as u64),
                0,
                bytes,
            )
        }))
    }

    /// Reads the range of `options`, or no bytes if it has none.
    fn read_range(&self, path: &Path, options: &GetOptions) -> Result<Option<GetResult>> {
        let location = self.root.join(get_relative_path(path));
        let file = match self
            .listing
            .find_file(&location)
            .filter(|_| location.is_remote())
        {
            Some(file) => Some(file.clone()),
            None => location.stat()?,
        };
        let Some(file) = file else { return Ok(None) };
        let range = match &options.range {
            Some(range) => range
                .as_range(file.size)
                .map_err(|cause| Error::new(ErrorClass::TableCorrupt, cause))?,
            None => 0..0,
        };
        let bytes = location
            .store()
            .open(&file)?
            .read_vec(range.start, (range.end - range.start) as usize)?;
        Ok(Some(to_get_result(path, &file, range.start, bytes.into())))
    }

    fn list_directory(&self, directory: &Path, after_name: &str) -> Result<Vec<FileMeta>> {
        match self.listing.get_files_after(after_name) {
            Some(files) if get_relative_path(directory) == LOG_DIRECTORY => Ok(files.to_vec()),
            _ => self.root.store().list_with_offset(
                self.root.join(get_relative_path(directory)).url(),
                after_name,
            ),
        }
    }
}

#[async_trait]
impl ObjectStore for ObjectStoreAdapter {
    async fn get_opts(&self, path: &Path, options: GetOptions) -> object_store::Result<GetResult> {
        let is_whole_file = options.range.is_none() && !options.head;
        let result = if is_whole_file {
            self.read_whole_file(path)
        } else {
            self.read_range(path, &options)
        };
        let missing = || object_store::Error::NotFound {
            path: path.to_string(),
            source: "no such file".into(),
        };
        result.map_err(to_store_error)?.ok_or_else(missing)
    }

    fn list(
        &self,
        directory: Option<&Path>,
    ) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        self.list_with_offset(directory, &Path::default())
    }

    fn list_with_offset(
        &self,
        directory: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, object_store::Result<ObjectMeta>> {
        let directory = directory.cloned().unwrap_or_default();
        let after_name = if *offset == directory {
            ""
        } else {
            offset.filename().unwrap_or_default()
        };
        let entries = match self.list_directory(&directory, after_name) {
            Ok(files) => files
                .iter()
                .map(|file| Ok(to_object_meta(directory.clone().join(file.name()), file)))
                .collect(),
            Err(error) => vec![Err(to_store_error(error))],
        };
        stream::iter(entries).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> object_store::Result<ListResult> {
        reject_operation()
    }

    async fn put_opts(
        &self,
        _: &Path,
        _: PutPayload,
        _: PutOptions,
    ) -> object_store::Result<PutResult> {
        reject_operation()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> object_store::Result<Box<dyn MultipartUpload>> {
        reject_operation()
    }

    fn delete_stream(
        &self,
        _: BoxStream<'static, object_store::Result<Path>>,
    ) -> BoxStream<'static, object_store::Result<Path>> {
        stream::iter([reject_operation()]).boxed()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> object_store::Result<()> {
        reject_operation()
    }
}

impl fmt::Display for ObjectStoreAdapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.fmt(formatter)
    }
}

impl fmt::Debug for ObjectStoreAdapter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
