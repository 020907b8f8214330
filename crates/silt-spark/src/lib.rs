//! Spark SQL in ANSI mode: queries, expressions and functions. It does no I/O.
//!
//! This crate resolves names, checks types and computes scalar values by Spark's rules. DataFusion executes joins,
//! aggregations, sorts and windows. It never receives SQL, and can read only the sources that `resolve` returns.
//!
//! ```text
//! syntax tree -> bind (with functions) -> plan -+-> row-wise, on the caller's thread
//!                                               +-> engine (DataFusion)
//! ```

#![forbid(unsafe_code)]

mod bind;
mod calendar;
mod cast;
mod decimal;
mod engine;
mod error;
mod expr;
mod expression;
mod frame;
mod functions;
mod interval;
mod json;
mod plan;
mod sources;
mod syntax;
mod transform;
mod types;
mod value;
mod variant;

use std::sync::Arc;

use arrow::array::RecordBatch;
use silt_parser::ast::{DmlStatement, Query};
use silt_types::text::Zone;
use silt_types::{Column, ErrorClass, Result, catch_panic};

pub use bind::{AssignedValue, validate_literal};
pub use expression::{Expression, cast_array};
pub use functions::generate_manual;
pub use transform::{Transform, create_metadata_array, create_metadata_column};

/// The session state that queries can observe.
#[derive(Clone, Debug)]
pub struct QuerySettings {
    pub zone: Zone,
    /// `current_timestamp()`, in microseconds since 1970.
    pub now: i64,
    pub user: String,
    pub catalog: String,
    pub schema: String,
}

/// The number of BIGINT columns in a row id.
pub const ROW_ID_COLUMN_COUNT: usize = 2;

/// A stream of record batches.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// The result of a query, computed as it is read.
pub struct QueryResult {
    pub columns: Vec<Column>,
    pub batches: Batches,
}

/// The version of a table that time travel selects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AsOf {
    Version(u64),
    /// Microseconds since 1970.
    Timestamp(i64),
}

/// A reference to a relation that the caller resolves.
#[derive(Clone, Debug, PartialEq)]
pub enum Relation {
    /// The parts of the name as written, without backticks.
    Table {
        name: Vec<String>,
        as_of: Option<AsOf>,
    },
    /// A table function, with its name in lower case and its arguments as strings.
    Function {
        name: String,
        positional: Vec<String>,
        named: Vec<(String, String)>,
        is_stream: bool,
    },
    /// The source files of a load.
    LoadSource,
}

/// A relation that a query can scan.
pub trait Source: Send + Sync {
    /// Returns all columns, including hidden and row id columns.
    fn columns(&self) -> Vec<Column>;

    /// Returns the number of trailing columns that can be referenced by name but are excluded from `*`.
    fn hidden_column_count(&self) -> usize {
        0
    }

    /// Returns `true` if the last [`ROW_ID_COLUMN_COUNT`] columns are the index of the row's data file and the row's
    /// index in that file. SQL cannot refer to them, and they do not count as hidden.
    fn has_row_id(&self) -> bool {
        false
    }

    /// Returns independent streams of the columns at `projection`. Without columns, batches have only a row count.
    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>>;
}

/// Authorizes and resolves a relation.
pub type RelationResolverFn<'a> = &'a dyn Fn(&Relation) -> Result<Arc<dyn Source>>;

/// Plans `query`. No source is scanned until every relation is resolved.
pub fn execute_query(
    query: &Query,
    settings: &QuerySettings,
    resolve: RelationResolverFn,
) -> Result<QueryResult> {
    catch_panic(ErrorClass::Internal, || {
        execute_bound_query(bind::Binder::new(settings, resolve).bind_top_level_query(query)?)
    })
}

/// Plans the query that finds the rows that `statement` changes in `target`, which must have row ids.
///
/// The result has one row for each target row, source row or matching pair that a clause applies to. Its columns
/// are the target's row id, the INT index of the clause, and then the `clause_values` of each clause in order.
/// Only the values of the row's own clause are meaningful.
pub fn execute_dml_query(
    statement: &DmlStatement,
    target: Arc<dyn Source>,
    clause_values: &[Vec<AssignedValue>],
    settings: &QuerySettings,
    resolve: RelationResolverFn,
) -> Result<QueryResult> {
    catch_panic(ErrorClass::Internal, || {
        execute_bound_query(bind::Binder::new(settings, resolve).bind_dml(
            statement,
            target,
            clause_values,
        )?)
    })
}

fn execute_bound_query(bound: bind::BoundQuery) -> Result<QueryResult> {
    let batches = engine::execute_plan(&bound.plan, &bound.columns)?;
    Ok(QueryResult {
        columns: bound.columns,
        batches,
    })
}
