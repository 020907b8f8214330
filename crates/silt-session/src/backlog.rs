//! The pending and modified files in a table's source, listed with the session's privileges.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use silt_catalog::StatementCredential;
use silt_load::DiscoveryStatus;
use silt_table::DeltaTable;
use silt_table::ledger::{FileLoadState, Status};
use silt_types::Result;

use crate::Session;
use crate::execute::load::PreparedLoad;

/// For a table without a stream definition, only this many of the most recently loaded directories are listed.
const MAX_LISTED_DIRECTORIES: usize = 20;

/// The source files that a table has not loaded in their current version. Failed files are excluded.
#[derive(Debug)]
pub struct SourceBacklog {
    /// What was listed.
    pub source: BacklogSource,
    /// The pending and modified files.
    pub files: Vec<BacklogFile>,
}

/// The directories that were listed for a [`SourceBacklog`].
#[derive(Debug, PartialEq)]
pub enum BacklogSource {
    /// The source in the streaming table's definition.
    Stream {
        /// The source directory, or the parent of a source that is a single file.
        directory_url: String,
    },
    /// The directories of the files in the table's ledger.
    Inferred {
        /// The number of directories that were listed.
        listed_count: usize,
        /// The number of directories in the ledger.
        directory_count: usize,
    },
}

/// A file in a [`SourceBacklog`].
#[derive(Debug)]
pub struct BacklogFile {
    /// The file's canonical URL.
    pub url: String,
    /// `New`, `BeingWritten` or `Modified`.
    pub status: DiscoveryStatus,
}

impl Session {
    /// Returns the backlog of `table`, from the stream definition of `table_name` if the session may refresh it.
    pub fn compute_backlog(&self, table_name: &str, table: &DeltaTable) -> Result<SourceBacklog> {
        match self.prepare_streaming_table_load(table_name) {
            Ok(prepared_load) => compute_stream_backlog(&prepared_load),
            Err(_) => infer_backlog_from_ledger(self, table),
        }
    }
}

fn compute_stream_backlog(
    PreparedLoad { load, table, .. }: &PreparedLoad,
) -> Result<SourceBacklog> {
    let is_single_file = load.spec.source.stat_unless_directory()?.is_some();
    let source_directory = match load.spec.source.parent() {
        Some(parent) if is_single_file => parent,
        _ => load.spec.source.clone(),
    };
    let mut candidates = Vec::new();
    for (relative_path, _, discovery_status) in load.explain_files(table)? {
        if matches!(
            discovery_status,
            DiscoveryStatus::New | DiscoveryStatus::BeingWritten | DiscoveryStatus::Modified
        ) {
            candidates.push((
                format!("{}/{relative_path}", source_directory.url()),
                discovery_status,
            ));
        }
    }
    let candidate_urls: Vec<_> = candidates.iter().map(|(url, _)| url.as_str()).collect();
    let ledger_entries = table.get_ledger()?.get_entries(&candidate_urls)?;
    let failed_urls: HashSet<_> = ledger_entries
        .iter()
        .filter(|entry| entry.status == Status::Failed)
        .map(|entry| entry.file.url.as_str())
        .collect();
    let files = candidates
        .into_iter()
        .filter(|(url, _)| !failed_urls.contains(url.as_str()))
        .map(|(url, status)| BacklogFile { url, status })
        .collect();
    let directory_url = source_directory.url().to_string();
    Ok(SourceBacklog {
        source: BacklogSource::Stream { directory_url },
        files,
    })
}

/// COPY INTO stores no source definition, so infer one from the directories and extensions of the loaded files.
fn infer_backlog_from_ledger(session: &Session, table: &DeltaTable) -> Result<SourceBacklog> {
    let ledger = table.get_ledger()?;
    let mut last_load_times = BTreeMap::<String, i64>::new();
    let mut extensions = HashSet::new();
    for entry in ledger.read_entries()? {
        let entry = entry?;
        let directory_url = entry
            .file
            .url
            .rsplit_once('/')
            .map_or("", |(directory_url, _)| directory_url);
        let last_load_time = last_load_times.entry(directory_url.to_owned()).or_default();
        *last_load_time = entry.recorded_at.max(*last_load_time);
        extensions.insert(get_lowercase_extension(entry.file.name()));
    }
    let mut directories = Vec::from_iter(last_load_times);
    directories.sort_by_key(|(_, last_load_time)| Reverse(*last_load_time));
    let mut backlog_files = Vec::new();
    let mut listed_count = 0;
    for (directory_url, _) in directories.iter().take(MAX_LISTED_DIRECTORIES) {
        // The result reports a missing or unauthorized directory through `listed_count`.
        let Ok(entries) = session.list_directory(
            &session.catalog.format_display_path(directory_url)?,
            &StatementCredential::default(),
        ) else {
            continue;
        };
        let mut files: Vec<_> = entries.into_iter().filter_map(|entry| entry.file).collect();
        files.retain(|file| {
            !file.name().starts_with(['_', '.'])
                && extensions.contains(&get_lowercase_extension(file.name()))
        });
        for (file, load_state) in files.iter().zip(ledger.get_load_states(&files)?) {
            let status = match load_state {
                FileLoadState::New if file.size > 0 => DiscoveryStatus::New,
                FileLoadState::Modified => DiscoveryStatus::Modified,
                _ => continue,
            };
            backlog_files.push(BacklogFile {
                url: file.url.to_string(),
                status,
            });
        }
        listed_count += 1;
    }
    Ok(SourceBacklog {
        source: BacklogSource::Inferred {
            listed_count,
            directory_count: directories.len(),
        },
        files: backlog_files,
    })
}

fn get_lowercase_extension(file_name: &str) -> String {
    file_name
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_lowercase()
}

#[cfg(test)]
mod tests {
    use silt_catalog::AccessMode;

    use super::*;
    use crate::test_fixture::TestFixture;

    const RECORD: &str = "{\"id\": 1}\n";

    fn create_fixture() -> TestFixture {
        let fixture = TestFixture::new();
        fixture.write_source_file("loaded.json", RECORD);
        fixture.write_source_file("modified.json", RECORD);
        fixture
    }

    /// Changes the source of `events`, and asserts that its backlog has exactly the new and the modified file.
    fn assert_backlog_after_changes(fixture: &TestFixture) -> BacklogSource {
        fixture.write_source_file("modified.json", &RECORD.repeat(2));
        fixture.write_source_file("new.json", RECORD);
        fixture.write_source_file("_hidden.json", RECORD);
        let session = &fixture.session;
        let table = session.open_table("events", AccessMode::Read).unwrap();
        let backlog = session
            .compute_backlog("main.default.events", &table)
            .unwrap();
        let files: Vec<_> = backlog
            .files
            .iter()
            .map(|file| (file.url.rsplit('/').next().unwrap(), file.status))
            .collect();
        assert_eq!(
            files,
            [
                ("modified.json", DiscoveryStatus::Modified),
                ("new.json", DiscoveryStatus::New)
            ]
        );
        backlog.source
    }

    #[test]
    fn streaming_table_backlog_uses_the_defined_source() {
        let mut fixture = create_fixture();
        fixture.create_streaming_table("");
        let source = assert_backlog_after_changes(&fixture);
        assert!(
            matches!(&source, BacklogSource::Stream { directory_url } if directory_url.ends_with("/source")),
            "{source:?}"
        );
    }

    #[test]
    fn inferred_backlog_ignores_empty_files_and_other_extensions() {
        let mut fixture = create_fixture();
        fixture.execute_script(&format!(
            "CREATE TABLE events (id BIGINT); COPY INTO events FROM '{}' FILEFORMAT = JSON",
            fixture.source_directory().display()
        ));
        fixture.write_source_file("empty.json", "");
        fixture.write_source_file("notes.txt", RECORD);
        assert_eq!(
            assert_backlog_after_changes(&fixture),
            BacklogSource::Inferred {
                listed_count: 1,
                directory_count: 1
            }
        );
    }
}
