//! Infers the fields and types of JSON records.

use silt_types::infer::{InferredFields, InferredType};
use silt_types::text::Syntax;
use silt_types::text::swar::PaddedSlice;
use silt_types::{Error, limits};

use super::error::{JsonError, JsonResult};
use super::lexer::{Lexer, LiteralKind};
use super::records::{RecordVisitor, visit_records};
use crate::{OpenSplit, ReadOptions, ReadResult};

/// Infers fields from the records in approximately the first `max_bytes` bytes of `split`.
pub fn infer_fields(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    max_bytes: usize,
) -> ReadResult<InferredFields> {
    let mut visitor = InferenceVisitor {
        fields: InferredFields::default(),
        options,
        remaining_bytes: max_bytes,
    };
    visit_records(split, options, buffer, &mut visitor)?;
    Ok(visitor.fields)
}

struct InferenceVisitor<'a> {
    fields: InferredFields,
    options: &'a ReadOptions,
    remaining_bytes: usize,
}

impl RecordVisitor for InferenceVisitor<'_> {
    fn parse_record(&mut self, lexer: &mut Lexer) -> JsonResult {
        // Validate the record first, so that a malformed one does not affect the inferred types.
        let start = lexer.position;
        let start_line_offset = lexer.line_offset;
        lexer.skip_value(0)?;
        lexer.position = start;
        lexer.line_offset = start_line_offset;
        observe_object(lexer, &mut self.fields, 0)
    }

    fn rollback_record(&mut self) {}

    fn finish_record(
        &mut self,
        raw_record: &[u8],
        _: u64,
        error: Option<Error>,
    ) -> ReadResult<bool> {
        if error.is_some() && self.options.should_infer_corrupt_column() {
            *self
                .fields
                .get_or_insert(&self.options.corrupt_record_column)? = InferredType::String;
        }
        self.remaining_bytes = self.remaining_bytes.saturating_sub(raw_record.len());
        Ok(self.remaining_bytes > 0)
    }
}

/// Consumes the next object, and merges its members into `fields`.
fn observe_object(lexer: &mut Lexer, fields: &mut InferredFields, depth: usize) -> JsonResult {
    let mut has_member = lexer.enter_container(b'}', depth)?;
    let mut predicted_index = 0;
    while has_member {
        let key = lexer.read_key()?;
        let index = fields
            .resolve_index(lexer.get_str(key), predicted_index)
            .map_err(|_| JsonError::TooManyFields)?;
        observe_value(lexer, fields.get_type_mut(index), depth + 1)?;
        has_member = lexer.read_separator(b'}')?;
        predicted_index = index + 1;
    }
    Ok(())
}

/// Consumes the next value, and merges its type into `inferred_type`.
fn observe_value(lexer: &mut Lexer, inferred_type: &mut InferredType, depth: usize) -> JsonResult {
    let first_byte = lexer.peek_byte();
    let start = lexer.position;
    let options = lexer.options;
    // A container beyond the maximum type depth is inferred as a string.
    let allows_nested_type = options.should_infer_types() && depth < limits::MAX_TYPE_DEPTH;
    match (first_byte, &*inferred_type) {
        (b'{', InferredType::Null) if allows_nested_type => {
            *inferred_type = InferredType::Struct(InferredFields::default())
        }
        (b'[', InferredType::Null) if allows_nested_type => {
            *inferred_type = InferredType::Array(Box::default())
        }
        _ => {}
    }
    let value_type = match (first_byte, &mut *inferred_type) {
        (b'{', InferredType::Struct(fields)) => return observe_object(lexer, fields, depth),
        (b'[', InferredType::Array(element_type)) => {
            let mut has_element = lexer.enter_container(b']', depth)?;
            while has_element {
                observe_value(lexer, element_type, depth + 1)?;
                has_element = lexer.read_separator(b']')?;
            }
            return Ok(());
        }
        (b'{' | b'[', _) => {
            lexer.skip_value(depth)?;
            InferredType::String
        }
        _ if lexer.is_quote(first_byte) => {
            let token = lexer.read_string()?;
            let is_timestamp = options.infer_timestamps
                && options.should_infer_types()
                && options
                    .parse_options
                    .parse_timestamp(lexer.get_str(token), Syntax::String)
                    .is_ok();
            if is_timestamp {
                InferredType::Timestamp
            } else {
                InferredType::String
            }
        }
        _ => match lexer.read_literal(first_byte)? {
            LiteralKind::Null => return Ok(()),
            _ if options.primitives_as_string || !options.should_infer_types() => {
                InferredType::String
            }
            LiteralKind::Boolean => InferredType::Boolean,
            LiteralKind::Number => {
                let number = PaddedSlice::new(&lexer.padded_input[start..], lexer.position - start);
                let result =
                    inferred_type.observe_value(number, &options.parse_options, Syntax::Number);
                return result.map_err(|_| JsonError::TooManyFields);
            }
        },
    };
    inferred_type
        .merge(value_type)
        .map_err(|_| JsonError::TooManyFields)
}
