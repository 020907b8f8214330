//! SWAR parsers for integers, decimals and doubles.

use super::{
    ASCII_ZEROS, POWERS_OF_TEN, PaddedSlice, Window, find_non_digits, load_word, parse_word_digits,
};

/// Parses `length` ASCII digits, from 1 to 19, at `offset`.
#[inline(always)]
fn parse_digits(window: &Window, offset: usize, length: usize) -> Option<u64> {
    let (high, middle) = match length {
        1..=8 => return parse_word_digits(load_word(window, offset), length),
        9..=16 => (parse_word_digits(load_word(window, offset), length - 8)?, 0),
        17..=19 => (
            parse_word_digits(load_word(window, offset), length - 16)? * POWERS_OF_TEN[8],
            parse_word_digits(load_word(window, offset + length - 16), 8)?,
        ),
        _ => return None,
    };
    Some(
        (high + middle) * POWERS_OF_TEN[8]
            + parse_word_digits(load_word(window, offset + length - 8), 8)?,
    )
}

/// Parses an integer with an optional minus sign and no leading zeros.
#[inline(always)]
pub fn parse_integer(input: PaddedSlice) -> Option<i64> {
    let window = input.get_window()?;
    let is_negative = window[0] == b'-';
    let start = usize::from(is_negative);
    let length = input.length.wrapping_sub(start);
    let magnitude = i64::try_from(parse_digits(window, start, length)?).ok()?;
    let has_leading_zero = (window[start] == b'0') & (length > 1);
    (!has_leading_zero).then_some(if is_negative { -magnitude } else { magnitude })
}

/// Returns whether `input` is negative, its unscaled magnitude and its scale: `(true, 1250, 2)` for `-12.50`.
#[inline(always)]
fn parse_fixed_point(input: PaddedSlice) -> Option<(bool, u64, usize)> {
    let window = input.get_window()?;
    let is_negative = window[0] == b'-';
    let start = usize::from(is_negative);
    let length = input.length.wrapping_sub(start);
    let first_word = load_word(window, start);
    let mut integer_digits =
        find_non_digits(first_word ^ ASCII_ZEROS).trailing_zeros() as usize / 8;
    if integer_digits == 8 {
        integer_digits += find_non_digits(load_word(window, start + 8) ^ ASCII_ZEROS)
            .trailing_zeros() as usize
            / 8;
    }
    let integer_digits = integer_digits.min(length);
    // The presence of a period can vary between rows, so it is handled without a branch.
    let digit_count = length - usize::from(integer_digits < length);
    let has_valid_suffix = (integer_digits == length)
        | ((window[(start + integer_digits) & 31] == b'.') & (digit_count > integer_digits));
    if (integer_digits == 0)
        | !has_valid_suffix
        | ((first_word as u8 == b'0') & (integer_digits > 1))
    {
        return None;
    }
    // Remove the period by taking the later bytes from the word at the next offset.
    let integer_mask = !u64::MAX.unbounded_shl(8 * integer_digits as u32);
    let leading_digits =
        (first_word & integer_mask) | (load_word(window, start + 1) & !integer_mask);
    let scale = digit_count - integer_digits;
    let unscaled = match digit_count {
        ..=8 => parse_word_digits(leading_digits, digit_count)?,
        20.. => return None,
        _ if integer_digits <= 8 => {
            parse_word_digits(leading_digits, 8)? * POWERS_OF_TEN[digit_count - 8]
                + parse_digits(window, start + 8 + length - digit_count, digit_count - 8)?
        }
        _ if scale == 0 => parse_digits(window, start, integer_digits)?,
        _ => {
            parse_digits(window, start, integer_digits)? * POWERS_OF_TEN[scale]
                + parse_digits(window, start + integer_digits + 1, scale)?
        }
    };
    Some((is_negative, unscaled, scale))
}

/// Returns the digit counts before and after the decimal point of a number with at most nine significant digits.
#[inline(always)]
pub fn count_short_number_digits(input: PaddedSlice) -> Option<(u8, u8)> {
    let (_, unscaled, scale) = parse_fixed_point(input)?;
    if unscaled >= POWERS_OF_TEN[9] {
        return None;
    }
    let digit_count = unscaled.checked_ilog10().map_or(0, |log| log as usize + 1);
    Some((digit_count.saturating_sub(scale) as u8, scale as u8))
}

/// Parses a number that round-trips as a double, or any finite number if `allow_rounding` is set.
#[inline(always)]
pub fn parse_double(input: PaddedSlice, allow_rounding: bool) -> Option<f64> {
    let (is_negative, magnitude) = match parse_fixed_point(input) {
        // Both operands are exact doubles, so their quotient is correctly rounded.
        Some((is_negative, unscaled, scale))
            if unscaled < POWERS_OF_TEN[15]
                && (input.length <= 15 || !allow_rounding || unscaled == 0) =>
        {
            (
                is_negative,
                unscaled as i64 as f64 / POWERS_OF_TEN[scale] as i64 as f64,
            )
        }
        Some((is_negative, unscaled, scale))
            if let Some(magnitude) = convert_long_decimal(unscaled, scale, allow_rounding) =>
        {
            (is_negative, magnitude)
        }
        _ => {
            return if allow_rounding {
                parse_rounded_float(input)
            } else {
                parse_shortest_double(input)
            };
        }
    };
    Some(f64::from_bits(
        magnitude.to_bits() | u64::from(is_negative) << 63,
    ))
}

/// Converts `unscaled` / 10^`scale` to a double, where `unscaled` can exceed a double's precision.
#[inline(always)]
pub(in crate::text) fn convert_long_decimal(
    unscaled: u64,
    scale: usize,
    allow_rounding: bool,
) -> Option<f64> {
    round_quotient(unscaled, scale).filter(
        #[inline(always)]
        |&value| allow_rounding || is_shortest_representation(value, unscaled, scale),
    )
}

/// For each power of ten, the leading 64 bits of its reciprocal and the exponent of two that scales them.
const RECIPROCALS: [(u64, u32); 19] = {
    let mut reciprocals = [(0, 0); 19];
    let mut scale = 0;
    while scale < 19 {
        let shift = 127 - (POWERS_OF_TEN[scale] - 1).leading_zeros();
        reciprocals[scale] = (
            ((1_u128 << shift) / POWERS_OF_TEN[scale] as u128) as u64,
            shift,
        );
        scale += 1;
    }
    reciprocals
};

/// Returns the nearest double to `unscaled` / 10^`scale`, if a lower and an upper bound round to the same one.
#[inline(always)]
fn round_quotient(unscaled: u64, scale: usize) -> Option<f64> {
    let (reciprocal, shift) = RECIPROCALS[scale];
    let leading_zeros = unscaled.leading_zeros();
    let lower_bound =
        ((u128::from(unscaled << leading_zeros) * u128::from(reciprocal)) >> 65) as i64;
    let power_of_two = f64::from_bits(u64::from(1023 + 65 - shift - leading_zeros) << 52);
    (lower_bound as f64 == lower_bound.saturating_add(2) as f64)
        .then_some(lower_bound as f64 * power_of_two)
}

/// Returns `true` if `unscaled` / 10^`scale` is the shortest decimal that rounds to `value`, and the nearest
/// of its length.
#[inline(always)]
fn is_shortest_representation(value: f64, unscaled: u64, scale: usize) -> bool {
    let mantissa = value.to_bits() & ((1 << 52) - 1) | 1 << 52;
    let Some(shift) = 1075_u64.checked_sub(value.to_bits() >> 52) else {
        return false;
    };
    // After scaling by 2^shift × 10^scale, the units in the last place of both numbers are integers.
    let decimal_ulp = 1_i128 << shift;
    let double_ulp = i128::from(POWERS_OF_TEN[scale]);
    let last_digit = i128::from(unscaled % 10);
    let error = i128::from(mantissa) * double_ulp - (i128::from(unscaled) << shift);
    (2 * error.abs() < decimal_ulp)
        & (2 * (last_digit * decimal_ulp + error) > double_ulp)
        & (2 * ((10 - last_digit) * decimal_ulp - error) > double_ulp)
}

/// Parses any finite number, with rounding. Valid only for a column with a declared type.
#[inline(never)]
pub fn parse_rounded_float<T: fast_float2::FastFloat + Into<f64>>(input: PaddedSlice) -> Option<T> {
    fast_float2::parse(input.as_bytes())
        .ok()
        .filter(|&value: &T| value.into().is_finite())
}

/// Parses a number that is exactly the shortest representation of a double, with a period and no exponent.
#[inline(never)]
fn parse_shortest_double(input: PaddedSlice) -> Option<f64> {
    parse_rounded_float(input).filter(|&value| {
        !input.as_bytes().contains(&b'e')
            && ryu::Buffer::new().format_finite(value).as_bytes() == input.as_bytes()
    })
}

/// Parses a number with at most `scale` fractional digits, and returns it multiplied by 10^`scale`.
#[inline(always)]
pub fn parse_decimal(input: PaddedSlice, scale: u8) -> Option<i128> {
    let (is_negative, unscaled, input_scale) = parse_fixed_point(input)?;
    let factor = *POWERS_OF_TEN.get(usize::from(scale).wrapping_sub(input_scale))?;
    let magnitude = i128::from(unscaled.checked_mul(factor)?);
    Some(if is_negative { -magnitude } else { magnitude })
}
