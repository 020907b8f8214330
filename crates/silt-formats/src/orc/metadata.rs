//! Reads an ORC file's postscript and footer, and converts its type tree to Delta types.

use std::ops::Range;

use prost::Message;
use silt_types::byte_range::get_footer_range;
use silt_types::{Column, Error, ErrorClass, Result, SqlType, limits};

use super::create_corrupt_file_error;
use super::proto::{CompressionKind, Footer, PostScript, Type, TypeKind};
use super::stream::{OrcFile, Stream};
use crate::OpenSplit;

/// The maximum size of the postscript together with the final byte, which is its length.
const MAX_TAIL_BYTES: usize = 256;
const DEFAULT_COMPRESSION_BLOCK_SIZE: u64 = 256 << 10;

/// Decompresses and decodes the protobuf message in `range` of `file`.
pub fn read_message<T: Message + Default>(file: &OrcFile, range: Range<u64>) -> Result<T> {
    let bytes = Stream::new(file, range.clone())?.into_bytes()?;
    T::decode(&bytes[..]).map_err(|_| {
        create_corrupt_file_error(&format!("the footer at bytes {range:?} is malformed"))
    })
}

/// Reads and validates the metadata at the end of the split's file.
pub fn open_file(split: &OpenSplit) -> Result<(OrcFile, Footer)> {
    let file_size = split.file_meta.size;
    let _tail_lease = split.file.prefetch(get_footer_range(file_size));
    let tail = split.file.read_vec(
        file_size.saturating_sub(MAX_TAIL_BYTES as u64),
        MAX_TAIL_BYTES,
    )?;
    let Some((postscript, postscript_length)) = parse_postscript(&tail) else {
        return Err(create_corrupt_file_error(
            "the postscript is missing or malformed",
        ));
    };
    let codec_id = postscript.compression.unwrap_or(0);
    let codec = CompressionKind::try_from(codec_id)
        .map_err(|_| create_corrupt_file_error(&format!("unknown compression kind {codec_id}")))?;
    let compression_block_size = postscript
        .compression_block_size
        .unwrap_or(DEFAULT_COMPRESSION_BLOCK_SIZE) as usize;
    let file = OrcFile {
        content: split.file.clone(),
        codec,
        compression_block_size,
    };
    let footer_length = postscript.footer_length();
    let footer_end = file_size - 1 - u64::from(postscript_length);
    let Some(footer_start) = footer_end.checked_sub(footer_length) else {
        return Err(create_corrupt_file_error(&format!(
            "`footerLength` ({footer_length}) exceeds the file's size"
        )));
    };
    let footer = read_message(&file, footer_start..footer_end)?;
    validate_footer(&footer)?;
    Ok((file, footer))
}

/// Returns the postscript at the end of `tail`, and its length.
fn parse_postscript(tail: &[u8]) -> Option<(PostScript, u8)> {
    let (&length, preceding_bytes) = tail.split_last()?;
    let start = preceding_bytes.len().checked_sub(length.into())?;
    Some((PostScript::decode(&preceding_bytes[start..]).ok()?, length))
}

fn validate_footer(footer: &Footer) -> Result<()> {
    // Without the keys, a reader sees masked values in such columns.
    if footer.encryption.is_some() {
        return Err(Error::new(
            ErrorClass::UnreadableFile,
            "the file has encrypted columns, which are not supported",
        ));
    }
    if footer.types.is_empty() {
        return Err(create_corrupt_file_error("the footer has no types"));
    }
    let stripe_row_count = footer.stripes.iter().try_fold(0_u64, |sum, stripe| {
        sum.checked_add(stripe.number_of_rows())
    });
    if let Some(row_count) = footer.number_of_rows
        && Some(row_count) != stripe_row_count
    {
        let reason =
            format!("`numberOfRows` ({row_count}) differs from the sum of the stripes' row counts");
        return Err(create_corrupt_file_error(&reason));
    }
    Ok(())
}

/// Returns the top-level columns. Their ids are the `subtypes` of the first type.
pub fn list_columns(footer: &Footer) -> Result<Vec<Column>> {
    match convert_type(&footer.types, 0, &mut 0, 0)? {
        SqlType::Struct(columns) if footer.types[0].kind() == TypeKind::Struct => Ok(columns),
        ty => Err(Error::new(
            ErrorClass::UnreadableFile,
            format!("the file's root type ({ty}) is not an ORC struct"),
        )),
    }
}

/// Returns the Delta type of the column `id`. Ids must be in preorder, in which `expected_id` is the next one.
fn convert_type(types: &[Type], id: u32, expected_id: &mut u32, depth: usize) -> Result<SqlType> {
    if id != *expected_id || id as usize >= types.len() {
        return Err(create_corrupt_file_error(&format!(
            "type id {id} is out of range or not in preorder"
        )));
    }
    *expected_id += 1;
    if depth > limits::MAX_TYPE_DEPTH {
        return Err(limits::create_type_depth_error());
    }
    let orc_type = &types[id as usize];
    let mut children = Vec::new();
    for &child_id in &orc_type.subtypes {
        children.push(convert_type(types, child_id, expected_id, depth + 1)?);
    }
    let is_timestamp_ntz = orc_type
        .attributes
        .iter()
        .any(|attribute| attribute.value() == "timestamp_ntz");
    let kind_id = orc_type.kind.unwrap_or(0);
    let kind = TypeKind::try_from(kind_id).map_err(|_| {
        Error::new(
            ErrorClass::UnsupportedType,
            format!("unknown ORC type kind {kind_id}"),
        )
    })?;
    Ok(
        match (kind, &children[..], orc_type.precision(), orc_type.scale()) {
            (TypeKind::Boolean, ..) => SqlType::Boolean,
            (TypeKind::Byte, ..) => SqlType::Byte,
            (TypeKind::Short, ..) => SqlType::Short,
            (TypeKind::Int, ..) => SqlType::Int,
            (TypeKind::Long, ..) if is_timestamp_ntz => SqlType::TimestampNtz,
            (TypeKind::Long, ..) => SqlType::Long,
            (TypeKind::Float, ..) => SqlType::Float,
            (TypeKind::Double, ..) => SqlType::Double,
            (TypeKind::String | TypeKind::Varchar | TypeKind::Char, ..) => SqlType::String,
            (TypeKind::Binary, ..) => SqlType::Binary,
            (TypeKind::Date, ..) => SqlType::Date,
            (TypeKind::Timestamp | TypeKind::TimestampInstant, ..) => SqlType::Timestamp,
            // The earliest writers did not store a precision.
            (TypeKind::Decimal, _, 0, _) => SqlType::Decimal {
                precision: 38,
                scale: 18,
            },
            (TypeKind::Decimal, _, precision @ ..=38, scale) if scale <= precision => {
                SqlType::Decimal {
                    precision: precision as u8,
                    scale: scale as u8,
                }
            }
            (TypeKind::List, [element], ..) => SqlType::array(element.clone()),
            (TypeKind::Map, [key, value], ..) => SqlType::map(key.clone(), value.clone()),
            (TypeKind::Struct, ..) if orc_type.field_names.len() == children.len() => {
                SqlType::Struct(
                    orc_type
                        .field_names
                        .iter()
                        .zip(children)
                        .map(|(name, ty)| Column::new(name, ty))
                        .collect(),
                )
            }
            (TypeKind::Union, ..) => SqlType::Struct(
                children
                    .into_iter()
                    .enumerate()
                    .map(|(index, ty)| Column::new(format!("member{index}"), ty))
                    .collect(),
            ),
            _ => {
                return Err(create_corrupt_file_error(&format!(
                    "type {id}, of the kind {kind:?}, is malformed"
                )));
            }
        },
    )
}
