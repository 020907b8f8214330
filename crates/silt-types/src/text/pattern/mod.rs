//! Java's datetime patterns, with Spark's semantics for parsing and formatting.

mod fast_path;
mod format;
mod parse;

use std::iter::Peekable;
use std::str::Chars;

use super::Zone;
use super::datetime::ParsedDateTime;
use super::swar::{PaddedSlice, TimestampOptions};
use crate::builder::{CHUNK_ROWS, FieldChunk};
use fast_path::NumericPattern;

const MAX_OPTIONAL_DEPTH: usize = 8;

/// A compiled pattern such as `dd/MM/yyyy[ HH:mm]`.
#[derive(Clone, Debug)]
pub struct DatePattern {
    tokens: Vec<Token>,
    fast_path: Option<NumericPattern>,
    /// Whether month names and offsets must have exactly the form that their pattern letters specify.
    is_strict: bool,
}

#[derive(Clone, Debug)]
enum Token {
    Literal(String),
    /// A pattern letter and its repeat count.
    Letter(char, usize),
    /// A section in brackets.
    Optional(Vec<Token>),
}

impl DatePattern {
    /// Compiles the `pattern` of a reader option.
    ///
    /// The error describes a syntax error, or a likely mistake such as `mm` for the month.
    pub fn compile(pattern: &str) -> Result<Self, String> {
        let compiled = Self {
            is_strict: false,
            ..Self::compile_strict(pattern)?
        };
        if compiled.has_any_letter("QqGF") {
            return Err("`Q`, `G` and `F` are valid only for formatting, not for parsing".into());
        }
        if compiled.has_any_letter("D") && compiled.has_any_letter("ML") {
            return Err("`D` is the day of the year; use `d` for the day of the month".into());
        }
        if compiled.has_any_letter("m")
            && compiled.has_any_letter("d")
            && !compiled.has_any_letter("ML")
        {
            return Err("`m` is the minute; use `M` for the month".into());
        }
        Ok(compiled)
    }

    /// Compiles the `pattern` of a SQL function, with exactly Spark's semantics.
    pub fn compile_strict(pattern: &str) -> Result<Self, String> {
        let tokens = tokenize_pattern(&mut pattern.chars().peekable(), 0)?;
        Ok(Self {
            fast_path: NumericPattern::new(&tokens),
            tokens,
            is_strict: true,
        })
    }

    /// Returns `true` if the pattern has any of `letters` outside optional sections.
    pub fn has_any_letter(&self, letters: &str) -> bool {
        self.tokens
            .iter()
            .any(|token| matches!(token, Token::Letter(letter, _) if letters.contains(*letter)))
    }

    /// Parses `input`, and returns its local time in microseconds and its zone, if it has one.
    pub fn parse(&self, input: &str) -> Option<(i64, Option<Zone>)> {
        let datetime = self.parse_datetime(input)?;
        Some((datetime.to_local_micros(), datetime.zone))
    }

    /// Parses `input` on the fast path, and returns its local time in microseconds and whether it ends with `Z`.
    ///
    /// `None` does not mean that `input` is invalid: the caller then uses [`parse`](Self::parse).
    #[inline(always)]
    pub fn parse_fast_path(&self, input: PaddedSlice) -> Option<(i64, bool)> {
        let datetime = self.fast_path.as_ref()?.parse(input.as_bytes())?;
        Some((datetime.to_local_micros(), datetime.zone.is_some()))
    }

    /// Parses the rows of `chunk` in which every field has its maximum width, and returns their mask.
    pub fn parse_chunk(
        &self,
        chunk: &FieldChunk,
        slots: &mut [i64; CHUNK_ROWS],
        options: TimestampOptions,
    ) -> u64 {
        match &self.fast_path {
            Some(NumericPattern {
                fixed_layout: Some(layout),
                ..
            }) => layout.parse_chunk(chunk, slots, options),
            _ => 0,
        }
    }

    pub(super) fn parse_datetime(&self, input: &str) -> Option<ParsedDateTime> {
        if let Some(fast_path) = &self.fast_path
            && let Some(datetime) = fast_path.parse(input.as_bytes())
        {
            return Some(datetime);
        }
        self.parse_slow_path(input)
    }
}

/// Tokenizes `pattern` up to its end, or up to the `]` that closes the optional section at `depth`.
fn tokenize_pattern(pattern: &mut Peekable<Chars>, depth: usize) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    while let Some(character) = pattern.next() {
        tokens.push(match character {
            '[' if depth < MAX_OPTIONAL_DEPTH => {
                Token::Optional(tokenize_pattern(pattern, depth + 1)?)
            }
            ']' if depth > 0 => break,
            '[' | ']' => return Err("the pattern has unbalanced brackets".into()),
            '\'' => Token::Literal(parse_quoted_literal(pattern)?),
            letter if letter.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| pattern.next_if_eq(&letter)).count();
                let max_count = get_max_letter_count(letter)?;
                if count > max_count {
                    return Err(format!(
                        "`{letter}` is repeated {count} times, and the maximum is {max_count}"
                    ));
                }
                Token::Letter(letter, count)
            }
            other => Token::Literal(other.into()),
        });
    }
    Ok(tokens)
}

fn get_max_letter_count(letter: char) -> Result<usize, String> {
    match letter {
        'y' | 'u' | 'M' | 'L' | 'E' | 'z' | 'O' | 'Q' | 'q' | 'G' => Ok(4),
        'd' | 'H' | 'k' | 'h' | 'K' | 'm' | 's' | 'V' => Ok(2),
        'X' | 'x' | 'Z' => Ok(5),
        'D' => Ok(3),
        'S' => Ok(9),
        'a' | 'F' => Ok(1),
        'Y' => Err("`Y` is the week-based year; use `y`".into()),
        _ => Err(format!(
            "`{letter}` is not a pattern letter; enclose literal text in single quotes"
        )),
    }
}

/// Parses a literal whose opening quote was consumed. Two consecutive quotes represent one.
fn parse_quoted_literal(pattern: &mut Peekable<Chars>) -> Result<String, String> {
    let mut literal = String::new();
    loop {
        match pattern.next().ok_or("the pattern has an unclosed quote")? {
            '\'' if literal.is_empty() => return Ok("'".into()),
            '\'' if pattern.next_if_eq(&'\'').is_none() => return Ok(literal),
            other => literal.push(other),
        }
    }
}
