//! Formats a timestamp with a datetime pattern, in US English.

use std::fmt::{Result, Write};

use chrono::{DateTime, Datelike, NaiveDateTime, TimeZone, Timelike};

use super::{DatePattern, Token};
use crate::text::Zone;
use crate::text::datetime::{MONTHS, WEEKDAYS};

impl DatePattern {
    /// Formats `utc_micros` as a local time in `zone`. Returns `None` if the date is output of range.
    pub fn format(&self, utc_micros: i64, zone: Zone) -> Option<String> {
        let local_time = DateTime::from_timestamp_micros(zone.to_local(utc_micros))?.naive_utc();
        let mut writer = PatternWriter {
            output: String::with_capacity(32),
            utc_micros,
            zone,
            local_time,
        };
        writer.write_tokens(&self.tokens).ok()?;
        Some(writer.output)
    }
}

struct PatternWriter {
    output: String,
    utc_micros: i64,
    zone: Zone,
    local_time: NaiveDateTime,
}

impl PatternWriter {
    fn write_tokens(&mut self, tokens: &[Token]) -> Result {
        for token in tokens {
            match *token {
                Token::Literal(ref literal) => self.output.write_str(literal)?,
                Token::Optional(ref section) => self.write_tokens(section)?,
                Token::Letter(letter, count) => self.write_field(letter, count)?,
            }
        }
        Ok(())
    }

    fn write_field(&mut self, letter: char, count: usize) -> Result {
        let local_time = self.local_time;
        let output = &mut self.output;
        let (is_common_era, year) = local_time.year_ce();
        let number = match (letter, count) {
            ('y' | 'u', 2) => year % 100,
            ('y' | 'u', 4) if year > 9999 => return write!(output, "+{year}"),
            ('y' | 'u', _) => year,
            ('M' | 'L', 3..) => {
                return write_name(output, MONTHS[local_time.month0() as usize], count);
            }
            ('M' | 'L', _) => local_time.month(),
            ('E', _) => return write_name(output, WEEKDAYS[local_time.weekday() as usize], count),
            ('d', _) => local_time.day(),
            ('D', _) => local_time.ordinal(),
            ('F', _) => local_time.day0() % 7 + 1,
            ('Q' | 'q', 3) => return write!(output, "Q{}", local_time.quarter()),
            ('Q' | 'q', 4) => {
                return write!(
                    output,
                    "{} quarter",
                    ["1st", "2nd", "3rd", "4th"][local_time.month0() as usize / 3]
                );
            }
            ('Q' | 'q', _) => local_time.quarter(),
            ('G', 4) => {
                return output.write_str(if is_common_era {
                    "Anno Domini"
                } else {
                    "Before Christ"
                });
            }
            ('G', _) => return output.write_str(if is_common_era { "AD" } else { "BC" }),
            ('H', _) => local_time.hour(),
            ('k', _) => (local_time.hour() + 23) % 24 + 1,
            ('h', _) => local_time.hour12().1,
            ('K', _) => local_time.hour() % 12,
            ('a', _) => return output.write_str(if local_time.hour12().0 { "PM" } else { "AM" }),
            ('m', _) => local_time.minute(),
            ('s', _) => local_time.second(),
            ('S', _) => local_time.nanosecond() / 10_u32.pow(9 - count as u32),
            _ => return self.write_zone(letter, count),
        };
        write!(output, "{number:0count$}")
    }

    fn write_zone(&mut self, letter: char, count: usize) -> Result {
        let offset_seconds = self.zone.get_offset_seconds(self.utc_micros);
        let output = &mut self.output;
        let sign = if offset_seconds < 0 { '-' } else { '+' };
        let hours = offset_seconds.abs() / 3600;
        let minutes = offset_seconds.abs() / 60 % 60;
        match (letter, count, self.zone) {
            ('z', ..=3, Zone::Region(region)) => {
                write!(
                    output,
                    "{}",
                    region
                        .timestamp_micros(self.utc_micros)
                        .single()
                        .ok_or(std::fmt::Error)?
                        .offset()
                )
            }
            ('z' | 'V', ..) => output.write_str(&self.zone.name()),
            ('O', ..) | ('Z', 4, _) if offset_seconds == 0 => output.write_str("GMT"),
            ('O', 1, _) if minutes == 0 => write!(output, "GMT{sign}{hours}"),
            ('O', 1, _) => write!(output, "GMT{sign}{hours}:{minutes:02}"),
            ('O', ..) | ('Z', 4, _) => write!(output, "GMT{sign}{hours:02}:{minutes:02}"),
            ('X', ..) | ('Z', 5, _) if offset_seconds == 0 => output.write_str("Z"),
            ('X' | 'x', 1, _) if minutes == 0 => write!(output, "{sign}{hours:02}"),
            ('X' | 'x', 3, _) | (_, 5, _) => write!(output, "{sign}{hours:02}:{minutes:02}"),
            _ => write!(output, "{sign}{hours:02}{minutes:02}"),
        }
    }
}

/// Writes `name` capitalized: in full if `count` is 4, and otherwise abbreviated to three letters.
fn write_name(output: &mut String, name: &str, count: usize) -> Result {
    write!(
        output,
        "{}{}",
        name[..1].to_uppercase(),
        &name[1..if count == 4 { name.len() } else { 3 }]
    )
}
