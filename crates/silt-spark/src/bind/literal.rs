//! The values and types of literals.

use silt_types::{Error, ErrorClass, Result, SqlType};

use crate::interval::Interval;
use crate::syntax::Literal;
use crate::value::Value;
use crate::{decimal, types};

/// Returns a syntax error if `literal` is out of range for its type, or is a malformed interval.
pub fn validate_literal(literal: &Literal) -> Result<()> {
    evaluate_literal(literal).map(drop)
}

pub(super) fn evaluate_literal(literal: &Literal) -> Result<(Value<'static>, SqlType)> {
    match literal {
        Literal::Null => Ok((Value::Null, SqlType::Void)),
        Literal::Boolean(flag) => Ok((Value::Bool(*flag), SqlType::Boolean)),
        Literal::String(value) => Ok((value.clone().into(), SqlType::String)),
        Literal::Number { numeral, suffix } => parse_number(numeral, suffix).ok_or_else(|| {
            Error::new(
                ErrorClass::Syntax,
                format!("the number {numeral:.60}{suffix} is out of range for its type"),
            )
        }),
        Literal::Interval(source) => match Interval::parse(source) {
            Some((interval, interval_type)) => Ok((interval.into(), interval_type)),
            None => Err(Error::new(
                ErrorClass::Syntax,
                format!("`{source:.60}` is not a valid interval"),
            )
            .with_hint("write INTERVAL 90 MINUTES; add months and days in two steps")),
        },
    }
}

fn parse_number(numeral: &str, suffix: &str) -> Option<(Value<'static>, SqlType)> {
    match suffix {
        "Y" => parse_integer(numeral, SqlType::Byte),
        "S" => parse_integer(numeral, SqlType::Short),
        "L" => parse_integer(numeral, SqlType::Long),
        "F" => check_finite(numeral.parse::<f32>().ok()?.into(), SqlType::Float),
        "BD" => parse_decimal(numeral),
        "" if !numeral.contains(['e', 'E']) => parse_integer(numeral, SqlType::Int)
            .or_else(|| parse_integer(numeral, SqlType::Long))
            .or_else(|| parse_decimal(numeral)),
        _ => check_finite(numeral.parse().ok()?, SqlType::Double),
    }
}

fn parse_integer(numeral: &str, integer_type: SqlType) -> Option<(Value<'static>, SqlType)> {
    let value = numeral.parse().ok()?;
    types::is_in_range(&integer_type, value).then_some((Value::Int(value), integer_type))
}

fn parse_decimal(numeral: &str) -> Option<(Value<'static>, SqlType)> {
    let (unscaled, decimal_type) = decimal::parse_literal(numeral)?;
    Some((Value::Decimal(unscaled), decimal_type))
}

fn check_finite(value: f64, float_type: SqlType) -> Option<(Value<'static>, SqlType)> {
    value
        .is_finite()
        .then_some((Value::Float(value), float_type))
}
