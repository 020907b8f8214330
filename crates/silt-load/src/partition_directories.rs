//! The columns that Hive partition directories (`key=value`) of the source provide.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use silt_types::infer::{InferredFields, InferredType};
use silt_types::text::{ParseOptions, Syntax};
use silt_types::{FileMeta, Result, is_same_name};

const NULL_PARTITION_VALUE: &str = "__HIVE_DEFAULT_PARTITION__";

/// Which partition directories become columns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum PartitionDiscovery {
    Disabled,
    All,
    Columns(Vec<String>),
}

impl PartitionDiscovery {
    /// Returns the key and value of each partition directory between `root_url` and `file`.
    pub fn parse_partition_values<'a>(
        &'a self,
        root_url: &str,
        file: &'a FileMeta,
    ) -> impl Iterator<Item = (String, Option<String>)> + use<'a> {
        let directory = file
            .get_relative_path(root_url)
            .rsplit_once('/')
            .map_or("", |(directory, _)| directory);
        directory
            .split('/')
            .filter_map(|segment| self.parse_segment(segment))
    }

    fn parse_segment(&self, segment: &str) -> Option<(String, Option<String>)> {
        let (key, value) = segment.split_once('=')?;
        let key = decode_percent(key);
        let is_selected = match self {
            Self::Disabled => false,
            Self::All => true,
            Self::Columns(names) => names.iter().any(|name| is_same_name(name, &key)),
        };
        if key.is_empty() || !is_selected {
            return None;
        }
        let value = decode_percent(value);
        let is_null = value.is_empty() || value == NULL_PARTITION_VALUE;
        Some((key, if is_null { None } else { Some(value) }))
    }

    /// Infers the partition columns from the paths of `files`.
    pub fn infer_fields<'a>(
        &self,
        root_url: &str,
        files: impl Iterator<Item = &'a FileMeta>,
    ) -> Result<InferredFields> {
        let mut fields = InferredFields::default();
        if let Self::Columns(names) = self {
            for name in names {
                fields.get_or_insert_index(name)?;
            }
        }
        let parse_options = ParseOptions::default();
        for file in files {
            for (key, value) in self.parse_partition_values(root_url, file) {
                let inferred_type =
                    match value.map(|value| parse_options.infer_type(&value, Syntax::String)) {
                        None => InferredType::Null,
                        // As in Spark, a partition value is never a boolean.
                        Some(InferredType::Boolean) => InferredType::String,
                        Some(inferred_type) => inferred_type,
                    };
                fields.get_or_insert(&key)?.merge(inferred_type)?;
            }
        }
        Ok(fields)
    }
}

/// Returns `encoded` unchanged if it does not decode to UTF-8.
fn decode_percent(encoded: &str) -> String {
    percent_decode_str(encoded)
        .decode_utf8()
        .map_or_else(|_| encoded.to_owned(), String::from)
}
