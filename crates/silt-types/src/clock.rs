//! The wall clock, behind a trait so that tests can control the rules that depend on elapsed time.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

/// A source of wall-clock time.
pub trait Clock: Send + Sync {
    /// Returns the microseconds since the Unix epoch.
    fn now_micros(&self) -> i64;

    /// Returns the milliseconds since the Unix epoch.
    fn now_millis(&self) -> i64 {
        self.now_micros() / 1000
    }
}

/// Returns the system time in microseconds since the Unix epoch.
pub fn now_micros() -> i64 {
    chrono::Utc::now().timestamp_micros()
}

/// Returns the time `duration` before `timestamp_micros`. It saturates, so a very long retention expires nothing.
pub fn subtract_duration(timestamp_micros: i64, duration: Duration) -> i64 {
    timestamp_micros.saturating_sub(duration.as_micros().try_into().unwrap_or(i64::MAX))
}

/// The operating system's clock.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now_micros(&self) -> i64 {
        now_micros()
    }
}

/// A clock that moves only when [`advance_by`](Self::advance_by) is called.
#[derive(Debug)]
pub struct ManualClock {
    micros: AtomicI64,
}

impl ManualClock {
    /// Creates a clock that is stopped at `micros` since the Unix epoch.
    pub fn new(micros: i64) -> Self {
        Self {
            micros: AtomicI64::new(micros),
        }
    }

    /// Moves the clock forward by `duration`.
    pub fn advance_by(&self, duration: Duration) {
        self.micros
            .fetch_add(duration.as_micros() as i64, Ordering::Relaxed);
    }
}

impl Clock for ManualClock {
    fn now_micros(&self) -> i64 {
        self.micros.load(Ordering::Relaxed)
    }
}
