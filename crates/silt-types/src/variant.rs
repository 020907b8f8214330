//! The VARIANT type: a struct of two binary fields in Parquet's variant encoding.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field};
use parquet_variant::{Variant, VariantBuilder};
use parquet_variant_json::{JsonToVariant, VariantToJson};

use crate::builder::ColumnBuilder;
use crate::{Error, ErrorClass, Result, SqlType, TypeSource, render};

/// Returns the Arrow type of VARIANT.
///
/// As in Spark, a `variant` key on the `metadata` field distinguishes it from a struct with the same fields.
pub fn create_arrow_type() -> DataType {
    let marker = HashMap::from([("variant".to_owned(), "true".to_owned())]);
    let metadata_field = Field::new("metadata", DataType::Binary, true).with_metadata(marker);
    DataType::Struct(vec![metadata_field, Field::new("value", DataType::Binary, true)].into())
}

/// Returns `true` if `ty` is the Arrow type of VARIANT.
pub fn is_variant(ty: &DataType) -> bool {
    matches!(ty, DataType::Struct(fields) if fields.len() == 2 && fields[0].metadata().contains_key("variant"))
}

/// Encodes the JSON document `json`, and returns the metadata and value buffers.
pub fn encode_json(json: &str) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut builder = VariantBuilder::new();
    builder
        .append_json(json)
        .map_err(|error| Error::new(ErrorClass::MalformedRecord, error))?;
    Ok(builder.finish())
}

/// Encodes `value` as a variant string, and returns the metadata and value buffers.
pub fn encode_string(value: &str) -> (Vec<u8>, Vec<u8>) {
    let mut builder = VariantBuilder::new();
    builder.append_value(value);
    builder.finish()
}

/// Converts an array of any type to a VARIANT array.
pub fn encode_array(array: &ArrayRef) -> Result<ArrayRef> {
    if is_variant(array.data_type()) {
        return Ok(array.clone());
    }
    let mut builder = ColumnBuilder::new(&SqlType::Variant, TypeSource::Declared);
    for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
        builder.pad_with_nulls(row);
        // `format_json` quotes a decimal, which would encode it as a string.
        let json = if array.data_type().is_decimal()
            && let Some(number) = render::format_value(array, row)
        {
            number
        } else {
            render::format_json(array, row)
        };
        builder.push_variant(&encode_json(&json)?);
    }
    builder.finish(array.len())
}

/// Decodes the value at `row` of a VARIANT array. The row must not be NULL.
pub fn decode_value(array: &dyn Array, row: usize) -> Result<Variant<'_, '_>> {
    let get_buffer = |index: usize| {
        array
            .as_struct()
            .column(index)
            .as_binary::<i32>()
            .value(row)
    };
    Variant::try_new(get_buffer(0), get_buffer(1))
        .map_err(|error| Error::new(ErrorClass::MalformedRecord, error))
}

/// Formats the value at `row` of a VARIANT array as JSON. The row must not be NULL.
pub fn format_json(array: &dyn Array, row: usize) -> Result<String> {
    decode_value(array, row)?
        .to_json_string()
        .map_err(|error| Error::new(ErrorClass::MalformedRecord, error))
}
