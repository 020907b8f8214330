//! Assigns an id to each partition, and serializes its values and directory name.

use std::collections::BTreeMap;
use std::sync::Mutex;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::row::{RowConverter, SortField};
use foldhash::HashMap;
use percent_encoding::percent_encode_byte;
use silt_types::parallel::lock;
use silt_types::{Error, ErrorClass, Result, SqlType, render};

use crate::TableMetadata;
use crate::encode::Dictionary;

/// File systems allow 255 bytes in a name. Truncation is safe because readers take the value from the log.
const MAX_DIRECTORY_NAME_BYTES: usize = 200;
const NULL_DIRECTORY_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// The serialized value of each partition column.
type PartitionValues = Vec<Option<String>>;

/// The directory and `partitionValues` of one partition's data files.
#[derive(Default)]
pub struct PartitionKey {
    /// A relative path with a trailing slash, or the empty string.
    pub directory: String,
    pub values: BTreeMap<String, Option<String>>,
}

struct PartitionColumn {
    /// The index among all of the table's columns.
    index: usize,
    physical_name: String,
    ty: SqlType,
}

/// The partitions that the writers of one factory have encountered, with consecutive ids from 0.
pub struct PartitionRegistry {
    columns: Vec<PartitionColumn>,
    uses_partition_directories: bool,
    row_converter: RowConverter,
    entries: Mutex<RegistryEntries>,
}

#[derive(Default)]
struct RegistryEntries {
    ids_by_values: HashMap<PartitionValues, u32>,
    values_by_id: Vec<PartitionValues>,
}

/// One writer's cache of partition ids, which avoids serializing values and locking the registry.
#[derive(Default)]
pub struct PartitionIdCache {
    /// The partition columns in Arrow's row format.
    keys: Dictionary,
    /// The partition id of each entry of `keys`.
    partition_ids: Vec<u32>,
}

impl PartitionRegistry {
    /// Creates an empty registry, or returns `None` if the table is not partitioned.
    pub fn from_definition(definition: &TableMetadata) -> Result<Option<Self>> {
        let mut columns = Vec::new();
        for index in definition.list_partition_indices() {
            let ty = definition.columns[index].ty.clone();
            columns.push(PartitionColumn {
                index,
                physical_name: definition.get_physical_name(index),
                ty,
            });
        }
        if columns.is_empty() {
            return Ok(None);
        }
        let sort_fields = columns
            .iter()
            .map(|column| SortField::new(column.ty.to_arrow()))
            .collect();
        Ok(Some(Self {
            columns,
            uses_partition_directories: !definition.has_column_mapping(),
            row_converter: RowConverter::new(sort_fields).map_err(Error::internal)?,
            entries: Mutex::default(),
        }))
    }

    /// Returns the partition id of each row of `table_columns`, and registers new partitions.
    pub fn assign_ids(
        &self,
        table_columns: &[ArrayRef],
        cache: &mut PartitionIdCache,
    ) -> Result<Vec<u32>> {
        let arrays: Vec<_> = self
            .columns
            .iter()
            .map(|column| table_columns[column.index].clone())
            .collect();
        let rows = self
            .row_converter
            .convert_columns(&arrays)
            .map_err(Error::internal)?;
        let keys = rows.try_into_binary().map_err(Error::internal)?;
        // Each element is an index into the cache at first, and is then replaced by the partition id.
        let mut ids = Vec::new();
        cache
            .keys
            .intern_strings(keys.value_offsets(), keys.value_data(), &mut ids);
        for (row_index, id) in ids.iter_mut().enumerate() {
            if *id as usize == cache.partition_ids.len() {
                let columns = arrays.iter().zip(&self.columns);
                let values =
                    columns.map(|(array, column)| serialize_value(array, row_index, &column.ty));
                cache
                    .partition_ids
                    .push(self.register_partition(values.collect::<Result<_>>()?));
            }
            *id = cache.partition_ids[*id as usize];
        }
        Ok(ids)
    }

    fn register_partition(&self, values: PartitionValues) -> u32 {
        let RegistryEntries {
            ids_by_values,
            values_by_id,
        } = &mut *lock(&self.entries);
        *ids_by_values.entry(values).or_insert_with_key(|values| {
            values_by_id.push(values.clone());
            values_by_id.len() as u32 - 1
        })
    }

    /// Returns the directory and values of `partition_id`.
    pub fn get_key(&self, partition_id: u32) -> PartitionKey {
        let values = lock(&self.entries).values_by_id[partition_id as usize].clone();
        let mut key = PartitionKey::default();
        for (column, value) in self.columns.iter().zip(values) {
            if self.uses_partition_directories {
                key.directory += &format_directory_name(&column.physical_name, value.as_deref());
                key.directory.push('/');
            }
            key.values.insert(column.physical_name.clone(), value);
        }
        key
    }
}

/// Serializes a partition value as the Delta protocol specifies, in which the empty string means NULL.
fn serialize_value(array: &ArrayRef, row_index: usize, ty: &SqlType) -> Result<Option<String>> {
    let value = match ty {
        SqlType::Binary if array.is_valid(row_index) => {
            let value = String::from_utf8(array.as_binary::<i32>().value(row_index).to_vec());
            Some(value.map_err(|_| {
                Error::new(
                    ErrorClass::CastInvalidInput,
                    "a BINARY partition value must be UTF-8",
                )
            })?)
        }
        SqlType::Timestamp => render::format_value(array, row_index)
            .map(|timestamp| timestamp.replace(' ', "T") + "Z"),
        _ => render::format_value(array, row_index),
    };
    Ok(value.filter(|value| !value.is_empty()))
}

fn format_directory_name(column_name: &str, value: Option<&str>) -> String {
    let mut name = format!(
        "{}={}",
        escape_path_name(column_name),
        escape_path_name(value.unwrap_or(NULL_DIRECTORY_VALUE))
    );
    name.truncate(name.floor_char_boundary(MAX_DIRECTORY_NAME_BYTES));
    name
}

/// Percent-encodes the characters that Hive escapes in a directory name.
fn escape_path_name(name: &str) -> String {
    let mut escaped = String::new();
    for character in name.chars() {
        if character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character) {
            escaped.push_str(percent_encode_byte(character as u8));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directory_name_is_escaped_and_truncated_at_a_character_boundary() {
        assert_eq!(
            format_directory_name("a=b", Some("../é 5%\n")),
            "a%3Db=..%2Fé 5%25%0A"
        );
        assert_eq!(
            format_directory_name("day", None),
            "day=__HIVE_DEFAULT_PARTITION__"
        );
        assert_eq!(
            format_directory_name("ab", Some(&"é".repeat(200))),
            format!("ab={}", "é".repeat(98))
        );
    }
}
