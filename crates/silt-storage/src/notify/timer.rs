//! The fallback for systems without inotify, which requests a listing at a fixed interval.

use std::thread;
use std::time::{Duration, Instant};

use silt_types::Result;

use super::{Hints, Notifications};

const LISTING_INTERVAL: Duration = Duration::from_secs(1);

pub struct DirectoryWatcher {
    last_listing: Instant,
}

impl DirectoryWatcher {
    pub fn new(_directory: &str) -> Result<Self> {
        Ok(Self {
            last_listing: Instant::now(),
        })
    }
}

impl Notifications for DirectoryWatcher {
    fn wait(&mut self, timeout: Duration) -> Result<Hints> {
        thread::sleep(timeout.min(LISTING_INTERVAL.saturating_sub(self.last_listing.elapsed())));
        let needs_listing = self.last_listing.elapsed() >= LISTING_INTERVAL;
        if needs_listing {
            self.last_listing = Instant::now();
        }
        Ok(Hints {
            needs_listing,
            ..Hints::default()
        })
    }
}
