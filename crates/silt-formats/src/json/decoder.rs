//! Decodes a JSON record directly into the builders of the read schema's columns.

use silt_types::builder::ColumnBuilder;
use silt_types::schema_adapter::{CastFailure, ValueError};
use silt_types::text::swar::PaddedSlice;
use silt_types::text::{CastErrorKind, Syntax};
use silt_types::{SqlType, TypeSource, variant};

use super::error::{JsonError, JsonResult};
use super::field_resolver::FieldResolver;
use super::lexer::{Lexer, LiteralKind};

/// A recursive descent parser that the column types direct.
///
/// A malformed record is returned as an error. An invalid value becomes NULL and is appended to `errors`.
pub struct Decoder<'a, 'b> {
    pub lexer: &'b mut Lexer<'a>,
    pub errors: &'b mut Vec<ValueError>,
    /// Whether a member that matches no field is appended to `errors`.
    pub report_unknown_fields: bool,
}

impl Decoder<'_, '_> {
    /// Decodes the next object into row `row` of `builders`, which has an entry for each field of `resolver`.
    pub fn decode_object(
        &mut self,
        builders: &mut [ColumnBuilder],
        resolver: &mut FieldResolver,
        row: usize,
        depth: usize,
    ) -> JsonResult {
        let mut has_member = self.lexer.enter_container(b'}', depth)?;
        let mut prediction_slot = 0;
        while has_member {
            let member_start = self.lexer.position;
            let index = resolver.resolve_next_key(self.lexer, prediction_slot)? as usize;
            if let (Some(builder), Some(field)) =
                (builders.get_mut(index), resolver.fields.get_mut(index))
            {
                if builder.row_count() != row {
                    if builder.row_count() > row {
                        return Err(JsonError::DuplicateKey);
                    }
                    builder.pad_with_nulls(row);
                }
                let first_new_error = self.errors.len();
                self.decode_value(builder, &mut field.nested_resolver, depth + 1)?;
                if self.errors.len() > first_new_error {
                    self.prefix_error_paths(first_new_error, &field.name);
                }
                prediction_slot = index + 1;
            } else {
                self.skip_unknown_member(member_start, depth + 1)?;
            }
            has_member = self.lexer.read_separator(b'}')?;
        }
        Ok(())
    }

    #[cold]
    fn prefix_error_paths(&mut self, first_error: usize, segment: &str) {
        ValueError::prefix_paths(&mut self.errors[first_error..], segment);
    }

    /// Consumes the value of a member that matches no field. Its name is at `member_start`.
    #[inline(never)]
    fn skip_unknown_member(&mut self, member_start: usize, depth: usize) -> JsonResult {
        self.lexer.peek_byte();
        let value_start = self.lexer.position;
        self.lexer.skip_value(depth)?;
        if self.report_unknown_fields {
            let mut key_lexer = self.lexer.fork_at(member_start);
            let key = key_lexer.read_key()?;
            self.errors.push(ValueError {
                path: vec![key_lexer.get_str(key).to_owned()],
                value: String::new(),
                json: self.lexer.minify_from(value_start),
                cast_failure: None,
            });
        }
        Ok(())
    }

    /// Decodes the next value, and appends it to `builder`.
    #[inline(always)]
    pub fn decode_value(
        &mut self,
        builder: &mut ColumnBuilder,
        resolver: &mut FieldResolver,
        depth: usize,
    ) -> JsonResult {
        let first_byte = self.lexer.peek_byte();
        let start = self.lexer.position;
        let (value, syntax) = if self.lexer.is_quote(first_byte) {
            let token = self.lexer.read_string()?;
            let value = PaddedSlice::new(self.lexer.get_padded_bytes(token), token.length);
            // Inference treats a string as a string or a timestamp, even if its content is a number.
            if builder.type_source() == TypeSource::Sampled
                && !matches!(builder.ty(), SqlType::Timestamp)
            {
                builder.push_null();
                self.report_cast_error(
                    builder,
                    start,
                    Some(value.as_bytes().to_vec()),
                    CastErrorKind::RequiresWiderType,
                );
                return Ok(());
            }
            (value, Syntax::String)
        } else if first_byte | 0x20 == b'{' {
            // Setting bit 5 maps `[` to `{`.
            return self.decode_container(first_byte, builder, resolver, depth);
        } else if self.lexer.read_literal(first_byte)? == LiteralKind::Null {
            builder.push_null();
            return Ok(());
        } else if matches!(builder.ty(), SqlType::Binary | SqlType::Variant) {
            return self.push_raw_json(builder, start);
        } else {
            (
                PaddedSlice::new(
                    &self.lexer.padded_input[start..],
                    self.lexer.position - start,
                ),
                Syntax::Number,
            )
        };
        if let Err(kind) = builder.parse_and_push(value, &self.lexer.options.parse_options, syntax)
        {
            self.report_cast_error(builder, start, Some(value.as_bytes().to_vec()), kind);
        }
        Ok(())
    }

    /// Reports the value from `start` to the current position. The message shows `value`, or else the JSON.
    #[cold]
    fn report_cast_error(
        &mut self,
        builder: &ColumnBuilder,
        start: usize,
        value: Option<Vec<u8>>,
        kind: CastErrorKind,
    ) {
        let json = self.lexer.minify_from(start);
        let value = match value.map(String::from_utf8) {
            Some(Ok(value)) => value,
            _ => json.clone(),
        };
        let cast_failure = Some(CastFailure::new(kind, builder));
        self.errors.push(ValueError {
            path: Vec::new(),
            value,
            json,
            cast_failure,
        });
    }

    #[inline(never)]
    fn decode_container(
        &mut self,
        opening_bracket: u8,
        builder: &mut ColumnBuilder,
        resolver: &mut FieldResolver,
        depth: usize,
    ) -> JsonResult {
        let row = builder.row_count();
        let start = self.lexer.position;
        match (opening_bracket, builder.ty()) {
            (b'{', SqlType::Struct(_)) => {
                self.decode_object(builder.children_mut(), resolver, row, depth)?
            }
            (b'[', SqlType::Array { .. }) => {
                self.decode_array(&mut builder.children_mut()[0], resolver, depth)?
            }
            (b'{', SqlType::Map { .. }) => {
                self.decode_map(builder.children_mut(), resolver, depth)?
            }
            _ => {
                self.lexer.skip_value(depth)?;
                return self.push_raw_json(builder, start);
            }
        }
        builder.finish_row();
        Ok(())
    }

    /// Appends the JSON from `start` to the current position to a STRING or VARIANT column. Other types reject it.
    #[inline(never)]
    fn push_raw_json(&mut self, builder: &mut ColumnBuilder, start: usize) -> JsonResult {
        let json = self.lexer.minify_from(start);
        match builder.ty() {
            SqlType::String if builder.type_source() != TypeSource::AllNullSample => {
                builder.push_bytes(json.as_bytes())
            }
            SqlType::Variant if let Ok(encoded) = variant::encode_json(&json) => {
                builder.push_variant(&encoded)
            }
            _ => {
                builder.push_null();
                self.report_cast_error(builder, start, None, CastErrorKind::Invalid);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn decode_array(
        &mut self,
        elements: &mut ColumnBuilder,
        resolver: &mut FieldResolver,
        depth: usize,
    ) -> JsonResult {
        let mut has_element = self.lexer.enter_container(b']', depth)?;
        let first_element = elements.row_count();
        while has_element {
            let first_new_error = self.errors.len();
            self.decode_value(elements, resolver, depth + 1)?;
            if self.errors.len() > first_new_error {
                self.prefix_error_paths(
                    first_new_error,
                    &(elements.row_count() - 1 - first_element).to_string(),
                );
            }
            has_element = self.lexer.read_separator(b']')?;
        }
        Ok(())
    }

    #[inline(never)]
    fn decode_map(
        &mut self,
        children: &mut [ColumnBuilder],
        resolver: &mut FieldResolver,
        depth: usize,
    ) -> JsonResult {
        let [keys, values] = children else {
            unreachable!("a map builder has two children")
        };
        let mut has_entry = self.lexer.enter_container(b'}', depth)?;
        let mut key = String::new();
        let first_entry = keys.row_count();
        while has_entry {
            let key_token = self.lexer.read_key()?;
            self.lexer.get_str(key_token).clone_into(&mut key);
            let first_new_error = self.errors.len();
            let entry_index = keys.row_count();
            let mut key_result = keys.parse_and_push(
                PaddedSlice::from_unpadded(key.as_bytes()),
                &self.lexer.options.parse_options,
                Syntax::String,
            );
            // A blank string parses as NULL in every type except STRING.
            if key_result.is_ok() && key.trim().is_empty() && *keys.ty() != SqlType::String {
                key_result = Err(CastErrorKind::Invalid);
            }
            if let Err(kind) = key_result {
                // A key cannot be NULL, so the entire entry is omitted.
                keys.truncate(entry_index);
                self.lexer.peek_byte();
                let value_start = self.lexer.position;
                self.lexer.skip_value(depth + 1)?;
                self.report_cast_error(keys, value_start, Some(key.clone().into_bytes()), kind);
            } else {
                self.decode_value(values, resolver, depth + 1)?;
            }
            if self.errors.len() > first_new_error {
                self.prefix_error_paths(first_new_error, &key);
            }
            has_entry = self.lexer.read_separator(b'}')?;
        }
        if keys.has_duplicates_from(first_entry) {
            Err(JsonError::DuplicateKey)
        } else {
            Ok(())
        }
    }
}
