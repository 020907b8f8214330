//! The causes of a failed cast, and the hint for each.

use crate::SqlType;

/// The reason that a value cannot be cast to its column's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastErrorKind {
    /// The value does not have the type's syntax.
    Invalid,
    /// The value is outside the type's range.
    Overflow,
    /// The cast would round or truncate the value.
    Inexact,
    /// The type was inferred, and a number would not preserve the value's representation, such as `007`.
    NonCanonicalNumber,
    /// The type was inferred from a sample, and the value changes the inferred type.
    RequiresWiderType,
}

impl CastErrorKind {
    /// Returns the hint for a failed cast of `value` to `target_type`.
    pub fn get_hint(self, value: &str, target_type: &SqlType) -> &'static str {
        use SqlType::*;
        let value = value.trim();
        let is_numeric_type = matches!(
            target_type,
            Byte | Short | Int | Long | Float | Double | Decimal { .. }
        );
        let has_digits = value.contains(|character: char| character.is_ascii_digit());
        let is_localized_number = has_digits
            && value.chars().all(|character| {
                character.is_ascii_digit() || "+-.,' \u{a0}\u{202f}’".contains(character)
            });
        match (self, target_type) {
            (Self::NonCanonicalNumber, _) => {
                "the column's type was inferred, and a number would not preserve this representation; \
                 load such values into a STRING column"
            }
            (Self::Overflow, Timestamp) => {
                "a number is read as epoch seconds; convert other units in a SELECT, such as with `timestamp_millis`"
            }
            (Self::Overflow, _) => "correct the value, or load into a column of a wider type",
            (Self::Inexact, Date) => {
                "a DATE would drop the time of day; load into a TIMESTAMP column"
            }
            (Self::Inexact, TimestampNtz) => {
                "a TIMESTAMP_NTZ would drop the time zone; load into a TIMESTAMP column"
            }
            (Self::Inexact, _) => {
                "silt does not round; correct the value, or load into a column that holds all its digits"
            }
            (_, Date) if has_digits => {
                "set `dateFormat` to the dates' pattern, such as 'dd/MM/yyyy' or 'M/d/yyyy'"
            }
            (_, Timestamp | TimestampNtz) if has_digits => {
                "set `timestampFormat` to the timestamps' pattern, such as 'dd/MM/yyyy HH:mm:ss' or \
                 'M/d/yyyy h:mm a'; month and weekday names must be English"
            }
            _ if is_numeric_type && is_localized_number => {
                "set `locale` to the numbers' locale, such as 'de-DE' for 1.200,5 or 'en-US' for 1,200.5"
            }
            _ => {
                "correct the value, set `nullValue` to it if it represents NULL, \
                 or keep such values with `rescuedDataColumn`"
            }
        }
    }
}
