//! The table properties that users may set, and how their values are stored.

use delta_kernel::expressions::ColumnName;
use silt_types::{Error, ErrorClass, Result};

use super::data_files::{CODEC_PROPERTY, STATS_COLUMNS_PROPERTY};
use super::{CONSTRAINT_PROPERTY_PREFIX, TableMetadata};
use crate::encode::Codec;
use crate::mapping;

const MANIFEST_PROPERTY: &str = "delta.compatibility.symlinkFormatManifest.enabled";

/// Delta's properties, without the `delta.` prefix. A name that ends in a dot is a prefix of several properties.
const DELTA_PROPERTIES: &str = "appendOnly autoOptimize autoOptimize. checkpoint. checkpointInterval checkpointPolicy \
    checkpointRetentionDuration columnMapping.mode compatibility. dataSkippingNumIndexedCols dataSkippingStatsColumns \
    dataSkippingStringPrefixLength deletedFileRetentionDuration enableChangeDataFeed enableDeletionVectors \
    enableExpiredLogCleanup enableIcebergCompatV1 enableIcebergCompatV2 enableIcebergCompatV3 enableInCommitTimestamps \
    enableInCommitTimestamps-preview enableRowTracking enableTypeWidening enableVariantShredding feature. \
    isolationLevel logRetentionDuration minReaderVersion minWriterVersion parquet. randomizeFilePrefixes \
    randomPrefixLength setTransactionRetentionDuration targetFileSize tuneFileSizesForRewrites universalFormat.";

/// The prefixes of the properties that silt manages itself.
const RESERVED_PREFIXES: [&str; 5] = [
    "silt.",
    CONSTRAINT_PROPERTY_PREFIX,
    mapping::MAX_ID_PROPERTY,
    "delta.inCommitTimestampEnablement",
    "delta.rowTracking.materialized",
];

/// Each unit of an interval with its length in milliseconds, longest first.
const INTERVAL_UNITS: [(&str, u128); 5] = [
    ("week", 604_800_000),
    ("day", 86_400_000),
    ("hour", 3_600_000),
    ("minute", 60_000),
    ("second", 1000),
];

/// Fails if users may not set or unset the property `key`.
pub(crate) fn validate_user_key(key: &str) -> Result<()> {
    if RESERVED_PREFIXES
        .iter()
        .any(|prefix| key.starts_with(prefix))
    {
        let message =
            format!("the property `{key}` is managed by silt, and cannot be set or unset");
        return Err(Error::new(ErrorClass::InvalidOption, message));
    }
    Ok(())
}

/// Fails if Delta has no property `delta.<name>`.
fn validate_delta_name(name: &str) -> Result<()> {
    let known_names = DELTA_PROPERTIES.split_whitespace();
    if known_names
        .clone()
        .any(|known| name == known || (known.ends_with('.') && name.starts_with(known)))
    {
        return Ok(());
    }
    let error = Error::new(
        ErrorClass::InvalidOption,
        format!("Delta has no property `delta.{name}`"),
    );
    Err(match silt_types::find_nearest_name(name, known_names) {
        Some(suggestion) => error.with_hint(format!("did you mean `delta.{suggestion}`?")),
        None => error,
    })
}

/// Returns `value` in the form that other engines read. Fails if they would ignore it.
fn normalize_value(key: &str, value: &str) -> Result<String> {
    let Some(name) = key.strip_prefix("delta.") else {
        return Ok(value.to_owned());
    };
    validate_delta_name(name)?;
    let (normalized, expected) = match name {
        "checkpointInterval" => (
            value
                .parse::<u32>()
                .is_ok_and(|count| count > 0)
                .then(|| value.to_owned()),
            "a positive number",
        ),
        "checkpointPolicy" => (parse_keyword(value, &["classic", "v2"]), "classic or v2"),
        "columnMapping.mode" => (
            parse_keyword(value, &["none", "name", "id"]),
            "none, name or id",
        ),
        "parquet.format.version" => {
            let is_valid = value == "1.0.0" || value.starts_with("2.");
            (
                is_valid.then(|| value.to_owned()),
                "1.0.0 or a 2.x.x version",
            )
        }
        _ if key == CODEC_PROPERTY => (
            Codec::parse(value).map(|_| value.to_lowercase()),
            "uncompressed, none, snappy, gzip, zstd or lz4_raw",
        ),
        _ if key == STATS_COLUMNS_PROPERTY => (
            ColumnName::parse_column_name_list(value)
                .is_ok()
                .then(|| value.to_owned()),
            "a list of column names",
        ),
        _ if name.starts_with("enable") || name == "appendOnly" => {
            (parse_keyword(value, &["true", "false"]), "true or false")
        }
        _ if name.ends_with("Duration") => (
            normalize_interval(value),
            "a duration such as `interval 7 days`",
        ),
        _ => return Ok(value.to_owned()),
    };
    normalized.ok_or_else(|| {
        Error::new(
            ErrorClass::InvalidOption,
            format!("`{key}` must be {expected}, not `{value}`"),
        )
    })
}

fn parse_keyword(value: &str, keywords: &[&str]) -> Option<String> {
    let keyword = value.to_lowercase();
    keywords.contains(&keyword.as_str()).then_some(keyword)
}

impl TableMetadata {
    /// Sets a property from a TBLPROPERTIES clause. Fails for a reserved key, an unknown `delta.` key, or a value
    /// that would have no effect.
    pub fn set_user_property(&mut self, key: &str, value: &str) -> Result<()> {
        validate_user_key(key)?;
        self.properties
            .insert(key.to_owned(), normalize_value(key, value)?);
        Ok(())
    }

    /// Rejects a commit to a table whose properties require something that silt does not write.
    pub(crate) fn validate_writable_properties(&self) -> Result<()> {
        if self.has_property_value(MANIFEST_PROPERTY, "true") {
            let message = format!(
                "`{MANIFEST_PROPERTY}` is true, and readers of the manifests would miss silt's commits"
            );
            return Err(Error::new(ErrorClass::UnsupportedTable, message)
                .with_hint("unset the property, and run GENERATE symlink_format_manifest in Spark after each load"));
        }
        Ok(())
    }
}

/// Formats a duration as `interval`, an integer and one unit. The Delta kernel ignores any other form.
fn normalize_interval(value: &str) -> Option<String> {
    let millis = silt_types::text::parse_duration(value)?.as_millis();
    let mut exact_units = INTERVAL_UNITS
        .into_iter()
        .filter(|(_, unit_millis)| millis.is_multiple_of(*unit_millis));
    let given_unit = exact_units
        .clone()
        .find(|(unit, _)| value.to_lowercase().contains(unit));
    let (unit, unit_millis) = given_unit
        .or_else(|| exact_units.find(|(unit, _)| *unit != "week"))
        .unwrap_or(("millisecond", 1));
    let count = millis / unit_millis;
    Some(format!(
        "interval {count} {unit}{}",
        if count == 1 { "" } else { "s" }
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_normalized() {
        for (key, value, expected) in [
            ("delta.appendOnly", "TRUE", "true"),
            ("delta.logRetentionDuration", "14 days", "interval 14 days"),
            (
                "delta.logRetentionDuration",
                "interval 1 week",
                "interval 1 week",
            ),
            (
                "delta.logRetentionDuration",
                "interval 1 day 12 hours",
                "interval 36 hours",
            ),
            ("owner", "TRUE", "TRUE"),
        ] {
            assert_eq!(normalize_value(key, value).unwrap(), expected);
        }
    }

    #[test]
    fn reserved_keys_unknown_keys_and_invalid_values_are_rejected() {
        for (key, value) in [
            ("silt.ledger", "true"),
            ("delta.constraints.c", "a > 0"),
            ("delta.apendOnly", "true"),
            ("delta.appendOnly", "yes"),
            ("delta.checkpointInterval", "0"),
        ] {
            let error = TableMetadata::default()
                .set_user_property(key, value)
                .unwrap_err();
            assert_eq!(error.class(), ErrorClass::InvalidOption);
            assert!(error.message().contains(key), "{error}");
        }
    }
}
