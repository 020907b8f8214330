//! Time zones, resolved as Java resolves them.

use std::ops::Range;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeZone};
use chrono_tz::Tz;

use super::MICROS_PER_DAY;

const MAX_OFFSET_SECONDS: i32 = 18 * 3600;
/// 2100-01-01. chrono-tz has no transitions from this date on, while Java applies a zone's last rules indefinitely.
const TABLE_END_MICROS: i64 = 47_482 * MICROS_PER_DAY;
/// Dates and weekdays repeat every 400 years.
const GREGORIAN_CYCLE_MICROS: i64 = 146_097 * MICROS_PER_DAY;
/// March 1 falls on every weekday in these years, which follow the last one-off transition of any zone.
const EQUIVALENT_YEARS: Range<i32> = 2088..2099;

const JAVA_SHORT_IDS: &str = "ACT=Australia/Darwin AET=Australia/Sydney AGT=America/Argentina/Buenos_Aires \
    ART=Africa/Cairo AST=America/Anchorage BET=America/Sao_Paulo BST=Asia/Dhaka CAT=Africa/Harare \
    CNT=America/St_Johns CST=America/Chicago CTT=Asia/Shanghai EAT=Africa/Addis_Ababa ECT=Europe/Paris \
    IET=America/Indiana/Indianapolis IST=Asia/Kolkata JST=Asia/Tokyo MIT=Pacific/Apia NET=Asia/Yerevan \
    NST=Pacific/Auckland PLT=Asia/Karachi PNT=America/Phoenix PRT=America/Puerto_Rico PST=America/Los_Angeles \
    SST=Pacific/Guadalcanal VST=Asia/Ho_Chi_Minh";

/// A fixed offset or an IANA time zone. Instants and local times are microseconds since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Zone {
    /// Seconds east of UTC.
    Fixed(i32),
    /// An IANA time zone.
    Region(Tz),
}

impl Zone {
    /// The zero offset.
    pub const UTC: Self = Self::Fixed(0);

    /// Parses an id such as `Z`, `UTC`, `+05:30`, `-0800`, `UTC+1` or `Europe/Berlin`.
    pub fn parse(id: &str) -> Option<Self> {
        let offset = ["UTC", "GMT", "UT"]
            .iter()
            .find_map(|prefix| id.strip_prefix(prefix))
            .unwrap_or(id);
        if matches!(offset, "Z" | "z") || (offset.is_empty() && !id.is_empty()) {
            return Some(Self::UTC);
        }
        let Some(magnitude) = offset.strip_prefix(['+', '-']) else {
            return id.parse().ok().map(Self::Region);
        };
        if !magnitude
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b':')
        {
            return None;
        }
        let (hours, minutes) = match (magnitude.split_once(':'), magnitude.len()) {
            (Some(parts), _) => parts,
            (None, 4) => magnitude.split_at(2),
            (None, 1 | 2) => (magnitude, "0"),
            _ => return None,
        };
        let hours = i32::from(hours.parse::<u8>().ok()?);
        let minutes = i32::from(minutes.parse::<u8>().ok()?);
        let seconds = hours * 3600 + minutes * 60;
        if minutes >= 60 || seconds > MAX_OFFSET_SECONDS {
            return None;
        }
        Some(Self::Fixed(if offset.starts_with('-') {
            -seconds
        } else {
            seconds
        }))
    }

    /// Like `parse`, but also accepts Java's three-letter ids as Spark's functions do, although some are ambiguous.
    pub fn parse_java(id: &str) -> Option<Self> {
        let mut names = JAVA_SHORT_IDS
            .split_whitespace()
            .filter_map(|entry| entry.split_once('='));
        Self::parse(id).or_else(|| Self::parse(names.find(|(name, _)| *name == id)?.1))
    }

    /// Returns the id, such as `UTC`, `+05:30` or `Europe/Berlin`.
    pub fn name(self) -> String {
        match self {
            Self::Fixed(0) => "UTC".into(),
            Self::Fixed(seconds) => {
                let sign = if seconds < 0 { '-' } else { '+' };
                format!(
                    "{sign}{:02}:{:02}",
                    seconds.abs() / 3600,
                    seconds.abs() / 60 % 60
                )
            }
            Self::Region(region) => region.name().into(),
        }
    }

    /// Returns the offset at `instant`, in seconds east of UTC.
    #[inline]
    pub fn get_offset_seconds(self, instant: i64) -> i32 {
        match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => map_into_transition_table(instant).map_or(0, |utc| {
                region
                    .offset_from_utc_datetime(&utc)
                    .fix()
                    .local_minus_utc()
            }),
        }
    }

    /// Converts `instant` to local time.
    #[inline]
    pub fn to_local(self, instant: i64) -> i64 {
        instant.saturating_add(i64::from(self.get_offset_seconds(instant)) * 1_000_000)
    }

    /// Converts the local time `local` to an instant. A time in a gap or an overlap uses the offset
    /// from before the transition.
    #[inline]
    pub fn to_utc(self, local: i64) -> i64 {
        let seconds = match self {
            Self::Fixed(seconds) => seconds,
            Self::Region(region) => [local, local.saturating_sub(MICROS_PER_DAY)]
                .into_iter()
                .filter_map(map_into_transition_table)
                .find_map(|time| region.offset_from_local_datetime(&time).earliest())
                .map_or(0, |offset| offset.fix().local_minus_utc()),
        };
        local.saturating_sub(i64::from(seconds) * 1_000_000)
    }
}

/// Returns a time within chrono-tz's transition table at which every zone has the same offset as at
/// `micros`, which can be an instant or a local time.
///
/// The rules that continue past the table, such as "the last Sunday of March", have no transitions
/// in January or February. They depend only on the weekday of March 1 and the days since then.
fn map_into_transition_table(micros: i64) -> Option<NaiveDateTime> {
    if micros < TABLE_END_MICROS {
        return Some(DateTime::from_timestamp_micros(micros)?.naive_utc());
    }
    let reduced = TABLE_END_MICROS + (micros - TABLE_END_MICROS) % GREGORIAN_CYCLE_MICROS;
    let time = DateTime::from_timestamp_micros(reduced)?.naive_utc();
    let year_start = NaiveDate::from_ymd_opt(time.year() - i32::from(time.month() < 3), 3, 1)?;
    let mut candidates = EQUIVALENT_YEARS.filter_map(|year| NaiveDate::from_ymd_opt(year, 3, 1));
    let equivalent_start = candidates.find(|start| start.weekday() == year_start.weekday())?;
    Some(time - (year_start - equivalent_start))
}
