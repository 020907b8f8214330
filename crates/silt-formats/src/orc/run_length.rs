//! Decodes ORC's run-length encodings of integers, bytes and booleans.

use arrow::buffer::{BooleanBuffer, Buffer};
use silt_types::Result;

use super::create_corrupt_file_error;
use super::stream::Stream;

/// An upper bound on the encoded size of one run of integers.
const MAX_RUN_BYTES: usize = 4608;
const MAX_RUN_LENGTH: usize = 512;
/// The number of repetitions that a count of 0 in a run's header denotes.
const MIN_REPEAT_COUNT: usize = 3;

// The sub-encodings of version 2, from the top two bits of a run's header. The fourth is DELTA.
const SHORT_REPEAT: u8 = 0;
const DIRECT: u8 = 1;
const PATCHED_BASE: u8 = 2;

/// Decodes version 1 or 2 of the integer run-length encoding.
pub struct IntegerDecoder {
    stream: Stream,
    is_signed: bool,
    is_version_2: bool,
    /// The values of the last run that have not been returned yet.
    buffered_values: Vec<i64>,
}

impl IntegerDecoder {
    /// Creates a decoder of `stream`.
    pub fn new(stream: Stream, is_signed: bool, is_version_2: bool) -> Self {
        Self {
            stream,
            is_signed,
            is_version_2,
            buffered_values: Vec::new(),
        }
    }

    /// Decodes the next `count` integers.
    pub fn read_values(&mut self, count: usize) -> Result<Vec<i64>> {
        let mut values = Vec::with_capacity(count.min(1 << 16) + MAX_RUN_LENGTH);
        values.append(&mut self.buffered_values);
        while values.len() < count {
            let bytes = self.stream.peek_bytes(MAX_RUN_BYTES)?;
            let mut position = 0;
            let decode_run = if self.is_version_2 {
                decode_v2_run
            } else {
                decode_v1_run
            };
            decode_run(bytes, &mut position, self.is_signed, &mut values)
                .ok_or_else(|| create_corrupt_file_error("a run of integers is malformed"))?;
            self.stream.consume(position)?;
        }
        self.buffered_values.extend(values.drain(count..));
        Ok(values)
    }
}

#[inline(always)]
fn decode_zigzag(zigzag: i64) -> i64 {
    (zigzag as u64 >> 1) as i64 ^ -(zigzag & 1)
}

/// Reads the unsigned varint at `position`, and advances `position`. Returns `None` if it is truncated or too long.
#[inline(always)]
pub fn read_varint(bytes: &[u8], position: &mut usize) -> Option<u128> {
    let mut value = 0;
    for shift in (0..128).step_by(7) {
        let byte = *bytes.get(*position)?;
        *position += 1;
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn read_integer(bytes: &[u8], position: &mut usize, is_signed: bool) -> Option<i64> {
    let value = read_varint(bytes, position)? as i64;
    Some(if is_signed {
        decode_zigzag(value)
    } else {
        value
    })
}

/// Returns the integer in the first `length` of `bytes`, which must have at least 8 bytes.
#[inline(always)]
fn read_big_endian(bytes: &[u8], length: usize) -> i64 {
    (u64::from_be_bytes(bytes[..8].try_into().expect("the slice has 8 bytes")) >> (64 - 8 * length))
        as i64
}

/// Returns the bit width that the low 5 bits of `code` denote.
fn decode_bit_width(code: u8) -> usize {
    match code & 31 {
        code @ ..24 => usize::from(code) + 1,
        code => [26, 28, 30, 32, 40, 48, 56, 64][usize::from(code) - 24],
    }
}

/// Appends `count` big-endian values of `width` bits to `output`, and advances `position`.
#[inline(always)]
fn unpack_bits(
    bytes: &[u8],
    position: &mut usize,
    count: usize,
    width: usize,
    output: &mut Vec<i64>,
) -> Option<()> {
    let length = (count * width).div_ceil(8);
    let packed = bytes.get(*position..*position + length + 8)?;
    output.extend((0..count).map(|index| {
        let word = u64::from_be_bytes(
            packed[index * width / 8..][..8]
                .try_into()
                .expect("the slice has 8 bytes"),
        );
        (word << (index * width % 8) >> (64 - width)) as i64
    }));
    *position += length;
    Some(())
}

/// Appends the version 1 run at the start of `bytes` to `output`, and sets `position` to its end.
fn decode_v1_run(
    bytes: &[u8],
    position: &mut usize,
    is_signed: bool,
    output: &mut Vec<i64>,
) -> Option<()> {
    let header = bytes[0] as i8;
    if header < 0 {
        *position = 1;
        for _ in 0..header.unsigned_abs() {
            output.push(read_integer(bytes, position, is_signed)?);
        }
        return Some(());
    }
    let delta = i64::from(bytes[1] as i8);
    let count = i64::from(header) + MIN_REPEAT_COUNT as i64;
    *position = 2;
    let base = read_integer(bytes, position, is_signed)?;
    output.extend((0..count).map(|index| base.wrapping_add(index * delta)));
    Some(())
}

/// Appends the version 2 run at the start of `bytes` to `output`, and sets `position` to its end.
fn decode_v2_run(
    bytes: &[u8],
    position: &mut usize,
    is_signed: bool,
    output: &mut Vec<i64>,
) -> Option<()> {
    let header = bytes[0];
    let run_start = output.len();
    let width = decode_bit_width(header >> 1);
    let count = (usize::from(header & 1) << 8 | usize::from(bytes[1])) + 1;
    *position = 2;
    match header >> 6 {
        SHORT_REPEAT => {
            let value_bytes = usize::from(header >> 3) + 1;
            *position = 1 + value_bytes;
            let encoded = read_big_endian(&bytes[1..], value_bytes);
            let value = if is_signed {
                decode_zigzag(encoded)
            } else {
                encoded
            };
            output.extend(std::iter::repeat_n(
                value,
                usize::from(header & 7) + MIN_REPEAT_COUNT,
            ));
        }
        DIRECT => {
            unpack_bits(bytes, position, count, width, output)?;
            if is_signed {
                for value in &mut output[run_start..] {
                    *value = decode_zigzag(*value);
                }
            }
        }
        PATCHED_BASE => {
            let base_bytes = usize::from(bytes[2] >> 5) + 1;
            let patch_width = decode_bit_width(bytes[2]);
            let gap_width = usize::from(bytes[3] >> 5) + 1;
            let encoded_base = read_big_endian(&bytes[4..], base_bytes);
            let sign_bit = 1 << (8 * base_bytes - 1);
            let base = if encoded_base & sign_bit == 0 {
                encoded_base
            } else {
                -(encoded_base & !sign_bit)
            };
            *position = 4 + base_bytes;
            unpack_bits(bytes, position, count, width, output)?;
            let entry_width = (0..32)
                .map(decode_bit_width)
                .find(|&width| width >= patch_width + gap_width)?;
            let mut patch_entries = Vec::new();
            unpack_bits(
                bytes,
                position,
                usize::from(bytes[3] & 31),
                entry_width,
                &mut patch_entries,
            )?;
            let mut index = run_start;
            for entry in patch_entries {
                index += (entry as u64 >> patch_width) as usize;
                *output.get_mut(index)? |=
                    (entry & ((1 << patch_width) - 1)).checked_shl(width as u32)?;
            }
            for value in &mut output[run_start..] {
                *value = value.wrapping_add(base);
            }
        }
        _ => {
            let base = read_integer(bytes, position, is_signed)?;
            let first_delta = read_integer(bytes, position, true)?;
            let is_fixed_delta = header >> 1 & 31 == 0;
            if is_fixed_delta {
                output.extend(
                    (0..count as i64)
                        .map(|index| base.wrapping_add(index.wrapping_mul(first_delta))),
                );
                return Some(());
            }
            let mut value = base.wrapping_add(first_delta);
            output.extend([base, value]);
            unpack_bits(bytes, position, count.checked_sub(2)?, width, output)?;
            for slot in &mut output[run_start + 2..] {
                value = if first_delta < 0 {
                    value.wrapping_sub(*slot)
                } else {
                    value.wrapping_add(*slot)
                };
                *slot = value;
            }
        }
    }
    Some(())
}

/// Decodes the byte run-length encoding, in which booleans are stored too, eight to a byte.
pub struct ByteDecoder {
    stream: Stream,
    /// The decoded bytes that have not been returned yet.
    buffered_bytes: Vec<u8>,
    /// The number of bits of the first buffered byte that have been returned.
    bit_offset: usize,
}

impl ByteDecoder {
    /// Creates a decoder of `stream`.
    pub fn new(stream: Stream) -> Self {
        Self {
            stream,
            buffered_bytes: Vec::new(),
            bit_offset: 0,
        }
    }

    fn fill_buffer(&mut self, min_length: usize) -> Result<()> {
        while self.buffered_bytes.len() < min_length {
            let header = self.stream.read_bytes(1)?[0] as i8;
            if header >= 0 {
                let value = self.stream.read_bytes(1)?[0];
                self.buffered_bytes.extend(std::iter::repeat_n(
                    value,
                    header as usize + MIN_REPEAT_COUNT,
                ));
            } else {
                self.buffered_bytes
                    .extend_from_slice(self.stream.read_bytes(header.unsigned_abs().into())?);
            }
        }
        Ok(())
    }

    /// Decodes the next `count` bytes.
    pub fn read_bytes(&mut self, count: usize) -> Result<Vec<u8>> {
        self.fill_buffer(count)?;
        Ok(self.buffered_bytes.drain(..count).collect())
    }

    /// Decodes the next `count` booleans.
    pub fn read_booleans(&mut self, count: usize) -> Result<BooleanBuffer> {
        let start_bit = self.bit_offset;
        let end_bit = start_bit + count;
        self.fill_buffer(end_bit.div_ceil(8))?;
        // ORC starts at the most significant bit, and Arrow at the least significant.
        let bytes: Buffer = self.buffered_bytes[..end_bit.div_ceil(8)]
            .iter()
            .map(|byte| byte.reverse_bits())
            .collect();
        self.buffered_bytes.drain(..end_bit / 8);
        self.bit_offset = end_bit % 8;
        Ok(BooleanBuffer::new(bytes, start_bit, count))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::proto::CompressionKind;
    use super::super::stream::OrcFile;
    use super::*;

    fn create_stream(bytes: &[u8]) -> Stream {
        let file = OrcFile {
            content: Arc::new(bytes.to_vec()),
            codec: CompressionKind::None,
            compression_block_size: 0,
        };
        Stream::new(&file, 0..bytes.len() as u64).unwrap()
    }

    #[test]
    fn version_1_runs_are_decoded_across_calls() {
        // Five values from 10 with a delta of -2, then the literals -1 and 64.
        let mut decoder =
            IntegerDecoder::new(create_stream(&[2, 0xfe, 20, 0xfe, 1, 0x80, 1]), true, false);
        assert_eq!(decoder.read_values(3).unwrap(), [10, 8, 6]);
        assert_eq!(decoder.read_values(4).unwrap(), [4, 2, -1, 64]);
        assert!(decoder.read_values(1).is_err());
    }

    #[test]
    fn each_version_2_sub_encoding_is_decoded_and_rejected_if_truncated() {
        let cases: [(&[u8], &[i64]); 5] = [
            (&[0x09, 0x01, 0x00], &[256; 4]),
            (&[0x46, 0x02, 0x1f, 0x70], &[1, 15, 7]),
            // The base is 100, and a patch of 3 above the 4 low bits applies to index 1.
            (
                &[0x86, 0x02, 0x01, 0x01, 100, 0x12, 0x30, 0xe0],
                &[101, 150, 103],
            ),
            (&[0xc0, 0x03, 5, 6], &[5, 8, 11, 14]),
            (&[0xc6, 0x03, 50, 1, 0x2a], &[50, 49, 47, 37]),
        ];
        for (bytes, expected) in cases {
            let mut decoder = IntegerDecoder::new(create_stream(bytes), false, true);
            assert_eq!(decoder.read_values(expected.len()).unwrap(), expected);
            let mut decoder =
                IntegerDecoder::new(create_stream(&bytes[..bytes.len() - 1]), false, true);
            assert!(decoder.read_values(expected.len()).is_err(), "{bytes:?}");
        }
    }

    #[test]
    fn booleans_continue_within_a_byte() {
        let mut decoder = ByteDecoder::new(create_stream(&[0xfe, 0b1010_0001, 0b1000_0000]));
        let mut bits = Vec::new();
        for count in [3, 4, 3] {
            bits.extend(decoder.read_booleans(count).unwrap().iter().map(u8::from));
        }
        assert_eq!(bits, [1, 0, 1, 0, 0, 0, 0, 1, 1, 0]);
    }
}
