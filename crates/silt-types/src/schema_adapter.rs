//! Maps and casts typed arrays to a table's columns, field by field at any depth.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Fields};

use crate::builder::{ColumnBuilder, build_repeated_array, build_struct_array, map_keys};
use crate::text::{CastErrorKind, ParseOptions};
use crate::{
    Column, Error, ErrorClass, Result, SqlType, TypeSource, cast, find_column, fold_name, render,
    variant,
};

/// A value that cannot be stored in the table.
#[derive(Debug)]
pub struct ValueError {
    /// The field names, map keys and array indices from the top-level column to the value.
    pub path: Vec<String>,
    /// The value as a string, for error messages.
    pub value: String,
    /// The value as JSON, for the rescued data column.
    pub json: String,
    /// The cast that failed, or `None` if the table has no column at `path`.
    pub cast_failure: Option<CastFailure>,
}

/// A failed cast of a value to a column's type.
#[derive(Debug)]
pub struct CastFailure {
    /// The cause of the failure.
    pub kind: CastErrorKind,
    /// The column's type.
    pub target_type: SqlType,
    /// How `target_type` was chosen.
    pub type_source: TypeSource,
}

/// Returns, for each column, the index of its source field.
pub type FieldMapping<'a> = &'a dyn Fn(&Fields, &[Column]) -> Vec<Option<usize>>;

/// Converts arrays to the types of a table's columns without loss.
pub struct SchemaAdapter<'a> {
    /// The options for casts from strings.
    pub parse_options: &'a ParseOptions,
    /// Matches fields to columns, at each nesting level.
    pub field_mapping: FieldMapping<'a>,
    /// Whether each non-NULL value of a field without a column is reported as a [`ValueError`].
    pub report_unknown_fields: bool,
}

/// The [`FieldMapping`] that matches names, ignoring case and surrounding whitespace.
pub fn map_fields_by_name(fields: &Fields, columns: &[Column]) -> Vec<Option<usize>> {
    if fields.len() == columns.len()
        && fields
            .iter()
            .zip(columns)
            .all(|(field, column)| *field.name() == column.name)
    {
        return (0..fields.len()).map(Some).collect();
    }
    let field_indices: HashMap<_, _> = fields
        .iter()
        .enumerate()
        .map(|(index, field)| (fold_name(field.name()), index))
        .collect();
    columns
        .iter()
        .map(|column| field_indices.get(&fold_name(&column.name)).copied())
        .collect()
}

/// Returns the dotted path of the first of `fields`, at any depth, that is not in `columns`.
pub fn find_unknown_field(fields: &Fields, columns: &[Column]) -> Option<String> {
    for (field_index, field) in fields.iter().enumerate() {
        let has_same_index = columns
            .get(field_index)
            .is_some_and(|column| column.name == *field.name());
        let column_index = if has_same_index {
            Some(field_index)
        } else {
            find_column(columns, field.name())
        };
        let Some(column_index) = column_index else {
            return Some(field.name().clone());
        };
        if let Some(nested_path) =
            find_unknown_nested_field(field.data_type(), &columns[column_index].ty)
        {
            return Some(format!("{}.{nested_path}", field.name()));
        }
    }
    None
}

fn find_unknown_nested_field(source_type: &DataType, target_type: &SqlType) -> Option<String> {
    match (source_type, target_type) {
        (DataType::Struct(fields), SqlType::Struct(columns)) => find_unknown_field(fields, columns),
        (DataType::List(field), SqlType::Array { element, .. }) => {
            find_unknown_nested_field(field.data_type(), element)
        }
        (DataType::Map(entries, _), SqlType::Map { value, .. }) => match entries.data_type() {
            DataType::Struct(fields) => {
                find_unknown_nested_field(fields.last()?.data_type(), value)
            }
            _ => None,
        },
        _ => None,
    }
}

impl SchemaAdapter<'_> {
    /// Returns an array for each of `columns`, or `None` for a column without a source field.
    ///
    /// A value that cannot be cast becomes NULL, and is appended to `errors` with its row index.
    pub fn adapt_fields(
        &self,
        fields: &Fields,
        arrays: &[ArrayRef],
        columns: &[Column],
        errors: &mut Vec<(usize, ValueError)>,
    ) -> Result<Vec<Option<ArrayRef>>> {
        let field_indices = (self.field_mapping)(fields, columns);
        if self.report_unknown_fields {
            report_unmapped_values(fields, arrays, &field_indices, errors);
        }
        let mut adapted_arrays = Vec::with_capacity(columns.len());
        for (field_index, column) in field_indices.into_iter().zip(columns) {
            let Some(field_index) = field_index else {
                adapted_arrays.push(None);
                continue;
            };
            let first_new_error = errors.len();
            let result =
                self.adapt_array(&arrays[field_index], &column.ty, column.type_source, errors);
            ValueError::prefix_paths(
                errors[first_new_error..].iter_mut().map(|(_, error)| error),
                &column.name,
            );
            adapted_arrays.push(Some(
                result.map_err(|error| error.with_column(&column.name))?,
            ));
        }
        Ok(adapted_arrays)
    }

    fn adapt_array(
        &self,
        array: &ArrayRef,
        ty: &SqlType,
        type_source: TypeSource,
        errors: &mut Vec<(usize, ValueError)>,
    ) -> Result<ArrayRef> {
        let row_count = array.len();
        let nulls = array.nulls().cloned();
        match (array.data_type(), ty) {
            (DataType::Struct(fields), SqlType::Struct(columns))
                if !variant::is_variant(array.data_type()) =>
            {
                let mut child_errors = Vec::new();
                let adapted_arrays = self.adapt_fields(
                    fields,
                    array.as_struct().columns(),
                    columns,
                    &mut child_errors,
                )?;
                errors.extend(
                    child_errors
                        .into_iter()
                        .filter(|(row, _)| array.is_valid(*row)),
                );
                let children = adapted_arrays
                    .into_iter()
                    .zip(columns)
                    .map(|(child, column)| {
                        child.unwrap_or_else(|| new_null_array(&column.ty.to_arrow(), row_count))
                    });
                build_struct_array(&ty.to_arrow(), children.collect(), nulls, row_count)
            }
            (DataType::Struct(fields), SqlType::Variant)
                if fields.find("metadata").is_some() && fields.find("value").is_some() =>
            {
                if fields.len() > 2 {
                    return Err(Error::unsupported("reading a shredded VARIANT"));
                }
                let children = ["metadata", "value"]
                    .into_iter()
                    .filter_map(|name| array.as_struct().column_by_name(name).cloned());
                build_struct_array(&ty.to_arrow(), children.collect(), nulls, row_count)
            }
            (DataType::List(_), SqlType::Array { .. }) => {
                let list = array.as_list::<i32>();
                self.adapt_entries(
                    list.offsets(),
                    &[list.values()],
                    nulls,
                    ty,
                    type_source,
                    errors,
                )
            }
            (DataType::Map(..), SqlType::Map { .. }) => {
                let map = array.as_map();
                self.adapt_entries(
                    map.offsets(),
                    &[map.keys(), map.values()],
                    nulls,
                    ty,
                    type_source,
                    errors,
                )
            }
            _ => cast::cast_lossless(
                array,
                ty,
                type_source,
                self.parse_options,
                &mut |row, kind| {
                    let failure = CastFailure {
                        kind,
                        target_type: ty.clone(),
                        type_source,
                    };
                    if let Some(error) = ValueError::from_array(array, row, Some(failure)) {
                        errors.push((row, error));
                    }
                },
            ),
        }
    }

    /// Adapts an array, whose `children` are its elements, or a map, whose `children` are its keys and values.
    fn adapt_entries(
        &self,
        offsets: &OffsetBuffer<i32>,
        children: &[&ArrayRef],
        nulls: Option<NullBuffer>,
        ty: &SqlType,
        type_source: TypeSource,
        errors: &mut Vec<(usize, ValueError)>,
    ) -> Result<ArrayRef> {
        let mut entry_errors = Vec::new();
        let mut adapted_children = Vec::with_capacity(children.len());
        for (child, child_type) in children.iter().zip(ty.children()) {
            adapted_children.push(self.adapt_array(
                child,
                child_type,
                type_source,
                &mut entry_errors,
            )?);
        }
        let is_map = adapted_children.len() == 2;
        if is_map {
            let keys = &adapted_children[0];
            if keys.null_count() > 0 {
                let message =
                    format!("a map key is NULL or cannot be cast to the key type of {ty}");
                return Err(Error::new(ErrorClass::CastInvalidInput, message));
            }
            if keys.data_type() != children[0].data_type()
                && map_keys::has_duplicate_keys(keys, offsets)?
            {
                let message = format!("a map has duplicate keys after the cast to {ty}");
                return Err(Error::new(ErrorClass::CastInvalidInput, message));
            }
        }
        for (entry_index, mut error) in entry_errors {
            let next_row = offsets.partition_point(|&offset| offset as usize <= entry_index);
            // The children of a sliced array can have entries that belong to no row.
            if !(1..offsets.len()).contains(&next_row) {
                continue;
            }
            let row = next_row - 1;
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                let key = if is_map {
                    render::format_value(&adapted_children[0], entry_index)
                } else {
                    None
                };
                error.path.insert(
                    0,
                    key.unwrap_or_else(|| (entry_index - offsets[row] as usize).to_string()),
                );
                errors.push((row, error));
            }
        }
        build_repeated_array(&ty.to_arrow(), offsets.clone(), adapted_children, nulls)
    }
}

/// Appends an error for each non-NULL value of the `fields` that are not in `mapped_indices`.
fn report_unmapped_values(
    fields: &Fields,
    arrays: &[ArrayRef],
    mapped_indices: &[Option<usize>],
    errors: &mut Vec<(usize, ValueError)>,
) {
    let mut is_mapped = vec![false; fields.len()];
    for &index in mapped_indices.iter().flatten() {
        is_mapped[index] = true;
    }
    for index in (0..fields.len()).filter(|&index| !is_mapped[index]) {
        for row in 0..arrays[index].len() {
            if let Some(error) = ValueError::from_array(&arrays[index], row, None) {
                errors.push((
                    row,
                    ValueError {
                        path: vec![fields[index].name().clone()],
                        ..error
                    },
                ));
            }
        }
    }
}

impl CastFailure {
    /// Creates a failure of a cast to the type of `builder`.
    pub fn new(kind: CastErrorKind, builder: &ColumnBuilder) -> Self {
        Self {
            kind,
            target_type: builder.ty().clone(),
            type_source: builder.type_source(),
        }
    }
}

impl ValueError {
    /// Creates an error for the string `value` at `path`.
    pub fn from_string(
        path: Vec<String>,
        value: String,
        cast_failure: Option<CastFailure>,
    ) -> Self {
        Self {
            path,
            json: render::format_json_string(&value),
            value,
            cast_failure,
        }
    }

    /// Returns `None` if the value at `row` is NULL.
    fn from_array(array: &ArrayRef, row: usize, cast_failure: Option<CastFailure>) -> Option<Self> {
        Some(Self {
            path: Vec::new(),
            value: render::format_value(array, row)?,
            json: render::format_json(array, row),
            cast_failure,
        })
    }

    /// Inserts `segment` at the start of the path of each of `errors`.
    pub fn prefix_paths<'a>(errors: impl IntoIterator<Item = &'a mut Self>, segment: &str) {
        for error in errors {
            error.path.insert(0, segment.to_owned());
        }
    }

    /// Converts this to an [`Error`] whose column is the dotted path.
    pub fn to_error(&self) -> Error {
        let error = match &self.cast_failure {
            Some(CastFailure {
                kind, target_type, ..
            }) => {
                let class = if *kind == CastErrorKind::Overflow {
                    ErrorClass::CastOverflow
                } else {
                    ErrorClass::CastInvalidInput
                };
                Error::new(
                    class,
                    format!(
                        "cannot read {} as {target_type}",
                        render::format_excerpt(&self.value)
                    ),
                )
                .with_hint(kind.get_hint(&self.value, target_type))
            }
            None => Error::new(
                ErrorClass::SchemaMismatch,
                "the column is not in the table's schema",
            ),
        };
        error.with_column(self.path.join("."))
    }
}
