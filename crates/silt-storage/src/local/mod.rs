//! The local file system. A write is complete only after fsync.

mod listing;
mod new_file;

use std::collections::HashSet;
use std::fs::{self, DirEntry, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use crate::{DirectoryFilter, FileSystem, PutMode, Upload};
use new_file::NewFile;

const OWNER_WRITE_PERMISSION: u32 = 0o200;

/// The file system of `file://` URLs.
pub struct LocalFileSystem;

/// Returns the path of a canonical `file://` URL.
pub fn url_to_path(url: &FileUrl) -> &Path {
    Path::new(
        url.local_path()
            .filter(|path| !path.is_empty())
            .unwrap_or("/"),
    )
}

/// Returns the URL of the absolute `path`, or an error if it is not UTF-8.
pub fn path_to_url(path: &Path) -> Result<FileUrl> {
    let path = path.to_str().ok_or_else(|| create_non_utf8_error(path))?;
    Ok(FileUrl::from_local_path(path))
}

/// Returns the canonical URL of `path`, with `..` and symbolic links to directories resolved.
///
/// A link to a file keeps its own name, as it does in a listing.
pub fn canonicalize_path(path: &str) -> Result<FileUrl> {
    let path = std::path::absolute(path).map_err(map_io_error("resolve", Path::new(path)))?;
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if resolved.is_symlink() && resolved.is_dir() {
            resolved = resolved
                .canonicalize()
                .map_err(map_io_error("resolve", &path))?;
        }
    }
    path_to_url(&resolved)
}

fn create_non_utf8_error(path: &Path) -> Error {
    Error::new(ErrorClass::InvalidPath, "the name is not UTF-8")
        .with_file(&path.to_string_lossy())
        .with_hint("rename the file")
}

/// Returns a function that converts an I/O error into "cannot `action`" at `path`.
fn map_io_error(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| {
        let class = if cause.kind() == ErrorKind::NotFound {
            ErrorClass::PathNotFound
        } else {
            ErrorClass::Io
        };
        Error::new(class, format!("cannot {action}: {cause}")).with_file(&path.to_string_lossy())
    }
}

fn ignore_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some),
    }
}

fn get_modified_micros(metadata: &fs::Metadata) -> i64 {
    metadata
        .mtime()
        .saturating_mul(1_000_000)
        .saturating_add(metadata.mtime_nsec() / 1000)
}

fn create_file_meta(url: FileUrl, metadata: &fs::Metadata) -> FileMeta {
    FileMeta {
        url,
        size: metadata.len(),
        modified: get_modified_micros(metadata),
        etag: None,
        unresolved_url: None,
    }
}

fn get_parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn fsync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

fn create_directory_durably(directory: &Path) -> io::Result<()> {
    if !directory.is_dir() {
        create_directory_durably(get_parent(directory))?;
        fs::create_dir_all(directory)?;
        fsync_directory(get_parent(directory))?;
    }
    Ok(())
}

/// Creates the hard link `to`. Returns `false` if `to` exists.
fn link_if_absent(from: &Path, to: &Path) -> io::Result<bool> {
    match fs::hard_link(from, to) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        result => result.map(|()| true),
    }
}

/// Gives the temporary file `staged` its final `path`. Returns `false` if `mode` kept an existing file.
fn publish_file(mut staged: NewFile, path: &Path, mode: PutMode) -> io::Result<bool> {
    staged.sync_all()?;
    let is_published = match mode {
        PutMode::Create => link_if_absent(&staged.path, path)?,
        PutMode::Overwrite => fs::rename(&staged.path, path).map(|()| true)?,
    };
    drop(staged);
    // The loser of a race syncs too: the winner may crash first, and the loser's next write depends on its file.
    fsync_directory(get_parent(path))?;
    Ok(is_published)
}

/// Like [`link_if_absent`], but also creates the directory of `to` and makes the link durable.
fn link_durably(from: &Path, to: &Path) -> io::Result<bool> {
    create_directory_durably(get_parent(to))?;
    let is_linked = link_if_absent(from, to)?;
    fsync_directory(get_parent(to))?;
    Ok(is_linked)
}

/// Returns the entries of `directory`, skipping any that cannot be read.
fn iter_readable_entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten()
}

impl FileSystem for LocalFileSystem {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        let path = url_to_path(url);
        let metadata =
            ignore_not_found(fs::metadata(path)).map_err(map_io_error("look up", path))?;
        Ok(metadata
            .filter(fs::Metadata::is_file)
            .map(|metadata| create_file_meta(url.clone(), &metadata)))
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        let path = url_to_path(directory);
        match ignore_not_found(fs::metadata(path)).map_err(map_io_error("list", path))? {
            Some(metadata) if metadata.is_dir() => listing::list_tree(directory, filter).map(Some),
            _ => Ok(None),
        }
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        let path = url_to_path(directory);
        let mut files = Vec::new();
        for entry in ignore_not_found(fs::read_dir(path))
            .map_err(map_io_error("list", path))?
            .into_iter()
            .flatten()
        {
            let name = entry.map_err(map_io_error("list", path))?.file_name();
            if let Some(name) = name.to_str()
                && name > offset
            {
                files.extend(self.stat(&directory.join(name))?);
            }
        }
        files.sort_unstable_by(|a, b| a.url.cmp(&b.url));
        Ok(files)
    }

    fn open(&self, listed: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        let path = url_to_path(&listed.url);
        match File::open(path) {
            Ok(file) => Ok(Arc::new(OpenFile {
                file,
                size: listed.size,
                modified_micros: listed.modified,
            })),
            // The listing replaced the invalid bytes of the name.
            Err(_) if listed.name().contains(char::REPLACEMENT_CHARACTER) && !path.exists() => {
                Err(create_non_utf8_error(path))
            }
            Err(cause) => Err(map_io_error("open", path)(cause)),
        }
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        let path = url_to_path(url);
        Ok(ignore_not_found(fs::read(path))
            .map_err(map_io_error("read", path))?
            .map(Bytes::from))
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        Ok(Box::new(NewFile::create(url_to_path(url).to_owned())?))
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        let path = url_to_path(url);
        let directory = get_parent(path);
        create_directory_durably(directory)
            .map_err(map_io_error("create the directory", directory))?;
        let mut staged = NewFile::create(directory.join(format!(".{}.tmp", uuid::Uuid::new_v4())))?;
        staged.write(&[&bytes])?;
        publish_file(staged, path, mode).map_err(map_io_error("write", path))
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        let path = url_to_path(url);
        ignore_not_found(fs::remove_file(path)).map_err(map_io_error("remove", path))?;
        Ok(())
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        let source = url_to_path(from);
        let is_linked =
            link_durably(source, url_to_path(to)).map_err(map_io_error("move", source))?;
        if is_linked {
            self.delete(from)?;
        }
        Ok(is_linked)
    }

    fn sync_directory(&self, directory: &FileUrl) -> Result<()> {
        let path = url_to_path(directory);
        fsync_directory(path).map_err(map_io_error("sync", path))
    }

    fn list_files_open_for_write(&self, directory: &FileUrl) -> HashSet<FileUrl> {
        iter_readable_entries(Path::new("/proc"))
            .filter(|entry| entry.file_name().as_encoded_bytes()[0].is_ascii_digit())
            .flat_map(|process| iter_readable_entries(&process.path().join("fd")))
            // The permissions of a descriptor's link reflect the mode in which the file was opened.
            .filter(|link| {
                link.metadata()
                    .is_ok_and(|metadata| metadata.mode() & OWNER_WRITE_PERMISSION != 0)
            })
            .filter_map(|link| fs::read_link(link.path()).ok())
            .filter(|path| path.starts_with(url_to_path(directory)))
            .filter_map(|path| path_to_url(&path).ok())
            .collect()
    }
}

/// An open file, with the size and modification time that its listing had.
struct OpenFile {
    file: File,
    size: u64,
    modified_micros: i64,
}

impl RandomAccessFile for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.file
            .read_exact_at(buffer, offset)
            .map_err(|cause| Error::new(ErrorClass::Io, format!("cannot read: {cause}")))
    }

    fn has_changed(&self) -> bool {
        let metadata = self.file.metadata();
        metadata.is_ok_and(|current| {
            current.len() != self.size || get_modified_micros(&current) != self.modified_micros
        })
    }
}
