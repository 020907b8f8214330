//! Lists the files of a source.

use std::collections::BTreeSet;
use std::sync::Mutex;

use silt_storage::{DirectoryFilter, Location};
use silt_types::parallel::{self, lock};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use super::filter::{DiscoveryStatus, FileFilter};
use crate::context::ResolvedLoad;
use crate::metrics::LoadMetrics;

/// How long after its creation an empty object may be a copy in progress.
const MAX_COPY_DURATION_MICROS: i64 = 3_600_000_000;
const DELTA_LOG_DIRECTORY: &str = "_delta_log";

/// Splits a source path into the directory before its first wildcard, and the glob that follows.
pub fn split_glob(source: &str) -> (&str, Option<&str>) {
    let Some(wildcard_offset) = source.find(['*', '?', '[', '{']) else {
        return (source, None);
    };
    match source[..wildcard_offset].rfind('/') {
        Some(slash_offset) => (
            &source[..=slash_offset],
            Some(source[slash_offset + 1..].trim_end_matches('/')),
        ),
        None => (".", Some(source.trim_end_matches('/'))),
    }
}

pub(crate) struct FileLister<'a> {
    /// The directory that paths are relative to.
    pub root: Location,
    /// The source, if it is a single file.
    single_file: Option<FileMeta>,
    /// The `FILES` list.
    file_names: Option<&'a [String]>,
    filter: FileFilter<'a>,
}

impl<'a> FileLister<'a> {
    /// Determines whether the source is a file, a directory or a glob.
    pub fn resolve_source(load: &ResolvedLoad<'a>, table_root: Option<&Location>) -> Result<Self> {
        let mut root = load.spec.source.clone();
        let mut source_glob = load.spec.source_glob.as_deref();
        // A name such as `[draft].csv` is not a glob if the path exists.
        if let Some(path) = source_glob
            && !path.split('/').any(|segment| segment == "..")
            && let literal = root.join(path)
            && (literal.stat()?.is_some() || is_local_directory(&literal)?)
        {
            root = literal;
            source_glob = None;
        }
        let single_file = if source_glob.is_none() {
            root.stat_unless_directory()?
        } else {
            None
        };
        if single_file.is_some() {
            root = root.parent().unwrap_or(root);
        }
        Self::new(load, table_root, root, source_glob, single_file)
    }

    /// Resolves the source and returns the result of [`list_files`](Self::list_files).
    pub fn discover_files(
        load: &ResolvedLoad<'a>,
        table_root: Option<&Location>,
        metrics: &mut LoadMetrics,
    ) -> Result<(Self, Vec<FileMeta>)> {
        let spec = load.spec;
        if !spec.source.is_remote() {
            let lister = Self::resolve_source(load, table_root)?;
            let files = lister.list_files(metrics)?;
            return Ok((lister, files));
        }
        // The source is usually a directory, so it is listed while the store is asked whether it is a file.
        let mut directory_metrics = LoadMetrics::default();
        let (lister, directory_files) = parallel::join(
            true,
            || Self::resolve_source(load, table_root),
            || {
                Self::new(
                    load,
                    table_root,
                    spec.source.clone(),
                    spec.source_glob.as_deref(),
                    None,
                )?
                .list_files(&mut directory_metrics)
            },
        );
        let lister = lister?;
        let files = if lister.single_file.is_some() {
            lister.list_files(metrics)?
        } else {
            metrics.merge_metrics(directory_metrics);
            directory_files?
        };
        Ok((lister, files))
    }

    fn new(
        load: &ResolvedLoad<'a>,
        table_root: Option<&Location>,
        root: Location,
        source_glob: Option<&str>,
        single_file: Option<FileMeta>,
    ) -> Result<Self> {
        if let Some(table_root) = table_root
            && table_root.url().contains_url(root.url())
        {
            let message = format!("the source is inside the table directory ({table_root})");
            return Err(Error::new(ErrorClass::InvalidPath, message).with_file(&root.to_string()));
        }
        let filter = FileFilter::new(load, table_root, &root, source_glob, single_file.as_ref())?;
        Ok(Self {
            root,
            single_file,
            file_names: load.spec.files.as_deref(),
            filter,
        })
    }

    /// Returns why `file` is skipped regardless of the ledger, or `None` if it is not.
    pub fn get_skip_reason(&self, file: &FileMeta) -> Option<DiscoveryStatus> {
        self.filter.get_skip_reason(file)
    }

    /// Returns the files that pass the filters, sorted by URL.
    pub fn list_files(&self, metrics: &mut LoadMetrics) -> Result<Vec<FileMeta>> {
        let skipped_directories = Mutex::new(BTreeSet::new());
        let mut files = self.list_recursive(&|directory| {
            let skip_reason = self.filter.get_directory_skip_reason(directory);
            if skip_reason == Some(DiscoveryStatus::Subdirectory)
                || directory == DELTA_LOG_DIRECTORY
            {
                lock(&skipped_directories).insert(directory.to_owned());
            }
            skip_reason.is_none()
        })?;
        let skipped_directories = lock(&skipped_directories);
        if skipped_directories.contains(DELTA_LOG_DIRECTORY) {
            let message = "the source is a Delta table, whose data files also contain deleted rows";
            return Err(Error::new(ErrorClass::FormatNotSupported, message)
                .with_file(&self.root.to_string())
                .with_hint("copy its rows with INSERT INTO … SELECT * FROM delta.`path`"));
        }
        let directory_names = skipped_directories.iter().map(String::as_str);
        if self.filter.has_glob() {
            metrics.add_file_warning(
                "skipped subdirectories that the pattern does not match",
                directory_names,
            );
            files.retain(|file| self.filter.get_skip_reason(file).is_none());
        } else {
            let message = "skipped subdirectories ('recursiveFileLookup' = 'true' includes them)";
            metrics.add_file_warning(message, directory_names);
            // The listing has already tested the directories.
            files.retain(|file| self.filter.get_metadata_skip_reason(file).is_none());
        }
        Ok(files)
    }

    /// Returns every file below the source, including hidden ones, except those that the load writes.
    pub fn list_unfiltered_files(&self) -> Result<Vec<FileMeta>> {
        self.list_recursive(&|directory| !self.filter.is_output_directory(directory))
    }

    fn list_recursive(&self, directory_filter: DirectoryFilter) -> Result<Vec<FileMeta>> {
        let store = self.root.store();
        if let Some(names) = self.file_names {
            let thread_count = store.concurrency().min(16);
            let mut files = parallel::map(thread_count, names.iter().collect(), |name| {
                self.stat_named_file(name)
            })?;
            files.sort_by(|a, b| a.url.cmp(&b.url));
            files.dedup_by(|a, b| a.url == b.url);
            return Ok(files);
        }
        if let Some(file) = &self.single_file {
            return Ok(vec![file.clone()]);
        }
        store
            .list_recursive(self.root.url(), directory_filter)?
            .ok_or_else(|| create_not_found_error(&self.root))
    }

    fn stat_named_file(&self, name: &str) -> Result<FileMeta> {
        let url = Location::canonicalize(&format!(
            "{}/{}",
            self.root.url(),
            name.trim_start_matches('/')
        ))?;
        if !url.is_same_bucket(self.root.url()) {
            return Err(create_not_found_error(name));
        }
        let file = Location::new(self.root.store().clone(), url);
        file.stat()?.ok_or_else(|| create_not_found_error(&file))
    }

    /// Returns the files at `urls` that exist and pass the filters, sorted by URL.
    pub fn stat_files(
        &self,
        urls: BTreeSet<FileUrl>,
        metrics: &mut LoadMetrics,
    ) -> Result<Vec<FileMeta>> {
        let store = self.root.store();
        let thread_count = store.concurrency().min(32);
        let found_files = parallel::map(
            thread_count,
            urls.into_iter().collect(),
            |url| match store.stat(&url) {
                Err(error) if error.class() == ErrorClass::InvalidPath => Ok(None),
                result => result,
            },
        )?;
        let mut files = Vec::new();
        for file in found_files.into_iter().flatten() {
            match self.filter.get_skip_reason(&file) {
                None => files.push(file),
                // ADLS sends an event when a copy starts, and none when it ends.
                Some(DiscoveryStatus::Empty)
                    if self.root.is_remote()
                        && silt_types::clock::now_micros() - file.modified
                            < MAX_COPY_DURATION_MICROS =>
                {
                    metrics.deferred_urls.push(file.url);
                }
                Some(_) => {}
            }
        }
        Ok(files)
    }
}

fn is_local_directory(location: &Location) -> Result<bool> {
    Ok(!location.is_remote()
        && location
            .store()
            .list_recursive(location.url(), &|_| false)?
            .is_some())
}

fn create_not_found_error(path: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::PathNotFound, "no such file or directory").with_file(&path.to_string())
}
