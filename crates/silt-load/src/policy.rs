//! The decisions that follow from a load's mode and options. No other module tests the mode.

use serde::{Deserialize, Serialize};
use silt_table::ledger::FileLoadState;
use silt_types::{Error, ErrorClass};

use crate::options::{OnModified, SchemaEvolutionMode};
use crate::partition_directories::PartitionDiscovery;
use crate::spec::{LoadMode, LoadSpec};

const DEFAULT_MAX_BATCH_FILES: usize = 200_000;
const DEFAULT_MAX_BATCH_BYTES: u64 = 32 << 30;

/// How a commit changes the table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WriteMode {
    Append,
    /// Replaces all rows and the ledger.
    Overwrite,
    /// Appends, and removes the earlier rows of each modified file.
    ReplaceModified,
    /// Records the files in the ledger without reading them.
    MarkLoaded,
}

/// The operation name that a commit has in the table's history.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CommitOperation {
    CopyInto,
    StreamingUpdate,
}

/// The limits of a micro-batch. It ends with the file that reaches either one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimits {
    pub max_file_count: usize,
    pub max_bytes: u64,
}

/// Which errors skip a file instead of failing the load.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct FileErrorPolicy {
    pub skips_missing_files: bool,
    /// Skips a file that cannot be decoded.
    skips_corrupt_files: bool,
    /// Skips a file after any error that is specific to it, such as a constraint violation.
    skips_failed_files: bool,
    /// An I/O error of an object store is usually transient, and not specific to the file.
    is_source_remote: bool,
}

impl FileErrorPolicy {
    /// Returns `true` if the load continues without a file that failed with `error`.
    pub fn should_skip_file(&self, error: &Error) -> bool {
        use ErrorClass::*;
        match error.class() {
            UnreadableFile | MalformedRecord | CastInvalidInput | CastOverflow | LimitExceeded
            | RowTagMissing
                if self.skips_corrupt_files =>
            {
                true
            }
            Cancelled | Internal | UnknownField | ExpectationFailed | PermissionDenied => false,
            Io if self.is_source_remote => false,
            _ => self.skips_failed_files,
        }
    }
}

/// How the planner derives the schemas of the source and of the table.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SchemaPolicy {
    /// What an unknown column leads to. With `None` it is rescued if a rescued data column is named, or else rejected.
    pub evolution_mode: Option<SchemaEvolutionMode>,
    /// Uses `_rescued_data` if no rescued data column is named.
    pub rescues_by_default: bool,
    /// Adds the rescued data column even if no other column may be added.
    pub may_add_rescue_column: bool,
    /// Infers the types of text values unless an option disables it.
    pub infers_types_by_default: bool,
    /// Treats an unrecognized first line of a CSV file as a header, instead of as data.
    pub expects_header: bool,
    /// Infers from every row before the first plan, because returned rows cannot be retracted.
    pub infers_from_all_rows: bool,
    /// Infers the input of the query in each load, independently of `evolution_mode`.
    pub always_infers_transform_input: bool,
    /// The query runs on each micro-batch. It must be row-wise, and the table stores its input columns.
    pub has_incremental_transform: bool,
    /// The schema must be valid for a Delta table.
    pub has_target_table: bool,
}

/// The behaviour of one run of a load.
#[derive(Clone, Debug)]
pub(crate) struct LoadPolicy {
    pub write_mode: WriteMode,
    pub commit_operation: CommitOperation,
    /// `None` if all files form one micro-batch.
    pub batch_limits: Option<BatchLimits>,
    /// Starts no further micro-batch after a stop request.
    pub stops_between_batches: bool,
    pub is_recursive: bool,
    pub partition_discovery: PartitionDiscovery,
    pub schema: SchemaPolicy,
    pub file_errors: FileErrorPolicy,
    /// Passes bad records to the sink instead of failing their file.
    pub diverts_bad_records: bool,
    /// Reports every error, including constraint violations, and writes nothing.
    pub is_validation: bool,
    reloads_loaded_files: bool,
    reloads_modified_files: bool,
}

impl LoadPolicy {
    /// Derives the policy from the mode and the options of `spec`.
    pub fn from_spec(spec: &LoadSpec) -> Self {
        let options = &spec.options;
        let is_copy_into = spec.mode == LoadMode::CopyInto;
        let write_mode = if options.overwrite {
            WriteMode::Overwrite
        } else if options.mark_loaded {
            WriteMode::MarkLoaded
        } else if options.on_modified == OnModified::Replace {
            WriteMode::ReplaceModified
        } else {
            WriteMode::Append
        };
        let batch_limits = BatchLimits {
            max_file_count: options
                .max_files_per_trigger
                .unwrap_or(DEFAULT_MAX_BATCH_FILES),
            max_bytes: options
                .max_bytes_per_trigger
                .unwrap_or(DEFAULT_MAX_BATCH_BYTES),
        };
        let partition_discovery = match &options.partition_columns {
            Some(names) => PartitionDiscovery::Columns(names.clone()),
            None if is_copy_into && options.recursive_file_lookup == Some(true) => {
                PartitionDiscovery::Disabled
            }
            None => PartitionDiscovery::All,
        };
        Self {
            write_mode,
            commit_operation: if is_copy_into {
                CommitOperation::CopyInto
            } else {
                CommitOperation::StreamingUpdate
            },
            batch_limits: if is_copy_into || options.overwrite {
                None
            } else {
                Some(batch_limits)
            },
            stops_between_batches: !is_copy_into,
            is_recursive: options.recursive_file_lookup.unwrap_or(!is_copy_into),
            partition_discovery,
            schema: resolve_schema_policy(spec),
            file_errors: FileErrorPolicy {
                skips_missing_files: options.ignore_missing_files.unwrap_or(true),
                skips_corrupt_files: !spec.fails_on_skipped_files(),
                skips_failed_files: spec.mode == LoadMode::AutoLoader && !options.overwrite,
                is_source_remote: spec.source.is_remote(),
            },
            diverts_bad_records: spec.bad_records.is_some(),
            is_validation: false,
            reloads_loaded_files: options.force,
            reloads_modified_files: options.force
                || matches!(
                    options.on_modified,
                    OnModified::Append | OnModified::Replace
                ),
        }
    }

    /// Changes the policy for VALIDATE, in which neither a bad record nor a corrupt file ends the read.
    pub fn enable_validation(&mut self) {
        self.is_validation = true;
        self.diverts_bad_records = true;
        self.file_errors.skips_corrupt_files = true;
    }

    /// Returns `true` if a file whose state in the ledger is `load_state` must be loaded.
    pub fn should_load_file(&self, load_state: FileLoadState) -> bool {
        match load_state {
            FileLoadState::New | FileLoadState::Failed => true,
            FileLoadState::Modified => self.reloads_modified_files,
            FileLoadState::Loaded => self.reloads_loaded_files,
        }
    }
}

fn resolve_schema_policy(spec: &LoadSpec) -> SchemaPolicy {
    let options = &spec.options;
    let is_copy_into = spec.mode == LoadMode::CopyInto;
    let evolution_mode = match options.schema_evolution_mode {
        _ if is_copy_into => options
            .merge_schema
            .then_some(SchemaEvolutionMode::AddNewColumns),
        Some(mode) => Some(mode),
        None if options.schema.is_empty() => Some(SchemaEvolutionMode::AddNewColumns),
        None => Some(SchemaEvolutionMode::Rescue),
    };
    SchemaPolicy {
        evolution_mode,
        rescues_by_default: !is_copy_into && evolution_mode != Some(SchemaEvolutionMode::None),
        may_add_rescue_column: !is_copy_into,
        infers_types_by_default: !is_copy_into,
        expects_header: !is_copy_into,
        infers_from_all_rows: spec.mode == LoadMode::ReadFiles,
        always_infers_transform_input: is_copy_into && spec.select.is_some(),
        has_incremental_transform: spec.mode == LoadMode::AutoLoader && spec.select.is_some(),
        has_target_table: spec.mode != LoadMode::ReadFiles,
    }
}
