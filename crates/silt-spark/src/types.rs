//! Spark's ANSI rules for type coercion.

use silt_types::SqlType::{self, *};
use silt_types::{Column, Result, is_same_name};

use crate::error::create_type_mismatch_error;
use crate::{decimal, interval};

/// Returns `true` for TINYINT, SMALLINT, INT and BIGINT.
pub fn is_integral(ty: &SqlType) -> bool {
    matches!(ty, Byte | Short | Int | Long)
}

/// Returns `true` for FLOAT and DOUBLE.
pub fn is_floating(ty: &SqlType) -> bool {
    matches!(ty, Float | Double)
}

/// Returns `true` for the integral, floating-point and decimal types.
pub fn is_numeric(ty: &SqlType) -> bool {
    is_integral(ty) || matches!(ty, Float | Double | Decimal { .. })
}

/// Returns `true` for DATE, TIMESTAMP and TIMESTAMP_NTZ.
pub fn is_temporal(ty: &SqlType) -> bool {
    matches!(ty, Date | Timestamp | TimestampNtz)
}

/// Returns `true` if values of `ty` can be compared and sorted.
pub fn is_orderable(ty: &SqlType) -> bool {
    !ty.contains(&|part| matches!(part, Map { .. } | Variant))
}

/// Returns the width in bits of a type that is stored as an integer.
pub fn get_bit_width(ty: &SqlType) -> u32 {
    match ty {
        Byte => 8,
        Short => 16,
        Int | Date => 32,
        _ => 64,
    }
}

/// Truncates `value` to the width of `ty`, and sign-extends the result.
#[inline]
pub fn wrap_to_width(ty: &SqlType, value: i64) -> i64 {
    let unused_bits = 64 - get_bit_width(ty);
    value << unused_bits >> unused_bits
}

/// Returns `true` if `value` is in the range of the integer type `ty`.
#[inline]
pub fn is_in_range(ty: &SqlType, value: i64) -> bool {
    wrap_to_width(ty, value) == value
}

/// Returns a struct type with nullable `fields`.
pub fn create_struct_type<N: Into<std::string::String>>(
    fields: impl IntoIterator<Item = (N, SqlType)>,
) -> SqlType {
    Struct(
        fields
            .into_iter()
            .map(|(name, ty)| Column::new(name, ty))
            .collect(),
    )
}

/// Returns the type of an array's elements or of a map's entries.
pub fn get_element_type(ty: &SqlType) -> Option<SqlType> {
    match ty {
        Array { element, .. } => Some((**element).clone()),
        Map { key, value, .. } => Some(create_struct_type([
            ("key", (**key).clone()),
            ("value", (**value).clone()),
        ])),
        _ => None,
    }
}

/// Returns `ty` with its element, key and value, or field types replaced by `children`.
pub fn with_children(ty: &SqlType, children: Vec<SqlType>) -> SqlType {
    match (ty, &children[..]) {
        (Array { .. }, [element]) => SqlType::array(element.clone()),
        (Map { .. }, [key, value]) => SqlType::map(key.clone(), value.clone()),
        (Struct(fields), _) => {
            create_struct_type(fields.iter().map(|field| &field.name).zip(children))
        }
        _ => ty.clone(),
    }
}

/// Returns `ty` without NOT NULL, comments or inference metadata, so that `==` compares only names and types.
pub fn strip_metadata(ty: &SqlType) -> SqlType {
    with_children(ty, ty.children().into_iter().map(strip_metadata).collect())
}

/// Returns the name of `ty` for error messages.
pub fn format_type(ty: &SqlType) -> std::string::String {
    interval::get_type_name(ty).map_or_else(|| ty.to_string(), str::to_owned)
}

/// Pairs the child types of `a` and `b`, if they are containers of the same kind and child count.
pub fn zip_children<'a>(a: &'a SqlType, b: &'a SqlType) -> Option<Vec<(&'a SqlType, &'a SqlType)>> {
    let is_container = |ty: &SqlType| ty.is_nested() && !interval::is_interval(ty);
    let a_children = a.children();
    let b_children = b.children();
    let is_same_kind = std::mem::discriminant(a) == std::mem::discriminant(b)
        && is_container(a)
        && is_container(b);
    (is_same_kind && a_children.len() == b_children.len())
        .then(|| a_children.into_iter().zip(b_children).collect())
}

/// Returns the least common type of `a` and `b`.
pub fn find_common_type(a: &SqlType, b: &SqlType) -> Option<SqlType> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Void, other) | (other, Void) => other.clone(),
        (String, other) | (other, String) => match other {
            _ if is_integral(other) => Long,
            _ if is_numeric(other) => Double,
            _ if other.is_nested() => return None,
            _ => other.clone(),
        },
        _ if is_integral(a) && is_integral(b) => (if get_bit_width(a) > get_bit_width(b) {
            a
        } else {
            b
        })
        .clone(),
        _ if is_numeric(a) && is_numeric(b) && (is_floating(a) || is_floating(b)) => Double,
        _ if is_numeric(a) && is_numeric(b) => decimal::find_wider_type(a, b),
        (Timestamp, other) | (other, Timestamp) if is_temporal(other) => Timestamp,
        _ if is_temporal(a) && is_temporal(b) => TimestampNtz,
        _ if interval::is_interval(a) => return interval::find_common_type(a, b),
        (Struct(a_fields), Struct(b_fields))
            if !a_fields
                .iter()
                .zip(b_fields)
                .all(|(x, y)| is_same_name(&x.name, &y.name)) =>
        {
            return None;
        }
        _ => with_children(
            a,
            zip_children(a, b)?
                .into_iter()
                .map(|(x, y)| find_common_type(x, y))
                .collect::<Option<_>>()?,
        ),
    })
}

/// Returns the least common type of `types`. `subject` describes the values in the error message.
pub fn unify_types<'a>(
    subject: &str,
    types: impl IntoIterator<Item = &'a SqlType>,
) -> Result<SqlType> {
    let mut result = Void;
    for ty in types {
        result = find_common_type(&result, ty).ok_or_else(|| {
            create_type_mismatch_error(format!(
                "{subject} has the incompatible types {} and {}",
                format_type(&result),
                format_type(ty)
            ))
        })?;
    }
    Ok(result)
}

/// Returns `true` if a function argument or column of type `to` accepts a value of type `from`.
pub fn can_cast_implicitly(from: &SqlType, to: &SqlType) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Void, _) => true,
        (Variant, _) | (_, Variant) => false,
        (String, _) => !to.is_nested(),
        (_, String) => !from.is_nested() || interval::is_interval(from),
        _ if is_numeric(from) => is_numeric(to),
        _ if is_temporal(from) => is_temporal(to),
        _ if interval::is_interval(from) => interval::find_common_type(from, to).is_some(),
        _ => zip_children(from, to)
            .is_some_and(|pairs| pairs.into_iter().all(|(x, y)| can_cast_implicitly(x, y))),
    }
}

/// Returns `true` if CAST converts the type `from` to the type `to`.
pub fn can_cast(from: &SqlType, to: &SqlType) -> bool {
    match (from, to) {
        (_, String) | (Variant, _) => true,
        (_, Variant) => !from.contains(&|part| matches!(part, Map { .. } | Struct(_))),
        (Boolean | Timestamp, other) | (other, Boolean | Timestamp) if is_numeric(other) => true,
        _ if interval::is_interval(from) && is_numeric(to) => !is_floating(to),
        _ => match zip_children(from, to) {
            Some(pairs) => pairs.into_iter().all(|(x, y)| can_cast(x, y)),
            None => can_cast_implicitly(from, to),
        },
    }
}
