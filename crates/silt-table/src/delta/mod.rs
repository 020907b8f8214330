//! The Delta log: snapshots, transactions and the commit protocol.

mod actions;
mod adapter;
mod checkpoint;
mod commit;
mod conflict;
mod history;
mod kernel;
mod listing;
mod log_files;
mod operation;
mod serialize;
mod snapshot;
mod summary;
mod table;
mod table_directory;
mod transaction;

pub use commit::CommitResult;
pub use history::CommitInfo;
pub use operation::{Metric, Operation, OperationMetrics};
pub use snapshot::Snapshot;
pub(crate) use summary::FileReference;
pub use table::DeltaTable;
pub(crate) use table_directory::{is_visible_name, list_table_directory};
pub use transaction::{ReadSet, Transaction};
