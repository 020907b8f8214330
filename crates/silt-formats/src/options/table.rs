//! The declarations of the reader options.

use encoding_rs::Encoding;
use silt_types::limits;
use silt_types::text::{DatePattern, Locale, Zone};

use super::OptionHandling::{Ignored, Set, Unsupported};
use super::{
    Charset, OptionSpec, ParseMode, ReadOptions, RebaseMode, UnescapedQuoteHandling, parse_boolean,
    parse_choice, parse_usize,
};
use crate::Format::{self, *};
use crate::{specs, store};

const ALL: &[Format] = &[];
const CSV: &[Format] = &[Csv];
const JSON: &[Format] = &[Json];
const XML: &[Format] = &[Xml];
const AVRO: &[Format] = &[Avro];
/// The formats whose values are parsed from strings.
const UNTYPED: &[Format] = &[Csv, Json, Xml];

/// Every option that controls how a file is read, in the order of the manual.
pub static READER_OPTIONS: &[OptionSpec<ReadOptions>] = specs! {
    ["mode"] ALL, "", "`PERMISSIVE` keeps a bad record with NULLs, `DROPMALFORMED` drops it, and `FAILFAST` fails. If unset, the record is rescued if there is a rescued data column, and otherwise fails."
        => store!(mode ?= parse_mode);
    ["columnNameOfCorruptRecord"] UNTYPED, "`_corrupt_record`", "The STRING column that stores a bad record's source text in `PERMISSIVE` mode."
        => store!(corrupt_record_column = parse_non_empty);
    ["rescuedDataColumn"] ALL, "`_rescued_data` in Auto Loader", "The STRING column that stores, as JSON, the data that does not match the schema."
        => store!(rescued_data_column ?= parse_non_empty);
    ["badRecordsPath"] ALL, "", "The directory to which bad records and the names of failed files are written as JSON Lines. The other records are loaded."
        => store!(bad_records_path ?= parse_non_empty);
    ["mergeSchema"] ALL, "`true`", "`false` requires all files of a load to have the same columns."
        => store!(merge_schema ?= parse_boolean);
    ["readerCaseSensitive", "parserCaseSensitive"] ALL, "`false`", "Must be `false`: names are always case-insensitive."
        => Set(|_, value| require_false(value, "names are always case-insensitive in silt"));
    ["singleVariantColumn"] UNTYPED, "", "Loads each entire record into one VARIANT column with this name."
        => store!(single_variant_column ?= parse_non_empty);
    ["encoding", "charset"] &[Csv, Json, Xml, Text], "`UTF-8`", "The character encoding. A byte order mark overrides it."
        => store!(encoding = parse_charset);
    ["lineSep"] &[Csv, Json, Text], "LF, CRLF or CR", "The record separator."
        => store!(line_sep ?= parse_separator);
    ["multiLine"] UNTYPED, "`true`", "`false` ends a CSV or JSON record at the end of its line, even inside quotes."
        => store!(multi_line ?= parse_boolean);
    ["dateFormat"] UNTYPED, "any unambiguous format", "The Java pattern for DATE columns, such as `dd/MM/yyyy`."
        => store!(parse_options.date_format ?= DatePattern::compile);
    ["timestampFormat"] UNTYPED, "any unambiguous format", "The Java pattern for TIMESTAMP columns, such as `M/d/yyyy H:mm`."
        => store!(parse_options.timestamp_format ?= DatePattern::compile);
    ["timestampNTZFormat"] UNTYPED, "`timestampFormat`", "The Java pattern for TIMESTAMP_NTZ columns."
        => store!(parse_options.timestamp_ntz_format ?= DatePattern::compile);
    ["timeZone"] ALL, "the session time zone", "The time zone of timestamps that do not specify one."
        => store!(parse_options.zone = parse_zone);
    ["locale"] UNTYPED, "", "The locale for the decimal and grouping separators of numbers, such as `de-DE`. Month names are always English."
        => store!(parse_options.locale ?= parse_locale);
    ["inferSchema", "inferColumnTypes"] UNTYPED, "`false` for CSV in COPY INTO and for `cloudFiles`, otherwise `true`", "Infers the types of new columns from their values. With `false`, they are STRING."
        => store!(infer_types ?= parse_boolean);
    ["samplingRatio"] UNTYPED, "", "Inferred types are always valid for every row."
        => Ignored;
    ["nullValue"] &[Csv, Xml], "", "The string that represents NULL."
        => store!(null_value ?= parse_string);

    ["sep", "delimiter"] CSV, "`,`, or `;`, tab or `|` if detected in the file", "The field separator: one or more characters."
        => store!(sep ?= parse_separator);
    ["header", "headers"] CSV, "detected for each file", "Whether the first record contains the column names."
        => store!(header ?= parse_boolean);
    ["quote"] CSV, "`\"`", "The quote character. An empty value disables quoting."
        => store!(quote = parse_character);
    ["escape"] CSV, "", "The character that escapes a quote inside a quoted field. A doubled quote is always an escaped quote."
        => store!(escape = parse_character);
    ["charToEscapeQuoteEscaping"] CSV, "`escape`", "The character that escapes the `escape` character."
        => store!(escape_of_escape = parse_character);
    ["comment"] CSV, "", "Lines that start with this character are skipped."
        => store!(comment = parse_character);
    ["skipRows"] CSV, "`0`", "The number of lines to skip at the start of each file."
        => store!(skip_rows = parse_usize);
    ["emptyValue"] CSV, "empty", "The value of `\"\"` in a STRING column."
        => store!(empty_value = parse_string);
    ["nanValue"] UNTYPED, "`NaN`", "The string that represents NaN."
        => store!(parse_options.nan = parse_non_empty);
    ["positiveInf"] UNTYPED, "`Inf`", "The string that represents positive infinity."
        => store!(parse_options.positive_infinity = parse_non_empty);
    ["negativeInf"] UNTYPED, "`-Inf`", "The string that represents negative infinity."
        => store!(parse_options.negative_infinity = parse_non_empty);
    ["ignoreLeadingWhiteSpace"] CSV, "`false`", "Trims whitespace before a value."
        => store!(ignore_leading_whitespace = parse_boolean);
    ["ignoreTrailingWhiteSpace"] CSV, "`false`", "Trims whitespace after a value."
        => store!(ignore_trailing_whitespace = parse_boolean);
    ["enforceSchema"] CSV, "`false`", "Must be `false`: the columns of each file are matched by its own header."
        => Set(|_, value| require_false(value, "silt matches each file by its own header; to match by position, use COPY INTO t BY POSITION"));
    ["preferDate"] &[Csv, Xml], "`true`", "Infers DATE instead of TIMESTAMP for values without a time of day."
        => store!(parse_options.prefer_date = parse_boolean);
    ["unescapedQuoteHandling"] CSV, "`RAISE_ERROR`", "The handling of an unescaped quote inside a quoted field: `STOP_AT_CLOSING_QUOTE`, `BACK_TO_DELIMITER`, `STOP_AT_DELIMITER`, `SKIP_VALUE` or `RAISE_ERROR`."
        => store!(unescaped_quote_handling = parse_unescaped_quote_handling);
    ["maxColumns"] CSV, "`20000`", "The maximum number of fields in a record, capped at the default."
        => store!(max_columns = |value| Ok(parse_usize(value)?.min(limits::MAX_COLUMNS)));
    ["maxCharsPerColumn", "maxStringLen"] &[Csv, Json], "`-1`", "The maximum number of characters in a value, or -1 for no limit."
        => store!(max_chars = parse_optional_limit);
    ["failOnUnknownFields"] &[Csv, Json], "`false`", "Fails a file that has a column that is not in the table, regardless of other options."
        => store!(fail_on_unknown_fields = parse_boolean);
    ["failOnWidenedFields"] &[Csv, Json], "`false`", "Must be `false`: a load never widens a column's type."
        => Set(|_, value| require_false(value, "without a rescued data column, a value that requires a wider type already fails"));
    ["enableDateTimeParsingFallback"] UNTYPED, "`false`", "Must be `false`: there is no legacy date parser."
        => Set(|_, value| require_false(value, "silt has no legacy date parser; set `dateFormat` or `timestampFormat`"));
    ["timeFormat"] UNTYPED, "", "Delta has no TIME type; load times of day as STRING."
        => Unsupported;
    ["inputBufferSize", "extension", "escapeQuotes", "quoteAll", "compression"] ALL, "", "These tune Spark's parser or apply only to writing."
        => Ignored;

    ["allowSingleQuotes"] JSON, "`true`", "Accepts names and strings in single quotes."
        => store!(json_features.allow_single_quotes = parse_boolean);
    ["allowNonNumericNumbers"] JSON, "`true`", "Accepts unquoted `NaN`, `Infinity`, `+INF` and `-INF`."
        => store!(json_features.allow_non_numeric_numbers = parse_boolean);
    ["allowComments"] JSON, "`false`", "Accepts `//` and `/* */` comments."
        => store!(json_features.allow_comments = parse_boolean);
    ["allowUnquotedFieldNames"] JSON, "`false`", "Accepts unquoted names, as in `{a: 1}`."
        => store!(json_features.allow_unquoted_names = parse_boolean);
    ["allowNumericLeadingZeros"] JSON, "`false`", "Accepts numbers with leading zeros, such as `007`."
        => store!(json_features.allow_leading_zeros = parse_boolean);
    ["allowBackslashEscapingAnyCharacter"] JSON, "`false`", "Accepts a backslash before any character."
        => store!(json_features.allow_any_escape = parse_boolean);
    ["allowUnquotedControlChars"] JSON, "`false`", "Accepts unescaped tabs and other control characters in strings."
        => store!(json_features.allow_control_characters = parse_boolean);
    ["primitivesAsString"] JSON, "`false`", "Infers STRING for numbers and booleans, and preserves the nesting."
        => store!(primitives_as_string = parse_boolean);
    ["prefersDecimal"] UNTYPED, "`false`", "Infers DECIMAL instead of DOUBLE."
        => store!(prefer_decimal = parse_boolean);
    ["inferTimestamp"] JSON, "`false`", "Infers TIMESTAMP from strings."
        => store!(infer_timestamps = parse_boolean);
    ["dropFieldIfAllNull"] JSON, "`false`", "Infers no column for a field that is always null or empty."
        => store!(drop_null_fields = parse_boolean);
    ["maxNestingDepth"] JSON, "`256`", "The maximum nesting depth, capped at the default."
        => store!(max_depth = |value| Ok(parse_usize(value)?.min(limits::MAX_VALUE_DEPTH)));
    ["maxNumLen"] JSON, "`1000`", "The maximum number of characters in a number."
        => store!(max_number_length = parse_usize);
    ["upgradeExceptionAsBadRecord"] JSON, "", "silt has only one date parser, so upgrade exceptions do not occur."
        => Ignored;
    ["alternateVariantEncoding"] JSON, "", "VARIANT values must be plain JSON."
        => Unsupported;

    ["rowTag"] XML, "required", "The name of the element that represents a row."
        => store!(row_tag ?= parse_non_empty);
    ["attributePrefix"] XML, "`_`", "The prefix of the field names for attributes."
        => store!(attribute_prefix = parse_string);
    ["valueTag"] XML, "`_VALUE`", "The field name for the text content of an element that also has attributes or child elements."
        => store!(value_tag = parse_non_empty);
    ["excludeAttribute"] XML, "`false`", "Ignores attributes."
        => store!(exclude_attributes = parse_boolean);
    ["ignoreSurroundingSpaces"] XML, "`true`", "Trims whitespace around values."
        => store!(ignore_surrounding_spaces = parse_boolean);
    ["ignoreNamespace"] XML, "`false`", "Removes the namespace prefix from every name except the row tag."
        => store!(ignore_namespaces = parse_boolean);
    ["rowValidationXSDPath"] XML, "", "silt does not validate against an XSD; validate the files first, or use CHECK constraints."
        => Unsupported;
    ["wildcardColName"] XML, "", "declare the elements as columns, or keep them with `rescuedDataColumn`."
        => Unsupported;
    ["useLegacyXMLParser", "rootTag", "declaration", "arrayElementName", "validateName"] XML, "", "These select Spark's parser or apply only to writing."
        => Ignored;

    ["datetimeRebaseMode"] &[Parquet, Avro], "`CORRECTED`", "The calendar of dates before 1582 in a file without Spark's calendar metadata: `LEGACY` (Julian), `CORRECTED` or `EXCEPTION`."
        => store!(datetime_rebase ?= parse_rebase_mode);
    ["int96RebaseMode"] &[Parquet], "`CORRECTED`", "The equivalent of `datetimeRebaseMode` for INT96 timestamps."
        => store!(int96_rebase ?= parse_rebase_mode);
    ["avroSchema"] AVRO, "", "each file is read with its own schema; declare the table's columns and defaults instead."
        => Unsupported;
    ["enableStableIdentifiersForUnionType"] AVRO, "`false`", "Names the members of a union by type instead of by position."
        => store!(stable_union_identifiers = parse_boolean);
    ["stableIdentifierPrefixForUnionType"] AVRO, "`member_`", "The prefix of union member names, if they are named by type."
        => store!(union_prefix = parse_string);
    ["recursiveFieldMaxDepth"] AVRO, "", "the option would drop the deeper values of a recursive record; flatten such files first."
        => Unsupported;
    ["avroSchemaEvolutionMode"] AVRO, "", "It applies only to a schema registry."
        => Ignored;
    ["wholeText"] &[Text], "`false`", "Reads one row per file instead of one per line."
        => store!(whole_text = parse_boolean);
};

fn parse_string(value: &str) -> Result<String, String> {
    Ok(value.to_owned())
}

fn parse_non_empty(value: &str) -> Result<String, String> {
    if value.is_empty() {
        Err("expected a non-empty string".into())
    } else {
        parse_string(value)
    }
}

fn parse_separator(value: &str) -> Result<String, String> {
    parse_non_empty(&unescape_control_characters(value))
}

/// Parses a limit, where `-1` means none.
fn parse_optional_limit(value: &str) -> Result<Option<usize>, String> {
    if value.trim() == "-1" {
        Ok(None)
    } else {
        parse_usize(value).map(Some)
    }
}

/// Accepts `false`, and rejects `true` with `reason`.
fn require_false(value: &str, reason: &str) -> Result<(), String> {
    if parse_boolean(value)? {
        Err(reason.into())
    } else {
        Ok(())
    }
}

/// Expands escape sequences such as `\t`, which a shell passes as two characters.
fn unescape_control_characters(value: &str) -> String {
    let mut value = value.to_owned();
    for (sequence, character) in [
        ("\\t", "\t"),
        ("\\n", "\n"),
        ("\\r", "\r"),
        ("\\u0001", "\u{1}"),
        ("\\\\", "\\"),
    ] {
        value = value.replace(sequence, character);
    }
    value
}

/// Parses one ASCII character. An empty string or NUL disables the option.
fn parse_character(value: &str) -> Result<Option<u8>, String> {
    match unescape_control_characters(value).as_bytes() {
        [] | [0] => Ok(None),
        &[byte] if !matches!(byte, b'\n' | b'\r') => Ok(Some(byte)),
        _ => Err("expected one ASCII character".into()),
    }
}

fn parse_charset(value: &str) -> Result<Charset, String> {
    let label = value
        .trim()
        .to_ascii_lowercase()
        .replace("latin-", "latin")
        .replace("-sig", "");
    if matches!(&*label, "utf-16" | "utf16" | "utf_16") {
        return Ok(Charset::Utf16);
    }
    for candidate in [&label, &label.replace('_', "-")] {
        if let Some(encoding) = Encoding::for_label_no_replacement(candidate.as_bytes()) {
            return Ok(Charset::Named(encoding));
        }
    }
    Err("expected a character encoding such as UTF-8, UTF-16LE, windows-1252, ISO-8859-2, Shift_JIS or GBK".into())
}

fn parse_zone(value: &str) -> Result<Zone, String> {
    Zone::parse(value.trim())
        .ok_or_else(|| "expected a time zone such as 'Europe/Oslo' or '+02:00'".into())
}

fn parse_locale(value: &str) -> Result<Locale, String> {
    Locale::from_tag(value.trim()).ok_or_else(|| "expected a language tag such as 'de-DE'".into())
}

fn parse_mode(value: &str) -> Result<ParseMode, String> {
    parse_choice(
        value,
        &[
            ("PERMISSIVE", ParseMode::Permissive),
            ("DROPMALFORMED", ParseMode::DropMalformed),
            ("FAILFAST", ParseMode::FailFast),
        ],
    )
}

fn parse_rebase_mode(value: &str) -> Result<RebaseMode, String> {
    parse_choice(
        value,
        &[
            ("LEGACY", RebaseMode::Legacy),
            ("CORRECTED", RebaseMode::Corrected),
            ("EXCEPTION", RebaseMode::Exception),
        ],
    )
}

fn parse_unescaped_quote_handling(value: &str) -> Result<UnescapedQuoteHandling, String> {
    use UnescapedQuoteHandling::*;
    let choices = [
        ("STOP_AT_CLOSING_QUOTE", StopAtClosingQuote),
        ("BACK_TO_DELIMITER", BackToDelimiter),
        ("STOP_AT_DELIMITER", StopAtDelimiter),
        ("SKIP_VALUE", SkipValue),
        ("RAISE_ERROR", RaiseError),
    ];
    parse_choice(value, &choices)
}
