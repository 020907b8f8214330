//! The worker that refreshes one streaming table. All times are Unix times in microseconds.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use silt_load::{CancellationToken, LoadMetrics, StatementHandle, StreamEvent};
use silt_table::now_micros;
use silt_types::parallel::lock;
use silt_types::{Error, ErrorClass, Result, catch_panic};

use super::timer::{add_duration, sleep_until};
use super::{Schedule, SchedulerListener, StreamScheduler, StreamingTable};
use crate::{Session, format_error};

const RETRY_DELAY: Duration = Duration::from_secs(30);

/// Why a worker starts, which determines the time of its first scheduled refresh.
#[derive(Clone, Copy)]
pub enum StartReason {
    /// The schedule continues from the table's last commit.
    ServerStarted,
    /// The schedule starts now, because the defining statement has just refreshed the table.
    TableDefined,
}

/// Refreshes `table` on its schedule, with the privileges of its owner.
pub struct StreamWorker<'a> {
    pub table: StreamingTable,
    scheduler: &'a StreamScheduler,
    listener: &'a dyn SchedulerListener,
    /// Stopped when the worker must exit.
    shutdown: CancellationToken,
    /// The progress of the current refresh or continuous load.
    current_progress: Mutex<Arc<StatementHandle>>,
}

impl<'a> StreamWorker<'a> {
    /// Creates a worker. Call `run` on a dedicated thread.
    pub fn new(
        scheduler: &'a StreamScheduler,
        listener: &'a dyn SchedulerListener,
        table: StreamingTable,
    ) -> Self {
        Self {
            table,
            scheduler,
            listener,
            shutdown: CancellationToken::default(),
            current_progress: Mutex::default(),
        }
    }

    /// Makes the worker exit after it commits the current batch.
    pub fn stop(&self) {
        self.shutdown.request_stop();
        lock(&self.current_progress).cancellation.request_stop();
    }

    /// Makes the worker abort the current batch and exit.
    pub fn cancel(&self) {
        self.shutdown.request_stop();
        lock(&self.current_progress).cancellation.cancel();
    }

    /// Restarts a continuous load after its current batch, so that its privileges are checked again.
    pub fn request_reauthorization(&self) {
        if matches!(self.table.schedule, Some(Schedule::OnUpdate { .. })) {
            lock(&self.current_progress).cancellation.request_stop();
        }
    }

    /// Refreshes the table until `stop` or `cancel` is called, or the schedule has no further fire time.
    pub fn run(&self, start_reason: StartReason) {
        match &self.table.schedule {
            Some(Schedule::Every(period)) => {
                self.run_schedule(start_reason, |time| Some(add_duration(time, *period)))
            }
            Some(Schedule::Cron(cron)) => {
                self.run_schedule(start_reason, |time| cron.find_next_fire_time(time))
            }
            Some(Schedule::OnUpdate {
                min_interval: at_most_every,
            }) => self.run_continuous_load_with_retry(*at_most_every),
            None => {}
        }
    }

    /// Replaces `current_progress`. Reading `shutdown` under the lock prevents a lost `stop` or `cancel`.
    fn reset_progress(&self) -> Arc<StatementHandle> {
        let mut current_progress = lock(&self.current_progress);
        *current_progress = Arc::default();
        if self.shutdown.is_stopping() {
            current_progress.cancellation.cancel();
        }
        current_progress.clone()
    }

    fn open_owner_session(&self, progress: Arc<StatementHandle>) -> Result<Session> {
        let mut session = Session::open(&self.scheduler.home_directory, None)?;
        session.principal = session.catalog.resolve_principal(&self.table.owner, true)?;
        session.progress = progress;
        Ok(session)
    }

    fn read_last_commit_time(&self) -> Option<i64> {
        let session = self.open_owner_session(self.reset_progress()).ok()?;
        let prepared_load = session
            .prepare_streaming_table_load(&self.table.name)
            .ok()?;
        let commits = prepared_load.table.read_history(Some(1)).ok()?;
        Some(commits.first()?.timestamp * 1000)
    }

    /// One refresh covers all fire times that were missed during server downtime or a long refresh.
    fn run_schedule(
        &self,
        start_reason: StartReason,
        get_next_fire_time: impl Fn(i64) -> Option<i64>,
    ) {
        let last_refresh_time = match start_reason {
            StartReason::ServerStarted => self.read_last_commit_time().unwrap_or(0),
            StartReason::TableDefined => now_micros(),
        };
        let mut next_refresh_time = get_next_fire_time(last_refresh_time);
        while let Some(refresh_time) = next_refresh_time
            && sleep_until(refresh_time, &self.shutdown)
        {
            let _permit = futures::executor::block_on(self.scheduler.refresh_permits.acquire());
            let start_time = now_micros();
            let result = self.refresh_table();
            self.record_status(result.as_ref().err());
            next_refresh_time = get_next_fire_time(start_time);
            let is_retryable = result.is_err_and(|error| {
                matches!(error.class(), ErrorClass::Io | ErrorClass::CommitUnknown)
            });
            if is_retryable {
                let retry_time = add_duration(now_micros(), RETRY_DELAY);
                next_refresh_time =
                    Some(next_refresh_time.map_or(retry_time, |time| time.min(retry_time)));
            }
        }
    }

    fn format_audit_statement(&self) -> String {
        format!("REFRESH STREAMING TABLE {}", self.table.name)
    }

    fn refresh_table(&self) -> Result<()> {
        self.open_owner_session(self.reset_progress())?
            .execute_with_audit(&self.format_audit_statement(), |session| {
                let result = session
                    .prepare_streaming_table_load(&self.table.name)?
                    .execute_load()?;
                if let Some(report) = &result.load_metrics {
                    self.listener.record_load(report);
                }
                result.failure.map_or(Ok(()), Err)
            })
    }

    fn run_continuous_load_with_retry(&self, min_interval: Option<Duration>) {
        let mut last_trigger_time = 0;
        while sleep_until(
            add_duration(last_trigger_time, min_interval.unwrap_or_default()),
            &self.shutdown,
        ) {
            let progress = self.reset_progress();
            let result = catch_panic(ErrorClass::Internal, || {
                self.run_continuous_load(&progress, min_interval, &mut last_trigger_time)
            });
            if let Err(error) = result {
                self.record_status(Some(&error));
                // A catalog change, such as granting the missing privilege, stops `progress` and ends the delay.
                sleep_until(
                    add_duration(now_micros(), RETRY_DELAY),
                    &progress.cancellation,
                );
            }
        }
    }

    fn run_continuous_load(
        &self,
        progress: &Arc<StatementHandle>,
        min_interval: Option<Duration>,
        last_trigger_time: &mut i64,
    ) -> Result<()> {
        let mut session = self.open_owner_session(progress.clone())?;
        let mut prepared_load = session
            .execute_with_audit(&self.format_audit_statement(), |session| {
                session.prepare_streaming_table_load(&self.table.name)
            })?;
        // A batch is audited after it commits, so stopping `progress` must not cancel the audit.
        session.progress = Arc::default();
        let mut permission_error = None;
        prepared_load.run_stream(min_interval, &mut |event| {
            *last_trigger_time = now_micros();
            match event {
                StreamEvent::Batch(report) => self.record_batch(&mut session, report),
                StreamEvent::Idle => self.record_status(None),
                // The credential may have expired. Restarting the load fetches a new one.
                StreamEvent::RetryableError(error, _)
                    if error.class() == ErrorClass::PermissionDenied =>
                {
                    permission_error = Some(error.clone());
                    progress.cancellation.request_stop();
                }
                StreamEvent::RetryableError(error, _) => self.record_status(Some(error)),
            }
        })?;
        if let Some(error) = permission_error {
            self.record_status(Some(&error));
            sleep_until(add_duration(now_micros(), RETRY_DELAY), &self.shutdown);
        }
        Ok(())
    }

    fn record_batch(&self, session: &mut Session, report: &LoadMetrics) {
        self.listener.record_load(report);
        let batch_result = match report.failed_files.first() {
            Some((_, error)) => Err(error.clone()),
            None => Ok(()),
        };
        let audited_result =
            session.execute_with_audit(&self.format_audit_statement(), |_| batch_result);
        self.record_status(audited_result.as_ref().err());
    }

    /// Stores `error` as the table's status, and logs it if it differs from the previous one.
    fn record_status(&self, error: Option<&Error>) {
        let table_name = &self.table.name;
        let message = error.map(format_error);
        if !self.shutdown.is_stopping()
            && let Some(last_error) = lock(&self.scheduler.last_errors).get_mut(table_name)
            && *last_error != message
        {
            if let Some(message) = &message {
                self.listener
                    .log_error(&format!("cannot refresh {table_name}: {message}"));
            }
            *last_error = message;
        }
    }
}
