//! Errors that several modules return, and the depth limit that prevents stack overflow.

use std::fmt::Display;

use silt_types::{Error, ErrorClass, SqlType};

/// The maximum nesting depth of an expression in the SQL source, and the maximum height of a plan.
pub const MAX_DEPTH: usize = 256;

/// Returns the error for a query that exceeds a limit on depth or node count.
pub fn create_depth_limit_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        "the query exceeds the size or nesting depth limit",
    )
    .with_hint("split it into several statements that store intermediate results in tables")
}

/// Returns the error for a result, described by `subject`, that exceeds a size limit.
pub fn create_size_limit_error(subject: &str) -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("{subject} would exceed the size limit"),
    )
    .with_hint("check the count and length arguments")
}

/// Returns a `DATATYPE_MISMATCH` error.
pub fn create_type_mismatch_error(message: impl Display) -> Error {
    Error::new(ErrorClass::DatatypeMismatch, message).with_hint("convert the value with CAST")
}

/// Returns an `INVALID_PARAMETER_VALUE` error.
pub fn create_invalid_argument_error(message: impl Display) -> Error {
    Error::new(ErrorClass::InvalidParameterValue, message)
        .with_hint("docs/functions.md lists each function's parameters")
}

/// Returns the error for a query that is syntactically valid but cannot be executed.
pub fn create_invalid_query_error(message: impl Display) -> Error {
    Error::new(ErrorClass::QueryFailed, message)
}

/// Returns the error for a result, described by `subject`, that is outside the range of `ty`.
pub fn create_overflow_error(subject: impl Display, ty: &SqlType) -> Error {
    Error::new(
        ErrorClass::ArithmeticOverflow,
        format!("{subject} overflows {}", crate::types::format_type(ty)),
    )
    .with_hint("cast to a wider type first, or use a `try_` function such as `try_add` to get NULL")
}
