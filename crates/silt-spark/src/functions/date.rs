//! Date functions: field extraction, arithmetic and truncation.

use chrono::{Datelike, NaiveDate, Weekday};
use silt_types::{Error, ErrorClass, Result, render};

use super::{
    Function, RowArgs, define_builder, define_row, define_sql, get_string_literal, structure,
};
use crate::bind::Binder;
use crate::calendar::{self, DateTimeUnit};
use crate::error::create_invalid_argument_error;
use crate::expr::Expr;
use crate::interval;
use crate::value::Value;

/// The date functions.
pub const FUNCTIONS: &[Function] = &[
    define_row("year", "date -> int", "The year.", |args| {
        Ok(i64::from(get_date_arg(args)?.year()).into())
    }),
    define_row("quarter", "date -> int", "The quarter, 1 to 4.", |args| {
        Ok(get_date_arg(args)?.quarter().into())
    }),
    define_row("month", "date -> int", "The month, 1 to 12.", |args| {
        Ok(get_date_arg(args)?.month().into())
    }),
    define_row(
        "day, dayofmonth",
        "date -> int",
        "The day of the month.",
        |args| Ok(get_date_arg(args)?.day().into()),
    ),
    define_row("dayofyear", "date -> int", "The day of the year.", |args| {
        Ok(get_date_arg(args)?.ordinal().into())
    }),
    define_row(
        "dayofweek",
        "date -> int",
        "1 for Sunday to 7 for Saturday.",
        |args| Ok(get_date_arg(args)?.weekday().number_from_sunday().into()),
    ),
    define_row(
        "weekday",
        "date -> int",
        "0 for Monday to 6 for Sunday.",
        |args| Ok(get_date_arg(args)?.weekday().num_days_from_monday().into()),
    ),
    define_row(
        "weekofyear",
        "date -> int",
        "The ISO week number.",
        |args| Ok(get_date_arg(args)?.iso_week().week().into()),
    ),
    define_row("__year_of_week", "date -> int", "", |args| {
        Ok(i64::from(get_date_arg(args)?.iso_week().year()).into())
    }),
    define_sql(
        "dayname",
        "date -> string",
        "`Mon` to `Sun`.",
        "date_format(a, 'E')",
    ),
    define_sql(
        "monthname",
        "date -> string",
        "`Jan` to `Dec`.",
        "date_format(a, 'MMM')",
    ),
    define_builder(
        "date_part, datepart",
        "string, any -> int",
        "Extracts a field by name, like `extract(YEAR FROM d)`. Seconds are a decimal.",
        bind_date_part,
    ),
    define_row(
        "make_date",
        "int, int, int -> date",
        "A date from year, month and day.",
        make_date,
    ),
    define_row(
        "date_add, dateadd",
        "date, int -> date",
        "Adds a number of days.",
        |args| Ok((args.get_i64(0) + args.get_i64(1)).into()),
    ),
    define_row(
        "date_sub",
        "date, int -> date",
        "Subtracts a number of days.",
        |args| Ok((args.get_i64(0) - args.get_i64(1)).into()),
    ),
    define_row(
        "datediff, date_diff",
        "date, date -> int",
        "The days from the second date to the first.",
        |args| Ok((args.get_i64(0) - args.get_i64(1)).into()),
    ),
    define_row(
        "add_months",
        "date, int -> date",
        "Adds a number of months, clamping the day to the end of the month.",
        |args| calendar::add_months(args.get_i64(0), args.get_i64(1)).map(Value::Int),
    ),
    define_row(
        "last_day",
        "date -> date",
        "The last day of the month.",
        |args| {
            Ok(
                (calendar::add_months(truncate_date(DateTimeUnit::Month, args.get_i64(0))?, 1)?
                    - 1)
                .into(),
            )
        },
    ),
    define_row(
        "next_day",
        "date, string -> date",
        "The next date on a day of the week, such as `MO`, `Tue` or `Friday`.",
        find_next_weekday,
    ),
    define_row(
        "trunc",
        "date, string -> date",
        "The first day of the `YEAR`, `QUARTER`, `MONTH` or `WEEK`.",
        |args| match parse_truncation_unit(args.get_str(1)) {
            Some(unit) if unit < DateTimeUnit::Day => {
                truncate_date(unit, args.get_i64(0)).map(Value::Int)
            }
            _ => Ok(Value::Null),
        },
    ),
    define_row(
        "unix_date",
        "date -> int",
        "Days since the Unix epoch.",
        |args| Ok(args.get_i64(0).into()),
    ),
    define_row(
        "date_from_unix_date",
        "int -> date",
        "Converts days since the Unix epoch.",
        |args| Ok(args.get_i64(0).into()),
    ),
];

fn get_date_arg(args: RowArgs) -> Result<NaiveDate> {
    calendar::to_naive_date(args.get_i64(0))
}

/// Builds a date from the first three arguments: year, month and day.
pub fn make_date(args: RowArgs) -> Result<Value> {
    let year = args.get_i64(0);
    let month = args.get_i64(1);
    let day = args.get_i64(2);
    calendar::compute_epoch_days(year, month, day)
        .map(Value::Int)
        .ok_or_else(|| {
            Error::new(
                ErrorClass::DatetimeFieldOutOfBounds,
                format!("{year}-{month}-{day} is not a valid date"),
            )
            .with_hint("use `try_make_timestamp` to get NULL")
        })
}

/// Parses the unit argument of `trunc` and `date_trunc`.
pub fn parse_truncation_unit(name: &str) -> Option<DateTimeUnit> {
    const ABBREVIATIONS: [(&str, DateTimeUnit); 5] = [
        ("yyyy", DateTimeUnit::Year),
        ("yy", DateTimeUnit::Year),
        ("mm", DateTimeUnit::Month),
        ("mon", DateTimeUnit::Month),
        ("dd", DateTimeUnit::Day),
    ];
    if let Some(unit) = DateTimeUnit::from_name(name) {
        return Some(unit);
    }
    ABBREVIATIONS
        .into_iter()
        .find(|(abbreviation, _)| abbreviation.eq_ignore_ascii_case(name))
        .map(|(_, unit)| unit)
}

/// Returns the first day of the year, quarter, month or week that contains `epoch_days`.
pub fn truncate_date(unit: DateTimeUnit, epoch_days: i64) -> Result<i64> {
    let date = calendar::to_naive_date(epoch_days)?;
    match unit {
        _ if unit.is_month_based() => calendar::add_months(
            epoch_days - i64::from(date.day0()),
            -(i64::from(date.month0()) % unit.length()),
        ),
        DateTimeUnit::Week => Ok(epoch_days - i64::from(date.weekday().num_days_from_monday())),
        _ => Ok(epoch_days),
    }
}

fn find_next_weekday(args: RowArgs) -> Result<Value> {
    let name = args.get_str(1);
    let mut weekday = get_date_arg(args)?.weekday();
    for day_offset in 1..=7 {
        weekday = weekday.succ();
        if name.parse::<Weekday>() == Ok(weekday)
            || weekday.to_string()[..2].eq_ignore_ascii_case(name)
        {
            return Ok((args.get_i64(0) + day_offset).into());
        }
    }
    Err(create_invalid_argument_error(format!(
        "{} is not a day of the week",
        render::format_excerpt(name)
    )))
}

fn bind_date_part(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let field = get_string_literal(&args[0], "the field name")?;
    if interval::is_interval(&args[1].ty) {
        return bind_interval_part(binder, field, &args[1]);
    }
    let definition = match field.to_ascii_uppercase().as_str() {
        "YEAR" | "Y" | "YEARS" | "YR" | "YRS" => "year(b)",
        "YEAROFWEEK" => "__year_of_week(b)",
        "QUARTER" | "QTR" => "quarter(b)",
        "MONTH" | "MON" | "MONS" | "MONTHS" => "month(b)",
        "WEEK" | "W" | "WEEKS" => "weekofyear(b)",
        "DAY" | "D" | "DAYS" => "day(b)",
        "DAYOFWEEK" | "DOW" => "dayofweek(b)",
        "DAYOFWEEK_ISO" | "DOW_ISO" => "weekday(b) + 1",
        "DOY" => "dayofyear(b)",
        "HOUR" | "H" | "HOURS" | "HR" | "HRS" => "hour(b)",
        "MINUTE" | "M" | "MIN" | "MINS" | "MINUTES" => "minute(b)",
        "SECOND" | "S" | "SEC" | "SECONDS" | "SECS" => "__second_with_fraction(b)",
        _ => {
            return Err(create_invalid_argument_error(format!(
                "{} is not a date or time field",
                render::format_excerpt(field)
            )));
        }
    };
    binder.expand_definition(definition, &args)
}

fn bind_interval_part(binder: &mut Binder, field: &str, source: &Expr) -> Result<Expr> {
    let unit_range = interval::get_unit_range(&source.ty);
    let unit = DateTimeUnit::from_interval_name(field).filter(|unit| {
        unit_range
            .is_none_or(|(start_unit, _)| start_unit.is_month_based() == unit.is_month_based())
    });
    let definition = match unit {
        Some(DateTimeUnit::Year) => "int(a DIV 12)",
        Some(DateTimeUnit::Month) => "tinyint(a % 12)",
        Some(DateTimeUnit::Day) => "int(b DIV 86400000000)",
        Some(DateTimeUnit::Hour) => "tinyint(b DIV 3600000000 % 24)",
        Some(DateTimeUnit::Minute) => "tinyint(b DIV 60000000 % 60)",
        Some(DateTimeUnit::Second) => "(b % 60000000 * 0.000001)::DECIMAL(8,6)",
        _ => {
            return Err(create_invalid_argument_error(format!(
                "the interval has no field {}",
                render::format_excerpt(field)
            )));
        }
    };
    let months_and_micros: Vec<_> = structure::expand_fields(source)?
        .into_iter()
        .map(|field| field.value)
        .collect();
    binder.expand_definition(definition, &months_and_micros)
}
