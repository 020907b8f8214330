//! `silt._native`: the extension module of the Python package, a thin frontend to a session.

#![forbid(unsafe_code)]

mod data_frame;
mod data_type;
mod error;
mod expression;
mod files;
mod interrupt;
mod ray;
mod rows;
mod session;
mod stream;
mod table;

use std::ffi::OsString;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `silt` command, and returns its exit status. `connect` returns the executor for `--executor ray`.
#[pyfunction]
fn main(py: Python<'_>, args: Vec<OsString>, connect: Py<PyAny>) -> u8 {
    py.detach(|| {
        silt_cli::run_with_ray_connector(args, &|| {
            error::call_python(|py| connect.call0(py)).map(ray::wrap_executor)
        })
    })
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    silt_cli::suppress_panic_messages();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<data_frame::Query>()?;
    module.add_class::<files::Files>()?;
    module.add_class::<rows::Rows>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<stream::Stream>()?;
    module.add_function(wrap_pyfunction!(expression::format_expression, module)?)?;
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_function(wrap_pyfunction!(ray::execute_task_group, module)?)
}
