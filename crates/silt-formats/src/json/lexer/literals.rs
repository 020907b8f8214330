//! Lexes numbers, booleans and `null`.

use super::{BYTE_ONES, JsonError, JsonResult, Lexer};

/// The kind of an unquoted scalar.
#[derive(Clone, Copy, PartialEq)]
pub enum LiteralKind {
    Number,
    Boolean,
    Null,
}

impl Lexer<'_> {
    /// Consumes the number, `true`, `false` or `null` that starts with `first_byte` at the current position.
    #[inline(always)]
    pub fn read_literal(&mut self, first_byte: u8) -> JsonResult<LiteralKind> {
        let word = self.load_word(self.position);
        let has_bytes_at = |expected: &[u8; 4], offset: u32| {
            (word >> (8 * offset)) as u32 == u32::from_le_bytes(*expected)
        };
        let (kind, length) = match first_byte {
            b'0'..=b'9' | b'-' => {
                return self.read_number(first_byte).map(|()| LiteralKind::Number);
            }
            b'n' if has_bytes_at(b"null", 0) => (LiteralKind::Null, 4),
            _ if has_bytes_at(b"true", 0) | ((first_byte == b'f') & has_bytes_at(b"alse", 1)) => {
                (LiteralKind::Boolean, 4 + usize::from(first_byte == b'f'))
            }
            _ => return self.read_non_finite_number().map(|()| LiteralKind::Number),
        };
        self.position += length;
        Ok(kind)
    }

    /// Returns the offset of the first non-digit at or after `offset`.
    #[inline(always)]
    fn find_digits_end(&self, mut offset: usize) -> usize {
        loop {
            let digits = self.load_word(offset) ^ (BYTE_ONES * 0x30);
            let non_digits = (digits.wrapping_add(BYTE_ONES * 0x76) | digits) & (BYTE_ONES * 0x80);
            if non_digits != 0 {
                return offset + non_digits.trailing_zeros() as usize / 8;
            }
            offset += 8;
        }
    }

    #[inline(always)]
    fn read_number(&mut self, first_byte: u8) -> JsonResult {
        let start = self.position + usize::from(first_byte == b'-');
        let mut end = self.find_digits_end(start);
        if end == start {
            return self.read_non_finite_number();
        }
        let mut is_valid = self.padded_input[start] != b'0'
            || end == start + 1
            || self.options.json_features.allow_leading_zeros;
        let mut require_digits = |digits_start: usize| {
            let digits_end = self.find_digits_end(digits_start);
            is_valid &= digits_end > digits_start;
            digits_end
        };
        if self.padded_input[end] == b'.' {
            end = require_digits(end + 1);
        }
        if self.padded_input[end] | 0x20 == b'e' {
            end = require_digits(
                end + 1 + usize::from(matches!(self.padded_input[end + 1], b'+' | b'-')),
            );
        }
        self.position = end;
        if !is_valid {
            return Err(JsonError::Expected(
                "a number without leading zeros, with digits after `.` and `e`",
            ));
        }
        if end - start <= self.options.max_number_length {
            Ok(())
        } else {
            Err(JsonError::TooLong)
        }
    }

    #[cold]
    fn read_non_finite_number(&mut self) -> JsonResult {
        if self.options.json_features.allow_non_numeric_numbers {
            for literal in ["NaN", "Infinity", "+Infinity", "-Infinity", "+INF", "-INF"] {
                if self.padded_input[self.position..].starts_with(literal.as_bytes()) {
                    self.position += literal.len();
                    return Ok(());
                }
            }
        }
        Err(JsonError::Expected("a value"))
    }
}
