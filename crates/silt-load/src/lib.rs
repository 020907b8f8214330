//! Loads source files into a table. COPY INTO, Auto Loader and `read_files` differ only in their [`LoadSpec`].
//!
//! A file passes through the modules in this order, and no module imports a later one:
//!
//! 1. `discovery` lists the source and removes the files that the ledger records as loaded.
//! 2. `plan` infers the schema, splits the files into tasks and creates a serializable `StagePlan`.
//! 3. `exec` runs a stage: it decodes, transforms and writes the tasks, locally or on a cluster.
//! 4. `batch` decides from the result of a stage whether to run it again, to plan again or to commit.
//!
//! `loader`, `stream`, `validate` and `scan` are the entry points.

#![forbid(unsafe_code)]

mod bad_records;
mod batch;
mod clean_source;
mod cluster;
mod context;
mod discovery;
mod engine;
mod exec;
mod foreach_batch;
mod loader;
mod metrics;
pub mod options;
mod partition_directories;
mod plan;
mod policy;
mod progress;
mod scan;
mod spec;
mod stream;
mod validate;

pub use cluster::{Cluster, ClusterScheduler, JobHandle, TaskGroupResults};
pub use context::{BatchCallback, LoadContext};
pub use discovery::{DiscoveryStatus, split_glob};
pub use engine::{Batches, FileBatches, Transform, TransformCompiler};
pub use exec::{CompilerFactory, execute_task_group};
pub use foreach_batch::process_pending_batch;
pub use loader::Loader;
pub use metrics::LoadMetrics;
pub use options::LoadOptions;
pub use progress::{CancellationToken, ListingTrigger, ProgressCounters, StatementHandle};
pub use scan::FileScan;
pub use spec::{LoadMode, LoadSpec};
pub use stream::{ContinuousLoad, StreamEvent};
pub use validate::{ValidationError, ValidationResult};
