//! Comparison operators and IN.

use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayData, ArrayRef, BooleanArray, Datum};
use arrow::compute::kernels::cmp;
use silt_types::{Error, ErrorClass, Result, SqlType};

use super::row_call::{CallContext, VectorizedFn};
use super::{Function, RowCall, RowFn, define_builder, define_row_with_nulls, define_sql};
use crate::bind::Binder;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::frame::Operand;
use crate::value::{Value, ValueReader};
use crate::{interval, types};

macro_rules! define_comparison {
    ($name:literal, $operator:tt, $kernel:path) => {
        define_builder($name, "any, any", "", |binder, args| {
            let row_fn: RowFn = |args| Ok((args.get(0) $operator args.get(1)).into());
            let vectorized_fn: VectorizedFn = |context, operands| try_arrow_kernel(context, operands, $kernel);
            bind_comparison(binder, RowCall::new($name, row_fn), vectorized_fn, args)
        })
    };
}

/// The comparison functions.
pub const FUNCTIONS: &[Function] = &[
    define_comparison!("=", ==, cmp::eq),
    define_comparison!("!=", !=, cmp::neq),
    define_comparison!("<", <, cmp::lt),
    define_comparison!("<=", <=, cmp::lt_eq),
    define_comparison!(">", >, cmp::gt),
    define_comparison!(">=", >=, cmp::gt_eq),
    define_builder("<=>", "any, any", "", |binder, args| {
        let call = RowCall::new("<=>", |args| Ok((args.get(0) == args.get(1)).into())).with_nulls();
        bind_comparison(
            binder,
            call,
            |context, operands| try_arrow_kernel(context, operands, cmp::not_distinct),
            args,
        )
    }),
    define_sql(
        "equal_null",
        "any, any -> boolean",
        "Whether the arguments are equal or both NULL.",
        "a <=> b",
    ),
    define_sql("between", "any, any, any", "", "a >= b AND a <= c"),
    define_builder("in", "any, any, any...", "", |binder, args| {
        let mut args = coerce_for_comparison(binder, "IN", args)?;
        let candidates = binder.build_call("array", args.split_off(1))?;
        build_in_expr(vec![args.remove(0), candidates])
    }),
    define_builder("__in", "any, any", "", |_, args| build_in_expr(args)),
    define_row_with_nulls("__only", "array<T> -> T", "", |args| {
        match args.get_list(0).len() {
            0 | 1 => Ok(args.get(0).get_element(0).clone()),
            _ => Err(Error::new(
                ErrorClass::SubqueryTooManyRows,
                "a scalar subquery returned more than one row",
            )
            .with_hint("aggregate its rows, or add LIMIT 1")),
        }
    }),
    define_row_with_nulls(
        "greatest",
        "T, T, T... -> T",
        "The maximum non-NULL argument.",
        |args| Ok(args.values.iter().max().into()),
    ),
    define_row_with_nulls(
        "least",
        "T, T, T... -> T",
        "The minimum non-NULL argument.",
        |args| {
            Ok(args
                .values
                .iter()
                .filter(|value| !value.is_null())
                .min()
                .into())
        },
    ),
];

/// Casts `values` to one orderable type. Struct fields are matched by position, not by name.
/// `description` names the operation in errors.
pub fn coerce_for_comparison(
    binder: &Binder,
    description: &str,
    values: Vec<Expr>,
) -> Result<Vec<Expr>> {
    if let Some(value) = values.iter().find(|value| !types::is_orderable(&value.ty)) {
        return Err(create_type_mismatch_error(format!(
            "values of type {} cannot be compared",
            value.ty
        )));
    }
    let values = values
        .into_iter()
        .map(|value| binder.build_cast(value.clone(), &normalize_field_names(&value.ty)));
    binder.cast_to_common_type(description, values.collect::<Result<_>>()?)
}

/// Renames the fields of every struct in `ty` to `col1`, `col2` and so on.
fn normalize_field_names(ty: &SqlType) -> SqlType {
    let children = ty.children().into_iter().map(normalize_field_names);
    match ty {
        _ if interval::is_interval(ty) => ty.clone(),
        SqlType::Struct(_) => types::create_struct_type(
            children
                .enumerate()
                .map(|(index, child)| (format!("col{}", index + 1), child)),
        ),
        _ => types::with_children(ty, children.collect()),
    }
}

fn bind_comparison(
    binder: &Binder,
    call: RowCall,
    vectorized_fn: VectorizedFn,
    args: Vec<Expr>,
) -> Result<Expr> {
    call.with_vectorized_fn(vectorized_fn).bind(
        binder,
        coerce_for_comparison(binder, "a comparison", args)?,
        SqlType::Boolean,
    )
}

type ComparisonKernel = fn(&dyn Datum, &dyn Datum) -> arrow::error::Result<BooleanArray>;

fn try_arrow_kernel(
    context: &CallContext,
    operands: &[Operand],
    kernel: ComparisonKernel,
) -> Option<Result<ArrayRef>> {
    // Arrow distinguishes -0.0 from 0.0, and Spark does not.
    if types::is_floating(&context.arg_types[0]) {
        return None;
    }
    let results = kernel(&operands[0], &operands[1]).ok()?;
    Some(Ok(Arc::new(results)))
}

type SortedValues = Arc<[Value<'static>]>;

/// Builds the test of whether `args[0]` is in the array `args[1]`. A NULL array counts as empty.
fn build_in_expr(args: Vec<Expr>) -> Result<Expr> {
    // Every batch receives the same array from a subquery, so its sorted form is cached.
    let cache = Mutex::new(None::<(ArrayData, SortedValues)>);
    Expr::new_strict_call("in", args, SqlType::Boolean, move |operands, row_count| {
        let values = ValueReader::new(operands[0].array.as_ref());
        let lists = ValueReader::new(operands[1].array.as_ref());
        let mut candidates = {
            let mut cached = cache.lock().map_err(Error::internal)?;
            let list_data = operands[1].array.to_data();
            cached.take_if(|(cached_data, _)| !cached_data.ptr_eq(&list_data));
            cached
                .get_or_insert_with(|| (list_data, sort_elements(lists.get(0))))
                .1
                .clone()
        };
        let results = (0..row_count).map(|row| {
            if row > 0 && !operands[1].is_constant {
                candidates = sort_elements(lists.get(row));
            }
            search_sorted(&candidates, &values.get(operands[0].get_value_index(row)))
        });
        Ok(Arc::new(results.collect::<BooleanArray>()))
    })
}

fn sort_elements(list: Value) -> SortedValues {
    let mut elements = list.into_owned().as_list().to_vec();
    elements.sort_unstable();
    elements.into()
}

/// Evaluates `value IN candidates` with three-valued logic.
#[inline]
fn search_sorted(candidates: &[Value], value: &Value) -> Option<bool> {
    let Some(first_candidate) = candidates.first() else {
        return Some(false);
    };
    if value.is_null() {
        return None;
    }
    let is_found = candidates
        .binary_search_by(|candidate| Value::cmp(candidate, value))
        .is_ok();
    // NULL sorts first.
    if !is_found && first_candidate.is_null() {
        None
    } else {
        Some(is_found)
    }
}
