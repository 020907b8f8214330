//! Column builders for every type, which readers append to and then finish into Arrow arrays.
//!
//! The builder of a struct field can have fewer rows than its parent. A caller pads it with NULLs
//! before appending, and [`ColumnBuilder::finish`] pads the remainder. A missing field therefore
//! costs nothing in the row that omits it.

mod arrays;
mod field_chunk;
pub mod map_keys;
mod parse;
mod row_set;
mod string_input;

use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use crate::{Column, SqlType, TypeSource};
pub use arrays::{build_repeated_array, build_struct_array, into_string_array};
pub use field_chunk::{CHUNK_ROWS, FieldChunk, Unescape};
use row_set::RowSet;

/// Accumulates the values of one column.
pub struct ColumnBuilder {
    /// The values. A caller that appends one directly must then call [`finish_row`](Self::finish_row).
    pub values: ValueBuffer,
    validity: Validity,
    ty: SqlType,
    arrow_type: DataType,
    type_source: TypeSource,
}

/// The physical storage of a column, with one slot per row. The slot of a NULL is zero or empty.
pub enum ValueBuffer {
    /// BOOLEAN.
    Boolean(Vec<bool>),
    /// TINYINT, SMALLINT, INT and DATE.
    Int(Vec<i32>),
    /// BIGINT, TIMESTAMP and TIMESTAMP_NTZ.
    Long(Vec<i64>),
    /// FLOAT.
    Float(Vec<f32>),
    /// DOUBLE.
    Double(Vec<f64>),
    /// DECIMAL, as unscaled values.
    Decimal(Vec<i128>),
    /// STRING and BINARY.
    Bytes {
        /// Zero, followed by the end offset in `data` of each row.
        offsets: Vec<i32>,
        /// The concatenated values.
        data: Vec<u8>,
    },
    /// ARRAY and MAP.
    Repeated {
        /// Zero, followed by the end offset in `children` of each row.
        offsets: Vec<i32>,
        /// An array's elements, or a map's keys and values.
        children: Vec<ColumnBuilder>,
    },
    /// STRUCT, VARIANT and VOID, with a builder for each field.
    Struct(Vec<ColumnBuilder>),
}

#[derive(Default)]
struct Validity {
    row_count: usize,
    null_rows: RowSet,
    /// The subset of `null_rows` that padding appended, if presence is tracked.
    absent_rows: Option<RowSet>,
}

impl Validity {
    /// Appends up to 64 rows. `null_mask` has a bit set for each NULL.
    #[inline(always)]
    fn append_rows(&mut self, row_count: usize, null_mask: u64) {
        if null_mask != 0 {
            self.null_rows.insert_mask(self.row_count, null_mask);
        }
        self.row_count += row_count;
    }
}

impl ColumnBuilder {
    /// Creates an empty builder for values of type `ty`.
    pub fn new(ty: &SqlType, type_source: TypeSource) -> Self {
        use SqlType::*;
        let values = match ty {
            Boolean => ValueBuffer::Boolean(Vec::new()),
            Byte | Short | Int | Date => ValueBuffer::Int(Vec::new()),
            Long | Timestamp | TimestampNtz => ValueBuffer::Long(Vec::new()),
            Float => ValueBuffer::Float(Vec::new()),
            Double => ValueBuffer::Double(Vec::new()),
            Decimal { .. } => ValueBuffer::Decimal(Vec::new()),
            String | Binary => ValueBuffer::Bytes {
                offsets: vec![0],
                data: Vec::new(),
            },
            Array { .. } | Map { .. } => {
                let children = ty
                    .children()
                    .into_iter()
                    .map(|child| Self::new(child, type_source))
                    .collect();
                ValueBuffer::Repeated {
                    offsets: vec![0],
                    children,
                }
            }
            Struct(fields) => ValueBuffer::Struct(fields.iter().map(Self::from_column).collect()),
            Variant => ValueBuffer::Struct(vec![
                Self::new(&Binary, type_source),
                Self::new(&Binary, type_source),
            ]),
            Void => ValueBuffer::Struct(Vec::new()),
        };
        Self {
            values,
            validity: Validity::default(),
            ty: ty.clone(),
            arrow_type: ty.to_arrow(),
            type_source,
        }
    }

    /// Creates an empty builder for the values of `column`.
    pub fn from_column(column: &Column) -> Self {
        Self::new(&column.ty, column.type_source)
    }

    /// Returns the column's type.
    #[inline(always)]
    pub fn ty(&self) -> &SqlType {
        &self.ty
    }

    /// Returns how the column's type was chosen.
    #[inline(always)]
    pub fn type_source(&self) -> TypeSource {
        self.type_source
    }

    /// Returns the number of finished rows.
    #[inline(always)]
    pub fn row_count(&self) -> usize {
        self.validity.row_count
    }

    /// Returns the child builders of a struct, array or map. A scalar has none.
    #[inline(always)]
    pub fn children_mut(&mut self) -> &mut [ColumnBuilder] {
        match &mut self.values {
            ValueBuffer::Struct(children) | ValueBuffer::Repeated { children, .. } => children,
            _ => &mut [],
        }
    }

    /// Finishes a non-NULL row whose value, bytes or children the caller appended to [`values`](Self::values).
    #[inline(always)]
    pub fn finish_row(&mut self) {
        match &mut self.values {
            ValueBuffer::Bytes { offsets, data } => offsets.push(data.len() as i32),
            ValueBuffer::Repeated { offsets, children } => {
                offsets.push(children[0].row_count() as i32)
            }
            _ => {}
        }
        self.validity.row_count += 1;
    }

    /// Appends a value to a STRING or BINARY column.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        if let ValueBuffer::Bytes { data, .. } = &mut self.values {
            data.extend_from_slice(bytes);
        }
        self.finish_row();
    }

    /// Appends an encoded value to a VARIANT column.
    pub fn push_variant(&mut self, (metadata, value): &(Vec<u8>, Vec<u8>)) {
        let row = self.row_count();
        for (child, bytes) in self.children_mut().iter_mut().zip([metadata, value]) {
            child.pad_with_nulls(row);
            child.push_bytes(bytes);
        }
        self.finish_row();
    }

    /// Appends a NULL.
    #[inline]
    pub fn push_null(&mut self) {
        self.validity.append_rows(1, 1);
        match &mut self.values {
            ValueBuffer::Boolean(values) => values.push(false),
            ValueBuffer::Int(values) => values.push(0),
            ValueBuffer::Long(values) => values.push(0),
            ValueBuffer::Float(values) => values.push(0.0),
            ValueBuffer::Double(values) => values.push(0.0),
            ValueBuffer::Decimal(values) => values.push(0),
            ValueBuffer::Bytes { offsets, .. } | ValueBuffer::Repeated { offsets, .. } => {
                offsets.push(offsets[offsets.len() - 1])
            }
            ValueBuffer::Struct(_) => {}
        }
    }

    /// Appends NULLs until the column has at least `row_count` rows.
    #[inline]
    pub fn pad_with_nulls(&mut self, row_count: usize) {
        if self.row_count() >= row_count {
            return;
        }
        let new_rows = self.validity.row_count..row_count;
        if let Some(absent_rows) = &mut self.validity.absent_rows {
            absent_rows.insert_range(new_rows.clone());
        }
        if new_rows.len() == 1 {
            self.push_null();
        } else {
            self.validity.null_rows.insert_range(new_rows);
            self.resize_slots(row_count);
        }
    }

    /// Starts distinguishing rows that omit this column from rows that set it to NULL.
    pub fn track_presence(&mut self) {
        self.validity.absent_rows = Some(RowSet::default());
    }

    /// Pads the column to `row_count` rows, and returns a mask of the rows in which it is present.
    ///
    /// Returns `None` if it is present in every row, or if presence is not tracked.
    pub fn take_presence_mask(&mut self, row_count: usize) -> Option<NullBuffer> {
        self.pad_with_nulls(row_count);
        self.validity
            .absent_rows
            .as_mut()?
            .take_complement(row_count)
    }

    /// Discards all rows after the first `row_count`, and the data of any unfinished row.
    pub fn truncate(&mut self, row_count: usize) {
        let row_count = row_count.min(self.row_count());
        self.validity.null_rows.truncate(row_count);
        if let Some(absent_rows) = &mut self.validity.absent_rows {
            absent_rows.truncate(row_count);
        }
        self.resize_slots(row_count);
        match &mut self.values {
            ValueBuffer::Bytes { offsets, data } => data.truncate(offsets[row_count] as usize),
            ValueBuffer::Repeated { offsets, children } => {
                for child in children {
                    child.truncate(offsets[row_count] as usize);
                }
            }
            ValueBuffer::Struct(children) => {
                for child in children {
                    child.truncate(row_count);
                }
            }
            _ => {}
        }
    }

    fn resize_slots(&mut self, row_count: usize) {
        self.validity.row_count = row_count;
        match &mut self.values {
            ValueBuffer::Boolean(values) => values.resize(row_count, false),
            ValueBuffer::Int(values) => values.resize(row_count, 0),
            ValueBuffer::Long(values) => values.resize(row_count, 0),
            ValueBuffer::Float(values) => values.resize(row_count, 0.0),
            ValueBuffer::Double(values) => values.resize(row_count, 0.0),
            ValueBuffer::Decimal(values) => values.resize(row_count, 0),
            ValueBuffer::Bytes { offsets, .. } | ValueBuffer::Repeated { offsets, .. } => {
                offsets.resize(row_count + 1, offsets[offsets.len() - 1]);
            }
            ValueBuffer::Struct(_) => {}
        }
    }
}
