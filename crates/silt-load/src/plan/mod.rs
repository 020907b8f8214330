//! Infers schemas, splits files into tasks and creates the plan that a stage executes.

mod hints;
mod infer;
mod planner;
mod stage_plan;
mod task;

pub(crate) use infer::{InferredSchema, RetainedDownloads, SchemaInferrer};
pub(crate) use planner::LoadPlanner;
pub(crate) use stage_plan::{CompiledPlan, ReaderConfig, StagePlan, TransformPlan};
pub(crate) use task::{MIN_WORKER_COST, Task, create_tasks, create_whole_file_tasks};
