//! The streaming table scheduler. Each table with a schedule has a worker thread that runs as its owner.
//!
//! All state that a restart needs is in the catalog and the tables. A scheduled refresh is
//! authorized on every run, and a continuous load whenever the catalog's access digest changes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::thread::Scope;
use std::time::Duration;

use silt_load::{CancellationToken, LoadMetrics};
use silt_table::now_micros;
use silt_types::parallel::lock;
use silt_types::{Error, Result};
use tokio::sync::Semaphore;

use super::StreamingTable;
use super::timer::{add_duration, sleep_until};
use super::worker::{StartReason, StreamWorker};
use crate::{Session, THREAD_STACK_BYTES, format_error};

const CATALOG_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The limit on concurrent scheduled refreshes, because many schedules fire at the same time.
const MAX_CONCURRENT_REFRESHES: usize = 4;

/// Receives the events of a [`StreamScheduler`], from any of its threads.
pub trait SchedulerListener: Sync {
    /// Receives the metrics of a finished refresh, or of one batch of a continuous load.
    fn record_load(&self, metrics: &LoadMetrics);
    /// Receives an error message, unless it repeats the previous one. It must not call the scheduler.
    fn log_error(&self, message: &str);
}

/// Refreshes the streaming tables of one catalog on their schedules.
pub struct StreamScheduler {
    pub(super) home_directory: PathBuf,
    /// The scheduled streaming tables, each with the error of its last refresh.
    pub(super) last_errors: Mutex<HashMap<String, Option<String>>>,
    pub(super) refresh_permits: Semaphore,
}

/// The number of scheduled streaming tables, and of those whose last refresh failed.
pub struct StreamCounts {
    /// The number of tables that have a schedule.
    pub scheduled: usize,
    /// The number of scheduled tables whose last refresh failed.
    pub failing: usize,
}

impl StreamScheduler {
    /// Creates a scheduler for the catalog in `home_directory`. Call [`Self::run`] to start it.
    pub fn new(home_directory: PathBuf) -> Self {
        Self {
            home_directory,
            last_errors: Mutex::default(),
            refresh_permits: Semaphore::new(MAX_CONCURRENT_REFRESHES),
        }
    }

    /// Refreshes tables until `shutdown` is stopped, then waits for each to commit its current batch.
    pub fn run(&self, listener: &dyn SchedulerListener, shutdown: &CancellationToken) {
        supervise_workers(self, listener, shutdown);
    }

    /// Returns the error of the last refresh of `table_name`, if it failed.
    pub fn get_last_error(&self, table_name: &str) -> Option<String> {
        lock(&self.last_errors).get(table_name).cloned().flatten()
    }

    /// Counts the scheduled and the failing tables.
    pub fn count_streams(&self) -> StreamCounts {
        let last_errors = lock(&self.last_errors);
        StreamCounts {
            scheduled: last_errors.len(),
            failing: last_errors.values().flatten().count(),
        }
    }
}

type WorkersByTable<'a> = HashMap<String, Arc<StreamWorker<'a>>>;

/// Keeps the workers consistent with the catalog until `shutdown` is stopped, then waits for them to exit.
fn supervise_workers(
    scheduler: &StreamScheduler,
    listener: &dyn SchedulerListener,
    shutdown: &CancellationToken,
) {
    std::thread::scope(|scope| {
        let admin_session = Session::open(&scheduler.home_directory, None);
        let mut workers = WorkersByTable::new();
        let mut last_digest = None;
        let mut last_error = None;
        while !shutdown.is_stopping() {
            let result = admin_session
                .as_ref()
                .map_err(Error::clone)
                .and_then(|session| {
                    let digest = Some(session.catalog.compute_access_digest()?);
                    if digest != last_digest {
                        let start_reason = if last_digest.is_none() {
                            StartReason::ServerStarted
                        } else {
                            StartReason::TableDefined
                        };
                        reconcile_workers(
                            scheduler,
                            listener,
                            scope,
                            &mut workers,
                            session.list_streaming_tables()?,
                            start_reason,
                        )?;
                        last_digest = digest;
                    }
                    Ok(())
                });
            let error = result
                .err()
                .map(|error| format!("cannot schedule streaming tables: {}", format_error(&error)));
            if let Some(message) = &error
                && error != last_error
            {
                listener.log_error(message);
            }
            last_error = error;
            sleep_until(add_duration(now_micros(), CATALOG_POLL_INTERVAL), shutdown);
        }
        for worker in workers.values() {
            worker.stop();
        }
    });
}

/// Cancels the workers of dropped or redefined tables, and starts one for each of `tables` that needs it.
fn reconcile_workers<'scope, 'a>(
    scheduler: &'a StreamScheduler,
    listener: &'a dyn SchedulerListener,
    scope: &'scope Scope<'scope, 'a>,
    workers: &mut WorkersByTable<'a>,
    tables: Vec<StreamingTable>,
    start_reason: StartReason,
) -> Result<()> {
    let tables_by_name: HashMap<_, _> = tables
        .into_iter()
        .map(|table| (table.name.clone(), table))
        .collect();
    for (name, worker) in
        workers.extract_if(|name, worker| tables_by_name.get(name) != Some(&worker.table))
    {
        worker.cancel();
        lock(&scheduler.last_errors).remove(&name);
    }
    for worker in workers.values() {
        worker.request_reauthorization();
    }
    for (name, table) in tables_by_name {
        if table.schedule.is_none() || workers.contains_key(&name) {
            continue;
        }
        let worker = Arc::new(StreamWorker::new(scheduler, listener, table));
        lock(&scheduler.last_errors).insert(name.clone(), None);
        let thread_worker = worker.clone();
        std::thread::Builder::new()
            .stack_size(THREAD_STACK_BYTES)
            .spawn_scoped(scope, move || thread_worker.run(start_reason))
            .map_err(Error::internal)?;
        workers.insert(name, worker);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::test_fixture::TestFixture;

    const TIMEOUT: Duration = Duration::from_secs(60);

    #[derive(Default)]
    struct RecordingListener {
        row_count: Mutex<u64>,
        errors: Mutex<Vec<String>>,
    }

    impl SchedulerListener for RecordingListener {
        fn record_load(&self, metrics: &LoadMetrics) {
            *lock(&self.row_count) += metrics.row_count;
        }

        fn log_error(&self, message: &str) {
            lock(&self.errors).push(message.to_owned());
        }
    }

    #[test]
    fn continuous_table_loads_a_new_file_and_reports_it() {
        let mut fixture = TestFixture::new();
        fixture.write_source_file("a.json", "{\"id\": 1}\n");
        fixture.create_streaming_table("TRIGGER ON UPDATE");
        fixture.write_source_file("b.json", "{\"id\": 2}\n{\"id\": 3}\n");
        let scheduler = StreamScheduler::new(fixture.home_directory());
        let listener = RecordingListener::default();
        let shutdown = CancellationToken::default();
        std::thread::scope(|scope| {
            scope.spawn(|| scheduler.run(&listener, &shutdown));
            let start = Instant::now();
            while *lock(&listener.row_count) == 0 && start.elapsed() < TIMEOUT {
                std::thread::sleep(Duration::from_millis(20));
            }
            shutdown.request_stop();
        });
        assert_eq!(*lock(&listener.errors), Vec::<String>::new());
        assert_eq!(*lock(&listener.row_count), 2);
        let counts = scheduler.count_streams();
        assert_eq!((counts.scheduled, counts.failing), (1, 0));
    }
}
