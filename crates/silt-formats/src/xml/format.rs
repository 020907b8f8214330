//! The implementation of [`FileFormat`] for XML.

use silt_types::infer::InferredFields;

use super::infer::infer_fields;
use crate::file_format::{FileFormat, FormatReader};
use crate::{BatchBuilder, HeaderPolicy, OpenSplit, ReadOptions, ReadResult};

/// The XML format.
pub struct XmlFormat;

impl FileFormat for XmlFormat {
    fn name(&self) -> &'static str {
        "XML"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["xml"]
    }

    fn is_text(&self) -> bool {
        true
    }

    fn has_declared_schema(&self) -> bool {
        false
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(XmlReader::default())
    }
}

#[derive(Default)]
struct XmlReader {
    buffer: Vec<u8>,
}

impl FormatReader for XmlReader {
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        _: &HeaderPolicy,
        max_bytes: usize,
    ) -> ReadResult<InferredFields> {
        infer_fields(split, options, &mut self.buffer, max_bytes)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        super::read_split(split, options, &mut self.buffer, batch_builder)
    }
}
