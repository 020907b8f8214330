//! A bitmap of row indices.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};

/// A set of row indices. It grows only on insertion, so rows after the last member cost nothing.
#[derive(Default)]
pub struct RowSet(Vec<u64>);

impl RowSet {
    /// Inserts `first_row + i` for each set bit `i` of `mask`.
    #[inline]
    pub fn insert_mask(&mut self, first_row: usize, mask: u64) {
        let word_index = first_row / 64;
        let shifted_mask = u128::from(mask) << (first_row % 64);
        if self.0.len() < word_index + 2 {
            self.0.resize(word_index + 8, 0);
        }
        self.0[word_index] |= shifted_mask as u64;
        self.0[word_index + 1] |= (shifted_mask >> 64) as u64;
    }

    /// Inserts every index in `rows`.
    pub fn insert_range(&mut self, rows: Range<usize>) {
        for first_row in rows.clone().step_by(64) {
            self.insert_mask(first_row, u64::MAX >> (64 - (rows.end - first_row).min(64)));
        }
    }

    /// Removes every index that is at least `row_count`.
    pub fn truncate(&mut self, row_count: usize) {
        self.0.truncate(row_count / 64 + 1);
        if let Some(last_word) = self.0.get_mut(row_count / 64) {
            *last_word &= (1 << (row_count % 64)) - 1;
        }
    }

    /// Clears the set, and returns a mask of `row_count` rows in which its members are unset.
    ///
    /// Returns `None` if the set was empty.
    pub fn take_complement(&mut self, row_count: usize) -> Option<NullBuffer> {
        if self.0.iter().all(|&word| word == 0) {
            self.0.clear();
            return None;
        }
        self.0.resize(row_count.div_ceil(64), 0);
        let words: Vec<_> = self.0.iter().map(|word| !word).collect();
        self.0.clear();
        Some(NullBuffer::new(BooleanBuffer::new(
            Buffer::from_vec(words),
            0,
            row_count,
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_and_truncation_cross_word_boundaries() {
        let mut rows = RowSet::default();
        rows.insert_range(60..200);
        rows.truncate(130);
        let mask = rows.take_complement(150).unwrap();
        let members: Vec<_> = (0..150).filter(|&row| mask.is_null(row)).collect();
        assert_eq!(members, Vec::from_iter(60..130));
        assert_eq!(rows.take_complement(150), None);
    }
}
