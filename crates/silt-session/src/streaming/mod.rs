//! Streaming tables, and the scheduler that refreshes them.

mod scheduler;
mod timer;
mod worker;

pub use scheduler::{SchedulerListener, StreamCounts, StreamScheduler};

pub use crate::cron::Cron;
pub use crate::execute::streaming_table::StreamingTable;
pub use crate::schedule::Schedule;
