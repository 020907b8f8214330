//! Boolean operators and conditional expressions.
//!
//! They short-circuit: a branch is evaluated only for the rows that reach it, so a condition can
//! guard a cast or a division.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, new_null_array};
use arrow::compute::{self, interleave};
use silt_types::{Error, ErrorClass, Result, SqlType};

use super::{Function, define_builder, define_row, define_row_with_nulls, define_sql};
use crate::bind::Binder;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::frame::{EvalBatch, Operand};
use crate::types;

/// The boolean and conditional functions.
pub const FUNCTIONS: &[Function] = &[
    define_builder("and", "boolean, boolean...", "", |_, operands| {
        build_logical_expr(operands, false)
    }),
    define_builder("or", "boolean, boolean...", "", |_, operands| {
        build_logical_expr(operands, true)
    }),
    define_builder("not", "boolean", "", |_, args| {
        build_predicate("not", args, |array| compute::not(array.as_boolean()))
    }),
    define_builder("case", "any, any, any...", "", bind_case),
    define_builder("case of", "any, any, any...", "", |binder, args| {
        bind_simple_case(binder, "=", args)
    }),
    define_builder(
        "if, iff",
        "boolean, T, T -> T",
        "The second argument if the first is true, otherwise the third.",
        bind_case,
    ),
    define_builder(
        "coalesce",
        "T, T... -> T",
        "The first non-NULL argument.",
        |_, args| {
            let result_type = args[0].ty.clone();
            Expr::new_lazy_call("coalesce", args, result_type, Arc::new(evaluate_coalesce))
        },
    ),
    define_sql(
        "nvl, ifnull",
        "T, T -> T",
        "The first argument, or the second if the first is NULL.",
        "coalesce(a, b)",
    ),
    define_sql(
        "nvl2",
        "any, T, T -> T",
        "The second argument, or the third if the first is NULL.",
        "if(a IS NULL, c, b)",
    ),
    define_sql(
        "nullif",
        "T, any -> T",
        "NULL if the arguments are equal, otherwise the first.",
        "if(a = b, NULL, a)",
    ),
    define_sql(
        "nullifzero",
        "T -> T",
        "Replaces zero with NULL.",
        "nullif(a, 0)",
    ),
    define_sql(
        "zeroifnull",
        "T -> T",
        "Replaces NULL with zero.",
        "coalesce(a, 0)",
    ),
    define_builder(
        "isnull",
        "any -> boolean",
        "Whether the argument is NULL.",
        |_, args| build_predicate("isnull", args, compute::is_null),
    ),
    define_builder(
        "isnotnull",
        "any -> boolean",
        "Whether the argument is not NULL.",
        |_, args| build_predicate("isnotnull", args, compute::is_not_null),
    ),
    define_row_with_nulls(
        "isnan",
        "double -> boolean",
        "Whether the argument is NaN. False for NULL.",
        |args| Ok(args.get_f64(0).is_nan().into()),
    ),
    define_sql(
        "nanvl",
        "N, N -> N",
        "The first argument, or the second if the first is NaN.",
        "if(isnan(a), b, a)",
    ),
    define_row("raise_error", "string", "Fails with the message.", |args| {
        Err(Error::new(ErrorClass::UserRaised, args.get_str(0)))
    }),
    define_sql(
        "assert_true",
        "boolean, string='assertion failed'",
        "NULL if the condition is true, otherwise fails with the message.",
        "if(a, NULL, raise_error(b))",
    ),
];

type PredicateKernel = fn(&dyn Array) -> arrow::error::Result<BooleanArray>;

fn build_predicate(name: &str, args: Vec<Expr>, kernel: PredicateKernel) -> Result<Expr> {
    Expr::new_strict_call(name, args, SqlType::Boolean, move |operands, _| {
        Ok(Arc::new(
            kernel(&operands[0].array).map_err(Error::internal)?,
        ))
    })
}

/// Evaluates `expr` for the rows of `batch` at the ascending indices `selection`.
pub fn evaluate_selection(expr: &Expr, batch: &EvalBatch, selection: &[u32]) -> Result<Operand> {
    if selection.len() == batch.row_count {
        expr.evaluate(batch)
    } else {
        expr.evaluate(&batch.take_rows(&selection.to_vec().into(), expr.get_column_ids())?)
    }
}

/// Iterates over the first `row_count` values of a boolean operand.
fn iterate_booleans(operand: &Operand, row_count: usize) -> impl Iterator<Item = Option<bool>> {
    let values = operand.array.as_boolean();
    (0..row_count).map(move |row| {
        let index = operand.get_value_index(row);
        values.is_valid(index).then(|| values.value(index))
    })
}

/// Builds the OR of `operands` if `short_circuit_value` is true, and their AND if it is false.
pub fn build_logical_expr(mut operands: Vec<Expr>, short_circuit_value: bool) -> Result<Expr> {
    if operands.len() == 1 {
        return Ok(operands.remove(0));
    }
    let name = if short_circuit_value { "or" } else { "and" };
    Expr::new_lazy_call(
        name,
        operands,
        SqlType::Boolean,
        Arc::new(move |operands, batch| evaluate_logical(operands, batch, short_circuit_value)),
    )
}

fn evaluate_logical(
    operands: &[Expr],
    batch: &EvalBatch,
    short_circuit_value: bool,
) -> Result<Operand> {
    let identity = Some(!short_circuit_value);
    let mut results = vec![identity; batch.row_count];
    let mut pending_rows: Vec<_> = (0..batch.row_count as u32).collect();
    for operand in operands {
        let evaluated = evaluate_selection(operand, batch, &pending_rows)?;
        let mut values = iterate_booleans(&evaluated, pending_rows.len());
        pending_rows.retain(|&row| {
            let value = values.next().flatten();
            if value != identity {
                results[row as usize] = value;
            }
            value != Some(short_circuit_value)
        });
    }
    Ok((Arc::new(BooleanArray::from(results)) as ArrayRef).into())
}

/// Merges the results of branches, each evaluated for a subset of the rows, into one array.
pub struct BranchMerger {
    arrays: Vec<ArrayRef>,
    /// For each row, the index in `arrays` and the index in that array.
    indices: Vec<(usize, usize)>,
}

impl BranchMerger {
    /// Creates a merger whose `row_count` rows are all NULL.
    pub fn new(ty: &SqlType, row_count: usize) -> Self {
        Self {
            arrays: vec![new_null_array(&ty.to_arrow(), 1)],
            indices: vec![(0, 0); row_count],
        }
    }

    /// Sets the row at each index in `selection` to the corresponding element of `values`.
    pub fn set_rows(&mut self, selection: &[u32], values: &Operand) {
        for (position, &row) in selection.iter().enumerate() {
            self.indices[row as usize] = (self.arrays.len(), values.get_value_index(position));
        }
        self.arrays.push(values.array.clone());
    }

    /// Returns the merged array.
    pub fn finish(self) -> Result<Operand> {
        let arrays: Vec<_> = self.arrays.iter().map(AsRef::as_ref).collect();
        Ok(interleave(&arrays, &self.indices)
            .map_err(Error::internal)?
            .into())
    }
}

/// Binds a CASE that compares `args[0]` to the key of each branch with the operator `comparison`.
pub fn bind_simple_case(
    binder: &mut Binder,
    comparison: &str,
    mut args: Vec<Expr>,
) -> Result<Expr> {
    let operand = args.remove(0);
    for [key, _] in args.as_chunks_mut().0 {
        *key = binder.build_call(comparison, vec![operand.clone(), key.clone()])?;
    }
    bind_case(binder, args)
}

/// `args` has pairs of condition and result, followed by an optional ELSE result.
fn bind_case(binder: &mut Binder, mut args: Vec<Expr>) -> Result<Expr> {
    let result_type = types::unify_types(
        "a conditional",
        args.chunks(2).map(|branch| &branch[branch.len() - 1].ty),
    )?;
    for branch in args.chunks_mut(2) {
        for (arg, target_type) in branch
            .iter_mut()
            .rev()
            .zip([&result_type, &SqlType::Boolean])
        {
            if !types::can_cast_implicitly(&arg.ty, target_type) {
                return Err(create_type_mismatch_error(format!(
                    "WHEN requires a BOOLEAN, not {}",
                    types::format_type(&arg.ty)
                )));
            }
            *arg = binder.build_cast(arg.clone(), target_type)?;
        }
    }
    Expr::new_lazy_call("case", args, result_type, Arc::new(evaluate_case))
}

fn evaluate_case(args: &[Expr], batch: &EvalBatch) -> Result<Operand> {
    let mut merger = BranchMerger::new(&args[1].ty, batch.row_count);
    let mut pending_rows: Vec<_> = (0..batch.row_count as u32).collect();
    for branch in args.chunks(2) {
        let mut selected_rows = std::mem::take(&mut pending_rows);
        if let [condition, _] = branch {
            let evaluated = evaluate_selection(condition, batch, &selected_rows)?;
            let mut conditions = iterate_booleans(&evaluated, selected_rows.len());
            (selected_rows, pending_rows) = selected_rows
                .iter()
                .partition(|_| conditions.next() == Some(Some(true)));
        }
        let values = evaluate_selection(&branch[branch.len() - 1], batch, &selected_rows)?;
        if selected_rows.len() == batch.row_count {
            return Ok(values);
        }
        merger.set_rows(&selected_rows, &values);
    }
    merger.finish()
}

fn evaluate_coalesce(args: &[Expr], batch: &EvalBatch) -> Result<Operand> {
    let mut merger = BranchMerger::new(&args[0].ty, batch.row_count);
    let mut pending_rows: Vec<_> = (0..batch.row_count as u32).collect();
    for arg in args {
        let values = evaluate_selection(arg, batch, &pending_rows)?;
        let nulls = values
            .array
            .logical_nulls()
            .filter(|nulls| nulls.null_count() > 0);
        if nulls.is_none() && pending_rows.len() == batch.row_count {
            return Ok(values);
        }
        merger.set_rows(&pending_rows, &values);
        let Some(nulls) = nulls else { break };
        let mut null_flags = (0..).map(|position| nulls.is_null(values.get_value_index(position)));
        pending_rows.retain(|_| null_flags.next() == Some(true));
    }
    merger.finish()
}
