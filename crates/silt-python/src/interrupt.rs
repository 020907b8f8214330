//! Runs an operation without the GIL, while the calling thread reports progress and checks for Ctrl-C.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use pyo3::prelude::*;
use silt_session::{
    Error, ErrorClass, Result, StatementHandle, THREAD_STACK_BYTES, catch_panic, lock,
};

use crate::error::to_exception;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Runs `operation` on a new thread. `on_progress` receives the completed and total counts of files and bytes.
///
/// The first interrupt cancels the operation and waits for its cleanup. The second returns without waiting.
pub fn run_interruptibly<T: Send + 'static>(
    py: Python<'_>,
    on_progress: Option<&Py<PyAny>>,
    operation: impl FnOnce(Arc<StatementHandle>) -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let progress = Arc::<StatementHandle>::default();
    let operation_progress = progress.clone();
    let (sender, receiver) = channel();
    let receiver = Mutex::new(receiver);
    thread::Builder::new()
        .stack_size(THREAD_STACK_BYTES)
        .spawn(move || {
            drop(sender.send(catch_panic(ErrorClass::Internal, || {
                operation(operation_progress)
            })))
        })?;
    let mut interrupt = None;
    let result = loop {
        match py.detach(|| lock(&receiver).recv_timeout(POLL_INTERVAL)) {
            Ok(result) => break result,
            Err(RecvTimeoutError::Disconnected) => {
                break Err(Error::internal(
                    "the statement's thread ended without a result",
                ));
            }
            Err(RecvTimeoutError::Timeout) => {}
        }
        if let Err(exception) = poll_python(py, on_progress, &progress) {
            progress.cancellation.cancel();
            if interrupt.is_some() {
                return Err(exception);
            }
            interrupt = Some(exception);
        }
    };
    match interrupt {
        Some(exception) => Err(exception),
        None => result.map_err(|error| to_exception(&error)),
    }
}

/// Runs pending signal handlers, and then calls `on_progress`.
fn poll_python(
    py: Python<'_>,
    on_progress: Option<&Py<PyAny>>,
    progress: &StatementHandle,
) -> PyResult<()> {
    py.check_signals()?;
    if let Some(on_progress) = on_progress {
        let counters = &progress.counters;
        let counters = [
            &counters.files_read,
            &counters.total_files,
            &counters.bytes_read,
            &counters.total_bytes,
        ];
        let [files, total_files, bytes, total_bytes] =
            counters.map(|counter| counter.load(Relaxed));
        on_progress.call1(py, (files, total_files, bytes, total_bytes))?;
    }
    Ok(())
}
