//! SWAR parsers for ISO 8601 dates and timestamps.

use super::{
    ASCII_ZEROS, BYTE_ONES, POWERS_OF_TEN, PaddedSlice, Window, find_non_digits, load_word,
    parse_word_digits,
};
use crate::text::{Zone, days_from_civil};

/// Matches `word` against `template`, in which `0` matches any digit and every other byte matches itself.
///
/// Byte `i` of the result is the two-digit number that starts at byte `i`.
#[inline(always)]
fn parse_digit_pairs(word: u64, template: &[u8; 8]) -> Option<[u8; 8]> {
    let delimiter_mask = (((u64::from_le_bytes(*template) ^ ASCII_ZEROS) + BYTE_ONES * 0x7f) >> 7
        & BYTE_ONES)
        * 0xff;
    let digits = word ^ u64::from_le_bytes(*template);
    (find_non_digits(digits) | (digits & delimiter_mask) == 0)
        .then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

#[inline(always)]
fn parse_date_prefix(window: &Window) -> Option<i32> {
    let [century, _, year, ..] = parse_digit_pairs(load_word(window, 0), b"0000-00-")?;
    let [_, _, _, month, _, _, day, _] = parse_digit_pairs(load_word(window, 2), b"00-00-00")?;
    days_from_civil(
        u32::from(century) * 100 + u32::from(year),
        month.into(),
        day.into(),
    )
}

/// Parses a date such as `2024-01-31`, and returns days since the Unix epoch.
#[inline(always)]
pub fn parse_date(input: PaddedSlice) -> Option<i32> {
    parse_date_prefix(input.get_window().filter(|_| input.length == 10)?)
}

/// Controls the conversion of a parsed local time to UTC.
#[derive(Clone, Copy)]
pub struct TimestampOptions {
    /// The time zone of a timestamp without an offset.
    pub zone: Zone,
    /// If `false`, a timestamp with an offset is left to the general parser.
    pub allow_offset: bool,
}

impl TimestampOptions {
    #[inline(always)]
    pub(in crate::text) fn convert_to_utc(
        self,
        local_micros: i64,
        offset_micros: Option<i64>,
    ) -> Option<i64> {
        match offset_micros {
            Some(offset_micros) => self.allow_offset.then_some(local_micros - offset_micros),
            None => Some(self.zone.to_utc(local_micros)),
        }
    }
}

/// Parses a timestamp such as `2024-01-31T08:15:00.25+02:00`, and returns microseconds since the Unix epoch.
#[inline(always)]
pub fn parse_timestamp(input: PaddedSlice, options: TimestampOptions) -> Option<i64> {
    let window = input
        .get_window()
        .filter(|_| (19..=32).contains(&input.length))?;
    let days = parse_date_prefix(window)?;
    let [hour, _, _, minute, _, _, second, _] =
        parse_digit_pairs(load_word(window, 11), b"00:00:00")?;
    if !matches!(window[10], b'T' | b' ') | (hour > 23) | (minute > 59) | (second > 59) {
        return None;
    }
    let seconds = i64::from(days) * 86_400
        + i64::from(hour) * 3600
        + i64::from(minute) * 60
        + i64::from(second);
    let (fraction_micros, offset_micros) = parse_fraction_and_offset(input)?;
    options.convert_to_utc(seconds * 1_000_000 + fraction_micros, offset_micros)
}

/// Parses the bytes after the first 19 of a timestamp. Returns the fraction and the offset, if any, in microseconds.
#[inline(always)]
pub(in crate::text) fn parse_fraction_and_offset(input: PaddedSlice) -> Option<(i64, Option<i64>)> {
    let window = input
        .get_window()
        .filter(|_| (19..=32).contains(&input.length))?;
    let mut fraction_micros = 0;
    let mut position = 19;
    if input.length > 20 && window[19] == b'.' {
        let word = load_word(window, 20);
        let digit_count = (find_non_digits(word ^ ASCII_ZEROS).trailing_zeros() as usize / 8)
            .min(input.length - 20);
        let micros_digits = digit_count.min(6);
        if micros_digits == 0 {
            return None;
        }
        fraction_micros =
            (parse_word_digits(word, micros_digits)? * POWERS_OF_TEN[6 - micros_digits]) as i64;
        let has_ninth_digit = digit_count == 8 && input.length > 28 && window[28].is_ascii_digit();
        position = 20 + digit_count + usize::from(has_ninth_digit);
    }
    let offset_micros = match (input.length - position, window[position]) {
        (0, _) => None,
        (1, b'Z') => Some(0),
        (6, sign @ (b'+' | b'-')) => {
            let [hours, _, _, minutes, ..] =
                parse_digit_pairs(load_word(window, position + 1) << 24 >> 24, b"00:00\0\0\0")?;
            if (hours >= 18) | (minutes >= 60) {
                return None;
            }
            let magnitude = (i64::from(hours) * 60 + i64::from(minutes)) * 60_000_000;
            Some(if sign == b'-' { -magnitude } else { magnitude })
        }
        _ => return None,
    };
    Some((fraction_micros, offset_micros))
}
