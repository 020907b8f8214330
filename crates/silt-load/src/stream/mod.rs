//! A continuous load, which runs after a notification, at an interval, and after a retryable error.
//!
//! A notification is only a hint. Each notified file is checked against the store and the ledger, and a periodic
//! listing finds the files whose notification was lost.

mod retry_schedule;
mod trigger;

pub use trigger::{ContinuousLoad, StreamEvent};
