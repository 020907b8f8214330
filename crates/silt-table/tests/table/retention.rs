//! The time-based rules of VACUUM, RESTORE and log cleanup, under a manual clock.

use std::sync::Arc;
use std::time::Duration;

use silt_table::DeltaTable;
use silt_table::operations::{restore_table, truncate_table, vacuum_table};
use silt_types::ErrorClass;
use silt_types::clock::{ManualClock, now_micros};

use crate::fixture::{
    append_data_file, begin_append, count_stored_files, create_root, get_commit_location,
    initialize_table, write_data_file,
};

const HOUR: Duration = Duration::from_hours(1);
const WEEK: Duration = Duration::from_hours(7 * 24);

/// The clock starts at the system time, which the store uses for modification times.
fn create_table_with_clock(properties: &[(&str, &str)]) -> (DeltaTable, Arc<ManualClock>) {
    let clock = Arc::new(ManualClock::new(now_micros()));
    let mut table = DeltaTable::open_with_clock(&create_root(), clock.clone()).unwrap();
    initialize_table(&mut table, properties);
    (table, clock)
}

fn append_and_truncate(table: &mut DeltaTable) {
    append_data_file(table);
    table
        .commit_with_retry(None, |snapshot| truncate_table(snapshot).map(Some))
        .unwrap();
}

#[test]
fn vacuum_keeps_an_uncommitted_file_for_seven_days_even_with_zero_retention() {
    let (mut table, clock) = create_table_with_clock(&[]);
    append_data_file(&mut table);
    let orphan = write_data_file(&table).into_files().remove(0).file;
    clock.advance_by(WEEK - HOUR);
    assert_eq!(vacuum_table(&table, Some(Duration::ZERO)).unwrap(), []);
    clock.advance_by(2 * HOUR);
    let deleted_urls: Vec<_> = vacuum_table(&table, Some(Duration::ZERO))
        .unwrap()
        .into_iter()
        .map(|file| file.url)
        .collect();
    assert_eq!(
        deleted_urls,
        [orphan.resolve_location(table.root()).unwrap().url().clone()]
    );
    assert_eq!(count_stored_files(table.root()), 1);
}

#[test]
fn vacuum_counts_retention_from_the_removal_of_a_file() {
    let (mut table, clock) = create_table_with_clock(&[]);
    append_data_file(&mut table);
    clock.advance_by(4 * WEEK);
    table
        .commit_with_retry(None, |snapshot| truncate_table(snapshot).map(Some))
        .unwrap();
    clock.advance_by(WEEK - HOUR);
    assert_eq!(vacuum_table(&table, None).unwrap(), []);
    clock.advance_by(2 * HOUR);
    assert_eq!(vacuum_table(&table, None).unwrap().len(), 1);
    assert_eq!(count_stored_files(table.root()), 0);
}

#[test]
fn vacuum_with_a_retention_beyond_the_timestamp_range_deletes_nothing() {
    let (mut table, clock) = create_table_with_clock(&[]);
    append_and_truncate(&mut table);
    clock.advance_by(2 * WEEK);
    assert_eq!(vacuum_table(&table, Some(Duration::MAX)).unwrap(), []);
}

#[test]
fn restore_is_rejected_after_the_retention_period() {
    let (mut table, clock) =
        create_table_with_clock(&[("delta.deletedFileRetentionDuration", "2 hours")]);
    append_and_truncate(&mut table);
    let target = table.open_at_version(1).unwrap();
    clock.advance_by(HOUR);
    assert!(restore_table(&table, &target).is_ok());
    clock.advance_by(2 * HOUR);
    assert_eq!(
        restore_table(&table, &target).err().unwrap().class(),
        ErrorClass::VersionNotFound
    );
}

#[test]
fn log_cleanup_deletes_only_expired_versions() {
    let (mut table, clock) = create_table_with_clock(&[("delta.checkpointInterval", "1")]);
    for (elapsed, expects_first_commit) in [(4 * WEEK, true), (WEEK, false)] {
        clock.advance_by(elapsed);
        for _ in 0..10 {
            table
                .commit_with_retry(None, |snapshot| Ok(Some(begin_append(snapshot))))
                .unwrap();
        }
        assert_eq!(
            get_commit_location(table.root(), 0)
                .stat()
                .unwrap()
                .is_some(),
            expects_first_commit
        );
    }
    assert_eq!(
        DeltaTable::open(table.root())
            .unwrap()
            .list_files()
            .unwrap()
            .len(),
        20
    );
}
