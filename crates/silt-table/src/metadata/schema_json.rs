//! Conversion between columns and the JSON in Delta's `schemaString`.

use serde_json::{Value, json};
use silt_types::lexer::Lexer;
use silt_types::{Column, Error, ErrorClass, Result, SqlType, TypeSource, ddl};

/// The field metadata key that marks a type as inferred.
const INFERRED_KEY: &str = "silt.inferred";

/// Returns the `schemaString` for `columns`.
pub fn serialize_schema(columns: &[Column]) -> String {
    serialize_struct(columns).to_string()
}

/// Parses a `schemaString`.
pub fn parse_schema(json: &str) -> Result<Vec<Column>> {
    parse_struct(&serde_json::from_str(json).map_err(|_| create_malformed_schema_error())?)
}

fn serialize_struct(columns: &[Column]) -> Value {
    json!({"type": "struct", "fields": columns.iter().map(serialize_field).collect::<Vec<_>>()})
}

fn serialize_field(column: &Column) -> Value {
    let mut metadata = column.metadata.clone();
    if column.type_source != TypeSource::Declared {
        metadata.insert(INFERRED_KEY.into(), true.into());
    }
    json!({"name": column.name, "type": serialize_type(&column.ty), "nullable": column.nullable, "metadata": metadata})
}

fn serialize_type(ty: &SqlType) -> Value {
    match ty {
        SqlType::Byte => "byte".into(),
        SqlType::Short => "short".into(),
        SqlType::Int => "integer".into(),
        SqlType::Long => "long".into(),
        SqlType::Array {
            element,
            contains_null,
        } => {
            json!({"type": "array", "elementType": serialize_type(element), "containsNull": contains_null})
        }
        SqlType::Map {
            key,
            value,
            contains_null,
        } => json!({
            "type": "map",
            "keyType": serialize_type(key),
            "valueType": serialize_type(value),
            "valueContainsNull": contains_null,
        }),
        SqlType::Struct(fields) => serialize_struct(fields),
        other => other.to_string().to_lowercase().into(),
    }
}

fn parse_struct(json: &Value) -> Result<Vec<Column>> {
    json["fields"]
        .as_array()
        .ok_or_else(create_malformed_schema_error)?
        .iter()
        .map(parse_field)
        .collect()
}

fn parse_field(json: &Value) -> Result<Column> {
    let mut metadata = json["metadata"].as_object().cloned().unwrap_or_default();
    let origin = if metadata.shift_remove(INFERRED_KEY).is_some() {
        TypeSource::Inferred
    } else {
        TypeSource::Declared
    };
    let name = json["name"]
        .as_str()
        .ok_or_else(create_malformed_schema_error)?
        .to_owned();
    Ok(Column {
        name,
        ty: parse_type(&json["type"])?,
        nullable: json["nullable"] != false,
        type_source: origin,
        metadata,
    })
}

fn parse_type(ty: &Value) -> Result<SqlType> {
    let parse_child = |key| parse_type(&ty[key]).map(Box::new);
    Ok(match (ty.as_str(), ty["type"].as_str()) {
        (Some("void"), _) => SqlType::Void,
        (Some(name), _) => ddl::parse_data_type(&mut Lexer::new(name), 0)?.0,
        (_, Some("array")) => SqlType::Array {
            element: parse_child("elementType")?,
            contains_null: ty["containsNull"] != false,
        },
        (_, Some("map")) => SqlType::Map {
            key: parse_child("keyType")?,
            value: parse_child("valueType")?,
            contains_null: ty["valueContainsNull"] != false,
        },
        _ => SqlType::Struct(parse_struct(ty)?),
    })
}

fn create_malformed_schema_error() -> Error {
    Error::new(ErrorClass::TableCorrupt, "the table's schema is malformed")
}
