//! Conversions between binary and string: hexadecimal, base64 and character sets.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use silt_types::{Error, ErrorClass, Result, render};

use super::logic::bind_simple_case;
use super::{Function, RowArgs, define_builder, define_row, define_try};
use crate::error::create_invalid_argument_error;
use crate::value::Value;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// The number of input bytes in a MIME line of 76 characters.
const BASE64_BYTES_PER_LINE: usize = 57;
const BYTE_ORDER_MARK: u16 = 0xfeff;
const UPPERCASE_HEX_DIGITS: &[u8; 16] = b"0123456789ABCDEF";

/// The encoding functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "hex",
        "bigint -> string",
        "The number in hexadecimal.",
        |args| Ok(format!("{:X}", args.get_i64(0)).into()),
    ),
    define_row("hex", "B -> string", "The bytes in hexadecimal.", |args| {
        Ok(encode_hex(args.get_bytes(0), UPPERCASE_HEX_DIGITS).into())
    }),
    define_row(
        "unhex",
        "string -> binary",
        "Decodes hexadecimal. NULL if the input is invalid.",
        |args| Ok(decode_hex(args.get_str(0)).into()),
    ),
    define_row(
        "base64",
        "binary -> string",
        "Encodes as base64, in lines of 76 characters.",
        |args| {
            let lines: Vec<_> = args
                .get_bytes(0)
                .chunks(BASE64_BYTES_PER_LINE)
                .map(|line| BASE64.encode(line))
                .collect();
            Ok(lines.join("\r\n").into())
        },
    ),
    define_row(
        "unbase64",
        "string -> binary",
        "Decodes base64, skipping characters outside its alphabet.",
        |args| {
            decode_base64(args.get_str(0))
                .map(Value::from)
                .ok_or_else(|| create_conversion_error(args.get_str(0), "base64"))
        },
    ),
    define_row(
        "to_binary",
        "string, string='hex' -> binary",
        "Decodes a string in the format `hex`, `base64` or `utf-8`.",
        convert_to_binary,
    ),
    define_try("try_to_binary", "to_binary"),
    define_row(
        "encode",
        "string, string -> binary",
        "Encodes a string as `UTF-8`, `UTF-16`, `UTF-16BE`, `UTF-16LE`, `ISO-8859-1` or `US-ASCII`.",
        encode_string,
    ),
    define_row(
        "decode",
        "binary, string -> string",
        "Decodes bytes in one of the character sets of `encode`.",
        decode_string,
    ),
    define_builder(
        "decode",
        "any, any, any, any... -> T",
        "Takes a value, pairs of key and result, and an optional default. Returns the result of the first equal key.",
        |binder, args| bind_simple_case(binder, "<=>", args),
    ),
];

/// Encodes `bytes` with the hexadecimal digits in `alphabet`.
pub fn encode_hex(bytes: &[u8], alphabet: &[u8; 16]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .map(|nibble| char::from(alphabet[usize::from(nibble)]))
        .collect()
}

/// An odd number of digits has an implicit leading zero.
fn decode_hex(input: &str) -> Option<Vec<u8>> {
    input
        .as_bytes()
        .rchunks(2)
        .rev()
        .map(decode_hex_byte)
        .collect()
}

fn decode_hex_byte(digits: &[u8]) -> Option<u8> {
    digits.iter().try_fold(0, |byte, &digit| {
        Some(byte * 16 + char::from(digit).to_digit(16)? as u8)
    })
}

/// Decodes base64, skipping characters outside its alphabet.
pub fn decode_base64(input: &str) -> Option<Vec<u8>> {
    BASE64
        .decode(input.replace(|character| !is_base64_digit(character), ""))
        .ok()
}

fn is_base64_digit(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '+' | '/')
}

fn convert_to_binary(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let format = args.get_str(1);
    let bytes = match format.to_lowercase().as_str() {
        "hex" => decode_hex(input),
        "base64" => {
            let is_valid = input.chars().all(|character| {
                is_base64_digit(character) || character.is_whitespace() || character == '='
            });
            if is_valid { decode_base64(input) } else { None }
        }
        "utf-8" | "utf8" => Some(input.into()),
        _ => {
            let format = render::format_excerpt(format);
            return Err(create_invalid_argument_error(format!(
                "the format of `to_binary` must be 'hex', 'base64' or 'utf-8', not {format}"
            )));
        }
    };
    bytes
        .map(Value::from)
        .ok_or_else(|| create_conversion_error(input, format))
}

fn create_conversion_error(input: &str, format: &str) -> Error {
    Error::new(
        ErrorClass::ConversionInvalidInput,
        format!("{} is not valid {format}", render::format_excerpt(input)),
    )
    .with_hint("use `try_to_binary` to get NULL")
}

fn create_unknown_charset_error(charset: &str) -> Error {
    create_invalid_argument_error(format!(
        "{} is not a supported character set",
        render::format_excerpt(charset)
    ))
}

fn create_malformed_coding_error(input: &[u8], charset: &str) -> Error {
    let excerpt = render::format_excerpt(&String::from_utf8_lossy(input));
    Error::new(
        ErrorClass::MalformedCharacterCoding,
        format!("{excerpt} is not valid in the character set {charset}"),
    )
    .with_hint("check the character set argument")
}

fn encode_string(args: RowArgs) -> Result<Value> {
    let input = args.get_str(0);
    let charset = args.get_str(1);
    let bytes: Option<Vec<u8>> = match charset.to_uppercase().as_str() {
        "UTF-8" => Some(input.into()),
        "US-ASCII" => input.is_ascii().then(|| input.into()),
        "ISO-8859-1" => input
            .chars()
            .map(|character| character.try_into().ok())
            .collect(),
        "UTF-16" if input.is_empty() => Some(Vec::new()),
        "UTF-16" => Some(
            std::iter::once(BYTE_ORDER_MARK)
                .chain(input.encode_utf16())
                .flat_map(u16::to_be_bytes)
                .collect(),
        ),
        "UTF-16BE" => Some(input.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        "UTF-16LE" => Some(input.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        _ => return Err(create_unknown_charset_error(charset)),
    };
    bytes
        .map(Value::from)
        .ok_or_else(|| create_malformed_coding_error(input.as_bytes(), charset))
}

fn decode_string(args: RowArgs) -> Result<Value> {
    let input = args.get_bytes(0);
    let charset = args.get_str(1);
    let decoded = match (charset.to_uppercase().as_str(), input) {
        ("UTF-8", bytes) => String::from_utf8(bytes.to_vec()).ok(),
        ("US-ASCII", bytes) => String::from_utf8(bytes.to_vec())
            .ok()
            .filter(|string| string.is_ascii()),
        ("ISO-8859-1", bytes) => Some(bytes.iter().copied().map(char::from).collect()),
        ("UTF-16", [0xff, 0xfe, bytes @ ..]) | ("UTF-16LE", bytes) => {
            decode_utf16(bytes, u16::from_le_bytes)
        }
        ("UTF-16", [0xfe, 0xff, bytes @ ..]) | ("UTF-16" | "UTF-16BE", bytes) => {
            decode_utf16(bytes, u16::from_be_bytes)
        }
        _ => return Err(create_unknown_charset_error(charset)),
    };
    decoded
        .map(Value::from)
        .ok_or_else(|| create_malformed_coding_error(input, charset))
}

fn decode_utf16(bytes: &[u8], to_code_unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else {
        return None;
    };
    char::decode_utf16(pairs.iter().copied().map(to_code_unit))
        .collect::<Result<String, _>>()
        .ok()
}
