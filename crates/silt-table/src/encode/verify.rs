//! Scans every value of a source file's column chunk without building an array, to detect corruption and to compute
//! its statistics before it is copied.
//!
//! `None` means that the chunk cannot be verified. It is then decoded normally, which reads it or reports the error.

use std::sync::Arc;

use arrow::util::bit_chunk_iterator::UnalignedBitChunk;
use bytes::Bytes;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;
use silt_types::SqlType;
use silt_types::simd::run_vectorized;

use super::bits::get_bit_width;
use super::pages::count_page;
use super::stats::ColumnStats;

/// The number of fixed-width values that are decoded at a time.
const BLOCK_LENGTH: usize = 2048;

/// The statistics of the pages of a valid column chunk.
pub struct VerifiedChunk {
    pub stats: ColumnStats,
    pub encoding_stats: Vec<PageEncodingStats>,
}

/// Verifies that `bytes` contain `row_count` valid rows of the type `ty`. The offsets in `chunk` are into `bytes`.
pub fn verify_chunk(
    bytes: Bytes,
    chunk: &ColumnChunkMetaData,
    ty: &SqlType,
    row_count: usize,
) -> Option<VerifiedChunk> {
    let leaf = chunk.column_descr();
    let mut stats = ColumnStats::default();
    let mut encoding_stats = Vec::new();
    let mut dictionary_page = None;
    let mut used_entries = Vec::new();
    let mut nan_entries = Vec::new();
    let mut total_level_count = 0;
    let mut actual_row_count = 0;
    for page in SerializedPageReader::new(Arc::new(bytes), chunk, row_count, None).ok()? {
        let page = page.ok()?;
        let mut body = &page.buffer()[..];
        let count = page.num_values() as usize;
        count_page(&mut encoding_stats, page.page_type(), page.encoding());
        // Version 2 pages state the lengths of their repetition and definition levels in the header.
        let (repetition_bytes, definition_bytes) = match page {
            Page::DictionaryPage {
                encoding: Encoding::PLAIN | Encoding::PLAIN_DICTIONARY,
                ..
            } if total_level_count == 0 && count <= body.len() => {
                nan_entries = find_nan_entries(body, leaf.physical_type());
                used_entries = vec![false; count];
                dictionary_page = Some(page);
                continue;
            }
            Page::DataPage {
                rep_level_encoding,
                def_level_encoding,
                ..
            } => {
                if (leaf.max_rep_level() != 0 && rep_level_encoding != Encoding::RLE)
                    || (leaf.max_def_level() != 0 && def_level_encoding != Encoding::RLE)
                {
                    return None;
                }
                (None, None)
            }
            Page::DataPageV2 {
                rep_levels_byte_len,
                def_levels_byte_len,
                ..
            } => (Some(rep_levels_byte_len), Some(def_levels_byte_len)),
            Page::DictionaryPage { .. } => return None,
        };
        actual_row_count +=
            count_levels(&mut body, repetition_bytes, count, leaf.max_rep_level(), 0)?;
        let value_count = count_levels(
            &mut body,
            definition_bytes,
            count,
            leaf.max_def_level(),
            leaf.max_def_level(),
        )?;
        total_level_count += count;
        stats.null_count += (count - value_count) as u64;
        match page.encoding() {
            _ if value_count == 0 => {}
            Encoding::PLAIN => scan_plain_values(body, value_count, None, leaf, ty, &mut stats)?,
            Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY => {
                stats.nan_count +=
                    scan_dictionary_indices(body, value_count, &nan_entries, &mut used_entries)?;
            }
            Encoding::RLE if *ty == SqlType::Boolean => {
                stats.add_booleans(
                    count_levels(&mut body, None, value_count, 1, 1)?,
                    value_count,
                );
            }
            _ => return None,
        }
    }
    if let Some(page) = dictionary_page {
        // NaNs in the dictionary have already been counted once for each use.
        let nan_count = stats.nan_count;
        scan_plain_values(
            page.buffer(),
            used_entries.len(),
            Some(&used_entries),
            leaf,
            ty,
            &mut stats,
        )?;
        stats.nan_count = nan_count;
    }
    let is_valid = actual_row_count == row_count
        && total_level_count as i64 == chunk.num_values()
        && stats.is_within_range(ty);
    is_valid.then_some(VerifiedChunk {
        stats,
        encoding_stats,
    })
}

/// Returns the indices of the entries of a dictionary page that are NaN, ascending.
fn find_nan_entries(body: &[u8], physical_type: Type) -> Vec<usize> {
    fn find_entries<const N: usize>(body: &[u8], is_nan: impl Fn([u8; N]) -> bool) -> Vec<usize> {
        let entries = body.as_chunks::<N>().0;
        (0..entries.len())
            .filter(|&index| is_nan(entries[index]))
            .collect()
    }
    match physical_type {
        Type::FLOAT => find_entries(body, |bytes| f32::from_le_bytes(bytes).is_nan()),
        Type::DOUBLE => find_entries(body, |bytes| f64::from_le_bytes(bytes).is_nan()),
        _ => Vec::new(),
    }
}

/// Sets `used_entries` for each of the `count` indices in `body`. Returns how many of them are in `nan_entries`.
#[inline(always)]
fn scan_dictionary_indices(
    body: &[u8],
    count: usize,
    nan_entries: &[usize],
    used_entries: &mut [bool],
) -> Option<u64> {
    let (&width, runs) = body.split_first()?;
    let mut nan_count = 0;
    if !nan_entries.is_empty() {
        visit_hybrid_runs(runs, width.into(), count, |entry, repeat_count| {
            if nan_entries.binary_search(&entry).is_ok() {
                nan_count += repeat_count as u64;
            }
            Some(())
        })?;
    }
    run_vectorized(
        #[inline(always)]
        || {
            visit_hybrid_runs(
                runs,
                width.into(),
                count,
                #[inline(always)]
                |entry, _| used_entries.get_mut(entry).map(|is_used| *is_used = true),
            )
        },
    )?;
    Some(nan_count)
}

/// Consumes `count` levels of at most `max_level` from `body`, and returns how many equal `target_level`.
///
/// `byte_length` is `None` if the levels have a length prefix.
fn count_levels(
    body: &mut &[u8],
    byte_length: Option<u32>,
    count: usize,
    max_level: i16,
    target_level: i16,
) -> Option<usize> {
    let byte_length = match byte_length {
        None if max_level > 0 => u32::from_le_bytes(body.split_off(..4)?.try_into().ok()?),
        byte_length => byte_length.unwrap_or(0),
    };
    let runs = body.split_off(..byte_length as usize)?;
    if max_level == 0 {
        return Some(count);
    }
    let mut match_count = 0;
    visit_hybrid_runs(
        runs,
        get_bit_width(max_level as u64),
        count,
        #[inline(always)]
        |level, repeat_count| {
            match_count += if level == target_level as usize {
                repeat_count
            } else {
                0
            };
            (level <= max_level as usize).then_some(())
        },
    )?;
    Some(match_count)
}

/// Returns the first 8 of `bytes` as a little-endian integer. Missing bytes are zero.
#[inline(always)]
fn load_word(bytes: &[u8]) -> usize {
    let word = bytes.first_chunk().copied();
    let word =
        word.unwrap_or_else(|| std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)));
    u64::from_le_bytes(word) as usize
}

/// Decodes `count` values of the RLE/bit-packing hybrid, and calls `visit_run` with each value and its repeat count.
#[inline(always)]
fn visit_hybrid_runs(
    mut runs: &[u8],
    width: usize,
    mut count: usize,
    mut visit_run: impl FnMut(usize, usize) -> Option<()>,
) -> Option<()> {
    if width > 32 {
        return None;
    }
    let mask = (1 << width) - 1;
    while count > 0 {
        let header_length = runs.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1;
        let header_bytes = runs.split_off(..header_length)?;
        let header = header_bytes
            .iter()
            .rev()
            .fold(0, |header, byte| header << 7 | usize::from(byte & 0x7f));
        let is_bit_packed = header & 1 == 1;
        let (run_length, byte_length) = if is_bit_packed {
            (header / 2 * 8, header / 2 * width)
        } else {
            (header / 2, width.div_ceil(8))
        };
        let run_length = run_length.min(count);
        if run_length == 0 {
            return None;
        }
        // This includes the following runs, so that most loads are of whole words.
        let bytes = runs;
        runs.split_off(..byte_length)?;
        if is_bit_packed {
            (0..run_length).try_for_each(
                #[inline(always)]
                |index| {
                    visit_run(
                        load_word(&bytes[index * width / 8..]) >> (index * width % 8) & mask,
                        1,
                    )
                },
            )?;
        } else {
            visit_run(load_word(&bytes[..byte_length]), run_length)?;
        }
        count -= run_length;
    }
    Some(())
}

/// Validates `count` PLAIN values and adds them to `stats`. For a dictionary page, adds only `used_entries`.
fn scan_plain_values(
    mut body: &[u8],
    count: usize,
    used_entries: Option<&[bool]>,
    leaf: &ColumnDescriptor,
    ty: &SqlType,
    stats: &mut ColumnStats,
) -> Option<()> {
    let is_used = |index: usize| used_entries.is_none_or(|used_entries| used_entries[index]);
    match leaf.physical_type() {
        Type::INT32 => scan_fixed_width(body, count, used_entries, i32::from_le_bytes, |block| {
            stats.add_integers(block)
        }),
        Type::INT64 => scan_fixed_width(body, count, used_entries, i64::from_le_bytes, |block| {
            stats.add_integers(block)
        }),
        Type::FLOAT => scan_fixed_width(body, count, used_entries, f32::from_le_bytes, |block| {
            stats.add_floats(block)
        }),
        Type::DOUBLE => scan_fixed_width(body, count, used_entries, f64::from_le_bytes, |block| {
            stats.add_floats(block)
        }),
        Type::BOOLEAN => {
            if used_entries.is_some() || body.len() < count.div_ceil(8) {
                return None;
            }
            stats.add_booleans(UnalignedBitChunk::new(body, 0, count).count_ones(), count);
            Some(())
        }
        Type::FIXED_LEN_BYTE_ARRAY => {
            let length = leaf.type_length() as usize;
            if !(1..=16).contains(&length) {
                return None;
            }
            let values = body
                .get(..count * length)?
                .chunks(length)
                .enumerate()
                .filter(|(index, _)| is_used(*index));
            stats.add_integers(
                &values
                    .map(|(_, bytes)| decode_big_endian(bytes))
                    .collect::<Vec<_>>(),
            );
            Some(())
        }
        Type::BYTE_ARRAY => {
            let should_validate_utf8 = *ty == SqlType::String && !body.is_ascii();
            let mut valid_count = 0;
            let strings = std::iter::from_fn(|| {
                if valid_count >= count {
                    return None;
                }
                let (length_prefix, tail) = body.split_first_chunk()?;
                let (value, remaining) =
                    tail.split_at_checked(u32::from_le_bytes(*length_prefix) as usize)?;
                if should_validate_utf8 && str::from_utf8(value).is_err() {
                    return None;
                }
                body = remaining;
                valid_count += 1;
                Some((tail, value.len()))
            });
            stats.add_strings(
                strings
                    .enumerate()
                    .filter(|(index, _)| is_used(*index))
                    .map(|(_, string)| string),
            );
            (valid_count == count).then_some(())
        }
        Type::INT96 => None,
    }
}

/// Decodes a two's complement integer of 1 to 16 bytes.
#[inline(always)]
fn decode_big_endian(bytes: &[u8]) -> i128 {
    bytes[1..]
        .iter()
        .fold(i128::from(bytes[0] as i8), |value, &byte| {
            value << 8 | i128::from(byte)
        })
}

/// Decodes `count` values of `N` bytes, or only `used_entries`, and passes them to `visit_block`.
fn scan_fixed_width<const N: usize, T>(
    body: &[u8],
    count: usize,
    used_entries: Option<&[bool]>,
    decode_value: impl Fn([u8; N]) -> T,
    mut visit_block: impl FnMut(&[T]),
) -> Option<()> {
    let values = body.as_chunks::<N>().0.get(..count)?;
    let mut block = Vec::new();
    for (block_index, encoded) in values.chunks(BLOCK_LENGTH).enumerate() {
        block.clear();
        match used_entries {
            Some(used_entries) => block.extend(
                encoded
                    .iter()
                    .zip(&used_entries[block_index * BLOCK_LENGTH..])
                    .filter(|(_, is_used)| **is_used)
                    .map(|(bytes, _)| decode_value(*bytes)),
            ),
            None => block.extend(encoded.iter().map(|bytes| decode_value(*bytes))),
        }
        visit_block(&block);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::super::bits::encode_hybrid;
    use super::*;

    fn decode_hybrid(runs: &[u8], width: usize, count: usize) -> Option<Vec<u32>> {
        let mut values = Vec::new();
        visit_hybrid_runs(runs, width, count, |value, repeat_count| {
            values.extend(std::iter::repeat_n(value as u32, repeat_count));
            Some(())
        })?;
        Some(values)
    }

    #[test]
    fn hybrid_encoding_round_trips_and_is_rejected_if_truncated() {
        let mut rng = fastrand::Rng::with_seed(1);
        for width in 1..=32 {
            for count in [1, 7, 8, 9, 1000] {
                let values: Vec<u32> = (0..count).map(|_| rng.u32(..) >> (32 - width)).collect();
                let mut runs = Vec::new();
                encode_hybrid(&values, width, &mut runs);
                assert_eq!(decode_hybrid(&runs, width, count), Some(values));
                assert_eq!(decode_hybrid(&runs[..runs.len() - 1], width, count), None);
            }
        }
    }
}
