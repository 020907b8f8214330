//! Aggregate and window functions, defined in SQL over a small set of DataFusion's.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use silt_types::{Result, SqlType};

use super::{
    Function, FunctionBody, RowArgs, define_builder, define_function, define_row,
    define_row_with_nulls, structure,
};
use crate::bind::{Binder, Field};
use crate::decimal;
use crate::error::{create_invalid_argument_error, create_invalid_query_error};
use crate::expr::Expr;
use crate::plan::AggregateCall;
use crate::types;
use crate::value::Value;

const fn define_aggregate(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    sql: &'static str,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Aggregate(sql))
}

const fn define_window(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    sql: &'static str,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Window(sql))
}

const fn define_primitive(name: &'static str, signature: &'static str) -> Function {
    define_function(name, signature, "", FunctionBody::Primitive)
}

/// The aggregate and window functions, and the internal functions that their definitions call.
pub const FUNCTIONS: &[Function] = &[
    define_aggregate(
        "count",
        "any -> bigint",
        "The number of non-NULL values. `count(*)` counts rows.",
        "__count(a)",
    ),
    define_builder("count", "any, any, any...", "", |binder, args| {
        let null_checks = args
            .iter()
            .map(|arg| binder.build_call("isnotnull", vec![arg.clone()]))
            .collect::<Result<_>>()?;
        let tuple = structure::build_struct(
            args.into_iter()
                .zip(0..)
                .map(|(arg, index)| Field::new(&format!("col{index}"), arg))
                .collect(),
        )?;
        binder.expand_definition(
            "__count(if(a, b, NULL))",
            &[super::logic::build_logical_expr(null_checks, false)?, tuple],
        )
    }),
    define_aggregate(
        "count_if",
        "boolean -> bigint",
        "The number of true values.",
        "__count(if(a, 1, NULL))",
    ),
    define_aggregate(
        "sum",
        "N -> N",
        "The sum. Aggregates ignore NULLs unless stated otherwise.",
        "__sum(a)",
    ),
    define_aggregate(
        "avg, mean",
        "D -> D",
        "The mean, with precision and scale increased by 4.",
        "__decimal_avg(a)",
    ),
    define_aggregate("avg, mean", "any -> double", "The mean.", "__avg(a)"),
    define_aggregate("min", "T -> T", "The minimum value.", "__minimum(a)"),
    define_aggregate("max", "T -> T", "The maximum value.", "__maximum(a)"),
    define_aggregate(
        "min_by",
        "T, K -> T",
        "The value of the row with the minimum key.",
        "__min_by_key(__collect_pairs(b, a)).value",
    ),
    define_aggregate(
        "max_by",
        "T, K -> T",
        "The value of the row with the maximum key.",
        "__max_by_key(__collect_pairs(b, a)).value",
    ),
    define_aggregate(
        "first, first_value, any_value",
        "T, boolean=false -> T",
        "The first value. NULLs are ignored only if the second argument is true.",
        "__first_value(__set_ignore_nulls(a, b))",
    ),
    define_aggregate(
        "last, last_value",
        "T, boolean=false -> T",
        "The last value. NULLs are ignored only if the second argument is true.",
        "__last_value(__set_ignore_nulls(a, b))",
    ),
    define_aggregate(
        "bool_and, every",
        "boolean -> boolean",
        "Whether every value is true.",
        "__min(int(a)) = 1",
    ),
    define_aggregate(
        "bool_or, any, some",
        "boolean -> boolean",
        "Whether any value is true.",
        "__max(int(a)) = 1",
    ),
    define_aggregate(
        "collect_list, array_agg",
        "T -> array<T>",
        "The values.",
        "coalesce(array_compact(__array_agg(a)), array())",
    ),
    define_aggregate(
        "collect_set",
        "T -> array<T>",
        "The distinct values.",
        "array_distinct(collect_list(a))",
    ),
    define_aggregate(
        "listagg, string_agg",
        "string, string='' -> string",
        "The values concatenated with a delimiter, in the order of WITHIN GROUP.",
        "if(size(collect_list(a)) > 0, array_join(collect_list(a), b), NULL)",
    ),
    define_aggregate(
        "median",
        "double -> double",
        "The median.",
        "percentile(a, 0.5)",
    ),
    define_aggregate(
        "percentile",
        "double, double -> double",
        "The percentile for a fraction from 0 to 1, with linear interpolation.",
        "__interpolate_percentile(array_sort(collect_list(a)), b)",
    ),
    define_aggregate(
        "percentile",
        "double, array<double> -> array<double>",
        "The percentile for each fraction.",
        "transform(b, p -> percentile(a, p))",
    ),
    define_aggregate(
        "percentile_approx, approx_percentile",
        "T, double -> T",
        "The smallest value that this fraction of the values does not exceed.",
        "get(array_sort(collect_list(a)), greatest(ceil(b * __count(a)) - 1, 0))",
    ),
    define_aggregate(
        "mode",
        "T -> T",
        "The most frequent value.",
        "__sorted_mode(array_sort(collect_list(a)))",
    ),
    define_aggregate(
        "stddev, stddev_samp, std",
        "double -> double",
        "The standard deviation of a sample.",
        "sqrt(__var(a))",
    ),
    define_aggregate(
        "stddev_pop",
        "double -> double",
        "The standard deviation of a population.",
        "sqrt(var_pop(a))",
    ),
    define_aggregate(
        "variance, var_samp",
        "double -> double",
        "The variance of a sample.",
        "__var(a)",
    ),
    // For one value DataFusion returns 0, where Spark returns NaN if the value is not finite.
    define_aggregate(
        "var_pop",
        "double -> double",
        "The variance of a population.",
        "if(__count(a) = 1, __avg(a) - __avg(a), __var_pop(a))",
    ),
    define_aggregate(
        "covar_samp",
        "double, double -> double",
        "The covariance of a sample.",
        "__covar_samp(a, b)",
    ),
    define_aggregate(
        "covar_pop",
        "double, double -> double",
        "The covariance of a population.",
        "__covar_pop(a, b)",
    ),
    // If a value is not finite, DataFusion returns NULL and Spark returns NaN.
    define_aggregate(
        "corr",
        "double, double -> double",
        "Pearson's correlation.",
        "if(isnan(__covar_samp(a, b) * 0), double('NaN'), __corr(a, b))",
    ),
    define_aggregate("bit_and", "I -> I", "The bitwise AND.", "__bit_and(a)"),
    define_aggregate("bit_or", "I -> I", "The bitwise OR.", "__bit_or(a)"),
    define_aggregate("bit_xor", "I -> I", "The bitwise XOR.", "__bit_xor(a)"),
    super::define_sql(
        "grouping",
        "any -> tinyint",
        "1 if the row's grouping set omits the key, otherwise 0.",
        "tinyint(grouping_id(a))",
    ),
    define_row_with_nulls(
        "grouping_id",
        "any... -> bigint",
        "The `grouping` of each key, as bits.",
        |_| {
            Err(create_invalid_query_error(
                "`grouping` requires ROLLUP, CUBE or GROUPING SETS",
            ))
        },
    ),
    define_window(
        "row_number",
        "-> int",
        "The row's 1-based number in its partition.",
        "__row_number()",
    ),
    define_window(
        "rank",
        "-> int",
        "One more than the number of rows that sort before this one.",
        "__rank()",
    ),
    define_window(
        "dense_rank",
        "-> int",
        "The rank, without gaps after ties.",
        "__dense_rank()",
    ),
    define_window(
        "percent_rank",
        "-> double",
        "The rank, from 0 to 1.",
        "__percent_rank()",
    ),
    define_window(
        "cume_dist",
        "-> double",
        "The fraction of rows that sort no later.",
        "__cume_dist()",
    ),
    define_window(
        "ntile",
        "int -> int",
        "The row's 1-based bucket, for the given number of equal-sized buckets.",
        "__ntile(a)",
    ),
    define_window(
        "lag",
        "T, int=1 -> T",
        "The value at the given row offset before the current row.",
        "__lag(a, b)",
    ),
    define_window(
        "lag",
        "T, int, any -> T",
        "The same, with a default for an offset outside the partition.",
        "if(__lag(a IS NULL, b) IS NULL, __cast_like(c, a), __lag(a, b))",
    ),
    define_window(
        "lead",
        "T, int=1 -> T",
        "The value at the given row offset after the current row.",
        "__lead(a, b)",
    ),
    define_window(
        "lead",
        "T, int, any -> T",
        "The same, with a default for an offset outside the partition.",
        "if(__lead(a IS NULL, b) IS NULL, __cast_like(c, a), __lead(a, b))",
    ),
    define_window(
        "nth_value",
        "T, int -> T",
        "The value at the given 1-based position in the frame.",
        "__nth_value(a, b)",
    ),
    define_primitive("__count", "any -> bigint"),
    define_primitive("__avg", "double -> double"),
    define_primitive("__min", "T -> T"),
    define_primitive("__max", "T -> T"),
    define_primitive("__first_value", "T -> T"),
    define_primitive("__last_value", "T -> T"),
    define_primitive("__array_agg", "T -> array<T>"),
    define_primitive("__var", "double -> double"),
    define_primitive("__var_pop", "double -> double"),
    define_primitive("__covar_samp", "double, double -> double"),
    define_primitive("__covar_pop", "double, double -> double"),
    define_primitive("__corr", "double, double -> double"),
    define_primitive("__bit_and", "I -> I"),
    define_primitive("__bit_or", "I -> I"),
    define_primitive("__bit_xor", "I -> I"),
    define_primitive("__row_number", "-> int"),
    define_primitive("__rank", "-> int"),
    define_primitive("__dense_rank", "-> int"),
    define_primitive("__percent_rank", "-> double"),
    define_primitive("__cume_dist", "-> double"),
    define_primitive("__ntile", "bigint -> int"),
    define_primitive("__lag", "T, bigint -> T"),
    define_primitive("__lead", "T, bigint -> T"),
    define_primitive("__nth_value", "T, bigint -> T"),
    define_builder("__minimum", "T", "", |binder, args| {
        build_extremum(binder, "min", &args[0])
    }),
    define_builder("__maximum", "T", "", |binder, args| {
        build_extremum(binder, "max", &args[0])
    }),
    define_builder("__cast_like", "any, any", "", |binder, args| {
        binder.build_cast(args[0].clone(), &args[1].ty)
    }),
    define_builder("__sum", "N", "", build_sum),
    define_builder("__decimal_avg", "D", "", |binder, args| {
        let (precision, scale) = decimal::get_precision_and_scale(&args[0].ty);
        let mean = binder.expand_definition("__sum(a) / __count(a)", &args)?;
        binder.build_cast(
            mean,
            &decimal::create_bounded_type(precision + 4, scale + 4),
        )
    }),
    define_builder(
        "__set_ignore_nulls",
        "T, boolean",
        "",
        |binder, mut args| {
            binder.modifiers_mut().ignores_nulls |= args[1].evaluate_constant()?.is_true();
            Ok(args.remove(0))
        },
    ),
    super::define_sql(
        "__collect_pairs",
        "K, T",
        "",
        "collect_list(if(a IS NULL, NULL, struct(a AS key, b AS value)))",
    ),
    define_row("__min_by_key", "array<T> -> T", "", |args| {
        Ok(args
            .get_list(0)
            .iter()
            .rev()
            .min_by_key(|pair| pair.get_element(0))
            .into())
    }),
    define_row("__max_by_key", "array<T> -> T", "", |args| {
        Ok(args
            .get_list(0)
            .iter()
            .max_by_key(|pair| pair.get_element(0))
            .into())
    }),
    define_row(
        "__interpolate_percentile",
        "array<double>, double -> double",
        "",
        interpolate_percentile,
    ),
    define_row("__sorted_mode", "array<T> -> T", "", |args| {
        Ok(args
            .get_list(0)
            .chunk_by(|x, y| x == y)
            .rev()
            .max_by_key(|run| run.len())
            .map(|run| &run[0])
            .into())
    }),
];

fn build_sum(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let (input_type, result_type) = match args[0].ty.clone() {
        ty @ SqlType::Decimal { precision, scale } => (
            ty,
            decimal::create_bounded_type(i32::from(precision) + 10, scale.into()),
        ),
        ty if types::is_integral(&ty) => (ty, SqlType::Long),
        _ => (SqlType::Double, SqlType::Double),
    };
    let args = vec![binder.build_cast(args[0].clone(), &input_type)?];
    let call = AggregateCall {
        function: "sum",
        args,
        ..binder.modifiers_mut().clone()
    };
    binder.register_aggregate_call(call, result_type)
}

/// Builds the aggregate `function`, which is `min` or `max`, of `value`.
fn build_extremum(binder: &mut Binder, function: &str, value: &Expr) -> Result<Expr> {
    // DataFusion orders the NULLs inside nested values differently from Spark.
    if value.ty.is_nested() {
        return binder.expand_definition(
            &format!("array_{function}(__array_agg(a))"),
            std::slice::from_ref(value),
        );
    }
    let definition = format!("__{function}(a)");
    if !types::is_floating(&value.ty) {
        return binder.expand_definition(&definition, std::slice::from_ref(value));
    }
    // DataFusion's results for NaN and infinity depend on the plan, so it aggregates integers instead.
    let double = binder.build_cast(value.clone(), &SqlType::Double)?;
    let key = Expr::new_strict_call("to_ordered_bits", vec![double], SqlType::Long, |args, _| {
        Ok(Arc::new(
            args[0]
                .array
                .as_primitive::<Float64Type>()
                .unary::<_, Int64Type>(to_ordered_bits),
        ))
    })?;
    let extreme_key = binder.expand_definition(&definition, &[key])?;
    let result = Expr::new_strict_call(
        "from_ordered_bits",
        vec![extreme_key],
        SqlType::Double,
        |args, _| {
            Ok(Arc::new(
                args[0]
                    .array
                    .as_primitive::<Int64Type>()
                    .unary::<_, Float64Type>(from_ordered_bits),
            ))
        },
    )?;
    binder.build_cast(result, &value.ty)
}

/// Maps `value` to an integer with the same order, in which NaN is greater than infinity.
fn to_ordered_bits(value: f64) -> i64 {
    let bits = if value.is_nan() {
        f64::NAN.abs()
    } else {
        value
    }
    .to_bits()
    .cast_signed();
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

fn from_ordered_bits(key: i64) -> f64 {
    f64::from_bits(if key < 0 { key ^ i64::MAX } else { key }.cast_unsigned())
}

/// Takes a sorted array and a fraction.
fn interpolate_percentile(args: RowArgs) -> Result<Value> {
    let values = args.get_list(0);
    let fraction = args.get_f64(1);
    if !(0.0..=1.0).contains(&fraction) {
        return Err(create_invalid_argument_error(format!(
            "the percentile fraction must be between 0 and 1, but is {fraction}"
        )));
    }
    let Some(last_index) = values.len().checked_sub(1) else {
        return Ok(Value::Null);
    };
    let position = last_index as f64 * fraction;
    let lower = values[position.floor() as usize].as_f64();
    let upper = values[position.ceil() as usize].as_f64();
    Ok(if lower == upper {
        lower
    } else {
        (position.ceil() - position) * lower + position.fract() * upper
    }
    .into())
}
