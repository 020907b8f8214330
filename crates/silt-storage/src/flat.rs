//! Helpers for object stores, whose namespace is flat: a directory is only a prefix of keys.

use std::collections::HashMap;

use silt_types::{Error, ErrorClass, FileMeta};

use crate::DirectoryFilter;

/// Removes the files below a subdirectory of `directory` that `filter` rejects. Calls `filter` once for each.
pub fn apply_directory_filter(directory: &str, files: &mut Vec<FileMeta>, filter: DirectoryFilter) {
    let mut results: HashMap<String, bool> = HashMap::new();
    files.retain(|file| {
        let path = file.get_relative_path(directory);
        let mut ancestors = path.match_indices('/').map(|(end, _)| &path[..end]);
        ancestors.all(|ancestor| match results.get(ancestor) {
            Some(&is_included) => is_included,
            None => *results
                .entry(ancestor.to_owned())
                .or_insert(filter(ancestor)),
        })
    });
}

/// Returns the error for a file whose current version is not the listed one.
pub fn create_replaced_error(url: &str) -> Error {
    Error::new(
        ErrorClass::PathNotFound,
        "the file was replaced after it was listed",
    )
    .with_file(url)
}
