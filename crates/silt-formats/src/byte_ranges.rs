//! The byte range predictions that several formats share.

use std::ops::Range;

use arrow::datatypes::Schema;
use silt_types::byte_range::{self, MAX_WHOLE_DOWNLOAD_BYTES};
use silt_types::{FileMeta, is_same_name};

use crate::input::BLOCK_BYTES;
use crate::split::BOUNDARY_SEARCH_BYTES;
use crate::{FileSplit, OpenSplit, ReadSchema};

/// The end of a longer split may be outside the prefetch window when the reader searches for the boundary there.
const MAX_SHORT_SPLIT_BYTES: u64 = 16 << 20;

impl ReadSchema {
    /// Returns the indices of the fields of `file_schema` that a reader must decode.
    pub(crate) fn list_used_fields(&self, file_schema: &Schema) -> Vec<usize> {
        let mut indices = Vec::new();
        for (index, field) in file_schema.fields().iter().enumerate() {
            if !self
                .unused_indices
                .iter()
                .any(|&column| is_same_name(&self.columns[column].name, field.name()))
            {
                indices.push(index);
            }
        }
        indices
    }
}

/// Returns the range of a columnar file's footer, or `None` if the file is small enough to download whole.
pub fn get_columnar_footer_range(file: &FileMeta) -> Option<Range<u64>> {
    (file.size > MAX_WHOLE_DOWNLOAD_BYTES).then(|| byte_range::get_footer_range(file.size))
}

/// Returns the ranges that reading all of a split of a text file reads.
pub fn list_text_ranges(split: &OpenSplit) -> Vec<Range<u64>> {
    list_sequential_ranges(
        split.file_meta,
        split.bounds,
        u64::MAX,
        BOUNDARY_SEARCH_BYTES[0],
    )
}

/// Returns the ranges that inference from about the first `max_bytes` of a split of a text file reads.
pub fn list_text_sample_ranges(
    file: &FileMeta,
    split: FileSplit,
    max_bytes: usize,
) -> Vec<Range<u64>> {
    // Readers read whole blocks, and start after the first record boundary.
    let max_body_bytes = max_bytes.saturating_add(2 * BLOCK_BYTES) as u64;
    list_sequential_ranges(file, split, max_body_bytes, BOUNDARY_SEARCH_BYTES[0])
}

/// Returns the file's header, up to `max_body_bytes` of `split`, and the `search_bytes` in which its last record ends.
pub fn list_sequential_ranges(
    file: &FileMeta,
    split: FileSplit,
    max_body_bytes: u64,
    search_bytes: usize,
) -> Vec<Range<u64>> {
    let header_end = if split.start == 0 {
        0
    } else {
        file.size.min(BLOCK_BYTES as u64)
    };
    let body = split.start..split.end.min(split.start.saturating_add(max_body_bytes));
    let boundary = split.end..file.size.min(split.end + search_bytes as u64);
    if body.end - body.start > MAX_SHORT_SPLIT_BYTES {
        vec![0..header_end, boundary, body]
    } else {
        vec![0..header_end, body, boundary]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boundary_range_precedes_the_body_only_for_a_long_split() {
        let file = FileMeta::new_immutable("memory://bucket/data.csv", 100 << 20);
        let short_split = FileSplit {
            start: 0,
            end: 1000,
        };
        assert_eq!(
            list_sequential_ranges(&file, short_split, u64::MAX, 50),
            [0..0, 0..1000, 1000..1050]
        );
        let long_split = FileSplit {
            start: 1 << 20,
            end: 50 << 20,
        };
        assert_eq!(
            list_sequential_ranges(&file, long_split, u64::MAX, 50),
            [
                0..BLOCK_BYTES as u64,
                50 << 20..(50 << 20) + 50,
                1 << 20..50 << 20
            ]
        );
    }
}
