//! Serializes values as compact JSON.

use base64::prelude::{BASE64_STANDARD, Engine};
use silt_types::render::{format_json_object, format_json_string};
use silt_types::text::{DatePattern, Zone};
use silt_types::{Result, SqlType};

use super::{JsonKind, JsonValue};
use crate::cast::{format_double, format_value};
use crate::value::Value;
use crate::variant::VariantNode;
use crate::{calendar, interval, types};

/// Serializes SQL values as JSON. A date or timestamp without a pattern is formatted as by CAST.
#[derive(Clone)]
pub struct JsonFormatter {
    /// The time zone of TIMESTAMP values.
    pub zone: Zone,
    /// Whether struct fields that are NULL are written.
    pub include_null_fields: bool,
    /// The `dateFormat` option.
    pub date_pattern: Option<DatePattern>,
    /// The `timestampFormat` option.
    pub timestamp_pattern: Option<DatePattern>,
    /// The `timestampNTZFormat` option.
    pub timestamp_ntz_pattern: Option<DatePattern>,
}

impl JsonFormatter {
    /// Creates a formatter that has no patterns and omits NULL fields.
    pub fn new(zone: Zone) -> Self {
        Self {
            zone,
            include_null_fields: false,
            date_pattern: None,
            timestamp_pattern: None,
            timestamp_ntz_pattern: None,
        }
    }

    /// Serializes a `value` of any type. Fails only on a malformed variant.
    pub fn format_json(&self, value: &Value, ty: &SqlType) -> Result<String> {
        let children = value.as_list();
        Ok(match ty {
            _ if value.is_null() => "null".into(),
            SqlType::Variant => VariantNode::decode(value)?.to_json(self.zone),
            SqlType::Array { element, .. } => format_array(
                children
                    .iter()
                    .map(|child| self.format_json(child, element))
                    .collect::<Result<_>>()?,
            ),
            SqlType::Map {
                key: key_type,
                value: value_type,
                ..
            } => {
                let mut members = Vec::with_capacity(children.len());
                for entry in children {
                    let name = format_value(entry.get_element(0), key_type, self.zone);
                    members.push((name, self.format_json(entry.get_element(1), value_type)?));
                }
                format_json_object(members)
            }
            SqlType::Struct(fields) if !interval::is_interval(ty) => {
                let mut members = Vec::with_capacity(children.len());
                for (field, child) in fields.iter().zip(children) {
                    if self.include_null_fields || !child.is_null() {
                        members.push((&field.name, self.format_json(child, &field.ty)?));
                    }
                }
                format_json_object(members)
            }
            _ => self.format_scalar(value, ty),
        })
    }

    /// Serializes a non-NULL scalar. Everything but booleans and finite numbers is quoted.
    pub fn format_scalar(&self, value: &Value, ty: &SqlType) -> String {
        let is_unquoted =
            *ty == SqlType::Boolean || (types::is_numeric(ty) && value.as_f64().is_finite());
        let formatted = self.format_unquoted(value, ty);
        if is_unquoted {
            formatted
        } else {
            format_json_string(&formatted)
        }
    }

    /// Formats a non-NULL scalar without quoting or escaping it.
    pub fn format_unquoted(&self, value: &Value, ty: &SqlType) -> String {
        if *ty == SqlType::Binary {
            return BASE64_STANDARD.encode(value.as_bytes());
        }
        self.format_with_pattern(value, ty)
            .unwrap_or_else(|| format_value(value, ty, self.zone))
    }

    fn format_with_pattern(&self, value: &Value, ty: &SqlType) -> Option<String> {
        match ty {
            SqlType::Date => self.date_pattern.as_ref()?.format(
                calendar::combine_date_and_time(value.as_i64(), 0).ok()?,
                Zone::UTC,
            ),
            SqlType::Timestamp => self
                .timestamp_pattern
                .as_ref()?
                .format(value.as_i64(), self.zone),
            SqlType::TimestampNtz => self
                .timestamp_ntz_pattern
                .as_ref()?
                .format(value.as_i64(), Zone::UTC),
            _ => None,
        }
    }
}

/// Joins serialized `elements` into a JSON array.
pub fn format_array(elements: Vec<String>) -> String {
    format!("[{}]", elements.join(","))
}

impl JsonValue<'_> {
    /// Serializes the value as Jackson copies it: without whitespace, and with non-integers
    /// formatted as doubles.
    pub fn to_compact_string(&self) -> String {
        match &self.kind {
            JsonKind::Number if !self.is_integer() => {
                format_double(self.raw.parse().unwrap_or(f64::NAN))
            }
            JsonKind::String(string) => format_json_string(string),
            JsonKind::Array(elements) => {
                format_array(elements.iter().map(Self::to_compact_string).collect())
            }
            JsonKind::Object(members) => format_json_object(
                members
                    .iter()
                    .map(|(name, value)| (name, value.to_compact_string())),
            ),
            _ => self.raw.to_owned(),
        }
    }
}
