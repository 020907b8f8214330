//! Cryptographic digests, and Spark's hashes of typed values.

use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha224, Sha256, Sha384, Sha512};
use silt_types::SqlType;
use twox_hash::XxHash64;

use super::encoding::encode_hex;
use super::{Function, RowArgs, define_row, define_row_with_nulls};
use crate::value::Value;

const SPARK_SEED: u64 = 42;

/// The hash functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "md5",
        "binary -> string",
        "The MD5 digest, in hexadecimal.",
        |args| Ok(compute_digest::<Md5>(args)),
    ),
    define_row(
        "sha1, sha",
        "binary -> string",
        "The SHA-1 digest, in hexadecimal.",
        |args| Ok(compute_digest::<Sha1>(args)),
    ),
    define_row(
        "sha2",
        "binary, int -> string",
        "The SHA-2 digest of 224, 256, 384 or 512 bits, in hexadecimal.",
        |args| {
            Ok(match args.get_i64(1) {
                224 => compute_digest::<Sha224>(args),
                0 | 256 => compute_digest::<Sha256>(args),
                384 => compute_digest::<Sha384>(args),
                512 => compute_digest::<Sha512>(args),
                _ => Value::Null,
            })
        },
    ),
    define_row(
        "crc32",
        "binary -> bigint",
        "The CRC-32 checksum.",
        |args| Ok(crc32fast::hash(args.get_bytes(0)).into()),
    ),
    define_row_with_nulls(
        "hash",
        "any, any... -> int",
        "Spark's Murmur3 hash of the arguments. NULLs are skipped.",
        |args| Ok(Value::Int((hash_args(args, hash_murmur3) as i32).into())),
    ),
    define_row_with_nulls(
        "xxhash64",
        "any, any... -> bigint",
        "Spark's 64-bit xxHash of the arguments. NULLs are skipped.",
        |args| Ok(Value::Int(hash_args(args, XxHash64::oneshot) as i64)),
    ),
];

fn compute_digest<D: Digest>(args: RowArgs) -> Value<'static> {
    encode_hex(&D::digest(args.get_bytes(0)), b"0123456789abcdef").into()
}

/// Takes a seed and the bytes to hash.
type HashFn = fn(u64, &[u8]) -> u64;

/// The hash of each argument is the seed for the next.
fn hash_args(args: RowArgs, hash_fn: HashFn) -> u64 {
    args.values
        .iter()
        .zip(&args.context.arg_types)
        .fold(SPARK_SEED, |seed, (value, ty)| {
            hash_value(value, ty, seed, hash_fn)
        })
}

fn hash_value(value: &Value, ty: &SqlType, seed: u64, hash_fn: HashFn) -> u64 {
    match ty {
        _ if value.is_null() => seed,
        SqlType::Boolean => hash_fn(seed, &i32::from(value.is_true()).to_le_bytes()),
        SqlType::Byte | SqlType::Short | SqlType::Int | SqlType::Date => {
            hash_fn(seed, &(value.as_i64() as i32).to_le_bytes())
        }
        SqlType::Float => hash_fn(
            seed,
            &(normalize_float(value.as_f64()) as f32).to_le_bytes(),
        ),
        SqlType::Double => hash_fn(seed, &normalize_float(value.as_f64()).to_le_bytes()),
        SqlType::Decimal {
            precision: 19.., ..
        } => {
            // As Java's `BigInteger.toByteArray`: the shortest big-endian two's complement.
            let unscaled = value.as_i128();
            let sign_bit_count = (unscaled ^ (unscaled >> 127)).leading_zeros() as usize;
            hash_fn(seed, &unscaled.to_be_bytes()[(sign_bit_count - 1) / 8..])
        }
        SqlType::String | SqlType::Binary => hash_fn(seed, value.as_bytes()),
        SqlType::Array { .. } | SqlType::Struct(_) => hash_children(value, ty, seed, hash_fn),
        SqlType::Map { .. } => value
            .as_list()
            .iter()
            .fold(seed, |seed, entry| hash_children(entry, ty, seed, hash_fn)),
        SqlType::Variant => hash_fn(
            hash_fn(seed, value.get_element(1).as_bytes()),
            value.get_element(0).as_bytes(),
        ),
        _ => hash_fn(seed, &(value.as_i128() as i64).to_le_bytes()),
    }
}

/// Hashes the elements of an array, the fields of a struct, or the key and value of a map entry.
fn hash_children(parent: &Value, parent_type: &SqlType, seed: u64, hash_fn: HashFn) -> u64 {
    let child_types = parent_type.children().into_iter().cycle();
    parent
        .as_list()
        .iter()
        .zip(child_types)
        .fold(seed, |seed, (child, ty)| {
            hash_value(child, ty, seed, hash_fn)
        })
}

/// Maps every NaN to one bit pattern, and -0.0 to 0.0.
fn normalize_float(float: f64) -> f64 {
    if float.is_nan() {
        f64::NAN
    } else {
        float + 0.0
    }
}

/// Spark's variant of Murmur3 x86_32, which mixes each trailing byte as a sign-extended word.
fn hash_murmur3(seed: u64, bytes: &[u8]) -> u64 {
    let (words, tail) = bytes.as_chunks();
    let words = words
        .iter()
        .map(|word| u32::from_le_bytes(*word))
        .chain(tail.iter().map(|&byte| byte as i8 as u32));
    let mut hash = words.fold(seed as u32, |hash, word| {
        let mixed = word
            .wrapping_mul(0xcc9e_2d51)
            .rotate_left(15)
            .wrapping_mul(0x1b87_3593);
        (hash ^ mixed)
            .rotate_left(13)
            .wrapping_mul(5)
            .wrapping_add(0xe654_6b64)
    });
    hash ^= bytes.len() as u32;
    hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    (hash ^ hash >> 16).into()
}
