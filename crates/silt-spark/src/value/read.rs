//! Reads values from an Arrow array.

use arrow::array::{Array, AsArray, BinaryArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::*;

use super::Value;

/// Row access to an Arrow array. The array is downcast once, at construction.
pub struct ValueReader<'a> {
    nulls: Option<&'a NullBuffer>,
    values: TypedValues<'a>,
}

enum TypedValues<'a> {
    Null,
    Bool(&'a BooleanBuffer),
    Int8(&'a [i8]),
    Int16(&'a [i16]),
    Int32(&'a [i32]),
    Int64(&'a [i64]),
    Float32(&'a [f32]),
    Float64(&'a [f64]),
    Decimal(&'a [i128]),
    String(&'a StringArray),
    Bytes(&'a BinaryArray),
    /// The offsets and elements of a list or map.
    List(&'a [i32], Box<ValueReader<'a>>),
    Struct(Vec<ValueReader<'a>>),
}

impl<'a> ValueReader<'a> {
    /// Creates a reader. `array` must have the Arrow type of some `SqlType`.
    pub fn new(array: &'a dyn Array) -> Self {
        let values = match array.data_type() {
            DataType::Boolean => TypedValues::Bool(array.as_boolean().values()),
            DataType::Int8 => TypedValues::Int8(array.as_primitive::<Int8Type>().values()),
            DataType::Int16 => TypedValues::Int16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => TypedValues::Int32(array.as_primitive::<Int32Type>().values()),
            DataType::Date32 => TypedValues::Int32(array.as_primitive::<Date32Type>().values()),
            DataType::Int64 => TypedValues::Int64(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(..) => {
                TypedValues::Int64(array.as_primitive::<TimestampMicrosecondType>().values())
            }
            DataType::Float32 => TypedValues::Float32(array.as_primitive::<Float32Type>().values()),
            DataType::Float64 => TypedValues::Float64(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => {
                TypedValues::Decimal(array.as_primitive::<Decimal128Type>().values())
            }
            DataType::Utf8 => TypedValues::String(array.as_string()),
            DataType::Binary => TypedValues::Bytes(array.as_binary()),
            DataType::List(_) => {
                let lists = array.as_list::<i32>();
                TypedValues::List(
                    lists.value_offsets(),
                    Box::new(Self::new(lists.values().as_ref())),
                )
            }
            DataType::Map(..) => {
                let maps = array.as_map();
                TypedValues::List(maps.value_offsets(), Box::new(Self::new(maps.entries())))
            }
            DataType::Struct(_) => TypedValues::Struct(
                array
                    .as_struct()
                    .columns()
                    .iter()
                    .map(|field| Self::new(field.as_ref()))
                    .collect(),
            ),
            _ => TypedValues::Null,
        };
        Self {
            nulls: array.nulls(),
            values,
        }
    }

    /// Returns the value at index `row`.
    #[inline]
    pub fn get(&self, row: usize) -> Value<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Value::Null;
        }
        match self.values {
            TypedValues::Null => Value::Null,
            TypedValues::Bool(values) => Value::Bool(values.value(row)),
            TypedValues::Int8(values) => Value::Int(values[row].into()),
            TypedValues::Int16(values) => Value::Int(values[row].into()),
            TypedValues::Int32(values) => Value::Int(values[row].into()),
            TypedValues::Int64(values) => Value::Int(values[row]),
            TypedValues::Float32(values) => Value::Float(values[row].into()),
            TypedValues::Float64(values) => Value::Float(values[row]),
            TypedValues::Decimal(values) => Value::Decimal(values[row]),
            TypedValues::String(values) => values.value(row).into(),
            TypedValues::Bytes(values) => values.value(row).into(),
            TypedValues::List(offsets, ref elements) => (offsets[row]..offsets[row + 1])
                .map(|index| elements.get(index as usize))
                .collect(),
            TypedValues::Struct(ref fields) => fields.iter().map(|field| field.get(row)).collect(),
        }
    }
}
