//! The Parquet encoding of a segment, as `docs/ledger-format.md` specifies it.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use serde::{Deserialize, Serialize};
use silt_types::builder::{build_repeated_array, build_struct_array};
use silt_types::parquet_file::{ParquetFile, convert_decode_error};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result, ddl, to_arrow_schema};

use super::entry::{DataFileRowRange, Entry, Status};

const FORMAT_VERSION: u32 = 1;
const FOOTER_KEY: &str = "silt.ledger";
/// The key of the footer's checksum. A corrupt URL bound in the footer would hide a row group from lookups.
const FOOTER_CHECKSUM_KEY: &str = "silt.ledger.crc32";
pub(super) const ROW_GROUP_SIZE: usize = 16_384;
/// The number of leading columns that a lookup needs.
pub(super) const KEY_COLUMN_COUNT: usize = 5;
pub(super) const COLUMN_COUNT: usize = 9;
static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let columns = "url STRING, size BIGINT, modified BIGINT, etag STRING, status TINYINT, recorded_at BIGINT, \
        version BIGINT, error STRING, ranges ARRAY<STRUCT<data_file: STRING, first: BIGINT, count: BIGINT>>";
    to_arrow_schema(&ddl::parse_columns(columns).expect("the segment schema is valid"))
});

/// A head's reference to a live segment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct SegmentRef {
    pub number: i64,
    /// The table version of those of its entries that have none of their own.
    pub version: u64,
    #[serde(rename = "rows")]
    pub entry_count: u64,
    /// The file size in bytes. It is `None` for the head itself, which is read whole.
    pub size: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct SegmentFooter {
    format: u32,
    #[serde(rename = "groups")]
    pub row_groups: Vec<RowGroupSummary>,
    /// In a head, the live segments, oldest first.
    pub segments: Vec<SegmentRef>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RowGroupSummary {
    #[serde(rename = "first")]
    pub first_url: FileUrl,
    #[serde(rename = "last")]
    pub last_url: FileUrl,
    /// The checksum of the URLs and statuses, in which a flipped bit would load a file twice.
    pub crc32: u32,
}

impl SegmentFooter {
    /// Parses and verifies the footer of `file`.
    pub fn parse(file: &ParquetFile) -> Result<Self> {
        let json = file.get_metadata_value(FOOTER_KEY).unwrap_or_default();
        let footer: Self = serde_json::from_str(json).map_err(convert_decode_error)?;
        if file.get_metadata_value(FOOTER_CHECKSUM_KEY)
            != Some(&crc32fast::hash(json.as_bytes()).to_string())
        {
            return Err(Error::new(
                ErrorClass::UnreadableFile,
                "its footer's checksum is wrong",
            ));
        }
        if footer.format > FORMAT_VERSION {
            return Err(
                Error::unsupported(format!("the ledger format {}", footer.format))
                    .with_hint("a newer silt wrote this table; upgrade"),
            );
        }
        let row_group_count = file.footer().num_row_groups();
        if footer.row_groups.len() != row_group_count {
            let message = format!(
                "it has {row_group_count} row groups, but lists {}",
                footer.row_groups.len()
            );
            return Err(Error::new(ErrorClass::UnreadableFile, message));
        }
        Ok(footer)
    }
}

/// Encodes a segment, passes its bytes to `write_bytes` one row group at a time, and returns the entry count.
pub(super) fn encode_segment(
    mut entries: impl Iterator<Item = Result<Entry>>,
    segment_refs: &[SegmentRef],
    write_bytes: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<u64> {
    let mut writer = create_writer()?;
    let mut footer = SegmentFooter {
        format: FORMAT_VERSION,
        row_groups: Vec::new(),
        segments: segment_refs.to_vec(),
    };
    let mut entry_count = 0;
    loop {
        let row_group: Vec<_> = entries
            .by_ref()
            .take(ROW_GROUP_SIZE)
            .collect::<Result<_>>()?;
        let (Some(first), Some(last)) = (row_group.first(), row_group.last()) else {
            break;
        };
        let batch = encode_entries(&row_group)?;
        footer.row_groups.push(RowGroupSummary {
            first_url: first.file.url.clone(),
            last_url: last.file.url.clone(),
            crc32: compute_checksum(&batch),
        });
        entry_count += row_group.len() as u64;
        writer.write(&batch).map_err(Error::internal)?;
        writer.flush().map_err(Error::internal)?;
        write_bytes(&std::mem::take(writer.inner_mut()))?;
    }
    let json = serde_json::to_string(&footer).map_err(Error::internal)?;
    let checksum = crc32fast::hash(json.as_bytes());
    writer.append_key_value_metadata(KeyValue::new(
        FOOTER_CHECKSUM_KEY.into(),
        checksum.to_string(),
    ));
    writer.append_key_value_metadata(KeyValue::new(FOOTER_KEY.into(), json));
    write_bytes(&writer.into_inner().map_err(Error::internal)?)?;
    Ok(entry_count)
}

fn create_writer() -> Result<ArrowWriter<Vec<u8>>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None);
    for (column, encoding) in [
        ("url", Encoding::DELTA_BYTE_ARRAY),
        ("modified", Encoding::DELTA_BINARY_PACKED),
        ("recorded_at", Encoding::DELTA_BINARY_PACKED),
    ] {
        properties = properties
            .set_column_dictionary_enabled(column.into(), false)
            .set_column_encoding(column.into(), encoding);
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    ArrowWriter::try_new_with_options(Vec::new(), SCHEMA.clone(), options).map_err(Error::internal)
}

fn encode_entries(entries: &[Entry]) -> Result<RecordBatch> {
    let columns: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(
            entries.iter().map(|entry| &entry.file.url),
        )),
        Arc::new(Int64Array::from_iter_values(
            entries.iter().map(|entry| entry.file.size as i64),
        )),
        Arc::new(Int64Array::from_iter_values(
            entries.iter().map(|entry| entry.file.modified),
        )),
        Arc::new(StringArray::from_iter(
            entries.iter().map(|entry| entry.file.etag.as_deref()),
        )),
        Arc::new(Int8Array::from_iter_values(
            entries.iter().map(|entry| entry.status as i8),
        )),
        Arc::new(Int64Array::from_iter_values(
            entries.iter().map(|entry| entry.recorded_at),
        )),
        Arc::new(Int64Array::from_iter(
            entries
                .iter()
                .map(|entry| entry.version.map(u64::cast_signed)),
        )),
        Arc::new(StringArray::from_iter(
            entries.iter().map(|entry| entry.error.as_deref()),
        )),
        encode_row_ranges(entries)?,
    ];
    RecordBatch::try_new(SCHEMA.clone(), columns).map_err(Error::internal)
}

fn encode_row_ranges(entries: &[Entry]) -> Result<ArrayRef> {
    let list_type = SCHEMA.field(COLUMN_COUNT - 1).data_type();
    let DataType::List(element) = list_type else {
        unreachable!("the last column is a list")
    };
    let ranges: Vec<_> = entries
        .iter()
        .flat_map(|entry| entry.row_ranges.iter().flatten())
        .collect();
    let fields: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter_values(
            ranges.iter().map(|range| &range.data_file),
        )),
        Arc::new(Int64Array::from_iter_values(
            ranges.iter().map(|range| range.first_row as i64),
        )),
        Arc::new(Int64Array::from_iter_values(
            ranges.iter().map(|range| range.row_count as i64),
        )),
    ];
    let offsets = OffsetBuffer::from_lengths(
        entries
            .iter()
            .map(|entry| entry.row_ranges.as_ref().map_or(0, Vec::len)),
    );
    let has_lineage = entries
        .iter()
        .map(|entry| entry.row_ranges.is_some())
        .collect();
    build_repeated_array(
        list_type,
        offsets,
        vec![build_struct_array(
            element.data_type(),
            fields,
            None,
            ranges.len(),
        )?],
        Some(has_lineage),
    )
}

/// Decodes a batch with all columns. An entry that stores no version gets `segment_version`.
pub(super) fn decode_entries(batch: &RecordBatch, segment_version: u64) -> Vec<Entry> {
    let keys = KeyColumns::new(batch);
    let recorded_times: &Int64Array = batch.column(5).as_primitive();
    let versions: &Int64Array = batch.column(6).as_primitive();
    let errors = batch.column(7).as_string::<i32>();
    let range_lists = batch.column(8).as_list::<i32>();
    let ranges = decode_row_ranges(range_lists.values().as_struct().columns());
    let offsets = range_lists.offsets();
    let entries = (0..batch.num_rows()).map(|row| Entry {
        file: FileMeta {
            url: FileUrl::from_canonical(keys.urls.value(row)),
            ..keys.get_file_version(row)
        },
        status: keys.get_status(row),
        recorded_at: recorded_times.value(row),
        version: Some(if versions.is_valid(row) {
            versions.value(row) as u64
        } else {
            segment_version
        }),
        row_ranges: range_lists
            .is_valid(row)
            .then(|| ranges[offsets[row] as usize..offsets[row + 1] as usize].to_vec()),
        error: errors.is_valid(row).then(|| errors.value(row).to_owned()),
    });
    entries.collect()
}

/// Decodes the fields of all ranges in a batch. Consecutive ranges in one data file share its path.
fn decode_row_ranges(fields: &[ArrayRef]) -> Vec<DataFileRowRange> {
    let paths = fields[0].as_string::<i32>();
    let first_rows: &Int64Array = fields[1].as_primitive();
    let row_counts: &Int64Array = fields[2].as_primitive();
    let mut data_file: Arc<str> = "".into();
    let mut ranges = Vec::with_capacity(paths.len());
    for index in 0..paths.len() {
        if *data_file != *paths.value(index) {
            data_file = paths.value(index).into();
        }
        ranges.push(DataFileRowRange {
            data_file: data_file.clone(),
            first_row: first_rows.value(index) as u64,
            row_count: row_counts.value(index) as u64,
        });
    }
    ranges
}

/// The first [`KEY_COLUMN_COUNT`] columns of a batch.
pub(super) struct KeyColumns<'a> {
    pub urls: &'a StringArray,
    sizes: &'a Int64Array,
    modification_times: &'a Int64Array,
    etags: &'a StringArray,
    statuses: &'a Int8Array,
}

impl<'a> KeyColumns<'a> {
    pub fn new(batch: &'a RecordBatch) -> Self {
        Self {
            urls: batch.column(0).as_string(),
            sizes: batch.column(1).as_primitive(),
            modification_times: batch.column(2).as_primitive(),
            etags: batch.column(3).as_string(),
            statuses: batch.column(4).as_primitive(),
        }
    }

    pub fn get_status(&self, row: usize) -> Status {
        [
            Status::Loaded,
            Status::Marked,
            Status::Failed,
            Status::Forgotten,
        ][self.statuses.value(row) as usize & 3]
    }

    /// Returns the size, modification time and ETag of the file at `row`, with an empty URL.
    pub fn get_file_version(&self, row: usize) -> FileMeta {
        FileMeta {
            size: self.sizes.value(row) as u64,
            modified: self.modification_times.value(row),
            etag: self
                .etags
                .is_valid(row)
                .then(|| self.etags.value(row).into()),
            ..FileMeta::default()
        }
    }
}

/// Returns the value of [`RowGroupSummary::crc32`] for `batch`.
pub(super) fn compute_checksum(batch: &RecordBatch) -> u32 {
    let keys = KeyColumns::new(batch);
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(keys.urls.value_data());
    hasher.update(bytemuck::cast_slice(keys.statuses.values()));
    hasher.finalize()
}
