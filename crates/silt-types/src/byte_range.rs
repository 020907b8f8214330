//! Chooses and orders the byte ranges that a columnar reader downloads.

use std::ops::Range;

use crate::{Lease, RandomAccessFile};

/// The maximum number of bytes of one row group or stripe that a reader buffers.
pub const MAX_RESIDENT_BYTES: u64 = 32 << 20;
/// A columnar file up to this size is downloaded whole, which saves the round trip for its footer.
pub const MAX_WHOLE_DOWNLOAD_BYTES: u64 = 4 << 20;
/// A gap up to this size costs less to download than a second request does.
const MAX_GAP_BYTES: u64 = 16 << 10;
const MIN_SLICE_BYTES: u64 = 256 << 10;

/// Returns the end of a file that is likely to contain its whole footer.
pub fn get_footer_range(file_size: u64) -> Range<u64> {
    let length = (file_size / 32).clamp(32 << 10, 512 << 10);
    file_size.saturating_sub(length)..file_size
}

/// Returns the sum of the lengths of `ranges`.
pub fn sum_lengths(ranges: &[Range<u64>]) -> u64 {
    ranges
        .iter()
        .map(|range| range.end.saturating_sub(range.start))
        .fold(0, u64::saturating_add)
}

/// Merges each range into its predecessor where it starts within it or closely after it, and drops empty ranges.
pub fn coalesce_ranges(ranges: impl IntoIterator<Item = Range<u64>>) -> Vec<Range<u64>> {
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
        match merged.last_mut() {
            Some(last)
                if (last.start..=last.end.saturating_add(MAX_GAP_BYTES)).contains(&range.start) =>
            {
                last.end = last.end.max(range.end);
            }
            _ => merged.push(range),
        }
    }
    merged
}

/// Orders the column ranges of one row group or stripe as a decoder reads them.
///
/// A decoder advances through all columns at once. If they exceed [`MAX_RESIDENT_BYTES`], the result has a slice of
/// every column before the next slice of any.
pub fn interleave_columns(columns: &[Range<u64>]) -> Vec<Range<u64>> {
    let total_bytes = sum_lengths(columns);
    if total_bytes <= MAX_RESIDENT_BYTES {
        return columns.to_vec();
    }
    let round_count = total_bytes.div_ceil(MAX_RESIDENT_BYTES / 2);
    let mut slices = Vec::new();
    for column in columns {
        let length = column.end.saturating_sub(column.start);
        let slice_bytes = length.div_ceil(round_count).max(MIN_SLICE_BYTES);
        for start in column.clone().step_by(slice_bytes as usize) {
            let round =
                u128::from(start - column.start) * u128::from(round_count) / u128::from(length);
            slices.push((round, start..column.end.min(start + slice_bytes)));
        }
    }
    slices.sort_by_key(|(round, _)| *round);
    slices.into_iter().map(|(_, slice)| slice).collect()
}

/// Starts to download all `columns` at once, unless they exceed [`MAX_RESIDENT_BYTES`].
pub fn prefetch_columns(file: &dyn RandomAccessFile, columns: &[Range<u64>]) -> Vec<Lease> {
    if !file.is_remote() || sum_lengths(columns) > MAX_RESIDENT_BYTES {
        return Vec::new();
    }
    coalesce_ranges(columns.iter().cloned())
        .into_iter()
        .map(|range| file.prefetch(range))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coalescing_bridges_only_small_forward_gaps() {
        let ranges = [0..10, 5..20, 30..30, 100..200, 1_000_000..1_000_010, 50..60];
        assert_eq!(
            coalesce_ranges(ranges),
            [0..200, 1_000_000..1_000_010, 50..60]
        );
    }

    #[test]
    fn interleaving_covers_each_byte_once_and_advances_all_columns_together() {
        let columns = [0..100 << 20, 100 << 20..101 << 20, 101 << 20..160 << 20];
        let mut slices = interleave_columns(&columns);
        let first_starts: Vec<_> = slices[..3].iter().map(|slice| slice.start).collect();
        assert_eq!(first_starts, [0, 100 << 20, 101 << 20]);
        assert!(sum_lengths(&slices[..3]) <= MAX_RESIDENT_BYTES);
        slices.sort_by_key(|slice| slice.start);
        assert!(
            slices
                .array_windows()
                .all(|[left, right]| left.end == right.start)
        );
        assert_eq!(sum_lengths(&slices), 160 << 20);
    }
}
