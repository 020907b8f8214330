//! Builds an Arrow array from values.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::*;
use silt_types::builder::{build_repeated_array, build_struct_array};
use silt_types::{Error, Result};

use super::Value;
use crate::error::create_size_limit_error;

/// An array builder for any SQL type. The caller must check that values are in the type's range.
pub struct ValueWriter {
    data_type: DataType,
    nulls: NullBufferBuilder,
    values: ValueBuffer,
}

enum ValueBuffer {
    /// Integers, dates, timestamps and booleans.
    Int(Vec<i64>),
    Float(Vec<f64>),
    Decimal(Vec<i128>),
    Bytes(Vec<i32>, Vec<u8>),
    /// The offsets and elements of a list or map.
    List(Vec<i32>, Box<ValueWriter>),
    Struct(Vec<ValueWriter>),
}

/// Builds an array of `data_type` from `values`.
pub fn build_array<'a>(
    data_type: &DataType,
    values: impl IntoIterator<Item = &'a Value<'a>>,
) -> Result<ArrayRef> {
    let mut writer = ValueWriter::new(data_type, 1);
    for value in values {
        writer.push(value)?;
    }
    writer.finish()
}

impl ValueWriter {
    /// Creates a writer with space for `capacity` values.
    pub fn new(data_type: &DataType, capacity: usize) -> Self {
        let values = match data_type {
            DataType::Float32 | DataType::Float64 => {
                ValueBuffer::Float(Vec::with_capacity(capacity))
            }
            DataType::Decimal128(..) => ValueBuffer::Decimal(Vec::with_capacity(capacity)),
            DataType::Utf8 | DataType::Binary => {
                ValueBuffer::Bytes(create_offsets(capacity), Vec::with_capacity(capacity * 8))
            }
            DataType::List(element) | DataType::Map(element, _) => ValueBuffer::List(
                create_offsets(capacity),
                Box::new(Self::new(element.data_type(), capacity)),
            ),
            DataType::Struct(fields) => ValueBuffer::Struct(
                fields
                    .iter()
                    .map(|field| Self::new(field.data_type(), capacity))
                    .collect(),
            ),
            _ => ValueBuffer::Int(Vec::with_capacity(capacity)),
        };
        Self {
            data_type: data_type.clone(),
            nulls: NullBufferBuilder::new(capacity),
            values,
        }
    }

    /// Appends `value`. Fails if the array would overflow its 32-bit offsets.
    #[inline]
    pub fn push(&mut self, value: &Value) -> Result<()> {
        self.nulls.append(!value.is_null());
        match &mut self.values {
            ValueBuffer::Int(values) => values.push(value.as_i64() | i64::from(value.is_true())),
            ValueBuffer::Float(values) => values.push(value.as_f64()),
            ValueBuffer::Decimal(values) => values.push(value.as_i128()),
            ValueBuffer::Bytes(offsets, bytes) => {
                offsets.push(to_offset(bytes.len() + value.as_bytes().len())?);
                bytes.extend_from_slice(value.as_bytes());
            }
            ValueBuffer::List(offsets, elements) => {
                for element in value.as_list() {
                    elements.push(element)?;
                }
                offsets.push(to_offset(elements.nulls.len())?);
            }
            ValueBuffer::Struct(fields) => {
                for (index, field) in fields.iter_mut().enumerate() {
                    field.push(value.get_element(index))?;
                }
            }
        }
        Ok(())
    }

    /// Returns the array of the appended values.
    pub fn finish(mut self) -> Result<ArrayRef> {
        let row_count = self.nulls.len();
        let nulls = self.nulls.finish();
        let data_type = &self.data_type;
        Ok(match self.values {
            ValueBuffer::Int(values) => build_integer_array(data_type, values, nulls),
            ValueBuffer::Float(values) if *data_type == DataType::Float64 => {
                Arc::new(Float64Array::new(values.into(), nulls))
            }
            ValueBuffer::Float(values) => Arc::new(Float32Array::new(
                values.iter().map(|&value| value as f32).collect(),
                nulls,
            )),
            ValueBuffer::Decimal(values) => Arc::new(
                Decimal128Array::new(values.into(), nulls).with_data_type(data_type.clone()),
            ),
            ValueBuffer::Bytes(offsets, bytes) => {
                let offsets = OffsetBuffer::new(offsets.into());
                match data_type {
                    DataType::Utf8 => Arc::new(
                        StringArray::try_new(offsets, bytes.into(), nulls)
                            .map_err(Error::internal)?,
                    ),
                    _ => Arc::new(BinaryArray::new(offsets, bytes.into(), nulls)),
                }
            }
            ValueBuffer::List(offsets, elements) => {
                let elements = elements.finish()?;
                let is_map = matches!(data_type, DataType::Map(..));
                let children = if is_map {
                    elements.as_struct().columns().to_vec()
                } else {
                    vec![elements]
                };
                build_repeated_array(
                    data_type,
                    OffsetBuffer::new(offsets.into()),
                    children,
                    nulls,
                )?
            }
            ValueBuffer::Struct(fields) => build_struct_array(
                data_type,
                fields
                    .into_iter()
                    .map(Self::finish)
                    .collect::<Result<_>>()?,
                nulls,
                row_count,
            )?,
        })
    }
}

fn create_offsets(capacity: usize) -> Vec<i32> {
    let mut offsets = Vec::with_capacity(capacity + 1);
    offsets.push(0);
    offsets
}

#[inline]
fn to_offset(length: usize) -> Result<i32> {
    i32::try_from(length).map_err(|_| create_size_limit_error("a column of one batch"))
}

fn build_integer_array(
    data_type: &DataType,
    values: Vec<i64>,
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let integers = values.iter().copied();
    match data_type {
        DataType::Boolean => Arc::new(BooleanArray::new(
            integers.map(|value| value != 0).collect(),
            nulls,
        )),
        DataType::Int8 => Arc::new(Int8Array::new(
            integers.map(|value| value as i8).collect(),
            nulls,
        )),
        DataType::Int16 => Arc::new(Int16Array::new(
            integers.map(|value| value as i16).collect(),
            nulls,
        )),
        DataType::Int32 => Arc::new(Int32Array::new(
            integers.map(|value| value as i32).collect(),
            nulls,
        )),
        DataType::Date32 => Arc::new(Date32Array::new(
            integers.map(|value| value as i32).collect(),
            nulls,
        )),
        DataType::Int64 => Arc::new(Int64Array::new(values.into(), nulls)),
        DataType::Timestamp(..) => Arc::new(
            TimestampMicrosecondArray::new(values.into(), nulls).with_data_type(data_type.clone()),
        ),
        _ => Arc::new(NullArray::new(values.len())),
    }
}
