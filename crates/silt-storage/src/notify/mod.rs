//! File notifications from the kernel or from a cloud's queue.
//!
//! An event may be late, duplicated or lost. Subscribe first and then list once, stat each reported URL again, and
//! acknowledge events only after their files are committed.

mod aws;
mod azure;
mod consumer;
mod gcp;
#[cfg(target_os = "linux")]
mod inotify;
mod options;
mod sqs;
#[cfg(not(target_os = "linux"))]
mod timer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use silt_types::{Error, FileUrl, Result};

use self::consumer::{EventFilter, Queue, QueueConsumer};
#[cfg(target_os = "linux")]
use self::inotify::DirectoryWatcher;
pub use self::options::NOTIFICATION_OPTIONS;
use self::options::NotificationOptions;
#[cfg(not(target_os = "linux"))]
use self::timer::DirectoryWatcher;
use crate::cloud::{Cloud, CloudUrl, is_valid_name};
use crate::{Location, StorageOptions};

/// The name prefix of every resource that silt creates.
const NAME_PREFIX: &str = "silt-";
/// Azure's queue names have the lowest limit, 63 characters.
const MAX_STREAM_ID_LENGTH: usize = 63 - NAME_PREFIX.len();

/// The files that were reported since the last wait.
#[derive(Debug, Default)]
pub struct FileEvents {
    /// Canonical URLs below the directory, sorted and distinct. One may be a directory that was moved in.
    pub urls: Vec<FileUrl>,
    /// Whether there may be new files that are not in `urls`.
    pub needs_listing: bool,
    receipts: Vec<String>,
}

impl FileEvents {
    /// Returns `true` if there is nothing to stat or to list.
    pub fn is_empty(&self) -> bool {
        self.urls.is_empty() && !self.needs_listing
    }

    /// Adds the events of `other`.
    pub fn merge(&mut self, other: Self) {
        self.urls.extend(other.urls);
        self.needs_listing |= other.needs_listing;
        self.receipts.extend(other.receipts);
        self.urls.sort();
        self.urls.dedup();
    }
}

/// A source of file events for one directory.
pub trait FileEventSource: Send {
    /// Returns as soon as there are events, or with none after `timeout`. It may be called again after an error.
    fn wait_for_events(&mut self, timeout: Duration) -> Result<FileEvents>;

    /// Deletes the messages that contained `events`. Unacknowledged messages are delivered again.
    fn acknowledge(&mut self, _events: FileEvents) -> Result<()> {
        Ok(())
    }
}

/// The cloud resources that [`subscribe`] created for one stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscription {
    /// The stream's id, or its digest if the id is not valid in a resource name.
    pub stream_id: String,
    /// The URL of the watched directory.
    pub path: String,
    /// The queue's URL or resource name.
    pub queue: String,
}

impl Subscription {
    /// Returns `None` unless the last segment of `queue` is a name that silt gives.
    fn from_queue(queue: &str, path: &str) -> Option<Self> {
        let stream_id = queue
            .rsplit('/')
            .next()?
            .strip_prefix(NAME_PREFIX)?
            .to_owned();
        Some(Self {
            stream_id,
            path: path.trim_end_matches('/').to_owned(),
            queue: queue.to_owned(),
        })
    }
}

/// Manages the resources that send a directory's events to a queue. `name` is the name of one stream's resources.
trait NotificationProvisioner {
    /// Returns the existing queue that the options select, if they select one.
    fn open_configured_queue(&self) -> Result<Option<Arc<dyn Queue>>>;

    /// Creates the missing resources. It is idempotent, so it also completes an interrupted attempt.
    fn create_resources(&self, name: &str) -> Result<Arc<dyn Queue>>;

    /// Returns the subscriptions of the directory's bucket, and possibly others.
    fn list_subscriptions(&self) -> Result<Vec<Subscription>>;

    /// Returns `false` if there was nothing to delete.
    fn delete_resources(&self, name: &str) -> Result<bool>;
}

/// Subscribes to new files below `directory`. The names in `options` are those of [`NOTIFICATION_OPTIONS`].
///
/// In a cloud, this uses the queue that `options` select, or else creates one for `stream_id`, which must be
/// unique to the source and the table.
pub fn subscribe(
    directory: &Location,
    storage_options: &StorageOptions,
    stream_id: &str,
    options: &BTreeMap<String, String>,
) -> Result<Box<dyn FileEventSource>> {
    let consumer = run_with_provisioner(
        directory,
        storage_options,
        options,
        |provisioner, url, options| {
            let thread_count = options.parse_fetch_parallelism()?;
            let queue = match provisioner.open_configured_queue()? {
                Some(queue) => queue,
                None => provisioner.create_resources(&format_resource_name(stream_id))?,
            };
            QueueConsumer::new(queue, url, thread_count)
        },
    )?;
    Ok(match consumer {
        Some(consumer) => Box::new(consumer),
        None => Box::new(DirectoryWatcher::new(directory.url())?),
    })
}

/// Returns the subscriptions that silt created for `directory` and its subdirectories.
pub fn list_subscriptions(
    directory: &Location,
    storage_options: &StorageOptions,
    options: &BTreeMap<String, String>,
) -> Result<Vec<Subscription>> {
    let mut subscriptions =
        run_with_provisioner(directory, storage_options, options, |provisioner, _, _| {
            provisioner.list_subscriptions()
        })?
        .unwrap_or_default();
    subscriptions.retain(|subscription| directory.url().contains_url(&subscription.path));
    subscriptions.sort_by(|a, b| (&a.path, &a.stream_id).cmp(&(&b.path, &b.stream_id)));
    Ok(subscriptions)
}

/// Deletes the resources of `stream_id` in the bucket of `directory`. Returns `false` if there were none.
pub fn remove_subscription(
    directory: &Location,
    storage_options: &StorageOptions,
    stream_id: &str,
    options: &BTreeMap<String, String>,
) -> Result<bool> {
    let name = format_resource_name(stream_id);
    let is_deleted =
        run_with_provisioner(directory, storage_options, options, |provisioner, _, _| {
            provisioner.delete_resources(&name)
        })?;
    Ok(is_deleted.unwrap_or(false))
}

/// Parses `message` in the format of each cloud, and returns its URLs below `directory`. For fuzzing.
#[doc(hidden)]
pub fn parse_message_urls(message: &str, directory: &str) -> Vec<FileUrl> {
    let Some(filter) = CloudUrl::parse(directory).map(EventFilter::new) else {
        return Vec::new();
    };
    let attributes = serde_json::from_str(message).unwrap_or_default();
    [
        sqs::parse_events(message),
        azure::parse_events(message),
        gcp::parse_events(&attributes),
    ]
    .into_iter()
    .flat_map(|events| filter.select_events(events).urls)
    .collect()
}

/// Validates `options` and runs `operation`. Returns `None` for a local `directory`, which has no provisioner.
fn run_with_provisioner<T>(
    directory: &Location,
    storage_options: &StorageOptions,
    options: &BTreeMap<String, String>,
    operation: impl FnOnce(&dyn NotificationProvisioner, CloudUrl, &NotificationOptions) -> Result<T>,
) -> Result<Option<T>> {
    let url = CloudUrl::parse(directory.url());
    let options = NotificationOptions::new(options, url.map(|url| url.cloud), storage_options)?;
    let Some(url) = url else {
        if directory.url().is_local() {
            return Ok(None);
        }
        return Err(Error::unsupported(format!("watching {directory}")));
    };
    let add_location = |error: Error| error.with_file(directory.url());
    let queue_options = options
        .create_queue_options(storage_options)
        .map_err(add_location)?;
    let provisioner = create_provisioner(url, &queue_options, &options).map_err(add_location)?;
    operation(&*provisioner, url, &options)
        .map(Some)
        .map_err(add_location)
}

fn create_provisioner<'a>(
    directory: CloudUrl<'a>,
    storage_options: &'a StorageOptions,
    options: &'a NotificationOptions<'a>,
) -> Result<Box<dyn NotificationProvisioner + 'a>> {
    storage_options.validate(Some(directory.cloud))?;
    Ok(match directory.cloud {
        Cloud::Aws => Box::new(aws::SnsProvisioner::new(
            directory,
            storage_options,
            options,
        )?),
        Cloud::Azure => Box::new(azure::EventGridProvisioner::new(
            directory,
            storage_options,
            options,
        )?),
        Cloud::Gcp => Box::new(gcp::PubSubProvisioner::new(
            directory,
            storage_options,
            options,
        )?),
    })
}

/// Returns a resource name that every cloud accepts. The part after the prefix maps to the same name again.
fn format_resource_name(stream_id: &str) -> String {
    let is_valid = stream_id.split('-').all(|word| is_valid_name(word, ""))
        && stream_id == stream_id.to_lowercase();
    if is_valid && stream_id.len() <= MAX_STREAM_ID_LENGTH {
        return format!("{NAME_PREFIX}{stream_id}");
    }
    let digest = ring::digest::digest(&ring::digest::SHA256, stream_id.as_bytes());
    let hex: String = digest.as_ref()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!("{NAME_PREFIX}{hex}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn resource_name_round_trips_through_stream_id() {
        assert_eq!(format_resource_name("orders-1"), "silt-orders-1");
        for stream_id in [
            "orders-1",
            "Orders",
            "a--b",
            "s3://lake/in file:///t",
            &"a".repeat(59),
        ] {
            let name = format_resource_name(stream_id);
            assert!(name.len() <= 63 && is_valid_name(&name, "-"), "{name}");
            assert_eq!(
                format_resource_name(&Subscription::from_queue(&name, "").unwrap().stream_id),
                name
            );
        }
    }
}
