//! Lists, copies and removes files, with the same authorization as a load.

use std::collections::BTreeSet;
use std::sync::Mutex;

use silt_catalog::{AccessMode, StatementCredential};
use silt_storage::{Location, PutMode, prefetch_sequentially};
use silt_types::parallel::lock;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use crate::{Session, StatementResult, row};

const CHUNK_BYTES: usize = 8 << 20;

/// A file or subdirectory that is directly in a directory.
pub struct DirectoryEntry {
    pub name: String,
    /// `None` for a directory.
    pub file: Option<FileMeta>,
}

impl Session {
    /// Authorizes access to `path` without an explicit credential, and returns its location.
    pub fn authorize_location(&self, path: &str, access_mode: AccessMode) -> Result<Location> {
        Ok(self
            .authorize_path(path, access_mode, &StatementCredential::default())?
            .location)
    }

    /// Returns the entries of the directory `path` sorted by name, or the file itself if `path` is a file.
    pub fn list_directory(
        &self,
        path: &str,
        credential: &StatementCredential,
    ) -> Result<Vec<DirectoryEntry>> {
        let location = self
            .authorize_path(path, AccessMode::Read, credential)?
            .location;
        let subdirectories = Mutex::new(BTreeSet::new());
        let files = match location.stat_unless_directory()? {
            Some(file) => vec![file],
            None => {
                let listing =
                    location
                        .store()
                        .list_recursive(location.url(), &|relative_path: &str| {
                            lock(&subdirectories).insert(
                                relative_path
                                    .split('/')
                                    .next()
                                    .unwrap_or(relative_path)
                                    .to_owned(),
                            );
                            false
                        })?;
                listing.ok_or_else(|| create_not_found_error(path))?
            }
        };
        let mut entries: Vec<_> = files
            .into_iter()
            .map(|file| DirectoryEntry {
                name: file.name().to_owned(),
                file: Some(file),
            })
            .collect();
        entries.extend(lock(&subdirectories).iter().map(|name| DirectoryEntry {
            name: name.clone(),
            file: None,
        }));
        entries.sort_by(|left, right| left.name.cmp(&right.name));
        Ok(entries)
    }

    /// Executes the LIST statement.
    pub fn execute_list(
        &self,
        path: &str,
        credential: &StatementCredential,
        limit: Option<u64>,
    ) -> Result<StatementResult> {
        let entries = self.list_directory(path, credential)?;
        let directory = path.trim_end_matches('/');
        let is_file = self
            .authorize_path(path, AccessMode::Read, credential)?
            .location
            .stat_unless_directory()?
            .is_some();
        let mut rows = Vec::new();
        for DirectoryEntry { name, file } in
            entries.into_iter().take(limit.unwrap_or(u64::MAX) as usize)
        {
            rows.push(match file {
                Some(file) => {
                    let file_path = if is_file {
                        path.to_owned()
                    } else {
                        format!("{directory}/{name}")
                    };
                    row![file_path, name, file.size, file.modified / 1000]
                }
                None => row![format!("{directory}/{name}/"), name + "/", 0_u64, 0_u64],
            });
        }
        StatementResult::from_rows(
            "path STRING, name STRING, size BIGINT, modification_time BIGINT",
            rows,
        )
    }

    /// Copies a file to a file or into a directory, or a directory's files into a directory. Returns the file count.
    pub fn copy_files(
        &self,
        source_path: &str,
        destination_path: &str,
        is_recursive: bool,
    ) -> Result<u64> {
        let source = self.authorize_location(source_path, AccessMode::Read)?;
        let destination = self.authorize_location(destination_path, AccessMode::Write)?;
        let files = list_files(&source, source_path, is_recursive)?;
        let is_into_directory =
            destination_path.ends_with('/') || is_existing_directory(&destination)?;
        for file in &files {
            let target = if is_into_directory || file.url != *source.url() {
                destination.join(file.get_relative_path(source.url()))
            } else {
                destination.clone()
            };
            let reader = prefetch_sequentially(source.store().open(file)?, 0..file.size);
            let mut offset = 0;
            Self::write_file(&target, true, &mut || {
                reader.release(0..offset);
                self.progress.cancellation.check_cancelled()?;
                let chunk = reader.read_vec(offset, CHUNK_BYTES)?;
                offset += chunk.len() as u64;
                Ok(chunk)
            })?;
        }
        Ok(files.len() as u64)
    }

    /// Writes the chunks of `read_chunk`, up to the first empty one, so that no load can list a partial file.
    ///
    /// Returns `false` if the file exists and `overwrite` is `false`.
    pub fn write_file(
        file: &Location,
        overwrite: bool,
        read_chunk: &mut dyn FnMut() -> Result<Vec<u8>>,
    ) -> Result<bool> {
        let mut buffer = Vec::new();
        while buffer.len() <= CHUNK_BYTES {
            let chunk = read_chunk()?;
            if chunk.is_empty() {
                return file.put(
                    buffer,
                    if overwrite {
                        PutMode::Overwrite
                    } else {
                        PutMode::Create
                    },
                );
            }
            buffer.extend(chunk);
        }
        if !overwrite && file.stat()?.is_some() {
            return Ok(false);
        }
        // An object becomes visible when its upload completes. A local file is written under a hidden name and renamed.
        let temporary_file = match file.parent() {
            Some(directory) if !file.is_remote() => Some(directory.join(&format!(
                ".{}-{}.tmp",
                std::process::id(),
                silt_table::now_micros()
            ))),
            _ => None,
        };
        let mut upload = temporary_file.as_ref().unwrap_or(file).create()?;
        while !buffer.is_empty() {
            upload.write(&[&buffer])?;
            buffer = read_chunk()?;
        }
        upload.finish()?;
        let Some(temporary_file) = temporary_file else {
            return Ok(true);
        };
        if overwrite {
            file.delete()?;
        }
        let is_renamed = file.store().rename(temporary_file.url(), file.url())?;
        temporary_file.delete()?;
        Ok(is_renamed)
    }

    /// Returns the number of removed files. Files that are reached through a symbolic link are not removed.
    pub fn remove_files(&self, path: &str, is_recursive: bool) -> Result<u64> {
        let location = self.authorize_location(path, AccessMode::Write)?;
        let mut files = list_files(&location, path, is_recursive)?;
        files.retain(|file| file.unresolved_url.is_none());
        for file in &files {
            location.store().delete(&file.url)?;
        }
        Ok(files.len() as u64)
    }
}

/// Returns the file at `location`, or with `is_recursive` the files below it. `path` is used in errors.
fn list_files(location: &Location, path: &str, is_recursive: bool) -> Result<Vec<FileMeta>> {
    if let Some(file) = location.stat_unless_directory()? {
        return Ok(vec![file]);
    }
    let files = location
        .store()
        .list_recursive(location.url(), &|_| is_recursive)?
        .ok_or_else(|| create_not_found_error(path))?;
    if !is_recursive {
        return Err(Error::new(
            ErrorClass::InvalidPath,
            "the path is a directory, not a file",
        )
        .with_file(path)
        .with_hint("a directory needs the recursive option, -r"));
    }
    Ok(files)
}

/// On an object store, a directory exists only if it directly contains an object.
fn is_existing_directory(location: &Location) -> Result<bool> {
    let files = location
        .store()
        .list_recursive(location.url(), &|_| false)?;
    Ok(files.is_some_and(|files| !location.is_remote() || !files.is_empty()))
}

fn create_not_found_error(path: &str) -> Error {
    Error::new(ErrorClass::PathNotFound, "no such file or directory").with_file(path)
}
