//! The inferred fields of a record or struct.

use std::collections::HashMap;

use super::{InferenceOptions, InferredType};
use crate::{Column, Result, SqlType, fold_name, limits};

/// Field names and inferred types, in order of first occurrence. Names that differ only in case are one field.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InferredFields {
    pub(super) entries: Vec<(String, InferredType)>,
    index_by_folded_name: HashMap<String, usize>,
}

impl InferredFields {
    /// Returns the index of the field `name`, which is inserted if it is new.
    pub fn get_or_insert_index(&mut self, name: &str) -> Result<usize> {
        let next_index = self.entries.len();
        let index = *self
            .index_by_folded_name
            .entry(fold_name(name))
            .or_insert(next_index);
        if index == next_index {
            self.entries
                .push((name.trim().to_owned(), InferredType::Null));
        }
        if index < limits::MAX_COLUMNS {
            Ok(index)
        } else {
            Err(limits::create_column_count_error())
        }
    }

    /// Like `get_or_insert_index`, but skips the hash lookup if the field is at `predicted_index`.
    pub fn resolve_index(&mut self, name: &str, predicted_index: usize) -> Result<usize> {
        if self
            .entries
            .get(predicted_index)
            .is_some_and(|(field_name, _)| field_name == name)
        {
            return Ok(predicted_index);
        }
        self.get_or_insert_index(name)
    }

    /// Returns the type of the field at `index`.
    pub fn get_type_mut(&mut self, index: usize) -> &mut InferredType {
        &mut self.entries[index].1
    }

    /// Returns the type of the field `name`, which is inserted if it is new.
    pub fn get_or_insert(&mut self, name: &str) -> Result<&mut InferredType> {
        let index = self.get_or_insert_index(name)?;
        Ok(self.get_type_mut(index))
    }

    /// Returns the type of the field `name`, if it exists.
    pub fn get(&self, name: &str) -> Option<&InferredType> {
        self.index_by_folded_name
            .get(&fold_name(name))
            .map(|&index| &self.entries[index].1)
    }

    /// Returns the field names, in order of first occurrence.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|(name, _)| name.as_str())
    }

    /// Merges each field of `other` into the field with the same name, or appends it.
    pub fn merge(&mut self, other: InferredFields) -> Result<()> {
        for (name, field_type) in other.entries {
            if let Err(error) = self.get_or_insert(&name)?.merge(field_type) {
                return Err(if error.column().is_some() {
                    error
                } else {
                    error.with_column(name)
                });
            }
        }
        Ok(())
    }

    /// Resets the types of the scalar fields that exist in `columns`, so that they cannot conflict in a merge.
    pub fn reset_known_types(&mut self, columns: &[Column]) {
        for column in columns {
            if let Some(&index) = self.index_by_folded_name.get(&fold_name(&column.name)) {
                reset_known_type(&mut self.entries[index].1, &column.ty);
            }
        }
    }

    /// Appends the fields that are missing from `columns`, at any depth. Existing types do not change.
    pub fn append_missing_columns(&self, columns: &mut Vec<Column>, options: &InferenceOptions) {
        let column_indices: HashMap<_, _> = columns
            .iter()
            .enumerate()
            .map(|(index, column)| (fold_name(&column.name), index))
            .collect();
        let existing_count = columns.len();
        for (name, field_type) in &self.entries {
            if let Some(&index) = column_indices.get(&fold_name(name)) {
                field_type.append_missing_fields(&mut columns[index].ty, options);
            } else if let Some((ty, type_source)) = field_type.to_column_type(options) {
                columns.push(Column {
                    type_source,
                    ..Column::new(name, ty)
                });
            }
        }
        if options.sort_fields {
            columns[existing_count..].sort_by(|left, right| left.name.cmp(&right.name));
        }
    }
}

fn reset_known_type(inferred_type: &mut InferredType, known_type: &SqlType) {
    match (inferred_type, known_type) {
        (InferredType::Struct(fields), SqlType::Struct(columns)) => {
            fields.reset_known_types(columns)
        }
        (InferredType::XmlElement(_), _) => {}
        (
            InferredType::Array(child),
            SqlType::Array {
                element: child_type,
                ..
            },
        )
        | (
            InferredType::Map(_, child),
            SqlType::Map {
                value: child_type, ..
            },
        ) => reset_known_type(child, child_type),
        (inferred_type, _) => *inferred_type = InferredType::Null,
    }
}
