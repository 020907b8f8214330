//! Executes subqueries, and replaces them with expressions that return the results.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt64Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use silt_types::{Error, Result, SqlType};

use super::decorrelate::Domain;
use super::materialize::RowBuffer;
use super::prepare::prepare_plan;
use crate::expr::{Expr, ExprKind};
use crate::frame::{ColumnId, Operand};
use crate::plan::{Plan, PlanNode};

/// Replaces each subquery of `node` with the result of `evaluate`, which is called once for copies
/// of the same subquery.
pub fn replace_subqueries(
    mut node: PlanNode,
    evaluate: &mut dyn FnMut(&Expr) -> Result<Expr>,
) -> Result<PlanNode> {
    let mut cache: Vec<(Expr, Expr)> = Vec::new();
    for expression in node
        .expressions_mut()
        .into_iter()
        .filter(|expression| expression.has_subquery())
    {
        *expression = expression.replace(&mut |part| {
            if part.as_subquery().is_none() {
                return Ok(None);
            }
            if let Some((_, result)) = cache.iter().find(|(subquery, _)| subquery == part) {
                return Ok(Some(result.clone()));
            }
            let result = evaluate(part)?;
            cache.push((part.clone(), result.clone()));
            Ok(Some(result))
        })?;
    }
    Ok(node)
}

/// Executes a subquery without outer references, and returns its value as a constant.
pub fn evaluate_uncorrelated(subquery: &Expr) -> Result<Expr> {
    let plan = get_plan(subquery)?;
    let value: ArrayRef = if let ExprKind::Exists(_) = subquery.kind {
        let result = collect_rows(
            &plan.clone().with_parent(PlanNode::Limit {
                skip: 0,
                fetch: Some(1),
            })?,
            Vec::new(),
        )?;
        let has_row = result.batches.iter().any(|batch| batch.num_rows() > 0);
        Arc::new(BooleanArray::from(vec![has_row != is_negated(subquery)]))
    } else {
        let result = collect_rows(plan, vec![get_value_column(subquery)?])?;
        let batch = result.batches.iter().find(|batch| batch.num_rows() > 0);
        batch
            .ok_or_else(|| Error::internal("a single-row subquery returned 0 rows"))?
            .column(0)
            .clone()
    };
    // A literal would be converted to an array again for each batch, and an IN list can be large.
    let kind = ExprKind::Call(Arc::new(move |_, _| {
        Ok(Operand::new_constant(value.clone()))
    }));
    Ok(Expr::new_leaf(kind, "subquery", subquery.ty.clone()))
}

/// Executes a correlated subquery for all rows of `outer_rows` at once. Returns a function of the
/// outer references that is defined on those rows.
pub fn evaluate_correlated(subquery: &Expr, outer_rows: &RowBuffer) -> Result<Expr> {
    let references: Vec<_> = subquery.get_references().into_values().collect();
    let (index, domain) = index_domain(&references, outer_rows)?;
    if index.keys.is_empty() {
        return Ok(Expr::new_null(subquery.ty.clone()));
    }
    let key_id = ColumnId::generate_unique();
    let plan = domain.decorrelate_plan(get_plan(subquery)?, key_id)?;
    let key = Expr::new_column(key_id, SqlType::Long);
    let values = match subquery.kind {
        ExprKind::Exists(_) => {
            collect_exists_results(plan, key, index.keys.len(), is_negated(subquery))?
        }
        _ => collect_scalar_results(&plan, key, index.keys.len(), get_value_column(subquery)?)?,
    };
    Expr::new_strict_call(
        "subquery",
        references,
        subquery.ty.clone(),
        move |args, row_count| {
            take(&values, &index.find_keys(args, row_count)?, None).map_err(Error::internal)
        },
    )
}

/// Maps the outer references' values to their domain key. It compares bits, because a subquery can
/// distinguish -0.0 from 0.0.
struct DomainIndex {
    converter: RowConverter,
    keys: HashMap<Box<[u8]>, u64>,
}

impl DomainIndex {
    fn find_keys(&self, args: &[Operand], row_count: usize) -> Result<UInt64Array> {
        let arrays = args
            .iter()
            .map(|arg| arg.to_array(row_count))
            .collect::<Result<Vec<_>>>()?;
        let rows = self
            .converter
            .convert_columns(&arrays)
            .map_err(Error::internal)?;
        let keys: Option<Vec<u64>> = rows
            .iter()
            .map(|row| self.keys.get(row.data()).copied())
            .collect();
        Ok(keys
            .ok_or_else(|| Error::internal("an outer row is missing from a subquery's domain"))?
            .into())
    }
}

/// Numbers the distinct combinations of values that `references` have in `outer_rows`.
fn index_domain(references: &[Expr], outer_rows: &RowBuffer) -> Result<(DomainIndex, Domain)> {
    let fields = references
        .iter()
        .map(|column| SortField::new(column.ty.to_arrow()))
        .collect();
    let converter = RowConverter::new(fields).map_err(Error::internal)?;
    let column_indices: Vec<_> = references
        .iter()
        .filter_map(|column| outer_rows.columns.iter().position(|other| other == column))
        .collect();
    let mut keys = HashMap::new();
    let mut positions = Vec::new();
    for (batch_index, batch) in outer_rows.batches.iter().enumerate() {
        let arrays: Vec<_> = column_indices
            .iter()
            .map(|&index| batch.column(index).clone())
            .collect();
        for (row_index, row) in converter
            .convert_columns(&arrays)
            .map_err(Error::internal)?
            .iter()
            .enumerate()
        {
            if !keys.contains_key(row.data()) {
                keys.insert(Box::from(row.data()), positions.len() as u64);
                positions.push((batch_index, row_index));
            }
        }
    }
    let mut values = HashMap::new();
    if !positions.is_empty() {
        for (id, &index) in references
            .iter()
            .filter_map(Expr::as_column)
            .zip(&column_indices)
        {
            values.insert(id, gather_values(outer_rows, index, &positions)?);
        }
    }
    Ok((
        DomainIndex { converter, keys },
        Domain::new(values, positions.len())?,
    ))
}

/// Returns the result of `[NOT] EXISTS` for each domain key.
fn collect_exists_results(
    plan: Plan,
    key: Expr,
    key_count: usize,
    is_negated: bool,
) -> Result<ArrayRef> {
    let id = ColumnId::generate_unique();
    let distinct_keys = plan.with_parent(PlanNode::Aggregate {
        keys: vec![(id, key)],
        calls: Vec::new(),
    })?;
    let mut results = vec![is_negated; key_count];
    for batch in collect_rows(&distinct_keys, vec![Expr::new_column(id, SqlType::Long)])?.batches {
        for &key in batch.column(0).as_primitive::<Int64Type>().values() {
            results[key as usize] = !is_negated;
        }
    }
    Ok(Arc::new(BooleanArray::from(results)))
}

/// Returns `value` for each domain key. `plan` has exactly one row for each.
fn collect_scalar_results(
    plan: &Plan,
    key: Expr,
    key_count: usize,
    value: Expr,
) -> Result<ArrayRef> {
    let result = collect_rows(plan, vec![key, value])?;
    let mut positions = vec![(0, 0); key_count];
    for (batch_index, batch) in result.batches.iter().enumerate() {
        for (row_index, &key) in batch
            .column(0)
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .enumerate()
        {
            positions[key as usize] = (batch_index, row_index);
        }
    }
    gather_values(&result, 1, &positions)
}

/// Returns the values of one column at `positions`, which are pairs of batch index and row index.
fn gather_values(
    rows: &RowBuffer,
    column_index: usize,
    positions: &[(usize, usize)],
) -> Result<ArrayRef> {
    let arrays: Vec<&dyn Array> = rows
        .batches
        .iter()
        .map(|batch| batch.column(column_index).as_ref())
        .collect();
    interleave(&arrays, positions).map_err(Error::internal)
}

fn collect_rows(plan: &Plan, columns: Vec<Expr>) -> Result<RowBuffer> {
    RowBuffer::collect_plan(prepare_plan(plan, &columns)?, columns)
}

fn get_plan(subquery: &Expr) -> Result<&Plan> {
    subquery
        .as_subquery()
        .ok_or_else(|| Error::internal(format!("`{}` is not a subquery", subquery.name)))
}

fn get_value_column(subquery: &Expr) -> Result<Expr> {
    Ok(Expr::new_column(
        get_plan(subquery)?.get_output_ids()[0],
        subquery.ty.clone(),
    ))
}

fn is_negated(subquery: &Expr) -> bool {
    subquery.name == "not exists"
}
