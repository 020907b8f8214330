//! The error type of every crate: a class to match on, a message, a location and a hint.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

/// A result whose error type defaults to [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The minimum Jaro-Winkler similarity, exclusive, at which a name is suggested.
const MIN_SUGGESTION_SIMILARITY: f64 = 0.8;

macro_rules! declare_error_classes {
    ($($variant:ident $name:literal $description:literal;)*) => {
        /// The category of an error. Class names are stable, and match Databricks' or Spark's where one exists.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum ErrorClass {
            $(#[doc = $description] $variant,)*
        }

        impl ErrorClass {
            /// The name and description of each class, for the manual.
            pub const ALL: &[(&str, &str)] = &[$(($name, $description),)*];

            /// Returns the class name, such as `CAST_OVERFLOW`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Returns the class whose [`name`](Self::name) is `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }
        }
    };
}

declare_error_classes! {
    AmbiguousHeader "AMBIGUOUS_HEADER" "The first line of a CSV file could be a title, a header or data.";
    AmbiguousReference "AMBIGUOUS_REFERENCE" "A name in a query matches more than one column.";
    AppendOnly "DELTA_CANNOT_MODIFY_APPEND_ONLY" "The table's `delta.appendOnly` forbids removing rows.";
    ArithmeticOverflow "ARITHMETIC_OVERFLOW" "An arithmetic result is outside the range of its type.";
    Cancelled "CANCELLED" "The statement was interrupted before it committed.";
    CannotDecodeUrl "CANNOT_DECODE_URL" "The argument of `url_decode` has a malformed `%` escape.";
    CannotMergeSchemas "CANNOT_MERGE_SCHEMAS" "A column has different types in two files, and they have no lossless common type.";
    CannotParseTimestamp "CANNOT_PARSE_TIMESTAMP" "A string does not match the datetime pattern passed to a function.";
    CastInvalidInput "CAST_INVALID_INPUT" "A value cannot be cast to its column's type without loss.";
    CastOverflow "CAST_OVERFLOW" "A value is outside the range of its column's type.";
    LocationNotEmpty "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION" "A new table's directory contains other files, which VACUUM would delete.";
    CheckViolated "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES" "A row violates a CHECK constraint or a generated column's expression.";
    CatalogError "CATALOG_ERROR" "The catalog in `SILT_HOME` cannot be opened or written.";
    CatalogNotFound "NO_SUCH_CATALOG_EXCEPTION" "The catalog does not exist.";
    CatalogExists "CATALOG_ALREADY_EXISTS" "The catalog already exists.";
    CommitUnknown "COMMIT_STATE_UNKNOWN" "The store did not confirm whether the commit succeeded. Retrying the load is safe.";
    ConversionInvalidInput "CONVERSION_INVALID_INPUT" "The argument of `to_binary` is not valid in the specified format, hex or base64.";
    ArityMismatch "COPY_INTO_COLUMN_ARITY_MISMATCH" "The field count of a file without a header differs from the table's column count.";
    CredentialsNotAllowed "COPY_INTO_CREDENTIALS_NOT_ALLOWED_ON" "The credential's keys do not apply to the URL's scheme.";
    CredentialsRequired "COPY_INTO_CREDENTIALS_REQUIRED" "A required key is missing from the credential.";
    EncryptionNotAllowed "COPY_INTO_ENCRYPTION_NOT_ALLOWED_ON" "`ENCRYPTION` does not apply to the URL's scheme.";
    EncryptionNotOnAzure "COPY_INTO_ENCRYPTION_NOT_SUPPORTED_FOR_AZURE" "`ENCRYPTION` is specified for an Azure URL.";
    EncryptionRequired "COPY_INTO_ENCRYPTION_REQUIRED" "`TYPE` or `MASTER_KEY` is missing from `ENCRYPTION`.";
    EncryptionUnexpected "COPY_INTO_ENCRYPTION_REQUIRED_WITH_EXPECTED" "`ENCRYPTION` has an invalid `TYPE` or a malformed `MASTER_KEY`.";
    SchemaMismatch "COPY_INTO_SCHEMA_MISMATCH_WITH_TARGET_TABLE" "A file has a column that is not in the table's schema.";
    ExpectationFailed "EXPECTATION_VIOLATED" "A row violates an expectation that is declared ON VIOLATION FAIL UPDATE.";
    FormatNotSupported "COPY_INTO_SOURCE_FILE_FORMAT_NOT_SUPPORTED" "The format is unknown, or the source is a Delta table.";
    InferenceFailed "COPY_INTO_SOURCE_SCHEMA_INFERENCE_FAILED" "The format or the columns cannot be inferred from the source files.";
    ValidateInvalidRows "COPY_INTO_SYNTAX_ERROR.VALIDATE_INVALID_ROWS" "The row count in `VALIDATE n ROWS` is not positive.";
    DatatypeMismatch "DATATYPE_MISMATCH" "An operator, function or cast does not accept an operand's type.";
    DatetimeFieldOutOfBounds "DATETIME_FIELD_OUT_OF_BOUNDS" "A field of a date or time, such as the month, is out of range.";
    DatetimeOverflow "DATETIME_OVERFLOW" "A computed date or time is out of range.";
    DuplicateColumns "DELTA_DUPLICATE_COLUMNS_FOUND" "Two columns have the same name, ignoring case.";
    ExceedsVarchar "DELTA_EXCEED_CHAR_VARCHAR_LIMIT" "A string exceeds the length of its CHAR or VARCHAR column.";
    TableCorrupt "DELTA_LOG_UNREADABLE" "The table's log or one of its data files cannot be read.";
    MissingTable "DELTA_MISSING_DELTA_TABLE_COPY_INTO" "No Delta table exists at COPY INTO's target path.";
    NotNullViolated "DELTA_NOT_NULL_CONSTRAINT_VIOLATED" "A NOT NULL column would be NULL.";
    NoColumns "DELTA_READ_TABLE_WITHOUT_COLUMNS" "A placeholder table was read before its first load.";
    UnsupportedTable "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE" "The table uses a Delta feature that silt cannot write.";
    DivideByZero "DIVIDE_BY_ZERO" "A query divides by zero.";
    DuplicatedMapKey "DUPLICATED_MAP_KEY" "A map would have a duplicate key.";
    UnreadableFile "FAILED_READ_FILE" "A source file is corrupt, or is not in the specified format or encoding.";
    FieldNotFound "FIELD_NOT_FOUND" "A query references a struct field that does not exist.";
    IdentityGiven "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED" "A value is specified for a column that is GENERATED ALWAYS AS IDENTITY.";
    Internal "INTERNAL_ERROR" "A bug in silt.";
    InvalidArrayIndex "INVALID_ARRAY_INDEX" "The index in `array[n]` is out of bounds.";
    InvalidElementAt "INVALID_ARRAY_INDEX_IN_ELEMENT_AT" "The index passed to `element_at` is out of bounds.";
    InvalidDatetimePattern "INVALID_DATETIME_PATTERN" "The datetime pattern passed to a function is malformed.";
    InvalidFormat "INVALID_FORMAT" "A number format is malformed, or a string does not match it.";
    InvalidIndexOfZero "INVALID_INDEX_OF_ZERO" "A 1-based index is 0.";
    InvalidOption "INVALID_OPTION" "An option's value is invalid, or two options conflict.";
    InvalidParameterValue "INVALID_PARAMETER_VALUE" "A function's argument has an invalid value.";
    InvalidPath "INVALID_PATH" "A path or glob is malformed.";
    InvalidTimezone "INVALID_TIMEZONE" "The time zone is unknown.";
    InvalidUrl "INVALID_URL" "The URL passed to `parse_url` is malformed.";
    InvalidVariantCast "INVALID_VARIANT_CAST" "A VARIANT value cannot be cast to the requested type.";
    Io "IO_ERROR" "A storage request failed or was rejected.";
    LedgerCorrupt "LEDGER_DAMAGED" "The load history is missing, corrupt or inconsistent with the table.";
    LimitExceeded "LIMIT_EXCEEDED" "The input exceeds a documented limit.";
    MalformedCharacterCoding "MALFORMED_CHARACTER_CODING" "A string or binary value cannot be converted with the specified character set.";
    MalformedRecord "MALFORMED_RECORD_IN_PARSING" "A record is invalid in its file's format.";
    MissingAggregation "MISSING_AGGREGATION" "A grouped query selects a column that is neither a grouping key nor aggregated.";
    NullMapKey "NULL_MAP_KEY" "A map would have a NULL key.";
    NumericOutOfRange "NUMERIC_VALUE_OUT_OF_RANGE" "A query's value has too many digits for its DECIMAL type.";
    Syntax "PARSE_SYNTAX_ERROR" "The SQL is malformed.";
    PathNotFound "PATH_NOT_FOUND" "The source, or a name in `FILES`, does not exist.";
    PermissionDenied "PERMISSION_DENIED" "The principal does not have a required privilege, or the store rejected the credential.";
    PrincipalNotFound "PRINCIPAL_DOES_NOT_EXIST" "The user or group does not exist.";
    LocationOverlap "INVALID_PARAMETER_VALUE.LOCATION_OVERLAP" "A path equals, contains or is inside the path of another location, volume or table.";
    MultipleMatches "DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE" "In a MERGE, two source rows would modify the same target row.";
    NotEmpty "SCHEMA_NOT_EMPTY" "The object to drop contains other objects, or other objects depend on it.";
    ObjectExists "RESOURCE_ALREADY_EXISTS" "The location, credential, principal, column or constraint already exists.";
    ObjectNotFound "RESOURCE_DOES_NOT_EXIST" "The location, credential, token or constraint does not exist.";
    VolumeExists "VOLUME_ALREADY_EXISTS" "The volume already exists.";
    VolumeNotFound "UC_VOLUME_NOT_FOUND" "The volume does not exist.";
    QueryFailed "QUERY_FAILED" "A query cannot be planned or executed.";
    RemainderByZero "REMAINDER_BY_ZERO" "The divisor of a remainder operation is zero.";
    RowsNotTraceable "ROWS_NOT_TRACEABLE" "The table no longer records which rows came from a loaded file.";
    SubqueryTooManyRows "SCALAR_SUBQUERY_TOO_MANY_ROWS" "A scalar subquery returned more than one row.";
    SchemaExists "SCHEMA_ALREADY_EXISTS" "The schema already exists.";
    SchemaNotFound "SCHEMA_NOT_FOUND" "The schema does not exist.";
    FileModified "SOURCE_FILE_MODIFIED" "A loaded file was modified, and `onModified` is `fail`.";
    TableExists "TABLE_OR_VIEW_ALREADY_EXISTS" "A table with that name or path already exists.";
    TableNotFound "TABLE_OR_VIEW_NOT_FOUND" "No table exists with that name or path.";
    UnknownField "UNKNOWN_FIELD_EXCEPTION" "A file has a new column, and the options forbid new columns.";
    UnknownOption "UNKNOWN_OPTION" "The option name is unknown.";
    UnresolvedColumn "UNRESOLVED_COLUMN" "A statement references a column that does not exist.";
    UnresolvedRoutine "UNRESOLVED_ROUTINE" "A query calls a function that does not exist in silt.";
    UnsupportedType "UNSUPPORTED_DATATYPE" "A type is unknown or has no Delta equivalent.";
    Unsupported "UNSUPPORTED_FEATURE" "silt recognizes the statement, option or store but does not support it.";
    UserRaised "USER_RAISED_EXCEPTION" "The query called `raise_error`, or `assert_true` failed.";
    WrongNumArgs "WRONG_NUM_ARGS" "A function is called with too few or too many arguments.";
    VersionNotFound "DELTA_VERSION_NOT_FOUND" "The table version does not exist, or its files were deleted.";
    RowTagMissing "XML_ROW_TAG_MISSING" "The XML option `rowTag` is not set, or matches no element of the file.";
}

/// An error with a class, a message, and optionally a location and a hint.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<ErrorDetails>);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ErrorDetails {
    class: ErrorClass,
    message: String,
    file: Option<String>,
    line: Option<u64>,
    column: Option<String>,
    hint: Option<String>,
}

impl Error {
    /// Creates an error without a location or a hint.
    #[cold]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(ErrorDetails {
            class,
            message,
            file: None,
            line: None,
            column: None,
            hint: None,
        }))
    }

    /// Creates an `INTERNAL_ERROR`, which indicates a bug in silt.
    pub fn internal(cause: impl fmt::Display) -> Self {
        Self::new(ErrorClass::Internal, cause)
    }

    /// Creates an `UNSUPPORTED_FEATURE` error with the message "`feature` is not supported".
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new(
            ErrorClass::Unsupported,
            format!("{feature} is not supported"),
        )
    }

    /// Sets the hint, which describes how to resolve the error.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Changes the class to `class`, and appends the previous class name to the message.
    pub fn with_class(mut self, class: ErrorClass) -> Self {
        if self.0.class != class {
            self.0.message = format!("{} ({})", self.0.message, self.0.class.name());
            self.0.class = class;
        }
        self
    }

    /// Sets the file of the location, unless it is already set.
    pub fn with_file(mut self, file: &str) -> Self {
        self.0.file.get_or_insert_with(|| file.to_owned());
        self
    }

    /// Sets the 1-based line number of the location, unless it is already set.
    pub fn with_line(mut self, line: impl Into<Option<u64>>) -> Self {
        self.0.line = self.0.line.or(line.into());
        self
    }

    /// Sets the 1-based line number of the location, replacing any previous one.
    pub fn replace_line(mut self, line: u64) -> Self {
        self.0.line = Some(line);
        self
    }

    /// Adds `line_offset` to the line number, if one is set.
    pub fn with_line_offset(mut self, line_offset: u64) -> Self {
        self.0.line = self.0.line.map(|line| line + line_offset);
        self
    }

    /// Sets the column name of the location, replacing any previous one.
    pub fn with_column(mut self, column: impl Into<String>) -> Self {
        self.0.column = Some(column.into());
        self
    }

    /// Returns the error class.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// Returns the message, without the class, location or hint.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Returns the hint, if one is set.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Returns the 1-based line number, if one is set.
    pub fn line(&self) -> Option<u64> {
        self.0.line
    }

    /// Returns the column name, if one is set.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }

    /// Formats the file, line and column that are set. Returns `None` if none is.
    pub fn format_location(&self) -> Option<String> {
        let row_location = match (&self.0.file, self.0.line) {
            (Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (None, Some(line)) => Some(format!("line {line}")),
            (file, None) => file.clone(),
        };
        match (row_location, &self.0.column) {
            (Some(row_location), Some(column)) => {
                Some(format!("{row_location}, column `{column}`"))
            }
            (None, Some(column)) => Some(format!("column `{column}`")),
            (row_location, None) => row_location,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "[{}] {}", self.class().name(), self.message())?;
        if let Some(location) = self.format_location() {
            write!(formatter, " at {location}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

/// Returns the candidate that is most similar to `name`, ignoring case, if one is similar enough to suggest.
pub fn find_nearest_name<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let name: String = name.to_lowercase().chars().take(100).collect();
    candidates
        .into_iter()
        .map(|candidate| {
            (
                strsim::jaro_winkler(&name, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(similarity, _)| *similarity > MIN_SUGGESTION_SIMILARITY)
        .max_by(|left, right| left.0.total_cmp(&right.0))
        .map(|(_, candidate)| candidate)
}

/// Runs `operation`, and converts a panic into an error of `class`. Libraries panic on some corrupt files.
pub fn catch_panic<T>(class: ErrorClass, operation: impl FnOnce() -> Result<T>) -> Result<T> {
    let payload = match catch_unwind(AssertUnwindSafe(operation)) {
        Ok(result) => return result,
        Err(payload) => payload,
    };
    let message = match payload.downcast_ref::<String>() {
        Some(message) => message,
        None => payload
            .downcast_ref::<&str>()
            .copied()
            .unwrap_or("panic without a message"),
    };
    Err(Error::new(class, message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn location_keeps_the_first_file_and_line() {
        let error = Error::internal("failed")
            .with_file("a.csv")
            .with_line(2)
            .with_file("b.csv")
            .with_line(9);
        let error = error.with_line_offset(3).with_column("id");
        assert_eq!(
            error.to_string(),
            "[INTERNAL_ERROR] failed at a.csv:5, column `id`"
        );
        assert_eq!(
            Error::internal("failed")
                .with_line_offset(3)
                .format_location(),
            None
        );
    }

    #[test]
    fn only_a_similar_name_is_suggested() {
        assert_eq!(
            find_nearest_name("HEDER", ["sep", "header"]),
            Some("header")
        );
        assert_eq!(find_nearest_name("xyz", ["sep", "header"]), None);
    }
}
