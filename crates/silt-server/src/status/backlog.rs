//! The pending and modified files in a table's source, listed with the requesting user's privileges.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use serde_json::{Value, json};
use silt_catalog::StatementCredential;
use silt_load::DiscoveryStatus;
use silt_session::{PreparedLoad, Session};
use silt_table::DeltaTable;
use silt_table::ledger::{FileLoadState, Status};
use silt_types::Result;

use super::FileList;

/// For a table without a stream definition, only this many of the most recently loaded directories are listed.
const MAX_LISTED_DIRECTORIES: usize = 20;

#[derive(Default, Serialize)]
struct SourceBacklog {
    /// A sentence that says which directories were listed.
    #[serde(rename = "basis")]
    description: String,
    /// Whether at least one directory was listed.
    is_known: bool,
    #[serde(rename = "backlog")]
    pending_files: FileList,
    #[serde(rename = "modified")]
    modified_files: FileList,
}

impl SourceBacklog {
    fn add_file(
        &mut self,
        session: &Session,
        url: &str,
        discovery_status: DiscoveryStatus,
    ) -> Result<()> {
        let (list, reason) = match discovery_status {
            DiscoveryStatus::New => (&mut self.pending_files, "new"),
            DiscoveryStatus::BeingWritten => (&mut self.pending_files, "still being written"),
            DiscoveryStatus::Modified => (&mut self.modified_files, "modified after it was loaded"),
            _ => return Ok(()),
        };
        list.add_file(|| {
            Ok(json!({"path": session.catalog.format_display_path(url)?, "reason": reason}))
        })
    }
}

/// Returns the backlog of `table`, from its stream definition if the session may refresh it.
pub fn compute_backlog(session: &Session, table_name: &str, table: &DeltaTable) -> Result<Value> {
    let backlog = match session.prepare_streaming_table_load(table_name) {
        Ok(prepared_load) => compute_stream_backlog(session, &prepared_load)?,
        Err(_) => infer_backlog_from_ledger(session, table)?,
    };
    Ok(json!(backlog))
}

fn compute_stream_backlog(
    session: &Session,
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
    let description = format!(
        "The stream's source is {}.",
        session
            .catalog
            .format_display_path(source_directory.url())?
    );
    let mut backlog = SourceBacklog {
        description,
        is_known: true,
        ..SourceBacklog::default()
    };
    for (url, discovery_status) in candidates {
        if !failed_urls.contains(url.as_str()) {
            backlog.add_file(session, &url, discovery_status)?;
        }
    }
    Ok(backlog)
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
    let mut backlog = SourceBacklog::default();
    let mut listed_count = 0;
    for (directory_url, _) in directories.iter().take(MAX_LISTED_DIRECTORIES) {
        // The description reports a missing or unauthorized directory through `listed_count`.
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
            match load_state {
                FileLoadState::New if file.size > 0 => {
                    backlog.add_file(session, &file.url, DiscoveryStatus::New)?
                }
                FileLoadState::Modified => {
                    backlog.add_file(session, &file.url, DiscoveryStatus::Modified)?
                }
                _ => {}
            }
        }
        listed_count += 1;
    }
    backlog.description = describe_listing(listed_count, directories.len());
    backlog.is_known = listed_count > 0;
    Ok(backlog)
}

fn get_lowercase_extension(file_name: &str) -> String {
    file_name
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_lowercase()
}

fn describe_listing(listed_count: usize, directory_count: usize) -> String {
    match (listed_count, directory_count) {
        (_, 0) => "The source is unknown, because the table has loaded no file.".into(),
        (0, _) => "The source does not exist, or you lack the privilege to list it.".into(),
        (_, 1) => "Based on the directory that the table has loaded from.".into(),
        _ => format!(
            "Based on {listed_count} of the {directory_count} directories that the table has loaded from."
        ),
    }
}
