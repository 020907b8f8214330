//! Access to a request's headers, query and body, and construction of JSON responses.

use std::collections::HashMap;
use std::time::Duration;

use axum::body::{BodyDataStream, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderName, Uri, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use silt_session::{Error, ErrorClass, Result};

/// The longest wait for the next chunk of a request body.
const BODY_READ_TIMEOUT: Duration = Duration::from_secs(60);
/// Exceeds 50 MiB, the size from which `databricks-sdk` sends a request without a body before it uploads.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

/// Returns the value of the header `name`, or `None` if it is missing or is not visible ASCII.
pub fn get_header(request: &Parts, name: HeaderName) -> Option<&str> {
    request.headers.get(name)?.to_str().ok()
}

/// Returns the decoded query parameters of `uri`. A repeated name keeps its last value.
pub fn parse_query(uri: &Uri) -> HashMap<String, String> {
    url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes())
        .into_owned()
        .collect()
}

/// Returns the next non-empty chunk of `body`, or `None` at its end.
pub async fn read_body_chunk(body: &mut BodyDataStream) -> Result<Option<Bytes>> {
    loop {
        match tokio::time::timeout(BODY_READ_TIMEOUT, body.next()).await {
            Ok(None) => return Ok(None),
            Ok(Some(Ok(chunk))) if chunk.is_empty() => {}
            Ok(Some(Ok(chunk))) => return Ok(Some(chunk)),
            Ok(Some(Err(cause))) => {
                return Err(Error::new(
                    ErrorClass::Cancelled,
                    format!("cannot read the request body: {cause}"),
                ));
            }
            Err(_) => {
                let message = format!(
                    "reading the request body timed out after {} s",
                    BODY_READ_TIMEOUT.as_secs()
                );
                return Err(Error::new(ErrorClass::Cancelled, message));
            }
        }
    }
}

/// Reads and discards up to `MAX_DISCARDED_BYTES` of a rejected request's `body`.
///
/// A client whose connection closes while it is sending does not read the error response, and
/// retries for minutes.
pub async fn discard_body(body: &mut BodyDataStream) {
    let mut remaining_bytes = MAX_DISCARDED_BYTES;
    while remaining_bytes > 0
        && let Ok(Some(chunk)) = read_body_chunk(body).await
    {
        remaining_bytes = remaining_bytes.saturating_sub(chunk.len());
    }
}

/// Returns a response with status 200 and the body `json` that clients must not cache.
pub fn build_json_response(json: impl ToString) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, json.to_string()).into_response()
}
