//! The documented limits. Input that exceeds one fails with `LIMIT_EXCEEDED`.

use crate::{Error, ErrorClass};

/// The maximum size of a record, after decompression.
pub const MAX_RECORD_BYTES: usize = 128 << 20;
/// The maximum nesting depth of a value in a file.
pub const MAX_VALUE_DEPTH: usize = 256;
/// The maximum nesting depth of a column's type. Delta readers cannot parse a much deeper schema.
pub const MAX_TYPE_DEPTH: usize = 32;
/// The maximum number of columns in a table, including nested fields.
pub const MAX_COLUMNS: usize = 20_000;
/// The maximum size of a SQL statement.
pub const MAX_STATEMENT_BYTES: usize = 16 << 20;

/// Creates the error for a record that exceeds [`MAX_RECORD_BYTES`].
pub fn create_record_size_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!(
            "a record exceeds the size limit of {} MiB",
            MAX_RECORD_BYTES >> 20
        ),
    )
    .with_hint("check for an unclosed quote or bracket, or an incorrect line separator")
}

/// Creates the error for a value that exceeds [`MAX_VALUE_DEPTH`].
pub fn create_value_depth_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("a value is nested more than {MAX_VALUE_DEPTH} levels deep"),
    )
    .with_hint("load the file as TEXT or BINARYFILE")
}

/// Creates the error for a type that exceeds [`MAX_TYPE_DEPTH`].
pub fn create_type_depth_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("a type is nested more than {MAX_TYPE_DEPTH} levels deep"),
    )
    .with_hint("store the deeper levels as JSON in a STRING column")
}

/// Creates the error for a schema or record that exceeds [`MAX_COLUMNS`].
pub fn create_column_count_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("the column count exceeds the limit of {MAX_COLUMNS}"),
    )
    .with_hint("check the separators; if an object's keys are data, declare it as a MAP")
}

/// Creates the error for a statement that exceeds [`MAX_STATEMENT_BYTES`].
pub fn create_statement_size_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!(
            "the SQL exceeds the size limit of {} MiB",
            MAX_STATEMENT_BYTES >> 20
        ),
    )
    .with_hint("load long lists of values from a file")
}
