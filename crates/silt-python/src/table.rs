//! Builds the statements of the DataFrame writer.
//!
//! The `sql` of each statement is its description in the audit log, and is never executed.

use silt_session::Result;
use silt_session::sql::{
    AlterTableAction, ColumnDefinition, CreateMode, CreateTable, CredentialClause,
    DescribeStatement, Insert, ScriptStatement, Statement, TableName, quote_name, quote_string,
};
use silt_session::types::Column;

use crate::data_frame::Query;
use crate::data_type::{format_ddl, to_table_column};
use crate::expression::format_list;

/// Formats the parts of a qualified name for the audit log.
pub fn format_table_name(parts: &[String]) -> String {
    parts
        .iter()
        .map(|part| quote_name(part))
        .collect::<Vec<_>>()
        .join(".")
}

fn to_table_name(parts: &[String]) -> TableName {
    match parts {
        [format, path] if format.eq_ignore_ascii_case("delta") => TableName::Path(path.clone()),
        _ => TableName::Named(parts.to_vec()),
    }
}

fn to_definitions(columns: &[Column]) -> Result<Vec<ColumnDefinition>> {
    let mut definitions = Vec::new();
    for column in columns {
        let column = to_table_column(column)?;
        definitions.push(ColumnDefinition {
            column,
            default: None,
            generated: None,
            identity: None,
        });
    }
    Ok(definitions)
}

fn format_columns(columns: &[Column]) -> String {
    format_list(
        columns
            .iter()
            .map(|column| format!("{} {}", quote_name(&column.name), format_ddl(&column.ty))),
    )
}

/// Builds `CREATE TABLE`.
pub fn build_create_table(
    table: &[String],
    columns: &[Column],
    partition_columns: Vec<String>,
    location: Option<String>,
    if_not_exists: bool,
) -> Result<ScriptStatement> {
    let condition = if if_not_exists { "IF NOT EXISTS " } else { "" };
    let mut description = format!("CREATE TABLE {condition}{}", format_table_name(table));
    if !columns.is_empty() {
        description += &format!(" ({})", format_columns(columns));
    }
    if !partition_columns.is_empty() {
        let names = partition_columns.iter().map(|name| quote_name(name));
        description += &format!(" PARTITIONED BY ({})", format_list(names));
    }
    if let Some(path) = &location {
        description += &format!(" LOCATION {}", quote_string(path));
    }
    let create = CreateTable {
        name: to_table_name(table),
        mode: if if_not_exists {
            CreateMode::IfNotExists
        } else {
            CreateMode::ErrorIfExists
        },
        columns: to_definitions(columns)?,
        checks: Vec::new(),
        expectations: Vec::new(),
        partition_columns,
        cluster_columns: None,
        location: location.map(|path| (path, CredentialClause::default())),
        comment: None,
        properties: Vec::new(),
        schedule: None,
        query: None,
    };
    Ok(ScriptStatement {
        statement: Statement::CreateTable(Box::new(create)),
        sql: description,
    })
}

/// Builds `ALTER TABLE ... ADD COLUMNS`.
pub fn build_add_columns(table: &[String], columns: &[Column]) -> Result<ScriptStatement> {
    Ok(ScriptStatement {
        statement: Statement::AlterTable(
            to_table_name(table),
            AlterTableAction::AddColumns(to_definitions(columns)?),
        ),
        sql: format!(
            "ALTER TABLE {} ADD COLUMNS ({})",
            format_table_name(table),
            format_columns(columns)
        ),
    })
}

/// Builds `DESCRIBE DETAIL`.
pub fn build_describe_detail(table: &[String]) -> ScriptStatement {
    ScriptStatement {
        statement: Statement::Describe(to_table_name(table), DescribeStatement::Detail),
        sql: format!("DESCRIBE DETAIL {}", format_table_name(table)),
    }
}

/// Builds `INSERT ... BY NAME`.
pub fn build_insert(table: &[String], query: &Query, is_overwrite: bool) -> ScriptStatement {
    let keyword = if is_overwrite { "OVERWRITE" } else { "INTO" };
    let insert = Insert {
        table: to_table_name(table),
        is_overwrite,
        columns: None,
        is_by_name: true,
        query: (*query.ast).clone(),
    };
    ScriptStatement {
        statement: Statement::Insert(Box::new(insert)),
        sql: format!(
            "INSERT {keyword} {} BY NAME {}",
            format_table_name(table),
            query.description
        ),
    }
}
