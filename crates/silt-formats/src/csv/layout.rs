//! Detects the layout of a CSV file from its first records: the separator, title lines and header.

use silt_types::Result;

use super::create_field_count_error;
use super::field_offsets::{Dialect, FieldOffsets};
use super::header::{ColumnNames, SampleRecord, create_field_names, find_header};
use super::scalar_tokenizer::tokenize_block;
use crate::input::{TextInput, find_line_end};
use crate::{HeaderPolicy, ReadOptions, ReadResult};

const MAX_SAMPLE_RECORDS: usize = 60;
const ALTERNATIVE_SEPARATORS: [&str; 3] = [";", "\t", "|"];

/// The structure of one CSV file.
#[derive(Clone, Default, PartialEq)]
pub struct FileLayout {
    pub separator: String,
    /// A name for each field. Without a header, the names are `_c0`, `_c1` and so on.
    pub field_names: Vec<String>,
    pub has_header: bool,
    /// The number of fields, excluding trailing blank ones. Those are optional: they count only where they have a value.
    pub required_field_count: usize,
    /// The number of bytes before the first data record.
    pub byte_count: usize,
    /// The number of lines before the first data record.
    pub line_count: u64,
    pub warnings: Vec<String>,
}

/// Consumes the lines that `skipRows` excludes, and returns their byte count and line count.
pub fn skip_rows(input: &mut TextInput, options: &ReadOptions) -> ReadResult<(usize, u64)> {
    let mut byte_count = 0;
    let mut line_count = 0;
    while line_count < options.skip_rows as u64 && !(input.is_at_end() && input.window().is_empty())
    {
        match find_line_end(
            input.window(),
            options.line_sep.as_deref(),
            input.is_at_end(),
        ) {
            Some((_, next_line_start)) => {
                input.consume(next_line_start);
                byte_count += next_line_start;
                line_count += 1;
            }
            None => input.extend_window(line_count + 1)?,
        }
    }
    Ok((byte_count, line_count))
}

/// Detects the layout of a file that starts with `block`. Returns `None` if more input is required.
pub fn detect_layout(
    block: &[u8],
    is_at_end: bool,
    options: &ReadOptions,
    header_policy: &HeaderPolicy,
) -> Result<Option<FileLayout>> {
    let column_names = ColumnNames::new(&header_policy.column_names);
    let mut layout = FileLayout::default();
    let mut explicit_separator = options.sep.as_deref();
    if let Some((separator, directive_length)) = parse_separator_directive(block, is_at_end) {
        explicit_separator.get_or_insert(separator);
        layout.byte_count = directive_length;
        layout.line_count = 1;
    }
    layout.separator = explicit_separator.unwrap_or(",").into();
    let block = &block[layout.byte_count..];
    let mut records = sample_records(block, is_at_end, &layout.separator, options)?;
    if explicit_separator.is_none()
        && records
            .first()
            .is_some_and(|first| first.fields.len() < 2 && column_names.count_matches(first) == 0)
        && let Some((separator, separated_records)) =
            detect_separator(block, is_at_end, &column_names, options)
    {
        layout.warnings.push(format!(
            "detected {separator:?} as the separator; set `sep` to override it"
        ));
        layout.separator = separator.into();
        records = separated_records;
    }
    if records.len() < 2 && !is_at_end {
        return Ok(None);
    }
    let Some(first_record) = records.first() else {
        return Ok(Some(layout));
    };
    let header_index = find_header(&records, &column_names, options.header, header_policy)
        .map_err(|error| error.with_line(1 + layout.line_count + first_record.line_offset))?;
    if let Some(header_index) = header_index {
        let header = &records[header_index];
        if let Some(error) = &header.error {
            return Err(error
                .clone()
                .with_line(1 + layout.line_count + header.line_offset));
        }
        if header_index > 0 {
            layout
                .warnings
                .push("skipped title lines above the header".into());
        }
        layout.field_names = create_field_names(header);
        layout.has_header = true;
        layout.required_field_count = header.trimmed_field_count();
        layout.byte_count += header.end_byte_offset;
        layout.line_count += header.end_line_offset;
    } else {
        let field_count = records
            .iter()
            .find(|record| record.error.is_none())
            .unwrap_or(first_record)
            .fields
            .len();
        let has_trailing_separator = records
            .iter()
            .all(|record| record.trimmed_field_count() < field_count);
        layout.field_names = (0..field_count).map(|index| format!("_c{index}")).collect();
        layout.required_field_count =
            field_count.saturating_sub(usize::from(has_trailing_separator));
    }
    Ok(Some(layout))
}

/// Parses Excel's `sep=;` line. Returns the separator and the length of the line, including its terminator.
fn parse_separator_directive(block: &[u8], is_at_end: bool) -> Option<(&str, usize)> {
    const MAX_LENGTH: usize = 16;
    let (line_length, next_line_start) = find_line_end(
        &block[..block.len().min(MAX_LENGTH)],
        None,
        is_at_end && block.len() <= MAX_LENGTH,
    )?;
    let line = str::from_utf8(&block[..line_length])
        .ok()?
        .trim_matches('"');
    let separator = line
        .strip_prefix("sep=")
        .or_else(|| line.strip_prefix("SEP="))?;
    (separator.chars().count() == 1).then_some((separator, next_line_start))
}

/// Tokenizes the first non-blank records of `block` with `separator`.
fn sample_records(
    block: &[u8],
    is_at_end: bool,
    separator: &str,
    options: &ReadOptions,
) -> Result<Vec<SampleRecord>> {
    let dialect = Dialect {
        separator: separator.into(),
        options,
    };
    let mut offsets = FieldOffsets::default();
    let mut records = Vec::new();
    let mut byte_offset = 0;
    let mut line_offset = 0;
    while records.len() < MAX_SAMPLE_RECORDS {
        tokenize_block(&block[byte_offset..], is_at_end, 1, &dialect, &mut offsets);
        if offsets.incomplete_field_count > options.max_columns {
            return Err(create_field_count_error(options).with_line(1 + line_offset));
        }
        let Some(location) = offsets.records.first() else {
            break;
        };
        let record = SampleRecord {
            fields: offsets.decode_record(block, 0, &dialect),
            line_offset: line_offset + u64::from(location.line_offset),
            end_byte_offset: byte_offset + offsets.byte_count,
            end_line_offset: line_offset + offsets.line_count,
            error: offsets.errors.pop().map(|(_, error)| error),
        };
        byte_offset = record.end_byte_offset;
        line_offset = record.end_line_offset;
        if record.trimmed_field_count() > 0 || record.error.is_some() {
            records.push(record);
        }
    }
    Ok(records)
}

/// Returns the alternative separator with the highest score, and the records that it yields.
fn detect_separator(
    block: &[u8],
    is_at_end: bool,
    column_names: &ColumnNames,
    options: &ReadOptions,
) -> Option<(&'static str, Vec<SampleRecord>)> {
    let mut candidates = Vec::new();
    for separator in ALTERNATIVE_SEPARATORS {
        if let Ok(records) = sample_records(block, is_at_end, separator, options)
            && let Some(score) = score_separator(&records, column_names, options)
        {
            candidates.push((score, separator, records));
        }
    }
    let (_, separator, records) = candidates.into_iter().max_by_key(|(score, ..)| *score)?;
    Some((separator, records))
}

/// Scores the separator that yielded `records`: by matched column names first, and then by field count.
///
/// Returns `None` if the field counts are too inconsistent for it to be the separator.
fn score_separator(
    records: &[SampleRecord],
    column_names: &ColumnNames,
    options: &ReadOptions,
) -> Option<(usize, usize)> {
    let title_count = records.iter().position(|record| record.fields.len() > 1)?;
    let records = &records[title_count..];
    let first_record = &records[0];
    let consistent_count = records
        .iter()
        .filter(|record| {
            record.fields.len() == first_record.fields.len()
                || record.trimmed_field_count() == first_record.trimmed_field_count()
        })
        .count();
    // One malformed record must not reduce the file to a single column, and a single column in which a few
    // values contain the separator must not be divided.
    let is_consistent = if title_count == 0 {
        2 * consistent_count > records.len()
    } else {
        options.header.is_none()
            && consistent_count == records.len()
            && consistent_count > title_count
    };
    if !is_consistent && !column_names.is_header(first_record) {
        return None;
    }
    Some((
        column_names.count_matches(first_record),
        first_record.fields.len(),
    ))
}
