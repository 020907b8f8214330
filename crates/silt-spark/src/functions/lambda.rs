//! Higher-order functions. A lambda's body is evaluated once per batch, over the flattened
//! elements of all rows.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::take;
use arrow::datatypes::DataType;
use silt_types::builder::build_repeated_array;
use silt_types::{Error, ErrorClass, Result, SqlType};

use super::array::build_zip_expr;
use super::logic::{BranchMerger, evaluate_selection};
use super::{Function, define_row, define_syntax, structure};
use crate::bind::{Binder, Scope};
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::frame::{EvalBatch, ListElements, Operand};
use crate::syntax::Ast;
use crate::types;
use crate::value::Value;

/// The higher-order functions.
pub const FUNCTIONS: &[Function] = &[
    define_syntax(
        "transform",
        "array<T>, (x, index?) -> V -> array<V>",
        "Applies the lambda to each element.",
        |binder, args, scope| bind_array_lambda(binder, args, scope, "b"),
    ),
    define_syntax(
        "filter",
        "array<T>, (x, index?) -> boolean -> array<T>",
        "The elements that satisfy the predicate.",
        |binder, args, scope| bind_array_lambda(binder, args, scope, "__filter_by_mask(a, b)"),
    ),
    define_syntax(
        "exists",
        "array<T>, x -> boolean -> boolean",
        "Whether any element satisfies the predicate.",
        |binder, args, scope| bind_array_lambda(binder, args, scope, "array_contains(b, true)"),
    ),
    define_syntax(
        "forall",
        "array<T>, x -> boolean -> boolean",
        "Whether every element satisfies the predicate.",
        |binder, args, scope| {
            bind_array_lambda(binder, args, scope, "NOT array_contains(b, false)")
        },
    ),
    define_syntax(
        "aggregate, reduce",
        "array<T>, V, (acc, x) -> V, acc -> any? -> any",
        "Folds the elements from an initial value, then applies an optional final lambda.",
        bind_fold,
    ),
    define_syntax(
        "zip_with",
        "array<T>, array<V>, (x, y) -> K -> array<K>",
        "Applies the lambda to the elements at each index.",
        bind_zip_with,
    ),
    define_syntax(
        "array_sort",
        "array<T>, (x, y) -> int -> array<T>",
        "Sorted by a comparator, which is negative if `x` precedes `y`.",
        bind_sort,
    ),
    define_syntax(
        "transform_keys",
        "map<K,V>, (k, v) -> T -> map<T,V>",
        "Replaces each key with the lambda's result.",
        |binder, args, scope| {
            bind_map_lambda(binder, args, scope, "map_from_arrays(b, map_values(a))")
        },
    ),
    define_syntax(
        "transform_values",
        "map<K,V>, (k, v) -> T -> map<K,T>",
        "Replaces each value with the lambda's result.",
        |binder, args, scope| {
            bind_map_lambda(binder, args, scope, "map_from_arrays(map_keys(a), b)")
        },
    ),
    define_syntax(
        "map_filter",
        "map<K,V>, (k, v) -> boolean -> map<K,V>",
        "The entries that satisfy the predicate.",
        |binder, args, scope| {
            bind_map_lambda(
                binder,
                args,
                scope,
                "map_from_entries(__filter_by_mask(map_entries(a), b))",
            )
        },
    ),
    define_syntax(
        "map_zip_with",
        "map<K,V>, map<K,T>, (k, v1, v2) -> any -> map",
        "Merges two maps by applying the lambda to each key and its two values.",
        bind_map_zip_with,
    ),
    define_row(
        "__filter_by_mask",
        "array<T>, array<boolean> -> array<T>",
        "",
        |args| {
            let masked = args.get_list(0).iter().zip(args.get_list(1));
            Ok(masked
                .filter(|(_, is_selected)| is_selected.is_true())
                .map(|(element, _)| element)
                .collect())
        },
    ),
    define_row(
        "__sort_by_rank",
        "array<T>, array<int> -> array<T>",
        "",
        |args| {
            let mut ranked: Vec<_> = args
                .get_list(1)
                .iter()
                .map(Value::as_i64)
                .zip(args.get_list(0))
                .collect();
            ranked.sort_by_key(|(rank, _)| *rank);
            Ok(ranked.into_iter().map(|(_, element)| element).collect())
        },
    ),
];

/// Binds the first `input_count` arguments. Returns them and the unbound lambda that follows.
fn bind_inputs<'t>(
    binder: &mut Binder,
    args: &'t [Ast],
    input_count: usize,
    scope: &Scope,
) -> Result<(Vec<Expr>, &'t Ast)> {
    if args.len() != input_count + 1 {
        let message = format!(
            "the function requires {} arguments, ending with a lambda, but has {}",
            input_count + 1,
            args.len()
        );
        return Err(Error::new(ErrorClass::WrongNumArgs, message));
    }
    let inputs = args[..input_count]
        .iter()
        .map(|input| binder.bind_expression(input, scope))
        .collect::<Result<_>>()?;
    Ok((inputs, &args[input_count]))
}

/// In `result_sql`, `a` is the array and `b` is the array of the lambda's results.
fn bind_array_lambda(
    binder: &mut Binder,
    args: &[Ast],
    scope: &Scope,
    result_sql: &str,
) -> Result<Expr> {
    let (mut inputs, lambda) = bind_inputs(binder, args, 1, scope)?;
    inputs.push(build_transform(
        binder,
        inputs[0].clone(),
        &|binder, parameters| binder.bind_lambda(lambda, parameters, scope),
    )?);
    binder.expand_definition(result_sql, &inputs)
}

/// In `result_sql`, `a` is the map and `b` is the array of the lambda's results.
fn bind_map_lambda(
    binder: &mut Binder,
    args: &[Ast],
    scope: &Scope,
    result_sql: &str,
) -> Result<Expr> {
    let (mut inputs, lambda) = bind_inputs(binder, args, 1, scope)?;
    let entries = binder.build_call("map_entries", inputs.clone())?;
    inputs.push(build_struct_transform(binder, entries, lambda, scope)?);
    binder.expand_definition(result_sql, &inputs)
}

fn bind_zip_with(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let (arrays, lambda) = bind_inputs(binder, args, 2, scope)?;
    let pairs = build_zip_expr(binder, arrays, vec!["x".into(), "y".into()])?;
    build_struct_transform(binder, pairs, lambda, scope)
}

fn bind_map_zip_with(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let (mut inputs, lambda) = bind_inputs(binder, args, 2, scope)?;
    let keys = binder.expand_definition("array_union(map_keys(a), map_keys(b))", &inputs)?;
    inputs.push(keys.clone());
    let triples = binder.expand_definition("transform(c, k -> struct(k, a[k], b[k]))", &inputs)?;
    let values = build_struct_transform(binder, triples, lambda, scope)?;
    binder.build_call("map_from_arrays", vec![keys, values])
}

/// Applies `lambda` to each struct in the array `structs`, with the fields as its parameters.
fn build_struct_transform(
    binder: &mut Binder,
    structs: Expr,
    lambda: &Ast,
    scope: &Scope,
) -> Result<Expr> {
    build_transform(binder, structs, &|binder, parameters| {
        let fields: Vec<_> = structure::expand_fields(&parameters[0])?
            .into_iter()
            .map(|field| field.value)
            .collect();
        binder.bind_lambda(lambda, &fields, scope)
    })
}

/// Returns the element type of `array`. Fails if it is not an array.
pub fn get_element_type(array: &Expr) -> Result<SqlType> {
    match &array.ty {
        SqlType::Array { element, .. } => Ok((**element).clone()),
        other => Err(create_type_mismatch_error(format!(
            "the function requires an array, not {}",
            types::format_type(other)
        ))),
    }
}

fn set_parameter(batch: &mut EvalBatch, parameter: &Expr, values: Operand) {
    if let Some(column_id) = parameter.as_column() {
        batch.columns.insert(column_id, values);
    }
}

/// Builds the expression that maps each element of `array`. `bind_body` receives the parameters
/// for the element and its index.
fn build_transform(
    binder: &mut Binder,
    array: Expr,
    bind_body: &dyn Fn(&mut Binder, &[Expr]) -> Result<Expr>,
) -> Result<Expr> {
    binder.with_parameters(
        [get_element_type(&array)?, SqlType::Int],
        |binder, parameters| {
            let body = bind_body(binder, &parameters)?;
            let result_type = SqlType::array(body.ty.clone());
            let arrow_type = result_type.to_arrow();
            Expr::new_lazy_call(
                "transform",
                vec![array, body],
                result_type,
                Arc::new(move |args, batch| {
                    evaluate_transform(args, &parameters, &arrow_type, batch)
                }),
            )
        },
    )
}

/// `args` has the array and the lambda's body.
fn evaluate_transform(
    args: &[Expr],
    [element, index]: &[Expr; 2],
    result_type: &DataType,
    batch: &EvalBatch,
) -> Result<Operand> {
    let lists = args[0].evaluate_to_array(batch)?;
    let body = &args[1];
    let flattened = ListElements::from_lists(&lists)?;
    let mut element_batch = batch.take_rows(&flattened.row_indices, body.get_column_ids())?;
    let indices: Int32Array = flattened
        .lengths
        .iter()
        .flat_map(|&length| 0..length as i32)
        .collect();
    set_parameter(&mut element_batch, element, flattened.values.into());
    set_parameter(
        &mut element_batch,
        index,
        (Arc::new(indices) as ArrayRef).into(),
    );
    let offsets = OffsetBuffer::from_lengths(flattened.lengths);
    Ok(build_repeated_array(
        result_type,
        offsets,
        vec![body.evaluate_to_array(&element_batch)?],
        lists.nulls().cloned(),
    )?
    .into())
}

/// Sorts by rank: the number of elements that the comparator orders before an element.
fn bind_sort(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let (inputs, comparator) = bind_inputs(binder, args, 1, scope)?;
    let array = &inputs[0];
    let ranks = build_transform(binder, array.clone(), &|binder, left| {
        let comparisons = build_transform(binder, array.clone(), &|binder, right| {
            binder.bind_lambda(comparator, &[left[0].clone(), right[0].clone()], scope)
        })?;
        binder.expand_definition("size(filter(a, sign -> sign > 0))", &[comparisons])
    })?;
    binder.build_call("__sort_by_rank", vec![array.clone(), ranks])
}

fn bind_fold(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let (args, finish_lambda) = match args {
        [_, _, _, finish_lambda] => (&args[..3], Some(finish_lambda)),
        _ => (args, None),
    };
    let (mut inputs, merge_lambda) = bind_inputs(binder, args, 2, scope)?;
    let array = inputs[0].clone();
    let accumulator_type = inputs[1].ty.clone();
    let mut result = binder.with_parameters(
        [accumulator_type.clone(), get_element_type(&array)?],
        |binder, parameters| {
            let body = binder.bind_lambda(merge_lambda, &parameters, scope)?;
            if types::find_common_type(&body.ty, &accumulator_type).as_ref()
                != Some(&accumulator_type)
            {
                let message = format!(
                    "the lambda returns {}, but the initial value is {accumulator_type}",
                    body.ty
                );
                return Err(create_type_mismatch_error(message)
                    .with_hint("cast the initial value to the lambda's result type"));
            }
            inputs.push(binder.build_cast(body, &accumulator_type)?);
            Expr::new_lazy_call(
                "aggregate",
                inputs,
                accumulator_type.clone(),
                Arc::new(move |args, batch| evaluate_fold(args, &parameters, batch)),
            )
        },
    )?;
    if let Some(finish_lambda) = finish_lambda {
        result = binder.bind_lambda(finish_lambda, &[result], scope)?;
    }
    binder.expand_definition("if(a IS NULL, NULL, b)", &[array, result])
}

/// Iteration `n` merges element `n` of every row that has one. `args` has the array, the initial
/// value and the lambda's body.
fn evaluate_fold(
    args: &[Expr],
    [accumulator, element]: &[Expr; 2],
    batch: &EvalBatch,
) -> Result<Operand> {
    let array = args[0].evaluate_to_array(batch)?;
    let lists = array.as_list::<i32>();
    let body = &args[2];
    let mut merger = BranchMerger::new(&accumulator.ty, batch.row_count);
    let mut active_rows: Vec<_> = (0..batch.row_count as u32)
        .filter(|&row| lists.is_valid(row as usize))
        .collect();
    let mut accumulated = evaluate_selection(&args[1], batch, &active_rows)?;
    for index in 0.. {
        merger.set_rows(&active_rows, &accumulated);
        let has_element = |row: u32| lists.value_length(row as usize) > index;
        let retained_positions: UInt32Array = (0..active_rows.len() as u32)
            .filter(|&position| has_element(active_rows[position as usize]))
            .collect();
        let previous = take(
            &accumulated.to_array(active_rows.len())?,
            &retained_positions,
            None,
        )
        .map_err(Error::internal)?;
        active_rows.retain(|&row| has_element(row));
        if active_rows.is_empty() {
            break;
        }
        let element_offsets: Int32Array = active_rows
            .iter()
            .map(|&row| lists.value_offsets()[row as usize] + index)
            .collect();
        let elements = take(lists.values(), &element_offsets, None).map_err(Error::internal)?;
        let mut active_batch =
            batch.take_rows(&active_rows.clone().into(), body.get_column_ids())?;
        set_parameter(&mut active_batch, accumulator, previous.into());
        set_parameter(&mut active_batch, element, elements.into());
        accumulated = body.evaluate(&active_batch)?;
    }
    merger.finish()
}
