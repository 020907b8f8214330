//! Statements that read or write rows.
//!
//! A statement can contain secrets, so types that can reach a [`CredentialClause`] or an option do not implement `Debug`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{
    AlterTableAction, CatalogStatement, CreateTable, DescribeStatement, Expr, Join,
    MaintenanceStatement, Query, SourcedExpr,
};
use crate::{LoadQuery, quote_string};

/// Option or property names with their values, in source order.
pub type KeyValuePairs = Vec<(String, String)>;

/// A statement of a script.
pub struct ScriptStatement {
    pub statement: Statement,
    /// The statement's source, with parameters printed as literals. It may contain secrets.
    pub sql: String,
}

/// A SQL statement.
pub enum Statement {
    Query(Box<Query>),
    CopyInto(Box<CopyInto>),
    CreateTable(Box<CreateTable>),
    CreateStreamingTable(Box<CreateStreamingTable>),
    /// `REFRESH STREAMING TABLE name [FULL]`
    Refresh {
        name: Vec<String>,
        is_full: bool,
    },
    Insert(Box<Insert>),
    /// DELETE, UPDATE or MERGE.
    Dml(Box<DmlStatement>),
    AlterTable(TableName, AlterTableAction),
    Truncate(TableName),
    /// `VACUUM table [RETAIN n HOURS] [DRY RUN]`
    Vacuum {
        table: TableName,
        retention: Option<Duration>,
        is_dry_run: bool,
    },
    Maintenance(TableName, MaintenanceStatement),
    Describe(TableName, DescribeStatement),
    Catalog(CatalogStatement),
    /// `LIST 'path' [WITH (CREDENTIAL ...)] [LIMIT n]`
    List {
        path: String,
        credential: CredentialClause,
        limit: Option<u64>,
    },
    /// `SET key = value`
    Set {
        key: String,
        value: String,
    },
}

/// The table that a statement operates on.
#[derive(Clone, Debug, PartialEq)]
pub enum TableName {
    /// The parts of a qualified name.
    Named(Vec<String>),
    /// ``delta.`path` ``
    Path(String),
}

/// `WITH (CREDENTIAL ... ENCRYPTION (...))`. The default value represents an absent clause.
#[derive(Clone, Default)]
pub struct CredentialClause {
    /// The name of a storage credential.
    pub name: Option<String>,
    /// The inline credential and encryption options, with keys in upper case.
    pub options: BTreeMap<String, String>,
    /// `true` if the clause contains `CREDENTIAL (key = value, ...)`.
    pub has_inline_credential: bool,
}

/// The files that COPY INTO or a streaming table reads.
#[derive(Clone, Default)]
pub struct LoadSource {
    pub path: String,
    pub credential: CredentialClause,
    /// The named arguments of `read_files`.
    pub options: KeyValuePairs,
}

/// `[EXPLAIN] COPY INTO`
pub struct CopyInto {
    pub is_explain: bool,
    pub target: TableName,
    pub target_credential: CredentialClause,
    /// The column list, or an empty list for `BY POSITION`.
    pub by_position: Option<Vec<String>>,
    pub source: LoadSource,
    /// `None` if there is no query, or it is `SELECT *` without other clauses.
    pub query: Option<LoadQuery>,
    pub format: String,
    pub validation: Option<ValidateClause>,
    pub files: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub format_options: KeyValuePairs,
    pub copy_options: KeyValuePairs,
}

/// `VALIDATE [ALL | n ROWS]`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValidateClause {
    /// `None` validates all rows.
    pub row_limit: Option<usize>,
}

/// `CREATE [OR REFRESH] STREAMING TABLE`
pub struct CreateStreamingTable {
    pub table: CreateTable,
    pub source: LoadSource,
    /// `None` if the query is `SELECT *` without other clauses.
    pub query: Option<LoadQuery>,
    pub(crate) sql_before_path: String,
    pub(crate) sql_after_path: String,
}

impl CreateStreamingTable {
    /// Formats the statement for the catalog, with `source_path` as the first argument of `read_files`.
    pub fn format_definition(&self, source_path: &str) -> String {
        format!(
            "{}{}{}",
            self.sql_before_path,
            quote_string(source_path),
            self.sql_after_path
        )
    }
}

/// `INSERT {INTO | OVERWRITE}`
pub struct Insert {
    pub table: TableName,
    pub is_overwrite: bool,
    pub columns: Option<Vec<String>>,
    pub is_by_name: bool,
    pub query: Query,
}

/// DELETE, UPDATE or MERGE. DELETE and UPDATE have one clause, of the kind [`ClauseKind::Matched`].
#[derive(Debug)]
pub struct DmlStatement {
    pub table: TableName,
    /// The target's alias, which defaults to the last part of its name.
    pub alias: String,
    pub operation: DmlOperation,
    pub clauses: Vec<DmlClause>,
}

/// The statement type of a [`DmlStatement`].
#[derive(Debug)]
pub enum DmlOperation {
    Delete,
    Update,
    /// `USING source ON condition`
    Merge {
        source: Box<Join>,
        condition: SourcedExpr,
    },
}

/// `WHEN kind [AND condition] THEN action`
#[derive(Debug)]
pub struct DmlClause {
    pub kind: ClauseKind,
    pub condition: Option<SourcedExpr>,
    pub action: DmlAction,
}

/// The rows that a [`DmlClause`] applies to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClauseKind {
    Matched,
    /// Source rows without a matching target row.
    NotMatchedByTarget,
    /// Target rows without a matching source row.
    NotMatchedBySource,
}

/// The effect of a [`DmlClause`]. An assignment inserts for [`ClauseKind::NotMatchedByTarget`], and otherwise updates.
#[derive(Debug, PartialEq)]
pub enum DmlAction {
    Delete,
    /// `UPDATE SET *` or `INSERT *`
    AssignAll,
    Assign(Vec<Assignment>),
}

/// `column = value`
#[derive(Debug, PartialEq)]
pub struct Assignment {
    /// The parts of the column's name, which may start with the target's alias.
    pub column: Vec<String>,
    pub value: Expr,
}
