//! JSON parse errors. They allocate nothing until they are converted to an [`Error`].

use silt_types::{Error, ErrorClass, limits, render};

use super::lexer::Lexer;

/// The maximum number of input bytes that an error message quotes.
const MAX_CONTEXT_BYTES: usize = 24;

/// The reason that a record failed to parse at the lexer's position.
#[derive(Clone, Copy, Debug)]
pub enum JsonError {
    /// A syntax error, with a description of the expected input.
    Expected(&'static str),
    /// A value exceeds `maxNestingDepth`.
    TooDeep,
    /// A value exceeds `maxNumLen` or `maxStringLen`.
    TooLong,
    /// An object exceeds the column limit.
    TooManyFields,
    /// Two members of an object map to the same field or map key.
    DuplicateKey,
}

/// The result of lexing or decoding JSON.
pub type JsonResult<T = ()> = Result<T, JsonError>;

impl JsonError {
    /// Converts this to an error that quotes the input at the position of `lexer`.
    pub fn to_error(self, lexer: &Lexer) -> Error {
        let options = lexer.options;
        match self {
            Self::TooDeep if options.max_depth < limits::MAX_VALUE_DEPTH => {
                let message = format!(
                    "a value's nesting depth exceeds `maxNestingDepth` ({})",
                    options.max_depth
                );
                Error::new(ErrorClass::LimitExceeded, message)
            }
            Self::TooDeep => limits::create_value_depth_error(),
            Self::TooManyFields => limits::create_column_count_error(),
            Self::TooLong => {
                let mut message = format!(
                    "a value's length exceeds `maxNumLen` ({})",
                    options.max_number_length
                );
                if let Some(max_chars) = options.max_chars {
                    message += &format!(" or `maxStringLen` ({max_chars})");
                }
                Error::new(ErrorClass::LimitExceeded, message)
            }
            Self::DuplicateKey => {
                let message = format!(
                    "an object has a duplicate key, ignoring case, before {}",
                    format_context(lexer)
                );
                Error::new(ErrorClass::MalformedRecord, message).with_hint(
                    "load the object into a STRING or MAP column, \
                     or skip malformed records with `mode` or `badRecordsPath`",
                )
            }
            Self::Expected(expected) => {
                let message = format!(
                    "the record is not valid JSON: expected {expected}, found {}",
                    format_context(lexer)
                );
                Error::new(ErrorClass::MalformedRecord, message).with_hint(
                    "correct the record, allow its syntax with an option such as `allowComments`, \
                     or skip malformed records with `mode` or `badRecordsPath`",
                )
            }
        }
    }
}

/// Quotes the start of the input between the position of `lexer` and the end of the line.
fn format_context(lexer: &Lexer) -> String {
    let range =
        lexer.position.min(lexer.length)..lexer.length.min(lexer.position + MAX_CONTEXT_BYTES);
    match String::from_utf8_lossy(&lexer.padded_input[range])
        .lines()
        .next()
    {
        Some(context) if !context.is_empty() => render::format_excerpt(context),
        _ => "the end of the line".into(),
    }
}
