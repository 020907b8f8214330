//! Extracts the non-null values of a leaf array, and writes strings in the PLAIN encoding.

use std::borrow::Cow;

use arrow::array::Array;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ArrowNativeType;

use super::levels::Selection;

/// Appends each string between consecutive `offsets` of `data` as its 4-byte length and its bytes.
#[inline(always)]
pub fn write_plain_strings(offsets: &[i32], data: &[u8], output: &mut Vec<u8>) {
    // A fixed-width copy is inlined, and `memcpy` of a short string is not. The next string overwrites the excess.
    const COPY_WIDTH: usize = 64;
    let string_count = offsets.len() - 1;
    let mut position = output.len();
    let end_position = position + 4 * string_count + (offsets[string_count] - offsets[0]) as usize;
    output.resize(end_position + COPY_WIDTH, 0);
    for &[start, end] in offsets.array_windows() {
        let length = (end - start) as usize;
        let source = &data[start as usize..];
        let (prefix, target) = output[position..].split_at_mut(4);
        prefix.copy_from_slice(&(length as u32).to_le_bytes());
        match source.first_chunk::<COPY_WIDTH>() {
            Some(chunk) if length <= COPY_WIDTH => target[..COPY_WIDTH].copy_from_slice(chunk),
            _ => target[..length].copy_from_slice(&source[..length]),
        }
        position += 4 + length;
    }
    output.truncate(end_position);
}

/// Returns the values of a primitive array of any logical type.
pub fn get_native_values<T: ArrowNativeType>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// Returns the selected `values`.
pub fn gather_values<'a, T: Copy>(values: &'a [T], selection: &Selection) -> Cow<'a, [T]> {
    match selection {
        Selection::Range(range) => values[range.clone()].into(),
        Selection::Indices(indices) => indices
            .iter()
            .map(|&index| values[index as usize])
            .collect(),
    }
}

/// Applies `convert` to the selected values of a primitive array.
pub fn convert_values<T: ArrowNativeType, U>(
    array: &dyn Array,
    selection: &Selection,
    convert: impl Fn(T) -> U,
) -> Vec<U> {
    gather_values(&get_native_values(array), selection)
        .iter()
        .map(|&value| convert(value))
        .collect()
}

/// Returns offsets and data in which the selected strings are contiguous. `selection` must not be empty.
pub fn gather_strings<'a>(
    offsets: &'a [i32],
    data: &'a [u8],
    selection: &Selection,
) -> (Cow<'a, [i32]>, Cow<'a, [u8]>) {
    let indices = match selection {
        Selection::Range(range) => return (offsets[range.start..=range.end].into(), data.into()),
        Selection::Indices(indices) => indices,
    };
    let get_range =
        |index: u32| offsets[index as usize] as usize..offsets[index as usize + 1] as usize;
    let mut new_offsets = Vec::with_capacity(indices.len() + 1);
    new_offsets.push(get_range(indices[0]).start as i32);
    new_offsets.extend(indices.iter().map(|&index| get_range(index).end as i32));
    // A NULL nearly always has no bytes, and then the strings are already contiguous.
    if indices
        .iter()
        .zip(&new_offsets)
        .all(|(&index, &start)| offsets[index as usize] == start)
    {
        return (new_offsets.into(), data.into());
    }
    let mut new_data = Vec::new();
    new_offsets[0] = 0;
    for (&index, end) in indices.iter().zip(&mut new_offsets[1..]) {
        new_data.extend_from_slice(&data[get_range(index)]);
        *end = new_data.len() as i32;
    }
    (new_offsets.into(), new_data.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_strings_equal_those_of_a_simple_loop() {
        let mut rng = fastrand::Rng::with_seed(1);
        for iteration in 0..2000 {
            // The lengths and the bytes after the last string are on both sides of the fixed copy width.
            let max_length = [0, 3, 66, 200][iteration % 4];
            let mut offsets = vec![rng.i32(0..5)];
            for index in 0..rng.usize(..20) {
                offsets.push(offsets[index] + rng.i32(0..=max_length));
            }
            let mut data = vec![0; offsets[offsets.len() - 1] as usize + [0, 1, 70][iteration % 3]];
            rng.fill(&mut data);
            let mut expected = vec![0xff; rng.usize(..9)];
            let mut actual = expected.clone();
            for &[start, end] in offsets.array_windows() {
                expected.extend((end - start).to_le_bytes());
                expected.extend(&data[start as usize..end as usize]);
            }
            write_plain_strings(&offsets, &data, &mut actual);
            assert_eq!(actual, expected, "iteration {iteration}");
        }
    }

    #[test]
    fn gathering_strings_copies_them_only_if_an_unselected_one_has_bytes() {
        let (offsets, data) =
            gather_strings(&[0, 2, 2, 3], b"abc", &Selection::Indices(vec![0, 2]));
        assert_eq!(*offsets, [0, 2, 3]);
        assert!(matches!(data, Cow::Borrowed(b"abc")));
        let (offsets, data) =
            gather_strings(&[0, 1, 3, 4, 6], b"abcdef", &Selection::Indices(vec![1, 3]));
        assert_eq!(*offsets, [0, 2, 4]);
        assert_eq!(*data, *b"bcef");
    }
}
