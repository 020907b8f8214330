//! Arithmetic operators, with Spark's result types. Overflow and division by zero are errors.

use arrow::array::{ArrayRef, Datum};
use arrow::compute::kernels::numeric;
use arrow::datatypes::i256;
use silt_types::{Error, ErrorClass, Result, SqlType};

use super::interval::try_bind_temporal_operator;
use super::row_call::CallContext;
use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql, define_try};
use crate::bind::Binder;
use crate::cast::format_value;
use crate::decimal::{self, RoundingMode, WideDecimal};
use crate::error::{create_overflow_error, create_type_mismatch_error};
use crate::expr::Expr;
use crate::frame::Operand;
use crate::types::{self, is_floating, is_integral, is_numeric};
use crate::value::Value;

/// A binary arithmetic operator.
#[derive(Clone, Copy, PartialEq)]
pub enum ArithmeticOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    /// `DIV`
    IntegralDivide,
    Remainder,
    /// `pmod`
    PositiveModulo,
}
use ArithmeticOp::*;

impl ArithmeticOp {
    fn symbol(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            IntegralDivide => "DIV",
            Remainder | PositiveModulo => "%",
        }
    }
}

macro_rules! define_operator {
    ($names:literal, $signature:literal, $doc:literal, $operator:expr) => {
        define_builder($names, $signature, $doc, |binder, args| {
            let call = RowCall::new($names, |args| evaluate_row($operator, args))
                .with_vectorized_fn(|context, operands| {
                    try_arrow_kernel($operator, context, operands)
                });
            bind_operator(binder, $operator, call, args)
        })
    };
}

/// The arithmetic functions.
pub const FUNCTIONS: &[Function] = &[
    define_operator!("+", "any, any", "", Add),
    define_operator!("-", "any, any", "", Subtract),
    define_operator!("*", "any, any", "", Multiply),
    define_operator!("/", "any, any", "", Divide),
    define_operator!("div", "any, any", "", IntegralDivide),
    define_operator!("%", "any, any", "", Remainder),
    define_sql(
        "mod",
        "any, any -> N",
        "The remainder, with the sign of the dividend.",
        "a % b",
    ),
    define_operator!(
        "pmod",
        "any, any -> N",
        "The positive remainder.",
        PositiveModulo
    ),
    define_try("try_add", "+"),
    define_try("try_subtract", "-"),
    define_try("try_multiply", "*"),
    define_try("try_divide", "/"),
    define_try("try_mod", "%"),
    define_row("negative", "N -> N", "The negated number.", negate_number),
    define_sql("positive", "N -> N", "The number, unchanged.", "a"),
    define_row("abs", "N -> N", "The absolute value.", |args| {
        match args.get(0) {
            Value::Float(float) => Ok(float.abs().into()),
            number if number.as_i128() < 0 => negate_number(args),
            number => Ok(number.clone()),
        }
    }),
];

fn negate_number(args: RowArgs) -> Result<Value> {
    match *args.get(0) {
        Value::Float(float) => Ok(Value::Float(-float)),
        Value::Decimal(unscaled) => Ok(Value::Decimal(-unscaled)),
        _ => {
            let integer = args.get_i64(0);
            integer
                .checked_neg()
                .map(Value::Int)
                .ok_or_else(|| create_overflow_error(format!("-({integer})"), args.get_type(0)))
        }
    }
}

fn bind_operator(
    binder: &mut Binder,
    operator: ArithmeticOp,
    call: RowCall,
    args: Vec<Expr>,
) -> Result<Expr> {
    if let Some(temporal_expr) = try_bind_temporal_operator(binder, operator, &args[0], &args[1])? {
        return Ok(temporal_expr);
    }
    let Some(operand_type) = find_operand_type(operator, &args[0].ty, &args[1].ty) else {
        return Err(create_type_mismatch_error(format!(
            "`{}` does not accept {} and {}",
            operator.symbol(),
            types::format_type(&args[0].ty),
            types::format_type(&args[1].ty)
        )));
    };
    if matches!(operand_type, SqlType::Decimal { .. }) {
        let result_type = compute_decimal_result_type(operator, &args, &operand_type);
        return call.bind(binder, args, result_type);
    }
    let result_type = match operator {
        Divide => SqlType::Double,
        IntegralDivide => SqlType::Long,
        _ => operand_type.clone(),
    };
    let mut operands = Vec::with_capacity(args.len());
    for mut arg in args {
        // A string is cast to `operand_type` first, so `'1.5' / 2` fails as it does in Spark.
        if arg.ty == SqlType::String {
            arg = binder.build_cast(arg, &operand_type)?;
        }
        operands.push(binder.build_cast(arg, &result_type)?);
    }
    call.bind(binder, operands, result_type)
}

/// Returns the common numeric type of the operands, or `None` if `operator` does not accept them.
fn find_operand_type(operator: ArithmeticOp, left: &SqlType, right: &SqlType) -> Option<SqlType> {
    match types::find_common_type(left, right)? {
        SqlType::String if left == right => None,
        SqlType::Void | SqlType::String if operator == IntegralDivide => Some(SqlType::Long),
        SqlType::Void | SqlType::String => Some(SqlType::Double),
        ty if !is_numeric(&ty) || (operator == IntegralDivide && is_floating(&ty)) => None,
        ty => Some(ty),
    }
}

/// Each operand keeps its own scale.
fn compute_decimal_result_type(
    operator: ArithmeticOp,
    args: &[Expr],
    common_type: &SqlType,
) -> SqlType {
    let (left_precision, left_scale) = get_operand_precision_and_scale(&args[0], common_type);
    let (right_precision, right_scale) = get_operand_precision_and_scale(&args[1], common_type);
    let left_integer_digits = left_precision - left_scale;
    let right_integer_digits = right_precision - right_scale;
    let max_scale = left_scale.max(right_scale);
    match operator {
        Add | Subtract => decimal::create_adjusted_type(
            left_integer_digits.max(right_integer_digits) + max_scale + 1,
            max_scale,
        ),
        Multiply => decimal::create_adjusted_type(
            left_precision + right_precision + 1,
            left_scale + right_scale,
        ),
        Divide => {
            let scale = (left_scale + right_precision + 1).max(6);
            decimal::create_adjusted_type(left_integer_digits + right_scale + scale, scale)
        }
        IntegralDivide => SqlType::Long,
        Remainder | PositiveModulo => decimal::create_adjusted_type(
            left_integer_digits.min(right_integer_digits) + max_scale,
            max_scale,
        ),
    }
}

/// The precision of an integer literal is its digit count, not the precision of its type.
fn get_operand_precision_and_scale(operand: &Expr, common_type: &SqlType) -> (i32, i32) {
    match operand.as_literal() {
        _ if operand.ty == SqlType::Void => decimal::get_precision_and_scale(common_type),
        Some(Value::Int(integer)) if operand.ty != SqlType::Byte && operand.name.is_empty() => {
            (decimal::count_digits((*integer).into()), 0)
        }
        _ => decimal::get_precision_and_scale(&operand.ty),
    }
}

/// Returns `None` if the kernel fails, so that the row path can report the operand values.
fn try_arrow_kernel(
    operator: ArithmeticOp,
    context: &CallContext,
    operands: &[Operand],
) -> Option<Result<ArrayRef>> {
    let result_type = &context.result_type;
    if !is_integral(result_type) && !is_floating(result_type) {
        return None;
    }
    let kernel: fn(&dyn Datum, &dyn Datum) -> _ = match operator {
        Add => numeric::add,
        Subtract => numeric::sub,
        Multiply => numeric::mul,
        // Integers only: the kernels do not report a floating-point division by zero.
        Remainder if is_integral(result_type) => numeric::rem,
        IntegralDivide if context.arg_types.iter().all(is_integral) => numeric::div,
        _ => return None,
    };
    kernel(&operands[0], &operands[1]).ok().map(Ok)
}

fn evaluate_row(operator: ArithmeticOp, args: RowArgs) -> Result<Value> {
    let is_right_zero = args.get(1).as_i128() == 0 && args.get_f64(1) == 0.0;
    if is_right_zero && !matches!(operator, Add | Subtract | Multiply) {
        let class = if matches!(operator, Divide | IntegralDivide) {
            ErrorClass::DivideByZero
        } else {
            ErrorClass::RemainderByZero
        };
        return Err(Error::new(
            class,
            format!("division by zero in {}", format_operation(operator, args)),
        )
        .with_hint("use `try_divide` or `try_mod` to get NULL"));
    }
    let result_type = &args.context.result_type;
    let integer_result = match (args.get(0), args.get(1)) {
        (Value::Float(left), Value::Float(right)) => {
            return Ok(evaluate_floats(operator, *left, *right).into());
        }
        (Value::Int(left), Value::Int(right)) => evaluate_integers(operator, *left, *right)
            .filter(|&result| types::is_in_range(result_type, result)),
        _ if operator == IntegralDivide => {
            evaluate_decimals(operator, args).and_then(|quotient| quotient.try_into().ok())
        }
        _ => {
            return evaluate_decimals(operator, args)
                .map(Value::Decimal)
                .ok_or_else(|| {
                    decimal::create_out_of_range_error(
                        &format_operation(operator, args),
                        result_type,
                    )
                });
        }
    };
    integer_result
        .map(Value::Int)
        .ok_or_else(|| create_overflow_error(format_operation(operator, args), result_type))
}

fn format_operation(operator: ArithmeticOp, args: RowArgs) -> String {
    let [left, right] =
        [0, 1].map(|index| format_value(args.get(index), args.get_type(index), args.context.zone));
    format!("{left} {} {right}", operator.symbol())
}

fn evaluate_floats(operator: ArithmeticOp, left: f64, right: f64) -> f64 {
    match operator {
        Add => left + right,
        Subtract => left - right,
        Multiply => left * right,
        Divide | IntegralDivide => left / right,
        PositiveModulo if left % right < 0.0 => (left % right + right) % right,
        Remainder | PositiveModulo => left % right,
    }
}

fn evaluate_integers(operator: ArithmeticOp, left: i64, right: i64) -> Option<i64> {
    match operator {
        Add => left.checked_add(right),
        Subtract => left.checked_sub(right),
        Multiply => left.checked_mul(right),
        Divide | IntegralDivide => left.checked_div(right),
        PositiveModulo if left.wrapping_rem(right) < 0 => Some(
            left.wrapping_rem(right)
                .wrapping_add(right)
                .wrapping_rem(right),
        ),
        Remainder | PositiveModulo => Some(left.wrapping_rem(right)),
    }
}

fn evaluate_decimals(operator: ArithmeticOp, args: RowArgs) -> Option<i128> {
    let left_scale = decimal::get_scale(args.get_type(0));
    let right_scale = decimal::get_scale(args.get_type(1));
    let result_scale = decimal::get_scale(&args.context.result_type);
    // A positive `scale_delta` scales up the left operand, and a negative one the right operand.
    let (scale_delta, scale) = match operator {
        Multiply => (0, left_scale + right_scale),
        Divide => (result_scale + right_scale - left_scale, result_scale),
        IntegralDivide => (right_scale - left_scale, 0),
        Add | Subtract | Remainder | PositiveModulo => {
            (right_scale - left_scale, left_scale.max(right_scale))
        }
    };
    let left = decimal::rescale_wide(
        i256::from_i128(args.get(0).as_i128()),
        scale_delta.max(0),
        RoundingMode::Down,
    )?;
    let right = decimal::rescale_wide(
        i256::from_i128(args.get(1).as_i128()),
        (-scale_delta).max(0),
        RoundingMode::Down,
    )?;
    let unscaled = match operator {
        Add => left + right,
        Subtract => left - right,
        Multiply => left.checked_mul(right)?,
        Divide => decimal::divide_with_rounding(left, right, RoundingMode::HalfUp)?,
        IntegralDivide => left / right,
        PositiveModulo if (left % right).is_negative() => (left % right + right) % right,
        Remainder | PositiveModulo => left % right,
    };
    WideDecimal { unscaled, scale }.to_scale(result_scale, RoundingMode::HalfUp)
}
