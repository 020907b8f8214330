//! The source files and operations of a simulation, and the table contents that they permit.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use silt_table::DeltaTable;
use silt_table::ledger::{Entry, Status};

/// `shard` is the partition column of a partitioned table. `region` comes from the source directory.
pub const COLUMNS: &str =
    "file_id BIGINT, file_version BIGINT, row_index BIGINT, shard BIGINT, region BIGINT";
pub const ROWS_PER_FILE: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub file_id: usize,
    pub file_version: i64,
    pub row_index: i64,
}

impl Row {
    /// Each file has rows in two shards, and shares each with a neighbouring file.
    pub fn shard(&self) -> i64 {
        (self.file_id as i64 + self.row_index / 2) % 4
    }
}

/// Returns the path of a source file, relative to the source directory.
pub fn get_source_path(file_id: usize) -> String {
    format!("region={}/{file_id}.json", file_id % 2)
}

pub struct SourceFile {
    pub version: i64,
    /// The current version has a malformed record in place of one row.
    pub is_malformed: bool,
}

#[derive(Default)]
pub struct Model {
    /// The source files, by id.
    pub files: Vec<SourceFile>,
    pub has_had_malformed_file: bool,
    /// One file id for each `force` load. Each permits one more copy of the file's rows.
    pub forced_file_ids: Vec<usize>,
    /// One file id for each FORGET LOADS. Each permits one more copy, which the ledger does not have.
    pub forgotten_file_ids: Vec<usize>,
    /// Each version that a load reported, with the load's user name.
    pub reported_commits: Vec<(u64, String)>,
}

impl Model {
    /// Returns the new version of the file. The id after the last one creates a file.
    pub fn update_file(&mut self, file_id: usize, is_malformed: bool) -> i64 {
        if file_id == self.files.len() {
            self.files.push(SourceFile {
                version: 0,
                is_malformed,
            });
        }
        self.has_had_malformed_file |= is_malformed;
        let file = &mut self.files[file_id];
        file.version += 1;
        file.is_malformed = is_malformed;
        file.version
    }

    pub fn assert_commits_persist(&self, users_by_version: &BTreeMap<u64, String>) {
        for (version, user) in &self.reported_commits {
            assert_eq!(
                users_by_version.get(version),
                Some(user),
                "another writer committed version {version}"
            );
        }
    }

    /// Asserts that the ledger and the rows agree. Returns the latest loaded version of each file.
    pub fn assert_rows_match_ledger(&self, table: &DeltaTable) -> BTreeMap<usize, i64> {
        let mut unclaimed_rows = read_rows_by_data_file(table);
        let mut all_rows: Vec<_> = unclaimed_rows
            .values()
            .flatten()
            .flatten()
            .copied()
            .collect();
        let mut latest_versions = BTreeMap::new();
        for entry in table
            .get_ledger()
            .unwrap()
            .read_entries()
            .unwrap()
            .map(Result::unwrap)
        {
            let file_id = entry.file.name().trim_end_matches(".json").parse().unwrap();
            let rows = claim_rows(&entry, &mut unclaimed_rows);
            if entry.status == Status::Failed {
                assert_eq!(rows, [], "the failed file {file_id} has rows");
                continue;
            }
            assert_eq!(entry.status, Status::Loaded);
            assert!(
                rows.iter().all(|row| row.file_id == file_id),
                "the entry of file {file_id} has {rows:?}"
            );
            let max_copy_count = 1 + count_occurrences(&self.forced_file_ids, file_id);
            assert!(
                (1..=max_copy_count).contains(&count_copies(&rows)),
                "the entry of file {file_id} has {rows:?}"
            );
            latest_versions.insert(
                file_id,
                rows.iter().map(|row| row.file_version).max().unwrap(),
            );
        }
        for row in unclaimed_rows.into_values().flatten().flatten() {
            assert!(
                self.forgotten_file_ids.contains(&row.file_id),
                "{row:?} is not in the ledger"
            );
        }
        all_rows.sort();
        for rows in all_rows.chunk_by(|a, b| a.file_id == b.file_id) {
            let file_id = rows[0].file_id;
            let max_copy_count = 1
                + count_occurrences(&self.forced_file_ids, file_id)
                + count_occurrences(&self.forgotten_file_ids, file_id);
            assert!(
                count_copies(rows) <= max_copy_count,
                "rows are duplicated: {rows:?}"
            );
        }
        latest_versions
    }

    pub fn assert_all_files_loaded(&self, table: &DeltaTable) {
        let loaded_versions: Vec<_> = self.assert_rows_match_ledger(table).into_values().collect();
        let expected_versions: Vec<_> = self.files.iter().map(|file| file.version).collect();
        assert_eq!(
            loaded_versions, expected_versions,
            "a final load without faults skipped a file"
        );
    }
}

fn count_occurrences(file_ids: &[usize], file_id: usize) -> usize {
    file_ids.iter().filter(|&&id| id == file_id).count()
}

/// Asserts that `rows`, which are of one file, form complete copies of it. Returns their number.
fn count_copies(rows: &[Row]) -> usize {
    let count_rows = |row: Row| rows.iter().filter(|other| **other == row).count();
    for &row in rows {
        let is_complete = (0..ROWS_PER_FILE)
            .all(|row_index| count_rows(Row { row_index, ..row }) == count_rows(row));
        assert!(is_complete, "rows are lost or duplicated: {rows:?}");
    }
    rows.len() / ROWS_PER_FILE as usize
}

/// Removes and returns the rows that `entry` refers to.
fn claim_rows(
    entry: &Entry,
    rows_by_data_file: &mut BTreeMap<String, Vec<Option<Row>>>,
) -> Vec<Row> {
    let mut claimed_rows = Vec::new();
    for range in entry
        .row_ranges
        .as_ref()
        .expect("the entry has no row lineage")
    {
        let rows = rows_by_data_file
            .get_mut(&*range.data_file)
            .expect("the ledger refers to a removed data file");
        for row in &mut rows[range.first_row as usize..][..range.row_count as usize] {
            claimed_rows.push(row.take().expect("the ledger refers to a row twice"));
        }
    }
    claimed_rows
}

fn read_rows_by_data_file(table: &DeltaTable) -> BTreeMap<String, Vec<Option<Row>>> {
    let mut rows_by_data_file = BTreeMap::new();
    for data_file in table.list_files().unwrap() {
        let mut rows = Vec::new();
        for batch in table
            .read_file(&data_file, &[0, 1, 2, 3, 4])
            .unwrap()
            .map(Result::unwrap)
        {
            assert!(
                batch
                    .columns()
                    .iter()
                    .all(|column| column.null_count() == 0),
                "unexpected NULL in {batch:?}"
            );
            for index in 0..batch.num_rows() {
                let [file_id, file_version, row_index, shard, region] =
                    [0, 1, 2, 3, 4].map(|column| {
                        batch
                            .column(column)
                            .as_primitive::<Int64Type>()
                            .value(index)
                    });
                let row = Row {
                    file_id: file_id as usize,
                    file_version,
                    row_index,
                };
                assert_eq!(
                    (shard, region),
                    (row.shard(), file_id % 2),
                    "wrong partition values in {row:?}"
                );
                rows.push(Some(row));
            }
        }
        rows_by_data_file.insert(data_file.path, rows);
    }
    rows_by_data_file
}
