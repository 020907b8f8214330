//! Decides from a file's path and metadata whether a load considers it. It does no I/O.

use globset::GlobMatcher;
use silt_storage::Location;
use silt_types::glob::compile_glob;
use silt_types::text::{ParseOptions, Syntax, Zone};
use silt_types::{FileMeta, FileUrl, Result};

use crate::context::ResolvedLoad;
use crate::spec::LoadSpec;

/// The suffixes that upload tools give to incomplete files.
const TEMPORARY_SUFFIXES: [&str; 4] = [".tmp", ".part", ".crdownload", "._COPYING_"];

/// Why a file is loaded or skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiscoveryStatus {
    /// The ledger does not have the file, or has it as failed.
    New,
    /// The file is loaded and unchanged.
    Loaded,
    /// The file changed after it was loaded.
    Modified,
    /// The name of the file, or of one of its directories, is hidden or temporary.
    Hidden,
    /// A glob or a modification time excludes the file.
    Filtered,
    /// The file is in a subdirectory that is not listed.
    Subdirectory,
    /// The file has 0 bytes.
    Empty,
    /// A process has the file open for writing.
    BeingWritten,
}

impl DiscoveryStatus {
    /// Returns the value in the `reason` column of EXPLAIN.
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Loaded => "loaded",
            Self::Modified => "modified",
            Self::Hidden => "hidden",
            Self::Filtered => "filtered",
            Self::Subdirectory => "subfolder",
            Self::Empty => "empty",
            Self::BeingWritten => "being_written",
        }
    }
}

/// A glob that a path, or one of its parent directories, must match.
struct PathGlob {
    matcher: GlobMatcher,
    /// The maximum number of `/` in a matching path.
    max_depth: usize,
}

pub(super) struct FileFilter<'a> {
    spec: &'a LoadSpec,
    root_url: FileUrl,
    is_recursive: bool,
    /// The URL of the source, if it is a single file.
    single_file_url: Option<FileUrl>,
    path_glob: Option<PathGlob>,
    /// The directories that the load writes to.
    output_directory_urls: Vec<FileUrl>,
    modified_after_micros: i64,
    modified_before_micros: i64,
}

impl<'a> FileFilter<'a> {
    pub fn new(
        load: &ResolvedLoad<'a>,
        table_root: Option<&Location>,
        root: &Location,
        source_glob: Option<&str>,
        single_file: Option<&FileMeta>,
    ) -> Result<Self> {
        let spec = load.spec;
        let options = &spec.options;
        let zone = options
            .get_reader_option("timeZone")
            .and_then(Zone::parse)
            .unwrap_or(spec.zone);
        let parse_options = ParseOptions {
            zone,
            ..ParseOptions::default()
        };
        let parse_time = |value: &Option<String>| {
            parse_options
                .parse_timestamp(value.as_ref()?, Syntax::String)
                .ok()
        };
        let output_directories = table_root.into_iter().chain(&spec.bad_records);
        Ok(Self {
            spec,
            root_url: root.url().to_owned(),
            is_recursive: load.policy.is_recursive,
            single_file_url: single_file.map(|file| file.url.clone()),
            path_glob: compile_path_glob(source_glob, spec.pattern.as_deref())?,
            output_directory_urls: output_directories
                .map(|directory| directory.url().to_owned())
                .collect(),
            modified_after_micros: parse_time(&options.modified_after).unwrap_or(i64::MIN),
            modified_before_micros: parse_time(&options.modified_before).unwrap_or(i64::MAX),
        })
    }

    pub fn has_glob(&self) -> bool {
        self.path_glob.is_some()
    }

    /// Returns `true` if `relative_path` is one of the load's output directories.
    pub fn is_output_directory(&self, relative_path: &str) -> bool {
        self.output_directory_urls
            .contains(&self.root_url.join(relative_path))
    }

    /// Returns why `file` is skipped regardless of the ledger, or `None` if it is not.
    pub fn get_skip_reason(&self, file: &FileMeta) -> Option<DiscoveryStatus> {
        let path_reason = match &self.single_file_url {
            Some(url) if *url != file.url => Some(DiscoveryStatus::Filtered),
            _ if self.spec.files.is_some() => None,
            _ => self.get_path_skip_reason(file.get_relative_path(&self.root_url), PathType::File),
        };
        path_reason.or_else(|| self.get_metadata_skip_reason(file))
    }

    /// Returns the reason to skip the directory at `relative_path`, if there is one.
    pub fn get_directory_skip_reason(&self, relative_path: &str) -> Option<DiscoveryStatus> {
        self.get_path_skip_reason(relative_path, PathType::Directory)
    }

    /// Tests the name, modification time and size of `file`, but not its directories.
    pub fn get_metadata_skip_reason(&self, file: &FileMeta) -> Option<DiscoveryStatus> {
        let name = file.name();
        // A file that the statement names is never hidden.
        let is_named = self.single_file_url.is_some() || self.spec.files.is_some();
        if !is_named
            && (self.is_hidden(name, PathType::File)
                || TEMPORARY_SUFFIXES
                    .iter()
                    .any(|suffix| name.ends_with(suffix)))
        {
            return Some(DiscoveryStatus::Hidden);
        }
        let matches_name = self
            .spec
            .options
            .path_glob_filter
            .as_ref()
            .is_none_or(|filter| filter.is_match(name));
        if !matches_name
            || file.modified <= self.modified_after_micros
            || file.modified >= self.modified_before_micros
        {
            return Some(DiscoveryStatus::Filtered);
        }
        (file.size == 0).then_some(DiscoveryStatus::Empty)
    }

    fn is_hidden(&self, name: &str, path_type: PathType) -> bool {
        if let Some(regex) = &self.spec.options.ignored_path_segment_regex {
            return regex.is_match(name);
        }
        name.starts_with('.')
            || (name.starts_with('_') && !(path_type == PathType::Directory && name.contains('=')))
    }

    /// Tests the directories in `path`, and the glob.
    fn get_path_skip_reason(&self, path: &str, path_type: PathType) -> Option<DiscoveryStatus> {
        let directory = match path_type {
            PathType::Directory => path,
            PathType::File => path.rsplit_once('/').map_or("", |(directory, _)| directory),
        };
        let url = self.root_url.join(path);
        if directory
            .split('/')
            .any(|name| !name.is_empty() && self.is_hidden(name, PathType::Directory))
            || self
                .output_directory_urls
                .iter()
                .any(|output_url| output_url.contains_url(&url))
        {
            return Some(DiscoveryStatus::Hidden);
        }
        let mut unmatched_directory = directory;
        if let Some(glob) = &self.path_glob {
            let prefix_lengths = path
                .match_indices('/')
                .map(|(offset, _)| offset)
                .chain([path.len()]);
            match prefix_lengths
                .rev()
                .find(|&length| glob.matcher.is_match(&path[..length]))
            {
                Some(length) => {
                    unmatched_directory = directory.get(length + 1..).unwrap_or_default()
                }
                None if path_type == PathType::File => return Some(DiscoveryStatus::Filtered),
                None if path.matches('/').count() < glob.max_depth => return None,
                None => return Some(DiscoveryStatus::Subdirectory),
            }
        }
        // Partition directories are listed even without recursion.
        let is_excluded = !self.is_recursive
            && unmatched_directory
                .split('/')
                .any(|name| !name.is_empty() && !name.contains('='));
        is_excluded.then_some(DiscoveryStatus::Subdirectory)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum PathType {
    File,
    Directory,
}

/// Joins the glob in the source path and the `PATTERN` glob.
fn compile_path_glob(source_glob: Option<&str>, pattern: Option<&str>) -> Result<Option<PathGlob>> {
    let pattern = pattern.map(|pattern| pattern.trim_start_matches("./").trim_matches('/'));
    let parts: Vec<_> = source_glob.into_iter().chain(pattern).collect();
    if parts.is_empty() {
        return Ok(None);
    }
    let joined = parts.join("/");
    let max_depth = if joined.contains("**") {
        usize::MAX
    } else {
        joined.matches('/').count()
    };
    Ok(Some(PathGlob {
        matcher: compile_glob(&joined)?,
        max_depth,
    }))
}
