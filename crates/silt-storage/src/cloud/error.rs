//! Converts a cloud's error responses into errors that contain no secrets.
//!
//! A response may quote the request and its token, so only the error code and the first line of the message
//! are kept.

use std::error::Error as StdError;

use serde_json::Value;
use silt_types::{Error, ErrorClass};

use super::xml;

/// The error codes that mean an invalid credential, although their status may be 400.
const CREDENTIAL_ERROR_CODES: [&str; 8] = [
    "AccessDenied",
    "ExpiredToken",
    "InvalidToken",
    "TokenRefreshRequired",
    "UnrecognizedClient",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
];

/// The error codes that concern one object, although their status may be 403.
const ARCHIVED_OBJECT_CODES: [&str; 3] =
    ["InvalidObjectState", "BlobArchived", "BlobBeingRehydrated"];

const BLOB_ENDPOINT_HINT: &str = "silt uses the account's Blob endpoint, even for a `dfs` URL: check that the \
    account's firewall allows this machine, and that a private endpoint exists for `blob` as well as for `dfs`";

const MAX_MESSAGE_CHARS: usize = 300;

/// Returns `true` if `body` is an AWS throttling error, whose status may be 400 or 403.
pub fn is_throttling(body: &[u8]) -> bool {
    let (code, _) = parse_code_and_message(&String::from_utf8_lossy(body));
    ["Throttl", "RequestTimeout", "RequestLimitExceeded"]
        .iter()
        .any(|part| code.contains(part))
}

/// Returns the error for an HTTP error response. `credential` describes the request's credential.
pub fn from_response(action: &str, credential: &str, status: u16, body: &str) -> Error {
    let (code, message) = parse_code_and_message(body);
    let message: String = message
        .lines()
        .next()
        .unwrap_or_default()
        .chars()
        .take(MAX_MESSAGE_CHARS)
        .collect();
    let parts = [format!("status {status}"), code.clone(), message];
    let detail = parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ");
    if ARCHIVED_OBJECT_CODES.contains(&code.as_str()) {
        return Error::new(
            ErrorClass::UnreadableFile,
            format!("cannot {action}: {detail}"),
        )
        .with_hint("restore the file from the archive");
    }
    if matches!(status, 401 | 403)
        || CREDENTIAL_ERROR_CODES
            .iter()
            .any(|part| code.contains(part))
    {
        let error = Error::new(
            ErrorClass::PermissionDenied,
            format!("cannot {action} with {credential}: {detail}"),
        );
        // Azure uses this code for its network rules, and others for a credential that lacks a permission.
        if code == "AuthorizationFailure" {
            return error.with_hint(format!(
                "{BLOB_ENDPOINT_HINT}; a SAS token must be unexpired and cover the path"
            ));
        }
        return error.with_hint(
            "check that the credential has not expired, and that it has this permission",
        );
    }
    let is_missing =
        status == 404 || code.ends_with("QueueDoesNotExist") || code.ends_with("NonExistentQueue");
    let class = if is_missing {
        ErrorClass::PathNotFound
    } else {
        ErrorClass::Io
    };
    let error = Error::new(class, format!("cannot {action}: {detail}"));
    if status == 301 || code == "AuthorizationHeaderMalformed" {
        return error.with_hint(
            "the bucket is in another region than the endpoint: correct or remove ENDPOINT or AWS_ENDPOINT_URL",
        );
    }
    error
}

/// Returns the error for a request to `host` that received no response.
pub fn from_connection_error(host: &str, cause: &(dyn StdError + 'static)) -> Error {
    let error = Error::new(
        ErrorClass::Io,
        format!("no response from {host}: {}", format_root_cause(cause)),
    );
    if host.contains(".blob.") {
        error.with_hint(BLOB_ENDPOINT_HINT)
    } else {
        error
    }
}

fn parse_code_and_message(body: &str) -> (String, String) {
    let Ok(json) = serde_json::from_str::<Value>(body) else {
        return (
            xml::find_text(body, "Code").unwrap_or_default(),
            xml::find_text(body, "Message").unwrap_or_default(),
        );
    };
    (
        find_first_string(
            &json,
            &["/__type", "/error/status", "/error/code", "/error"],
        ),
        find_first_string(
            &json,
            &[
                "/message",
                "/Message",
                "/error/message",
                "/error_description",
            ],
        ),
    )
}

fn find_first_string(json: &Value, pointers: &[&str]) -> String {
    pointers
        .iter()
        .find_map(|pointer| json.pointer(pointer)?.as_str())
        .unwrap_or_default()
        .to_owned()
}

fn iter_causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Returns the message of the innermost cause. Unlike the outer ones, it never contains the request's URL.
pub fn format_root_cause(error: &(dyn StdError + 'static)) -> String {
    iter_causes(error).last().unwrap_or(error).to_string()
}

/// Returns the status and body of the response that caused `error`. `object_store` exposes them only in a message.
pub fn parse_response(error: &object_store::Error) -> Option<(u16, String)> {
    let cause = format_root_cause(error);
    if cause.starts_with("Received redirect") {
        return Some((301, String::new()));
    }
    let (status, body) = cause.split_once("status code: ")?.1.split_once(": ")?;
    Some((status.get(..3)?.parse().ok()?, body.to_owned()))
}

/// Converts an `object_store` error. `credential` describes the request's credential.
pub fn from_store_error(action: &str, credential: &str, error: &object_store::Error) -> Error {
    if let Some(wrapped) = iter_causes(error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return wrapped.clone();
    }
    match parse_response(error) {
        Some((status, body)) => from_response(action, credential, status, &body),
        None => Error::new(
            ErrorClass::Io,
            format!("cannot {action}: {}", format_root_cause(error)),
        ),
    }
}

/// Wraps `error` so that it passes through `object_store`. [`from_store_error`] unwraps it.
pub fn into_store_error(error: Error) -> object_store::Error {
    object_store::Error::Generic {
        store: "silt",
        source: Box::new(error),
    }
}

/// Returns the error for an unusable `credential`. The cause is omitted, because it may quote the secret.
pub fn create_malformed_credential_error(credential: &str) -> Error {
    Error::new(
        ErrorClass::InvalidOption,
        format!("cannot use {credential}: it is malformed or unreadable"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn class_follows_error_code_before_status() {
        for (status, body, expected) in [
            (
                403,
                "<Error><Code>InvalidObjectState</Code></Error>",
                ErrorClass::UnreadableFile,
            ),
            (
                400,
                "<Error><Code>ExpiredToken</Code></Error>",
                ErrorClass::PermissionDenied,
            ),
            (
                400,
                r#"{"__type": "com.amazonaws.sqs#QueueDoesNotExist"}"#,
                ErrorClass::PathNotFound,
            ),
            (403, "", ErrorClass::PermissionDenied),
            (404, "", ErrorClass::PathNotFound),
            (500, "", ErrorClass::Io),
        ] {
            assert_eq!(
                from_response("read", "the keys", status, body).class(),
                expected,
                "{status} {body}"
            );
        }
    }

    #[test]
    fn message_keeps_only_first_line() {
        let error = from_response(
            "read",
            "the keys",
            500,
            "<Code>Busy</Code><Message>Retry\nsig=secret</Message>",
        );
        assert_eq!(error.message(), "cannot read: status 500: Busy: Retry");
    }
}
