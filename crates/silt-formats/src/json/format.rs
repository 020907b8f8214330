//! The implementation of [`FileFormat`] for JSON.

use silt_types::infer::InferredFields;

use super::FieldResolver;
use super::infer::infer_fields;
use crate::file_format::{FileFormat, FormatReader};
use crate::{BatchBuilder, HeaderPolicy, OpenSplit, ReadOptions, ReadResult};

/// The JSON format.
pub struct JsonFormat;

impl FileFormat for JsonFormat {
    fn name(&self) -> &'static str {
        "JSON"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["json", "jsonl", "ndjson"]
    }

    fn is_text(&self) -> bool {
        true
    }

    fn has_declared_schema(&self) -> bool {
        false
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(JsonReader::default())
    }
}

#[derive(Default)]
struct JsonReader {
    buffer: Vec<u8>,
    /// Created from the read schema at the first read.
    field_resolver: Option<FieldResolver>,
}

impl FormatReader for JsonReader {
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
        let field_resolver = self.field_resolver.get_or_insert_with(|| {
            FieldResolver::from_columns(&batch_builder.read_schema().columns)
        });
        super::read_split(
            split,
            options,
            &mut self.buffer,
            field_resolver,
            batch_builder,
        )
    }
}
