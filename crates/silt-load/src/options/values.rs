//! The values of a load's options.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::GlobMatcher;
use regex::Regex;
use serde::{Deserialize, Serialize};
use silt_formats::options::{OptionSpec, READER_OPTIONS};
use silt_formats::{Format, ReadOptions};
use silt_types::text::Zone;
use silt_types::{Column, Error, ErrorClass, Result, SqlType};

/// The values of `onModified`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OnModified {
    #[default]
    Skip,
    Fail,
    Append,
    Replace,
}

/// The values of `schemaEvolutionMode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SchemaEvolutionMode {
    AddNewColumns,
    Rescue,
    FailOnNewColumns,
    None,
}

/// The values of `cleanSource`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum CleanSource {
    /// Keeps loaded files.
    #[default]
    Off,
    /// Deletes loaded files.
    Delete,
    /// Moves loaded files to `cleanSource.moveDestination`.
    Move,
}

/// The reader's options as name and value, in the order given. They are parsed when the format is known.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RawReaderOptions(pub(super) Vec<(String, String)>);

impl RawReaderOptions {
    /// Returns the options for `format`, and warnings about those that have no effect.
    pub fn parse_options(&self, format: Format, zone: Zone) -> Result<(ReadOptions, Vec<String>)> {
        let mut options = ReadOptions::new(format);
        options.parse_options.zone = zone;
        let mut warnings = Vec::new();
        for (name, value) in &self.0 {
            let spec = OptionSpec::find(READER_OPTIONS, name)
                .ok_or_else(|| Error::internal(format!("`{name}` is not a reader option")))?;
            warnings.extend(spec.apply(&mut options, Some(format), name, value)?);
        }
        options.validate()?;
        Ok((options, warnings))
    }
}

/// The parsed options of a load. Each field has the name of its option in `docs/options.md`.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The file format. With `None` it is inferred from the file extensions.
    pub format: Option<Format>,
    pub(crate) reader: RawReaderOptions,
    /// The warnings about options that have no effect.
    pub(crate) warnings: Vec<String>,

    pub(crate) ignore_corrupt_files: bool,
    pub(crate) ignore_missing_files: Option<bool>,
    pub(crate) modified_after: Option<String>,
    pub(crate) modified_before: Option<String>,
    pub(crate) path_glob_filter: Option<GlobMatcher>,
    pub(crate) recursive_file_lookup: Option<bool>,
    pub(crate) ignored_path_segment_regex: Option<Regex>,
    pub(crate) partition_columns: Option<Vec<String>>,

    pub(crate) force: bool,
    pub(crate) merge_schema: bool,
    pub(crate) on_modified: OnModified,
    /// Replaces all rows and the load history.
    pub overwrite: bool,
    pub(crate) mark_loaded: bool,

    pub(crate) schema: Vec<Column>,
    pub(crate) schema_hints: Vec<(Vec<String>, SqlType)>,
    pub(crate) schema_evolution_mode: Option<SchemaEvolutionMode>,
    pub(crate) include_existing_files: Option<bool>,
    pub(crate) max_files_per_trigger: Option<usize>,
    pub(crate) max_bytes_per_trigger: Option<u64>,
    pub(crate) backfill_interval: Option<Duration>,
    /// What happens to a source file after it is loaded.
    pub clean_source: CleanSource,
    pub(crate) clean_retention: Option<Duration>,
    /// The unauthorized path in `cleanSource.moveDestination`.
    pub clean_destination: Option<String>,
    /// Whether a continuous load subscribes to file events. The default depends on the store.
    pub use_notifications: Option<bool>,
    /// The options of the notification queue.
    pub notification_options: BTreeMap<String, String>,
}

impl LoadOptions {
    /// Returns the last value of the reader option whose primary name is `name`.
    pub fn get_reader_option(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .reader
            .0
            .iter()
            .rfind(|(option_name, _)| option_name == name)?;
        Some(value)
    }

    /// Rejects options that are mutually exclusive, or that require another option.
    pub(crate) fn validate_combination(&self) -> Result<()> {
        let message = match self {
            Self {
                mark_loaded: true,
                overwrite: true,
                ..
            } => "`markLoaded` conflicts with `overwrite`: the table would be empty",
            Self {
                mark_loaded: true,
                on_modified: OnModified::Replace,
                ..
            } => {
                "`markLoaded` conflicts with `onModified` = `replace`: it reads no replacement rows"
            }
            Self {
                force: true,
                on_modified: OnModified::Replace | OnModified::Fail,
                ..
            } => "`force` conflicts with `onModified` = `replace` or `fail`: it appends every file",
            Self {
                clean_source: CleanSource::Move,
                clean_destination: None,
                ..
            } => "`cleanSource` = MOVE requires `cleanSource.moveDestination`",
            _ => return Ok(()),
        };
        Err(Error::new(ErrorClass::InvalidOption, message))
    }
}
