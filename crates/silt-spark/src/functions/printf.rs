//! The subset of Java's `String.format` that `format_string` supports.

use arrow::datatypes::i256;
use silt_types::text::Zone;
use silt_types::{Result, SqlType, render};

use super::RowArgs;
use super::bitwise::to_unsigned;
use crate::cast::format_value;
use crate::decimal::{self, RoundingMode, WideDecimal};
use crate::error::create_invalid_argument_error;
use crate::types;
use crate::value::Value;

/// The exclusive upper bound of a width or precision.
const SIZE_LIMIT: usize = 10_000;
const DEFAULT_PRECISION: usize = 6;

/// Formats the arguments after the first with the format string in the first.
pub fn format_string(args: RowArgs) -> Result<Value> {
    if args.get(0).is_null() {
        return Ok(Value::Null);
    }
    expand_format(args).map(Value::from).ok_or_else(|| {
        create_invalid_argument_error(format!(
            "the format {} is invalid or does not match the arguments",
            render::format_excerpt(args.get_str(0))
        ))
    })
}

fn expand_format(args: RowArgs) -> Option<String> {
    let mut remaining = args.get_str(0);
    let mut output = String::new();
    let mut implicit_indices = 1..;
    while let Some((literal, suffix)) = remaining.split_once('%') {
        output += literal;
        let conversion_offset =
            suffix.find(|character: char| character.is_ascii_alphabetic() || character == '%')?;
        let modifiers = &suffix[..conversion_offset];
        match suffix.as_bytes()[conversion_offset] {
            b'%' => output.push('%'),
            b'n' => output.push('\n'),
            conversion => {
                let (index, modifiers) = match modifiers.split_once('$') {
                    Some((explicit_index, modifiers)) => (explicit_index.parse().ok()?, modifiers),
                    None => (implicit_indices.next()?, modifiers),
                };
                if !(1..args.values.len()).contains(&index) {
                    return None;
                }
                let specifier = FormatSpecifier::parse(modifiers, conversion)?;
                output += &specifier.format_arg(
                    args.get(index),
                    args.get_type(index),
                    args.context.zone,
                )?;
            }
        }
        remaining = &suffix[conversion_offset + 1..];
    }
    Some(output + remaining)
}

/// `%[flags][width][.precision]conversion`
struct FormatSpecifier<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    conversion: u8,
}

impl<'a> FormatSpecifier<'a> {
    fn parse(modifiers: &'a str, conversion: u8) -> Option<Self> {
        let flags_length = modifiers
            .find(|character| !"-+0, ".contains(character))
            .unwrap_or(modifiers.len());
        let (flags, sizes) = modifiers.split_at(flags_length);
        let (width, precision) = sizes.split_once('.').unwrap_or((sizes, ""));
        let width = if width.is_empty() {
            0
        } else {
            parse_size(width)?
        };
        let precision = if precision.is_empty() {
            None
        } else {
            Some(parse_size(precision)?)
        };
        Some(Self {
            flags,
            width,
            precision,
            conversion,
        })
    }

    /// Returns `None` if the conversion does not accept `ty`.
    fn format_arg(&self, value: &Value, ty: &SqlType, zone: Zone) -> Option<String> {
        let mut output = self.apply_conversion(value, ty, zone)?;
        if self.flags.contains(',') {
            output = insert_thousands_separators(&output);
        }
        if !value.is_null()
            && !output.starts_with('-')
            && let Some(positive_sign) = self.flags.chars().find(|flag| matches!(flag, '+' | ' '))
        {
            output.insert(0, positive_sign);
        }
        let padding_length = self.width.saturating_sub(output.chars().count());
        if self.flags.contains('-') {
            output += &" ".repeat(padding_length);
        } else if self.flags.contains('0') && !value.is_null() {
            let sign_length = usize::from(output.starts_with(['-', '+', ' ']));
            output.insert_str(sign_length, &"0".repeat(padding_length));
        } else {
            output.insert_str(0, &" ".repeat(padding_length));
        }
        Some(if self.conversion.is_ascii_uppercase() {
            output.to_uppercase()
        } else {
            output
        })
    }

    fn apply_conversion(&self, value: &Value, ty: &SqlType, zone: Zone) -> Option<String> {
        let is_integral = types::is_integral(ty);
        let scale = self.precision.unwrap_or(DEFAULT_PRECISION);
        Some(match self.conversion.to_ascii_lowercase() {
            b'b' => (!matches!(value, Value::Null | Value::Bool(false))).to_string(),
            b's' => format_value(value, ty, zone)
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect(),
            _ if value.is_null() => "null".into(),
            b'd' if is_integral => value.as_i64().to_string(),
            b'x' if is_integral => format!("{:x}", to_unsigned(value.as_i64(), ty)),
            b'o' if is_integral => format!("{:o}", to_unsigned(value.as_i64(), ty)),
            b'f' if types::is_numeric(ty) && !is_integral => {
                format_fixed_point(value, ty, scale, RoundingMode::HalfUp)
            }
            b'e' if types::is_floating(ty) && !value.as_f64().is_finite() => {
                format_value(value, ty, zone)
            }
            b'e' if types::is_floating(ty) => {
                let scientific = format!("{:.scale$e}", value.as_f64());
                let (mantissa, exponent) = scientific.split_once('e')?;
                format!("{mantissa}e{:+03}", exponent.parse::<i32>().ok()?)
            }
            _ => return None,
        })
    }
}

fn parse_size(digits: &str) -> Option<usize> {
    digits.parse().ok().filter(|&size| size < SIZE_LIMIT)
}

/// Formats a numeric `value` with exactly `scale` fractional digits.
pub fn format_fixed_point(
    value: &Value,
    ty: &SqlType,
    scale: usize,
    rounding: RoundingMode,
) -> String {
    let exact = match value {
        Value::Float(float) => WideDecimal::from_f64(*float),
        _ => Some(WideDecimal {
            unscaled: i256::from_i128(value.as_i128()),
            scale: decimal::get_scale(ty),
        }),
    };
    if let Some(exact) = exact {
        let significant_scale = exact.scale.clamp(0, scale as i32);
        if let Some(unscaled) = exact.to_scale(significant_scale, rounding) {
            let point = if significant_scale == 0 && scale > 0 {
                "."
            } else {
                ""
            };
            let trailing_zeros = "0".repeat(scale - significant_scale as usize);
            return format!(
                "{}{point}{trailing_zeros}",
                decimal::format_decimal(unscaled, significant_scale)
            );
        }
    }
    format!("{:.scale$}", value.as_f64()).replace("inf", "Infinity")
}

/// Inserts commas into the integer part of a formatted `number`.
pub fn insert_thousands_separators(number: &str) -> String {
    let sign_length = usize::from(number.starts_with('-'));
    let digit_count = number[sign_length..]
        .bytes()
        .take_while(u8::is_ascii_digit)
        .count();
    let mut output = number.to_owned();
    for offset in (1..digit_count).rev() {
        if (digit_count - offset).is_multiple_of(3) {
            output.insert(sign_length + offset, ',');
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn separators_are_inserted_only_in_the_integer_part() {
        assert_eq!(
            insert_thousands_separators("-1234567.8901"),
            "-1,234,567.8901"
        );
        assert_eq!(insert_thousands_separators("-123"), "-123");
        assert_eq!(insert_thousands_separators("NaN"), "NaN");
    }
}
