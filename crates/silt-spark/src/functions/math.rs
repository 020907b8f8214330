//! Rounding and floating-point math functions.

use silt_types::{Result, SqlType};

use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql};
use crate::bind::Binder;
use crate::decimal::{self, RoundingMode, WideDecimal};
use crate::error::{create_invalid_argument_error, create_overflow_error};
use crate::expr::Expr;
use crate::types;
use crate::value::Value;

/// The bound on a scale argument. A larger magnitude gives the same result.
const MAX_ROUNDING_SCALE: i64 = 1000;

macro_rules! define_unary {
    ($names:literal, $doc:literal, $function:expr) => {
        define_row($names, "double -> double", $doc, |args| {
            Ok(Value::from($function(args.get_f64(0))))
        })
    };
}

/// The math functions.
pub const FUNCTIONS: &[Function] = &[
    define_builder(
        "round",
        "N, int=0 -> N",
        "Rounds to a scale, with ties away from zero.",
        |binder, args| {
            bind_round(
                binder,
                RowCall::new("round", |args| round_number(args, RoundingMode::HalfUp)),
                args,
            )
        },
    ),
    define_builder(
        "bround",
        "N, int=0 -> N",
        "Rounds to a scale, with ties to even.",
        |binder, args| {
            bind_round(
                binder,
                RowCall::new("bround", |args| round_number(args, RoundingMode::HalfEven)),
                args,
            )
        },
    ),
    define_builder(
        "floor",
        "N, int? -> N",
        "Rounds toward negative infinity. Returns a decimal for a decimal or with a scale, otherwise a BIGINT.",
        |binder, args| {
            bind_floor_or_ceil(
                binder,
                RowCall::new("floor", |args| round_number(args, RoundingMode::Floor)),
                args,
            )
        },
    ),
    define_builder(
        "ceil, ceiling",
        "N, int? -> N",
        "Rounds toward positive infinity, with the result type of `floor`.",
        |binder, args| {
            bind_floor_or_ceil(
                binder,
                RowCall::new("ceil", |args| round_number(args, RoundingMode::Ceiling)),
                args,
            )
        },
    ),
    define_unary!(
        "rint",
        "The nearest integer, with ties to even.",
        f64::round_ties_even
    ),
    define_unary!("sign, signum", "-1, 0 or 1.", |x: f64| if x == 0.0 {
        x
    } else {
        x.signum()
    }),
    define_unary!("sqrt", "The square root.", f64::sqrt),
    define_unary!("cbrt", "The cube root.", f64::cbrt),
    define_unary!("exp", "The exponential function.", f64::exp),
    define_unary!("expm1", "`exp(x) - 1`.", f64::exp_m1),
    define_unary!(
        "ln, log",
        "The natural logarithm, or NULL for 0 or less.",
        |x| check_log_domain(x).map(f64::ln)
    ),
    define_sql(
        "log",
        "double, double -> double",
        "The logarithm of the second argument to the base of the first.",
        "try_divide(ln(b), ln(a))",
    ),
    define_unary!("log10", "The logarithm to base 10.", |x| check_log_domain(
        x
    )
    .map(f64::log10)),
    define_unary!("log2", "The logarithm to base 2.", |x| check_log_domain(x)
        .map(|x| x.ln() / std::f64::consts::LN_2)),
    define_unary!("log1p", "`ln(1 + x)`.", |x: f64| check_log_domain(x + 1.0)
        .map(|_| x.ln_1p())),
    define_row(
        "pow, power",
        "double, double -> double",
        "The first argument to the power of the second.",
        |args| Ok(args.get_f64(0).powf(args.get_f64(1)).into()),
    ),
    define_row(
        "hypot",
        "double, double -> double",
        "The hypotenuse.",
        |args| Ok(args.get_f64(0).hypot(args.get_f64(1)).into()),
    ),
    define_unary!("sin", "The sine.", f64::sin),
    define_unary!("cos", "The cosine.", f64::cos),
    define_unary!("tan", "The tangent.", f64::tan),
    define_unary!("cot", "The cotangent.", |x: f64| 1.0 / x.tan()),
    define_unary!("sec", "The secant.", |x: f64| 1.0 / x.cos()),
    define_unary!("csc", "The cosecant.", |x: f64| 1.0 / x.sin()),
    define_unary!("asin", "The inverse sine.", f64::asin),
    define_unary!("acos", "The inverse cosine.", f64::acos),
    define_unary!("atan", "The inverse tangent.", f64::atan),
    define_row(
        "atan2",
        "double, double -> double",
        "The angle of the point with coordinates y and x, in radians.",
        |args| {
            // Adding zero converts -0.0 to 0.0.
            Ok((args.get_f64(0) + 0.0).atan2(args.get_f64(1) + 0.0).into())
        },
    ),
    define_unary!("sinh", "The hyperbolic sine.", f64::sinh),
    define_unary!("cosh", "The hyperbolic cosine.", f64::cosh),
    define_unary!("tanh", "The hyperbolic tangent.", f64::tanh),
    define_unary!("degrees", "Converts radians to degrees.", f64::to_degrees),
    define_unary!("radians", "Converts degrees to radians.", f64::to_radians),
    define_row("pi", "-> double", "π.", |_| Ok(std::f64::consts::PI.into())),
    define_row("e", "-> double", "Euler's number.", |_| {
        Ok(std::f64::consts::E.into())
    }),
    define_row(
        "factorial",
        "int -> bigint",
        "The factorial of 0 to 20, otherwise NULL.",
        |args| match args.get_i64(0) {
            number @ 0..=20 => Ok((1..=number).product::<i64>().into()),
            _ => Ok(Value::Null),
        },
    ),
    define_row(
        "width_bucket",
        "double, double, double, bigint -> bigint",
        "The value's bucket number among n equal-width buckets between two bounds.",
        compute_width_bucket,
    ),
];

fn check_log_domain(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

fn compute_width_bucket(args: RowArgs) -> Result<Value> {
    let offset = args.get_f64(0) - args.get_f64(1);
    let range_width = args.get_f64(2) - args.get_f64(1);
    let bucket_count = args.get_i64(3);
    let fraction = offset / range_width;
    if !(1..i64::MAX).contains(&bucket_count) || !fraction.is_finite() {
        return Ok(Value::Null);
    }
    if fraction < 0.0 {
        return Ok(Value::Int(0));
    }
    let bucket_index = (bucket_count as f64 * offset / range_width) as i64;
    Ok(Value::Int(bucket_index.min(bucket_count) + 1))
}

fn clamp_scale(scale: i64) -> i32 {
    scale.clamp(-MAX_ROUNDING_SCALE, MAX_ROUNDING_SCALE) as i32
}

fn bind_round(binder: &Binder, call: RowCall, args: Vec<Expr>) -> Result<Expr> {
    let scale_arg = args[1]
        .as_literal()
        .ok_or_else(|| create_invalid_argument_error("the scale argument must be a constant"))?;
    let target_scale = clamp_scale(scale_arg.as_i64());
    let (precision, scale) = decimal::get_precision_and_scale(&args[0].ty);
    let integer_digits = precision - scale;
    // Rounding away from zero can add an integer digit.
    let result_type = match &args[0].ty {
        SqlType::Decimal { .. } if target_scale < 0 => {
            decimal::create_bounded_type(integer_digits.max(-target_scale) + 1, 0)
        }
        SqlType::Decimal { .. } => {
            let result_scale = scale.min(target_scale);
            decimal::create_bounded_type(integer_digits + 1 + result_scale, result_scale)
        }
        other => other.clone(),
    };
    call.bind(binder, args, result_type)
}

fn bind_floor_or_ceil(binder: &Binder, call: RowCall, mut args: Vec<Expr>) -> Result<Expr> {
    let (precision, scale) = decimal::get_precision_and_scale(&args[0].ty);
    if args.len() == 2 {
        args[0] = binder.build_cast(
            args[0].clone(),
            &decimal::create_bounded_type(precision, scale),
        )?;
        return bind_round(binder, call, args);
    }
    let result_type = match args[0].ty {
        SqlType::Decimal { .. } => {
            decimal::create_bounded_type(precision - scale + scale.min(1), 0)
        }
        _ => SqlType::Long,
    };
    call.bind(binder, args, result_type)
}

fn round_number(args: RowArgs, rounding: RoundingMode) -> Result<Value> {
    let target_scale = clamp_scale(args.get_i64(1));
    let result_type = &args.context.result_type;
    match *args.get(0) {
        Value::Float(float) if *result_type == SqlType::Long => {
            let rounded = if rounding == RoundingMode::Floor {
                float.floor()
            } else {
                float.ceil()
            };
            if rounded.abs() > i64::MAX as f64 {
                return Err(create_overflow_error(rounded, result_type));
            }
            Ok(Value::Int(rounded as i64))
        }
        Value::Float(float) => Ok(round_float(float, target_scale, rounding).into()),
        _ => round_exact(args, target_scale, rounding)
            .ok_or_else(|| create_overflow_error("the rounded number", result_type)),
    }
}

/// Spark rounds the shortest decimal representation of a double, not its binary value.
fn round_float(float: f64, target_scale: i32, rounding: RoundingMode) -> f64 {
    if let Some(shortest) = WideDecimal::from_f64(float)
        && shortest.scale > target_scale
        && let Some(unscaled) = shortest.to_scale(target_scale, rounding)
    {
        return decimal::to_f64(unscaled, target_scale);
    }
    float
}

/// Rounds an integer or a decimal. Returns `None` on overflow.
fn round_exact(args: RowArgs, target_scale: i32, rounding: RoundingMode) -> Option<Value<'static>> {
    let result_type = &args.context.result_type;
    let input_scale = decimal::get_scale(args.get_type(0));
    let rounded_scale = target_scale.min(input_scale);
    let rounded = decimal::rescale(args.get(0).as_i128(), rounded_scale - input_scale, rounding)?;
    let unscaled = decimal::rescale(
        rounded,
        decimal::get_scale(result_type) - rounded_scale,
        rounding,
    )?;
    if types::is_integral(result_type) {
        unscaled.try_into().ok().map(Value::Int)
    } else {
        Some(Value::Decimal(unscaled))
    }
}
