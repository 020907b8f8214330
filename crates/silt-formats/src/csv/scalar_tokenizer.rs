//! The general CSV tokenizer, which supports every option and copies the fields in normalized form.

use silt_types::{Error, ErrorClass};

use super::field_offsets::{Dialect, FieldOffsets, Record};
use crate::input::{PADDING_BYTES, count_lines, find_line_end};
use crate::options::UnescapedQuoteHandling;

/// The hint for a malformed record that appears to escape quotes with a backslash.
pub const BACKSLASH_ESCAPE_HINT: &str =
    r#"the file appears to escape quotes as \"; set the option 'escape' = '\\'"#;

/// The delimiter that ends a field, with the offset after it.
enum Delimiter {
    Field(usize),
    Record(usize),
}

enum CsvError {
    /// The block ends before the record does, or the record exceeds `maxColumns`.
    Incomplete,
    /// A quoted field is unclosed, or otherwise has an unescaped quote.
    InvalidQuote {
        field_start: usize,
        is_unclosed: bool,
        has_backslash_quote: bool,
    },
}

struct Tokenizer<'a> {
    block: &'a [u8],
    is_at_end: bool,
    dialect: &'a Dialect<'a>,
    /// The first byte of each delimiter.
    delimiter_prefixes: [u8; 3],
}

/// Fills `offsets` with up to `max_records` complete records of `block`.
///
/// Returns `true` if the block ends inside a quoted field.
pub fn tokenize_block(
    block: &[u8],
    is_at_end: bool,
    max_records: usize,
    dialect: &Dialect,
    offsets: &mut FieldOffsets,
) -> bool {
    let options = dialect.options;
    let line_separator = options.line_sep.as_deref();
    let line_break_prefixes =
        line_separator.map_or(*b"\n\r", |separator| [separator.as_bytes()[0]; 2]);
    let delimiter_prefixes = [
        dialect.separator.as_bytes()[0],
        line_break_prefixes[0],
        line_break_prefixes[1],
    ];
    let tokenizer = Tokenizer {
        block,
        is_at_end,
        dialect,
        delimiter_prefixes,
    };
    offsets.clear();
    offsets.field_ends.clear();
    let mut has_unclosed_quote = false;
    while offsets.byte_count < block.len() && offsets.records.len() < max_records {
        let raw_start = offsets.byte_count;
        let start = offsets.normalized_fields.len() as u32;
        let first_field = offsets.field_ends.len() as u32;
        let is_comment = Some(block[raw_start]) == options.comment;
        let result = if is_comment {
            tokenizer
                .find_line_end(raw_start)
                .ok_or(CsvError::Incomplete)
        } else {
            tokenizer.read_record(raw_start, offsets)
        };
        let record_end = match result {
            Ok(record_end) => Some(record_end),
            // A malformed record has no fields, and ends with the line on which the invalid field starts.
            Err(CsvError::InvalidQuote {
                field_start,
                is_unclosed,
                has_backslash_quote,
            }) if let Some(record_end) = tokenizer.find_line_end(field_start) => {
                has_unclosed_quote |= is_unclosed && options.multi_line != Some(false);
                offsets.errors.push((
                    offsets.records.len(),
                    create_quote_error(is_unclosed, has_backslash_quote),
                ));
                offsets.normalized_fields.truncate(start as usize);
                offsets.field_ends.truncate(first_field as usize);
                Some(record_end)
            }
            Err(_) => None,
        };
        let field_count = offsets.field_ends.len() as u32 - first_field;
        let Some((raw_end, next_record_start)) = record_end else {
            offsets.incomplete_field_count = field_count as usize;
            break;
        };
        if !is_comment {
            let line_offset = offsets.line_count as u32;
            let raw_range = raw_start as u32..raw_end as u32;
            offsets.records.push(Record {
                start,
                first_field,
                field_count,
                line_offset,
                raw_range,
            });
        }
        offsets.line_count += if line_separator.is_some() {
            1
        } else {
            count_lines(&block[raw_start..next_record_start])
        };
        offsets.byte_count = next_record_start;
    }
    offsets.normalized_fields.extend([0; PADDING_BYTES]);
    has_unclosed_quote
}

fn create_quote_error(is_unclosed: bool, has_backslash_quote: bool) -> Error {
    let message = if is_unclosed {
        "a quoted field has no closing quote"
    } else {
        "a quoted field has a stray quote"
    };
    let hint = if has_backslash_quote {
        BACKSLASH_ESCAPE_HINT
    } else {
        "double each quote inside a quoted field, set `escape` or `unescapedQuoteHandling`, or set `quote` to ''"
    };
    Error::new(ErrorClass::MalformedRecord, message).with_hint(hint)
}

impl Tokenizer<'_> {
    /// Returns the end offset of the line that contains `position`, and the start offset of the next line.
    fn find_line_end(&self, position: usize) -> Option<(usize, usize)> {
        let line_separator = self.dialect.options.line_sep.as_deref();
        let (line_length, consumed_length) =
            find_line_end(&self.block[position..], line_separator, self.is_at_end)?;
        Some((position + line_length, position + consumed_length))
    }

    /// Appends the fields of the record at `position`. Returns its end offset and the start offset of the next record.
    fn read_record(
        &self,
        mut position: usize,
        offsets: &mut FieldOffsets,
    ) -> Result<(usize, usize), CsvError> {
        for _ in 0..=self.dialect.options.max_columns {
            while self.dialect.options.ignore_leading_whitespace && self.is_whitespace(position)? {
                position += 1;
            }
            let (field_end, delimiter) = if self.block.get(position) == Some(&self.dialect.quote())
            {
                self.read_quoted_field(position, offsets)?
            } else {
                self.read_unquoted_field(position, offsets)?
            };
            offsets
                .field_ends
                .push(offsets.normalized_fields.len() as u32);
            offsets.normalized_fields.push(b',');
            match delimiter {
                Delimiter::Field(next_start) => position = next_start,
                Delimiter::Record(next_start) => return Ok((field_end, next_start)),
            }
        }
        Err(CsvError::Incomplete)
    }

    /// Returns `true` if the byte at `position` is a space or a control character, and does not start a delimiter.
    fn is_whitespace(&self, position: usize) -> Result<bool, CsvError> {
        Ok(self.match_delimiter(position)?.is_none() && self.block[position] <= b' ')
    }

    /// Returns the delimiter that starts at `position`, if any. The end of the input is a record delimiter.
    fn match_delimiter(&self, position: usize) -> Result<Option<Delimiter>, CsvError> {
        let remaining = &self.block[position..];
        let separator = self.dialect.separator.as_bytes();
        let line_separator = self.dialect.options.line_sep.as_deref().map(str::as_bytes);
        let line_breaks: &[&[u8]] = match &line_separator {
            Some(line_separator) => std::slice::from_ref(line_separator),
            None => &[b"\r\n", b"\n", b"\r"],
        };
        let is_truncated = |delimiter: &&[u8]| {
            delimiter.len() > remaining.len() && delimiter.starts_with(remaining)
        };
        if !self.is_at_end && line_breaks.iter().chain([&separator]).any(is_truncated) {
            return Err(CsvError::Incomplete);
        }
        if let Some(line_break) = line_breaks
            .iter()
            .find(|line_break| remaining.starts_with(line_break))
        {
            return Ok(Some(Delimiter::Record(position + line_break.len())));
        }
        if remaining.starts_with(separator) {
            return Ok(Some(Delimiter::Field(position + separator.len())));
        }
        Ok(remaining.is_empty().then_some(Delimiter::Record(position)))
    }

    /// Returns the first delimiter at or after `position`, with its start offset.
    fn find_delimiter(&self, mut position: usize) -> Result<(usize, Delimiter), CsvError> {
        let [first, second, third] = self.delimiter_prefixes;
        loop {
            let remaining = &self.block[position..];
            position += memchr::memchr3(first, second, third, remaining).unwrap_or(remaining.len());
            match self.match_delimiter(position)? {
                Some(delimiter) => return Ok((position, delimiter)),
                None => position += 1,
            }
        }
    }

    fn read_unquoted_field(
        &self,
        field_start: usize,
        offsets: &mut FieldOffsets,
    ) -> Result<(usize, Delimiter), CsvError> {
        let (field_end, delimiter) = self.find_delimiter(field_start)?;
        let value = &self.block[field_start..field_end];
        let length = if self.dialect.options.ignore_trailing_whitespace {
            value
                .iter()
                .rposition(|&byte| byte > b' ')
                .map_or(0, |last_index| last_index + 1)
        } else {
            value.len()
        };
        offsets
            .normalized_fields
            .extend_from_slice(&value[..length]);
        Ok((field_end, delimiter))
    }

    /// Appends `content` to the current field, doubling each quote.
    fn append_escaped(&self, content: &[u8], offsets: &mut FieldOffsets) {
        for segment in content.split_inclusive(|&byte| byte == self.dialect.quote()) {
            offsets.normalized_fields.extend_from_slice(segment);
            if segment.last() == Some(&self.dialect.quote()) {
                offsets.normalized_fields.push(self.dialect.quote());
                offsets.has_doubled_quotes = true;
            }
        }
    }

    fn read_quoted_field(
        &self,
        field_start: usize,
        offsets: &mut FieldOffsets,
    ) -> Result<(usize, Delimiter), CsvError> {
        let block = self.block;
        let options = self.dialect.options;
        let quote = self.dialect.quote();
        let escape = self.dialect.escape().unwrap_or(quote);
        let escape_of_escape = options.escape_of_escape.unwrap_or(escape);
        let create_error = |is_unclosed, scanned_end: usize| CsvError::InvalidQuote {
            field_start,
            is_unclosed,
            has_backslash_quote: memchr::memmem::find(
                &block[field_start..scanned_end],
                &[b'\\', quote],
            )
            .is_some(),
        };
        let normalized_start = offsets.normalized_fields.len();
        offsets.normalized_fields.push(quote);
        let mut position = field_start + 1;
        loop {
            let special_offset =
                memchr::memchr3(quote, escape, escape_of_escape, &block[position..])
                    .map_or(block.len(), |length| position + length);
            let content = &block[position..special_offset];
            if options.multi_line == Some(false) && memchr::memchr2(b'\n', b'\r', content).is_some()
            {
                return Err(create_error(true, special_offset));
            }
            offsets.normalized_fields.extend_from_slice(content);
            match (
                block.get(special_offset).copied(),
                block.get(special_offset + 1).copied(),
            ) {
                (_, None) if !self.is_at_end => return Err(CsvError::Incomplete),
                (None, _) => return Err(create_error(true, special_offset)),
                (Some(current), Some(next))
                    if (next == quote && (current == quote || current == escape))
                        || (current, next) == (escape_of_escape, escape) =>
                {
                    self.append_escaped(&[next], offsets);
                    position = special_offset + 2;
                    continue;
                }
                // An escape character that escapes nothing is content.
                (Some(current), _) if current != quote => {}
                _ => {
                    let mut field_end = special_offset + 1;
                    while self.is_whitespace(field_end)? {
                        field_end += 1;
                    }
                    if let Some(delimiter) = self.match_delimiter(field_end)? {
                        offsets.normalized_fields.push(quote);
                        return Ok((field_end, delimiter));
                    }
                    let search_start = match options.unescaped_quote_handling {
                        UnescapedQuoteHandling::RaiseError => {
                            return Err(create_error(false, special_offset + 1));
                        }
                        UnescapedQuoteHandling::StopAtClosingQuote => None,
                        UnescapedQuoteHandling::BackToDelimiter => Some(field_start),
                        UnescapedQuoteHandling::StopAtDelimiter
                        | UnescapedQuoteHandling::SkipValue => Some(special_offset),
                    };
                    if let Some(search_start) = search_start {
                        let (field_end, delimiter) = self.find_delimiter(search_start)?;
                        offsets.normalized_fields.truncate(normalized_start);
                        if options.unescaped_quote_handling != UnescapedQuoteHandling::SkipValue {
                            offsets.normalized_fields.push(quote);
                            self.append_escaped(&block[field_start..field_end], offsets);
                            offsets.normalized_fields.push(quote);
                        }
                        return Ok((field_end, delimiter));
                    }
                }
            }
            self.append_escaped(&block[special_offset..=special_offset], offsets);
            position = special_offset + 1;
        }
    }
}
