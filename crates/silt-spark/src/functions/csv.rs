//! Functions that parse and format a single CSV record.

use silt_types::{Result, SqlType};

use super::options::{FormatOptions, parse_schema};
use super::{Function, RowArgs, RowCall, define_builder, define_row, get_string_literal};
use crate::bind::Binder;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::types;
use crate::value::Value;

/// The CSV functions.
pub const FUNCTIONS: &[Function] = &[
    define_builder(
        "from_csv",
        "string, string, map<string,string>=map() -> struct",
        "Parses a CSV record with a schema. Invalid fields are handled as in `from_json`.",
        bind_from_csv,
    ),
    define_row(
        "to_csv",
        "any, map<string,string>=map() -> string",
        "Formats a struct as a CSV record.",
        format_record,
    ),
];

fn bind_from_csv(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let schema = parse_schema(get_string_literal(&args[1], "the schema")?)?;
    if !matches!(&schema, SqlType::Struct(fields) if !fields.iter().any(|field| field.ty.is_nested()))
    {
        return Err(create_type_mismatch_error(
            "the schema of `from_csv` must be a list of columns without nested types",
        )
        .with_hint("use a schema such as 'a INT, b STRING'"));
    }
    RowCall::new("from_csv", parse_record).bind(binder, args, schema)
}

fn format_record(args: RowArgs) -> Result<Value> {
    let options = FormatOptions::from_write_args(args)?;
    let fields = args
        .get_list(0)
        .iter()
        .zip(args.get_type(0).children())
        .map(|(value, ty)| match value {
            Value::Null => options.null_value.clone(),
            _ => quote_field(
                options.formatter.format_unquoted(value, ty).trim(),
                &options,
            ),
        });
    Ok(fields.collect::<Vec<_>>().join(&options.delimiter).into())
}

/// Quotes `field` if it is empty or contains a delimiter, quote or line break.
fn quote_field(field: &str, options: &FormatOptions) -> String {
    if !field.is_empty()
        && !field.contains(&options.delimiter)
        && !field.contains([options.quote, '\n', '\r'])
    {
        return field.to_owned();
    }
    let mut quoted = String::from(options.quote);
    for character in field.chars() {
        if character == options.quote || character == options.escape {
            quoted.push(options.escape);
        }
        quoted.push(character);
    }
    quoted.push(options.quote);
    quoted
}

fn parse_record(args: RowArgs) -> Result<Value> {
    let options = FormatOptions::from_read_args(args)?;
    let field_types = args.context.result_type.children();
    let fields = split_fields(args.get_str(0), &options);
    let values: Vec<_> = fields
        .iter()
        .zip(&field_types)
        .map(|(field, ty)| parse_field(field, ty, &options))
        .collect();
    if fields.len() != field_types.len() || values.contains(&None) {
        options.apply_parse_mode(args.get_str(0), &args.context.result_type)?;
    }
    Ok(values.into_iter().collect())
}

fn parse_field(field: &str, ty: &SqlType, options: &FormatOptions) -> Option<Value<'static>> {
    match ty {
        _ if field.is_empty() || field == options.null_value => Some(Value::Null),
        SqlType::Boolean => field.to_lowercase().parse().ok().map(Value::Bool),
        _ if types::is_integral(ty) && field.trim() != field => None,
        _ => options.parse_scalar(field, ty),
    }
}

fn split_fields(record: &str, options: &FormatOptions) -> Vec<String> {
    let mut fields = Vec::new();
    let mut remaining = record;
    loop {
        let mut field = String::new();
        if let Some(quoted) = remaining.strip_prefix(options.quote) {
            remaining = read_quoted(quoted, options, &mut field);
        }
        let Some((unquoted, suffix)) = remaining.split_once(&options.delimiter) else {
            fields.push(field + remaining);
            return fields;
        };
        fields.push(field + unquoted);
        remaining = suffix;
    }
}

/// Appends the unescaped `input` to `output` up to the closing quote. Returns the input after it.
fn read_quoted<'a>(input: &'a str, options: &FormatOptions, output: &mut String) -> &'a str {
    let mut characters = input.chars();
    while let Some(character) = characters.next() {
        if character == options.escape
            && characters
                .as_str()
                .starts_with([options.quote, options.escape])
        {
            output.extend(characters.next());
        } else if character == options.quote {
            break;
        } else {
            output.push(character);
        }
    }
    characters.as_str()
}
