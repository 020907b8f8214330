//! The adapter for the executor in `silt._ray`, and the entry point of its workers.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use silt_session::Result;
use silt_session::cluster::{ClusterScheduler, JobHandle, TaskGroupResults};

use crate::error::call_python;
use crate::interrupt::run_interruptibly;

struct PyExecutor(Py<PyAny>);

struct PyJobHandle(Py<PyAny>);

pub fn wrap_executor(executor: Py<PyAny>) -> Arc<dyn ClusterScheduler> {
    Arc::new(PyExecutor(executor))
}

impl ClusterScheduler for PyExecutor {
    fn get_slot_count(&self) -> Result<usize> {
        call_python(|py| self.0.bind(py).call_method0("slots")?.extract())
    }

    fn start_job(
        &self,
        stage_descriptor: &[u8],
        task_groups: &[Vec<u8>],
    ) -> Result<Box<dyn JobHandle>> {
        let handle = call_python(|py| {
            let task_groups: Vec<_> = task_groups
                .iter()
                .map(|group| PyBytes::new(py, group))
                .collect();
            self.0.call_method1(
                py,
                "start",
                (PyBytes::new(py, stage_descriptor), task_groups),
            )
        })?;
        Ok(Box::new(PyJobHandle(handle)))
    }
}

impl JobHandle for PyJobHandle {
    fn poll_results(&mut self) -> Result<Option<TaskGroupResults>> {
        call_python(|py| self.0.bind(py).call_method0("poll")?.extract())
    }

    fn cancel(&mut self) {
        // A task group that keeps running leaves only files that no commit references.
        let _ = call_python(|py| self.0.call_method0(py, "cancel").map(drop));
    }
}

/// Executes one serialized task group on a worker, and returns the serialized result.
#[pyfunction(name = "run_share")]
pub fn execute_task_group(
    py: Python<'_>,
    stage_descriptor: PyBackedBytes,
    task_group: PyBackedBytes,
) -> PyResult<Vec<u8>> {
    let stage_descriptor = stage_descriptor.to_vec();
    let task_group = task_group.to_vec();
    run_interruptibly(py, None, move |progress| {
        silt_session::cluster::execute_task_group(
            &stage_descriptor,
            &task_group,
            silt_session::cluster::create_worker_compiler,
            progress,
        )
    })
}
