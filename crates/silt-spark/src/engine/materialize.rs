//! Intermediate results that a plan reads through a scan.

use std::sync::Arc;

use arrow::array::RecordBatch;
use silt_types::{Column, Error, Result, to_arrow_schema};

use super::start_stream;
use crate::expr::Expr;
use crate::plan::{Plan, PlanNode};
use crate::{Batches, Source};

/// Rows in memory, which can be scanned any number of times.
pub struct RowBuffer {
    /// A column reference for each column of `batches`.
    pub columns: Vec<Expr>,
    pub batches: Vec<RecordBatch>,
}

impl RowBuffer {
    /// Executes a prepared plan to completion, and keeps `columns` in the plan's row order.
    pub fn collect_plan(plan: Plan, columns: Vec<Expr>) -> Result<Self> {
        let batches = start_stream(
            plan,
            &columns,
            to_arrow_schema(&to_source_columns(&columns)),
        )?;
        Ok(Self {
            batches: batches.collect::<Result<_>>()?,
            columns,
        })
    }

    /// Returns a scan of the rows, as one stream.
    pub fn to_scan(self: &Arc<Self>) -> Result<Plan> {
        create_scan(self.clone(), &self.columns)
    }
}

impl Source for RowBuffer {
    fn columns(&self) -> Vec<Column> {
        to_source_columns(&self.columns)
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let batches: Vec<_> = self
            .batches
            .iter()
            .map(|batch| batch.project(projection).map_err(Error::internal))
            .collect();
        Ok(vec![Box::new(batches.into_iter())])
    }
}

/// A plan that executes as a query of its own when it is scanned.
struct IsolatedPlan {
    plan: Plan,
    columns: Vec<Expr>,
}

/// Returns a scan that streams `columns` of a prepared plan in the plan's row order.
///
/// DataFusion removes a sort unless it determines the order of the query's result or of a limit.
/// The scan makes `plan` the root of a separate query.
pub fn isolate_plan(plan: Plan, columns: Vec<Expr>) -> Result<Plan> {
    create_scan(
        Arc::new(IsolatedPlan {
            plan,
            columns: columns.clone(),
        }),
        &columns,
    )
}

impl Source for IsolatedPlan {
    fn columns(&self) -> Vec<Column> {
        to_source_columns(&self.columns)
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let columns: Vec<_> = projection
            .iter()
            .map(|&index| self.columns[index].clone())
            .collect();
        Ok(vec![start_stream(
            self.plan.clone(),
            &columns,
            to_arrow_schema(&to_source_columns(&columns)),
        )?])
    }
}

fn create_scan(source: Arc<dyn Source>, columns: &[Expr]) -> Result<Plan> {
    Plan::new(
        PlanNode::Scan(source, columns.iter().filter_map(Expr::as_column).collect()),
        Vec::new(),
    )
}

fn to_source_columns(columns: &[Expr]) -> Vec<Column> {
    columns
        .iter()
        .map(|column| Column::new(&column.name, column.ty.clone()))
        .collect()
}
