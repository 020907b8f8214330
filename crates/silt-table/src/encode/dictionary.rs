//! Interns the values of a column chunk: each distinct value gets an index, in order of first occurrence.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use silt_types::simd::{SetBits, flags_to_bits};

/// A dictionary with more entries or bytes than these exceeds the CPU cache, and costs more than it saves.
const MAX_ENTRIES: usize = 100_000;
const MAX_PAGE_BYTES: usize = 4 << 20;
/// The limit on the entries of all columns of a wide table, each of which may have `MIN_ENTRY_LIMIT` regardless.
const MAX_TOTAL_ENTRIES: usize = 1_500_000;
const MIN_ENTRY_LIMIT: usize = 1000;
/// The number of lookups before which the cardinality is not estimated.
const MIN_SAMPLE_SIZE: usize = 1000;
const EMPTY_SLOT: u32 = u32::MAX;
const INITIAL_SLOT_COUNT: usize = 64;
/// The number of values that are probed together, one for each bit of a mask.
const GROUP_SIZE: usize = 64;
const MAX_INLINE_KEY_BYTES: usize = 16;

/// A hash table from values to their indices, and the dictionary page that stores the values.
pub struct Dictionary {
    /// An open-addressed table of entry indices, at most a quarter full.
    slots: Vec<u32>,
    /// The right shift that reduces a 64-bit hash to a slot index.
    hash_shift: u32,
    keys: Vec<Key>,
    /// The entries in the PLAIN encoding.
    pub page: Vec<u8>,
    entry_count: usize,
    lookup_count: usize,
    /// Random, so that no input can be crafted to cause collisions.
    seed: u64,
}

#[derive(Clone, Copy)]
struct Key {
    /// A value of up to [`MAX_INLINE_KEY_BYTES`], padded with zeros, or the hash of a longer one.
    words: [u64; 2],
    length: u32,
    page_offset: u32,
}

impl Default for Dictionary {
    fn default() -> Self {
        Self {
            slots: vec![EMPTY_SLOT; INITIAL_SLOT_COUNT],
            hash_shift: u64::BITS - INITIAL_SLOT_COUNT.ilog2(),
            keys: Vec::new(),
            page: Vec::new(),
            entry_count: 0,
            lookup_count: 0,
            seed: fastrand::u64(..),
        }
    }
}

impl Dictionary {
    /// Returns the number of entries.
    pub fn len(&self) -> usize {
        self.entry_count
    }

    /// Removes all entries, and keeps the allocations.
    pub fn clear(&mut self) {
        self.slots.fill(EMPTY_SLOT);
        self.keys.clear();
        self.page.clear();
        self.entry_count = 0;
        self.lookup_count = 0;
    }

    /// Returns `true` if the column's estimated cardinality is below the limit for one of `leaf_count` columns.
    pub fn is_effective(&self, leaf_count: usize) -> bool {
        let max_entries =
            (MAX_TOTAL_ENTRIES / leaf_count).clamp(MIN_ENTRY_LIMIT, MAX_ENTRIES) as f64;
        // The expected number of distinct values in a uniform sample from `max_entries` values.
        let expected_entries = max_entries * -(-(self.lookup_count as f64) / max_entries).exp_m1();
        self.page.len() < MAX_PAGE_BYTES
            && (self.lookup_count < MIN_SAMPLE_SIZE || (self.entry_count as f64) < expected_entries)
    }

    /// Returns `true` if so many values were distinct that the dictionary saved nothing.
    pub fn has_mostly_distinct_values(&self) -> bool {
        self.lookup_count >= MIN_SAMPLE_SIZE && self.entry_count > self.lookup_count / 4 * 3
    }

    /// Frees the hash table and keeps the page. No value may be interned until [`Self::clear`] is called.
    pub fn release_hash_table(&mut self) {
        let empty = Self::default();
        self.slots = empty.slots;
        self.hash_shift = empty.hash_shift;
        self.keys = empty.keys;
    }

    /// Returns each entry of a string dictionary as the page's bytes from its start, and its length.
    pub fn iter_strings(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let mut remaining = &self.page[..];
        std::iter::from_fn(move || {
            let (prefix, tail) = remaining.split_first_chunk()?;
            let length = u32::from_le_bytes(*prefix) as usize;
            remaining = &tail[length..];
            Some((tail, length))
        })
    }

    /// Returns the first slot to probe for a key.
    #[inline(always)]
    fn hash_to_slot(&self, [low, high]: [u64; 2]) -> usize {
        let product = u128::from(low ^ self.seed) * u128::from(high ^ 0x9e37_79b9_7f4a_7c15);
        ((product as u64 ^ (product >> 64) as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)
            >> self.hash_shift) as usize
    }

    /// Returns the index of the entry that has `words` and satisfies `is_match`, or else the empty slot for it.
    #[inline(always)]
    fn find_entry(&self, words: [u64; 2], is_match: impl Fn(&Key) -> bool) -> Result<u32, usize> {
        let mut slot = self.hash_to_slot(words);
        loop {
            let entry = self.slots[slot];
            match self.keys.get(entry as usize) {
                Some(key)
                    if (key.words[0] == words[0]) & (key.words[1] == words[1]) && is_match(key) =>
                {
                    return Ok(entry);
                }
                Some(_) => slot = (slot + 1) & (self.slots.len() - 1),
                None => return Err(slot),
            }
        }
    }

    #[inline(never)]
    fn insert_entry(
        &mut self,
        slot: usize,
        words: [u64; 2],
        length_prefix: &[u8],
        value: &[u8],
    ) -> u32 {
        self.page.extend_from_slice(length_prefix);
        self.slots[slot] = self.keys.len() as u32;
        self.keys.push(Key {
            words,
            length: value.len() as u32,
            page_offset: self.page.len() as u32,
        });
        self.page.extend_from_slice(value);
        if self.keys.len() * 4 > self.slots.len() {
            self.slots = vec![EMPTY_SLOT; self.slots.len() * 4];
            self.hash_shift -= 2;
            for entry in 0..self.keys.len() {
                let slot = self
                    .find_entry(self.keys[entry].words, |_| false)
                    .unwrap_err();
                self.slots[slot] = entry as u32;
            }
        }
        self.entry_count += 1;
        self.entry_count as u32 - 1
    }

    /// Sets `entries` for the values of a group that are in their first slot. Returns the positions of the others.
    ///
    /// No branch depends on a probe's result, so the cache misses overlap.
    #[inline(always)]
    fn probe_first_slots(
        &self,
        entries: &mut [u32],
        get_key: impl Fn(usize) -> ([u64; 2], usize),
    ) -> SetBits {
        let Some(last_entry) = self.keys.len().checked_sub(1) else {
            return SetBits(u64::MAX >> (GROUP_SIZE - entries.len()));
        };
        // Each loop body is short, so that many of its loads are in flight at once.
        let mut probe_keys = [([0; 2], 0); GROUP_SIZE];
        let mut first_slots = [0; GROUP_SIZE];
        for index in 0..entries.len().min(GROUP_SIZE) {
            probe_keys[index] = get_key(index);
            first_slots[index] = self.hash_to_slot(probe_keys[index].0);
        }
        for (entry, slot) in entries.iter_mut().zip(first_slots) {
            // An empty slot maps to the last entry, which is correct if its key is equal.
            *entry = self.slots[slot].min(last_entry as u32);
        }
        let mut miss_flags = [false; GROUP_SIZE];
        for ((is_miss, &entry), (words, length)) in
            miss_flags.iter_mut().zip(&*entries).zip(&probe_keys)
        {
            let key = &self.keys[entry as usize];
            *is_miss = (key.words[0] ^ words[0])
                | (key.words[1] ^ words[1])
                | (u64::from(key.length) ^ *length as u64)
                != 0;
        }
        SetBits(flags_to_bits(miss_flags))
    }

    /// Interns `values`, and sets `entries` to their indices in the dictionary.
    #[inline(always)]
    pub fn intern_fixed_width<const N: usize>(
        &mut self,
        values: &[[u8; N]],
        entries: &mut Vec<u32>,
    ) {
        self.lookup_count += values.len();
        entries.resize(values.len(), 0);
        for (values, entries) in values
            .chunks(GROUP_SIZE)
            .zip(entries.chunks_mut(GROUP_SIZE))
        {
            let misses = self.probe_first_slots(
                entries,
                #[inline(always)]
                |index| (load_fixed_width_key(&values[index]), N),
            );
            for index in misses {
                let value = &values[index];
                let words = load_fixed_width_key(value);
                entries[index] = self
                    .find_entry(words, |_| true)
                    .unwrap_or_else(|slot| self.insert_entry(slot, words, &[], value));
            }
        }
    }

    /// Interns the strings between consecutive `offsets`, and sets `entries` to their indices in the dictionary.
    #[inline(always)]
    pub fn intern_strings(&mut self, offsets: &[i32], data: &[u8], entries: &mut Vec<u32>) {
        self.lookup_count += offsets.len() - 1;
        entries.resize(offsets.len() - 1, 0);
        for (group_start, entries) in (0..)
            .step_by(GROUP_SIZE)
            .zip(entries.chunks_mut(GROUP_SIZE))
        {
            let starts = &offsets[group_start..][..entries.len()];
            let ends = &offsets[group_start + 1..][..entries.len()];
            let get_range = |index: usize| starts[index] as usize..ends[index] as usize;
            let (min_length, max_length) = (starts.iter().zip(ends))
                .fold((i32::MAX, 0), |(min, max), (start, end)| {
                    (min.min(end - start), max.max(end - start))
                });
            let group_data = &data[starts[0] as usize..ends[entries.len() - 1] as usize];
            // Strings of one length are all equal if their concatenation is periodic in that length.
            if min_length == max_length
                && group_data[max_length as usize..]
                    == group_data[..group_data.len() - max_length as usize]
            {
                entries.fill(self.intern_string(data, get_range(0)));
                continue;
            }
            let misses = if max_length <= MAX_INLINE_KEY_BYTES as i32 {
                self.probe_first_slots(
                    entries,
                    #[inline(always)]
                    |index| {
                        let length = (ends[index] - starts[index]) as usize;
                        (
                            load_inline_key(&data[starts[index] as usize..], length),
                            length,
                        )
                    },
                )
            } else {
                SetBits(u64::MAX >> (GROUP_SIZE - entries.len()))
            };
            for index in misses {
                entries[index] = self.intern_string(data, get_range(index));
            }
        }
    }

    #[inline(always)]
    fn intern_string(&mut self, data: &[u8], range: Range<usize>) -> u32 {
        let value = &data[range.clone()];
        let length = range.len();
        let words = if length <= MAX_INLINE_KEY_BYTES {
            load_inline_key(&data[range.start..], length)
        } else {
            [FixedState::with_seed(self.seed).hash_one(value), 0]
        };
        let is_match = |key: &Key| {
            key.length as usize == length
                && (length <= MAX_INLINE_KEY_BYTES
                    || self.page[key.page_offset as usize..][..length] == *value)
        };
        self.find_entry(words, is_match).unwrap_or_else(|slot| {
            self.insert_entry(slot, words, &(length as u32).to_le_bytes(), value)
        })
    }
}

#[inline(always)]
fn load_fixed_width_key<const N: usize>(value: &[u8; N]) -> [u64; 2] {
    let mut padded = [0; MAX_INLINE_KEY_BYTES];
    padded[..N].copy_from_slice(value);
    split_words(u128::from_le_bytes(padded))
}

#[inline(always)]
fn split_words(value: u128) -> [u64; 2] {
    [value as u64, (value >> 64) as u64]
}

/// Returns the first `length` of `bytes`, at most [`MAX_INLINE_KEY_BYTES`], padded with zeros.
#[inline(always)]
pub fn load_inline_key(bytes: &[u8], length: usize) -> [u64; 2] {
    const MASKS: [u128; MAX_INLINE_KEY_BYTES + 1] = {
        let mut masks = [u128::MAX; _];
        let mut length = 0;
        while length < MAX_INLINE_KEY_BYTES {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let chunk = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; MAX_INLINE_KEY_BYTES];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    split_words(u128::from_le_bytes(chunk) & MASKS[length])
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn string_indices_equal_those_of_a_hash_map() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut dictionary = Dictionary::default();
        let mut model = HashMap::new();
        for iteration in 0..200 {
            let lengths = [0..=0, 1..=1, 0..=16, 15..=18][iteration % 4].clone();
            let mut offsets = vec![0];
            let mut data = Vec::new();
            let mut expected = Vec::new();
            for _ in 0..rng.usize(..200) {
                // Mostly zeros, so that many strings differ only in length from their padded keys.
                let value: Vec<u8> = (0..rng.usize(lengths.clone()))
                    .map(|_| u8::from(rng.u8(..) < 16))
                    .collect();
                data.extend(&value);
                offsets.push(data.len() as i32);
                let next_index = model.len() as u32;
                expected.push(*model.entry(value).or_insert(next_index));
            }
            let mut actual = Vec::new();
            dictionary.intern_strings(&offsets, &data, &mut actual);
            assert_eq!(actual, expected, "iteration {iteration}");
        }
        let page_indices = dictionary
            .iter_strings()
            .map(|(bytes, length)| model[&bytes[..length]]);
        assert!(page_indices.eq(0..model.len() as u32));
    }

    #[test]
    fn dictionary_is_effective_only_for_repeated_values() {
        for (cardinality, expected) in [(10, true), (5000, false)] {
            let values: Vec<_> = (0..5000_u32)
                .map(|index| (index % cardinality).to_le_bytes())
                .collect();
            let mut dictionary = Dictionary::default();
            dictionary.intern_fixed_width(&values, &mut Vec::new());
            assert_eq!(dictionary.len(), cardinality as usize);
            assert_eq!(dictionary.is_effective(1), expected);
            assert_eq!(dictionary.has_mostly_distinct_values(), !expected);
        }
    }
}
