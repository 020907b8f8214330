//! The combinations of schema, properties and features that Delta's protocol forbids.

use silt_types::{Column, Error, ErrorClass, Result, SqlType, ddl, find_column, is_same_name};

use super::{ColumnGeneration, TableFeature, TableMetadata};

/// The columns that readers of the change data feed add.
const CHANGE_DATA_COLUMNS: [&str; 3] = ["_change_type", "_commit_version", "_commit_timestamp"];

impl TableMetadata {
    /// Rejects forbidden metadata. `previous` is the metadata that existing data files were written under.
    pub(super) fn validate_restrictions(&self, previous: Option<&Self>) -> Result<()> {
        for column in self.iter_changed_columns(previous) {
            self.validate_column(column)
                .map_err(|error| error.with_column(&column.name))?;
        }
        if self.is_feature_enabled(TableFeature::ChangeDataFeed)
            && let Some(column) = self
                .columns
                .iter()
                .find(|column| is_change_data_column(column))
        {
            return Err(Error::unsupported(
                "a column of this name in a table with a change data feed",
            )
            .with_column(&column.name)
            .with_hint("rename it, in a SELECT if it comes from files"));
        }
        if self.protocol.supports_feature(TableFeature::Clustering)
            && !self.partition_columns.is_empty()
        {
            return Err(Error::unsupported(
                "partitioning a table that is, or was, clustered",
            ));
        }
        if self.is_iceberg_compatible() {
            self.validate_iceberg_compatibility(previous)
        } else {
            Ok(())
        }
    }

    fn validate_column(&self, column: &Column) -> Result<()> {
        if column.ty.contains(&has_only_void_values) {
            return Err(Error::unsupported(
                "an array, map or struct of nothing but untyped NULLs",
            ));
        }
        let generates_values = match self.get_column_generation(column) {
            Some(ColumnGeneration::Default(sql)) => !sql.trim().eq_ignore_ascii_case("NULL"),
            generation => generation.is_some(),
        };
        if generates_values && column.ty == SqlType::Variant {
            return Err(Error::unsupported(
                "a default or a generated value for a VARIANT",
            ));
        }
        if ColumnGeneration::list_declared_features(column).len() > 1 {
            return Err(Error::unsupported(
                "a default for a generated or identity column",
            ));
        }
        Ok(())
    }

    fn validate_iceberg_compatibility(&self, previous: Option<&Self>) -> Result<()> {
        let is_version_1 = self.is_feature_enabled(TableFeature::IcebergCompatV1);
        if let Some(previous) = previous
            && !previous.columns.is_empty()
            && (!previous.is_iceberg_compatible()
                || previous.is_feature_enabled(TableFeature::IcebergCompatV1) != is_version_1)
        {
            return Err(Error::unsupported(
                "enabling Iceberg compatibility for an existing table",
            ));
        }
        if is_version_1 && self.is_feature_enabled(TableFeature::IcebergCompatV2) {
            return Err(Error::unsupported(
                "both versions of Iceberg compatibility at once",
            ));
        }
        if self.is_feature_enabled(TableFeature::DeletionVectors) {
            return Err(Error::unsupported(
                "Iceberg compatibility with deletion vectors",
            ));
        }
        if self.contains_type(|data_type| matches!(data_type, SqlType::Variant | SqlType::Void)) {
            return Err(Error::unsupported("Iceberg compatibility with a VARIANT"));
        }
        if is_version_1
            && self.contains_type(|data_type| {
                matches!(data_type, SqlType::Array { .. } | SqlType::Map { .. })
            })
        {
            return Err(Error::unsupported(
                "version 1 of Iceberg compatibility with an array or a map",
            ));
        }
        Ok(())
    }

    fn contains_type(&self, predicate: fn(&SqlType) -> bool) -> bool {
        self.columns
            .iter()
            .any(|column| column.ty.contains(&predicate))
    }

    /// Rejects replacing the table `current` with this one if Iceberg cannot represent the change.
    pub(crate) fn validate_replacement(&self, current: &Self) -> Result<()> {
        let changes_partitioning = !current.partition_columns.is_empty()
            && !self.partition_columns.is_empty()
            && self.partition_columns != current.partition_columns;
        if changes_partitioning && self.is_iceberg_compatible() {
            return Err(Error::unsupported(
                "replacing an Iceberg-compatible table with other partitions",
            ));
        }
        Ok(())
    }

    /// Validates the partition columns, and gives each name the case that it has in the schema.
    pub(super) fn normalize_partition_columns(&mut self) -> Result<()> {
        for name in &mut self.partition_columns {
            let Some(index) = find_column(&self.columns, name) else {
                let message = format!("the partition column `{name}` is not in the table");
                return Err(Error::new(ErrorClass::UnresolvedColumn, message));
            };
            let column = &self.columns[index];
            if column.ty.is_nested() || column.ty == SqlType::Variant {
                return Err(Error::unsupported(format!("partitioning by {}", column.ty))
                    .with_column(&column.name));
            }
            name.clone_from(&column.name);
        }
        ddl::check_names(self.partition_columns.iter().map(String::as_str))?;
        if !self.columns.is_empty() && self.partition_columns.len() == self.columns.len() {
            return Err(Error::unsupported("partitioning by every column"));
        }
        Ok(())
    }
}

fn is_change_data_column(column: &Column) -> bool {
    CHANGE_DATA_COLUMNS
        .iter()
        .any(|name| is_same_name(name, &column.name))
}

fn has_only_void_values(data_type: &SqlType) -> bool {
    match data_type {
        SqlType::Struct(fields) => {
            !fields.is_empty() && fields.iter().all(|field| field.ty == SqlType::Void)
        }
        _ => data_type.children().contains(&&SqlType::Void),
    }
}
