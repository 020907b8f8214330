//! Conversions between silt's errors and Python's exceptions.

use pyo3::prelude::*;
use silt_session::{Error, ErrorClass, Result};

/// Returns a `silt.SiltError` with the class, location and hint of `error`.
pub fn to_exception(error: &Error) -> PyErr {
    Python::attach(|py| {
        let args = (
            error.class().name(),
            error.message(),
            error.format_location(),
            error.hint(),
        );
        match py
            .import("silt.errors")
            .and_then(|module| module.call_method1("SiltError", args))
        {
            Ok(exception) => PyErr::from_value(exception),
            Err(import_error) => import_error,
        }
    })
}

/// Runs `callback` while attached to the interpreter, and converts its exception to an error.
pub fn call_python<T>(callback: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(|py| callback(py).map_err(|exception| convert_exception(py, &exception)))
}

fn convert_exception(py: Python<'_>, exception: &PyErr) -> Error {
    let get_attribute = |name: &str| {
        exception
            .value(py)
            .getattr(name)
            .ok()?
            .extract::<String>()
            .ok()
    };
    let class = get_attribute("error_class").and_then(|name| ErrorClass::from_name(&name));
    let mut error = match class.zip(get_attribute("message")) {
        Some((class, message)) => Error::new(class, message),
        None => Error::new(ErrorClass::QueryFailed, exception),
    };
    if let Some(location) = get_attribute("place") {
        error = error.with_file(&location);
    }
    if let Some(hint) = get_attribute("hint") {
        error = error.with_hint(hint);
    }
    error
}
