//! Quartz cron expressions: second, minute, hour, day of month, month, day of week and an optional year.
//!
//! The `croner` crate is not used, because it rejects Quartz's `L-n`, a bare `L` as the day of week,
//! and wraparound ranges such as the hours `22-2`.

use std::ops::RangeInclusive;

use chrono::{DateTime, Datelike, NaiveDate};
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result};

const MONTH_NAMES: [&str; 12] = [
    "JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC",
];
/// Quartz numbers the days of the week from 1, which is Sunday.
const DAY_OF_WEEK_NAMES: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];
const SATURDAY: u32 = 7;
const YEAR_RANGE: RangeInclusive<u32> = 1970..=2199;

/// A parsed cron expression with its time zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Cron {
    expression: String,
    time_zone: Zone,
    seconds: Vec<u32>,
    minutes: Vec<u32>,
    hours: Vec<u32>,
    days: DayFilter,
    months: Vec<u32>,
    years: Vec<u32>,
}

/// The day-of-month or the day-of-week field. An expression can restrict only one of them.
#[derive(Clone, Debug, PartialEq)]
enum DayFilter {
    DaysOfMonth(Vec<u32>),
    DaysOfWeek(Vec<u32>),
    /// `L`, or `L-3` with an offset of 3.
    LastDayOfMonth {
        offset: u32,
    },
    /// `15W`, or `LW` if there is no day of month. A weekday is Monday to Friday.
    NearestWeekday(Option<u32>),
    /// `FRI#3`.
    NthDayOfWeek {
        day_of_week: u32,
        occurrence: u32,
    },
    /// `FRIL`.
    LastDayOfWeek(u32),
}

impl Cron {
    /// Parses `expression` in the time zone `zone_name`, which defaults to UTC.
    pub fn parse(expression: &str, zone_name: Option<&str>) -> Result<Self> {
        let zone_name = zone_name.unwrap_or("UTC");
        let Some(time_zone) = Zone::parse(zone_name) else {
            return Err(Error::new(
                ErrorClass::InvalidTimezone,
                format!("unknown time zone `{zone_name:.200}` in SCHEDULE"),
            )
            .with_hint("use a name such as 'Europe/Oslo', or an offset such as '+02:00'"));
        };
        Self::parse_fields(expression, time_zone).ok_or_else(|| {
            Error::new(ErrorClass::InvalidOption, format!("invalid Quartz cron expression `{expression:.200}`"))
                .with_hint(
                    "the fields are second, minute, hour, day of month, month and day of week, with `?` in one of the \
                 two day fields: '0 30 6 ? * MON-FRI'",
                )
        })
    }

    fn parse_fields(expression: &str, time_zone: Zone) -> Option<Self> {
        let uppercase_expression = expression.to_uppercase();
        let mut fields: Vec<_> = uppercase_expression.split_whitespace().collect();
        if fields.len() == 6 {
            fields.push("*");
        }
        let [second, minute, hour, day_of_month, month, day_of_week, year] = fields[..] else {
            return None;
        };
        Some(Self {
            expression: expression.to_owned(),
            time_zone,
            seconds: parse_field(second, 0..=59, &[])?,
            minutes: parse_field(minute, 0..=59, &[])?,
            hours: parse_field(hour, 0..=23, &[])?,
            days: match (day_of_month, day_of_week) {
                ("?", "?") => return None,
                ("?", _) => DayFilter::parse_day_of_week(day_of_week)?,
                (_, "?" | "*") => DayFilter::parse_day_of_month(day_of_month)?,
                ("*", _) => DayFilter::parse_day_of_week(day_of_week)?,
                _ => return None,
            },
            months: parse_field(month, 1..=12, &MONTH_NAMES)?,
            years: parse_field(year, YEAR_RANGE, &[])?,
        })
    }

    /// Returns the first fire time after `time_micros`, if there is one. Both are Unix times in microseconds.
    pub fn find_next_fire_time(&self, time_micros: i64) -> Option<i64> {
        let start_date =
            DateTime::from_timestamp_micros(self.time_zone.to_local(time_micros))?.date_naive();
        start_date
            .iter_days()
            .take_while(|date| date.year() <= *YEAR_RANGE.end() as i32)
            .filter(|date| self.matches_date(*date))
            .find_map(|date| self.find_fire_time_on_date(date, time_micros))
    }

    fn matches_date(&self, date: NaiveDate) -> bool {
        self.years.contains(&(date.year() as u32))
            && self.months.contains(&date.month())
            && self.days.matches_date(date)
    }

    fn find_fire_time_on_date(&self, date: NaiveDate, after_micros: i64) -> Option<i64> {
        let last_second = *self.seconds.last()?;
        for &hour in &self.hours {
            for &minute in &self.minutes {
                if self.to_unix_micros(date, hour, minute, last_second)? > after_micros {
                    return self
                        .seconds
                        .iter()
                        .filter_map(|&second| self.to_unix_micros(date, hour, minute, second))
                        .find(|&fire_time| fire_time > after_micros);
                }
            }
        }
        None
    }

    fn to_unix_micros(&self, date: NaiveDate, hour: u32, minute: u32, second: u32) -> Option<i64> {
        Some(
            self.time_zone.to_utc(
                date.and_hms_opt(hour, minute, second)?
                    .and_utc()
                    .timestamp_micros(),
            ),
        )
    }
}

impl std::fmt::Display for Cron {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.expression, self.time_zone.name())
    }
}

impl DayFilter {
    fn parse_day_of_month(field: &str) -> Option<Self> {
        Some(if field == "L" {
            Self::LastDayOfMonth { offset: 0 }
        } else if field == "LW" {
            Self::NearestWeekday(None)
        } else if let Some(offset) = field.strip_prefix("L-") {
            Self::LastDayOfMonth {
                offset: parse_value(offset, &(0..=30), &[])?,
            }
        } else if let Some(day) = field.strip_suffix('W') {
            Self::NearestWeekday(Some(parse_value(day, &(1..=31), &[])?))
        } else {
            Self::DaysOfMonth(parse_field(field, 1..=31, &[])?)
        })
    }

    fn parse_day_of_week(field: &str) -> Option<Self> {
        Some(if field == "L" {
            Self::DaysOfWeek(vec![SATURDAY])
        } else if let Some((day, occurrence)) = field.split_once('#') {
            Self::NthDayOfWeek {
                day_of_week: parse_value(day, &(1..=7), &DAY_OF_WEEK_NAMES)?,
                occurrence: parse_value(occurrence, &(1..=5), &[])?,
            }
        } else if let Some(day) = field.strip_suffix('L') {
            Self::LastDayOfWeek(parse_value(day, &(1..=7), &DAY_OF_WEEK_NAMES)?)
        } else {
            Self::DaysOfWeek(parse_field(field, 1..=7, &DAY_OF_WEEK_NAMES)?)
        })
    }

    fn matches_date(&self, date: NaiveDate) -> bool {
        let day = date.day();
        let last_day = u32::from(date.num_days_in_month());
        let date_day_of_week = date.weekday().number_from_sunday();
        match *self {
            Self::DaysOfMonth(ref days) => days.contains(&day),
            Self::DaysOfWeek(ref days_of_week) => days_of_week.contains(&date_day_of_week),
            Self::LastDayOfMonth { offset } => day + offset == last_day,
            Self::NearestWeekday(target_day) => {
                let target_day = target_day.unwrap_or(last_day);
                let weekdays =
                    (1..=last_day).filter(|&day| date.with_day(day).is_some_and(is_weekday));
                target_day <= last_day
                    && weekdays.min_by_key(|day| day.abs_diff(target_day)) == Some(day)
            }
            Self::NthDayOfWeek {
                day_of_week,
                occurrence,
            } => date_day_of_week == day_of_week && day.div_ceil(7) == occurrence,
            Self::LastDayOfWeek(day_of_week) => {
                date_day_of_week == day_of_week && day + 7 > last_day
            }
        }
    }
}

fn is_weekday(date: NaiveDate) -> bool {
    date.weekday().number_from_monday() <= 5
}

/// Parses a number in `valid_range`, or one of `names`, which are numbered from 1.
fn parse_value(token: &str, valid_range: &RangeInclusive<u32>, names: &[&str]) -> Option<u32> {
    let value = match names.iter().position(|name| *name == token) {
        Some(index) => index as u32 + 1,
        None => token.parse().ok()?,
    };
    valid_range.contains(&value).then_some(value)
}

/// Returns the sorted values of a list of values, ranges and steps. A range may wrap around, as `FRI-MON` does.
fn parse_field(field: &str, valid_range: RangeInclusive<u32>, names: &[&str]) -> Option<Vec<u32>> {
    let min_value = *valid_range.start();
    let max_value = *valid_range.end();
    let value_count = max_value - min_value + 1;
    let mut values = Vec::new();
    for item in field.split(',') {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(parse_value(step, &(1..=max_value), &[])?)),
            None => (item, None),
        };
        let (first, last) = if range == "*" || (range.is_empty() && step.is_some()) {
            (min_value, max_value)
        } else if let Some((first, last)) = range.split_once('-') {
            (
                parse_value(first, &valid_range, names)?,
                parse_value(last, &valid_range, names)?,
            )
        } else {
            let first = parse_value(range, &valid_range, names)?;
            (first, if step.is_some() { max_value } else { first })
        };
        let last_offset = (last + value_count - first) % value_count;
        for offset in (0..=last_offset).step_by(step.unwrap_or(1) as usize) {
            values.push(min_value + (first - min_value + offset) % value_count);
        }
    }
    values.sort_unstable();
    values.dedup();
    Some(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_unix_micros(timestamp: &str) -> i64 {
        DateTime::parse_from_rfc3339(timestamp)
            .unwrap()
            .timestamp_micros()
    }

    #[test]
    fn next_fire_time_matches_quartz() {
        // 1 May 2027 is a Saturday.
        let start_time = parse_unix_micros("2027-05-01T12:00:00Z");
        for (expression, zone_name, expected_time) in [
            ("0/15 * * * * ?", "UTC", Some("2027-05-01T12:00:15Z")),
            ("0 0 12 * * ?", "UTC", Some("2027-05-02T12:00:00Z")),
            (
                "0 30 6 ? * mon-fri",
                "Europe/Oslo",
                Some("2027-05-03T04:30:00Z"),
            ),
            ("0 0 22-2 ? * FRI-SUN", "UTC", Some("2027-05-01T22:00:00Z")),
            ("0 0 0 L-1 * ?", "UTC", Some("2027-05-30T00:00:00Z")),
            ("0 0 0 1W * ?", "UTC", Some("2027-05-03T00:00:00Z")),
            ("0 0 0 LW JUL ?", "UTC", Some("2027-07-30T00:00:00Z")),
            ("0 0 0 ? * 6#3", "UTC", Some("2027-05-21T00:00:00Z")),
            ("0 0 0 ? * 6L", "UTC", Some("2027-05-28T00:00:00Z")),
            ("0 0 0 ? * L", "UTC", Some("2027-05-08T00:00:00Z")),
            ("0 0 0 29 2 ?", "UTC", Some("2028-02-29T00:00:00Z")),
            ("0 0 0 1 1 ? 2020", "UTC", None),
        ] {
            let cron = Cron::parse(expression, Some(zone_name)).unwrap();
            assert_eq!(
                cron.find_next_fire_time(start_time),
                expected_time.map(parse_unix_micros),
                "{expression}"
            );
        }
    }

    #[test]
    fn rejects_malformed_expressions() {
        for expression in [
            "",
            "* * * * *",
            "60 * * * * ?",
            "0/0 * * * * ?",
            "0 0 0 1 * MON",
            "0 0 0 ? * ?",
        ] {
            assert!(Cron::parse(expression, None).is_err(), "{expression}");
        }
    }
}
