//! Encodes one leaf column, with one page for each batch, and chooses the encoding from the values.
//!
//! Integers are DELTA_BINARY_PACKED unless their deltas are wide and a dictionary is effective. Other types start
//! with a dictionary, and fall back to PLAIN once it is ineffective.

use arrow::array::{Array, AsArray};
use arrow::datatypes::DataType;
use parquet::basic::{Encoding, PageType, Type};
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::schema::types::ColumnDescPtr;
use silt_types::simd::run_vectorized;
use silt_types::{Error, Result, SqlType};

use super::bits::{self, DeltaEncodable};
use super::compression::{Codec, Compressor};
use super::dictionary::Dictionary;
use super::layout::DataFileLayout;
use super::levels::{Levels, Selection};
use super::pages::{PageBuffer, count_page};
use super::stats::ColumnStats;
use super::values::{
    convert_values, gather_strings, gather_values, get_native_values, write_plain_strings,
};

/// The number of column chunks that are written without a dictionary after one was ineffective.
const DICTIONARY_RETRY_INTERVAL: u32 = 12;
/// The approximate size of a dictionary entry's key and hash table slots.
const DICTIONARY_ENTRY_OVERHEAD_BYTES: usize = 32;

/// The buffers that all columns of a file share.
pub struct ScratchBuffers {
    page_body: Vec<u8>,
    dictionary_indices: Vec<u32>,
    compressor: Compressor,
}

impl ScratchBuffers {
    /// Creates empty buffers, and a compressor for `codec`.
    pub fn new(codec: Codec) -> Self {
        Self {
            page_body: Vec::new(),
            dictionary_indices: Vec::new(),
            compressor: Compressor::new(codec),
        }
    }
}

/// Encodes the consecutive column chunks of one leaf column.
pub struct ColumnEncoder {
    descriptor: ColumnDescPtr,
    ty: SqlType,
    dictionary: Dictionary,
    /// `None` until the chunk's first values have been encoded.
    uses_dictionary: Option<bool>,
    /// The number of further chunks to write without a dictionary.
    chunks_until_dictionary_retry: u32,
    /// The number of leaf columns in the file.
    leaf_count: usize,
    dictionary_page: PageBuffer,
    data_pages: PageBuffer,
    allows_delta_encoding: bool,
    encoding_stats: Vec<PageEncodingStats>,
    /// The chunk's `num_values`, which includes NULLs.
    level_count: usize,
    stats: ColumnStats,
}

impl ColumnEncoder {
    /// Creates the encoder of the leaf of `layout` that `descriptor` describes.
    pub fn new(descriptor: ColumnDescPtr, ty: SqlType, layout: &DataFileLayout) -> Self {
        Self {
            descriptor,
            ty,
            dictionary: Dictionary::default(),
            uses_dictionary: None,
            chunks_until_dictionary_retry: 0,
            leaf_count: layout.leaf_types.len(),
            dictionary_page: PageBuffer::default(),
            data_pages: PageBuffer::default(),
            allows_delta_encoding: layout.options.allows_format_version_2,
            encoding_stats: Vec::new(),
            level_count: 0,
            stats: ColumnStats::default(),
        }
    }

    /// Returns the compressed size of the current chunk's data pages.
    pub fn data_page_bytes(&self) -> usize {
        self.data_pages.bytes.len()
    }

    /// Returns the approximate memory use of the current chunk's pages and dictionary.
    pub fn buffered_bytes(&self) -> usize {
        self.data_page_bytes()
            + self.dictionary.page.len()
            + DICTIONARY_ENTRY_OVERHEAD_BYTES * self.dictionary.len()
    }

    /// Appends a data page with `levels` and the values of `array` that they select.
    pub fn write_page(
        &mut self,
        array: &dyn Array,
        levels: &Levels,
        scratch: &mut ScratchBuffers,
    ) -> Result<()> {
        scratch.page_body.clear();
        levels.encode_levels(&mut scratch.page_body);
        let encoding = match levels.selection.len() {
            0 => Encoding::PLAIN,
            _ => self.encode_values(array, &levels.selection, scratch),
        };
        self.data_pages.push_page(
            &scratch.page_body,
            levels.level_count,
            Some(encoding),
            &mut scratch.compressor,
        )?;
        self.level_count += levels.level_count;
        self.stats.null_count += (levels.level_count - levels.selection.len()) as u64;
        count_page(&mut self.encoding_stats, PageType::DATA_PAGE, encoding);
        if self.uses_dictionary == Some(true) && !self.dictionary.is_effective(self.leaf_count) {
            self.uses_dictionary = Some(false);
            self.chunks_until_dictionary_retry = DICTIONARY_RETRY_INTERVAL;
            self.dictionary.release_hash_table();
        }
        Ok(())
    }

    /// Appends the selected values to the page body, and returns their encoding.
    fn encode_values(
        &mut self,
        array: &dyn Array,
        selection: &Selection,
        scratch: &mut ScratchBuffers,
    ) -> Encoding {
        match (array.data_type(), self.descriptor.physical_type()) {
            (DataType::Boolean, _) => {
                self.encode_booleans(array, selection, &mut scratch.page_body)
            }
            (DataType::Int8, _) => self.encode_integers::<i32, 4>(
                &convert_values(array, selection, |value: i8| value.into()),
                scratch,
            ),
            (DataType::Int16, _) => self.encode_integers::<i32, 4>(
                &convert_values(array, selection, |value: i16| value.into()),
                scratch,
            ),
            (DataType::Decimal128(..), Type::INT32) => self.encode_integers::<i32, 4>(
                &convert_values(array, selection, |value: i128| value as i32),
                scratch,
            ),
            (DataType::Decimal128(..), Type::INT64) => self.encode_integers::<i64, 8>(
                &convert_values(array, selection, |value: i128| value as i64),
                scratch,
            ),
            (DataType::Decimal128(..), _) => {
                self.stats
                    .add_integers(&gather_values::<i128>(&get_native_values(array), selection));
                self.encode_fixed_width(
                    &convert_values(array, selection, i128::to_be_bytes),
                    scratch,
                )
            }
            (_, Type::INT32) => self.encode_integers::<i32, 4>(
                &gather_values(&get_native_values(array), selection),
                scratch,
            ),
            (_, Type::INT64) => self.encode_integers::<i64, 8>(
                &gather_values(&get_native_values(array), selection),
                scratch,
            ),
            (_, Type::FLOAT) => self.encode_floats::<f32, 4>(
                &gather_values(&get_native_values(array), selection),
                scratch,
            ),
            (_, Type::DOUBLE) => self.encode_floats::<f64, 8>(
                &gather_values(&get_native_values(array), selection),
                scratch,
            ),
            (DataType::Utf8, _) => {
                let strings = array.as_string::<i32>();
                self.encode_strings(strings.offsets(), strings.values(), selection, scratch)
            }
            _ => {
                let strings = array.as_binary::<i32>();
                self.encode_strings(strings.offsets(), strings.values(), selection, scratch)
            }
        }
    }

    fn encode_booleans(
        &mut self,
        array: &dyn Array,
        selection: &Selection,
        output: &mut Vec<u8>,
    ) -> Encoding {
        let all_values = array.as_boolean().values();
        let values = match selection {
            Selection::Range(range) => all_values.slice(range.start, range.len()),
            Selection::Indices(indices) => indices
                .iter()
                .map(|&index| all_values.value(index as usize))
                .collect(),
        };
        self.stats
            .add_booleans(values.count_set_bits(), values.len());
        output.extend_from_slice(&values.sliced()[..values.len().div_ceil(8)]);
        Encoding::PLAIN
    }

    /// `N` is the size of `T`.
    fn encode_integers<T: DeltaEncodable, const N: usize>(
        &mut self,
        values: &[T],
        scratch: &mut ScratchBuffers,
    ) -> Encoding {
        self.stats.add_integers(values);
        let start = scratch.page_body.len();
        if self.allows_delta_encoding && self.uses_dictionary != Some(true) {
            run_vectorized(
                #[inline(always)]
                || T::encode_deltas(values, &mut scratch.page_body),
            );
            let encoded_bytes = scratch.page_body.len() - start;
            // With deltas of at most two bytes, a dictionary saves too little to justify the hashing.
            let uses_dictionary = *self
                .uses_dictionary
                .get_or_insert(encoded_bytes > 2 * values.len() + 32);
            if !uses_dictionary && encoded_bytes < N * values.len() {
                return Encoding::DELTA_BINARY_PACKED;
            }
            scratch.page_body.truncate(start);
        }
        self.encode_fixed_width::<N>(bytemuck::cast_slice::<T, u8>(values).as_chunks().0, scratch)
    }

    /// `N` is the size of `T`.
    fn encode_floats<T: bytemuck::Pod + Into<f64>, const N: usize>(
        &mut self,
        values: &[T],
        scratch: &mut ScratchBuffers,
    ) -> Encoding {
        self.stats.add_floats(values);
        self.encode_fixed_width::<N>(bytemuck::cast_slice::<T, u8>(values).as_chunks().0, scratch)
    }

    fn encode_fixed_width<const N: usize>(
        &mut self,
        values: &[[u8; N]],
        scratch: &mut ScratchBuffers,
    ) -> Encoding {
        if *self.uses_dictionary.get_or_insert(true) {
            run_vectorized(
                #[inline(always)]
                || {
                    self.dictionary
                        .intern_fixed_width(values, &mut scratch.dictionary_indices)
                },
            );
            return self.encode_dictionary_indices(scratch);
        }
        scratch.page_body.extend_from_slice(values.as_flattened());
        Encoding::PLAIN
    }

    fn encode_dictionary_indices(&self, scratch: &mut ScratchBuffers) -> Encoding {
        let width = bits::get_bit_width(self.dictionary.len() as u64 - 1).max(1);
        scratch.page_body.push(width as u8);
        run_vectorized(
            #[inline(always)]
            || bits::encode_hybrid(&scratch.dictionary_indices, width, &mut scratch.page_body),
        );
        Encoding::RLE_DICTIONARY
    }

    fn encode_strings(
        &mut self,
        offsets: &[i32],
        data: &[u8],
        selection: &Selection,
        scratch: &mut ScratchBuffers,
    ) -> Encoding {
        let (offsets, data) = gather_strings(offsets, data, selection);
        if *self.uses_dictionary.get_or_insert(true) {
            run_vectorized(
                #[inline(always)]
                || {
                    self.dictionary
                        .intern_strings(&offsets, &data, &mut scratch.dictionary_indices)
                },
            );
            return self.encode_dictionary_indices(scratch);
        }
        run_vectorized(
            #[inline(always)]
            || {
                let strings = offsets
                    .array_windows()
                    .map(|&[start, end]| (&data[start as usize..], (end - start) as usize));
                self.stats.add_strings(strings);
                write_plain_strings(&offsets, &data, &mut scratch.page_body);
            },
        );
        Encoding::PLAIN
    }

    /// Completes the chunk, which will be written at `offset`, and merges its statistics into `file_stats`.
    pub fn finish_chunk(
        &mut self,
        offset: u64,
        file_stats: &mut ColumnStats,
        scratch: &mut ScratchBuffers,
    ) -> Result<ColumnChunkMetaData> {
        let has_dictionary = self.dictionary.len() > 0;
        if has_dictionary {
            self.write_dictionary_page(&mut scratch.compressor)?;
        }
        // Levels are RLE encoded.
        let encodings = self
            .encoding_stats
            .iter()
            .map(|entry| entry.encoding)
            .chain([Encoding::RLE])
            .collect();
        file_stats.merge(&self.stats);
        let Self {
            dictionary_page,
            data_pages,
            ..
        } = self;
        ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_compression(scratch.compressor.codec().to_parquet())
            .set_encodings(encodings)
            .set_page_encoding_stats(std::mem::take(&mut self.encoding_stats))
            .set_num_values(std::mem::take(&mut self.level_count) as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(offset as i64))
            .set_data_page_offset(offset as i64 + dictionary_page.bytes.len() as i64)
            .set_total_compressed_size(
                (dictionary_page.bytes.len() + data_pages.bytes.len()) as i64,
            )
            .set_total_uncompressed_size(
                (dictionary_page.uncompressed_size + data_pages.uncompressed_size) as i64,
            )
            .set_statistics(std::mem::take(&mut self.stats).to_parquet(&self.ty, &self.descriptor))
            .build()
            .map_err(Error::internal)
    }

    fn write_dictionary_page(&mut self, compressor: &mut Compressor) -> Result<()> {
        let physical_type = self.descriptor.physical_type();
        // Dictionary-encoded strings enter the statistics here, once for each distinct value.
        if physical_type == Type::BYTE_ARRAY {
            self.stats.add_strings(self.dictionary.iter_strings());
        }
        let added_count = usize::from(add_positive_zero(&mut self.dictionary.page, physical_type));
        self.dictionary_page.push_page(
            &self.dictionary.page,
            self.dictionary.len() + added_count,
            None,
            compressor,
        )?;
        count_page(
            &mut self.encoding_stats,
            PageType::DICTIONARY_PAGE,
            Encoding::PLAIN,
        );
        Ok(())
    }

    /// Returns the dictionary page and the data pages of a finished chunk.
    pub fn chunk_buffers(&self) -> [&[u8]; 2] {
        [&self.dictionary_page.bytes, &self.data_pages.bytes]
    }

    /// Discards the finished chunk, and decides whether the next one tries a dictionary.
    pub fn start_chunk(&mut self) {
        if self.dictionary.has_mostly_distinct_values() {
            self.chunks_until_dictionary_retry = DICTIONARY_RETRY_INTERVAL;
        }
        self.dictionary.clear();
        self.dictionary_page.clear();
        self.data_pages.clear();
        self.uses_dictionary = (self.chunks_until_dictionary_retry > 0).then_some(false);
        self.chunks_until_dictionary_retry = self.chunks_until_dictionary_retry.saturating_sub(1);
    }
}

/// Appends 0.0 to a floating-point dictionary whose only zero is -0.0. Returns `true` if it did.
///
/// Spark skips a row group for `x = 0` or `x >= 0` if its dictionary has no entry with the same bits.
fn add_positive_zero(page: &mut Vec<u8>, physical_type: Type) -> bool {
    fn add_zero<const N: usize>(page: &mut Vec<u8>, negative_zero: [u8; N]) -> bool {
        let entries = page.as_chunks::<N>().0;
        let is_missing = entries.contains(&negative_zero) && !entries.contains(&[0; N]);
        if is_missing {
            page.extend([0; N]);
        }
        is_missing
    }
    match physical_type {
        Type::FLOAT => add_zero(page, (-0.0_f32).to_le_bytes()),
        Type::DOUBLE => add_zero(page, (-0.0_f64).to_le_bytes()),
        _ => false,
    }
}
