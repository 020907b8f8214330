//! The unparsed fields of one column, 64 rows at a time.
//!
//! Locating the fields first, and storing NULLs as a bit mask, keeps the parsing loops short and
//! free of unpredictable branches.

use arrow::array::{Array, StringArray};

use crate::simd::{SetBits, flags_to_bits, run_vectorized};
use crate::text::swar::PaddedSlice;

/// The maximum number of rows in a [`FieldChunk`]: one for each bit of a mask.
pub const CHUNK_ROWS: usize = 64;

/// Up to 64 fields of one column, as slices of one buffer. Bit `i` of each mask refers to row `i`.
pub struct FieldChunk<'a> {
    /// The buffer that contains the fields.
    pub buffer: &'a [u8],
    /// The number of rows.
    pub row_count: usize,
    /// The offset of each field in `buffer`.
    pub starts: [u32; CHUNK_ROWS],
    /// The length of each field in bytes.
    pub lengths: [u32; CHUNK_ROWS],
    /// The rows that are not NULL.
    pub valid_mask: u64,
    /// The subset of `valid_mask` whose fields must be unescaped.
    pub escaped_mask: u64,
}

/// Decodes the fields in a chunk's `escaped_mask`.
pub trait Unescape {
    /// Returns the value that `escaped` encodes.
    fn unescape<'a>(&'a mut self, escaped: PaddedSlice<'a>) -> &'a [u8];
}

/// The identity, for chunks without escaped fields.
impl Unescape for () {
    fn unescape<'a>(&'a mut self, escaped: PaddedSlice<'a>) -> &'a [u8] {
        escaped.as_bytes()
    }
}

impl<'a> FieldChunk<'a> {
    /// Creates a chunk with no rows over `buffer`.
    #[inline(always)]
    pub fn new(buffer: &'a [u8]) -> Self {
        Self {
            buffer,
            row_count: 0,
            starts: [0; CHUNK_ROWS],
            lengths: [0; CHUNK_ROWS],
            valid_mask: 0,
            escaped_mask: 0,
        }
    }

    /// Creates a chunk in which each of `row_count` rows is the first `length` bytes of `padded_value`.
    pub fn from_constant(padded_value: &'a [u8], length: usize, row_count: usize) -> Self {
        let chunk = Self {
            row_count,
            lengths: [length as u32; CHUNK_ROWS],
            ..Self::new(padded_value)
        };
        Self {
            valid_mask: chunk.row_mask(),
            ..chunk
        }
    }

    /// Creates a chunk of up to 64 rows of `strings`, starting at `first_row`.
    #[inline(always)]
    pub fn from_array(strings: &'a StringArray, first_row: usize) -> Self {
        let row_count = (strings.len() - first_row).min(CHUNK_ROWS);
        let mut chunk = Self {
            row_count,
            ..Self::new(strings.value_data())
        };
        let offsets = &strings.value_offsets()[first_row..=first_row + row_count];
        for row in 0..row_count {
            chunk.starts[row] = offsets[row] as u32;
            chunk.lengths[row] = (offsets[row + 1] - offsets[row]) as u32;
        }
        let valid_mask = match strings.nulls() {
            Some(nulls) => {
                let words = nulls
                    .buffer()
                    .bit_chunks(nulls.offset() + first_row, row_count);
                words
                    .iter()
                    .next()
                    .unwrap_or_else(|| words.remainder_bits())
            }
            None => chunk.row_mask(),
        };
        Self {
            valid_mask,
            ..chunk
        }
    }

    /// Returns the mask of all rows.
    #[inline(always)]
    pub fn row_mask(&self) -> u64 {
        u64::MAX.unbounded_shr((CHUNK_ROWS - self.row_count) as u32)
    }

    /// Returns the mask of the rows whose field is `length` bytes long.
    #[inline(always)]
    pub fn find_rows_with_length(&self, length: usize) -> u64 {
        let mut flags = [false; CHUNK_ROWS];
        for (flag, &field_length) in flags.iter_mut().zip(&self.lengths) {
            *flag = field_length == length as u32;
        }
        flags_to_bits(flags) & self.row_mask()
    }

    /// Returns the mask of the rows that are NULL.
    #[inline(always)]
    pub fn null_mask(&self) -> u64 {
        self.row_mask() & !self.valid_mask
    }

    /// Returns the field at `row`, without unescaping it.
    #[inline(always)]
    pub fn get_raw_field(&self, row: usize) -> PaddedSlice<'a> {
        PaddedSlice::new(
            &self.buffer[self.starts[row] as usize..],
            self.lengths[row] as usize,
        )
    }

    /// Parses the non-NULL rows into `slots` with `parse_chunk`, and then the remaining ones with `parse_field`.
    ///
    /// Returns the mask of the rows that neither accepted. Both must reject a field that contains an escape.
    #[inline(always)]
    pub fn parse_into<T>(
        &self,
        slots: &mut [T; CHUNK_ROWS],
        parse_chunk: impl Fn(&Self, &mut [T; CHUNK_ROWS]) -> u64,
        parse_field: impl Fn(PaddedSlice) -> Option<T>,
    ) -> u64 {
        let remaining_mask = self.valid_mask & !parse_chunk(self, slots);
        if remaining_mask == 0 {
            return 0;
        }
        run_vectorized(
            #[inline(always)]
            move || {
                let buffer = self.buffer;
                let mut unparsed_mask = 0;
                for row in SetBits(remaining_mask) {
                    match parse_field(PaddedSlice::new(
                        &buffer[self.starts[row] as usize..],
                        self.lengths[row] as usize,
                    )) {
                        Some(value) => slots[row] = value,
                        None => unparsed_mask |= 1 << row,
                    }
                }
                unparsed_mask
            },
        )
    }

    /// Returns the field at `row`, unescaped if it is in `escaped_mask`.
    #[inline(always)]
    pub fn get_value<'b>(&'b self, row: usize, unescaper: &'b mut dyn Unescape) -> PaddedSlice<'b> {
        if self.escaped_mask >> row & 1 == 1 {
            PaddedSlice::from_unpadded(unescaper.unescape(self.get_raw_field(row)))
        } else {
            self.get_raw_field(row)
        }
    }
}
