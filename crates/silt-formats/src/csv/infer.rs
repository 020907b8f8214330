//! Infers the column names and types of a CSV file.

use silt_types::infer::{InferredFields, InferredType};
use silt_types::text::Syntax;

use super::CsvReaderState;
use super::block_reader::BlockReader;
use super::field_decoder::FieldDecoder;
use crate::{HeaderPolicy, OpenSplit, ParseMode, ReadOptions, ReadResult};

/// Infers fields from the records that start in the first `max_bytes` bytes of `split`.
///
/// Returns no fields for a file that is matched by position.
pub fn infer_fields(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    state: &mut CsvReaderState,
    header_policy: &HeaderPolicy,
    max_bytes: usize,
) -> ReadResult<InferredFields> {
    let mut reader = BlockReader::open(
        split,
        options,
        buffer,
        &mut state.block_reader,
        header_policy,
    )?;
    let layout = reader.layout.clone();
    let mut fields = InferredFields::default();
    if header_policy.positional_indices.is_some()
        && (!layout.has_header || header_policy.match_by_position)
    {
        return Ok(fields);
    }
    let initial_type = if options.should_infer_types() {
        InferredType::Null
    } else {
        InferredType::String
    };
    for name in &layout.field_names[..layout.required_field_count] {
        *fields.get_or_insert(name)? = initial_type.clone();
    }
    let has_optional_fields = layout.required_field_count < layout.field_names.len();
    if !options.should_infer_types() && !has_optional_fields {
        return Ok(fields);
    }
    let mut bytes_read = 0;
    while bytes_read < max_bytes && reader.read_block(layout.field_names.len())? {
        for (record_index, _) in std::mem::take(&mut reader.offsets.errors) {
            if options.mode != Some(ParseMode::Permissive) {
                reader.offsets.clear_record(record_index);
            }
        }
        let record_count = reader
            .offsets
            .records
            .partition_point(|record| (record.raw_range.start as usize) < max_bytes - bytes_read);
        let mut decoder = reader.create_decoder();
        for (field_index, name) in layout.field_names.iter().enumerate() {
            if field_index < layout.required_field_count
                || has_value(&mut decoder, field_index, record_count)
            {
                let field_type = fields.get_or_insert(name)?;
                field_type.merge(initial_type.clone())?;
                decoder.try_for_each_value(field_index, record_count, |value| {
                    field_type.observe_value(value, &options.parse_options, Syntax::String)
                })?;
            }
        }
        bytes_read += reader.offsets.byte_count;
    }
    Ok(fields)
}

/// Returns `true` if the field at `field_index` is non-empty in any of the first `record_count` records.
fn has_value(decoder: &mut FieldDecoder, field_index: usize, record_count: usize) -> bool {
    decoder
        .try_for_each_value(field_index, record_count, |value| {
            if value.as_bytes().is_empty() {
                Ok(())
            } else {
                Err(())
            }
        })
        .is_err()
}
