//! Fixed sequences of events that the simulation reaches rarely or never.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use silt_load::{
    Cluster, ClusterScheduler, FileScan, JobHandle, LoadMode, Loader, TaskGroupResults,
    execute_task_group,
};
use silt_storage::memory::MemoryFileSystem;
use silt_storage::{DirectoryFilter, FileSystem, Location, PutMode, StorageOptions, Upload};
use silt_table::DeltaTable;
use silt_types::clock::{self, ManualClock};
use silt_types::parallel::lock;
use silt_types::{ErrorClass, FileMeta, FileUrl, RandomAccessFile, Result};

use crate::fixtures::{
    LOG_URL, SOURCE_URL, TABLE_URL, TestCompiler, create_loader, create_location, create_metadata,
    create_table,
};

const HOUR: Duration = Duration::from_secs(3600);

/// Records the requests that the tests assert on.
#[derive(Default)]
struct RecordingStore {
    inner: MemoryFileSystem,
    created_data_file_urls: Mutex<Vec<FileUrl>>,
    /// The arguments of each call of `delete_empty_directories`.
    directory_deletions: Mutex<Vec<(String, Vec<FileUrl>)>>,
    /// A clock that is advanced by the duration while the next data file is written.
    next_write_delay: Mutex<Option<(Arc<ManualClock>, Duration)>>,
}

impl RecordingStore {
    fn record_write(&self, url: &FileUrl) {
        if url.starts_with(&format!("{TABLE_URL}/part-")) {
            lock(&self.created_data_file_urls).push(url.to_owned());
            if let Some((clock, delay)) = lock(&self.next_write_delay).take() {
                clock.advance_by(delay);
            }
        }
    }

    fn write_source_file(&self, path: &str, content: &str) {
        self.put(
            &FileUrl::from_canonical(SOURCE_URL).join(path),
            content.to_owned().into(),
            PutMode::Overwrite,
        )
        .unwrap();
    }
}

impl FileSystem for RecordingStore {
    fn stat(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        self.inner.stat(url)
    }

    fn list_recursive(
        &self,
        directory: &FileUrl,
        filter: DirectoryFilter,
    ) -> Result<Option<Vec<FileMeta>>> {
        self.inner.list_recursive(directory, filter)
    }

    fn list_with_offset(&self, directory: &FileUrl, offset: &str) -> Result<Vec<FileMeta>> {
        self.inner.list_with_offset(directory, offset)
    }

    fn open(&self, file: &FileMeta) -> Result<Arc<dyn RandomAccessFile>> {
        self.inner.open(file)
    }

    fn read(&self, url: &FileUrl) -> Result<Option<Bytes>> {
        self.inner.read(url)
    }

    fn create(&self, url: &FileUrl) -> Result<Box<dyn Upload>> {
        self.record_write(url);
        self.inner.create(url)
    }

    fn put(&self, url: &FileUrl, bytes: Bytes, mode: PutMode) -> Result<bool> {
        self.record_write(url);
        self.inner.put(url, bytes, mode)
    }

    fn delete(&self, url: &FileUrl) -> Result<()> {
        self.inner.delete(url)
    }

    fn delete_empty_directories(&self, root: &FileUrl, deleted_urls: &[FileUrl]) {
        lock(&self.directory_deletions).push((root.to_string(), deleted_urls.to_vec()));
    }

    fn rename(&self, from: &FileUrl, to: &FileUrl) -> Result<bool> {
        self.inner.rename(from, to)
    }
}

fn create_store_with_table(checkpoint_interval: usize) -> (Arc<RecordingStore>, DeltaTable) {
    let store = Arc::new(RecordingStore::default());
    let table = create_table(
        &create_location(&store, TABLE_URL),
        create_metadata("id BIGINT", checkpoint_interval),
    );
    (store, table)
}

fn create_memory_loader(
    store: &Arc<RecordingStore>,
    mode: LoadMode,
    options: &[(&str, &str)],
) -> Loader {
    create_loader(create_location(store, SOURCE_URL), mode, options)
}

fn count_rows(table: &silt_table::Snapshot) -> u64 {
    table
        .list_files()
        .unwrap()
        .iter()
        .map(|file| file.live_row_count().unwrap())
        .sum()
}

#[test]
fn checkpoint_written_after_log_cleanup_does_not_start_time_travel() {
    let (store, mut table) = create_store_with_table(2);
    for id in 1..=7 {
        store.write_source_file(&format!("{id}.json"), &format!("{{\"id\":{id}}}"));
        assert_eq!(
            create_memory_loader(&store, LoadMode::CopyInto, &[])
                .load_files(&mut table)
                .unwrap()
                .version,
            Some(id)
        );
    }
    // Cleanup deletes the log before version 6. A delayed put then recreates the checkpoint of version 2.
    let log_url = FileUrl::from_canonical(LOG_URL);
    let checkpoint_url = log_url.join(&format!("{:020}.checkpoint.parquet", 2));
    let checkpoint = store.read(&checkpoint_url).unwrap().unwrap();
    for file in store.list_with_offset(&log_url, "0").unwrap() {
        if *file.name() < *format!("{:020}", 6) {
            store.delete(&file.url).unwrap();
        }
    }
    store
        .put(&checkpoint_url, checkpoint, PutMode::Create)
        .unwrap();

    let table = DeltaTable::open(table.root()).unwrap();
    for version in 0..6 {
        let error = table
            .open_at_version(version)
            .err()
            .unwrap_or_else(|| panic!("version {version} was opened"));
        assert_eq!(
            error.class(),
            ErrorClass::VersionNotFound,
            "version {version}: {error}"
        );
    }
    assert_eq!(count_rows(&table.open_at_version(6).unwrap()), 6);
    assert_eq!(count_rows(&table), 7);
}

#[test]
fn data_files_older_than_three_days_are_written_again() {
    for (delay, expected_write_count) in [(71 * HOUR, 1), (73 * HOUR, 2)] {
        let (store, table) = create_store_with_table(100);
        let clock = Arc::new(ManualClock::new(clock::now_micros()));
        let mut table = DeltaTable::open_with_clock(table.root(), clock.clone()).unwrap();
        store.write_source_file("a.json", "{\"id\":1}");
        *lock(&store.next_write_delay) = Some((clock, delay));

        let metrics = create_memory_loader(&store, LoadMode::CopyInto, &[])
            .load_files(&mut table)
            .unwrap();

        assert_eq!((metrics.row_count, count_rows(&table)), (1, 1));
        let urls = lock(&store.created_data_file_urls);
        assert_eq!(urls.len(), expected_write_count, "after {delay:?}");
        let (committed_url, expired_urls) = urls.split_last().unwrap();
        assert_eq!(
            committed_url.as_str(),
            format!("{TABLE_URL}/{}", table.list_files().unwrap()[0].path)
        );
        assert!(
            expired_urls
                .iter()
                .all(|url| store.stat(url).unwrap().is_none())
        );
    }
}

#[test]
fn clean_source_deletes_the_directories_of_removed_files_after_the_retention() {
    let (store, table) = create_store_with_table(100);
    let clock = Arc::new(ManualClock::new(clock::now_micros()));
    let mut table = DeltaTable::open_with_clock(table.root(), clock.clone()).unwrap();
    let loader = create_memory_loader(&store, LoadMode::AutoLoader, &[("cleanSource", "DELETE")]);
    store.write_source_file("day1/a.json", "{\"id\":1}");
    loader.load_files(&mut table).unwrap();
    clock.advance_by(29 * 24 * HOUR);
    store.write_source_file("day2/b.json", "{\"id\":2}");
    loader.load_files(&mut table).unwrap();
    assert_eq!(*lock(&store.directory_deletions), []);

    clock.advance_by(2 * 24 * HOUR);
    loader.load_files(&mut table).unwrap();

    let removed_url = FileUrl::from_canonical(SOURCE_URL).join("day1/a.json");
    assert!(store.stat(&removed_url).unwrap().is_none());
    assert_eq!(
        *lock(&store.directory_deletions),
        [(SOURCE_URL.to_owned(), vec![removed_url])]
    );
}

#[test]
fn corrupt_file_with_a_new_column_is_skipped() {
    let (store, mut table) = create_store_with_table(100);
    store.write_source_file("a.json", "{\"id\":1,\"kept\":1}\n");
    store.write_source_file("b.json", "{\"id\":2,\"skipped\":1}\n{\"id\":?}\n");
    let options = [
        ("mergeSchema", "true"),
        ("mode", "FAILFAST"),
        ("ignoreCorruptFiles", "true"),
    ];

    let metrics = create_memory_loader(&store, LoadMode::CopyInto, &options)
        .load_files(&mut table)
        .unwrap();

    let [(url, error)] = &metrics.failed_files[..] else {
        panic!("{:?}", metrics.failed_files)
    };
    assert_eq!(
        (url, error.class()),
        (
            &FileUrl::from_canonical(SOURCE_URL).join("b.json"),
            ErrorClass::MalformedRecord
        )
    );
    let column_names: Vec<_> = table
        .get_metadata()
        .unwrap()
        .columns
        .iter()
        .map(|column| column.name.clone())
        .collect();
    assert_eq!(column_names, ["id", "kept"]);
    assert_eq!(count_rows(&table), 1);
}

#[test]
fn scan_keeps_the_warnings_of_planning_and_of_reading() {
    let store = Arc::new(RecordingStore::default());
    store.write_source_file("a.csv", "id;name\n1;x\n");
    store.write_source_file("b.csv.gz", "not gzip");
    let options = [("samplingRatio", "1"), ("ignoreCorruptFiles", "true")];
    let scan = Arc::new(
        FileScan::new(create_memory_loader(&store, LoadMode::ReadFiles, &options)).unwrap(),
    );
    let warnings = scan.planning_warnings();
    assert!(
        matches!(warnings, [a, b] if a.contains("samplingRatio") && b.contains("b.csv.gz")),
        "{warnings:?}"
    );

    let row_count: usize = scan
        .create_streams()
        .into_iter()
        .flatten()
        .map(|result| result.unwrap().0.num_rows())
        .sum();

    assert_eq!(row_count, 1);
    let warnings = scan.list_reader_warnings();
    assert!(
        matches!(&warnings[..], [warning] if warning.ends_with("a.csv")),
        "{warnings:?}"
    );
}

/// Runs each task group in this process, from its serialized form.
struct InProcessScheduler;

struct CompletedJob(Option<TaskGroupResults>);

impl ClusterScheduler for InProcessScheduler {
    fn get_slot_count(&self) -> Result<usize> {
        Ok(4)
    }

    fn start_job(
        &self,
        stage_descriptor: &[u8],
        task_groups: &[Vec<u8>],
    ) -> Result<Box<dyn JobHandle>> {
        let mut results = Vec::new();
        for (index, group) in task_groups.iter().enumerate() {
            results.push((
                index,
                execute_task_group(
                    stage_descriptor,
                    group,
                    |_, _, _| Arc::new(TestCompiler),
                    Arc::default(),
                )?,
            ));
        }
        Ok(Box::new(CompletedJob(Some(results))))
    }
}

impl JobHandle for CompletedJob {
    fn poll_results(&mut self) -> Result<Option<TaskGroupResults>> {
        Ok(self.0.take())
    }

    fn cancel(&mut self) {}
}

#[test]
fn remote_workers_apply_the_options_and_report_the_right_file() {
    let directory = tempfile::tempdir().unwrap();
    let root = Location::parse(
        directory.path().to_str().unwrap(),
        &StorageOptions::default(),
    )
    .unwrap();
    // The number of files, not their size, makes this more than one task group.
    let file_count = 200;
    std::fs::create_dir_all(directory.path().join("in/day=1/hour=2")).unwrap();
    for id in 0..file_count {
        let content = if id == 150 {
            "id|count\n150|many\n".into()
        } else {
            format!("id|count\n{id}|none\n")
        };
        std::fs::write(
            directory
                .path()
                .join(format!("in/day=1/hour=2/{id:03}.csv")),
            content,
        )
        .unwrap();
    }
    let mut table = create_table(
        &root.join("table"),
        create_metadata("id BIGINT, count BIGINT, day INT NOT NULL", 100),
    );
    let options = [
        ("sep", "|"),
        ("nullValue", "none"),
        ("partitionColumns", "day"),
        ("ignoreCorruptFiles", "true"),
    ];
    let mut loader = create_loader(root.join("in"), LoadMode::CopyInto, &options);
    loader.context.cluster = Some(Cluster {
        scheduler: Arc::new(InProcessScheduler),
        source_access: StorageOptions::default(),
        table_access: StorageOptions::default(),
        session_names: Default::default(),
    });

    let metrics = loader.load_files(&mut table).unwrap();

    let failed_urls: Vec<_> = metrics.failed_files.iter().map(|(url, _)| url).collect();
    assert_eq!(failed_urls, [root.join("in/day=1/hour=2/150.csv").url()]);
    assert_eq!(
        (metrics.loaded_file_count, count_rows(&table)),
        (file_count - 1, file_count - 1)
    );
    assert!(
        table.list_files().unwrap().len() > 1,
        "the tasks ran as one group"
    );
    for entry in table
        .get_ledger()
        .unwrap()
        .read_entries()
        .unwrap()
        .map(Result::unwrap)
    {
        assert_eq!(
            entry.row_count(),
            Some(u64::from(entry.file.name() != "150.csv")),
            "{}",
            entry.file.url
        );
    }
}
