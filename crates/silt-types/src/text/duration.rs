//! Parses the durations in options and table properties.

use std::time::Duration;

/// About 950 years: effectively unbounded, yet safe to add to any clock reading.
const MAX_MILLIS: f64 = 3e13;

/// Parses a duration such as `interval 7 days`, `1 hour 30 minutes` or `10s`.
pub fn parse_duration(input: &str) -> Option<Duration> {
    let input = input.trim().to_lowercase();
    let mut remaining = input
        .strip_prefix("interval")
        .unwrap_or(&input)
        .trim_start();
    let mut total_millis = 0.0;
    loop {
        let number_length =
            remaining.find(|character: char| !character.is_ascii_digit() && character != '.')?;
        let (number, suffix) = remaining.split_at(number_length);
        let suffix = suffix.trim_start();
        let unit_length = suffix
            .find(|character: char| !character.is_ascii_alphabetic())
            .unwrap_or(suffix.len());
        let (unit, suffix) = suffix.split_at(unit_length);
        let millis_per_unit = match unit {
            "ms" | "millisecond" | "milliseconds" => 1.0,
            "s" | "second" | "seconds" => 1e3,
            "m" | "min" | "minute" | "minutes" => 6e4,
            "h" | "hour" | "hours" => 36e5,
            "d" | "day" | "days" => 864e5,
            "week" | "weeks" => 7.0 * 864e5,
            _ => return None,
        };
        total_millis += number.parse::<f64>().ok()? * millis_per_unit;
        remaining = suffix.trim_start();
        if remaining.is_empty() {
            return Some(Duration::from_millis(total_millis.min(MAX_MILLIS) as u64));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_are_summed_and_each_requires_a_unit() {
        assert_eq!(
            parse_duration("INTERVAL 1 hour 30 minutes"),
            Some(Duration::from_secs(5400))
        );
        assert_eq!(parse_duration("1.5s"), Some(Duration::from_millis(1500)));
        for input in ["", "10", "1 hour 30", "-1s", "1 month"] {
            assert_eq!(parse_duration(input), None, "{input:?}");
        }
    }
}
