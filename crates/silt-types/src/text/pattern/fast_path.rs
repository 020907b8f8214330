//! The single-pass parser for patterns of numeric fields and single-byte delimiters.

use std::hint::select_unpredictable;

use super::Token;
use crate::text::Zone;
use crate::text::datetime::{ParsedDateTime, days_from_civil, to_micros_of_day};
use crate::text::simd::FixedLayout;

/// The supported pattern letters. A letter's index is the slot of its field.
const FIELD_LETTERS: &str = "yMdHmsS";
const HOUR_SLOT: u8 = 3;

/// A pattern that the fast path supports.
#[derive(Clone, Debug)]
pub struct NumericPattern {
    fields: Vec<NumericField>,
    has_hour: bool,
    /// Whether the pattern ends with a UTC offset. The fast path accepts only `Z` for it.
    has_zone: bool,
    /// The layout of an input in which every field has its maximum width.
    pub(super) fixed_layout: Option<FixedLayout>,
}

/// A numeric field and the delimiter that follows it.
#[derive(Clone, Copy, Debug)]
struct NumericField {
    slot: u8,
    min_digits: u8,
    max_digits: u8,
    /// The factor that converts a fraction of a second to microseconds, or 1 for other fields.
    multiplier: u32,
    delimiter: Option<u8>,
}

impl NumericPattern {
    /// Returns `None` if the fast path does not support `tokens`.
    pub(super) fn new(tokens: &[Token]) -> Option<Self> {
        let mut fields: Vec<NumericField> = Vec::new();
        let has_zone = matches!(tokens.last(), Some(Token::Letter('X', _)));
        for token in &tokens[..tokens.len() - usize::from(has_zone)] {
            match *token {
                Token::Letter(letter, count) => {
                    let slot = FIELD_LETTERS.find(letter)? as u8;
                    if fields.iter().any(|field| field.slot == slot) {
                        return None;
                    }
                    let max_digits = match (letter, count) {
                        ('y', 4) | ('S', ..=6) => count,
                        ('M' | 'd' | 'H' | 'm' | 's', ..=2) => 2,
                        _ => return None,
                    };
                    fields.push(NumericField {
                        slot,
                        min_digits: count as u8,
                        max_digits: max_digits as u8,
                        multiplier: if letter == 'S' {
                            10_u32.pow(6 - count as u32)
                        } else {
                            1
                        },
                        delimiter: None,
                    });
                }
                Token::Literal(ref literal) if literal.len() == 1 => {
                    let previous_field = fields
                        .last_mut()
                        .filter(|field| field.delimiter.is_none())?;
                    previous_field.delimiter = literal.bytes().next();
                }
                _ => return None,
            }
        }
        let fixed_layout = build_fixed_layout(&fields, has_zone);
        let has_hour = fields.iter().any(|field| field.slot == HOUR_SLOT);
        Some(Self {
            fields,
            has_hour,
            has_zone,
            fixed_layout,
        })
    }

    #[inline(always)]
    fn build_datetime(
        &self,
        [year, month, day, hour, minute, second, fraction, _]: [u32; 8],
    ) -> Option<ParsedDateTime> {
        let micros = to_micros_of_day(hour, minute, second, fraction)?;
        Some(ParsedDateTime {
            days: days_from_civil(year, month, day)?,
            micros_of_day: (self.has_hour || micros > 0).then_some(micros),
            zone: self.has_zone.then_some(Zone::UTC),
        })
    }

    #[inline(always)]
    pub(super) fn parse(&self, input: &[u8]) -> Option<ParsedDateTime> {
        let mut values = [1970, 1, 1, 0, 0, 0, 0, 0];
        let mut remaining = input;
        for field in &self.fields {
            let (value, length) = match (field.max_digits, remaining) {
                (2, &[first @ b'0'..=b'9', second, ..]) => {
                    let first = u32::from(first - b'0');
                    let second = u32::from(second.wrapping_sub(b'0'));
                    // The presence of a second digit is unpredictable, so it is handled without a branch.
                    (
                        select_unpredictable(second < 10, first * 10 + second, first),
                        1 + usize::from(second < 10),
                    )
                }
                (4, &[first, second, third, fourth, ..]) => {
                    let digits = u32::from_le_bytes([first, second, third, fourth]) ^ 0x3030_3030;
                    if (digits.wrapping_add(0x7676_7676) | digits) & 0x8080_8080 != 0 {
                        return None;
                    }
                    let pairs = digits * 10 + (digits >> 8);
                    ((pairs & 0xff) * 100 + (pairs >> 16 & 0xff), 4)
                }
                _ => parse_leading_digits(remaining, field.max_digits.into()),
            };
            if length < field.min_digits.into() {
                return None;
            }
            values[usize::from(field.slot & 7)] = value * field.multiplier;
            remaining = match (field.delimiter, remaining.get(length..)?) {
                (None, suffix) => suffix,
                (Some(delimiter), [next, suffix @ ..]) if delimiter == *next => suffix,
                _ => return None,
            };
        }
        let is_complete = if self.has_zone {
            remaining == b"Z"
        } else {
            remaining.is_empty()
        };
        if is_complete {
            self.build_datetime(values)
        } else {
            None
        }
    }
}

/// Returns `None` if the SIMD parser does not support `fields`, as with a fraction of a second.
fn build_fixed_layout(fields: &[NumericField], has_zone: bool) -> Option<FixedLayout> {
    let mut template = Vec::new();
    let mut field_offsets = [None; 6];
    for field in fields {
        *field_offsets.get_mut(usize::from(field.slot))? = Some(template.len());
        template.extend(std::iter::repeat_n(None, field.max_digits.into()));
        if let Some(delimiter) = field.delimiter {
            template.push(Some(delimiter));
        }
    }
    if has_zone {
        template.push(Some(b'Z'));
    }
    FixedLayout::new(&template, field_offsets, has_zone)
}

/// Parses up to `max_digits` leading digits of `input`, and returns their value and count.
fn parse_leading_digits(input: &[u8], max_digits: usize) -> (u32, usize) {
    let digits = input
        .iter()
        .take(max_digits)
        .take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(value, length), digit| {
        (value * 10 + u32::from(digit - b'0'), length + 1)
    })
}
