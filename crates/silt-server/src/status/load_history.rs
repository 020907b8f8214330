//! Load statistics and file search, computed from a table's ledger.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};
use silt_session::table::{DeltaTable, Entry, Status};
use silt_session::{Result, Session};

use super::FileList;

/// The candidates for the width of a histogram bucket.
const BUCKET_WIDTHS_SECONDS: [i64; 12] = [
    1, 5, 15, 60, 300, 900, 3600, 21_600, 86_400, 604_800, 2_592_000, 31_536_000,
];
const MAX_BUCKET_COUNT: i64 = 60;

/// The totals of one commit, one histogram bucket or a whole table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
struct LoadTotals {
    /// The Unix time of the latest load, or of the start of the bucket.
    #[serde(rename = "time")]
    time_millis: i64,
    #[serde(rename = "files")]
    file_count: u64,
    #[serde(rename = "rows")]
    row_count: u64,
}

impl LoadTotals {
    fn merge_totals(&mut self, other: Self) {
        self.time_millis = self.time_millis.max(other.time_millis);
        self.file_count += other.file_count;
        self.row_count += other.row_count;
    }
}

/// Returns the last load, the totals, a histogram of loads over time and the failed files of `table`.
pub fn summarize_loads(session: &Session, table: &DeltaTable) -> Result<Value> {
    let mut totals_by_version = BTreeMap::<_, LoadTotals>::new();
    let mut table_totals = LoadTotals::default();
    let mut failed_files = FileList::default();
    for entry in table.get_ledger()?.read_entries()? {
        let entry = entry?;
        if entry.status == Status::Loaded {
            let row_count = entry.row_count().unwrap_or(0);
            let file_totals = LoadTotals {
                time_millis: entry.recorded_at / 1000,
                file_count: 1,
                row_count,
            };
            totals_by_version
                .entry(entry.version)
                .or_default()
                .merge_totals(file_totals);
            table_totals.merge_totals(file_totals);
        } else if entry.status == Status::Failed {
            failed_files.add_file(|| serialize_entry(session, &entry))?;
        }
    }
    let loads: Vec<_> = totals_by_version.into_values().collect();
    let first_load_millis = loads.iter().map(|load| load.time_millis).min().unwrap_or(0);
    let bucket_width_millis = select_bucket_width(table_totals.time_millis - first_load_millis);
    Ok(json!({
        "last": loads.last(),
        "total": table_totals,
        "bar_length": bucket_width_millis,
        "bars": build_histogram(&loads, bucket_width_millis),
        "failed": failed_files,
    }))
}

/// Returns the smallest width in milliseconds that divides `time_span_millis` into at most `MAX_BUCKET_COUNT` buckets.
fn select_bucket_width(time_span_millis: i64) -> i64 {
    BUCKET_WIDTHS_SECONDS
        .into_iter()
        .map(|seconds| seconds * 1000)
        .find(|width_millis| time_span_millis / width_millis < MAX_BUCKET_COUNT)
        .unwrap_or(time_span_millis / MAX_BUCKET_COUNT)
}

/// Returns the non-empty buckets in time order.
fn build_histogram(loads: &[LoadTotals], bucket_width_millis: i64) -> Vec<LoadTotals> {
    let mut buckets = BTreeMap::<_, LoadTotals>::new();
    for load in loads {
        let start_millis = load.time_millis - load.time_millis % bucket_width_millis;
        buckets.entry(start_millis).or_default().merge_totals(*load);
    }
    buckets
        .into_iter()
        .map(|(time_millis, totals)| LoadTotals {
            time_millis,
            ..totals
        })
        .collect()
}

/// Returns the ledger entries of `table` whose URL contains `search_term`, ignoring case.
pub fn search_files(session: &Session, table: &DeltaTable, search_term: &str) -> Result<Value> {
    // The ledger stores storage URLs, which share only the relative path with a volume path.
    let search_term = strip_volume_prefix(search_term)
        .unwrap_or(search_term)
        .to_lowercase();
    let mut matching_files = FileList::default();
    for entry in table.get_ledger()?.read_entries()? {
        let entry = entry?;
        if entry.file.url.to_lowercase().contains(&search_term) {
            matching_files.add_file(|| serialize_entry(session, &entry))?;
        }
    }
    Ok(json!(matching_files))
}

/// Returns the part of `path` after `/Volumes/catalog/schema/volume/`.
fn strip_volume_prefix(path: &str) -> Option<&str> {
    path.strip_prefix("/Volumes/")?.splitn(4, '/').nth(3)
}

fn serialize_entry(session: &Session, entry: &Entry) -> Result<Value> {
    let file = &entry.file;
    let row_count = if entry.status == Status::Loaded {
        entry.row_count()
    } else {
        None
    };
    let error_message = entry.error.as_ref().map(|message| {
        message
            .replace(file.url.as_str(), file.name())
            .replace(file.format_display_path(), file.name())
    });
    Ok(json!({
        "path": session.catalog.format_display_path(&file.url)?,
        "status": entry.status.name(),
        "time": entry.recorded_at / 1000,
        "rows": row_count,
        "reason": error_message,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_totals(time_millis: i64, file_count: u64, row_count: u64) -> LoadTotals {
        LoadTotals {
            time_millis,
            file_count,
            row_count,
        }
    }

    #[test]
    fn selects_smallest_bucket_width_that_covers_the_time_span() {
        let year_millis = 31_536_000_000;
        for (time_span_millis, expected_width) in [
            (0, 1000),
            (59_999, 1000),
            (60_000, 5000),
            (120 * year_millis, 2 * year_millis),
        ] {
            assert_eq!(
                select_bucket_width(time_span_millis),
                expected_width,
                "{time_span_millis}"
            );
        }
    }

    #[test]
    fn histogram_sums_loads_by_bucket() {
        let loads = [
            create_totals(1200, 1, 10),
            create_totals(1999, 2, 20),
            create_totals(4000, 4, 40),
        ];
        assert_eq!(
            build_histogram(&loads, 1000),
            [create_totals(1000, 3, 30), create_totals(4000, 4, 40)]
        );
    }

    #[test]
    fn strips_only_a_complete_volume_prefix() {
        assert_eq!(
            strip_volume_prefix("/Volumes/c/s/v/day/a.csv"),
            Some("day/a.csv")
        );
        assert_eq!(strip_volume_prefix("/Volumes/c/s/v"), None);
        assert_eq!(strip_volume_prefix("day/a.csv"), None);
    }
}
