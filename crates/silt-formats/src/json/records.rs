//! Finds the records in a split of JSON: one per line, concatenated, or in top-level arrays.

use std::ops::Range;

use memchr::memmem;
use silt_types::{Error, ErrorClass};

use super::error::{JsonError, JsonResult};
use super::lexer::Lexer;
use crate::input::{TextInput, find_line_end};
use crate::{OpenSplit, ReadInterrupt, ReadOptions, ReadResult};

/// The number of bytes at the start of a file that determine how it is split.
const PREFIX_BYTES: usize = 512;

/// Consumes the records of a split.
pub trait RecordVisitor {
    /// Parses the object at the position of `lexer`.
    fn parse_record(&mut self, lexer: &mut Lexer) -> JsonResult;

    /// Discards the effects of a failed `parse_record`.
    fn rollback_record(&mut self);

    /// Finishes the parsed record, or a malformed one if `error` is set. Returns `false` to stop reading.
    fn finish_record(
        &mut self,
        raw_record: &[u8],
        line_number: u64,
        error: Option<Error>,
    ) -> ReadResult<bool>;
}

/// The parser's state between two records.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Outside any array.
    TopLevel,
    /// After the `[` of a top-level array.
    ArrayStart,
    AfterElement,
    AfterComma,
    /// In an array, after skipping a malformed line that may have included commas or the closing bracket.
    Recovering,
}

/// Passes each record of `split` to `visitor`. A malformed record extends to the end of the line on which it starts.
pub fn visit_records(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    visitor: &mut impl RecordVisitor,
) -> ReadResult {
    let (range, boundary_state) = align_split(split)?;
    if range.is_empty() {
        return Ok(());
    }
    let mut state = if range.start == 0 {
        State::TopLevel
    } else {
        boundary_state
    };
    let final_state = if range.end == split.file_meta.size {
        State::TopLevel
    } else {
        boundary_state
    };
    let has_next_split = range.end < split.file_meta.size;
    // The line number of a `[` that no comma has followed yet.
    let mut unconfirmed_array_line = None;
    let mut input = TextInput::open(split, range, options, buffer)?;
    let mut block_line_number = 1;
    loop {
        let is_at_end = input.is_at_end();
        let mut lexer = Lexer::new(input.padded_window(), input.window().len(), options);
        let (consumed_bytes, consumed_lines) = loop {
            let previous_end = lexer.position;
            let previous_line_offset = lexer.line_offset;
            let first_byte = lexer.peek_byte();
            let start = lexer.position;
            let start_line_offset = lexer.line_offset;
            let line_number = block_line_number + start_line_offset;
            // Whitespace at the end of the block can be part of a line break or comment that continues in the next.
            if !is_at_end && lexer.may_be_truncated() {
                break (previous_end, previous_line_offset);
            }
            // The length of the delimiter at `start`, if there is one, and the state after it.
            let transition = match (first_byte, state) {
                (
                    b'{',
                    State::TopLevel | State::ArrayStart | State::AfterComma | State::Recovering,
                ) => None,
                _ if start >= lexer.length
                    && (state == final_state
                        || (state == State::Recovering && !has_next_split)) =>
                {
                    return Ok(());
                }
                (b'[', State::TopLevel) => Some((1, State::ArrayStart)),
                (b',', State::AfterElement) => Some((1, State::AfterComma)),
                (b',', State::Recovering) => Some((1, State::Recovering)),
                (b']', State::ArrayStart | State::AfterElement | State::Recovering) => {
                    Some((1, State::TopLevel))
                }
                _ => match &options.line_sep {
                    Some(separator)
                        if lexer.padded_input[start..].starts_with(separator.as_bytes()) =>
                    {
                        Some((separator.len(), state))
                    }
                    _ => None,
                },
            };
            if let Some((delimiter_length, next_state)) = transition {
                if next_state != state {
                    unconfirmed_array_line =
                        (next_state == State::ArrayStart).then_some(line_number);
                }
                lexer.position = start + delimiter_length;
                state = next_state;
                continue;
            }
            // Objects on separate lines without commas are not an array, so only the `[` is malformed.
            let is_object_on_new_line = first_byte == b'{'
                && state == State::AfterElement
                && start_line_offset > previous_line_offset;
            if is_object_on_new_line
                && let Some(bracket_line_number) = unconfirmed_array_line.take()
            {
                if !split.is_whole_file() {
                    return Err(ReadInterrupt::InvalidSplitBoundary);
                }
                state = State::TopLevel;
                let error = JsonError::Expected("`,` or `]`").to_error(&lexer);
                if !visitor.finish_record(b"[", bracket_line_number, Some(error))? {
                    return Ok(());
                }
            }
            let mut result = match (first_byte, state) {
                (_, State::AfterElement) => Err(JsonError::Expected("`,` or `]`")),
                (b'{', _) => visitor.parse_record(&mut lexer),
                _ => lexer
                    .skip_value(1)
                    .and(Err(JsonError::Expected("an object"))),
            };
            if result.is_ok()
                && lexer.line_offset != start_line_offset
                && options.multi_line == Some(false)
            {
                result = Err(JsonError::Expected(
                    "a single-line record, because `multiLine` is false",
                ));
            }
            let record_error = match result {
                Ok(()) => {
                    state = if state == State::TopLevel {
                        state
                    } else {
                        State::AfterElement
                    };
                    None
                }
                Err(json_error) => {
                    visitor.rollback_record();
                    let error = json_error.to_error(&lexer);
                    if error.class() != ErrorClass::MalformedRecord {
                        return Err(error.with_line(line_number).into());
                    }
                    if lexer.may_be_truncated() && !is_at_end {
                        break (previous_end, previous_line_offset);
                    }
                    if lexer.may_be_truncated() && has_next_split {
                        return Err(ReadInterrupt::InvalidSplitBoundary);
                    }
                    let remaining = &lexer.padded_input[start..lexer.length];
                    let Some((line_length, _)) =
                        find_line_end(remaining, options.line_sep.as_deref(), is_at_end)
                    else {
                        break (previous_end, previous_line_offset);
                    };
                    lexer.position = start + line_length;
                    lexer.line_offset = start_line_offset;
                    // After a malformed line in an array, the state at the start of the next split is unknown.
                    if state != State::TopLevel && !split.is_whole_file() {
                        return Err(ReadInterrupt::InvalidSplitBoundary);
                    }
                    state = if state == State::TopLevel {
                        state
                    } else {
                        State::Recovering
                    };
                    Some(error)
                }
            };
            if !visitor.finish_record(
                &lexer.padded_input[start..lexer.position],
                line_number,
                record_error,
            )? {
                return Ok(());
            }
        };
        block_line_number += consumed_lines;
        input.consume(consumed_bytes);
        input.extend_window(block_line_number)?;
    }
}

/// Returns the byte range of `split` aligned to record boundaries, and the assumed state at a boundary in the file.
///
/// Between top-level objects, a boundary is a `{` at the start of a line. In an array, it follows `},` and starts
/// with the same bytes as the first element. If the prediction is wrong, the previous split ends in a different
/// state, and the file is read again as one split.
fn align_split(split: &OpenSplit) -> ReadResult<(Range<u64>, State)> {
    if split.is_whole_file() {
        return Ok((0..split.file_meta.size, State::TopLevel));
    }
    let prefix = split.file.read_vec(0, PREFIX_BYTES)?;
    let prefix = prefix
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&prefix)
        .trim_ascii_start();
    let Some(elements) = prefix.strip_prefix(b"[") else {
        let range = split
            .align_to_records(|window| memmem::find(window, b"\n{").map(|offset| offset + 1))?;
        return Ok((range, State::TopLevel));
    };
    let element_prefix =
        &elements[..memchr::memchr(b':', elements).ok_or(ReadInterrupt::InvalidSplitBoundary)?];
    let range = split.align_to_records(|window| {
        memmem::find_iter(window, element_prefix)
            .find(|&offset| window[..offset].trim_ascii_end().ends_with(b"},"))
    })?;
    Ok((range, State::AfterComma))
}
