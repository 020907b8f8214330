//! The `sequence` function, for integers, dates and timestamps.

use silt_types::{Result, SqlType};

use super::string::validate_repeat_count;
use super::{Function, RowArgs, RowCall, define_builder, define_row};
use crate::bind::Binder;
use crate::error::{create_invalid_argument_error, create_type_mismatch_error};
use crate::expr::Expr;
use crate::interval::{self, Interval};
use crate::value::Value;
use crate::{calendar, types};

/// The overloads of `sequence`.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "sequence",
        "I, I, I? -> array<I>",
        "The integers from start to stop, inclusive, by a step.",
        generate_integers,
    ),
    define_builder(
        "sequence",
        "any, any, any? -> array<T>",
        "The dates or timestamps from start to stop, by an interval.",
        bind_temporal_sequence,
    ),
];

fn generate_integers(args: RowArgs) -> Result<Value> {
    let start = args.get_i64(0);
    let default_step = if start <= args.get_i64(1) { 1 } else { -1 };
    let step = args.values.get(2).map_or(default_step, Value::as_i64);
    generate_sequence(args, step.signum(), &|index| {
        start.checked_add(step.checked_mul(index)?)
    })
}

fn generate_timestamps(args: RowArgs) -> Result<Value> {
    let step = Interval::from_value(args.get(2));
    let zone = calendar::get_effective_zone(args.get_type(0), args.context.zone);
    let step_sign = if step.months == 0 {
        step.micros
    } else {
        step.months
    }
    .signum();
    generate_sequence(args, step_sign, &|index| {
        step.add_to(args.get_i64(0), index, zone).ok()
    })
}

/// `compute_element` returns the element at an index, or `None` on overflow.
fn generate_sequence(
    args: RowArgs,
    step_sign: i64,
    compute_element: &dyn Fn(i64) -> Option<i64>,
) -> Result<Value<'static>> {
    let start = args.get_i64(0);
    let stop = args.get_i64(1);
    if start != stop && stop.cmp(&start) as i64 != step_sign {
        return Err(create_invalid_argument_error(
            "the step of `sequence` must have the sign of stop minus start",
        ));
    }
    let mut elements = vec![Value::Int(start)];
    while step_sign != 0
        && let Some(element) = compute_element(elements.len() as i64)
        && element.cmp(&stop) as i64 != step_sign
    {
        validate_repeat_count(elements.len() as i64, size_of::<Value>())?;
        elements.push(element.into());
    }
    Ok(Value::List(elements))
}

fn bind_temporal_sequence(binder: &mut Binder, mut args: Vec<Expr>) -> Result<Expr> {
    let step = args.split_off(2).pop();
    let bounds = binder.cast_to_common_type("`sequence`", args)?;
    let element_type = bounds[0].ty.clone();
    if !types::is_temporal(&element_type)
        || step
            .as_ref()
            .is_some_and(|step| !interval::is_interval(&step.ty))
    {
        return Err(create_type_mismatch_error(
            "`sequence` requires integers, or dates or timestamps and an interval",
        ));
    }
    let timestamp_type = if element_type == SqlType::Date {
        SqlType::TimestampNtz
    } else {
        element_type.clone()
    };
    let mut args = bounds
        .into_iter()
        .map(|bound| binder.build_cast(bound, &timestamp_type))
        .collect::<Result<Vec<_>>>()?;
    let step = match step {
        Some(step) => step,
        None => binder.expand_definition("if(a <= b, INTERVAL 1 DAY, INTERVAL -1 DAY)", &args)?,
    };
    args.push(step);
    let timestamps = RowCall::new("sequence", generate_timestamps).bind(
        binder,
        args,
        SqlType::array(timestamp_type),
    )?;
    binder.build_cast(timestamps, &SqlType::array(element_type))
}
