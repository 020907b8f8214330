//! The TEXT reader, which produces a row for each line or for the whole file.

use std::ops::Range;

use arrow::array::RecordBatch;
use silt_types::builder::ColumnBuilder;
use silt_types::infer::InferredFields;
use silt_types::{Column, Error, FileMeta, Result, SqlType, TypeSource, to_arrow_schema};

use crate::batch_builder::create_declared_fields;
use crate::byte_ranges::list_text_ranges;
use crate::file_format::{FileFormat, FormatReader};
use crate::input::{TextInput, find_line_end};
use crate::split::is_splittable_text;
use crate::{
    BatchBuilder, FileSplit, HeaderPolicy, OpenSplit, ReadOptions, ReadResult, ReadSchema,
};

const COLUMN_NAME: &str = "value";

/// The TEXT format.
pub struct TextFormat;

impl FileFormat for TextFormat {
    fn name(&self) -> &'static str {
        "TEXT"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["txt", "log"]
    }

    fn is_text(&self) -> bool {
        true
    }

    fn has_declared_schema(&self) -> bool {
        true
    }

    fn is_splittable(&self, file: &FileMeta, options: &ReadOptions) -> bool {
        is_splittable_text(file, options) && !options.whole_text
    }

    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        _read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        Ok(list_text_ranges(split))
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
        Box::new(TextReader::default())
    }
}

#[derive(Default)]
struct TextReader {
    buffer: Vec<u8>,
}

impl FormatReader for TextReader {
    fn infer_schema(
        &mut self,
        _: &OpenSplit,
        _: &ReadOptions,
        _: &HeaderPolicy,
        _: usize,
    ) -> ReadResult<InferredFields> {
        Ok(create_declared_fields([(COLUMN_NAME, SqlType::String)])?)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        read_lines(split, options, &mut self.buffer, batch_builder)
    }
}

/// Appends the rows of `split` to `batch_builder`.
fn read_lines(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    batch_builder: &mut BatchBuilder,
) -> ReadResult {
    let range =
        split.align_to_records(|window| memchr::memchr(b'\n', window).map(|offset| offset + 1))?;
    let mut input = TextInput::open(split, range, options, buffer)?;
    let schema = to_arrow_schema(&[Column::new(COLUMN_NAME, SqlType::String)]);
    let mut builder = ColumnBuilder::new(&SqlType::String, TypeSource::Declared);
    let mut line_number = 1;
    loop {
        let block = input.window();
        let mut position = 0;
        if !options.whole_text {
            while position < block.len()
                && let Some((line_length, consumed_length)) = find_line_end(
                    &block[position..],
                    options.line_sep.as_deref(),
                    input.is_at_end(),
                )
            {
                builder.push_bytes(&block[position..position + line_length]);
                position += consumed_length;
            }
        } else if input.is_at_end() {
            builder.push_bytes(block);
        }
        let row_count = builder.row_count();
        let batch = RecordBatch::try_new(schema.clone(), vec![builder.finish(row_count)?])
            .map_err(Error::internal)?;
        batch_builder.push_batch(&batch, Some(line_number))?;
        if input.is_at_end() {
            return Ok(());
        }
        line_number += row_count as u64;
        input.consume(position);
        input.extend_window(line_number)?;
    }
}
