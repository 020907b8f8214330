//! Conflict detection: whether a transaction is still valid after a concurrent commit.

use std::collections::HashSet;

use super::summary::CommitSummary;
use super::transaction::{ChangeSet, ReadSet};

/// Returns `true` if `winner`, which was committed after the read version of `changes`, invalidates them.
pub(super) fn has_conflict(changes: &ChangeSet, winner: &CommitSummary) -> bool {
    winner.changes_metadata
        || winner.is_restore()
        || has_app_conflict(changes, winner)
        || has_ledger_conflict(changes, winner)
        || has_read_conflict(changes, winner)
}

fn has_app_conflict(changes: &ChangeSet, winner: &CommitSummary) -> bool {
    changes
        .app_version
        .as_ref()
        .is_some_and(|(app_id, _)| winner.app_ids.contains(app_id))
}

fn has_ledger_conflict(changes: &ChangeSet, winner: &CommitSummary) -> bool {
    changes.ledger_update.is_some() && winner.ledger_head.is_some()
}

fn has_read_conflict(changes: &ChangeSet, winner: &CommitSummary) -> bool {
    match changes.read_set {
        ReadSet::WholeTable => {
            winner.adds_files || !winner.removed_files.is_empty() || winner.ledger_head.is_some()
        }
        ReadSet::RemovedFiles => {
            let removed_paths: HashSet<_> = changes
                .removed_files
                .iter()
                .map(|file| &file.path)
                .collect();
            winner
                .removed_files
                .iter()
                .any(|file| removed_paths.contains(&file.path))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use silt_storage::Location;
    use silt_storage::memory::MemoryFileSystem;
    use silt_types::FileUrl;

    use super::*;
    use crate::ledger::Ledger;
    use crate::{AddFile, DeltaTable, Operation, Transaction};

    /// The concurrent commits that every test checks, by name.
    const WINNERS: [(&str, &str); 9] = [
        ("empty", r#"{"commitInfo":{"operation":"VACUUM END"}}"#),
        ("append", r#"{"add":{"path":"new"}}"#),
        (
            "remove a",
            r#"{"remove":{"path":"a","size":null,"deletionVector":null}}"#,
        ),
        ("remove b", r#"{"remove":{"path":"b"}}"#),
        ("ledger", r#"{"txn":{"appId":"silt.ledger","version":7}}"#),
        ("app", r#"{"txn":{"appId":"job","version":1}}"#),
        ("metadata", r#"{"metaData":{}}"#),
        ("protocol", r#"{"protocol":{}}"#),
        ("restore", r#"{"commitInfo":{"operation":"RESTORE"}}"#),
    ];

    fn create_root() -> Location {
        Location::new(
            Arc::new(MemoryFileSystem::default()),
            FileUrl::from_canonical("memory://bucket/table"),
        )
    }

    /// Returns the names of the winners that conflict with a transaction that `configure` sets up.
    fn list_conflicts(configure: impl FnOnce(&mut Transaction)) -> Vec<&'static str> {
        let mut transaction = DeltaTable::open(&create_root())
            .unwrap()
            .begin_transaction(Operation::Append);
        configure(&mut transaction);
        let conflicts = WINNERS.iter().filter(|(_, json)| {
            has_conflict(
                &transaction.changes,
                &CommitSummary::parse(json.as_bytes()).unwrap(),
            )
        });
        conflicts.map(|(name, _)| *name).collect()
    }

    #[test]
    fn blind_append_conflicts_only_with_metadata_changes_and_restore() {
        assert_eq!(list_conflicts(|_| {}), ["metadata", "protocol", "restore"]);
    }

    #[test]
    fn removal_conflicts_with_removal_of_the_same_file() {
        let file = AddFile {
            path: "a".into(),
            ..AddFile::default()
        };
        let conflicts = list_conflicts(|transaction| transaction.remove_files(vec![file]));
        assert_eq!(conflicts, ["remove a", "metadata", "protocol", "restore"]);
    }

    #[test]
    fn ledger_update_conflicts_with_another_ledger_update() {
        let update = Ledger::empty(&create_root())
            .prepare_update(Vec::new())
            .unwrap();
        let conflicts = list_conflicts(|transaction| transaction.set_ledger_update(update));
        assert_eq!(conflicts, ["ledger", "metadata", "protocol", "restore"]);
    }

    #[test]
    fn app_version_conflicts_only_with_the_same_app() {
        let conflicts = list_conflicts(|transaction| transaction.set_app_version("job".into(), 2));
        assert_eq!(conflicts, ["app", "metadata", "protocol", "restore"]);
        assert!(
            !list_conflicts(|transaction| transaction.set_app_version("other".into(), 2))
                .contains(&"app")
        );
    }

    #[test]
    fn whole_table_read_conflicts_with_any_change_to_rows_or_ledger() {
        let conflicts = list_conflicts(|transaction| transaction.set_read_set(ReadSet::WholeTable));
        assert_eq!(
            conflicts,
            [
                "append", "remove a", "remove b", "ledger", "metadata", "protocol", "restore"
            ]
        );
    }
}
