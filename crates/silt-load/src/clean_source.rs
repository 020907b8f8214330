//! `cleanSource`: deletes or moves source files whose rows are committed.

use std::time::Duration;

use silt_storage::Location;
use silt_table::DeltaTable;
use silt_table::ledger::Status;
use silt_types::{FileMeta, Result, parallel};

use crate::metrics::LoadMetrics;
use crate::options::CleanSource;
use crate::spec::LoadSpec;

const DEFAULT_RETENTION: Duration = Duration::from_secs(30 * 86_400);

enum CleanOutcome {
    Removed,
    /// The file no longer exists, or it is not the version that was loaded.
    Skipped,
    DestinationExists,
}

/// Removes each of `files` that was loaded before the retention period and has not changed since.
pub(crate) fn clean_loaded_files(
    spec: &LoadSpec,
    table: &DeltaTable,
    source_root: &Location,
    mut files: Vec<FileMeta>,
    metrics: &mut LoadMetrics,
) -> Result<()> {
    files.sort_by(|a, b| a.url.cmp(&b.url));
    let retention = spec.options.clean_retention.unwrap_or(DEFAULT_RETENTION);
    let cutoff_micros = table.clock().now_micros() - retention.as_micros() as i64;
    // The target of a symbolic link is not part of the source, so it is never removed.
    let urls: Vec<_> = files
        .iter()
        .filter(|file| file.unresolved_url.is_none())
        .map(|file| file.url.as_str())
        .collect();
    let mut entries = table.get_ledger()?.get_entries(&urls)?;
    entries.retain(|entry| entry.status == Status::Loaded && entry.recorded_at <= cutoff_micros);
    if entries.is_empty() {
        return Ok(());
    }
    let store = source_root.store();
    let open_urls = store.list_files_open_for_write(source_root.url());
    entries.retain(|entry| !open_urls.contains(&entry.file.url));
    let outcomes = parallel::map(
        store.concurrency().min(16),
        entries.iter().collect(),
        |entry| Ok(clean_file(spec, source_root, &entry.file)),
    )?;
    let mut removed_urls = Vec::new();
    let mut failures = Vec::new();
    for (entry, outcome) in entries.iter().zip(outcomes) {
        let path = entry.file.get_relative_path(source_root.url());
        match outcome {
            Ok(CleanOutcome::Removed) => removed_urls.push(entry.file.url.clone()),
            Ok(CleanOutcome::Skipped) => {}
            Ok(CleanOutcome::DestinationExists) => {
                failures.push(format!("{path} (the destination already exists)"))
            }
            Err(error) => failures.push(format!("{path} ({})", error.message())),
        }
    }
    if !removed_urls.is_empty() {
        store.delete_empty_directories(source_root.url(), &removed_urls);
    }
    metrics.add_file_warning("could not clean", failures.iter().map(String::as_str));
    Ok(())
}

fn clean_file(
    spec: &LoadSpec,
    source_root: &Location,
    loaded_file: &FileMeta,
) -> Result<CleanOutcome> {
    let store = source_root.store();
    if store
        .stat(&loaded_file.url)?
        .is_none_or(|current_file| !current_file.is_same_version(loaded_file))
    {
        return Ok(CleanOutcome::Skipped);
    }
    match &spec.clean_destination {
        Some(directory) if spec.options.clean_source == CleanSource::Move => {
            let destination = directory.join(loaded_file.get_relative_path(source_root.url()));
            if !store.rename(&loaded_file.url, destination.url())? {
                return Ok(CleanOutcome::DestinationExists);
            }
        }
        _ => store.delete(&loaded_file.url)?,
    }
    Ok(CleanOutcome::Removed)
}
