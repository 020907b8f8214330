//! The number formats of `to_number` and `to_char`.

use silt_types::{Error, ErrorClass, Result, SqlType, render};

use crate::decimal::{self, RoundingMode, WideDecimal};

const DIGIT_TOKENS: [char; 2] = ['0', '9'];

/// A parsed format such as `S$999,999.00`.
///
/// Each token is normalized to one character: `MI` to `m`, `PR` to `p`, `G` to `,` and `D` to `.`.
#[derive(Clone)]
pub struct NumberFormat {
    /// The sign and currency tokens before the digits.
    prefix: String,
    /// The digit and grouping tokens before the decimal point.
    integer_pattern: String,
    /// The number of digits after the decimal point, or `None` if the format has no point.
    scale: Option<usize>,
    /// The sign and currency tokens after the digits.
    suffix: String,
}

impl NumberFormat {
    /// Parses and validates `format`.
    pub fn compile(format: &str) -> Result<Self> {
        let tokens = format
            .to_uppercase()
            .replace("MI", "m")
            .replace("PR", "p")
            .replace('G', ",")
            .replace('D', ".");
        let prefix: String = tokens
            .chars()
            .take_while(|token| "S$m".contains(*token))
            .collect();
        let number = tokens[prefix.len()..].trim_end_matches(['S', '$', 'm', 'p']);
        let (integer_pattern, fraction_pattern) = match number.split_once('.') {
            Some((integer_pattern, fraction_pattern)) => (integer_pattern, Some(fraction_pattern)),
            None => (number, None),
        };
        let mut groups = integer_pattern.split(',').chain(fraction_pattern);
        let has_only_digits =
            groups.all(|group| group.chars().all(|token| DIGIT_TOKENS.contains(&token)));
        if !has_only_digits || !(1..=38).contains(&number.matches(DIGIT_TOKENS).count()) {
            return Err(Error::new(
                ErrorClass::InvalidFormat,
                format!(
                    "{} is not a valid number format",
                    render::format_excerpt(format)
                ),
            )
            .with_hint("use a format such as 'S$999,999.99'"));
        }
        let suffix = tokens[prefix.len() + number.len()..].to_owned();
        Ok(Self {
            prefix,
            integer_pattern: integer_pattern.to_owned(),
            scale: fraction_pattern.map(str::len),
            suffix,
        })
    }

    /// Returns the decimal type that represents every number in this format.
    pub fn to_decimal_type(&self) -> SqlType {
        let scale = self.scale.unwrap_or(0);
        decimal::create_bounded_type((self.count_integer_digits() + scale) as i32, scale as i32)
    }

    fn count_integer_digits(&self) -> usize {
        self.integer_pattern.matches(DIGIT_TOKENS).count()
    }

    /// Returns the unscaled value of `input`, or `None` if it does not match the format.
    pub fn parse_number(&self, input: &str) -> Option<i128> {
        let mut remaining = input;
        let mut is_negative = false;
        if self.suffix.contains('p')
            && let Some(bracketed) = input
                .trim()
                .strip_prefix('<')
                .and_then(|inner| inner.strip_suffix('>'))
        {
            remaining = bracketed;
            is_negative = true;
        }
        remaining = consume_affix(&self.prefix, remaining, &mut is_negative)?.trim_start();
        let number_length = remaining
            .bytes()
            .take_while(|byte| byte.is_ascii_digit() || b",.".contains(byte))
            .count();
        let (number, trailing) = remaining.split_at(number_length);
        if !consume_affix(&self.suffix, trailing, &mut is_negative)?
            .trim()
            .is_empty()
        {
            return None;
        }
        let (integer_part, fraction) = match number.split_once('.') {
            Some(parts) if self.scale.is_some() => parts,
            _ => (number, ""),
        };
        let scale = self.scale.unwrap_or(0);
        if !self.matches_grouping(integer_part) || fraction.len() > scale {
            return None;
        }
        let parsed = WideDecimal::parse(&format!("{}.{fraction}", integer_part.replace(',', "")))?;
        let magnitude = parsed.to_scale(scale as i32, RoundingMode::Down)?;
        Some(if is_negative { -magnitude } else { magnitude })
    }

    /// Matches digit groups from the right. A group whose pattern starts with `0` must be complete.
    fn matches_grouping(&self, integer_part: &str) -> bool {
        let mut groups = integer_part.rsplit(',');
        for group_pattern in self.integer_pattern.rsplit(',') {
            let length = groups.next().map_or(0, str::len);
            if length > group_pattern.len()
                || (length < group_pattern.len() && group_pattern.starts_with('0'))
            {
                return false;
            }
        }
        groups.next().is_none()
    }

    /// Formats a decimal with a fixed width. If it has too many digits, each digit is written as `#`.
    pub fn format_number(&self, unscaled: i128, scale: i32) -> String {
        let is_negative = unscaled < 0;
        let output = format_affix(&self.prefix, is_negative)
            + &self.format_magnitude(unscaled.abs(), scale)
            + &format_affix(&self.suffix, is_negative);
        let opening_bracket = if is_negative && self.suffix.contains('p') {
            "<"
        } else {
            ""
        };
        // A leading sign moves past the padding, next to the first digit.
        let (sign, unsigned) = output.split_at(usize::from(output.starts_with(['+', '-'])));
        let (padding, unpadded) = unsigned.split_at(unsigned.len() - unsigned.trim_start().len());
        format!("{padding}{opening_bracket}{sign}{unpadded}")
    }

    fn format_magnitude(&self, magnitude: i128, scale: i32) -> String {
        let formatted = decimal::format_decimal(magnitude, scale);
        let (integer_part, fraction) = formatted.split_once('.').unwrap_or((&formatted, ""));
        let mut integer_part = integer_part.trim_start_matches('0');
        let fraction = fraction.trim_end_matches('0');
        let integer_width = self.count_integer_digits();
        let is_overflow =
            integer_part.len() > integer_width || fraction.len() > self.scale.unwrap_or(0);
        if integer_part.is_empty() && self.scale.is_some() {
            integer_part = "0";
        }
        let padded = if is_overflow {
            "#".repeat(integer_width)
        } else if self.integer_pattern.starts_with('0') {
            format!("{integer_part:0>integer_width$}")
        } else {
            format!("{integer_part:>integer_width$}")
        };
        let mut digits = padded.chars();
        let mut output = String::new();
        for token in self.integer_pattern.chars() {
            match token {
                ',' if output.ends_with(|character: char| character.is_ascii_digit()) => {
                    output.push(',')
                }
                ',' => output.push(' '),
                _ => output.extend(digits.next()),
            }
        }
        if let Some(fraction_width) = self.scale {
            output.push('.');
            output += &if is_overflow {
                "#".repeat(fraction_width)
            } else {
                format!("{fraction:0<fraction_width$}")
            };
        }
        output
    }
}

/// Matches the sign and currency `tokens` at the start of `input`. Returns the remaining input.
fn consume_affix<'a>(tokens: &str, mut input: &'a str, is_negative: &mut bool) -> Option<&'a str> {
    for token in tokens.chars() {
        input = input.trim_start();
        *is_negative |= matches!(token, 'S' | 'm') && input.starts_with('-');
        input = match token {
            '$' => input.strip_prefix('$')?,
            'S' => input.strip_prefix(['+', '-']).unwrap_or(input),
            'm' => input.strip_prefix('-').unwrap_or(input),
            _ => input,
        };
    }
    Some(input)
}

fn format_affix(tokens: &str, is_negative: bool) -> String {
    let symbols = tokens.chars().map(|token| match (token, is_negative) {
        ('$', _) => "$",
        ('p', true) => ">",
        ('p', false) => "  ",
        (_, true) => "-",
        ('S', false) => "+",
        _ => " ",
    });
    symbols.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_number_checks_grouping_and_scale() {
        let format = NumberFormat::compile("S$9,999.99").unwrap();
        assert_eq!(format.parse_number("-$1,234.5"), Some(-123_450));
        for input in ["1,234.5", "$1234.5", "$1,234.567", "$1,1,234"] {
            assert_eq!(format.parse_number(input), None, "{input}");
        }
    }

    #[test]
    fn format_number_pads_and_marks_overflow() {
        let format = NumberFormat::compile("S999.99").unwrap();
        assert_eq!(format.format_number(-15, 1), "  -1.50");
        assert_eq!(format.format_number(1000, 0), "+###.##");
    }
}
