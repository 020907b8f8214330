//! Interval constructors, and arithmetic operators on dates, timestamps and intervals.

use silt_types::{Result, SqlType};

use super::arithmetic::ArithmeticOp;
use super::timestamp::{check_overflow, get_arg_zone, get_local_micros};
use super::{Function, RowArgs, RowCall, define_builder};
use crate::bind::Binder;
use crate::calendar::DateTimeUnit::{
    self, Day, Hour, Microsecond, Minute, Month, Second, Week, Year,
};
use crate::calendar::create_overflow_error;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::interval::{self, Interval, is_interval};
use crate::types::{self, is_integral, is_numeric, is_temporal};
use crate::value::Value;

/// The interval functions. Seconds have scale 6, so their unscaled value is in microseconds.
pub const FUNCTIONS: &[Function] = &[
    define_builder(
        "make_interval",
        "int=0, int=0, int=0, int=0, int=0, int=0, decimal(18,6)=0 -> interval",
        "An interval from years, months, weeks, days, hours, minutes and seconds.",
        |binder, args| {
            let call = RowCall::new("make_interval", |args| {
                make_interval(args, &[Year, Month, Week, Day, Hour, Minute, Microsecond])
            });
            call.bind(binder, args, interval::create_calendar_type())
        },
    ),
    define_builder(
        "make_dt_interval",
        "int=0, int=0, int=0, decimal(18,6)=0 -> interval",
        "An interval from days, hours, minutes and seconds.",
        |binder, args| {
            let call = RowCall::new("make_dt_interval", |args| {
                make_interval(args, &[Day, Hour, Minute, Microsecond])
            });
            call.bind(binder, args, interval::create_type(Day, Second))
        },
    ),
    define_builder(
        "make_ym_interval",
        "int=0, int=0 -> interval",
        "An interval from years and months.",
        |binder, args| {
            let call = RowCall::new("make_ym_interval", |args| {
                make_interval(args, &[Year, Month])
            });
            call.bind(binder, args, interval::create_type(Year, Month))
        },
    ),
    define_builder("negative", "any", "", |binder, args| {
        let ty = args[0].ty.clone();
        if !is_interval(&ty) {
            return Err(create_type_mismatch_error(format!(
                "a value of type {ty} cannot be negated"
            )));
        }
        RowCall::new("negative", negate_interval).bind(binder, args, ty)
    }),
];

/// Sums the arguments, each of which is a count of the corresponding element of `units`.
fn make_interval(args: RowArgs, units: &[DateTimeUnit]) -> Result<Value<'static>> {
    let mut months = 0_i128;
    let mut micros = 0_i128;
    for (count, unit) in args.values.iter().zip(units) {
        let component = if unit.is_month_based() {
            &mut months
        } else {
            &mut micros
        };
        *component += count.as_i128() * i128::from(unit.length());
    }
    let months = months.try_into().map_err(|_| create_overflow_error())?;
    let micros = micros.try_into().map_err(|_| create_overflow_error())?;
    Ok(Interval { months, micros }.into())
}

/// Binds arithmetic that has a date, timestamp or interval operand. Returns `None` for other operands.
pub fn try_bind_temporal_operator(
    binder: &mut Binder,
    operator: ArithmeticOp,
    left: &Expr,
    right: &Expr,
) -> Result<Option<Expr>> {
    use ArithmeticOp::*;
    let mut args = vec![left.clone(), right.clone()];
    let left_type = &left.ty;
    let right_type = &right.ty;
    let expr = match operator {
        Subtract if is_interval(right_type) => binder.expand_definition("a + -b", &args)?,
        Add if is_interval(left_type) && is_coercible_to_timestamp(right_type) => {
            binder.expand_definition("b + a", &args)?
        }
        Add if is_day_count(left_type) && *right_type == SqlType::Date => {
            binder.expand_definition("b + a", &args)?
        }
        Multiply if is_numeric(left_type) && is_interval(right_type) => {
            binder.expand_definition("b * a", &args)?
        }
        Add if *left_type == SqlType::Date
            && (is_day_count(right_type) || *right_type == SqlType::Void) =>
        {
            binder.build_call("date_add", args)?
        }
        Subtract if *left_type == SqlType::Date && is_day_count(right_type) => {
            binder.build_call("date_sub", args)?
        }
        Add if is_coercible_to_timestamp(left_type) && is_interval(right_type) => {
            bind_timestamp_addition(binder, args)?
        }
        Add if is_interval(left_type)
            && let Some(result_type) = types::find_common_type(left_type, right_type) =>
        {
            RowCall::new("+", add_intervals).bind(binder, args, result_type)?
        }
        Subtract
            if (is_temporal(left_type) || is_temporal(right_type))
                && is_coercible_to_timestamp(left_type)
                && is_coercible_to_timestamp(right_type) =>
        {
            bind_timestamp_subtraction(binder, args)?
        }
        Multiply | Divide
            if let Some((start_unit, _)) = interval::get_unit_range(left_type)
                && (is_numeric(right_type) || *right_type == SqlType::String) =>
        {
            let result_type = if start_unit.is_month_based() {
                interval::create_type(Year, Month)
            } else {
                interval::create_type(Day, Second)
            };
            args[1] = binder.expand_definition(
                if operator == Divide {
                    "1 / double(b)"
                } else {
                    "double(b)"
                },
                &args,
            )?;
            RowCall::new("*", multiply_interval).bind(binder, args, result_type)?
        }
        _ => return Ok(None),
    };
    Ok(Some(expr))
}

fn is_coercible_to_timestamp(ty: &SqlType) -> bool {
    is_temporal(ty) || matches!(ty, SqlType::String | SqlType::Void)
}

fn is_day_count(ty: &SqlType) -> bool {
    is_integral(ty) && *ty != SqlType::Long
}

/// The result has the type of `args[0]`, except that a date plus a time of day is a timestamp.
fn bind_timestamp_addition(binder: &Binder, mut args: Vec<Expr>) -> Result<Expr> {
    let input_type = args[0].ty.clone();
    let has_time_unit =
        interval::get_unit_range(&args[1].ty).is_some_and(|(_, end_unit)| end_unit > Day);
    let timestamp_type = if input_type == SqlType::TimestampNtz {
        SqlType::TimestampNtz
    } else {
        SqlType::Timestamp
    };
    args[0] = binder.build_cast(args[0].clone(), &timestamp_type)?;
    let sum = RowCall::new("+", add_interval_to_timestamp).bind(binder, args, timestamp_type)?;
    if input_type == SqlType::Date && has_time_unit {
        Ok(sum)
    } else {
        binder.build_cast(sum, &input_type)
    }
}

fn bind_timestamp_subtraction(binder: &Binder, args: Vec<Expr>) -> Result<Expr> {
    let mut args = binder.cast_to_common_type("a subtraction", args)?;
    let mut end_unit = Second;
    if args[0].ty == SqlType::Date {
        end_unit = Day;
        args = args
            .into_iter()
            .map(|date| binder.build_cast(date, &SqlType::TimestampNtz))
            .collect::<Result<_>>()?;
    }
    RowCall::new("-", subtract_timestamps).bind(binder, args, interval::create_type(Day, end_unit))
}

fn add_interval_to_timestamp(args: RowArgs) -> Result<Value> {
    Interval::from_value(args.get(1))
        .add_to(args.get_i64(0), 1, get_arg_zone(args, 0))
        .map(Value::Int)
}

fn subtract_timestamps(args: RowArgs) -> Result<Value> {
    let micros = get_local_micros(args, 0)
        .checked_sub(get_local_micros(args, 1))
        .ok_or_else(create_overflow_error)?;
    Ok(Interval { months: 0, micros }.into())
}

fn negate_interval(args: RowArgs) -> Result<Value> {
    Ok(args
        .get_list(0)
        .iter()
        .map(|component| component.as_i64().saturating_neg())
        .collect())
}

fn add_intervals(args: RowArgs) -> Result<Value> {
    let components = args.get_list(0).iter().zip(args.get_list(1));
    components
        .map(|(left, right)| check_overflow(left.as_i64().checked_add(right.as_i64())))
        .collect()
}

fn multiply_interval(args: RowArgs) -> Result<Value> {
    let products = args
        .get_list(0)
        .iter()
        .map(|component| (component.as_i64() as f64 * args.get_f64(1)).round());
    products
        .map(|product| check_overflow((product.abs() < i64::MAX as f64).then_some(product as i64)))
        .collect()
}
