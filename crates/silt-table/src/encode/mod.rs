//! Encodes Arrow arrays as Parquet. This module encodes the pages, and the `parquet` crate writes the footer.
//!
//! Files use only the encodings that Spark 3.3 and later, DuckDB, Polars and delta-rs all read: the PLAIN and
//! dictionary encodings, and DELTA_BINARY_PACKED for integers. Strings are never delta encoded,
//! because Spark before 3.5.7 and 4.0.1 misreads DELTA_LENGTH_BYTE_ARRAY (SPARK-52240).

mod bits;
mod column;
mod compression;
mod copy;
mod dictionary;
mod footer;
mod layout;
mod levels;
mod pages;
mod snappy;
mod stats;
mod values;
mod verify;

use std::sync::Arc;

use arrow::array::ArrayRef;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::schema::types::SchemaDescPtr;
use silt_storage::Upload;
use silt_types::{Error, Result};

use column::{ColumnEncoder, ScratchBuffers};
pub use compression::Codec;
pub(crate) use dictionary::Dictionary;
pub use layout::{DataFileLayout, EncodingOptions};
use stats::ColumnStats;

const MAGIC: &[u8] = b"PAR1";
const MAX_ROW_GROUP_ROWS: usize = 1 << 20;
const DEFAULT_ROW_GROUP_BYTES: usize = 10 << 20;
/// The memory budget for the pages and dictionaries of a row group.
const MAX_BUFFERED_BYTES: usize = 24 << 20;

/// Encodes consecutive Parquet files, and reuses its buffers between them.
pub struct ParquetEncoder {
    layout: Arc<DataFileLayout>,
    columns: Vec<ColumnEncoder>,
    scratch: ScratchBuffers,
    /// The compressed size of data pages at which a row group is written.
    pub target_row_group_bytes: usize,
    /// The number of encoders that share one memory budget and `target_row_group_bytes`.
    pub budget_divisor: usize,
    buffered_row_count: usize,
    row_groups: Vec<RowGroupMetaData>,
    /// The statistics of each leaf over `row_groups`.
    file_stats: Vec<ColumnStats>,
    written_bytes: u64,
    /// The last column chunk that was copied, whose allocation is reused.
    copy_buffer: bytes::Bytes,
}

/// The properties of a finished file that its `add` action needs.
pub struct EncodedFile {
    /// The size in bytes.
    pub size: u64,
    /// Delta's statistics, as JSON.
    pub stats: String,
}

impl ParquetEncoder {
    /// Creates an encoder of files with `layout`.
    pub fn new(layout: Arc<DataFileLayout>) -> Self {
        let leaves = layout.schema.columns().iter().zip(&layout.leaf_types);
        let columns: Vec<_> = leaves
            .map(|(leaf, ty)| ColumnEncoder::new(leaf.clone(), ty.clone(), &layout))
            .collect();
        Self {
            scratch: ScratchBuffers::new(layout.codec()),
            file_stats: vec![ColumnStats::default(); columns.len()],
            layout,
            columns,
            target_row_group_bytes: DEFAULT_ROW_GROUP_BYTES,
            budget_divisor: 1,
            buffered_row_count: 0,
            row_groups: Vec::new(),
            written_bytes: 0,
            copy_buffer: bytes::Bytes::new(),
        }
    }

    /// Returns the size of the current file, without the buffered row group.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes
    }

    /// Adds a page to each leaf column. `arrays` must have the layout's types and at least one row.
    pub fn write_batch(&mut self, arrays: &[ArrayRef], upload: &mut dyn Upload) -> Result<()> {
        let mut columns = self.columns.iter_mut();
        let mut result = Ok(());
        for array in arrays {
            levels::visit_leaves(array, &mut |leaf, levels| {
                let column = columns
                    .next()
                    .expect("the layout has a column for each leaf");
                if let Err(error) = column.write_page(leaf, levels, &mut self.scratch) {
                    result = Err(error);
                }
            });
        }
        result?;
        self.buffered_row_count += arrays[0].len();
        if self.is_row_group_full() {
            self.flush_row_group(upload, FlushMode::KeepOpen)?;
        }
        Ok(())
    }

    /// Writes the buffered rows and the footer. The next write starts another file.
    pub fn finish_file(&mut self, upload: &mut dyn Upload) -> Result<EncodedFile> {
        self.flush_row_group(upload, FlushMode::WithFooter)?;
        let row_count = self
            .row_groups
            .drain(..)
            .map(|row_group| row_group.num_rows() as u64)
            .sum();
        let stats = self.layout.format_delta_stats(row_count, &self.file_stats);
        self.file_stats.fill(ColumnStats::default());
        Ok(EncodedFile {
            size: std::mem::take(&mut self.written_bytes),
            stats,
        })
    }

    fn is_row_group_full(&self) -> bool {
        let page_bytes: usize = self
            .columns
            .iter()
            .map(ColumnEncoder::data_page_bytes)
            .sum();
        let buffered_bytes: usize = self.columns.iter().map(ColumnEncoder::buffered_bytes).sum();
        self.buffered_row_count >= MAX_ROW_GROUP_ROWS
            || self.budget_divisor * page_bytes >= self.target_row_group_bytes
            || self.budget_divisor * buffered_bytes >= MAX_BUFFERED_BYTES
    }

    /// Writes the buffered row group with one call to `upload`, so that a small file takes one write.
    fn flush_row_group(&mut self, upload: &mut dyn Upload, mode: FlushMode) -> Result<()> {
        let header = if self.written_bytes == 0 { MAGIC } else { &[] };
        self.written_bytes += header.len() as u64;
        if self.buffered_row_count > 0 {
            self.finish_row_group()?;
        }
        let footer = match mode {
            FlushMode::KeepOpen => Vec::new(),
            FlushMode::WithFooter => self.serialize_footer()?,
        };
        self.written_bytes += footer.len() as u64;
        let mut buffers = vec![header];
        buffers.extend(self.columns.iter().flat_map(ColumnEncoder::chunk_buffers));
        buffers.push(&footer);
        upload.write(&buffers)?;
        for column in &mut self.columns {
            column.start_chunk();
        }
        Ok(())
    }

    fn finish_row_group(&mut self) -> Result<()> {
        let start_offset = self.written_bytes;
        let mut chunks = Vec::new();
        for (column, stats) in self.columns.iter_mut().zip(&mut self.file_stats) {
            let chunk = column.finish_chunk(self.written_bytes, stats, &mut self.scratch)?;
            self.written_bytes += chunk.compressed_size() as u64;
            chunks.push(chunk);
        }
        let row_count = std::mem::take(&mut self.buffered_row_count) as i64;
        self.add_row_group(self.layout.schema.clone(), row_count, start_offset, chunks)
    }

    fn add_row_group(
        &mut self,
        schema: SchemaDescPtr,
        row_count: i64,
        start_offset: u64,
        chunks: Vec<ColumnChunkMetaData>,
    ) -> Result<()> {
        let builder = RowGroupMetaData::builder(schema)
            .set_num_rows(row_count)
            .set_total_byte_size(chunks.iter().map(|chunk| chunk.uncompressed_size()).sum())
            .set_file_offset(start_offset as i64)
            .set_column_metadata(chunks);
        self.row_groups
            .push(builder.build().map_err(Error::internal)?);
        Ok(())
    }

    fn serialize_footer(&self) -> Result<Vec<u8>> {
        // Copied row groups keep their source's schema.
        let schema = self.row_groups.first().map_or(
            self.layout.schema.clone(),
            RowGroupMetaData::schema_descr_ptr,
        );
        footer::serialize_footer(schema, self.row_groups.clone())
    }
}

enum FlushMode {
    KeepOpen,
    WithFooter,
}
