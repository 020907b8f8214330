//! Executes a plan on DataFusion, behind a blocking iterator.
//!
//! ```text
//! plan -> prepare (subqueries, row order) -> lower (special floats, window frames) -> DataFusion
//! ```
//!
//! DataFusion never receives a subquery: its decorrelation covers only some plans, and returns
//! wrong rows for others.

mod aggregate;
mod decorrelate;
mod float;
mod lower;
mod materialize;
mod prepare;
mod scalar;
mod scan;
mod sliding;
mod subquery;

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::SchemaRef;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder};
use datafusion::optimizer::Optimizer;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use silt_types::{
    Column, Error, ErrorClass, Result, SqlType, catch_panic, parallel, to_arrow_schema,
};
use tokio::runtime::Runtime;

use crate::Batches;
use crate::error::{create_invalid_query_error, create_overflow_error};
use crate::expr::Expr;
use crate::plan::{Plan, PlanNode};
use crate::sources::create_batch;

/// The rules that cannot change the rows over which an expression is evaluated. Filter pushdown
/// could evaluate a cast on rows that an earlier filter excludes.
const LOGICAL_RULES: &[&str] = &[
    "extract_equijoin_predicate",
    "eliminate_cross_join",
    "push_down_limit",
    "optimize_projections",
];

const DISABLED_PHYSICAL_RULES: &[&str] = &["FilterPushdown", "ProjectionPushdown"];

/// Planning recurses over plans and expressions.
const THREAD_STACK_BYTES: usize = 32 << 20;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(parallel::get_thread_count())
        .thread_name("silt-query")
        .thread_stack_size(THREAD_STACK_BYTES)
        .build()
});

/// Returns the output of `plan` as batches of `columns`. Rows are computed as the iterator is read.
pub fn execute_plan(plan: &Plan, columns: &[Column]) -> Result<Batches> {
    let ids = plan.get_output_ids().into_iter();
    let outputs: Vec<_> = ids
        .zip(columns)
        .map(|(id, column)| Expr::new_column(id, column.ty.clone()))
        .collect();
    let schema = to_arrow_schema(columns);
    let runtime = get_runtime()?;
    let plan = plan.clone();
    let has_subquery = plan.has_subquery();
    let start = move || {
        let task = runtime.spawn_blocking(move || {
            start_stream(prepare::prepare_plan(&plan, &outputs)?, &outputs, schema)
        });
        runtime.block_on(task).map_err(Error::internal)?
    };
    if !has_subquery {
        return start();
    }
    // Preparation executes the subqueries, which a caller that only needs the schema must not wait for.
    Ok(Box::new(std::iter::once_with(start).flat_map(|batches| {
        batches.unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
    })))
}

fn get_runtime() -> Result<&'static Runtime> {
    RUNTIME.as_ref().map_err(Error::internal)
}

/// Starts a prepared plan, and returns the column references `outputs` as batches of `schema`.
fn start_stream(plan: Plan, outputs: &[Expr], schema: SchemaRef) -> Result<Batches> {
    let projection = outputs
        .iter()
        .filter_map(|column| Some((column.as_column()?, column.clone())))
        .collect();
    let logical_plan = lower::lower_plan(&plan.with_parent(PlanNode::Project(projection))?)
        .map_err(from_datafusion_error)?;
    let runtime = get_runtime()?;
    let task = runtime.spawn(async move {
        let session = create_session();
        execute_stream(
            session.create_physical_plan(&logical_plan).await?,
            session.task_ctx(),
        )
    });
    let stream = runtime
        .block_on(task)
        .map_err(Error::internal)?
        .map_err(from_datafusion_error)?;
    let types = outputs.iter().map(|column| column.ty.clone()).collect();
    Ok(Box::new(BlockingStream {
        stream: Some(stream),
        schema,
        types,
    }))
}

struct BlockingStream {
    /// `None` after the last batch or the first error.
    stream: Option<SendableRecordBatchStream>,
    schema: SchemaRef,
    types: Vec<SqlType>,
}

impl BlockingStream {
    fn read_batch(&self, stream: &mut SendableRecordBatchStream) -> Result<Option<RecordBatch>> {
        let Some(batch) = get_runtime()?.block_on(stream.next()) else {
            return Ok(None);
        };
        let batch = batch.map_err(from_datafusion_error)?;
        let arrays = batch
            .columns()
            .iter()
            .zip(&self.types)
            .map(|(array, ty)| cast_to_declared_type(array, ty));
        create_batch(
            &self.schema,
            arrays.collect::<Result<_>>()?,
            batch.num_rows(),
        )
        .map(Some)
    }
}

impl Iterator for BlockingStream {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut stream = self.stream.take()?;
        let batch =
            catch_panic(ErrorClass::Internal, || self.read_batch(&mut stream)).transpose()?;
        if batch.is_ok() {
            self.stream = Some(stream);
        }
        Some(batch)
    }
}

fn create_session() -> SessionState {
    // Sources are already partitioned, and round-robin repartitioning would reorder a stream's batches.
    let config = SessionConfig::new()
        .with_target_partitions(parallel::get_thread_count())
        .with_round_robin_repartition(false);
    let mut logical_rules = Optimizer::new().rules;
    logical_rules.retain(|rule| LOGICAL_RULES.contains(&rule.name()));
    let mut physical_rules = PhysicalOptimizer::new().rules;
    physical_rules.retain(|rule| {
        !DISABLED_PHYSICAL_RULES
            .iter()
            .any(|name| rule.name().starts_with(name))
    });
    SessionStateBuilder::new()
        .with_config(config)
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .build()
}

/// Casts `array` to the Arrow type of `ty`. Only the result of a sum can overflow.
pub fn cast_to_declared_type(array: &ArrayRef, ty: &SqlType) -> Result<ArrayRef> {
    let arrow_type = ty.to_arrow();
    if *array.data_type() == arrow_type {
        return Ok(array.clone());
    }
    cast_with_options(
        array,
        &arrow_type,
        &CastOptions {
            safe: false,
            ..CastOptions::default()
        },
    )
    .map_err(|error| {
        if arrow_type.is_numeric() {
            create_overflow_error("a sum", ty)
        } else {
            Error::internal(error)
        }
    })
}

fn to_datafusion_error(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Returns the silt error in the source chain of `error`, or else a `QUERY_FAILED` error.
fn from_datafusion_error(error: DataFusionError) -> Error {
    let mut next: Option<&(dyn std::error::Error + 'static)> = Some(&error);
    while let Some(cause) = next {
        if let Some(original) = cause.downcast_ref::<Error>() {
            return original.clone();
        }
        next = match cause.downcast_ref::<Arc<DataFusionError>>() {
            Some(shared) => Some(shared.as_ref()),
            None => cause.source(),
        };
    }
    create_invalid_query_error(error.find_root().message())
}
