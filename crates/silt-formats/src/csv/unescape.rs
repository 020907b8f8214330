//! Replaces each doubled quote in a field with a single quote character.

use silt_types::text::swar::PaddedSlice;

/// Writes the unescaped value of `escaped` to the start of `output`, and returns its length.
pub fn unescape_quotes(escaped: PaddedSlice, quote: u8, output: &mut Vec<u8>) -> usize {
    let length = escaped.as_bytes().len();
    output.resize(output.len().max(length + 64), 0);
    #[cfg(target_arch = "x86_64")]
    if let Some(padded) = escaped.as_padded_bytes().get(..length.next_multiple_of(32))
        && silt_types::simd::has_avx2()
    {
        // SAFETY: `has_avx2` detected the features that `unescape_avx2` requires.
        return unsafe { unescape_avx2(padded, length, quote, output) };
    }
    unescape_scalar(escaped.as_bytes(), quote, output)
}

fn unescape_scalar(escaped: &[u8], quote: u8, output: &mut [u8]) -> usize {
    let mut output_length = 0;
    let mut has_odd_quote_count = false;
    for &byte in escaped {
        output[output_length] = byte;
        has_odd_quote_count ^= byte == quote;
        output_length += usize::from(byte != quote || has_odd_quote_count);
    }
    output_length
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn unescape_avx2(padded: &[u8], length: usize, quote: u8, output: &mut [u8]) -> usize {
    use std::arch::x86_64::*;

    use super::simd_tokenizer::{SET_BIT_INDICES, compute_prefix_xor};

    let mut output_length = 0;
    let mut parity_carry = 0;
    for (chunk, chunk_offset) in padded.as_chunks::<32>().0.iter().zip((0..).step_by(32)) {
        let quotes = _mm256_movemask_epi8(_mm256_cmpeq_epi8(
            bytemuck::cast(*chunk),
            _mm256_set1_epi8(quote as i8),
        )) as u32;
        let quote_parity = compute_prefix_xor(quotes.into()) as u32 ^ parity_carry;
        let retained_mask =
            (!quotes | quote_parity) & u32::MAX >> 32_usize.saturating_sub(length - chunk_offset);
        parity_carry = (quote_parity as i32 >> 31) as u32;
        let chunk_output = &mut output[output_length..output_length + 32];
        let mut retained_count = 0;
        for (bytes, byte_mask) in chunk
            .as_chunks::<8>()
            .0
            .iter()
            .zip(retained_mask.to_le_bytes())
        {
            let load_vector = |bytes: [u8; 8]| _mm_cvtsi64_si128(i64::from_le_bytes(bytes));
            let shuffle_indices = load_vector(SET_BIT_INDICES[usize::from(byte_mask)]);
            let packed = _mm_cvtsi128_si64(_mm_shuffle_epi8(load_vector(*bytes), shuffle_indices));
            chunk_output[retained_count..retained_count + 8].copy_from_slice(&packed.to_le_bytes());
            retained_count += byte_mask.count_ones() as usize;
        }
        output_length += retained_count;
    }
    output_length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn simd_and_scalar_unescaping_restore_the_value() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut output = Vec::new();
        for _ in 0..5000 {
            let value: String = (0..rng.usize(..150))
                .map(|_| ['"', 'a', 'é', '"', ' '][rng.usize(..5)])
                .collect();
            let escaped = value.replace('"', "\"\"");
            let padded = escaped.clone() + &"\",".repeat(rng.usize(..30));
            let length = unescape_quotes(
                PaddedSlice::new(padded.as_bytes(), escaped.len()),
                b'"',
                &mut output,
            );
            assert_eq!(&output[..length], value.as_bytes());
            let length = unescape_scalar(escaped.as_bytes(), b'"', &mut output);
            assert_eq!(&output[..length], value.as_bytes());
        }
    }
}
