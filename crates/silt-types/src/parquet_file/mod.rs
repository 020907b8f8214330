//! Reads a Parquet file one row group at a time, with a bounded buffer for each column.

mod chunk_reader;
mod dremio;
mod footer;

use std::ops::Range;
use std::slice::Iter;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::metadata::ParquetStatisticsPolicy::SkipAll;
use parquet::schema::types::ColumnDescPtr;

use crate::byte_range::{get_footer_range, interleave_columns};
use crate::calendar::{RebaseMode, RebaseSpec};
use crate::{Error, ErrorClass, Lease, RandomAccessFile, Result};
use chunk_reader::BufferedChunkReader;

/// A Parquet file whose footer has been read.
pub struct ParquetFile {
    reader: BufferedChunkReader,
    metadata: ArrowReaderMetadata,
    /// Keeps the end of the file in memory, because it may overlap the last row group.
    _tail_lease: Lease,
}

/// Converts a decoding library's error to an unreadable file error, unless it wraps a storage error.
pub fn convert_decode_error(cause: impl std::error::Error + 'static) -> Error {
    let mut causes = std::iter::successors(
        Some(&cause as &(dyn std::error::Error + 'static)),
        |error| error.source(),
    );
    match causes.find_map(|error| error.downcast_ref::<Error>()) {
        Some(storage_error) => storage_error.clone(),
        None => Error::new(
            ErrorClass::UnreadableFile,
            cause.to_string().replace("Parquet argument error: ", ""),
        ),
    }
}

impl ParquetFile {
    /// Reads the footer of `file`.
    pub fn open(file: Arc<dyn RandomAccessFile>) -> Result<Self> {
        let tail_lease = file.prefetch(get_footer_range(file.size()));
        let reader = BufferedChunkReader::new(file)?;
        // As in Spark, the Parquet types take precedence over an Arrow schema in the footer.
        let options = ArrowReaderOptions::new()
            .with_skip_arrow_metadata(true)
            .with_size_stats_policy(SkipAll)
            .with_column_stats_policy(SkipAll)
            .with_encoding_stats_policy(SkipAll);
        let footer = footer::read_footer(&reader, &options)?;
        let metadata = ArrowReaderMetadata::try_new(Arc::new(footer), options)
            .map_err(convert_decode_error)?;
        let file = Self {
            reader,
            metadata,
            _tail_lease: tail_lease,
        };
        if file.has_int96() {
            file.with_int96_as_micros()
        } else {
            Ok(file)
        }
    }

    /// Reads INT96 as microseconds. Nanoseconds, the `parquet` crate's default, overflow in the year 2262.
    fn with_int96_as_micros(self) -> Result<Self> {
        let mut leaves = self.leaves().iter();
        let fields: Vec<_> = self
            .schema()
            .fields()
            .iter()
            .map(|field| convert_int96_types(field, &mut leaves))
            .collect();
        let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
        let metadata = ArrowReaderMetadata::try_new(self.metadata.metadata().clone(), options)
            .map_err(convert_decode_error)?;
        Ok(Self { metadata, ..self })
    }

    fn leaves(&self) -> &[ColumnDescPtr] {
        self.metadata.parquet_schema().columns()
    }

    fn has_int96(&self) -> bool {
        self.leaves()
            .iter()
            .any(|leaf| leaf.physical_type() == Type::INT96)
    }

    /// Returns how to rebase the file's old dates. The modes apply only to a file that Spark did not write.
    pub fn get_rebase_spec(&self, datetime_mode: RebaseMode, int96_mode: RebaseMode) -> RebaseSpec {
        RebaseSpec::from_metadata(
            |key| self.get_metadata_value(key),
            datetime_mode,
            self.has_int96().then_some(int96_mode),
        )
    }

    /// Returns the underlying file.
    pub fn source(&self) -> &dyn RandomAccessFile {
        &*self.reader.file
    }

    /// Returns the Arrow schema of the file's batches.
    pub fn schema(&self) -> &SchemaRef {
        self.metadata.schema()
    }

    /// Returns the file's metadata, without column statistics.
    pub fn footer(&self) -> &ParquetMetaData {
        self.metadata.metadata()
    }

    /// Fills `buffer` from `offset`. Fails if that range is not within the file.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.reader.validate_range(offset, buffer.len())?;
        self.source().read_at(offset, buffer)
    }

    /// Returns the value of `key` in the footer's key-value metadata.
    pub fn get_metadata_value(&self, key: &str) -> Option<&str> {
        let entry = self
            .footer()
            .file_metadata()
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == key)?;
        Some(entry.value.as_deref().unwrap_or_default())
    }

    fn create_projection_mask(&self, columns: &[usize]) -> ProjectionMask {
        ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied())
    }

    /// Returns the ranges of the selected column chunks of a row group, in file order.
    fn list_chunk_ranges(&self, row_group: usize, mask: &ProjectionMask) -> Vec<Range<u64>> {
        let mut ranges = Vec::new();
        for (leaf_index, chunk) in self
            .footer()
            .row_group(row_group)
            .columns()
            .iter()
            .enumerate()
        {
            if mask.leaf_included(leaf_index) {
                let (start, length) = chunk.byte_range();
                ranges.push(start..start.saturating_add(length).min(self.source().size()));
            }
        }
        ranges.sort_by_key(|range| range.start);
        ranges
    }

    /// Returns the ranges that decoding these top-level `columns` of `row_groups` reads, in that order.
    pub fn list_byte_ranges(
        &self,
        row_groups: impl IntoIterator<Item = usize>,
        columns: &[usize],
    ) -> Vec<Range<u64>> {
        let mask = self.create_projection_mask(columns);
        row_groups
            .into_iter()
            .flat_map(|index| interleave_columns(&self.list_chunk_ranges(index, &mask)))
            .collect()
    }

    /// Returns a reader of these top-level `columns` of one row group. Its batches have them in the file's order.
    pub fn read_row_group(
        &self,
        row_group: usize,
        columns: &[usize],
        batch_rows: usize,
    ) -> Result<RowGroupReader> {
        let mask = self.create_projection_mask(columns);
        let reader = self
            .reader
            .with_chunks(self.list_chunk_ranges(row_group, &mask));
        let batches = ParquetRecordBatchReaderBuilder::new_with_metadata(
            reader.clone(),
            self.metadata.clone(),
        )
        .with_row_groups(vec![row_group])
        .with_projection(mask)
        .with_batch_size(batch_rows)
        .build()
        .map_err(convert_decode_error)?;
        Ok(RowGroupReader { batches, reader })
    }
}

/// The batches of one row group.
pub struct RowGroupReader {
    batches: ParquetRecordBatchReader,
    reader: BufferedChunkReader,
}

impl Iterator for RowGroupReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        // The `parquet` crate reduces a storage error to its message, which would read as corruption.
        Some(self.batches.next()?.map_err(|cause| {
            self.reader
                .take_storage_error()
                .unwrap_or_else(|| convert_decode_error(cause))
        }))
    }
}

/// Returns `field` with microsecond timestamps for its INT96 leaves. Consumes one of `leaves` for each leaf.
fn convert_int96_types(field: &FieldRef, leaves: &mut Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| convert_int96_types(field, leaves))
                .collect(),
        ),
        DataType::List(element) => DataType::List(convert_int96_types(element, leaves)),
        DataType::Map(entries, is_sorted) => {
            DataType::Map(convert_int96_types(entries, leaves), *is_sorted)
        }
        leaf_type => match leaves.next().map(|leaf| leaf.physical_type()) {
            Some(Type::INT96) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            _ => leaf_type.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
