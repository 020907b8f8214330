//! The interface through which readers deliver batches, bad records and warnings.

use arrow::array::ArrayRef;
use arrow::buffer::NullBuffer;
use silt_types::Error;
use silt_types::parquet_file::ParquetFile;

use crate::ReadResult;

/// Rows from one or more files, with their source locations.
pub struct DecodedBatch {
    /// An array for each column of the read schema.
    pub columns: Vec<ArrayRef>,
    /// For each presence-tracked column, the rows in which it is present, or `None` if it is present in all.
    pub presence_masks: Vec<Option<NullBuffer>>,
    /// The source file index and row count of each run of rows, in row order.
    pub source_runs: Vec<(u32, usize)>,
    /// The 1-based line on which each row starts, or 0 if the format has no lines.
    pub line_numbers: Vec<u64>,
}

/// A record that was rejected without failing its file.
pub struct BadRecord {
    /// The cause, with the line number.
    pub error: Error,
    /// The invalid value, or `None` if the record itself is malformed.
    pub value: Option<String>,
    /// The record as it appears in the file, or as JSON for a typed file.
    pub record: String,
}

/// Receives the output of a reader. Each `file_index` is the one passed to `BatchBuilder::begin_file`.
pub trait BatchSink {
    /// Receives a non-empty batch.
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult;

    /// Receives a rejected record, once for each of its errors.
    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult;

    /// Receives a non-fatal diagnostic about a file.
    fn add_warning(&mut self, file_index: u32, warning: &str);

    /// Copies a row group without decoding it. Returns `false` if the reader must decode it instead.
    fn try_copy_row_group(
        &mut self,
        _file_index: u32,
        _file: &ParquetFile,
        _row_group_index: usize,
    ) -> ReadResult<bool> {
        Ok(false)
    }

    /// Signals that little input remains.
    fn notify_input_ending(&mut self) {}
}
