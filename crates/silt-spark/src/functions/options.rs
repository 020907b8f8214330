//! The schema and options arguments of the JSON and CSV functions.

use std::borrow::Cow;

use silt_types::lexer::{Lexer, Token};
use silt_types::{Error, ErrorClass, Result, SqlType, ddl, find_nearest_name, render};

use super::RowArgs;
use super::datetime_pattern::compile_pattern;
use crate::cast::CastOptions;
use crate::error::create_invalid_argument_error;
use crate::json::JsonFormatter;
use crate::value::Value;
use crate::{calendar, types};

const OPTION_NAMES: &[&str] = &[
    "mode",
    "dateFormat",
    "timestampFormat",
    "timestampNTZFormat",
    "timeZone",
    "ignoreNullFields",
    "multiLine",
    "sep",
    "delimiter",
    "quote",
    "escape",
    "nullValue",
];

const WRITE_DEFAULTS: &[(&str, &str)] = &[
    ("timestampFormat", "yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
    ("timestampNTZFormat", "yyyy-MM-dd'T'HH:mm:ss.SSS"),
];

/// The parsed options map of `from_json`, `to_json`, `from_csv` or `to_csv`.
#[derive(Clone)]
pub struct FormatOptions {
    is_fail_fast: bool,
    /// The time zone, the date patterns and the handling of NULL fields.
    pub formatter: JsonFormatter,
    /// The CSV field delimiter.
    pub delimiter: String,
    /// The CSV quote character.
    pub quote: char,
    /// The CSV escape character.
    pub escape: char,
    /// The CSV representation of NULL.
    pub null_value: String,
}

/// Parses a data type, or a list of column definitions as a struct.
pub fn parse_schema(schema: &str) -> Result<SqlType> {
    let mut lexer = Lexer::new(schema);
    let ty = match ddl::parse_data_type(&mut lexer, 0) {
        Ok((ty, _)) if matches!(lexer.peek(), Ok(Token::End)) => ty,
        _ => SqlType::Struct(ddl::parse_columns(schema)?),
    };
    Ok(types::strip_metadata(&ty))
}

impl FormatOptions {
    /// Parses the third argument of a `from_` function.
    pub fn from_read_args(args: RowArgs<'_>) -> Result<Cow<'_, Self>> {
        Self::from_arg(args, 2, &[])
    }

    /// Parses the second argument of a `to_` function.
    pub fn from_write_args(args: RowArgs<'_>) -> Result<Cow<'_, Self>> {
        Self::from_arg(args, 1, WRITE_DEFAULTS)
    }

    fn from_arg<'a>(
        args: RowArgs<'a>,
        index: usize,
        defaults: &[(&str, &str)],
    ) -> Result<Cow<'a, Self>> {
        args.context.get_or_compile(index, &|| {
            let mut options = Self {
                is_fail_fast: false,
                formatter: JsonFormatter::new(args.context.zone),
                delimiter: ",".into(),
                quote: '"',
                escape: '\\',
                null_value: String::new(),
            };
            for (name, value) in defaults {
                options.set_option(name, value)?;
            }
            for entry in args.get_list(index) {
                options.set_option(entry.get_element(0).as_str(), entry.get_element(1).as_str())?;
            }
            Ok(options)
        })
    }

    /// Rejects an unknown option, because ignoring it could change the result.
    fn set_option(&mut self, name: &str, value: &str) -> Result<()> {
        match name.to_lowercase().as_str() {
            "mode" if ["permissive", "failfast"].contains(&&*value.to_lowercase()) => {
                self.is_fail_fast = value.eq_ignore_ascii_case("failfast")
            }
            "mode" => {
                return Err(create_invalid_argument_error(format!(
                    "`mode` must be PERMISSIVE or FAILFAST, not {}",
                    render::format_excerpt(value)
                )));
            }
            "dateformat" => self.formatter.date_pattern = Some(compile_pattern(value)?),
            "timestampformat" => self.formatter.timestamp_pattern = Some(compile_pattern(value)?),
            "timestampntzformat" => {
                self.formatter.timestamp_ntz_pattern = Some(compile_pattern(value)?)
            }
            "timezone" => self.formatter.zone = calendar::parse_zone(value)?,
            "ignorenullfields" => {
                self.formatter.include_null_fields = value.eq_ignore_ascii_case("false")
            }
            // Each input value is one record, regardless of its line breaks.
            "multiline" => {}
            "sep" | "delimiter" if !value.is_empty() => self.delimiter = value.replace("\\t", "\t"),
            "quote" => self.quote = value.chars().next().unwrap_or('\0'),
            "escape" => self.escape = value.chars().next().unwrap_or('\0'),
            "nullvalue" => self.null_value = value.to_owned(),
            _ => {
                let hint = match find_nearest_name(name, OPTION_NAMES.iter().copied()) {
                    Some(suggestion) => format!("did you mean `{suggestion}`?"),
                    None => format!("the supported options are {}", OPTION_NAMES.join(", ")),
                };
                let message = format!("unknown function option {}", render::format_excerpt(name));
                return Err(Error::new(ErrorClass::UnknownOption, message).with_hint(hint));
            }
        }
        Ok(())
    }

    /// Parses `input` as the scalar type `ty`, with the type's pattern if one is set.
    pub fn parse_scalar(&self, input: &str, ty: &SqlType) -> Option<Value<'static>> {
        let formatter = &self.formatter;
        match ty {
            SqlType::Date if let Some(pattern) = &formatter.date_pattern => {
                let (local_micros, _) = pattern.parse(input)?;
                Some(calendar::split_timestamp(local_micros).0.into())
            }
            SqlType::Timestamp if let Some(pattern) = &formatter.timestamp_pattern => {
                let (local_micros, zone) = pattern.parse(input)?;
                Some(zone.unwrap_or(formatter.zone).to_utc(local_micros).into())
            }
            SqlType::TimestampNtz if let Some(pattern) = &formatter.timestamp_ntz_pattern => {
                let (local_micros, _) = pattern.parse(input)?;
                Some(local_micros.into())
            }
            _ => {
                let cast_options = CastOptions {
                    zone: formatter.zone,
                    is_try: false,
                };
                cast_options
                    .cast_value(input.into(), &SqlType::String, ty)
                    .ok()
                    .map(Value::into_owned)
            }
        }
    }

    /// Handles a malformed `record`: fails in FAILFAST mode, and does nothing in PERMISSIVE mode.
    pub fn apply_parse_mode(&self, record: &str, ty: &SqlType) -> Result<()> {
        if self.is_fail_fast {
            return Err(Error::new(
                ErrorClass::MalformedRecord,
                format!("cannot parse {} as {ty}", render::format_excerpt(record)),
            )
            .with_hint("correct the schema, or set `mode` to PERMISSIVE to get NULLs"));
        }
        Ok(())
    }
}
