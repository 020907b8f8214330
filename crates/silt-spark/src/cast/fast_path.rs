//! Vectorized implementations of the casts that are common in loads.
//!
//! Strings go to the fast parsers first, which accept only syntax that Spark parses to the same
//! value. A string that they reject falls back to the general implementation.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanBufferBuilder, PrimitiveArray, StringArray, new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::compute;
use arrow::datatypes::*;
use silt_types::SqlType::{self, *};
use silt_types::builder::{CHUNK_ROWS, FieldChunk};
use silt_types::simd::SetBits;
use silt_types::text::simd;
use silt_types::text::swar::{self, PaddedSlice};
use silt_types::{Error, Result};

use super::Cast;
use crate::types::{get_bit_width, is_floating, is_integral};
use crate::value::Value;
use crate::{calendar, decimal};

/// Casts `array` with a vectorized kernel. Returns `None` if it must be cast row by row.
pub(super) fn try_cast_array(cast: &Cast, array: &ArrayRef) -> Option<Result<ArrayRef>> {
    let source = &cast.source_type;
    let target = &cast.target_type;
    let can_use_arrow_cast = match source {
        _ if *array.data_type() == target.to_arrow() => return Some(Ok(array.clone())),
        Void => return Some(Ok(new_null_array(&target.to_arrow(), array.len()))),
        String if *target != Binary => return try_cast_strings(cast, array.as_string()),
        Short | Int | Long
            if is_integral(target) && get_bit_width(target) < get_bit_width(source) =>
        {
            // Arrow returns NULL on overflow. The row path then reports the value.
            let narrowed = compute::cast(array, &target.to_arrow()).ok()?;
            return (narrowed.null_count() == array.null_count()).then_some(Ok(narrowed));
        }
        Timestamp | TimestampNtz if *target == Date => {
            let zone = calendar::get_effective_zone(source, cast.options.zone);
            let timestamps = array.as_primitive::<TimestampMicrosecondType>();
            let dates = timestamps.unary::<_, Date32Type>(|micros| {
                calendar::split_timestamp(zone.to_local(micros)).0 as i32
            });
            return Some(Ok(Arc::new(dates)));
        }
        Byte | Short | Int | Long => {
            is_floating(target)
                || *target == String
                || (is_integral(target) && get_bit_width(target) > get_bit_width(source))
        }
        _ => matches!((source, target), (Float, Double) | (String, Binary)),
    };
    if !can_use_arrow_cast {
        return None;
    }
    Some(compute::cast(array, &target.to_arrow()).map_err(Error::internal))
}

fn try_cast_strings(cast: &Cast, strings: &StringArray) -> Option<Result<ArrayRef>> {
    let target = &cast.target_type;
    let fallback: FallbackParser = &|input| {
        cast.options
            .cast_value(input.into(), &String, target)
            .map(Value::into_owned)
    };
    Some(match *target {
        Int => parse_string_array::<Int32Type>(
            strings,
            target,
            |chunk, output| simd::parse_ints(chunk, output, i32::MAX),
            |field| swar::parse_integer(field)?.try_into().ok(),
            fallback,
            |value| value.as_i64() as i32,
        ),
        Long => parse_string_array::<Int64Type>(
            strings,
            target,
            simd::parse_longs,
            swar::parse_integer,
            fallback,
            |value| value.as_i64(),
        ),
        Double => parse_string_array::<Float64Type>(
            strings,
            target,
            |chunk, output| simd::parse_doubles(chunk, output, true),
            |field| swar::parse_double(field, true),
            fallback,
            |value| value.as_f64(),
        ),
        Float => parse_string_array::<Float32Type>(
            strings,
            target,
            |_, _| 0,
            swar::parse_rounded_float,
            fallback,
            |value| value.as_f64() as f32,
        ),
        Decimal { precision, scale } => parse_string_array::<Decimal128Type>(
            strings,
            target,
            |chunk, output| simd::parse_decimals(chunk, output, precision, scale),
            |field| {
                swar::parse_decimal(field, scale)
                    .filter(|&unscaled| decimal::is_in_range(unscaled, target))
            },
            fallback,
            |value| value.as_i128(),
        ),
        Date => parse_string_array::<Date32Type>(
            strings,
            target,
            simd::parse_dates,
            swar::parse_date,
            fallback,
            |value| value.as_i64() as i32,
        ),
        Timestamp | TimestampNtz => {
            let zone = calendar::get_effective_zone(target, cast.options.zone);
            let zone_options = swar::TimestampOptions {
                zone,
                allow_offset: *target == Timestamp,
            };
            parse_string_array::<TimestampMicrosecondType>(
                strings,
                target,
                |chunk, output| simd::parse_timestamps(chunk, output, zone_options),
                |field| swar::parse_timestamp(field, zone_options),
                fallback,
                |value| value.as_i64(),
            )
        }
        Boolean => parse_boolean_array(strings, fallback),
        _ => return None,
    })
}

/// Parses to bytes first, because Arrow's boolean array is not a primitive array.
fn parse_boolean_array(strings: &StringArray, fallback: FallbackParser) -> Result<ArrayRef> {
    let bytes = parse_string_array::<Int8Type>(
        strings,
        &Byte,
        |_, _| 0,
        |field| swar::parse_boolean(field).map(i8::from),
        fallback,
        |value| value.is_true().into(),
    )?;
    compute::cast(&bytes, &DataType::Boolean).map_err(Error::internal)
}

/// A parser for the complete syntax. It can fail or return NULL.
type FallbackParser<'a> = &'a dyn Fn(&str) -> Result<Value<'static>>;

/// Parses each string with the first parser that accepts it: `parse_chunk` (SIMD), `parse_field`,
/// then `fallback`, whose result `to_native` converts.
#[expect(
    clippy::redundant_closure,
    reason = "a function passed by name is not inlined"
)]
/// Parses `strings` with `parse_chunk`, then `parse_field`, then `fallback` for the values that remain.
pub fn parse_string_array<T: ArrowPrimitiveType>(
    strings: &StringArray,
    result_type: &SqlType,
    parse_chunk: impl Fn(&FieldChunk, &mut [T::Native; CHUNK_ROWS]) -> u64,
    parse_field: impl Fn(PaddedSlice) -> Option<T::Native>,
    fallback: FallbackParser,
    to_native: fn(Value) -> T::Native,
) -> Result<ArrayRef> {
    let mut chunks = vec![[T::Native::default(); CHUNK_ROWS]; strings.len().div_ceil(CHUNK_ROWS)];
    let mut fallback_rows = Vec::new();
    for (output, first_row) in chunks.iter_mut().zip((0..).step_by(CHUNK_ROWS)) {
        let rejected_mask = FieldChunk::from_array(strings, first_row).parse_into(
            output,
            &parse_chunk,
            #[inline(always)]
            |field| parse_field(field),
        );
        fallback_rows.extend(SetBits(rejected_mask).map(|offset| first_row + offset));
    }
    let mut values = chunks.into_flattened();
    values.truncate(strings.len());
    let mut validity = BooleanBufferBuilder::new(values.len());
    validity.append_n(values.len(), true);
    for row in fallback_rows {
        match fallback(strings.value(row))? {
            Value::Null => validity.set_bit(row, false),
            value => values[row] = to_native(value),
        }
    }
    let nulls = NullBuffer::union(strings.nulls(), Some(&validity.finish().into()))
        .filter(|nulls| nulls.null_count() > 0);
    Ok(Arc::new(
        PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(result_type.to_arrow()),
    ))
}
