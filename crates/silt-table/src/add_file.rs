//! A data file of a table, and the resolution of its path.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use silt_storage::Location;
use silt_types::{Error, FileUrl, Result};

/// A data file, with the fields of its `add` action.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AddFile {
    /// A percent-encoded URI, usually relative to the table's root.
    pub path: String,
    /// The serialized value of each partition column, by physical name.
    pub partition_values: BTreeMap<String, Option<String>>,
    /// The size in bytes.
    pub size: u64,
    /// Milliseconds since the Unix epoch.
    pub modification_time: i64,
    /// The statistics, as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    /// The rows of the file that are deleted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<DeletionVector>,
    /// The row id of the first row, under row tracking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_row_id: Option<i64>,
    /// The version that first added the file, under row tracking.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_row_commit_version: Option<u64>,
    /// Metadata of other engines, which silt preserves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, Option<String>>>,
    /// The implementation that clustered the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clustering_provider: Option<String>,
}

/// Delta's deletion vector descriptor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i32>,
    pub size_in_bytes: i32,
    pub cardinality: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RowCountStatistics {
    num_records: u64,
}

impl AddFile {
    /// Percent-encodes `relative_path` for the `path` field.
    pub(crate) fn encode_path(relative_path: &str) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
            .remove(b'/')
            .remove(b'-')
            .remove(b'_')
            .remove(b'.')
            .remove(b'=');
        utf8_percent_encode(relative_path, ESCAPED).to_string()
    }

    /// Returns the location of the file in the table at `root`.
    pub fn resolve_location(&self, root: &Location) -> Result<Location> {
        resolve_path(root, &self.path)
    }

    /// Returns the row count of the Parquet file, including deleted rows, or `None` without statistics.
    pub fn stored_row_count(&self) -> Option<u64> {
        let statistics: RowCountStatistics = serde_json::from_str(self.stats.as_deref()?).ok()?;
        Some(statistics.num_records)
    }

    /// Returns the number of rows that are not deleted, or `None` without statistics.
    pub fn live_row_count(&self) -> Option<u64> {
        let deleted_count = self
            .deletion_vector
            .as_ref()
            .map_or(0, |vector| vector.cardinality as u64);
        Some(self.stored_row_count()?.saturating_sub(deleted_count))
    }
}

/// Resolves a path from the log. A path outside `root` is rejected, because only `root` was authorized.
pub(crate) fn resolve_path(root: &Location, path: &str) -> Result<Location> {
    let is_absolute = path.starts_with('/')
        || path
            .split('/')
            .next()
            .is_some_and(|first| first.ends_with(':'));
    let path = percent_decode_str(path).decode_utf8_lossy();
    let url = if is_absolute {
        Location::canonicalize(&path)?
    } else {
        let segments = path
            .split('/')
            .filter(|segment| !matches!(*segment, "" | "."));
        let parts: Vec<_> = [root.url().as_str()].into_iter().chain(segments).collect();
        FileUrl::from_canonical(parts.join("/"))
    };
    if !root.url().contains_url(&url) || url.split('/').any(|segment| segment == "..") {
        let action = "reading data files outside the table's directory, as a shallow clone has,";
        return Err(Error::unsupported(action).with_file(&path));
    }
    Ok(Location::new(root.store().clone(), url))
}

/// Deletes `files`, which no readable version may reference. Errors are ignored, because VACUUM deletes orphans.
pub fn delete_data_files<'a>(root: &Location, files: impl IntoIterator<Item = &'a AddFile>) {
    for file in files {
        if let Ok(location) = file.resolve_location(root) {
            let _ = location.delete();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use silt_storage::memory::MemoryFileSystem;

    use super::*;

    #[test]
    fn only_paths_inside_the_table_are_resolved() {
        let root = Location::new(
            Arc::new(MemoryFileSystem::default()),
            FileUrl::from_canonical("memory://bucket/table"),
        );
        assert_eq!(
            resolve_path(&root, "./p=a%20b//1.parquet").unwrap().url(),
            "memory://bucket/table/p=a b/1.parquet"
        );
        for path in [
            "../other/1.parquet",
            "a/%2E%2E/%2E%2E/1.parquet",
            "/1.parquet",
        ] {
            assert!(resolve_path(&root, path).is_err(), "{path}");
        }
    }
}
