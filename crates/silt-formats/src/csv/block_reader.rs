//! Reads a split of a CSV file block by block, skipping the header and blank records.

use std::sync::Arc;

use silt_types::{Error, ErrorClass, render};

use super::field_decoder::FieldDecoder;
use super::field_offsets::{Dialect, FieldOffsets, Record};
use super::layout::{self, FileLayout};
use super::scalar_tokenizer::{self, BACKSLASH_ESCAPE_HINT};
use super::{create_field_count_error, simd_tokenizer};
use crate::input::TextInput;
use crate::{HeaderPolicy, OpenSplit, ReadInterrupt, ReadOptions, ReadResult};

/// The buffers and cached results that are reused between files.
#[derive(Default)]
pub struct BlockReaderState {
    offsets: FieldOffsets,
    /// The most recent header bytes and their layout. A file that starts with the same bytes skips detection.
    cached_layout: Option<(Vec<u8>, Arc<FileLayout>)>,
}

/// A cursor over the tokenized blocks of a split.
pub struct BlockReader<'a> {
    input: TextInput<'a>,
    /// The records and fields of the current block.
    pub offsets: &'a mut FieldOffsets,
    pub dialect: Dialect<'a>,
    pub layout: Arc<FileLayout>,
    /// The 1-based number of the current block's first line.
    first_line_number: u64,
    is_last_split: bool,
    is_before_first_block: bool,
}

/// The part of a file before its first data record: skipped rows, titles and the header.
struct Preamble {
    layout: Arc<FileLayout>,
    byte_count: usize,
    line_count: u64,
}

impl<'a> BlockReader<'a> {
    /// Detects the file's layout, and positions the reader before the first data record of `split`.
    pub fn open(
        split: &OpenSplit,
        options: &'a ReadOptions,
        buffer: &'a mut Vec<u8>,
        state: &'a mut BlockReaderState,
        header_policy: &HeaderPolicy,
    ) -> ReadResult<Self> {
        let mut file_layout = None;
        let mut range = 0..split.file_meta.size;
        if !split.is_whole_file() {
            let mut input = TextInput::open(split, range, options, buffer)?;
            let preamble = read_preamble(&mut input, options, state, header_policy)?;
            let dialect = Dialect {
                separator: preamble.layout.separator.clone(),
                options,
            };
            range = split.align_to_records(|window| find_record_boundary(window, &dialect))?;
            // A byte order mark of 3 bytes can precede the preamble.
            let preamble_range = 1..preamble.byte_count as u64 + 4;
            if preamble_range.contains(&range.start) || preamble_range.contains(&range.end) {
                return Err(ReadInterrupt::InvalidSplitBoundary);
            }
            file_layout = Some(preamble.layout);
        }
        let mut input = TextInput::open(split, range, options, buffer)?;
        let (layout, skipped_line_count) = match file_layout {
            Some(file_layout) if !split.is_first() => (file_layout, 0),
            file_layout => {
                let preamble = read_preamble(&mut input, options, state, header_policy)?;
                // A split that ends inside the sampled records can yield a different layout than the whole file.
                if file_layout.is_some_and(|file_layout| file_layout != preamble.layout) {
                    return Err(ReadInterrupt::InvalidSplitBoundary);
                }
                (preamble.layout, preamble.line_count)
            }
        };
        state.offsets.clear();
        Ok(Self {
            input,
            offsets: &mut state.offsets,
            dialect: Dialect {
                separator: layout.separator.clone(),
                options,
            },
            layout,
            first_line_number: 1 + skipped_line_count,
            is_last_split: split.is_last(),
            is_before_first_block: true,
        })
    }

    /// Creates a decoder for the fields of the current block.
    pub fn create_decoder(&self) -> FieldDecoder<'_> {
        FieldDecoder::new(self.offsets, self.input.padded_window(), &self.dialect)
    }

    /// Returns the unescaped fields of the record at `record_index`.
    pub fn decode_record(&self, record_index: usize) -> Vec<String> {
        self.offsets
            .decode_record(self.input.padded_window(), record_index, &self.dialect)
    }

    /// Returns the source text of the record at `record_index`.
    pub fn get_raw_record(&self, record_index: usize) -> String {
        let range = &self.offsets.records[record_index].raw_range;
        String::from_utf8_lossy(
            &self.input.padded_window()[range.start as usize..range.end as usize],
        )
        .into_owned()
    }

    /// Returns the 1-based number of the line on which `record` starts.
    #[inline(always)]
    pub fn get_line_number(&self, record: &Record) -> u64 {
        self.first_line_number + u64::from(record.line_offset)
    }

    /// Tokenizes the next block. Returns `false` at the end of the split.
    ///
    /// A record that does not have `field_count` fields is added to `offsets.errors`.
    pub fn read_block(&mut self, field_count: usize) -> ReadResult<bool> {
        let is_first_block = std::mem::take(&mut self.is_before_first_block);
        let made_no_progress = self.offsets.byte_count == 0 && !is_first_block;
        self.input.consume(self.offsets.byte_count);
        self.first_line_number += self.offsets.line_count;
        if !is_first_block && !self.input.is_at_end() {
            self.input.extend_window(self.first_line_number)?;
        }
        let block = self.input.window();
        let is_at_end = self.input.is_at_end();
        if block.is_empty() && is_at_end {
            return Ok(false);
        }
        // Only the scalar tokenizer accepts a final record without a line terminator.
        let is_final_record = made_no_progress && is_at_end;
        if is_final_record
            || !simd_tokenizer::tokenize_block(
                self.input.padded_window(),
                block.len(),
                &self.dialect,
                self.offsets,
            )
        {
            let has_unclosed_quote = scalar_tokenizer::tokenize_block(
                block,
                is_at_end,
                usize::MAX,
                &self.dialect,
                self.offsets,
            );
            if has_unclosed_quote && !self.is_last_split {
                return Err(ReadInterrupt::InvalidSplitBoundary);
            }
        }
        let options = self.dialect.options;
        if self.offsets.incomplete_field_count > options.max_columns {
            let line_number = self.first_line_number + self.offsets.line_count;
            return Err(create_field_count_error(options)
                .with_line(line_number)
                .into());
        }
        let is_regular = |record: &Record| {
            record.field_count as usize == field_count
                && (1..=options.max_columns).contains(&field_count)
                && self.offsets.count_content_bytes(record, 0) > 0
        };
        if !self.offsets.records.iter().all(is_regular) {
            self.offsets.is_uniform = false;
            self.filter_irregular_records(field_count)?;
        }
        if let Some(max_chars) = options.max_chars {
            self.check_field_lengths(max_chars)?;
        }
        Ok(true)
    }

    /// Removes blank records, and adds an error for each record that does not match `expected_count` fields.
    fn filter_irregular_records(&mut self, expected_count: usize) -> ReadResult {
        let mut tokenizer_errors = std::mem::take(&mut self.offsets.errors)
            .into_iter()
            .peekable();
        let mut retained_count = 0;
        for record_index in 0..self.offsets.records.len() {
            let record = self.offsets.records[record_index].clone();
            let field_count = record.field_count as usize;
            let error =
                match tokenizer_errors.next_if(|(error_index, _)| *error_index == record_index) {
                    Some((_, error)) => Some(error),
                    None if field_count > self.dialect.options.max_columns => {
                        let error = create_field_count_error(self.dialect.options);
                        return Err(error.with_line(self.get_line_number(&record)).into());
                    }
                    None if self.is_blank_record(record_index, expected_count) => continue,
                    None if self.has_compatible_field_count(&record, expected_count) => None,
                    None => Some(create_arity_error(
                        &self.get_raw_record(record_index),
                        field_count,
                        expected_count,
                    )),
                };
            if let Some(error) = error {
                self.offsets.errors.push((retained_count, error));
            }
            self.offsets.records[retained_count] = record;
            retained_count += 1;
        }
        self.offsets.records.truncate(retained_count);
        Ok(())
    }

    /// Returns `true` if all fields are empty, or if the record is only whitespace in a file with several columns.
    #[inline(always)]
    fn is_blank_record(&self, record_index: usize, expected_count: usize) -> bool {
        let record = &self.offsets.records[record_index];
        self.offsets.count_content_bytes(record, 0) == 0
            || (record.field_count == 1
                && expected_count > 1
                && self.get_raw_record(record_index).trim().is_empty())
    }

    /// Returns `true` if `record` omits only optional fields, and all of its extra fields are empty.
    #[inline(always)]
    fn has_compatible_field_count(&self, record: &Record, expected_count: usize) -> bool {
        let field_count = record.field_count as usize;
        field_count >= self.layout.required_field_count.min(expected_count)
            && (field_count <= expected_count
                || self
                    .offsets
                    .count_content_bytes(record, expected_count as u32)
                    == 0)
    }

    fn check_field_lengths(&self, max_chars: usize) -> ReadResult {
        for (record_index, record) in self.offsets.records.iter().enumerate() {
            if record.raw_range.len() > max_chars
                && self
                    .decode_record(record_index)
                    .iter()
                    .any(|field| field.chars().count() > max_chars)
            {
                let message = format!("a value's length exceeds `maxCharsPerColumn` ({max_chars})");
                return Err(Error::new(ErrorClass::LimitExceeded, message)
                    .with_line(self.get_line_number(record))
                    .into());
            }
        }
        Ok(())
    }
}

fn create_arity_error(raw_record: &str, field_count: usize, expected_count: usize) -> Error {
    let hint = if raw_record.contains("\\\"") {
        BACKSLASH_ESCAPE_HINT
    } else {
        "check `sep`, quote the values that contain it, skip title lines with `skipRows`, \
         or skip malformed records with `mode` or `badRecordsPath`"
    };
    let message = format!(
        "the record {} has {field_count} fields, not {expected_count}",
        render::format_excerpt(raw_record)
    );
    Error::new(ErrorClass::MalformedRecord, message).with_hint(hint)
}

/// Consumes `input` up to the first data record.
fn read_preamble(
    input: &mut TextInput,
    options: &ReadOptions,
    state: &mut BlockReaderState,
    header_policy: &HeaderPolicy,
) -> ReadResult<Preamble> {
    let (skipped_bytes, skipped_lines) = layout::skip_rows(input, options)?;
    let layout = loop {
        if let Some((header_bytes, layout)) = &state.cached_layout
            && input.window().starts_with(header_bytes)
        {
            break layout.clone();
        }
        let detected_layout =
            layout::detect_layout(input.window(), input.is_at_end(), options, header_policy)
                .map_err(|error| error.with_line_offset(skipped_lines))?;
        if let Some(layout) = detected_layout {
            let layout = Arc::new(layout);
            let header_bytes = &input.window()[..layout.byte_count];
            // The layout of a header with one field can depend on the lines after it.
            let is_cacheable = layout.has_header
                && layout.required_field_count > 1
                && header_bytes.ends_with(b"\n");
            state.cached_layout = is_cacheable.then(|| (header_bytes.to_vec(), layout.clone()));
            break layout;
        }
        input.extend_window(1 + skipped_lines)?;
    };
    input.consume(layout.byte_count);
    Ok(Preamble {
        byte_count: skipped_bytes + layout.byte_count,
        line_count: skipped_lines + layout.line_count,
        layout,
    })
}

/// Predicts the offset of the first record that starts after the beginning of `window`.
///
/// A quote with field content only before it is a closing quote, and one with content only after it is an
/// opening quote. The first such quote determines whether `window` starts inside quotes. If the prediction
/// is wrong, the previous split ends with an unclosed quote, and the file is read again as one split.
fn find_record_boundary(window: &[u8], dialect: &Dialect) -> Option<usize> {
    let quote = dialect.quote();
    let is_content = |byte: Option<&u8>| {
        byte.is_some_and(|&byte| {
            byte != quote
                && !b"\r\n".contains(&byte)
                && !dialect.separator.as_bytes().contains(&byte)
        })
    };
    let mut is_in_quotes = false;
    for (preceding_quote_count, offset) in memchr::memchr_iter(quote, window).enumerate() {
        let has_content_before = is_content(window.get(offset.wrapping_sub(1)));
        let has_content_after = is_content(window.get(offset + 1));
        if has_content_before != has_content_after {
            is_in_quotes = has_content_before != (preceding_quote_count % 2 == 1);
            break;
        }
    }
    for offset in memchr::memchr3_iter(quote, b'\n', b'\r', window) {
        is_in_quotes ^= window[offset] == quote;
        let is_line_end = window[offset] == b'\n'
            || (window[offset] == b'\r'
                && window.get(offset + 1).is_some_and(|&next| next != b'\n'));
        if is_line_end && !is_in_quotes {
            return Some(offset + 1);
        }
    }
    None
}
