//! Spark's ANSI CAST. Unlike the implicit conversions of a load, it can round and truncate.

mod fast_path;
mod from_string;
mod to_string;

use arrow::array::ArrayRef;
use silt_types::SqlType::{self, *};
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result};

use crate::calendar::{self, DateTimeUnit, MICROS_PER_SECOND};
use crate::decimal::{self, RoundingMode, WideDecimal};
use crate::error::create_type_mismatch_error;
use crate::interval::{self, Interval};
use crate::types::{self, format_type, is_floating, is_integral, is_temporal};
use crate::value::{Value, ValueReader, ValueWriter};
use crate::variant::VariantNode;
pub use fast_path::parse_string_array;
pub use to_string::{format_double, format_value};

/// The scale of a count of microseconds when it is read as seconds.
const MICROS_SCALE: i32 = 6;

/// A validated cast between two types.
pub struct Cast {
    source_type: SqlType,
    target_type: SqlType,
    options: CastOptions,
}

/// The settings that affect the result of a cast.
#[derive(Clone, Copy)]
pub struct CastOptions {
    /// The session time zone.
    pub zone: Zone,
    /// Whether a value that fails to convert becomes NULL.
    pub is_try: bool,
}

impl Cast {
    /// Creates a cast. Fails if Spark does not allow a cast from `source_type` to `target_type`.
    pub fn new(
        source_type: &SqlType,
        target_type: &SqlType,
        zone: Zone,
        is_try: bool,
    ) -> Result<Self> {
        if !types::can_cast(source_type, target_type) {
            let error = create_type_mismatch_error(format!(
                "{} cannot be cast to {}",
                format_type(source_type),
                format_type(target_type)
            ));
            return Err(error.with_hint(match (source_type, target_type) {
                (_, Date) | (Date, _) => {
                    "use `to_date` with a pattern, `date_from_unix_date` or `unix_date`"
                }
                (String, _) => "use `from_json` or `split`",
                (_, Variant) => "use `to_variant_object`",
                _ => "cast it to STRING first, or build the value with a function",
            }));
        }
        Ok(Self {
            source_type: source_type.clone(),
            target_type: target_type.clone(),
            options: CastOptions { zone, is_try },
        })
    }

    /// Casts every value of `array`.
    pub fn cast_array(&self, array: &ArrayRef) -> Result<ArrayRef> {
        if let Some(result) = fast_path::try_cast_array(self, array) {
            return result;
        }
        let reader = ValueReader::new(array.as_ref());
        let mut writer = ValueWriter::new(&self.target_type.to_arrow(), array.len());
        for row in 0..array.len() {
            writer.push(&self.options.cast_value(
                reader.get(row),
                &self.source_type,
                &self.target_type,
            )?)?;
        }
        writer.finish()
    }
}

impl CastOptions {
    /// Returns these options with `is_try` disabled.
    pub fn to_strict(self) -> Self {
        Self {
            is_try: false,
            ..self
        }
    }

    /// Casts one `value` from type `source` to type `target`.
    pub fn cast_value<'a>(
        self,
        value: Value<'a>,
        source: &SqlType,
        target: &SqlType,
    ) -> Result<Value<'a>> {
        match self.convert_value(value, source, target) {
            Err(_) if self.is_try => Ok(Value::Null),
            result => result,
        }
    }

    fn convert_value<'a>(
        self,
        value: Value<'a>,
        source: &SqlType,
        target: &SqlType,
    ) -> Result<Value<'a>> {
        Ok(match (source, target) {
            _ if value.is_null() || source == target => value,
            (Variant, _) => VariantNode::decode(&value)?.cast_to(target, self)?,
            (_, Variant) => VariantNode::from_value(&value, source, self.zone)?.encode()?,
            (_, String) => format_value(&value, source, self.zone).into(),
            (String, Binary) => value,
            (String, _) => from_string::parse_value(value.as_str(), target, self.zone)?,
            _ if is_temporal(source) && is_temporal(target) => {
                self.cast_temporal(value.as_i64(), source, target)?.into()
            }
            _ if interval::is_interval(target) => value,
            _ if target.is_nested() => self.cast_nested(value, source, target)?,
            _ => cast_numeric(&value, source, target)
                .ok_or_else(|| self.create_overflow_error(&value, source, target))?,
        })
    }

    fn cast_temporal(self, value: i64, source: &SqlType, target: &SqlType) -> Result<i64> {
        let local_micros = match source {
            Date => calendar::combine_date_and_time(value, 0)?,
            _ => calendar::get_effective_zone(source, self.zone).to_local(value),
        };
        Ok(match target {
            Date => calendar::split_timestamp(local_micros).0,
            _ => calendar::get_effective_zone(target, self.zone).to_utc(local_micros),
        })
    }

    fn cast_nested<'a>(
        self,
        value: Value<'a>,
        source: &SqlType,
        target: &SqlType,
    ) -> Result<Value<'a>> {
        let Value::List(children) = value else {
            return Ok(Value::Null);
        };
        let Some(type_pairs) = types::zip_children(source, target) else {
            return Ok(Value::Null);
        };
        let children = children.into_iter().enumerate();
        children
            .map(|(index, child)| match target {
                Struct(_) => self.cast_value(child, type_pairs[index].0, type_pairs[index].1),
                Array { .. } => self.cast_value(child, type_pairs[0].0, type_pairs[0].1),
                _ => {
                    // A map key cannot be NULL, so a failure must propagate to the map.
                    let key = self.to_strict().cast_value(
                        child.get_element(0).clone(),
                        type_pairs[0].0,
                        type_pairs[0].1,
                    )?;
                    let value = self.cast_value(
                        child.get_element(1).clone(),
                        type_pairs[1].0,
                        type_pairs[1].1,
                    )?;
                    Ok(Value::List(vec![key, value]))
                }
            })
            .collect()
    }

    fn create_overflow_error(self, value: &Value, source: &SqlType, target: &SqlType) -> Error {
        let formatted = format_value(value, source, self.zone);
        match target {
            Decimal { .. } => decimal::create_out_of_range_error(&formatted, target),
            Timestamp if !value.as_f64().is_finite() => {
                from_string::create_invalid_input_error(&formatted, target)
            }
            _ => Error::new(
                ErrorClass::CastOverflow,
                format!("{formatted} is out of range for {target}"),
            )
            .with_hint("cast to a wider type, or use `try_cast` to get NULL"),
        }
    }
}

/// Casts between numbers, booleans and timestamps, which convert as seconds since the epoch.
/// Returns `None` on overflow.
fn cast_numeric(value: &Value, source: &SqlType, target: &SqlType) -> Option<Value<'static>> {
    if is_floating(source) {
        return cast_float(value.as_f64(), target);
    }
    let (unscaled, scale) = match (source, interval::get_unit_range(source)) {
        (Boolean, _) => (value.is_true().into(), 0),
        (Timestamp, _) => (value.as_i128(), MICROS_SCALE),
        (_, Some((_, DateTimeUnit::Second))) => {
            (Interval::from_value(value).micros.into(), MICROS_SCALE)
        }
        (_, Some((_, end_unit))) => {
            // One of the two components is zero.
            let interval = Interval::from_value(value);
            (
                ((interval.months | interval.micros) / end_unit.length()).into(),
                0,
            )
        }
        _ => (value.as_i128(), decimal::get_scale(source)),
    };
    match target {
        Boolean => Some((unscaled != 0).into()),
        Float if is_integral(source) => Some(f64::from(unscaled as f32).into()),
        Float => Some(f64::from(decimal::to_f64(unscaled, scale) as f32).into()),
        Double => Some(decimal::to_f64(unscaled, scale).into()),
        Timestamp => to_integer_value(
            decimal::rescale(unscaled, MICROS_SCALE - scale, RoundingMode::Down)?,
            target,
        ),
        Decimal { .. } => to_decimal_value(
            decimal::rescale(
                unscaled,
                decimal::get_scale(target) - scale,
                RoundingMode::HalfUp,
            )?,
            target,
        ),
        _ => {
            let rounding = if *source == Timestamp {
                RoundingMode::Floor
            } else {
                RoundingMode::Down
            };
            to_integer_value(decimal::rescale(unscaled, -scale, rounding)?, target)
        }
    }
}

fn cast_float(float: f64, target: &SqlType) -> Option<Value<'static>> {
    match target {
        Boolean => Some((float != 0.0).into()),
        Float => Some(f64::from(float as f32).into()),
        Double => Some(float.into()),
        Timestamp => truncate_float(float * MICROS_PER_SECOND as f64, target),
        Decimal { .. } if !float.is_finite() => Some(Value::Null),
        Decimal { scale, .. } => to_decimal_value(
            WideDecimal::from_f64(float)?.to_scale((*scale).into(), RoundingMode::HalfUp)?,
            target,
        ),
        _ => truncate_float(float, target),
    }
}

fn truncate_float(float: f64, target: &SqlType) -> Option<Value<'static>> {
    // 2^63 equals `i64::MAX` as a double, so Spark accepts it and saturates. NaN fails the comparison.
    if float.abs() <= i64::MAX as f64 {
        to_integer_value((float as i64).into(), target)
    } else {
        None
    }
}

fn to_integer_value(integer: i128, target: &SqlType) -> Option<Value<'static>> {
    let integer = i64::try_from(integer).ok()?;
    types::is_in_range(target, integer).then_some(Value::Int(integer))
}

fn to_decimal_value(unscaled: i128, target: &SqlType) -> Option<Value<'static>> {
    decimal::is_in_range(unscaled, target).then_some(Value::Decimal(unscaled))
}
