//! Finds the row elements in a split of XML, and validates the elements that enclose them.

use memchr::memmem;
use quick_xml::Reader;
use quick_xml::events::Event;
use silt_types::{Error, ErrorClass};

use super::tree::{Tree, create_malformed_error};
use crate::input::{TextInput, count_lines};
use crate::{OpenSplit, ReadInterrupt, ReadOptions, ReadResult};

/// The number of bytes at the start of a file that are searched for its first row element.
const PREFIX_BYTES: usize = 64 << 10;
/// The maximum number of element names that the hint for a wrong `rowTag` suggests.
const MAX_SUGGESTED_NAMES: usize = 8;

/// Receives a row's tree or error, its source text and its line number. Returns `false` to stop reading.
type RecordVisitor<'a> = &'a mut dyn FnMut(Result<&Tree, Error>, &str, u64) -> ReadResult<bool>;

/// Passes each row element of `split` to `visit`. A malformed row extends to the next closing row tag.
pub fn visit_records(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    visit: RecordVisitor,
) -> ReadResult {
    let row_tag = options.row_tag.as_deref().unwrap_or_default();
    let start_tag_prefix = format!("<{row_tag}");
    let end_tag = format!("</{row_tag}>");
    let range = split.align_to_records(|window| find_start_tag(window, &start_tag_prefix))?;
    let is_first_split = range.start == 0;
    let is_last_split = range.end == split.file_meta.size;
    if range.is_empty() {
        return Ok(());
    }
    let mut input = TextInput::open(split, range, options, buffer)?;
    let mut tree = Tree::default();
    let mut envelope = Envelope::default();
    let mut line_number = 1;
    loop {
        let block = simdutf8::basic::from_utf8(input.window()).map_err(Error::internal)?;
        let is_at_end = input.is_at_end();
        let mut reader = create_reader(block);
        // The offset in `block` at which `reader` starts.
        let mut reader_offset = 0;
        // The end of the last complete row or event.
        let mut processed_offset = 0;
        // The offset up to which `line_number` counts line breaks.
        let mut line_number_offset = 0;
        loop {
            // Each iteration reads one row element, or one event outside the rows.
            let start = reader_offset + reader.buffer_position() as usize;
            let mut event_range = start..start;
            let mut is_row = false;
            tree.clear();
            let result = loop {
                let event = reader.read_event();
                event_range = event_range.end..reader_offset + reader.buffer_position() as usize;
                is_row = is_row
                    || matches!(&event, Ok(Event::Start(tag) | Event::Empty(tag)) if tag.name().0 == row_tag);
                // The event is borrowed, because moving it right after it is written stalls store forwarding.
                match &event {
                    Err(error) => break Err(create_malformed_error(error)),
                    Ok(event) if !is_row => {
                        let is_complete = event_range.end < block.len() || is_at_end;
                        break if is_complete {
                            envelope.push_event(event)
                        } else {
                            Ok(())
                        };
                    }
                    Ok(event) => {
                        match tree.push_event(
                            event,
                            event_range.start - start..event_range.end - start,
                            options,
                        ) {
                            Ok(false) => {}
                            Ok(true) => break Ok(()),
                            Err(error) => break Err(error),
                        }
                    }
                }
            };
            let mut end = event_range.end;
            // For a tag that is truncated near its start, the parser reports a position before the end of the block.
            let lookahead = if result.is_err() {
                "<![CDATA[".len()
            } else {
                0
            };
            if end + lookahead >= block.len() && !is_at_end {
                break;
            }
            if result.is_err() && !is_last_split {
                return Err(ReadInterrupt::InvalidSplitBoundary);
            }
            if is_row || result.is_err() {
                line_number += count_lines(&block.as_bytes()[line_number_offset..start]);
                line_number_offset = start;
            }
            if let Err(error) = &result {
                if !is_row || error.class() != ErrorClass::MalformedRecord {
                    return Err(error.clone().with_line(line_number).into());
                }
                end = match block[start..].find(&end_tag) {
                    Some(end_tag_offset) => start + end_tag_offset + end_tag.len(),
                    None if is_at_end => block.len(),
                    None => break,
                };
                reader_offset = end;
                reader = create_reader(&block[end..]);
            }
            envelope.row_count += u64::from(is_row);
            if is_row && !visit(result.map(|()| &tree), &block[start..end], line_number)? {
                return Ok(());
            }
            if start == block.len() {
                if is_first_split && is_last_split {
                    return envelope
                        .validate_file(row_tag)
                        .map_err(|error| error.with_line(line_number).into());
                }
                return envelope.validate_split(
                    split,
                    row_tag,
                    i64::from(is_first_split) - i64::from(is_last_split),
                );
            }
            processed_offset = end;
        }
        // Leave a trailing CR for the next block, so that a CRLF is counted once.
        if processed_offset > line_number_offset && block.as_bytes()[processed_offset - 1] == b'\r'
        {
            processed_offset -= 1;
        }
        let consumed_bytes = processed_offset.max(line_number_offset);
        line_number += count_lines(&block.as_bytes()[line_number_offset..consumed_bytes]);
        input.consume(consumed_bytes);
        input.extend_window(line_number)?;
    }
}

/// Returns the offset of the first `start_tag_prefix` in `window` that is not the prefix of a longer name.
fn find_start_tag(window: &[u8], start_tag_prefix: &str) -> Option<usize> {
    memmem::find_iter(window, start_tag_prefix).find(|offset| {
        window
            .get(offset + start_tag_prefix.len())
            .is_some_and(|byte| b" \t\r\n/>".contains(byte))
    })
}

/// Creates a reader that does not match end tags, because `input` can start inside an element.
fn create_reader(input: &str) -> Reader<&[u8]> {
    let mut reader = Reader::from_str(input);
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_unmatched_ends = true;
    reader
}

/// A summary of the elements outside the rows.
#[derive(Default)]
struct Envelope {
    row_count: u64,
    /// The number of start tags minus the number of end tags.
    depth: i64,
    element_count: u64,
    /// The first distinct element names.
    element_names: Vec<String>,
}

impl Envelope {
    fn push_event(&mut self, event: &Event) -> Result<(), Error> {
        match event {
            Event::Start(tag) | Event::Empty(tag) => {
                self.depth += i64::from(matches!(event, Event::Start(_)));
                self.element_count += 1;
                if self.element_names.len() < MAX_SUGGESTED_NAMES
                    && !self.element_names.iter().any(|name| name == tag.name().0)
                {
                    self.element_names.push(tag.name().0.to_owned());
                }
            }
            Event::End(_) => self.depth -= 1,
            Event::Text(text)
                if self.element_count + self.row_count == 0 && !text.trim().is_empty() =>
            {
                return Err(create_malformed_error("the file does not start with a tag"));
            }
            _ => {}
        }
        Ok(())
    }

    /// Rejects a file that is truncated between two rows, and one that has no rows because `row_tag` is wrong.
    fn validate_file(&self, row_tag: &str) -> Result<(), Error> {
        if self.depth != 0 {
            return Err(create_malformed_error(
                "an element has no end tag, so the file may be truncated",
            ));
        }
        let is_similar = |name: &String| {
            name.rsplit(':')
                .next()
                .is_some_and(|local_name| local_name.eq_ignore_ascii_case(row_tag))
        };
        let appears_to_have_rows = self.element_count > 2
            || (self.element_count > 1 && self.element_names.iter().any(is_similar));
        if self.row_count == 0 && appears_to_have_rows {
            return Err(Error::new(
                ErrorClass::RowTagMissing,
                format!("the file has no element `{row_tag}`"),
            )
            .with_hint(format!(
                "set `rowTag` to one of {}",
                self.element_names.join(", ")
            )));
        }
        Ok(())
    }

    /// Checks that the depth changed by `depth_factor` times the depth of the file's first row.
    ///
    /// Split boundaries are assumed to be at that depth, so the factor is 1 for the first split, -1 for the last
    /// and 0 for the others. On a mismatch, only reading the whole file determines whether its elements are closed.
    fn validate_split(&self, split: &OpenSplit, row_tag: &str, depth_factor: i64) -> ReadResult {
        let expected_depth = if depth_factor == 0 {
            0
        } else {
            depth_factor * read_first_row_depth(split, row_tag)?
        };
        if self.depth == expected_depth {
            Ok(())
        } else {
            Err(ReadInterrupt::InvalidSplitBoundary)
        }
    }
}

/// Returns the number of elements that enclose the first row of the file that contains `split`.
fn read_first_row_depth(split: &OpenSplit, row_tag: &str) -> ReadResult<i64> {
    let prefix = split.file.read_vec(0, PREFIX_BYTES)?;
    let prefix = String::from_utf8_lossy(&prefix);
    let mut reader = create_reader(prefix.trim_start_matches('\u{feff}'));
    let mut envelope = Envelope::default();
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag) | Event::Empty(tag)) if tag.name().0 == row_tag => {
                return Ok(envelope.depth);
            }
            Ok(Event::Eof) | Err(_) => return Err(ReadInterrupt::InvalidSplitBoundary),
            Ok(event) => envelope.push_event(&event)?,
        }
    }
}
