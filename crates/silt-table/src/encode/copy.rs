//! Copies a source file's row group without re-encoding it, if its column chunks are valid for the table.

use std::mem::discriminant;

use bytes::{Bytes, BytesMut};
use parquet::basic::{Compression, Encoding, LogicalType, PageType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, ColumnChunkMetaDataBuilder, RowGroupMetaData};
use parquet::schema::types::ColumnDescriptor;
use silt_storage::Upload;
use silt_types::byte_range::MAX_RESIDENT_BYTES;
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, ErrorClass, Lease, Result, SqlType, catch_panic};

use super::verify::verify_chunk;
use super::{Codec, MAGIC, ParquetEncoder};

/// Smaller row groups are re-encoded, which merges them.
const MIN_ROW_GROUP_BYTES: i64 = 1 << 20;
/// A column chunk is buffered whole while it is verified.
const MAX_CHUNK_BYTES: i64 = 48 << 20;

/// Returns `true` if `source` can stand for `target`, the table's leaf of the type `ty`.
fn is_compatible_leaf(source: &ColumnDescriptor, target: &ColumnDescriptor, ty: &SqlType) -> bool {
    let has_same_annotations = source.converted_type() == target.converted_type()
        && source.max_rep_level() == target.max_rep_level()
        && source.type_precision() == target.type_precision()
        && source.type_scale() == target.type_scale();
    let has_same_logical_type = source.logical_type_ref() == target.logical_type_ref()
        || (source.logical_type_ref().is_none() && *ty != SqlType::TimestampNtz);
    let is_fixed_length_decimal = matches!(ty, SqlType::Decimal { .. })
        && source.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
    has_same_annotations
        && has_same_logical_type
        && (source.physical_type() == target.physical_type() || is_fixed_length_decimal)
}

/// Returns `true` if every supported engine reads `encoding`.
#[expect(
    deprecated,
    reason = "writers list BIT_PACKED for levels that a column does not have"
)]
fn is_portable_encoding(encoding: Encoding) -> bool {
    matches!(
        encoding,
        Encoding::PLAIN
            | Encoding::RLE
            | Encoding::RLE_DICTIONARY
            | Encoding::PLAIN_DICTIONARY
            | Encoding::BIT_PACKED
    )
}

/// `required_codec` is the codec that the table's properties specify, if any.
fn is_copyable_chunk(chunk: &ColumnChunkMetaData, required_codec: Option<Codec>) -> bool {
    let has_allowed_codec = match required_codec {
        Some(codec) => discriminant(&codec.to_parquet()) == discriminant(&chunk.compression()),
        None => matches!(
            chunk.compression(),
            Compression::SNAPPY | Compression::ZSTD(_) | Compression::GZIP(_)
        ),
    };
    has_allowed_codec
        && chunk.encodings().all(is_portable_encoding)
        && chunk.file_path().is_none()
        && chunk.compressed_size() <= MAX_CHUNK_BYTES
}

/// Returns `true` if a schema has an annotation that a data file must not inherit.
///
/// Another table's field ids would be mistaken for this table's once it enables column mapping, and older Spark
/// versions fail on the VARIANT logical type.
fn has_foreign_annotation(node: &parquet::schema::types::Type) -> bool {
    let info = node.get_basic_info();
    info.has_id()
        || matches!(info.logical_type_ref(), Some(LogicalType::Variant(_)))
        || (node.is_group()
            && node
                .get_fields()
                .iter()
                .any(|field| has_foreign_annotation(field)))
}

/// Returns the metadata, without statistics, of a copy of `chunk` at `new_offset`.
fn relocate_chunk(chunk: &ColumnChunkMetaData, new_offset: u64) -> ColumnChunkMetaDataBuilder {
    let shift = new_offset as i64 - chunk.byte_range().0 as i64;
    ColumnChunkMetaData::builder(chunk.column_descr_ptr())
        .set_compression(chunk.compression())
        .set_encodings(chunk.encodings().collect())
        .set_num_values(chunk.num_values())
        .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|offset| offset + shift))
        .set_data_page_offset(chunk.data_page_offset() + shift)
        .set_total_compressed_size(chunk.compressed_size())
        .set_total_uncompressed_size(chunk.uncompressed_size())
}

impl ParquetEncoder {
    /// Returns the index of the table's leaf for each column chunk, or `None` if `row_group` cannot be copied.
    pub fn map_chunks_to_leaves(&self, row_group: &RowGroupMetaData) -> Option<Vec<usize>> {
        if row_group.compressed_size() < MIN_ROW_GROUP_BYTES
            || has_foreign_annotation(row_group.schema_descr().root_schema())
        {
            return None;
        }
        let leaves = self.layout.schema.columns();
        let mut leaf_indices = Vec::new();
        for chunk in row_group.columns() {
            let index = leaves
                .iter()
                .position(|leaf| leaf.path() == chunk.column_path())?;
            if !is_copyable_chunk(chunk, self.layout.options.codec)
                || !is_compatible_leaf(
                    chunk.column_descr(),
                    &leaves[index],
                    &self.layout.leaf_types[index],
                )
            {
                return None;
            }
            leaf_indices.push(index);
        }
        Some(leaf_indices)
    }

    /// Returns `true` if the current file has no row groups, or has the schema of `row_group`.
    pub fn can_append_row_group(&self, row_group: &RowGroupMetaData) -> bool {
        self.row_groups.first().is_none_or(|first| {
            first.schema_descr().root_schema() == row_group.schema_descr().root_schema()
        })
    }

    /// Appends `row_group` of `file`. `leaf_indices` are from [`Self::map_chunks_to_leaves`].
    ///
    /// Returns `false` if a column chunk cannot be verified. The chunks before it remain as unreferenced bytes.
    pub fn try_copy_row_group(
        &mut self,
        file: &ParquetFile,
        row_group: &RowGroupMetaData,
        leaf_indices: &[usize],
        upload: &mut dyn Upload,
    ) -> Result<bool> {
        if self.written_bytes == 0 {
            upload.write(&[MAGIC])?;
            self.written_bytes = MAGIC.len() as u64;
        }
        let start_offset = self.written_bytes;
        let row_count = row_group.num_rows();
        let mut chunks = Vec::new();
        let mut file_stats = self.file_stats.clone();
        let source_ranges = row_group
            .columns()
            .iter()
            .map(ColumnChunkMetaData::byte_range);
        let source_end = source_ranges
            .map(|(offset, length)| offset.saturating_add(length))
            .max()
            .unwrap_or(0);
        let mut _lookahead = Lease::default();
        for (chunk, &leaf_index) in row_group.columns().iter().zip(leaf_indices) {
            let (offset, length) = chunk.byte_range();
            // A large row group is prefetched across its columns, and this loop reads it in file order.
            _lookahead = file.source().prefetch(
                offset..source_end.min(offset.saturating_add(length.max(MAX_RESIDENT_BYTES))),
            );
            let Ok(bytes) = self.read_chunk(file, offset, length as usize) else {
                return Ok(false);
            };
            let ty = &self.layout.leaf_types[leaf_index];
            let metadata = relocate_chunk(chunk, 0).build().map_err(Error::internal)?;
            let result = catch_panic(ErrorClass::UnreadableFile, || {
                Ok(verify_chunk(
                    bytes.clone(),
                    &metadata,
                    ty,
                    row_count as usize,
                ))
            });
            let Ok(Some(verified)) = result else {
                return Ok(false);
            };
            let has_version_2_pages = verified
                .encoding_stats
                .iter()
                .any(|entry| entry.page_type == PageType::DATA_PAGE_V2);
            if has_version_2_pages && !self.layout.options.allows_format_version_2 {
                return Ok(false);
            }
            file.source().release(0..offset + length);
            upload.write(&[&bytes])?;
            chunks.push(
                relocate_chunk(chunk, self.written_bytes)
                    .set_statistics(verified.stats.to_parquet(ty, chunk.column_descr()))
                    .set_page_encoding_stats(verified.encoding_stats)
                    .build()
                    .map_err(Error::internal)?,
            );
            file_stats[leaf_index].merge(&verified.stats);
            self.written_bytes += length;
        }
        for (leaf_index, stats) in file_stats.iter_mut().enumerate() {
            if !leaf_indices.contains(&leaf_index) {
                stats.null_count += row_count as u64;
            }
        }
        self.file_stats = file_stats;
        self.add_row_group(
            row_group.schema_descr_ptr(),
            row_count,
            start_offset,
            chunks,
        )?;
        Ok(true)
    }

    /// Reads a column chunk, and reuses the previous chunk's buffer if nothing else refers to it.
    fn read_chunk(&mut self, file: &ParquetFile, offset: u64, length: usize) -> Result<Bytes> {
        let mut buffer = std::mem::take(&mut self.copy_buffer)
            .try_into_mut()
            .unwrap_or_else(|_| BytesMut::new());
        buffer.resize(buffer.len().max(length), 0);
        file.read_at(offset, &mut buffer[..length])?;
        self.copy_buffer = buffer.freeze();
        Ok(self.copy_buffer.slice(..length))
    }
}
