//! The names of the files in `_delta_log`, and reads of single files.

use serde::Deserialize;
use silt_storage::Location;
use silt_types::{Error, ErrorClass, FileMeta, Result};

use super::summary::CommitSummary;

/// The directory of the Delta log, relative to the table root.
pub const LOG_DIRECTORY: &str = "_delta_log";
/// The file that names the latest checkpoint, relative to the table root.
pub const LAST_CHECKPOINT_PATH: &str = "_delta_log/_last_checkpoint";
const VERSION_DIGIT_COUNT: usize = 20;

/// Returns the location of the commit file of `version`.
pub fn get_commit_location(root: &Location, version: u64) -> Location {
    root.join(&format!("{LOG_DIRECTORY}/{version:020}.json"))
}

/// Returns the version of a commit, checkpoint or checksum file.
pub fn parse_file_version(file: &FileMeta) -> Option<u64> {
    let (digits, _) = file.name().split_once('.')?;
    if digits.len() == VERSION_DIGIT_COUNT {
        digits.parse().ok()
    } else {
        None
    }
}

/// Returns `true` if `file` is named like a commit.
pub fn is_commit(file: &FileMeta) -> bool {
    file.name().get(VERSION_DIGIT_COUNT..) == Some(".json")
}

/// Returns `true` if `file` is named like a checkpoint or a part of one.
pub fn is_checkpoint(file: &FileMeta) -> bool {
    file.name()
        .get(VERSION_DIGIT_COUNT..)
        .is_some_and(|suffix| suffix.starts_with(".checkpoint."))
}

/// Returns the version that the content of `_last_checkpoint` names.
pub fn parse_checkpoint_version(json: &[u8]) -> Option<u64> {
    #[derive(Deserialize)]
    struct LastCheckpointVersion {
        version: u64,
    }
    Some(
        serde_json::from_slice::<LastCheckpointVersion>(json)
            .ok()?
            .version,
    )
}

/// Reads the commit of `version`. Returns `None` if it is not in the log.
pub fn read_commit(root: &Location, version: u64) -> Result<Option<CommitSummary>> {
    let location = get_commit_location(root, version);
    location
        .read()?
        .map(|json| parse_commit(&location, &json))
        .transpose()
}

/// Parses `json`, the content of the commit file at `location`.
pub fn parse_commit(location: &Location, json: &[u8]) -> Result<CommitSummary> {
    CommitSummary::parse(json).map_err(|cause| {
        Error::new(
            ErrorClass::TableCorrupt,
            format!("a commit is malformed: {cause}"),
        )
        .with_file(&location.to_string())
    })
}
