//! The execution and state of one submitted statement.

use std::sync::Arc;
use std::time::Duration;

use silt_session::{Error, ErrorClass, Result, Session, StatementHandle};
use tokio::sync::{Notify, Semaphore, watch};

use super::request::ExecuteRequest;
use super::result::EncodedResult;
use crate::app::{AppState, AuthenticatedUser, run_blocking};

/// The lifecycle of a statement.
#[derive(Clone)]
pub enum StatementState {
    /// It is waiting for an execution permit.
    Pending,
    Running,
    /// It succeeded if `error` is `None`. A failure can have a `result` too, such as the errors from VALIDATE.
    Finished {
        result: Option<Arc<EncodedResult>>,
        error: Option<Error>,
    },
    /// It succeeded, and its result was evicted.
    Closed,
}

impl StatementState {
    /// Returns the state's name in the API.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Pending => "PENDING",
            Self::Running => "RUNNING",
            Self::Finished { error: None, .. } => "SUCCEEDED",
            Self::Finished {
                error: Some(error), ..
            } if error.class() == ErrorClass::Cancelled => "CANCELED",
            Self::Finished { .. } => "FAILED",
            Self::Closed => "CLOSED",
        }
    }

    /// Returns the result, unless there is none yet or it was evicted.
    pub fn result(&self) -> Option<Arc<EncodedResult>> {
        if let Self::Finished { result, .. } = self {
            result.clone()
        } else {
            None
        }
    }
}

/// A submitted statement.
pub struct Statement {
    pub id: String,
    /// The submitter, who alone can access the statement.
    pub user: AuthenticatedUser,
    state: watch::Sender<StatementState>,
    progress: Arc<StatementHandle>,
    cancellation: Notify,
}

impl Statement {
    /// Creates a pending statement with a random id.
    pub fn new(user: AuthenticatedUser) -> Self {
        Self {
            id: uuid::Uuid::new_v4().to_string(),
            user,
            state: watch::Sender::new(StatementState::Pending),
            progress: Arc::default(),
            cancellation: Notify::new(),
        }
    }

    /// Returns the current state.
    pub fn state(&self) -> StatementState {
        self.state.borrow().clone()
    }

    /// Replaces the state, and wakes the requests in `wait_until_finished`.
    pub fn set_state(&self, state: StatementState) {
        self.state.send_replace(state);
    }

    /// Releases the result of a finished statement. A failed statement keeps its error.
    pub fn evict_result(&self) {
        self.state.send_modify(|state| match state {
            StatementState::Finished {
                result,
                error: Some(_),
            } => *result = None,
            _ => *state = StatementState::Closed,
        });
    }

    /// Requests cancellation. A statement that has already committed still succeeds.
    pub fn cancel(&self) {
        self.progress.cancellation.cancel();
        self.cancellation.notify_one();
    }

    /// Returns `true` if the statement finishes within `timeout`.
    pub async fn wait_until_finished(&self, timeout: Duration) -> bool {
        let mut receiver = self.state.subscribe();
        let finished = receiver
            .wait_for(|state| !matches!(state, StatementState::Pending | StatementState::Running));
        tokio::time::timeout(timeout, finished).await.is_ok()
    }

    /// Waits for one of `execution_permits`, executes `request`, and returns the final state without setting it.
    pub async fn execute_with_permit(
        self: Arc<Self>,
        app: Arc<AppState>,
        request: ExecuteRequest,
        execution_permits: &Semaphore,
    ) -> StatementState {
        let permit = tokio::select! {
            permit = execution_permits.acquire() => permit.ok(),
            () = self.cancellation.notified() => None,
        };
        let final_state = if permit.is_some() {
            self.set_state(StatementState::Running);
            run_blocking(move || self.execute_request(&app, &request)).await
        } else {
            Err(Error::new(
                ErrorClass::Cancelled,
                "the statement was cancelled while it was queued",
            ))
        };
        final_state.unwrap_or_else(|error| StatementState::Finished {
            result: None,
            error: Some(error),
        })
    }

    /// The result of a script is the result of its last statement.
    fn execute_request(&self, app: &AppState, request: &ExecuteRequest) -> Result<StatementState> {
        let mut session = Session::open(&app.config.home_directory, Some(&self.user.name))?;
        session.progress = self.progress.clone();
        session.execute_script(&request.build_use_statements(), &[], &mut |_| Ok(()))?;
        let mut last_result = None;
        let mut is_last_result_failure = false;
        let script_result = session.execute_script(
            &request.statement,
            &request.to_sql_parameters(),
            &mut |statement_result| {
                if let Some(report) = &statement_result.load_metrics {
                    app.metrics.record_load(report);
                }
                let is_failure = statement_result.failure.is_some();
                last_result = Some(Arc::new(EncodedResult::encode(
                    statement_result,
                    request,
                    &self.progress,
                )?));
                is_last_result_failure = is_failure;
                Ok(())
            },
        );
        // A failed script must not return the result of an earlier statement that succeeded.
        if is_last_result_failure != script_result.is_err() {
            last_result = None;
        }
        Ok(StatementState::Finished {
            result: last_result,
            error: script_result.err(),
        })
    }
}
