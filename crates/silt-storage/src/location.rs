//! A canonical URL and the file system that serves it.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use crate::cloud::{self, CloudUrl};
use crate::local::{self, LocalFileSystem};
use crate::{FileSystem, PutMode, StorageOptions, Upload};

/// A file or directory, which need not exist.
#[derive(Clone)]
pub struct Location {
    store: Arc<dyn FileSystem>,
    url: FileUrl,
}

impl Location {
    /// Returns the canonical URL of a local path or a URL. The path need not exist.
    pub fn canonicalize(path: &str) -> Result<FileUrl> {
        if path.is_empty() || path.contains('\0') {
            return Err(Error::new(
                ErrorClass::InvalidPath,
                "the path is empty or contains a NUL character",
            ));
        }
        match split_scheme(path) {
            None => local::canonicalize_path(path),
            Some(("file", path)) => {
                local::canonicalize_path(path.strip_prefix("//localhost").unwrap_or(path))
            }
            Some((scheme, rest)) => cloud::canonicalize_url(&scheme.to_ascii_lowercase(), rest),
        }
    }

    /// Resolves a local path or a URL to its file system, without sending a request.
    pub fn parse(path: &str, options: &StorageOptions) -> Result<Self> {
        let url = Self::canonicalize(path)?;
        let store = open_store(&url, &options.clone().with_region_of(path))
            .map_err(|error| error.with_file(&url))?;
        Ok(Self::new(store, url))
    }

    /// Returns the location of `canonical_url` in `store`.
    pub fn new(store: Arc<dyn FileSystem>, canonical_url: FileUrl) -> Self {
        Self {
            store,
            url: canonical_url,
        }
    }

    /// The canonical URL, with no trailing slash.
    pub fn url(&self) -> &FileUrl {
        &self.url
    }

    /// The file system that serves the URL.
    pub fn store(&self) -> &Arc<dyn FileSystem> {
        &self.store
    }

    /// Returns `true` in an object store, where latency is high and a directory is only a key prefix.
    pub fn is_remote(&self) -> bool {
        self.store.is_remote()
    }

    /// Appends the literal relative `path`, which must not contain `..`.
    pub fn join(&self, path: &str) -> Self {
        Self::new(self.store.clone(), self.url.join(path))
    }

    /// Returns the parent directory, or `None` at the root of a bucket or of the local file system.
    pub fn parent(&self) -> Option<Self> {
        Some(Self::new(self.store.clone(), self.url.parent()?))
    }

    /// Returns the file's metadata, or `None` if there is no file at this URL.
    pub fn stat(&self) -> Result<Option<FileMeta>> {
        self.store.stat(&self.url)
    }

    /// Like [`stat`](Self::stat), for a URL that may be a directory.
    ///
    /// A credential that is limited to `directory/*` is denied HEAD on `directory`, which gives `None` here.
    pub fn stat_unless_directory(&self) -> Result<Option<FileMeta>> {
        match self.stat() {
            Err(error)
                if error.class() == ErrorClass::PermissionDenied
                    && self.is_remote()
                    && self.is_listable() =>
            {
                Ok(None)
            }
            result => result,
        }
    }

    fn is_listable(&self) -> bool {
        // A name with an extension is probably a file's, unless files exist below it.
        if self.url.file_name().contains('.') {
            return matches!(self.store.list_recursive(&self.url, &|_| true), Ok(Some(files)) if !files.is_empty());
        }
        self.store.list_with_offset(&self.url, "\u{10ffff}").is_ok()
    }

    /// Returns the file's content, or `None` if it does not exist.
    pub fn read(&self) -> Result<Option<Bytes>> {
        self.store.read(&self.url)
    }

    /// Starts writing a new file. See [`FileSystem::create`].
    pub fn create(&self) -> Result<Box<dyn Upload>> {
        self.store.create(&self.url)
    }

    /// Writes the file atomically. See [`FileSystem::put`].
    pub fn put(&self, bytes: impl Into<Bytes>, mode: PutMode) -> Result<bool> {
        self.store.put(&self.url, bytes.into(), mode)
    }

    /// Deletes the file. A missing file is not an error.
    pub fn delete(&self) -> Result<()> {
        self.store.delete(&self.url)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.url.display_path())
    }
}

fn open_store(url: &FileUrl, options: &StorageOptions) -> Result<Arc<dyn FileSystem>> {
    let cloud_url = CloudUrl::parse(url);
    options.validate(cloud_url.map(|cloud_url| cloud_url.cloud))?;
    match cloud_url {
        Some(cloud_url) => cloud::open_store(&cloud_url, options),
        None if url.is_local() => Ok(Arc::new(LocalFileSystem)),
        None => Err(Error::unsupported("opening an in-memory store by its URL")),
    }
}

/// Splits a URL at the colon after its scheme. Returns `None` for a local path.
fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = path.split_once(':')?;
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_scheme && rest.starts_with('/')).then_some((scheme, rest))
}
