//! Statements that define, alter, maintain and describe a table.

use std::time::Duration;

use silt_types::{Column, SqlType};

use super::{CredentialClause, Expr, KeyValuePairs, Query, SourcedExpr, TableName};

/// The behavior of CREATE if the table exists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CreateMode {
    ErrorIfExists,
    IfNotExists,
    Replace,
}

/// `CREATE TABLE`, or the table definition of a streaming table.
pub struct CreateTable {
    pub name: TableName,
    pub mode: CreateMode,
    pub columns: Vec<ColumnDefinition>,
    /// The name and condition of each CHECK constraint.
    pub checks: Vec<(String, SourcedExpr)>,
    pub expectations: Vec<Expectation>,
    pub partition_columns: Vec<String>,
    pub cluster_columns: Option<Vec<String>>,
    pub location: Option<(String, CredentialClause)>,
    pub comment: Option<String>,
    pub properties: KeyValuePairs,
    pub schedule: Option<Schedule>,
    /// The query of `CREATE TABLE ... AS`.
    pub query: Option<Query>,
}

/// A column with its value generation clauses.
#[derive(Debug)]
pub struct ColumnDefinition {
    /// The name, type, nullability and comment.
    pub column: Column,
    pub default: Option<SourcedExpr>,
    pub generated: Option<SourcedExpr>,
    pub identity: Option<IdentityClause>,
}

/// `GENERATED {ALWAYS | BY DEFAULT} AS IDENTITY (START WITH start INCREMENT BY step)`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdentityClause {
    pub start: i64,
    pub step: i64,
    /// `true` for `BY DEFAULT`.
    pub allows_explicit_values: bool,
}

/// `CONSTRAINT name EXPECT (condition) [ON VIOLATION ...]`
#[derive(Debug)]
pub struct Expectation {
    pub name: String,
    pub condition: SourcedExpr,
    pub action: ViolationAction,
}

/// The response to a row that violates an [`Expectation`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ViolationAction {
    Warn,
    DropRow,
    FailUpdate,
}

/// The SCHEDULE or TRIGGER clause of a streaming table.
#[derive(Clone, Debug, PartialEq)]
pub enum Schedule {
    Every(Duration),
    Cron {
        expression: String,
        time_zone: Option<String>,
    },
    OnUpdate {
        min_interval: Option<Duration>,
    },
}

/// The action of `ALTER TABLE` or `COMMENT ON TABLE`.
#[derive(Debug)]
pub enum AlterTableAction {
    AddColumns(Vec<ColumnDefinition>),
    DropColumns {
        names: Vec<String>,
        if_exists: bool,
    },
    RenameColumn {
        name: String,
        new_name: String,
    },
    /// `char_type` is the declaration of a CHAR or VARCHAR type, with its length.
    SetColumnType {
        name: String,
        data_type: SqlType,
        char_type: Option<String>,
    },
    SetColumnNullable {
        name: String,
        is_nullable: bool,
    },
    /// `None` drops the default.
    SetColumnDefault {
        name: String,
        default: Option<SourcedExpr>,
    },
    SetColumnComment {
        name: String,
        comment: String,
    },
    AddCheck {
        name: String,
        condition: SourcedExpr,
    },
    DropCheck {
        name: String,
        if_exists: bool,
    },
    SetProperties(KeyValuePairs),
    UnsetProperties(Vec<String>),
    SetComment(Option<String>),
}

/// A statement that commits a change to a table's file layout, version or load history.
#[derive(Debug)]
pub enum MaintenanceStatement {
    /// `ALTER TABLE ... FORGET LOADS ['glob']`
    ForgetLoads(Option<String>),
    /// `ALTER TABLE ... UNDO LOADS 'glob'`
    UndoLoads(String),
    /// `ALTER TABLE ... RELOCATE LOADS FROM 'old_path' TO 'new_path'`
    RelocateLoads {
        old_path: String,
        new_path: String,
    },
    /// `OPTIMIZE ... [FULL] [WHERE condition] [ZORDER BY ...]`
    Optimize {
        is_full: bool,
        condition: Option<Expr>,
        has_zorder: bool,
    },
    RestoreVersion(u64),
    RestoreTimestamp(Expr),
}

/// DESCRIBE or SHOW for one table.
#[derive(Debug, PartialEq)]
pub enum DescribeStatement {
    Columns { is_extended: bool },
    ColumnNames,
    Detail,
    History { limit: Option<u64> },
    Properties,
}
