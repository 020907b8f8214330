//! The precision and scale that the numbers of a column require.

use super::InferenceOptions;
use crate::SqlType;
use crate::text::ParsedDecimal;

/// The precision of the DECIMAL that Spark uses for an INT.
const INT_PRECISION: u8 = 10;
/// The precision of the DECIMAL that Spark uses for a BIGINT.
const LONG_PRECISION: u8 = 20;
const MAX_PRECISION: u8 = 38;

/// A summary of the numbers observed in a column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NumericBounds {
    /// The maximum number of digits before the decimal point.
    integer_digits: u8,
    scale: u8,
    /// The precision of the widest integer type among the numbers, or 0 if none has an integer type.
    integer_type_precision: u8,
    all_integers: bool,
    all_longs: bool,
    all_round_trip_as_double: bool,
}

impl NumericBounds {
    /// The bounds of NaN or an infinity, which no DECIMAL represents.
    pub const NON_FINITE: Self = Self {
        integer_digits: MAX_PRECISION + 1,
        scale: 0,
        integer_type_precision: 0,
        all_integers: false,
        all_longs: false,
        all_round_trip_as_double: true,
    };

    /// Returns the bounds of one number.
    pub fn from_decimal(number: &ParsedDecimal) -> Self {
        let integer_type_precision = match number.to_unscaled(0) {
            Ok(value) if number.is_integer() && i32::try_from(value).is_ok() => INT_PRECISION,
            Ok(value) if number.is_integer() && i64::try_from(value).is_ok() => LONG_PRECISION,
            _ => 0,
        };
        let digit_limit = i64::from(MAX_PRECISION) + 1;
        Self {
            integer_digits: number.integer_digit_count().min(digit_limit) as u8,
            scale: number.scale().min(digit_limit) as u8,
            integer_type_precision,
            all_integers: number.is_integer(),
            all_longs: integer_type_precision > 0,
            all_round_trip_as_double: number.round_trips_as_double(),
        }
    }

    /// Returns the bounds of a number that has at most nine significant digits.
    pub(super) fn from_short_number(integer_digits: u8, scale: u8) -> Self {
        let is_integer = scale == 0;
        Self {
            integer_digits,
            scale,
            integer_type_precision: INT_PRECISION * u8::from(is_integer),
            all_integers: is_integer,
            all_longs: is_integer,
            all_round_trip_as_double: true,
        }
    }

    /// Returns `true` if no number has a decimal point or an exponent.
    pub fn all_integers(&self) -> bool {
        self.all_integers
    }

    pub(super) fn merge(&mut self, other: Self) {
        self.integer_digits = self.integer_digits.max(other.integer_digits);
        self.scale = self.scale.max(other.scale);
        self.integer_type_precision = self
            .integer_type_precision
            .max(other.integer_type_precision);
        self.all_integers &= other.all_integers;
        self.all_longs &= other.all_longs;
        self.all_round_trip_as_double &= other.all_round_trip_as_double;
    }

    pub(super) fn to_column_type(self, options: &InferenceOptions) -> SqlType {
        let integer_type_precision = if options.infer_int || self.integer_type_precision == 0 {
            self.integer_type_precision
        } else {
            LONG_PRECISION
        };
        if self.all_longs {
            return if integer_type_precision == INT_PRECISION {
                SqlType::Int
            } else {
                SqlType::Long
            };
        }
        let scale = self.scale;
        let decimal = [
            self.integer_digits.max(integer_type_precision),
            self.integer_digits,
        ]
        .into_iter()
        .find(|integer_digits| integer_digits + scale <= MAX_PRECISION)
        .map(|integer_digits| SqlType::Decimal {
            precision: (integer_digits + scale).max(1),
            scale,
        });
        let double = self.all_round_trip_as_double.then_some(SqlType::Double);
        let lossless_type = if self.all_integers || options.prefer_decimal {
            decimal.or(double)
        } else {
            double.or(decimal)
        };
        lossless_type.unwrap_or(SqlType::String)
    }
}
