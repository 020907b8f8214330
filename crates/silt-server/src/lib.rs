//! `silt serve`: Databricks' Statement Execution and Files APIs and a status page. It also runs the
//! streaming table scheduler.
//!
//! The server makes no authorization decision itself. Each request opens a session as its token's
//! user on a blocking thread. Async tasks only perform network I/O.

#![forbid(unsafe_code)]

mod app;
mod error;
mod files;
mod http;
mod listener;
mod metrics;
mod statements;
mod status;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use silt_session::{CancellationToken, Error, ErrorClass, Result, THREAD_STACK_BYTES};

use app::AppState;
use error::ApiError;
use listener::Listener;

/// The interval between checks for a shutdown request.
const SHUTDOWN_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long shutdown waits for connections, and then for statements. Aborting either is safe.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

/// The server's configuration.
pub struct Config {
    /// The directory that contains the catalog.
    pub home_directory: PathBuf,
    /// The address to listen on.
    pub host: String,
    /// The port to listen on. With 0, the operating system assigns one.
    pub port: u16,
    /// `None` serves plain HTTP.
    pub tls: Option<TlsConfig>,
    /// The maximum number of statements that run concurrently.
    pub max_running_statements: usize,
    /// The maximum number of statements that wait to run.
    pub max_queued_statements: usize,
    /// Logs an error that belongs to no request, such as a failed stream refresh.
    pub log_error: fn(&str),
}

/// The files for HTTPS, both in PEM format.
pub struct TlsConfig {
    /// The certificate chain.
    pub certificate_path: PathBuf,
    /// The unencrypted private key.
    pub key_path: PathBuf,
}

/// A server that is bound to its address.
pub struct Server {
    app: Arc<AppState>,
    listener: Listener,
}

impl Server {
    /// Binds the address in `config` and opens the catalog.
    pub fn bind(config: Config) -> Result<Self> {
        Ok(Self {
            listener: Listener::bind(&config)?,
            app: Arc::new(AppState::new(config)?),
        })
    }

    /// Returns the bound address, including a port that the operating system assigned.
    pub fn local_address(&self) -> SocketAddr {
        self.listener.local_address
    }

    /// Returns the base URL, such as `http://127.0.0.1:8080`.
    pub fn url(&self) -> String {
        format!("{}://{}", self.app.url_scheme(), self.local_address())
    }

    /// Serves requests until `shutdown` is stopped. Then cancels all statements, and waits for each
    /// stream to commit its current batch.
    pub fn run(self, shutdown: &CancellationToken) -> Result<()> {
        let Self { app, listener } = self;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_stack_size(THREAD_STACK_BYTES)
            .enable_all()
            .build()
            .map_err(|cause| Error::new(ErrorClass::Io, cause))?;
        let shutdown_signal = async {
            while !shutdown.is_stopping() {
                tokio::time::sleep(SHUTDOWN_POLL_INTERVAL).await;
                app.statements.evict_expired();
            }
            app.statements.shut_down();
        };
        let result = std::thread::scope(|scope| {
            scope.spawn(|| app.streams.run(app.as_ref(), shutdown));
            let result =
                runtime.block_on(listener.serve_connections(build_router(&app), shutdown_signal));
            shutdown.request_stop();
            result
        });
        runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
        result
    }
}

fn build_router(app: &Arc<AppState>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(metrics::get_metrics))
        .merge(statements::build_router())
        .merge(files::build_router())
        .merge(status::build_router())
        .fallback(async || ApiError::endpoint_not_found())
        .layer(axum::middleware::map_response_with_state(
            app.clone(),
            metrics::record_response,
        ))
        .with_state(app.clone())
}
