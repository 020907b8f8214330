//! The load of a streaming query. One thread runs it while others query its status.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;
use silt_session::load::{LoadMetrics, PreparedLoad, StreamEvent, process_pending_batch};
use silt_session::table::DeltaTable;
use silt_session::{
    Error, ErrorClass, Result, StatementHandle, StatementResult, catch_panic, lock,
};

use crate::error::{call_python, to_exception};

#[pyclass(frozen, module = "silt._native")]
pub struct Stream {
    prepared: Mutex<PreparedLoad>,
    progress: Arc<StatementHandle>,
    /// The URL of the target table.
    #[pyo3(get)]
    target: String,
}

impl Stream {
    pub fn new(prepared: PreparedLoad) -> Self {
        let progress = prepared.load.context.progress.clone();
        let target = prepared.table.root().url().to_string();
        Self {
            prepared: Mutex::new(prepared),
            progress,
            target,
        }
    }
}

/// The `StreamingQuery` that receives the stream's events.
#[derive(Clone)]
struct Listener {
    query: Arc<Py<PyAny>>,
    /// `true` if the query has a `foreachBatch` function.
    has_batch_handler: bool,
}

impl Listener {
    fn report_warnings(&self, warnings: Vec<String>) -> Result<()> {
        call_python(|py| {
            self.query
                .call_method1(py, "_on_notes", (warnings,))
                .map(drop)
        })
    }

    fn handle_batch(&self, table: &mut DeltaTable, metrics: &LoadMetrics) -> Result<()> {
        let start = Instant::now();
        let mut batch_id = None;
        if self.has_batch_handler {
            process_pending_batch(table, |id, version| {
                batch_id = Some(id);
                self.call_batch_handler(id, version)
            })?;
        } else if metrics.loaded_file_count > 0 {
            batch_id = metrics.version;
        }
        let Some(batch_id) = batch_id else {
            return Ok(());
        };
        let elapsed_seconds = (metrics.duration + start.elapsed()).as_secs_f64();
        let args = (
            batch_id,
            metrics.row_count,
            metrics.loaded_file_count,
            metrics.byte_count,
            elapsed_seconds,
        );
        call_python(|py| self.query.call_method1(py, "_on_progress", args).map(drop))
    }

    fn call_batch_handler(&self, batch_id: u64, version: u64) -> Result<()> {
        // A stream never retries an error of this class, whichever exception the function raised.
        call_python(|py| {
            self.query
                .call_method1(py, "_on_batch", (batch_id, version))
                .map(drop)
        })
        .map_err(|error| {
            Error::new(
                ErrorClass::UserRaised,
                format!("the batch function failed: {}", error.message()),
            )
        })
    }

    fn handle_event(&self, event: StreamEvent) -> Result<()> {
        match event {
            StreamEvent::Batch(metrics) => self.report_warnings(
                StatementResult::from_load_metrics(metrics.clone(), false)?.warnings,
            ),
            StreamEvent::RetryableError(error, delay) => self.report_warnings(vec![format!(
                "{error}; trying again in {} s",
                delay.as_secs()
            )]),
            StreamEvent::Idle => Ok(()),
        }
    }
}

fn load_available_files(prepared: &mut PreparedLoad, listener: &Listener) -> Result<()> {
    let result = prepared.execute_load()?;
    listener.report_warnings(result.warnings)?;
    result.failure.map_or(Ok(()), Err)
}

#[pymethods]
impl Stream {
    /// Returns when the stream ends. Unless `is_continuous`, it ends when the files that exist now are loaded.
    #[pyo3(name = "run")]
    fn run_stream(
        &self,
        py: Python<'_>,
        query: Py<PyAny>,
        has_batch_handler: bool,
        is_continuous: bool,
        interval_seconds: Option<f64>,
    ) -> PyResult<()> {
        let listener = Listener {
            query: Arc::new(query),
            has_batch_handler,
        };
        let result = py.detach(|| {
            let mut prepared = lock(&self.prepared);
            let batch_listener = listener.clone();
            prepared.load.context.after_batch = Some(Arc::new(move |table, metrics| {
                batch_listener.handle_batch(table, metrics)
            }));
            let result = catch_panic(ErrorClass::Internal, || {
                if !is_continuous {
                    return load_available_files(&mut prepared, &listener);
                }
                // A failure to log a warning must not stop the load.
                let interval = interval_seconds.map(Duration::from_secs_f64);
                prepared.run_stream(interval, &mut |event| drop(listener.handle_event(event)))
            });
            // The query references this stream, so keeping the listener would leak both.
            prepared.load.context.after_batch = None;
            result
        });
        result.map_err(|error| to_exception(&error))
    }

    /// Ends the stream after the current batch.
    #[pyo3(name = "stop")]
    fn request_stop(&self) {
        self.progress.cancellation.request_stop();
    }

    /// Requests a listing, and returns the request's id for `has_listed`.
    #[pyo3(name = "ask_for_listing")]
    fn request_listing(&self) -> u64 {
        self.progress.listing_trigger.request_listing()
    }

    fn has_listed(&self, request_id: u64) -> bool {
        self.progress.listing_trigger.is_completed(request_id)
    }

    #[getter]
    fn is_reading(&self) -> bool {
        self.progress.counters.files_read.load(Relaxed)
            < self.progress.counters.total_files.load(Relaxed)
    }

    /// Converts an interval such as `30 seconds` to seconds.
    #[staticmethod]
    #[pyo3(name = "seconds")]
    fn parse_interval_seconds(interval: &str) -> PyResult<f64> {
        let Some(duration) = silt_session::types::parse_duration(interval) else {
            let message = format!("`{interval}` is not a duration such as '30 seconds'");
            return Err(to_exception(&Error::new(
                ErrorClass::InvalidOption,
                message,
            )));
        };
        Ok(duration.as_secs_f64())
    }
}
