//! Constructs Arrow arrays from builders and from child arrays.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::*;

use super::{CHUNK_ROWS, ColumnBuilder, ValueBuffer};
use crate::{Error, ErrorClass, Result};

impl ColumnBuilder {
    /// Pads the column to `row_count` rows and returns it as an array, leaving the builder empty.
    pub fn finish(&mut self, row_count: usize) -> Result<ArrayRef> {
        self.pad_with_nulls(row_count);
        let nulls = self
            .validity
            .null_rows
            .take_complement(std::mem::take(&mut self.validity.row_count));
        let ty = self.arrow_type.clone();
        Ok(match &mut self.values {
            ValueBuffer::Boolean(values) => {
                let values = take_values(values);
                Arc::new(BooleanArray::new(
                    BooleanBuffer::collect_bool(row_count, |row| values[row]),
                    nulls,
                ))
            }
            ValueBuffer::Int(values) => match ty {
                DataType::Int8 => build_primitive_array::<Int8Type>(
                    values.drain(..).map(|value| value as i8).collect(),
                    nulls,
                    ty,
                ),
                DataType::Int16 => build_primitive_array::<Int16Type>(
                    values.drain(..).map(|value| value as i16).collect(),
                    nulls,
                    ty,
                ),
                DataType::Int32 => {
                    build_primitive_array::<Int32Type>(take_values(values), nulls, ty)
                }
                _ => build_primitive_array::<Date32Type>(take_values(values), nulls, ty),
            },
            ValueBuffer::Long(values) if ty == DataType::Int64 => {
                build_primitive_array::<Int64Type>(take_values(values), nulls, ty)
            }
            ValueBuffer::Long(values) => {
                build_primitive_array::<TimestampMicrosecondType>(take_values(values), nulls, ty)
            }
            ValueBuffer::Float(values) => {
                build_primitive_array::<Float32Type>(take_values(values), nulls, ty)
            }
            ValueBuffer::Double(values) => {
                build_primitive_array::<Float64Type>(take_values(values), nulls, ty)
            }
            ValueBuffer::Decimal(values) => {
                build_primitive_array::<Decimal128Type>(take_values(values), nulls, ty)
            }
            ValueBuffer::Bytes { offsets, data } => {
                let array = BinaryArray::try_new(
                    take_offsets(offsets),
                    Buffer::from_vec(take_values(data)),
                    nulls,
                )
                .map_err(Error::internal)?;
                if ty == DataType::Binary {
                    Arc::new(array)
                } else {
                    Arc::new(into_string_array(array)?)
                }
            }
            ValueBuffer::Repeated { offsets, children } => {
                let children = finish_children(children, offsets[row_count] as usize)?;
                build_repeated_array(&ty, take_offsets(offsets), children, nulls)?
            }
            ValueBuffer::Struct(_) if ty == DataType::Null => Arc::new(NullArray::new(row_count)),
            ValueBuffer::Struct(children) => {
                build_struct_array(&ty, finish_children(children, row_count)?, nulls, row_count)?
            }
        })
    }
}

/// Takes `values`, and leaves an empty vector with capacity for a slightly larger batch.
fn take_values<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(
        values,
        Vec::with_capacity(values.len() + values.len() / 8 + CHUNK_ROWS),
    )
}

fn take_offsets(offsets: &mut Vec<i32>) -> OffsetBuffer<i32> {
    let taken_offsets = take_values(offsets);
    offsets.push(0);
    OffsetBuffer::new(taken_offsets.into())
}

fn finish_children(children: &mut [ColumnBuilder], row_count: usize) -> Result<Vec<ArrayRef>> {
    children
        .iter_mut()
        .map(|child| child.finish(row_count))
        .collect()
}

fn build_primitive_array<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    ty: DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(ty))
}

/// Converts `array` to a string array without copying. Fails if a value is not valid UTF-8.
pub fn into_string_array(array: BinaryArray) -> Result<StringArray> {
    let (offsets, data, nulls) = array.into_parts();
    let has_valid_offsets = |string: &str| {
        offsets
            .iter()
            .all(|&offset| string.is_char_boundary(offset as usize))
    };
    if data.is_ascii() || simdutf8::basic::from_utf8(&data).is_ok_and(has_valid_offsets) {
        // SAFETY: the buffers come from a valid binary array, `data` is UTF-8, and each offset is a character boundary.
        return Ok(unsafe { StringArray::new_unchecked(offsets, data, nulls) });
    }
    StringArray::try_new(offsets, data, nulls)
        .map_err(|_| Error::new(ErrorClass::UnreadableFile, "a string is not valid UTF-8"))
}

/// Builds a list or map array of type `ty`. `children` are the elements, or the keys and the values.
pub fn build_repeated_array(
    ty: &DataType,
    offsets: OffsetBuffer<i32>,
    mut children: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(match ty {
        DataType::Map(field, _) => {
            let entry_count = children[0].len();
            let entries = build_struct_array(field.data_type(), children, None, entry_count)?
                .as_struct()
                .clone();
            Arc::new(
                MapArray::try_new(field.clone(), offsets, entries, nulls, false)
                    .map_err(Error::internal)?,
            )
        }
        DataType::List(field) => Arc::new(
            ListArray::try_new(field.clone(), offsets, children.remove(0), nulls)
                .map_err(Error::internal)?,
        ),
        _ => {
            return Err(Error::internal(format!(
                "expected a list or map type, found {ty}"
            )));
        }
    })
}

/// Builds a struct array of type `ty`. `children` has an array for each field.
pub fn build_struct_array(
    ty: &DataType,
    children: Vec<ArrayRef>,
    nulls: Option<NullBuffer>,
    row_count: usize,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = ty else {
        return Err(Error::internal(format!(
            "expected a struct type, found {ty}"
        )));
    };
    let array = StructArray::try_new_with_length(fields.clone(), children, nulls, row_count);
    Ok(Arc::new(array.map_err(Error::internal)?))
}
