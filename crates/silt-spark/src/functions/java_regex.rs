//! Java's regular expressions, translated to the syntax of `fancy_regex`.

use std::ops::Range;

use fancy_regex::{Captures, Regex};
use silt_types::{Error, ErrorClass, Result, render};

use crate::error::create_invalid_argument_error;

/// The translation of Java's `$` and `\Z`, which also match before a final line terminator.
const END_OF_INPUT: &str = r"(?=\r?\n?\z)";

const POSIX_CLASS_NAMES: &[&str] = &[
    "Alpha", "Digit", "Alnum", "Upper", "Lower", "Punct", "Space", "Blank", "Cntrl", "Print",
    "Graph", "XDigit", "ASCII",
];

/// A compiled Java regular expression.
///
/// `END_OF_INPUT` is a lookahead, which is slow. It is needed only for input that ends with a line
/// terminator, so other input uses a regex with `\z` instead.
#[derive(Clone)]
pub struct JavaRegex {
    without_lookahead: Regex,
    with_lookahead: Option<Regex>,
}

impl JavaRegex {
    /// Translates and compiles `pattern`.
    pub fn compile(pattern: &str) -> Result<Self> {
        Self::from_translated(&translate_pattern(pattern)).map_err(|error| {
            create_invalid_argument_error(format!(
                "{} is not a valid regular expression: {error}",
                render::format_excerpt(pattern)
            ))
            .with_hint(
                r"escape a backslash in a string literal ('\\d'), or use a raw literal (r'\d')",
            )
        })
    }

    fn from_translated(pattern: &str) -> fancy_regex::Result<Self> {
        let without_lookahead = Regex::new(&pattern.replace(END_OF_INPUT, r"\z"))?;
        let with_lookahead = if pattern.contains(END_OF_INPUT) {
            Some(Regex::new(pattern)?)
        } else {
            None
        };
        Ok(Self {
            without_lookahead,
            with_lookahead,
        })
    }

    /// Returns the regex to match against `input`.
    pub fn select_regex(&self, input: &str) -> &Regex {
        match &self.with_lookahead {
            Some(regex) if input.ends_with(['\n', '\r']) => regex,
            _ => &self.without_lookahead,
        }
    }

    /// Returns every match from the byte `offset`. As in Java, an empty match can directly follow
    /// another match.
    pub fn find_all<'t>(
        &self,
        input: &'t str,
        mut offset: usize,
    ) -> Result<Vec<Captures<'t, str>>> {
        let regex = self.select_regex(input);
        let mut matches = Vec::new();
        while offset <= input.len()
            && let Some(captures) = regex
                .captures_from_pos(input, offset)
                .map_err(create_regex_limit_error)?
        {
            offset = get_next_search_offset(input, get_match_range(&captures));
            matches.push(captures);
        }
        Ok(matches)
    }

    /// Splits `input` at each match. A positive `limit` is the maximum number of parts.
    pub fn split<'t>(&self, input: &'t str, limit: i64) -> Result<Vec<&'t str>> {
        let regex = self.select_regex(input);
        let mut parts = Vec::new();
        let mut part_start = 0;
        let mut offset = 0;
        while offset <= input.len() && parts.len() as i64 + 1 != limit {
            let Some(delimiter) = regex
                .find_from_pos(input, offset)
                .map_err(create_regex_limit_error)?
            else {
                break;
            };
            // An empty match produces no leading empty part, and an empty pattern no trailing one.
            if delimiter.end() > 0 && !(regex.as_str().is_empty() && delimiter.end() == input.len())
            {
                parts.push(&input[part_start..delimiter.start()]);
                part_start = delimiter.end();
            }
            offset = get_next_search_offset(input, delimiter.range());
        }
        parts.push(&input[part_start..]);
        Ok(parts)
    }
}

/// Converts an error of the regex engine, which exceeded its backtracking or size limit.
pub fn create_regex_limit_error(error: fancy_regex::Error) -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("a regular expression exceeded a limit: {error}"),
    )
    .with_hint("simplify the pattern to reduce backtracking")
}

/// Returns the byte range of the entire match.
pub fn get_match_range(captures: &Captures<str>) -> Range<usize> {
    captures
        .get(0)
        .map_or(0..0, |entire_match| entire_match.range())
}

/// Advances by one character after an empty match, so that the search terminates.
fn get_next_search_offset(input: &str, matched: Range<usize>) -> usize {
    if matched.is_empty() {
        matched.end
            + input[matched.end..]
                .chars()
                .next()
                .map_or(1, char::len_utf8)
    } else {
        matched.end
    }
}

/// Returns a pattern that matches exactly `character`, inside or outside a character class.
pub fn escape_character(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

fn has_inline_flag(pattern: &str, flag: char) -> bool {
    pattern.split("(?").skip(1).any(|group| {
        group
            .chars()
            .take_while(char::is_ascii_alphabetic)
            .any(|letter| letter == flag)
    })
}

/// Rewrites the constructs whose meaning differs between Java and Rust, such as `.`, `$` and the
/// predefined character classes, which are ASCII-only in Java.
fn translate_pattern(pattern: &str) -> String {
    let is_unicode = has_inline_flag(pattern, 'U');
    let is_multiline = has_inline_flag(pattern, 'm');
    let is_dot_all = has_inline_flag(pattern, 's');
    let mut remaining = pattern;
    let mut output = String::new();
    let mut class_depth = 0;
    while let Some(character) = remaining.chars().next() {
        remaining = &remaining[character.len_utf8()..];
        match character {
            '\\' => remaining = translate_escape(remaining, is_unicode, &mut output),
            '[' => {
                class_depth += 1;
                output.push('[');
            }
            ']' if class_depth > 0 && !output.ends_with('[') && !output.ends_with("[^") => {
                class_depth -= 1;
                output.push(']');
            }
            ']' => output += r"\]",
            '~' | ':' if class_depth > 0 => output += &escape_character(character),
            '-' if class_depth > 0
                && (output.ends_with(']')
                    || remaining.starts_with(r"\s")
                    || remaining.starts_with(r"\w")) =>
            {
                output += r"\-"
            }
            '.' if class_depth == 0 && !is_dot_all => output += r"[^\n\r\x{85}\x{2028}\x{2029}]",
            '$' if class_depth == 0 && !is_multiline => output += END_OF_INPUT,
            'U' if output.ends_with("(?") => output.push('u'),
            _ => output.push(character),
        }
    }
    output
}

/// Translates the escape sequence whose backslash precedes `input`. Returns the remaining input.
fn translate_escape<'a>(input: &'a str, is_unicode: bool, output: &mut String) -> &'a str {
    let mut characters = input.chars();
    let Some(letter) = characters.next() else {
        output.push('\\');
        return input;
    };
    let remaining = characters.as_str();
    let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
    match letter {
        'd' | 'D' if !is_unicode => *output += &format!("[{negation}0-9]"),
        'w' | 'W' if !is_unicode => *output += &format!("[{negation}0-9A-Za-z_]"),
        's' | 'S' if !is_unicode => *output += &format!(r"[{negation} \t-\r]"),
        'h' | 'H' => *output += &format!(r"[{negation}\t\x{{180e}}\p{{Zs}}]"),
        'v' | 'V' => *output += &format!(r"[{negation}\n-\r\x{{85}}\x{{2028}}\x{{2029}}]"),
        'R' => *output += r"(?:\r\n|[\n-\r\x{85}\x{2028}\x{2029}])",
        'Z' => *output += END_OF_INPUT,
        'Q' => {
            let (quoted, suffix) = remaining.split_once(r"\E").unwrap_or((remaining, ""));
            output.extend(quoted.chars().map(escape_character));
            return suffix;
        }
        'p' | 'P' if let Some((name, suffix)) = split_braced_name(remaining) => {
            if POSIX_CLASS_NAMES.contains(&name) {
                *output += &format!("[{negation}[:{}:]]", name.to_lowercase());
            } else {
                *output += &format!(r"\{letter}{{{}}}", name.trim_start_matches("Is"));
            }
            return suffix;
        }
        _ if letter.is_ascii_alphanumeric() => output.extend(['\\', letter]),
        _ => *output += &escape_character(letter),
    }
    remaining
}

/// Splits `{name}suffix` into the name and the suffix.
pub fn split_braced_name(input: &str) -> Option<(&str, &str)> {
    input.strip_prefix('{')?.split_once('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(pattern: &str, input: &str) -> bool {
        JavaRegex::compile(pattern)
            .unwrap()
            .select_regex(input)
            .is_match(input)
            .unwrap()
    }

    #[test]
    fn predefined_classes_are_ascii_without_the_unicode_flag() {
        assert!(!is_match(r"\w", "é"));
        assert!(is_match(r"(?U)\w", "é"));
    }

    #[test]
    fn dollar_matches_before_a_final_line_terminator() {
        assert!(is_match("a$", "a\r\n"));
        assert!(!is_match("a$", "a\nb"));
    }

    #[test]
    fn split_honors_the_limit_and_empty_matches() {
        assert_eq!(
            JavaRegex::compile(",").unwrap().split("a,b,c", 2).unwrap(),
            ["a", "b,c"]
        );
        assert_eq!(
            JavaRegex::compile("").unwrap().split("aé", -1).unwrap(),
            ["a", "é"]
        );
    }
}
