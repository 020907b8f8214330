//! Rewrites a correlated subquery as one plan that computes its rows for all outer rows.
//!
//! The domain is the set of distinct values of the outer references, numbered by a domain key. The
//! rewritten plan has the key as an additional column, and its rows with key `k` are exactly the
//! subquery's rows for the values `k`. This is the dependent join of Neumann and Kemper,
//! "Unnesting Arbitrary Queries" (2015), with the key in place of the values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use arrow::compute::is_not_null;
use arrow::compute::kernels::{cmp, zip::zip};
use arrow::datatypes::Int64Type;
use silt_types::{Error, Result, SqlType};

use super::materialize::RowBuffer;
use super::prepare::create_ordinal_key;
use super::scalar::combine_conjuncts;
use crate::expr::Expr;
use crate::frame::ColumnId;
use crate::plan::{AggregateCall, Plan, PlanNode};
use crate::syntax::JoinKind;

const BATCH_ROW_COUNT: usize = 8192;

/// The distinct values of a subquery's outer references.
pub struct Domain {
    /// The values of each outer column, indexed by domain key.
    values: HashMap<ColumnId, ArrayRef>,
    /// One column with every domain key.
    key_batches: Vec<RecordBatch>,
}

impl Domain {
    /// Each array in `values` has `key_count` elements.
    pub fn new(values: HashMap<ColumnId, ArrayRef>, key_count: usize) -> Result<Self> {
        let mut key_batches = Vec::new();
        for start in (0..key_count).step_by(BATCH_ROW_COUNT) {
            let keys = Int64Array::from_iter_values(
                start as i64..key_count.min(start + BATCH_ROW_COUNT) as i64,
            );
            key_batches.push(
                RecordBatch::try_from_iter([("key", Arc::new(keys) as ArrayRef)])
                    .map_err(Error::internal)?,
            );
        }
        Ok(Self {
            values,
            key_batches,
        })
    }

    /// Returns `plan` without outer references, and with the domain key in the column `key`.
    pub fn decorrelate_plan(&self, plan: &Plan, key: ColumnId) -> Result<Plan> {
        if is_correlated(plan) {
            self.decorrelate_node(plan, key)
        } else {
            self.join_keys(plan.clone(), key, Vec::new())
        }
    }

    fn decorrelate_node(&self, plan: &Plan, key: ColumnId) -> Result<Plan> {
        match &plan.node {
            PlanNode::Filter(condition) | PlanNode::Join(JoinKind::Inner, Some(condition))
                if !plan.inputs.iter().any(is_correlated) =>
            {
                self.decorrelate_condition(plan, condition, key)
            }
            PlanNode::Join(kind, condition) => {
                self.decorrelate_join(*kind, condition.as_ref(), &plan.inputs, key)
            }
            PlanNode::Aggregate { keys, calls } => {
                self.decorrelate_aggregate(keys, calls, &plan.inputs[0], key)
            }
            PlanNode::Limit { skip, fetch } => {
                self.decorrelate_limit(*skip, *fetch, &plan.inputs[0], key)
            }
            // Each input stays a projection, so that the columns of all inputs have the same order.
            PlanNode::Union => {
                let inputs = plan
                    .inputs
                    .iter()
                    .map(|input| self.decorrelate_node(input, key));
                Plan::new(PlanNode::Union, inputs.collect::<Result<_>>()?)
            }
            PlanNode::Scan(..) => self.join_keys(plan.clone(), key, Vec::new()),
            PlanNode::Project(_)
            | PlanNode::Extend(..)
            | PlanNode::Filter(_)
            | PlanNode::Explode(..)
            | PlanNode::Window(..)
            | PlanNode::Sort(_) => {
                let mut node = plan
                    .node
                    .map_expressions(&mut |value| self.replace_references(value, key))?;
                match &mut node {
                    PlanNode::Project(columns) => columns.push((key, to_bigint_column(key))),
                    PlanNode::Window(_, call) => call
                        .over
                        .get_or_insert_default()
                        .partition
                        .push(to_bigint_column(key)),
                    _ => {}
                }
                self.decorrelate_plan(&plan.inputs[0], key)?
                    .with_parent(node)
            }
        }
    }

    /// Turns the correlated conjuncts of a filter or inner join into the condition of a join with the
    /// domain, which avoids a cross product. The inputs of `plan` are uncorrelated.
    fn decorrelate_condition(&self, plan: &Plan, condition: &Expr, key: ColumnId) -> Result<Plan> {
        let (correlated, local): (Vec<_>, Vec<_>) =
            condition.split_conjuncts().into_iter().partition(|part| {
                part.get_references()
                    .keys()
                    .any(|id| self.values.contains_key(id))
            });
        let input = match (&plan.node, combine_conjuncts(local)?) {
            (PlanNode::Join(kind, _), local) => {
                Plan::new(PlanNode::Join(*kind, local), plan.inputs.clone())?
            }
            (_, Some(local)) => plan.inputs[0]
                .clone()
                .with_parent(PlanNode::Filter(local))?,
            (_, None) => plan.inputs[0].clone(),
        };
        self.join_keys(input, key, correlated)
    }

    fn decorrelate_join(
        &self,
        kind: JoinKind,
        condition: Option<&Expr>,
        inputs: &[Plan],
        key: ColumnId,
    ) -> Result<Plan> {
        // A side needs the key if it is correlated, or if its unmatched rows are in the output.
        let right_needs_key =
            is_correlated(&inputs[1]) || matches!(kind, JoinKind::Right | JoinKind::Full);
        let left_needs_key =
            is_correlated(&inputs[0]) || !matches!(kind, JoinKind::Inner | JoinKind::Right);
        let (left_key, right_key) = match (kind, left_needs_key, right_needs_key) {
            (_, _, false) => (Some(key), None),
            (_, false, _) => (None, Some(key)),
            (JoinKind::Full, ..) => (
                Some(ColumnId::generate_unique()),
                Some(ColumnId::generate_unique()),
            ),
            (JoinKind::Right, ..) => (Some(ColumnId::generate_unique()), Some(key)),
            _ => (Some(key), Some(ColumnId::generate_unique())),
        };
        let mut conjuncts = Vec::new();
        if let (Some(left_key), Some(right_key)) = (left_key, right_key) {
            conjuncts.push(create_equality(left_key, right_key)?);
        }
        if let Some(condition) = condition {
            conjuncts.push(self.replace_references(condition, left_key.unwrap_or(key))?);
        }
        let mut sides = Vec::new();
        for (input, side_key) in inputs.iter().zip([left_key, right_key]) {
            sides.push(match side_key {
                Some(side_key) => self.decorrelate_plan(input, side_key)?,
                None => input.clone(),
            });
        }
        let join = Plan::new(PlanNode::Join(kind, combine_conjuncts(conjuncts)?), sides)?;
        match (kind, left_key, right_key) {
            (JoinKind::Full, Some(left_key), Some(right_key)) => join.with_parent(
                PlanNode::Extend(key, create_coalesce(left_key, to_bigint_column(right_key))?),
            ),
            _ => Ok(join),
        }
    }

    fn decorrelate_aggregate(
        &self,
        group_keys: &[(ColumnId, Expr)],
        calls: &[(ColumnId, AggregateCall)],
        input: &Plan,
        key: ColumnId,
    ) -> Result<Plan> {
        for (_, call) in calls {
            self.check_aggregate_arguments(call)?;
        }
        let input_key = ColumnId::generate_unique();
        let input = self.decorrelate_plan(input, input_key)?;
        let create_node = |output_key, calls| {
            let mut keys = group_keys.to_vec();
            keys.push((output_key, to_bigint_column(input_key)));
            PlanNode::Aggregate { keys, calls }
                .map_expressions(&mut |value| self.replace_references(value, input_key))
        };
        if !group_keys.is_empty() {
            return input.with_parent(create_node(key, calls.to_vec())?);
        }

        // Without GROUP BY, a key with no input rows still has one output row, in which `count` is 0
        // and every other function is NULL.
        let mut calls = calls.to_vec();
        let mut counts = Vec::new();
        for (id, _) in calls
            .iter_mut()
            .filter(|(_, call)| call.function == "count")
        {
            let nullable_id = ColumnId::generate_unique();
            counts.push(PlanNode::Extend(
                *id,
                create_coalesce(nullable_id, Expr::new_literal(0_i64, SqlType::Long))?,
            ));
            *id = nullable_id;
        }
        let group_key = ColumnId::generate_unique();
        let groups = input.with_parent(create_node(group_key, calls)?)?;
        let join = PlanNode::Join(JoinKind::Left, Some(create_equality(key, group_key)?));
        counts.into_iter().try_fold(
            Plan::new(join, vec![self.scan_keys(key)?, groups])?,
            Plan::with_parent,
        )
    }

    /// In standard SQL, an aggregate of only outer columns belongs to the outer query.
    fn check_aggregate_arguments(&self, call: &AggregateCall) -> Result<()> {
        let references: Vec<_> = call.args.iter().flat_map(Expr::get_references).collect();
        if !references.is_empty()
            && references
                .iter()
                .all(|(id, _)| self.values.contains_key(id))
        {
            return Err(Error::unsupported(
                "an aggregate in a subquery whose arguments are all outer columns",
            )
            .with_hint("compute the aggregate in the outer query"));
        }
        Ok(())
    }

    /// Applies LIMIT and OFFSET to each key's rows separately.
    fn decorrelate_limit(
        &self,
        skip: usize,
        fetch: Option<usize>,
        input: &Plan,
        key: ColumnId,
    ) -> Result<Plan> {
        let row_number = ColumnId::generate_unique();
        let last = fetch.map_or(u64::MAX, |fetch| (skip as u64).saturating_add(fetch as u64));
        let condition = Expr::new_strict_call(
            "limit",
            vec![to_bigint_column(row_number)],
            SqlType::Boolean,
            move |args, _| {
                let numbers = args[0].array.as_primitive::<Int64Type>();
                Ok(Arc::new(BooleanArray::from_unary(numbers, |number| {
                    number as u64 > skip as u64 && number as u64 <= last
                })))
            },
        )?;
        let window = PlanNode::Window(
            row_number,
            AggregateCall::new_row_number(vec![to_bigint_column(key)]),
        );
        let plan = self
            .decorrelate_plan(input, key)?
            .with_parent(window)?
            .with_parent(PlanNode::Filter(condition))?;
        if is_ordered(input) {
            plan.with_parent(PlanNode::Sort(vec![create_ordinal_key(row_number)]))
        } else {
            Ok(plan)
        }
    }

    /// Joins the uncorrelated `plan` with the domain keys on `conjuncts`, and keeps its row order.
    fn join_keys(&self, plan: Plan, key: ColumnId, conjuncts: Vec<Expr>) -> Result<Plan> {
        let join = PlanNode::Join(JoinKind::Inner, combine_conjuncts(conjuncts)?);
        let join = join.map_expressions(&mut |value| self.replace_references(value, key))?;
        if !is_ordered(&plan) {
            return Plan::new(join, vec![self.scan_keys(key)?, plan]);
        }
        let ordinal = ColumnId::generate_unique();
        let numbered = plan.with_parent(PlanNode::Window(
            ordinal,
            AggregateCall::new_row_number(Vec::new()),
        ))?;
        Plan::new(join, vec![self.scan_keys(key)?, numbered])?
            .with_parent(PlanNode::Sort(vec![create_ordinal_key(ordinal)]))
    }

    fn scan_keys(&self, key: ColumnId) -> Result<Plan> {
        Arc::new(RowBuffer {
            columns: vec![to_bigint_column(key)],
            batches: self.key_batches.clone(),
        })
        .to_scan()
    }

    /// Replaces each outer reference, also in nested subqueries, with a lookup by the column `key`.
    fn replace_references(&self, expression: &Expr, key: ColumnId) -> Result<Expr> {
        expression.replace(
            &mut |part| match part.as_column().and_then(|id| self.values.get(&id)) {
                Some(values) => {
                    Expr::new_lookup(values.clone(), to_bigint_column(key), part.ty.clone())
                        .map(Some)
                }
                None => part.map_subquery(&mut |value| self.replace_references(value, key)),
            },
        )
    }
}

fn is_correlated(plan: &Plan) -> bool {
    !plan.get_outer_references().is_empty()
}

fn is_ordered(plan: &Plan) -> bool {
    match plan.node {
        PlanNode::Sort(_) => true,
        PlanNode::Project(_)
        | PlanNode::Extend(..)
        | PlanNode::Filter(_)
        | PlanNode::Explode(..)
        | PlanNode::Limit { .. } => is_ordered(&plan.inputs[0]),
        PlanNode::Scan(..)
        | PlanNode::Aggregate { .. }
        | PlanNode::Window(..)
        | PlanNode::Join(..)
        | PlanNode::Union => false,
    }
}

fn to_bigint_column(id: ColumnId) -> Expr {
    Expr::new_column(id, SqlType::Long)
}

fn create_equality(left: ColumnId, right: ColumnId) -> Result<Expr> {
    Expr::new_strict_call(
        "=",
        vec![to_bigint_column(left), to_bigint_column(right)],
        SqlType::Boolean,
        |args, _| {
            Ok(Arc::new(
                cmp::eq(&args[0], &args[1]).map_err(Error::internal)?,
            ))
        },
    )
}

fn create_coalesce(id: ColumnId, default: Expr) -> Result<Expr> {
    Expr::new_strict_call(
        "coalesce",
        vec![to_bigint_column(id), default],
        SqlType::Long,
        |args, row_count| {
            let values = args[0].to_array(row_count)?;
            let is_valid = is_not_null(&values).map_err(Error::internal)?;
            zip(&is_valid, &values, &args[1]).map_err(Error::internal)
        },
    )
}
