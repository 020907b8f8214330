//! The schema that files are read into, and the policies for data that does not match it.

use serde::{Deserialize, Serialize};
use silt_types::{Column, ErrorClass};

/// The columns that readers produce. Every column index refers to `columns`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadSchema {
    /// The columns, in output order.
    pub columns: Vec<Column>,
    /// How CSV headers are detected and matched.
    pub header_policy: HeaderPolicy,
    /// How a file's columns that are not in `columns` are handled.
    pub unknown_column_policy: UnknownColumnPolicy,
    /// The index of the column that stores rescued values and records.
    pub rescued_data_index: Option<usize>,
    /// The index of the column that stores the source text of a bad record in PERMISSIVE mode.
    pub corrupt_record_index: Option<usize>,
    /// The indices of the columns for which an omitted field is distinguished from an explicit NULL.
    pub presence_tracked_indices: Vec<usize>,
    /// The indices of the columns that the load does not reference, which readers can skip.
    pub unused_indices: Vec<usize>,
    /// Write bad records to the sink instead of failing the file. PERMISSIVE and DROPMALFORMED take precedence.
    pub divert_bad_records: bool,
}

/// Determines whether the first line of a CSV file is a header, and how fields map to columns without one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HeaderPolicy {
    /// The table's column names, except those that are never read from files.
    pub column_names: Vec<String>,
    /// Whether a first line with none of `column_names` is a header, if the `header` option is unset.
    /// With `None`, such a line is an error.
    pub has_header_if_unmatched: Option<bool>,
    /// The column index for each field position. With `None`, the fields are named `_c0`, `_c1` and so on.
    pub positional_indices: Option<Vec<usize>>,
    /// Use `positional_indices` even if the file has a header.
    pub match_by_position: bool,
}

/// The handling of a file's column that is not in the read schema.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum UnknownColumnPolicy {
    /// Interrupt the read, so that the schema is inferred again with the column.
    AddColumns,
    /// Fail the file with an error of this class.
    Fail(ErrorClass),
    /// Store the values in the rescued data column.
    Rescue,
    /// Discard the values.
    #[default]
    Ignore,
}
