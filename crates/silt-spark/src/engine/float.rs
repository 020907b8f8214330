//! Normalization of floating-point keys.
//!
//! In Spark, -0.0 equals 0.0, and all NaNs are equal and greater than infinity. Arrow sorts and
//! hashes by bits, which agrees with that once each of the two classes has one representation.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, make_array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use silt_types::{Error, Result};

use crate::expr::Expr;
use crate::types;

/// Returns `value` with -0.0 replaced by 0.0 and every NaN by one positive NaN, at any depth.
pub fn normalize_floats(value: &Expr) -> Result<Expr> {
    if !value.ty.contains(&types::is_floating) {
        return Ok(value.clone());
    }
    Expr::new_strict_call(
        "normalize",
        vec![value.clone()],
        value.ty.clone(),
        |args, _| normalize_array(&args[0].array),
    )
}

fn normalize_array(array: &ArrayRef) -> Result<ArrayRef> {
    // -0.0 + 0.0 is 0.0. The sign of `f64::NAN` is unspecified.
    match array.data_type() {
        DataType::Float32 => {
            let normalize = |value: f32| {
                if value.is_nan() {
                    f32::NAN.abs()
                } else {
                    value + 0.0
                }
            };
            Ok(Arc::new(
                array
                    .as_primitive::<Float32Type>()
                    .unary::<_, Float32Type>(normalize),
            ))
        }
        DataType::Float64 => {
            let normalize = |value: f64| {
                if value.is_nan() {
                    f64::NAN.abs()
                } else {
                    value + 0.0
                }
            };
            Ok(Arc::new(
                array
                    .as_primitive::<Float64Type>()
                    .unary::<_, Float64Type>(normalize),
            ))
        }
        DataType::List(_) | DataType::Struct(_) => {
            let data = array.to_data();
            let mut children = Vec::new();
            for child in data.child_data() {
                children.push(normalize_array(&make_array(child.clone()))?.to_data());
            }
            Ok(make_array(
                data.into_builder()
                    .child_data(children)
                    .build()
                    .map_err(Error::internal)?,
            ))
        }
        _ => Ok(array.clone()),
    }
}
