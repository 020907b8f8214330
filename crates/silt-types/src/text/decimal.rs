//! A decimal number, parsed without loss so that it can be checked against any numeric type.

use super::CastErrorKind;

/// A number whose magnitude is `significand` × 10^`exponent`.
#[derive(Clone, Debug)]
pub struct ParsedDecimal {
    is_negative: bool,
    /// The first 38 significant digits, without leading or trailing zeros.
    significand: u128,
    /// The number of significant digits, which is 0 for zero.
    digit_count: i64,
    exponent: i64,
    scale: i64,
    is_integer: bool,
    is_non_canonical: bool,
    double: f64,
    float: f32,
}

impl ParsedDecimal {
    /// Parses an optional sign, digits with an optional period, and an optional exponent.
    pub fn parse(input: &str) -> Option<Self> {
        let unsigned = input.strip_prefix(['-', '+']).unwrap_or(input);
        let (mantissa, exponent_part) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent_part)) => (mantissa, Some(exponent_part)),
            None => (unsigned, None),
        };
        let (integer_part, fraction_part) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = integer_part.bytes().chain(fraction_part.bytes());
        if digits.clone().next().is_none() || !digits.clone().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let explicit_exponent = match exponent_part {
            // The cast saturates, at an exponent that is out of range for every type.
            Some(exponent_part) => i64::from(exponent_part.parse::<f64>().ok()? as i32),
            None => 0,
        };
        let leading_zeros = digits.clone().take_while(|&byte| byte == b'0').count();
        let trailing_zeros = digits
            .clone()
            .rev()
            .take_while(|&byte| byte == b'0')
            .count();
        let digit_count = (integer_part.len() + fraction_part.len())
            .saturating_sub(leading_zeros + trailing_zeros);
        let significant_digits = digits.skip(leading_zeros).take(digit_count.min(38));
        let fraction_length = fraction_part.len() as i64;
        let has_period = mantissa.len() > integer_part.len();
        // C and Python format a float as `1e-05`, whereas `12E3` is as likely to be an identifier.
        let has_ambiguous_exponent = exponent_part.is_some_and(|part| {
            !has_period && (unsigned.contains('E') || !part.starts_with(['-', '+']))
        });
        let has_leading_zero = integer_part.len() > 1 && integer_part.starts_with('0');
        Some(Self {
            is_negative: input.starts_with('-'),
            significand: significant_digits
                .fold(0, |value, byte| value * 10 + u128::from(byte - b'0')),
            digit_count: digit_count as i64,
            exponent: if digit_count == 0 {
                0
            } else {
                explicit_exponent - fraction_length + trailing_zeros as i64
            },
            scale: (fraction_length - explicit_exponent).max(0),
            is_integer: !has_period && exponent_part.is_none(),
            is_non_canonical: input.starts_with('+') || has_leading_zero || has_ambiguous_exponent,
            double: fast_float2::parse(input).ok()?,
            float: fast_float2::parse(input).ok()?,
        })
    }

    /// Returns `true` if the input has neither a period nor an exponent.
    pub fn is_integer(&self) -> bool {
        self.is_integer
    }

    /// Returns `true` if formatting a number never produces this representation, as for `007`, `+47` and `12E3`.
    pub fn is_non_canonical(&self) -> bool {
        self.is_non_canonical
    }

    /// Returns the number of digits before the decimal point, without leading zeros.
    pub fn integer_digit_count(&self) -> i64 {
        (self.digit_count + self.exponent).max(0)
    }

    /// Returns the number of digits after the decimal point, including trailing zeros.
    pub fn scale(&self) -> i64 {
        self.scale
    }

    /// Returns the nearest `f64`, which is infinite on overflow.
    pub fn to_double(&self) -> f64 {
        self.double
    }

    /// Returns the nearest `f32`, which is infinite on overflow.
    pub fn to_float(&self) -> f32 {
        self.float
    }

    /// Returns `true` if the shortest representation of the nearest `f64` has the same value.
    pub fn round_trips_as_double(&self) -> bool {
        if self.digit_count == 0 || (self.digit_count <= 15 && self.double.is_normal()) {
            return true;
        }
        if !self.double.is_finite() {
            return false;
        }
        Self::parse(ryu::Buffer::new().format_finite(self.double)).is_some_and(|shortest| {
            shortest.significand == self.significand
                && shortest.digit_count == self.digit_count
                && shortest.exponent == self.exponent
        })
    }

    /// Returns the value multiplied by 10^`scale`, if the product is an integer of at most 38 digits.
    pub fn to_unscaled(&self, scale: u8) -> Result<i128, CastErrorKind> {
        let exponent = self.exponent + i64::from(scale);
        if self.digit_count + exponent > 38 {
            return Err(CastErrorKind::Overflow);
        }
        if exponent < 0 {
            return Err(CastErrorKind::Inexact);
        }
        let magnitude = self.significand as i128 * 10_i128.pow(exponent as u32);
        Ok(if self.is_negative {
            -magnitude
        } else {
            magnitude
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unscaled_value_is_exact_or_an_error() {
        let cases = [
            ("-12.500", 1, Ok(-125)),
            ("1.5e2", 0, Ok(150)),
            ("0e99999999999", 0, Ok(0)),
            ("1.25", 1, Err(CastErrorKind::Inexact)),
            ("1e37", 1, Err(CastErrorKind::Overflow)),
        ];
        for (input, scale, expected) in cases {
            assert_eq!(
                ParsedDecimal::parse(input).unwrap().to_unscaled(scale),
                expected,
                "{input}"
            );
        }
    }

    #[test]
    fn round_trip_detects_lost_digits() {
        assert!(
            ParsedDecimal::parse("9007199254740992")
                .unwrap()
                .round_trips_as_double()
        );
        assert!(
            !ParsedDecimal::parse("9007199254740993")
                .unwrap()
                .round_trips_as_double()
        );
    }
}
