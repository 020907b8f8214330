//! DESCRIBE and SHOW for one table.

use serde_json::Value;
use silt_catalog::{AccessMode, Securable, SecurableType};
use silt_parser::ast::{DescribeStatement, TableName};
use silt_table::{CommitInfo, DeltaTable};
use silt_types::{Column, Result, SqlType};

use crate::{ResultValue, Session, StatementResult, row};

const HISTORY_SCHEMA: &str = "version BIGINT, timestamp TIMESTAMP, userId STRING, userName STRING, operation STRING, \
    operationParameters MAP<STRING, STRING>, job STRING, notebook STRING, clusterId STRING, readVersion BIGINT, \
    isolationLevel STRING, isBlindAppend BOOLEAN, operationMetrics MAP<STRING, STRING>, userMetadata STRING, \
    engineInfo STRING";
const DETAIL_SCHEMA: &str = "format STRING, id STRING, name STRING, description STRING, location STRING, \
    createdAt TIMESTAMP, lastModified TIMESTAMP, partitionColumns ARRAY<STRING>, numFiles BIGINT, sizeInBytes BIGINT, \
    properties MAP<STRING, STRING>, minReaderVersion BIGINT, minWriterVersion BIGINT, tableFeatures ARRAY<STRING>";

impl Session {
    pub(super) fn describe_table(
        &self,
        name: &TableName,
        statement: &DescribeStatement,
    ) -> Result<StatementResult> {
        let table = self.open_existing_table(name, AccessMode::Read)?;
        let metadata = table.get_metadata()?;
        let qualified_name = match name {
            TableName::Named(parts) => Some(self.qualify_name(SecurableType::Table, parts)?),
            TableName::Path(_) => None,
        };
        match statement {
            DescribeStatement::History { limit } => StatementResult::from_rows(
                HISTORY_SCHEMA,
                table.read_history(*limit)?.iter().map(to_history_row),
            ),
            DescribeStatement::ColumnNames => StatementResult::from_rows(
                "col_name STRING",
                metadata.columns.iter().map(|column| row![&*column.name]),
            ),
            DescribeStatement::Properties => {
                let rows = metadata
                    .properties
                    .iter()
                    .map(|(key, value)| row![&**key, &**value]);
                StatementResult::from_rows("key STRING, value STRING", rows)
            }
            DescribeStatement::Columns { is_extended } => {
                let mut rows: Vec<_> = metadata.columns.iter().map(to_column_row).collect();
                if !metadata.partition_columns.is_empty() {
                    rows.extend([
                        row!["# Partition Information", "", ""],
                        row!["# col_name", "data_type", "comment"],
                    ]);
                    for index in metadata.list_partition_indices() {
                        rows.push(to_column_row(&metadata.columns[index]));
                    }
                }
                if *is_extended {
                    rows.extend(self.list_extended_rows(&table, qualified_name)?);
                }
                StatementResult::from_rows(
                    "col_name STRING, data_type STRING, comment STRING",
                    rows,
                )
            }
            DescribeStatement::Detail => StatementResult::from_rows(
                DETAIL_SCHEMA,
                [read_detail_row(&table, qualified_name)?],
            ),
        }
    }

    fn list_extended_rows(
        &self,
        table: &DeltaTable,
        qualified_name: Option<String>,
    ) -> Result<Vec<Vec<ResultValue>>> {
        let metadata = table.get_metadata()?;
        let securable = qualified_name
            .map(|name| {
                self.catalog
                    .describe_securable(&self.principal, SecurableType::Table, &name)
            })
            .transpose()?;
        let properties: Vec<_> = metadata
            .properties
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let attributes = [
            (
                "Name",
                securable.as_ref().map(|securable| securable.name.clone()),
            ),
            (
                "Type",
                securable
                    .as_ref()
                    .map(|securable| get_table_type(securable).to_owned()),
            ),
            ("Comment", metadata.comment.clone()),
            ("Location", Some(table.root().url().to_string())),
            ("Provider", Some("delta".into())),
            ("Owner", securable.map(|securable| securable.owner)),
            (
                "Table Properties",
                Some(format!("[{}]", properties.join(","))),
            ),
        ];
        let mut rows = vec![
            row!["", "", ""],
            row!["# Detailed Table Information", "", ""],
        ];
        rows.extend(
            attributes
                .into_iter()
                .filter_map(|(name, value)| Some(row![name, value?, ""])),
        );
        Ok(rows)
    }
}

fn get_table_type(table: &Securable) -> &'static str {
    if table.has_secret() {
        "STREAMING_TABLE"
    } else if table.is_managed {
        "MANAGED"
    } else {
        "EXTERNAL"
    }
}

fn read_detail_row(table: &DeltaTable, qualified_name: Option<String>) -> Result<Vec<ResultValue>> {
    let metadata = table.get_metadata()?;
    let files = table.list_files()?;
    let last_modified_micros = table
        .read_history(Some(1))?
        .first()
        .map(|commit| commit.timestamp * 1000);
    Ok(row![
        "delta",
        &*metadata.id,
        qualified_name,
        metadata.comment.clone(),
        table.root().url().as_str(),
        metadata.created_at.map(|millis| millis * 1000),
        last_modified_micros,
        metadata.partition_columns.clone(),
        files.len() as u64,
        files.iter().map(|file| file.size).sum::<u64>(),
        Vec::from_iter(metadata.properties.clone()),
        i64::from(metadata.protocol.min_reader_version),
        i64::from(metadata.protocol.min_writer_version),
        Vec::from_iter(metadata.protocol.list_feature_names()),
    ])
}

fn to_column_row(column: &Column) -> Vec<ResultValue> {
    let type_name = match column
        .metadata
        .get(Column::VARCHAR_KEY)
        .and_then(Value::as_str)
    {
        Some(char_type) => char_type.to_owned(),
        None => format_type(&column.ty),
    };
    row![
        &*column.name,
        type_name,
        column.metadata.get("comment").and_then(Value::as_str)
    ]
}

/// Formats `data_type` as Spark's DESCRIBE does.
fn format_type(data_type: &SqlType) -> String {
    match data_type {
        SqlType::Array { element, .. } => format!("array<{}>", format_type(element)),
        SqlType::Map { key, value, .. } => {
            format!("map<{},{}>", format_type(key), format_type(value))
        }
        SqlType::Struct(fields) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}:{}", field.name, format_type(&field.ty)))
                .collect();
            format!("struct<{}>", fields.join(","))
        }
        scalar => scalar.to_string().to_lowercase(),
    }
}

fn to_history_row(
    CommitInfo {
        version,
        timestamp,
        fields,
        ..
    }: &CommitInfo,
) -> Vec<ResultValue> {
    row![
        *version,
        timestamp * 1000,
        to_nullable_string(&fields["userId"]),
        to_nullable_string(&fields["userName"]),
        to_nullable_string(&fields["operation"]),
        to_string_map(&fields["operationParameters"]),
        to_nullable_string(&fields["job"]),
        to_nullable_string(&fields["notebook"]),
        to_nullable_string(&fields["clusterId"]),
        fields["readVersion"].as_i64(),
        to_nullable_string(&fields["isolationLevel"]),
        fields["isBlindAppend"].as_bool(),
        to_string_map(&fields["operationMetrics"]),
        to_nullable_string(&fields["userMetadata"]),
        to_nullable_string(&fields["engineInfo"]),
    ]
}

/// Returns the content of a JSON string, or the JSON of any other value.
fn format_json_value(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn to_nullable_string(value: &Value) -> Option<String> {
    if value.is_null() {
        None
    } else {
        Some(format_json_value(value))
    }
}

fn to_string_map(value: &Value) -> Option<Vec<(String, String)>> {
    Some(
        value
            .as_object()?
            .iter()
            .map(|(key, value)| (key.clone(), format_json_value(value)))
            .collect(),
    )
}
