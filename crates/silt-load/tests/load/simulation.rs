//! A seeded simulation of loads and maintenance operations that race each other over a store with faults.
//!
//! `SILT_SEEDS=from..to` selects the seeds. One actor runs at a time: a race is another actor's whole operation,
//! which runs just before one of this actor's requests. A seed therefore reproduces its failure.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use silt_load::{LoadMode, Loader};
use silt_parser::LoadQuery;
use silt_storage::memory::MemoryFileSystem;
use silt_storage::{FileSystem, PutMode};
use silt_table::operations::{self, Compaction};
use silt_table::{DeltaTable, Operation, Snapshot, Transaction};
use silt_types::parallel::lock;
use silt_types::{ErrorClass, FileUrl, Result};

use crate::fault_injection::FaultInjectingStore;
use crate::fixtures::{
    LOG_URL, SOURCE_URL, TABLE_URL, create_loader, create_location, create_metadata, create_table,
};
use crate::model::{COLUMNS, Model, ROWS_PER_FILE, Row, get_source_path};

const DEFAULT_SEEDS: &str = "0..500";
const OPERATIONS_PER_SEED: usize = 5;
/// About one record, so that a file has several splits and some of them have no record.
const SPLIT_BYTES: u64 = 48;

pub struct Simulation {
    pub store: Arc<MemoryFileSystem>,
    pub fault_rate: f64,
    malformed_file_rate: f64,
    rng: Mutex<fastrand::Rng>,
    /// The puts that timed out, and that the store applies later.
    delayed_puts: Mutex<Vec<(FileUrl, Bytes, PutMode)>>,
    model: Mutex<Model>,
    /// The user of each commit that log cleanup has deleted.
    cleaned_commit_users: Mutex<BTreeMap<u64, String>>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let store = Arc::new(MemoryFileSystem::default());
        let mut metadata = create_metadata(COLUMNS, rng.usize(2..10));
        if rng.usize(..4) == 0 {
            metadata.partition_columns = vec!["shard".into()];
        }
        create_table(&create_location(&store, TABLE_URL), metadata);
        Self {
            store,
            fault_rate: [0.0, 0.01, 0.05][rng.usize(..3)],
            malformed_file_rate: [0.0, 0.25][rng.usize(..2)],
            rng: Mutex::new(rng),
            delayed_puts: Mutex::default(),
            model: Mutex::default(),
            cleaned_commit_users: Mutex::default(),
        }
    }

    pub fn sample_index(&self, count: usize) -> usize {
        lock(&self.rng).usize(..count)
    }

    pub fn sample_event(&self, probability: f64) -> bool {
        lock(&self.rng).f64() < probability
    }

    pub fn delay_put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) {
        lock(&self.delayed_puts).push((url.to_owned(), bytes, mode));
    }

    fn apply_delayed_puts(&self) {
        for (url, bytes, mode) in lock(&self.delayed_puts).drain(..) {
            self.store.put(&url, bytes, mode).unwrap();
        }
    }

    fn open_table(&self) -> DeltaTable {
        DeltaTable::open(&create_location(&self.store, TABLE_URL)).unwrap()
    }

    /// Writes a new source file with `new_file_probability`, and otherwise a new version of an existing one.
    pub fn write_random_file(&self, new_file_probability: f64) {
        let file_count = lock(&self.model).files.len();
        let is_new = file_count == 0 || self.sample_event(new_file_probability);
        let file_id = if is_new {
            file_count
        } else {
            self.sample_index(file_count)
        };
        self.write_file(file_id, self.sample_event(self.malformed_file_rate));
    }

    fn write_file(&self, file_id: usize, is_malformed: bool) {
        let file_version = lock(&self.model).update_file(file_id, is_malformed);
        let new_column = if self.sample_event(0.15) {
            format!(",\"c{}\":1", self.sample_index(4))
        } else {
            "".into()
        };
        // A line break within a record can make a split boundary invalid.
        let line_break = if self.sample_event(0.2) { "\n" } else { "" };
        let mut records = Vec::new();
        for row_index in 0..ROWS_PER_FILE {
            let shard = Row {
                file_id,
                file_version,
                row_index,
            }
            .shard();
            records.push(format!(
                "{{\"file_id\":{file_id},\"file_version\":{file_version},{line_break}\
                 \"row_index\":{row_index},\"shard\":{shard}{new_column}}}\n"
            ));
        }
        if is_malformed {
            records[self.sample_index(ROWS_PER_FILE as usize)] = "{\"file_id\":?}\n".into();
        }
        let url = FileUrl::from_canonical(SOURCE_URL).join(&get_source_path(file_id));
        self.store
            .put(&url, records.concat().into(), PutMode::Overwrite)
            .unwrap();
    }

    /// Runs one operation of a new actor, and asserts that a failure has a cause.
    pub fn run_random_operation(self: &Arc<Self>, race_depth: u32) {
        let store = Arc::new(FaultInjectingStore::new(self.clone(), race_depth));
        let mut actor = Actor {
            simulation: self,
            store,
            expected_classes: Vec::new(),
        };
        let cleaned_commit_count = lock(&self.cleaned_commit_users).len();
        let Err(error) = actor.run_random_operation(race_depth) else {
            return;
        };
        let was_log_cleaned = lock(&self.cleaned_commit_users).len() > cleaned_commit_count;
        let is_expected = match error.class() {
            ErrorClass::Io => actor.store.has_failed(),
            ErrorClass::CommitUnknown => actor.store.has_failed() || was_log_cleaned,
            ErrorClass::TableCorrupt => was_log_cleaned,
            ErrorClass::MalformedRecord if !lock(&self.model).has_had_malformed_file => false,
            class => actor.expected_classes.contains(&class),
        };
        assert!(is_expected, "{error}");
    }

    /// Runs VACUUM with no retention, which is safe only while no other actor is suspended.
    fn vacuum_without_retention(&self) {
        self.apply_delayed_puts();
        std::thread::sleep(Duration::from_millis(1));
        operations::vacuum_table(&self.open_table(), Some(Duration::ZERO)).unwrap();
    }

    /// Deletes the log before the latest checkpoint, even while a load is suspended.
    fn clean_log(&self) {
        let files = self
            .store
            .list_with_offset(&FileUrl::from_canonical(LOG_URL), "0")
            .unwrap();
        let Some(checkpoint) = files
            .iter()
            .rfind(|file| file.name().ends_with(".checkpoint.parquet"))
        else {
            return;
        };
        let checkpoint_version: u64 = checkpoint.name()[..20].parse().unwrap();
        for (version, user) in self.read_commit_users() {
            if version < checkpoint_version {
                lock(&self.cleaned_commit_users)
                    .entry(version)
                    .or_insert(user);
            }
        }
        for file in files.iter().filter(|file| file.name() < checkpoint.name()) {
            self.store.delete(&file.url).unwrap();
        }
    }

    fn read_commit_users(&self) -> BTreeMap<u64, String> {
        let commits = self.open_table().read_history(None).unwrap().into_iter();
        commits
            .map(|commit| {
                (
                    commit.version,
                    commit.fields["userName"].as_str().unwrap_or("").to_owned(),
                )
            })
            .collect()
    }

    fn assert_final_state(&self) {
        self.apply_delayed_puts();
        let mut commit_users = self.read_commit_users();
        commit_users.extend(lock(&self.cleaned_commit_users).clone());
        lock(&self.model).assert_commits_persist(&commit_users);
        let mut table = self.open_table();
        lock(&self.model).assert_rows_match_ledger(&table);

        let file_count = lock(&self.model).files.len();
        for file_id in 0..file_count {
            let is_malformed = lock(&self.model).files[file_id].is_malformed;
            if is_malformed {
                self.write_file(file_id, false);
            }
        }
        let options = [("mergeSchema", "true"), ("onModified", "replace")];
        create_loader(
            create_location(&self.store, SOURCE_URL),
            LoadMode::CopyInto,
            &options,
        )
        .load_files(&mut table)
        .unwrap();
        lock(&self.model).assert_all_files_loaded(&table);
    }
}

struct Actor<'a> {
    simulation: &'a Simulation,
    store: Arc<FaultInjectingStore>,
    /// The errors that the operation may return without an injected fault.
    expected_classes: Vec<ErrorClass>,
}

impl Actor<'_> {
    fn run_random_operation(&mut self, race_depth: u32) -> Result<()> {
        let simulation = self.simulation;
        let file_count = lock(&simulation.model).files.len();
        let file_id = simulation.sample_index(file_count);
        let pattern = format!("**/{file_id}.json");
        match simulation.sample_index(21) {
            0..=3 => self.run_load(LoadMode::CopyInto, &[], None),
            4..=5 => self.run_load(LoadMode::AutoLoader, &[], None),
            6..=7 => self.run_load(LoadMode::CopyInto, &[("onModified", "replace")], None),
            8 => {
                // A race can replace every file after it is listed.
                self.expected_classes.push(ErrorClass::InvalidOption);
                self.run_load(LoadMode::CopyInto, &[("overwrite", "true")], None)
            }
            9 => {
                lock(&simulation.model).forced_file_ids.push(file_id);
                self.run_load(
                    LoadMode::CopyInto,
                    &[("force", "true")],
                    Some(vec![get_source_path(file_id)]),
                )
            }
            10 => {
                lock(&simulation.model).forgotten_file_ids.push(file_id);
                self.commit_with_retry(|snapshot| {
                    operations::forget_loads(snapshot, Some(&pattern))
                })
            }
            11 => self.commit_with_retry(|snapshot| operations::undo_loads(snapshot, &pattern)),
            12 => self.commit_with_retry(|snapshot| {
                operations::optimize_files(snapshot, snapshot.list_files()?, Compaction::SmallFiles)
            }),
            13 => {
                self.expected_classes.push(ErrorClass::VersionNotFound);
                self.commit_with_retry(|snapshot| {
                    let version = simulation.sample_index(snapshot.version().unwrap() as usize + 1);
                    operations::restore_table(snapshot, &snapshot.open_at_version(version as u64)?)
                        .map(Some)
                })
            }
            // Like a commit of another engine, it does not change the ledger.
            14 => self.commit_with_retry(|snapshot| {
                Ok(Some(snapshot.begin_transaction(Operation::SetProperties)))
            }),
            15 if race_depth == 0 => {
                simulation.vacuum_without_retention();
                Ok(())
            }
            15 | 16 => operations::vacuum_table(self.open_table()?.snapshot(), None).map(drop),
            17 | 18 => {
                simulation.clean_log();
                Ok(())
            }
            _ => {
                simulation.write_random_file(0.67);
                Ok(())
            }
        }
    }

    fn open_table(&self) -> Result<DeltaTable> {
        DeltaTable::open(&create_location(&self.store, TABLE_URL))
    }

    fn commit_with_retry(
        &self,
        create_transaction: impl Fn(&Snapshot) -> Result<Option<Transaction>>,
    ) -> Result<()> {
        self.open_table()?
            .commit_with_retry(None, create_transaction)
            .map(drop)
    }

    /// Creates a loader that randomly splits files, transforms rows and skips corrupt files.
    fn create_random_loader(&mut self, mode: LoadMode, options: &[(&str, &str)]) -> Loader {
        let simulation = self.simulation;
        let skips_corrupt_files = simulation.sample_event(0.7);
        let mut options = options.to_vec();
        options.push(("mergeSchema", "true"));
        options.push(("mode", "FAILFAST"));
        options.push((
            "ignoreCorruptFiles",
            if skips_corrupt_files { "true" } else { "false" },
        ));
        let mut loader = create_loader(create_location(&self.store, SOURCE_URL), mode, &options);
        if simulation.sample_event(0.5) {
            loader.context.split_bytes = Some(SPLIT_BYTES);
        }
        if simulation.sample_event(0.25) {
            loader.spec.select = Some(LoadQuery::parse_select_option("*").unwrap());
        }
        // Auto Loader skips every file that fails. An overwrite fails if it has skipped all files.
        if mode == LoadMode::CopyInto {
            if !skips_corrupt_files || loader.spec.options.overwrite {
                self.expected_classes.push(ErrorClass::MalformedRecord);
            }
            if loader.spec.select.is_some() {
                self.expected_classes.push(ErrorClass::UserRaised);
            }
        }
        loader
    }

    fn run_load(
        &mut self,
        mode: LoadMode,
        options: &[(&str, &str)],
        file_paths: Option<Vec<String>>,
    ) -> Result<()> {
        let user = format!("loader {}", self.simulation.sample_index(usize::MAX));
        let mut loader = self.create_random_loader(mode, options);
        loader.spec.files = file_paths;
        loader.spec.user = Some(user.clone());
        let metrics = loader.load_files(&mut self.open_table()?)?;
        if metrics.loaded_file_count > 0 {
            lock(&self.simulation.model)
                .reported_commits
                .push((metrics.version.unwrap(), user));
        }
        Ok(())
    }
}

fn run_simulation(seed: u64) {
    let simulation = Arc::new(Simulation::new(seed));
    for _ in 0..OPERATIONS_PER_SEED {
        simulation.write_random_file(0.75);
        simulation.run_random_operation(0);
        if simulation.sample_event(0.5) {
            simulation.apply_delayed_puts();
        }
    }
    simulation.assert_final_state();
}

#[test]
fn no_row_is_lost_or_duplicated_under_faults_and_races() {
    let seeds = std::env::var("SILT_SEEDS").unwrap_or(DEFAULT_SEEDS.into());
    let (start, end) = seeds
        .split_once("..")
        .expect("SILT_SEEDS must have the form from..to");
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        let result = std::panic::catch_unwind(|| run_simulation(seed));
        assert!(
            result.is_ok(),
            "replay with SILT_SEEDS={seed}..{}",
            seed + 1
        );
    }
}
