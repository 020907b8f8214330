//! Typed input: the Delta type of each Arrow type, and lossless casts between scalar types.
//!
//! A cast that Arrow can check for loss uses one Arrow kernel. Every other cast formats the value and
//! parses the string, so [`text`](crate::text) alone defines which values a type accepts.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::*;

use crate::builder::{CHUNK_ROWS, ColumnBuilder, FieldChunk};
use crate::infer::{InferredFields, InferredType};
use crate::text::swar::PaddedSlice;
use crate::text::{CastErrorKind, ParseOptions, Syntax};
use crate::{Error, ErrorClass, Result, SqlType, TypeSource, ddl, limits, render, variant};

/// Converts the Arrow `fields` of a typed file, which are at nesting level `depth`, to inferred fields.
pub fn to_inferred_fields(
    fields: &arrow::datatypes::Fields,
    depth: usize,
) -> Result<InferredFields> {
    ddl::check_names(fields.iter().map(|field| field.name().as_str()))?;
    let mut inferred_fields = InferredFields::default();
    for field in fields {
        *inferred_fields.get_or_insert(field.name())? = to_inferred_type(field.data_type(), depth)
            .map_err(|error| error.with_column(field.name()))?;
    }
    Ok(inferred_fields)
}

fn to_inferred_type(ty: &DataType, depth: usize) -> Result<InferredType> {
    if depth > limits::MAX_TYPE_DEPTH {
        return Err(limits::create_type_depth_error());
    }
    let convert_child =
        |field: &Field| to_inferred_type(field.data_type(), depth + 1).map(Box::new);
    Ok(match ty {
        DataType::Null => InferredType::Null,
        ty if variant::is_variant(ty) => InferredType::Declared(SqlType::Variant),
        DataType::Struct(fields) => InferredType::Struct(to_inferred_fields(fields, depth + 1)?),
        DataType::List(element) => InferredType::Array(convert_child(element)?),
        DataType::Map(entries, _) => match entries.data_type() {
            DataType::Struct(fields) if fields.len() == 2 => {
                InferredType::Map(convert_child(&fields[0])?, convert_child(&fields[1])?)
            }
            _ => return Err(create_unsupported_type_error(ty)),
        },
        scalar => InferredType::Declared(to_scalar_type(scalar)?),
    })
}

/// Returns the Delta type that represents every value of the scalar Arrow type `ty`.
pub fn to_scalar_type(ty: &DataType) -> Result<SqlType> {
    use DataType::*;
    Ok(match *ty {
        Boolean => SqlType::Boolean,
        Int8 => SqlType::Byte,
        Int16 | UInt8 => SqlType::Short,
        Int32 | UInt16 => SqlType::Int,
        Int64 | UInt32 => SqlType::Long,
        UInt64 => SqlType::Decimal {
            precision: 20,
            scale: 0,
        },
        Float16 | Float32 => SqlType::Float,
        Float64 => SqlType::Double,
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale)
            if (1..=38).contains(&precision) && (0..=precision as i8).contains(&scale) =>
        {
            SqlType::Decimal {
                precision,
                scale: scale as u8,
            }
        }
        // Delta has no TIME type and no precision above 38. A string represents those values without loss.
        Utf8 | LargeUtf8 | Utf8View | Time32(_) | Time64(_) | Decimal256(..) => SqlType::String,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => SqlType::Binary,
        Date32 => SqlType::Date,
        Timestamp(_, Some(_)) => SqlType::Timestamp,
        Timestamp(_, None) => SqlType::TimestampNtz,
        Dictionary(_, ref value_type) => to_scalar_type(value_type)?,
        _ => return Err(create_unsupported_type_error(ty)),
    })
}

fn create_unsupported_type_error(ty: &DataType) -> Error {
    Error::new(
        ErrorClass::UnsupportedType,
        format!("Delta has no type for {ty}"),
    )
    .with_hint("write the column as a string or a number")
}

/// Casts `array` to the scalar type `target_type`.
///
/// A value that cannot be cast without loss becomes NULL, and `on_error` is called with its row index.
pub fn cast_lossless(
    array: &ArrayRef,
    target_type: &SqlType,
    type_source: TypeSource,
    options: &ParseOptions,
    on_error: &mut dyn FnMut(usize, CastErrorKind),
) -> Result<ArrayRef> {
    use SqlType::*;
    let target_arrow_type = target_type.to_arrow();
    if array.logical_null_count() == array.len() {
        return Ok(new_null_array(&target_arrow_type, array.len()));
    }
    if *target_type == Variant {
        return variant::encode_array(array);
    }
    let (array, source_type) = if array.data_type().is_nested() {
        (array.clone(), SqlType::array(String))
    } else {
        normalize_array(array, on_error)?
    };
    let is_checked_by_arrow = match (&source_type, target_type) {
        _ if source_type == *target_type => return Ok(array),
        (
            Byte | Short | Int | Long,
            Byte | Short | Int | Long | Float | Double | Decimal { .. },
        ) => true,
        (
            Decimal {
                scale: source_scale,
                ..
            },
            Decimal {
                scale: target_scale,
                ..
            },
        ) => source_scale <= target_scale,
        (Float, Double) | (String, Binary) | (Date, TimestampNtz) => true,
        (Timestamp, TimestampNtz) => return Ok(map_timestamps(&array, None, |micros| micros)),
        (TimestampNtz, Timestamp) => {
            return Ok(map_timestamps(&array, Some("UTC"), |micros| {
                options.zone.to_utc(micros)
            }));
        }
        _ => false,
    };
    if is_checked_by_arrow
        && let Ok(converted) = cast(&array, &target_arrow_type)
        && converted.null_count() == array.null_count()
    {
        return Ok(converted);
    }
    // The reader's patterns and locale apply to strings in the file, not to values that are formatted here.
    let default_options = ParseOptions {
        zone: options.zone,
        ..ParseOptions::default()
    };
    let (options, syntax) = match source_type {
        String | Binary => (options, Syntax::String),
        Byte | Short | Int | Long | Float | Double | Decimal { .. } => {
            (&default_options, Syntax::Number)
        }
        _ => (&default_options, Syntax::String),
    };
    let is_number_to_datetime =
        syntax == Syntax::Number && matches!(target_type, Date | Timestamp | TimestampNtz);
    let is_castable = *target_type != Binary && !is_number_to_datetime;
    let mut builder = ColumnBuilder::new(target_type, type_source);
    if let Some(strings) = array.as_string_opt::<i32>() {
        for first_row in (0..strings.len()).step_by(CHUNK_ROWS) {
            let chunk = FieldChunk::from_array(strings, first_row);
            builder.parse_and_extend(&chunk, &mut (), options, syntax, &mut |row, _, kind| {
                on_error(first_row + row, kind)
            });
        }
        return builder.finish(array.len());
    }
    for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
        builder.pad_with_nulls(row);
        let formatted = match source_type {
            Binary => str::from_utf8(array.as_binary::<i32>().value(row))
                .ok()
                .map(str::to_owned),
            _ => render::format_value(&array, row),
        };
        let result = match formatted {
            Some(formatted) if is_castable => builder.parse_and_push(
                PaddedSlice::from_unpadded(formatted.as_bytes()),
                options,
                syntax,
            ),
            _ => Err(CastErrorKind::Invalid),
        };
        if let Err(kind) = result {
            on_error(row, kind);
        }
    }
    builder.finish(array.len())
}

/// Converts a scalar array to the canonical Arrow type of its Delta type, and returns that Delta type too.
fn normalize_array(
    array: &ArrayRef,
    on_error: &mut dyn FnMut(usize, CastErrorKind),
) -> Result<(ArrayRef, SqlType)> {
    let ty = to_scalar_type(array.data_type())?;
    let canonical_type = ty.to_arrow();
    let converted: ArrayRef = match (array.data_type(), &canonical_type) {
        (DataType::Decimal128(precision, _), _) => {
            Arc::new(enforce_precision(array.as_primitive(), *precision))
        }
        (array_type, _) if *array_type == canonical_type => return Ok((array.clone(), ty)),
        (DataType::Timestamp(TimeUnit::Nanosecond, _), DataType::Timestamp(_, zone)) => {
            let nanos = array.as_primitive::<TimestampNanosecondType>();
            let micros = nanos.unary::<_, TimestampMicrosecondType>(|value| value.div_euclid(1000));
            Arc::new(micros.with_timezone_opt(zone.clone()))
        }
        _ => cast(array, &canonical_type)
            .map_err(|error| Error::new(ErrorClass::UnreadableFile, error))?,
    };
    if converted.null_count() > array.logical_null_count() {
        let original_nulls = array.logical_nulls();
        for row in 0..array.len() {
            if converted.is_null(row)
                && original_nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(row))
            {
                on_error(row, CastErrorKind::Overflow);
            }
        }
    }
    Ok((converted, ty))
}

/// Replaces values that have more than `precision` digits with NULL. File formats do not enforce the precision.
fn enforce_precision(array: &Decimal128Array, precision: u8) -> Decimal128Array {
    let max_value = MAX_DECIMAL128_FOR_EACH_PRECISION[usize::from(precision)] as u128;
    let is_in_range = array
        .values()
        .iter()
        .fold(true, |all, value| all & (value.unsigned_abs() <= max_value));
    if is_in_range {
        array.clone()
    } else {
        array
            .null_if_overflow_precision(precision)
            .with_data_type(array.data_type().clone())
    }
}

fn map_timestamps(array: &ArrayRef, zone: Option<&str>, convert: impl Fn(i64) -> i64) -> ArrayRef {
    let micros = array.as_primitive::<TimestampMicrosecondType>();
    Arc::new(
        micros
            .unary::<_, TimestampMicrosecondType>(convert)
            .with_timezone_opt(zone),
    )
}
