//! Parses a chunk's numbers four at a time with AVX2. Each is loaded right-aligned into 64-bit words.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_mut};

use super::numbers::ParsedNumbers;
use crate::builder::{CHUNK_ROWS, FieldChunk};

/// The number of groups of four rows in a chunk.
const GROUP_COUNT: usize = CHUNK_ROWS / 4;

#[target_feature(enable = "avx2")]
pub(super) fn parse_numbers<const ALLOW_PERIOD: bool>(chunk: &FieldChunk) -> ParsedNumbers {
    match chunk.lengths[..chunk.row_count]
        .iter()
        .fold(0, |max_length, &length| max_length.max(length))
    {
        ..=8 => parse_words::<1, ALLOW_PERIOD>(chunk),
        9..=16 => parse_words::<2, ALLOW_PERIOD>(chunk),
        _ => parse_words::<3, ALLOW_PERIOD>(chunk),
    }
}

/// Parses the rows that are at most `WORD_COUNT` words long.
#[target_feature(enable = "avx2")]
#[inline]
fn parse_words<const WORD_COUNT: usize, const ALLOW_PERIOD: bool>(
    chunk: &FieldChunk,
) -> ParsedNumbers {
    // A row that is too close to either end of the buffer keeps these zero bytes, which are rejected as non-digits.
    let mut prefixes = [0_u32; CHUNK_ROWS];
    let mut words = [[0_u64; CHUNK_ROWS]; WORD_COUNT];
    for row in 0..CHUNK_ROWS {
        let start = chunk.starts[row] as usize;
        let suffix_start = chunk.starts[row]
            .wrapping_add(chunk.lengths[row])
            .wrapping_sub(8 * WORD_COUNT as u32) as usize;
        if let (Some(prefix), Some(suffix)) = (
            chunk.buffer.get(start..start + 4),
            chunk
                .buffer
                .get(suffix_start..suffix_start + 8 * WORD_COUNT),
        ) {
            prefixes[row] = u32::from_le_bytes(prefix.try_into().expect("the slice has 4 bytes"));
            for (word, bytes) in words.iter_mut().rev().zip(suffix.as_chunks().0) {
                word[row] = u64::from_le_bytes(*bytes);
            }
        }
    }
    let mut numbers = ParsedNumbers {
        magnitudes: [0; _],
        scales: [0; _],
        signs: [0; _],
        parsed_mask: 0,
    };
    let widen_group = |lanes: &[u32; CHUNK_ROWS], group: usize| {
        _mm256_cvtepu32_epi64(cast(lanes.as_chunks::<4>().0[group]))
    };
    for group in 0..GROUP_COUNT {
        let mut group_words = [_mm256_setzero_si256(); WORD_COUNT];
        for (group_word, word) in group_words.iter_mut().zip(&words) {
            *group_word = cast(word.as_chunks::<4>().0[group]);
        }
        let [magnitudes, scales, signs, is_parsed] = parse_group::<WORD_COUNT, ALLOW_PERIOD>(
            widen_group(&prefixes, group),
            widen_group(&chunk.lengths, group),
            group_words,
        );
        for (lanes, vector) in [
            (&mut numbers.magnitudes, magnitudes),
            (&mut numbers.scales, scales),
            (&mut numbers.signs, signs),
        ] {
            cast_mut::<_, [[u64; 4]; GROUP_COUNT]>(lanes)[group] = cast(vector);
        }
        numbers.parsed_mask |= (_mm256_movemask_pd(cast(is_parsed)) as u64) << (4 * group);
    }
    numbers.parsed_mask &= chunk.valid_mask;
    numbers
}

/// Parses four numbers, and returns their magnitudes, scales, signs and validity.
///
/// `prefix` has the first four bytes of each number, and `words[0]` has the last eight.
#[target_feature(enable = "avx2")]
#[inline]
fn parse_group<const WORD_COUNT: usize, const ALLOW_PERIOD: bool>(
    prefix: __m256i,
    length: __m256i,
    mut words: [__m256i; WORD_COUNT],
) -> [__m256i; 4] {
    let splat = |value: i64| _mm256_set1_epi64x(value);
    let splat_byte = |value: u8| _mm256_set1_epi8(value as i8);
    let and = |left, right| _mm256_and_si256(left, right);
    let or = |left, right| _mm256_or_si256(left, right);
    let is_equal = |left, right| _mm256_cmpeq_epi64(left, right);
    let is_greater = |left, right| _mm256_cmpgt_epi64(left, right);

    // A comparison yields -1 for true, so adding `signs` excludes the minus sign from the length.
    let signs = is_equal(and(prefix, splat(0xff)), splat(b'-'.into()));
    let prefix = _mm256_srlv_epi64(prefix, and(signs, splat(8)));
    let length = _mm256_add_epi64(length, signs);
    let has_leading_zero = and(
        is_equal(and(prefix, splat(0xf0ff)), splat(0x3030)),
        is_greater(length, splat(1)),
    );
    for (index, word) in words.iter_mut().enumerate() {
        let padding_bits = _mm256_subs_epu16(
            splat(64 * (index as i64 + 1)),
            _mm256_slli_epi64::<3>(length),
        );
        *word = and(
            _mm256_xor_si256(*word, splat_byte(b'0')),
            _mm256_sllv_epi64(splat(-1), padding_bits),
        );
    }
    let mut is_rejected = or(
        has_leading_zero,
        is_greater(length, splat(8 * WORD_COUNT as i64)),
    );
    let mut digit_count = length;
    let mut scales = splat(0);
    if ALLOW_PERIOD {
        // Remove the period by shifting the bytes before it by one position. Subtracting a byte mask counts it.
        let mut seen_periods = splat(0);
        let mut period_count = splat(0);
        let mut shifted_count = splat(0);
        for index in 0..WORD_COUNT {
            let period_mask = _mm256_cmpeq_epi8(words[index], splat_byte(b'.' ^ b'0'));
            seen_periods = or(seen_periods, period_mask);
            let shift_mask = _mm256_andnot_si256(
                is_equal(seen_periods, splat(0)),
                or(_mm256_add_epi64(period_mask, splat(-1)), period_mask),
            );
            let carry = if index + 1 < WORD_COUNT {
                _mm256_srli_epi64::<56>(words[index + 1])
            } else {
                splat(0)
            };
            words[index] = _mm256_blendv_epi8(
                words[index],
                or(_mm256_slli_epi64::<8>(words[index]), carry),
                shift_mask,
            );
            period_count = _mm256_sub_epi8(period_count, period_mask);
            shifted_count = _mm256_sub_epi8(shifted_count, shift_mask);
        }
        let period_count = _mm256_sad_epu8(period_count, splat(0));
        let shifted_count = _mm256_sad_epu8(shifted_count, splat(0));
        let has_period = is_equal(period_count, splat(1));
        scales = and(
            has_period,
            _mm256_sub_epi64(splat(8 * WORD_COUNT as i64), shifted_count),
        );
        digit_count = _mm256_add_epi64(length, has_period);
        is_rejected = or(
            is_rejected,
            or(
                is_greater(period_count, splat(1)),
                and(has_period, is_equal(scales, splat(0))),
            ),
        );
    }
    let mut non_digits = splat(0);
    let mut magnitudes = splat(0);
    for (index, word) in words.into_iter().enumerate() {
        non_digits = or(non_digits, _mm256_subs_epu8(word, splat_byte(9)));
        let pairs = _mm256_maddubs_epi16(word, _mm256_set1_epi16(1 << 8 | 10));
        let quads = _mm256_madd_epi16(pairs, _mm256_set1_epi32(1 << 16 | 100));
        let word_value = _mm256_add_epi64(
            _mm256_mul_epu32(quads, splat(10_000)),
            _mm256_srli_epi64::<32>(quads),
        );
        // The multiplication takes 32-bit factors, so 10^16 is applied as 5^8 × 5^8 × 2^16.
        let multiply = |value, factor| _mm256_mul_epu32(value, splat(factor));
        magnitudes = _mm256_add_epi64(
            magnitudes,
            match index {
                0 => word_value,
                1 => multiply(word_value, 100_000_000),
                _ => _mm256_slli_epi64::<16>(multiply(multiply(word_value, 390_625), 390_625)),
            },
        );
    }
    let has_valid_digits = and(
        is_equal(non_digits, splat(0)),
        and(
            is_greater(digit_count, scales),
            is_greater(splat(19), digit_count),
        ),
    );
    [
        magnitudes,
        scales,
        signs,
        _mm256_andnot_si256(is_rejected, has_valid_digits),
    ]
}
