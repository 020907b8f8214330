//! The table properties that configure data files: codec, encodings and statistics columns.

use delta_kernel::expressions::ColumnName;
use silt_types::{Column, Error, ErrorClass, Result, SqlType, is_same_name};

use super::{ClusteringDomain, TableFeature, TableMetadata};
use crate::encode::{Codec, DataFileLayout, EncodingOptions};
use crate::mapping;

pub(crate) const CODEC_PROPERTY: &str = "delta.parquet.compression.codec";
pub(crate) const STATS_COLUMNS_PROPERTY: &str = "delta.dataSkippingStatsColumns";
const INDEXED_COUNT_PROPERTY: &str = "delta.dataSkippingNumIndexedCols";
const FORMAT_VERSION_PROPERTY: &str = "delta.parquet.format.version";
const DEFAULT_INDEXED_COUNT: usize = 32;

/// Selects the fields that have statistics in the log.
enum StatisticsFilter {
    /// The first fields in schema order, where a struct counts as its fields.
    FirstFields(usize),
    /// The fields at or below these logical paths.
    Paths(Vec<ColumnName>),
}

impl StatisticsFilter {
    fn is_selected(&self, field_index: usize, path: &[&str]) -> bool {
        match self {
            Self::FirstFields(count) => field_index < *count,
            Self::Paths(prefixes) => prefixes.iter().any(|prefix| {
                prefix.len() <= path.len()
                    && prefix
                        .iter()
                        .zip(path)
                        .all(|(left, right)| is_same_name(left, right))
            }),
        }
    }
}

/// Returns the path of each field that is not a struct, in schema order.
fn list_field_paths(columns: &[Column]) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    for column in columns {
        let SqlType::Struct(fields) = &column.ty else {
            paths.push(vec![column.name.as_str()]);
            continue;
        };
        for mut path in list_field_paths(fields) {
            path.insert(0, &column.name);
            paths.push(path);
        }
    }
    paths
}

impl TableMetadata {
    /// Returns the layout of the table's data files, with `extra_column` after the table's columns.
    pub(crate) fn create_layout(&self, extra_column: Option<Column>) -> Result<DataFileLayout> {
        let mut columns = self.select_stored_columns(&mapping::to_physical_columns(
            &self.columns,
            self.has_column_mapping(),
        ));
        columns.extend(extra_column);
        // Delta lets a writer fall back to its default for a codec that it lacks.
        let options = EncodingOptions {
            codec: self.get_property(CODEC_PROPERTY).and_then(Codec::parse),
            allows_format_version_2: self.get_property(FORMAT_VERSION_PROPERTY) != Some("1.0.0"),
            annotates_variants: self
                .protocol
                .supports_feature(TableFeature::VariantShredding),
        };
        DataFileLayout::new(columns, self.list_statistics_flags(), options)
    }

    fn select_stored_columns(&self, columns: &[Column]) -> Vec<Column> {
        self.list_stored_indices()
            .into_iter()
            .map(|index| columns[index].clone())
            .collect()
    }

    /// Returns, for each stored field that is not a struct, whether it has statistics in the log.
    fn list_statistics_flags(&self) -> Vec<bool> {
        let filter = self.get_statistics_filter();
        let columns = self.select_stored_columns(&self.columns);
        list_field_paths(&columns)
            .iter()
            .enumerate()
            .map(|(index, path)| filter.is_selected(index, path))
            .collect()
    }

    fn get_statistics_filter(&self) -> StatisticsFilter {
        if let Some(list) = self.get_property(STATS_COLUMNS_PROPERTY) {
            return StatisticsFilter::Paths(
                ColumnName::parse_column_name_list(list).unwrap_or_default(),
            );
        }
        StatisticsFilter::FirstFields(match self.get_property(INDEXED_COUNT_PROPERTY) {
            // -1 selects every field.
            Some(count) => count.parse().unwrap_or(usize::MAX),
            // Clustering columns need statistics wherever they are in the schema.
            None if self.protocol.supports_feature(TableFeature::Clustering) => usize::MAX,
            None => DEFAULT_INDEXED_COUNT,
        })
    }

    /// Renames the column `name` in `delta.dataSkippingStatsColumns`, or removes it if `new_name` is `None`.
    pub(crate) fn update_statistics_columns(&mut self, name: &str, new_name: Option<&str>) {
        let Some(list) = self.properties.remove(STATS_COLUMNS_PROPERTY) else {
            return;
        };
        let mut paths = Vec::new();
        for path in list.split(',').map(str::trim) {
            let (column_name, nested_path) = path.split_at(path.find('.').unwrap_or(path.len()));
            if !is_same_name(column_name.trim_matches('`'), name) {
                paths.push(path.to_owned());
            } else if let Some(new_name) = new_name {
                paths.push(format!("`{}`{nested_path}", new_name.replace('`', "``")));
            }
        }
        let list = paths.join(",");
        if !list.is_empty() {
            self.properties.insert(STATS_COLUMNS_PROPERTY.into(), list);
        }
    }

    /// Returns `true` if the properties that select the statistics columns differ from those of `other`.
    pub(crate) fn has_other_statistics_properties(&self, other: &Self) -> bool {
        [STATS_COLUMNS_PROPERTY, INDEXED_COUNT_PROPERTY]
            .iter()
            .any(|key| self.get_property(key) != other.get_property(key))
    }

    /// Rejects properties that leave a column of the `clustering` domain without statistics.
    pub(crate) fn validate_clustering_statistics(
        &self,
        clustering: &ClusteringDomain,
    ) -> Result<()> {
        let logical_columns = self.select_stored_columns(&self.columns);
        let physical_columns = self.select_stored_columns(&mapping::to_physical_columns(
            &self.columns,
            self.has_column_mapping(),
        ));
        let logical_paths = list_field_paths(&logical_columns);
        let flags = self.list_statistics_flags();
        for (index, path) in list_field_paths(&physical_columns).iter().enumerate() {
            if !flags[index]
                && clustering
                    .column_paths
                    .iter()
                    .any(|clustering_path| clustering_path == path)
            {
                return Err(Error::new(
                    ErrorClass::InvalidOption,
                    "a clustering column must have statistics",
                )
                .with_column(logical_paths[index].join("."))
                .with_hint(format!(
                    "include it in `{STATS_COLUMNS_PROPERTY}` or `{INDEXED_COUNT_PROPERTY}`"
                )));
            }
        }
        Ok(())
    }
}
