//! The interface to a cluster scheduler, such as Ray.

use std::sync::Arc;

use silt_storage::StorageOptions;
use silt_types::Result;

/// Schedules task groups on remote workers, and retries those whose worker fails.
pub trait ClusterScheduler: Send + Sync {
    /// Returns the number of task groups that can run concurrently.
    fn get_slot_count(&self) -> Result<usize>;

    /// Makes the workers call `execute_task_group` with `stage_descriptor` and each of `task_groups`.
    fn start_job(
        &self,
        stage_descriptor: &[u8],
        task_groups: &[Vec<u8>],
    ) -> Result<Box<dyn JobHandle>>;
}

/// Serialized results, each with the index of its task group.
pub type TaskGroupResults = Vec<(usize, Vec<u8>)>;

/// The task groups of one stage, while they run.
pub trait JobHandle {
    /// Waits briefly and returns the results that have arrived. Returns `None` after the last result.
    fn poll_results(&mut self) -> Result<Option<TaskGroupResults>>;

    /// Cancels the unfinished task groups. Results that are in transit are still returned.
    fn cancel(&mut self);
}

/// A cluster, and what its workers need to access the source and the table.
#[derive(Clone)]
pub struct Cluster {
    /// Runs the task groups.
    pub scheduler: Arc<dyn ClusterScheduler>,
    /// The storage options of the source.
    pub source_access: StorageOptions,
    /// The storage options of the table.
    pub table_access: StorageOptions,
    /// The session's user, catalog and schema, which a query can refer to.
    pub session_names: [String; 3],
}
