//! The services that a load uses.

use std::sync::Arc;

use silt_table::DeltaTable;
use silt_types::Result;

use crate::cluster::Cluster;
use crate::engine::TransformCompiler;
use crate::metrics::LoadMetrics;
use crate::policy::LoadPolicy;
use crate::progress::{CancellationToken, StatementHandle};
use crate::spec::LoadSpec;

/// Called after each micro-batch, and with empty metrics before the first micro-batch of each trigger.
pub type BatchCallback = Arc<dyn Fn(&mut DeltaTable, &LoadMetrics) -> Result<()> + Send + Sync>;

/// The environment in which a load runs. It does not affect which rows are loaded.
#[derive(Clone)]
pub struct LoadContext {
    /// Compiles the load's query and the table's constraints.
    pub compiler: Arc<dyn TransformCompiler>,
    /// Reports progress and receives stop requests.
    pub progress: Arc<StatementHandle>,
    /// The cluster that runs the tasks. With `None` they run in this process.
    pub cluster: Option<Cluster>,
    /// Called between micro-batches.
    pub after_batch: Option<BatchCallback>,
    /// The size of a file split. With `None` it depends on the input size and the thread count.
    pub split_bytes: Option<u64>,
}

impl LoadContext {
    /// Creates the context of a local load.
    pub fn new(compiler: Arc<dyn TransformCompiler>, progress: Arc<StatementHandle>) -> Self {
        Self {
            compiler,
            progress,
            cluster: None,
            after_batch: None,
            split_bytes: None,
        }
    }
}

/// A specification, the policy that follows from it, and the context: the constant inputs of one run.
pub(crate) struct ResolvedLoad<'a> {
    pub spec: &'a LoadSpec,
    pub context: &'a LoadContext,
    pub policy: LoadPolicy,
}

impl<'a> ResolvedLoad<'a> {
    /// Validates the options without I/O. The returned metrics hold the warnings about them.
    pub fn resolve_options(
        spec: &'a LoadSpec,
        context: &'a LoadContext,
    ) -> Result<(Self, LoadMetrics)> {
        let metrics = LoadMetrics {
            warnings: spec.validate_options()?,
            ..LoadMetrics::default()
        };
        Ok((
            Self {
                spec,
                context,
                policy: LoadPolicy::from_spec(spec),
            },
            metrics,
        ))
    }

    pub fn cancellation(&self) -> &'a CancellationToken {
        &self.context.progress.cancellation
    }
}
