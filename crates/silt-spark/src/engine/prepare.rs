//! Rewrites a bound plan into a prepared plan, which has no subqueries and keeps their row order.
//!
//! As in Spark, the order of a sorted subquery is visible to the operators above it, such as
//! `first`, `collect_list` and LIMIT, up to the first join, union or aggregation.

use std::sync::Arc;

use silt_types::{Error, Result, SqlType};

use super::materialize::{RowBuffer, isolate_plan};
use super::scalar::combine_conjuncts;
use super::subquery::{evaluate_correlated, evaluate_uncorrelated, replace_subqueries};
use crate::expr::{ColumnReferences, Expr, ExprKind};
use crate::frame::ColumnId;
use crate::plan::{AggregateCall, Plan, PlanNode};
use crate::syntax::{JoinKind, SortKey, WindowFrame};

/// The window functions whose result depends on the order of rows with equal sort keys.
const ORDER_SENSITIVE_FUNCTIONS: &[&str] = &["first_value", "last_value", "nth_value", "array_agg"];
/// The order-sensitive window functions that ignore the frame.
const POSITIONAL_FUNCTIONS: &[&str] = &["row_number", "ntile", "lag", "lead"];

#[derive(Clone, Copy, PartialEq)]
enum RowOrder {
    Unspecified,
    /// A sort defines the order, and only projections and limits follow it.
    Sorted,
    /// The rows arrive in order as a single stream.
    Streamed,
    /// Windows may have reordered the rows. This column has their original positions.
    Numbered(ColumnId),
}

struct PreparedPlan {
    plan: Plan,
    order: RowOrder,
}

/// Prepares `plan` so that it produces at least the column references `outputs`. Executes its subqueries.
pub fn prepare_plan(plan: &Plan, outputs: &[Expr]) -> Result<Plan> {
    let required = outputs.iter().flat_map(Expr::get_references).collect();
    Ok(prepare_tree(plan, &required)?.plan)
}

/// Returns an ascending sort key on a BIGINT column.
pub fn create_ordinal_key(id: ColumnId) -> SortKey<Expr> {
    SortKey {
        value: Expr::new_column(id, SqlType::Long),
        is_descending: false,
        nulls_first: true,
    }
}

/// `required` has the columns that the operators above `plan` read.
fn prepare_tree(plan: &Plan, required: &ColumnReferences) -> Result<PreparedPlan> {
    let mut node = plan.node.clone();
    if let PlanNode::Project(columns) = &mut node {
        columns.retain(|(id, _)| required.contains_key(id));
    }
    let mut input_required = match node {
        PlanNode::Project(_) | PlanNode::Aggregate { .. } => ColumnReferences::new(),
        _ => required.clone(),
    };
    input_required.extend(node.to_expressions().iter().flat_map(Expr::get_references));
    let mut inputs = Vec::new();
    for input in &plan.inputs {
        inputs.push(prepare_tree(input, &input_required)?);
    }
    prepare_node(node, inputs, &input_required)
}

/// `required` has the columns that `node` and the operators above it read.
#[inline(never)]
fn prepare_node(
    node: PlanNode,
    mut inputs: Vec<PreparedPlan>,
    required: &ColumnReferences,
) -> Result<PreparedPlan> {
    let node = replace_subqueries(node, &mut |subquery| {
        if subquery.get_references().is_empty() {
            evaluate_uncorrelated(subquery)
        } else {
            Ok(subquery.clone())
        }
    })?;
    // The other conjuncts apply first: they provide join keys, and may guard a cast in a subquery.
    let (mut output, conjuncts) = match &node {
        PlanNode::Filter(condition) if condition.has_subquery() => {
            let (correlated, simple) = partition_conjuncts(condition);
            match combine_conjuncts(simple)? {
                Some(condition) => (
                    build_node(PlanNode::Filter(condition), inputs, required)?,
                    correlated,
                ),
                None => (inputs.remove(0), correlated),
            }
        }
        PlanNode::Join(JoinKind::Inner, Some(condition)) if condition.has_subquery() => {
            let (correlated, simple) = partition_conjuncts(condition);
            (
                build_node(
                    PlanNode::Join(JoinKind::Inner, combine_conjuncts(simple)?),
                    inputs,
                    required,
                )?,
                correlated,
            )
        }
        _ => return build_correlated_node(node, inputs, required),
    };
    for conjunct in conjuncts {
        // A join would lose the row order.
        if output.order == RowOrder::Unspecified
            && let Some((join, right)) = convert_to_semi_join(&conjunct, &output.plan)?
        {
            let right_required = join
                .to_expressions()
                .iter()
                .flat_map(Expr::get_references)
                .collect();
            output = build_node(
                join,
                vec![output, prepare_tree(&right, &right_required)?],
                required,
            )?;
        } else {
            output = build_correlated_node(PlanNode::Filter(conjunct), vec![output], required)?;
        }
    }
    Ok(output)
}

/// Returns the conjuncts that have a subquery, and the others.
fn partition_conjuncts(condition: &Expr) -> (Vec<Expr>, Vec<Expr>) {
    condition
        .split_conjuncts()
        .into_iter()
        .partition(Expr::has_subquery)
}

/// Converts `[NOT] EXISTS` to a join and its right input, if only the subquery's topmost filter is
/// correlated. Unlike the general method, this does not buffer `left`.
fn convert_to_semi_join(conjunct: &Expr, left: &Plan) -> Result<Option<(PlanNode, Plan)>> {
    let ExprKind::Exists(subquery) = &conjunct.kind else {
        return Ok(None);
    };
    let mut plan = subquery.as_ref();
    while let PlanNode::Project(_) = plan.node {
        plan = &plan.inputs[0];
    }
    let PlanNode::Filter(condition) = &plan.node else {
        return Ok(None);
    };
    if condition.has_subquery() || !plan.inputs[0].get_outer_references().is_empty() {
        return Ok(None);
    }
    let left_ids = left.get_output_ids();
    let (correlated, local): (Vec<_>, Vec<_>) = condition
        .split_conjuncts()
        .into_iter()
        .partition(|part| part.get_column_ids().iter().any(|id| left_ids.contains(id)));
    let mut right = plan.inputs[0].clone();
    if let Some(condition) = combine_conjuncts(local)? {
        right = right.with_parent(PlanNode::Filter(condition))?;
    }
    let kind = if conjunct.name == "not exists" {
        JoinKind::Anti
    } else {
        JoinKind::Semi
    };
    Ok(Some((
        PlanNode::Join(kind, combine_conjuncts(correlated)?),
        right,
    )))
}

/// Evaluates each correlated subquery of `node` over the input that has its outer references.
fn build_correlated_node(
    node: PlanNode,
    mut inputs: Vec<PreparedPlan>,
    required: &ColumnReferences,
) -> Result<PreparedPlan> {
    let mut buffers: Vec<Option<Arc<RowBuffer>>> = vec![None; inputs.len()];
    let node = replace_subqueries(node, &mut |subquery| {
        let index = find_referenced_input(subquery, &inputs)?;
        let buffer = match &buffers[index] {
            Some(buffer) => buffer,
            None => buffers[index].insert(inputs[index].buffer_rows(required)?),
        };
        evaluate_correlated(subquery, buffer)
    })?;
    build_node(node, inputs, required)
}

fn find_referenced_input(subquery: &Expr, inputs: &[PreparedPlan]) -> Result<usize> {
    let references = subquery.get_references();
    for (index, input) in inputs.iter().enumerate() {
        let ids = input.plan.get_output_ids();
        if references.keys().all(|id| ids.contains(id)) {
            return Ok(index);
        }
    }
    if inputs.len() > 1 {
        return Err(Error::unsupported(
            "a subquery that references both sides of an outer, semi or anti join",
        )
        .with_hint("reference only one side in ON, or move the subquery to WHERE"));
    }
    Err(
        Error::unsupported("a subquery that references a column which DISTINCT removes")
            .with_hint("add the subquery to the SELECT list, and sort by its alias"),
    )
}

/// Adds `node`, which has no subqueries, above `inputs`.
fn build_node(
    mut node: PlanNode,
    mut inputs: Vec<PreparedPlan>,
    required: &ColumnReferences,
) -> Result<PreparedPlan> {
    let order = match &mut node {
        PlanNode::Sort(_) => RowOrder::Sorted,
        PlanNode::Scan(..) | PlanNode::Join(..) | PlanNode::Union => RowOrder::Unspecified,
        PlanNode::Project(_) | PlanNode::Limit { .. } => inputs[0].order,
        PlanNode::Extend(..) | PlanNode::Filter(_) | PlanNode::Explode(..) => {
            inputs[0].stream_in_order(required)?
        }
        PlanNode::Aggregate { .. } => {
            inputs[0].stream_in_order(required)?;
            RowOrder::Unspecified
        }
        PlanNode::Window(_, call) => {
            let order = inputs[0].number_rows(required)?;
            if let RowOrder::Numbered(ordinal) = order {
                add_tiebreaker(call, ordinal);
            }
            order
        }
    };
    // Only consecutive windows share the ordinal column.
    let is_ordinal_dropped =
        matches!(order, RowOrder::Numbered(_)) && !matches!(node, PlanNode::Window(..));
    let plan = Plan::new(node, inputs.into_iter().map(|input| input.plan).collect())?;
    Ok(PreparedPlan {
        plan,
        order: if is_ordinal_dropped {
            RowOrder::Unspecified
        } else {
            order
        },
    })
}

/// Makes a window function see rows with equal sort keys in the order of the column `ordinal`.
fn add_tiebreaker(call: &mut AggregateCall, ordinal: ColumnId) {
    let Some(over) = &mut call.over else { return };
    let is_order_sensitive = ORDER_SENSITIVE_FUNCTIONS.contains(&call.function);
    if is_order_sensitive && over.order.is_empty() && over.frame.is_none() {
        over.frame = Some(WindowFrame {
            is_range: false,
            start: None,
            end: None,
        });
    }
    // Another sort key would change the bounds of a RANGE frame, and the peers of a rank.
    let has_rows_frame = over.frame.is_some_and(|frame| !frame.is_range) && !call.args.is_empty();
    if POSITIONAL_FUNCTIONS.contains(&call.function) || has_rows_frame {
        over.order.push(create_ordinal_key(ordinal));
    }
}

impl PreparedPlan {
    fn get_required_columns(&self, required: &ColumnReferences) -> Vec<Expr> {
        self.plan
            .get_output_ids()
            .iter()
            .filter_map(|id| required.get(id))
            .cloned()
            .collect()
    }

    /// Executes the plan, and replaces it with a scan of the result.
    fn buffer_rows(&mut self, required: &ColumnReferences) -> Result<Arc<RowBuffer>> {
        let mut columns = self.get_required_columns(required);
        match self.order {
            RowOrder::Sorted => self.order = RowOrder::Streamed,
            RowOrder::Numbered(ordinal) => columns.push(Expr::new_column(ordinal, SqlType::Long)),
            RowOrder::Unspecified | RowOrder::Streamed => {}
        }
        let buffer = Arc::new(RowBuffer::collect_plan(self.plan.clone(), columns)?);
        self.plan = buffer.to_scan()?;
        Ok(buffer)
    }

    /// Protects a sort from DataFusion's optimizer, and returns the new order.
    fn stream_in_order(&mut self, required: &ColumnReferences) -> Result<RowOrder> {
        if self.order == RowOrder::Sorted {
            self.plan = isolate_plan(self.plan.clone(), self.get_required_columns(required))?;
            self.order = RowOrder::Streamed;
        }
        Ok(self.order)
    }

    /// Appends an ordinal column if the rows are ordered, and returns the new order.
    fn number_rows(&mut self, required: &ColumnReferences) -> Result<RowOrder> {
        if self.stream_in_order(required)? == RowOrder::Streamed {
            let ordinal = ColumnId::generate_unique();
            self.plan = self.plan.clone().with_parent(PlanNode::Window(
                ordinal,
                AggregateCall::new_row_number(Vec::new()),
            ))?;
            self.order = RowOrder::Numbered(ordinal);
        }
        Ok(self.order)
    }
}
