//! Functions that parse, query and format JSON strings.

use std::borrow::Cow;

use silt_types::{Column, Result, SqlType};

use super::options::{FormatOptions, parse_schema};
use super::variant::{SchemaSource, create_invalid_json_error, format_schema, infer_schema};
use super::{Function, RowArgs, RowCall, define_builder, define_row, encoding, get_string_literal};
use crate::bind::Binder;
use crate::calendar::MICROS_PER_SECOND;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::json::{self, JsonKind, JsonPath, JsonSyntax, JsonValue, PathSegment};
use crate::types;
use crate::value::Value;
use crate::variant::VariantNode;

/// The JSON functions.
pub const FUNCTIONS: &[Function] = &[
    define_builder(
        "from_json",
        "string, string, map<string,string>=map() -> T",
        "Parses JSON with a schema. A value that does not match it is NULL, unless `mode` is FAILFAST.",
        bind_from_json,
    ),
    define_row(
        "to_json",
        "any, map<string,string>=map() -> string",
        "Formats a struct, array, map or variant as JSON, omitting NULL fields.",
        |args| {
            Ok(FormatOptions::from_write_args(args)?
                .formatter
                .format_json(args.get(0), args.get_type(0))?
                .into())
        },
    ),
    define_row(
        "get_json_object",
        "string, string -> string",
        "The value at a path such as `$.a[0]` or `$.a[*].b`, or NULL.",
        |args| {
            let compiled = args.get_compiled(1, |path| Ok(JsonPath::parse(path)))?;
            let Some(path) = &*compiled else {
                return Ok(Value::Null);
            };
            Ok(query_json(args.get_str(0), &path.0).into())
        },
    ),
    define_row("__json_member", "string, string -> string", "", |args| {
        let segment = PathSegment::Member {
            name: args.get_str(1).to_owned(),
            ignores_case: false,
        };
        Ok(query_json(args.get_str(0), &[segment]).into())
    }),
    define_row(
        "json_array_length",
        "string -> int",
        "The number of elements in the outermost array.",
        |args| match parse_lenient(args.get_str(0)).map(|json| json.kind) {
            Some(JsonKind::Array(elements)) => Ok(elements.len().into()),
            _ => Ok(Value::Null),
        },
    ),
    define_row(
        "json_object_keys",
        "string -> array<string>",
        "The keys of the outermost object.",
        |args| match parse_lenient(args.get_str(0)).map(|json| json.kind) {
            Some(JsonKind::Object(members)) => Ok(members
                .into_iter()
                .map(|(key, _)| Value::String(key))
                .collect()),
            _ => Ok(Value::Null),
        },
    ),
    define_row(
        "schema_of_json",
        "string -> string",
        "The inferred schema of a JSON string, in the syntax of `from_json`.",
        |args| {
            let input = args.get_str(0);
            let node = parse_lenient(input)
                .as_ref()
                .and_then(VariantNode::from_json)
                .ok_or_else(|| create_invalid_json_error(input))?;
            Ok(format_schema(&infer_schema(&node, SchemaSource::Json), SchemaSource::Json).into())
        },
    ),
];

fn parse_lenient(input: &str) -> Option<JsonValue<'_>> {
    JsonValue::parse(input, JsonSyntax::Lenient)
}

fn query_json(input: &str, path: &[PathSegment]) -> Option<String> {
    evaluate_path(&parse_lenient(input)?, path, WriteStyle::Raw)
}

/// How `get_json_object` writes a match.
#[derive(Clone, Copy, PartialEq)]
enum WriteStyle {
    /// At the top level: a string is unquoted, and a single wildcard match has no brackets.
    Raw,
    /// Inside an array: the output is valid JSON.
    Quoted,
}

fn evaluate_path(json: &JsonValue, path: &[PathSegment], style: WriteStyle) -> Option<String> {
    match (path, &json.kind) {
        ([], JsonKind::String(string)) if style == WriteStyle::Raw => Some(string.to_string()),
        ([], _) => Some(json.to_compact_string()),
        (
            [PathSegment::Wildcard, PathSegment::Wildcard, remaining @ ..],
            JsonKind::Array(elements),
        ) => {
            let flattened = elements.iter().flat_map(|element| match &element.kind {
                JsonKind::Array(inner) => inner,
                _ => std::slice::from_ref(element),
            });
            let matches = flattened
                .filter_map(|element| evaluate_path(element, remaining, WriteStyle::Quoted));
            Some(json::format_array(matches.collect()))
        }
        ([PathSegment::Wildcard, remaining @ ..], JsonKind::Array(elements)) => {
            let mut matches: Vec<_> = elements
                .iter()
                .filter_map(|element| evaluate_path(element, remaining, WriteStyle::Quoted))
                .collect();
            if matches.len() > 1 || (style == WriteStyle::Quoted && !matches.is_empty()) {
                Some(json::format_array(matches))
            } else {
                matches.pop()
            }
        }
        ([segment, remaining @ ..], _) => {
            let child = json.get_child(segment)?;
            match (segment, remaining) {
                (PathSegment::Member { .. }, _) if matches!(child.kind, JsonKind::Null) => None,
                (PathSegment::Index(_), [PathSegment::Wildcard, ..]) => {
                    evaluate_path(child, remaining, WriteStyle::Quoted)
                }
                _ => evaluate_path(child, remaining, style),
            }
        }
    }
}

fn bind_from_json(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let schema = parse_schema(get_string_literal(&args[1], "the schema")?)?;
    if !schema.is_nested() && schema != SqlType::Variant {
        return Err(create_type_mismatch_error(format!(
            "the schema of `from_json` must be a struct, array, map or variant, not {schema}"
        ))
        .with_hint("use a schema with a field name, such as 'a INT'"));
    }
    RowCall::new("from_json", parse_record).bind(binder, args, schema)
}

fn parse_record(args: RowArgs) -> Result<Value> {
    let options = FormatOptions::from_read_args(args)?;
    let schema = &args.context.result_type;
    let record = args.get_str(0);
    if record.trim().is_empty() {
        return Ok(Value::Null);
    }
    let mut converter = JsonConverter {
        options: &options,
        has_invalid_field: false,
    };
    let value = parse_lenient(record).and_then(|json| converter.convert_root(&json, schema));
    if value.is_none() || converter.has_invalid_field {
        options.apply_parse_mode(record, schema)?;
    }
    Ok(match value {
        Some(value) => value,
        // A malformed record is a struct whose fields are all NULL.
        None if matches!(schema, SqlType::Struct(_)) => Value::List(Vec::new()),
        None => Value::Null,
    })
}

/// Converts parsed JSON to SQL values. A method returns `None` if the JSON does not match the type.
struct JsonConverter<'a> {
    options: &'a FormatOptions,
    /// Whether a struct field became NULL because its value did not match its type.
    has_invalid_field: bool,
}

impl JsonConverter<'_> {
    fn convert_root(&mut self, json: &JsonValue, schema: &SqlType) -> Option<Value<'static>> {
        match (&json.kind, schema) {
            (JsonKind::Object(_), SqlType::Array { element, .. })
                if matches!(**element, SqlType::Struct(_)) =>
            {
                Some(Value::List(vec![self.convert_value(json, element)?]))
            }
            (JsonKind::Null, _) if *schema != SqlType::Variant => None,
            _ => self.convert_value(json, schema),
        }
    }

    fn convert_value(&mut self, json: &JsonValue, ty: &SqlType) -> Option<Value<'static>> {
        use SqlType::*;
        match (&json.kind, ty) {
            (_, Variant) => VariantNode::from_json(json)?.encode().ok(),
            (JsonKind::Null, _) => Some(Value::Null),
            (JsonKind::String(string), String) => Some(string.to_string().into()),
            (_, String) => Some(json.to_compact_string().into()),
            (JsonKind::Bool(value), Boolean) => Some((*value).into()),
            (JsonKind::Number, Timestamp) if json.is_integer() => json
                .raw
                .parse::<i64>()
                .ok()?
                .checked_mul(MICROS_PER_SECOND)
                .map(Value::Int),
            (JsonKind::Number, _) if types::is_numeric(ty) => {
                self.options.parse_scalar(json.raw, ty)
            }
            (JsonKind::String(string), Binary) => encoding::decode_base64(string).map(Value::from),
            (JsonKind::String(string), Float | Double) => self
                .options
                .parse_scalar(string, ty)
                .filter(|value| !value.as_f64().is_finite()),
            (JsonKind::String(string), Decimal { .. }) => {
                self.options.parse_scalar(&string.replace(',', ""), ty)
            }
            (JsonKind::String(string), Date | Timestamp | TimestampNtz) => {
                self.options.parse_scalar(string, ty)
            }
            (
                JsonKind::Array(elements),
                Array {
                    element: element_type,
                    ..
                },
            ) => elements
                .iter()
                .map(|element| self.convert_value(element, element_type))
                .collect(),
            (JsonKind::Object(members), Map { key, value, .. }) if **key == String => members
                .iter()
                .map(|(name, member)| {
                    Some(Value::List(vec![
                        name.to_string().into(),
                        self.convert_value(member, value)?,
                    ]))
                })
                .collect(),
            (JsonKind::Object(members), Struct(fields)) => Some(
                fields
                    .iter()
                    .map(|field| self.convert_field(members, field))
                    .collect(),
            ),
            _ => None,
        }
    }

    /// If a key is duplicated, its last value is used.
    fn convert_field(
        &mut self,
        members: &[(Cow<str>, JsonValue)],
        field: &Column,
    ) -> Value<'static> {
        let Some((_, member)) = members.iter().rfind(|(name, _)| *name == field.name) else {
            return Value::Null;
        };
        let value = self.convert_value(member, &field.ty);
        self.has_invalid_field |= value.is_none();
        value.into()
    }
}
