//! The entry point of a remote worker.
//!
//! A worker receives the driver's plan, so it infers nothing and never reads the table's log. It only writes data
//! files, with unique names. A task group that is lost or runs twice leaves at most unreferenced files.

use std::sync::{Arc, Mutex};

use silt_types::Result;
use silt_types::text::Zone;

use super::local::LocalExecutor;
use super::protocol::{
    SILT_VERSION, StageDescriptor, TaskGroup, create_version_mismatch_error, decode_message,
    encode_message,
};
use super::stage::{StageExecutor, StageInput};
use crate::engine::TransformCompiler;
use crate::plan::{CompiledPlan, StagePlan};
use crate::progress::StatementHandle;

/// Creates a worker's compiler from the session's names, its time zone and the value of `current_timestamp()`.
pub type CompilerFactory = fn([String; 3], Zone, i64) -> Arc<dyn TransformCompiler>;

/// Runs one task group on the calling thread, and returns the serialized result for the driver.
pub fn execute_task_group(
    stage_descriptor: &[u8],
    task_group: &[u8],
    create_compiler: CompilerFactory,
    progress: Arc<StatementHandle>,
) -> Result<Vec<u8>> {
    let descriptor: StageDescriptor<StagePlan> = decode_message(stage_descriptor)?;
    let group: TaskGroup = decode_message(task_group)?;
    if descriptor.silt_version != SILT_VERSION {
        return Err(create_version_mismatch_error());
    }
    let plan = descriptor.plan;
    let compiler = create_compiler(
        descriptor.session_names,
        plan.reader.zone,
        plan.created_at_micros,
    );
    let mut executor = LocalExecutor {
        table_root: &descriptor.table_root.open_location()?,
        bad_records: &Mutex::default(),
        max_worker_count: 1,
    };
    let result = executor.execute_stage(StageInput {
        stage_number: 0,
        plan: &CompiledPlan::compile_plan(plan, &*compiler)?,
        source_root: &descriptor.source_root.open_location()?,
        files: &group.files,
        tasks: &group.tasks,
        progress: &progress,
    })?;
    encode_message(&result)
}
