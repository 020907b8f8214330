//! Calendar arithmetic on days and microseconds since the Unix epoch.

use chrono::{DateTime, Datelike, Months, NaiveDate};
use silt_types::text::{MICROS_PER_DAY, Zone};
use silt_types::{Error, ErrorClass, Result, SqlType, render};

/// The number of microseconds in a second.
pub const MICROS_PER_SECOND: i64 = 1_000_000;
const DAYS_FROM_YEAR_1_TO_1970: i64 = 719_163;

/// A unit of time. Variants are ordered from the longest to the shortest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum DateTimeUnit {
    Year,
    Quarter,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

impl DateTimeUnit {
    const ALL: [(Self, &str); 10] = [
        (Self::Year, "YEAR"),
        (Self::Quarter, "QUARTER"),
        (Self::Month, "MONTH"),
        (Self::Week, "WEEK"),
        (Self::Day, "DAY"),
        (Self::Hour, "HOUR"),
        (Self::Minute, "MINUTE"),
        (Self::Second, "SECOND"),
        (Self::Millisecond, "MILLISECOND"),
        (Self::Microsecond, "MICROSECOND"),
    ];

    /// Parses a singular unit name, ignoring case.
    pub fn from_name(name: &str) -> Option<Self> {
        let name = if name.eq_ignore_ascii_case("dayofyear") {
            "day"
        } else {
            name
        };
        Self::ALL
            .iter()
            .find(|(_, candidate)| candidate.eq_ignore_ascii_case(name))
            .map(|(unit, _)| *unit)
    }

    /// Parses the unit of an interval literal, which may be plural and cannot be QUARTER.
    pub fn from_interval_name(name: &str) -> Option<Self> {
        Self::from_name(name.strip_suffix(['s', 'S']).unwrap_or(name))
            .filter(|unit| *unit != Self::Quarter)
    }

    /// Returns the unit's SQL keyword.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// Returns `true` for YEAR, QUARTER and MONTH.
    pub fn is_month_based(self) -> bool {
        self <= Self::Month
    }

    /// Returns the length in months if the unit is month-based, otherwise in microseconds.
    pub fn length(self) -> i64 {
        match self {
            Self::Year => 12,
            Self::Quarter => 3,
            Self::Week => 7 * MICROS_PER_DAY,
            Self::Day => MICROS_PER_DAY,
            Self::Hour => 3600 * MICROS_PER_SECOND,
            Self::Minute => 60 * MICROS_PER_SECOND,
            Self::Second => MICROS_PER_SECOND,
            Self::Millisecond => 1000,
            Self::Month | Self::Microsecond => 1,
        }
    }
}

/// Creates the error for a date or timestamp outside the representable range.
pub fn create_overflow_error() -> Error {
    Error::new(
        ErrorClass::DatetimeOverflow,
        "a date or timestamp is out of range",
    )
    .with_hint("check whether the input is in seconds, milliseconds or microseconds")
}

/// Converts days since the epoch to a date.
pub fn to_naive_date(epoch_days: i64) -> Result<NaiveDate> {
    let days_from_year_1 = i32::try_from(epoch_days.saturating_add(DAYS_FROM_YEAR_1_TO_1970)).ok();
    days_from_year_1
        .and_then(NaiveDate::from_num_days_from_ce_opt)
        .ok_or_else(create_overflow_error)
}

/// Converts a date to days since the epoch.
pub fn to_epoch_days(date: NaiveDate) -> i64 {
    i64::from(date.num_days_from_ce()) - DAYS_FROM_YEAR_1_TO_1970
}

/// Returns the days since the epoch, or `None` if the date is invalid.
pub fn compute_epoch_days(year: i64, month: i64, day: i64) -> Option<i64> {
    NaiveDate::from_ymd_opt(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .map(to_epoch_days)
}

/// Splits a timestamp into days since the epoch and microseconds since midnight.
pub fn split_timestamp(micros: i64) -> (i64, i64) {
    (
        micros.div_euclid(MICROS_PER_DAY),
        micros.rem_euclid(MICROS_PER_DAY),
    )
}

/// The inverse of [`split_timestamp`].
pub fn combine_date_and_time(epoch_days: i64, micros_of_day: i64) -> Result<i64> {
    let midnight = epoch_days
        .checked_mul(MICROS_PER_DAY)
        .ok_or_else(create_overflow_error)?;
    midnight
        .checked_add(micros_of_day)
        .ok_or_else(create_overflow_error)
}

/// Adds `months` to a date. The day of the month is clamped to the length of the resulting month.
pub fn add_months(epoch_days: i64, months: i64) -> Result<i64> {
    let start = to_naive_date(epoch_days)?;
    let magnitude = Months::new(
        months
            .unsigned_abs()
            .try_into()
            .map_err(|_| create_overflow_error())?,
    );
    let end = if months < 0 {
        start.checked_sub_months(magnitude)
    } else {
        start.checked_add_months(magnitude)
    };
    end.map(to_epoch_days).ok_or_else(create_overflow_error)
}

/// Returns the zone that converts values of `ty` to local time: `session_zone` for TIMESTAMP,
/// otherwise UTC.
pub fn get_effective_zone(ty: &SqlType, session_zone: Zone) -> Zone {
    if *ty == SqlType::Timestamp {
        session_zone
    } else {
        Zone::UTC
    }
}

/// Adds `months` and `days` to the local time in `zone`, then adds `micros` to the instant.
pub fn add_interval(instant: i64, months: i64, days: i64, micros: i64, zone: Zone) -> Result<i64> {
    let mut result = instant;
    if months != 0 || days != 0 {
        let (start_day, micros_of_day) = split_timestamp(zone.to_local(instant));
        let end_day = add_months(start_day, months)?.saturating_add(days);
        result = zone.to_utc(combine_date_and_time(end_day, micros_of_day)?);
    }
    result.checked_add(micros).ok_or_else(create_overflow_error)
}

/// Parses a Java time zone ID.
pub fn parse_zone(name: &str) -> Result<Zone> {
    Zone::parse_java(name).ok_or_else(|| {
        Error::new(
            ErrorClass::InvalidTimezone,
            format!("{} is not a valid time zone", render::format_excerpt(name)),
        )
        .with_hint("use a region such as 'Europe/Berlin', or an offset such as '+01:00'")
    })
}

/// Formats a date as `2024-01-31`, or as the day count if it is out of range.
pub fn format_date(epoch_days: i64) -> String {
    match to_naive_date(epoch_days) {
        Ok(date) => date.to_string(),
        Err(_) => epoch_days.to_string(),
    }
}

/// Formats a local time as `2024-01-31 08:15:00.25`, or as the number if it is out of range.
pub fn format_timestamp(local_micros: i64) -> String {
    let fraction_micros = local_micros.rem_euclid(MICROS_PER_SECOND);
    let Some(datetime) = DateTime::from_timestamp_micros(local_micros - fraction_micros) else {
        return local_micros.to_string();
    };
    datetime.naive_utc().to_string() + &format_fraction(fraction_micros)
}

/// Formats a fraction of a second as `.25`. Returns an empty string if `micros` is 0.
pub fn format_fraction(micros: i64) -> String {
    if micros == 0 {
        String::new()
    } else {
        format!(".{micros:06}").trim_end_matches('0').to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn add_months_clamps_to_the_last_day_of_the_month() {
        let start = compute_epoch_days(2024, 1, 31).unwrap();
        assert_eq!(format_date(add_months(start, 1).unwrap()), "2024-02-29");
        assert_eq!(format_date(add_months(start, -2).unwrap()), "2023-11-30");
        assert_eq!(
            add_months(start, i64::MAX).unwrap_err().class(),
            ErrorClass::DatetimeOverflow
        );
    }

    #[test]
    fn timestamp_before_the_epoch_has_a_positive_time_of_day() {
        assert_eq!(split_timestamp(-1), (-1, MICROS_PER_DAY - 1));
        assert_eq!(format_timestamp(-750_000), "1969-12-31 23:59:59.25");
    }
}
