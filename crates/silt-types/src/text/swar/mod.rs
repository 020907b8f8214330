//! SWAR (SIMD within a register) parsers for the most common syntax of each type, eight bytes at a time.
//!
//! Unless it documents otherwise, a parser accepts only input that [`ParseOptions`](super::ParseOptions) parses to
//! the same value for every [`TypeSource`](crate::TypeSource). `None` does not mean that the input is invalid: the
//! caller then uses the general parser.

mod datetime;
mod numbers;

pub(super) use datetime::parse_fraction_and_offset;
pub use datetime::{TimestampOptions, parse_date, parse_timestamp};
pub(super) use numbers::convert_long_decimal;
pub use numbers::{
    count_short_number_digits, parse_decimal, parse_double, parse_integer, parse_rounded_float,
};

/// The first bytes of a padded value: enough for any input that these parsers accept, plus one word.
type Window = [u8; 40];

/// A value's bytes and the bytes that follow in its buffer, so that parsers can load whole words.
#[derive(Clone, Copy)]
pub struct PaddedSlice<'a> {
    padded_bytes: &'a [u8],
    length: usize,
}

impl<'a> PaddedSlice<'a> {
    /// Creates a slice of the first `length` bytes of `padded_bytes`. The padding can have any content.
    #[inline(always)]
    pub fn new(padded_bytes: &'a [u8], length: usize) -> Self {
        Self {
            padded_bytes,
            length,
        }
    }

    /// Creates a slice of all of `bytes`. Without padding, the word-wise parsers reject it.
    #[inline(always)]
    pub fn from_unpadded(bytes: &'a [u8]) -> Self {
        Self {
            padded_bytes: bytes,
            length: bytes.len(),
        }
    }

    /// Returns the value's bytes.
    #[inline(always)]
    pub fn as_bytes(self) -> &'a [u8] {
        &self.padded_bytes[..self.length]
    }

    /// Returns the value's bytes, followed by the padding.
    #[inline(always)]
    pub fn as_padded_bytes(self) -> &'a [u8] {
        self.padded_bytes
    }

    /// Appends the value's bytes to `output`.
    #[inline(always)]
    pub fn append_to(self, output: &mut Vec<u8>) {
        match self.padded_bytes.first_chunk::<32>() {
            // A fixed-size copy followed by truncation is faster than a call to `memcpy`.
            Some(chunk) if self.length <= 32 => {
                let end = output.len() + self.length;
                output.extend_from_slice(chunk);
                output.truncate(end);
            }
            _ => output.extend_from_slice(self.as_bytes()),
        }
    }

    /// Returns `None` if the padding is too short.
    #[inline(always)]
    fn get_window(self) -> Option<&'a Window> {
        self.padded_bytes.first_chunk()
    }
}

/// A word with 1 in each byte. Multiplying by it broadcasts a byte.
const BYTE_ONES: u64 = 0x0101_0101_0101_0101;
const ASCII_ZEROS: u64 = BYTE_ONES * b'0' as u64;

pub(super) const POWERS_OF_TEN: [u64; 20] = {
    let mut powers = [1; 20];
    let mut exponent = 1;
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[inline(always)]
fn load_word(window: &Window, offset: usize) -> u64 {
    // The mask eliminates the bounds check.
    let offset = offset & 31;
    u64::from_le_bytes(
        window[offset..offset + 8]
            .try_into()
            .expect("the slice has 8 bytes"),
    )
}

/// Sets the high bit of the first byte of `digits` that exceeds 9. The bits of later bytes are unspecified.
#[inline(always)]
fn find_non_digits(digits: u64) -> u64 {
    (digits.wrapping_add(BYTE_ONES * 0x76) | digits) & (BYTE_ONES * 0x80)
}

/// Parses the first `length` bytes of `word`, from 1 to 8, as ASCII digits.
#[inline(always)]
fn parse_word_digits(word: u64, length: usize) -> Option<u64> {
    let digits = (word ^ ASCII_ZEROS) << (64 - 8 * length);
    if find_non_digits(digits) != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let quads = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some(quads.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// Parses `true` or `false`, ignoring case.
#[inline(always)]
pub fn parse_boolean(input: PaddedSlice) -> Option<bool> {
    // Setting bit 5 folds case, and maps no other byte to these letters.
    let word = load_word(input.get_window()?, 0) | (BYTE_ONES * 0x20);
    // The length selects the literal to compare with, because a branch on the value is unpredictable.
    const LITERALS: [u64; 2] = [
        u64::from_le_bytes(*b"\0\0\0\0true"),
        u64::from_le_bytes(*b"\0\0\0false"),
    ];
    let literal_index = input.length.wrapping_sub(4);
    if literal_index >= 2 {
        return None;
    }
    (word << (32 - 8 * literal_index) == LITERALS[literal_index]).then_some(literal_index == 0)
}
