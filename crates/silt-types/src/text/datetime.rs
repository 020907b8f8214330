//! Calendar arithmetic, and the parser for dates and times in unambiguous formats.

use super::Zone;

/// The number of microseconds in a day.
pub const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// A date, with the time of day and the time zone if the input has them.
#[derive(Clone, Copy, Debug)]
pub(super) struct ParsedDateTime {
    /// Days since the Unix epoch.
    pub days: i32,
    pub micros_of_day: Option<i64>,
    pub zone: Option<Zone>,
}

/// Returns days since the Unix epoch in the proleptic Gregorian calendar, or `None` if the date does not exist.
///
/// `year` must be at most 9999.
#[inline(always)]
pub fn days_from_civil(year: u32, month: u32, day: u32) -> Option<i32> {
    const MONTH_LENGTHS: [u8; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let month_length = u32::from(*MONTH_LENGTHS.get(month.wrapping_sub(1) as usize)?);
    let is_leap_day = || {
        (month, day) == (2, 29)
            && year.is_multiple_of(4)
            && (!year.is_multiple_of(100) || year.is_multiple_of(400))
    };
    if day.wrapping_sub(1) >= month_length && !is_leap_day() {
        return None;
    }
    Some(days_from_civil_unchecked(year, month, day))
}

#[inline(always)]
pub(super) fn days_from_civil_unchecked(year: u32, month: u32, day: u32) -> i32 {
    // Start the year in March, so that the leap day is last, and add 400 years, so that none is negative.
    let (year, month) = if month > 2 {
        (year + 400, month - 3)
    } else {
        (year + 399, month + 9)
    };
    // Compute `year / 100` and `month * 30.6` by multiplying and shifting, which vectorizes.
    let centuries = (year * 5243) >> 19;
    let days_before_month = (month * 979 + 15) >> 5;
    (year * 365 + year / 4 - centuries + centuries / 4 + days_before_month + day) as i32 - 865_566
}

/// Returns microseconds since midnight, or `None` if a field is out of range.
#[inline]
pub(super) fn to_micros_of_day(hour: u32, minute: u32, second: u32, micros: u32) -> Option<i64> {
    (hour < 24 && minute < 60 && second < 60)
        .then(|| i64::from(hour * 3600 + minute * 60 + second) * 1_000_000 + i64::from(micros))
}

/// A cursor over a datetime string.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    remaining: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(input: &'a str) -> Self {
        Self { remaining: input }
    }

    pub fn is_at_end(&self) -> bool {
        self.remaining.is_empty()
    }

    fn take_digits(&mut self, min_digits: usize, max_digits: usize) -> Option<&'a str> {
        let length = self
            .remaining
            .bytes()
            .take(max_digits)
            .take_while(u8::is_ascii_digit)
            .count();
        if length < min_digits {
            return None;
        }
        let (digits, remaining) = self.remaining.split_at(length);
        self.remaining = remaining;
        Some(digits)
    }

    /// Consumes `min_digits` to `max_digits` decimal digits, and returns their value.
    pub fn parse_number(&mut self, min_digits: usize, max_digits: usize) -> Option<u32> {
        let digits = self.take_digits(min_digits, max_digits)?;
        Some(
            digits
                .bytes()
                .fold(0, |value, digit| value * 10 + u32::from(digit - b'0')),
        )
    }

    /// Parses up to `max_digits` fractional digits of a second, and truncates them to microseconds.
    pub fn parse_fraction(&mut self, max_digits: usize) -> Option<u32> {
        let padded_digits = self
            .take_digits(1, max_digits)?
            .bytes()
            .chain(std::iter::repeat(b'0'));
        Some(
            padded_digits
                .take(6)
                .fold(0, |value, digit| value * 10 + u32::from(digit - b'0')),
        )
    }

    /// Consumes `literal`, ignoring ASCII case. Returns `false` if the input does not continue with it.
    pub fn consume_literal(&mut self, literal: &str) -> bool {
        match self.remaining.split_at_checked(literal.len()) {
            Some((prefix, remaining)) if prefix.eq_ignore_ascii_case(literal) => {
                self.remaining = remaining;
                true
            }
            _ => false,
        }
    }

    /// Consumes `literal`, or returns `None`.
    pub fn expect_literal(&mut self, literal: &str) -> Option<()> {
        self.consume_literal(literal).then_some(())
    }

    fn consume_any_literal(&mut self, literals: &[&'static str]) -> Option<&'static str> {
        literals
            .iter()
            .copied()
            .find(|literal| self.consume_literal(literal))
    }

    /// Parses one of `names`, in full or abbreviated to three letters, and returns its 1-based index.
    pub fn parse_name(&mut self, names: &[&str]) -> Option<u32> {
        let index = names
            .iter()
            .position(|name| self.consume_literal(name) || self.consume_literal(&name[..3]))?;
        Some(index as u32 + 1)
    }

    /// Like [`parse_name`](Self::parse_name), but accepts only the form that `is_full_name` selects.
    pub fn parse_name_strict(&mut self, names: &[&str], is_full_name: bool) -> Option<u32> {
        let index = names
            .iter()
            .position(|name| self.consume_literal(if is_full_name { name } else { &name[..3] }))?;
        Some(index as u32 + 1)
    }

    /// Parses `AM` or `PM`, and returns `true` for `PM`.
    pub fn parse_am_pm(&mut self) -> Option<bool> {
        Some(self.consume_any_literal(&["am", "pm"])? == "pm")
    }

    /// Consumes the characters of a zone name or offset, and converts them with `parse`.
    pub fn parse_zone(&mut self, parse: fn(&str) -> Option<Zone>) -> Option<Zone> {
        let is_delimiter =
            |character: char| !character.is_ascii_alphanumeric() && !"+-:/_".contains(character);
        let length = self
            .remaining
            .find(is_delimiter)
            .unwrap_or(self.remaining.len());
        let zone = parse(&self.remaining[..length])?;
        self.remaining = &self.remaining[length..];
        Some(zone)
    }

    /// Parses a date such as `2024-01-31`, `20240131` or `2024/Jan/31`.
    fn parse_year_first_date(&mut self) -> Option<i32> {
        let year = self.parse_number(4, 4)?;
        let delimiter = self.consume_any_literal(&["-", "/", ".", ""])?;
        // `2024.1.5` is more likely a version number than a date.
        let min_digits = if matches!(delimiter, "-" | "/") { 1 } else { 2 };
        let month = self
            .parse_number(min_digits, 2)
            .or_else(|| self.parse_name(&MONTHS))?;
        self.expect_literal(delimiter)?;
        days_from_civil(year, month, self.parse_number(min_digits, 2)?)
    }

    /// Parses a date such as `31 Jan 2024` or `Wednesday, January 31, 2024`.
    fn parse_month_name_date(&mut self) -> Option<i32> {
        const DELIMITERS: &[&str] = &[", ", ". ", " ", "-", "/"];
        if self.parse_name(&WEEKDAYS).is_some() {
            self.consume_any_literal(DELIMITERS)?;
        }
        let leading_day = self.parse_number(1, 2);
        self.consume_any_literal(DELIMITERS);
        let month = self.parse_name(&MONTHS)?;
        self.consume_any_literal(DELIMITERS)?;
        let day = match leading_day {
            Some(day) => day,
            None => {
                let day = self.parse_number(1, 2)?;
                self.consume_any_literal(DELIMITERS)?;
                day
            }
        };
        days_from_civil(self.parse_number(4, 4)?, month, day)
    }

    /// Parses a time such as `8:15`, `08:15:00.25` or `8:15 PM`, and returns microseconds since midnight.
    fn parse_time_of_day(&mut self) -> Option<i64> {
        let mut hour = self.parse_number(1, 2)?;
        self.expect_literal(":")?;
        let minute = self.parse_number(2, 2)?;
        let mut second = 0;
        let mut micros = 0;
        if self.consume_literal(":") {
            second = self.parse_number(2, 2)?;
            if self.consume_any_literal(&[".", ","]).is_some() {
                micros = self.parse_fraction(18)?;
            }
        }
        self.consume_any_literal(&[" ", "\u{202f}"]);
        // A longer token, such as `America/Lima`, is a zone name.
        let is_two_letter_token =
            self.remaining.len() == 2 || self.remaining.as_bytes().get(2) == Some(&b' ');
        if is_two_letter_token && let Some(is_pm) = self.parse_am_pm() {
            if !(1..=12).contains(&hour) {
                return None;
            }
            hour = hour % 12 + 12 * u32::from(is_pm);
            self.consume_literal(" ");
        }
        to_micros_of_day(hour, minute, second, micros)
    }
}

impl ParsedDateTime {
    /// Parses `input` without a pattern. Rejects ambiguous formats such as `01/02/2024`.
    pub fn parse(input: &str) -> Option<Self> {
        let mut scanner = Scanner::new(input);
        let days = match scanner.parse_year_first_date() {
            Some(days) => days,
            None => {
                scanner = Scanner::new(input);
                scanner.parse_month_name_date()?
            }
        };
        let mut datetime = Self {
            days,
            micros_of_day: None,
            zone: None,
        };
        if scanner.consume_any_literal(&["T", " ", ", "]).is_some() {
            datetime.micros_of_day = Some(scanner.parse_time_of_day()?);
            if !scanner.is_at_end() {
                datetime.zone = Some(scanner.parse_zone(Zone::parse)?);
            }
        }
        scanner.is_at_end().then_some(datetime)
    }

    /// Returns the local date and time as microseconds since the Unix epoch, ignoring the zone.
    #[inline]
    pub fn to_local_micros(self) -> i64 {
        i64::from(self.days) * MICROS_PER_DAY + self.micros_of_day.unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use chrono::NaiveDate;

    use super::*;

    #[test]
    fn days_from_civil_matches_chrono() {
        for year in [0, 1, 1582, 1900, 1970, 2000, 2023, 2024, 9999] {
            for month in 0..=13 {
                for day in 0..=32 {
                    let expected = NaiveDate::from_ymd_opt(year as i32, month, day)
                        .map(|date| date.to_epoch_days());
                    assert_eq!(
                        days_from_civil(year, month, day),
                        expected,
                        "{year}-{month}-{day}"
                    );
                }
            }
        }
    }
}
