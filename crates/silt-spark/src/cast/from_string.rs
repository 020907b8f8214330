//! Parses strings with the syntax that Spark's CAST accepts.

use std::ops::RangeInclusive;

use silt_types::text::{ParseOptions, Zone};
use silt_types::{Error, ErrorClass, Result, SqlType, TypeSource, render};

use crate::calendar::{self, MICROS_PER_SECOND};
use crate::decimal::{self, RoundingMode, WideDecimal};
use crate::types;
use crate::value::Value;

/// Parses `input` as the scalar type `target`. A timestamp without a zone is in `session_zone`.
pub fn parse_value(input: &str, target: &SqlType, session_zone: Zone) -> Result<Value<'static>> {
    let trimmed = input.trim_matches(|character| character <= ' ' || character == '\u{7f}');
    let value = match target {
        SqlType::Boolean => ParseOptions::parse_boolean(trimmed, TypeSource::Declared)
            .ok()
            .map(Value::Bool),
        SqlType::Float => strip_float_suffix(trimmed)
            .parse::<f32>()
            .ok()
            .map(|float| Value::Float(float.into())),
        SqlType::Double => strip_float_suffix(trimmed).parse().ok().map(Value::Float),
        SqlType::Decimal { scale, .. } => {
            let parsed = WideDecimal::parse(trimmed)
                .ok_or_else(|| create_invalid_input_error(input, target))?;
            match parsed.to_scale((*scale).into(), RoundingMode::HalfUp) {
                Some(unscaled) if decimal::is_in_range(unscaled, target) => {
                    Some(Value::Decimal(unscaled))
                }
                _ => return Err(decimal::create_out_of_range_error(trimmed, target)),
            }
        }
        SqlType::Date => parse_date(trimmed).map(Value::Int),
        SqlType::Timestamp => parse_timestamp(trimmed)
            .map(|(local_micros, zone)| zone.unwrap_or(session_zone).to_utc(local_micros).into()),
        SqlType::TimestampNtz => {
            parse_timestamp(trimmed).map(|(local_micros, _)| local_micros.into())
        }
        _ => trimmed
            .parse()
            .ok()
            .filter(|&integer| types::is_in_range(target, integer))
            .map(Value::Int),
    };
    value.ok_or_else(|| create_invalid_input_error(input, target))
}

/// Creates the error for an `input` that is not a valid value of `target`.
pub fn create_invalid_input_error(input: &str, target: &SqlType) -> Error {
    let hint = if types::is_temporal(target) {
        "pass the value's pattern to `to_date` or `to_timestamp`, or use `try_cast` to get NULL"
    } else {
        "correct the value, or use `try_cast` to get NULL"
    };
    Error::new(
        ErrorClass::CastInvalidInput,
        format!("cannot cast {} to {target}", render::format_excerpt(input)),
    )
    .with_hint(hint)
}

/// Removes the type suffix that Java allows after a number, as in `1.5f`, but not the `f` of `inf`.
fn strip_float_suffix(input: &str) -> &str {
    match input.strip_suffix(['d', 'D', 'f', 'F']) {
        Some(number) if !number.ends_with(char::is_alphabetic) => number,
        _ => input,
    }
}

struct DateTimeScanner<'a> {
    remaining: &'a str,
}

impl DateTimeScanner<'_> {
    fn consume_any(&mut self, expected: &[char]) -> bool {
        let Some(remaining) = self.remaining.strip_prefix(expected) else {
            return false;
        };
        self.remaining = remaining;
        true
    }

    fn consume_digits(&mut self) -> &str {
        let length = self
            .remaining
            .bytes()
            .take_while(u8::is_ascii_digit)
            .count();
        let (digits, remaining) = self.remaining.split_at(length);
        self.remaining = remaining;
        digits
    }

    fn parse_number(&mut self, allowed_lengths: RangeInclusive<usize>) -> Option<i64> {
        let digits = self.consume_digits();
        if !allowed_lengths.contains(&digits.len()) {
            return None;
        }
        digits.parse().ok()
    }

    /// Parses `yyyy[-M[-d]]`. Returns the days since the epoch and whether the day was present.
    fn parse_date(&mut self) -> Option<(i64, bool)> {
        let sign = if self.remaining.starts_with('-') {
            -1
        } else {
            1
        };
        self.consume_any(&['-', '+']);
        let year = sign * self.parse_number(4..=7)?;
        let month = if self.consume_any(&['-']) {
            self.parse_number(1..=2)?
        } else {
            1
        };
        let has_day = self.consume_any(&['-']);
        let day = if has_day {
            self.parse_number(1..=2)?
        } else {
            1
        };
        Some((calendar::compute_epoch_days(year, month, day)?, has_day))
    }

    /// Parses `H[:m[:s[.fraction][zone]]]`. Returns the microseconds since midnight and the zone.
    fn parse_time(&mut self) -> Option<(i64, Option<Zone>)> {
        let mut seconds = 0;
        let mut field_count = 0;
        for (seconds_per_unit, limit) in [(3600, 24), (60, 60), (1, 60)] {
            if field_count == 0 || self.consume_any(&[':']) {
                seconds +=
                    seconds_per_unit * self.parse_number(1..=2).filter(|&count| count < limit)?;
                field_count += 1;
            }
        }
        let has_seconds = field_count == 3;
        let mut micros = seconds * MICROS_PER_SECOND;
        if has_seconds && self.consume_any(&['.']) {
            let padded = self.consume_digits().bytes().chain(std::iter::repeat(b'0'));
            micros += padded
                .take(6)
                .fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
        }
        match self.remaining {
            "" => Some((micros, None)),
            zone_name if has_seconds => Some((micros, Some(Zone::parse_java(zone_name.trim())?))),
            _ => None,
        }
    }
}

/// Returns the days since the epoch. Input after a complete date and a space or `T` is ignored.
fn parse_date(input: &str) -> Option<i64> {
    let mut scanner = DateTimeScanner { remaining: input };
    let (epoch_days, has_day) = scanner.parse_date()?;
    let is_valid = scanner.remaining.is_empty() || (has_day && scanner.consume_any(&[' ', 'T']));
    is_valid.then_some(epoch_days)
}

/// Returns the local time in microseconds, and the zone if `input` has one.
fn parse_timestamp(input: &str) -> Option<(i64, Option<Zone>)> {
    let mut scanner = DateTimeScanner { remaining: input };
    let (epoch_days, has_day) = scanner.parse_date()?;
    let (micros_of_day, zone) = if scanner.remaining.is_empty() {
        (0, None)
    } else if has_day && scanner.consume_any(&[' ', 'T']) {
        scanner.parse_time()?
    } else {
        return None;
    };
    Some((
        calendar::combine_date_and_time(epoch_days, micros_of_day).ok()?,
        zone,
    ))
}
