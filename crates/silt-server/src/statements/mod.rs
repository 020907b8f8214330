//! The SQL Statement Execution API. A failed statement is reported in the response body, with HTTP status 200.

mod encoder;
mod link_signer;
mod registry;
mod request;
mod result;
mod statement;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, BodyDataStream};
use axum::extract::{Path, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use chrono::{SecondsFormat, Utc};
use serde_json::{Value, json};
use silt_session::{Error, ErrorClass, format_error, limits};

use crate::app::{AppState, AuthenticatedUser};
use crate::error::ApiError;
use crate::http::{build_json_response, discard_body, get_header, read_body_chunk};
use link_signer::LINK_LIFETIME;
pub use registry::{StatementRegistry, StatementUsage};
use request::{Disposition, ExecuteRequest, ResultFormat, TimeoutAction};
use result::EncodedResult;
use statement::{Statement, StatementState};

const BASE_ROUTE: &str = "/api/2.0/sql/statements";
/// The statement size limit, plus 4 MiB for JSON escapes and parameters.
const MAX_BODY_BYTES: usize = limits::MAX_STATEMENT_BYTES + (4 << 20);
/// How long a request waits for its statement to finish after `on_wait_timeout` cancels it.
const CANCELLATION_TIMEOUT: Duration = Duration::from_secs(5);

/// Returns the routes of the Statement Execution API.
pub fn build_router() -> Router<Arc<AppState>> {
    Router::new()
        .route(BASE_ROUTE, post(execute_statement))
        .route(&format!("{BASE_ROUTE}/"), post(execute_statement))
        .route(&format!("{BASE_ROUTE}/{{id}}"), get(get_statement))
        .route(
            &format!("{BASE_ROUTE}/{{id}}/cancel"),
            post(cancel_statement),
        )
        .route(
            &format!("{BASE_ROUTE}/{{id}}/result/chunks/{{index}}"),
            get(get_chunk),
        )
        .route(
            &format!("{BASE_ROUTE}/{{id}}/result/data/{{index}}"),
            get(download_chunk),
        )
}

async fn execute_statement(
    State(app): State<Arc<AppState>>,
    user: Result<AuthenticatedUser, ApiError>,
    http_request: Parts,
    body: Body,
) -> Result<Response, ApiError> {
    let mut body = body.into_data_stream();
    let (user, request) = match read_request(user, &mut body).await {
        Ok(user_and_request) => user_and_request,
        Err(error) => {
            discard_body(&mut body).await;
            return Err(error);
        }
    };
    let wait_timeout = request.parse_wait_timeout()?;
    let timeout_action = request.on_wait_timeout;
    let statement = StatementRegistry::submit_statement(&app, user, request)?;
    if !wait_timeout.is_zero() {
        let is_finished = statement.wait_until_finished(wait_timeout).await;
        if !is_finished && timeout_action == TimeoutAction::Cancel {
            statement.cancel();
            statement.wait_until_finished(CANCELLATION_TIMEOUT).await;
        }
    }
    Ok(build_statement_response(&app, &http_request, &statement))
}

/// Checks `user` first, so that an unauthenticated request's `body` is never buffered.
async fn read_request(
    user: Result<AuthenticatedUser, ApiError>,
    body: &mut BodyDataStream,
) -> Result<(AuthenticatedUser, ExecuteRequest), ApiError> {
    let user = user?;
    let mut buffer = Vec::new();
    while let Some(chunk) = read_body_chunk(body).await? {
        if buffer.len() + chunk.len() > MAX_BODY_BYTES {
            return Err(limits::create_statement_size_error().into());
        }
        buffer.extend_from_slice(&chunk);
    }
    Ok((user, ExecuteRequest::parse(&buffer)?))
}

async fn get_statement(
    State(app): State<Arc<AppState>>,
    user: AuthenticatedUser,
    Path(statement_id): Path<String>,
    http_request: Parts,
) -> Result<Response, ApiError> {
    let statement = app.statements.find_statement(&statement_id, Some(&user))?;
    Ok(build_statement_response(&app, &http_request, &statement))
}

async fn cancel_statement(
    State(app): State<Arc<AppState>>,
    user: AuthenticatedUser,
    Path(statement_id): Path<String>,
) -> Result<Response, ApiError> {
    app.statements
        .find_statement(&statement_id, Some(&user))?
        .cancel();
    Ok(build_json_response("{}"))
}

async fn get_chunk(
    State(app): State<Arc<AppState>>,
    user: AuthenticatedUser,
    Path((statement_id, chunk_index)): Path<(String, usize)>,
    http_request: Parts,
) -> Result<Response, ApiError> {
    let statement = app.statements.find_statement(&statement_id, Some(&user))?;
    let result = get_result_with_chunk(&statement, chunk_index)?;
    Ok(build_json_response(serialize_chunk(
        &app,
        &http_request,
        &statement_id,
        &result,
        chunk_index,
    )))
}

async fn download_chunk(
    State(app): State<Arc<AppState>>,
    Path((statement_id, chunk_index)): Path<(String, usize)>,
    uri: Uri,
) -> Result<Response, ApiError> {
    let link_signer = &app.statements.link_signer;
    if !uri
        .path_and_query()
        .is_some_and(|link| link_signer.is_valid_link(link.as_str(), Utc::now()))
    {
        let message = "the link has expired, or its `signature` is invalid";
        return Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "PERMISSION_DENIED",
            message,
        ));
    }
    let statement = app.statements.find_statement(&statement_id, None)?;
    let result = get_result_with_chunk(&statement, chunk_index)?;
    let content_type = match result.format {
        ResultFormat::JsonArray => "application/json",
        ResultFormat::ArrowStream => "application/vnd.apache.arrow.stream",
        ResultFormat::Csv => "text/csv; charset=utf-8",
    };
    Ok((
        [(header::CONTENT_TYPE, content_type)],
        result.chunks[chunk_index].bytes.clone(),
    )
        .into_response())
}

fn get_result_with_chunk(
    statement: &Statement,
    chunk_index: usize,
) -> Result<Arc<EncodedResult>, ApiError> {
    let state = statement.state();
    match state.result() {
        Some(result) if chunk_index < result.chunks.len() => Ok(result),
        _ => Err(ApiError::not_found(format!(
            "statement {} is in state {} and has no chunk with index {chunk_index}",
            statement.id,
            state.name()
        ))),
    }
}

fn build_statement_response(
    app: &AppState,
    http_request: &Parts,
    statement: &Statement,
) -> Response {
    let state = statement.state();
    let mut response = json!({"statement_id": statement.id, "status": {"state": state.name()}});
    if let StatementState::Finished {
        error: Some(error), ..
    } = &state
    {
        let (error_code, sql_state) = get_error_codes(error);
        response["status"]["error"] =
            json!({"error_code": error_code, "message": format_error(error)});
        response["status"]["sql_state"] = sql_state.into();
    }
    let Some(result) = state.result() else {
        return build_json_response(response);
    };
    response["manifest"] = result.build_manifest();
    response["notes"] = json!(result.warnings);
    let first_chunk = if result.chunks.is_empty() {
        "{}".into()
    } else {
        serialize_chunk(app, http_request, &statement.id, &result, 0)
    };
    build_json_response(serialize_with_raw_field(&response, "result", &first_chunk))
}

fn serialize_chunk(
    app: &AppState,
    http_request: &Parts,
    statement_id: &str,
    result: &EncodedResult,
    chunk_index: usize,
) -> String {
    let mut chunk_info = result.build_chunk_info(chunk_index);
    let next_index = chunk_index + 1;
    if next_index < result.chunks.len() {
        chunk_info["next_chunk_index"] = next_index.into();
        chunk_info["next_chunk_internal_link"] =
            format!("{BASE_ROUTE}/{statement_id}/result/chunks/{next_index}").into();
    }
    if result.disposition == Disposition::Inline {
        let rows_json = String::from_utf8_lossy(&result.chunks[chunk_index].bytes);
        return serialize_with_raw_field(&chunk_info, "data_array", &rows_json);
    }
    let expiration = Utc::now() + LINK_LIFETIME;
    let path = format!("{BASE_ROUTE}/{statement_id}/result/data/{chunk_index}");
    let signed_path = app.statements.link_signer.sign_path(&path, expiration);
    let host = get_header(http_request, header::HOST).unwrap_or_default();
    let mut link_info = chunk_info.clone();
    link_info["external_link"] = format!("{}://{host}{signed_path}", app.url_scheme()).into();
    link_info["expiration"] = expiration.to_rfc3339_opts(SecondsFormat::Secs, true).into();
    chunk_info["external_links"] = json!([link_info]);
    chunk_info.to_string()
}

/// Serializes the non-empty `object` with an additional field `name`, without parsing its value `raw_json`.
fn serialize_with_raw_field(object: &Value, name: &str, raw_json: &str) -> String {
    let object_json = object.to_string();
    format!(
        "{},\"{name}\":{raw_json}}}",
        &object_json[..object_json.len() - 1]
    )
}

/// Returns the API error code and the SQLSTATE for `error`.
fn get_error_codes(error: &Error) -> (&'static str, Option<&'static str>) {
    match error.class() {
        ErrorClass::Cancelled => ("CANCELLED", Some("HY008")),
        ErrorClass::Io | ErrorClass::CommitUnknown => ("IO_ERROR", Some("58030")),
        ErrorClass::Internal | ErrorClass::CatalogError => ("INTERNAL_ERROR", Some("XX000")),
        ErrorClass::PermissionDenied => ("BAD_REQUEST", Some("42501")),
        ErrorClass::Syntax => ("BAD_REQUEST", Some("42601")),
        ErrorClass::TableNotFound => ("BAD_REQUEST", Some("42P01")),
        ErrorClass::TableExists => ("BAD_REQUEST", Some("42P07")),
        ErrorClass::UnresolvedColumn => ("BAD_REQUEST", Some("42703")),
        ErrorClass::CastInvalidInput => ("BAD_REQUEST", Some("22018")),
        _ => ("BAD_REQUEST", None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn raw_field_is_embedded_as_json() {
        let serialized =
            serialize_with_raw_field(&json!({"a": {"b": "}"}}), "rows", r#"[["1",null]]"#);
        let expected = json!({"a": {"b": "}"}, "rows": [["1", null]]});
        assert_eq!(
            serde_json::from_str::<Value>(&serialized).unwrap(),
            expected
        );
    }
}
