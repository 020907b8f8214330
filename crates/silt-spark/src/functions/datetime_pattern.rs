//! Parses and formats dates and timestamps with Java's datetime patterns.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::TimestampMicrosecondType;
use silt_types::text::DatePattern;
use silt_types::text::swar::TimestampOptions;
use silt_types::{Error, ErrorClass, Result, SqlType, render};

use super::row_call::CallContext;
use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql, define_try};
use crate::bind::Binder;
use crate::expr::Expr;
use crate::frame::Operand;
use crate::value::Value;
use crate::{calendar, cast, types};

/// The functions that take a datetime pattern, and their overloads without one.
pub const FUNCTIONS: &[Function] = &[
    define_sql(
        "to_timestamp, to_timestamp_ltz",
        "any -> timestamp",
        "A cast.",
        "a::TIMESTAMP",
    ),
    define_builder(
        "to_timestamp, to_timestamp_ltz",
        "any, string -> timestamp",
        "Parses a string with a pattern.",
        |binder, args| bind_to_timestamp(binder, args, SqlType::Timestamp),
    ),
    define_try("try_to_timestamp", "to_timestamp"),
    define_sql(
        "to_timestamp_ntz",
        "any -> timestamp_ntz",
        "A cast.",
        "a::TIMESTAMP_NTZ",
    ),
    define_builder(
        "to_timestamp_ntz",
        "any, string -> timestamp_ntz",
        "Parses a string with a pattern.",
        |binder, args| bind_to_timestamp(binder, args, SqlType::TimestampNtz),
    ),
    define_builder(
        "to_date",
        "any -> date",
        "A cast. A number is cast to STRING first.",
        |binder, mut args| {
            let value = args.remove(0);
            let value = if types::is_temporal(&value.ty) {
                value
            } else {
                binder.build_cast(value, &SqlType::String)?
            };
            binder.build_cast_with_mode(value, &SqlType::Date, binder.is_try)
        },
    ),
    define_sql(
        "to_date",
        "any, string -> date",
        "Parses a string with a pattern.",
        "to_timestamp(a, b)::DATE",
    ),
    define_try("try_to_date", "to_date"),
    define_sql(
        "unix_timestamp, to_unix_timestamp",
        "any=now(), string='yyyy-MM-dd HH:mm:ss' -> bigint",
        "Converts a date, timestamp or string to seconds since the Unix epoch.",
        "unix_micros(to_timestamp(a, b)) DIV 1000000",
    ),
    define_sql(
        "from_unixtime",
        "bigint, string='yyyy-MM-dd HH:mm:ss' -> string",
        "Formats seconds since the Unix epoch with a pattern.",
        "date_format(a::TIMESTAMP, b)",
    ),
    define_row(
        "date_format",
        "timestamp, string -> string",
        "Formats a timestamp with a pattern.",
        |args| {
            let formatted = args
                .get_compiled(1, compile_pattern)?
                .format(args.get_i64(0), args.context.zone);
            formatted
                .map(Value::from)
                .ok_or_else(calendar::create_overflow_error)
        },
    ),
];

/// Compiles a Java datetime pattern.
pub fn compile_pattern(pattern: &str) -> Result<DatePattern> {
    DatePattern::compile_strict(pattern)
        .map_err(|reason| create_invalid_pattern_error(pattern, &reason))
}

fn compile_parse_pattern(pattern: &str) -> Result<DatePattern> {
    let compiled = compile_pattern(pattern)?;
    if compiled.has_any_letter("EFQqG") {
        return Err(create_invalid_pattern_error(
            pattern,
            "`E`, `F`, `G` and `Q` are valid for formatting, but not for parsing",
        ));
    }
    Ok(compiled)
}

fn create_invalid_pattern_error(pattern: &str, reason: &str) -> Error {
    Error::new(
        ErrorClass::InvalidDatetimePattern,
        format!(
            "{} is not a valid datetime pattern",
            render::format_excerpt(pattern)
        ),
    )
    .with_hint(reason)
}

fn bind_to_timestamp(
    binder: &mut Binder,
    mut args: Vec<Expr>,
    result_type: SqlType,
) -> Result<Expr> {
    if types::is_temporal(&args[0].ty) {
        return binder.build_cast(args.remove(0), &result_type);
    }
    args[0] = binder.build_cast(args[0].clone(), &SqlType::String)?;
    RowCall::new("to_timestamp", parse_row)
        .with_vectorized_fn(try_parse_array)
        .bind(binder, args, result_type)
}

fn parse_row(args: RowArgs) -> Result<Value> {
    let pattern = args.get_compiled(1, compile_parse_pattern)?;
    parse_timestamp(args.context, args.get_str(0), args.get_str(1), &pattern)
}

fn parse_timestamp(
    context: &CallContext,
    input: &str,
    pattern_source: &str,
    pattern: &DatePattern,
) -> Result<Value<'static>> {
    match pattern.parse(input) {
        Some((local_micros, zone)) if context.result_type == SqlType::Timestamp => {
            Ok(zone.unwrap_or(context.zone).to_utc(local_micros).into())
        }
        Some((local_micros, _)) => Ok(local_micros.into()),
        None if context.is_try => Ok(Value::Null),
        None => {
            let message = format!(
                "cannot parse {} with the pattern {}",
                render::format_excerpt(input),
                render::format_excerpt(pattern_source)
            );
            Err(Error::new(ErrorClass::CannotParseTimestamp, message)
                .with_hint("correct the pattern, or use `try_to_timestamp` to get NULL"))
        }
    }
}

/// The vectorized form of `parse_row`. It requires a constant, valid pattern.
fn try_parse_array(context: &CallContext, operands: &[Operand]) -> Option<Result<ArrayRef>> {
    let pattern_operand = &operands[1];
    if !pattern_operand.is_constant || !pattern_operand.array.is_valid(0) {
        return None;
    }
    let pattern_source = pattern_operand.array.as_string::<i32>().value(0);
    let compiled = context
        .get_or_compile(1, &|| compile_parse_pattern(pattern_source))
        .ok()?;
    let pattern: &DatePattern = &compiled;
    let zone = calendar::get_effective_zone(&context.result_type, context.zone);
    let apply_offsets = context.result_type == SqlType::Timestamp;
    Some(cast::parse_string_array::<TimestampMicrosecondType>(
        operands[0].array.as_string_opt()?,
        &context.result_type,
        |chunk, output| {
            pattern.parse_chunk(
                chunk,
                output,
                TimestampOptions {
                    zone,
                    allow_offset: apply_offsets,
                },
            )
        },
        #[inline(always)]
        |field| match pattern.parse_fast_path(field)? {
            (micros, true) if apply_offsets => Some(micros),
            (micros, _) => Some(zone.to_utc(micros)),
        },
        &|input| parse_timestamp(context, input, pattern_source, pattern),
        |value| value.as_i64(),
    ))
}
