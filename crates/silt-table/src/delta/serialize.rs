//! Serializes a change set as the commit file of one version.

use serde::{Deserialize, Serialize};
use silt_types::{Error, Result};

use super::actions::{
    Action, AddAction, CommitInfoAction, DomainMetadataAction, FileAction, IsolationLevel,
    LEDGER_APP_ID, RemoveAction, StringMap, TxnAction,
};
use super::snapshot::Snapshot;
use super::transaction::{ChangeSet, ReadSet};
use crate::add_file::AddFile;
use crate::metadata::{ClusteringDomain, TableFeature, TableMetadata};

/// The last second of the year 9999, in milliseconds, so that no engine expires the ledger's `txn` action.
const NEVER_EXPIRES_MILLIS: i64 = 253_402_300_799_000;
const ROW_TRACKING_DOMAIN: &str = "delta.rowTracking";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RowTrackingDomain {
    row_id_high_water_mark: i64,
}

/// Returns the content of the commit file that follows `snapshot`.
///
/// `ledger_head` is the number of the head segment that was written for this version.
pub(super) fn serialize_commit(
    snapshot: &Snapshot,
    changes: &ChangeSet,
    transaction_id: &str,
    ledger_head: Option<i64>,
) -> Result<Vec<u8>> {
    let version = snapshot.next_version();
    let old_metadata = snapshot.get_metadata()?;
    let now_millis = snapshot.clock().now_millis();
    let mut new_metadata = changes.metadata.clone();
    let mut commit_info =
        create_commit_info(snapshot, &old_metadata, changes, transaction_id, now_millis);
    commit_info.in_commit_timestamp =
        assign_in_commit_timestamp(snapshot, new_metadata.as_mut(), now_millis)?;

    let mut actions = vec![Action::CommitInfo(commit_info)];
    if let Some(metadata) = &new_metadata {
        if version == 0 || metadata.protocol != old_metadata.protocol {
            actions.push(Action::Protocol(&metadata.protocol));
        }
        actions.push(Action::MetaData(metadata.to_action()));
    }
    if let Some(version) = ledger_head {
        actions.push(Action::Txn(TxnAction {
            app_id: LEDGER_APP_ID,
            version,
            last_updated: NEVER_EXPIRES_MILLIS,
        }));
    }
    if let Some((app_id, version)) = &changes.app_version {
        actions.push(Action::Txn(TxnAction {
            app_id,
            version: *version,
            last_updated: now_millis,
        }));
    }
    if let Some(clustering) = &changes.clustering {
        actions.push(create_domain_action(ClusteringDomain::NAME, clustering)?);
    }
    let mut added_files: Vec<_> = changes.iter_added_files().cloned().collect();
    if requires_row_ids(new_metadata.as_ref().unwrap_or(&old_metadata)) && !added_files.is_empty() {
        actions.push(create_domain_action(
            ROW_TRACKING_DOMAIN,
            &assign_row_ids(snapshot, &mut added_files)?,
        )?);
    }
    let data_change = changes.operation.is_data_change();
    for file in &changes.removed_files {
        let file = FileAction::new(file, data_change);
        actions.push(Action::Remove(RemoveAction {
            file,
            deletion_timestamp: now_millis,
            extended_file_metadata: true,
        }));
    }
    actions.extend(
        added_files
            .iter()
            .map(|file| Action::Add(AddAction { file, data_change })),
    );
    actions.extend(
        changes
            .iter_change_files()
            .map(|file| Action::Cdc(FileAction::new(file, false))),
    );

    let mut json = Vec::new();
    for action in &actions {
        serde_json::to_writer(&mut json, action).map_err(Error::internal)?;
        json.push(b'\n');
    }
    Ok(json)
}

fn create_commit_info<'a>(
    snapshot: &Snapshot,
    old_metadata: &TableMetadata,
    changes: &'a ChangeSet,
    transaction_id: &'a str,
    now_millis: i64,
) -> CommitInfoAction<'a> {
    let metrics = changes
        .metrics
        .iter()
        .map(|(metric, count)| (metric.key(), count.to_string()));
    // Rewritten rows get new row ids.
    let preserves_row_ids =
        changes.removed_files.is_empty() || changes.iter_added_files().next().is_none();
    CommitInfoAction {
        timestamp: now_millis,
        operation: changes.operation.name(),
        operation_parameters: StringMap(changes.operation.list_parameters()),
        operation_metrics: StringMap(metrics.collect()),
        isolation_level: match changes.read_set {
            ReadSet::WholeTable => IsolationLevel::Serializable,
            ReadSet::RemovedFiles => IsolationLevel::WriteSerializable,
        },
        is_blind_append: changes.removed_files.is_empty()
            && changes.read_set == ReadSet::RemovedFiles,
        engine_info: concat!("silt/", env!("CARGO_PKG_VERSION")),
        txn_id: transaction_id,
        read_version: snapshot.version(),
        tags: old_metadata
            .is_feature_enabled(TableFeature::RowTracking)
            .then(|| {
                StringMap(vec![(
                    "delta.rowTracking.preserved",
                    preserves_row_ids.to_string(),
                )])
            }),
        user_name: changes.user.as_deref(),
        in_commit_timestamp: None,
    }
}

/// Returns the in-commit timestamp of the version after `snapshot`, if the table has that feature. If this
/// commit enables the feature on an existing table, records so in `new_metadata`.
fn assign_in_commit_timestamp(
    snapshot: &Snapshot,
    new_metadata: Option<&mut TableMetadata>,
    now_millis: i64,
) -> Result<Option<i64>> {
    let feature = TableFeature::InCommitTimestamp;
    let was_enabled = snapshot.get_metadata()?.is_feature_enabled(feature);
    if !new_metadata
        .as_ref()
        .map_or(was_enabled, |metadata| metadata.is_feature_enabled(feature))
    {
        return Ok(None);
    }
    let previous_timestamp = if was_enabled {
        snapshot
            .read_history(Some(1))?
            .first()
            .map(|commit| commit.timestamp)
    } else {
        snapshot
            .read_version_file()
            .map(|file| file.modified / 1000)
    };
    let timestamp = previous_timestamp.map_or(now_millis, |previous| now_millis.max(previous + 1));
    let version = snapshot.next_version();
    if let Some(metadata) = new_metadata
        && version > 0
        && !was_enabled
    {
        metadata.properties.insert(
            "delta.inCommitTimestampEnablementVersion".into(),
            version.to_string(),
        );
        metadata.properties.insert(
            "delta.inCommitTimestampEnablementTimestamp".into(),
            timestamp.to_string(),
        );
    }
    Ok(Some(timestamp))
}

fn create_domain_action(
    domain: &'static str,
    configuration: &impl Serialize,
) -> Result<Action<'static>> {
    let configuration = serde_json::to_string(configuration).map_err(Error::internal)?;
    Ok(Action::DomainMetadata(DomainMetadataAction {
        domain,
        configuration,
        removed: false,
    }))
}

fn requires_row_ids(metadata: &TableMetadata) -> bool {
    metadata
        .protocol
        .supports_feature(TableFeature::RowTracking)
        && metadata.get_property("delta.rowTrackingSuspended") != Some("true")
}

/// Assigns row ids to those of `files` that have none, and returns the new high-water mark.
fn assign_row_ids(snapshot: &Snapshot, files: &mut [AddFile]) -> Result<RowTrackingDomain> {
    let domain = snapshot.read_domain::<RowTrackingDomain>(ROW_TRACKING_DOMAIN)?;
    let mut high_water_mark = domain.map_or(-1, |domain| domain.row_id_high_water_mark);
    for file in files.iter_mut().filter(|file| file.base_row_id.is_none()) {
        let row_count = file
            .stored_row_count()
            .ok_or_else(|| Error::unsupported("row tracking for a file without statistics"))?;
        file.base_row_id = Some(high_water_mark + 1);
        file.default_row_commit_version = Some(snapshot.next_version());
        high_water_mark += row_count as i64;
    }
    Ok(RowTrackingDomain {
        row_id_high_water_mark: high_water_mark,
    })
}
