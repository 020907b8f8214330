//! Converts a prepared plan to a DataFusion plan. Columns are named by their ids, so no name is ambiguous.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{JoinType, UnnestOptions};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{
    self as logical, LogicalPlan, LogicalPlanBuilder, Projection, Union, Volatility,
};

use super::aggregate::{lower_aggregate, lower_window};
use super::float::normalize_floats;
use super::scalar::{
    lower_expression, lower_join_condition, lower_key, lower_sort_keys, to_column, wrap_as_function,
};
use super::scan::SourceTable;
use super::to_datafusion_error;
use crate::expr::Expr;
use crate::frame::ColumnId;
use crate::plan::{Plan, PlanNode};
use crate::syntax::JoinKind;
use crate::{Source, types};

/// Lowers `plan`, which has no subqueries.
pub fn lower_plan(plan: &Plan) -> Result<LogicalPlan> {
    let mut inputs = Vec::new();
    for input in &plan.inputs {
        inputs.push(Arc::new(lower_plan(input)?));
    }
    lower_node(&plan.node, inputs)
}

#[inline(never)]
fn lower_node(node: &PlanNode, inputs: Vec<Arc<LogicalPlan>>) -> Result<LogicalPlan> {
    let create_builder = || LogicalPlanBuilder::from(inputs[0].clone());
    match node {
        PlanNode::Scan(source, ids) => lower_scan(source, ids),
        PlanNode::Project(values) => {
            create_projection(inputs[0].clone(), lower_named(values, lower_expression)?)
        }
        PlanNode::Extend(id, value) => append_columns(
            inputs[0].clone(),
            vec![lower_expression(value)?.alias(to_column(*id).name)],
        ),
        // DataFusion extracts a join's keys only from the filter directly above it.
        PlanNode::Filter(condition) if matches!(inputs[0].as_ref(), LogicalPlan::Join(_)) => {
            lower_join_condition(condition)?
                .into_iter()
                .try_fold(create_builder(), LogicalPlanBuilder::filter)?
                .build()
        }
        PlanNode::Filter(condition) => create_builder()
            .filter(lower_expression(condition)?)?
            .build(),
        PlanNode::Explode(id, lists) => {
            let input = append_columns(
                inputs[0].clone(),
                vec![lower_expression(lists)?.alias(to_column(*id).name)],
            )?;
            let options = UnnestOptions::new().with_preserve_nulls(false);
            LogicalPlanBuilder::from(input)
                .unnest_column_with_options(to_column(*id), options)?
                .build()
        }
        PlanNode::Aggregate { keys, calls } => create_builder()
            .aggregate(
                lower_named(keys, lower_key)?,
                lower_named(calls, lower_aggregate)?,
            )?
            .build(),
        PlanNode::Window(id, call) => {
            let mut call = call.clone();
            let over = call.over.get_or_insert_default();
            let keys = over
                .partition
                .iter_mut()
                .chain(over.order.iter_mut().map(|key| &mut key.value));
            let builder = precompute_keys(inputs[0].clone(), keys)?;
            builder
                .window([lower_window(&call)?.alias(to_column(*id).name)])?
                .build()
        }
        PlanNode::Join(kind, condition) => {
            let right = inputs[1].as_ref().clone();
            let predicates = match condition {
                Some(condition) => lower_join_condition(condition)?,
                None if *kind == JoinKind::Inner => {
                    return create_builder().cross_join(right)?.build();
                }
                None => vec![logical::lit(true)],
            };
            create_builder()
                .join_on(right, to_join_type(*kind), predicates)?
                .build()
        }
        PlanNode::Union => Ok(LogicalPlan::Union(Union::try_new_with_loose_types(
            inputs.clone(),
        )?)),
        PlanNode::Sort(keys) => {
            let mut keys = keys.clone();
            let builder =
                precompute_keys(inputs[0].clone(), keys.iter_mut().map(|key| &mut key.value))?;
            builder
                .sort(lower_sort_keys(&keys, lower_expression)?)?
                .build()
        }
        // DataFusion's sort panics if its fetch count is 0.
        PlanNode::Limit { fetch: Some(0), .. } => {
            create_builder().filter(logical::lit(false))?.build()
        }
        PlanNode::Limit { skip, fetch } => create_builder().limit(*skip, *fetch)?.build(),
    }
}

fn lower_scan(source: &Arc<dyn Source>, ids: &[ColumnId]) -> Result<LogicalPlan> {
    let mut fields = Vec::new();
    for (id, column) in ids.iter().zip(source.columns()) {
        fields.push(Field::new(
            to_column(*id).name,
            types::strip_metadata(&column.ty).to_arrow(),
            true,
        ));
    }
    let table = SourceTable {
        source: source.clone(),
        schema: Arc::new(Schema::new(fields)),
    };
    let scan =
        LogicalPlanBuilder::scan("source", provider_as_source(Arc::new(table)), None)?.build()?;
    // The operators above the scan use unqualified names.
    let columns = scan.schema().columns().into_iter();
    let unqualified = columns
        .map(|column| logical::Expr::Column(column.clone()).alias(column.name))
        .collect();
    create_projection(Arc::new(scan), unqualified)
}

fn lower_named<T>(
    values: &[(ColumnId, T)],
    lower: fn(&T) -> Result<logical::Expr>,
) -> Result<Vec<logical::Expr>> {
    values
        .iter()
        .map(|(id, value)| Ok(lower(value)?.alias(to_column(*id).name)))
        .collect()
}

fn create_projection(input: Arc<LogicalPlan>, values: Vec<logical::Expr>) -> Result<LogicalPlan> {
    Projection::try_new(values, input).map(LogicalPlan::Projection)
}

fn append_columns(input: Arc<LogicalPlan>, columns: Vec<logical::Expr>) -> Result<LogicalPlan> {
    let mut values: Vec<_> = input
        .schema()
        .columns()
        .into_iter()
        .map(logical::Expr::Column)
        .collect();
    values.extend(columns);
    create_projection(input, values)
}

/// Appends the normalized sort `keys` to `input` as columns, and replaces each key with its column.
///
/// DataFusion would evaluate a key expression again for each merge, which breaks a volatile key.
fn precompute_keys<'a>(
    input: Arc<LogicalPlan>,
    keys: impl Iterator<Item = &'a mut Expr>,
) -> Result<LogicalPlanBuilder> {
    // DataFusion can reject its own plan after it drops a key that is constant above a global aggregate,
    // or equal to another key in one input of a union.
    let hides_keys = input.exists(|plan| match plan {
        LogicalPlan::Aggregate(aggregate) => Ok(aggregate.group_expr.is_empty()),
        _ => Ok(matches!(plan, LogicalPlan::Union(_))),
    })?;
    let mut columns = Vec::new();
    for key in keys {
        let normalized = normalize_floats(key).map_err(to_datafusion_error)?;
        if hides_keys || normalized.as_column().is_none() {
            let id = ColumnId::generate_unique();
            *key = Expr::new_column(id, normalized.ty.clone());
            columns.push(
                wrap_as_function(&normalized, Volatility::Volatile).alias(to_column(id).name),
            );
        }
    }
    Ok(if columns.is_empty() {
        input.into()
    } else {
        append_columns(input, columns)?.into()
    })
}

fn to_join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
    }
}
