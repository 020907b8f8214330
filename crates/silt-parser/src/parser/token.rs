//! The parser's tokens. They extend the lexer's with numbers, multi-character operators and parameters.

use silt_types::lexer::{self, Lexer, is_word_character};
use silt_types::{Error, Result};

use crate::parameter::TypedParameter;

const MULTI_CHARACTER_SYMBOLS: &[&str] = &[
    "<=>", ">>>", "?::", "<=", ">=", "<>", "!=", "==", "||", "::", "->", "=>", "<<", ">>",
];
const NUMBER_SUFFIXES: &[&str] = &["", "L", "S", "Y", "D", "F", "BD"];

/// A lexical token of SQL source.
#[derive(Clone, Debug)]
pub enum Token<'a> {
    Word(&'a str),
    QuotedName(String),
    /// `IDENTIFIER('a.b')`, as the parts of the name.
    Identifier(Vec<String>),
    String(String),
    /// The numeral, and the suffix that selects its type.
    Number(&'a str, &'static str),
    Symbol(&'a str),
    /// A `:name` marker for which there is a value.
    Parameter(&'a TypedParameter),
    End,
    /// Source that cannot be tokenized. The error is reported only if the parser needs this token.
    Malformed(Error),
}

/// Reads the token that follows `previous`, and leaves `lexer` after it.
pub fn read_token<'a>(
    lexer: &mut Lexer<'a>,
    previous: &Token,
    parameters: &'a [TypedParameter],
) -> Result<Token<'a>> {
    let previous_end = lexer.offset();
    lexer.skip_whitespace()?;
    let start = lexer.offset();
    let remaining = lexer.remaining();
    let is_adjacent = start == previous_end;
    let follows_operand = is_adjacent
        && matches!(
            previous,
            Token::Word(_) | Token::QuotedName(_) | Token::Identifier(_) | Token::Symbol(")" | "]")
        );
    // In `a.1b` the dot is not a decimal point, and `1b` is a name.
    let is_in_qualified_name = (follows_operand && remaining.starts_with('.'))
        || (is_adjacent && matches!(previous, Token::Symbol(".")));
    if !is_in_qualified_name && let Some((numeral, suffix)) = scan_number(remaining) {
        lexer.skip_bytes(numeral.len() + suffix.len());
        return Ok(Token::Number(numeral, suffix));
    }
    if let Some(symbol) = MULTI_CHARACTER_SYMBOLS
        .iter()
        .find(|symbol| remaining.starts_with(**symbol))
    {
        lexer.skip_bytes(symbol.len());
        return Ok(Token::Symbol(symbol));
    }
    // Directly after an operand, a colon starts a JSON path.
    if !follows_operand && let Some(parameter) = read_parameter(lexer, parameters) {
        return Ok(Token::Parameter(parameter));
    }
    Ok(match lexer.read_token()? {
        lexer::Token::Word(word) => {
            if word.eq_ignore_ascii_case("IDENTIFIER")
                && let Some(name) = read_identifier_argument(lexer, parameters)
            {
                Token::Identifier(
                    parse_identifier_argument(&name)
                        .map_err(|e| e.replace_line(lexer.count_lines()))?,
                )
            } else {
                Token::Word(word)
            }
        }
        lexer::Token::QuotedName(name) => Token::QuotedName(name),
        lexer::Token::String(value) => Token::String(value),
        lexer::Token::Symbol(_) => Token::Symbol(lexer.slice_from(start)),
        lexer::Token::End => Token::End,
    })
}

fn read_parameter<'a>(
    lexer: &mut Lexer,
    parameters: &'a [TypedParameter],
) -> Option<&'a TypedParameter> {
    let mut lookahead = *lexer;
    if parameters.is_empty() || !lookahead.consume_symbol(':') {
        return None;
    }
    let name = lookahead.take_while(is_word_character);
    let parameter = parameters.iter().find(|parameter| parameter.name == name)?;
    *lexer = lookahead;
    Some(parameter)
}

/// Reads `('name')` or `(:parameter)`.
fn read_identifier_argument(lexer: &mut Lexer, parameters: &[TypedParameter]) -> Option<String> {
    let mut lookahead = *lexer;
    if !lookahead.consume_symbol('(') {
        return None;
    }
    let name = match read_parameter(&mut lookahead, parameters) {
        Some(parameter) => parameter.as_string()?.to_owned(),
        None if let Ok(lexer::Token::String(name)) = lookahead.read_token() => name,
        None => return None,
    };
    if !lookahead.consume_symbol(')') {
        return None;
    }
    *lexer = lookahead;
    Some(name)
}

fn parse_identifier_argument(name: &str) -> Result<Vec<String>> {
    let mut lexer = Lexer::new(name);
    let parts = lexer.parse_qualified_name()?;
    if lexer.peek()? == lexer::Token::End {
        Ok(parts)
    } else {
        Err(lexer.create_expected_error("the end of the name"))
    }
}

/// Returns the numeral and type suffix at the start of `source`. Digits followed by other letters start a name.
fn scan_number(source: &str) -> Option<(&str, &'static str)> {
    let bytes = source.as_bytes();
    let mut end = skip_digits(bytes, 0);
    if bytes.get(end) == Some(&b'.') {
        end = skip_digits(bytes, end + 1);
    }
    if matches!(&source[..end], "" | ".") {
        return None;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent_start = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        let exponent_end = skip_digits(bytes, exponent_start);
        if exponent_end > exponent_start {
            end = exponent_end;
        }
    }
    let (numeral, remaining) = source.split_at(end);
    let suffix = Lexer::new(remaining).take_while(is_word_character);
    let suffix = NUMBER_SUFFIXES
        .iter()
        .find(|known| known.eq_ignore_ascii_case(suffix))?;
    Some((numeral, suffix))
}

fn skip_digits(bytes: &[u8], start: usize) -> usize {
    start
        + bytes
            .iter()
            .skip(start)
            .take_while(|byte| byte.is_ascii_digit())
            .count()
}
