//! The ledger against an in-memory model, and under corruption.

use std::collections::BTreeMap;

use silt_storage::{Location, PutMode};
use silt_table::ledger::{Entry, FileLoadState, Status};
use silt_table::{DeltaTable, Operation};
use silt_types::{ErrorClass, FileMeta, FileUrl};

use crate::fixture::{commit_successfully, create_root};

const SOURCE_FILE_COUNT: u32 = 40_000;

fn commit_entries(table: &mut DeltaTable, entries: Vec<Entry>) {
    let mut transaction = table.begin_transaction(Operation::CopyInto);
    transaction.set_ledger_update(table.get_ledger().unwrap().prepare_update(entries).unwrap());
    commit_successfully(table, transaction);
}

fn describe_source_file(index: u32) -> FileMeta {
    FileMeta {
        url: FileUrl::from_canonical(format!("memory://bucket/in/{index:06}")),
        size: 1,
        ..FileMeta::default()
    }
}

#[test]
fn ledger_matches_model_through_merges_and_checkpoints() {
    let mut rng = fastrand::Rng::with_seed(3);
    let root = create_root();
    let mut table = DeltaTable::open(&root).unwrap();
    let mut model = BTreeMap::new();
    for version in 0..60 {
        let change_count = [1, 40, 700, 25_000][rng.usize(..if version % 20 == 0 { 4 } else { 3 })];
        let changes: BTreeMap<_, _> = (0..change_count)
            .map(|_| {
                (
                    rng.u32(..SOURCE_FILE_COUNT),
                    [Status::Loaded, Status::Forgotten][rng.usize(..2)],
                )
            })
            .collect();
        let entries = changes
            .iter()
            .map(|(&index, &status)| Entry::new(describe_source_file(index), status, 0));
        commit_entries(&mut table, entries.collect());
        model.extend(
            changes
                .into_iter()
                .map(|(index, status)| (describe_source_file(index).url, (status, version))),
        );
        model.retain(|_, (status, _)| *status == Status::Loaded);
    }
    let ledger = DeltaTable::open(&root).unwrap().get_ledger().unwrap();
    let entries = ledger.read_entries().unwrap().map(Result::unwrap);
    assert!(
        entries
            .map(|entry| (entry.file.url, (entry.status, entry.version.unwrap())))
            .eq(model.clone())
    );
    let files: Vec<_> = (0..SOURCE_FILE_COUNT)
        .step_by(7)
        .map(describe_source_file)
        .collect();
    let expected = files.iter().map(|file| {
        if model.contains_key(&file.url) {
            FileLoadState::Loaded
        } else {
            FileLoadState::New
        }
    });
    assert!(
        ledger
            .get_load_states(&files)
            .unwrap()
            .into_iter()
            .eq(expected)
    );
}

#[test]
fn corrupt_segment_never_reports_a_loaded_file_as_new() {
    let root = create_root();
    let files: Vec<_> = (0..20).map(describe_source_file).collect();
    let entries = files
        .iter()
        .map(|file| Entry::new(file.clone(), Status::Loaded, 0))
        .collect();
    commit_entries(&mut DeltaTable::open(&root).unwrap(), entries);
    let segment_url = root
        .store()
        .list_recursive(root.join("_silt").url(), &|_| true)
        .unwrap()
        .unwrap()
        .remove(0)
        .url;
    let segment = Location::new(root.store().clone(), segment_url);
    let original_bytes = segment.read().unwrap().unwrap();
    for offset in 0..original_bytes.len() {
        let mut bytes = original_bytes.to_vec();
        bytes[offset] ^= 1;
        segment.put(bytes, PutMode::Overwrite).unwrap();
        match DeltaTable::open(&root)
            .unwrap()
            .get_ledger()
            .and_then(|ledger| ledger.get_load_states(&files))
        {
            Ok(states) => assert!(!states.contains(&FileLoadState::New), "byte {offset}"),
            Err(error) => {
                assert!(
                    matches!(
                        error.class(),
                        ErrorClass::LedgerCorrupt | ErrorClass::Unsupported
                    ),
                    "byte {offset}: {error}"
                );
            }
        }
    }
}
