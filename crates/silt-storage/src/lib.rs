//! The local file system and cloud object stores behind one blocking interface.
//!
//! A file is identified by its canonical URL, so equivalent URLs compare equal.

#![forbid(unsafe_code)]

mod cloud;
mod file_system;
mod flat;
mod local;
mod location;
pub mod memory;
mod notify;
mod options;
mod prefetch;

pub use cloud::send_http_request;
pub use file_system::{DirectoryFilter, FileSystem, PutMode, Upload};
pub use location::Location;
pub use notify::{
    FileEventSource, FileEvents, NOTIFICATION_OPTIONS, Subscription, list_subscriptions,
    parse_message_urls, remove_subscription, subscribe,
};
pub use options::StorageOptions;
pub use prefetch::{ReadPlanner, TaskQueue, TaskReader, prefetch_sequentially};
