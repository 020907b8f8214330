//! The inputs and outputs of expression evaluation.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, Datum, StringArray, UInt32Array};
use arrow::compute::take;
use silt_types::{Error, Result};

use crate::error::create_size_limit_error;

/// Identifies a column within one query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ColumnId(pub usize);

impl ColumnId {
    const FIRST_GENERATED: usize = usize::MAX / 4;
    const FIRST_PARAMETER: usize = usize::MAX / 2;

    /// Returns an id that differs from those of the binder and from all earlier results.
    pub fn generate_unique() -> Self {
        static NEXT_ID: AtomicUsize = AtomicUsize::new(ColumnId::FIRST_GENERATED);
        Self(NEXT_ID.fetch_add(1, Ordering::Relaxed))
    }

    /// Returns the id of a lambda parameter. `index` counts the parameters in scope, so that equal
    /// lambdas compare equal.
    pub fn from_parameter_index(index: usize) -> Self {
        Self(Self::FIRST_PARAMETER + index)
    }

    /// Returns `true` if this is a lambda parameter.
    pub fn is_parameter(self) -> bool {
        self.0 >= Self::FIRST_PARAMETER
    }
}

/// An array with one value for each row, or a constant.
#[derive(Clone)]
pub struct Operand {
    pub array: ArrayRef,
    /// Whether `array` has a single value that applies to every row.
    pub is_constant: bool,
}

impl Operand {
    /// Creates a constant from an array of length 1.
    pub fn new_constant(array: ArrayRef) -> Self {
        Self {
            array,
            is_constant: true,
        }
    }

    /// Returns the index in `array` of the value for `row`.
    #[inline]
    pub fn get_value_index(&self, row: usize) -> usize {
        if self.is_constant { 0 } else { row }
    }

    /// Returns an array of `row_count` values, repeating a constant.
    pub fn to_array(&self, row_count: usize) -> Result<ArrayRef> {
        if !self.is_constant || row_count == 1 {
            return Ok(self.array.clone());
        }
        match self
            .array
            .as_string_opt::<i32>()
            .filter(|strings| strings.is_valid(0))
            .map(|strings| strings.value(0))
        {
            Some(string) if string.len().saturating_mul(row_count) > i32::MAX as usize => {
                Err(create_size_limit_error("a column of one batch"))
            }
            Some(string) => Ok(Arc::new(StringArray::new_repeated(string, row_count))),
            None => take(&self.array, &UInt32Array::from_value(0, row_count), None)
                .map_err(Error::internal),
        }
    }

    fn take_rows(&self, indices: &UInt32Array) -> Result<Self> {
        if self.is_constant {
            Ok(self.clone())
        } else {
            Ok(take(&self.array, indices, None)
                .map_err(Error::internal)?
                .into())
        }
    }
}

impl From<ArrayRef> for Operand {
    fn from(array: ArrayRef) -> Self {
        Self {
            array,
            is_constant: false,
        }
    }
}

impl Datum for Operand {
    fn get(&self) -> (&dyn Array, bool) {
        (self.array.as_ref(), self.is_constant)
    }
}

/// The rows over which an expression is evaluated.
#[derive(Clone)]
pub struct EvalBatch {
    pub row_count: usize,
    pub columns: HashMap<ColumnId, Operand>,
}

impl EvalBatch {
    /// Creates a batch without columns.
    pub fn new(row_count: usize) -> Self {
        Self {
            row_count,
            columns: HashMap::new(),
        }
    }

    /// Returns the rows at `indices`, with those of `column_ids` that the batch has.
    pub fn take_rows(
        &self,
        indices: &UInt32Array,
        column_ids: impl IntoIterator<Item = ColumnId>,
    ) -> Result<Self> {
        let present = column_ids
            .into_iter()
            .filter_map(|id| Some((id, self.columns.get(&id)?)));
        let columns = present
            .map(|(id, column)| Ok((id, column.take_rows(indices)?)))
            .collect::<Result<_>>()?;
        Ok(Self {
            row_count: indices.len(),
            columns,
        })
    }
}

/// The elements of a list array's non-null rows.
pub struct ListElements {
    pub values: ArrayRef,
    /// The row index of each element.
    pub row_indices: UInt32Array,
    /// The element count of each row.
    pub lengths: Vec<usize>,
}

impl ListElements {
    /// Flattens `lists`, which must be a list array.
    pub fn from_lists(lists: &ArrayRef) -> Result<Self> {
        let lists = lists.as_list::<i32>();
        let mut row_indices = Vec::new();
        let mut positions = Vec::new();
        let mut lengths = Vec::new();
        for (row, offsets) in lists.value_offsets().windows(2).enumerate() {
            let range = if lists.is_valid(row) {
                offsets[0] as u32..offsets[1] as u32
            } else {
                0..0
            };
            lengths.push(range.len());
            row_indices.extend(std::iter::repeat_n(row as u32, range.len()));
            positions.extend(range);
        }
        let values = if positions.len() == lists.values().len() {
            lists.values().clone()
        } else {
            take(lists.values(), &UInt32Array::from(positions), None).map_err(Error::internal)?
        };
        Ok(Self {
            values,
            row_indices: row_indices.into(),
            lengths,
        })
    }
}
