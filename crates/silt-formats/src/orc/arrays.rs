//! Converts the values of ORC streams, which omit NULLs, to Arrow's representation.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BinaryArray, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use silt_types::builder::into_string_array;
use silt_types::text::Zone;
use silt_types::{Error, Result, limits};

use super::create_corrupt_file_error;
use super::run_length::read_varint;
use super::stream::Stream;

/// 2015-01-01, from which ORC counts seconds, in microseconds since the Unix epoch.
const ORC_EPOCH_MICROS: i64 = 1_420_070_400_000_000;
/// The multiplier of a nanosecond value, by the code in its low 3 bits for the trailing zeros that were removed.
const NANOS_MULTIPLIERS: [i64; 8] = [
    1,
    100,
    1000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];
/// The maximum number of string bytes or list elements in one column of a batch.
const MAX_OFFSET: i64 = 8 * limits::MAX_RECORD_BYTES as i64;
/// The maximum length of the varint of a 128-bit integer.
const MAX_DECIMAL_BYTES: usize = 19;

/// Returns the cumulative sums of `lengths`. Fails if a length is negative or the total exceeds [`MAX_OFFSET`].
pub fn build_offsets(lengths: &[i64]) -> Result<OffsetBuffer<i32>> {
    let mut end = 0_i64;
    let mut combined_bits = 0;
    let end_offsets = lengths.iter().map(|&length| {
        end = end.wrapping_add(length);
        combined_bits |= length;
        end as i32
    });
    let offsets: Vec<_> = std::iter::once(0).chain(end_offsets).collect();
    if !(0..=2 * MAX_OFFSET).contains(&combined_bits) || end > MAX_OFFSET {
        return Err(limits::create_record_size_error());
    }
    Ok(OffsetBuffer::new(offsets.into()))
}

/// Moves `values` to the rows that are valid in `nulls`, and fills the other rows with the default value.
pub fn scatter_values<T: Copy + Default>(values: Vec<T>, nulls: Option<&NullBuffer>) -> Vec<T> {
    let Some(nulls) = nulls else { return values };
    let mut slots = vec![T::default(); nulls.len()];
    for (row_index, value) in nulls.valid_indices().zip(values) {
        slots[row_index] = value;
    }
    slots
}

/// Moves `values` to the rows that are valid in `nulls`, and fills the other rows with `false`.
pub fn scatter_booleans(values: BooleanBuffer, nulls: Option<&NullBuffer>) -> BooleanBuffer {
    if nulls.is_some() {
        scatter_values(values.iter().collect(), nulls).into()
    } else {
        values
    }
}

/// Builds an array from the `values` of its valid rows.
pub fn build_primitive_array<T: ArrowNativeType>(
    data_type: &DataType,
    values: Vec<T>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let values = scatter_values(values, nulls.as_ref());
    ArrayData::builder(data_type.clone())
        .len(values.len())
        .add_buffer(values.into())
        .nulls(nulls)
        .build()
        .map(make_array)
        .map_err(Error::internal)
}

/// Builds a binary or string array.
pub fn build_byte_array(
    data_type: &DataType,
    offsets: OffsetBuffer<i32>,
    data: Vec<u8>,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let array = BinaryArray::try_new(offsets, data.into(), nulls).map_err(Error::internal)?;
    Ok(if *data_type == DataType::Binary {
        Arc::new(array)
    } else {
        Arc::new(into_string_array(array)?)
    })
}

/// Converts `values` to a narrower type. Fails if one is out of its range.
pub fn narrow_integers<T: TryFrom<i64> + Default>(values: Vec<i64>) -> Result<Vec<T>> {
    // A loop without an early exit is vectorized.
    let mut are_in_range = true;
    let narrowed = values
        .iter()
        .map(|&value| {
            T::try_from(value)
                .inspect_err(|_| are_in_range = false)
                .unwrap_or_default()
        })
        .collect();
    if !are_in_range {
        return Err(create_corrupt_file_error(&format!(
            "a value overflows a {}-bit integer column",
            8 * size_of::<T>()
        )));
    }
    Ok(narrowed)
}

/// Reads an unscaled value from `stream` for each of `scales`, and converts it to `column_scale`.
pub fn decode_decimals(
    stream: &mut Stream,
    scales: &[i64],
    column_scale: i64,
) -> Result<Vec<i128>> {
    let bytes = stream.peek_bytes(MAX_DECIMAL_BYTES * scales.len())?;
    let mut position = 0;
    let mut values = Vec::with_capacity(scales.len());
    for &scale in scales {
        let value = read_varint(bytes, &mut position)
            .map(|zigzag| (zigzag >> 1) as i128 ^ -((zigzag & 1) as i128))
            .and_then(|value| rescale_decimal(value, scale, column_scale));
        let Some(value) = value else {
            return Err(create_decimal_error(scale, column_scale));
        };
        values.push(value);
    }
    stream.consume(position)?;
    Ok(values)
}

#[cold]
fn create_decimal_error(scale: i64, column_scale: i64) -> Error {
    create_corrupt_file_error(&format!(
        "a decimal with scale {scale} is malformed or has no exact value at the column's scale {column_scale}"
    ))
}

/// Returns `None` if the result overflows or is inexact.
#[inline(always)]
fn rescale_decimal(value: i128, scale: i64, new_scale: i64) -> Option<i128> {
    if scale == new_scale {
        return Some(value);
    }
    let factor = 10_i128.checked_pow(scale.abs_diff(new_scale).try_into().ok()?)?;
    if scale < new_scale {
        value.checked_mul(factor)
    } else {
        (value % factor == 0).then(|| value / factor)
    }
}

/// Converts `values` from ORC's seconds to microseconds of the local time in `writer_zone`, as Spark does in UTC.
pub fn decode_timestamps(
    mut values: Vec<i64>,
    encoded_nanos: &[i64],
    writer_zone: Zone,
) -> Result<Vec<i64>> {
    let epoch_micros = writer_zone.to_utc(ORC_EPOCH_MICROS);
    let mut are_in_range = true;
    for (value, &encoded) in values.iter_mut().zip(encoded_nanos) {
        let nanos = (encoded >> 3).wrapping_mul(NANOS_MULTIPLIERS[encoded as usize & 7]);
        are_in_range &= value.unsigned_abs() < 1 << 42;
        let micros = value.wrapping_mul(1_000_000).wrapping_add(epoch_micros);
        // Before 1970, writers round the seconds towards zero.
        let correction = if micros < 0 && nanos > 999_999 {
            1_000_000
        } else {
            0
        };
        *value = micros.wrapping_add(nanos.div_euclid(1000) - correction);
    }
    if writer_zone != Zone::UTC {
        for value in &mut values {
            *value = writer_zone.to_local(*value);
        }
    }
    if !are_in_range {
        return Err(create_corrupt_file_error("a timestamp is out of range"));
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negative_and_oversized_lengths_are_rejected() {
        assert_eq!(build_offsets(&[2, 0, 3]).unwrap()[..], [0, 2, 2, 5]);
        for lengths in [[5, -1], [MAX_OFFSET, 1], [i64::MAX, i64::MAX]] {
            assert!(build_offsets(&lengths).is_err(), "{lengths:?}");
        }
    }

    #[test]
    fn rescaling_is_exact_or_fails() {
        assert_eq!(rescale_decimal(15, 1, 3), Some(1500));
        assert_eq!(rescale_decimal(-1500, 3, 1), Some(-15));
        assert_eq!(rescale_decimal(1501, 3, 1), None);
        assert_eq!(rescale_decimal(i128::MAX, 0, 1), None);
    }

    #[test]
    fn fractional_timestamp_before_1970_is_corrected_for_rounding() {
        let unix_epoch_seconds = -ORC_EPOCH_MICROS / 1_000_000;
        let half_second = 5 << 3 | 7;
        let seconds = vec![unix_epoch_seconds + 1, unix_epoch_seconds - 1];
        assert_eq!(
            decode_timestamps(seconds, &[half_second; 2], Zone::UTC).unwrap(),
            [1_500_000, -1_500_000]
        );
    }
}
