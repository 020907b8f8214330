//! A Snappy compressor for pages with many matches, such as those of strings.
//!
//! A conventional compressor mispredicts a branch at nearly every match. This one searches without branches, in
//! several segments of the input (lanes) at once to overlap cache misses, and writes the matches afterwards. It takes
//! one step for each unmatched byte, so the `snap` crate is faster for other pages.

use std::hint::select_unpredictable;

use silt_types::simd::{compute_equality_mask, run_vectorized};

use super::bits::write_varint;

const LANE_COUNT: usize = 4;
const MAX_LANE_BYTES: usize = 64 << 10;
const HASH_BITS: u32 = 13;
const MIN_MATCH_LENGTH: usize = 4;
/// The number of bytes that are compared at once. Two windows are the maximum length of a Snappy copy.
const WINDOW_BYTES: usize = 32;
const MAX_LANE_MATCHES: usize = MAX_LANE_BYTES / MIN_MATCH_LENGTH;

/// The search state of one segment. The matches are in parallel arrays, so that encoding them is vectorized.
struct Lane {
    /// For each hash of five bytes, the low 16 bits of the position of its last occurrence.
    hash_table: [u16; 1 << HASH_BITS],
    positions: [u32; MAX_LANE_MATCHES],
    /// The offset of each match in the low 16 bits, and its length in the high 16 bits.
    offsets_and_lengths: [u32; MAX_LANE_MATCHES],
}

/// Compresses pages in the raw Snappy format, and reuses its tables between them.
#[derive(Default)]
pub struct SnappyEncoder {
    lanes: Vec<Lane>,
}

impl SnappyEncoder {
    /// Compresses `input` into `output`, and returns the compressed length.
    ///
    /// `output` must have at least `snap::raw::max_compress_len(input.len())` plus [`WINDOW_BYTES`] bytes.
    pub fn compress(&mut self, input: &[u8], output: &mut [u8]) -> usize {
        self.lanes.resize_with(LANE_COUNT, || Lane {
            hash_table: [0; _],
            positions: [0; _],
            offsets_and_lengths: [0; _],
        });
        let lanes = self
            .lanes
            .first_chunk_mut()
            .expect("`lanes` has `LANE_COUNT` elements");
        let mut preamble = Vec::new();
        write_varint(input.len() as u64, &mut preamble);
        output[..preamble.len()].copy_from_slice(&preamble);
        let mut output_position = preamble.len();
        let mut input_position = 0;
        let round_count = input.len().div_ceil(LANE_COUNT * MAX_LANE_BYTES).max(1);
        let lane_bytes = input.len().div_ceil(LANE_COUNT * round_count);
        for start in (0..input.len()).step_by(LANE_COUNT * lane_bytes.max(1)) {
            let boundaries =
                std::array::from_fn(|index| input.len().min(start + index * lane_bytes));
            let match_counts = run_vectorized(
                #[inline(always)]
                || find_matches(input, boundaries, lanes),
            );
            for (lane, match_count) in lanes.iter().zip(match_counts) {
                (output_position, input_position) = run_vectorized(
                    #[inline(always)]
                    || {
                        write_matches(
                            input,
                            lane,
                            match_count,
                            output,
                            output_position,
                            input_position,
                        )
                    },
                );
            }
        }
        output_position
            + write_literal(
                &input[input_position as usize..],
                &mut output[output_position..],
            )
    }
}

/// Finds the matches between each two `boundaries`, and returns each lane's match count.
#[inline(always)]
fn find_matches(
    input: &[u8],
    boundaries: [usize; LANE_COUNT + 1],
    lanes: &mut [Lane; LANE_COUNT],
) -> [usize; LANE_COUNT] {
    let limits: [u32; LANE_COUNT] =
        std::array::from_fn(|index| boundaries[index + 1].saturating_sub(WINDOW_BYTES) as u32);
    let mut positions: [u32; LANE_COUNT] = std::array::from_fn(|index| boundaries[index] as u32);
    let mut counts = [0; LANE_COUNT];
    while (0..LANE_COUNT).all(|index| positions[index] < limits[index]) {
        let [first, second, third, fourth] = lanes;
        advance_lane(input, first, &mut positions[0], &mut counts[0], &limits[0]);
        advance_lane(input, second, &mut positions[1], &mut counts[1], &limits[1]);
        advance_lane(input, third, &mut positions[2], &mut counts[2], &limits[2]);
        advance_lane(input, fourth, &mut positions[3], &mut counts[3], &limits[3]);
    }
    // Once one lane has reached its limit, the others are finished one at a time.
    let mut positions = positions.into_iter();
    let mut final_counts = counts;
    for ((lane, count), limit) in lanes.iter_mut().zip(&mut final_counts).zip(&limits) {
        let mut position = positions.next().unwrap_or(*limit);
        while position < *limit {
            advance_lane(input, lane, &mut position, count, limit);
        }
    }
    final_counts
}

#[inline(always)]
fn get_window(input: &[u8], position: u32) -> &[u8; WINDOW_BYTES] {
    input[position as usize..position as usize + WINDOW_BYTES]
        .try_into()
        .expect("the slice has `WINDOW_BYTES` bytes")
}

/// Records the match at `position` and moves past it, or moves by one byte if there is none.
#[inline(always)]
fn advance_lane(
    input: &[u8],
    lane: &mut Lane,
    position: &mut u32,
    match_count: &mut usize,
    limit: &u32,
) {
    let window = get_window(input, *position);
    let word = u64::from_le_bytes(*window.first_chunk().expect("a window has at least 8 bytes"));
    let slot = &mut lane.hash_table
        [((word << 24).wrapping_mul(0x9e37_79b1_85eb_ca87) >> (64 - HASH_BITS)) as usize];
    // A stale entry from an earlier page is harmless, because every candidate is compared.
    let offset =
        u32::from((*position as u16).wrapping_sub(std::mem::replace(slot, *position as u16)))
            .min(*position);
    let mut length =
        compute_equality_mask(window, get_window(input, *position - offset)).trailing_ones();
    if length == WINDOW_BYTES as u32 {
        std::hint::cold_path();
        length = match *position + length {
            _ if offset == 0 => 0,
            next if next < *limit => {
                length
                    + compute_equality_mask(
                        get_window(input, next),
                        get_window(input, next - offset),
                    )
                    .trailing_ones()
            }
            _ => length,
        };
    }
    lane.positions[*match_count % MAX_LANE_MATCHES] = *position;
    lane.offsets_and_lengths[*match_count % MAX_LANE_MATCHES] = offset | length << 16;
    *match_count += usize::from(length as usize >= MIN_MATCH_LENGTH);
    *position += select_unpredictable(length as usize >= MIN_MATCH_LENGTH, length, 1);
}

/// Writes each match of `lane` and the literal before it. Returns the new `output_position` and `input_position`.
#[inline(always)]
fn write_matches(
    input: &[u8],
    lane: &Lane,
    match_count: usize,
    output: &mut [u8],
    mut output_position: usize,
    mut input_position: u32,
) -> (usize, u32) {
    let mut copies = [0; 256];
    let position_chunks = lane.positions[..match_count].chunks(copies.len());
    let match_chunks = lane.offsets_and_lengths[..match_count].chunks(copies.len());
    for (positions, offsets_and_lengths) in position_chunks.zip(match_chunks) {
        for (copy, offset_and_length) in copies.iter_mut().zip(offsets_and_lengths) {
            let offset = offset_and_length & 0xffff;
            let length = offset_and_length >> 16;
            // A copy element has two or three bytes. The fourth byte of `copy` is that count.
            let short_copy =
                1 | (length - 4) << 2 | offset >> 8 << 5 | (offset & 0xff) << 8 | 2 << 24;
            *copy = if (length < 12) & (offset < 2048) {
                short_copy
            } else {
                2 | (length - 1) << 2 | offset << 8 | 3 << 24
            };
        }
        for ((&position, offset_and_length), copy) in
            positions.iter().zip(offsets_and_lengths).zip(&copies)
        {
            let literal_length = (position - input_position) as usize;
            if literal_length < 16 {
                let destination = &mut output[output_position..output_position + WINDOW_BYTES];
                destination[0] = (literal_length as u8).wrapping_sub(1) << 2;
                destination[1..17]
                    .copy_from_slice(&input[input_position as usize..input_position as usize + 16]);
                let tagged_length = literal_length + usize::from(literal_length > 0);
                destination[tagged_length..tagged_length + 4].copy_from_slice(&copy.to_le_bytes());
                output_position += tagged_length;
            } else {
                let literal = &input[input_position as usize..position as usize];
                output_position += write_literal(literal, &mut output[output_position..]);
                output[output_position..output_position + 4].copy_from_slice(&copy.to_le_bytes());
            }
            output_position += (copy >> 24) as usize;
            input_position = position + (offset_and_length >> 16);
        }
    }
    (output_position, input_position)
}

/// Returns the bytes that precede a literal of `length` bytes, which are none if `length` is 0.
pub fn encode_literal_tag(length: usize) -> impl Iterator<Item = u8> {
    let stored_length = (length as u32).wrapping_sub(1);
    let (length_code, tag_length) = match length {
        0 => (0, 0),
        1..=60 => (stored_length as u8, 1),
        _ => (
            60 + stored_length.ilog2() as u8 / 8,
            2 + stored_length.ilog2() as usize / 8,
        ),
    };
    [length_code << 2]
        .into_iter()
        .chain(stored_length.to_le_bytes())
        .take(tag_length)
}

/// Writes `literal` and its tag, and returns the number of bytes written.
#[inline(never)]
fn write_literal(literal: &[u8], output: &mut [u8]) -> usize {
    let mut tag_length = 0;
    for (byte, slot) in encode_literal_tag(literal.len()).zip(&mut *output) {
        *slot = byte;
        tag_length += 1;
    }
    output[tag_length..tag_length + literal.len()].copy_from_slice(literal);
    tag_length + literal.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns at least `min_length` bytes that consist of random literals and copies.
    fn generate_input(rng: &mut fastrand::Rng, min_length: usize) -> Vec<u8> {
        let alphabet_size = rng.u8(1..);
        let max_run_length = [6, 40, 300, 100_000][rng.usize(..4)];
        let mut input = Vec::new();
        while input.len() < min_length {
            let run_length = rng.usize(1..max_run_length);
            let offset = rng.usize(1..=input.len().clamp(1, 80_000));
            let is_copy = !input.is_empty() && rng.bool();
            for _ in 0..run_length {
                input.push(if is_copy {
                    input[input.len() - offset]
                } else {
                    rng.u8(..alphabet_size)
                });
            }
        }
        input
    }

    #[test]
    fn snap_crate_decompresses_the_output() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut encoder = SnappyEncoder::default();
        for iteration in 0..400 {
            let min_length = rng.usize(..[100, 3000, 70_000, 600_000][iteration % 4]);
            let input = generate_input(&mut rng, min_length);
            let mut output = vec![0; snap::raw::max_compress_len(input.len()) + WINDOW_BYTES];
            let length = encoder.compress(&input, &mut output);
            let decompressed = snap::raw::Decoder::new()
                .decompress_vec(&output[..length])
                .unwrap();
            assert!(decompressed == input, "iteration {iteration}");
        }
    }
}
