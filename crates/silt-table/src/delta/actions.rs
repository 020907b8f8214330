//! The actions that silt writes to a commit file.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::add_file::{AddFile, DeletionVector};
use crate::metadata::{MetadataAction, Protocol};

/// The `txn` application id whose version is the number of the ledger's head segment.
pub const LEDGER_APP_ID: &str = "silt.ledger";

/// One line of a commit file.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Action<'a> {
    CommitInfo(CommitInfoAction<'a>),
    Protocol(&'a Protocol),
    MetaData(MetadataAction),
    Txn(TxnAction<'a>),
    DomainMetadata(DomainMetadataAction),
    Remove(RemoveAction<'a>),
    Add(AddAction<'a>),
    Cdc(FileAction<'a>),
}

/// The `commitInfo` action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitInfoAction<'a> {
    pub timestamp: i64,
    pub operation: &'static str,
    pub operation_parameters: StringMap,
    pub operation_metrics: StringMap,
    pub isolation_level: IsolationLevel,
    pub is_blind_append: bool,
    pub engine_info: &'static str,
    pub txn_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_commit_timestamp: Option<i64>,
}

/// The `isolationLevel` of a `commitInfo` action.
#[derive(Serialize)]
pub enum IsolationLevel {
    Serializable,
    WriteSerializable,
}

/// A JSON object with string values, in the given order.
pub struct StringMap(pub Vec<(&'static str, String)>);

impl Serialize for StringMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

/// The `txn` action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TxnAction<'a> {
    pub app_id: &'a str,
    pub version: i64,
    pub last_updated: i64,
}

/// The `domainMetadata` action.
#[derive(Serialize)]
pub struct DomainMetadataAction {
    pub domain: &'static str,
    /// JSON.
    pub configuration: String,
    pub removed: bool,
}

/// The `add` action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AddAction<'a> {
    #[serde(flatten)]
    pub file: &'a AddFile,
    pub data_change: bool,
}

/// The `remove` action.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RemoveAction<'a> {
    #[serde(flatten)]
    pub file: FileAction<'a>,
    pub deletion_timestamp: i64,
    pub extended_file_metadata: bool,
}

/// A `cdc` action, and the fields that a `remove` action has in common with it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FileAction<'a> {
    path: &'a str,
    partition_values: &'a BTreeMap<String, Option<String>>,
    size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    deletion_vector: Option<&'a DeletionVector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_row_id: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_row_commit_version: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tags: Option<&'a BTreeMap<String, Option<String>>>,
    data_change: bool,
}

impl<'a> FileAction<'a> {
    pub fn new(file: &'a AddFile, data_change: bool) -> Self {
        Self {
            path: &file.path,
            partition_values: &file.partition_values,
            size: file.size,
            deletion_vector: file.deletion_vector.as_ref(),
            base_row_id: file.base_row_id,
            default_row_commit_version: file.default_row_commit_version,
            tags: file.tags.as_ref(),
            data_change,
        }
    }
}
