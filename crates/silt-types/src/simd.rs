//! Runtime selection of SIMD instructions, so that one binary runs on every processor.

/// Returns `true` if the processor supports AVX2, BMI1, BMI2, LZCNT and POPCNT.
#[cfg(target_arch = "x86_64")]
#[inline]
pub fn has_avx2() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
}

/// Runs `kernel`, compiled for AVX2 if the processor supports it.
///
/// Only inlined code is recompiled, so mark the closure and its callees `#[inline(always)]`.
#[inline(always)]
pub fn run_vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn run_with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        // SAFETY: `has_avx2` detected each feature that `run_with_avx2` enables.
        return unsafe { run_with_avx2(kernel) };
    }
    kernel()
}

/// Returns a mask in which bit `i` is set if `left[i] == right[i]`.
#[inline(always)]
pub fn compute_equality_mask(left: &[u8; 32], right: &[u8; 32]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2.
    return unsafe {
        use std::arch::x86_64::*;
        let left: [__m128i; 2] = bytemuck::cast(*left);
        let right: [__m128i; 2] = bytemuck::cast(*right);
        let low_mask = _mm_movemask_epi8(_mm_cmpeq_epi8(left[0], right[0])) as u32;
        low_mask | (_mm_movemask_epi8(_mm_cmpeq_epi8(left[1], right[1])) as u32) << 16
    };
    #[cfg(not(target_arch = "x86_64"))]
    (flags_to_bits(std::array::from_fn(|index| {
        index < 32 && left[index] == right[index]
    })) as u32)
}

/// Returns a mask in which bit `i` is set if `flags[i]` is `true`.
#[inline(always)]
pub fn flags_to_bits(flags: [bool; 64]) -> u64 {
    let words: [u64; 8] = bytemuck::cast(flags.map(u8::from));
    let mut bits = 0;
    for (index, word) in words.into_iter().enumerate() {
        // The multiplication gathers the low bit of each byte into the most significant byte.
        bits |= u64::from_le(word).wrapping_mul(0x0102_0408_1020_4080) >> 56 << (8 * index);
    }
    bits
}

/// An iterator over the indices of a word's set bits, in ascending order.
pub struct SetBits(pub u64);

impl Iterator for SetBits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let index = std::num::NonZero::new(self.0)?.trailing_zeros() as usize;
        self.0 &= self.0 - 1;
        Some(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn set_bits_returns_the_indices_of_packed_flags() {
        let indices = [0, 7, 8, 31, 63];
        let mask = flags_to_bits(std::array::from_fn(|index| indices.contains(&index)));
        assert_eq!(SetBits(mask).collect::<Vec<_>>(), indices);
    }

    #[test]
    fn equality_mask_clears_the_bit_of_each_differing_byte() {
        let mut right = [1; 32];
        right[3] = 0;
        right[20] = 0;
        assert_eq!(compute_equality_mask(&[1; 32], &right), !(1 << 3 | 1 << 20));
    }
}
