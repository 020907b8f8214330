//! The digest of a commit file that conflict detection, history and VACUUM use.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::actions::LEDGER_APP_ID;
use crate::add_file::{AddFile, DeletionVector};

/// What one commit of any engine did.
#[derive(Default)]
pub struct CommitSummary {
    /// The `commitInfo` action, which has no fixed schema. It is null if the commit has none.
    pub commit_info: Value,
    /// The number of the ledger's head segment, if the commit changes the ledger.
    pub ledger_head: Option<i64>,
    /// The application id of each `txn` action.
    pub app_ids: Vec<String>,
    /// The commit has a `metaData` or `protocol` action.
    pub changes_metadata: bool,
    pub adds_files: bool,
    pub removed_files: Vec<FileReference>,
    pub change_files: Vec<FileReference>,
}

/// The fields of a file action that identify stored objects.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FileReference {
    pub path: String,
    pub deletion_vector: Option<DeletionVector>,
    /// For a `remove` action, milliseconds since the Unix epoch.
    pub deletion_timestamp: Option<i64>,
}

impl From<&AddFile> for FileReference {
    fn from(file: &AddFile) -> Self {
        Self {
            path: file.path.clone(),
            deletion_vector: file.deletion_vector.clone(),
            deletion_timestamp: None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct LogLine {
    commit_info: Option<Value>,
    txn: Option<AppVersion>,
    meta_data: Option<IgnoredAny>,
    protocol: Option<IgnoredAny>,
    add: Option<IgnoredAny>,
    remove: Option<FileReference>,
    cdc: Option<FileReference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AppVersion {
    app_id: String,
    version: i64,
}

impl CommitSummary {
    /// Parses the newline-delimited actions in `json`.
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let mut summary = Self::default();
        for line in serde_json::Deserializer::from_slice(json).into_iter::<LogLine>() {
            let line = line?;
            if let Some(commit_info) = line.commit_info {
                summary.commit_info = commit_info;
            }
            if let Some(AppVersion { app_id, version }) = line.txn {
                if app_id == LEDGER_APP_ID {
                    summary.ledger_head = Some(version);
                }
                summary.app_ids.push(app_id);
            }
            summary.changes_metadata |= line.meta_data.is_some() || line.protocol.is_some();
            summary.adds_files |= line.add.is_some();
            summary.removed_files.extend(line.remove);
            summary.change_files.extend(line.cdc);
        }
        Ok(summary)
    }

    /// Returns `true` if the commit is a RESTORE by any engine.
    pub fn is_restore(&self) -> bool {
        self.commit_info["operation"] == "RESTORE"
    }

    /// Returns `true` if the commit was written by the transaction with `transaction_id`.
    pub fn has_transaction_id(&self, transaction_id: &str) -> bool {
        self.commit_info["txnId"] == transaction_id
    }

    /// Returns `true` if a ledger that was read before this commit must be read again.
    pub fn invalidates_ledger(&self) -> bool {
        self.changes_metadata || self.ledger_head.is_some() || self.is_restore()
    }
}
