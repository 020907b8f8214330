//! SIMD parsers for integers, decimals and doubles.

use super::{Lanes, MIN_VALID_ROWS, fill_lanes};
use crate::builder::FieldChunk;
use crate::simd::{SetBits, run_vectorized};
use crate::text::swar::{self, POWERS_OF_TEN};

/// A chunk of numbers with up to 18 digits. `-12.50` has magnitude 1250 and scale 2.
pub(super) struct ParsedNumbers {
    pub magnitudes: Lanes<u64>,
    pub scales: Lanes<u64>,
    /// `u64::MAX` for a negative number, and otherwise 0.
    pub signs: Lanes<u64>,
    pub parsed_mask: u64,
}

/// Parses `chunk` and returns the mask that `convert` returns, or 0 if SIMD is unavailable or would be slower.
#[inline(always)]
fn parse_and_convert<const ALLOW_PERIOD: bool>(
    chunk: &FieldChunk,
    convert: impl FnOnce(&ParsedNumbers) -> u64,
) -> u64 {
    #[cfg(target_arch = "x86_64")]
    if chunk.valid_mask.count_ones() >= MIN_VALID_ROWS && crate::simd::has_avx2() {
        // SAFETY: `has_avx2` detected AVX2, the only feature that `parse_numbers` requires.
        let numbers = unsafe { super::avx2::parse_numbers::<ALLOW_PERIOD>(chunk) };
        return run_vectorized(
            #[inline(always)]
            || convert(&numbers),
        );
    }
    0
}

/// Parses `chunk`, converts each row into its slot, and returns the mask of the rows for which both succeed.
#[inline(always)]
fn parse_and_convert_rows<const ALLOW_PERIOD: bool, T>(
    chunk: &FieldChunk,
    slots: &mut Lanes<T>,
    convert: impl Fn(&ParsedNumbers, usize) -> (T, bool),
) -> u64 {
    parse_and_convert::<ALLOW_PERIOD>(
        chunk,
        #[inline(always)]
        |numbers| {
            numbers.parsed_mask
                & fill_lanes(
                    slots,
                    #[inline(always)]
                    |row| convert(numbers, row),
                )
        },
    )
}

impl ParsedNumbers {
    #[inline(always)]
    fn get_signed_value(&self, row: usize) -> i64 {
        (self.magnitudes[row] ^ self.signs[row]).wrapping_sub(self.signs[row]) as i64
    }
}

/// Parses integers of up to 18 digits.
pub fn parse_longs(chunk: &FieldChunk, slots: &mut Lanes<i64>) -> u64 {
    parse_and_convert_rows::<false, _>(
        chunk,
        slots,
        #[inline(always)]
        |numbers, row| (numbers.get_signed_value(row), true),
    )
}

/// Parses integers whose magnitude is at most `max_magnitude`.
pub fn parse_ints(chunk: &FieldChunk, slots: &mut Lanes<i32>, max_magnitude: i32) -> u64 {
    parse_and_convert_rows::<false, _>(
        chunk,
        slots,
        #[inline(always)]
        |numbers, row| {
            (
                numbers.get_signed_value(row) as i32,
                numbers.magnitudes[row] as i64 <= max_magnitude.into(),
            )
        },
    )
}

/// Parses numbers into unscaled values of DECIMAL(`precision`, `scale`).
pub fn parse_decimals(
    chunk: &FieldChunk,
    slots: &mut Lanes<i128>,
    precision: u8,
    scale: u8,
) -> u64 {
    // For each input scale, the factor that rescales to `scale` and the exclusive limit of the magnitude.
    let mut rescalings = [(0, 0); 32];
    for (input_scale, rescaling) in rescalings
        .iter_mut()
        .enumerate()
        .take(usize::from(scale) + 1)
    {
        let appended_zeros = usize::from(scale) - input_scale;
        if let Some(max_digits) = usize::from(precision.min(18)).checked_sub(appended_zeros) {
            *rescaling = (
                POWERS_OF_TEN[appended_zeros] as i64,
                POWERS_OF_TEN[max_digits],
            );
        }
    }
    parse_and_convert_rows::<true, _>(
        chunk,
        slots,
        #[inline(always)]
        |numbers, row| {
            let (factor, limit) = rescalings[numbers.scales[row] as usize % 32];
            (
                numbers.get_signed_value(row).wrapping_mul(factor).into(),
                numbers.magnitudes[row] < limit,
            )
        },
    )
}

/// Parses numbers that round-trip as doubles, or any numbers if `allow_rounding` is set.
pub fn parse_doubles(chunk: &FieldChunk, slots: &mut Lanes<f64>, allow_rounding: bool) -> u64 {
    parse_and_convert::<true>(
        chunk,
        #[inline(always)]
        |numbers| {
            let apply_sign =
                |value: f64, row: usize| f64::from_bits(value.to_bits() | numbers.signs[row] << 63);
            let short_mask = fill_lanes(
                slots,
                #[inline(always)]
                |row| {
                    // Unlike a cast and a table lookup, these operations vectorize. Only the division rounds.
                    const TWO_POW_52: f64 = (1_u64 << 52) as f64;
                    let magnitude =
                        f64::from_bits(numbers.magnitudes[row] | TWO_POW_52.to_bits()) - TWO_POW_52;
                    let get_factor = |bit: u64, power: f64| {
                        if numbers.scales[row] & bit == 0 {
                            1.0
                        } else {
                            power
                        }
                    };
                    let divisor = (get_factor(1, 1e1) * get_factor(2, 1e2))
                        * (get_factor(4, 1e4) * get_factor(8, 1e8))
                        * get_factor(16, 1e16);
                    (
                        apply_sign(magnitude / divisor, row),
                        (numbers.magnitudes[row] as i64) < POWERS_OF_TEN[15] as i64,
                    )
                },
            );
            let mut parsed_mask = numbers.parsed_mask;
            for row in SetBits(parsed_mask & !short_mask) {
                match swar::convert_long_decimal(
                    numbers.magnitudes[row],
                    numbers.scales[row] as usize,
                    allow_rounding,
                ) {
                    Some(value) => slots[row] = apply_sign(value, row),
                    None => parsed_mask &= !(1 << row),
                }
            }
            parsed_mask
        },
    )
}
