//! The operation and the metrics that a commit records, and that DESCRIBE HISTORY shows.

use serde_json::json;

/// What a transaction does. The fields are recorded as `operationParameters`.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// A COPY INTO load.
    CopyInto,
    /// A batch of Auto Loader.
    StreamingUpdate,
    /// The removal of a batch that a `foreachBatch` function has processed.
    DeleteProcessedBatch,
    /// INSERT INTO.
    Append,
    /// INSERT OVERWRITE.
    Overwrite,
    /// CREATE TABLE, or CREATE OR REPLACE TABLE of an existing table.
    CreateTable {
        replaces_table: bool,
        has_query: bool,
        partition_columns: Vec<String>,
    },
    /// DELETE, with the SQL of its WHERE clause.
    Delete { predicate: Option<String> },
    /// UPDATE, with the SQL of its WHERE clause.
    Update { predicate: Option<String> },
    /// MERGE, with the SQL of its ON clause.
    Merge { predicate: Option<String> },
    /// ALTER TABLE ADD COLUMNS.
    AddColumns,
    /// ALTER TABLE DROP COLUMNS.
    DropColumns,
    /// ALTER TABLE RENAME COLUMN.
    RenameColumn,
    /// ALTER TABLE ALTER COLUMN.
    ChangeColumn,
    /// ALTER TABLE ADD CONSTRAINT.
    AddConstraint,
    /// ALTER TABLE DROP CONSTRAINT.
    DropConstraint,
    /// ALTER TABLE SET TBLPROPERTIES, or a change of the table's comment.
    SetProperties,
    /// ALTER TABLE UNSET TBLPROPERTIES.
    UnsetProperties,
    /// Compaction, which adds the same rows that it removes.
    Optimize,
    /// RESTORE to `version`.
    Restore { version: u64 },
    /// TRUNCATE TABLE.
    Truncate,
    /// ALTER TABLE FORGET LOADS.
    ForgetLoads { pattern: Option<String> },
    /// ALTER TABLE UNDO LOADS.
    UndoLoads { pattern: String },
    /// ALTER TABLE RELOCATE LOADS.
    RelocateLoads { from_url: String, to_url: String },
}

impl Operation {
    /// Returns the value of `commitInfo.operation`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::CopyInto => "COPY INTO",
            Self::StreamingUpdate => "STREAMING UPDATE",
            Self::Append | Self::Overwrite => "WRITE",
            Self::CreateTable {
                replaces_table: false,
                has_query: false,
                ..
            } => "CREATE TABLE",
            Self::CreateTable {
                replaces_table: false,
                has_query: true,
                ..
            } => "CREATE TABLE AS SELECT",
            Self::CreateTable {
                replaces_table: true,
                has_query: false,
                ..
            } => "CREATE OR REPLACE TABLE",
            Self::CreateTable {
                replaces_table: true,
                has_query: true,
                ..
            } => "CREATE OR REPLACE TABLE AS SELECT",
            Self::Delete { .. } | Self::DeleteProcessedBatch => "DELETE",
            Self::Update { .. } => "UPDATE",
            Self::Merge { .. } => "MERGE",
            Self::AddColumns => "ADD COLUMNS",
            Self::DropColumns => "DROP COLUMNS",
            Self::RenameColumn => "RENAME COLUMN",
            Self::ChangeColumn => "CHANGE COLUMN",
            Self::AddConstraint => "ADD CONSTRAINT",
            Self::DropConstraint => "DROP CONSTRAINT",
            Self::SetProperties => "SET TBLPROPERTIES",
            Self::UnsetProperties => "UNSET TBLPROPERTIES",
            Self::Optimize => "OPTIMIZE",
            Self::Restore { .. } => "RESTORE",
            Self::Truncate => "TRUNCATE",
            Self::ForgetLoads { .. } => "FORGET LOADS",
            Self::UndoLoads { .. } => "UNDO LOADS",
            Self::RelocateLoads { .. } => "RELOCATE LOADS",
        }
    }

    pub(super) fn list_parameters(&self) -> Vec<(&'static str, String)> {
        match self {
            Self::CopyInto => vec![("statsOnLoad", "false".into())],
            Self::StreamingUpdate => vec![("outputMode", "Append".into())],
            Self::Append => vec![("mode", "Append".into())],
            Self::Overwrite => vec![("mode", "Overwrite".into())],
            Self::CreateTable {
                partition_columns, ..
            } => vec![("partitionBy", json!(partition_columns).to_string())],
            Self::Delete { predicate } | Self::Update { predicate } | Self::Merge { predicate } => {
                vec![("predicate", json!(predicate.as_slice()).to_string())]
            }
            Self::Restore { version } => vec![("version", version.to_string())],
            Self::ForgetLoads {
                pattern: Some(pattern),
            }
            | Self::UndoLoads { pattern } => {
                vec![("pattern", pattern.clone())]
            }
            Self::RelocateLoads { from_url, to_url } => {
                vec![("from", from_url.clone()), ("to", to_url.clone())]
            }
            _ => Vec::new(),
        }
    }

    /// Returns the `dataChange` flag of the operation's `add` and `remove` actions.
    pub(super) fn is_data_change(&self) -> bool {
        *self != Self::Optimize
    }
}

/// The counts that a commit records, in display order.
pub type OperationMetrics = Vec<(Metric, u64)>;

macro_rules! define_metrics {
    ($($variant:ident = ($key:literal, $column_name:literal),)*) => {
        /// A count in a commit's `operationMetrics`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Metric {
            $(#[doc = concat!("`", $key, "`")] $variant,)*
        }

        impl Metric {
            /// Returns the key in `operationMetrics`, which is stored in the log.
            pub fn key(self) -> &'static str {
                match self { $(Self::$variant => $key,)* }
            }

            /// Returns the name of the column in a statement's result.
            pub fn column_name(self) -> &'static str {
                match self { $(Self::$variant => $column_name,)* }
            }
        }
    };
}

define_metrics! {
    OutputFiles = ("numFiles", "num_files"),
    OutputRows = ("numOutputRows", "num_output_rows"),
    OutputBytes = ("numOutputBytes", "num_output_bytes"),
    SourceFiles = ("numSourceFiles", "num_source_files"),
    SkippedCorruptFiles = ("numSkippedCorruptFiles", "num_skipped_corrupt_files"),
    AddedFiles = ("numAddedFiles", "num_added_files"),
    RemovedFiles = ("numRemovedFiles", "num_removed_files"),
    RestoredFiles = ("numRestoredFiles", "num_restored_files"),
    FilesAfterRestore = ("numOfFilesAfterRestore", "num_of_files_after_restore"),
    InsertedRows = ("numInsertedRows", "num_inserted_rows"),
    UpdatedRows = ("numUpdatedRows", "num_updated_rows"),
    DeletedRows = ("numDeletedRows", "num_deleted_rows"),
}
