//! Replaces data files with new ones, and updates the row lineage that the ledger records.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use silt_types::{Error, ErrorClass, Result, parallel};

use crate::add_file::AddFile;
use crate::change_data::{ChangeDataWriter, ChangeType};
use crate::delta::{Metric, Operation, Snapshot, Transaction};
use crate::ledger::{DataFileRowRange, Entry};
use crate::metadata::TableMetadata;
use crate::uncommitted::UncommittedFiles;
use crate::write::{NO_SOURCE_FILE, SourceRun, TableWriter};

/// The source index of the rows that a rewrite deletes.
const DELETED_SOURCE: u32 = NO_SOURCE_FILE - 1;

/// Converts the values of a batch, and preserves its rows and their order.
type BatchConverter<'a> = &'a (dyn Fn(&RecordBatch) -> Result<Vec<ArrayRef>> + Sync);

/// The runs of one data file that have a known source file, by the index of their first live row.
type FileLineage = BTreeMap<u64, SourceRun>;

/// The uncommitted result of rewriting data files. Dropping it deletes the new files.
pub struct Rewrite {
    /// The files that were read.
    pub removed_files: Vec<AddFile>,
    /// The files that replace them.
    pub added_files: UncommittedFiles,
    /// The deleted rows, if the table has a change data feed.
    pub change_files: UncommittedFiles,
    /// The entries whose rows moved, with their new row ranges.
    pub ledger_entries: Vec<Entry>,
}

impl Rewrite {
    /// Moves the file changes into `transaction`. Returns `ledger_entries`, which the caller must record in it.
    #[must_use]
    pub fn apply_to(self, transaction: &mut Transaction) -> Vec<Entry> {
        transaction.remove_files(self.removed_files);
        transaction.add_rewritten_files(self.added_files);
        transaction.add_change_files(self.change_files);
        self.ledger_entries
    }

    /// Returns a transaction on `snapshot` that consists of this rewrite.
    pub fn into_transaction(
        self,
        snapshot: &Snapshot,
        operation: Operation,
    ) -> Result<Transaction> {
        let mut transaction = snapshot.begin_transaction(operation);
        transaction.add_metric(Metric::RemovedFiles, self.removed_files.len() as u64);
        transaction.add_metric(Metric::AddedFiles, self.added_files.len() as u64);
        let entries = self.apply_to(&mut transaction);
        if !entries.is_empty() {
            transaction.set_ledger_update(snapshot.get_ledger()?.prepare_update(entries)?);
        }
        Ok(transaction)
    }
}

/// Rewrites the data files that contain rows of `sources`, which are sorted by URL, without those rows.
pub fn remove_source_rows(snapshot: &Snapshot, sources: &[Entry]) -> Result<Rewrite> {
    let live_files: HashMap<_, _> = snapshot
        .list_files()?
        .into_iter()
        .map(|file| (file.path.clone(), file))
        .collect();
    let mut groups_by_path = BTreeMap::new();
    for source in sources {
        for range in source
            .row_ranges
            .as_ref()
            .ok_or_else(|| create_missing_lineage_error(source))?
        {
            let file = live_files
                .get(&*range.data_file)
                .ok_or_else(|| create_missing_lineage_error(source))?;
            if has_deleted_row(range, &snapshot.read_deleted_rows(file)?) {
                return Err(create_missing_lineage_error(source));
            }
            groups_by_path.insert(&file.path, vec![file.clone()]);
        }
    }
    rewrite_groups(
        snapshot,
        groups_by_path.into_values().collect(),
        sources,
        &*snapshot.get_metadata()?,
        None,
    )
}

fn create_missing_lineage_error(source: &Entry) -> Error {
    let message = "this file's rows cannot be found: it was only marked as loaded, or they have been rewritten";
    Error::new(ErrorClass::RowsNotTraceable, message)
        .with_file(source.file.format_display_path())
        .with_hint(
            "DELETE its rows by their values, then run ALTER TABLE … FORGET LOADS for the file",
        )
}

/// Rewrites each of `groups` as few files as possible.
pub(super) fn compact_files(snapshot: &Snapshot, groups: Vec<Vec<AddFile>>) -> Result<Rewrite> {
    rewrite_groups(snapshot, groups, &[], &*snapshot.get_metadata()?, None)
}

/// Rewrites every file under `new_metadata`, with `convert_batch` applied to its rows.
pub(super) fn rewrite_with_schema(
    snapshot: &Snapshot,
    new_metadata: &TableMetadata,
    convert_batch: BatchConverter,
) -> Result<Rewrite> {
    let groups = snapshot
        .list_files()?
        .into_iter()
        .map(|file| vec![file])
        .collect();
    rewrite_groups(snapshot, groups, &[], new_metadata, Some(convert_batch))
}

/// Writes change files that list every row of `files`, which were written under `metadata`, as inserted.
pub fn write_insert_changes(
    snapshot: &Snapshot,
    metadata: &TableMetadata,
    files: &UncommittedFiles,
) -> Result<UncommittedFiles> {
    let mut writer = ChangeDataWriter::new(snapshot.root(), metadata)?;
    let projection = Vec::from_iter(0..metadata.columns.len());
    let metadata = Arc::new(metadata.clone());
    let files = files.iter().map(|written| written.file.clone()).collect();
    for (_, batches) in snapshot
        .scan_files(files, &projection, 1)
        .with_metadata(metadata)
        .start_stream(0)
    {
        for batch in batches? {
            writer.write_changes(batch?.columns(), ChangeType::Insert)?;
        }
    }
    writer.finish()
}

fn rewrite_groups(
    snapshot: &Snapshot,
    groups: Vec<Vec<AddFile>>,
    deleted_sources: &[Entry],
    new_metadata: &TableMetadata,
    convert_batch: Option<BatchConverter>,
) -> Result<Rewrite> {
    let removed_files: Vec<_> = groups.iter().flatten().cloned().collect();
    let (lineage_by_path, mut ledger_entries) =
        extract_lineage(snapshot, &removed_files, deleted_sources)?;
    let rewriter = GroupRewriter {
        snapshot,
        new_metadata,
        convert_batch,
        lineage_by_path,
    };
    let results = parallel::map(parallel::get_thread_count(), groups, |group| {
        rewriter.rewrite_group(&group)
    })?;
    let mut added_files = UncommittedFiles::empty(snapshot.root());
    let mut change_files = UncommittedFiles::empty(snapshot.root());
    for (group_files, group_change_files) in results {
        added_files.add_files(group_files.into_files());
        change_files.add_files(group_change_files.into_files());
    }
    for written in added_files.iter() {
        let data_file: Arc<str> = written.file.path.as_str().into();
        for range in &written.ranges {
            if let Some(ranges) = ledger_entries
                .get_mut(range.source_index as usize)
                .and_then(|entry| entry.row_ranges.as_mut())
            {
                ranges.push(DataFileRowRange {
                    data_file: data_file.clone(),
                    first_row: range.first_row,
                    row_count: range.row_count,
                });
            }
        }
    }
    Ok(Rewrite {
        removed_files,
        added_files,
        change_files,
        ledger_entries,
    })
}

/// Returns the lineage of each of `files`, and the entries that have rows in them, without those row ranges.
/// The lineage identifies a source file by its index in the returned entries, or as [`DELETED_SOURCE`].
fn extract_lineage<'a>(
    snapshot: &Snapshot,
    files: &'a [AddFile],
    deleted_sources: &[Entry],
) -> Result<(HashMap<&'a str, FileLineage>, Vec<Entry>)> {
    let mut lineage_by_path = HashMap::new();
    let mut deleted_rows_by_path = HashMap::new();
    for file in files {
        lineage_by_path.insert(&*file.path, FileLineage::new());
        deleted_rows_by_path.insert(&*file.path, snapshot.read_deleted_rows(file)?);
    }
    let mut moved_entries = Vec::new();
    for mut entry in snapshot.get_ledger()?.find_entries_in_data_files(files)? {
        let is_deleted = deleted_sources
            .binary_search_by(|source| source.file.url.cmp(&entry.file.url))
            .is_ok();
        let source_index = if is_deleted {
            DELETED_SOURCE
        } else {
            moved_entries.len() as u32
        };
        let Some(ranges) = &mut entry.row_ranges else {
            continue;
        };
        let mut has_moved_rows = false;
        for range in std::mem::take(ranges) {
            let path = &*range.data_file;
            match (
                lineage_by_path.get_mut(path),
                deleted_rows_by_path.get(path),
            ) {
                (Some(lineage), Some(deleted_rows)) if !has_deleted_row(&range, deleted_rows) => {
                    let first_live_row = range.first_row
                        - deleted_rows.partition_point(|&row| row < range.first_row) as u64;
                    lineage.insert(
                        first_live_row,
                        SourceRun {
                            source_index,
                            row_count: range.row_count as usize,
                        },
                    );
                    has_moved_rows = true;
                }
                // A range with deleted rows still references its old file, and so loses its lineage.
                _ => ranges.push(range),
            }
        }
        if has_moved_rows && !is_deleted {
            moved_entries.push(entry);
        }
    }
    Ok((lineage_by_path, moved_entries))
}

struct GroupRewriter<'a> {
    snapshot: &'a Snapshot,
    new_metadata: &'a TableMetadata,
    convert_batch: Option<BatchConverter<'a>>,
    lineage_by_path: HashMap<&'a str, FileLineage>,
}

impl GroupRewriter<'_> {
    /// Returns the new data files and change files for `group`.
    fn rewrite_group(&self, group: &[AddFile]) -> Result<(UncommittedFiles, UncommittedFiles)> {
        let root = self.snapshot.root();
        let projection = Vec::from_iter(0..self.snapshot.get_metadata()?.columns.len());
        let mut writer = TableWriter::new(root, self.new_metadata)?;
        let mut change_writer = ChangeDataWriter::new(root, self.new_metadata)?;
        for (file_index, batches) in self
            .snapshot
            .scan_files(group.into(), &projection, 1)
            .start_stream(0)
        {
            let lineage = &self.lineage_by_path[&*group[file_index].path];
            let mut first_row = 0;
            for batch in batches? {
                let batch = batch?;
                let columns = match self.convert_batch {
                    Some(convert_batch) => convert_batch(&batch)?,
                    None => batch.columns().to_vec(),
                };
                let runs = list_source_runs(lineage, first_row, batch.num_rows() as u64);
                first_row += batch.num_rows() as u64;
                let mut offset = 0;
                for runs in runs.chunk_by(|left, right| {
                    (left.source_index == DELETED_SOURCE) == (right.source_index == DELETED_SOURCE)
                }) {
                    let row_count = runs.iter().map(|run| run.row_count).sum();
                    let slice: Vec<_> = columns
                        .iter()
                        .map(|column| column.slice(offset, row_count))
                        .collect();
                    offset += row_count;
                    if runs[0].source_index == DELETED_SOURCE {
                        change_writer.write_changes(&slice, ChangeType::Delete)?;
                    } else {
                        writer.write_batch(&slice, runs)?;
                    }
                }
            }
        }
        Ok((
            UncommittedFiles::new(root, writer.finish()?),
            change_writer.finish()?,
        ))
    }
}

/// Returns the runs that cover `row_count` rows from `first_row`, including the rows that have no source file.
fn list_source_runs(lineage: &FileLineage, first_row: u64, row_count: u64) -> Vec<SourceRun> {
    let end_row = first_row + row_count;
    let mut runs = Vec::new();
    let mut row = first_row;
    while row < end_row {
        let (run_end, source_index) = match lineage.range(..=row).next_back() {
            Some((start, run)) if row < start + run.row_count as u64 => {
                (start + run.row_count as u64, run.source_index)
            }
            _ => (
                lineage
                    .range(row + 1..)
                    .next()
                    .map_or(end_row, |(start, _)| *start),
                NO_SOURCE_FILE,
            ),
        };
        runs.push(SourceRun {
            source_index,
            row_count: (run_end.min(end_row) - row) as usize,
        });
        row = run_end;
    }
    runs
}

/// Returns `true` if `range` contains one of `deleted_rows`, which are in ascending order.
fn has_deleted_row(range: &DataFileRowRange, deleted_rows: &[u64]) -> bool {
    let index = deleted_rows.partition_point(|&row| row < range.first_row);
    deleted_rows
        .get(index)
        .is_some_and(|&row| row < range.first_row + range.row_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_runs_cover_the_batch_including_gaps() {
        let lineage = FileLineage::from([
            (
                0,
                SourceRun {
                    source_index: 1,
                    row_count: 5,
                },
            ),
            (
                8,
                SourceRun {
                    source_index: 2,
                    row_count: 10,
                },
            ),
        ]);
        let runs: Vec<_> = list_source_runs(&lineage, 3, 7)
            .iter()
            .map(|run| (run.source_index, run.row_count))
            .collect();
        assert_eq!(runs, [(1, 2), (NO_SOURCE_FILE, 3), (2, 2)]);
        assert_eq!(
            list_source_runs(&lineage, 18, 4),
            [SourceRun {
                source_index: NO_SOURCE_FILE,
                row_count: 4
            }]
        );
    }

    #[test]
    fn deleted_rows_are_found_only_inside_the_range() {
        let range = DataFileRowRange {
            data_file: "a".into(),
            first_row: 5,
            row_count: 3,
        };
        assert!(!has_deleted_row(&range, &[4, 8]));
        assert!(has_deleted_row(&range, &[5]));
        assert!(has_deleted_row(&range, &[1, 7]));
    }
}
