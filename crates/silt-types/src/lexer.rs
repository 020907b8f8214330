//! The lexer for Spark SQL: words, quoted names, string literals and comments.
//!
//! Tokens are read on demand. The data type grammar in [`ddl`](crate::ddl) and the SQL parser share it.

use crate::{Error, ErrorClass, Result};

/// A lexical unit of SQL.
#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, an unquoted name or a sequence of digits.
    Word(&'a str),
    /// A name in backticks.
    QuotedName(String),
    /// A string literal, with its escape sequences decoded.
    String(String),
    /// Any other character.
    Symbol(char),
    /// The end of the input.
    End,
}

/// An offset in SQL source. Copy it to look ahead.
#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    source: &'a str,
    offset: usize,
}

/// Returns `true` if `character` can occur in a [`Token::Word`].
pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

impl<'a> Lexer<'a> {
    /// Creates a lexer at the start of `source`.
    pub fn new(source: &'a str) -> Self {
        Self { source, offset: 0 }
    }

    /// Returns the byte offset of the first unread character.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Returns the source from the byte offset `start` to the current offset.
    pub fn slice_from(&self, start: usize) -> &'a str {
        &self.source[start..self.offset]
    }

    /// Returns the unread source.
    pub fn remaining(&self) -> &'a str {
        &self.source[self.offset..]
    }

    /// Consumes `byte_count` bytes, which must end at a character boundary.
    pub fn skip_bytes(&mut self, byte_count: usize) {
        self.offset += byte_count;
    }

    /// Consumes the characters that satisfy `predicate`, without recognizing comments or quotes.
    pub fn take_while(&mut self, predicate: impl Fn(char) -> bool) -> &'a str {
        let start = self.offset;
        self.offset += self
            .remaining()
            .find(|character| !predicate(character))
            .unwrap_or(self.remaining().len());
        self.slice_from(start)
    }

    /// Consumes whitespace, byte order marks and comments.
    pub fn skip_whitespace(&mut self) -> Result<()> {
        loop {
            self.take_while(|character| character.is_whitespace() || character == '\u{feff}');
            if self.remaining().starts_with("--") {
                self.take_while(|character| character != '\n' && character != '\r');
            } else if self.remaining().starts_with("/*") {
                self.skip_block_comment()?;
            } else {
                return Ok(());
            }
        }
    }

    fn skip_block_comment(&mut self) -> Result<()> {
        let bytes = self.remaining().as_bytes();
        let mut length = 0;
        let mut depth = 0;
        loop {
            match bytes.get(length..length + 2) {
                Some(b"/*") => {
                    length += 2;
                    depth += 1;
                }
                Some(b"*/") => {
                    length += 2;
                    depth -= 1;
                }
                Some(_) => length += 1,
                None => return Err(self.create_error("a block comment is never closed")),
            }
            if depth == 0 {
                self.offset += length;
                return Ok(());
            }
        }
    }

    /// Consumes and returns the next token.
    pub fn read_token(&mut self) -> Result<Token<'a>> {
        self.skip_whitespace()?;
        let Some(first) = self.remaining().chars().next() else {
            return Ok(Token::End);
        };
        Ok(match first {
            '`' => Token::QuotedName(self.read_quoted(Escapes::Ignore)?),
            '\'' | '"' => Token::String(self.read_quoted(Escapes::Decode)?),
            'r' | 'R' if self.remaining()[1..].starts_with(['\'', '"']) => {
                self.offset += 1;
                Token::String(self.read_quoted(Escapes::Ignore)?)
            }
            _ if is_word_character(first) => Token::Word(self.take_while(is_word_character)),
            _ => {
                self.offset += first.len_utf8();
                Token::Symbol(first)
            }
        })
    }

    /// Returns the next token without consuming it.
    pub fn peek(&self) -> Result<Token<'a>> {
        let mut lookahead = *self;
        lookahead.read_token()
    }

    fn read_quoted(&mut self, escapes: Escapes) -> Result<String> {
        let quote = self.remaining().as_bytes()[0] as char;
        let mut remaining = &self.remaining()[1..];
        let mut value = String::new();
        loop {
            let Some(index) =
                remaining.find(|c| c == quote || (escapes == Escapes::Decode && c == '\\'))
            else {
                return Err(self.create_error(format!("a {quote} is never closed")));
            };
            value.push_str(&remaining[..index]);
            let is_escape = remaining[index..].starts_with('\\');
            remaining = &remaining[index + 1..];
            if is_escape {
                remaining = &remaining[decode_escape(remaining, &mut value)..];
            } else if let Some(after_quote) = remaining.strip_prefix(quote) {
                value.push(quote);
                remaining = after_quote;
            } else {
                self.offset = self.source.len() - remaining.len();
                return Ok(value);
            }
        }
    }

    /// Consumes the space-separated `keywords` if all of them come next, in any letter case.
    pub fn consume_keywords(&mut self, keywords: &str) -> bool {
        let mut lookahead = *self;
        for keyword in keywords.split(' ') {
            if !matches!(lookahead.read_token(), Ok(Token::Word(word)) if word.eq_ignore_ascii_case(keyword))
            {
                return false;
            }
        }
        *self = lookahead;
        true
    }

    /// Consumes `symbol` if it comes next.
    pub fn consume_symbol(&mut self, symbol: char) -> bool {
        let mut lookahead = *self;
        let is_next = matches!(lookahead.read_token(), Ok(Token::Symbol(next)) if next == symbol);
        if is_next {
            *self = lookahead;
        }
        is_next
    }

    /// Consumes `symbol`, or returns a syntax error.
    pub fn expect_symbol(&mut self, symbol: char) -> Result<()> {
        if self.consume_symbol(symbol) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{symbol}`")))
        }
    }

    /// Parses a word or a non-empty quoted name.
    pub fn parse_name(&mut self) -> Result<String> {
        let start = *self;
        match self.read_token()? {
            Token::Word(word) => Ok(word.to_owned()),
            Token::QuotedName(name) if !name.is_empty() => Ok(name),
            _ => Err(start.create_expected_error("a name")),
        }
    }

    /// Parses names that are separated by dots.
    pub fn parse_qualified_name(&mut self) -> Result<Vec<String>> {
        self.parse_separated('.', Self::parse_name)
    }

    /// Parses a string literal.
    pub fn parse_string(&mut self) -> Result<String> {
        let start = *self;
        match self.read_token()? {
            Token::String(value) => Ok(value),
            _ => Err(start.create_expected_error("a quoted string")),
        }
    }

    /// Parses an unsigned integer.
    pub fn parse_unsigned(&mut self) -> Result<u64> {
        let start = *self;
        match self.read_token()? {
            Token::Word(word) if let Ok(value) = word.parse() => Ok(value),
            _ => Err(start.create_expected_error("a number")),
        }
    }

    /// Parses one or more items with `separator` between them.
    pub fn parse_separated<T>(
        &mut self,
        separator: char,
        mut parse_item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.consume_symbol(separator) {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    /// Creates a syntax error at the next token. A string literal is never shown, because it may be a secret.
    pub fn create_expected_error(&self, expected: &str) -> Error {
        let mut lexer = *self;
        if let Err(error) = lexer.skip_whitespace() {
            return error;
        }
        let found = match lexer.peek() {
            Ok(Token::Word(word)) => format!("`{word:.60}`"),
            Ok(Token::QuotedName(name)) => format!("`{name:.60}`"),
            Ok(Token::String(_)) => "a quoted string".to_owned(),
            Ok(Token::Symbol(symbol)) => format!("`{symbol}`"),
            Ok(Token::End) => "the end".to_owned(),
            Err(error) => return error,
        };
        lexer.create_error(format!("expected {expected}, found {found}"))
    }

    /// Creates a syntax error on the current line.
    pub fn create_error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(ErrorClass::Syntax, message).with_line(self.count_lines())
    }

    /// Returns the number of the current line, counted from 1.
    pub fn count_lines(&self) -> u64 {
        1 + self.source[..self.offset].matches('\n').count() as u64
    }
}

/// How backslashes between quotes are treated.
#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    Decode,
    Ignore,
}

/// Decodes the escape sequence that follows a backslash into `value`, and returns its length in bytes.
fn decode_escape(sequence: &str, value: &mut String) -> usize {
    let Some(first) = sequence.chars().next() else {
        return 0;
    };
    let (decoded, length) = match first {
        'u' if let Some(decoded) = decode_code_point(sequence.get(1..5), 16) => (decoded, 5),
        'U' if let Some(decoded) = decode_code_point(sequence.get(1..9), 16) => (decoded, 9),
        '0' | '1' if let Some(decoded) = decode_code_point(sequence.get(..3), 8) => (decoded, 3),
        '0' => ('\0', 1),
        'b' => ('\u{8}', 1),
        'n' => ('\n', 1),
        'r' => ('\r', 1),
        't' => ('\t', 1),
        'Z' => ('\u{1a}', 1),
        // LIKE needs these two with their backslash.
        '%' | '_' => ('\\', 0),
        other => (other, other.len_utf8()),
    };
    value.push(decoded);
    length
}

fn decode_code_point(digits: Option<&str>, radix: u32) -> Option<char> {
    let digits = digits.filter(|digits| digits.chars().all(|digit| digit.is_digit(radix)))?;
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
