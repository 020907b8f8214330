//! Regular expression functions and LIKE.

use std::borrow::Cow;

use fancy_regex::{Captures, Regex};
use silt_types::{Error, Result};

use super::java_regex::{
    JavaRegex, create_regex_limit_error, escape_character, get_match_range, split_braced_name,
};
use super::string::to_byte_offset;
use super::{Function, RowArgs, define_builder, define_row, define_sql, logic};
use crate::bind::Binder;
use crate::error::create_invalid_argument_error;
use crate::expr::Expr;
use crate::value::Value;

/// The pattern matching functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "like",
        r"string, string, string='\\' -> boolean",
        "Whether the string matches a pattern with the wildcards `%` and `_`, and an escape character.",
        match_like,
    ),
    define_sql(
        "ilike",
        r"string, string, string='\\' -> boolean",
        "Case-insensitive `like`.",
        "like(lower(a), lower(b), c)",
    ),
    define_builder(
        "like any",
        "string, string, string...",
        "",
        |binder, args| logic::build_logical_expr(bind_each_pattern(binder, "like", &args)?, true),
    ),
    define_builder(
        "like all",
        "string, string, string...",
        "",
        |binder, args| logic::build_logical_expr(bind_each_pattern(binder, "like", &args)?, false),
    ),
    define_builder(
        "ilike any",
        "string, string, string...",
        "",
        |binder, args| logic::build_logical_expr(bind_each_pattern(binder, "ilike", &args)?, true),
    ),
    define_builder(
        "ilike all",
        "string, string, string...",
        "",
        |binder, args| logic::build_logical_expr(bind_each_pattern(binder, "ilike", &args)?, false),
    ),
    define_row(
        "regexp_like, rlike, regexp",
        "string, string -> boolean",
        "Whether the regular expression matches a substring.",
        |args| {
            let input = args.get_str(0);
            Ok(get_regex_arg(args)?
                .select_regex(input)
                .is_match(input)
                .map_err(create_regex_limit_error)?
                .into())
        },
    ),
    define_row(
        "regexp_extract",
        "string, string, int=1 -> string",
        "A capture group of the first match, or `''`.",
        |args| {
            let input = args.get_str(0);
            match get_regex_arg(args)?
                .select_regex(input)
                .captures(input)
                .map_err(create_regex_limit_error)?
            {
                Some(captures) => get_group(&captures, args.get_i64(2)).map(Value::from),
                None => Ok("".into()),
            }
        },
    ),
    define_row(
        "regexp_extract_all",
        "string, string, int=1 -> array<string>",
        "A capture group of every match.",
        |args| {
            get_regex_arg(args)?
                .find_all(args.get_str(0), 0)?
                .iter()
                .map(|captures| get_group(captures, args.get_i64(2)))
                .collect()
        },
    ),
    define_sql(
        "regexp_substr",
        "string, string -> string",
        "The first match, or NULL.",
        "nullif(regexp_extract(a, b, 0), '')",
    ),
    define_sql(
        "regexp_count",
        "string, string -> int",
        "The number of matches.",
        "size(regexp_extract_all(a, b, 0))",
    ),
    define_row(
        "regexp_instr",
        "string, string -> int",
        "The one-based position of the first match, or 0.",
        |args| {
            let input = args.get_str(0);
            let first_match = get_regex_arg(args)?
                .select_regex(input)
                .find(input)
                .map_err(create_regex_limit_error)?;
            Ok(first_match
                .map_or(0, |matched| input[..matched.start()].chars().count() + 1)
                .into())
        },
    ),
    define_row(
        "regexp_replace",
        "string, string, string, int=1 -> string",
        "Replaces every match from a start position. In the replacement, `$1` is a capture group.",
        replace_matches,
    ),
    define_row(
        "split",
        "string, string, int=-1 -> array<string>",
        "Splits at each match of a regular expression. A positive limit is the maximum number of parts.",
        |args| {
            Ok(get_regex_arg(args)?
                .split(args.get_str(0), args.get_i64(2))?
                .into_iter()
                .collect())
        },
    ),
];

fn get_regex_arg(args: RowArgs<'_>) -> Result<Cow<'_, JavaRegex>> {
    args.get_compiled(1, JavaRegex::compile)
}

/// Returns the capture group at `index`, which is empty if it did not participate in the match.
fn get_group<'t>(captures: &Captures<'t, str>, index: i64) -> Result<&'t str> {
    if !(0..captures.len() as i64).contains(&index) {
        return Err(create_invalid_argument_error(format!(
            "the regular expression has no group {index}"
        ))
        .with_hint("group 0 is the entire match"));
    }
    Ok(captures
        .get(index as usize)
        .map_or("", |group| group.as_str()))
}

fn replace_matches(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let start_position = args.get_i64(3);
    if start_position < 1 {
        return Err(create_invalid_argument_error(format!(
            "the position of `regexp_replace` must be at least 1, not {start_position}"
        )));
    }
    let mut output = String::new();
    let mut previous_match_end = 0;
    for captures in
        get_regex_arg(args)?.find_all(input, to_byte_offset(input, start_position as usize - 1))?
    {
        let matched = get_match_range(&captures);
        output += &input[previous_match_end..matched.start];
        expand_replacement(args.get_str(2), &captures, &mut output)?;
        previous_match_end = matched.end;
    }
    Ok((output + &input[previous_match_end..]).into())
}

/// Appends `template` to `output`, substituting `$1`, `${name}` and backslash escapes.
fn expand_replacement(
    mut template: &str,
    captures: &Captures<str>,
    output: &mut String,
) -> Result<()> {
    while let Some(offset) = template.find(['$', '\\']) {
        *output += &template[..offset];
        let remaining = &template[offset + 1..];
        template = if template[offset..].starts_with('\\') {
            let mut characters = remaining.chars();
            output.push(
                characters
                    .next()
                    .ok_or_else(create_invalid_replacement_error)?,
            );
            characters.as_str()
        } else if let Some((name, suffix)) = split_braced_name(remaining) {
            *output += captures.name(name).map_or("", |group| group.as_str());
            suffix
        } else {
            // A second digit is part of the index only if that group exists.
            let is_two_digits =
                parse_group_index(remaining, 2).is_some_and(|index| index < captures.len());
            let digit_count = if is_two_digits { 2 } else { 1 };
            let index = parse_group_index(remaining, digit_count)
                .ok_or_else(create_invalid_replacement_error)?;
            *output += get_group(captures, index as i64)?;
            &remaining[digit_count..]
        };
    }
    *output += template;
    Ok(())
}

fn parse_group_index(input: &str, digit_count: usize) -> Option<usize> {
    input
        .get(..digit_count)
        .filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?
        .parse()
        .ok()
}

fn create_invalid_replacement_error() -> Error {
    create_invalid_argument_error(
        r"in a replacement, `$` must be followed by a group and `\` by a character",
    )
    .with_hint(r"use '\\$' for a literal dollar sign")
}

fn match_like(args: RowArgs) -> Result<Value> {
    let compile = || compile_like_pattern(args.get_str(1), args.get_str(2));
    // The cache is keyed by the pattern alone, so it is valid only for a literal escape character.
    let regex = if args.context.is_literal(2) {
        args.context.get_or_compile(1, &compile)?
    } else {
        Cow::Owned(compile()?)
    };
    Ok(regex
        .is_match(args.get_str(0))
        .map_err(create_regex_limit_error)?
        .into())
}

fn compile_like_pattern(pattern: &str, escape: &str) -> Result<Regex> {
    let mut characters = pattern.chars();
    let mut translated = String::from(r"(?s)\A");
    while let Some(character) = characters.next() {
        match character {
            _ if escape.starts_with(character) => match characters.next() {
                Some(escaped) if matches!(escaped, '%' | '_') || escaped == character => {
                    translated += &escape_character(escaped)
                }
                _ => {
                    return Err(create_invalid_argument_error(
                        "in a LIKE pattern, the escape character must precede `%`, `_` or itself",
                    ));
                }
            },
            '%' => translated += ".*",
            '_' => translated.push('.'),
            _ => translated += &escape_character(character),
        }
    }
    Regex::new(&(translated + r"\z")).map_err(create_regex_limit_error)
}

/// Returns a call of `function` for `args[0]` and each of the remaining arguments.
fn bind_each_pattern(binder: &mut Binder, function: &str, args: &[Expr]) -> Result<Vec<Expr>> {
    args[1..]
        .iter()
        .map(|pattern| binder.build_call(function, vec![args[0].clone(), pattern.clone()]))
        .collect()
}
