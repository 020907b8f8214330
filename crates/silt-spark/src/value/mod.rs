//! A dynamically typed value, for functions that are evaluated one row at a time.
//!
//! A value carries no SQL type and mirrors Arrow's physical layout: dates and timestamps are
//! integers, a struct is the list of its fields, and a map is a list of `[key, value]` lists.

mod read;
mod write;

use std::borrow::Cow;
use std::cmp::Ordering;

pub use read::ValueReader;
pub use write::{ValueWriter, build_array};

/// One SQL value. Strings and binaries borrow from their Arrow array where possible.
#[derive(Clone, Debug, Default)]
pub enum Value<'a> {
    /// SQL NULL.
    #[default]
    Null,
    /// A BOOLEAN.
    Bool(bool),
    /// An integer of any width, a date in days, or a timestamp in microseconds.
    Int(i64),
    /// A FLOAT or DOUBLE.
    Float(f64),
    /// The unscaled value of a DECIMAL.
    Decimal(i128),
    /// A STRING.
    String(Cow<'a, str>),
    /// A BINARY.
    Bytes(Cow<'a, [u8]>),
    /// The elements of an array, the entries of a map, or the fields of a struct.
    List(Vec<Value<'a>>),
}

/// The binder checks argument types, so the only other variant that an accessor can receive is
/// `Null`. It then returns zero or an empty slice.
impl<'a> Value<'a> {
    /// Returns `true` for SQL NULL.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Returns `true` for the boolean TRUE, and `false` for FALSE and NULL.
    #[inline]
    pub fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    /// Returns the value of an integer, date or timestamp.
    #[inline]
    pub fn as_i64(&self) -> i64 {
        if let Self::Int(value) = self {
            *value
        } else {
            0
        }
    }

    /// Returns the value of a FLOAT or DOUBLE.
    #[inline]
    pub fn as_f64(&self) -> f64 {
        if let Self::Float(value) = self {
            *value
        } else {
            0.0
        }
    }

    /// Returns the unscaled value of a decimal or an integer.
    #[inline]
    pub fn as_i128(&self) -> i128 {
        if let Self::Decimal(unscaled) = self {
            *unscaled
        } else {
            self.as_i64().into()
        }
    }

    /// Returns the value of a string.
    #[inline]
    pub fn as_str(&self) -> &str {
        if let Self::String(string) = self {
            string
        } else {
            ""
        }
    }

    /// Returns the bytes of a binary or a string.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        if let Self::Bytes(bytes) = self {
            bytes
        } else {
            self.as_str().as_bytes()
        }
    }

    /// Returns the elements of an array, the entries of a map, or the fields of a struct.
    #[inline]
    pub fn as_list(&self) -> &[Value<'a>] {
        if let Self::List(elements) = self {
            elements
        } else {
            &[]
        }
    }

    /// Returns the field or element at `index`, or NULL if `index` is out of bounds.
    pub fn get_element(&self, index: usize) -> &Value<'a> {
        self.as_list().get(index).unwrap_or(&Value::Null)
    }

    /// Copies any borrowed data.
    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Decimal(value) => Value::Decimal(value),
            Self::String(string) => string.into_owned().into(),
            Self::Bytes(bytes) => bytes.into_owned().into(),
            Self::List(elements) => elements.into_iter().map(Value::into_owned).collect(),
        }
    }
}

/// Spark's ordering for values of one type: NULL sorts first, NaN sorts last, and -0.0 equals 0.0.
impl Ord for Value<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Bool(left), Self::Bool(right)) => left.cmp(right),
            (Self::Int(left), Self::Int(right)) => left.cmp(right),
            (Self::Float(left), Self::Float(right)) => left
                .partial_cmp(right)
                .unwrap_or_else(|| left.is_nan().cmp(&right.is_nan())),
            (Self::Decimal(left), Self::Decimal(right)) => left.cmp(right),
            (Self::List(left), Self::List(right)) => left.cmp(right),
            (Self::Null, _) | (_, Self::Null) => other.is_null().cmp(&self.is_null()),
            _ => self.as_bytes().cmp(other.as_bytes()),
        }
    }
}

impl PartialOrd for Value<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Value<'_> {}

macro_rules! impl_from_for_value {
    ($($source:ty => $convert:expr,)*) => {$(
        impl<'a> From<$source> for Value<'a> {
            #[inline]
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

impl_from_for_value! {
    bool => Self::Bool,
    i64 => Self::Int,
    u32 => |number: u32| Self::Int(number.into()),
    usize => |count| Self::Int(count as i64),
    f64 => Self::Float,
    &'a str => |string| Self::String(Cow::Borrowed(string)),
    String => |string| Self::String(Cow::Owned(string)),
    &'a [u8] => |bytes| Self::Bytes(Cow::Borrowed(bytes)),
    Vec<u8> => |bytes| Self::Bytes(Cow::Owned(bytes)),
    &Value<'a> => Value::clone,
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<'a, T: Into<Value<'a>>> FromIterator<T> for Value<'a> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        Self::List(elements.into_iter().map(Into::into).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_sorts_first_and_nan_sorts_last() {
        let ascending = [
            Value::Null,
            f64::NEG_INFINITY.into(),
            0.0.into(),
            f64::INFINITY.into(),
            f64::NAN.into(),
        ];
        assert!(ascending.is_sorted_by(|left, right| left < right));
    }

    #[test]
    fn signed_zeros_and_nans_are_equal() {
        assert_eq!(Value::Float(-0.0), Value::Float(0.0));
        assert_eq!(Value::Float(f64::NAN), Value::Float(-f64::NAN));
    }
}
