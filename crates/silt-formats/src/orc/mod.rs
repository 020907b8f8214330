//! The ORC format. Its reader decodes one stripe at a time, in batches, with a small buffer for each stream.

mod arrays;
mod column;
mod metadata;
mod proto;
mod run_length;
mod stream;

use std::collections::HashMap;
use std::ops::Range;

use arrow::array::{RecordBatch, RecordBatchOptions};
use silt_types::byte_range::{self, MAX_RESIDENT_BYTES, interleave_columns, prefetch_columns};
use silt_types::calendar::{RebaseMode, RebaseSpec};
use silt_types::infer::InferredFields;
use silt_types::{Column, Error, ErrorClass, FileMeta, Result, cast, to_arrow_schema};

use crate::byte_ranges::get_columnar_footer_range;
use crate::file_format::{FileFormat, FormatReader};
use crate::{
    BatchBuilder, FileSplit, HeaderPolicy, OpenSplit, ReadOptions, ReadResult, ReadSchema,
};
use column::Stripe;
use metadata::{list_columns, open_file, read_message};
use proto::{CalendarKind, Footer, StreamKind, StripeFooter, StripeInformation};

/// A stripe up to this size is downloaded whole, whatever the projection.
const MAX_SMALL_STRIPE_BYTES: u64 = 1 << 20;
const MAX_BATCH_ROWS: u64 = 4096;
const TARGET_BATCH_COMPRESSED_BYTES: u64 = 1 << 20;

/// The byte range of each stream of a stripe, by column id and kind.
type StreamRanges = HashMap<(u32, StreamKind), Range<u64>>;

/// The ORC format, and its stateless reader.
pub struct OrcFormat;

impl FileFormat for OrcFormat {
    fn name(&self) -> &'static str {
        "ORC"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["orc"]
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

    fn get_footer_range(&self, file: &FileMeta) -> Option<Range<u64>> {
        get_columnar_footer_range(file)
    }

    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        if self.get_footer_range(split.file_meta).is_none() {
            let whole_file = 0..split.file_meta.size;
            return Ok(vec![whole_file]);
        }
        let (file, footer) = open_file(split)?;
        let projection = Projection::new(&footer, read_schema)?;
        // Downloading a whole stripe saves the round trip for its footer.
        let max_whole_stripe_bytes = if projection.has_all_columns() {
            MAX_RESIDENT_BYTES
        } else {
            MAX_SMALL_STRIPE_BYTES
        };
        let stripes = list_stripes(split, &footer);
        let large_stripes = stripes
            .iter()
            .filter(|stripe| stripe.data_length() > max_whole_stripe_bytes);
        let _footer_leases: Vec<_> = large_stripes
            .map(|stripe| split.file.prefetch(get_stripe_footer_range(stripe)))
            .collect();
        let mut ranges = Vec::new();
        for stripe in stripes {
            let footer_range = get_stripe_footer_range(stripe);
            if stripe.data_length() <= max_whole_stripe_bytes {
                ranges.push(stripe.offset()..footer_range.end);
                continue;
            }
            let stream_ranges =
                projection.locate_streams(stripe, &read_message(&file, footer_range.clone())?);
            ranges.push(footer_range);
            ranges.extend(interleave_columns(&sort_stream_ranges(
                &stream_ranges,
                split.file_meta.size,
            )));
        }
        Ok(ranges)
    }

    fn list_inference_ranges(
        &self,
        file: &FileMeta,
        _split: FileSplit,
        _max_bytes: usize,
    ) -> Vec<Range<u64>> {
        vec![byte_range::get_footer_range(file.size)]
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(Self)
    }
}

impl FormatReader for OrcFormat {
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        _: &ReadOptions,
        _: &HeaderPolicy,
        _: usize,
    ) -> ReadResult<InferredFields> {
        let (_, footer) = open_file(split)?;
        Ok(cast::to_inferred_fields(
            to_arrow_schema(&list_columns(&footer)?).fields(),
            0,
        )?)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        _options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        let (file, footer) = open_file(split)?;
        batch_builder.check_schema(&to_arrow_schema(&list_columns(&footer)?))?;
        let projection = Projection::new(&footer, batch_builder.read_schema())?;
        let schema = to_arrow_schema(&projection.columns);
        let is_legacy = footer.calendar() == CalendarKind::JulianGregorian;
        let rebase = RebaseSpec::new(if is_legacy {
            RebaseMode::Legacy
        } else {
            RebaseMode::Corrected
        });
        for stripe in list_stripes(split, &footer) {
            let footer_range = get_stripe_footer_range(stripe);
            let stripe_footer: StripeFooter = read_message(&file, footer_range.clone())?;
            let stream_ranges = projection.locate_streams(stripe, &stripe_footer);
            let _leases = prefetch_columns(
                &*split.file,
                &sort_stream_ranges(&stream_ranges, split.file_meta.size),
            );
            let open_stripe = Stripe {
                file: &file,
                types: &footer.types,
                footer: &stripe_footer,
                stream_ranges,
            };
            let mut decoders = Vec::new();
            for (&column_id, column) in projection.column_ids.iter().zip(&projection.columns) {
                decoders.push(open_stripe.create_decoder(column_id, &column.ty)?);
            }
            let row_bytes = (stripe.data_length() / stripe.number_of_rows()).max(1);
            let batch_rows = (TARGET_BATCH_COMPRESSED_BYTES / row_bytes).clamp(1, MAX_BATCH_ROWS);
            for first_row in (0..stripe.number_of_rows()).step_by(batch_rows as usize) {
                let row_count = batch_rows.min(stripe.number_of_rows() - first_row) as usize;
                let arrays = column::decode_arrays(&mut decoders, row_count, None)?;
                let batch_options = RecordBatchOptions::new().with_row_count(Some(row_count));
                let batch =
                    RecordBatch::try_new_with_options(schema.clone(), arrays, &batch_options)
                        .map_err(Error::internal)?;
                batch_builder.push_batch(&rebase.rebase_batch(batch)?, None)?;
            }
            split.file.release(0..footer_range.end);
        }
        Ok(())
    }
}

fn create_corrupt_file_error(reason: &str) -> Error {
    Error::new(
        ErrorClass::UnreadableFile,
        format!("invalid ORC file: {reason}"),
    )
}

/// The columns of a file that a load decodes.
struct Projection {
    columns: Vec<Column>,
    column_ids: Vec<u32>,
    /// For each id in the type tree, whether it belongs to one of `columns`.
    is_id_used: Vec<bool>,
}

impl Projection {
    fn new(footer: &Footer, read_schema: &ReadSchema) -> Result<Self> {
        let columns = list_columns(footer)?;
        let column_ids = &footer.types[0].subtypes;
        let mut projection = Self {
            columns: Vec::new(),
            column_ids: Vec::new(),
            is_id_used: vec![false; footer.types.len()],
        };
        for index in read_schema.list_used_fields(&to_arrow_schema(&columns)) {
            projection.columns.push(columns[index].clone());
            projection.column_ids.push(column_ids[index]);
            // Ids are in preorder, so a column's descendants precede the next column.
            let end_id = column_ids
                .get(index + 1)
                .map_or(footer.types.len(), |&id| id as usize);
            projection.is_id_used[column_ids[index] as usize..end_id].fill(true);
        }
        Ok(projection)
    }

    fn has_all_columns(&self) -> bool {
        self.is_id_used[1..].iter().all(|&is_used| is_used)
    }

    /// Returns the byte range of each value stream of the projected columns.
    fn locate_streams(&self, stripe: &StripeInformation, footer: &StripeFooter) -> StreamRanges {
        let mut stream_ranges = HashMap::new();
        let mut start = stripe.offset();
        for stream in &footer.streams {
            let end = start.saturating_add(stream.length());
            if let Ok(kind) = StreamKind::try_from(stream.kind.unwrap_or(0))
                && self.is_id_used.get(stream.column() as usize) == Some(&true)
            {
                stream_ranges.insert((stream.column(), kind), start..end);
            }
            start = end;
        }
        stream_ranges
    }
}

/// Returns `stream_ranges` in file order, truncated to `file_size`.
fn sort_stream_ranges(stream_ranges: &StreamRanges, file_size: u64) -> Vec<Range<u64>> {
    let mut ranges: Vec<_> = stream_ranges
        .values()
        .map(|range| range.start..range.end.min(file_size))
        .collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}

fn get_stripe_footer_range(stripe: &StripeInformation) -> Range<u64> {
    let start = stripe
        .offset()
        .saturating_add(stripe.index_length())
        .saturating_add(stripe.data_length());
    start..start.saturating_add(stripe.footer_length())
}

/// Returns the stripes that have rows and start in `split`.
fn list_stripes<'a>(split: &OpenSplit, footer: &'a Footer) -> Vec<&'a StripeInformation> {
    let stripes = footer.stripes.iter();
    stripes
        .filter(|stripe| split.contains_offset(stripe.offset()) && stripe.number_of_rows() > 0)
        .collect()
}
