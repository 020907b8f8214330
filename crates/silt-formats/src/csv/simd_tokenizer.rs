//! Tokenizes well-formed CSV with bit masks, 64 bytes at a time. Other input is left to the scalar tokenizer.

use silt_types::simd::{SetBits, flags_to_bits};

use super::field_offsets::{Dialect, FieldOffsets, Record};
use crate::input::count_lines;

/// The maximum number of entries that one chunk writes to `field_ends` or `record_ends`, including overshoot.
const MAX_ENTRIES_PER_CHUNK: usize = 72;
/// A block with this many quoted fields does not track them, so every column is checked for quotes.
const MAX_TRACKED_QUOTED_FIELDS: usize = 2048;

/// For each of four byte values, the mask of the positions in a chunk that have it.
type ByteMasks = [u64; 4];

/// Fills `offsets` with the complete records in the first `length` bytes of `padded_block`.
///
/// Returns `false` if the block or the dialect requires the scalar tokenizer.
pub fn tokenize_block(
    padded_block: &[u8],
    length: usize,
    dialect: &Dialect,
    offsets: &mut FieldOffsets,
) -> bool {
    #[cfg(target_arch = "x86_64")]
    if silt_types::simd::has_avx2() {
        return silt_types::simd::run_vectorized(
            #[inline(always)]
            || {
                // SAFETY: `has_avx2` detected AVX2, the only feature that `find_bytes_avx2` requires.
                tokenize_with(
                    padded_block,
                    length,
                    dialect,
                    offsets,
                    #[inline(always)]
                    |chunk, needles| unsafe { find_bytes_avx2(chunk, needles) },
                )
            },
        );
    }
    tokenize_with(padded_block, length, dialect, offsets, find_bytes_portable)
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[inline]
fn find_bytes_avx2(chunk: &[u8; 64], needles: [u8; 4]) -> ByteMasks {
    use std::arch::x86_64::*;
    let [low, high]: [__m256i; 2] = bytemuck::cast(*chunk);
    let mut masks = [0; 4];
    for (mask, needle) in masks.iter_mut().zip(needles) {
        let needle = _mm256_set1_epi8(needle as i8);
        let low_mask = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, needle));
        let high_mask = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, needle));
        *mask = u64::from(low_mask as u32) | u64::from(high_mask as u32) << 32;
    }
    masks
}

#[inline(always)]
fn find_bytes_portable(chunk: &[u8; 64], needles: [u8; 4]) -> ByteMasks {
    needles.map(|needle| flags_to_bits(chunk.map(|byte| byte == needle)))
}

/// Returns a mask in which bit `i` is the XOR of bits 0 to `i` of `mask`.
#[inline(always)]
pub(super) fn compute_prefix_xor(mask: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(mask, |mask, shift| mask ^ mask << shift)
}

#[inline(always)]
fn tokenize_with(
    padded_block: &[u8],
    length: usize,
    dialect: &Dialect,
    offsets: &mut FieldOffsets,
    find_bytes: impl Fn(&[u8; 64], [u8; 4]) -> ByteMasks,
) -> bool {
    let options = dialect.options;
    let &[separator] = dialect.separator.as_bytes() else {
        return false;
    };
    if separator == 0
        || options.line_sep.is_some()
        || options.ignore_leading_whitespace
        || options.ignore_trailing_whitespace
        || dialect
            .escape()
            .is_some_and(|escape| memchr::memchr(escape, &padded_block[..length]).is_some())
    {
        return false;
    }
    offsets.clear();
    let needles = [dialect.quote(), separator, b'\n', b'\r'];
    // The carries describe the last byte of the previous chunk: all bits for `in_quotes_carry`, bit 0 for the others.
    let mut in_quotes_carry = 0_u64;
    let mut delimiter_carry = 1;
    let mut closing_quote_carry = 0;
    let mut carriage_return_carry = 0;
    // These masks are accumulated over all chunks, and are only compared with zero.
    let mut misplaced_quotes = 0;
    let mut doubled_quotes = 0;
    let mut quoted_line_breaks = 0;
    let mut field_count = 0;
    let mut record_count = 0;
    for (chunk_index, chunk) in padded_block[..length.next_multiple_of(64)]
        .as_chunks::<64>()
        .0
        .iter()
        .enumerate()
    {
        let chunk_offset = 64 * chunk_index as u32;
        let [quotes, separators, line_feeds, carriage_returns] = find_bytes(chunk, needles);
        let line_breaks =
            carriage_returns | (line_feeds & !(carriage_returns << 1 | carriage_return_carry));
        carriage_return_carry = carriage_returns >> 63;
        let mut in_quotes = in_quotes_carry;
        if quotes | closing_quote_carry != 0 {
            in_quotes ^= compute_prefix_xor(quotes);
            let delimiters = separators | line_feeds | carriage_returns;
            let closing_quotes = quotes & !in_quotes;
            let after_closing_quote = closing_quotes << 1 | closing_quote_carry;
            let remaining_length = length - chunk_offset as usize;
            let in_bounds = if remaining_length >= 64 {
                u64::MAX
            } else {
                (1 << remaining_length) - 1
            };
            misplaced_quotes |=
                quotes & in_quotes & !(delimiters << 1 | delimiter_carry | after_closing_quote);
            misplaced_quotes |= after_closing_quote & !(delimiters | quotes) & in_bounds;
            doubled_quotes |= after_closing_quote & quotes;
            in_quotes_carry = (in_quotes as i64 >> 63) as u64;
            closing_quote_carry = closing_quotes >> 63;
            if offsets.quoted_fields.len() < MAX_TRACKED_QUOTED_FIELDS {
                for position in SetBits(quotes & in_quotes & !after_closing_quote) {
                    let preceding_field_ends =
                        (separators | line_breaks) & !in_quotes & ((1 << position) - 1);
                    offsets
                        .quoted_fields
                        .push(field_count as u32 + preceding_field_ends.count_ones());
                }
            }
        }
        delimiter_carry = (separators | line_feeds | carriage_returns) >> 63;
        quoted_line_breaks |= line_breaks & in_quotes;
        let field_end_mask = (separators | line_breaks) & !in_quotes;
        let mut record_end_mask = line_breaks & !in_quotes;
        if offsets.field_ends.len() < field_count + MAX_ENTRIES_PER_CHUNK
            || offsets.record_ends.len() < record_count + MAX_ENTRIES_PER_CHUNK
        {
            let complete_field_count = record_count
                .checked_sub(1)
                .map_or(0, |last| offsets.record_ends[last] as usize);
            if field_count - complete_field_count > options.max_columns {
                break;
            }
            offsets
                .field_ends
                .resize(offsets.field_ends.len().max(2 * field_count + 1024), 0);
            offsets
                .record_ends
                .resize(offsets.record_ends.len().max(2 * record_count + 1024), 0);
        }
        let output = offsets.field_ends[field_count..]
            .first_chunk_mut()
            .expect("`field_ends` was resized");
        write_bit_offsets(field_end_mask, chunk_offset, output);
        // Most chunks end one record or none, unpredictably, so the first iteration is unconditional.
        loop {
            let through_record_end = record_end_mask ^ record_end_mask.wrapping_sub(1);
            offsets.record_ends[record_count] =
                field_count as u32 + (field_end_mask & through_record_end).count_ones();
            record_count += usize::from(record_end_mask != 0);
            record_end_mask &= !through_record_end;
            if record_end_mask == 0 {
                break;
            }
        }
        field_count += field_end_mask.count_ones() as usize;
    }
    let incomplete_record = build_records(
        &padded_block[..length],
        record_count,
        quoted_line_breaks != 0,
        offsets,
    );
    offsets.byte_count = incomplete_record.start as usize;
    offsets.line_count = incomplete_record.line_offset.into();
    offsets.incomplete_field_count = field_count - incomplete_record.first_field as usize;
    offsets.has_doubled_quotes = doubled_quotes != 0;
    let has_comment_line = |comment_prefix| {
        offsets
            .records
            .iter()
            .chain([&incomplete_record])
            .any(|record| padded_block[record.start as usize] == comment_prefix)
    };
    misplaced_quotes == 0
        && (quoted_line_breaks == 0 || options.multi_line != Some(false))
        && !options.comment.is_some_and(has_comment_line)
}

/// Appends the first `record_count` records to `offsets.records`, and returns the start of the next record.
#[inline(always)]
fn build_records(
    block: &[u8],
    mut record_count: usize,
    has_quoted_line_breaks: bool,
    offsets: &mut FieldOffsets,
) -> Record {
    let FieldOffsets {
        field_ends,
        record_ends,
        records,
        ..
    } = offsets;
    // A carriage return at the end of the block can be followed by a line feed in the next block.
    if record_count > 0
        && block[field_ends[record_ends[record_count - 1] as usize - 1] as usize..] == *b"\r"
    {
        record_count -= 1;
    }
    let mut start = 0;
    let mut first_field = 0;
    let mut line_offset = 0;
    let mut is_uniform = true;
    let column_count = if record_count > 0 { record_ends[0] } else { 0 };
    records.extend(record_ends[..record_count].iter().map(|&end_field| {
        let end = field_ends[end_field as usize - 1];
        let record = Record {
            start,
            first_field,
            field_count: end_field - first_field,
            line_offset,
            raw_range: start..end,
        };
        is_uniform &= record.field_count == column_count;
        line_offset += 1 + if has_quoted_line_breaks {
            count_lines(&block[start as usize..end as usize]) as u32
        } else {
            0
        };
        start = end + 1 + u32::from(block[end as usize..].starts_with(b"\r\n"));
        first_field = end_field;
        record
    }));
    offsets.is_uniform = is_uniform && record_count > 0;
    if offsets.is_uniform && offsets.quoted_fields.len() < MAX_TRACKED_QUOTED_FIELDS {
        offsets.quoted_columns.resize(column_count as usize, false);
        for field in &offsets.quoted_fields {
            offsets.quoted_columns[(field % column_count) as usize] = true;
        }
    }
    Record {
        start,
        first_field,
        field_count: 0,
        line_offset,
        raw_range: 0..0,
    }
}

/// For each byte value, the indices of its set bits.
pub(super) static SET_BIT_INDICES: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut byte = 0_usize;
    while byte < 256 {
        let mut bits = byte;
        let mut count = 0;
        while bits != 0 {
            table[byte][count] = bits.trailing_zeros() as u8;
            bits &= bits - 1;
            count += 1;
        }
        byte += 1;
    }
    table
};

static SET_BIT_INDICES_U32: [[u32; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut index = 0;
    while index < 256 * 8 {
        table[index / 8][index % 8] = SET_BIT_INDICES[index / 8][index % 8] as u32;
        index += 1;
    }
    table
};

/// Writes `base_offset + i` for each set bit `i` of `mask`. To avoid branches, it also overwrites later entries.
#[inline(always)]
fn write_bit_offsets(mask: u64, base_offset: u32, output: &mut [u32; MAX_ENTRIES_PER_CHUNK]) {
    if mask.count_ones() <= 2 {
        output[0] = base_offset + mask.trailing_zeros();
        output[1] = base_offset + (mask & mask.wrapping_sub(1)).trailing_zeros();
        return;
    }
    let mut count = 0;
    for (byte_index, byte) in mask.to_le_bytes().into_iter().enumerate() {
        for (slot, bit_index) in output[count..count + 8]
            .iter_mut()
            .zip(SET_BIT_INDICES_U32[usize::from(byte)])
        {
            *slot = bit_index + base_offset + 8 * byte_index as u32;
        }
        count += byte.count_ones() as usize;
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Debug;

    use super::*;
    use crate::csv::scalar_tokenizer;
    use crate::input::PADDING_BYTES;
    use crate::{Format, ReadOptions};

    fn summarize_offsets(
        offsets: &FieldOffsets,
        padded_block: &[u8],
        dialect: &Dialect,
    ) -> impl PartialEq + Debug {
        let records = offsets.records.iter().enumerate().map(|(index, record)| {
            (
                record.line_offset,
                record.raw_range.clone(),
                offsets.decode_record(padded_block, index, dialect),
            )
        });
        (
            records.collect::<Vec<_>>(),
            offsets.byte_count,
            offsets.line_count,
        )
    }

    #[test]
    fn simd_portable_and_scalar_tokenizers_match() {
        let options = ReadOptions::new(Format::Csv);
        let dialect = Dialect {
            separator: ",".into(),
            options: &options,
        };
        let mut rng = fastrand::Rng::with_seed(1);
        let mut accepted_count = 0;
        let tokens = [
            "a",
            "é",
            "0123456789",
            ",",
            ",",
            "\n",
            "\r\n",
            "\r",
            ",\"\",",
            ",\"x,\n\"\"y\",",
            "\n\"q\"\r\n",
        ];
        for _ in 0..3000 {
            let mut input: String = (0..rng.usize(..90))
                .map(|_| tokens[rng.usize(..tokens.len())])
                .collect();
            if rng.u8(..5) == 0 {
                input.insert(input.floor_char_boundary(rng.usize(..=input.len())), '"');
            }
            let block = [input.as_bytes(), &[0; PADDING_BYTES]].concat();
            let mut simd = FieldOffsets::default();
            let mut portable = FieldOffsets::default();
            let mut scalar = FieldOffsets::default();
            let is_accepted = tokenize_block(&block, input.len(), &dialect, &mut simd);
            let is_accepted_by_portable = tokenize_with(
                &block,
                input.len(),
                &dialect,
                &mut portable,
                find_bytes_portable,
            );
            assert_eq!(is_accepted, is_accepted_by_portable, "{input:?}");
            if is_accepted {
                accepted_count += 1;
                scalar_tokenizer::tokenize_block(
                    input.as_bytes(),
                    false,
                    usize::MAX,
                    &dialect,
                    &mut scalar,
                );
                let expected = summarize_offsets(&scalar, &block, &dialect);
                assert_eq!(
                    summarize_offsets(&simd, &block, &dialect),
                    expected,
                    "{input:?}"
                );
                assert_eq!(
                    summarize_offsets(&portable, &block, &dialect),
                    expected,
                    "{input:?}"
                );
            }
        }
        assert!(accepted_count > 2000);
    }
}
