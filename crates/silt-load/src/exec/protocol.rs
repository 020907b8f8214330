//! The messages that the driver sends to remote workers. A worker answers with a `StageResult`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use silt_storage::{Location, StorageOptions};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use crate::plan::Task;

pub(super) const SILT_VERSION: &str = env!("CARGO_PKG_VERSION");

/// What all task groups of a stage have in common. `P` is a `StagePlan`, or a reference to one.
#[derive(Serialize, Deserialize)]
pub(super) struct StageDescriptor<P> {
    pub silt_version: String,
    pub source_root: RemoteLocation,
    pub table_root: RemoteLocation,
    pub session_names: [String; 3],
    pub plan: P,
}

/// The tasks of one worker. Their file indices refer to `files`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct TaskGroup {
    pub files: Vec<FileMeta>,
    pub tasks: Vec<Task>,
}

/// A URL with the storage options that give access to it.
#[derive(Serialize, Deserialize)]
pub(super) struct RemoteLocation {
    url: FileUrl,
    storage_options: BTreeMap<String, String>,
    is_confined: bool,
}

impl RemoteLocation {
    pub fn new(location: &Location, access: &StorageOptions) -> Self {
        Self {
            url: location.url().to_owned(),
            storage_options: access.keys.clone(),
            is_confined: access.denies_ambient_credentials,
        }
    }

    /// Opens the location with its serialized storage options.
    pub fn open_location(self) -> Result<Location> {
        let parsed = Location::parse(
            &self.url,
            &StorageOptions {
                keys: self.storage_options,
                denies_ambient_credentials: self.is_confined,
            },
        )?;
        Ok(Location::new(parsed.store().clone(), self.url))
    }
}

pub(super) fn encode_message(message: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(message).map_err(Error::internal)
}

pub(super) fn decode_message<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    // The cause is omitted because it can quote a credential.
    serde_json::from_slice(bytes).map_err(|_| create_version_mismatch_error())
}

pub(super) fn create_version_mismatch_error() -> Error {
    Error::new(
        ErrorClass::Unsupported,
        "the driver and a worker use incompatible message formats",
    )
    .with_hint("install the same version of silt-loader on every node")
}
