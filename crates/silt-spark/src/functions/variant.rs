//! VARIANT functions, the `:` operator, and schema inference for variants and JSON strings.

use std::collections::BTreeMap;

use silt_types::{Error, ErrorClass, Result, SqlType, render};

use super::options::parse_schema;
use super::{
    Function, RowArgs, RowCall, define_builder, define_row, define_row_with_nulls, define_sql,
    define_try, get_string_literal,
};
use crate::cast::CastOptions;
use crate::error::create_invalid_argument_error;
use crate::json::{JsonPath, JsonSyntax, JsonValue, PathSegment};
use crate::types;
use crate::value::Value;
use crate::variant::VariantNode;

/// The VARIANT functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "parse_json",
        "string -> variant",
        "Parses a JSON string as a variant.",
        |args| {
            let input = args.get_str(0);
            let node = JsonValue::parse(input, JsonSyntax::Standard)
                .as_ref()
                .and_then(VariantNode::from_json);
            node.ok_or_else(|| create_invalid_json_error(input))?
                .encode()
        },
    ),
    define_try("try_parse_json", "parse_json"),
    define_row(
        "to_variant_object",
        "any -> variant",
        "Converts a struct, map or array to a variant.",
        |args| VariantNode::from_value(args.get(0), args.get_type(0), args.context.zone)?.encode(),
    ),
    define_builder(
        "variant_get",
        "variant, string, string='variant' -> T",
        "The value at a path, cast to a type. NULL if the path does not exist.",
        |binder, args| {
            let result_type = parse_schema(get_string_literal(&args[2], "the type")?)?;
            RowCall::new("variant_get", extract_at_path).bind(binder, args, result_type)
        },
    ),
    define_try("try_variant_get", "variant_get"),
    define_sql(":", "variant, string", "", "variant_get(a, b)"),
    define_sql(":", "string, string", "", "get_json_object(a, b)"),
    define_row_with_nulls(
        "is_variant_null",
        "variant -> boolean",
        "Whether it is a variant null. False for SQL NULL.",
        |args| {
            Ok((!args.get(0).is_null()
                && matches!(VariantNode::decode(args.get(0))?, VariantNode::Null))
            .into())
        },
    ),
    define_row(
        "schema_of_variant",
        "variant -> string",
        "The type of the variant's value.",
        |args| {
            let schema = infer_schema(&VariantNode::decode(args.get(0))?, SchemaSource::Variant);
            Ok(format_schema(&schema, SchemaSource::Variant).into())
        },
    ),
];

/// Creates the error for an `input` that cannot be converted from JSON to a variant.
pub fn create_invalid_json_error(input: &str) -> Error {
    Error::new(
        ErrorClass::MalformedRecord,
        format!(
            "{} is not valid JSON, or has a duplicate key",
            render::format_excerpt(input)
        ),
    )
    .with_hint("use `try_parse_json` to get NULL")
}

fn extract_at_path(args: RowArgs) -> Result<Value> {
    let path = args.get_compiled(1, parse_variant_path)?;
    let Some(node) = VariantNode::decode_at_path(args.get(0), &path)? else {
        return Ok(Value::Null);
    };
    let context = args.context;
    node.cast_to(
        &context.result_type,
        CastOptions {
            zone: context.zone,
            is_try: context.is_try,
        },
    )
}

fn parse_variant_path(input: &str) -> Result<JsonPath> {
    match JsonPath::parse(input) {
        Some(path)
            if !path
                .0
                .iter()
                .any(|segment| matches!(segment, PathSegment::Wildcard)) =>
        {
            Ok(path)
        }
        _ => Err(create_invalid_argument_error(format!(
            "{} is not a valid variant path",
            render::format_excerpt(input)
        ))
        .with_hint("use a path such as '$.a[0]'")),
    }
}

/// The kind of input whose schema is inferred.
#[derive(Clone, Copy, PartialEq)]
pub enum SchemaSource {
    /// A JSON string: a fractional number is a DOUBLE, and conflicting types merge to STRING.
    Json,
    /// A variant: conflicting types merge to VARIANT.
    Variant,
}

/// Returns the SQL type of `node`.
pub fn infer_schema(node: &VariantNode, source: SchemaSource) -> SqlType {
    match node {
        VariantNode::Null => SqlType::Void,
        VariantNode::Scalar(_, SqlType::Decimal { scale: 1.., .. })
            if source == SchemaSource::Json =>
        {
            SqlType::Double
        }
        VariantNode::Scalar(_, ty) => ty.clone(),
        VariantNode::Array(elements) => {
            let mut element_type = SqlType::Void;
            for element in elements {
                element_type = merge_types(&element_type, &infer_schema(element, source), source);
            }
            SqlType::array(element_type)
        }
        VariantNode::Object(members) => types::create_struct_type(
            members
                .iter()
                .map(|(name, member)| (name, infer_schema(member, source))),
        ),
    }
}

fn merge_types(left: &SqlType, right: &SqlType, source: SchemaSource) -> SqlType {
    match (left, right) {
        (SqlType::Array { element: left, .. }, SqlType::Array { element: right, .. }) => {
            SqlType::array(merge_types(left, right, source))
        }
        (SqlType::Struct(left), SqlType::Struct(right)) => {
            let mut fields = BTreeMap::new();
            for field in left.iter().chain(right) {
                let merged = fields.entry(&field.name).or_insert(SqlType::Void);
                *merged = merge_types(merged, &field.ty, source);
            }
            types::create_struct_type(fields)
        }
        (SqlType::Void, other) | (other, SqlType::Void) => other.clone(),
        _ if left == right => left.clone(),
        _ if types::is_numeric(left)
            && types::is_numeric(right)
            && let Some(widened) = types::find_common_type(left, right) =>
        {
            widened
        }
        _ if source == SchemaSource::Json => SqlType::String,
        _ => SqlType::Variant,
    }
}

/// Formats `ty` as `schema_of_json` or `schema_of_variant` does.
pub fn format_schema(ty: &SqlType, source: SchemaSource) -> String {
    match ty {
        SqlType::Void if source == SchemaSource::Json => "STRING".into(),
        SqlType::Array { element, .. } => format!("ARRAY<{}>", format_schema(element, source)),
        SqlType::Struct(fields) => {
            let keyword = if source == SchemaSource::Json {
                "STRUCT"
            } else {
                "OBJECT"
            };
            let fields = fields.iter().map(|field| {
                format!(
                    "{}: {}",
                    crate::syntax::quote_name_if_needed(&field.name),
                    format_schema(&field.ty, source)
                )
            });
            format!("{keyword}<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}
