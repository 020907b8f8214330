//! Lexes strings and member names.

use super::{JsonError, JsonResult, Lexer};

/// The location of a string's content. One in the unescape buffer is valid until the next string is read.
#[derive(Clone, Copy)]
pub struct StringToken {
    start: usize,
    /// The length of the content in bytes.
    pub length: usize,
    is_in_unescape_buffer: bool,
}

impl Lexer<'_> {
    /// Returns `true` if `byte` opens a string.
    #[inline(always)]
    pub fn is_quote(&self, byte: u8) -> bool {
        byte == b'"' || (byte == b'\'' && self.options.json_features.allow_single_quotes)
    }

    /// Returns the content of `token`, followed by the rest of its buffer.
    #[inline(always)]
    pub fn get_padded_bytes(&self, token: StringToken) -> &[u8] {
        if token.is_in_unescape_buffer {
            &self.unescape_buffer
        } else {
            &self.padded_input[token.start..]
        }
    }

    /// Returns the content of `token`.
    #[inline(always)]
    pub fn get_bytes(&self, token: StringToken) -> &[u8] {
        &self.get_padded_bytes(token)[..token.length]
    }

    /// Returns the content of `token` as a string.
    pub fn get_str(&self, token: StringToken) -> &str {
        str::from_utf8(self.get_bytes(token)).unwrap_or_default()
    }

    /// Returns the offset of the first `quote`, backslash or control character at or after `offset`.
    #[inline(always)]
    fn find_special_byte(&self, mut offset: usize, quote: u8) -> usize {
        loop {
            let chunk = self.padded_input[offset..offset + 16]
                .try_into()
                .expect("the slice has 16 bytes");
            let mask = match_special_bytes(chunk, quote);
            if mask != 0 {
                return offset + mask.trailing_zeros() as usize;
            }
            offset += 16;
        }
    }

    /// Consumes the string whose opening quote is at the current position.
    #[inline(always)]
    pub fn read_string(&mut self) -> JsonResult<StringToken> {
        let quote = self.padded_input[self.position];
        let start = self.position + 1;
        let end = self.find_special_byte(start, quote);
        if self.padded_input[end] == quote && self.options.max_chars.is_none() {
            self.position = end + 1;
            return Ok(StringToken {
                start,
                length: end - start,
                is_in_unescape_buffer: false,
            });
        }
        self.read_escaped_string(quote)
    }

    #[inline(never)]
    fn read_escaped_string(&mut self, quote: u8) -> JsonResult<StringToken> {
        self.unescape_buffer.clear();
        self.position += 1;
        loop {
            let special_offset = self.find_special_byte(self.position, quote);
            self.unescape_buffer
                .extend_from_slice(&self.padded_input[self.position..special_offset]);
            self.position = special_offset;
            let allows_line_breaks = self.options.multi_line == Some(true);
            match self.padded_input[special_offset] {
                b'\\' => self.read_escape()?,
                byte if byte == quote => break,
                byte if special_offset < self.length
                    && self.options.json_features.allow_control_characters
                    && (allows_line_breaks || !b"\r\n".contains(&byte)) =>
                {
                    self.line_offset += u64::from(byte == b'\n');
                    self.unescape_buffer.push(byte);
                    self.position += 1;
                }
                _ => {
                    return Err(JsonError::Expected(
                        "a closing quote, with control characters escaped before it",
                    ));
                }
            }
        }
        self.position += 1;
        let token = StringToken {
            start: 0,
            length: self.unescape_buffer.len(),
            is_in_unescape_buffer: true,
        };
        if let Some(max_chars) = self.options.max_chars
            && token.length > max_chars
            && self.get_str(token).chars().count() > max_chars
        {
            return Err(JsonError::TooLong);
        }
        Ok(token)
    }

    /// Consumes an escape sequence, and appends its character to the unescape buffer.
    fn read_escape(&mut self) -> JsonResult {
        let features = self.options.json_features;
        let byte = match self.padded_input[self.position + 1] {
            b'u' => return self.read_unicode_escape(),
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            byte @ (b'"' | b'\\' | b'/') => byte,
            byte if (byte == b'\'' && features.allow_single_quotes)
                || (byte >= b' ' && features.allow_any_escape) =>
            {
                byte
            }
            _ => return Err(JsonError::Expected("an escape such as \\n or \\\\")),
        };
        self.unescape_buffer.push(byte);
        self.position += 2;
        Ok(())
    }

    fn read_unicode_escape(&mut self) -> JsonResult {
        let first_unit = self
            .parse_code_unit(self.position)
            .ok_or(JsonError::Expected("four hexadecimal digits"))?;
        let is_high_surrogate = (0xd800..0xdc00).contains(&first_unit);
        let second_unit = if is_high_surrogate {
            self.parse_code_unit(self.position + 6)
        } else {
            None
        };
        let Some(Ok(character)) =
            char::decode_utf16([first_unit].into_iter().chain(second_unit)).next()
        else {
            return Err(JsonError::Expected("a complete surrogate pair"));
        };
        self.unescape_buffer
            .extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
        self.position += 6 * character.len_utf16();
        Ok(())
    }

    /// Parses the `\uXXXX` at `offset` as a UTF-16 code unit.
    #[inline(always)]
    fn parse_code_unit(&self, offset: usize) -> Option<u16> {
        let digits = self.padded_input[offset..offset + 6].strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
        })
    }

    /// Consumes a member's name and the colon after it.
    #[inline]
    pub fn read_key(&mut self) -> JsonResult<StringToken> {
        let first_byte = self.peek_byte();
        let key = if self.is_quote(first_byte) {
            self.read_string()?
        } else {
            self.read_unquoted_key()?
        };
        if self.consume_byte(b':') {
            Ok(key)
        } else {
            Err(JsonError::Expected("`:`"))
        }
    }

    #[cold]
    fn read_unquoted_key(&mut self) -> JsonResult<StringToken> {
        let is_name_byte = |byte: &&u8| {
            byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$@#*+-".contains(byte)
        };
        let start = self.position;
        let length = self.padded_input[start..]
            .iter()
            .take_while(is_name_byte)
            .count();
        if length == 0 || !self.options.json_features.allow_unquoted_names {
            return Err(JsonError::Expected("a quoted name"));
        }
        self.position += length;
        Ok(StringToken {
            start,
            length,
            is_in_unescape_buffer: false,
        })
    }
}

/// Returns a mask whose lowest set bit is the first `quote`, backslash or control character in `chunk`.
#[inline(always)]
fn match_special_bytes(chunk: [u8; 16], quote: u8) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return unsafe {
        use std::arch::x86_64::*;
        let bytes: __m128i = bytemuck::cast(chunk);
        let quotes_and_backslashes = _mm_or_si128(
            _mm_cmpeq_epi8(bytes, _mm_set1_epi8(quote as i8)),
            _mm_cmpeq_epi8(bytes, _mm_set1_epi8(b'\\' as i8)),
        );
        let control_characters = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(0x1f)), bytes);
        _mm_movemask_epi8(_mm_or_si128(quotes_and_backslashes, control_characters)) as u32
    };
    #[cfg(not(target_arch = "x86_64"))]
    match_special_bytes_portable(chunk, quote)
}

/// Sets only the bit of the first match, because borrows make later bytes unreliable.
#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn match_special_bytes_portable(chunk: [u8; 16], quote: u8) -> u32 {
    const BYTE_ONES: u128 = u128::MAX / 0xff;
    let bytes = u128::from_le_bytes(chunk);
    let match_less_than = |bytes: u128, limit: u128| {
        bytes.wrapping_sub(BYTE_ONES * limit) & !bytes & (BYTE_ONES * 0x80)
    };
    let matches = match_less_than(bytes ^ (BYTE_ONES * u128::from(quote)), 1)
        | match_less_than(bytes ^ (BYTE_ONES * u128::from(b'\\')), 1)
        | match_less_than(bytes, 0x20);
    (1 << (matches.trailing_zeros() / 8)) & 0xffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simd_and_portable_searches_find_the_first_special_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let chunk = [(); 16].map(|()| if rng.u8(..4) == 0 { rng.u8(..) } else { b'a' });
            let expected = chunk
                .iter()
                .position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ')
                .unwrap_or(32) as u32;
            assert_eq!(match_special_bytes(chunk, b'"').trailing_zeros(), expected);
            assert_eq!(
                match_special_bytes_portable(chunk, b'"').trailing_zeros(),
                expected
            );
        }
    }
}
