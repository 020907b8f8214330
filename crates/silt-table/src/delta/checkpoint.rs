//! Checkpoints, and the cleanup of the log files that they supersede.

use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use silt_storage::{Location, PutMode};
use silt_types::clock::subtract_duration;
use silt_types::{Error, FileMeta, Result};

use super::kernel::CheckpointData;
use super::log_files::{
    LAST_CHECKPOINT_PATH, LOG_DIRECTORY, parse_checkpoint_version, parse_file_version,
};
use super::snapshot::Snapshot;
use crate::metadata::TableFeature;

const DEFAULT_CHECKPOINT_INTERVAL: u64 = 10;
const DEFAULT_LOG_RETENTION_DAYS: u64 = 30;
/// Cleanup lists the whole log, so it runs only after one checkpoint in this many.
const CHECKPOINTS_PER_CLEANUP: u64 = 10;

/// The content of `_last_checkpoint`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LastCheckpoint {
    version: u64,
    /// The number of actions.
    size: usize,
    size_in_bytes: usize,
}

/// Writes a checkpoint of `snapshot` if its `version` is a multiple of `delta.checkpointInterval`.
pub(super) fn write_checkpoint_if_due(snapshot: &Snapshot, version: u64) -> Result<()> {
    let metadata = snapshot.get_metadata()?;
    let interval = metadata
        .get_property("delta.checkpointInterval")
        .and_then(|value| value.parse().ok());
    let interval = interval.unwrap_or(DEFAULT_CHECKPOINT_INTERVAL).max(1);
    if version == 0 || !version.is_multiple_of(interval) {
        return Ok(());
    }
    write_checkpoint(snapshot, version)?;
    // `checkpointProtection` allows cleanup only to writers that validate the protocol of every deleted version.
    let is_cleanup_allowed = !metadata
        .protocol
        .supports_feature(TableFeature::CheckpointProtection)
        && metadata
            .get_property("delta.enableExpiredLogCleanup")
            .is_none_or(|value| value.eq_ignore_ascii_case("true"));
    if is_cleanup_allowed && (version / interval).is_multiple_of(CHECKPOINTS_PER_CLEANUP) {
        let retention = metadata
            .get_duration_property("delta.logRetentionDuration", DEFAULT_LOG_RETENTION_DAYS);
        clean_up_log(
            snapshot.root(),
            subtract_duration(snapshot.clock().now_micros(), retention),
        )?;
    }
    Ok(())
}

fn write_checkpoint(snapshot: &Snapshot, version: u64) -> Result<()> {
    let root = snapshot.root();
    let CheckpointData {
        relative_path,
        mut batches,
    } = snapshot.get_kernel_snapshot()?.read_checkpoint_data()?;
    let first_batch = batches
        .next()
        .ok_or_else(|| Error::internal(format!("checkpoint {version} is empty")))??;
    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), first_batch.schema(), Some(properties))
        .map_err(Error::internal)?;
    let mut action_count = 0;
    for batch in std::iter::once(Ok(first_batch)).chain(batches) {
        let batch = batch?;
        writer.write(&batch).map_err(Error::internal)?;
        action_count += batch.num_rows();
    }
    let bytes = writer.into_inner().map_err(Error::internal)?;
    let last_checkpoint = LastCheckpoint {
        version,
        size: action_count,
        size_in_bytes: bytes.len(),
    };
    if !root.join(&relative_path).put(bytes, PutMode::Create)? {
        return Ok(());
    }
    let location = root.join(LAST_CHECKPOINT_PATH);
    if location
        .read()?
        .as_deref()
        .and_then(parse_checkpoint_version)
        < Some(version)
    {
        location.put(
            serde_json::to_vec(&last_checkpoint).map_err(Error::internal)?,
            PutMode::Overwrite,
        )?;
    }
    Ok(())
}

/// Deletes, in ascending version order, the log files before the newest checkpoint that predates `cutoff_micros`.
fn clean_up_log(root: &Location, cutoff_micros: i64) -> Result<()> {
    let files = root
        .store()
        .list_with_offset(root.join(LOG_DIRECTORY).url(), "0")?;
    let Some(first_retained_version) = find_expired_checkpoint(&files, cutoff_micros) else {
        return Ok(());
    };
    for file in &files {
        if parse_file_version(file).is_some_and(|version| version < first_retained_version) {
            root.store().delete(&file.url)?;
        }
    }
    Ok(())
}

/// Returns the version of the newest checkpoint that, like every log file before it, predates `cutoff_micros`.
fn find_expired_checkpoint(files: &[FileMeta], cutoff_micros: i64) -> Option<u64> {
    let versioned_files = files
        .iter()
        .filter(|file| parse_file_version(file).is_some());
    let expired_files = versioned_files.take_while(|file| file.modified < cutoff_micros);
    // A multi-part checkpoint may be incomplete, so only a single-file checkpoint counts.
    expired_files
        .filter(|file| file.name().ends_with(".checkpoint.parquet"))
        .filter_map(parse_file_version)
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleanup_stops_at_the_newest_expired_single_file_checkpoint() {
        let files = [
            (10, "checkpoint.parquet"),
            (20, "checkpoint.parquet"),
            (30, "checkpoint.0000000001.0000000002.parquet"),
            (40, "checkpoint.parquet"),
        ]
        .map(|(version, suffix)| FileMeta {
            url: silt_types::FileUrl::from_canonical(format!(
                "memory://log/{version:020}.{suffix}"
            )),
            modified: version,
            ..FileMeta::default()
        });
        let versions =
            [10, 11, 40, 41].map(|cutoff_micros| find_expired_checkpoint(&files, cutoff_micros));
        assert_eq!(versions, [None, Some(10), Some(20), Some(40)]);
    }
}
