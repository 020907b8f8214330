//! The loops that append one string, or a chunk of strings, to a column's buffers.

use super::{CHUNK_ROWS, FieldChunk, Unescape, Validity};
use crate::simd::{SetBits, run_vectorized};
use crate::text::CastErrorKind;
use crate::text::swar::PaddedSlice;

/// Receives the row index, the bytes and the error of a value that fails to parse.
pub type ErrorCallback<'a> = &'a mut dyn FnMut(usize, &[u8], CastErrorKind);
type GeneralParser<'a, T> = &'a dyn Fn(&str) -> Result<T, CastErrorKind>;
type PushCallback<'a> = &'a mut dyn FnMut(Option<&[u8]>) -> Result<(), CastErrorKind>;

/// One or more strings to append to a column.
pub(super) trait StringInput {
    /// Appends each string as parsed by the first of `parse_simd`, `parse_swar` and `parse_general` to accept it.
    fn parse_values<T: Default + Copy>(
        &mut self,
        validity: &mut Validity,
        values: &mut Vec<T>,
        parse_simd: impl Fn(&FieldChunk, &mut [T; CHUNK_ROWS]) -> u64,
        parse_swar: impl Fn(PaddedSlice) -> Option<T>,
        parse_general: impl Fn(&str) -> Result<T, CastErrorKind>,
    );

    /// Appends each string, unparsed, to the buffers of a STRING column.
    fn copy_bytes(&mut self, validity: &mut Validity, offsets: &mut Vec<i32>, data: &mut Vec<u8>);

    /// Calls `push` with each string, or with `None` for a NULL.
    fn push_each(&mut self, push: PushCallback);
}

pub(super) struct SingleInput<'a> {
    pub value: PaddedSlice<'a>,
    pub result: Result<(), CastErrorKind>,
}

impl StringInput for SingleInput<'_> {
    #[inline(always)]
    fn parse_values<T: Default + Copy>(
        &mut self,
        validity: &mut Validity,
        values: &mut Vec<T>,
        _: impl Fn(&FieldChunk, &mut [T; CHUNK_ROWS]) -> u64,
        parse_swar: impl Fn(PaddedSlice) -> Option<T>,
        parse_general: impl Fn(&str) -> Result<T, CastErrorKind>,
    ) {
        let value = match parse_swar(self.value) {
            Some(value) => value,
            None => {
                let parsed = parse_slow_path(self.value.as_bytes(), &parse_general);
                self.result = parsed.map(drop);
                if let Ok(Some(value)) = parsed {
                    value
                } else {
                    validity.null_rows.insert_mask(validity.row_count, 1);
                    T::default()
                }
            }
        };
        values.push(value);
        validity.row_count += 1;
    }

    #[inline(always)]
    fn copy_bytes(&mut self, validity: &mut Validity, offsets: &mut Vec<i32>, data: &mut Vec<u8>) {
        self.value.append_to(data);
        offsets.push(data.len() as i32);
        validity.row_count += 1;
    }

    #[inline(always)]
    fn push_each(&mut self, push: PushCallback) {
        self.result = push(Some(self.value.as_bytes()));
    }
}

pub(super) struct ChunkInput<'a, 'b> {
    pub chunk: &'a FieldChunk<'a>,
    pub unescaper: &'a mut dyn Unescape,
    pub on_error: ErrorCallback<'b>,
}

impl StringInput for ChunkInput<'_, '_> {
    #[inline(always)]
    fn parse_values<T: Default + Copy>(
        &mut self,
        validity: &mut Validity,
        values: &mut Vec<T>,
        parse_simd: impl Fn(&FieldChunk, &mut [T; CHUNK_ROWS]) -> u64,
        parse_swar: impl Fn(PaddedSlice) -> Option<T>,
        parse_general: impl Fn(&str) -> Result<T, CastErrorKind>,
    ) {
        let chunk = self.chunk;
        let first_slot = values.len();
        values.extend_from_slice(&[T::default(); CHUNK_ROWS]);
        let slots = values
            .last_chunk_mut()
            .expect("the slots were just appended");
        let unparsed_mask = chunk.parse_into(slots, parse_simd, parse_swar);
        let mut null_mask = chunk.null_mask();
        for row in SetBits(unparsed_mask) {
            let bytes = chunk.get_value(row, self.unescaper).as_bytes();
            match parse_slow_path(bytes, &parse_general) {
                Ok(Some(value)) => slots[row] = value,
                Ok(None) => null_mask |= 1 << row,
                Err(kind) => {
                    (self.on_error)(row, bytes, kind);
                    null_mask |= 1 << row;
                }
            }
        }
        for row in SetBits(null_mask) {
            slots[row] = T::default();
        }
        values.truncate(first_slot + chunk.row_count);
        validity.append_rows(chunk.row_count, null_mask);
    }

    #[inline(always)]
    fn copy_bytes(&mut self, validity: &mut Validity, offsets: &mut Vec<i32>, data: &mut Vec<u8>) {
        let chunk = self.chunk;
        let first_slot = offsets.len();
        offsets.extend_from_slice(&[0; CHUNK_ROWS]);
        let slots: &mut [i32; CHUNK_ROWS] = offsets
            .last_chunk_mut()
            .expect("the slots were just appended");
        let unescaper = &mut *self.unescaper;
        run_vectorized(
            #[inline(always)]
            || {
                // Moving the vector into a local keeps its length in a register.
                let mut bytes = std::mem::take(data);
                slots[0] = bytes.len() as i32;
                for row in SetBits(chunk.valid_mask) {
                    chunk.get_value(row, unescaper).append_to(&mut bytes);
                    slots[row] = bytes.len() as i32;
                }
                if chunk.valid_mask != u64::MAX {
                    // A NULL repeats the end offset of the previous row.
                    let mut end_offset = 0;
                    for slot in slots {
                        end_offset = end_offset.max(*slot);
                        *slot = end_offset;
                    }
                }
                *data = bytes;
            },
        );
        offsets.truncate(first_slot + chunk.row_count);
        validity.append_rows(chunk.row_count, chunk.null_mask());
    }

    fn push_each(&mut self, push: PushCallback) {
        for row in 0..self.chunk.row_count {
            let is_valid = self.chunk.valid_mask >> row & 1 == 1;
            let value = if is_valid {
                Some(self.chunk.get_value(row, self.unescaper).as_bytes())
            } else {
                None
            };
            if let Err(kind) = push(value) {
                (self.on_error)(row, value.unwrap_or_default(), kind);
            }
        }
    }
}

/// Trims and parses `bytes`. Returns `None` for a blank string, which is NULL in every type except STRING.
#[cold]
#[inline(never)]
fn parse_slow_path<T>(bytes: &[u8], parse: GeneralParser<T>) -> Result<Option<T>, CastErrorKind> {
    let string = str::from_utf8(bytes)
        .map_err(|_| CastErrorKind::Invalid)?
        .trim();
    if string.is_empty() {
        return Ok(None);
    }
    parse(string).map(Some)
}
