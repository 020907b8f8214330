//! The file system of one bucket or container.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use super::azure_blob::BlobTracker;
use super::read::OpenObject;
use super::rest::{RestClient, percent_encode};
use super::upload::NewObject;
use super::{Cloud, CloudUrl, error, listing, runtime};
use crate::{DirectoryFilter, FileSystem, PutMode, Upload, flat};

/// At 30 ms per request, this many concurrent requests fetch about 2,000 objects per second.
const MAX_CONCURRENT_REQUESTS: usize = 64;

/// A bucket or container.
pub struct CloudFileSystem {
    pub cloud: Cloud,
    /// The canonical URL of the bucket.
    pub root: String,
    /// A client whose base URL is the bucket.
    pub client: RestClient,
    pub is_onelake: bool,
    /// Empty except on Azure.
    pub blobs: BlobTracker,
    objects: Arc<dyn ObjectStore>,
}

/// An object's key and the store to request it from.
#[derive(Clone)]
pub struct ObjectHandle {
    pub store: Arc<dyn ObjectStore>,
    pub path: Path,
    pub url: Arc<str>,
    credential_description: &'static str,
}

impl ObjectHandle {
    /// Converts `cause` into an error about this object, whose message starts with "cannot `action`".
    pub fn convert_error(&self, action: &str, cause: &object_store::Error) -> Error {
        error::from_store_error(action, self.credential_description, cause).with_file(&self.url)
    }

    /// Blocks on the future that `create_request` returns. The inner result is the store's.
    fn run_request<
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    >(
        &self,
        create_request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<object_store::Result<T>> {
        runtime::run(create_request(self.store.clone(), self.path.clone()))
    }

    /// Sends HEAD if `head` is set, and otherwise GET, and returns the object's metadata.
    fn fetch_metadata(&self, head: bool) -> Result<object_store::Result<object_store::ObjectMeta>> {
        let options = GetOptions {
            head,
            ..GetOptions::default()
        };
        self.run_request(
            |store, path| async move { Ok(store.get_opts(&path, options).await?.meta) },
        )
    }

    /// Returns `false` if the conditional write with this `result` found an existing object.
    fn check_put_created<T>(&self, action: &str, result: object_store::Result<T>) -> Result<bool> {
        match result {
            Ok(_) => Ok(true),
            Err(
                object_store::Error::AlreadyExists { .. }
                | object_store::Error::Precondition { .. },
            ) => Ok(false),
            Err(cause) => Err(self.convert_error(action, &cause)),
        }
    }
}

/// Returns metadata that is equal for a listing and a HEAD: whole seconds, and an ETag without quotes.
pub fn create_file_meta(
    url: FileUrl,
    size: u64,
    modified: DateTime<Utc>,
    etag: Option<&str>,
) -> FileMeta {
    let etag = etag.map(|etag| etag.trim_matches('"').into());
    FileMeta {
        url,
        size,
        modified: modified.timestamp() * 1_000_000,
        etag,
        unresolved_url: None,
    }
}

impl CloudFileSystem {
    /// `objects` is the result of building the `object_store` client for the same bucket as `client`.
    pub fn new(
        url: &CloudUrl,
        client: RestClient,
        objects: object_store::Result<impl ObjectStore>,
    ) -> Result<Self> {
        let objects = objects.map_err(|cause| {
            error::from_store_error("connect", client.signer.description(), &cause)
        })?;
        Ok(Self {
            cloud: url.cloud,
            root: url.root.to_owned(),
            client,
            is_onelake: url.is_onelake(),
            blobs: BlobTracker::default(),
            objects: Arc::new(objects),
        })
    }

    /// Returns the key of the object at `url`, which is empty for the bucket itself.
    pub fn get_key<'a>(&self, url: &'a str) -> Result<&'a str> {
        match url.strip_prefix(&self.root) {
            Some("") => Ok(""),
            Some(rest) if rest.starts_with('/') => Ok(&rest[1..]),
            _ => Err(Error::new(
                ErrorClass::InvalidPath,
                format!("the file is not in {}", self.root),
            )
            .with_file(url)),
        }
    }

    fn get_object_handle(&self, url: &str) -> Result<ObjectHandle> {
        let key = self.get_key(url)?;
        // URL normalization would turn such a key into that of another object.
        let Some(path) = Path::parse(key)
            .ok()
            .filter(|path| path.as_ref() == key && !key.is_empty())
        else {
            let message = "the name has an empty, `.` or `..` segment, or a control character";
            return Err(Error::new(ErrorClass::InvalidPath, message)
                .with_file(url)
                .with_hint("rename the file"));
        };
        let credential_description = self.client.signer.description();
        Ok(ObjectHandle {
            store: self.objects.clone(),
            path,
            url: url.into(),
            credential_description,
        })
    }

    /// Returns the percent-encoded path of `url` below the bucket's HTTP URL.
    pub fn get_request_path(&self, url: &str) -> Result<String> {
        Ok(self
            .get_object_handle(url)?
            .path
            .as_ref()
            .split('/')
            .map(|segment| format!("/{}", percent_encode(segment)))
            .collect())
    }

    fn wait_for_copy(&self, source: &FileMeta, destination: &FileUrl) -> Result<()> {
        if self.cloud == Cloud::Azure {
            return self.wait_for_blob_copy(source, destination);
        }
        if self
            .stat(destination)?
            .is_none_or(|copy| copy.size != source.size)
        {
            let message = format!(
                "cannot move: the copy at {destination} does not have {} bytes",
                source.size
            );
            return Err(Error::new(ErrorClass::Io, message).with_file(&source.url));
        }
        Ok(())
    }
}

impl FileSystem for CloudFileSystem {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        if url.as_str() == self.root {
            return Ok(None);
        }
        if self.cloud == Cloud::Azure {
            return self.stat_blob(url);
        }
        let object = self.get_object_handle(url)?;
        let mut result = object.fetch_metadata(true)?;
        // S3 gives the error code only in the body, which a response to HEAD does not have.
        if result
            .as_ref()
            .is_err_and(|cause| matches!(error::parse_response(cause), Some((400, _))))
        {
            result = object.fetch_metadata(false)?;
        }
        match result {
            Ok(meta) => Ok(Some(create_file_meta(
                url.clone(),
                meta.size,
                meta.last_modified,
                meta.e_tag.as_deref(),
            ))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(object.convert_error("look up", &cause)),
        }
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        let request_start = Instant::now();
        let mut files = listing::list_files(self, directory, None)?;
        self.blobs.remove_stale_entries(directory, request_start);
        flat::apply_directory_filter(directory, &mut files, filter);
        Ok(Some(files))
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        let mut files = listing::list_files(self, directory, Some(offset))?;
        files.retain(|file| {
            file.name() > offset && file.name() == file.get_relative_path(directory)
        });
        Ok(files)
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        Ok(Arc::new(OpenObject::new(
            self.get_object_handle(&file.url)?,
            file,
        )))
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        let object = self.get_object_handle(url)?;
        match object
            .run_request(|store, path| async move { store.get(&path).await?.bytes().await })?
        {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => result
                .map(Some)
                .map_err(|cause| object.convert_error("read", &cause)),
        }
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        Ok(Box::new(NewObject::new(self.get_object_handle(url)?)))
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        let object = self.get_object_handle(url)?;
        let options = match mode {
            PutMode::Create => object_store::PutMode::Create.into(),
            PutMode::Overwrite => object_store::PutMode::Overwrite.into(),
        };
        let result = object.run_request(|store, path| async move {
            store.put_opts(&path, bytes.into(), options).await
        })?;
        match mode {
            PutMode::Create => object.check_put_created("write", result),
            PutMode::Overwrite => result
                .map(|_| true)
                .map_err(|cause| object.convert_error("write", &cause)),
        }
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        // `object_store` uses batch deletion, which a token for one directory of a container does not allow.
        let request = self
            .client
            .request("DELETE", &self.get_request_path(url)?)
            .accept_statuses(&[404]);
        request
            .send("remove")
            .map_err(|error| error.with_file(url))?;
        Ok(())
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        let source = self.get_object_handle(from)?;
        let destination = self.get_object_handle(to)?.path;
        if self.stat(to)?.is_some() {
            return Ok(false);
        }
        let Some(file) = self.stat(from)? else {
            return Err(Error::new(
                ErrorClass::PathNotFound,
                "cannot move: the file does not exist",
            )
            .with_file(from));
        };
        // S3's conditional copy is a multipart upload, which drops metadata and fails with SSE-C.
        let is_conditional = self.cloud != Cloud::Aws;
        let result = source.run_request(|store, path| async move {
            if is_conditional {
                store.copy_if_not_exists(&path, &destination).await
            } else {
                store.copy(&path, &destination).await
            }
        })?;
        if !source.check_put_created("move", result)? {
            return Ok(false);
        }
        self.wait_for_copy(&file, to)?;
        if self
            .stat(from)?
            .is_some_and(|current| !current.is_same_version(&file))
        {
            return Err(flat::create_replaced_error(from));
        }
        self.delete(from)?;
        Ok(true)
    }

    fn delete_empty_directories(&self, root: &FileUrl, deleted_urls: &[FileUrl]) {
        self.delete_blob_directories(root, deleted_urls);
    }

    fn list_files_open_for_write(&self, directory: &FileUrl) -> HashSet<FileUrl> {
        self.list_incomplete_blobs(directory)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn concurrency(&self) -> usize {
        MAX_CONCURRENT_REQUESTS
    }
}
