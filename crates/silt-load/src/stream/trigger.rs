//! The trigger loop of a continuous load.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use silt_formats::Format;
use silt_storage::{FileEventSource, FileEvents, Location, StorageOptions};
use silt_table::DeltaTable;
use silt_table::operations::{Compaction, optimize_files};
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Result};

use super::retry_schedule::RetrySchedule;
use crate::context::ResolvedLoad;
use crate::discovery::FileLister;
use crate::loader::{Loader, load_listed_files};
use crate::metrics::LoadMetrics;

/// The maximum delay before a stop request is noticed.
const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(100);
const QUEUE_POLL_TIMEOUT: Duration = Duration::from_secs(2);
/// The interval between listings without notifications.
const DEFAULT_LISTING_INTERVAL: Duration = Duration::from_secs(10);
const LOCAL_BACKFILL_INTERVAL: Duration = Duration::from_secs(60);
const REMOTE_BACKFILL_INTERVAL: Duration = Duration::from_secs(86_400);
/// A new notification rule in a cloud takes minutes to become active, so the first backfills are sooner.
const INITIAL_BACKFILL_SECONDS: [u64; 3] = [60, 120, 420];
/// From this trigger interval, each trigger lists: unacknowledged messages are redelivered and displace new ones.
const MIN_INTERVAL_FOR_LISTING: Duration = Duration::from_secs(300);
const MIN_ERROR_BACKOFF: Duration = Duration::from_secs(1);
const MAX_ERROR_BACKOFF: Duration = Duration::from_secs(60);
const COMMITS_PER_COMPACTION: u64 = 32;
const MIN_COMPACTION_FILE_COUNT: usize = 16;
const MAX_REMEMBERED_WARNINGS: usize = 100;
/// A trigger with more files does not keep their versions in memory.
const MAX_TRACKED_FILES: usize = 10_000;

/// The outcome of one trigger.
pub enum StreamEvent<'a> {
    /// The trigger loaded a file, or has a failed file or a new warning.
    Batch(&'a LoadMetrics),
    /// The trigger found nothing to do.
    Idle,
    /// The trigger failed, and is retried after the duration.
    RetryableError(&'a Error, Duration),
}

/// A load that runs until it is stopped.
pub struct ContinuousLoad<'a> {
    /// The load that each trigger runs.
    pub loader: &'a Loader,
    /// The storage options of the notification queue.
    pub access: &'a StorageOptions,
    /// The minimum time between the starts of two triggers.
    pub interval: Option<Duration>,
}

impl ContinuousLoad<'_> {
    /// Returns after a stop request, or after an error that is not retryable.
    pub fn run_until_stopped(
        &self,
        table: &mut DeltaTable,
        on_event: &mut dyn FnMut(StreamEvent),
    ) -> Result<()> {
        let options = &self.loader.spec.options;
        if options.force || options.overwrite {
            let message = "`force` and `overwrite` would reload every file in each trigger of a continuous load";
            return Err(Error::new(ErrorClass::InvalidOption, message));
        }
        let (load, mut initial_metrics) = self.loader.resolve_options()?;
        let mut stream = StreamState::new(&load, self);
        while !load.cancellation().is_stopping() {
            match stream.run_cycle(table, std::mem::take(&mut initial_metrics), on_event) {
                Ok(()) => {}
                Err(error) if error.class() == ErrorClass::Cancelled => {}
                Err(error) if stream.is_retryable(&error) => stream.back_off(&error, on_event),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

struct StreamState<'a> {
    load: &'a ResolvedLoad<'a>,
    queue_access: &'a StorageOptions,
    interval: Option<Duration>,
    notifications: Option<Box<dyn FileEventSource>>,
    unacknowledged_events: FileEvents,
    next_listing_at: Option<Instant>,
    listing_count: usize,
    retries: RetrySchedule,
    format: Option<Format>,
    reported_warnings: BTreeSet<String>,
    commits_since_compaction: u64,
    has_succeeded: bool,
    error_backoff: Duration,
}

impl<'a> StreamState<'a> {
    fn new(load: &'a ResolvedLoad<'a>, config: &ContinuousLoad<'a>) -> Self {
        Self {
            load,
            queue_access: config.access,
            interval: config.interval,
            notifications: None,
            unacknowledged_events: FileEvents::default(),
            next_listing_at: None,
            listing_count: 0,
            retries: RetrySchedule::default(),
            format: None,
            reported_warnings: BTreeSet::new(),
            commits_since_compaction: 0,
            has_succeeded: false,
            error_backoff: MIN_ERROR_BACKOFF,
        }
    }

    /// Runs one trigger, reports it, and waits until the next one is due.
    fn run_cycle(
        &mut self,
        table: &mut DeltaTable,
        mut metrics: LoadMetrics,
        on_event: &mut dyn FnMut(StreamEvent),
    ) -> Result<()> {
        let started_at = Instant::now();
        let listing_trigger = &self.load.context.progress.listing_trigger;
        let last_request_id = listing_trigger.last_requested_id();
        self.run_trigger(table, &mut metrics)?;
        self.has_succeeded = true;
        self.error_backoff = MIN_ERROR_BACKOFF;
        self.remove_repeated_warnings(&mut metrics.warnings);
        let is_idle = metrics.loaded_file_count == 0
            && metrics.failed_files.is_empty()
            && metrics.warnings.is_empty();
        on_event(if is_idle {
            StreamEvent::Idle
        } else {
            StreamEvent::Batch(&metrics)
        });
        listing_trigger.complete_requests(last_request_id);
        self.compact_if_due(table)?;
        self.sleep_until(started_at + self.interval.unwrap_or_default());
        self.wait_for_work()
    }

    fn remove_repeated_warnings(&mut self, warnings: &mut Vec<String>) {
        warnings.retain(|warning| !self.reported_warnings.contains(warning));
        self.reported_warnings.extend(warnings.iter().cloned());
        while self.reported_warnings.len() > MAX_REMEMBERED_WARNINGS {
            self.reported_warnings.pop_last();
        }
    }

    /// Before the first successful trigger, some errors indicate a wrong configuration and are not retried.
    fn is_retryable(&self, error: &Error) -> bool {
        use ErrorClass::*;
        match error.class() {
            Io | CommitUnknown => true,
            PermissionDenied | PathNotFound | InferenceFailed | CannotMergeSchemas => {
                self.has_succeeded
            }
            _ => false,
        }
    }

    fn back_off(&mut self, error: &Error, on_event: &mut dyn FnMut(StreamEvent)) {
        on_event(StreamEvent::RetryableError(error, self.error_backoff));
        self.sleep_until(Instant::now() + self.error_backoff);
        self.error_backoff = (self.error_backoff * 2).min(MAX_ERROR_BACKOFF);
    }

    fn sleep_until(&self, deadline: Instant) {
        while Instant::now() < deadline && !self.load.cancellation().is_stopping() {
            std::thread::sleep(
                STOP_CHECK_INTERVAL.min(deadline.saturating_duration_since(Instant::now())),
            );
        }
    }

    /// Waits for a notification or a request, or until a listing or a retry is due.
    fn wait_for_work(&mut self) -> Result<()> {
        let due_times = self
            .retries
            .get_next_due_time()
            .into_iter()
            .chain(self.next_listing_at);
        let deadline = due_times.min().unwrap_or_else(Instant::now);
        let poll_timeout = if self.load.spec.source.is_remote() {
            QUEUE_POLL_TIMEOUT
        } else {
            STOP_CHECK_INTERVAL
        };
        let progress = &self.load.context.progress;
        loop {
            let remaining = deadline.saturating_duration_since(Instant::now());
            match &mut self.notifications {
                Some(notifications) => self
                    .unacknowledged_events
                    .merge(notifications.wait_for_events(poll_timeout.min(remaining))?),
                None => std::thread::sleep(STOP_CHECK_INTERVAL.min(remaining)),
            }
            if !self.unacknowledged_events.is_empty()
                || Instant::now() >= deadline
                || progress.cancellation.is_stopping()
                || progress.listing_trigger.has_pending_request()
            {
                return Ok(());
            }
        }
    }

    fn run_trigger(&mut self, table: &mut DeltaTable, metrics: &mut LoadMetrics) -> Result<()> {
        let load = self.load;
        let started_at = Instant::now();
        let lister = FileLister::resolve_source(load, Some(table.root()))?;
        // The subscription precedes the listing, so that no file is created between them unnoticed.
        self.subscribe_if_enabled(&lister.root, table.root())?;
        let is_listing = self.is_listing_due(started_at);
        let mut files = if is_listing {
            lister.list_files(metrics)?
        } else {
            let urls = self
                .unacknowledged_events
                .urls
                .iter()
                .chain(self.retries.list_due_urls(started_at));
            lister.stat_files(urls.cloned().collect(), metrics)?
        };
        files.retain(|file| !self.retries.is_in_backoff(file, started_at));
        let mut attempted_files = HashMap::new();
        if files.len() <= MAX_TRACKED_FILES {
            attempted_files.extend(files.iter().map(|file| (file.url.clone(), file.clone())));
        }
        if is_listing || !files.is_empty() {
            table.update_snapshot()?;
            let previous_version = table.version().unwrap_or(0);
            load_listed_files(load, table, &lister.root, files, &mut self.format, metrics)?;
            self.commits_since_compaction += table
                .version()
                .unwrap_or(0)
                .saturating_sub(previous_version);
        }
        self.schedule_retries(&lister.root, started_at, &attempted_files, metrics);
        if is_listing {
            self.next_listing_at = Some(started_at + self.get_listing_interval());
            self.listing_count += 1;
        }
        // After a stop request some files may not be loaded, so their messages must be redelivered.
        if let Some(notifications) = &mut self.notifications
            && !load.cancellation().is_stopping()
        {
            notifications.acknowledge(std::mem::take(&mut self.unacknowledged_events))?;
        }
        Ok(())
    }

    fn subscribe_if_enabled(
        &mut self,
        source_root: &Location,
        table_root: &Location,
    ) -> Result<()> {
        let spec = self.load.spec;
        let is_enabled_by_default = !spec.source.is_remote() && self.interval.is_none();
        if self.notifications.is_none()
            && spec
                .options
                .use_notifications
                .unwrap_or(is_enabled_by_default)
        {
            let stream_id = format!("{} {}", source_root.url(), table_root.url());
            self.notifications = Some(silt_storage::subscribe(
                source_root,
                self.queue_access,
                &stream_id,
                &spec.options.notification_options,
            )?);
        }
        Ok(())
    }

    fn is_listing_due(&self, now: Instant) -> bool {
        self.unacknowledged_events.needs_listing
            || self
                .load
                .context
                .progress
                .listing_trigger
                .has_pending_request()
            || self.interval >= Some(MIN_INTERVAL_FOR_LISTING)
            || self.next_listing_at.is_none_or(|due_at| now >= due_at)
    }

    fn get_listing_interval(&self) -> Duration {
        if self.notifications.is_none() {
            return self.interval.unwrap_or(DEFAULT_LISTING_INTERVAL);
        }
        let spec = self.load.spec;
        let default_interval = if spec.source.is_remote() {
            REMOTE_BACKFILL_INTERVAL
        } else {
            LOCAL_BACKFILL_INTERVAL
        };
        let interval = spec.options.backfill_interval.unwrap_or(default_interval);
        match INITIAL_BACKFILL_SECONDS.get(self.listing_count) {
            Some(&seconds) => interval.min(Duration::from_secs(seconds)),
            None => interval,
        }
    }

    fn schedule_retries(
        &mut self,
        source_root: &Location,
        started_at: Instant,
        attempted_files: &HashMap<FileUrl, FileMeta>,
        metrics: &LoadMetrics,
    ) {
        let deferred_files = metrics.deferred_urls.iter().map(|url| (url.clone(), None));
        let failed_files = metrics.failed_files.iter().map(|(url, _)| {
            let version = attempted_files
                .get(url)
                .cloned()
                .or_else(|| source_root.store().stat(url).ok().flatten());
            (url.clone(), version)
        });
        let was_attempted = |url: &str| attempted_files.contains_key(url);
        self.retries.reschedule_retries(
            started_at,
            was_attempted,
            deferred_files.chain(failed_files),
        );
    }

    fn compact_if_due(&mut self, table: &mut DeltaTable) -> Result<()> {
        if self.commits_since_compaction < COMMITS_PER_COMPACTION
            || self.load.cancellation().is_stopping()
        {
            return Ok(());
        }
        self.commits_since_compaction = 0;
        if table
            .get_metadata()?
            .get_property("delta.autoOptimize.autoCompact")
            != Some("false")
        {
            let compaction = Compaction::SizeTiered {
                min_file_count: MIN_COMPACTION_FILE_COUNT,
            };
            table.commit_with_retry(self.load.spec.user.as_deref(), |snapshot| {
                optimize_files(snapshot, snapshot.list_files()?, compaction)
            })?;
        }
        Ok(())
    }
}
