//! Finds the source files that a load must read.

mod filter;
mod format;
mod lister;
mod selection;

pub use filter::DiscoveryStatus;
pub(crate) use format::infer_format;
pub(crate) use lister::FileLister;
pub use lister::split_glob;
pub(crate) use selection::{FileSelection, LoadDecision, get_load_decisions, read_ledger};
