//! HTTP error responses, in the format from which `databricks-sdk` selects its exception class.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use silt_session::{Error, ErrorClass, format_error};

use crate::http::build_json_response;

/// An error response: an HTTP status, a Databricks error code and a message.
#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    error_code: &'static str,
    message: String,
}

impl ApiError {
    /// Creates an error with any status.
    pub fn new(status: StatusCode, error_code: &'static str, message: impl ToString) -> Self {
        Self {
            status,
            error_code,
            message: message.to_string(),
        }
    }

    /// Creates a 400 error for an invalid request field.
    pub fn invalid_parameter(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "INVALID_PARAMETER_VALUE", message)
    }

    /// Creates a 404 error for a missing resource.
    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", message)
    }

    /// Creates a 404 error for a route that silt does not implement.
    pub fn endpoint_not_found() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "ENDPOINT_NOT_FOUND",
            "silt does not implement this endpoint",
        )
    }

    /// Creates a 401 error.
    pub fn unauthenticated() -> Self {
        let message = "the bearer token is missing, invalid or expired; create one with `silt token create USER`";
        Self::new(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED", message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use ErrorClass::*;
        let (status, error_code) = match error.class() {
            PermissionDenied => (StatusCode::FORBIDDEN, "PERMISSION_DENIED"),
            PathNotFound | CatalogNotFound | SchemaNotFound | TableNotFound | VolumeNotFound
            | ObjectNotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            ObjectExists => (StatusCode::CONFLICT, "ALREADY_EXISTS"),
            Io | CommitUnknown | CatalogError | Internal => {
                (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR")
            }
            _ => (StatusCode::BAD_REQUEST, "BAD_REQUEST"),
        };
        Self::new(status, error_code, format_error(&error))
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response =
            build_json_response(json!({"error_code": self.error_code, "message": self.message}));
        match self.status {
            StatusCode::UNAUTHORIZED => {
                response
                    .headers_mut()
                    .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                response
                    .headers_mut()
                    .insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
            }
            _ => {}
        }
        (self.status, response).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn maps_error_classes_to_statuses() {
        for (class, expected_status, expected_code) in [
            (ErrorClass::PermissionDenied, 403, "PERMISSION_DENIED"),
            (ErrorClass::VolumeNotFound, 404, "NOT_FOUND"),
            (ErrorClass::ObjectExists, 409, "ALREADY_EXISTS"),
            (ErrorClass::CommitUnknown, 500, "INTERNAL_ERROR"),
            (ErrorClass::InvalidPath, 400, "BAD_REQUEST"),
        ] {
            let error = ApiError::from(Error::new(class, "message"));
            assert_eq!(
                (error.status.as_u16(), error.error_code),
                (expected_status, expected_code),
                "{class:?}"
            );
        }
    }

    #[test]
    fn message_includes_class_and_hint() {
        let error =
            ApiError::from(Error::new(ErrorClass::InvalidPath, "message").with_hint("retry"));
        assert_eq!(error.message, "[INVALID_PATH] message\nhint: retry");
    }

    #[test]
    fn response_has_the_header_for_its_status() {
        assert_eq!(
            ApiError::unauthenticated().into_response().headers()[header::WWW_AUTHENTICATE],
            "Bearer"
        );
        let response =
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, "RESOURCE_EXHAUSTED", "").into_response();
        assert_eq!(response.headers()[header::RETRY_AFTER], "1");
    }
}
