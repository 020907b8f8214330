//! Determines which of a CSV file's first records, if any, is the header.

use std::collections::{HashMap, HashSet};

use silt_types::{Error, ErrorClass, Result, fold_name, render};

use crate::HeaderPolicy;

/// A non-blank record from the start of a file. Offsets are relative to the start of the sample.
pub struct SampleRecord {
    pub fields: Vec<String>,
    /// The number of lines before the record.
    pub line_offset: u64,
    /// The number of bytes up to and including the record's line terminator.
    pub end_byte_offset: usize,
    /// The number of lines up to and including the record.
    pub end_line_offset: u64,
    /// The tokenizer's error, if the record is malformed.
    pub error: Option<Error>,
}

impl SampleRecord {
    fn non_blank_fields(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().filter(|field| !field.trim().is_empty())
    }

    /// Returns the number of fields, excluding trailing blank ones.
    pub fn trimmed_field_count(&self) -> usize {
        self.fields
            .iter()
            .rposition(|field| !field.trim().is_empty())
            .map_or(0, |last_index| last_index + 1)
    }

    /// Returns `true` if this record has blank fields, as merged spreadsheet cells produce, and every field of
    /// `next_record` starts with a letter.
    fn is_group_header_of(&self, next_record: &SampleRecord) -> bool {
        let field_count = next_record.trimmed_field_count();
        self.fields
            .iter()
            .take(field_count)
            .skip(1)
            .any(|field| field.trim().is_empty())
            && next_record.fields[..field_count]
                .iter()
                .all(|field| field.trim().starts_with(char::is_alphabetic))
    }

    /// Returns `true` if `later_record` has several values, and this record has one value or fewer fields.
    fn is_title_of(&self, later_record: &SampleRecord) -> bool {
        later_record.non_blank_fields().count() > 1
            && (self.non_blank_fields().count() == 1
                || self.fields.len() < later_record.trimmed_field_count())
    }
}

/// The case-folded column names of the table.
pub struct ColumnNames(HashSet<String>);

impl ColumnNames {
    pub fn new(names: &[String]) -> Self {
        Self(names.iter().map(|name| fold_name(name)).collect())
    }

    /// Returns the number of distinct column names among the fields of `record`.
    pub fn count_matches(&self, record: &SampleRecord) -> usize {
        let folded_fields = record.non_blank_fields().map(|field| fold_name(field));
        folded_fields
            .filter(|field| self.0.contains(field))
            .collect::<HashSet<_>>()
            .len()
    }

    /// Returns `true` if a field equals a column name without spaces and punctuation, like `First Name` and
    /// `first_name`.
    fn has_approximate_match(&self, record: &SampleRecord) -> bool {
        let strip_punctuation = |name: &String| {
            fold_name(name).replace(|character: char| !character.is_alphanumeric(), "")
        };
        let stripped_names: HashSet<_> = self
            .0
            .iter()
            .map(strip_punctuation)
            .filter(|name| name.contains(char::is_alphabetic))
            .collect();
        record
            .non_blank_fields()
            .any(|field| stripped_names.contains(&strip_punctuation(field)))
    }

    /// Returns `true` if `record` has enough column names to be the header.
    pub fn is_header(&self, record: &SampleRecord) -> bool {
        let match_count = self.count_matches(record);
        let value_count = record.non_blank_fields().count();
        let column_count = self.0.len();
        let matches_half = match_count >= 2 && 2 * match_count >= value_count.min(column_count);
        match_count > 0
            && (match_count == column_count || match_count == value_count || matches_half)
    }
}

/// Returns the index of the header in `records`, which must not be empty, or `None` if there is no header.
///
/// Fails if `header_option` is unset and the first record is ambiguous.
pub fn find_header(
    records: &[SampleRecord],
    column_names: &ColumnNames,
    header_option: Option<bool>,
    policy: &HeaderPolicy,
) -> Result<Option<usize>> {
    if header_option == Some(false) {
        return Ok(None);
    }
    let first_record = &records[0];
    let later_header_index =
        (1..records.len()).find(|&index| column_names.is_header(&records[index]));
    let index_after_titles = later_header_index
        .filter(|&index| are_titles(&records[..index], &records[index], column_names));
    let has_column_name = column_names.count_matches(first_record) > 0;
    if header_option == Some(true) {
        return Ok(Some(if has_column_name {
            0
        } else {
            index_after_titles.unwrap_or(0)
        }));
    }
    if index_after_titles.is_some() {
        return Ok(index_after_titles);
    }
    if column_names.is_header(first_record) {
        return Ok(Some(0));
    }
    let ambiguity = if has_column_name {
        "has only some of the table's column names"
    } else if policy.has_header_if_unmatched == Some(false)
        && column_names.has_approximate_match(first_record)
    {
        "has the table's column names with different spaces or punctuation"
    } else if later_header_index.is_some() {
        "precedes a line that appears to be the header"
    } else if let Some(later_record) = records[1..]
        .iter()
        .find(|record| record.non_blank_fields().count() > 1)
        && first_record.is_title_of(later_record)
    {
        "may be a title"
    } else if policy.has_header_if_unmatched == Some(true)
        && records
            .get(1)
            .is_some_and(|next_record| first_record.is_group_header_of(next_record))
    {
        "may be the first of two header lines"
    } else if let Some(has_header) = policy.has_header_if_unmatched {
        return Ok(has_header.then_some(0));
    } else {
        "has none of the table's column names"
    };
    let message = format!(
        "the line {} {ambiguity}",
        render::format_excerpt(&first_record.fields.join(","))
    );
    Err(Error::new(ErrorClass::AmbiguousHeader, message)
        .with_hint("set `header` to `true` or `false`, and skip title lines with `skipRows`"))
}

/// Returns `true` if each of `records` is a title of `header` and has fewer column names.
fn are_titles(records: &[SampleRecord], header: &SampleRecord, column_names: &ColumnNames) -> bool {
    let header_match_count = column_names.count_matches(header);
    records.iter().all(|record| {
        record.is_title_of(header) && column_names.count_matches(record) < header_match_count
    })
}

/// Returns the field names of `header`. As in Spark, an empty name becomes `_c` followed by its index, and a
/// duplicate name has its index appended.
pub fn create_field_names(header: &SampleRecord) -> Vec<String> {
    let mut name_counts = HashMap::new();
    for field in &header.fields {
        *name_counts.entry(fold_name(field)).or_insert(0) += 1;
    }
    let names = header
        .fields
        .iter()
        .enumerate()
        .map(|(index, field)| match field.trim() {
            "" => format!("_c{index}"),
            name if name_counts[&fold_name(name)] > 1 => format!("{name}{index}"),
            name => name.to_owned(),
        });
    names.collect()
}
