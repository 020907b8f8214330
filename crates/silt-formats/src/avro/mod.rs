//! The Avro object container format.

mod block_codec;
mod container;
mod decode;
mod schema;

use std::io::{BufRead, BufReader};
use std::ops::Range;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use silt_types::builder::ColumnBuilder;
use silt_types::calendar::{RebaseMode, RebaseSpec};
use silt_types::infer::InferredFields;
use silt_types::{Error, ErrorClass, FileMeta, Result, cast, to_arrow_schema};

use crate::byte_ranges::list_sequential_ranges;
use crate::file_format::{FileFormat, FormatReader};
use crate::input::{FileRangeReader, convert_read_error};
use crate::split::BOUNDARY_SEARCH_BYTES;
use crate::{
    BatchBuilder, FileSplit, HeaderPolicy, OpenSplit, ReadInterrupt, ReadOptions, ReadResult,
    ReadSchema,
};
use block_codec::BlockDecompressor;
use container::{FileHeader, HEADER_SEARCH_BYTES, SYNC_MARKER_BYTES, read_block};
use decode::{Decoder, MAX_EMPTY_VALUES};

const MAX_BATCH_ROWS: usize = 4096;
const TARGET_BATCH_BYTES: usize = 4 << 20;
const READ_BUFFER_BYTES: usize = 256 << 10;

/// The Avro format, and its stateless reader.
pub struct AvroFormat;

impl FileFormat for AvroFormat {
    fn name(&self) -> &'static str {
        "AVRO"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["avro"]
    }

    fn is_text(&self) -> bool {
        false
    }

    fn has_declared_schema(&self) -> bool {
        true
    }

    fn is_splittable(&self, _file: &FileMeta, _options: &ReadOptions) -> bool {
        true
    }

    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        _read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        // Avro blocks are longer than most lines, so the first boundary search rarely suffices.
        Ok(list_sequential_ranges(
            split.file_meta,
            split.bounds,
            u64::MAX,
            BOUNDARY_SEARCH_BYTES[1],
        ))
    }

    fn list_inference_ranges(
        &self,
        file: &FileMeta,
        _split: FileSplit,
        _max_bytes: usize,
    ) -> Vec<Range<u64>> {
        let header_range = 0..file.size.min(HEADER_SEARCH_BYTES[0] as u64);
        vec![header_range]
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(Self)
    }
}

impl FormatReader for AvroFormat {
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        _: &HeaderPolicy,
        _: usize,
    ) -> ReadResult<InferredFields> {
        let (_, columns) = FileHeader::read_from(&*split.file)?.parse_schema(options)?;
        Ok(cast::to_inferred_fields(
            to_arrow_schema(&columns).fields(),
            0,
        )?)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        let header = FileHeader::read_from(&*split.file)?;
        let (nodes, columns) = header.parse_schema(options)?;
        let schema = to_arrow_schema(&columns);
        let mut builders: Vec<_> = columns.iter().map(ColumnBuilder::from_column).collect();
        batch_builder.check_schema(&schema)?;
        let default_rebase_mode = options.datetime_rebase.unwrap_or(RebaseMode::Corrected);
        let rebase =
            RebaseSpec::from_metadata(|key| header.get_metadata(key), default_rebase_mode, None);
        let mut reader = open_blocks(split, &header)?;
        let mut decompressor =
            BlockDecompressor::new(header.get_metadata("avro.codec").unwrap_or("null"));
        let mut block = Vec::new();
        let mut row_count = 0;
        let mut batch_bytes = 0;
        while !reader.fill_buf().map_err(convert_read_error)?.is_empty() {
            let record_count = match read_block(&mut reader, &header.sync_marker, &mut block) {
                // The split may have been aligned to a value that contains the sync marker.
                Err(_) if !split.is_whole_file() => {
                    return Err(ReadInterrupt::InvalidSplitBoundary);
                }
                result => result?,
            };
            let mut decoder = Decoder::new(decompressor.decompress_block(&block)?);
            let block_bytes = decoder.remaining.len();
            if record_count > block_bytes + MAX_EMPTY_VALUES {
                let reason =
                    format!("a block of {block_bytes} bytes declares {record_count} records");
                return Err(create_corrupt_file_error(&reason).into());
            }
            for _ in 0..record_count {
                let previous_length = decoder.remaining.len();
                if decoder
                    .decode_record(&nodes, &mut builders, row_count)
                    .is_none()
                {
                    return Err(
                        create_corrupt_file_error("a record does not match the schema").into(),
                    );
                }
                row_count += 1;
                batch_bytes += previous_length - decoder.remaining.len();
                if row_count >= MAX_BATCH_ROWS || batch_bytes >= TARGET_BATCH_BYTES {
                    let batch = finish_batch(&schema, &mut builders, row_count)?;
                    batch_builder.push_batch(&rebase.rebase_batch(batch)?, None)?;
                    row_count = 0;
                    batch_bytes = 0;
                }
            }
            if !decoder.remaining.is_empty() {
                let reason = format!(
                    "a block has {} bytes after its last record",
                    decoder.remaining.len()
                );
                return Err(create_corrupt_file_error(&reason).into());
            }
        }
        let batch = finish_batch(&schema, &mut builders, row_count)?;
        batch_builder.push_batch(&rebase.rebase_batch(batch)?, None)
    }
}

fn create_corrupt_file_error(reason: &str) -> Error {
    Error::new(
        ErrorClass::UnreadableFile,
        format!("invalid Avro file: {reason}"),
    )
}

/// Returns a reader of the blocks that belong to `split`.
fn open_blocks(split: &OpenSplit, header: &FileHeader) -> ReadResult<BufReader<FileRangeReader>> {
    let range = split.align_to_records(|window| {
        memchr::memmem::find(window, &header.sync_marker).map(|offset| offset + SYNC_MARKER_BYTES)
    })?;
    let block_range = range.start.max(header.length)..range.end.max(header.length);
    Ok(BufReader::with_capacity(
        READ_BUFFER_BYTES,
        FileRangeReader::new(split.file.clone(), block_range),
    ))
}

fn finish_batch(
    schema: &SchemaRef,
    builders: &mut [ColumnBuilder],
    row_count: usize,
) -> Result<RecordBatch> {
    let arrays = builders
        .iter_mut()
        .map(|builder| builder.finish(row_count))
        .collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(Error::internal)
}
