//! Completes changed metadata: its protocol, its column mapping, and the values that must never decrease.

use silt_types::{Column, Error, Result, SqlType, ddl};
use uuid::Uuid;

use super::protocol::create_unsupported_feature_error;
use super::{
    CONSTRAINT_PROPERTY_PREFIX, ColumnGeneration, FEATURE_ENABLEMENT_PROPERTIES, TableFeature,
    TableMetadata,
};
use crate::mapping;

const FEATURE_PROPERTY_PREFIX: &str = "delta.feature.";

impl TableMetadata {
    /// Validates changed metadata, assigns column ids if it needs them, and upgrades the protocol as it requires.
    ///
    /// `previous` is the metadata that the table's existing data files were written under.
    pub fn validate_and_upgrade_protocol(&mut self, previous: Option<&Self>) -> Result<()> {
        ddl::check_columns(&self.columns)?;
        self.normalize_partition_columns()?;
        for feature in self.list_required_features(previous)? {
            self.protocol.add_feature(feature)?;
        }
        // These properties are requests to change the protocol, and are not stored.
        self.properties.retain(|key, _| {
            !key.starts_with(FEATURE_PROPERTY_PREFIX)
                && !matches!(
                    key.as_str(),
                    "delta.minReaderVersion" | "delta.minWriterVersion"
                )
        });
        if self.protocol.supports_feature(TableFeature::RowTracking)
            || self.protocol.supports_feature(TableFeature::Clustering)
        {
            self.protocol.add_feature(TableFeature::DomainMetadata)?;
        }
        self.validate_restrictions(previous)?;
        self.initialize_row_tracking(previous)?;
        self.update_column_mapping(previous)
    }

    fn list_required_features(&self, previous: Option<&Self>) -> Result<Vec<TableFeature>> {
        if self.is_newly_set("delta.enableIcebergCompatV3", "true", previous) {
            return Err(create_unsupported_feature_error("icebergCompatV3"));
        }
        let mut features = Vec::new();
        for (key, value, feature) in FEATURE_ENABLEMENT_PROPERTIES {
            if self.is_newly_set(key, value, previous) {
                features.push(*feature);
            }
        }
        for name in self
            .properties
            .keys()
            .filter_map(|key| key.strip_prefix(FEATURE_PROPERTY_PREFIX))
        {
            features.push(TableFeature::parse(name)?);
        }
        if self
            .properties
            .keys()
            .any(|key| key.starts_with(CONSTRAINT_PROPERTY_PREFIX))
        {
            features.push(TableFeature::CheckConstraints);
        }
        features.extend(
            self.iter_changed_columns(previous)
                .flat_map(list_column_features),
        );
        Ok(features)
    }

    fn is_newly_set(&self, key: &str, value: &str, previous: Option<&Self>) -> bool {
        self.has_property_value(key, value)
            && previous.is_none_or(|previous| previous.get_property(key) != self.get_property(key))
    }

    /// Returns the columns that are absent from `previous` or differ there.
    pub(super) fn iter_changed_columns(
        &self,
        previous: Option<&Self>,
    ) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(move |column| {
            previous.is_none_or(|previous| !previous.columns.contains(column))
        })
    }

    fn initialize_row_tracking(&mut self, previous: Option<&Self>) -> Result<()> {
        let was_enabled =
            previous.is_some_and(|previous| previous.is_feature_enabled(TableFeature::RowTracking));
        if was_enabled || !self.is_feature_enabled(TableFeature::RowTracking) {
            return Ok(());
        }
        if previous.is_some_and(|previous| !previous.columns.is_empty()) {
            return Err(Error::unsupported(
                "enabling row tracking for an existing table",
            ));
        }
        for (key, prefix) in [
            (
                "delta.rowTracking.materializedRowIdColumnName",
                "_row-id-col",
            ),
            (
                "delta.rowTracking.materializedRowCommitVersionColumnName",
                "_row-commit-version-col",
            ),
        ] {
            self.properties
                .entry(key.into())
                .or_insert_with(|| format!("{prefix}-{}", Uuid::new_v4()));
        }
        Ok(())
    }

    fn update_column_mapping(&mut self, previous: Option<&Self>) -> Result<()> {
        let (changes_mode, unmapped_columns) = match previous {
            Some(previous) if previous.has_column_mapping() => (
                previous.get_mapping_mode() != self.get_mapping_mode(),
                &[][..],
            ),
            Some(previous) => (false, &previous.columns[..]),
            None => (false, &[][..]),
        };
        if changes_mode || (!unmapped_columns.is_empty() && self.get_mapping_mode() == Some("id")) {
            return Err(Error::unsupported(
                "changing the column mapping mode, other than from `none` to `name`",
            ));
        }
        let is_iceberg_compatible = self.is_iceberg_compatible();
        if self.get_mapping_mode().is_none() {
            // A table that another engine created with special names and without mapping stays unmapped.
            let adds_special_names = mapping::has_special_names(&self.columns)
                && !mapping::has_special_names(unmapped_columns);
            if !adds_special_names && !is_iceberg_compatible {
                return Ok(());
            }
            self.properties
                .insert(mapping::MODE_PROPERTY.into(), "name".into());
        }
        self.protocol.add_feature(TableFeature::ColumnMapping)?;
        let max_id = self
            .get_property(mapping::MAX_ID_PROPERTY)
            .and_then(|id| id.parse().ok())
            .unwrap_or(0);
        let max_id = mapping::assign_column_ids(
            &mut self.columns,
            max_id,
            unmapped_columns,
            is_iceberg_compatible,
        );
        self.properties
            .insert(mapping::MAX_ID_PROPERTY.into(), max_id.to_string());
        Ok(())
    }

    /// Enables column mapping, so that columns can be renamed or dropped without rewriting files.
    pub(crate) fn enable_column_mapping(&mut self) -> Result<()> {
        let previous = self.clone();
        if !self.has_column_mapping() {
            self.properties
                .insert(mapping::MODE_PROPERTY.into(), "name".into());
        }
        self.validate_and_upgrade_protocol(Some(&previous))
    }

    /// Copies from `current`, which this metadata replaces, everything that must not be reverted: the table id, the
    /// protocol, in-commit timestamps, and the highest assigned column id and identity values.
    pub(crate) fn preserve_high_water_marks(&mut self, current: &Self) {
        self.id.clone_from(&current.id);
        self.protocol.clone_from(&current.protocol);
        for (key, value) in &current.properties {
            if key == mapping::MAX_ID_PROPERTY
                || key == "delta.enableInCommitTimestamps"
                || key.starts_with("delta.inCommitTimestampEnablement")
            {
                self.properties.insert(key.clone(), value.clone());
            }
        }
        self.copy_identity_high_water_marks(current);
    }
}

fn list_column_features(column: &Column) -> Vec<TableFeature> {
    let mut features = ColumnGeneration::list_declared_features(column);
    let mut has_not_null_field = false;
    column.visit_fields(&mut |field| has_not_null_field |= !field.nullable);
    if has_not_null_field {
        features.push(TableFeature::Invariants);
    }
    if column
        .ty
        .contains(&|data_type| *data_type == SqlType::TimestampNtz)
    {
        features.push(TableFeature::TimestampNtz);
    }
    if column
        .ty
        .contains(&|data_type| *data_type == SqlType::Variant)
    {
        features.push(TableFeature::VariantType);
    }
    features
}
