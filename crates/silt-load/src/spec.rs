//! The configuration of a load.

use silt_formats::Format;
use silt_parser::LoadQuery;
use silt_storage::Location;
use silt_table::{Expectation, TableMetadata};
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result};

use crate::options::LoadOptions;

/// The statement that a load implements. It determines the defaults of the options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LoadMode {
    /// Commits all files together, or none.
    CopyInto,
    /// Commits each micro-batch, rescues mismatched values and retries failed files in a later run.
    AutoLoader,
    /// Reads files as Auto Loader does, without a table or a ledger.
    ReadFiles,
}

/// What a load reads, and how it maps the rows to the table.
#[derive(Clone)]
pub struct LoadSpec {
    /// The statement that the load implements.
    pub mode: LoadMode,
    /// The source file, or the source directory before the first wildcard.
    pub source: Location,
    /// The rest of the source path, from the segment with the first wildcard.
    pub source_glob: Option<String>,
    /// The `FILES` list, relative to `source`.
    pub files: Option<Vec<String>>,
    /// The `PATTERN` glob.
    pub pattern: Option<String>,
    /// The parsed options.
    pub options: LoadOptions,
    /// The query that transforms the rows of the source files.
    pub select: Option<LoadQuery>,
    /// The columns to fill by position. An empty list means all columns that accept values.
    pub by_position: Option<Vec<String>>,
    /// The expectations of a streaming table.
    pub expectations: Vec<Expectation>,
    /// The metadata with which the table is created if it does not exist.
    pub new_table: Option<TableMetadata>,
    /// The authorized location of `badRecordsPath`.
    pub bad_records: Option<Location>,
    /// The authorized location of `cleanSource.moveDestination`.
    pub clean_destination: Option<Location>,
    /// The session time zone.
    pub zone: Zone,
    /// The user name that commits record.
    pub user: Option<String>,
}

impl LoadSpec {
    /// Creates the specification of a load of all files in `source`, without a transformation.
    pub fn new(mode: LoadMode, source: Location, options: LoadOptions) -> Self {
        Self {
            mode,
            source,
            source_glob: None,
            files: None,
            pattern: None,
            options,
            select: None,
            by_position: None,
            expectations: Vec::new(),
            new_table: None,
            bad_records: None,
            clean_destination: None,
            zone: Zone::UTC,
            user: None,
        }
    }

    /// Returns `true` if a skipped file makes the statement fail, although the other files are committed.
    pub fn fails_on_skipped_files(&self) -> bool {
        !self.options.ignore_corrupt_files && self.bad_records.is_none()
    }

    /// Rejects conflicting options, and returns the warnings about options that have no effect.
    pub(crate) fn validate_options(&self) -> Result<Vec<String>> {
        self.options.validate_combination()?;
        self.validate_clean_destination()?;
        let mut warnings = self.options.warnings.clone();
        if let Some(format) = self.options.format {
            warnings.extend(self.get_reader_warnings(format)?);
        }
        Ok(warnings)
    }

    /// Returns the warnings about reader options that have no effect on `format`.
    pub(crate) fn get_reader_warnings(&self, format: Format) -> Result<Vec<String>> {
        let (_, warnings) = self.options.reader.parse_options(format, self.zone)?;
        Ok(warnings)
    }

    fn validate_clean_destination(&self) -> Result<()> {
        let Some(destination) = &self.clean_destination else {
            return Ok(());
        };
        let source = &self.source;
        let problem = if source.url().contains_url(destination.url()) {
            "is inside the source directory"
        } else if !source.url().is_same_bucket(destination.url()) {
            "is not in the same store as the source"
        } else {
            return Ok(());
        };
        let message = format!("`cleanSource.moveDestination` ({destination}) {problem} ({source})");
        Err(Error::new(ErrorClass::InvalidOption, message))
    }
}
