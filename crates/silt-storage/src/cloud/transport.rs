//! The shared HTTP client and the retry policy.

use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, HeaderValue};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use silt_types::{Error, ErrorClass, Result};

use super::s3_middleware::S3Middleware;
use super::{error, runtime};

/// Long enough for a part of an upload on a slow line, and for a queue's long poll.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The retry policy of requests to an object store.
pub const RETRY: RetryConfig = RetryConfig {
    backoff: BackoffConfig {
        init_backoff: Duration::from_millis(100),
        max_backoff: Duration::from_secs(5),
        base: 2.0,
    },
    max_retries: 7,
    retry_timeout: Duration::from_secs(180),
};

/// Shares one HTTP client among all stores, because creating one reads all the system's certificates.
#[derive(Debug)]
pub struct SharedClient;

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(AsStored(
            client().map_err(error::into_store_error)?,
        )))
    }
}

/// Gets an object's bytes as they are stored, whatever its metadata says.
#[derive(Debug)]
struct AsStored(HttpClient);

#[async_trait::async_trait]
impl HttpService for AsStored {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // Google otherwise unzips an object with `Content-Encoding: gzip`, and gives no length or etag.
        let is_google = request.uri().host() == Some("storage.googleapis.com");
        if is_google && request.method().is_safe() {
            request
                .headers_mut()
                .insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut response = self.0.execute(request).await?;
        let headers = response.headers_mut();
        if let Some(size) = headers.get("x-goog-stored-content-length").cloned() {
            headers.entry(CONTENT_LENGTH).or_insert(size);
        }
        // `object_store` fails a read if any header value is not ASCII.
        let non_ascii_names: Vec<_> = headers
            .iter()
            .filter(|(_, value)| value.to_str().is_err())
            .map(|(name, _)| name.clone())
            .collect();
        for name in non_ascii_names {
            headers.remove(name);
        }
        Ok(response)
    }
}

fn client() -> Result<HttpClient> {
    Ok(HttpClient::new(SchemeRouter))
}

/// Sends each request with the process's client for its scheme, which is created on first use.
///
/// Loading the system's certificates takes as long as a request, and plain HTTP needs none.
#[derive(Debug)]
struct SchemeRouter;

#[async_trait::async_trait]
impl HttpService for SchemeRouter {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        static TLS_CLIENT: LazyLock<Result<HttpClient>> =
            LazyLock::new(|| create_client(ClientOptions::new()));
        static PLAIN_CLIENT: LazyLock<Result<HttpClient>> = LazyLock::new(|| {
            create_client(ClientOptions::new().with_no_system_certificates(!has_https_proxy()))
        });
        let client = if request.uri().scheme_str() == Some("http") {
            &*PLAIN_CLIENT
        } else {
            &*TLS_CLIENT
        };
        client
            .clone()
            .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?
            .execute(request)
            .await
    }
}

/// Returns `true` if plain HTTP requests go to a proxy over TLS.
fn has_https_proxy() -> bool {
    let variables = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
    variables
        .iter()
        .any(|name| std::env::var(name).is_ok_and(|url| url.starts_with("https://")))
}

fn create_client(options: ClientOptions) -> Result<HttpClient> {
    let client =
        ReqwestConnector::default().connect(&options.with_allow_http(true).with_timeout(TIMEOUT));
    client.map_err(|cause| {
        Error::new(
            ErrorClass::Io,
            format!("cannot set up HTTP: {}", error::format_root_cause(&cause)),
        )
    })
}

/// Sends a request and returns the status and body of the response, whatever the status.
///
/// Transient errors are retried with backoff. POST and PATCH are retried only if the server did not process
/// them. An error includes the host and no other part of the request.
pub fn send_http_request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: impl Into<Bytes>,
) -> Result<(u16, Bytes)> {
    let request = build_request(method, url, headers, body.into())?;
    let response = send_with_retry(&request, request.method().is_idempotent(), None)?;
    Ok((response.status().as_u16(), response.into_body()))
}

/// Builds an unsigned request.
pub fn build_request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: Bytes,
) -> Result<HttpRequest> {
    let mut builder = http::Request::builder()
        .method(method)
        .uri(parse_url(url)?.as_str());
    if !matches!(method, "GET" | "HEAD") {
        builder = builder.header("content-length", body.len());
    }
    for (name, value) in headers {
        builder = builder.header(*name, *value);
    }
    builder.body(body.into()).map_err(|cause| {
        Error::new(
            ErrorClass::InvalidOption,
            format!("cannot build the request: {cause}"),
        )
    })
}

/// Parses an HTTP or HTTPS URL. The error omits `url`, which may contain a secret.
pub fn parse_url(url: &str) -> Result<url::Url> {
    let url = url::Url::parse(url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        Error::new(
            ErrorClass::InvalidOption,
            "the endpoint is not an http:// or https:// URL",
        )
    })
}

/// Sends `request` until it has a result that is not transient, or the limits of [`RETRY`] are reached.
pub fn send_with_retry(
    request: &HttpRequest,
    is_idempotent: bool,
    s3_middleware: Option<&Arc<S3Middleware>>,
) -> Result<http::Response<Bytes>> {
    let client = match s3_middleware {
        Some(middleware) => middleware.wrap_client(client()?),
        None => client()?,
    };
    let start_time = Instant::now();
    let mut backoff = RETRY.backoff.init_backoff;
    let mut retry_count = 0;
    loop {
        let result = runtime::run(send_once(client.clone(), request.clone()))?;
        let is_exhausted =
            retry_count == RETRY.max_retries || start_time.elapsed() > RETRY.retry_timeout;
        if is_exhausted || !is_retryable(&result, is_idempotent) {
            let host = request.uri().host().unwrap_or_default();
            return result.map_err(|cause| error::from_connection_error(host, &cause));
        }
        thread::sleep(backoff.mul_f64(0.5 + fastrand::f64() / 2.0));
        backoff = backoff
            .mul_f64(RETRY.backoff.base)
            .min(RETRY.backoff.max_backoff);
        retry_count += 1;
    }
}

fn is_retryable(result: &Result<http::Response<Bytes>, HttpError>, is_idempotent: bool) -> bool {
    match result {
        Ok(response) => match response.status().as_u16() {
            408 | 429 | 503 => true,
            400 | 403 => error::is_throttling(response.body()),
            500 | 502 | 504 => is_idempotent,
            _ => false,
        },
        Err(error) => is_idempotent || error.kind() == HttpErrorKind::Connect,
    }
}

async fn send_once(
    client: HttpClient,
    request: HttpRequest,
) -> Result<http::Response<Bytes>, HttpError> {
    let (head, body) = client.execute(request).await?.into_parts();
    Ok(http::Response::from_parts(head, body.bytes().await?))
}
