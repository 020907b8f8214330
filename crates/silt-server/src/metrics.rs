//! Prometheus metrics since startup. No metric or label identifies a table or user.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge;
use prometheus_client::registry::{Metric, Registry};
use silt_session::load::LoadMetrics;
use silt_session::streaming::StreamCounts;
use silt_session::{Error, Result};

use crate::app::{AppState, AuthenticatedUser};
use crate::error::ApiError;
use crate::statements::StatementUsage;

type Gauge = gauge::Gauge<u64, AtomicU64>;
/// A family of counters with one label, whose values have the type `V`.
type LabeledCounter<V> = Family<[(&'static str, V); 1], Counter>;

/// The server's metrics.
pub struct Metrics {
    registry: Registry,
    http_responses: LabeledCounter<u16>,
    finished_statements: LabeledCounter<&'static str>,
    loaded_rows: Counter,
    loaded_files: Counter,
    loaded_bytes: Counter,
    failed_files: Counter,
    running_statements: Gauge,
    queued_statements: Gauge,
    result_bytes: Gauge,
    scheduled_streams: Gauge,
    failing_streams: Gauge,
}

impl Metrics {
    /// Registers every metric. The encoder appends `_total` to a counter's name.
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("silt");
        Self {
            http_responses: register_metric(
                &mut registry,
                "http_responses",
                "HTTP responses, by status code",
            ),
            finished_statements: register_metric(
                &mut registry,
                "statements",
                "Finished statements, by final state",
            ),
            loaded_rows: register_metric(&mut registry, "loaded_rows", "Rows committed by loads"),
            loaded_files: register_metric(
                &mut registry,
                "loaded_files",
                "Source files committed by loads",
            ),
            loaded_bytes: register_metric(
                &mut registry,
                "loaded_bytes",
                "Size of the committed source files",
            ),
            failed_files: register_metric(
                &mut registry,
                "bad_files",
                "Source files skipped by a load after an error",
            ),
            running_statements: register_metric(
                &mut registry,
                "statements_running",
                "Running statements",
            ),
            queued_statements: register_metric(
                &mut registry,
                "statements_queued",
                "Queued statements",
            ),
            result_bytes: register_metric(
                &mut registry,
                "result_bytes",
                "Memory used by statement results",
            ),
            scheduled_streams: register_metric(
                &mut registry,
                "streams",
                "Streaming tables with a schedule",
            ),
            failing_streams: register_metric(
                &mut registry,
                "streams_failing",
                "Streams whose last refresh failed",
            ),
            registry,
        }
    }

    /// Adds the counts of a finished load or batch.
    pub fn record_load(&self, report: &LoadMetrics) {
        self.loaded_rows.inc_by(report.row_count);
        self.loaded_files.inc_by(report.loaded_file_count);
        self.loaded_bytes.inc_by(report.byte_count);
        self.failed_files.inc_by(report.failed_files.len() as u64);
    }

    /// Counts a statement that finished in the state `state_name`.
    pub fn record_statement(&self, state_name: &'static str) {
        self.finished_statements
            .get_or_create(&[("state", state_name)])
            .inc();
    }

    fn record_http_status(&self, status: StatusCode) {
        self.http_responses
            .get_or_create(&[("code", status.as_u16())])
            .inc();
    }

    fn update_gauges(&self, usage: StatementUsage, stream_counts: StreamCounts) {
        self.running_statements.set(usage.running_count as u64);
        self.queued_statements.set(usage.queued_count as u64);
        self.result_bytes.set(usage.result_bytes as u64);
        self.scheduled_streams.set(stream_counts.scheduled as u64);
        self.failing_streams.set(stream_counts.failing as u64);
    }

    fn encode_text(&self) -> Result<String> {
        let mut exposition = String::new();
        prometheus_text::encode(&mut exposition, &self.registry).map_err(Error::internal)?;
        Ok(exposition)
    }
}

fn register_metric<M: Metric + Clone + Default>(
    registry: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

/// Middleware that counts `response` by its status code.
pub async fn record_response(State(app): State<Arc<AppState>>, response: Response) -> Response {
    app.metrics.record_http_status(response.status());
    response
}

/// Handles `GET /metrics`, for any authenticated user.
pub async fn get_metrics(
    State(app): State<Arc<AppState>>,
    _: AuthenticatedUser,
) -> Result<Response, ApiError> {
    app.metrics
        .update_gauges(app.statements.get_usage(), app.streams.count_streams());
    Ok((
        [(header::CONTENT_TYPE, prometheus_text::CONTENT_TYPE)],
        app.metrics.encode_text()?,
    )
        .into_response())
}

#[cfg(test)]
mod tests {
    use silt_session::ErrorClass;

    use super::*;

    #[test]
    fn encodes_every_documented_metric() {
        let metrics = Metrics::new();
        let bad_files = vec![(
            silt_session::storage::FileUrl::from_local_path("/a.csv"),
            Error::new(ErrorClass::Io, "message"),
        )];
        let report = LoadMetrics {
            row_count: 10,
            loaded_file_count: 2,
            byte_count: 300,
            failed_files: bad_files,
            ..LoadMetrics::default()
        };
        metrics.record_load(&report);
        metrics.record_load(&report);
        metrics.record_statement("FAILED");
        metrics.record_http_status(StatusCode::NOT_FOUND);
        metrics.update_gauges(
            StatementUsage {
                running_count: 3,
                queued_count: 5,
                result_bytes: 7,
            },
            StreamCounts {
                scheduled: 9,
                failing: 8,
            },
        );

        let exposition = metrics.encode_text().unwrap();
        let samples: Vec<_> = exposition
            .lines()
            .filter(|line| !line.starts_with('#'))
            .collect();
        let expected_samples = [
            r#"silt_http_responses_total{code="404"} 1"#,
            r#"silt_statements_total{state="FAILED"} 1"#,
            "silt_loaded_rows_total 20",
            "silt_loaded_files_total 4",
            "silt_loaded_bytes_total 600",
            "silt_bad_files_total 2",
            "silt_statements_running 3",
            "silt_statements_queued 5",
            "silt_result_bytes 7",
            "silt_streams 9",
            "silt_streams_failing 8",
        ];
        assert_eq!(samples, expected_samples);
        assert!(exposition.contains("# TYPE silt_loaded_rows_total counter\n"));
        assert!(exposition.contains("# TYPE silt_streams gauge\n"));
    }
}
