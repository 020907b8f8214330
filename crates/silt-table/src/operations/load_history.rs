//! FORGET LOADS, UNDO LOADS and RELOCATE LOADS, which edit the ledger.

use std::collections::BTreeMap;

use silt_storage::Location;
use silt_types::glob::compile_glob;
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use super::rewrite::remove_source_rows;
use crate::delta::{Metric, Operation, Snapshot, Transaction};
use crate::ledger::{Entry, Ledger, LedgerUpdate, Status};

/// Returns an update that replaces the table's ledger with an empty one. It does not read the current ledger.
pub(super) fn create_empty_ledger(snapshot: &Snapshot) -> Result<LedgerUpdate> {
    Ledger::empty(snapshot.root()).prepare_update(Vec::new())
}

/// Removes the ledger entries that match `pattern`, and keeps their rows.
///
/// Without a pattern it removes all entries, and succeeds even if the ledger is corrupt.
pub fn forget_loads(snapshot: &Snapshot, pattern: Option<&str>) -> Result<Option<Transaction>> {
    let mut transaction = snapshot.begin_transaction(Operation::ForgetLoads {
        pattern: pattern.map(str::to_owned),
    });
    if let Some(pattern) = pattern {
        let entries = find_matching_entries(snapshot, pattern)?;
        if entries.is_empty() {
            return Ok(None);
        }
        transaction.add_metric(Metric::SourceFiles, entries.len() as u64);
        transaction.set_ledger_update(
            snapshot
                .get_ledger()?
                .prepare_update(create_tombstones(snapshot, &entries))?,
        );
    } else {
        let entries = snapshot
            .get_ledger()
            .and_then(|ledger| ledger.read_entries());
        let readable_count = entries.map_or(0, |entries| entries.map_while(Result::ok).count());
        transaction.add_metric(Metric::SourceFiles, readable_count as u64);
        transaction.set_ledger_update(create_empty_ledger(snapshot)?);
    }
    Ok(Some(transaction))
}

/// Removes the ledger entries that match `pattern`, and the rows that were loaded from their files.
pub fn undo_loads(snapshot: &Snapshot, pattern: &str) -> Result<Option<Transaction>> {
    let entries = find_matching_entries(snapshot, pattern)?;
    if entries.is_empty() {
        return Ok(None);
    }
    let mut rewrite = remove_source_rows(snapshot, &entries)?;
    rewrite
        .ledger_entries
        .extend(create_tombstones(snapshot, &entries));
    let mut transaction = rewrite.into_transaction(
        snapshot,
        Operation::UndoLoads {
            pattern: pattern.to_owned(),
        },
    )?;
    transaction.add_metric(Metric::SourceFiles, entries.len() as u64);
    transaction.add_metric(
        Metric::DeletedRows,
        entries.iter().filter_map(Entry::row_count).sum(),
    );
    Ok(Some(transaction))
}

/// Moves the ledger entries below the canonical URL `from_url` to the same relative paths below `destination`.
pub fn relocate_loads(
    snapshot: &Snapshot,
    from_url: &FileUrl,
    destination: &Location,
) -> Result<Option<Transaction>> {
    let ledger = snapshot.get_ledger()?;
    let moved_entries = ledger.find_entries(|entry| from_url.contains_url(&entry.file.url))?;
    let to_url = destination.url();
    if moved_entries.is_empty() || from_url == to_url {
        return Ok(None);
    }
    let tombstones = create_tombstones(snapshot, &moved_entries);
    let mut entries_by_url: BTreeMap<_, _> = tombstones
        .into_iter()
        .map(|entry| (entry.file.url.clone(), entry))
        .collect();
    let new_urls: Vec<_> = moved_entries
        .iter()
        .map(|entry| {
            FileUrl::from_canonical(format!("{to_url}{}", &entry.file.url[from_url.len()..]))
        })
        .collect();
    for existing in ledger.get_entries(&new_urls.iter().map(FileUrl::as_str).collect::<Vec<_>>())? {
        if existing.status != Status::Failed && !entries_by_url.contains_key(&existing.file.url) {
            let message = format!("a file has been loaded from both {from_url} and {to_url}");
            return Err(Error::new(ErrorClass::InvalidPath, message)
                .with_file(existing.file.format_display_path())
                .with_hint("UNDO or FORGET one of them first"));
        }
    }
    let listed_files = destination
        .store()
        .list_recursive(to_url, &|_| true)?
        .unwrap_or_default();
    let moved_count = moved_entries.len();
    for (mut entry, url) in moved_entries.into_iter().zip(new_urls) {
        // A copy has a new modification time and ETag, so a file of the same size counts as the same file.
        entry.file = match listed_files.binary_search_by(|file| file.url.cmp(&url)) {
            Ok(index) if listed_files[index].size == entry.file.size => listed_files[index].clone(),
            _ => FileMeta {
                url: url.clone(),
                ..entry.file
            },
        };
        entries_by_url.insert(url, entry);
    }
    let operation = Operation::RelocateLoads {
        from_url: from_url.to_string(),
        to_url: to_url.to_string(),
    };
    let mut transaction = snapshot.begin_transaction(operation);
    transaction.add_metric(Metric::SourceFiles, moved_count as u64);
    transaction.set_ledger_update(ledger.prepare_update(entries_by_url.into_values().collect())?);
    Ok(Some(transaction))
}

fn create_tombstones(snapshot: &Snapshot, entries: &[Entry]) -> Vec<Entry> {
    let now_micros = snapshot.clock().now_micros();
    entries
        .iter()
        .map(|entry| Entry::new(entry.file.clone(), Status::Forgotten, now_micros))
        .collect()
}

/// Returns the entries whose path, or a suffix of it that follows a `/`, equals or matches `pattern`.
fn find_matching_entries(snapshot: &Snapshot, pattern: &str) -> Result<Vec<Entry>> {
    let glob = compile_glob(FileUrl::parse_local_path(pattern).unwrap_or(pattern))?;
    snapshot.get_ledger()?.find_entries(|entry| {
        let path = entry.file.format_display_path();
        let suffixes = path
            .match_indices('/')
            .map(|(offset, _)| &path[offset + 1..]);
        std::iter::once(path)
            .chain(suffixes)
            .any(|suffix| suffix == pattern || glob.is_match(suffix))
    })
}
