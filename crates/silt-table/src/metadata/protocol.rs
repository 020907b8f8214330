//! Delta's protocol versions, and the table features that silt can write.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use silt_types::{Error, ErrorClass, Result};

/// The reader version from which a protocol lists its reader features by name.
const FEATURE_READER_VERSION: u8 = 3;
/// The writer version from which a protocol lists its writer features by name.
const FEATURE_WRITER_VERSION: u8 = 7;

macro_rules! define_table_features {
    ($($variant:ident = ($name:literal, $reader_version:literal, $writer_version:literal),)*) => {
        /// A Delta table feature that silt can write.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum TableFeature {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl TableFeature {
            const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Returns the name that a `protocol` action lists.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn min_reader_version(self) -> u8 {
                match self { $(Self::$variant => $reader_version,)* }
            }

            fn min_writer_version(self) -> u8 {
                match self { $(Self::$variant => $writer_version,)* }
            }
        }
    };
}

define_table_features! {
    AppendOnly = ("appendOnly", 1, 2),
    Invariants = ("invariants", 1, 2),
    CheckConstraints = ("checkConstraints", 1, 3),
    ChangeDataFeed = ("changeDataFeed", 1, 4),
    GeneratedColumns = ("generatedColumns", 1, 4),
    ColumnMapping = ("columnMapping", 2, 5),
    IdentityColumns = ("identityColumns", 1, 6),
    AllowColumnDefaults = ("allowColumnDefaults", 1, 7),
    CheckpointProtection = ("checkpointProtection", 1, 7),
    Clustering = ("clustering", 1, 7),
    DomainMetadata = ("domainMetadata", 1, 7),
    IcebergCompatV1 = ("icebergCompatV1", 1, 7),
    IcebergCompatV2 = ("icebergCompatV2", 1, 7),
    InCommitTimestamp = ("inCommitTimestamp", 1, 7),
    MaterializePartitionColumns = ("materializePartitionColumns", 1, 7),
    RowTracking = ("rowTracking", 1, 7),
    DeletionVectors = ("deletionVectors", 3, 7),
    TimestampNtz = ("timestampNtz", 3, 7),
    TypeWidening = ("typeWidening", 3, 7),
    V2Checkpoint = ("v2Checkpoint", 3, 7),
    VacuumProtocolCheck = ("vacuumProtocolCheck", 3, 7),
    VariantShredding = ("variantShredding", 3, 7),
    VariantType = ("variantType", 3, 7),
}

impl TableFeature {
    /// Parses a feature name, ignoring case and a `-preview` suffix. Fails if silt cannot write the feature.
    pub(crate) fn parse(name: &str) -> Result<Self> {
        let stable_name = strip_preview_suffix(name);
        let feature = Self::ALL
            .iter()
            .find(|feature| feature.name().eq_ignore_ascii_case(stable_name));
        feature
            .copied()
            .ok_or_else(|| create_unsupported_feature_error(name))
    }
}

fn strip_preview_suffix(name: &str) -> &str {
    name.strip_suffix("-preview").unwrap_or(name)
}

pub(super) fn create_unsupported_feature_error(name: &str) -> Error {
    Error::new(
        ErrorClass::UnsupportedTable,
        format!("silt cannot write a table with the Delta feature `{name}`"),
    )
    .with_hint("load into another table, or drop the feature with the engine that added it")
}

/// Delta's `protocol` action. Features are kept as names, because a table may list some that silt only reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: u8,
    pub min_writer_version: u8,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Default for Protocol {
    fn default() -> Self {
        Self {
            min_reader_version: 1,
            min_writer_version: 2,
            reader_features: None,
            writer_features: None,
        }
    }
}

impl Protocol {
    /// Returns the names of the writer features, whether they are listed or implied by the versions.
    pub fn list_feature_names(&self) -> BTreeSet<String> {
        if let Some(names) = &self.writer_features {
            return names.clone();
        }
        let implied = TableFeature::ALL
            .iter()
            .filter(|feature| self.implies_feature(**feature));
        implied.map(|feature| feature.name().to_owned()).collect()
    }

    fn implies_feature(&self, feature: TableFeature) -> bool {
        feature.min_reader_version() <= self.min_reader_version
            && feature.min_writer_version() <= self.min_writer_version
            && feature.min_writer_version() < FEATURE_WRITER_VERSION
    }

    /// Returns `true` if the protocol lists or implies `feature`.
    pub fn supports_feature(&self, feature: TableFeature) -> bool {
        match &self.writer_features {
            Some(names) => names
                .iter()
                .any(|name| strip_preview_suffix(name) == feature.name()),
            None => self.implies_feature(feature),
        }
    }

    /// Fails if the protocol requires a writer version or a feature that silt does not implement.
    pub fn validate_writable(&self) -> Result<()> {
        if self.min_writer_version > FEATURE_WRITER_VERSION {
            return Err(create_unsupported_feature_error(&format!(
                "writer version {}",
                self.min_writer_version
            )));
        }
        for name in self.list_feature_names() {
            TableFeature::parse(&name)?;
        }
        Ok(())
    }

    /// Upgrades to the lowest protocol that also supports `feature`.
    pub fn add_feature(&mut self, feature: TableFeature) -> Result<()> {
        if self.supports_feature(feature) {
            return Ok(());
        }
        // Unshredded values may be added to a table that has this feature, but silt cannot read shredded ones.
        if feature == TableFeature::VariantShredding {
            return Err(Error::new(
                ErrorClass::UnsupportedTable,
                "silt cannot enable the Delta feature `variantShredding`",
            ));
        }
        let mut names = self.list_feature_names();
        names.insert(feature.name().to_owned());
        self.min_reader_version = self.min_reader_version.max(feature.min_reader_version());
        self.min_writer_version = self.min_writer_version.max(feature.min_writer_version());
        self.reader_features = (self.min_reader_version == FEATURE_READER_VERSION).then(|| {
            names
                .iter()
                .filter(|name| is_reader_feature(name))
                .cloned()
                .collect()
        });
        self.writer_features = (self.min_writer_version == FEATURE_WRITER_VERSION).then_some(names);
        Ok(())
    }
}

fn is_reader_feature(name: &str) -> bool {
    TableFeature::parse(name).is_ok_and(|feature| feature.min_reader_version() > 1)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn upgrade_protocol(features: &[TableFeature]) -> Value {
        let mut protocol = Protocol::default();
        for &feature in features {
            protocol.add_feature(feature).unwrap();
            assert!(protocol.supports_feature(feature));
        }
        json!(protocol)
    }

    #[test]
    fn legacy_feature_raises_only_the_versions() {
        assert_eq!(
            upgrade_protocol(&[TableFeature::ColumnMapping]),
            json!({"minReaderVersion": 2, "minWriterVersion": 5})
        );
    }

    #[test]
    fn named_feature_lists_the_features_that_were_implied() {
        let expected = json!({
            "minReaderVersion": 3,
            "minWriterVersion": 7,
            "readerFeatures": ["timestampNtz"],
            "writerFeatures": ["appendOnly", "checkConstraints", "invariants", "timestampNtz"],
        });
        assert_eq!(
            upgrade_protocol(&[TableFeature::CheckConstraints, TableFeature::TimestampNtz]),
            expected
        );
    }

    #[test]
    fn preview_feature_is_writable_and_unknown_feature_is_not() {
        let mut protocol = Protocol {
            min_writer_version: 7,
            writer_features: Some(["typeWidening-preview".into()].into()),
            ..Protocol::default()
        };
        assert!(protocol.supports_feature(TableFeature::TypeWidening));
        assert!(protocol.validate_writable().is_ok());
        protocol.writer_features = Some(["futureFeature".into()].into());
        assert_eq!(
            protocol.validate_writable().unwrap_err().class(),
            ErrorClass::UnsupportedTable
        );
    }

    #[test]
    fn every_feature_name_is_known_to_the_kernel() {
        use delta_kernel::table_features::TableFeature as KernelFeature;
        // The kernel does not implement `checkpointProtection`.
        for feature in TableFeature::ALL
            .iter()
            .filter(|feature| **feature != TableFeature::CheckpointProtection)
        {
            let parsed: KernelFeature = serde_json::from_value(feature.name().into()).unwrap();
            assert!(!matches!(parsed, KernelFeature::Unknown(_)), "{feature:?}");
        }
    }
}
