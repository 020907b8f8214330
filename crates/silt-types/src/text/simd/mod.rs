//! Branch-free SIMD parsers for a chunk of numbers, dates or timestamps in their most common syntax.
//!
//! Each parser accepts a subset of what its counterpart in [`swar`](super::swar) accepts, and returns the mask of
//! the rows that it parsed. The slots of the other rows have unspecified values.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod datetime;
mod numbers;

use crate::builder::CHUNK_ROWS;
use crate::simd::flags_to_bits;
pub(super) use datetime::FixedLayout;
pub use datetime::{parse_dates, parse_timestamps};
pub use numbers::{parse_decimals, parse_doubles, parse_ints, parse_longs};

/// One value for each row of a chunk.
type Lanes<T> = [T; CHUNK_ROWS];

/// Below this number of non-NULL rows in a chunk, the SWAR parsers are faster.
const MIN_VALID_ROWS: u32 = 20;

/// Sets every slot to the value that `convert` returns, and returns the mask of the rows that it reports as valid.
#[inline(always)]
fn fill_lanes<T>(slots: &mut Lanes<T>, convert: impl Fn(usize) -> (T, bool)) -> u64 {
    let mut is_valid = [false; CHUNK_ROWS];
    for row in 0..CHUNK_ROWS {
        (slots[row], is_valid[row]) = convert(row);
    }
    flags_to_bits(is_valid)
}
