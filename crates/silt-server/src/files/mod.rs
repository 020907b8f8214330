//! The Files API. It accesses only volumes, even for the admin, and writes each request to the audit log.

mod content;
mod directories;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, BodyDataStream};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use silt_session::catalog::{AccessMode, StatementCredential};
use silt_session::sql::quote_string;
use silt_session::storage::Location;
use silt_session::{Error, ErrorClass, Result, Session};

use crate::app::{AppState, AuthenticatedUser};
use crate::error::ApiError;
use crate::http::{build_json_response, discard_body, parse_query};

const FILES_ROUTE: &str = "/api/2.0/fs/files";
const DIRECTORIES_ROUTE: &str = "/api/2.0/fs/directories";
/// The number of segments in `/Volumes/catalog/schema/volume`.
const VOLUME_ROOT_SEGMENT_COUNT: usize = 4;
const MAX_SEGMENT_BYTES: usize = 255;

/// Returns the routes of the Files API.
pub fn build_router() -> Router<Arc<AppState>> {
    Router::new()
        .route(&format!("{FILES_ROUTE}/{{*path}}"), any(handle_request))
        .route(
            &format!("{DIRECTORIES_ROUTE}/{{*path}}"),
            any(handle_request),
        )
}

/// A normalized path in a volume: no empty, `.` or `..` segment, and no trailing slash.
struct VolumePath(String);

impl VolumePath {
    fn parse(encoded_path: &str) -> Result<Self> {
        let path = percent_encoding::percent_decode_str(encoded_path)
            .decode_utf8()
            .unwrap_or_default();
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let has_invalid_segment = segments
            .iter()
            .any(|segment| matches!(*segment, "." | "..") || segment.len() > MAX_SEGMENT_BYTES);
        if segments.len() < VOLUME_ROOT_SEGMENT_COUNT
            || segments[0] != "Volumes"
            || has_invalid_segment
        {
            let hint = format!(
                "use /Volumes/catalog/schema/volume/…, with no `.` or `..` segment and no segment over \
                 {MAX_SEGMENT_BYTES} bytes"
            );
            return Err(Error::new(
                ErrorClass::InvalidPath,
                format!("invalid volume path `{encoded_path:.200}`"),
            )
            .with_hint(hint));
        }
        Ok(Self(format!("/{}", segments.join("/"))))
    }

    fn as_str(&self) -> &str {
        &self.0
    }

    fn is_volume_root(&self) -> bool {
        self.0.matches('/').count() == VOLUME_ROOT_SEGMENT_COUNT
    }

    /// Checks the session's privilege for `access_mode`, and returns the path's storage location.
    fn resolve_location(&self, session: &Session, access_mode: AccessMode) -> Result<Location> {
        Ok(session
            .authorize_path(&self.0, access_mode, &StatementCredential::default())?
            .location)
    }

    fn create_error(&self, class: ErrorClass, message: &str) -> Error {
        Error::new(class, message).with_file(&self.0)
    }
}

#[derive(Clone, Copy)]
enum ResourceType {
    File,
    Directory,
}

async fn handle_request(
    State(app): State<Arc<AppState>>,
    user: Result<AuthenticatedUser, ApiError>,
    request: Parts,
    body: Body,
) -> Result<Response, ApiError> {
    let mut body = body.into_data_stream();
    let response = match user {
        // The SDK starts a multipart upload with a POST, and falls back to a single PUT on a 404.
        Ok(_) if request.method == Method::POST => Err(ApiError::endpoint_not_found()),
        Ok(user) => {
            let (result, remaining_body) = app
                .run_in_session(user, move |session| {
                    Ok((execute_request(session, &request, &mut body), body))
                })
                .await?;
            body = remaining_body;
            result.map_err(ApiError::from)
        }
        Err(error) => Err(error),
    };
    discard_body(&mut body).await;
    response
}

fn execute_request(
    session: &mut Session,
    request: &Parts,
    body: &mut BodyDataStream,
) -> Result<Response> {
    use ResourceType::{Directory, File};
    let (resource_type, encoded_path) = match request.uri.path().strip_prefix(FILES_ROUTE) {
        Some(encoded_path) => (File, encoded_path),
        None => (Directory, &request.uri.path()[DIRECTORIES_ROUTE.len()..]),
    };
    let parsed_path = VolumePath::parse(encoded_path);
    let query = parse_query(&request.uri);
    let quoted_path = quote_string(
        parsed_path
            .as_ref()
            .map_or(encoded_path, VolumePath::as_str),
    );
    let audit_statement = match resource_type {
        File => format!("{} FILE {quoted_path}", request.method),
        Directory => format!("{} DIRECTORY {quoted_path}", request.method),
    };
    session.execute_with_audit(&audit_statement, |session| {
        let path = &parsed_path?;
        match (resource_type, request.method.as_str()) {
            (File, "GET" | "HEAD") => return content::download_file(session, path, request),
            (File, "PUT") => content::upload_file(session, path, &query, body)?,
            (File, "DELETE") => content::delete_file(session, path)?,
            (Directory, "GET") => {
                return Ok(build_json_response(directories::list_page(
                    session, path, &query,
                )?));
            }
            (Directory, "HEAD") => {
                directories::list_entries(session, path)?;
                return Ok(StatusCode::OK.into_response());
            }
            (Directory, "PUT") => directories::create_directory(session, path)?,
            (Directory, "DELETE") => directories::delete_directory(session, path)?,
            (_, method) => return Err(Error::unsupported(format!("the HTTP method {method}"))),
        }
        Ok(StatusCode::NO_CONTENT.into_response())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decodes_and_normalizes_volume_paths() {
        let path = VolumePath::parse("/Volumes/c/s/v//a%20b/%C3%A6/").unwrap();
        assert_eq!(path.as_str(), "/Volumes/c/s/v/a b/æ");
        assert!(!path.is_volume_root());
        assert!(
            VolumePath::parse("/Volumes/c/s/v/")
                .unwrap()
                .is_volume_root()
        );
    }

    #[test]
    fn rejects_invalid_volume_paths() {
        let long_path = format!("/Volumes/c/s/v/{}", "a".repeat(MAX_SEGMENT_BYTES + 1));
        for path in [
            "",
            "/Volumes/c/s",
            "/data/c/s/v",
            "/Volumes/c/s/v/./a",
            "/Volumes/c/s/v/..%2Fa",
            "/Volumes/c/s/v/%FF",
            &long_path,
        ] {
            assert_eq!(
                VolumePath::parse(path).err().map(|error| error.class()),
                Some(ErrorClass::InvalidPath),
                "{path}"
            );
        }
    }
}
