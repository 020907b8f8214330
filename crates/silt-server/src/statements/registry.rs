//! All queued, running and finished statements, with limits on their count and on the memory of their results.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use silt_session::{Result, lock};
use tokio::sync::Semaphore;

use super::link_signer::LinkSigner;
use super::request::ExecuteRequest;
use super::statement::{Statement, StatementState};
use crate::Config;
use crate::app::{AppState, AuthenticatedUser};
use crate::error::ApiError;

const RESULT_RETENTION: Duration = Duration::from_secs(3600);
const MAX_TOTAL_RESULT_BYTES: usize = 512 << 20;
const MAX_FINISHED_STATEMENTS: usize = 10_000;

/// Queues statements and retains their results.
pub struct StatementRegistry {
    pub link_signer: LinkSigner,
    execution_permits: Semaphore,
    max_running: usize,
    max_queued: usize,
    state: Mutex<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    statements_by_id: HashMap<String, Arc<Statement>>,
    /// Oldest first.
    finished_ids: VecDeque<String>,
    /// Oldest first.
    retained_results: VecDeque<RetainedResult>,
    total_result_bytes: usize,
    is_shutting_down: bool,
}

struct RetainedResult {
    finish_time: Instant,
    byte_count: usize,
    statement: Arc<Statement>,
}

/// The current resource usage of statements.
pub struct StatementUsage {
    pub running_count: usize,
    pub queued_count: usize,
    pub result_bytes: usize,
}

impl StatementRegistry {
    /// Creates an empty registry with the limits in `config`.
    pub fn new(config: &Config) -> Result<Self> {
        Ok(Self {
            link_signer: LinkSigner::new()?,
            execution_permits: Semaphore::new(config.max_running_statements),
            max_running: config.max_running_statements,
            max_queued: config.max_queued_statements,
            state: Mutex::default(),
        })
    }

    /// Queues `request` in the registry of `app`. The statement runs even if its client disconnects.
    pub fn submit_statement(
        app: &Arc<AppState>,
        user: AuthenticatedUser,
        request: ExecuteRequest,
    ) -> Result<Arc<Statement>, ApiError> {
        let registry = &app.statements;
        let mut state = lock(&registry.state);
        if state.is_shutting_down {
            let message = "the server is shutting down";
            return Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "TEMPORARILY_UNAVAILABLE",
                message,
            ));
        }
        if state.unfinished_count() >= registry.max_running + registry.max_queued {
            let message = format!(
                "the statement queue is full (`--max-queued` is {})",
                registry.max_queued
            );
            return Err(ApiError::new(
                StatusCode::TOO_MANY_REQUESTS,
                "RESOURCE_EXHAUSTED",
                message,
            ));
        }
        let statement = Arc::new(Statement::new(user));
        state
            .statements_by_id
            .insert(statement.id.clone(), statement.clone());
        tokio::spawn(run_statement(app.clone(), statement.clone(), request));
        Ok(statement)
    }

    /// Returns the statement `statement_id` if `user` submitted it. `None` skips that check, for a signed link.
    ///
    /// Another user's statement gives the same error as an unknown id.
    pub fn find_statement(
        &self,
        statement_id: &str,
        user: Option<&AuthenticatedUser>,
    ) -> Result<Arc<Statement>, ApiError> {
        match lock(&self.state).statements_by_id.get(statement_id) {
            Some(statement) if user.is_none_or(|user| statement.user == *user) => {
                Ok(statement.clone())
            }
            _ => Err(ApiError::not_found(format!(
                "statement `{statement_id:.200}` was not found; statements do not persist across a restart"
            ))),
        }
    }

    /// Evicts the results that are older than `RESULT_RETENTION`.
    pub fn evict_expired(&self) {
        lock(&self.state).enforce_limits(Instant::now());
    }

    /// Cancels every statement, and rejects new ones.
    pub fn shut_down(&self) {
        let mut state = lock(&self.state);
        state.is_shutting_down = true;
        for statement in state.statements_by_id.values() {
            statement.cancel();
        }
    }

    /// Returns the values for the statement gauges.
    pub fn get_usage(&self) -> StatementUsage {
        let state = lock(&self.state);
        let running_count = self.max_running - self.execution_permits.available_permits();
        StatementUsage {
            running_count,
            queued_count: state.unfinished_count().saturating_sub(running_count),
            result_bytes: state.total_result_bytes,
        }
    }
}

async fn run_statement(app: Arc<AppState>, statement: Arc<Statement>, request: ExecuteRequest) {
    let registry = &app.statements;
    let final_state = statement
        .clone()
        .execute_with_permit(app.clone(), request, &registry.execution_permits)
        .await;
    app.metrics.record_statement(final_state.name());
    let result_bytes = final_state.result().map_or(0, |result| result.byte_count());
    lock(&registry.state).finish_statement(statement, final_state, result_bytes);
}

impl RegistryState {
    fn unfinished_count(&self) -> usize {
        self.statements_by_id.len() - self.finished_ids.len()
    }

    fn finish_statement(
        &mut self,
        statement: Arc<Statement>,
        final_state: StatementState,
        result_bytes: usize,
    ) {
        let finish_time = Instant::now();
        statement.set_state(final_state);
        self.finished_ids.push_back(statement.id.clone());
        self.retained_results.push_back(RetainedResult {
            finish_time,
            byte_count: result_bytes,
            statement,
        });
        self.total_result_bytes += result_bytes;
        self.enforce_limits(finish_time);
    }

    fn pop_evictable_result(&mut self, now: Instant) -> Option<RetainedResult> {
        let exceeds_limit = self.total_result_bytes > MAX_TOTAL_RESULT_BYTES
            || self.retained_results.len() > MAX_FINISHED_STATEMENTS;
        self.retained_results
            .pop_front_if(|oldest| exceeds_limit || now - oldest.finish_time > RESULT_RETENTION)
    }

    fn enforce_limits(&mut self, now: Instant) {
        while let Some(retained) = self.pop_evictable_result(now) {
            self.total_result_bytes -= retained.byte_count;
            retained.statement.evict_result();
        }
        let excess_count = self
            .finished_ids
            .len()
            .saturating_sub(MAX_FINISHED_STATEMENTS);
        for statement_id in self.finished_ids.drain(..excess_count) {
            self.statements_by_id.remove(&statement_id);
        }
    }
}

#[cfg(test)]
mod tests {
    use silt_session::{Error, ErrorClass};

    use super::*;

    fn add_finished_statement(
        state: &mut RegistryState,
        error: Option<Error>,
        result_bytes: usize,
    ) -> Arc<Statement> {
        let statement = Arc::new(Statement::new(AuthenticatedUser { name: "ana".into() }));
        state
            .statements_by_id
            .insert(statement.id.clone(), statement.clone());
        state.finish_statement(
            statement.clone(),
            StatementState::Finished {
                result: None,
                error,
            },
            result_bytes,
        );
        statement
    }

    #[test]
    fn evicts_oldest_result_above_the_memory_limit() {
        let mut state = RegistryState::default();
        let oldest = add_finished_statement(&mut state, None, MAX_TOTAL_RESULT_BYTES);
        assert_eq!(oldest.state().name(), "SUCCEEDED");
        let newest = add_finished_statement(&mut state, None, 1);
        assert_eq!(oldest.state().name(), "CLOSED");
        assert_eq!(newest.state().name(), "SUCCEEDED");
        assert_eq!(state.total_result_bytes, 1);
    }

    #[test]
    fn evicts_expired_results_and_keeps_errors() {
        let mut state = RegistryState::default();
        let succeeded = add_finished_statement(&mut state, None, 10);
        let failed = add_finished_statement(
            &mut state,
            Some(Error::new(ErrorClass::Syntax, "message")),
            10,
        );
        state.enforce_limits(Instant::now() + RESULT_RETENTION / 2);
        assert_eq!(state.total_result_bytes, 20);
        state.enforce_limits(Instant::now() + RESULT_RETENTION * 2);
        assert_eq!(state.total_result_bytes, 0);
        assert_eq!(succeeded.state().name(), "CLOSED");
        assert_eq!(failed.state().name(), "FAILED");
    }

    #[test]
    fn removes_oldest_statement_above_the_count_limit() {
        let mut state = RegistryState::default();
        let oldest = add_finished_statement(&mut state, None, 0);
        for _ in 0..MAX_FINISHED_STATEMENTS {
            add_finished_statement(&mut state, None, 0);
        }
        assert!(!state.statements_by_id.contains_key(&oldest.id));
        assert_eq!(state.statements_by_id.len(), MAX_FINISHED_STATEMENTS);
        assert_eq!(state.unfinished_count(), 0);
    }
}
