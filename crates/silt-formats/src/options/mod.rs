//! The reader options. Each is declared once, in a table that drives parsing, suggestions and the manual.

mod spec;
mod table;

use encoding_rs::{Encoding, UTF_8};
use silt_types::infer::InferenceOptions;
use silt_types::text::ParseOptions;
use silt_types::{Error, ErrorClass, Result};

use crate::Format;
pub use silt_types::calendar::RebaseMode;
pub use spec::{
    OptionHandling, OptionSpec, create_invalid_value_error, create_unknown_option_error,
    format_markdown_table, parse_boolean, parse_choice, parse_usize,
};
pub use table::READER_OPTIONS;

/// The handling of a record that is malformed or has an invalid value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ParseMode {
    /// Keep the record, with NULL for each value that cannot be read.
    Permissive,
    /// Drop the record.
    DropMalformed,
    /// Fail the file.
    FailFast,
}

/// The handling of an unescaped quote inside a quoted CSV field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnescapedQuoteHandling {
    /// Keep the quote, and continue to the closing quote.
    StopAtClosingQuote,
    /// Treat the field as unquoted, up to the first delimiter after its start.
    BackToDelimiter,
    /// Treat the field as unquoted, up to the first delimiter after the unescaped quote.
    StopAtDelimiter,
    /// Skip to the first delimiter after the unescaped quote, and read the field as NULL.
    SkipValue,
    /// Report the record as malformed.
    RaiseError,
}

/// The character encoding of a text file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Charset {
    /// A specific encoding.
    Named(&'static Encoding),
    /// UTF-16, with the endianness of the file's byte order mark.
    Utf16,
}

impl Charset {
    /// Returns `true` for UTF-8.
    pub fn is_utf8(self) -> bool {
        self == Self::Named(UTF_8)
    }
}

/// The non-standard JSON syntax that the reader accepts.
#[derive(Clone, Copy, Debug)]
pub struct JsonReadFeatures {
    /// `allowSingleQuotes`.
    pub allow_single_quotes: bool,
    /// `allowNonNumericNumbers`.
    pub allow_non_numeric_numbers: bool,
    /// `allowComments`.
    pub allow_comments: bool,
    /// `allowUnquotedFieldNames`.
    pub allow_unquoted_names: bool,
    /// `allowNumericLeadingZeros`.
    pub allow_leading_zeros: bool,
    /// `allowBackslashEscapingAnyCharacter`.
    pub allow_any_escape: bool,
    /// `allowUnquotedControlChars`.
    pub allow_control_characters: bool,
}

/// The parsed reader options. [`READER_OPTIONS`] documents each option. `None` means that one is unset or disabled.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The file format.
    pub format: Format,
    /// The options for parsing values, such as `dateFormat` and `locale`.
    pub parse_options: ParseOptions,
    /// `mode`.
    pub mode: Option<ParseMode>,
    /// `columnNameOfCorruptRecord`.
    pub corrupt_record_column: String,
    /// `rescuedDataColumn`.
    pub rescued_data_column: Option<String>,
    /// `badRecordsPath`.
    pub bad_records_path: Option<String>,
    /// `mergeSchema`.
    pub merge_schema: Option<bool>,
    /// `singleVariantColumn`.
    pub single_variant_column: Option<String>,
    /// `encoding`.
    pub encoding: Charset,
    /// `lineSep`.
    pub line_sep: Option<String>,
    /// `multiLine`.
    pub multi_line: Option<bool>,
    /// `inferSchema`.
    pub infer_types: Option<bool>,
    /// `nullValue`.
    pub null_value: Option<String>,
    /// `sep`.
    pub sep: Option<String>,
    /// `header`.
    pub header: Option<bool>,
    /// `quote`.
    pub quote: Option<u8>,
    /// `escape`.
    pub escape: Option<u8>,
    /// `charToEscapeQuoteEscaping`.
    pub escape_of_escape: Option<u8>,
    /// `comment`.
    pub comment: Option<u8>,
    /// `skipRows`.
    pub skip_rows: usize,
    /// `emptyValue`.
    pub empty_value: String,
    /// `ignoreLeadingWhiteSpace`.
    pub ignore_leading_whitespace: bool,
    /// `ignoreTrailingWhiteSpace`.
    pub ignore_trailing_whitespace: bool,
    /// `unescapedQuoteHandling`.
    pub unescaped_quote_handling: UnescapedQuoteHandling,
    /// `maxColumns`.
    pub max_columns: usize,
    /// `maxCharsPerColumn`.
    pub max_chars: Option<usize>,
    /// `failOnUnknownFields`.
    pub fail_on_unknown_fields: bool,
    /// The JSON options whose names start with `allow`.
    pub json_features: JsonReadFeatures,
    /// `primitivesAsString`.
    pub primitives_as_string: bool,
    /// `prefersDecimal`.
    pub prefer_decimal: bool,
    /// `inferTimestamp`.
    pub infer_timestamps: bool,
    /// `dropFieldIfAllNull`.
    pub drop_null_fields: bool,
    /// `maxNestingDepth`.
    pub max_depth: usize,
    /// `maxNumLen`.
    pub max_number_length: usize,
    /// `rowTag`.
    pub row_tag: Option<String>,
    /// `attributePrefix`.
    pub attribute_prefix: String,
    /// `valueTag`.
    pub value_tag: String,
    /// `excludeAttribute`.
    pub exclude_attributes: bool,
    /// `ignoreSurroundingSpaces`.
    pub ignore_surrounding_spaces: bool,
    /// `ignoreNamespace`.
    pub ignore_namespaces: bool,
    /// `datetimeRebaseMode`.
    pub datetime_rebase: Option<RebaseMode>,
    /// `int96RebaseMode`.
    pub int96_rebase: Option<RebaseMode>,
    /// `enableStableIdentifiersForUnionType`.
    pub stable_union_identifiers: bool,
    /// `stableIdentifierPrefixForUnionType`.
    pub union_prefix: String,
    /// `wholeText`.
    pub whole_text: bool,
}

impl ReadOptions {
    /// Returns the default options for `format`.
    pub fn new(format: Format) -> Self {
        let json_features = JsonReadFeatures {
            allow_single_quotes: true,
            allow_non_numeric_numbers: true,
            allow_comments: false,
            allow_unquoted_names: false,
            allow_leading_zeros: false,
            allow_any_escape: false,
            allow_control_characters: false,
        };
        Self {
            format,
            parse_options: ParseOptions {
                binary_is_base64: format != Format::Csv,
                ..ParseOptions::default()
            },
            mode: None,
            corrupt_record_column: "_corrupt_record".into(),
            rescued_data_column: None,
            bad_records_path: None,
            merge_schema: None,
            single_variant_column: None,
            encoding: Charset::Named(UTF_8),
            line_sep: None,
            multi_line: None,
            infer_types: None,
            null_value: None,
            sep: None,
            header: None,
            quote: Some(b'"'),
            escape: None,
            escape_of_escape: None,
            comment: None,
            skip_rows: 0,
            empty_value: String::new(),
            ignore_leading_whitespace: false,
            ignore_trailing_whitespace: false,
            unescaped_quote_handling: UnescapedQuoteHandling::RaiseError,
            max_columns: silt_types::limits::MAX_COLUMNS,
            max_chars: None,
            fail_on_unknown_fields: false,
            json_features,
            primitives_as_string: false,
            prefer_decimal: false,
            infer_timestamps: false,
            drop_null_fields: false,
            max_depth: silt_types::limits::MAX_VALUE_DEPTH,
            max_number_length: 1000,
            row_tag: None,
            attribute_prefix: "_".into(),
            value_tag: "_VALUE".into(),
            exclude_attributes: false,
            ignore_surrounding_spaces: true,
            ignore_namespaces: false,
            datetime_rebase: None,
            int96_rebase: None,
            stable_union_identifiers: false,
            union_prefix: "member_".into(),
            whole_text: false,
        }
    }

    /// Rejects conflicting options and missing required options.
    pub fn validate(&self) -> Result<()> {
        if self.mode.is_some() && self.bad_records_path.is_some() {
            return Err(Error::new(
                ErrorClass::InvalidOption,
                "`mode` cannot be set together with `badRecordsPath`",
            ));
        }
        if self.format == Format::Xml && self.row_tag.is_none() {
            return Err(Error::new(
                ErrorClass::RowTagMissing,
                "XML requires the `rowTag` option",
            )
            .with_hint(
                "set it to the name of the row element, as in FORMAT_OPTIONS ('rowTag' = 'book')",
            ));
        }
        if self.format == Format::Csv {
            let separator = self.sep.as_deref().unwrap_or(",");
            if separator
                .bytes()
                .any(|byte| Some(byte) == self.quote || matches!(byte, b'\n' | b'\r'))
            {
                let message = format!(
                    "`sep` ({separator:?}) cannot contain the quote character or a line break"
                );
                return Err(Error::new(ErrorClass::InvalidOption, message));
            }
            if self.line_sep.as_deref() == Some(separator) {
                let message =
                    format!("`sep` and `lineSep` must differ, but both are {separator:?}");
                return Err(Error::new(ErrorClass::InvalidOption, message));
            }
        }
        Ok(())
    }

    /// Returns `inferSchema`, which defaults to `true` for every format except CSV.
    pub fn should_infer_types(&self) -> bool {
        self.infer_types.unwrap_or(self.format != Format::Csv)
    }

    /// Returns `true` if a malformed record adds the corrupt record column to the inferred schema, as in Spark.
    pub(crate) fn should_infer_corrupt_column(&self) -> bool {
        self.mode == Some(ParseMode::Permissive) && self.format != Format::Csv
    }

    /// Returns the options for type inference. `is_sample` means that not all rows were observed.
    pub fn to_inference_options(&self, is_sample: bool) -> InferenceOptions {
        InferenceOptions {
            infer_int: self.format == Format::Csv,
            sort_fields: matches!(self.format, Format::Json | Format::Xml),
            prefer_decimal: self.prefer_decimal,
            drop_null_fields: self.drop_null_fields,
            is_sample,
        }
    }
}
