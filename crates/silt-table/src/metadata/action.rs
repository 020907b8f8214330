//! Conversion between table metadata and Delta's `metaData` action.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use silt_types::Result;

use super::{Protocol, TableMetadata, schema_json};

/// Delta's `metaData` action.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MetadataAction {
    id: String,
    name: Option<String>,
    description: Option<String>,
    #[serde(skip_deserializing)]
    format: FileFormat,
    schema_string: String,
    partition_columns: Vec<String>,
    configuration: BTreeMap<String, String>,
    created_time: Option<i64>,
}

#[derive(Serialize)]
struct FileFormat {
    provider: &'static str,
    options: BTreeMap<String, String>,
}

impl Default for FileFormat {
    fn default() -> Self {
        Self {
            provider: "parquet",
            options: BTreeMap::new(),
        }
    }
}

impl TableMetadata {
    pub(crate) fn from_actions(action: MetadataAction, protocol: Protocol) -> Result<Self> {
        Ok(Self {
            id: action.id,
            name: action.name,
            comment: action.description,
            columns: schema_json::parse_schema(&action.schema_string)?,
            partition_columns: action.partition_columns,
            properties: action.configuration,
            created_at: action.created_time,
            protocol,
        })
    }

    pub(crate) fn to_action(&self) -> MetadataAction {
        MetadataAction {
            id: self.id.clone(),
            name: self.name.clone(),
            description: self.comment.clone(),
            format: FileFormat::default(),
            schema_string: schema_json::serialize_schema(&self.columns),
            partition_columns: self.partition_columns.clone(),
            configuration: self.properties.clone(),
            created_time: self.created_at,
        }
    }
}
