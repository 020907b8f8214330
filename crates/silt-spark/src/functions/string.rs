//! String functions. Lengths count characters, and positions are one-based.

use std::ops::Range;

use silt_types::{Error, ErrorClass, Result, SqlType, limits};

use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql};
use crate::bind::Binder;
use crate::error::{create_invalid_argument_error, create_size_limit_error};
use crate::expr::Expr;
use crate::value::Value;

/// The general string functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "length, len, char_length, character_length",
        "B -> int",
        "The number of characters in a string, or bytes in a binary.",
        |args| Ok(compute_length(args.get(0)).into()),
    ),
    define_row("octet_length", "B -> int", "The number of bytes.", |args| {
        Ok(args.get_bytes(0).len().into())
    }),
    define_sql(
        "bit_length",
        "B -> int",
        "The number of bits.",
        "8 * octet_length(a)",
    ),
    define_row(
        "lower, lcase",
        "string -> string",
        "Converts to lowercase.",
        |args| Ok(args.get_str(0).to_lowercase().into()),
    ),
    define_row(
        "upper, ucase",
        "string -> string",
        "Converts to uppercase.",
        |args| Ok(args.get_str(0).to_uppercase().into()),
    ),
    define_row(
        "initcap",
        "string -> string",
        "Converts to lowercase, and capitalizes each space-delimited word.",
        |args| {
            Ok(args
                .get_str(0)
                .to_lowercase()
                .split_inclusive(' ')
                .map(capitalize_word)
                .collect::<String>()
                .into())
        },
    ),
    define_row(
        "btrim",
        "string, string=' ' -> string",
        "Trims the characters of the second argument from both ends.",
        |args| {
            Ok(args
                .get_str(0)
                .trim_matches(|character| args.get_str(1).contains(character))
                .into())
        },
    ),
    define_row(
        "trim",
        "string -> string",
        "Trims spaces from both ends.",
        |args| Ok(args.get_str(0).trim_matches(' ').into()),
    ),
    define_sql(
        "trim",
        "string, string -> string",
        "Trims the characters of the first argument from the second: `trim(BOTH '0' FROM s)`.",
        "btrim(b, a)",
    ),
    define_sql(
        "ltrim",
        "string -> string",
        "Trims leading spaces.",
        "ltrim(' ', a)",
    ),
    define_row(
        "ltrim",
        "string, string -> string",
        "Equivalent to `trim(LEADING … FROM …)`.",
        |args| {
            Ok(args
                .get_str(1)
                .trim_start_matches(|character| args.get_str(0).contains(character))
                .into())
        },
    ),
    define_sql(
        "rtrim",
        "string -> string",
        "Trims trailing spaces.",
        "rtrim(' ', a)",
    ),
    define_row(
        "rtrim",
        "string, string -> string",
        "Equivalent to `trim(TRAILING … FROM …)`.",
        |args| {
            Ok(args
                .get_str(1)
                .trim_end_matches(|character| args.get_str(0).contains(character))
                .into())
        },
    ),
    define_row(
        "substring, substr",
        "B, int, int=2147483647 -> B",
        "The substring at a one-based position, with a length. A negative position counts from the end.",
        extract_substring,
    ),
    define_sql(
        "left",
        "B, int -> B",
        "The first n characters.",
        "substring(a, 1, b)",
    ),
    define_sql(
        "right",
        "string, int -> string",
        "The last n characters.",
        "substring(a, -greatest(b, 0), if(b < 0, 0, b))",
    ),
    define_row(
        "substring_index",
        "string, string, int -> string",
        "The prefix before the nth delimiter. For a negative n, the suffix after the nth delimiter from the end.",
        extract_by_delimiter_count,
    ),
    define_row(
        "split_part",
        "string, string, int -> string",
        "The nth delimited part. A negative n counts from the end.",
        extract_part,
    ),
    define_sql(
        "overlay",
        "B, B, int, int=-1 -> B",
        "Replaces the substring at a position and length with the second argument.",
        "substring(a, 1, c - 1) || b || substring(a, c + if(d < 0, length(b), d))",
    ),
    define_row(
        "lpad",
        "string, int, string=' ' -> string",
        "Pads on the left, or truncates, to a length.",
        |args| compute_padding(args).map(|(truncated, padding)| (padding + truncated).into()),
    ),
    define_row(
        "rpad",
        "string, int, string=' ' -> string",
        "Pads on the right, or truncates, to a length.",
        |args| {
            compute_padding(args)
                .map(|(truncated, padding)| (truncated.to_owned() + &padding).into())
        },
    ),
    define_row(
        "repeat",
        "string, int -> string",
        "The string repeated n times.",
        |args| {
            Ok(args
                .get_str(0)
                .repeat(validate_repeat_count(
                    args.get_i64(1),
                    args.get_bytes(0).len(),
                )?)
                .into())
        },
    ),
    define_sql(
        "space",
        "int -> string",
        "A string of n spaces.",
        "repeat(' ', a)",
    ),
    define_row(
        "reverse",
        "string -> string",
        "The characters in reverse order.",
        |args| Ok(args.get_str(0).chars().rev().collect::<String>().into()),
    ),
    define_row(
        "replace",
        "string, string, string='' -> string",
        "Replaces each occurrence of the second argument with the third.",
        replace_substring,
    ),
    define_row(
        "translate",
        "string, string, string -> string",
        "Replaces each character of the second argument with the corresponding character of the third.",
        translate_characters,
    ),
    define_row(
        "locate, position, charindex",
        "string, string, int=1 -> int",
        "The position of the first argument in the second, from a start position, or 0.",
        locate_substring,
    ),
    define_sql(
        "instr",
        "string, string -> int",
        "The position of the second argument in the first, or 0.",
        "locate(b, a)",
    ),
    define_row(
        "contains",
        "string, string -> boolean",
        "Whether the first argument contains the second.",
        |args| Ok(args.get_str(0).contains(args.get_str(1)).into()),
    ),
    define_row(
        "startswith",
        "B, B -> boolean",
        "Whether it starts with the prefix.",
        |args| Ok(args.get_bytes(0).starts_with(args.get_bytes(1)).into()),
    ),
    define_row(
        "endswith",
        "B, B -> boolean",
        "Whether it ends with the suffix.",
        |args| Ok(args.get_bytes(0).ends_with(args.get_bytes(1)).into()),
    ),
    define_row(
        "find_in_set",
        "string, string -> int",
        "The position of the string in a comma-separated list, or 0.",
        |args| {
            Ok(args
                .get_str(1)
                .split(',')
                .position(|element| element == args.get_str(0))
                .map_or(0, |index| index + 1)
                .into())
        },
    ),
    define_row(
        "concat",
        "string... -> string",
        "The concatenated strings. Equivalent to `||`.",
        |args| {
            Ok(args
                .values
                .iter()
                .map(Value::as_str)
                .collect::<String>()
                .into())
        },
    ),
    define_row(
        "concat",
        "binary... -> binary",
        "The concatenated bytes.",
        |args| {
            Ok(args
                .values
                .iter()
                .flat_map(Value::as_bytes)
                .copied()
                .collect::<Vec<_>>()
                .into())
        },
    ),
    define_builder(
        "concat_ws",
        "string, any... -> string",
        "Joins the non-NULL strings and array elements, with the first argument as the separator.",
        bind_concat_ws,
    ),
    define_builder(
        "elt",
        "int, string, string... -> string",
        "The nth string argument.",
        |binder, mut args| {
            let choices = binder.build_call("array", args.split_off(1))?;
            binder.expand_definition("b[a - 1]", &[args.remove(0), choices])
        },
    ),
    define_row(
        "ascii",
        "string -> int",
        "The code point of the first character.",
        |args| Ok(args.get_str(0).chars().next().map_or(0, u32::from).into()),
    ),
    define_row(
        "chr, char",
        "bigint -> string",
        "The character with this code point, modulo 256.",
        |args| {
            Ok(if args.get_i64(0) < 0 {
                String::new()
            } else {
                char::from(args.get_i64(0) as u8).into()
            }
            .into())
        },
    ),
];

/// Returns `count`, or 0 if it is negative. Fails if `count` copies of `element_size` bytes exceed
/// the size limit of one value.
pub fn validate_repeat_count(count: i64, element_size: usize) -> Result<usize> {
    let count = count.max(0) as usize;
    if count.saturating_mul(element_size) > limits::MAX_RECORD_BYTES {
        return Err(create_size_limit_error("a value"));
    }
    Ok(count)
}

/// Creates the error for a one-based position of 0.
pub fn create_zero_position_error() -> Error {
    Error::new(ErrorClass::InvalidIndexOfZero, "position 0 is invalid")
        .with_hint("the first position is 1, and the last is -1")
}

/// Returns the byte offset of the character at `char_index`, or the length if it is out of bounds.
pub fn to_byte_offset(string: &str, char_index: usize) -> usize {
    if char_index >= string.len() {
        return string.len();
    }
    string
        .char_indices()
        .nth(char_index)
        .map_or(string.len(), |(offset, _)| offset)
}

fn compute_length(value: &Value) -> usize {
    if let Value::String(string) = value {
        string.chars().count()
    } else {
        value.as_bytes().len()
    }
}

fn slice_characters(string: &str, range: Range<usize>) -> &str {
    let suffix = &string[to_byte_offset(string, range.start)..];
    &suffix[..to_byte_offset(suffix, range.len())]
}

/// If the first letter uppercases to several characters, only the first stays uppercase.
fn capitalize_word(word: &str) -> String {
    let mut characters = word.chars();
    let mut uppercase = characters.next().into_iter().flat_map(char::to_uppercase);
    uppercase
        .next()
        .into_iter()
        .chain(uppercase.flat_map(char::to_lowercase))
        .chain(characters)
        .collect()
}

fn extract_substring(args: RowArgs) -> Result<Value> {
    let position = args.get_i64(1);
    let start = if position < 0 {
        compute_length(args.get(0)) as i64 + position
    } else {
        (position - 1).max(0)
    };
    let end = start + args.get_i64(2).max(0);
    let range = start.max(0) as usize..end.max(0) as usize;
    Ok(match args.get(0) {
        Value::Bytes(bytes) => {
            bytes[range.start.min(bytes.len())..range.end.min(bytes.len())].into()
        }
        string => slice_characters(string.as_str(), range).into(),
    })
}

fn extract_by_delimiter_count(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let delimiter = args.get_str(1);
    let count = args.get_i64(2);
    if count == 0 || delimiter.is_empty() {
        return Ok("".into());
    }
    let match_index = count.unsigned_abs() as usize - 1;
    let substring = if count > 0 {
        input
            .match_indices(delimiter)
            .nth(match_index)
            .map(|(offset, _)| &input[..offset])
    } else {
        input
            .rmatch_indices(delimiter)
            .nth(match_index)
            .map(|(offset, _)| &input[offset + delimiter.len()..])
    };
    Ok(substring.unwrap_or(input).into())
}

fn extract_part(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let delimiter = args.get_str(1);
    let position = args.get_i64(2);
    let part = match position {
        0 => return Err(create_zero_position_error()),
        _ if delimiter.is_empty() => (position.abs() == 1).then_some(input),
        1.. => input.split(delimiter).nth(position as usize - 1),
        _ => {
            let index = input
                .split(delimiter)
                .count()
                .checked_sub(-position as usize);
            index.and_then(|index| input.split(delimiter).nth(index))
        }
    };
    Ok(part.unwrap_or_default().into())
}

/// Returns the input truncated to the target length, and the padding that extends it to that length.
fn compute_padding(args: RowArgs<'_>) -> Result<(&str, String)> {
    let target_length = validate_repeat_count(args.get_i64(1), 1)?;
    let padding_length = target_length.saturating_sub(compute_length(args.get(0)));
    let padding = args
        .get_str(2)
        .chars()
        .cycle()
        .take(padding_length)
        .collect();
    Ok((slice_characters(args.get_str(0), 0..target_length), padding))
}

fn replace_substring(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let search = args.get_str(1);
    Ok(if search.is_empty() {
        input.into()
    } else {
        input.replace(search, args.get_str(2)).into()
    })
}

/// A character that has no corresponding replacement is deleted.
fn translate_characters(args: RowArgs) -> Result<Value> {
    let translated = args.get_str(0).chars().filter_map(|character| {
        match args
            .get_str(1)
            .chars()
            .position(|source| source == character)
        {
            Some(index) => args.get_str(2).chars().nth(index),
            None => Some(character),
        }
    });
    Ok(translated.collect::<String>().into())
}

fn locate_substring(args: RowArgs) -> Result<Value> {
    let search = args.get_str(0);
    let input = args.get_str(1);
    let start_position = args.get_i64(2);
    if start_position < 1 {
        return Ok(Value::Int(0));
    }
    if search.is_empty() {
        return Ok(Value::Int(1));
    }
    let start_offset = to_byte_offset(input, start_position as usize - 1);
    Ok(match input[start_offset..].find(search) {
        Some(offset) => (input[..start_offset + offset].chars().count() + 1).into(),
        None => Value::Int(0),
    })
}

fn bind_concat_ws(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let mut string_args = Vec::with_capacity(args.len());
    for arg in args {
        let target_type = match arg.ty {
            SqlType::Array { .. } => SqlType::array(SqlType::String),
            SqlType::Map { .. } | SqlType::Struct(_) => {
                return Err(create_invalid_argument_error(
                    "`concat_ws` does not accept a map or struct",
                ));
            }
            _ => SqlType::String,
        };
        string_args.push(binder.build_cast(arg, &target_type)?);
    }
    RowCall::new("concat_ws", concat_with_separator)
        .with_nulls()
        .bind(binder, string_args, SqlType::String)
}

fn concat_with_separator(args: RowArgs) -> Result<Value> {
    if args.get(0).is_null() {
        return Ok(Value::Null);
    }
    let values = args.values[1..].iter().flat_map(|arg| match arg {
        Value::List(elements) => elements,
        _ => std::slice::from_ref(arg),
    });
    let strings: Vec<_> = values
        .filter(|value| !value.is_null())
        .map(Value::as_str)
        .collect();
    Ok(strings.join(args.get_str(0)).into())
}
