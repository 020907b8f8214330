//! Deadlines as Unix times in microseconds.

use std::time::Duration;

use silt_load::CancellationToken;
use silt_table::now_micros;

/// The interval between checks for a stop request.
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Adds `duration` to a Unix time in microseconds, saturating at `i64::MAX`.
pub fn add_duration(time_micros: i64, duration: Duration) -> i64 {
    time_micros.saturating_add(duration.as_micros().try_into().unwrap_or(i64::MAX))
}

/// Sleeps until the Unix time `deadline_micros`. Returns `false` as soon as `stop_signal` is stopped.
pub fn sleep_until(deadline_micros: i64, stop_signal: &CancellationToken) -> bool {
    while now_micros() < deadline_micros && !stop_signal.is_stopping() {
        std::thread::sleep(SHUTDOWN_POLL_INTERVAL);
    }
    !stop_signal.is_stopping()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn add_duration_saturates() {
        assert_eq!(add_duration(1, Duration::from_millis(2)), 2001);
        assert_eq!(add_duration(1, Duration::MAX), i64::MAX);
    }

    #[test]
    fn sleep_until_reports_a_stop_request() {
        let stop_signal = CancellationToken::default();
        assert!(sleep_until(0, &stop_signal));
        stop_signal.request_stop();
        assert!(!sleep_until(i64::MAX, &stop_signal));
    }
}
