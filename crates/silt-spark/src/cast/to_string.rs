//! Formats values as Spark's CAST to STRING does.

use silt_types::SqlType;
use silt_types::text::Zone;

use crate::interval::{self, Interval};
use crate::json::JsonFormatter;
use crate::value::Value;
use crate::{calendar, decimal};

/// Formats a `value` of type `ty`, with timestamps in `zone`. NULL is formatted as `null`.
pub fn format_value(value: &Value, ty: &SqlType, zone: Zone) -> String {
    let children = value.as_list().iter();
    match ty {
        _ if value.is_null() => "null".into(),
        _ if interval::is_interval(ty) => Interval::from_value(value).format_as(ty),
        SqlType::Boolean => value.is_true().to_string(),
        SqlType::Float => to_java_notation(&format!("{:e}", value.as_f64() as f32)),
        SqlType::Double => format_double(value.as_f64()),
        SqlType::Decimal { scale, .. } => decimal::format_decimal(value.as_i128(), (*scale).into()),
        SqlType::String | SqlType::Binary => String::from_utf8_lossy(value.as_bytes()).into_owned(),
        SqlType::Date => calendar::format_date(value.as_i64()),
        SqlType::Timestamp | SqlType::TimestampNtz => calendar::format_timestamp(
            calendar::get_effective_zone(ty, zone).to_local(value.as_i64()),
        ),
        SqlType::Variant => JsonFormatter::new(zone)
            .format_json(value, ty)
            .unwrap_or_else(|error| error.message().to_owned()),
        SqlType::Array { element, .. } => {
            format!(
                "[{}]",
                join_with_commas(children.map(|child| format_value(child, element, zone)))
            )
        }
        SqlType::Map {
            key: key_type,
            value: value_type,
            ..
        } => {
            let entries = children.map(|entry| {
                format!(
                    "{} -> {}",
                    format_value(entry.get_element(0), key_type, zone),
                    format_value(entry.get_element(1), value_type, zone)
                )
            });
            format!("{{{}}}", join_with_commas(entries))
        }
        SqlType::Struct(fields) => {
            let values = children
                .zip(fields)
                .map(|(child, field)| format_value(child, &field.ty, zone));
            format!("{{{}}}", join_with_commas(values))
        }
        _ => value.as_i64().to_string(),
    }
}

fn join_with_commas(strings: impl Iterator<Item = String>) -> String {
    strings.collect::<Vec<_>>().join(", ")
}

/// Formats `value` as Java's `Double.toString` does.
pub fn format_double(value: f64) -> String {
    to_java_notation(&format!("{value:e}"))
}

/// Converts Rust's scientific notation (`1.5e7`) to Java's, which always has a decimal point and
/// has an exponent only outside the range [10^-3, 10^7).
fn to_java_notation(scientific: &str) -> String {
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "Infinity");
    };
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    match exponent.parse::<i32>().unwrap_or(0) {
        exponent @ 0..7 => insert_decimal_point(sign, &digits, exponent as usize + 1),
        exponent @ -3..0 => format!("{sign}0.{}{digits}", "0".repeat((-exponent - 1) as usize)),
        exponent => format!("{}E{exponent}", insert_decimal_point(sign, &digits, 1)),
    }
}

/// Pads `digits` with zeros so that at least one digit follows the point.
fn insert_decimal_point(sign: &str, digits: &str, integer_digit_count: usize) -> String {
    let padded = format!("{digits:0<width$}", width = integer_digit_count + 1);
    let (integer_part, fraction) = padded.split_at(integer_digit_count);
    format!("{sign}{integer_part}.{fraction}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_double_matches_java() {
        let cases = [
            (100.0, "100.0"),
            (-0.0, "-0.0"),
            (0.001, "0.001"),
            (0.000_15, "1.5E-4"),
            (9_999_999.0, "9999999.0"),
            (1e7, "1.0E7"),
            (f64::NEG_INFINITY, "-Infinity"),
            (f64::NAN, "NaN"),
        ];
        for (value, expected) in cases {
            assert_eq!(format_double(value), expected);
        }
    }
}
