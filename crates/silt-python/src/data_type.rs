//! Data types: reading them from Python, formatting them, and declaring them in a table.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use silt_session::sql::{parse_cast_type, quote_name};
use silt_session::types::{Column, SqlType};
use silt_session::{Error, ErrorClass, Result, limits, types};

use crate::error::to_exception;

/// Reads a `silt._expressions.TypeNode`.
pub fn read_data_type(node: &Bound<'_, PyAny>) -> PyResult<SqlType> {
    read_nested_type(node, 0)
}

fn read_nested_type(node: &Bound<'_, PyAny>, depth: usize) -> PyResult<SqlType> {
    if depth > limits::MAX_TYPE_DEPTH {
        return Err(to_exception(&limits::create_type_depth_error()));
    }
    if node.is_instance_of::<PyString>() {
        return parse_cast_type(&node.extract::<String>()?).map_err(|error| to_exception(&error));
    }
    let read_child = |attribute: &str| read_nested_type(&node.getattr(attribute)?, depth + 1);
    match node.get_type().name()?.to_str()? {
        "ArrayTypeNode" => Ok(SqlType::array(read_child("element")?)),
        "MapTypeNode" => Ok(SqlType::map(read_child("key")?, read_child("value")?)),
        "StructTypeNode" => {
            let mut fields = Vec::new();
            for (name, field_type) in node
                .getattr("fields")?
                .extract::<Vec<(String, Bound<'_, PyAny>)>>()?
            {
                fields.push(Column::new(name, read_nested_type(&field_type, depth + 1)?));
            }
            create_struct_type(fields).map_err(|error| to_exception(&error))
        }
        other => Err(PyTypeError::new_err(format!(
            "expected a data type, not a value of type {other}"
        ))),
    }
}

fn create_struct_type(fields: Vec<Column>) -> Result<SqlType> {
    if fields.is_empty() || fields.iter().any(|field| field.name.is_empty()) {
        return Err(Error::new(
            ErrorClass::Syntax,
            "a struct type requires at least one field, and a name for each field",
        ));
    }
    types::check_names(fields.iter().map(|field| field.name.as_str()))?;
    Ok(SqlType::Struct(fields))
}

/// Returns the table column that stores the query's `column`. It has none of the source's constraints or metadata.
pub fn to_table_column(column: &Column) -> Result<Column> {
    if column.name.is_empty() {
        return Err(Error::new(
            ErrorClass::Syntax,
            "a column of a table cannot have an empty name",
        ));
    }
    let data_type =
        to_declared_type(&column.ty, 0).map_err(|error| error.with_column(&column.name))?;
    Ok(Column::new(&column.name, data_type))
}

fn to_declared_type(data_type: &SqlType, depth: usize) -> Result<SqlType> {
    if depth > limits::MAX_TYPE_DEPTH {
        return Err(limits::create_type_depth_error());
    }
    let convert_child = |child| to_declared_type(child, depth + 1);
    match data_type {
        SqlType::Void => Err(Error::new(
            ErrorClass::UnsupportedType,
            "a table cannot store the type `VOID`",
        )
        .with_hint("cast the NULL to a type, as in `lit(None).cast(\"string\")`")),
        SqlType::Array { element, .. } => Ok(SqlType::array(convert_child(element)?)),
        SqlType::Map { key, value, .. } => {
            Ok(SqlType::map(convert_child(key)?, convert_child(value)?))
        }
        SqlType::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| Ok(Column::new(&field.name, convert_child(&field.ty)?)));
            create_struct_type(fields.collect::<Result<_>>()?)
        }
        scalar => Ok(scalar.clone()),
    }
}

/// Formats `ty` with quoted field names, so that it can be parsed again.
pub fn format_ddl(ty: &SqlType) -> String {
    match ty {
        SqlType::Array { element, .. } => format!("ARRAY<{}>", format_ddl(element)),
        SqlType::Map { key, value, .. } => {
            format!("MAP<{}, {}>", format_ddl(key), format_ddl(value))
        }
        SqlType::Struct(fields) => {
            let fields = fields
                .iter()
                .map(|field| format!("{}: {}", quote_name(&field.name), format_ddl(&field.ty)));
            format!("STRUCT<{}>", fields.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}
