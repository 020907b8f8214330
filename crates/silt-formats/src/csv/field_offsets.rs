//! The output of both tokenizers: the offsets of the records and fields of a block.

use std::ops::Range;

use silt_types::Error;
use silt_types::builder::Unescape;
use silt_types::text::swar::PaddedSlice;

use super::field_decoder::QuoteUnescaper;
use crate::ReadOptions;

/// The quote character when quoting is disabled. This byte never occurs in UTF-8.
const DISABLED_QUOTE: u8 = 0xff;

/// The syntax of one CSV file.
#[derive(Clone)]
pub struct Dialect<'a> {
    /// The field separator, which is configured or detected.
    pub separator: String,
    pub options: &'a ReadOptions,
}

impl Dialect<'_> {
    /// Returns the quote character, or a byte that never occurs if quoting is disabled.
    pub fn quote(&self) -> u8 {
        self.options.quote.unwrap_or(DISABLED_QUOTE)
    }

    /// Returns the escape character, or `None` if quotes are escaped only by doubling.
    pub fn escape(&self) -> Option<u8> {
        self.options.escape.filter(|&escape| escape != self.quote())
    }
}

/// The complete records of a block.
///
/// Offsets refer to fields in normalized form: a quoted field includes its enclosing quotes, inner quotes are
/// doubled, and one byte separates consecutive fields.
#[derive(Default)]
pub struct FieldOffsets {
    /// The end offset of each field. Entries after the last record's are unspecified.
    pub field_ends: Vec<u32>,
    pub records: Vec<Record>,
    /// Scratch space of the SIMD tokenizer: for each record, the index in `field_ends` after its last field.
    pub record_ends: Vec<u32>,
    /// Scratch space of the SIMD tokenizer: the indices in `field_ends` of the quoted fields, up to a limit.
    pub quoted_fields: Vec<u32>,
    /// A normalized copy of the fields, or empty if the offsets refer to the block itself.
    pub normalized_fields: Vec<u8>,
    /// For each field position, whether any record has a quoted field there. Empty if unknown.
    pub quoted_columns: Vec<bool>,
    pub has_doubled_quotes: bool,
    /// Whether all records have the same field count and are contiguous in `field_ends`.
    pub is_uniform: bool,
    /// The index and error of each malformed record, in order.
    pub errors: Vec<(usize, Error)>,
    /// The number of input bytes that the records span.
    pub byte_count: usize,
    /// The number of input lines that the records span.
    pub line_count: u64,
    /// The number of fields found in the incomplete record at the end of the block.
    pub incomplete_field_count: usize,
}

/// The location of one record.
#[derive(Clone)]
pub struct Record {
    /// The start offset of the first field.
    pub start: u32,
    /// The index of the first field in `field_ends`.
    pub first_field: u32,
    pub field_count: u32,
    /// The number of lines in the block before the record.
    pub line_offset: u32,
    /// The record's bytes in the block, without the line terminator.
    pub raw_range: Range<u32>,
}

impl FieldOffsets {
    /// Removes all records, and keeps the allocations.
    pub fn clear(&mut self) {
        self.records.clear();
        self.normalized_fields.clear();
        self.errors.clear();
        self.quoted_columns.clear();
        self.quoted_fields.clear();
        self.is_uniform = false;
        self.has_doubled_quotes = false;
        self.byte_count = 0;
        self.line_count = 0;
        self.incomplete_field_count = 0;
    }

    /// Removes the fields of the record at `record_index`, so that each reads as NULL.
    pub fn clear_record(&mut self, record_index: usize) {
        self.records[record_index].field_count = 0;
        self.is_uniform = false;
    }

    /// Returns the buffer that the offsets refer to: the tokenized `padded_block` or its normalized copy.
    pub fn get_field_buffer<'a>(&'a self, padded_block: &'a [u8]) -> &'a [u8] {
        if self.normalized_fields.is_empty() {
            padded_block
        } else {
            &self.normalized_fields
        }
    }

    /// Returns `false` if no record has a quoted field at `field_index`.
    #[inline(always)]
    pub fn may_be_quoted(&self, field_index: usize) -> bool {
        self.quoted_columns
            .get(field_index)
            .is_none_or(|&is_quoted| is_quoted)
    }

    /// Returns the start offset and length of a field. A field that `record` does not have is empty.
    #[inline(always)]
    pub fn get_field_span(&self, record: &Record, field_index: usize) -> (u32, u32) {
        if field_index >= record.field_count as usize {
            return (0, 0);
        }
        let end_index = record.first_field as usize + field_index;
        let start = if field_index == 0 {
            record.start
        } else {
            self.field_ends[end_index - 1] + 1
        };
        (start, self.field_ends[end_index] - start)
    }

    /// Returns the unescaped fields of the record at `record_index`.
    pub fn decode_record(
        &self,
        padded_block: &[u8],
        record_index: usize,
        dialect: &Dialect,
    ) -> Vec<String> {
        let record = &self.records[record_index];
        let buffer = self.get_field_buffer(padded_block);
        let mut unescaper = QuoteUnescaper::new(dialect);
        let mut fields = Vec::with_capacity(record.field_count as usize);
        for field_index in 0..record.field_count as usize {
            let (start, length) = self.get_field_span(record, field_index);
            let value = match &buffer[start as usize..][..length as usize] {
                [first, content @ .., _] if *first == dialect.quote() => {
                    unescaper.unescape(PaddedSlice::from_unpadded(content))
                }
                unquoted => unquoted,
            };
            fields.push(String::from_utf8_lossy(value).into_owned());
        }
        fields
    }

    /// Returns the total length of the fields of `record` from `field_index` on, without separators.
    #[inline]
    pub fn count_content_bytes(&self, record: &Record, field_index: u32) -> u32 {
        let start = if field_index == 0 {
            record.start
        } else {
            self.field_ends[(record.first_field + field_index - 1) as usize] + 1
        };
        let end = self.field_ends[(record.first_field + record.field_count - 1) as usize];
        end - start - (record.field_count - field_index - 1)
    }
}
