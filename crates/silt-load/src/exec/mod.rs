//! Executes a stage: one parallel run of tasks under one plan.

mod local;
mod pipeline;
mod protocol;
mod remote;
mod result;
mod stage;
mod worker;

pub(crate) use local::LocalExecutor;
pub(crate) use pipeline::{ChannelSink, FILE_BATCH_CHANNEL_CAPACITY, run_pipeline};
pub(crate) use remote::{RemoteExecutor, get_local_only_reason};
pub(crate) use result::{FileFailure, StageResult};
pub(crate) use stage::{Stage, StageExecutor, StageInput};
pub use worker::{CompilerFactory, execute_task_group};
