//! The behavior of Azure blobs that other object stores lack: they can be visible before they are complete,
//! a copy can be asynchronous, and a hierarchical namespace has real directories.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use silt_types::parallel::{self, lock};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use super::file_system::{CloudFileSystem, create_file_meta};
use super::listing::DIRECTORY_MARKER_KEY;
use super::rest::{RestResponse, create_missing_field_error};
use crate::FileSystem;

/// An unsealed append blob or a page blob is complete after this long without a write. Azure's own logs
/// append to one blob for an hour.
const APPEND_QUIET_PERIOD: Duration = Duration::from_secs(3600);
/// The same for a file in a hierarchical namespace. No property shows whether another flush will follow, so
/// a load waits this long for every new file.
const FLUSH_QUIET_PERIOD: Duration = Duration::from_secs(5);
/// The resolution of the `Date` and `Last-Modified` headers.
const CLOCK_RESOLUTION: Duration = Duration::from_secs(1);

const COPY_TIMEOUT: Duration = Duration::from_secs(600);
const COPY_POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_PARALLEL_REQUESTS: usize = 16;

/// The properties that List Blobs and Get Blob Properties both return.
#[derive(Default)]
pub struct BlobProperties<'a> {
    pub blob_type: Cow<'a, str>,
    pub lease_state: Cow<'a, str>,
    pub copy_status: Cow<'a, str>,
    /// `file` or `directory` in a hierarchical namespace, and otherwise empty.
    pub resource_type: Cow<'a, str>,
    pub is_sealed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum WriteState {
    Complete,
    InProgress,
    /// Complete if it is still unchanged after this long.
    Unconfirmed(Duration),
}

impl BlobProperties<'_> {
    /// `age` is the time since the last modification.
    fn get_write_state(&self, age: Duration) -> WriteState {
        let is_written_in_place = matches!(&*self.blob_type, "AppendBlob" | "PageBlob");
        if self.copy_status == "pending" {
            WriteState::InProgress
        } else if self.is_sealed {
            WriteState::Complete
        } else if matches!(&*self.lease_state, "leased" | "breaking")
            || (is_written_in_place && age < APPEND_QUIET_PERIOD)
        {
            WriteState::InProgress
        } else if self.resource_type == "file" && age < FLUSH_QUIET_PERIOD {
            WriteState::Unconfirmed(FLUSH_QUIET_PERIOD - age + CLOCK_RESOLUTION)
        } else {
            WriteState::Complete
        }
    }
}

struct Observation {
    time: Instant,
    /// When to request the properties again. `None` if a write is known to be in progress.
    recheck_time: Option<Instant>,
}

/// The blobs that were incomplete in the latest response that described them.
///
/// Concurrent loads share a tracker. An entry may therefore be cleared for a later version than a load
/// listed, which is safe because reads are conditional on the listed ETag.
#[derive(Default)]
pub struct BlobTracker {
    incomplete: Mutex<HashMap<FileUrl, Observation>>,
    is_hierarchical: AtomicBool,
}

/// The times of a response that describes blobs.
pub struct ResponseTime {
    request_start: Instant,
    /// The server's clock, in microseconds since the Unix epoch.
    server_micros: i64,
}

impl ResponseTime {
    pub fn new(request_start: Instant, response: &RestResponse) -> Self {
        let server_time = parse_date_header(response, "date").unwrap_or_else(Utc::now);
        Self {
            request_start,
            server_micros: server_time.timestamp_micros(),
        }
    }
}

impl BlobTracker {
    /// Records the state of `file` that `properties` show.
    pub fn record_blob(&self, file: &FileMeta, properties: &BlobProperties, time: &ResponseTime) {
        if !properties.resource_type.is_empty() {
            self.is_hierarchical.store(true, Ordering::Relaxed);
        }
        let age = Duration::from_micros((time.server_micros - file.modified).max(0) as u64);
        let recheck_time = match properties.get_write_state(age) {
            WriteState::InProgress => None,
            WriteState::Unconfirmed(delay) => Some(Instant::now() + delay),
            WriteState::Complete => {
                self.remove_stale_entry(&file.url, time.request_start);
                return;
            }
        };
        let mut incomplete = lock(&self.incomplete);
        // Commit files are recorded too and never rechecked, so expired entries go before the map grows.
        if incomplete.len() == incomplete.capacity() {
            incomplete.retain(|_, earlier| {
                earlier
                    .recheck_time
                    .is_none_or(|recheck| recheck > time.request_start)
            });
        }
        incomplete.insert(
            file.url.clone(),
            Observation {
                time: Instant::now(),
                recheck_time,
            },
        );
    }

    /// Removes the entry of `url`, unless a concurrent request has confirmed it since `request_start`.
    fn remove_stale_entry(&self, url: &str, request_start: Instant) {
        let mut incomplete = lock(&self.incomplete);
        if incomplete
            .get(url)
            .is_some_and(|seen| seen.time < request_start)
        {
            incomplete.remove(url);
        }
    }

    /// Removes the entries below `directory` that a full listing, begun at `request_start`, did not confirm.
    pub fn remove_stale_entries(&self, directory: &FileUrl, request_start: Instant) {
        lock(&self.incomplete)
            .retain(|url, seen| seen.time >= request_start || !directory.contains_url(url));
    }

    fn list_incomplete(&self, directory: &FileUrl) -> Vec<(FileUrl, Option<Instant>)> {
        let incomplete = lock(&self.incomplete);
        let entries = incomplete
            .iter()
            .filter(|(url, _)| directory.contains_url(url));
        entries
            .map(|(url, seen)| (url.clone(), seen.recheck_time))
            .collect()
    }
}

fn parse_date_header(response: &RestResponse, name: &str) -> Option<DateTime<Utc>> {
    DateTime::parse_from_rfc2822(response.get_header(name)?)
        .ok()
        .map(|time| time.to_utc())
}

/// The response to Get Blob Properties.
struct Blob {
    file: FileMeta,
    properties: BlobProperties<'static>,
    is_directory: bool,
}

impl CloudFileSystem {
    fn get_blob(&self, url: &FileUrl) -> Result<Option<Blob>> {
        let request_start = Instant::now();
        let request = self
            .client
            .request("HEAD", &self.get_request_path(url)?)
            .accept_statuses(&[404]);
        let response = request
            .send("look up")
            .map_err(|error| error.with_file(url))?;
        if !response.is_success() {
            self.blobs.remove_stale_entry(url, request_start);
            return Ok(None);
        }
        let get_header = |name: &str| {
            Cow::<str>::Owned(response.get_header(name).unwrap_or_default().to_owned())
        };
        let size = get_header("content-length")
            .parse()
            .map_err(|_| create_missing_field_error("Content-Length").with_file(url))?;
        let modified = parse_date_header(&response, "last-modified")
            .ok_or_else(|| create_missing_field_error("Last-Modified").with_file(url))?;
        let file = create_file_meta(url.clone(), size, modified, response.get_header("etag"));
        let properties = BlobProperties {
            blob_type: get_header("x-ms-blob-type"),
            lease_state: get_header("x-ms-lease-state"),
            copy_status: get_header("x-ms-copy-status"),
            resource_type: get_header("x-ms-resource-type"),
            is_sealed: get_header("x-ms-blob-sealed") == "true",
        };
        let is_directory = properties.resource_type == "directory"
            || response
                .get_header(&format!("x-ms-meta-{DIRECTORY_MARKER_KEY}"))
                .is_some();
        if !is_directory {
            self.blobs.record_blob(
                &file,
                &properties,
                &ResponseTime::new(request_start, &response),
            );
        }
        Ok(Some(Blob {
            file,
            properties,
            is_directory,
        }))
    }

    /// Returns the metadata of the blob at `url`, or `None` if it is missing or a directory.
    pub(super) fn stat_blob(&self, url: &FileUrl) -> Result<Option<FileMeta>> {
        Ok(self
            .get_blob(url)?
            .filter(|blob| !blob.is_directory)
            .map(|blob| blob.file))
    }

    /// Returns the URLs of the incomplete blobs below `directory`, among those listed or looked up so far.
    ///
    /// Blocks for the rest of [`FLUSH_QUIET_PERIOD`] if a file in a hierarchical namespace is newer than that.
    pub(super) fn list_incomplete_blobs(&self, directory: &FileUrl) -> HashSet<FileUrl> {
        let mut unconfirmed = self.blobs.list_incomplete(directory);
        unconfirmed.retain(|(_, recheck_time)| recheck_time.is_some());
        if let Some(deadline) = unconfirmed
            .iter()
            .filter_map(|(_, recheck_time)| *recheck_time)
            .max()
        {
            thread::sleep(deadline.saturating_duration_since(Instant::now()));
            // A blob whose request fails keeps its entry, and so counts as incomplete.
            let _ = parallel::map(MAX_PARALLEL_REQUESTS, unconfirmed, |(url, _)| {
                Ok(self.get_blob(&url).is_ok())
            });
        }
        self.blobs
            .list_incomplete(directory)
            .into_iter()
            .map(|(url, _)| url)
            .collect()
    }

    /// Waits until the copy of `source` at `destination` is complete.
    ///
    /// The size is no evidence: the copy of a page blob has its full size, and only zeros, from the start.
    pub(super) fn wait_for_blob_copy(
        &self,
        source: &FileMeta,
        destination: &FileUrl,
    ) -> Result<()> {
        let deadline = Instant::now() + COPY_TIMEOUT;
        let problem = loop {
            let Some(copy) = self.get_blob(destination)? else {
                break "is missing".to_owned();
            };
            match &*copy.properties.copy_status {
                "pending" if Instant::now() < deadline => thread::sleep(COPY_POLL_INTERVAL),
                "pending" => break format!("is still pending after {} s", COPY_TIMEOUT.as_secs()),
                status @ ("failed" | "aborted") => {
                    // The empty blob that remains would block the next attempt.
                    self.delete(destination)?;
                    break format!("has the status `{status}`");
                }
                _ if copy.file.size == source.size => return Ok(()),
                _ => break format!("has {} bytes, expected {}", copy.file.size, source.size),
            }
        };
        Err(Error::new(
            ErrorClass::Io,
            format!("cannot move: the copy at {destination} {problem}"),
        )
        .with_file(&source.url))
    }

    /// Deletes the empty ancestors of `deleted_urls` below `root`, if the namespace is hierarchical.
    pub(super) fn delete_blob_directories(&self, root: &FileUrl, deleted_urls: &[FileUrl]) {
        // A OneLake directory can be a shortcut, which its owner would lose.
        if self.is_onelake || !self.blobs.is_hierarchical.load(Ordering::Relaxed) {
            return;
        }
        for directories in group_ancestors_by_depth(root, deleted_urls) {
            let _ = parallel::map(MAX_PARALLEL_REQUESTS, directories, |url| {
                Ok(self.delete_blob_directory(url).is_ok())
            });
        }
    }

    fn delete_blob_directory(&self, url: &str) -> Result<()> {
        // The same request deletes a file, and one may have taken the name.
        if self
            .get_blob(&FileUrl::from_canonical(url))?
            .is_some_and(|blob| blob.properties.resource_type == "directory")
        {
            // Azure responds with 409 if the directory is not empty.
            self.client
                .request("DELETE", &self.get_request_path(url)?)
                .accept_statuses(&[404, 409])
                .send("remove")?;
        }
        Ok(())
    }
}

/// Returns the distinct ancestors of `urls` that are strictly below `root`, deepest first.
fn group_ancestors_by_depth<'a>(root: &FileUrl, urls: &'a [FileUrl]) -> Vec<Vec<&'a str>> {
    let mut levels: BTreeMap<Reverse<usize>, HashSet<&str>> = BTreeMap::new();
    for url in urls.iter().filter(|url| root.contains_url(url)) {
        let separators = url
            .match_indices('/')
            .filter(|(offset, _)| *offset > root.len());
        for (depth, (offset, _)) in separators.enumerate() {
            levels
                .entry(Reverse(depth))
                .or_default()
                .insert(&url[..offset]);
        }
    }
    levels.into_values().map(Vec::from_iter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_state_follows_properties_and_age() {
        use WriteState::{Complete, InProgress, Unconfirmed};
        let day = 86_400;
        for (
            blob_type,
            lease_state,
            copy_status,
            resource_type,
            is_sealed,
            age_seconds,
            expected,
        ) in [
            ("BlockBlob", "available", "", "", false, 0, Complete),
            ("BlockBlob", "expired", "success", "", false, 0, Complete),
            ("BlockBlob", "leased", "", "", false, day, InProgress),
            ("AppendBlob", "available", "", "", false, 3599, InProgress),
            ("AppendBlob", "available", "", "", false, 3600, Complete),
            ("AppendBlob", "leased", "", "", true, 0, Complete),
            ("PageBlob", "available", "", "", false, 0, InProgress),
            (
                "PageBlob",
                "available",
                "pending",
                "",
                false,
                day,
                InProgress,
            ),
            (
                "BlockBlob",
                "available",
                "",
                "file",
                false,
                2,
                Unconfirmed(Duration::from_secs(4)),
            ),
            ("BlockBlob", "available", "", "file", false, 5, Complete),
        ] {
            let properties = BlobProperties {
                blob_type: blob_type.into(),
                lease_state: lease_state.into(),
                copy_status: copy_status.into(),
                resource_type: resource_type.into(),
                is_sealed,
            };
            let state = properties.get_write_state(Duration::from_secs(age_seconds));
            assert_eq!(
                state, expected,
                "{blob_type} {lease_state} {copy_status} {resource_type} {age_seconds}"
            );
        }
    }

    #[test]
    fn ancestors_exclude_root_and_other_directories() {
        let urls = ["r/in/a/b/1", "r/in/a/b/2", "r/in/3", "r/in2/c/4"].map(FileUrl::from_canonical);
        assert_eq!(
            group_ancestors_by_depth(&FileUrl::from_canonical("r/in"), &urls),
            [["r/in/a/b"], ["r/in/a"]]
        );
    }
}
