//! The BINARYFILE format, which produces a row for each file.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::SchemaRef;
use silt_types::infer::InferredFields;
use silt_types::{Column, Error, FileMeta, Result, SqlType, limits, to_arrow_schema};

use crate::batch_builder::create_declared_fields;
use crate::file_format::{FileFormat, FormatReader};
use crate::{
    BatchBuilder, FileSplit, Format, HeaderPolicy, OpenSplit, ReadOptions, ReadResult, ReadSchema,
};

const COLUMNS: [(&str, SqlType); 4] = [
    ("path", SqlType::String),
    ("modificationTime", SqlType::Timestamp),
    ("length", SqlType::Long),
    ("content", SqlType::Binary),
];
const CONTENT_COLUMN_INDEX: usize = 3;

/// The BINARYFILE format, and its stateless reader.
pub struct BinaryFileFormat;

impl FileFormat for BinaryFileFormat {
    fn name(&self) -> &'static str {
        "BINARYFILE"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[]
    }

    fn is_text(&self) -> bool {
        false
    }

    fn has_declared_schema(&self) -> bool {
        true
    }

    fn is_splittable(&self, _file: &FileMeta, _options: &ReadOptions) -> bool {
        false
    }

    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        if !should_read_content(split.file_meta, read_schema) {
            return Ok(Vec::new());
        }
        let whole_file = 0..split.file_meta.size;
        Ok(vec![whole_file])
    }

    fn list_inference_ranges(
        &self,
        _file: &FileMeta,
        _split: FileSplit,
        _max_bytes: usize,
    ) -> Vec<Range<u64>> {
        Vec::new()
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(Self)
    }
}

impl FormatReader for BinaryFileFormat {
    fn infer_schema(
        &mut self,
        _: &OpenSplit,
        _: &ReadOptions,
        _: &HeaderPolicy,
        _: usize,
    ) -> ReadResult<InferredFields> {
        Ok(create_declared_fields(COLUMNS)?)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        _options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        let file = split.file_meta;
        let mut content = Vec::new();
        if should_read_content(file, batch_builder.read_schema()) {
            content = split.file.read_vec(0, file.size as usize)?;
            // GCS decompresses such an object for other clients, so its stored bytes are not its content.
            if file.url.starts_with("gs://") {
                split.reject_gzip_encoding(Format::BinaryFile)?;
            }
        } else if is_content_used(batch_builder.read_schema()) {
            let hint = "omit `content` with a SELECT, or exclude the file with `pathGlobFilter`";
            return Err(limits::create_record_size_error().with_hint(hint).into());
        }
        let columns: Vec<ArrayRef> = vec![
            Arc::new(StringArray::from(vec![&*file.url])),
            Arc::new(TimestampMicrosecondArray::from(vec![file.modified]).with_timezone("UTC")),
            Arc::new(Int64Array::from(vec![file.size as i64])),
            Arc::new(BinaryArray::new(
                OffsetBuffer::from_lengths([content.len()]),
                content.into(),
                None,
            )),
        ];
        let batch = RecordBatch::try_new(create_schema(), columns).map_err(Error::internal)?;
        batch_builder.push_batch(&batch, None)
    }
}

fn create_schema() -> SchemaRef {
    to_arrow_schema(&COLUMNS.map(|(name, ty)| Column::new(name, ty)))
}

fn is_content_used(read_schema: &ReadSchema) -> bool {
    read_schema
        .list_used_fields(&create_schema())
        .contains(&CONTENT_COLUMN_INDEX)
}

fn should_read_content(file: &FileMeta, read_schema: &ReadSchema) -> bool {
    is_content_used(read_schema) && file.size <= limits::MAX_RECORD_BYTES as u64
}
