//! Detects duplicate map keys, which other engines reject.
//!
//! Keys are compared after the cast to the key type: `1` and `01` are the same INT.

use arrow::array::ArrayRef;
use arrow::row::{RowConverter, SortField};

use super::{ColumnBuilder, ValueBuffer};
use crate::{Error, Result};

/// Returns `true` if any two of `keys` are equal.
pub fn has_duplicates<T: Ord>(keys: impl IntoIterator<Item = T>) -> bool {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys.windows(2).any(|pair| pair[0] == pair[1])
}

/// Returns `true` if any of the maps that `offsets` delimit in `keys` has a duplicate key.
pub(crate) fn has_duplicate_keys(keys: &ArrayRef, offsets: &[i32]) -> Result<bool> {
    let converter = RowConverter::new(vec![SortField::new(keys.data_type().clone())])
        .map_err(Error::internal)?;
    let keys = converter
        .convert_columns(std::slice::from_ref(keys))
        .map_err(Error::internal)?;
    Ok(offsets
        .windows(2)
        .any(|bounds| has_duplicates((bounds[0]..bounds[1]).map(|index| keys.row(index as usize)))))
}

impl ColumnBuilder {
    /// Returns `true` if any two rows at or after `first_row` are equal. Nested values never compare equal.
    pub fn has_duplicates_from(&self, first_row: usize) -> bool {
        match &self.values {
            ValueBuffer::Boolean(keys) => has_duplicates(&keys[first_row..]),
            ValueBuffer::Int(keys) => has_duplicates(&keys[first_row..]),
            ValueBuffer::Long(keys) => has_duplicates(&keys[first_row..]),
            ValueBuffer::Decimal(keys) => has_duplicates(&keys[first_row..]),
            // Adding 0.0 normalizes -0.0 to 0.0.
            ValueBuffer::Float(keys) => {
                has_duplicates(keys[first_row..].iter().map(|key| (key + 0.0).to_bits()))
            }
            ValueBuffer::Double(keys) => {
                has_duplicates(keys[first_row..].iter().map(|key| (key + 0.0).to_bits()))
            }
            ValueBuffer::Bytes { offsets, data } => has_duplicates(
                offsets[first_row..]
                    .windows(2)
                    .map(|bounds| &data[bounds[0] as usize..bounds[1] as usize]),
            ),
            ValueBuffer::Repeated { .. } | ValueBuffer::Struct(_) => false,
        }
    }
}
