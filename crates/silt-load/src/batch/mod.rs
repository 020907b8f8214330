//! Takes one set of files through planning and stages to a commit, including every retry.

mod commit;
mod driver;
mod file_states;
#[cfg(test)]
mod file_states_tests;
mod micro_batch;

pub(crate) use commit::{create_empty_overwrite_error, mark_existing_files};
pub(crate) use driver::StageDriver;
pub(crate) use file_states::FileState;
pub(crate) use micro_batch::load_micro_batch;
