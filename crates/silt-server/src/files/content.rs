//! Streaming upload and download of a file, and its deletion.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use chrono::DateTime;
use silt_session::catalog::AccessMode;
use silt_session::storage::{FileMeta, Location, RandomAccessFile};
use silt_session::{Error, ErrorClass, Result, Session};

use super::{VolumePath, directories};
use crate::app::run_blocking;
use crate::error::ApiError;
use crate::http::{get_header, read_body_chunk};

const MAX_UPLOAD_BYTES: u64 = 5 << 30;
const DOWNLOAD_CHUNK_BYTES: u64 = 1 << 20;

fn stat_file(
    session: &Session,
    path: &VolumePath,
    access_mode: AccessMode,
) -> Result<(Location, FileMeta)> {
    let location = path.resolve_location(session, access_mode)?;
    let file = location
        .stat()?
        .ok_or_else(|| path.create_error(ErrorClass::PathNotFound, "the file does not exist"))?;
    Ok((location, file))
}

/// Deletes the file at `path`, which must exist.
pub fn delete_file(session: &Session, path: &VolumePath) -> Result<()> {
    let (location, _) = stat_file(session, path, AccessMode::Write)?;
    location.delete()
}

/// Writes `body` to `path` atomically. Replaces an existing file unless `overwrite` in `query` is false.
pub fn upload_file(
    session: &Session,
    path: &VolumePath,
    query: &HashMap<String, String>,
    body: &mut BodyDataStream,
) -> Result<()> {
    let overwrite = parse_overwrite(query.get("overwrite").map_or("true", String::as_str))?;
    let location = path.resolve_location(session, AccessMode::Write)?;
    if path.is_volume_root()
        || directories::get_local_path(&location).is_some_and(|local_path| local_path.is_dir())
    {
        return Err(path.create_error(ErrorClass::ObjectExists, "a directory exists at the path"));
    }
    directories::check_no_ancestor_is_file(&location, path)?;
    let runtime = tokio::runtime::Handle::current();
    let mut received_bytes = 0;
    let is_written = Session::write_file(&location, overwrite, &mut || {
        if received_bytes + HttpBody::size_hint(body).lower() > MAX_UPLOAD_BYTES {
            return Err(path.create_error(
                ErrorClass::LimitExceeded,
                "the upload exceeds the limit of 5 GiB",
            ));
        }
        let chunk = runtime.block_on(read_body_chunk(body))?.unwrap_or_default();
        received_bytes += chunk.len() as u64;
        Ok(chunk.into())
    })?;
    if !is_written {
        return Err(path.create_error(
            ErrorClass::ObjectExists,
            "the file exists, and `overwrite` is false",
        ));
    }
    Ok(())
}

fn parse_overwrite(value: &str) -> Result<bool> {
    value.to_lowercase().parse().map_err(|_| {
        Error::new(
            ErrorClass::InvalidOption,
            format!("`overwrite` must be true or false, not `{value:.200}`"),
        )
    })
}

/// Responds to a GET or HEAD `request` for the file at `path`. Supports `Range` and `If-Unmodified-Since`.
pub fn download_file(session: &Session, path: &VolumePath, request: &Parts) -> Result<Response> {
    let (location, file) = stat_file(session, path, AccessMode::Read)?;
    let modification_time = DateTime::from_timestamp_micros(file.modified).unwrap_or_default();
    if let Some(header_value) = get_header(request, header::IF_UNMODIFIED_SINCE)
        && let Ok(unmodified_since) = DateTime::parse_from_rfc2822(header_value)
        && modification_time.timestamp() > unmodified_since.timestamp()
    {
        let message = format!("the file was modified after `If-Unmodified-Since` ({header_value})");
        return Ok(
            ApiError::new(StatusCode::PRECONDITION_FAILED, "ABORTED", message).into_response(),
        );
    }
    let mut response = Response::builder()
        .header(header::CONTENT_TYPE, "application/octet-stream")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(header::ACCEPT_RANGES, "bytes")
        .header(
            header::LAST_MODIFIED,
            modification_time
                .format("%a, %d %b %Y %H:%M:%S GMT")
                .to_string(),
        );
    let mut range = 0..file.size;
    if let Some(header_value) = get_header(request, header::RANGE)
        && let Some(requested_range) = parse_byte_range(header_value, file.size)
    {
        if requested_range.is_empty() {
            let message = format!(
                "`Range` ({header_value}) selects none of the file's {} bytes",
                file.size
            );
            let error = ApiError::new(StatusCode::RANGE_NOT_SATISFIABLE, "BAD_REQUEST", message);
            return Ok((
                [(header::CONTENT_RANGE, format!("bytes */{}", file.size))],
                error,
            )
                .into_response());
        }
        range = requested_range;
        let content_range = format!("bytes {}-{}/{}", range.start, range.end - 1, file.size);
        response = response
            .status(StatusCode::PARTIAL_CONTENT)
            .header(header::CONTENT_RANGE, content_range);
    }
    response = response.header(header::CONTENT_LENGTH, range.end - range.start);
    let body = if request.method == Method::HEAD {
        Body::empty()
    } else {
        stream_file_range(location.store().open(&file)?, range)
    };
    response.body(body).map_err(Error::internal)
}

/// Returns `None` unless `header_value` is a single byte range. HTTP allows a server to ignore such a header.
fn parse_byte_range(header_value: &str, file_size: u64) -> Option<Range<u64>> {
    Some(
        match header_value.strip_prefix("bytes=")?.split_once('-')? {
            ("", suffix_length) => file_size.saturating_sub(suffix_length.parse().ok()?)..file_size,
            (first, "") => first.parse().ok()?..file_size,
            (first, last) => {
                first.parse().ok()?..file_size.min(last.parse::<u64>().ok()?.saturating_add(1))
            }
        },
    )
}

/// Each part is read when the client is ready for it, so a slow one holds no thread.
fn stream_file_range(file: Arc<dyn RandomAccessFile>, Range { start, end }: Range<u64>) -> Body {
    let file = silt_session::storage::prefetch_sequentially(file, start..end);
    let offsets = futures::stream::iter((start..end).step_by(DOWNLOAD_CHUNK_BYTES as usize));
    Body::from_stream(futures::StreamExt::then(offsets, move |offset| {
        let file = file.clone();
        run_blocking(move || {
            file.release(0..offset);
            file.read_vec(offset, DOWNLOAD_CHUNK_BYTES.min(end - offset) as usize)
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_single_byte_ranges() {
        for (header_value, expected_range) in [
            ("bytes=2-4", 2..5),
            ("bytes=7-", 7..10),
            ("bytes=-2", 8..10),
            ("bytes=-99", 0..10),
            ("bytes=8-18446744073709551615", 8..10),
            ("bytes=10-", 10..10),
        ] {
            assert_eq!(
                parse_byte_range(header_value, 10),
                Some(expected_range),
                "{header_value}"
            );
        }
    }

    #[test]
    fn ignores_malformed_and_multiple_ranges() {
        for header_value in ["", "bytes=-", "bytes=a-b", "items=0-1", "bytes=0-1,4-5"] {
            assert_eq!(parse_byte_range(header_value, 10), None, "{header_value}");
        }
    }

    #[test]
    fn parses_overwrite_case_insensitively() {
        assert!(parse_overwrite("True").unwrap());
        assert!(!parse_overwrite("FALSE").unwrap());
        assert_eq!(
            parse_overwrite("1").unwrap_err().class(),
            ErrorClass::InvalidOption
        );
    }
}
