//! Array functions. An index is zero-based. A position is one-based, and counts from the end if
//! it is negative.

use std::collections::BTreeSet;

use silt_types::{Error, ErrorClass, Result, SqlType};

use super::lambda::get_element_type;
use super::string::{create_zero_position_error, validate_repeat_count};
use super::{
    Function, RowArgs, RowCall, define_row, define_row_with_nulls, define_sql, define_syntax,
    define_try,
};
use crate::bind::{Binder, Scope};
use crate::error::create_invalid_argument_error;
use crate::expr::Expr;
use crate::syntax::Ast;
use crate::types;
use crate::value::Value;

/// The array functions.
pub const FUNCTIONS: &[Function] = &[
    define_row_with_nulls(
        "array",
        "T... -> array<T>",
        "An array of the arguments.",
        |args| Ok(args.values.iter().collect()),
    ),
    define_row(
        "size, cardinality, array_size",
        "array<T> -> int",
        "The number of elements.",
        |args| Ok(args.get_list(0).len().into()),
    ),
    define_row("__subscript", "array<T>, int -> T", "", |args| {
        let element = args.get_list(0).get(args.get_i64(1) as usize);
        element
            .map(Value::from)
            .ok_or_else(|| create_out_of_bounds_error(args, ErrorClass::InvalidArrayIndex, "get"))
    }),
    define_row(
        "get",
        "array<T>, int -> T",
        "The element at a zero-based index, or NULL if it is out of bounds.",
        |args| Ok(args.get(0).get_element(args.get_i64(1) as usize).clone()),
    ),
    define_row(
        "element_at",
        "array<T>, int -> T",
        "The element at a one-based position. A negative position counts from the end.",
        get_element_at,
    ),
    define_try("try_element_at", "element_at"),
    define_row(
        "slice",
        "array<T>, int, int -> array<T>",
        "The subarray at a one-based position, with a length.",
        slice_array,
    ),
    define_row(
        "array_contains",
        "array<T>, T -> boolean",
        "Whether it contains the value. NULL if it does not, but contains a NULL.",
        |args| {
            Ok(to_search_result(
                args.get_list(0).contains(args.get(1)),
                args.get_list(0),
            ))
        },
    ),
    define_row(
        "arrays_overlap",
        "array<T>, array<T> -> boolean",
        "Whether they have a common element. NULL if not, but neither is empty and one contains a NULL.",
        check_overlap,
    ),
    define_row(
        "array_position",
        "array<T>, T -> bigint",
        "The one-based position of the first occurrence, or 0.",
        |args| {
            Ok(args
                .get_list(0)
                .iter()
                .position(|element| element == args.get(1))
                .map_or(0, |index| index + 1)
                .into())
        },
    ),
    define_row(
        "array_min",
        "array<T> -> T",
        "The minimum non-NULL element.",
        |args| Ok(skip_nulls(args.get_list(0)).min().into()),
    ),
    define_row(
        "array_max",
        "array<T> -> T",
        "The maximum non-NULL element.",
        |args| Ok(skip_nulls(args.get_list(0)).max().into()),
    ),
    define_row(
        "array_join",
        "array<string>, string, string? -> string",
        "The elements joined by a delimiter. NULLs are skipped, or replaced by the third argument.",
        join_elements,
    ),
    define_row(
        "concat",
        "array<T>... -> array<T>",
        "The concatenated arrays.",
        |args| Ok(args.values.iter().flat_map(Value::as_list).collect()),
    ),
    define_row(
        "flatten",
        "array<array<T>> -> array<T>",
        "The concatenated inner arrays.",
        |args| {
            if args.get_list(0).contains(&Value::Null) {
                return Ok(Value::Null);
            }
            Ok(args.get_list(0).iter().flat_map(Value::as_list).collect())
        },
    ),
    define_row(
        "reverse",
        "array<T> -> array<T>",
        "The elements in reverse order.",
        |args| Ok(args.get_list(0).iter().rev().collect()),
    ),
    define_row(
        "sort_array",
        "array<T>, boolean=true -> array<T>",
        "Sorted ascending, or descending for `false`. NULL is the minimum.",
        |args| {
            let is_ascending = args.get(1).is_true();
            let mut elements = args.get_list(0).to_vec();
            elements.sort_by(|left, right| {
                if is_ascending {
                    left.cmp(right)
                } else {
                    right.cmp(left)
                }
            });
            Ok(Value::List(elements))
        },
    ),
    define_row(
        "array_sort",
        "array<T> -> array<T>",
        "Sorted ascending, with NULLs last.",
        |args| {
            let mut elements = args.get_list(0).to_vec();
            elements.sort_by(|left, right| (left.is_null(), left).cmp(&(right.is_null(), right)));
            Ok(Value::List(elements))
        },
    ),
    define_row(
        "array_distinct",
        "array<T> -> array<T>",
        "The array without duplicates.",
        |args| Ok(collect_distinct(args.get_list(0), &[])),
    ),
    define_sql(
        "array_union",
        "array<T>, array<T> -> array<T>",
        "The distinct elements of either array.",
        "array_distinct(a || b)",
    ),
    define_row(
        "array_except",
        "array<T>, array<T> -> array<T>",
        "The distinct elements that are only in the first array.",
        |args| Ok(collect_distinct(args.get_list(0), args.get_list(1))),
    ),
    define_sql(
        "array_intersect",
        "array<T>, array<T> -> array<T>",
        "The distinct elements that are in both arrays.",
        "array_except(a, array_except(a, b))",
    ),
    define_row(
        "array_remove",
        "array<T>, T -> array<T>",
        "The array without any occurrence of the value.",
        |args| {
            Ok(args
                .get_list(0)
                .iter()
                .filter(|element| *element != args.get(1))
                .collect())
        },
    ),
    define_row(
        "array_compact",
        "array<T> -> array<T>",
        "The array without NULLs.",
        |args| Ok(skip_nulls(args.get_list(0)).collect()),
    ),
    define_sql(
        "array_append",
        "array<T>, T -> array<T>",
        "Appends an element, which can be NULL.",
        "a || array(b)",
    ),
    define_sql(
        "array_prepend",
        "array<T>, T -> array<T>",
        "Prepends an element, which can be NULL.",
        "array(b) || a",
    ),
    define_row_with_nulls(
        "array_insert",
        "array<T>, int, T -> array<T>",
        "Inserts an element at a position, padding with NULLs if it is out of bounds.",
        insert_element,
    ),
    define_row_with_nulls(
        "array_repeat",
        "T, int -> array<T>",
        "An array of n copies of the value.",
        |args| {
            if args.get(1).is_null() {
                return Ok(Value::Null);
            }
            let count = validate_repeat_count(
                args.get_i64(1),
                size_of::<Value>() + args.get_bytes(0).len(),
            )?;
            Ok(Value::List(vec![args.get(0).clone(); count]))
        },
    ),
    define_syntax(
        "arrays_zip",
        "array<T>... -> array<struct>",
        "A struct of the elements at each index, padded with NULLs.",
        bind_arrays_zip,
    ),
];

fn skip_nulls<'a>(elements: &'a [Value<'a>]) -> impl Iterator<Item = &'a Value<'a>> {
    elements.iter().filter(|element| !element.is_null())
}

/// Converts `position` to an index, which can be negative or out of bounds.
fn position_to_index(position: i64, length: usize) -> Result<i64> {
    match position {
        0 => Err(create_zero_position_error()),
        1.. => Ok(position - 1),
        _ => Ok(length as i64 + position),
    }
}

fn create_out_of_bounds_error(
    args: RowArgs,
    class: ErrorClass,
    alternative_function: &str,
) -> Error {
    Error::new(
        class,
        format!(
            "index {} is out of bounds for an array of {} elements",
            args.get_i64(1),
            args.get_list(0).len()
        ),
    )
    .with_hint(format!("use `{alternative_function}` to get NULL"))
}

fn get_element_at(args: RowArgs) -> Result<Value> {
    let elements = args.get_list(0);
    match elements.get(position_to_index(args.get_i64(1), elements.len())? as usize) {
        Some(element) => Ok(element.clone()),
        None => Err(create_out_of_bounds_error(
            args,
            ErrorClass::InvalidElementAt,
            "try_element_at",
        )),
    }
}

fn slice_array(args: RowArgs) -> Result<Value> {
    let elements = args.get_list(0);
    let position = args.get_i64(1);
    let length = args.get_i64(2);
    if position == 0 || length < 0 {
        return Err(create_invalid_argument_error(format!(
            "`slice` requires a non-zero position and a non-negative length, not {position} and {length}"
        )));
    }
    Ok(elements
        .iter()
        .skip(position_to_index(position, elements.len())? as usize)
        .take(length as usize)
        .collect())
}

/// Applies three-valued logic: a failed search is NULL if `candidates` contains a NULL.
fn to_search_result<'a>(
    is_found: bool,
    candidates: impl IntoIterator<Item = &'a Value<'a>>,
) -> Value<'static> {
    if !is_found && candidates.into_iter().any(Value::is_null) {
        Value::Null
    } else {
        is_found.into()
    }
}

fn check_overlap(args: RowArgs) -> Result<Value> {
    let left = args.get_list(0);
    let right = args.get_list(1);
    if left.is_empty() || right.is_empty() {
        return Ok(false.into());
    }
    let is_found = skip_nulls(left).any(|element| right.contains(element));
    Ok(to_search_result(is_found, left.iter().chain(right)))
}

fn join_elements(args: RowArgs) -> Result<Value> {
    let null_replacement = args.values.get(2);
    let elements = args.get_list(0).iter().filter_map(|element| {
        if element.is_null() {
            null_replacement
        } else {
            Some(element)
        }
    });
    Ok(elements
        .map(Value::as_str)
        .collect::<Vec<_>>()
        .join(args.get_str(1))
        .into())
}

fn collect_distinct<'a>(elements: &'a [Value<'a>], excluded: &'a [Value<'a>]) -> Value<'a> {
    let mut seen: BTreeSet<_> = excluded.iter().collect();
    elements
        .iter()
        .filter(|element| seen.insert(element))
        .collect()
}

fn insert_element(args: RowArgs) -> Result<Value> {
    if args.get(0).is_null() || args.get(1).is_null() {
        return Ok(Value::Null);
    }
    let elements = args.get_list(0);
    let position = args.get_i64(1);
    // A negative position refers to the resulting array, so -1 appends.
    let index = position_to_index(position, elements.len() + 1)?;
    let (prefix, suffix) = elements.split_at(index.clamp(0, elements.len() as i64) as usize);
    let leading_padding = create_null_padding(index - elements.len() as i64)?;
    let trailing_padding = create_null_padding(-index)?;
    Ok(Value::List(
        [
            prefix,
            &leading_padding,
            &args.values[2..],
            &trailing_padding,
            suffix,
        ]
        .concat(),
    ))
}

fn create_null_padding(length: i64) -> Result<Vec<Value<'static>>> {
    Ok(vec![
        Value::Null;
        validate_repeat_count(length, size_of::<Value>())?
    ])
}

fn bind_arrays_zip(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let arrays = args
        .iter()
        .map(|arg| binder.bind_expression(arg, scope))
        .collect::<Result<_>>()?;
    let field_names = args
        .iter()
        .enumerate()
        .map(|(index, arg)| match arg.get_explicit_name() {
            Some(name) if !matches!(arg, Ast::Cast { .. }) => name,
            _ => index.to_string(),
        });
    build_zip_expr(binder, arrays, field_names.collect())
}

/// Builds the expression that zips `arrays` into an array of structs with `field_names`.
pub fn build_zip_expr(
    binder: &Binder,
    arrays: Vec<Expr>,
    field_names: Vec<String>,
) -> Result<Expr> {
    let element_types = arrays
        .iter()
        .map(get_element_type)
        .collect::<Result<Vec<_>>>()?;
    let result_type = SqlType::array(types::create_struct_type(
        field_names.into_iter().zip(element_types),
    ));
    RowCall::new("arrays_zip", zip_arrays).bind(binder, arrays, result_type)
}

fn zip_arrays(args: RowArgs) -> Result<Value> {
    let max_length = args
        .values
        .iter()
        .map(|array| array.as_list().len())
        .max()
        .unwrap_or(0);
    Ok((0..max_length)
        .map(|index| {
            args.values
                .iter()
                .map(|array| array.get_element(index))
                .collect::<Value>()
        })
        .collect())
}
