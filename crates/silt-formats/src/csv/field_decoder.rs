//! Decodes the fields of a tokenized block, one chunk of one column at a time.

use silt_types::builder::{CHUNK_ROWS, FieldChunk, Unescape};
use silt_types::simd::{SetBits, run_vectorized};
use silt_types::text::swar::PaddedSlice;

use super::field_offsets::{Dialect, FieldOffsets};
use super::unescape::unescape_quotes;

/// Converts the content of a quoted field to its value.
pub struct QuoteUnescaper<'a> {
    quote: u8,
    /// The value of an empty quoted field.
    empty_value: &'a [u8],
    buffer: Vec<u8>,
}

impl QuoteUnescaper<'_> {
    pub fn new(dialect: &Dialect) -> Self {
        Self {
            quote: dialect.quote(),
            empty_value: b"",
            buffer: Vec::new(),
        }
    }
}

impl Unescape for QuoteUnescaper<'_> {
    fn unescape<'a>(&'a mut self, escaped: PaddedSlice<'a>) -> &'a [u8] {
        if escaped.as_bytes().is_empty() {
            return self.empty_value;
        }
        let length = unescape_quotes(escaped, self.quote, &mut self.buffer);
        &self.buffer[..length]
    }
}

/// Loads the fields of a block into a [`FieldChunk`], without their quotes and with NULLs marked.
pub struct FieldDecoder<'a> {
    offsets: &'a FieldOffsets,
    dialect: &'a Dialect<'a>,
    /// The most recently loaded chunk.
    pub chunk: FieldChunk<'a>,
    /// Unescapes the fields of `chunk`.
    pub unescaper: QuoteUnescaper<'a>,
}

impl<'a> FieldDecoder<'a> {
    /// Creates a decoder for `offsets`, which were tokenized from `padded_block`.
    pub fn new(offsets: &'a FieldOffsets, padded_block: &'a [u8], dialect: &'a Dialect) -> Self {
        let chunk = FieldChunk::new(offsets.get_field_buffer(padded_block));
        Self {
            offsets,
            dialect,
            chunk,
            unescaper: QuoteUnescaper::new(dialect),
        }
    }

    /// Loads the field at `field_index` of up to 64 records, starting at `first_record`.
    ///
    /// An empty unquoted field is NULL, and an empty quoted field is `empty_value`.
    pub fn load_chunk(&mut self, field_index: usize, first_record: usize, empty_value: &'a str) {
        self.unescaper.empty_value = empty_value.as_bytes();
        let Self {
            offsets,
            chunk,
            unescaper,
            ..
        } = self;
        run_vectorized(
            #[inline(always)]
            || {
                locate_fields(offsets, field_index, first_record, chunk);
                chunk.valid_mask = chunk.row_mask() & !chunk.find_rows_with_length(0);
                chunk.escaped_mask = 0;
                if offsets.may_be_quoted(field_index) {
                    let quoted_mask = strip_quotes(chunk, unescaper.quote);
                    chunk.escaped_mask = if offsets.has_doubled_quotes {
                        quoted_mask
                    } else {
                        quoted_mask & chunk.find_rows_with_length(0)
                    };
                }
            },
        );
        if let Some(null_value) = &self.dialect.options.null_value {
            let candidate_mask = (chunk.find_rows_with_length(null_value.len()) & chunk.valid_mask)
                | chunk.escaped_mask;
            for row in SetBits(candidate_mask) {
                let is_null = chunk.get_value(row, unescaper).as_bytes() == null_value.as_bytes();
                chunk.valid_mask &= !(u64::from(is_null) << row);
            }
            chunk.escaped_mask &= chunk.valid_mask;
        }
    }

    /// Calls `visit` with each non-NULL value at `field_index` of the first `record_count` records.
    pub fn try_for_each_value<E>(
        &mut self,
        field_index: usize,
        record_count: usize,
        mut visit: impl FnMut(PaddedSlice) -> Result<(), E>,
    ) -> Result<(), E> {
        for first_record in (0..record_count).step_by(CHUNK_ROWS) {
            self.load_chunk(field_index, first_record, "");
            for row in
                SetBits(self.chunk.valid_mask).take_while(|row| first_record + row < record_count)
            {
                visit(self.chunk.get_value(row, &mut self.unescaper))?;
            }
        }
        Ok(())
    }
}

/// Sets the row count of `chunk`, and the start and length of each of its fields.
#[inline(always)]
fn locate_fields(
    offsets: &FieldOffsets,
    field_index: usize,
    first_record: usize,
    chunk: &mut FieldChunk,
) {
    let records =
        &offsets.records[first_record..offsets.records.len().min(first_record + CHUNK_ROWS)];
    let spans = chunk.starts.iter_mut().zip(&mut chunk.lengths);
    chunk.row_count = records.len();
    let field_count = records[0].field_count as usize;
    if offsets.is_uniform && (1..field_count).contains(&field_index) {
        let field_ends =
            &offsets.field_ends[records[0].first_field as usize..][..records.len() * field_count];
        for ((start, length), record_field_ends) in spans.zip(field_ends.chunks_exact(field_count))
        {
            *start = record_field_ends[field_index - 1] + 1;
            *length = record_field_ends[field_index] - *start;
        }
    } else {
        for ((start, length), record) in spans.zip(records) {
            (*start, *length) = offsets.get_field_span(record, field_index);
        }
    }
}

/// Excludes the enclosing quotes from each quoted field, and returns the mask of those fields.
#[inline(always)]
fn strip_quotes(chunk: &mut FieldChunk, quote: u8) -> u64 {
    let mut quoted_mask = 0;
    for row in SetBits(chunk.valid_mask) {
        let is_quoted = u32::from(chunk.buffer[chunk.starts[row] as usize] == quote);
        chunk.starts[row] += is_quoted;
        chunk.lengths[row] -= 2 * is_quoted;
        quoted_mask |= u64::from(is_quoted) << row;
    }
    quoted_mask
}
