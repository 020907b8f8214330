//! The general parser for datetime patterns.

use super::{DatePattern, Token};
use crate::text::Zone;
use crate::text::datetime::{
    MONTHS, ParsedDateTime, Scanner, WEEKDAYS, days_from_civil, to_micros_of_day,
};

/// The fields parsed so far.
#[derive(Clone, Copy, Default)]
struct DateTimeFields {
    is_strict: bool,
    year: Option<u32>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    hour: Option<u32>,
    is_pm: Option<bool>,
    is_24_hour_clock: bool,
    minute: u32,
    second: u32,
    micros: u32,
    zone: Option<Zone>,
}

impl DatePattern {
    pub(super) fn parse_slow_path(&self, input: &str) -> Option<ParsedDateTime> {
        let mut scanner = Scanner::new(input);
        let mut fields = DateTimeFields {
            is_strict: self.is_strict,
            ..DateTimeFields::default()
        };
        parse_tokens(&self.tokens, &mut scanner, &mut fields)?;
        if !scanner.is_at_end() {
            return None;
        }
        let days = fields.resolve_days()?;
        let mut hour = fields.hour.unwrap_or(0);
        if fields.hour.is_some()
            && let Some(is_pm) = fields.is_pm
        {
            if self.is_strict && fields.is_24_hour_clock && is_pm != (hour >= 12) {
                return None;
            }
            if is_pm && hour < 12 {
                hour += 12;
            }
        }
        let micros = to_micros_of_day(hour, fields.minute, fields.second, fields.micros)?;
        let has_time = fields.hour.is_some() || micros > 0;
        Some(ParsedDateTime {
            days,
            micros_of_day: has_time.then_some(micros),
            zone: fields.zone,
        })
    }
}

impl DateTimeFields {
    /// Returns days since the Unix epoch. Missing fields default to those of 1970-01-01.
    fn resolve_days(&self) -> Option<i32> {
        let year = self.year.unwrap_or(1970);
        let Some(day_of_year) = self.day_of_year else {
            return days_from_civil(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        };
        let days = days_from_civil(year, 1, 1)? + day_of_year as i32 - 1;
        (day_of_year > 0 && days <= days_from_civil(year, 12, 31)?).then_some(days)
    }
}

fn parse_tokens(
    tokens: &[Token],
    scanner: &mut Scanner,
    fields: &mut DateTimeFields,
) -> Option<()> {
    for token in tokens {
        match *token {
            Token::Literal(ref literal) => scanner.expect_literal(literal)?,
            Token::Optional(ref section) => {
                let mut section_scanner = *scanner;
                let mut section_fields = *fields;
                if parse_tokens(section, &mut section_scanner, &mut section_fields).is_some() {
                    *scanner = section_scanner;
                    *fields = section_fields;
                }
            }
            Token::Letter(letter, count) => parse_field(letter, count, scanner, fields)?,
        }
    }
    Some(())
}

/// Parses the field that `count` repetitions of `letter` specify.
fn parse_field(
    letter: char,
    count: usize,
    scanner: &mut Scanner,
    fields: &mut DateTimeFields,
) -> Option<()> {
    fields.is_24_hour_clock |= matches!(letter, 'H' | 'k');
    let mut parse_in_range = |min, max| {
        scanner
            .parse_number(count, 2)
            .filter(|value| (min..=max).contains(value))
    };
    match letter {
        'H' => fields.hour = Some(parse_in_range(0, 23)?),
        'k' => fields.hour = Some(parse_in_range(1, 24)? % 24),
        'h' => fields.hour = Some(parse_in_range(1, 12)? % 12),
        'K' => fields.hour = Some(parse_in_range(0, 11)?),
        'm' => fields.minute = parse_in_range(0, 59)?,
        's' => fields.second = parse_in_range(0, 59)?,
        'd' => fields.day = Some(parse_in_range(1, 31)?),
        'M' | 'L' if count <= 2 => fields.month = Some(parse_in_range(1, 12)?),
        'M' | 'L' if fields.is_strict => {
            fields.month = Some(scanner.parse_name_strict(&MONTHS, count == 4)?)
        }
        'M' | 'L' => fields.month = Some(scanner.parse_name(&MONTHS)?),
        'y' | 'u' if count == 2 => fields.year = Some(2000 + parse_in_range(0, 99)?),
        'y' | 'u' => fields.year = Some(scanner.parse_number(count, 4)?),
        'D' => fields.day_of_year = Some(scanner.parse_number(count, 3)?),
        'S' => fields.micros = scanner.parse_fraction(count)?,
        'a' => fields.is_pm = Some(scanner.parse_am_pm()?),
        'E' => {
            scanner.parse_name(&WEEKDAYS)?;
        }
        'X' | 'x' | 'Z' if fields.is_strict && (letter, count) != ('Z', 4) => {
            fields.zone = Some(parse_strict_offset(letter, count, scanner)?)
        }
        'z' if fields.is_strict => fields.zone = Some(scanner.parse_zone(parse_zone_abbreviation)?),
        'V' if fields.is_strict => fields.zone = Some(scanner.parse_zone(Zone::parse_java)?),
        _ => fields.zone = Some(scanner.parse_zone(Zone::parse)?),
    }
    Some(())
}

/// Parses a UTC offset. As in Java, `letter` and `count` select one of `+01`, `+0100` and `+01:00`.
fn parse_strict_offset(letter: char, count: usize, scanner: &mut Scanner) -> Option<Zone> {
    if (letter == 'X' || (letter, count) == ('Z', 5)) && scanner.consume_literal("Z") {
        return Some(Zone::UTC);
    }
    let sign = if scanner.consume_literal("-") {
        -1
    } else {
        scanner.expect_literal("+")?;
        1
    };
    let hours = scanner.parse_number(2, 2)?;
    let minutes = match (letter, count) {
        ('X' | 'x', 1) => scanner.parse_number(2, 2).unwrap_or(0),
        ('X' | 'x', 3) | (_, 5) => {
            scanner.expect_literal(":")?;
            scanner.parse_number(2, 2)?
        }
        _ => scanner.parse_number(2, 2)?,
    };
    (minutes < 60 && hours <= 18)
        .then_some(Zone::Fixed(sign * (hours * 3600 + minutes * 60) as i32))
}

/// As in Java, an abbreviation resolves to its region, whether it denotes standard or daylight saving time.
fn parse_zone_abbreviation(name: &str) -> Option<Zone> {
    Zone::parse_java(match name {
        "EST" | "EDT" => "America/New_York",
        "CDT" => "America/Chicago",
        "MST" | "MDT" => "America/Denver",
        "PDT" => "America/Los_Angeles",
        "CEST" => "Europe/Paris",
        other => other,
    })
}
