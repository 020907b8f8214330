//! State shared by all request handlers, and bearer token authentication.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use silt_session::catalog::Catalog;
use silt_session::load::LoadMetrics;
use silt_session::streaming::{SchedulerListener, StreamScheduler};
use silt_session::{Error, ErrorClass, Result, Session, catch_panic};
use tokio::sync::Semaphore;

use crate::Config;
use crate::error::ApiError;
use crate::http::get_header;
use crate::metrics::Metrics;
use crate::statements::StatementRegistry;

/// The limit on Files API and status requests in progress. Further requests wait for a permit.
const MAX_CONCURRENT_SESSIONS: usize = 128;

/// State shared by all request handlers and stream workers.
pub struct AppState {
    pub config: Config,
    pub statements: StatementRegistry,
    pub streams: StreamScheduler,
    pub metrics: Metrics,
    session_permits: Arc<Semaphore>,
}

impl AppState {
    /// Creates the state. Fails if the catalog in `config.home_directory` cannot be read.
    pub fn new(config: Config) -> Result<Self> {
        // Report an unreadable catalog at startup instead of on every request.
        Catalog::new(&config.home_directory)?.compute_access_digest()?;
        Ok(Self {
            statements: StatementRegistry::new(&config)?,
            streams: StreamScheduler::new(config.home_directory.clone()),
            metrics: Metrics::new(),
            session_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_SESSIONS)),
            config,
        })
    }

    /// Returns the server's URL scheme, `http` or `https`.
    pub fn url_scheme(&self) -> &'static str {
        if self.config.tls.is_some() {
            "https"
        } else {
            "http"
        }
    }

    /// Runs `operation` on a blocking thread, in a new session with the privileges of `user`.
    pub async fn run_in_session<T: Send + 'static>(
        &self,
        user: AuthenticatedUser,
        operation: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let home_directory = self.config.home_directory.clone();
        let permit = self.session_permits.clone().acquire_owned().await;
        run_blocking(move || {
            let _permit = permit;
            operation(&mut Session::open(&home_directory, Some(&user.name))?)
        })
        .await
    }
}

impl SchedulerListener for AppState {
    fn record_load(&self, metrics: &LoadMetrics) {
        self.metrics.record_load(metrics);
    }

    fn log_error(&self, message: &str) {
        (self.config.log_error)(message);
    }
}

/// Runs `operation` on Tokio's blocking thread pool, and converts a panic to an internal error.
pub async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| catch_panic(ErrorClass::Internal, operation))
        .await
        .map_err(Error::internal)?
}

/// The owner of a request's bearer token. The extractor rejects a request without a valid token.
#[derive(Clone, PartialEq)]
pub struct AuthenticatedUser {
    pub name: String,
}

impl FromRequestParts<Arc<AppState>> for AuthenticatedUser {
    type Rejection = ApiError;

    async fn from_request_parts(
        request: &mut Parts,
        app: &Arc<AppState>,
    ) -> Result<Self, ApiError> {
        let Some(token) = get_header(request, header::AUTHORIZATION).and_then(parse_bearer_token)
        else {
            return Err(ApiError::unauthenticated());
        };
        let token = token.to_owned();
        let home_directory = app.config.home_directory.clone();
        match run_blocking(move || Catalog::new(&home_directory)?.authenticate(&token)).await? {
            Some(name) => Ok(Self { name }),
            None => Err(ApiError::unauthenticated()),
        }
    }
}

fn parse_bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        Some(token.trim())
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_bearer_scheme_case_insensitively() {
        assert_eq!(parse_bearer_token("Bearer silt_1"), Some("silt_1"));
        assert_eq!(parse_bearer_token("bEARER  silt_1 "), Some("silt_1"));
    }

    #[test]
    fn rejects_other_authorization_schemes() {
        for authorization in ["", "Bearer", "silt_1", "Basic silt_1"] {
            assert_eq!(parse_bearer_token(authorization), None, "{authorization}");
        }
    }
}
