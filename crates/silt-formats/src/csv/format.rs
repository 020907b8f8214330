//! The implementation of [`FileFormat`] for CSV.

use silt_types::infer::InferredFields;

use super::CsvReaderState;
use super::infer::infer_fields;
use crate::file_format::{FileFormat, FormatReader};
use crate::{BatchBuilder, HeaderPolicy, OpenSplit, ReadOptions, ReadResult};

/// The CSV format.
pub struct CsvFormat;

impl FileFormat for CsvFormat {
    fn name(&self) -> &'static str {
        "CSV"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["csv", "tsv", "psv"]
    }

    fn is_text(&self) -> bool {
        true
    }

    fn has_declared_schema(&self) -> bool {
        false
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(CsvReader::default())
    }
}

#[derive(Default)]
struct CsvReader {
    buffer: Vec<u8>,
    state: CsvReaderState,
}

impl FormatReader for CsvReader {
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        header_policy: &HeaderPolicy,
        max_bytes: usize,
    ) -> ReadResult<InferredFields> {
        infer_fields(
            split,
            options,
            &mut self.buffer,
            &mut self.state,
            header_policy,
            max_bytes,
        )
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        super::read_split(
            split,
            options,
            &mut self.buffer,
            &mut self.state,
            batch_builder,
        )
    }
}
