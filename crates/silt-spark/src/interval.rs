//! Interval types and values, which exist only inside expressions.
//!
//! Delta has no interval type, so an interval is represented as a struct of months and
//! microseconds. The first field has the name of the type: `INTERVAL DAY TO SECOND`, or `INTERVAL`
//! for a calendar interval, which can have both components.

use silt_types::text::{MICROS_PER_DAY, Zone};
use silt_types::{Result, SqlType};

use crate::calendar::{self, DateTimeUnit, MICROS_PER_SECOND};
use crate::decimal::{RoundingMode, WideDecimal};
use crate::types;
use crate::value::Value;

/// The units that can start or end an interval type.
const FIELD_UNITS: [DateTimeUnit; 6] = [
    DateTimeUnit::Year,
    DateTimeUnit::Month,
    DateTimeUnit::Day,
    DateTimeUnit::Hour,
    DateTimeUnit::Minute,
    DateTimeUnit::Second,
];
/// The name of the second field, which identifies a struct as an interval.
const MICROS_FIELD_NAME: &str = " micros";

/// The value of an interval of any type.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    /// The year-month component.
    pub months: i64,
    /// The day-time component.
    pub micros: i64,
}

/// Creates the type `INTERVAL start_unit TO end_unit`.
pub fn create_type(start_unit: DateTimeUnit, end_unit: DateTimeUnit) -> SqlType {
    let suffix = if start_unit == end_unit {
        String::new()
    } else {
        format!(" TO {}", end_unit.name())
    };
    create_struct_type(format!("INTERVAL {}{suffix}", start_unit.name()))
}

/// Creates the calendar interval type, which can have both months and microseconds.
pub fn create_calendar_type() -> SqlType {
    create_struct_type("INTERVAL".into())
}

fn create_struct_type(type_name: String) -> SqlType {
    types::create_struct_type([
        (type_name, SqlType::Long),
        (MICROS_FIELD_NAME.into(), SqlType::Long),
    ])
}

/// Returns the SQL name of an interval type, or `None` for any other type.
pub fn get_type_name(ty: &SqlType) -> Option<&str> {
    match ty {
        SqlType::Struct(fields) if fields.len() == 2 && fields[1].name == MICROS_FIELD_NAME => {
            Some(&fields[0].name)
        }
        _ => None,
    }
}

/// Returns `true` if `ty` represents an interval.
pub fn is_interval(ty: &SqlType) -> bool {
    get_type_name(ty).is_some()
}

/// Returns the start and end unit, or `None` if `ty` is not a year-month or day-time interval.
pub fn get_unit_range(ty: &SqlType) -> Option<(DateTimeUnit, DateTimeUnit)> {
    let qualifier = get_type_name(ty)?.strip_prefix("INTERVAL ")?;
    let (start_name, end_name) = qualifier
        .split_once(" TO ")
        .unwrap_or((qualifier, qualifier));
    Some((
        DateTimeUnit::from_name(start_name)?,
        DateTimeUnit::from_name(end_name)?,
    ))
}

/// Returns the interval type that covers the units of both, if both are year-month or both day-time.
pub fn find_common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    let (left_start, left_end) = get_unit_range(left)?;
    let (right_start, right_end) = get_unit_range(right)?;
    let start_unit = if left_start < right_start {
        left_start
    } else {
        right_start
    };
    let end_unit = if left_end > right_end {
        left_end
    } else {
        right_end
    };
    if start_unit.is_month_based() != end_unit.is_month_based() {
        return None;
    }
    Some(create_type(start_unit, end_unit))
}

impl Interval {
    /// Reads an interval from its struct representation.
    pub fn from_value(value: &Value) -> Self {
        Self {
            months: value.get_element(0).as_i64(),
            micros: value.get_element(1).as_i64(),
        }
    }

    /// Adds the interval `multiplier` times to `instant`. Whole days are added in local time.
    pub fn add_to(self, instant: i64, multiplier: i64, zone: Zone) -> Result<i64> {
        let months = self.months.saturating_mul(multiplier);
        let micros = self.micros.saturating_mul(multiplier);
        calendar::add_interval(
            instant,
            months,
            micros / MICROS_PER_DAY,
            micros % MICROS_PER_DAY,
            zone,
        )
    }

    /// Parses `1 day 2 hours` or `1 02:00 day to minute`. Returns the value and its type.
    pub fn parse(input: &str) -> Option<(Self, SqlType)> {
        let mut interval = Self::default();
        let mut ty = None;
        for (amount, unit) in split_terms(input)? {
            let length = match unit {
                DateTimeUnit::Second => WideDecimal::parse(&amount)?
                    .to_scale(6, RoundingMode::Down)?
                    .try_into()
                    .ok()?,
                _ => amount.parse::<i64>().ok()?.checked_mul(unit.length())?,
            };
            let component = interval.get_component_mut(unit);
            *component = component.checked_add(length)?;
            let field_unit = FIELD_UNITS
                .into_iter()
                .find(|field_unit| *field_unit >= unit)
                .unwrap_or(DateTimeUnit::Second);
            let term_type = create_type(field_unit, field_unit);
            ty = Some(find_common_type(
                ty.as_ref().unwrap_or(&term_type),
                &term_type,
            )?);
        }
        Some((interval, ty?))
    }

    /// Formats the interval as Spark's CAST formats a value of `ty`.
    pub fn format_as(self, ty: &SqlType) -> String {
        let Some((start_unit, end_unit)) = get_unit_range(ty) else {
            return self.format_calendar_interval();
        };
        let total = if start_unit.is_month_based() {
            self.months
        } else {
            self.micros
        };
        let mut remainder = total.unsigned_abs();
        let mut output = String::from(if total < 0 { "-" } else { "" });
        for unit in FIELD_UNITS
            .into_iter()
            .filter(|unit| (start_unit..=end_unit).contains(unit))
        {
            let count = remainder / unit.length() as u64;
            remainder %= unit.length() as u64;
            output += &match unit {
                DateTimeUnit::Month if unit != start_unit => format!("-{count}"),
                DateTimeUnit::Year | DateTimeUnit::Month | DateTimeUnit::Day => count.to_string(),
                _ if unit == start_unit => format!("{count:02}"),
                DateTimeUnit::Hour => format!(" {count:02}"),
                _ => format!(":{count:02}"),
            };
        }
        if end_unit == DateTimeUnit::Second {
            output += &calendar::format_fraction(remainder as i64);
        }
        get_type_name(ty)
            .unwrap_or_default()
            .replacen(' ', &format!(" '{output}' "), 1)
    }

    fn format_calendar_interval(self) -> String {
        let mut remainder = self;
        let mut terms = Vec::new();
        for unit in FIELD_UNITS
            .into_iter()
            .filter(|unit| *unit != DateTimeUnit::Second)
        {
            let component = remainder.get_component_mut(unit);
            let count = *component / unit.length();
            *component %= unit.length();
            if count != 0 {
                terms.push(format!("{count} {}s", unit.name().to_lowercase()));
            }
        }
        if remainder.micros != 0 || terms.is_empty() {
            let sign = if remainder.micros < 0 { "-" } else { "" };
            let micros = remainder.micros.abs();
            let fraction = calendar::format_fraction(micros % MICROS_PER_SECOND);
            terms.push(format!(
                "{sign}{}{fraction} seconds",
                micros / MICROS_PER_SECOND
            ));
        }
        terms.join(" ")
    }

    fn get_component_mut(&mut self, unit: DateTimeUnit) -> &mut i64 {
        if unit.is_month_based() {
            &mut self.months
        } else {
            &mut self.micros
        }
    }
}

/// Splits an interval literal into pairs of a signed amount and its unit.
fn split_terms(input: &str) -> Option<Vec<(String, DateTimeUnit)>> {
    let tokens: Vec<_> = input
        .split_whitespace()
        .filter(|token| !token.eq_ignore_ascii_case("interval"))
        .collect();
    if let [amounts @ .., start_name, keyword, end_name] = &tokens[..]
        && keyword.eq_ignore_ascii_case("to")
    {
        let unit_range = DateTimeUnit::from_interval_name(start_name)?
            ..=DateTimeUnit::from_interval_name(end_name)?;
        let units: Vec<_> = FIELD_UNITS
            .into_iter()
            .filter(|unit| unit_range.contains(unit))
            .collect();
        let signed = amounts.join(" ");
        let sign = if signed.starts_with('-') { "-" } else { "" };
        let amounts: Vec<_> = signed[sign.len()..]
            .split([' ', ':', '-'])
            .map(|amount| format!("{sign}{amount}"))
            .collect();
        if amounts.len() != units.len() {
            return None;
        }
        return Some(amounts.into_iter().zip(units).collect());
    }
    tokens
        .chunks(2)
        .map(|term| {
            Some((
                term[0].to_owned(),
                DateTimeUnit::from_interval_name(term.get(1)?)?,
            ))
        })
        .collect()
}

impl From<Interval> for Value<'_> {
    fn from(interval: Interval) -> Self {
        Self::List(vec![interval.months.into(), interval.micros.into()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalize_literal(input: &str) -> Option<String> {
        Interval::parse(input).map(|(interval, ty)| interval.format_as(&ty))
    }

    #[test]
    fn both_literal_forms_are_parsed() {
        assert_eq!(
            normalize_literal("1 day 2 hours").unwrap(),
            "INTERVAL '1 02' DAY TO HOUR"
        );
        assert_eq!(
            normalize_literal("-1 02:30 day to minute").unwrap(),
            "INTERVAL '-1 02:30' DAY TO MINUTE"
        );
    }

    #[test]
    fn invalid_literals_are_rejected() {
        for input in ["", "1", "1 quarter", "1 year 1 day", "1 day to minute"] {
            assert_eq!(normalize_literal(input), None, "{input}");
        }
    }
}
