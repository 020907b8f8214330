//! Functions that parse and format numbers with a format or a radix.

use silt_types::{Error, ErrorClass, Result, SqlType, render};

use super::number_format::NumberFormat;
use super::printf::{format_fixed_point, format_string, insert_thousands_separators};
use super::string::validate_repeat_count;
use super::{
    Function, RowArgs, RowCall, define_builder, define_row, define_row_with_nulls, define_sql,
    define_try, get_string_literal,
};
use crate::bind::Binder;
use crate::decimal::{self, RoundingMode};
use crate::error::create_overflow_error;
use crate::expr::Expr;
use crate::types;
use crate::value::Value;

const MAX_FORMAT_SCALE: usize = 1000;

/// The number formatting functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "format_number",
        "N, int -> string",
        "Formats a number with thousands separators and a scale.",
        format_grouped_number,
    ),
    define_row_with_nulls(
        "format_string, printf",
        "string, any... -> string",
        "Java's `String.format`, with `%s`, `%d`, `%f`, `%e`, `%x`, `%o` and `%b`.",
        format_string,
    ),
    define_builder(
        "to_number",
        "string, string -> decimal",
        "Parses a number with a format of the tokens `0 9 , . G D $ S MI PR`.",
        |binder, args| {
            let result_type = NumberFormat::compile(get_string_literal(&args[1], "the format")?)?
                .to_decimal_type();
            RowCall::new("to_number", parse_with_format).bind(binder, args, result_type)
        },
    ),
    define_try("try_to_number", "to_number"),
    define_builder(
        "to_char, to_varchar",
        "any, string -> string",
        "Formats a number with a format of `to_number`, or a date or timestamp with a pattern.",
        bind_to_char,
    ),
    define_sql(
        "bin",
        "bigint -> string",
        "The number in base 2.",
        "conv(a, 10, 2)",
    ),
    define_row(
        "conv",
        "string, int, int -> string",
        "Converts a number from the first base to the second. The result is signed if the second base is negative.",
        convert_radix,
    ),
];

fn format_grouped_number(args: RowArgs) -> Result<Value> {
    if args.get_i64(1) < 0 {
        return Ok(Value::Null);
    }
    let scale = validate_repeat_count(args.get_i64(1), 1)?.min(MAX_FORMAT_SCALE);
    let number = match args.get(0) {
        Value::Float(float) => format!("{float:.scale$}"),
        value => format_fixed_point(value, args.get_type(0), scale, RoundingMode::HalfEven),
    };
    Ok(insert_thousands_separators(&number).into())
}

fn parse_with_format(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    args.get_compiled(1, NumberFormat::compile)?
        .parse_number(input)
        .map(Value::Decimal)
        .ok_or_else(|| {
            let message = format!(
                "{} does not match the format '{}'",
                render::format_excerpt(input),
                args.get_str(1)
            );
            Error::new(ErrorClass::InvalidFormat, message)
                .with_hint("use `try_to_number` to get NULL")
        })
}

fn bind_to_char(binder: &mut Binder, mut args: Vec<Expr>) -> Result<Expr> {
    if types::is_temporal(&args[0].ty) {
        return binder.build_call("date_format", args);
    }
    let (precision, scale) = decimal::get_precision_and_scale(&args[0].ty);
    args[0] = binder.build_cast(
        args[0].clone(),
        &decimal::create_bounded_type(precision, scale),
    )?;
    let call = RowCall::new("to_char", |args| {
        let format = args.get_compiled(1, NumberFormat::compile)?;
        Ok(format
            .format_number(args.get(0).as_i128(), decimal::get_scale(args.get_type(0)))
            .into())
    });
    call.bind(binder, args, SqlType::String)
}

fn convert_radix(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0).trim_matches(' ');
    let source_radix = args.get_i64(1);
    let target_radix = args.get_i64(2).unsigned_abs();
    let is_signed = args.get_i64(2) < 0;
    if input.is_empty() || !(2..=36).contains(&source_radix) || !(2..=36).contains(&target_radix) {
        return Ok(Value::Null);
    }
    let unsigned_input = input.strip_prefix('-').unwrap_or(input);
    let magnitude = unsigned_input
        .chars()
        .map_while(|character| character.to_digit(source_radix as u32))
        .try_fold(0_u64, |sum, digit| {
            sum.checked_mul(source_radix as u64)?
                .checked_add(digit.into())
        })
        .ok_or_else(|| create_overflow_error(render::format_excerpt(input), &SqlType::Long))?;
    let bits = if input.starts_with('-') {
        magnitude.wrapping_neg()
    } else {
        magnitude
    };
    if is_signed && (bits as i64) < 0 {
        return Ok(format!("-{}", format_in_radix(bits.wrapping_neg(), target_radix)).into());
    }
    Ok(format_in_radix(bits, target_radix).into())
}

fn format_in_radix(mut number: u64, radix: u64) -> String {
    const DIGITS: &[u8; 36] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ";
    let mut output = String::new();
    loop {
        output.insert(0, DIGITS[(number % radix) as usize].into());
        number /= radix;
        if number == 0 {
            return output;
        }
    }
}
