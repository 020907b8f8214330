//! Applies `schemaHints` to inferred columns.

use silt_types::{Column, Error, ErrorClass, Result, SqlType, TypeSource, find_column};

/// Sets the type of the field at `path` to `hinted_type`, unless `existing_columns` already has that field.
pub(super) fn apply_schema_hint(
    columns: &mut Vec<Column>,
    existing_columns: &[Column],
    path: &[String],
    hinted_type: &SqlType,
) -> Result<()> {
    let Some((name, mut remaining_path)) = path.split_first() else {
        return Ok(());
    };
    let column_index = find_column(columns, name).unwrap_or_else(|| {
        columns.push(Column::new(name, SqlType::Void));
        columns.len() - 1
    });
    let column = &mut columns[column_index];
    let mut data_type = &mut column.ty;
    let mut existing_type =
        find_column(existing_columns, name).map(|index| &existing_columns[index].ty);
    while let Some((segment, rest)) = remaining_path.split_first() {
        if existing_type.is_none() && !data_type.is_nested() {
            *data_type = if segment == "element" {
                SqlType::array(SqlType::Void)
            } else {
                SqlType::Struct(Vec::new())
            };
            column.type_source = TypeSource::Declared;
        }
        let (child_type, child_index) = match (data_type, segment.as_str()) {
            (SqlType::Struct(fields), _) => {
                let existing_fields = if let Some(SqlType::Struct(fields)) = existing_type {
                    &fields[..]
                } else {
                    &[]
                };
                return apply_schema_hint(fields, existing_fields, remaining_path, hinted_type);
            }
            (SqlType::Array { element, .. }, "element") => (&mut **element, 0),
            (SqlType::Map { key, .. }, "key") => (&mut **key, 0),
            (SqlType::Map { value, .. }, "value") => (&mut **value, 1),
            (parent_type, _) => {
                let message = format!(
                    "`schemaHints` names the field `{segment}`, which {parent_type} does not have"
                );
                return Err(Error::new(ErrorClass::InvalidOption, message).with_column(name));
            }
        };
        data_type = child_type;
        existing_type =
            existing_type.and_then(|parent_type| parent_type.children().get(child_index).copied());
        remaining_path = rest;
    }
    if existing_type.is_none() {
        *data_type = hinted_type.clone();
        column.type_source = TypeSource::Declared;
    }
    Ok(())
}
