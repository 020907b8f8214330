//! Filters listed files by their state in the ledger.

use silt_table::Snapshot;
use silt_table::ledger::{FileLoadState, Ledger};
use silt_types::{FileMeta, Result};

use crate::context::ResolvedLoad;
use crate::options::CleanSource;
use crate::policy::{LoadPolicy, WriteMode};

/// Returns the ledger that a load extends. An overwrite starts an empty one, even if the table's is corrupt.
pub(crate) fn read_ledger(policy: &LoadPolicy, table: &Snapshot) -> Result<Ledger> {
    if policy.write_mode == WriteMode::Overwrite {
        Ok(Ledger::empty(table.root()))
    } else {
        table.get_ledger()
    }
}

/// The state of a listed file in the ledger, and its consequence under a policy.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LoadDecision {
    pub load_state: FileLoadState,
    pub should_load: bool,
}

/// Looks up `files`, which are sorted by URL, and returns one decision for each.
pub(crate) fn get_load_decisions(
    policy: &LoadPolicy,
    table: &Snapshot,
    files: &[FileMeta],
) -> Result<Vec<LoadDecision>> {
    let load_states = read_ledger(policy, table)?
        .get_load_states(files)?
        .into_iter();
    Ok(load_states
        .map(|load_state| LoadDecision {
            load_state,
            should_load: policy.should_load_file(load_state),
        })
        .collect())
}

/// Listed files, grouped by what a load does with them.
#[derive(Default)]
pub(crate) struct FileSelection {
    /// The files to load, sorted by URL.
    pub pending_files: Vec<FileMeta>,
    /// The files that are loaded and unchanged. It is filled only for `cleanSource`.
    pub loaded_files: Vec<FileMeta>,
    /// The relative paths of the files that changed after they were loaded.
    pub modified_paths: Vec<String>,
    pub skipped_file_count: u64,
}

impl FileSelection {
    /// Selects from `files` by their state in the ledger of `table`.
    pub fn from_listing(
        load: &ResolvedLoad,
        table: &Snapshot,
        root_url: &str,
        mut files: Vec<FileMeta>,
    ) -> Result<Self> {
        let decisions = get_load_decisions(&load.policy, table, &files)?;
        let cleans_source = load.spec.options.clean_source != CleanSource::Off;
        let mut selection = Self::default();
        for (file, decision) in files.iter().zip(&decisions) {
            match decision.load_state {
                FileLoadState::Modified => selection
                    .modified_paths
                    .push(file.get_relative_path(root_url).to_owned()),
                FileLoadState::Loaded if cleans_source => selection.loaded_files.push(file.clone()),
                _ => {}
            }
            selection.skipped_file_count += u64::from(!decision.should_load);
        }
        // The listing can have millions of files, so it is filtered in place.
        let mut decisions = decisions.iter();
        files.retain(|_| {
            decisions
                .next()
                .is_some_and(|decision| decision.should_load)
        });
        files.shrink_to_fit();
        selection.pending_files = files;
        Ok(selection)
    }
}
