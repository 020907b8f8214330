//! String functions that implement a named algorithm: edit distance, Soundex, masking and Luhn.

use silt_types::Result;

use super::{Function, RowArgs, define_row, define_row_with_nulls};
use crate::value::Value;

/// The Soundex digit of each letter from A to Z. `0` separates equal digits, and `7` does not.
const SOUNDEX_DIGITS: &[u8; 26] = b"01230127022455012623017202";

/// The string algorithm functions.
pub const FUNCTIONS: &[Function] = &[
    define_row(
        "levenshtein",
        "string, string -> int",
        "The Levenshtein edit distance.",
        |args| Ok(strsim::levenshtein(args.get_str(0), args.get_str(1)).into()),
    ),
    define_row(
        "soundex",
        "string -> string",
        "The Soundex code.",
        encode_soundex,
    ),
    define_row_with_nulls(
        "mask",
        "string, string='X', string='x', string='n', string=NULL -> string",
        "Replaces uppercase letters, lowercase letters, digits and other characters. A NULL replacement keeps that class.",
        mask_characters,
    ),
    define_row(
        "luhn_check",
        "string -> boolean",
        "Whether the digits have a valid Luhn checksum.",
        |args| Ok(is_luhn_valid(args.get_str(0)).into()),
    ),
];

fn to_soundex_digit(byte: u8) -> u8 {
    if byte.is_ascii_alphabetic() {
        SOUNDEX_DIGITS[usize::from(byte.to_ascii_uppercase() - b'A')]
    } else {
        b'0'
    }
}

fn encode_soundex(args: RowArgs) -> Result<Value> {
    let (first_letter, remaining) = match args.get_bytes(0) {
        [first_letter, remaining @ ..] if first_letter.is_ascii_alphabetic() => {
            (*first_letter, remaining)
        }
        _ => return Ok(args.get_str(0).into()),
    };
    let mut code = String::from(char::from(first_letter.to_ascii_uppercase()));
    let mut previous_digit = to_soundex_digit(first_letter);
    for digit in remaining
        .iter()
        .copied()
        .map(to_soundex_digit)
        .filter(|&digit| digit != b'7')
    {
        if digit != b'0' && digit != previous_digit {
            code.push(digit.into());
        }
        previous_digit = digit;
    }
    Ok(format!("{code:0<4.4}").into())
}

fn mask_characters(args: RowArgs) -> Result<Value> {
    if args.get(0).is_null() {
        return Ok(Value::Null);
    }
    let masked = args.get_str(0).chars().map(|character| {
        let replacement_arg_index = match character {
            _ if character.is_uppercase() => 1,
            _ if character.is_lowercase() => 2,
            '0'..='9' => 3,
            _ => 4,
        };
        args.get_str(replacement_arg_index)
            .chars()
            .next()
            .unwrap_or(character)
    });
    Ok(masked.collect::<String>().into())
}

fn is_luhn_valid(number: &str) -> bool {
    let mut checksum = 0_u64;
    for (character, weight) in number.chars().rev().zip([1, 2].into_iter().cycle()) {
        let Some(digit) = character.to_digit(10) else {
            return false;
        };
        let product = digit * weight;
        checksum += u64::from(product % 10 + product / 10);
    }
    !number.is_empty() && checksum.is_multiple_of(10)
}
