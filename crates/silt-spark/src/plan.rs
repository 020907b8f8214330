//! The logical plan of a query, with every name and type resolved.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{AsArray, UInt32Array};
use silt_types::{Error, Result};

use crate::Source;
use crate::error::{MAX_DEPTH, create_depth_limit_error};
use crate::expr::{ColumnReferences, Expr};
use crate::frame::{ColumnId, EvalBatch, ListElements};
use crate::syntax::{JoinKind, SortKey, WindowFrame};

/// An operator and the plans that produce its input.
#[derive(Clone)]
pub struct Plan {
    pub node: PlanNode,
    pub inputs: Vec<Plan>,
    height: usize,
}

/// A relational operator.
#[derive(Clone)]
pub enum PlanNode {
    Scan(Arc<dyn Source>, Vec<ColumnId>),
    /// Computes these columns and drops all others.
    Project(Vec<(ColumnId, Expr)>),
    /// Appends a computed column.
    Extend(ColumnId, Expr),
    Filter(Expr),
    /// Repeats each row for every element of an array, and appends the element as a column.
    Explode(ColumnId, Expr),
    Aggregate {
        keys: Vec<(ColumnId, Expr)>,
        calls: Vec<(ColumnId, AggregateCall)>,
    },
    /// Appends the result of a window function as a column.
    Window(ColumnId, AggregateCall),
    Join(JoinKind, Option<Expr>),
    /// Concatenates its inputs, which are projections with the same column ids.
    Union,
    Sort(Vec<SortKey<Expr>>),
    Limit {
        skip: usize,
        fetch: Option<usize>,
    },
}

/// A call of one of DataFusion's aggregate or window functions.
#[derive(Clone, Default, PartialEq)]
pub struct AggregateCall {
    pub function: &'static str,
    pub args: Vec<Expr>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    /// The keys of WITHIN GROUP.
    pub order: Vec<SortKey<Expr>>,
    pub over: Option<WindowSpec>,
}

/// An OVER clause.
#[derive(Clone, Default, PartialEq)]
pub struct WindowSpec {
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey<Expr>>,
    pub frame: Option<WindowFrame>,
}

impl AggregateCall {
    /// Returns a call of `row_number` that is partitioned by `partition` and has no sort keys.
    pub fn new_row_number(partition: Vec<Expr>) -> Self {
        Self {
            function: "row_number",
            over: Some(WindowSpec {
                partition,
                ..WindowSpec::default()
            }),
            ..Self::default()
        }
    }

    /// Iterates over the arguments and the expressions of every clause.
    pub fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let window_keys = self.over.iter_mut().flat_map(|over| {
            over.partition
                .iter_mut()
                .chain(over.order.iter_mut().map(|key| &mut key.value))
        });
        let sort_keys = self.order.iter_mut().map(|key| &mut key.value);
        self.args
            .iter_mut()
            .chain(&mut self.filter)
            .chain(sort_keys)
            .chain(window_keys)
    }
}

impl PlanNode {
    /// Returns the expressions that this operator evaluates.
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Project(columns) => columns.iter_mut().map(|(_, value)| value).collect(),
            Self::Extend(_, value)
            | Self::Filter(value)
            | Self::Explode(_, value)
            | Self::Join(_, Some(value)) => {
                vec![value]
            }
            Self::Aggregate { keys, calls } => {
                let keys = keys.iter_mut().map(|(_, key)| key);
                calls
                    .iter_mut()
                    .flat_map(|(_, call)| call.expressions_mut())
                    .chain(keys)
                    .collect()
            }
            Self::Window(_, call) => call.expressions_mut().collect(),
            Self::Sort(keys) => keys.iter_mut().map(|key| &mut key.value).collect(),
            Self::Scan(..) | Self::Join(_, None) | Self::Union | Self::Limit { .. } => Vec::new(),
        }
    }

    /// Returns copies of the expressions that this operator evaluates.
    pub fn to_expressions(&self) -> Vec<Expr> {
        self.clone()
            .expressions_mut()
            .into_iter()
            .map(|expression| expression.clone())
            .collect()
    }

    /// Returns this operator with `map` applied to each of its expressions.
    pub fn map_expressions(&self, map: &mut dyn FnMut(&Expr) -> Result<Expr>) -> Result<Self> {
        let mut node = self.clone();
        for expression in node.expressions_mut() {
            *expression = map(expression)?;
        }
        Ok(node)
    }
}

impl Plan {
    /// Fails if the plan would be more than `MAX_DEPTH` operators high.
    pub fn new(node: PlanNode, inputs: Vec<Plan>) -> Result<Self> {
        let height = 1 + inputs.iter().map(|input| input.height).max().unwrap_or(0);
        if height > MAX_DEPTH {
            return Err(create_depth_limit_error());
        }
        Ok(Self {
            node,
            inputs,
            height,
        })
    }

    /// Returns a plan that applies `node` to this plan's output.
    pub fn with_parent(self, node: PlanNode) -> Result<Self> {
        Self::new(node, vec![self])
    }

    /// Returns this plan with `map` applied to each expression of each operator.
    pub fn map_expressions(&self, map: &mut dyn FnMut(&Expr) -> Result<Expr>) -> Result<Self> {
        let inputs = self
            .inputs
            .iter()
            .map(|input| input.map_expressions(map))
            .collect::<Result<_>>()?;
        Self::new(self.node.map_expressions(map)?, inputs)
    }

    /// Returns the ids of the output columns, in order.
    pub fn get_output_ids(&self) -> Vec<ColumnId> {
        match &self.node {
            PlanNode::Scan(_, ids) => ids.clone(),
            PlanNode::Project(columns) => columns.iter().map(|(id, _)| *id).collect(),
            PlanNode::Aggregate { keys, calls } => keys
                .iter()
                .map(|(id, _)| *id)
                .chain(calls.iter().map(|(id, _)| *id))
                .collect(),
            PlanNode::Extend(id, _) | PlanNode::Explode(id, _) | PlanNode::Window(id, _) => {
                let mut ids = self.inputs[0].get_output_ids();
                ids.push(*id);
                ids
            }
            PlanNode::Join(JoinKind::Semi | JoinKind::Anti, _)
            | PlanNode::Filter(_)
            | PlanNode::Union
            | PlanNode::Sort(_)
            | PlanNode::Limit { .. } => self.inputs[0].get_output_ids(),
            PlanNode::Join(..) => self.inputs.iter().flat_map(Self::get_output_ids).collect(),
        }
    }

    /// Returns the columns of enclosing queries that this plan references.
    pub fn get_outer_references(&self) -> ColumnReferences {
        let mut references = ColumnReferences::new();
        for expression in self.node.to_expressions() {
            references.extend(expression.get_references());
        }
        for input in &self.inputs {
            if !references.is_empty() {
                for id in input.get_output_ids() {
                    references.remove(&id);
                }
            }
        }
        references.extend(self.inputs.iter().flat_map(Self::get_outer_references));
        references
    }

    /// Adds to `ids` every column that an operator or a subquery reads.
    pub fn collect_columns(&self, ids: &mut BTreeSet<ColumnId>) {
        for expression in self.node.to_expressions() {
            expression.visit(&mut |part| match part.as_subquery() {
                Some(plan) => plan.collect_columns(ids),
                None => ids.extend(part.as_column()),
            });
        }
        for input in &self.inputs {
            input.collect_columns(ids);
        }
    }

    /// Returns `true` if an expression of any operator contains a subquery.
    pub fn has_subquery(&self) -> bool {
        self.node.to_expressions().iter().any(Expr::has_subquery)
            || self.inputs.iter().any(Self::has_subquery)
    }

    /// Returns `true` if the plan produces exactly one row for any input.
    pub fn is_single_row(&self) -> bool {
        match &self.node {
            PlanNode::Aggregate { keys, .. } => keys.is_empty(),
            PlanNode::Project(_) => self.inputs[0].is_single_row(),
            _ => false,
        }
    }

    /// Returns `true` if the plan has one scan, and the output for each row is independent of all other rows.
    pub fn is_row_wise(&self) -> bool {
        matches!(
            self.node,
            PlanNode::Scan(..) | PlanNode::Project(_) | PlanNode::Filter(_) | PlanNode::Explode(..)
        ) && !self.node.to_expressions().iter().any(depends_on_other_rows)
            && self.inputs.iter().all(Self::is_row_wise)
    }

    /// Evaluates a row-wise plan over one batch of its scan.
    pub fn evaluate_batch(&self, scanned: EvalBatch) -> Result<EvalBatch> {
        let Some(input) = self.inputs.first() else {
            return Ok(scanned);
        };
        let batch = input.evaluate_batch(scanned)?;
        let take_rows =
            |indices: &UInt32Array| batch.take_rows(indices, batch.columns.keys().copied());
        match &self.node {
            PlanNode::Project(values) => {
                let columns = values
                    .iter()
                    .map(|(id, value)| Ok((*id, value.evaluate(&batch)?)));
                Ok(EvalBatch {
                    row_count: batch.row_count,
                    columns: columns.collect::<Result<_>>()?,
                })
            }
            PlanNode::Filter(condition) => {
                let mask = condition.evaluate_to_array(&batch)?;
                let indices = mask
                    .as_boolean()
                    .iter()
                    .zip(0..)
                    .filter(|(is_match, _)| *is_match == Some(true));
                let indices: Vec<u32> = indices.map(|(_, index)| index).collect();
                if indices.len() == batch.row_count {
                    Ok(batch)
                } else {
                    take_rows(&indices.into())
                }
            }
            PlanNode::Explode(id, lists) => {
                let elements = ListElements::from_lists(&lists.evaluate_to_array(&batch)?)?;
                let mut repeated = take_rows(&elements.row_indices)?;
                repeated.columns.insert(*id, elements.values.into());
                Ok(repeated)
            }
            _ => Err(Error::internal(
                "a plan that is not row-wise was evaluated over a single batch",
            )),
        }
    }
}

fn depends_on_other_rows(value: &Expr) -> bool {
    // Each remote task would restart the counter at zero.
    let mut has_row_counter = false;
    value.visit(&mut |part| {
        has_row_counter |= part.as_call("monotonically_increasing_id").is_some()
    });
    has_row_counter || value.has_subquery()
}
