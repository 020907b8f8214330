//! Reads a Parquet footer, and repairs the known errors of some writers.

use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader,
};
use parquet::file::reader::{ChunkReader, Length};

use super::chunk_reader::BufferedChunkReader;
use super::{convert_decode_error, dremio};
use crate::{ErrorClass, Result};

/// The size of the footer's length and the magic number, which end the file.
const TRAILER_BYTES: usize = 8;

/// Reads and repairs the footer of the file that `reader` reads.
pub fn read_footer(
    reader: &BufferedChunkReader,
    options: &ArrowReaderOptions,
) -> Result<ParquetMetaData> {
    let metadata_reader = ParquetMetaDataReader::new()
        .with_metadata_options(Some(options.metadata_options().clone()));
    let footer = match metadata_reader
        .parse_and_finish(reader)
        .map_err(convert_decode_error)
    {
        Err(error) if error.class() == ErrorClass::UnreadableFile => {
            read_dremio_footer(reader).ok_or(error)?
        }
        result => result?,
    };
    clear_zero_dictionary_offsets(repair_row_count(footer))
}

fn read_dremio_footer(reader: &BufferedChunkReader) -> Option<ParquetMetaData> {
    let footer_end = reader.len().checked_sub(TRAILER_BYTES as u64)?;
    let trailer = reader.get_bytes(footer_end, TRAILER_BYTES).ok()?;
    let length = u32::from_le_bytes(trailer.strip_suffix(b"PAR1")?.try_into().ok()?);
    let mut footer = reader
        .get_bytes(footer_end.checked_sub(length.into())?, length as usize)
        .ok()?
        .to_vec();
    dremio::renumber_private_field(&mut footer)?;
    ParquetMetaDataReader::decode_metadata(&footer).ok()
}

/// Some writers store a `dictionary_page_offset` of 0 for no dictionary, and the `parquet` crate would read there.
fn clear_zero_dictionary_offsets(footer: ParquetMetaData) -> Result<ParquetMetaData> {
    let has_zero_offset = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    if !footer
        .row_groups()
        .iter()
        .flat_map(|row_group| row_group.columns())
        .any(has_zero_offset)
    {
        return Ok(footer);
    }
    let mut row_groups = footer.row_groups().to_vec();
    for chunk in row_groups
        .iter_mut()
        .flat_map(|row_group| row_group.columns_mut())
    {
        if has_zero_offset(chunk) {
            *chunk = chunk
                .clone()
                .into_builder()
                .set_dictionary_page_offset(None)
                .build()
                .map_err(convert_decode_error)?;
        }
    }
    Ok(footer.into_builder().set_row_groups(row_groups).build())
}

/// Some writers leave the file's `num_rows` at 0, and the `parquet` crate would then read no rows.
fn repair_row_count(footer: ParquetMetaData) -> ParquetMetaData {
    let file = footer.file_metadata();
    let row_count = footer
        .row_groups()
        .iter()
        .map(|row_group| row_group.num_rows())
        .fold(0, i64::saturating_add);
    if file.num_rows() == row_count {
        return footer;
    }
    let created_by = file.created_by().map(str::to_owned);
    let key_values = file.key_value_metadata().cloned();
    ParquetMetaData::new(
        FileMetaData::new(
            file.version(),
            row_count,
            created_by,
            key_values,
            file.schema_descr_ptr(),
            None,
        ),
        footer.row_groups().to_vec(),
    )
}
