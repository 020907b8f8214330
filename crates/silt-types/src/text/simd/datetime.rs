//! Parsers for dates and timestamps, written as loops that the compiler vectorizes.

use super::{Lanes, MIN_VALID_ROWS, fill_lanes};
use crate::builder::{CHUNK_ROWS, FieldChunk};
use crate::simd::{SetBits, run_vectorized};
use crate::text::Zone;
use crate::text::datetime::days_from_civil_unchecked;
use crate::text::swar::{self, TimestampOptions};

/// Loads the first `WORD_COUNT` 4-byte words of each row. They are zero if they would exceed the buffer.
#[inline(always)]
fn load_prefixes<const WORD_COUNT: usize>(chunk: &FieldChunk) -> [Lanes<u32>; WORD_COUNT] {
    let mut words = [[0; CHUNK_ROWS]; WORD_COUNT];
    for (row, &start) in chunk.starts.iter().enumerate() {
        if let Some(prefix) = chunk
            .buffer
            .get(start as usize..start as usize + 4 * WORD_COUNT)
        {
            for (word, bytes) in words.iter_mut().zip(prefix.as_chunks().0) {
                word[row] = u32::from_le_bytes(*bytes);
            }
        }
    }
    words
}

/// Matches `word` against `template`, in which `0` matches any digit and every other byte matches itself.
///
/// Returns the digit values, and a word that is nonzero on a mismatch.
#[inline(always)]
fn match_template(word: u32, template: [u8; 4]) -> (u32, u32) {
    let delimiter_mask =
        u32::from_le_bytes(template.map(|byte| if byte == b'0' { 0 } else { 0xff }));
    let digits = word ^ u32::from_le_bytes(template);
    (
        digits,
        (digits.wrapping_add(0x7676_7676) | digits) & 0x8080_8080 | digits & delimiter_mask,
    )
}

/// Returns the two-digit number that starts at byte `offset` of `digits`.
#[inline(always)]
fn get_digit_pair(digits: u32, offset: u32) -> u32 {
    (digits >> (8 * offset) & 0xf) * 10 + (digits >> (8 * offset + 8) & 0xf)
}

/// Parses a date from words such as `2024`, `-01-` and `31`. Returns the same as [`to_epoch_days`].
#[inline(always)]
fn parse_date_words(year_word: u32, month_word: u32, day_word: u32) -> (i32, bool) {
    let (year, year_mismatch) = match_template(year_word, *b"0000");
    let (month, month_mismatch) = match_template(month_word, *b"-00-");
    let (day, day_mismatch) = match_template(day_word & 0xffff, *b"00\0\0");
    let (days, is_valid) = to_epoch_days(
        get_digit_pair(year, 0) * 100 + get_digit_pair(year, 2),
        get_digit_pair(month, 1),
        get_digit_pair(day, 0),
    );
    (
        days,
        is_valid & (year_mismatch | month_mismatch | day_mismatch == 0),
    )
}

/// Returns days since the Unix epoch, and whether the date is valid. February 29 is left to the scalar parsers.
#[inline(always)]
fn to_epoch_days(year: u32, month: u32, day: u32) -> (i32, bool) {
    let month_length = if month == 2 {
        28
    } else {
        30 + ((month + month / 8) & 1)
    };
    (
        days_from_civil_unchecked(year, month, day),
        (month.wrapping_sub(1) < 12) & (day.wrapping_sub(1) < month_length),
    )
}

/// Returns seconds since midnight, and whether the time is valid.
#[inline(always)]
fn to_seconds_of_day(hour: u32, minute: u32, second: u32) -> (u32, bool) {
    (
        hour * 3600 + minute * 60 + second,
        (hour < 24) & (minute < 60) & (second < 60),
    )
}

#[inline(always)]
fn to_epoch_micros(days: i32, seconds_of_day: u32) -> i64 {
    (i64::from(days) * 86_400 + i64::from(seconds_of_day)) * 1_000_000
}

/// Parses dates such as `2024-01-31` into days since the Unix epoch.
pub fn parse_dates(chunk: &FieldChunk, slots: &mut Lanes<i32>) -> u64 {
    if chunk.valid_mask.count_ones() < MIN_VALID_ROWS {
        return 0;
    }
    run_vectorized(
        #[inline(always)]
        || {
            let [year_words, month_words, day_words] = load_prefixes(chunk);
            chunk.valid_mask
                & chunk.find_rows_with_length(10)
                & fill_lanes(
                    slots,
                    #[inline(always)]
                    |row| parse_date_words(year_words[row], month_words[row], day_words[row]),
                )
        },
    )
}

/// Parses timestamps such as `2024-01-31T08:15:00.25+02:00` into microseconds since the Unix epoch.
pub fn parse_timestamps(
    chunk: &FieldChunk,
    slots: &mut Lanes<i64>,
    options: TimestampOptions,
) -> u64 {
    if chunk.valid_mask.count_ones() < MIN_VALID_ROWS {
        return 0;
    }
    let (mut parsed_mask, z_suffix_mask) = parse_local_times(chunk, slots);
    run_vectorized(
        #[inline(always)]
        || {
            let no_suffix_mask = chunk.find_rows_with_length(19);
            let complete_mask = if options.allow_offset {
                z_suffix_mask
            } else {
                0
            } | if matches!(options.zone, Zone::Fixed(0)) {
                no_suffix_mask
            } else {
                0
            };
            for row in SetBits(parsed_mask & !complete_mask) {
                if let Some((fraction_micros, offset_micros)) =
                    swar::parse_fraction_and_offset(chunk.get_raw_field(row))
                    && let Some(value) =
                        options.convert_to_utc(slots[row] + fraction_micros, offset_micros)
                {
                    slots[row] = value;
                } else {
                    parsed_mask &= !(1 << row);
                }
            }
            parsed_mask
        },
    )
}

/// Parses the first 19 bytes of each row as a local date and time.
///
/// Returns the mask of the parsed rows, and the mask of the rows whose remainder is exactly `Z`.
fn parse_local_times(chunk: &FieldChunk, slots: &mut Lanes<i64>) -> (u64, u64) {
    run_vectorized(
        #[inline(always)]
        || {
            // For example, `2024`, `-01-`, `31T0`, `8:15` and `:00Z`.
            let [
                year_words,
                month_words,
                day_words,
                minute_words,
                second_words,
            ] = load_prefixes(chunk);
            let mut dates = [0; CHUNK_ROWS];
            let mut times = [0; CHUNK_ROWS];
            let date_mask = fill_lanes(
                &mut dates,
                #[inline(always)]
                |row| parse_date_words(year_words[row], month_words[row], day_words[row]),
            );
            let time_mask = fill_lanes(
                &mut times,
                #[inline(always)]
                |row| {
                    let (hour, hour_mismatch) = match_template(
                        (day_words[row] >> 24 | minute_words[row] << 8) & 0xff_ffff,
                        *b"00:\0",
                    );
                    let (minute, minute_mismatch) =
                        match_template(minute_words[row] >> 16, *b"00\0\0");
                    let (second, second_mismatch) =
                        match_template(second_words[row] & 0xff_ffff, *b":00\0");
                    let (time, is_valid) = to_seconds_of_day(
                        get_digit_pair(hour, 0),
                        get_digit_pair(minute, 0),
                        get_digit_pair(second, 1),
                    );
                    let separator = day_words[row] >> 16 & 0xff;
                    let has_separator =
                        (separator == u32::from(b'T')) | (separator == u32::from(b' '));
                    let matches_template = hour_mismatch | minute_mismatch | second_mismatch == 0;
                    (
                        time,
                        has_separator & is_valid & matches_template & (chunk.lengths[row] >= 19),
                    )
                },
            );
            let z_suffix_mask = fill_lanes(
                slots,
                #[inline(always)]
                |row| {
                    let has_z_suffix =
                        (chunk.lengths[row] == 20) & (second_words[row] >> 24 == u32::from(b'Z'));
                    (to_epoch_micros(dates[row], times[row]), has_z_suffix)
                },
            );
            (chunk.valid_mask & date_mask & time_mask, z_suffix_mask)
        },
    )
}

/// A datetime format whose fields and delimiters are at fixed offsets.
#[derive(Clone, Debug)]
pub struct FixedLayout {
    length: usize,
    /// For each 4-byte word: the template with `0` for each digit, the digit mask and the delimiter mask.
    words: [[u32; 3]; LAYOUT_WORD_COUNT],
    /// The offsets of the century, year, month, day, hour, minute and second, which have two digits each.
    pair_offsets: [Option<usize>; 7],
    has_z_suffix: bool,
}

const LAYOUT_WORD_COUNT: usize = 6;

impl FixedLayout {
    /// Creates a layout, or returns `None` if `template` is too long or a date field is missing.
    ///
    /// `template` has `None` for each digit and the byte of each delimiter. `field_offsets` locates the year,
    /// month, day, hour, minute and second.
    pub fn new(
        template: &[Option<u8>],
        field_offsets: [Option<usize>; 6],
        has_z_suffix: bool,
    ) -> Option<Self> {
        let mut words = [[0; 3]; LAYOUT_WORD_COUNT];
        for (offset, delimiter) in template.iter().enumerate() {
            let word = words.get_mut(offset / 4)?;
            let shift = 8 * (offset % 4);
            word[0] |= u32::from(delimiter.unwrap_or(b'0')) << shift;
            word[1 + usize::from(delimiter.is_some())] |= 0xff << shift;
        }
        let [year, month, day, hour, minute, second] = field_offsets;
        let pair_offsets = [
            year,
            Some(year? + 2),
            Some(month?),
            Some(day?),
            hour,
            minute,
            second,
        ];
        Some(Self {
            length: template.len(),
            words,
            pair_offsets,
            has_z_suffix,
        })
    }

    /// Parses the rows that match the layout into microseconds since the Unix epoch, and returns their mask.
    pub fn parse_chunk(
        &self,
        chunk: &FieldChunk,
        slots: &mut Lanes<i64>,
        options: TimestampOptions,
    ) -> u64 {
        let parsed_mask = run_vectorized(
            #[inline(always)]
            || {
                let mut words = load_prefixes::<LAYOUT_WORD_COUNT>(chunk);
                let mut mismatches = [0; CHUNK_ROWS];
                for (lanes, [template, digit_mask, delimiter_mask]) in
                    words.iter_mut().zip(self.words)
                {
                    for (word, mismatch) in lanes.iter_mut().zip(&mut mismatches) {
                        *word = (*word ^ template) & (digit_mask | delimiter_mask);
                        *mismatch |= (word.wrapping_add(0x7676_7676) | *word) & 0x8080_8080
                            | *word & delimiter_mask;
                    }
                }
                let mut pairs = [[0; CHUNK_ROWS]; 7];
                for (lanes, offset) in pairs
                    .iter_mut()
                    .zip(self.pair_offsets)
                    .filter_map(|(lanes, offset)| Some((lanes, offset?)))
                {
                    for (digit_offset, weight) in [(offset, 10), (offset + 1, 1)] {
                        for (pair, word) in lanes.iter_mut().zip(&words[digit_offset / 4]) {
                            *pair += (word >> (8 * (digit_offset % 4)) & 0xf) * weight;
                        }
                    }
                }
                let [centuries, years, months, days, hours, minutes, seconds] = &pairs;
                let mut dates = [0; CHUNK_ROWS];
                let date_mask = fill_lanes(
                    &mut dates,
                    #[inline(always)]
                    |row| to_epoch_days(centuries[row] * 100 + years[row], months[row], days[row]),
                );
                chunk.valid_mask
                    & chunk.find_rows_with_length(self.length)
                    & date_mask
                    & fill_lanes(
                        slots,
                        #[inline(always)]
                        |row| {
                            let (time, is_valid) =
                                to_seconds_of_day(hours[row], minutes[row], seconds[row]);
                            (
                                to_epoch_micros(dates[row], time),
                                is_valid & (mismatches[row] == 0),
                            )
                        },
                    )
            },
        );
        let is_utc =
            (self.has_z_suffix && options.allow_offset) || matches!(options.zone, Zone::Fixed(0));
        if !is_utc {
            for row in SetBits(parsed_mask) {
                slots[row] = options.zone.to_utc(slots[row]);
            }
        }
        parsed_mask
    }
}
