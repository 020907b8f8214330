//! Decodes, casts and encodes VARIANT values.

use chrono::{DateTime, Utc};
use parquet_variant::{
    ObjectFieldBuilder, Variant, VariantBuilder, VariantBuilderExt, VariantDecimal4,
    VariantDecimal8, VariantDecimal16,
};
use silt_types::render::{format_excerpt, format_json_object};
use silt_types::text::{DatePattern, Zone};
use silt_types::{Error, ErrorClass, Result, SqlType};

use crate::cast::{CastOptions, format_value};
use crate::json::{self, JsonFormatter, JsonKind, JsonPath, JsonValue, PathSegment};
use crate::value::Value;
use crate::{calendar, decimal, types};

/// A decoded VARIANT value.
pub enum VariantNode {
    /// The variant null, which is distinct from SQL NULL.
    Null,
    /// A primitive value and its SQL type.
    Scalar(Value<'static>, SqlType),
    /// The elements of an array.
    Array(Vec<VariantNode>),
    /// The members of an object, as name and value.
    Object(Vec<(String, VariantNode)>),
}

impl VariantNode {
    /// Decodes a variant from its struct of metadata and value.
    pub fn decode(encoded: &Value) -> Result<Self> {
        Ok(Self::decode_at_path(encoded, &JsonPath(Vec::new()))?.unwrap_or(Self::Null))
    }

    /// Decodes only the value at `path`. Returns `None` if the path does not exist.
    pub fn decode_at_path(encoded: &Value, path: &JsonPath) -> Result<Option<Self>> {
        let mut variant = Variant::try_new(
            encoded.get_element(0).as_bytes(),
            encoded.get_element(1).as_bytes(),
        )
        .map_err(create_malformed_error)?;
        for segment in &path.0 {
            let child = match (variant, segment) {
                (Variant::Object(members), PathSegment::Member { name, .. }) => members.get(name),
                (Variant::List(elements), PathSegment::Index(index)) => elements.get(*index),
                _ => None,
            };
            let Some(child) = child else { return Ok(None) };
            variant = child;
        }
        Ok(Some(Self::from_variant(variant)))
    }

    fn from_variant(variant: Variant) -> Self {
        match variant {
            Variant::Null => Self::Null,
            Variant::List(elements) => {
                Self::Array(elements.iter().map(Self::from_variant).collect())
            }
            Variant::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|(name, member)| (name.to_owned(), Self::from_variant(member)))
                    .collect(),
            ),
            Variant::BooleanTrue => Self::Scalar(true.into(), SqlType::Boolean),
            Variant::BooleanFalse => Self::Scalar(false.into(), SqlType::Boolean),
            Variant::Int8(_) | Variant::Int16(_) | Variant::Int32(_) | Variant::Int64(_) => {
                Self::Scalar(variant.as_int64().into(), SqlType::Long)
            }
            Variant::Float(float) => Self::Scalar(Value::Float(float.into()), SqlType::Float),
            Variant::Double(float) => Self::Scalar(float.into(), SqlType::Double),
            Variant::Decimal4(number) => {
                Self::from_decimal(number.integer().into(), number.scale())
            }
            Variant::Decimal8(number) => {
                Self::from_decimal(number.integer().into(), number.scale())
            }
            Variant::Decimal16(number) => Self::from_decimal(number.integer(), number.scale()),
            Variant::Date(date) => {
                Self::Scalar(calendar::to_epoch_days(date).into(), SqlType::Date)
            }
            Variant::TimestampMicros(instant) | Variant::TimestampNanos(instant) => {
                Self::Scalar(instant.timestamp_micros().into(), SqlType::Timestamp)
            }
            Variant::TimestampNtzMicros(local) | Variant::TimestampNtzNanos(local) => Self::Scalar(
                local.and_utc().timestamp_micros().into(),
                SqlType::TimestampNtz,
            ),
            Variant::Binary(bytes) => Self::Scalar(bytes.to_vec().into(), SqlType::Binary),
            Variant::Time(time) => Self::Scalar(time.to_string().into(), SqlType::String),
            Variant::Uuid(uuid) => Self::Scalar(uuid.to_string().into(), SqlType::String),
            Variant::String(_) | Variant::ShortString(_) => Self::Scalar(
                variant.as_string().map(str::to_owned).into(),
                SqlType::String,
            ),
        }
    }

    /// Strips trailing zeros from the fraction, as Spark does.
    fn from_decimal(mut unscaled: i128, mut scale: u8) -> Self {
        while scale > 0 && unscaled % 10 == 0 {
            unscaled /= 10;
            scale -= 1;
        }
        let precision = decimal::count_digits(unscaled).max(scale.into());
        Self::Scalar(
            Value::Decimal(unscaled),
            decimal::create_bounded_type(precision, scale.into()),
        )
    }

    /// Converts parsed JSON. Returns `None` if an object has a duplicate key.
    pub fn from_json(json: &JsonValue) -> Option<Self> {
        Some(match &json.kind {
            JsonKind::Null => Self::Null,
            JsonKind::Bool(value) => Self::Scalar((*value).into(), SqlType::Boolean),
            JsonKind::String(string) => Self::Scalar(string.to_string().into(), SqlType::String),
            JsonKind::Number => Self::from_json_number(json.raw)?,
            JsonKind::Array(elements) => Self::Array(
                elements
                    .iter()
                    .map(Self::from_json)
                    .collect::<Option<_>>()?,
            ),
            JsonKind::Object(json_members) => {
                let mut members = Vec::with_capacity(json_members.len());
                for (name, value) in json_members {
                    members.push((name.to_string(), Self::from_json(value)?));
                }
                members.sort_by(|left, right| left.0.cmp(&right.0));
                if members.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                    return None;
                }
                Self::Object(members)
            }
        })
    }

    fn from_json_number(literal: &str) -> Option<Self> {
        if let Ok(integer) = literal.parse() {
            return Some(Self::Scalar(Value::Int(integer), SqlType::Long));
        }
        if !literal.contains(['e', 'E'])
            && let Some((unscaled, ty)) = decimal::parse_literal(literal)
        {
            return Some(Self::Scalar(Value::Decimal(unscaled), ty));
        }
        Some(Self::Scalar(
            Value::Float(literal.parse().ok()?),
            SqlType::Double,
        ))
    }

    /// Converts a `value` of type `ty`. Map keys are formatted as strings in `zone`.
    pub fn from_value(value: &Value, ty: &SqlType, zone: Zone) -> Result<Self> {
        let children = value.as_list();
        Ok(match ty {
            _ if value.is_null() => Self::Null,
            SqlType::Variant => Self::decode(value)?,
            SqlType::Array { element, .. } => Self::Array(
                children
                    .iter()
                    .map(|child| Self::from_value(child, element, zone))
                    .collect::<Result<_>>()?,
            ),
            SqlType::Map {
                key: key_type,
                value: value_type,
                ..
            } => {
                let mut members = Vec::with_capacity(children.len());
                for entry in children {
                    let name = format_value(entry.get_element(0), key_type, zone);
                    members.push((
                        name,
                        Self::from_value(entry.get_element(1), value_type, zone)?,
                    ));
                }
                Self::Object(members)
            }
            SqlType::Struct(fields) => {
                let mut members = Vec::with_capacity(children.len());
                for (field, child) in fields.iter().zip(children) {
                    members.push((
                        field.name.clone(),
                        Self::from_value(child, &field.ty, zone)?,
                    ));
                }
                Self::Object(members)
            }
            _ => Self::Scalar(value.clone().into_owned(), ty.clone()),
        })
    }

    /// Encodes the variant as a struct of metadata and value.
    pub fn encode(&self) -> Result<Value<'static>> {
        let mut builder = VariantBuilder::new();
        self.append_to(&mut builder)?;
        let (metadata, value) = builder.finish();
        Ok(Value::List(vec![metadata.into(), value.into()]))
    }

    fn append_to(&self, builder: &mut impl VariantBuilderExt) -> Result<()> {
        match self {
            Self::Null => builder.append_value(Variant::Null),
            Self::Scalar(value, ty) => builder.append_value(encode_scalar(value, ty)?),
            Self::Array(elements) => {
                let mut list = builder.try_new_list().map_err(create_malformed_error)?;
                for element in elements {
                    element.append_to(&mut list)?;
                }
                list.finish();
            }
            Self::Object(members) => {
                let mut object = builder.try_new_object().map_err(create_malformed_error)?;
                for (name, member) in members {
                    member.append_to(&mut ObjectFieldBuilder::new(name, &mut object))?;
                }
                object.finish();
            }
        }
        Ok(())
    }

    /// Serializes the variant as JSON, with timestamps in `zone`.
    pub fn to_json(&self, zone: Zone) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Scalar(value, SqlType::Timestamp) => {
                let offset = DatePattern::compile("xxx")
                    .ok()
                    .and_then(|pattern| pattern.format(value.as_i64(), zone));
                format!(
                    "\"{}{}\"",
                    format_value(value, &SqlType::Timestamp, zone),
                    offset.unwrap_or_default()
                )
            }
            Self::Scalar(value, ty) => JsonFormatter::new(zone).format_scalar(value, ty),
            Self::Array(elements) => json::format_array(
                elements
                    .iter()
                    .map(|element| element.to_json(zone))
                    .collect(),
            ),
            Self::Object(members) => format_json_object(
                members
                    .iter()
                    .map(|(name, member)| (name, member.to_json(zone))),
            ),
        }
    }

    /// Casts the variant to `target_type`. With `options.is_try`, a value that fails becomes NULL.
    pub fn cast_to(&self, target_type: &SqlType, options: CastOptions) -> Result<Value<'static>> {
        match (self, target_type) {
            (_, SqlType::Variant) => self.encode(),
            (Self::Null, _) => Ok(Value::Null),
            (Self::Scalar(value, source_type), _) if types::can_cast(source_type, target_type) => {
                match options
                    .to_strict()
                    .cast_value(value.clone(), source_type, target_type)
                {
                    Ok(converted) => Ok(converted),
                    Err(_) => self.handle_cast_failure(target_type, options),
                }
            }
            (_, SqlType::String) => Ok(self.to_json(options.zone).into()),
            (
                Self::Array(elements),
                SqlType::Array {
                    element: element_type,
                    ..
                },
            ) => elements
                .iter()
                .map(|element| element.cast_to(element_type, options))
                .collect(),
            (Self::Object(members), SqlType::Map { key, value, .. })
                if **key == SqlType::String =>
            {
                members
                    .iter()
                    .map(|(name, member)| {
                        Ok(Value::List(vec![
                            name.clone().into(),
                            member.cast_to(value, options)?,
                        ]))
                    })
                    .collect()
            }
            (Self::Object(members), SqlType::Struct(fields)) => fields
                .iter()
                .map(
                    |field| match members.iter().find(|(name, _)| *name == field.name) {
                        Some((_, member)) => member.cast_to(&field.ty, options),
                        None => Ok(Value::Null),
                    },
                )
                .collect(),
            _ => self.handle_cast_failure(target_type, options),
        }
    }

    fn handle_cast_failure(
        &self,
        target_type: &SqlType,
        options: CastOptions,
    ) -> Result<Value<'static>> {
        if options.is_try {
            return Ok(Value::Null);
        }
        let message = format!(
            "cannot cast the variant {} to {target_type}",
            format_excerpt(&self.to_json(options.zone))
        );
        Err(Error::new(ErrorClass::InvalidVariantCast, message)
            .with_hint("use `try_variant_get` or `try_cast` to get NULL"))
    }
}

fn create_malformed_error(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorClass::MalformedRecord,
        format!("malformed variant: {cause}"),
    )
}

fn encode_scalar<'v>(value: &'v Value, ty: &SqlType) -> Result<Variant<'v, 'v>> {
    Ok(match *ty {
        SqlType::Boolean => value.is_true().into(),
        SqlType::Float => Variant::Float(value.as_f64() as f32),
        SqlType::Double => Variant::Double(value.as_f64()),
        SqlType::Decimal { scale, .. } => {
            match decimal::count_digits(value.as_i128()).max(scale.into()) {
                ..=9 => VariantDecimal4::try_new(value.as_i128() as i32, scale)
                    .map_err(create_malformed_error)?
                    .into(),
                10..=18 => VariantDecimal8::try_new(value.as_i128() as i64, scale)
                    .map_err(create_malformed_error)?
                    .into(),
                _ => VariantDecimal16::try_new(value.as_i128(), scale)
                    .map_err(create_malformed_error)?
                    .into(),
            }
        }
        SqlType::String => value.as_str().into(),
        SqlType::Binary => Variant::Binary(value.as_bytes()),
        SqlType::Date => Variant::Date(calendar::to_naive_date(value.as_i64())?),
        SqlType::Timestamp => Variant::TimestampMicros(to_datetime(value.as_i64())?),
        SqlType::TimestampNtz => {
            Variant::TimestampNtzMicros(to_datetime(value.as_i64())?.naive_utc())
        }
        _ => encode_integer(value.as_i64()),
    })
}

/// Uses the narrowest integer encoding that represents `integer`.
fn encode_integer(integer: i64) -> Variant<'static, 'static> {
    if let Ok(narrowed) = integer.try_into() {
        Variant::Int8(narrowed)
    } else if let Ok(narrowed) = integer.try_into() {
        Variant::Int16(narrowed)
    } else if let Ok(narrowed) = integer.try_into() {
        Variant::Int32(narrowed)
    } else {
        Variant::Int64(integer)
    }
}

fn to_datetime(micros: i64) -> Result<DateTime<Utc>> {
    DateTime::from_timestamp_micros(micros).ok_or_else(calendar::create_overflow_error)
}
