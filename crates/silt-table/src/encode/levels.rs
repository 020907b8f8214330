//! Shreds nested arrays into leaves, each with its definition and repetition levels.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;

use super::bits;

/// The definition and repetition levels of one array of a batch.
#[derive(Clone)]
pub struct Levels {
    /// The number of levels of each kind: one for each value, NULL and empty list.
    pub level_count: usize,
    /// The definition level at which a value of this array exists.
    max_definition_level: u16,
    max_repetition_level: u16,
    definition_levels: DefinitionLevels,
    /// Empty if `max_repetition_level` is 0.
    repetition_levels: Vec<u16>,
    /// The index in the array of each value that has `max_definition_level`.
    pub selection: Selection,
}

#[derive(Clone)]
enum DefinitionLevels {
    AllMax,
    /// A top-level column's levels are its validity bits.
    Validity(NullBuffer),
    Explicit(Vec<u16>),
}

/// Ascending indices into an array.
#[derive(Clone)]
pub enum Selection {
    Range(Range<usize>),
    Indices(Vec<u32>),
}

impl Selection {
    /// Returns the number of indices.
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Indices(indices) => indices.len(),
        }
    }

    #[inline(always)]
    fn get_index(&self, position: usize) -> usize {
        match self {
            Self::Range(range) => range.start + position,
            Self::Indices(indices) => indices[position] as usize,
        }
    }
}

/// Calls `visit_leaf` for each leaf of a top-level `column`, in schema order.
pub fn visit_leaves(column: &ArrayRef, visit_leaf: &mut dyn FnMut(&dyn Array, &Levels)) {
    let root_levels = Levels {
        level_count: column.len(),
        max_definition_level: 0,
        max_repetition_level: 0,
        definition_levels: DefinitionLevels::AllMax,
        repetition_levels: Vec::new(),
        selection: Selection::Range(0..column.len()),
    };
    visit_array(column, root_levels.enter_optional(column), visit_leaf);
}

fn visit_array(array: &dyn Array, levels: Levels, visit_leaf: &mut dyn FnMut(&dyn Array, &Levels)) {
    match array.data_type() {
        DataType::Null => {}
        data_type @ DataType::Struct(_) => {
            let has_required_fields = silt_types::variant::is_variant(data_type);
            for child in array.as_struct().columns() {
                let child_levels = if has_required_fields {
                    levels.clone()
                } else {
                    levels.clone().enter_optional(child)
                };
                visit_array(child, child_levels, visit_leaf);
            }
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            visit_array(
                list.values(),
                levels
                    .enter_repeated(list.offsets())
                    .enter_optional(list.values()),
                visit_leaf,
            );
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let entry_levels = levels.enter_repeated(map.offsets());
            visit_array(map.keys(), entry_levels.clone(), visit_leaf);
            visit_array(
                map.values(),
                entry_levels.enter_optional(map.values()),
                visit_leaf,
            );
        }
        _ => visit_leaf(array, &levels),
    }
}

impl Levels {
    fn take_definition_levels(&mut self) -> Vec<u16> {
        match std::mem::replace(&mut self.definition_levels, DefinitionLevels::AllMax) {
            DefinitionLevels::AllMax => vec![self.max_definition_level; self.level_count],
            DefinitionLevels::Validity(nulls) => nulls.iter().map(u16::from).collect(),
            DefinitionLevels::Explicit(levels) => levels,
        }
    }

    /// Returns the levels of `array`, an OPTIONAL child of the current node.
    fn enter_optional(mut self, array: &dyn Array) -> Self {
        let parent_level = self.max_definition_level;
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            None if matches!(self.definition_levels, DefinitionLevels::AllMax) => {}
            None => {
                let mut levels = self.take_definition_levels();
                for level in &mut levels {
                    *level += u16::from(*level == parent_level);
                }
                self.definition_levels = DefinitionLevels::Explicit(levels);
            }
            Some(nulls) if parent_level == 0 => {
                let mut indices = Vec::with_capacity(nulls.len() - nulls.null_count());
                indices.extend(nulls.inner().set_indices_u32());
                self.definition_levels = DefinitionLevels::Validity(nulls.clone());
                self.selection = Selection::Indices(indices);
            }
            Some(nulls) => {
                let mut levels = self.take_definition_levels();
                let mut indices = vec![0; self.selection.len()];
                let mut valid_count = 0;
                for (position, level) in levels
                    .iter_mut()
                    .filter(|level| **level == parent_level)
                    .enumerate()
                {
                    let index = self.selection.get_index(position);
                    let is_valid = nulls.is_valid(index);
                    *level += u16::from(is_valid);
                    indices[valid_count] = index as u32;
                    valid_count += usize::from(is_valid);
                }
                indices.truncate(valid_count);
                self.definition_levels = DefinitionLevels::Explicit(levels);
                self.selection = Selection::Indices(indices);
            }
        }
        Self {
            max_definition_level: parent_level + 1,
            ..self
        }
    }

    /// Returns the levels of the elements of the current node, a list or map with `offsets`.
    fn enter_repeated(mut self, offsets: &[i32]) -> Self {
        let parent_levels = self.take_definition_levels();
        let get_element_range = |position| {
            let index = self.selection.get_index(position);
            offsets[index] as usize..offsets[index + 1] as usize
        };
        let list_count = self.selection.len();
        let element_range = if list_count == 0 {
            0..0
        } else {
            get_element_range(0).start..get_element_range(list_count - 1).end
        };
        let max_definition_level = self.max_definition_level + 1;
        let max_repetition_level = self.max_repetition_level + 1;
        let max_level_count = parent_levels.len() + element_range.len();
        let mut definition_levels = vec![max_definition_level; max_level_count];
        let mut repetition_levels = vec![max_repetition_level; max_level_count];
        let mut level_count = 0;
        let mut list_position = 0;
        let mut element_count = 0;
        // Only the first level of each list differs from the initial values.
        for (parent_index, &level) in parent_levels.iter().enumerate() {
            let length = if level == self.max_definition_level {
                get_element_range(list_position).len()
            } else {
                0
            };
            list_position += usize::from(level == self.max_definition_level);
            definition_levels[level_count] = level + u16::from(length > 0);
            repetition_levels[level_count] = self
                .repetition_levels
                .get(parent_index)
                .copied()
                .unwrap_or(0);
            level_count += length.max(1);
            element_count += length;
        }
        definition_levels.truncate(level_count);
        repetition_levels.truncate(level_count);
        // A NULL list may still have elements, which leave gaps in the range.
        let selection = if element_count == element_range.len() {
            Selection::Range(element_range)
        } else {
            Selection::Indices(
                (0..list_count)
                    .flat_map(get_element_range)
                    .map(|index| index as u32)
                    .collect(),
            )
        };
        Self {
            level_count,
            max_definition_level,
            max_repetition_level,
            definition_levels: DefinitionLevels::Explicit(definition_levels),
            repetition_levels,
            selection,
        }
    }

    /// Appends the repetition and definition levels with which a version 1 data page starts.
    pub fn encode_levels(&self, output: &mut Vec<u8>) {
        if self.max_repetition_level > 0 {
            let width = bits::get_bit_width(self.max_repetition_level.into());
            write_length_prefixed(output, |output| {
                bits::encode_hybrid(&self.repetition_levels, width, output)
            });
        }
        let width = bits::get_bit_width(self.max_definition_level.into());
        write_length_prefixed(output, |output| match &self.definition_levels {
            DefinitionLevels::AllMax => bits::write_rle_run(
                self.max_definition_level.into(),
                self.level_count,
                width,
                output,
            ),
            DefinitionLevels::Validity(_) if self.selection.len() == 0 => {
                bits::write_rle_run(0, self.level_count, width, output)
            }
            DefinitionLevels::Validity(nulls) => {
                bits::write_packed_run_header(self.level_count, output);
                output.extend_from_slice(&nulls.inner().sliced()[..self.level_count.div_ceil(8)]);
            }
            DefinitionLevels::Explicit(levels) => bits::encode_hybrid(levels, width, output),
        });
    }
}

/// Appends the bytes that `write_content` appends, after their 4-byte length.
fn write_length_prefixed(output: &mut Vec<u8>, write_content: impl FnOnce(&mut Vec<u8>)) {
    let start = output.len() + 4;
    output.resize(start, 0);
    write_content(output);
    let length = (output.len() - start) as u32;
    output[start - 4..start].copy_from_slice(&length.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::ListArray;
    use arrow::datatypes::Int32Type;

    use super::*;

    #[test]
    fn levels_distinguish_null_lists_empty_lists_and_null_elements() {
        let lists = [
            Some(vec![Some(1), None]),
            None,
            Some(vec![]),
            Some(vec![Some(2)]),
        ];
        let column: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(lists));
        let mut leaf_levels = Vec::new();
        visit_leaves(&column, &mut |_, levels| leaf_levels.push(levels.clone()));
        let [levels] = &mut leaf_levels[..] else {
            panic!("expected 1 leaf")
        };
        assert_eq!(levels.take_definition_levels(), [3, 2, 0, 1, 3]);
        assert_eq!(levels.repetition_levels, [0, 1, 0, 0, 0]);
        assert!(matches!(&levels.selection, Selection::Indices(indices) if indices == &[0, 2]));
    }
}
