//! Parsers of option values. An `Err(String)` describes the expected value.

use std::time::Duration;

use silt_formats::options::{parse_boolean, parse_choice, parse_usize};
use silt_types::text::{ParseOptions, Syntax};

use super::values::{CleanSource, OnModified, SchemaEvolutionMode};

pub(super) fn parse_evolution_mode(value: &str) -> Result<SchemaEvolutionMode, String> {
    use SchemaEvolutionMode::*;
    parse_choice(
        value,
        &[
            ("addNewColumns", AddNewColumns),
            ("rescue", Rescue),
            ("failOnNewColumns", FailOnNewColumns),
            ("none", None),
        ],
    )
}

pub(super) fn parse_on_modified(value: &str) -> Result<OnModified, String> {
    use OnModified::*;
    parse_choice(
        value,
        &[
            ("skip", Skip),
            ("fail", Fail),
            ("append", Append),
            ("replace", Replace),
        ],
    )
}

pub(super) fn parse_allow_overwrites(value: &str) -> Result<OnModified, String> {
    Ok(if parse_boolean(value)? {
        OnModified::Append
    } else {
        OnModified::Skip
    })
}

pub(super) fn parse_clean_source(value: &str) -> Result<CleanSource, String> {
    parse_choice(
        value,
        &[
            ("OFF", CleanSource::Off),
            ("DELETE", CleanSource::Delete),
            ("MOVE", CleanSource::Move),
        ],
    )
}

pub(super) fn parse_name_list(value: &str) -> Result<Vec<String>, String> {
    Ok(value
        .split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect())
}

pub(super) fn parse_positive_count(value: &str) -> Result<usize, String> {
    match parse_usize(value)? {
        0 => Err("expected at least 1".into()),
        count => Ok(count),
    }
}

pub(super) fn parse_duration(value: &str) -> Result<Duration, String> {
    silt_types::text::parse_duration(value)
        .ok_or("expected a duration such as '30 seconds' or '7 days'".into())
}

/// Returns the trimmed string. It is converted when the time zone is known.
pub(super) fn validate_timestamp(value: &str) -> Result<String, String> {
    let value = value.trim();
    match ParseOptions::default().parse_timestamp(value, Syntax::String) {
        Ok(_) => Ok(value.to_owned()),
        Err(_) => Err("expected a timestamp such as 2027-03-01T08:00:00".into()),
    }
}

pub(super) fn parse_byte_size(value: &str) -> Result<u64, String> {
    let value = value.trim().to_lowercase();
    let (digits, unit) = value.split_at(
        value
            .find(|c: char| !c.is_ascii_digit())
            .unwrap_or(value.len()),
    );
    let unit = unit.trim().trim_end_matches('b');
    let exponent = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| *prefix == unit);
    match exponent.and_then(|exponent| {
        digits
            .parse::<u64>()
            .ok()?
            .checked_mul(1 << (10 * exponent))
    }) {
        Some(bytes) if bytes > 0 => Ok(bytes),
        _ => Err("expected a size such as 500m or 10g".into()),
    }
}
