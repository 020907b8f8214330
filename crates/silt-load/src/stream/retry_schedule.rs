//! The files that a continuous load checks again on a timer, with exponential backoff.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use silt_types::{FileMeta, FileUrl};

const MIN_RETRY_DELAY: Duration = Duration::from_secs(1);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);

struct ScheduledRetry {
    due_at: Instant,
    delay: Duration,
    /// The version of the file that failed. It is not read again before `due_at`.
    failed_version: Option<FileMeta>,
}

#[derive(Default)]
pub(super) struct RetrySchedule {
    retries_by_url: HashMap<FileUrl, ScheduledRetry>,
}

impl RetrySchedule {
    /// Returns the time of the earliest retry.
    pub fn get_next_due_time(&self) -> Option<Instant> {
        self.retries_by_url.values().map(|retry| retry.due_at).min()
    }

    /// Returns the URLs whose retry is scheduled at or before `now`.
    pub fn list_due_urls(&self, now: Instant) -> impl Iterator<Item = &FileUrl> {
        self.retries_by_url
            .iter()
            .filter(move |(_, retry)| retry.due_at <= now)
            .map(|(url, _)| url)
    }

    /// Returns `true` if this version of `file` has failed and its retry is not due.
    pub fn is_in_backoff(&self, file: &FileMeta, now: Instant) -> bool {
        let Some(retry) = self.retries_by_url.get(&file.url) else {
            return false;
        };
        retry.due_at > now
            && retry
                .failed_version
                .as_ref()
                .is_some_and(|failed| failed.is_same_version(file))
    }

    /// Removes the retries that were due at `started_at` or were attempted, and schedules `new_retries`.
    ///
    /// Each new retry is a URL and, if the file failed, the version that did.
    pub fn reschedule_retries(
        &mut self,
        started_at: Instant,
        was_attempted: impl Fn(&str) -> bool,
        new_retries: impl Iterator<Item = (FileUrl, Option<FileMeta>)>,
    ) {
        let ended_retries: HashMap<_, _> = self
            .retries_by_url
            .extract_if(|url, retry| retry.due_at <= started_at || was_attempted(url))
            .collect();
        for (url, failed_version) in new_retries {
            let delay = ended_retries.get(&url).map_or(MIN_RETRY_DELAY, |retry| {
                (retry.delay * 2).min(MAX_RETRY_DELAY)
            });
            self.retries_by_url.insert(
                url,
                ScheduledRetry {
                    due_at: Instant::now() + delay,
                    delay,
                    failed_version,
                },
            );
        }
    }
}
