//! Parquet's integer encodings: varints, bit packing, the RLE/bit-packing hybrid and DELTA_BINARY_PACKED.

/// Appends `value` as an unsigned LEB128 varint.
pub fn write_varint(mut value: u64, output: &mut Vec<u8>) {
    while value >= 0x80 {
        output.push(value as u8 | 0x80);
        value >>= 7;
    }
    output.push(value as u8);
}

/// Appends `value` as a zigzag-encoded varint.
pub fn write_zigzag_varint(value: i64, output: &mut Vec<u8>) {
    write_varint(((value << 1) ^ (value >> 63)) as u64, output);
}

/// Returns the number of bits needed to represent `max_value`.
#[inline(always)]
pub fn get_bit_width(max_value: u64) -> usize {
    64 - max_value.leading_zeros() as usize
}

/// Appends `values`, whose count must be a multiple of 8, with `width` bits each.
#[inline(always)]
fn pack_bits<T: Copy + Into<u64>>(values: &[T], width: usize, output: &mut Vec<u8>) {
    let start = output.len();
    let length = values.len() * width / 8;
    output.resize(start + length + 8, 0);
    let destination = &mut output[start..];
    let mut position = 0;
    let mut pending_word = 0_u64;
    let mut pending_bit_count = 0;
    let mut push_word = |word: u64, width: usize| {
        pending_word |= word << pending_bit_count;
        pending_bit_count += width;
        destination[position..position + 8].copy_from_slice(&pending_word.to_le_bytes());
        position += pending_bit_count / 8;
        pending_word >>= pending_bit_count & !7;
        pending_bit_count &= 7;
    };
    // Adjacent values are combined into words of up to 56 bits first, which shortens the dependency chain.
    let combine_values = |group: &[T]| {
        group.iter().enumerate().fold(0, |word, (index, &value)| {
            word | value.into() << (index * width)
        })
    };
    match width {
        0 => {}
        1..=7 => values
            .as_chunks::<8>()
            .0
            .iter()
            .for_each(|group| push_word(combine_values(group), 8 * width)),
        8..=14 => values
            .as_chunks::<4>()
            .0
            .iter()
            .for_each(|group| push_word(combine_values(group), 4 * width)),
        15..=28 => values
            .as_chunks::<2>()
            .0
            .iter()
            .for_each(|group| push_word(combine_values(group), 2 * width)),
        29..=56 => values
            .iter()
            .for_each(|&value| push_word(value.into(), width)),
        _ => values.iter().for_each(|&value| {
            push_word(value.into() & 0xffff_ffff, 32);
            push_word(value.into() >> 32, width - 32);
        }),
    }
    output.truncate(start + length);
}

/// Appends a run of the hybrid encoding that repeats `value`, of `width` bits, `count` times.
pub fn write_rle_run(value: u64, count: usize, width: usize, output: &mut Vec<u8>) {
    write_varint((count as u64) << 1, output);
    output.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8)]);
}

/// Appends the header of a run of the hybrid encoding that has `count` bit-packed values.
pub fn write_packed_run_header(count: usize, output: &mut Vec<u8>) {
    write_varint((count.div_ceil(8) as u64) << 1 | 1, output);
}

/// Appends `values` as one run of the hybrid encoding. Page compression removes repetition within a bit-packed run.
#[inline(always)]
pub fn encode_hybrid<T: Copy + Default + PartialEq + Into<u64>>(
    values: &[T],
    width: usize,
    output: &mut Vec<u8>,
) {
    let Some(&first) = values.first() else { return };
    if values.iter().all(|&value| value == first) {
        return write_rle_run(first.into(), values.len(), width, output);
    }
    write_packed_run_header(values.len(), output);
    let (full_groups, remainder) = values.split_at(values.len() & !7);
    pack_bits(full_groups, width, output);
    if !remainder.is_empty() {
        let mut last_group = [T::default(); 8];
        last_group[..remainder.len()].copy_from_slice(remainder);
        pack_bits(&last_group, width, output);
    }
}

const BLOCK_LENGTH: usize = 512;
const MINIBLOCK_COUNT: usize = 4;

/// An integer type that has the DELTA_BINARY_PACKED encoding.
pub trait DeltaEncodable: bytemuck::Pod + Ord + Into<i128> {
    /// Appends the encoding of `values`. Differences wrap at the type's width, as readers expect.
    fn encode_deltas(values: &[Self], output: &mut Vec<u8>);
}

macro_rules! impl_delta_encodable {
    ($signed:ty, $unsigned:ty) => {
        impl DeltaEncodable for $signed {
            #[inline(always)]
            fn encode_deltas(values: &[$signed], output: &mut Vec<u8>) {
                for header_field in [BLOCK_LENGTH, MINIBLOCK_COUNT, values.len()] {
                    write_varint(header_field as u64, output);
                }
                write_zigzag_varint(values.first().copied().unwrap_or(0).into(), output);
                let mut deltas: [$unsigned; BLOCK_LENGTH] = [0; BLOCK_LENGTH];
                let successors = values.get(1..).unwrap_or_default();
                for (block, successors) in values
                    .chunks(BLOCK_LENGTH)
                    .zip(successors.chunks(BLOCK_LENGTH))
                {
                    let mut min_delta = <$signed>::MAX;
                    for (delta, (value, successor)) in
                        deltas.iter_mut().zip(block.iter().zip(successors))
                    {
                        min_delta = min_delta.min(successor.wrapping_sub(*value));
                        *delta = successor.wrapping_sub(*value) as $unsigned;
                    }
                    deltas[successors.len()..].fill(min_delta as $unsigned);
                    write_zigzag_varint(min_delta.into(), output);
                    let widths_offset = output.len();
                    output.extend([0; MINIBLOCK_COUNT]);
                    let miniblocks = deltas
                        .as_chunks_mut::<{ BLOCK_LENGTH / MINIBLOCK_COUNT }>()
                        .0;
                    for (index, miniblock) in miniblocks.iter_mut().enumerate() {
                        let mut combined_bits = 0;
                        for delta in miniblock.iter_mut() {
                            *delta = delta.wrapping_sub(min_delta as $unsigned);
                            combined_bits |= *delta;
                        }
                        let width = get_bit_width(combined_bits.into());
                        output[widths_offset + index] = width as u8;
                        pack_bits(miniblock, width, output);
                    }
                }
            }
        }
    };
}

impl_delta_encodable!(i32, u32);
impl_delta_encodable!(i64, u64);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_at_every_width_equals_a_loop_over_bits() {
        let mut rng = fastrand::Rng::with_seed(1);
        for width in 0..=64 {
            let values: Vec<u64> = (0..40)
                .map(|_| rng.u64(..).unbounded_shr(64 - width as u32))
                .collect();
            let mut expected = vec![0_u8; values.len() * width / 8];
            for bit_index in 0..values.len() * width {
                let bit = values[bit_index / width] >> (bit_index % width) & 1;
                expected[bit_index / 8] |= (bit as u8) << (bit_index % 8);
            }
            let mut actual = vec![0xff];
            pack_bits(&values, width, &mut actual);
            assert_eq!(actual[1..], expected, "width {width}");
        }
    }

    #[test]
    fn varints_have_the_standard_encoding() {
        let mut output = Vec::new();
        write_varint(300, &mut output);
        write_zigzag_varint(-1, &mut output);
        write_zigzag_varint(64, &mut output);
        assert_eq!(output, [0xac, 0x02, 0x01, 0x80, 0x01]);
    }
}
