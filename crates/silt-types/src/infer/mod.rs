//! Type inference: the narrowest type that represents all observed values of a column.
//!
//! Merging inferred types is commutative and associative, so files can be sampled in parallel.

mod fields;
mod numeric_bounds;

use crate::text::swar::{self, PaddedSlice};
use crate::text::{ParseOptions, Syntax, Zone};
use crate::{Error, ErrorClass, Result, SqlType, TypeSource};
pub use fields::InferredFields;
pub use numeric_bounds::NumericBounds;

/// An element of the type lattice, which summarizes the values observed so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum InferredType {
    /// No non-NULL value.
    #[default]
    Null,
    /// Only whitespace, which is NULL in a numeric or datetime column.
    Blank,
    /// Only `true` and `false`.
    Boolean,
    /// Only numbers.
    Number(NumericBounds),
    /// Only dates.
    Date,
    /// Timestamps, and possibly dates.
    Timestamp,
    /// Any values, stored as strings.
    String,
    /// A scalar type that a file declares.
    Declared(SqlType),
    /// An array, with its element type.
    Array(Box<InferredType>),
    /// A map, with its key and value types.
    Map(Box<InferredType>, Box<InferredType>),
    /// A struct.
    Struct(InferredFields),
    /// An XML element.
    XmlElement(Box<XmlElementType>),
}

/// The inferred type of an XML element: a scalar if it only has text content, otherwise a struct.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct XmlElementType {
    /// The type of the text content.
    pub text_type: InferredType,
    /// The name of the field for the text content, if the element is a struct.
    pub value_tag: String,
    /// The attributes and child elements.
    pub fields: InferredFields,
    /// Whether the element occurs more than once in a parent, which makes it an array.
    pub is_repeated: bool,
}

impl XmlElementType {
    /// Returns the type of one occurrence of the element.
    fn to_occurrence_type(&self) -> InferredType {
        if self.fields.entries.is_empty() {
            return self.text_type.clone();
        }
        let mut fields = self.fields.clone();
        if !matches!(self.text_type, InferredType::Null | InferredType::Blank)
            && let Ok(text_type) = fields.get_or_insert(&self.value_tag)
        {
            *text_type = self.text_type.clone();
        }
        InferredType::Struct(fields)
    }
}

/// The format-specific options for converting inferred types to column types.
#[derive(Clone, Copy, Debug, Default)]
pub struct InferenceOptions {
    /// Infer INT instead of BIGINT for integers in the 32-bit range.
    pub infer_int: bool,
    /// Sort new fields by name.
    pub sort_fields: bool,
    /// Infer DECIMAL instead of DOUBLE.
    pub prefer_decimal: bool,
    /// Omit fields that are always NULL.
    pub drop_null_fields: bool,
    /// The values are a sample, so the types are provisional.
    pub is_sample: bool,
}

impl InferredType {
    /// Widens this type to represent the values of `other` too. Fails if declared types conflict.
    pub fn merge(&mut self, other: InferredType) -> Result<()> {
        match (&mut *self, other) {
            (_, Self::Null) => {}
            (Self::Null | Self::Blank, other) => *self = other,
            (_, Self::Blank)
            | (Self::Boolean, Self::Boolean)
            | (Self::Date, Self::Date)
            | (Self::Timestamp, Self::Date | Self::Timestamp) => {}
            (Self::Date, Self::Timestamp) => *self = Self::Timestamp,
            (Self::Number(left), Self::Number(right)) => left.merge(right),
            (Self::Array(left), Self::Array(right)) => left.merge(*right)?,
            (Self::Struct(left), Self::Struct(right)) => left.merge(right)?,
            (Self::XmlElement(left), Self::XmlElement(right)) => {
                left.is_repeated |= right.is_repeated;
                left.text_type.merge(right.text_type)?;
                left.fields.merge(right.fields)?;
            }
            (Self::Map(left_key, left_value), Self::Map(right_key, right_value)) => {
                left_key.merge(*right_key)?;
                left_value.merge(*right_value)?;
            }
            (Self::Declared(left), Self::Declared(right)) => {
                *left = find_common_type(left, &right)
                    .ok_or_else(|| create_merge_error(left, &right))?;
            }
            (left, right) if left.has_declared_type() || right.has_declared_type() => {
                return Err(create_merge_error(
                    &left.to_display_type(),
                    &right.to_display_type(),
                ));
            }
            _ => *self = Self::String,
        }
        Ok(())
    }

    /// Widens this type to represent the unparsed value `input` too.
    pub fn observe_value(
        &mut self,
        input: PaddedSlice,
        options: &ParseOptions,
        syntax: Syntax,
    ) -> Result<()> {
        let has_default_syntax = options.has_period_separator(syntax)
            && options.date_format.is_none()
            && options.timestamp_format.is_none();
        let matches_current_type = match self {
            Self::String => true,
            Self::Boolean => swar::parse_boolean(input).is_some(),
            Self::Date => has_default_syntax && swar::parse_date(input).is_some(),
            Self::Timestamp => {
                has_default_syntax
                    && swar::parse_timestamp(
                        input,
                        swar::TimestampOptions {
                            zone: Zone::UTC,
                            allow_offset: true,
                        },
                    )
                    .is_some()
            }
            _ => false,
        };
        if matches_current_type {
            return Ok(());
        }
        if has_default_syntax
            && let Some((integer_digits, scale)) = swar::count_short_number_digits(input)
        {
            return self.merge(Self::Number(NumericBounds::from_short_number(
                integer_digits,
                scale,
            )));
        }
        match str::from_utf8(input.as_bytes()) {
            Ok(input) => self.merge(options.infer_type(input, syntax)),
            Err(_) => self.merge(Self::String),
        }
    }

    fn has_declared_type(&self) -> bool {
        match self {
            Self::Declared(_) | Self::Map(..) => true,
            Self::Array(element) => element.has_declared_type(),
            Self::Struct(fields) => fields
                .entries
                .iter()
                .any(|(_, field_type)| field_type.has_declared_type()),
            _ => false,
        }
    }

    /// Returns the type to show in an error message.
    fn to_display_type(&self) -> SqlType {
        self.to_column_type(&InferenceOptions::default())
            .map_or(SqlType::String, |(ty, _)| ty)
    }

    /// Returns the column type and its source, or `None` if no column results, as for an always empty object.
    pub fn to_column_type(&self, options: &InferenceOptions) -> Option<(SqlType, TypeSource)> {
        let inferred_source = if options.is_sample {
            TypeSource::Sampled
        } else {
            TypeSource::Inferred
        };
        let all_null_source = if options.is_sample {
            TypeSource::AllNullSample
        } else {
            TypeSource::Declared
        };
        let ty = match self {
            Self::Null if options.drop_null_fields => return None,
            Self::Null | Self::Blank => return Some((SqlType::String, all_null_source)),
            Self::Boolean => SqlType::Boolean,
            Self::Number(bounds) => bounds.to_column_type(options),
            Self::Date => SqlType::Date,
            Self::Timestamp => SqlType::Timestamp,
            Self::String => SqlType::String,
            Self::Declared(ty) => return Some((ty.clone(), TypeSource::Declared)),
            Self::XmlElement(element) if element.is_repeated => {
                return Self::Array(Box::new(element.to_occurrence_type())).to_column_type(options);
            }
            Self::XmlElement(element) => {
                return element.to_occurrence_type().to_column_type(options);
            }
            Self::Array(element) => {
                return match element.to_column_type(options) {
                    Some((element_type, type_source)) => {
                        Some((SqlType::array(element_type), type_source))
                    }
                    None if options.drop_null_fields => None,
                    None => Some((SqlType::array(SqlType::String), all_null_source)),
                };
            }
            Self::Map(key, value) => {
                let (key_type, _) = key.to_column_type(options)?;
                let (value_type, _) = value.to_column_type(options)?;
                return Some((SqlType::map(key_type, value_type), TypeSource::Declared));
            }
            Self::Struct(fields) => {
                let mut columns = Vec::new();
                fields.append_missing_columns(&mut columns, options);
                if columns.is_empty() {
                    return None;
                }
                SqlType::Struct(columns)
            }
        };
        // STRING accepts every value unchanged, so an inferred STRING behaves like a declared one.
        let type_source = if ty == SqlType::String {
            TypeSource::Declared
        } else {
            inferred_source
        };
        Some((ty, type_source))
    }

    /// Appends the inferred fields that are missing from the structs in `ty`.
    fn append_missing_fields(&self, ty: &mut SqlType, options: &InferenceOptions) {
        match (self, ty) {
            (Self::Struct(fields), SqlType::Struct(columns)) => {
                fields.append_missing_columns(columns, options)
            }
            (Self::XmlElement(_), SqlType::Array { element, .. }) => {
                self.append_missing_fields(element, options)
            }
            (Self::XmlElement(element), ty) => element
                .to_occurrence_type()
                .append_missing_fields(ty, options),
            (
                Self::Array(child),
                SqlType::Array {
                    element: child_type,
                    ..
                },
            )
            | (
                Self::Map(_, child),
                SqlType::Map {
                    value: child_type, ..
                },
            ) => {
                child.append_missing_fields(child_type, options);
            }
            _ => {}
        }
    }
}

/// Returns the narrowest type that represents every value of `left` and `right` without loss.
fn find_common_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType::*;
    match (left, right) {
        _ if left == right => Some(left.clone()),
        (Byte | Short | Int | Long, Byte | Short | Int | Long) => Some(
            if get_digit_counts(left) > get_digit_counts(right) {
                left
            } else {
                right
            }
            .clone(),
        ),
        (Byte | Short | Int | Float | Double, Byte | Short | Int | Float | Double) => Some(Double),
        _ => {
            let (left_integer_digits, left_scale) = get_digit_counts(left)?;
            let (right_integer_digits, right_scale) = get_digit_counts(right)?;
            let scale = left_scale.max(right_scale);
            let precision = left_integer_digits.max(right_integer_digits) + scale;
            (precision <= 38).then_some(Decimal { precision, scale })
        }
    }
}

/// Returns the number of digits before and after the decimal point of an integer or decimal type.
fn get_digit_counts(ty: &SqlType) -> Option<(u8, u8)> {
    match *ty {
        SqlType::Byte => Some((3, 0)),
        SqlType::Short => Some((5, 0)),
        SqlType::Int => Some((10, 0)),
        SqlType::Long => Some((20, 0)),
        SqlType::Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    }
}

fn create_merge_error(left: &SqlType, right: &SqlType) -> Error {
    Error::new(
        ErrorClass::CannotMergeSchemas,
        format!("a column is {left} in one file and {right} in another"),
    )
    .with_hint("declare the column's type in the table; each file's values are then cast to it")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_type_is_lossless_and_symmetric() {
        let create_decimal = |precision, scale| SqlType::Decimal { precision, scale };
        let cases = [
            (SqlType::Short, SqlType::Long, Some(SqlType::Long)),
            (SqlType::Int, SqlType::Float, Some(SqlType::Double)),
            (SqlType::Long, SqlType::Double, None),
            (
                SqlType::Int,
                create_decimal(5, 2),
                Some(create_decimal(12, 2)),
            ),
            (SqlType::Long, create_decimal(38, 19), None),
        ];
        for (left, right, expected) in cases {
            assert_eq!(
                find_common_type(&left, &right),
                expected,
                "{left} and {right}"
            );
            assert_eq!(
                find_common_type(&right, &left),
                expected,
                "{right} and {left}"
            );
        }
    }
}
