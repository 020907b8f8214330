//! A table's schema, properties and protocol: Delta's `metaData` and `protocol` actions.

mod action;
mod clustering;
mod data_files;
mod generation;
pub(crate) mod properties;
mod protocol;
mod restrictions;
mod schema_json;
mod upgrade;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use silt_types::{Column, Error, ErrorClass, Result, find_column, find_nearest_name};

use crate::mapping;
pub(crate) use action::MetadataAction;
pub use clustering::ClusteringDomain;
pub use generation::{ColumnGeneration, Identity};
pub use protocol::{Protocol, TableFeature};

const CONSTRAINT_PROPERTY_PREFIX: &str = "delta.constraints.";
const SOURCE_SCHEMA_PROPERTY: &str = "silt.sourceSchema";
const DEFAULT_DELETED_FILE_RETENTION_DAYS: u64 = 7;

/// The properties that enable a feature, each with the value that does.
const FEATURE_ENABLEMENT_PROPERTIES: &[(&str, &str, TableFeature)] = &[
    ("delta.appendOnly", "true", TableFeature::AppendOnly),
    (
        "delta.enableChangeDataFeed",
        "true",
        TableFeature::ChangeDataFeed,
    ),
    (
        "delta.enableDeletionVectors",
        "true",
        TableFeature::DeletionVectors,
    ),
    ("delta.enableRowTracking", "true", TableFeature::RowTracking),
    (
        "delta.enableInCommitTimestamps",
        "true",
        TableFeature::InCommitTimestamp,
    ),
    (
        "delta.enableTypeWidening",
        "true",
        TableFeature::TypeWidening,
    ),
    (
        "delta.enableIcebergCompatV1",
        "true",
        TableFeature::IcebergCompatV1,
    ),
    (
        "delta.enableIcebergCompatV2",
        "true",
        TableFeature::IcebergCompatV2,
    ),
    (
        "delta.enableVariantShredding",
        "true",
        TableFeature::VariantShredding,
    ),
    ("delta.checkpointPolicy", "v2", TableFeature::V2Checkpoint),
];

/// The metadata and protocol of a table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableMetadata {
    /// The table's UUID.
    pub id: String,
    /// The name that another engine recorded.
    pub name: Option<String>,
    /// The table's comment.
    pub comment: Option<String>,
    /// The schema, with logical names.
    pub columns: Vec<Column>,
    /// The logical names of the partition columns.
    pub partition_columns: Vec<String>,
    /// The table properties.
    pub properties: BTreeMap<String, String>,
    /// Milliseconds since the Unix epoch.
    pub created_at: Option<i64>,
    /// The versions and features that readers and writers must support.
    pub protocol: Protocol,
}

impl Default for TableMetadata {
    fn default() -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            name: None,
            comment: None,
            columns: Vec::new(),
            partition_columns: Vec::new(),
            properties: BTreeMap::new(),
            created_at: Some(silt_types::clock::now_micros() / 1000),
            protocol: Protocol::default(),
        }
    }
}

impl TableMetadata {
    /// Returns the value of the table property `key`.
    pub fn get_property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    fn has_property_value(&self, key: &str, expected: &str) -> bool {
        self.get_property(key)
            .is_some_and(|value| value.eq_ignore_ascii_case(expected))
    }

    /// Returns a property such as `interval 7 days`, or `default_days` if it is absent or malformed.
    pub(crate) fn get_duration_property(&self, key: &str, default_days: u64) -> Duration {
        self.get_property(key)
            .and_then(silt_types::text::parse_duration)
            .unwrap_or(Duration::from_hours(default_days * 24))
    }

    /// Returns how long a version stays readable after it is superseded, unless VACUUM is given another period.
    pub fn get_deleted_file_retention(&self) -> Duration {
        self.get_duration_property(
            "delta.deletedFileRetentionDuration",
            DEFAULT_DELETED_FILE_RETENTION_DAYS,
        )
    }

    /// Returns `true` if the protocol supports `feature` and a table property enables it.
    pub fn is_feature_enabled(&self, feature: TableFeature) -> bool {
        let Some((key, value, _)) = FEATURE_ENABLEMENT_PROPERTIES
            .iter()
            .find(|entry| entry.2 == feature)
        else {
            return false;
        };
        self.protocol.supports_feature(feature)
            && (self.has_property_value(key, value)
                || self.has_property_value(&format!("{key}-preview"), value))
    }

    /// Returns the schema of the files that a stream's SELECT reads, which cannot be derived from the table's.
    pub fn get_source_columns(&self) -> Result<Vec<Column>> {
        self.get_property(SOURCE_SCHEMA_PROPERTY)
            .map_or(Ok(Vec::new()), schema_json::parse_schema)
    }

    /// Records `columns` as the schema of the files that a stream's SELECT reads.
    pub fn set_source_columns(&mut self, columns: &[Column]) {
        self.properties.insert(
            SOURCE_SCHEMA_PROPERTY.into(),
            schema_json::serialize_schema(columns),
        );
    }

    /// Returns the index of the column `name`, or an error that suggests the nearest name.
    pub fn find_column_index(&self, name: &str) -> Result<usize> {
        if let Some(index) = find_column(&self.columns, name) {
            return Ok(index);
        }
        let error = Error::new(
            ErrorClass::UnresolvedColumn,
            format!("the table has no column `{name}`"),
        );
        Err(
            match find_nearest_name(name, self.columns.iter().map(|column| column.name.as_str())) {
                Some(suggestion) => error.with_hint(format!("did you mean `{suggestion}`?")),
                None => error,
            },
        )
    }

    /// Returns the column mapping mode, unless it is `none`.
    pub(crate) fn get_mapping_mode(&self) -> Option<&str> {
        self.get_property(mapping::MODE_PROPERTY)
            .filter(|mode| !mode.eq_ignore_ascii_case("none"))
    }

    /// Returns `true` if data files use physical column names.
    pub fn has_column_mapping(&self) -> bool {
        self.get_mapping_mode().is_some()
            && self.protocol.supports_feature(TableFeature::ColumnMapping)
    }

    fn is_iceberg_compatible(&self) -> bool {
        self.is_feature_enabled(TableFeature::IcebergCompatV1)
            || self.is_feature_enabled(TableFeature::IcebergCompatV2)
    }

    /// Returns the name of the column at `index` in data files, statistics and the clustering domain.
    pub fn get_physical_name(&self, index: usize) -> String {
        mapping::to_physical_columns(&self.columns[index..=index], self.has_column_mapping())
            .remove(0)
            .name
    }

    /// Returns the indices of the partition columns, in partitioning order.
    pub fn list_partition_indices(&self) -> Vec<usize> {
        self.partition_columns
            .iter()
            .filter_map(|name| find_column(&self.columns, name))
            .collect()
    }

    /// Returns the indices of the columns that data files store, in file order.
    pub(crate) fn list_stored_indices(&self) -> Vec<usize> {
        let partition_indices = self.list_partition_indices();
        let mut indices: Vec<_> = (0..self.columns.len())
            .filter(|index| !partition_indices.contains(index))
            .collect();
        if self.is_iceberg_compatible()
            || self
                .protocol
                .supports_feature(TableFeature::MaterializePartitionColumns)
        {
            indices.extend(partition_indices);
        }
        indices
    }

    /// Sets the CHECK constraint `name` to `sql`. Returns the SQL of the constraint that it replaces.
    pub fn set_check_constraint(&mut self, name: &str, sql: &str) -> Option<String> {
        self.properties
            .insert(format_constraint_key(name), sql.to_owned())
    }

    /// Removes the CHECK constraint `name`, and returns its SQL.
    pub(crate) fn remove_check_constraint(&mut self, name: &str) -> Option<String> {
        self.properties.remove(&format_constraint_key(name))
    }

    /// Returns the name and SQL of each CHECK constraint and column invariant.
    pub fn list_check_constraints(&self) -> Vec<(String, String)> {
        let mut constraints = Vec::new();
        for (key, sql) in &self.properties {
            if let Some(name) = key.strip_prefix(CONSTRAINT_PROPERTY_PREFIX) {
                constraints.push((name.to_owned(), sql.clone()));
            }
        }
        for column in &self.columns {
            column.visit_fields(&mut |field| {
                constraints.extend(parse_invariant(field).map(|sql| (field.name.clone(), sql)))
            });
        }
        constraints
    }

    /// Returns `true` if data files that were written under `self` are valid under `other`.
    pub fn is_write_compatible(&self, other: &Self) -> bool {
        self.columns == other.columns
            && self.list_check_constraints() == other.list_check_constraints()
            && self.partition_columns == other.partition_columns
            && self.has_column_mapping() == other.has_column_mapping()
            && self.list_stored_indices() == other.list_stored_indices()
    }
}

fn format_constraint_key(name: &str) -> String {
    format!("{CONSTRAINT_PROPERTY_PREFIX}{}", name.to_lowercase())
}

/// Returns the SQL in the `delta.invariants` metadata of `field`.
fn parse_invariant(field: &Column) -> Option<String> {
    let json: Value =
        serde_json::from_str(field.metadata.get("delta.invariants")?.as_str()?).ok()?;
    Some(json["expression"]["expression"].as_str()?.to_owned())
}
