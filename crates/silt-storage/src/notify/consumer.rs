//! Consumes a cloud's queue on background threads.
//!
//! A long poll cannot be interrupted, so the caller waits on a channel, with its own timeout. The threads also
//! receive the next messages while a batch loads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use silt_types::{Error, FileUrl, Result, parallel};

use super::{FileEventSource, FileEvents};
use crate::cloud::CloudUrl;

/// How long a received message is hidden. If its batch takes longer, it is only delivered again.
pub const VISIBILITY_TIMEOUT_SECONDS: u32 = 300;

const CHANNEL_CAPACITY: usize = 256;
const MAX_CONCURRENT_DELETES: usize = 16;
/// The minimum interval between requests to an empty queue. Azure has no long polling.
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(250);
const ERROR_BACKOFF: Duration = Duration::from_secs(1);

/// The creation of an object, or the renaming of a directory.
pub struct FileEvent {
    pub bucket: String,
    pub key: String,
    pub is_directory: bool,
}

/// A message that was received from a queue.
pub struct Message {
    /// The handle with which the message is deleted.
    pub receipt: String,
    /// `None` if the message cannot be parsed.
    pub events: Option<Vec<FileEvent>>,
}

/// A cloud's message queue.
pub trait Queue: Send + Sync {
    /// With `is_long_poll`, the server may delay its response until there is a message.
    fn receive_messages(&self, is_long_poll: bool) -> Result<Vec<Message>>;

    /// An expired receipt is not an error: its message is delivered again.
    fn delete_messages(&self, receipts: &[String]) -> Result<()>;

    /// The maximum number of receipts in one call of [`delete_messages`](Self::delete_messages).
    fn max_delete_batch_size(&self) -> usize;

    /// Makes messages visible again, after a long poll that returned when its consumer was already dropped.
    fn release_messages(&self, _receipts: &[String]) -> Result<()> {
        Ok(())
    }
}

/// The file events of one directory, from a [`Queue`].
pub struct QueueConsumer {
    poller: Arc<QueuePoller>,
    receiver: Receiver<Result<FileEvents>>,
}

struct QueuePoller {
    queue: Arc<dyn Queue>,
    directory: String,
    filter: EventFilter,
    is_closed: AtomicBool,
}

/// Selects the events below one directory of a bucket.
pub struct EventFilter {
    root: FileUrl,
    bucket: String,
    prefix: String,
}

impl QueueConsumer {
    /// Starts `thread_count` threads that poll `queue`.
    pub fn new(queue: Arc<dyn Queue>, directory: CloudUrl, thread_count: usize) -> Result<Self> {
        let filter = EventFilter::new(directory);
        let poller = Arc::new(QueuePoller {
            queue,
            directory: directory.url.into(),
            filter,
            is_closed: false.into(),
        });
        let (sender, receiver) = sync_channel(CHANNEL_CAPACITY);
        // The first request is synchronous, so that a wrong name or credential is an error here.
        let first_events = poller.process_messages(poller.queue.receive_messages(false)?);
        if !first_events.is_empty() {
            sender.send(Ok(first_events)).map_err(Error::internal)?;
        }
        // If a spawn fails, dropping the consumer stops the earlier threads.
        let consumer = Self { poller, receiver };
        for _ in 0..thread_count {
            let poller = consumer.poller.clone();
            let sender = sender.clone();
            let builder = thread::Builder::new().name("silt-queue".into());
            builder
                .spawn(move || poller.poll_until_closed(&sender))
                .map_err(Error::internal)?;
        }
        Ok(consumer)
    }
}

impl EventFilter {
    pub fn new(directory: CloudUrl) -> Self {
        Self {
            root: FileUrl::from_canonical(directory.root),
            bucket: directory.bucket.into(),
            prefix: directory.format_key_prefix(),
        }
    }

    /// Returns the URLs of the matching `events`. `None`, for a malformed message, requires a listing.
    pub fn select_events(&self, events: Option<Vec<FileEvent>>) -> FileEvents {
        let mut selected = FileEvents {
            needs_listing: events.is_none(),
            ..FileEvents::default()
        };
        for FileEvent {
            key, is_directory, ..
        } in events
            .iter()
            .flatten()
            .filter(|event| event.bucket == self.bucket)
        {
            let is_below = key.starts_with(&self.prefix) && !key.is_empty() && !key.ends_with('/');
            selected.needs_listing |=
                *is_directory && (is_below || self.prefix.starts_with(&format!("{key}/")));
            if is_below && is_canonical_key(key) {
                selected.urls.push(self.root.join(key));
            } else if is_below {
                // Only a listing can report such a file.
                selected.needs_listing = true;
            }
        }
        selected
    }
}

fn is_canonical_key(key: &str) -> bool {
    !key.bytes().any(|byte| byte.is_ascii_control())
        && key
            .split('/')
            .all(|segment| !matches!(segment, "" | "." | ".."))
}

impl QueuePoller {
    fn poll_until_closed(&self, sender: &SyncSender<Result<FileEvents>>) {
        while !self.is_closed.load(Ordering::Relaxed) {
            let request_start = Instant::now();
            match self.queue.receive_messages(true) {
                Ok(messages) if messages.is_empty() => {
                    thread::sleep(IDLE_POLL_INTERVAL.saturating_sub(request_start.elapsed()))
                }
                Ok(messages) => self.forward_events(self.process_messages(messages), sender),
                Err(error) => {
                    let _ = sender.try_send(Err(error.with_file(&self.directory)));
                    thread::sleep(ERROR_BACKOFF);
                }
            }
        }
    }

    /// Errors are ignored, because the messages are delivered again after their visibility timeout.
    fn forward_events(&self, events: FileEvents, sender: &SyncSender<Result<FileEvents>>) {
        if events.is_empty() {
            return;
        }
        if self.is_closed.load(Ordering::Relaxed) {
            let _ = self.queue.release_messages(&events.receipts);
        } else {
            let _ = sender.send(Ok(events));
        }
    }

    /// Returns the events below the directory, and deletes the other messages, which no commit will acknowledge.
    fn process_messages(&self, messages: Vec<Message>) -> FileEvents {
        let mut all_events = FileEvents::default();
        let mut irrelevant_receipts = Vec::new();
        for Message { receipt, events } in messages {
            let mut selected = self.filter.select_events(events);
            if selected.is_empty() {
                irrelevant_receipts.push(receipt);
            } else {
                selected.receipts.push(receipt);
                all_events.merge(selected);
            }
        }
        // After an error they are delivered again, and `acknowledge` reports an error that persists.
        let _ = self.delete_in_batches(&irrelevant_receipts);
        all_events
    }

    fn delete_in_batches(&self, receipts: &[String]) -> Result<()> {
        let batches = receipts
            .chunks(self.queue.max_delete_batch_size())
            .collect();
        parallel::map(MAX_CONCURRENT_DELETES, batches, |batch| {
            self.queue.delete_messages(batch)
        })?;
        Ok(())
    }
}

impl FileEventSource for QueueConsumer {
    fn wait_for_events(&mut self, timeout: Duration) -> Result<FileEvents> {
        let first_result = self.receiver.recv_timeout(timeout).ok();
        let mut all_events = FileEvents::default();
        let mut last_error = None;
        for result in first_result
            .into_iter()
            .chain(self.receiver.try_iter().take(CHANNEL_CAPACITY))
        {
            match result {
                Ok(events) => all_events.merge(events),
                Err(error) => last_error = Some(error),
            }
        }
        // Events take priority, because an error that persists is sent again.
        match last_error {
            Some(error) if all_events.is_empty() => Err(error),
            _ => Ok(all_events),
        }
    }

    fn acknowledge(&mut self, events: FileEvents) -> Result<()> {
        self.poller
            .delete_in_batches(&events.receipts)
            .map_err(|error| error.with_file(&self.poller.directory))
    }
}

impl Drop for QueueConsumer {
    fn drop(&mut self) {
        self.poller.is_closed.store(true, Ordering::Relaxed);
    }
}
