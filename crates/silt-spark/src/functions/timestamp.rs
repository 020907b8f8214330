//! Timestamp functions: fields, epoch conversions, time zones, truncation and differences.

use chrono::Datelike;
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result, render};

use super::{Function, RowArgs, date, define_row, define_sql, define_try};
use crate::calendar::{self, DateTimeUnit, MICROS_PER_SECOND};
use crate::error::create_invalid_argument_error;
use crate::interval::Interval;
use crate::value::Value;

const SECONDS_PER_DAY: i64 = 86_400;

/// The timestamp functions.
pub const FUNCTIONS: &[Function] = &[
    define_row("hour", "S -> int", "The hour of the day.", |args| {
        Ok((get_micros_of_day(args) / DateTimeUnit::Hour.length()).into())
    }),
    define_row("minute", "S -> int", "The minute of the hour.", |args| {
        Ok((get_micros_of_day(args) / DateTimeUnit::Minute.length() % 60).into())
    }),
    define_row(
        "second",
        "S -> int",
        "The second of the minute, without its fraction.",
        |args| Ok((get_micros_of_day(args) / MICROS_PER_SECOND % 60).into()),
    ),
    define_row("__second_with_fraction", "S -> decimal(8,6)", "", |args| {
        Ok(Value::Decimal(
            (get_micros_of_day(args) % DateTimeUnit::Minute.length()).into(),
        ))
    }),
    define_sql(
        "timestamp_seconds",
        "N -> timestamp",
        "Converts seconds since the Unix epoch.",
        "a::TIMESTAMP",
    ),
    define_row(
        "timestamp_millis",
        "I -> timestamp",
        "Converts milliseconds since the Unix epoch.",
        |args| check_overflow(args.get_i64(0).checked_mul(1000)),
    ),
    define_row(
        "timestamp_micros",
        "I -> timestamp",
        "Converts microseconds since the Unix epoch.",
        |args| Ok(args.get_i64(0).into()),
    ),
    define_sql(
        "unix_seconds",
        "timestamp -> bigint",
        "Seconds since the Unix epoch.",
        "a::BIGINT",
    ),
    define_row(
        "unix_millis",
        "timestamp -> bigint",
        "Milliseconds since the Unix epoch.",
        |args| Ok(args.get_i64(0).div_euclid(1000).into()),
    ),
    define_row(
        "unix_micros",
        "timestamp -> bigint",
        "Microseconds since the Unix epoch.",
        |args| Ok(args.get_i64(0).into()),
    ),
    define_row(
        "from_utc_timestamp",
        "timestamp, string -> timestamp",
        "Converts a UTC time to local time in the zone.",
        |args| Ok(parse_zone_arg(args, 1)?.to_local(args.get_i64(0)).into()),
    ),
    define_row(
        "to_utc_timestamp",
        "timestamp, string -> timestamp",
        "Converts a local time in the zone to UTC.",
        |args| Ok(parse_zone_arg(args, 1)?.to_utc(args.get_i64(0)).into()),
    ),
    define_row(
        "convert_timezone",
        "string, string, timestamp_ntz -> timestamp_ntz",
        "Converts a local time from the first zone to the second.",
        |args| {
            Ok(parse_zone_arg(args, 1)?
                .to_local(parse_zone_arg(args, 0)?.to_utc(args.get_i64(2)))
                .into())
        },
    ),
    define_sql(
        "convert_timezone",
        "string, timestamp_ntz -> timestamp_ntz",
        "Converts a local time from the session time zone to the zone.",
        "convert_timezone(current_timezone(), a, b)",
    ),
    define_row(
        "make_timestamp, make_timestamp_ltz",
        "int, int, int, int, int, decimal(16,6), string? -> timestamp",
        "A timestamp from year, month, day, hour, minute, second and zone.",
        make_timestamp,
    ),
    define_row(
        "make_timestamp_ntz",
        "int, int, int, int, int, decimal(16,6) -> timestamp_ntz",
        "A local time from year, month, day, hour, minute and second.",
        make_timestamp,
    ),
    define_try("try_make_timestamp", "make_timestamp"),
    define_row(
        "date_trunc",
        "string, timestamp -> timestamp",
        "Truncates to the `YEAR`, `QUARTER`, `MONTH`, `WEEK`, `DAY`, `HOUR`… `MICROSECOND`.",
        truncate_timestamp,
    ),
    define_row(
        "timestampadd",
        "string, bigint, S -> S",
        "Adds a number of units: `timestampadd(HOUR, 2, t)`. `dateadd` also has this form.",
        add_units,
    ),
    define_row(
        "timestampdiff",
        "string, timestamp, timestamp -> bigint",
        "The number of complete units from the first timestamp to the second. `datediff` also has this form.",
        count_units_between,
    ),
    define_row(
        "months_between",
        "timestamp, timestamp, boolean=true -> double",
        "The months from the second timestamp to the first, rounded to 8 decimal places unless the third argument is `false`.",
        compute_months_between,
    ),
];

/// Converts the result of a checked operation to a value or a datetime overflow error.
pub fn check_overflow(result: Option<i64>) -> Result<Value<'static>> {
    result
        .map(Value::Int)
        .ok_or_else(calendar::create_overflow_error)
}

fn parse_zone_arg(args: RowArgs, index: usize) -> Result<Zone> {
    Ok(*args.get_compiled(index, calendar::parse_zone)?)
}

/// Returns the zone that converts the timestamp argument at `index` to local time.
pub fn get_arg_zone(args: RowArgs, index: usize) -> Zone {
    calendar::get_effective_zone(args.get_type(index), args.context.zone)
}

/// Returns the timestamp argument at `index` in local time.
pub fn get_local_micros(args: RowArgs, index: usize) -> i64 {
    get_arg_zone(args, index).to_local(args.get_i64(index))
}

fn get_micros_of_day(args: RowArgs) -> i64 {
    calendar::split_timestamp(get_local_micros(args, 0)).1
}

fn parse_unit(name: &str) -> Result<DateTimeUnit> {
    DateTimeUnit::from_name(name).ok_or_else(|| {
        create_invalid_argument_error(format!(
            "{} is not a valid time unit",
            render::format_excerpt(name)
        ))
    })
}

fn make_timestamp(args: RowArgs) -> Result<Value> {
    let hour = args.get_i64(3);
    let minute = args.get_i64(4);
    let micros = args.get(5).as_i128() as i64;
    if !(0..24).contains(&hour)
        || !(0..60).contains(&minute)
        || !(0..=DateTimeUnit::Minute.length()).contains(&micros)
    {
        let message = format!(
            "{hour}:{minute}:{} is not a valid time",
            micros / MICROS_PER_SECOND
        );
        return Err(Error::new(ErrorClass::DatetimeFieldOutOfBounds, message)
            .with_hint("use `try_make_timestamp` to get NULL"));
    }
    let micros_of_day = (hour * 60 + minute) * DateTimeUnit::Minute.length() + micros;
    let local_micros =
        calendar::combine_date_and_time(date::make_date(args)?.as_i64(), micros_of_day)?;
    let zone = if args.values.len() > 6 {
        parse_zone_arg(args, 6)?
    } else {
        calendar::get_effective_zone(&args.context.result_type, args.context.zone)
    };
    Ok(zone.to_utc(local_micros).into())
}

fn truncate_timestamp(args: RowArgs) -> Result<Value> {
    let Some(unit) = date::parse_truncation_unit(args.get_str(0)) else {
        return Ok(Value::Null);
    };
    let local_micros = get_local_micros(args, 1);
    if unit > DateTimeUnit::Day {
        return Ok((args.get_i64(1) - local_micros.rem_euclid(unit.length())).into());
    }
    let first_day = date::truncate_date(unit, calendar::split_timestamp(local_micros).0)?;
    Ok(args
        .context
        .zone
        .to_utc(calendar::combine_date_and_time(first_day, 0)?)
        .into())
}

fn add_units(args: RowArgs) -> Result<Value> {
    let unit = parse_unit(args.get_str(0))?;
    let count = args.get_i64(1);
    let instant = args.get_i64(2);
    if unit > DateTimeUnit::Day {
        return check_overflow(
            count
                .checked_mul(unit.length())
                .and_then(|micros| micros.checked_add(instant)),
        );
    }
    let step = if unit.is_month_based() {
        Interval {
            months: unit.length(),
            micros: 0,
        }
    } else {
        Interval {
            months: 0,
            micros: unit.length(),
        }
    };
    step.add_to(instant, count, get_arg_zone(args, 2))
        .map(Value::Int)
}

/// A local time, decomposed for month arithmetic.
struct MonthPosition {
    /// The number of months since January of year 0.
    month_index: i64,
    day_of_month: i64,
    micros_of_day: i64,
}

impl MonthPosition {
    fn from_local_micros(local_micros: i64) -> Result<Self> {
        let (epoch_days, micros_of_day) = calendar::split_timestamp(local_micros);
        let date = calendar::to_naive_date(epoch_days)?;
        let month_index = i64::from(date.year()) * 12 + i64::from(date.month0());
        Ok(Self {
            month_index,
            day_of_month: date.day().into(),
            micros_of_day,
        })
    }
}

fn count_units_between(args: RowArgs) -> Result<Value> {
    let unit = parse_unit(args.get_str(0))?;
    let start_micros = get_local_micros(args, 1);
    let end_micros = get_local_micros(args, 2);
    if !unit.is_month_based() {
        return check_overflow(
            end_micros
                .checked_sub(start_micros)
                .map(|micros| micros / unit.length()),
        );
    }
    let start = MonthPosition::from_local_micros(start_micros)?;
    let end = MonthPosition::from_local_micros(end_micros)?;
    let mut months = end.month_index - start.month_index;
    let remainder_sign = (end.day_of_month, end.micros_of_day)
        .cmp(&(start.day_of_month, start.micros_of_day)) as i64;
    // Opposite signs mean that the last month is incomplete.
    if months * remainder_sign < 0 {
        months += remainder_sign;
    }
    Ok((months / unit.length()).into())
}

fn compute_months_between(args: RowArgs) -> Result<Value> {
    let end_micros = get_local_micros(args, 0);
    let start_micros = get_local_micros(args, 1);
    let end = MonthPosition::from_local_micros(end_micros)?;
    let start = MonthPosition::from_local_micros(start_micros)?;
    let mut months = (end.month_index - start.month_index) as f64;
    if end.day_of_month == start.day_of_month
        || (is_last_day_of_month(end_micros) && is_last_day_of_month(start_micros))
    {
        return Ok(months.into());
    }
    let seconds = (end.day_of_month - start.day_of_month) * SECONDS_PER_DAY
        + end.micros_of_day / MICROS_PER_SECOND
        - start.micros_of_day / MICROS_PER_SECOND;
    months += seconds as f64 / (31 * SECONDS_PER_DAY) as f64;
    if args.get(2).is_true() {
        months = (months * 1e8 + 0.5).floor() / 1e8;
    }
    Ok(months.into())
}

fn is_last_day_of_month(local_micros: i64) -> bool {
    calendar::to_naive_date(calendar::split_timestamp(local_micros).0 + 1)
        .is_ok_and(|next_day| next_day.day() == 1)
}
