//! The [`Session`], which authorizes and executes statements, and the facade of the workspace.
//!
//! The command line, the server and the Python module import no lower crate, and a Rust program needs none either.
//! The crate root has what is required to execute SQL. Each public module has the items for one further purpose.
//!
//! ```
//! use silt_session::Session;
//!
//! let home_directory = tempfile::tempdir().unwrap();
//! let mut session = Session::open(home_directory.path(), None)?;
//! session.execute_script("CREATE TABLE events (id BIGINT)", &[], &mut |result| {
//!     println!("{:?}", result.warnings);
//!     Ok(())
//! })?;
//! # Ok::<(), silt_session::Error>(())
//! ```

#![forbid(unsafe_code)]

mod backlog;
mod cron;
mod engine;
mod error;
mod execute;
mod resolve;
mod result;
mod schedule;
mod script;
mod session;
mod settings;
mod sources;
mod state;
pub mod streaming;
#[cfg(test)]
mod test_fixture;

pub use error::format_error;
pub use result::{ResultValue, StatementResult};
pub use session::Session;
pub use silt_load::{CancellationToken, StatementHandle};
pub use silt_types::parallel::lock;
pub use silt_types::{Error, ErrorClass, Result, catch_panic};
pub use state::SessionState;

/// The stack size for a thread that executes statements. It is that of a main thread, which the nesting limits assume.
pub const THREAD_STACK_BYTES: usize = 8 << 20;

/// Securables, privileges and the credentials of a statement.
pub mod catalog {
    pub use silt_catalog::{AccessMode, Catalog, Privilege, SecurableType, StatementCredential};
}

/// The execution of a load's tasks on remote workers.
pub mod cluster {
    pub use silt_load::{ClusterScheduler, JobHandle, TaskGroupResults, execute_task_group};

    pub use crate::engine::create_worker_compiler;
}

/// The limits on the size of statements and types.
pub mod limits {
    pub use silt_types::limits::{
        MAX_STATEMENT_BYTES, MAX_TYPE_DEPTH, create_statement_size_error, create_type_depth_error,
    };
}

/// Loads without SQL, their metrics, and the files that are not loaded yet.
pub mod load {
    pub use silt_load::{
        DiscoveryStatus, LoadMetrics, LoadOptions, StreamEvent, process_pending_batch,
    };

    pub use crate::backlog::{BacklogFile, BacklogSource, SourceBacklog};
    pub use crate::execute::load::{LoadRequest, PreparedLoad};
}

/// Parsing, quoting and redaction of SQL, and the syntax tree nodes from which a frontend builds statements.
pub mod sql {
    pub use silt_parser::ast::{
        AlterTableAction, ColumnDefinition, CreateMode, CreateTable, CredentialClause,
        DataFrameOperation, DescribeStatement, Expr, Insert, Query, ScriptStatement, SortKey,
        Statement, Table, TableName,
    };
    pub use silt_parser::{
        LoadQuery, Parameter, check_depth, is_binary_operator, is_script_complete, parse_cast_type,
        parse_operand, parse_qualified_name, parse_select_items, quote_name, quote_name_if_needed,
        quote_string, redact_secrets,
    };

    pub use crate::script::parse_script;
}

/// Files in authorized locations, and subscriptions to file notifications.
pub mod storage {
    pub use silt_storage::{
        Location, PutMode, list_subscriptions, prefetch_sequentially, remove_subscription,
    };
    pub use silt_types::FileUrl;
    pub use silt_types::{FileMeta, RandomAccessFile};

    pub use crate::execute::files::DirectoryEntry;
}

/// A Delta table, and the entries of its ledger of source files.
pub mod table {
    pub use silt_table::DeltaTable;
    pub use silt_table::ledger::{Entry, Status};
}

/// Column types, and the conversion of values from and to strings.
pub mod types {
    pub use silt_types::ddl::check_names;
    pub use silt_types::render::{format_json, format_json_object, format_value};
    pub use silt_types::text::parse_duration;
    pub use silt_types::{Column, SqlType, to_arrow_schema};
}
