//! Column mapping: the names and ids that columns have in data files.

use std::collections::HashSet;

use serde_json::{Map, Value};
use silt_types::{Column, SqlType};

/// The table property that selects the column mapping mode.
pub const MODE_PROPERTY: &str = "delta.columnMapping.mode";
/// The table property that stores the maximum assigned column id.
pub const MAX_ID_PROPERTY: &str = "delta.columnMapping.maxColumnId";
/// The key of a column's id in its field metadata.
pub const FIELD_ID_KEY: &str = "delta.columnMapping.id";
const PHYSICAL_NAME_KEY: &str = "delta.columnMapping.physicalName";
/// The metadata key of Iceberg's ids for list elements and map entries, followed by the key that older writers used.
pub const NESTED_ID_KEYS: [&str; 2] =
    ["delta.columnMapping.nested.ids", "parquet.field.nested.ids"];
const SPECIAL_CHARACTERS: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

/// Returns `true` if a field at any depth has a name that Delta allows only with column mapping.
pub fn has_special_names(columns: &[Column]) -> bool {
    let mut is_found = false;
    for column in columns {
        column.visit_fields(&mut |field| {
            is_found |= field.name.is_empty() || field.name.contains(SPECIAL_CHARACTERS)
        });
    }
    is_found
}

/// Returns `columns` with the names that they have in data files.
pub fn to_physical_columns(columns: &[Column], has_column_mapping: bool) -> Vec<Column> {
    let mut columns = columns.to_vec();
    for column in &mut columns {
        column.visit_fields_mut(&mut |field| match field
            .metadata
            .get(PHYSICAL_NAME_KEY)
            .and_then(Value::as_str)
        {
            Some(name) if has_column_mapping => field.name = name.to_owned(),
            _ => field.metadata.clear(),
        });
    }
    columns
}

/// Assigns an id above `max_id` and a physical name to each field that has none, and returns the new maximum id.
///
/// Existing files store `unmapped_columns` under their logical names, which therefore become their physical names.
pub fn assign_column_ids(
    columns: &mut [Column],
    max_id: i64,
    unmapped_columns: &[Column],
    assigns_nested_ids: bool,
) -> i64 {
    let mut stored_names = HashSet::new();
    for column in unmapped_columns {
        column.visit_fields(&mut |field| {
            stored_names.insert(field.name.clone());
        });
    }
    let mut assigner = IdAssigner {
        max_id,
        stored_names,
        assigns_nested_ids,
    };
    for column in columns {
        column.visit_fields_mut(&mut |field| assigner.assign_field_ids(field));
    }
    assigner.max_id
}

struct IdAssigner {
    max_id: i64,
    stored_names: HashSet<String>,
    assigns_nested_ids: bool,
}

impl IdAssigner {
    fn allocate_id(&mut self) -> Value {
        self.max_id += 1;
        self.max_id.into()
    }

    fn assign_field_ids(&mut self, field: &mut Column) {
        if field.metadata.contains_key(FIELD_ID_KEY) {
            return;
        }
        let physical_name = if self.stored_names.contains(&field.name) {
            field.name.clone()
        } else {
            format!("col-{}", uuid::Uuid::new_v4())
        };
        field
            .metadata
            .insert(FIELD_ID_KEY.into(), self.allocate_id());
        let mut nested_ids = Map::new();
        if self.assigns_nested_ids {
            self.assign_nested_ids(&physical_name, &field.ty, &mut nested_ids);
        }
        if !nested_ids.is_empty() {
            field
                .metadata
                .insert(NESTED_ID_KEYS[0].into(), nested_ids.into());
        }
        field
            .metadata
            .insert(PHYSICAL_NAME_KEY.into(), physical_name.into());
    }

    /// Adds an id to `ids` for each list element, map key and map value below `path`.
    fn assign_nested_ids(&mut self, path: &str, data_type: &SqlType, ids: &mut Map<String, Value>) {
        let child_names: &[&str] = match data_type {
            SqlType::Array { .. } => &["element"],
            SqlType::Map { .. } => &["key", "value"],
            _ => &[],
        };
        for (name, child_type) in child_names.iter().zip(data_type.children()) {
            let child_path = format!("{path}.{name}");
            ids.insert(child_path.clone(), self.allocate_id());
            self.assign_nested_ids(&child_path, child_type, ids);
        }
    }
}
