//! Creates the transaction of a micro-batch: its data files, ledger entries and table metadata.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use silt_table::ledger::{DataFileRowRange, Entry, FileLoadState, Ledger, LedgerUpdate, Status};
use silt_table::operations::{remove_source_rows, write_insert_changes};
use silt_table::{
    CommitResult, DeltaTable, Metric, Operation, ReadSet, Snapshot, TableMetadata, Transaction,
    UncommittedFiles, WrittenFile,
};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use super::file_states::FileState;
use crate::context::ResolvedLoad;
use crate::discovery::{LoadDecision, read_ledger};
use crate::metrics::LoadMetrics;
use crate::plan::CompiledPlan;
use crate::policy::{CommitOperation, WriteMode};

/// The existing ledger entries of a micro-batch's files, by URL.
type PreviousEntries = HashMap<FileUrl, Entry>;

pub(crate) fn create_empty_overwrite_error() -> Error {
    Error::new(
        ErrorClass::InvalidOption,
        "`overwrite` found no file to load, and would leave the table empty",
    )
    .with_hint("use TRUNCATE TABLE to delete all rows")
}

/// Starts a ledger in which `files` are marked as loaded. Returns `false` if the table already has a ledger.
pub(crate) fn mark_existing_files(
    load: &ResolvedLoad,
    table: &mut DeltaTable,
    files: &[FileMeta],
) -> Result<bool> {
    while table.get_ledger()?.version().is_none() {
        let mut transaction = begin_load_transaction(load, table);
        let recorded_at = table.clock().now_micros();
        let entries = files
            .iter()
            .map(|file| Ok(Entry::new(file.clone(), Status::Marked, recorded_at)));
        transaction.set_ledger_update(
            table
                .get_ledger()?
                .prepare_sorted_update(files.len(), entries)?,
        );
        if let Some(metadata) = create_initial_metadata(load, table)? {
            transaction.set_metadata(metadata);
        }
        match table.commit_transaction(transaction)? {
            CommitResult::Committed { .. } => return Ok(true),
            CommitResult::Conflict { .. } => {}
            CommitResult::Unknown(error) => return Err(error),
        }
    }
    Ok(false)
}

fn begin_load_transaction(load: &ResolvedLoad, snapshot: &Snapshot) -> Transaction {
    let mut transaction = snapshot.begin_transaction(match load.policy.commit_operation {
        CommitOperation::CopyInto => Operation::CopyInto,
        CommitOperation::StreamingUpdate => Operation::StreamingUpdate,
    });
    transaction.set_user(load.spec.user.as_deref());
    transaction
}

/// Returns the metadata of a new table for which no file was read. A partition column must then be declared.
fn create_initial_metadata(
    load: &ResolvedLoad,
    snapshot: &Snapshot,
) -> Result<Option<TableMetadata>> {
    let (Some(metadata), None) = (&load.spec.new_table, snapshot.version()) else {
        return Ok(None);
    };
    let mut metadata = metadata.clone();
    metadata.validate_and_upgrade_protocol(None)?;
    Ok(Some(metadata))
}

/// A micro-batch in which no file is pending.
pub(super) struct BatchCommit<'a> {
    pub load: &'a ResolvedLoad<'a>,
    pub snapshot: &'a Snapshot,
    pub files: &'a [FileMeta],
    pub states: &'a [FileState],
    pub plan: Option<&'a CompiledPlan>,
    pub metrics: &'a LoadMetrics,
    /// The time of the new ledger entries, in microseconds.
    pub recorded_at: i64,
}

impl BatchCommit<'_> {
    /// Returns `None` if there is nothing to commit.
    pub fn create_transaction(
        &self,
        decisions: &[LoadDecision],
        data_files: UncommittedFiles,
    ) -> Result<Option<Transaction>> {
        let write_mode = self.load.policy.write_mode;
        let ledger = read_ledger(&self.load.policy, self.snapshot)?;
        let previous_entries = self.read_previous_entries(&ledger, decisions)?;
        let failure_count = self.count_new_failures(&previous_entries);
        if self.metrics.loaded_file_count == 0 {
            if write_mode == WriteMode::Overwrite {
                let first_error = self
                    .metrics
                    .failed_files
                    .first()
                    .map(|(_, error)| error.clone());
                return Err(first_error.unwrap_or_else(create_empty_overwrite_error));
            }
            if failure_count == 0 || self.snapshot.version().is_none() {
                return Ok(None);
            }
        }
        let mut transaction = begin_load_transaction(self.load, self.snapshot);
        let mut moved_entries = Vec::new();
        let mut has_change_files = false;
        let replaced_entries = self.list_replaced_entries(&previous_entries);
        if !replaced_entries.is_empty() {
            let rewrite = remove_source_rows(self.snapshot, &replaced_entries)?;
            has_change_files = !rewrite.change_files.is_empty();
            moved_entries = rewrite.apply_to(&mut transaction);
        }
        let entries = self.create_entries(&data_files, &previous_entries);
        let entry_count = self.metrics.loaded_file_count as usize + failure_count;
        transaction.set_ledger_update(create_ledger_update(
            &ledger,
            entries,
            entry_count,
            moved_entries,
        )?);
        if let Some(metadata) = self.create_metadata()? {
            // A reader of the change data feed ignores the added files of a commit that has change files.
            if has_change_files {
                transaction.add_change_files(write_insert_changes(
                    self.snapshot,
                    &metadata,
                    &data_files,
                )?);
            }
            transaction.set_metadata(metadata);
        }
        if write_mode == WriteMode::Overwrite {
            transaction.set_read_set(ReadSet::WholeTable);
            transaction.remove_files(self.snapshot.list_files()?);
        }
        transaction.add_metric(Metric::OutputFiles, data_files.len() as u64);
        transaction.add_metric(Metric::OutputRows, self.metrics.row_count);
        transaction.add_metric(Metric::OutputBytes, data_files.byte_count());
        transaction.add_metric(
            Metric::SkippedCorruptFiles,
            self.metrics.failed_files.len() as u64,
        );
        transaction.add_metric(Metric::SourceFiles, self.metrics.loaded_file_count);
        transaction.add_written_files(data_files);
        Ok(Some(transaction))
    }

    fn iter_file_states(&self) -> impl Iterator<Item = (&FileMeta, &FileState)> {
        self.files.iter().zip(self.states)
    }

    fn read_previous_entries(
        &self,
        ledger: &Ledger,
        decisions: &[LoadDecision],
    ) -> Result<PreviousEntries> {
        let known_files = self
            .files
            .iter()
            .zip(decisions)
            .filter(|(_, decision)| decision.load_state != FileLoadState::New);
        let urls: Vec<_> = known_files.map(|(file, _)| file.url.as_str()).collect();
        Ok(ledger
            .get_entries(&urls)?
            .into_iter()
            .map(|entry| (entry.file.url.clone(), entry))
            .collect())
    }

    fn count_new_failures(&self, previous_entries: &PreviousEntries) -> usize {
        let new_failures = self.iter_file_states().filter(
            |(file, state)| matches!(state, FileState::Failed(error) if is_new_failure(file, error, previous_entries)),
        );
        new_failures.count()
    }

    /// Returns the entries whose rows the commit removes.
    fn list_replaced_entries(&self, previous_entries: &PreviousEntries) -> Vec<Entry> {
        if self.load.policy.write_mode != WriteMode::ReplaceModified {
            return Vec::new();
        }
        let written_files = self
            .iter_file_states()
            .filter(|(_, state)| state.is_written());
        written_files
            .filter_map(|(file, _)| find_loaded_entry(file, previous_entries).cloned())
            .collect()
    }

    /// Returns the new entry of each file that has one, sorted by URL. They are created lazily, to limit memory.
    fn create_entries(
        &self,
        data_files: &[WrittenFile],
        previous_entries: &PreviousEntries,
    ) -> impl Iterator<Item = Entry> {
        let mut row_ranges = sort_row_ranges(data_files).into_iter().peekable();
        self.iter_file_states().zip(0..).filter_map(
            move |((file, state), file_index)| match state {
                FileState::Written { .. } => {
                    let new_rows = std::iter::from_fn(|| {
                        row_ranges.next_if(|(index, _)| *index == file_index)
                    });
                    Some(self.create_loaded_entry(
                        file,
                        new_rows.map(|(_, rows)| rows).collect(),
                        previous_entries,
                    ))
                }
                FileState::Failed(error) if is_new_failure(file, error, previous_entries) => {
                    Some(Entry {
                        error: Some(error.to_string()),
                        ..Entry::new(file.clone(), Status::Failed, self.recorded_at)
                    })
                }
                _ => None,
            },
        )
    }

    fn create_loaded_entry(
        &self,
        file: &FileMeta,
        new_rows: Vec<DataFileRowRange>,
        previous_entries: &PreviousEntries,
    ) -> Entry {
        let write_mode = self.load.policy.write_mode;
        if write_mode == WriteMode::MarkLoaded {
            return Entry::new(file.clone(), Status::Marked, self.recorded_at);
        }
        let rows = match find_loaded_entry(file, previous_entries) {
            _ if self.plan.is_some_and(|plan| !plan.has_row_lineage()) => None,
            // An entry lists the rows of every load of its file.
            Some(previous) if write_mode != WriteMode::ReplaceModified => previous
                .row_ranges
                .as_ref()
                .map(|previous_rows| [previous_rows.as_slice(), &new_rows].concat()),
            _ => Some(new_rows),
        };
        Entry {
            row_ranges: rows,
            ..Entry::new(file.clone(), Status::Loaded, self.recorded_at)
        }
    }

    fn create_metadata(&self) -> Result<Option<TableMetadata>> {
        match self.plan {
            Some(plan) if self.metrics.loaded_file_count > 0 => {
                let mut metadata = plan.stage_plan.table_metadata.clone();
                plan.constraints
                    .update_identity_high_water_marks(&mut metadata);
                Ok(Some(metadata))
            }
            _ => create_initial_metadata(self.load, self.snapshot),
        }
    }
}

fn find_loaded_entry<'a>(
    file: &FileMeta,
    previous_entries: &'a PreviousEntries,
) -> Option<&'a Entry> {
    previous_entries
        .get(&file.url)
        .filter(|entry| entry.status != Status::Failed)
}

/// Returns `false` if the ledger has the same failure, or has an earlier version of the file as loaded.
fn is_new_failure(file: &FileMeta, error: &Error, previous_entries: &PreviousEntries) -> bool {
    let Some(previous) = previous_entries.get(&file.url) else {
        return true;
    };
    let is_same_failure =
        previous.file.is_same_version(file) && previous.error == Some(error.to_string());
    previous.status == Status::Failed && !is_same_failure
}

/// `moved_entries` are those of other files whose rows a rewrite moved.
fn create_ledger_update(
    ledger: &Ledger,
    entries: impl Iterator<Item = Entry> + Send,
    entry_count: usize,
    moved_entries: Vec<Entry>,
) -> Result<LedgerUpdate> {
    if moved_entries.is_empty() {
        return ledger.prepare_sorted_update(entry_count, entries.map(Ok));
    }
    let max_entry_count = entry_count + moved_entries.len();
    let mut entries_by_url = BTreeMap::new();
    for entry in moved_entries.into_iter().chain(entries) {
        entries_by_url.insert(entry.file.url.clone(), entry);
    }
    ledger.prepare_sorted_update(max_entry_count, entries_by_url.into_values().map(Ok))
}

/// Returns the row ranges of `data_files` with the index of their source file, sorted by that index.
fn sort_row_ranges(data_files: &[WrittenFile]) -> Vec<(u32, DataFileRowRange)> {
    let mut row_ranges = Vec::new();
    for written in data_files {
        let path: Arc<str> = written.file.path.as_str().into();
        for range in &written.ranges {
            row_ranges.push((
                range.source_index,
                DataFileRowRange {
                    data_file: path.clone(),
                    first_row: range.first_row,
                    row_count: range.row_count,
                },
            ));
        }
    }
    row_ranges.sort_by_key(|(file_index, _)| *file_index);
    row_ranges
}
