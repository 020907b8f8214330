//! Parallel recursive listing of a local directory.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::mem::take;

use silt_types::{FileMeta, FileUrl, Result, parallel};

use super::{create_file_meta, ignore_not_found, map_io_error, path_to_url, url_to_path};
use crate::DirectoryFilter;

/// The `stat` calls for a directory with more entries than this are divided among threads.
const ENTRIES_PER_THREAD: usize = 2048;

struct Directory {
    url: FileUrl,
    /// The path from the root by which the directory was reached.
    relative_path: String,
    /// Whether `relative_path` passes through a symbolic link.
    is_linked: bool,
}

impl Directory {
    fn format_child_path(&self, name: &str) -> String {
        if self.relative_path.is_empty() {
            name.to_owned()
        } else {
            format!("{}/{name}", self.relative_path)
        }
    }
}

#[derive(Default)]
struct Children {
    files: Vec<FileMeta>,
    directories: Vec<Directory>,
}

/// Returns the files below `root`, sorted by URL.
///
/// The traversal is breadth-first, with linked directories last, so that a file with two paths is listed once,
/// under the one without links.
pub fn list_tree(root: &FileUrl, filter: DirectoryFilter) -> Result<Vec<FileMeta>> {
    let mut level = vec![Directory {
        url: root.clone(),
        relative_path: String::new(),
        is_linked: false,
    }];
    let mut linked: Vec<Directory> = Vec::new();
    let mut visited = HashSet::new();
    let mut sorted_runs = Vec::new();
    while !level.is_empty() || !linked.is_empty() {
        if level.is_empty() {
            linked.sort_by(|a, b| a.relative_path.cmp(&b.relative_path));
            level = take(&mut linked);
        }
        level.retain(|directory| visited.insert(directory.url.clone()));
        // A level with several directories already uses several threads.
        let chunk_size = if level.len() == 1 {
            ENTRIES_PER_THREAD
        } else {
            usize::MAX
        };
        let list = |directory| list_directory(root, &directory, filter, chunk_size);
        for children in parallel::map(parallel::get_thread_count(), take(&mut level), list)? {
            if !children.files.is_empty() {
                sorted_runs.push(children.files);
            }
            for directory in children.directories {
                if directory.is_linked {
                    linked.push(directory);
                } else {
                    level.push(directory);
                }
            }
        }
    }
    // Ordering the runs by their first file leaves the final sort almost nothing to move.
    sorted_runs.sort_unstable_by(|a, b| a[0].url.cmp(&b[0].url));
    let mut files = Vec::with_capacity(sorted_runs.iter().map(Vec::len).sum());
    for run in sorted_runs {
        files.extend(run);
    }
    files.sort_by(|a, b| a.url.cmp(&b.url));
    Ok(files)
}

fn list_directory(
    root: &FileUrl,
    directory: &Directory,
    filter: DirectoryFilter,
    chunk_size: usize,
) -> Result<Children> {
    let path = url_to_path(&directory.url);
    let entries = ignore_not_found(fs::read_dir(path)).map_err(map_io_error("list", path))?;
    let entries: Vec<_> = entries
        .into_iter()
        .flatten()
        .collect::<Result<_, _>>()
        .map_err(map_io_error("list", path))?;
    let chunks = entries.chunks(chunk_size).collect();
    let mut children = Children::default();
    for chunk in parallel::map(parallel::get_thread_count(), chunks, |chunk| {
        stat_entries(root, directory, chunk, filter)
    })? {
        children.files.extend(chunk.files);
        children.directories.extend(chunk.directories);
    }
    let prefix_length = directory.url.len();
    children.files.sort_unstable_by(|a, b| {
        a.url.as_bytes()[prefix_length..].cmp(&b.url.as_bytes()[prefix_length..])
    });
    Ok(children)
}

fn stat_entries(
    root: &FileUrl,
    parent: &Directory,
    entries: &[DirEntry],
    filter: DirectoryFilter,
) -> Result<Children> {
    let mut children = Children {
        files: Vec::with_capacity(entries.len()),
        directories: Vec::new(),
    };
    for entry in entries {
        let name = entry.file_name();
        // A file whose name is not UTF-8 fails only when it is opened, so that it does not block the others.
        let name = &*name.to_string_lossy();
        let is_link = entry
            .file_type()
            .is_ok_and(|file_type| file_type.is_symlink());
        let metadata = if is_link {
            Ok(fs::metadata(entry.path()).ok())
        } else {
            ignore_not_found(entry.metadata())
        };
        let Some(metadata) =
            metadata.map_err(|cause| map_io_error("look up", &entry.path())(cause))?
        else {
            continue;
        };
        let mut url = parent.url.join(name);
        if metadata.is_file() {
            let mut file = create_file_meta(url, &metadata);
            if parent.is_linked {
                file.unresolved_url =
                    Some(format!("{root}/{}", parent.format_child_path(name)).into());
            }
            children.files.push(file);
            continue;
        }
        let relative_path = parent.format_child_path(name);
        if !metadata.is_dir() || !filter(&relative_path) {
            continue;
        }
        let path = entry.path();
        if is_link || path.to_str().is_none() {
            url = path_to_url(
                &path
                    .canonicalize()
                    .map_err(map_io_error("resolve", &path))?,
            )?;
        }
        // A link to an ancestor of the root would add all of the root's siblings.
        if !url.contains_url(root) {
            children.directories.push(Directory {
                url,
                relative_path,
                is_linked: parent.is_linked || is_link,
            });
        }
    }
    Ok(children)
}
