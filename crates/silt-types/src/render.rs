//! Formats Arrow values as strings and as JSON, for results, messages and rescued data.

use std::fmt::Write;

use arrow::array::{Array, AsArray};
use arrow::datatypes::*;
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::variant;

const TIMESTAMP_FORMAT: Option<&str> = Some("%Y-%m-%d %H:%M:%S%.f");
const MAX_EXCERPT_CHARS: usize = 120;

/// Formats the value at `row` for display, or returns `None` for NULL. Nested values are formatted as JSON.
pub fn format_value(array: &dyn Array, row: usize) -> Option<String> {
    if is_null(array, row) {
        return None;
    }
    Some(match array.data_type() {
        DataType::Utf8 => array.as_string::<i32>().value(row).to_owned(),
        DataType::Float32 => format_float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => format_float(array.as_primitive::<Float64Type>().value(row)),
        ty if ty.is_nested() => format_json(array, row),
        _ => {
            let options = FormatOptions::new()
                .with_timestamp_format(TIMESTAMP_FORMAT)
                .with_timestamp_tz_format(TIMESTAMP_FORMAT);
            match ArrayFormatter::try_new(array, &options) {
                Ok(formatter) => formatter.value(row).to_string(),
                Err(error) => error.to_string(),
            }
        }
    })
}

fn is_null(array: &dyn Array, row: usize) -> bool {
    array.is_null(row) || array.data_type().is_null()
}

fn format_float<T: ryu::Float>(value: T) -> String {
    ryu::Buffer::new().format(value).replace("inf", "Infinity")
}

/// Formats the value at `row` as JSON.
///
/// Integers, finite floats and booleans are unquoted. Dates, timestamps, decimals and binary values are strings.
pub fn format_json(array: &dyn Array, row: usize) -> String {
    if is_null(array, row) {
        return "null".into();
    }
    match array.data_type() {
        ty if variant::is_variant(ty) => variant::format_json(array, row)
            .unwrap_or_else(|error| format_json_string(error.message())),
        DataType::Struct(fields) => format_json_object(
            fields
                .iter()
                .zip(array.as_struct().columns())
                .map(|(field, child)| (field.name(), format_json(child, row))),
        ),
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let keys = entries.column(0);
            let values = entries.column(1);
            format_json_object((0..entries.len()).map(|index| {
                (
                    format_value(keys, index).unwrap_or_default(),
                    format_json(values, index),
                )
            }))
        }
        DataType::List(_) => format_json_array(&array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => format_json_array(&array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => format_json_array(&array.as_fixed_size_list().value(row)),
        ty if ty.is_nested() => format_json_string(&format!("a value of the type {ty}")),
        ty => {
            let formatted = format_value(array, row).unwrap_or_default();
            let is_finite_float =
                ty.is_floating() && formatted.ends_with(|last: char| last.is_ascii_digit());
            let is_unquoted = ty.is_integer() || *ty == DataType::Boolean || is_finite_float;
            if is_unquoted {
                formatted
            } else {
                format_json_string(&formatted)
            }
        }
    }
}

fn format_json_array(elements: &dyn Array) -> String {
    format!(
        "[{}]",
        (0..elements.len())
            .map(|index| format_json(elements, index))
            .collect::<Vec<_>>()
            .join(",")
    )
}

/// Formats `value` as a quoted and escaped JSON string.
pub fn format_json_string(value: &str) -> String {
    serde_json::to_string(value).expect("serializing a string cannot fail")
}

/// Formats a JSON object. Each of `members` is a name and a value that is already JSON.
pub fn format_json_object(
    members: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> String {
    let mut output = String::from("{");
    for (name, value) in members {
        let separator = if output.len() > 1 { "," } else { "" };
        let _ = write!(
            output,
            "{separator}{}:{}",
            format_json_string(name.as_ref()),
            value.as_ref()
        );
    }
    output + "}"
}

/// Quotes `value` for an error message, truncated to 120 characters.
pub fn format_excerpt(value: &str) -> String {
    match value.char_indices().nth(MAX_EXCERPT_CHARS) {
        Some((end, _)) => format!("{:?}…", &value[..end]),
        None => format!("{value:?}"),
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::Float64Array;

    use super::*;

    #[test]
    fn non_finite_floats_are_json_strings() {
        let array = Float64Array::from(vec![
            Some(1.5),
            Some(f64::NEG_INFINITY),
            Some(f64::NAN),
            None,
        ]);
        assert_eq!(format_json_array(&array), r#"[1.5,"-Infinity","NaN",null]"#);
    }

    #[test]
    fn excerpt_is_truncated_at_a_character_boundary() {
        let prefix = "é".repeat(MAX_EXCERPT_CHARS);
        assert_eq!(format_excerpt(&prefix), format!("\"{prefix}\""));
        assert_eq!(
            format_excerpt(&format!("{prefix}é")),
            format!("\"{prefix}\"…")
        );
    }
}
