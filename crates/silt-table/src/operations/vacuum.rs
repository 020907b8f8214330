//! VACUUM, which deletes the files in a table's directory that no retained version references.

use std::collections::HashSet;
use std::time::Duration;

use silt_types::clock::subtract_duration;
use silt_types::{FileMeta, FileUrl, Result, parallel};

use crate::add_file::{AddFile, resolve_path};
use crate::delta::{FileReference, Snapshot, is_visible_name, list_table_directory};
use crate::ledger::Ledger;

/// The minimum age of a file that no commit references. A younger one may belong to a running load.
const MIN_ORPHAN_AGE: Duration = Duration::from_hours(7 * 24);
pub(super) const MAX_CONCURRENT_REQUESTS: usize = 16;

/// The URLs that the log references.
#[derive(Default)]
struct ReferencedUrls {
    /// Those that a version within the retention period needs.
    retained: HashSet<FileUrl>,
    /// Those that a commit before the retention period removed, or wrote as change files.
    expired: HashSet<FileUrl>,
}

/// Deletes the files that [`list_expired_files`] returns, and returns them.
pub fn vacuum_table(snapshot: &Snapshot, retention: Option<Duration>) -> Result<Vec<FileMeta>> {
    let files = list_expired_files(snapshot, retention)?;
    let store = snapshot.root().store();
    let urls: Vec<_> = files.iter().map(|file| file.url.clone()).collect();
    parallel::map(
        store.concurrency().min(MAX_CONCURRENT_REQUESTS),
        urls.iter().collect(),
        |url| store.delete(url),
    )?;
    store.delete_empty_directories(snapshot.root().url(), &urls);
    Ok(files)
}

/// Lists the files that VACUUM would delete. `retention` defaults to `delta.deletedFileRetentionDuration`.
pub fn list_expired_files(
    snapshot: &Snapshot,
    retention: Option<Duration>,
) -> Result<Vec<FileMeta>> {
    let metadata = snapshot.get_metadata()?;
    metadata.protocol.validate_writable()?;
    let retention = retention.unwrap_or_else(|| metadata.get_deleted_file_retention());
    let now_micros = snapshot.clock().now_micros();
    let cutoff_micros = subtract_duration(now_micros, retention);
    let orphan_cutoff_micros = cutoff_micros.min(subtract_duration(now_micros, MIN_ORPHAN_AGE));
    let urls = collect_referenced_urls(snapshot, cutoff_micros)?;
    let mut files = list_vacuum_candidates(snapshot)?;
    files.retain(|file| {
        !urls.retained.contains(&file.url)
            && (urls.expired.contains(&file.url) || file.modified < orphan_cutoff_micros)
    });
    Ok(files)
}

fn collect_referenced_urls(snapshot: &Snapshot, cutoff_micros: i64) -> Result<ReferencedUrls> {
    let mut urls = ReferencedUrls::default();
    urls.retained
        .extend(resolve_data_file_urls(snapshot, &snapshot.list_files()?)?);
    urls.retained
        .extend(snapshot.get_ledger()?.list_segment_urls());
    let mut has_ledger_at_cutoff = false;
    let commits = snapshot.read_commits_from(0)?;
    for (commit, summary) in &commits {
        let is_retained = commit.writer_timestamp * 1000 > cutoff_micros;
        let commit_urls = if is_retained {
            &mut urls.retained
        } else {
            &mut urls.expired
        };
        for file in summary.removed_files.iter().chain(&summary.change_files) {
            commit_urls.extend(resolve_urls(snapshot, file)?);
        }
        if let Some(head_number) = summary.ledger_head
            && !has_ledger_at_cutoff
        {
            // A ledger whose head was already deleted cannot be restored, so it retains nothing.
            if let Ok(ledger) = Ledger::open(snapshot.root(), head_number) {
                urls.retained.extend(ledger.list_segment_urls());
            }
            has_ledger_at_cutoff = !is_retained;
        }
    }
    // After log cleanup, only the checkpoint records when a file was removed.
    if commits.last().is_none_or(|(oldest, _)| oldest.version > 0) {
        for tombstone in snapshot.get_kernel_snapshot()?.list_tombstones()? {
            if tombstone.deletion_timestamp.unwrap_or(0) * 1000 > cutoff_micros {
                urls.retained.extend(resolve_urls(snapshot, &tombstone)?);
            }
        }
    }
    Ok(urls)
}

/// Lists the files of the table's directory, except hidden files, links, Iceberg metadata and nested tables.
fn list_vacuum_candidates(snapshot: &Snapshot) -> Result<Vec<FileMeta>> {
    let root = snapshot.root();
    let mut files = list_table_directory(root)?;
    // UniForm stores Iceberg metadata here.
    files.retain(|file| !file.get_relative_path(root.url()).starts_with("metadata/"));
    let nested_table_urls: HashSet<_> = files
        .iter()
        .filter_map(|file| {
            file.url[..file.url.len() - file.name().len()].strip_suffix("_delta_log/")
        })
        .map(str::to_owned)
        .collect();
    files.retain(|file| {
        !nested_table_urls
            .iter()
            .any(|table_url| file.url.starts_with(table_url))
    });
    files.retain(|file| {
        file.unresolved_url.is_none()
            && (is_visible_name(file.name()) || file.name().ends_with(".tmp"))
    });
    Ok(files)
}

/// Returns the URLs of `files` and of their deletion vectors.
pub(super) fn resolve_data_file_urls(
    snapshot: &Snapshot,
    files: &[AddFile],
) -> Result<HashSet<FileUrl>> {
    let mut urls = HashSet::new();
    for file in files {
        urls.extend(resolve_urls(snapshot, &file.into())?);
    }
    Ok(urls)
}

/// Returns the URLs of `file` and of its deletion vector, except those outside the table's directory.
fn resolve_urls(snapshot: &Snapshot, file: &FileReference) -> Result<Vec<FileUrl>> {
    let vector_path = match &file.deletion_vector {
        Some(vector) => snapshot
            .get_kernel_snapshot()?
            .get_deletion_vector_path(vector)?,
        None => None,
    };
    let paths = std::iter::once(&file.path).chain(&vector_path);
    Ok(paths
        .filter_map(|path| Some(resolve_path(snapshot.root(), path).ok()?.url().to_owned()))
        .collect())
}
