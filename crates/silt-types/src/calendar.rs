//! Rebases dates and timestamps that were written in the hybrid Julian calendar.
//!
//! Spark before 3.0, Hive, and Spark in LEGACY mode (the default on Databricks) count days before 1582-10-15 in the
//! Julian calendar. Rebasing keeps the year, month, day and local time that the writer meant.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, make_array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use chrono_tz::Tz;

use crate::text::{MICROS_PER_DAY, Zone, days_from_civil};
use crate::{Error, ErrorClass, Result};

/// 1582-10-15, the first day of the Gregorian calendar.
const GREGORIAN_START_DAY: i64 = -141_427;
/// 1900-01-01T00:00:00Z. The legacy Java API knows no zone transition before it.
const LEGACY_ZONE_START_MICROS: i64 = -2_208_988_800_000_000;
/// 2037-01-01 and 2037-07-01, at one of which a zone is on its current standard time.
const STANDARD_OFFSET_PROBES: [i64; 2] = [2_114_380_800_000_000, 2_130_019_200_000_000];

/// Spark's rebase modes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RebaseMode {
    /// Values are in the hybrid calendar.
    Legacy,
    /// Values are in the proleptic Gregorian calendar.
    Corrected,
    /// The calendar is unknown, so a value before 1582-10-15 is an error.
    Exception,
}

/// How the dates and timestamps of one file are rebased.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RebaseSpec {
    /// The mode of DATE values.
    pub dates: RebaseMode,
    /// The mode of TIMESTAMP values.
    pub timestamps: RebaseMode,
    /// The writer's session time zone.
    pub zone: Zone,
}

impl RebaseSpec {
    /// Applies `mode` to dates and timestamps of a writer in UTC.
    pub fn new(mode: RebaseMode) -> Self {
        Self {
            dates: mode,
            timestamps: mode,
            zone: Zone::UTC,
        }
    }

    /// Reads the keys that Spark stores in a Parquet or Avro file's metadata.
    ///
    /// `datetime_mode` applies to a file of another writer. `int96_mode` is the same for timestamps, and is `Some`
    /// only if they are INT96.
    pub fn from_metadata<'a>(
        get_value: impl Fn(&str) -> Option<&'a str>,
        datetime_mode: RebaseMode,
        int96_mode: Option<RebaseMode>,
    ) -> Self {
        let spark_version = get_value("org.apache.spark.version");
        let resolve_mode = |default_mode, legacy_key, first_corrected_version| match spark_version {
            Some(version)
                if version < first_corrected_version || get_value(legacy_key).is_some() =>
            {
                RebaseMode::Legacy
            }
            Some(_) => RebaseMode::Corrected,
            None => default_mode,
        };
        let dates = resolve_mode(datetime_mode, "org.apache.spark.legacyDateTime", "3.0");
        let timestamps = int96_mode.map_or(dates, |mode| {
            resolve_mode(mode, "org.apache.spark.legacyINT96", "3.1")
        });
        let zone = get_value("org.apache.spark.timeZone")
            .and_then(Zone::parse_java)
            .unwrap_or(Zone::UTC);
        Self {
            dates,
            timestamps,
            zone,
        }
    }

    /// Returns `true` if every value is read as it is stored.
    pub fn is_identity(&self) -> bool {
        self.dates == RebaseMode::Corrected && self.timestamps == RebaseMode::Corrected
    }

    /// Rebases every date and timestamp of `batch`, nested ones included.
    pub fn rebase_batch(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.is_identity() || batch.num_columns() == 0 {
            return Ok(batch);
        }
        let columns = batch
            .columns()
            .iter()
            .map(|column| self.rebase_array(column))
            .collect::<Result<_>>()?;
        RecordBatch::try_new(batch.schema(), columns).map_err(Error::internal)
    }

    fn rebase_array(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match array.data_type() {
            DataType::Date32 => {
                let days = array.as_primitive::<Date32Type>();
                let rebased = days.try_unary::<_, Date32Type, Error>(|day| {
                    Ok(rebase_day(day.into(), self.dates)? as i32)
                })?;
                Ok(Arc::new(rebased))
            }
            DataType::Timestamp(TimeUnit::Millisecond, Some(_)) => {
                self.rebase_timestamps(array, 1000)
            }
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => self.rebase_timestamps(array, 1),
            data_type if data_type.is_nested() => {
                let data = array.to_data();
                let mut children = Vec::new();
                for child in data.child_data() {
                    children.push(self.rebase_array(&make_array(child.clone()))?.to_data());
                }
                data.into_builder()
                    .child_data(children)
                    .build()
                    .map(make_array)
                    .map_err(Error::internal)
            }
            _ => Ok(array.clone()),
        }
    }

    fn rebase_timestamps(&self, array: &ArrayRef, micros_per_tick: i64) -> Result<ArrayRef> {
        let ticks = cast(array, &DataType::Int64).map_err(Error::internal)?;
        let rebased = ticks
            .as_primitive::<Int64Type>()
            .try_unary::<_, Int64Type, Error>(|value| match value.checked_mul(micros_per_tick) {
                Some(micros) if micros < LEGACY_ZONE_START_MICROS => {
                    Ok(self.rebase_micros(micros)? / micros_per_tick)
                }
                _ => Ok(value),
            })?;
        cast(&rebased, array.data_type()).map_err(Error::internal)
    }

    /// Rebases an instant before 1900.
    fn rebase_micros(&self, micros: i64) -> Result<i64> {
        let zone = if self.timestamps == RebaseMode::Legacy {
            self.zone
        } else {
            Zone::UTC
        };
        // The legacy API applies today's standard offset, where `java.time` applies local mean time.
        let local_micros = micros.saturating_add(i64::from(get_standard_offset(zone)) * 1_000_000);
        let day = local_micros.div_euclid(MICROS_PER_DAY);
        let day_shift = rebase_day(day, self.timestamps)? - day;
        Ok(zone.to_utc(local_micros + day_shift * MICROS_PER_DAY))
    }
}

/// Returns a zone's current standard offset as Java defines it, in seconds east of UTC.
fn get_standard_offset(zone: Zone) -> i32 {
    // Java models Morocco as UTC with daylight saving for most of the year.
    if matches!(
        zone,
        Zone::Region(Tz::Africa__Casablanca | Tz::Africa__El_Aaiun)
    ) {
        return 0;
    }
    let [january_offset, july_offset] =
        STANDARD_OFFSET_PROBES.map(|instant| zone.get_offset_seconds(instant));
    january_offset.min(july_offset)
}

fn rebase_day(day: i64, mode: RebaseMode) -> Result<i64> {
    match mode {
        RebaseMode::Legacy if day < GREGORIAN_START_DAY => Ok(convert_julian_to_gregorian(day)),
        RebaseMode::Exception if day < GREGORIAN_START_DAY => Err(Error::new(
            ErrorClass::UnreadableFile,
            "a date before 1582-10-15 is ambiguous: the file does not specify its calendar",
        )
        .with_hint("set `datetimeRebaseMode` and `int96RebaseMode` to LEGACY or CORRECTED")),
        _ => Ok(day),
    }
}

/// Returns the day whose Gregorian date equals the Julian date of `day`.
fn convert_julian_to_gregorian(day: i64) -> i64 {
    // Counted from 1 March of the year 0, so that each leap day ends a year.
    let days_since_march = day + 719_470;
    let march_year = (4 * days_since_march + 3).div_euclid(1461);
    let day_of_year = days_since_march - (1461 * march_year).div_euclid(4);
    let month_index = (5 * day_of_year + 2) / 153;
    let day_index = day_of_year - (153 * month_index + 2) / 5;
    let Ok(year) = u32::try_from(march_year + i64::from(month_index >= 10)) else {
        return day;
    };
    days_from_civil(year, (month_index as u32 + 2) % 12 + 1, 1)
        .map_or(day, |first_day| i64::from(first_day) + day_index)
}

#[cfg(test)]
mod tests {
    use arrow::array::{
        Date32Array, ListArray, TimestampMicrosecondArray, TimestampMillisecondArray,
    };

    use super::*;

    fn get_gregorian_day(year: u32, month: u32, day: u32) -> i64 {
        days_from_civil(year, month, day).unwrap().into()
    }

    fn create_spec(
        metadata: &[(&str, &'static str)],
        int96_mode: Option<RebaseMode>,
    ) -> RebaseSpec {
        let get_value = |key: &str| {
            let name = key.strip_prefix("org.apache.spark.")?;
            metadata
                .iter()
                .find(|entry| entry.0 == name)
                .map(|entry| entry.1)
        };
        RebaseSpec::from_metadata(get_value, RebaseMode::Exception, int96_mode)
    }

    #[test]
    fn legacy_mode_keeps_the_julian_date_of_every_day_since_the_year_1() {
        // The Julian 0001-01-01 is two days before the Gregorian one.
        let mut stored_day = get_gregorian_day(1, 1, 1) - 2;
        for year in 1..=1582 {
            let february_length = if year % 4 == 0 { 29 } else { 28 };
            for (month, length) in
                (1..).zip([31, february_length, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
            {
                for day_index in 0..length {
                    if stored_day == GREGORIAN_START_DAY {
                        assert_eq!((year, month, day_index + 1), (1582, 10, 5));
                        assert_eq!(
                            rebase_day(stored_day, RebaseMode::Legacy).unwrap(),
                            get_gregorian_day(1582, 10, 15)
                        );
                        return;
                    }
                    // A leap day that only the Julian calendar has becomes 1 March.
                    let expected = get_gregorian_day(year, month, 1) + day_index;
                    assert_eq!(
                        rebase_day(stored_day, RebaseMode::Legacy).unwrap(),
                        expected,
                        "day {stored_day}"
                    );
                    stored_day += 1;
                }
            }
        }
        panic!("the loop did not reach 1582-10-15");
    }

    #[test]
    fn exception_mode_rejects_only_days_before_the_gregorian_calendar() {
        assert_eq!(
            rebase_day(GREGORIAN_START_DAY, RebaseMode::Exception).unwrap(),
            GREGORIAN_START_DAY
        );
        assert_eq!(
            rebase_day(GREGORIAN_START_DAY - 1, RebaseMode::Exception)
                .unwrap_err()
                .class(),
            ErrorClass::UnreadableFile
        );
        assert_eq!(
            rebase_day(GREGORIAN_START_DAY - 1, RebaseMode::Corrected).unwrap(),
            GREGORIAN_START_DAY - 1
        );
    }

    #[test]
    fn spark_metadata_overrides_the_default_modes() {
        use RebaseMode::{Corrected, Exception, Legacy};
        let cases: [(&[_], _, _); 7] = [
            (&[], None, (Exception, Exception)),
            (&[], Some(Legacy), (Exception, Legacy)),
            (&[("version", "2.4.8")], None, (Legacy, Legacy)),
            (
                &[("version", "3.0.3")],
                Some(Exception),
                (Corrected, Legacy),
            ),
            (
                &[("version", "3.5.0")],
                Some(Legacy),
                (Corrected, Corrected),
            ),
            (
                &[("version", "3.5.0"), ("legacyDateTime", "")],
                Some(Exception),
                (Legacy, Corrected),
            ),
            (
                &[("version", "3.5.0"), ("legacyINT96", "")],
                Some(Exception),
                (Corrected, Legacy),
            ),
        ];
        for (metadata, int96_mode, expected) in cases {
            let spec = create_spec(metadata, int96_mode);
            assert_eq!((spec.dates, spec.timestamps), expected, "{metadata:?}");
        }
    }

    #[test]
    fn legacy_timestamp_keeps_its_local_time_in_the_writer_zone() {
        let spec = create_spec(
            &[("version", "2.4.8"), ("timeZone", "America/Los_Angeles")],
            None,
        );
        let midnight = get_gregorian_day(1800, 1, 1) * MICROS_PER_DAY;
        // The standard offset is -08:00, and local mean time is -07:52:58.
        let stored = midnight + 8 * 3600 * 1_000_000;
        assert_eq!(
            spec.rebase_micros(stored).unwrap(),
            midnight + (7 * 3600 + 52 * 60 + 58) * 1_000_000
        );
    }

    #[test]
    fn nested_dates_and_instants_are_rebased_but_timestamp_ntz_is_not() {
        let stored_day = GREGORIAN_START_DAY - 1;
        let create_batch = |day: i64| {
            let micros = day * MICROS_PER_DAY;
            let columns: [ArrayRef; 5] = [
                Arc::new(Date32Array::from(vec![day as i32])),
                Arc::new(ListArray::from_iter_primitive::<Date32Type, _, _>([Some(
                    [Some(day as i32), None, Some(0)],
                )])),
                Arc::new(TimestampMicrosecondArray::from(vec![micros]).with_timezone("+00:00")),
                Arc::new(
                    TimestampMillisecondArray::from(vec![micros / 1000]).with_timezone("+00:00"),
                ),
                Arc::new(TimestampMicrosecondArray::from(vec![
                    stored_day * MICROS_PER_DAY,
                ])),
            ];
            RecordBatch::try_from_iter(columns.map(|column| ("column", column))).unwrap()
        };
        let rebased = RebaseSpec::new(RebaseMode::Legacy)
            .rebase_batch(create_batch(stored_day))
            .unwrap();
        assert_eq!(rebased, create_batch(get_gregorian_day(1582, 10, 4)));
    }
}
