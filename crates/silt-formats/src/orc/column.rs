//! Decodes one column of a stripe, one batch at a time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use silt_types::builder::{build_repeated_array, build_struct_array};
use silt_types::text::Zone;
use silt_types::text::swar::PaddedSlice;
use silt_types::{Result, SqlType};

use super::arrays::{
    build_byte_array, build_offsets, build_primitive_array, decode_decimals, decode_timestamps,
    narrow_integers, scatter_booleans, scatter_values,
};
use super::proto::{EncodingKind, StreamKind, StripeFooter, Type, TypeKind};
use super::run_length::{ByteDecoder, IntegerDecoder};
use super::stream::{OrcFile, Stream};
use super::{StreamRanges, create_corrupt_file_error};

/// The number of bytes after the last string, which let a short string be copied at a fixed width.
const STRING_PADDING_BYTES: usize = 32;

/// A stripe whose footer has been read.
pub struct Stripe<'a> {
    pub file: &'a OrcFile,
    /// The file's types, by column id.
    pub types: &'a [Type],
    pub footer: &'a StripeFooter,
    pub stream_ranges: StreamRanges,
}

/// Decodes the streams of one column, and of its descendants, into arrays.
pub struct ColumnDecoder {
    /// The decoder of the PRESENT stream, which a column without NULLs may omit.
    validity: Option<ByteDecoder>,
    data_type: DataType,
    values: ValueDecoder,
}

enum ValueDecoder {
    Boolean(ByteDecoder),
    Byte(ByteDecoder),
    Integer(IntegerDecoder),
    Float(Stream),
    Decimal {
        unscaled_values: Stream,
        scales: IntegerDecoder,
        column_scale: i64,
    },
    Timestamp {
        seconds: IntegerDecoder,
        nanos: IntegerDecoder,
        zone: Zone,
    },
    DirectString {
        lengths: IntegerDecoder,
        data: Stream,
    },
    DictionaryString {
        indices: IntegerDecoder,
        offsets: OffsetBuffer<i32>,
        data: Vec<u8>,
    },
    Repeated {
        lengths: IntegerDecoder,
        children: Vec<ColumnDecoder>,
    },
    Struct(Vec<ColumnDecoder>),
    Union {
        tags: ByteDecoder,
        children: Vec<ColumnDecoder>,
    },
}

impl Stripe<'_> {
    /// Creates the decoder of the column `id`, whose Delta type is `ty`.
    pub fn create_decoder(&self, id: u32, ty: &SqlType) -> Result<ColumnDecoder> {
        let values = self.create_value_decoder(id, ty)?;
        let mut validity = None;
        if self
            .stream_ranges
            .get(&(id, StreamKind::Present))
            .is_some_and(|range| !range.is_empty())
        {
            validity = Some(ByteDecoder::new(self.open_stream(id, StreamKind::Present)?));
        }
        Ok(ColumnDecoder {
            validity,
            data_type: ty.to_arrow(),
            values,
        })
    }

    fn create_value_decoder(&self, id: u32, ty: &SqlType) -> Result<ValueDecoder> {
        let Some(encoding) = self.footer.columns.get(id as usize) else {
            return Err(create_corrupt_file_error(&format!(
                "a stripe has no encoding for column {id}"
            )));
        };
        let is_version_2 = matches!(
            encoding.kind(),
            EncodingKind::DirectV2 | EncodingKind::DictionaryV2
        );
        let open_data = || self.open_stream(id, StreamKind::Data);
        let open_signed = |kind| {
            self.open_stream(id, kind)
                .map(|data| IntegerDecoder::new(data, true, is_version_2))
        };
        let open_unsigned = |kind| {
            self.open_stream(id, kind)
                .map(|data| IntegerDecoder::new(data, false, is_version_2))
        };
        Ok(match (self.types[id as usize].kind(), ty) {
            (TypeKind::Boolean, _) => ValueDecoder::Boolean(ByteDecoder::new(open_data()?)),
            (TypeKind::Byte, _) => ValueDecoder::Byte(ByteDecoder::new(open_data()?)),
            (TypeKind::Short | TypeKind::Int | TypeKind::Long | TypeKind::Date, _) => {
                ValueDecoder::Integer(open_signed(StreamKind::Data)?)
            }
            (TypeKind::Float | TypeKind::Double, _) => ValueDecoder::Float(open_data()?),
            (_, &SqlType::Decimal { scale, .. }) => ValueDecoder::Decimal {
                unscaled_values: open_data()?,
                scales: open_signed(StreamKind::Secondary)?,
                column_scale: scale.into(),
            },
            (kind @ (TypeKind::Timestamp | TypeKind::TimestampInstant), _) => {
                ValueDecoder::Timestamp {
                    zone: if kind == TypeKind::Timestamp {
                        self.parse_writer_zone()?
                    } else {
                        Zone::UTC
                    },
                    seconds: open_signed(StreamKind::Data)?,
                    nanos: open_unsigned(StreamKind::Secondary)?,
                }
            }
            (TypeKind::List | TypeKind::Map, _) => ValueDecoder::Repeated {
                lengths: open_unsigned(StreamKind::Length)?,
                children: self.create_child_decoders(id, ty)?,
            },
            (TypeKind::Struct, _) => ValueDecoder::Struct(self.create_child_decoders(id, ty)?),
            (TypeKind::Union, _) => ValueDecoder::Union {
                tags: ByteDecoder::new(open_data()?),
                children: self.create_child_decoders(id, ty)?,
            },
            _ if matches!(
                encoding.kind(),
                EncodingKind::Direct | EncodingKind::DirectV2
            ) =>
            {
                ValueDecoder::DirectString {
                    lengths: open_unsigned(StreamKind::Length)?,
                    data: open_data()?,
                }
            }
            _ => {
                let entry_count = encoding.dictionary_size() as usize;
                let offsets =
                    build_offsets(&open_unsigned(StreamKind::Length)?.read_values(entry_count)?)?;
                let mut stream = self.open_stream(id, StreamKind::DictionaryData)?;
                let data = [
                    stream.read_bytes(offsets[entry_count] as usize)?,
                    &[0; STRING_PADDING_BYTES],
                ]
                .concat();
                ValueDecoder::DictionaryString {
                    indices: open_unsigned(StreamKind::Data)?,
                    offsets,
                    data,
                }
            }
        })
    }

    fn create_child_decoders(&self, id: u32, ty: &SqlType) -> Result<Vec<ColumnDecoder>> {
        let children = self.types[id as usize].subtypes.iter().zip(ty.children());
        children
            .map(|(&child_id, child_type)| self.create_decoder(child_id, child_type))
            .collect()
    }

    /// Opens a stream of the column `id`. A stream that the stripe omits is empty.
    fn open_stream(&self, id: u32, kind: StreamKind) -> Result<Stream> {
        Stream::new(
            self.file,
            self.stream_ranges
                .get(&(id, kind))
                .cloned()
                .unwrap_or_default(),
        )
    }

    fn parse_writer_zone(&self) -> Result<Zone> {
        match self.footer.writer_timezone() {
            "" => Ok(Zone::UTC),
            name => Zone::parse_java(name).ok_or_else(|| {
                create_corrupt_file_error(&format!("unknown `writerTimezone` `{name:.60}`"))
            }),
        }
    }
}

/// Decodes the next `row_count` rows of each of `decoders`.
pub fn decode_arrays(
    decoders: &mut [ColumnDecoder],
    row_count: usize,
    parent_nulls: Option<&NullBuffer>,
) -> Result<Vec<ArrayRef>> {
    decoders
        .iter_mut()
        .map(|decoder| decoder.decode_array(row_count, parent_nulls))
        .collect()
}

impl ColumnDecoder {
    /// Returns the NULLs of the next `row_count` rows, including `parent_nulls`, or `None` if there are none.
    fn decode_nulls(
        &mut self,
        row_count: usize,
        parent_nulls: Option<&NullBuffer>,
    ) -> Result<Option<NullBuffer>> {
        let nulls = match &mut self.validity {
            Some(validity) => {
                let bits = validity
                    .read_booleans(row_count - parent_nulls.map_or(0, NullBuffer::null_count))?;
                Some(NullBuffer::new(scatter_booleans(bits, parent_nulls)))
            }
            None => parent_nulls.cloned(),
        };
        Ok(nulls.filter(|nulls| nulls.null_count() > 0))
    }

    /// Decodes the next `row_count` rows. The streams contain nothing for a row in which the parent is NULL.
    fn decode_array(
        &mut self,
        row_count: usize,
        parent_nulls: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        let nulls = self.decode_nulls(row_count, parent_nulls)?;
        let value_count = row_count - nulls.as_ref().map_or(0, NullBuffer::null_count);
        let data_type = &self.data_type;
        match &mut self.values {
            ValueDecoder::Boolean(decoder) => {
                let values = scatter_booleans(decoder.read_booleans(value_count)?, nulls.as_ref());
                Ok(Arc::new(BooleanArray::new(values, nulls)))
            }
            ValueDecoder::Byte(decoder) => {
                build_primitive_array(data_type, decoder.read_bytes(value_count)?, nulls)
            }
            ValueDecoder::Integer(decoder) => {
                let values = decoder.read_values(value_count)?;
                match data_type.primitive_width() {
                    Some(2) => {
                        build_primitive_array(data_type, narrow_integers::<i16>(values)?, nulls)
                    }
                    Some(4) => {
                        build_primitive_array(data_type, narrow_integers::<i32>(values)?, nulls)
                    }
                    _ => build_primitive_array(data_type, values, nulls),
                }
            }
            ValueDecoder::Float(stream) if *data_type == DataType::Float32 => {
                let values = stream.read_bytes(4 * value_count)?.as_chunks().0;
                build_primitive_array(
                    data_type,
                    values
                        .iter()
                        .map(|bytes| f32::from_le_bytes(*bytes))
                        .collect(),
                    nulls,
                )
            }
            ValueDecoder::Float(stream) => {
                let values = stream.read_bytes(8 * value_count)?.as_chunks().0;
                build_primitive_array(
                    data_type,
                    values
                        .iter()
                        .map(|bytes| f64::from_le_bytes(*bytes))
                        .collect(),
                    nulls,
                )
            }
            ValueDecoder::Decimal {
                unscaled_values,
                scales,
                column_scale,
            } => {
                let values = decode_decimals(
                    unscaled_values,
                    &scales.read_values(value_count)?,
                    *column_scale,
                )?;
                build_primitive_array(data_type, values, nulls)
            }
            ValueDecoder::Timestamp {
                seconds,
                nanos,
                zone,
            } => {
                let seconds = seconds.read_values(value_count)?;
                let values = decode_timestamps(seconds, &nanos.read_values(value_count)?, *zone)?;
                build_primitive_array(data_type, values, nulls)
            }
            ValueDecoder::DirectString { lengths, data } => {
                let offsets = build_offsets(&scatter_values(
                    lengths.read_values(value_count)?,
                    nulls.as_ref(),
                ))?;
                let data = data.read_bytes(offsets[row_count] as usize)?.to_vec();
                build_byte_array(data_type, offsets, data, nulls)
            }
            ValueDecoder::DictionaryString {
                indices,
                offsets,
                data,
            } => {
                let indices = indices.read_values(value_count)?;
                let (offsets, data) =
                    gather_dictionary_entries(&indices, offsets, data, nulls.as_ref())?;
                build_byte_array(data_type, offsets, data, nulls)
            }
            ValueDecoder::Repeated { lengths, children } => {
                let offsets = build_offsets(&scatter_values(
                    lengths.read_values(value_count)?,
                    nulls.as_ref(),
                ))?;
                let arrays = decode_arrays(children, offsets[row_count] as usize, None)?;
                if let [keys, _] = &arrays[..]
                    && keys.null_count() > 0
                {
                    return Err(create_corrupt_file_error("a map has a NULL key"));
                }
                build_repeated_array(data_type, offsets, arrays, nulls)
            }
            ValueDecoder::Struct(children) => build_struct_array(
                data_type,
                decode_arrays(children, row_count, nulls.as_ref())?,
                nulls,
                row_count,
            ),
            ValueDecoder::Union { tags, children } => {
                let tags = scatter_values(
                    tags.read_bytes(value_count)?
                        .into_iter()
                        .map(Some)
                        .collect(),
                    nulls.as_ref(),
                );
                let mut arrays = Vec::new();
                for (child, child_tag) in children.iter_mut().zip(0..=u8::MAX) {
                    let child_nulls = tags.iter().map(|&tag| tag == Some(child_tag)).collect();
                    arrays.push(child.decode_array(row_count, Some(&child_nulls))?);
                }
                build_struct_array(data_type, arrays, nulls, row_count)
            }
        }
    }
}

/// Returns the offsets and data of the dictionary entries at `indices`, with an empty string for each of `nulls`.
#[inline(always)]
fn gather_dictionary_entries(
    indices: &[i64],
    entry_offsets: &[i32],
    entry_data: &[u8],
    nulls: Option<&NullBuffer>,
) -> Result<(OffsetBuffer<i32>, Vec<u8>)> {
    let entry_count = entry_offsets.len() - 1;
    // A fold without an early exit is vectorized.
    if indices.iter().fold(false, |is_invalid, &index| {
        is_invalid | (index as usize >= entry_count)
    }) {
        return Err(create_corrupt_file_error(&format!(
            "an index is outside a dictionary of {entry_count} entries"
        )));
    }
    let lengths: Vec<_> = indices
        .iter()
        .map(|&index| i64::from(entry_offsets[index as usize + 1] - entry_offsets[index as usize]))
        .collect();
    let offsets = build_offsets(&scatter_values(lengths.clone(), nulls))?;
    let mut data = Vec::with_capacity(offsets[offsets.len() - 1] as usize + STRING_PADDING_BYTES);
    for (&index, length) in indices.iter().zip(lengths) {
        PaddedSlice::new(
            &entry_data[entry_offsets[index as usize] as usize..],
            length as usize,
        )
        .append_to(&mut data);
    }
    Ok((offsets, data))
}
