//! The JSON lexer. Standard syntax is on the hot path, and each non-standard feature is a cold branch.
//!
//! The input is padded with NUL bytes, which no token can contain. Reaching the end is therefore an ordinary
//! syntax error and needs no separate check.

mod literals;
mod strings;

use silt_types::render;

use super::error::{JsonError, JsonResult};
use crate::ReadOptions;
pub use literals::LiteralKind;

/// A word with 1 in each byte. Multiplying by it broadcasts a byte.
const BYTE_ONES: u64 = 0x0101_0101_0101_0101;

/// A cursor over a block of JSON.
pub struct Lexer<'a> {
    /// The block, followed by NUL padding.
    pub padded_input: &'a [u8],
    /// The length of the block without the padding.
    pub length: usize,
    /// The offset of the next unread byte.
    pub position: usize,
    /// The number of line breaks before `position`.
    pub line_offset: u64,
    pub options: &'a ReadOptions,
    /// The content of the most recent string that required unescaping.
    unescape_buffer: Vec<u8>,
}

impl<'a> Lexer<'a> {
    pub fn new(padded_input: &'a [u8], length: usize, options: &'a ReadOptions) -> Self {
        Self {
            padded_input,
            length,
            position: 0,
            line_offset: 0,
            options,
            unescape_buffer: Vec::new(),
        }
    }

    /// Creates a second lexer over the same input, starting at `position`.
    pub fn fork_at(&self, position: usize) -> Self {
        Self {
            position,
            ..Self::new(self.padded_input, self.length, self.options)
        }
    }

    /// Skips whitespace and comments, and returns the next byte without consuming it.
    #[inline(always)]
    pub fn peek_byte(&mut self) -> u8 {
        let mut byte = self.padded_input[self.position];
        if byte == b' ' {
            self.position += 1;
            byte = self.padded_input[self.position];
        }
        if byte > b' ' && byte != b'/' {
            byte
        } else {
            self.peek_after_whitespace()
        }
    }

    #[inline(never)]
    fn peek_after_whitespace(&mut self) -> u8 {
        loop {
            let byte = self.padded_input[self.position];
            match byte {
                b' ' => {
                    let space_count =
                        (self.load_word(self.position) ^ (BYTE_ONES * 0x20)).trailing_zeros() / 8;
                    self.position += space_count as usize - 1;
                }
                b'\t' => {}
                b'\n' => self.line_offset += 1,
                b'\r' => {
                    self.line_offset += u64::from(self.padded_input[self.position + 1] != b'\n')
                }
                b'/' if self.options.json_features.allow_comments && self.skip_comment() => {
                    continue;
                }
                other => return other,
            }
            self.position += 1;
        }
    }

    /// Skips the comment at the current position. Returns `false` if there is none, or if it is unclosed.
    #[cold]
    fn skip_comment(&mut self) -> bool {
        let remaining = &self.padded_input[self.position..self.length];
        let comment_length = match remaining.get(1) {
            Some(b'/') => memchr::memchr2(b'\n', b'\r', remaining).unwrap_or(remaining.len()),
            Some(b'*')
                if let Some(content_length) = memchr::memmem::find(&remaining[2..], b"*/") =>
            {
                content_length + 4
            }
            _ => return false,
        };
        self.line_offset += crate::input::count_lines(&remaining[..comment_length]);
        self.position += comment_length;
        true
    }

    /// Returns `true` if the end of the block could be the cause of an error at the current position.
    pub fn may_be_truncated(&self) -> bool {
        self.position + 16 > self.length
            || (self.options.json_features.allow_comments
                && self.padded_input[self.position..].starts_with(b"/*"))
    }

    #[inline(always)]
    fn load_word(&self, offset: usize) -> u64 {
        u64::from_le_bytes(
            self.padded_input[offset..offset + 8]
                .try_into()
                .expect("the slice has 8 bytes"),
        )
    }

    /// Consumes the next byte after whitespace if it equals `expected`, and returns whether it does.
    #[inline(always)]
    fn consume_byte(&mut self, expected: u8) -> bool {
        let is_match = self.padded_input[self.position] == expected || self.peek_byte() == expected;
        self.position += usize::from(is_match);
        is_match
    }

    /// Consumes the opening bracket of a container at `depth`, and returns `true` if the container is not empty.
    ///
    /// For an empty container, also consumes `closing_bracket`.
    #[inline(always)]
    pub fn enter_container(&mut self, closing_bracket: u8, depth: usize) -> JsonResult<bool> {
        self.position += 1;
        if depth >= self.options.max_depth {
            Err(JsonError::TooDeep)
        } else {
            Ok(self.padded_input[self.position] == b'"' || !self.consume_byte(closing_bracket))
        }
    }

    /// Consumes the comma or `closing_bracket` after a member or element, and returns `true` for a comma.
    #[inline(always)]
    pub fn read_separator(&mut self, closing_bracket: u8) -> JsonResult<bool> {
        match self.peek_byte() {
            byte if byte == b',' || byte == closing_bracket => {
                self.position += 1;
                Ok(byte == b',')
            }
            _ => Err(JsonError::Expected(if closing_bracket == b'}' {
                "`,` or `}`"
            } else {
                "`,` or `]`"
            })),
        }
    }

    /// Validates and consumes the next value, which is at nesting level `depth`.
    pub fn skip_value(&mut self, depth: usize) -> JsonResult {
        match self.peek_byte() {
            opening_bracket @ (b'{' | b'[') => {
                // In ASCII, `}` and `]` are two code points after `{` and `[`.
                let closing_bracket = opening_bracket + 2;
                let mut has_item = self.enter_container(closing_bracket, depth)?;
                while has_item {
                    if opening_bracket == b'{' {
                        self.read_key()?;
                    }
                    self.skip_value(depth + 1)?;
                    has_item = self.read_separator(closing_bracket)?;
                }
                Ok(())
            }
            first_byte if self.is_quote(first_byte) => self.read_string().map(drop),
            first_byte => self.read_literal(first_byte).map(drop),
        }
    }

    /// Returns the validated input from `start` to the current position, without whitespace or comments.
    ///
    /// Single-quoted strings are converted to double-quoted ones.
    pub fn minify_from(&self, start: usize) -> String {
        let mut lexer = self.fork_at(start);
        let mut output = Vec::with_capacity(self.position - start);
        loop {
            let first_byte = lexer.peek_byte();
            let token_start = lexer.position;
            if token_start >= self.position {
                return String::from_utf8(output).unwrap_or_default();
            }
            if lexer.is_quote(first_byte)
                && let Ok(token) = lexer.read_string()
            {
                if first_byte == b'\'' {
                    output.extend(render::format_json_string(lexer.get_str(token)).bytes());
                } else {
                    output.extend_from_slice(&self.padded_input[token_start..lexer.position]);
                }
            } else {
                output.push(first_byte);
                lexer.position = token_start + 1;
            }
        }
    }
}
