//! Decimal result types, rounding, parsing and formatting.
//!
//! A decimal is represented by its unscaled value: 1.50 at scale 2 is 150.

use arrow::datatypes::{MAX_DECIMAL128_FOR_EACH_PRECISION, i256};
use silt_types::{Error, ErrorClass, SqlType};

const MAX_PRECISION: i32 = 38;
/// The scale that Spark preserves when a result's precision exceeds `MAX_PRECISION`.
const MIN_ADJUSTED_SCALE: i32 = 6;
/// The largest power of ten that an `i256` can represent.
const MAX_WIDE_EXPONENT: i32 = 76;
/// The number of significant digits that parsing keeps.
const MAX_PARSED_DIGITS: usize = 70;

/// The rounding modes of `java.math.RoundingMode` that Spark uses.
#[derive(Clone, Copy, PartialEq)]
pub enum RoundingMode {
    /// To the nearest value, with ties away from zero.
    HalfUp,
    /// To the nearest value, with ties to the even digit.
    HalfEven,
    /// Toward negative infinity.
    Floor,
    /// Toward positive infinity.
    Ceiling,
    /// Toward zero.
    Down,
}

/// A 256-bit intermediate result, equal to `unscaled * 10^-scale`.
#[derive(Clone, Copy)]
pub struct WideDecimal {
    /// The value without its decimal point.
    pub unscaled: i256,
    /// The number of fractional digits. It can be negative.
    pub scale: i32,
}

impl WideDecimal {
    /// Parses a number in plain or scientific notation, truncated to `MAX_PARSED_DIGITS` digits.
    pub fn parse(input: &str) -> Option<Self> {
        let unsigned = input.strip_prefix(['-', '+']).unwrap_or(input);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (integer_part, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = integer_part.bytes().chain(fraction.bytes());
        if digits.clone().next().is_none() || !digits.clone().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let mut significant_digits = digits.skip_while(|&byte| byte == b'0');
        let mut magnitude = i256::ZERO;
        for digit in significant_digits.by_ref().take(MAX_PARSED_DIGITS) {
            magnitude = magnitude * i256::from_i128(10) + i256::from_i128((digit - b'0').into());
        }
        let scale =
            i32::try_from(fraction.len() as i64 - significant_digits.count() as i64).ok()?;
        Some(Self {
            unscaled: if input.starts_with('-') {
                -magnitude
            } else {
                magnitude
            },
            scale: scale.saturating_sub(exponent.parse().ok()?),
        })
    }

    /// Returns the shortest decimal that round-trips to `value`, as Java's `BigDecimal.valueOf` does.
    pub fn from_f64(value: f64) -> Option<Self> {
        Self::parse(&format!("{value:e}"))
    }

    /// Returns the unscaled value at `target_scale`, or `None` if it overflows an `i128`.
    pub fn to_scale(self, target_scale: i32, rounding: RoundingMode) -> Option<i128> {
        rescale_wide(
            self.unscaled,
            target_scale.saturating_sub(self.scale),
            rounding,
        )?
        .to_i128()
    }
}

/// Returns the precision and scale of the decimal type that Spark converts the numeric type `ty` to.
pub fn get_precision_and_scale(ty: &SqlType) -> (i32, i32) {
    match *ty {
        SqlType::Decimal { precision, scale } => (precision.into(), scale.into()),
        SqlType::Byte => (3, 0),
        SqlType::Short => (5, 0),
        SqlType::Int => (10, 0),
        SqlType::Float => (14, 7),
        SqlType::Double => (30, 15),
        _ => (20, 0),
    }
}

/// Returns the scale of the decimal type that Spark converts the numeric type `ty` to.
pub fn get_scale(ty: &SqlType) -> i32 {
    get_precision_and_scale(ty).1
}

/// Creates a decimal type with `precision` and `scale` clamped to their valid ranges.
pub fn create_bounded_type(precision: i32, scale: i32) -> SqlType {
    SqlType::Decimal {
        precision: precision.clamp(1, MAX_PRECISION) as u8,
        scale: scale.clamp(0, MAX_PRECISION) as u8,
    }
}

/// Creates an arithmetic result type. If `precision` exceeds 38, the scale is reduced by the
/// excess, but not below `MIN_ADJUSTED_SCALE`.
pub fn create_adjusted_type(precision: i32, scale: i32) -> SqlType {
    let excess_digits = (precision - MAX_PRECISION).max(0);
    create_bounded_type(
        precision,
        (scale - excess_digits).max(scale.min(MIN_ADJUSTED_SCALE)),
    )
}

/// Returns the decimal type that represents both types. Above 38 digits the scale is reduced.
pub fn find_wider_type(left: &SqlType, right: &SqlType) -> SqlType {
    let (left_precision, left_scale) = get_precision_and_scale(left);
    let (right_precision, right_scale) = get_precision_and_scale(right);
    let integer_digits = (left_precision - left_scale).max(right_precision - right_scale);
    let scale = left_scale.max(right_scale);
    create_bounded_type(
        integer_digits + scale,
        scale.min(MAX_PRECISION - integer_digits),
    )
}

/// Returns `true` if `unscaled` does not exceed the precision of `ty`.
#[inline]
pub fn is_in_range(unscaled: i128, ty: &SqlType) -> bool {
    unscaled.unsigned_abs()
        <= MAX_DECIMAL128_FOR_EACH_PRECISION[get_precision_and_scale(ty).0 as usize] as u128
}

/// Creates the error for a `value` that exceeds the precision of `ty`.
pub fn create_out_of_range_error(value: &str, ty: &SqlType) -> Error {
    Error::new(
        ErrorClass::NumericOutOfRange,
        format!("{value:.120} is out of range for {ty}"),
    )
    .with_hint("use a DECIMAL with a higher precision, or `try_cast` to get NULL")
}

fn compute_power_of_ten(exponent: i32) -> Option<i256> {
    match exponent {
        0..=MAX_PRECISION => Some(i256::from_i128(10_i128.pow(exponent as u32))),
        _ => i256::from_i128(10).checked_pow(exponent.try_into().ok()?),
    }
}

/// Returns the rounded quotient, or `None` if `divisor` is zero.
pub fn divide_with_rounding(dividend: i256, divisor: i256, rounding: RoundingMode) -> Option<i256> {
    let (quotient, remainder) = match (dividend.to_i128(), divisor.to_i128()) {
        (Some(dividend), Some(divisor)) => (
            i256::from_i128(dividend.checked_div(divisor)?),
            i256::from_i128(dividend.checked_rem(divisor)?),
        ),
        _ => (
            dividend.checked_div(divisor)?,
            dividend.checked_rem(divisor)?,
        ),
    };
    let is_negative = dividend.is_negative() != divisor.is_negative();
    let remainder_to_half = remainder
        .wrapping_abs()
        .cmp(&(divisor.wrapping_abs() - remainder.wrapping_abs()));
    let rounds_away_from_zero = match rounding {
        _ if remainder == i256::ZERO => false,
        RoundingMode::HalfUp => remainder_to_half.is_ge(),
        RoundingMode::HalfEven => {
            remainder_to_half.is_gt() || (remainder_to_half.is_eq() && quotient.as_i128() & 1 == 1)
        }
        RoundingMode::Floor => is_negative,
        RoundingMode::Ceiling => !is_negative,
        RoundingMode::Down => false,
    };
    let sign = if is_negative { -1 } else { 1 };
    Some(quotient + i256::from_i128(i128::from(rounds_away_from_zero) * sign))
}

/// Multiplies `unscaled` by `10^scale_delta`, rounding if `scale_delta` is negative. Returns `None`
/// on overflow.
pub fn rescale_wide(unscaled: i256, scale_delta: i32, rounding: RoundingMode) -> Option<i256> {
    if unscaled == i256::ZERO || scale_delta == 0 {
        return Some(unscaled);
    }
    if scale_delta > 0 {
        return unscaled.checked_mul(compute_power_of_ten(scale_delta)?);
    }
    let divisor = compute_power_of_ten(scale_delta.saturating_neg().min(MAX_WIDE_EXPONENT))?;
    divide_with_rounding(unscaled, divisor, rounding)
}

/// The 128-bit form of [`rescale_wide`].
pub fn rescale(unscaled: i128, scale_delta: i32, rounding: RoundingMode) -> Option<i128> {
    rescale_wide(i256::from_i128(unscaled), scale_delta, rounding)?.to_i128()
}

/// Converts a decimal to the nearest double.
pub fn to_f64(unscaled: i128, scale: i32) -> f64 {
    // In this range both operands are exact as doubles, so the quotient is correctly rounded.
    if unscaled.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        return unscaled as f64 / 10_i128.pow(scale as u32) as f64;
    }
    format!("{unscaled}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// Parses a decimal literal. Returns its unscaled value and the narrowest type that represents it.
pub fn parse_literal(input: &str) -> Option<(i128, SqlType)> {
    let parsed = WideDecimal::parse(input)?;
    let scale = parsed.scale.max(0);
    let unscaled = parsed.to_scale(scale, RoundingMode::Down)?;
    let precision = count_digits(unscaled).max(scale);
    if precision > MAX_PRECISION {
        return None;
    }
    Some((unscaled, create_bounded_type(precision, scale)))
}

/// Returns the number of decimal digits in `unscaled`, which is 1 for zero.
pub fn count_digits(unscaled: i128) -> i32 {
    unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1
}

/// Formats a decimal in plain notation with `scale` fractional digits.
pub fn format_decimal(unscaled: i128, scale: i32) -> String {
    let scale = scale.max(0) as usize;
    let sign = if unscaled < 0 { "-" } else { "" };
    let mut output = format!(
        "{sign}{:0width$}",
        unscaled.unsigned_abs(),
        width = scale + 1
    );
    if scale > 0 {
        output.insert(output.len() - scale, '.');
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rescale_applies_each_rounding_mode() {
        let cases = [
            (RoundingMode::HalfUp, [3, 4, -3]),
            (RoundingMode::HalfEven, [2, 4, -2]),
            (RoundingMode::Floor, [2, 3, -3]),
            (RoundingMode::Ceiling, [3, 4, -2]),
            (RoundingMode::Down, [2, 3, -2]),
        ];
        for (rounding, expected) in cases {
            assert_eq!(
                [25, 35, -25].map(|unscaled| rescale(unscaled, -1, rounding).unwrap()),
                expected
            );
        }
    }

    #[test]
    fn literal_has_the_narrowest_type() {
        assert_eq!(
            parse_literal("-0.050"),
            Some((-50, create_bounded_type(3, 3)))
        );
        assert_eq!(
            parse_literal("1.5e3"),
            Some((1500, create_bounded_type(4, 0)))
        );
        assert_eq!(parse_literal(&format!("1{}", "0".repeat(38))), None);
        assert_eq!(parse_literal("."), None);
    }

    #[test]
    fn truncated_digits_keep_their_magnitude() {
        let parsed = WideDecimal::parse(&format!("12{}e-80", "0".repeat(79))).unwrap();
        assert_eq!(parsed.to_scale(1, RoundingMode::Down), Some(12));
    }

    #[test]
    fn format_decimal_pads_the_fraction() {
        assert_eq!(format_decimal(-5, 3), "-0.005");
        assert_eq!(format_decimal(120, 0), "120");
    }
}
