//! Lossless parsing of strings into typed values.
//!
//! The methods of [`ParseOptions`] define what each type accepts. [`swar`] and [`simd`] are fast paths
//! for the most common syntax, and leave all other input to those methods.

mod cast_error;
mod datetime;
mod decimal;
mod duration;
mod locale;
mod pattern;
pub mod simd;
pub mod swar;
mod zone;

pub use cast_error::CastErrorKind;
pub use datetime::{MICROS_PER_DAY, days_from_civil};
pub use decimal::ParsedDecimal;
pub use duration::parse_duration;
pub use locale::Locale;
pub use pattern::DatePattern;
pub use zone::Zone;

use std::ops::Range;

use crate::TypeSource;
use crate::infer::{InferredType, NumericBounds};
use datetime::ParsedDateTime;

/// The years 1 to 9999, in microseconds since the Unix epoch.
const TIMESTAMP_RANGE: Range<i128> = -62_135_596_800_000_000..253_402_300_800_000_000;

/// The kind of token that represents a value in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// An untyped string, such as a CSV field.
    String,
    /// A numeric literal of the file format, to which the locale does not apply.
    Number,
}

/// The reader options that control how a string is parsed.
#[derive(Clone, Debug)]
pub struct ParseOptions {
    /// The decimal and grouping separators. The default is a period and no grouping.
    pub locale: Option<Locale>,
    /// The pattern for DATE. The default is any unambiguous format.
    pub date_format: Option<DatePattern>,
    /// The pattern for TIMESTAMP. The default is any unambiguous format.
    pub timestamp_format: Option<DatePattern>,
    /// The pattern for TIMESTAMP_NTZ. The default is `timestamp_format`.
    pub timestamp_ntz_format: Option<DatePattern>,
    /// The time zone of a timestamp that does not specify one.
    pub zone: Zone,
    /// The representation of NaN.
    pub nan: String,
    /// The representation of positive infinity.
    pub positive_infinity: String,
    /// The representation of negative infinity.
    pub negative_infinity: String,
    /// Infer DATE instead of TIMESTAMP for a value without a time of day.
    pub prefer_date: bool,
    /// Decode BINARY values as Base64. If `false`, the value is the string's bytes.
    pub binary_is_base64: bool,
}

impl Default for ParseOptions {
    fn default() -> Self {
        Self {
            locale: None,
            date_format: None,
            timestamp_format: None,
            timestamp_ntz_format: None,
            zone: Zone::UTC,
            nan: "NaN".into(),
            positive_infinity: "Inf".into(),
            negative_infinity: "-Inf".into(),
            prefer_date: true,
            binary_is_base64: true,
        }
    }
}

impl ParseOptions {
    /// Returns `true` if the decimal separator of a token of kind `syntax` is a period.
    #[inline]
    pub fn has_period_separator(&self, syntax: Syntax) -> bool {
        syntax == Syntax::Number
            || self
                .locale
                .as_ref()
                .is_none_or(Locale::has_period_separator)
    }

    fn parse_decimal(
        &self,
        input: &str,
        syntax: Syntax,
        type_source: TypeSource,
    ) -> Result<ParsedDecimal, CastErrorKind> {
        let number = match (&self.locale, syntax) {
            (Some(locale), Syntax::String) => ParsedDecimal::parse(
                &locale
                    .normalize_number(input)
                    .ok_or(CastErrorKind::Invalid)?,
            ),
            _ => ParsedDecimal::parse(input),
        };
        let number = number.ok_or(CastErrorKind::Invalid)?;
        if type_source != TypeSource::Declared
            && syntax == Syntax::String
            && number.is_non_canonical()
        {
            return Err(CastErrorKind::NonCanonicalNumber);
        }
        Ok(number)
    }

    /// Parses a number, and returns it multiplied by 10^`scale` if the product is an integer.
    pub fn parse_unscaled(
        &self,
        input: &str,
        scale: u8,
        syntax: Syntax,
        type_source: TypeSource,
    ) -> Result<i128, CastErrorKind> {
        self.parse_decimal(input, syntax, type_source)?
            .to_unscaled(scale)
    }

    fn parse_non_finite(&self, input: &str) -> Option<f64> {
        match input {
            _ if input == self.nan => Some(f64::NAN),
            _ if input == self.positive_infinity => Some(f64::INFINITY),
            _ if input == self.negative_infinity => Some(f64::NEG_INFINITY),
            "Infinity" | "+Infinity" | "+INF" => Some(f64::INFINITY),
            "-Infinity" | "-INF" => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// Parses a DOUBLE. The value may be rounded only if `type_source` is `Declared`.
    pub fn parse_double(
        &self,
        input: &str,
        syntax: Syntax,
        type_source: TypeSource,
    ) -> Result<f64, CastErrorKind> {
        if let Some(value) = self.parse_non_finite(input) {
            return Ok(value);
        }
        let number = match self.parse_decimal(input, syntax, type_source) {
            Ok(number) => number,
            Err(CastErrorKind::Invalid)
                if let Ok(value) = input.parse::<f64>()
                    && !value.is_finite() =>
            {
                return Ok(value);
            }
            Err(kind) => return Err(kind),
        };
        let value = number.to_double();
        if value.is_infinite() {
            return Err(CastErrorKind::Overflow);
        }
        if type_source != TypeSource::Declared && !number.round_trips_as_double() {
            return Err(CastErrorKind::Inexact);
        }
        Ok(value)
    }

    /// Parses a FLOAT directly from the digits, because converting through a double could round twice.
    pub fn parse_float(&self, input: &str, syntax: Syntax) -> Result<f32, CastErrorKind> {
        match self.parse_decimal(input, syntax, TypeSource::Declared) {
            Ok(number) if number.to_float().is_finite() => Ok(number.to_float()),
            Ok(_) => Err(CastErrorKind::Overflow),
            Err(_) => self
                .parse_double(input, syntax, TypeSource::Declared)
                .map(|non_finite| non_finite as f32),
        }
    }

    /// Parses `true` or `false`, ignoring case. A declared type also accepts `t`, `yes`, `y`, `1` and their opposites.
    pub fn parse_boolean(input: &str, type_source: TypeSource) -> Result<bool, CastErrorKind> {
        let literal_count = if type_source == TypeSource::Declared {
            5
        } else {
            1
        };
        let is_any_of = |literals: [&str; 5]| {
            literals[..literal_count]
                .iter()
                .any(|literal| input.eq_ignore_ascii_case(literal))
        };
        if is_any_of(["true", "t", "yes", "y", "1"]) {
            Ok(true)
        } else if is_any_of(["false", "f", "no", "n", "0"]) {
            Ok(false)
        } else {
            Err(CastErrorKind::Invalid)
        }
    }

    fn parse_datetime(
        input: &str,
        pattern: Option<&DatePattern>,
    ) -> Result<ParsedDateTime, CastErrorKind> {
        let datetime = match pattern {
            Some(pattern) => pattern.parse_datetime(input),
            None => ParsedDateTime::parse(input),
        };
        datetime.ok_or(CastErrorKind::Invalid)
    }

    /// Parses a DATE, and returns days since the Unix epoch.
    pub fn parse_date(&self, input: &str) -> Result<i32, CastErrorKind> {
        let datetime = Self::parse_datetime(input, self.date_format.as_ref())?;
        let is_midnight = datetime.micros_of_day.unwrap_or(0) == 0;
        // A `dateFormat` with time fields is an explicit request to discard the time of day.
        if is_midnight || self.date_format.is_some() {
            Ok(datetime.days)
        } else {
            Err(CastErrorKind::Inexact)
        }
    }

    /// Parses a TIMESTAMP, and returns microseconds since the Unix epoch in UTC.
    ///
    /// A numeric literal is seconds since the epoch, as in Spark's JSON reader.
    pub fn parse_timestamp(&self, input: &str, syntax: Syntax) -> Result<i64, CastErrorKind> {
        if syntax == Syntax::Number && self.timestamp_format.is_none() {
            let micros = self.parse_unscaled(input, 6, syntax, TypeSource::Declared)?;
            return if TIMESTAMP_RANGE.contains(&micros) {
                Ok(micros as i64)
            } else {
                Err(CastErrorKind::Overflow)
            };
        }
        let datetime = match Self::parse_datetime(input, self.timestamp_format.as_ref()) {
            Ok(datetime) => datetime,
            // A column of both dates and timestamps is inferred as TIMESTAMP, so it must accept the dates.
            Err(kind) => self
                .date_format
                .as_ref()
                .and_then(|pattern| pattern.parse_datetime(input))
                .ok_or(kind)?,
        };
        Ok(datetime
            .zone
            .unwrap_or(self.zone)
            .to_utc(datetime.to_local_micros()))
    }

    /// Parses a TIMESTAMP_NTZ, and returns local microseconds. Rejects a value with a zone, which would be lost.
    pub fn parse_timestamp_ntz(&self, input: &str) -> Result<i64, CastErrorKind> {
        let pattern = self
            .timestamp_ntz_format
            .as_ref()
            .or(self.timestamp_format.as_ref());
        let datetime = Self::parse_datetime(input, pattern)?;
        if datetime.zone.is_some() {
            Err(CastErrorKind::Inexact)
        } else {
            Ok(datetime.to_local_micros())
        }
    }

    /// Returns the narrowest type that represents `input` without loss.
    pub fn infer_type(&self, input: &str, syntax: Syntax) -> InferredType {
        let input = input.trim();
        if input.is_empty() {
            return InferredType::Blank;
        }
        let mut patterns = self.date_format.iter().chain(&self.timestamp_format);
        if syntax == Syntax::String
            && patterns.any(|pattern| pattern.parse_datetime(input).is_some())
        {
            return self.infer_datetime_type(input);
        }
        match self.parse_decimal(input, syntax, TypeSource::Inferred) {
            Ok(number) => InferredType::Number(NumericBounds::from_decimal(&number)),
            Err(CastErrorKind::NonCanonicalNumber) => InferredType::String,
            Err(_) if self.parse_non_finite(input).is_some() => {
                InferredType::Number(NumericBounds::NON_FINITE)
            }
            Err(_) if Self::parse_boolean(input, TypeSource::Inferred).is_ok() => {
                InferredType::Boolean
            }
            Err(_) => self.infer_datetime_type(input),
        }
    }

    /// Returns the date or timestamp type if `input` parses as one, and otherwise the string type.
    fn infer_datetime_type(&self, input: &str) -> InferredType {
        match Self::parse_datetime(input, self.date_format.as_ref()) {
            Ok(ParsedDateTime {
                micros_of_day: None,
                zone: None,
                ..
            }) if self.prefer_date => InferredType::Date,
            _ if self.parse_timestamp(input, Syntax::String).is_ok() => InferredType::Timestamp,
            _ => InferredType::String,
        }
    }
}
