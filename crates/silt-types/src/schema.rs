//! Delta's column types, and the canonical Arrow type of each.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

/// The type of a Delta column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SqlType {
    /// BOOLEAN.
    Boolean,
    /// TINYINT: an 8-bit signed integer.
    Byte,
    /// SMALLINT: a 16-bit signed integer.
    Short,
    /// INT: a 32-bit signed integer.
    Int,
    /// BIGINT: a 64-bit signed integer.
    Long,
    /// FLOAT: a 32-bit floating-point number.
    Float,
    /// DOUBLE: a 64-bit floating-point number.
    Double,
    /// DECIMAL: a fixed-point number.
    Decimal {
        /// The total number of digits, from 1 to 38.
        precision: u8,
        /// The number of digits after the decimal point.
        scale: u8,
    },
    /// STRING: UTF-8.
    String,
    /// BINARY.
    Binary,
    /// DATE: days since the Unix epoch.
    Date,
    /// TIMESTAMP: microseconds since the Unix epoch in UTC.
    Timestamp,
    /// TIMESTAMP_NTZ: a local date and time in microseconds, without a time zone.
    TimestampNtz,
    /// VARIANT: a semi-structured value.
    Variant,
    /// VOID: the type of an untyped NULL. Data files omit a column of this type.
    Void,
    /// ARRAY.
    Array {
        /// The type of the elements.
        element: Box<SqlType>,
        /// Whether an element can be NULL.
        contains_null: bool,
    },
    /// MAP.
    Map {
        /// The type of the keys, which are never NULL.
        key: Box<SqlType>,
        /// The type of the values.
        value: Box<SqlType>,
        /// Whether a value can be NULL.
        contains_null: bool,
    },
    /// STRUCT, with its fields in order.
    Struct(Vec<Column>),
}

/// How a column's type was chosen, which determines the strings that the column accepts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum TypeSource {
    /// Declared by a user or a typed file. `007` is parsed as the number 7.
    #[default]
    Declared,
    /// Inferred from values. `007` is rejected as a number, because its leading zeros would be lost.
    Inferred,
    /// Inferred from a sample in the current load. A value that would change the inferred type is rejected.
    Sampled,
    /// The sample contained only NULLs, so every non-NULL value is rejected.
    AllNullSample,
}

impl TypeSource {
    /// Returns `true` if a rejected value causes the type to be inferred again, instead of an error.
    pub fn is_provisional(self) -> bool {
        matches!(self, Self::Sampled | Self::AllNullSample)
    }
}

/// A column of a table, or a field of a struct.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// The name, in its original case.
    pub name: String,
    /// The data type.
    pub ty: SqlType,
    /// `false` if the column is NOT NULL.
    pub nullable: bool,
    /// How `ty` was chosen.
    pub type_source: TypeSource,
    /// Delta's field metadata, without the key that stores `type_source`.
    pub metadata: serde_json::Map<String, serde_json::Value>,
}

impl Column {
    /// The metadata key under which Spark stores the declared type of a CHAR or VARCHAR column.
    pub const VARCHAR_KEY: &str = "__CHAR_VARCHAR_TYPE_STRING";

    /// Creates a nullable column with a declared type and no metadata.
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self {
            name: name.into(),
            ty,
            nullable: true,
            type_source: TypeSource::Declared,
            metadata: Default::default(),
        }
    }

    /// Returns the maximum length in characters of a CHAR or VARCHAR column.
    pub fn max_chars(&self) -> Option<usize> {
        let declared_type = self.metadata.get(Self::VARCHAR_KEY)?.as_str()?;
        declared_type
            .trim_start_matches("var")
            .strip_prefix("char(")?
            .strip_suffix(')')?
            .parse()
            .ok()
    }

    /// Calls `visit` on this column and on each nested field, in pre-order.
    pub fn visit_fields(&self, visit: &mut impl FnMut(&Column)) {
        visit(self);
        for field in self.ty.collect_nested_fields() {
            field.visit_fields(visit);
        }
    }

    /// Calls `visit` on this column and on each nested field, in pre-order, with mutable access.
    pub fn visit_fields_mut(&mut self, visit: &mut impl FnMut(&mut Column)) {
        visit(self);
        self.ty.visit_nested_fields_mut(visit);
    }
}

impl SqlType {
    /// Creates an array type with nullable elements.
    pub fn array(element: SqlType) -> Self {
        Self::Array {
            element: Box::new(element),
            contains_null: true,
        }
    }

    /// Creates a map type with nullable values.
    pub fn map(key: SqlType, value: SqlType) -> Self {
        Self::Map {
            key: Box::new(key),
            value: Box::new(value),
            contains_null: true,
        }
    }

    /// Returns `true` for an array, map or struct.
    pub fn is_nested(&self) -> bool {
        matches!(
            self,
            Self::Array { .. } | Self::Map { .. } | Self::Struct(_)
        )
    }

    /// Returns an array's element type, a map's key and value types, or a struct's field types.
    pub fn children(&self) -> Vec<&SqlType> {
        match self {
            Self::Array { element, .. } => vec![element],
            Self::Map { key, value, .. } => vec![key, value],
            Self::Struct(fields) => fields.iter().map(|field| &field.ty).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns `true` if this type or any nested type satisfies `predicate`.
    pub fn contains(&self, predicate: &impl Fn(&SqlType) -> bool) -> bool {
        predicate(self)
            || self
                .children()
                .into_iter()
                .any(|child| child.contains(predicate))
    }

    /// Returns the fields of the outermost structs, descending through arrays and maps.
    fn collect_nested_fields(&self) -> Vec<&Column> {
        match self {
            Self::Struct(fields) => fields.iter().collect(),
            _ => self
                .children()
                .into_iter()
                .flat_map(Self::collect_nested_fields)
                .collect(),
        }
    }

    fn visit_nested_fields_mut(&mut self, visit: &mut impl FnMut(&mut Column)) {
        match self {
            Self::Struct(fields) => {
                for field in fields {
                    field.visit_fields_mut(visit);
                }
            }
            Self::Array { element, .. } => element.visit_nested_fields_mut(visit),
            Self::Map { key, value, .. } => {
                key.visit_nested_fields_mut(visit);
                value.visit_nested_fields_mut(visit);
            }
            _ => {}
        }
    }

    /// Returns the canonical Arrow type.
    ///
    /// Every Arrow field except a map's key is nullable. NOT NULL is checked separately, so that the
    /// error has a location.
    pub fn to_arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Byte => DataType::Int8,
            Self::Short => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::String => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::TimestampNtz => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Variant => crate::variant::create_arrow_type(),
            Self::Void => DataType::Null,
            Self::Array { element, .. } => {
                DataType::List(Arc::new(Field::new("element", element.to_arrow(), true)))
            }
            Self::Map { key, value, .. } => {
                let entry_fields = vec![
                    Field::new("key", key.to_arrow(), false),
                    Field::new("value", value.to_arrow(), true),
                ];
                DataType::Map(
                    Arc::new(Field::new_struct("key_value", entry_fields, false)),
                    false,
                )
            }
            Self::Struct(fields) => DataType::Struct(to_arrow_fields(fields)),
        }
    }
}

fn to_arrow_fields(columns: &[Column]) -> Fields {
    columns
        .iter()
        .map(|column| Field::new(&column.name, column.ty.to_arrow(), true))
        .collect()
}

/// Returns the Arrow schema of `columns`, in which every column is nullable.
pub fn to_arrow_schema(columns: &[Column]) -> SchemaRef {
    Arc::new(Schema::new(to_arrow_fields(columns)))
}

/// Returns `name` trimmed and in lowercase, the form in which column names are compared.
pub fn fold_name(name: &str) -> String {
    name.trim().to_lowercase()
}

/// Returns `true` if two names are equal, ignoring case and surrounding whitespace.
pub fn is_same_name(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.trim().eq_ignore_ascii_case(right.trim())
    } else {
        fold_name(left) == fold_name(right)
    }
}

/// Returns the index of the column named `name`, ignoring case and surrounding whitespace.
pub fn find_column(columns: &[Column], name: &str) -> Option<usize> {
    columns
        .iter()
        .position(|column| is_same_name(&column.name, name))
}

impl fmt::Display for SqlType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Boolean => "BOOLEAN",
            Self::Byte => "TINYINT",
            Self::Short => "SMALLINT",
            Self::Int => "INT",
            Self::Long => "BIGINT",
            Self::Float => "FLOAT",
            Self::Double => "DOUBLE",
            Self::String => "STRING",
            Self::Binary => "BINARY",
            Self::Date => "DATE",
            Self::Timestamp => "TIMESTAMP",
            Self::TimestampNtz => "TIMESTAMP_NTZ",
            Self::Variant => "VARIANT",
            Self::Void => "VOID",
            Self::Decimal { precision, scale } => {
                return write!(formatter, "DECIMAL({precision},{scale})");
            }
            Self::Array { element, .. } => return write!(formatter, "ARRAY<{element}>"),
            Self::Map { key, value, .. } => return write!(formatter, "MAP<{key}, {value}>"),
            Self::Struct(fields) => {
                let fields: Vec<_> = fields
                    .iter()
                    .map(|field| format!("{}: {}", field.name, field.ty))
                    .collect();
                return write!(formatter, "STRUCT<{}>", fields.join(", "));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn column_lookup_ignores_case_and_surrounding_whitespace() {
        let columns = [
            Column::new("id", SqlType::Int),
            Column::new("Größe", SqlType::Int),
        ];
        assert_eq!(find_column(&columns, " ID "), Some(0));
        assert_eq!(find_column(&columns, "GRÖßE"), Some(1));
        assert_eq!(find_column(&columns, "i d"), None);
    }
}
