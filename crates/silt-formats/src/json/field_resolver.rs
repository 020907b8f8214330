//! Resolves a member's name to a field index, by predicting that names occur in the same order as before.

use foldhash::HashMap;
use silt_types::{Column, SqlType, fold_name};

use super::error::JsonResult;
use super::lexer::Lexer;

/// The maximum number of distinct keys that are cached for one struct.
const MAX_CACHED_KEYS: usize = 50_000;
/// The index for a name that matches no field.
pub const UNKNOWN_FIELD: u32 = u32::MAX;

/// The name lookup for the fields of one struct and, recursively, for its nested structs.
#[derive(Default)]
pub struct FieldResolver {
    /// An entry for each field, in schema order.
    pub fields: Vec<FieldEntry>,
    index_by_folded_name: HashMap<String, u32>,
    /// A cache of `index_by_folded_name` that avoids case folding.
    index_by_exact_key: HashMap<Box<[u8]>, u32>,
    /// The two fields that most recently came first in an object (entry 0) or followed field `i` (entry `i + 1`).
    predicted_successors: Vec<[u32; 2]>,
}

/// A field's name, and the bytes that most recently represented it.
pub struct FieldEntry {
    pub name: String,
    /// The resolver for the struct in this field's type, looking through arrays and map values.
    pub nested_resolver: FieldResolver,
    /// The most recent raw key of at most 32 bytes, including its quotes and colon, padded with zeros.
    raw_key: [u128; 2],
    raw_key_mask: [u128; 2],
    raw_key_length: usize,
}

impl FieldEntry {
    fn new(column: &Column) -> Self {
        Self {
            name: column.name.clone(),
            nested_resolver: FieldResolver::from_type(&column.ty),
            // Under an empty mask no input equals 1, so nothing matches until a key is recorded.
            raw_key: [1; 2],
            raw_key_mask: [0; 2],
            raw_key_length: 0,
        }
    }
}

impl FieldResolver {
    /// Creates a resolver for a struct whose fields are `columns`.
    pub fn from_columns(columns: &[Column]) -> Self {
        Self {
            fields: columns.iter().map(FieldEntry::new).collect(),
            index_by_folded_name: columns
                .iter()
                .zip(0..)
                .map(|(column, index)| (fold_name(&column.name), index))
                .collect(),
            index_by_exact_key: HashMap::default(),
            predicted_successors: vec![[UNKNOWN_FIELD; 2]; columns.len() + 1],
        }
    }

    fn from_type(ty: &SqlType) -> Self {
        match ty {
            SqlType::Struct(columns) => Self::from_columns(columns),
            SqlType::Array { element: child, .. } | SqlType::Map { value: child, .. } => {
                Self::from_type(child)
            }
            _ => Self::default(),
        }
    }

    /// Returns the index of the field `name`, or [`UNKNOWN_FIELD`].
    pub fn find_field(&self, name: &str) -> u32 {
        self.index_by_folded_name
            .get(&fold_name(name))
            .copied()
            .unwrap_or(UNKNOWN_FIELD)
    }

    /// Consumes a member's name and colon, and returns the index of its field or [`UNKNOWN_FIELD`].
    ///
    /// `prediction_slot` is the index of the object's previous field plus 1, or 0 for the first field.
    #[inline(always)]
    pub fn resolve_next_key(
        &mut self,
        lexer: &mut Lexer,
        prediction_slot: usize,
    ) -> JsonResult<u32> {
        lexer.peek_byte();
        let input: [u128; 2] =
            bytemuck::pod_read_unaligned(&lexer.padded_input[lexer.position..lexer.position + 32]);
        for predicted_index in self.predicted_successors[prediction_slot] {
            if let Some(field) = self.fields.get(predicted_index as usize)
                && (input[0] & field.raw_key_mask[0] == field.raw_key[0])
                    & (input[1] & field.raw_key_mask[1] == field.raw_key[1])
            {
                lexer.position += field.raw_key_length;
                return Ok(predicted_index);
            }
        }
        self.resolve_mispredicted_key(lexer, prediction_slot)
    }

    /// Resolves the key with a hash lookup, and updates the prediction.
    #[inline(never)]
    fn resolve_mispredicted_key(
        &mut self,
        lexer: &mut Lexer,
        prediction_slot: usize,
    ) -> JsonResult<u32> {
        let start = lexer.position;
        let start_line_offset = lexer.line_offset;
        let key = lexer.read_key()?;
        let index = match self.index_by_exact_key.get(lexer.get_bytes(key)) {
            Some(&index) => index,
            None => {
                let index = self.find_field(lexer.get_str(key));
                if self.index_by_exact_key.len() < MAX_CACHED_KEYS && key.length < 256 {
                    self.index_by_exact_key
                        .insert(lexer.get_bytes(key).into(), index);
                }
                index
            }
        };
        let raw_length = lexer.position - start;
        // The predicted path does not count lines, so a raw key must not contain a line break.
        if let Some(field) = self.fields.get_mut(index as usize)
            && raw_length <= 32
            && lexer.line_offset == start_line_offset
        {
            if field.raw_key_length != raw_length {
                field.raw_key_length = raw_length;
                let mask: [u8; 32] =
                    std::array::from_fn(|offset| if offset < raw_length { 0xff } else { 0 });
                field.raw_key_mask = bytemuck::cast(mask);
            }
            let input: [u128; 2] =
                bytemuck::pod_read_unaligned(&lexer.padded_input[start..start + 32]);
            field.raw_key = [
                input[0] & field.raw_key_mask[0],
                input[1] & field.raw_key_mask[1],
            ];
            self.predicted_successors[prediction_slot] =
                [index, self.predicted_successors[prediction_slot][0]];
        }
        Ok(index)
    }
}
