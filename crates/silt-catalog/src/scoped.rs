//! A file system that is limited to an authorized prefix, even through symbolic links and `..`.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use silt_storage::{DirectoryFilter, FileSystem, Location, PutMode, Upload};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use crate::AccessMode;

/// A file system that permits access only below `allowed_prefix`, in the given `mode`.
#[derive(Clone)]
pub struct ScopedFileSystem {
    pub inner: Arc<dyn FileSystem>,
    pub allowed_prefix: FileUrl,
    /// The directories below `allowed_prefix` that require other privileges.
    pub denied_prefixes: Vec<FileUrl>,
    pub mode: AccessMode,
    /// The file system of another authorized prefix, into which files may be moved.
    pub move_destination: Option<Arc<dyn FileSystem>>,
}

impl ScopedFileSystem {
    /// Compares `url` with the prefixes, without resolving it.
    fn contains_url(&self, url: &str) -> bool {
        self.allowed_prefix.contains_url(url)
            && !self
                .denied_prefixes
                .iter()
                .any(|prefix| prefix.contains_url(url))
    }

    /// Returns `true` if the canonical `url` is in scope, and so is its target if it is a symbolic link.
    fn contains_file(&self, url: &FileUrl) -> bool {
        if !self.contains_url(url) {
            return false;
        }
        match url.local_path().map(Path::new) {
            Some(path) if path.is_symlink() => path.canonicalize().is_ok_and(|target| {
                self.contains_url(&FileUrl::from_local_path(&target.to_string_lossy()))
            }),
            _ => true,
        }
    }

    fn authorize_url(&self, url: &FileUrl, mode: AccessMode) -> Result<()> {
        let has_mode = mode == AccessMode::Read || self.mode == AccessMode::Write;
        if self.contains_file(&Location::canonicalize(url)?) && has_mode {
            Ok(())
        } else {
            Err(create_out_of_scope_error(url))
        }
    }
}

fn create_out_of_scope_error(url: &str) -> Error {
    Error::new(
        ErrorClass::PermissionDenied,
        "the path is outside the authorized location",
    )
    .with_file(url)
}

impl FileSystem for ScopedFileSystem {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        self.authorize_url(url, AccessMode::Read)?;
        self.inner.stat(url)
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        self.authorize_url(directory, AccessMode::Read)?;
        let scoped_filter = |path: &str| {
            self.authorize_url(&directory.join(path), AccessMode::Read)
                .is_ok()
                && filter(path)
        };
        let Some(mut files) = self.inner.list_recursive(directory, &scoped_filter)? else {
            return Ok(None);
        };
        files.retain(|file| self.contains_file(&file.url));
        Ok(Some(files))
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        self.authorize_url(directory, AccessMode::Read)?;
        let mut files = self.inner.list_with_offset(directory, offset)?;
        files.retain(|file| self.contains_file(&file.url));
        Ok(files)
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        // An object store does not resolve keys. It rejects one such as `a/../b` as an invalid path, which fails
        // that file alone, whereas a permission error would fail the load.
        if file.url.is_local() {
            self.authorize_url(&file.url, AccessMode::Read)?;
        } else if !self.contains_url(&file.url) {
            return Err(create_out_of_scope_error(&file.url));
        }
        self.inner.open(file)
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        self.authorize_url(url, AccessMode::Read)?;
        self.inner.read(url)
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        self.authorize_url(url, AccessMode::Write)?;
        self.inner.create(url)
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        self.authorize_url(url, AccessMode::Write)?;
        self.inner.put(url, bytes, mode)
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        self.authorize_url(url, AccessMode::Write)?;
        self.inner.delete(url)
    }

    fn delete_empty_directories(&self, root: &FileUrl, deleted_urls: &[FileUrl]) {
        if self.authorize_url(root, AccessMode::Write).is_ok() {
            let allowed_urls: Vec<_> = deleted_urls
                .iter()
                .filter(|url| self.contains_url(url))
                .cloned()
                .collect();
            self.inner.delete_empty_directories(root, &allowed_urls);
        }
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        self.authorize_url(from, AccessMode::Write)?;
        match &self.move_destination {
            Some(destination) => {
                // This fails if `to` is outside the destination's scope.
                destination.stat(to)?;
            }
            None => self.authorize_url(to, AccessMode::Write)?,
        }
        self.inner.rename(from, to)
    }

    fn sync_directory(&self, directory: &FileUrl) -> Result<()> {
        self.inner.sync_directory(directory)
    }

    fn list_files_open_for_write(&self, directory: &FileUrl) -> HashSet<FileUrl> {
        self.inner.list_files_open_for_write(directory)
    }

    fn is_remote(&self) -> bool {
        self.inner.is_remote()
    }

    fn concurrency(&self) -> usize {
        self.inner.concurrency()
    }
}

#[cfg(test)]
mod tests {
    use silt_storage::StorageOptions;
    use silt_storage::memory::MemoryFileSystem;

    use super::*;

    /// Returns a scope of `<root>/in` without `<root>/in/table`, after writing a file in and around each.
    fn create_scope(root: &Location, mode: AccessMode) -> ScopedFileSystem {
        for path in ["in/a", "in/table/b", "in2/c"] {
            root.join(path).put("text", PutMode::Overwrite).unwrap();
        }
        ScopedFileSystem {
            inner: root.store().clone(),
            allowed_prefix: root.url().join("in"),
            denied_prefixes: vec![root.url().join("in/table")],
            mode,
            move_destination: None,
        }
    }

    fn create_memory_root() -> Location {
        Location::new(
            Arc::new(MemoryFileSystem::default()),
            FileUrl::from_canonical("memory://b"),
        )
    }

    fn create_url(path: &str) -> FileUrl {
        create_memory_root().url().join(path)
    }

    fn is_denied<T>(result: Result<T>) -> bool {
        result.is_err_and(|error| error.class() == ErrorClass::PermissionDenied)
    }

    fn list_names(scope: &ScopedFileSystem) -> Vec<String> {
        let files = scope
            .list_recursive(&scope.allowed_prefix, &|_| true)
            .unwrap()
            .unwrap();
        files.iter().map(|file| file.name().to_owned()).collect()
    }

    #[test]
    fn only_allowed_prefix_is_readable() {
        let scope = create_scope(&create_memory_root(), AccessMode::Read);
        assert_eq!(list_names(&scope), ["a"]);
        assert_eq!(scope.read(&create_url("in/a")).unwrap().unwrap(), "text");
        for url in &["in/table/b", "in2/c"].map(create_url) {
            assert!(
                is_denied(scope.read(url))
                    && is_denied(scope.open(&FileMeta::new_immutable(url, 4))),
                "{url}"
            );
        }
        assert!(is_denied(scope.read(&create_url("in/../in2/c"))));
    }

    #[test]
    fn scope_is_remote_only_in_an_object_store() {
        let memory_scope = create_scope(&create_memory_root(), AccessMode::Read);
        assert!(!memory_scope.is_remote());

        // Opening a store sends no request.
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let keys = [
            ("ENDPOINT", endpoint.as_str()),
            ("REGION", "us-east-1"),
            ("AWS_ACCESS_KEY", "test"),
            ("AWS_SECRET_KEY", "test"),
        ];
        let options = StorageOptions {
            keys: keys.map(|(key, value)| (key.into(), value.into())).into(),
            denies_ambient_credentials: true,
        };
        let bucket = Location::parse("s3://bucket", &options).unwrap();
        let cloud_scope = ScopedFileSystem {
            inner: bucket.store().clone(),
            ..memory_scope
        };
        assert!(cloud_scope.is_remote());
    }

    #[test]
    fn read_mode_denies_writes() {
        let scope = create_scope(&create_memory_root(), AccessMode::Read);
        let url = &create_url("in/a");
        assert!(is_denied(scope.put(url, Bytes::new(), PutMode::Overwrite)));
        assert!(is_denied(scope.create(url)));
        assert!(is_denied(scope.delete(url)));
        assert!(is_denied(scope.rename(url, &create_url("in/z"))));
    }

    #[test]
    fn move_out_of_scope_requires_destination() {
        let source = create_scope(&create_memory_root(), AccessMode::Write);
        assert!(is_denied(
            source.rename(&create_url("in/a"), &create_url("in2/a"))
        ));
        let destination = ScopedFileSystem {
            allowed_prefix: create_url("in2"),
            ..source.clone()
        };
        let source = ScopedFileSystem {
            move_destination: Some(Arc::new(destination)),
            ..source
        };
        assert!(is_denied(
            source.rename(&create_url("in/a"), &create_url("in3/a"))
        ));
        assert!(
            source
                .rename(&create_url("in/a"), &create_url("in2/a"))
                .unwrap()
        );
    }

    #[test]
    fn symbolic_link_cannot_leave_scope() {
        let directory = tempfile::tempdir().unwrap();
        let root = Location::parse(
            directory.path().to_str().unwrap(),
            &StorageOptions::default(),
        )
        .unwrap();
        let scope = create_scope(&root, AccessMode::Read);
        for (link, target) in [
            ("inside", "a"),
            ("file", "../in2/c"),
            ("directory", "../in2"),
        ] {
            std::os::unix::fs::symlink(target, directory.path().join("in").join(link)).unwrap();
        }
        assert_eq!(list_names(&scope), ["a", "inside"]);
        for path in ["in/file", "in/directory/c", "in/../in2/c"] {
            let listed = root.join(path).stat().unwrap().unwrap();
            assert!(is_denied(scope.open(&listed)), "{path}");
            assert!(
                is_denied(scope.open(&FileMeta::new_immutable(&listed.url, listed.size))),
                "{path}"
            );
        }
    }
}
