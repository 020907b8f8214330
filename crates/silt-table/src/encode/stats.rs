//! The minimum, maximum and null count of a leaf column, and their Parquet and Delta representations.

use arrow::datatypes::{Decimal128Type, DecimalType};
use chrono::{DateTime, Datelike};
use parquet::basic::Type;
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;
use silt_types::simd::run_vectorized;
use silt_types::text::MICROS_PER_DAY;
use silt_types::{SqlType, render};

use super::dictionary::load_inline_key;

/// A longer minimum or maximum is truncated to a prefix.
const MAX_BOUND_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum StatValue {
    Integer(i128),
    Float(f64),
    /// Truncated to one character more than [`MAX_BOUND_BYTES`], which preserves the order of the stored bounds.
    Bytes(Vec<u8>),
}

/// A minimum or maximum as it is stored.
struct StoredBound {
    value: StatValue,
    /// Whether `value` occurs in the column, which a truncated one may not.
    is_exact: bool,
}

/// The statistics of a leaf column in one column chunk or file.
#[derive(Clone, Debug, Default)]
pub struct ColumnStats {
    pub null_count: u64,
    min_max: Option<(StatValue, StatValue)>,
    /// Engines order NaN differently, so no bounds are stored for a column that has one.
    pub nan_count: u64,
}

impl ColumnStats {
    /// Adds the values that `other` describes.
    pub fn merge(&mut self, other: &Self) {
        self.null_count += other.null_count;
        self.nan_count += other.nan_count;
        if let Some((min, max)) = other.min_max.clone() {
            self.update_bounds(min, max);
        }
    }

    fn update_bounds(&mut self, min: StatValue, max: StatValue) {
        let Some((current_min, current_max)) = &mut self.min_max else {
            self.min_max = Some((min, max));
            return;
        };
        if min < *current_min {
            *current_min = min;
        }
        if max > *current_max {
            *current_max = max;
        }
    }

    /// Adds `value_count` booleans, of which `true_count` are true. `value_count` must not be 0.
    pub fn add_booleans(&mut self, true_count: usize, value_count: usize) {
        self.add_integers(&[
            u8::from(true_count == value_count),
            u8::from(true_count > 0),
        ]);
    }

    /// Adds integers, or the integer representations of dates, timestamps or decimals.
    pub fn add_integers<T: Copy + Ord + Into<i128>>(&mut self, values: &[T]) {
        if let Some(&first) = values.first() {
            let (min, max) = run_vectorized(
                #[inline(always)]
                || {
                    values.iter().fold((first, first), |(min, max), &value| {
                        (min.min(value), max.max(value))
                    })
                },
            );
            self.update_bounds(
                StatValue::Integer(min.into()),
                StatValue::Integer(max.into()),
            );
        }
    }

    /// Adds floating-point numbers.
    pub fn add_floats<T: Copy + Into<f64>>(&mut self, values: &[T]) {
        if values.is_empty() {
            return;
        }
        // The integer keys have IEEE 754's total order, in which NaNs are outermost, and their loop is vectorized.
        let keys = values
            .iter()
            .map(|&value| flip_negative_bits(value.into().to_bits() as i64));
        let (min_key, max_key) = run_vectorized(
            #[inline(always)]
            || {
                keys.fold((i64::MAX, i64::MIN), |(min, max), key| {
                    (min.min(key), max.max(key))
                })
            },
        );
        let min = f64::from_bits(flip_negative_bits(min_key) as u64);
        let max = f64::from_bits(flip_negative_bits(max_key) as u64);
        if min.is_nan() || max.is_nan() {
            self.nan_count += values
                .iter()
                .filter(|&&value| value.into().is_nan())
                .count() as u64;
        }
        // A bound of zero must include both -0.0 and 0.0.
        self.update_bounds(
            StatValue::Float(if min == 0.0 { -0.0 } else { min }),
            StatValue::Float(if max == 0.0 { 0.0 } else { max }),
        );
    }

    /// Adds strings, each of which is given as a slice that starts with it, and its length.
    #[inline(always)]
    pub fn add_strings<'a>(&mut self, strings: impl Iterator<Item = (&'a [u8], usize)>) {
        // The first 8 bytes, as a big-endian integer, decide most comparisons.
        let mut keyed_strings = strings.map(|(bytes, length)| {
            (
                load_inline_key(bytes, length.min(8))[0].swap_bytes(),
                &bytes[..length],
            )
        });
        let Some(mut min) = keyed_strings.next() else {
            return;
        };
        let mut max = min;
        for keyed in keyed_strings {
            if keyed.0 <= min.0 && keyed < min {
                min = keyed;
            } else if keyed.0 >= max.0 && keyed > max {
                max = keyed;
            }
        }
        let truncate =
            |bytes: &[u8]| StatValue::Bytes(bytes[..bytes.len().min(MAX_BOUND_BYTES + 4)].to_vec());
        self.update_bounds(truncate(min.1), truncate(max.1));
    }

    /// Returns the minimum and maximum to store for a column of the type `ty`, if both are valid.
    fn get_stored_bounds(&self, ty: &SqlType) -> Option<[StoredBound; 2]> {
        if self.nan_count > 0 {
            return None;
        }
        let (min, max) = self.min_max.clone()?;
        Some([
            truncate_bound(min, "", ty)?,
            truncate_bound(max, "\u{10ffff}", ty)?,
        ])
    }

    /// Returns `true` if all values are within the range of `ty`, which the Parquet format does not enforce.
    pub fn is_within_range(&self, ty: &SqlType) -> bool {
        let range = match *ty {
            SqlType::Byte => i8::MIN.into()..=i8::MAX.into(),
            SqlType::Short => i16::MIN.into()..=i16::MAX.into(),
            SqlType::Decimal { precision, .. } => {
                1 - 10_i128.pow(precision.into())..=10_i128.pow(precision.into()) - 1
            }
            _ => return true,
        };
        match &self.min_max {
            Some((StatValue::Integer(min), StatValue::Integer(max))) => {
                range.contains(min) && range.contains(max)
            }
            min_max => min_max.is_none(),
        }
    }

    /// Returns the statistics of a column chunk of `leaf`, whose Delta type is `ty`.
    pub fn to_parquet(&self, ty: &SqlType, leaf: &ColumnDescriptor) -> Statistics {
        let nan_count = Some(self.nan_count);
        match leaf.physical_type() {
            Type::BOOLEAN => {
                Statistics::Boolean(self.to_typed(ty, |value| value.to_integer() != 0))
            }
            Type::INT32 => Statistics::Int32(self.to_typed(ty, |value| value.to_integer() as i32)),
            Type::INT64 => Statistics::Int64(self.to_typed(ty, |value| value.to_integer() as i64)),
            Type::FLOAT => Statistics::Float(
                self.to_typed(ty, |value| value.to_float() as f32)
                    .with_nan_count(nan_count),
            ),
            Type::DOUBLE => Statistics::Double(
                self.to_typed(ty, StatValue::to_float)
                    .with_nan_count(nan_count),
            ),
            Type::BYTE_ARRAY => {
                Statistics::ByteArray(self.to_typed(ty, |value| value.to_byte_array(leaf)))
            }
            _ => Statistics::FixedLenByteArray(
                self.to_typed(ty, |value| value.to_byte_array(leaf).into()),
            ),
        }
    }

    fn to_typed<T>(&self, ty: &SqlType, convert: impl Fn(&StatValue) -> T) -> ValueStatistics<T> {
        let null_count = Some(self.null_count);
        let Some([min, max]) = self.get_stored_bounds(ty) else {
            return ValueStatistics::new(None, None, None, null_count, false);
        };
        ValueStatistics::new(
            Some(convert(&min.value)),
            Some(convert(&max.value)),
            None,
            null_count,
            false,
        )
        .with_min_is_exact(min.is_exact)
        .with_max_is_exact(max.is_exact)
    }

    /// Returns the minimum and maximum as JSON, if the Delta log can represent both.
    pub fn format_delta_bounds(&self, ty: &SqlType) -> Option<[String; 2]> {
        let [min, max] = self.get_stored_bounds(ty)?;
        Some([min.value.format_json(ty)?, max.value.format_json(ty)?])
    }
}

impl StatValue {
    fn to_integer(&self) -> i128 {
        if let Self::Integer(value) = *self {
            value
        } else {
            0
        }
    }

    fn to_float(&self) -> f64 {
        if let Self::Float(value) = *self {
            value
        } else {
            0.0
        }
    }

    fn to_byte_array(&self, leaf: &ColumnDescriptor) -> ByteArray {
        match self {
            Self::Bytes(bytes) => bytes.clone().into(),
            _ => self.to_integer().to_be_bytes()[16 - leaf.type_length() as usize..]
                .to_vec()
                .into(),
        }
    }

    fn format_json(self, ty: &SqlType) -> Option<String> {
        match (self, ty) {
            (_, SqlType::Boolean | SqlType::Binary) => None,
            (Self::Integer(days), SqlType::Date) => {
                format_json_datetime(days * i128::from(MICROS_PER_DAY), "%Y-%m-%d")
            }
            (Self::Integer(micros), SqlType::Timestamp) => {
                format_json_datetime(micros, "%Y-%m-%dT%H:%M:%S%.fZ")
            }
            (Self::Integer(micros), SqlType::TimestampNtz) => {
                format_json_datetime(micros, "%Y-%m-%dT%H:%M:%S%.f")
            }
            (Self::Integer(unscaled), &SqlType::Decimal { precision, scale }) => Some(
                Decimal128Type::format_decimal(unscaled, precision, scale as i8),
            ),
            (Self::Integer(value), _) => Some(value.to_string()),
            (Self::Float(value), _) => {
                serde_json::Number::from_f64(value).map(|number| number.to_string())
            }
            (Self::Bytes(bytes), _) => str::from_utf8(&bytes).ok().map(render::format_json_string),
        }
    }
}

/// Converts the bits of an `f64` to an integer with the same total order, or back.
#[inline(always)]
fn flip_negative_bits(bits: i64) -> i64 {
    bits ^ (((bits >> 63) as u64) >> 1) as i64
}

/// Replaces a long string with a prefix and `suffix`. Returns `None` if that would not be a valid bound.
fn truncate_bound(value: StatValue, suffix: &str, ty: &SqlType) -> Option<StoredBound> {
    match value {
        StatValue::Bytes(bytes) if bytes.len() > MAX_BOUND_BYTES => {
            let prefix = bytes[..MAX_BOUND_BYTES].utf8_chunks().next()?.valid();
            // The suffix U+10FFFF starts with the byte 0xf4, so it exceeds any character that starts with less.
            if *ty != SqlType::String || bytes[prefix.len()] >= 0xf4 {
                return None;
            }
            Some(StoredBound {
                value: StatValue::Bytes([prefix, suffix].concat().into_bytes()),
                is_exact: false,
            })
        }
        value => Some(StoredBound {
            value,
            is_exact: true,
        }),
    }
}

/// Returns a JSON string, or `None` if the year does not have four digits.
fn format_json_datetime(micros: i128, pattern: &str) -> Option<String> {
    let datetime = DateTime::from_timestamp_micros(micros.try_into().ok()?)?;
    (1..=9999)
        .contains(&datetime.year())
        .then(|| format!("\"{}\"", datetime.format(pattern)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_string_bounds(value: &str) -> Option<[String; 2]> {
        let mut stats = ColumnStats::default();
        stats.add_strings([(value.as_bytes(), value.len())].into_iter());
        Some(
            stats
                .format_delta_bounds(&SqlType::String)?
                .map(|json| serde_json::from_str(&json).unwrap()),
        )
    }

    #[test]
    fn truncated_bounds_enclose_the_value_or_are_omitted() {
        for prefix_length in 60..=66 {
            let value = "a".repeat(prefix_length) + "日本語";
            let [min, max] = format_string_bounds(&value).unwrap();
            assert!(
                min.len() <= MAX_BOUND_BYTES && min <= value && value <= max,
                "{prefix_length}"
            );
        }
        assert_eq!(
            format_string_bounds(&("a".repeat(MAX_BOUND_BYTES) + "\u{10ffff}z")),
            None
        );
    }

    #[test]
    fn float_bounds_include_both_zeros_and_are_omitted_with_a_nan() {
        let mut stats = ColumnStats::default();
        stats.add_floats(&[0.0_f64]);
        assert_eq!(
            stats.format_delta_bounds(&SqlType::Double).unwrap(),
            ["-0.0", "0.0"]
        );
        stats.add_floats(&[1.0, f64::NAN, -f64::NAN]);
        assert_eq!(stats.nan_count, 2);
        assert_eq!(stats.format_delta_bounds(&SqlType::Double), None);
    }

    #[test]
    fn range_check_uses_the_logical_type() {
        let mut stats = ColumnStats::default();
        stats.add_integers(&[-999, 128]);
        assert!(stats.is_within_range(&SqlType::Decimal {
            precision: 3,
            scale: 0
        }));
        assert!(!stats.is_within_range(&SqlType::Decimal {
            precision: 2,
            scale: 0
        }));
        assert!(!stats.is_within_range(&SqlType::Byte));
    }
}
