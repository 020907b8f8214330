//! The HTTP layer below every request to an S3 bucket, whether `object_store` or silt made it.
//!
//! Requests arrive signed for the configured region, and pass unchanged until the bucket responds that it
//! is in another region or that uploads require Content-MD5. That request and all later ones are then
//! modified and signed again, so a correct configuration costs no extra round trip.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, Method, StatusCode};
use md5::{Digest, Md5};
use object_store::ClientOptions;
use object_store::aws::AwsAuthorizer;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody,
    HttpResponse, HttpResponseBody, HttpService,
};
use silt_types::parallel::lock;

use super::aws_credentials::AwsProvider;
use super::s3::BucketEndpoint;
use super::transport::SharedClient;
use super::{is_valid_name, xml};

/// The response header in which S3 reports a bucket's region.
pub const REGION_HEADER: &str = "x-amz-bucket-region";

/// The error codes with which status 400 means that the bucket is in another region.
const WRONG_REGION_CODES: [&str; 2] = [
    "AuthorizationHeaderMalformed",
    "IllegalLocationConstraintException",
];

/// The state that all requests to one bucket share.
pub struct S3Middleware {
    pub endpoint: BucketEndpoint,
    /// The region that incoming requests are signed for.
    pub initial_region: String,
    /// The base URL of incoming requests.
    pub initial_url: String,
    pub provider: Option<AwsProvider>,
    pub is_requester_pays: bool,
    bucket_region: Mutex<String>,
    requires_content_md5: AtomicBool,
}

impl S3Middleware {
    pub fn new(
        endpoint: BucketEndpoint,
        region: String,
        provider: Option<AwsProvider>,
        is_requester_pays: bool,
    ) -> Self {
        Self {
            initial_url: endpoint.format_url(&region),
            endpoint,
            bucket_region: Mutex::new(region.clone()),
            initial_region: region,
            provider,
            is_requester_pays,
            requires_content_md5: AtomicBool::new(false),
        }
    }

    /// Returns a client that sends requests through this middleware and then through `client`.
    pub fn wrap_client(self: &Arc<Self>, client: HttpClient) -> HttpClient {
        HttpClient::new(S3HttpService {
            middleware: self.clone(),
            client,
        })
    }

    /// Returns a copy of `request` that is addressed to and signed for `region`.
    async fn adapt_request(
        &self,
        request: &HttpRequest,
        region: &str,
        adds_md5: bool,
    ) -> Result<HttpRequest, HttpError> {
        let mut request = request.clone();
        if region == self.initial_region && !adds_md5 {
            return Ok(request);
        }
        if let Some(path) = request.uri().to_string().strip_prefix(&self.initial_url) {
            *request.uri_mut() = format!("{}{path}", self.endpoint.format_url(region))
                .parse()
                .map_err(to_http_error)?;
        }
        if adds_md5 {
            let content = HttpResponseBody::new(request.body().clone())
                .bytes()
                .await?;
            let digest = BASE64_STANDARD.encode(Md5::digest(&content));
            request
                .headers_mut()
                .insert("content-md5", digest.try_into().map_err(to_http_error)?);
        }
        if let Some(provider) = &self.provider {
            let credential = provider.fetch_credential().await.map_err(to_http_error)?;
            let payload_digest = parse_payload_digest(request.headers());
            AwsAuthorizer::new(&credential, "s3", region)
                .with_sign_payload(payload_digest.is_some())
                .try_authorize(&mut request, payload_digest.as_deref())
                .map_err(to_http_error)?;
        }
        Ok(request)
    }
}

impl fmt::Debug for S3Middleware {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("S3Middleware")
            .field("bucket_region", &self.bucket_region)
            .finish_non_exhaustive()
    }
}

/// Installs the middleware in an `object_store` client.
#[derive(Debug)]
pub struct S3Connector(pub Arc<S3Middleware>);

impl HttpConnector for S3Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.wrap_client(SharedClient.connect(options)?))
    }
}

#[derive(Debug)]
struct S3HttpService {
    middleware: Arc<S3Middleware>,
    client: HttpClient,
}

impl S3HttpService {
    /// Returns the bucket's region if the response to a request for `used_region` is a region error.
    async fn find_region(
        &self,
        head: &http::response::Parts,
        body: &str,
        used_region: &str,
    ) -> Option<String> {
        if let Some(region) = get_region_header(&head.headers) {
            return Some(region);
        }
        let error_code = xml::find_text(body, "Code").unwrap_or_default();
        if head.status != StatusCode::MOVED_PERMANENTLY
            && !WRONG_REGION_CODES.contains(&error_code.as_str())
        {
            return None;
        }
        if let Some(region) = xml::find_text(body, "Region") {
            return Some(region);
        }
        // HeadBucket returns the header even when it denies access.
        let url = self.middleware.endpoint.format_url(used_region);
        let request = http::Request::head(url)
            .body(HttpRequestBody::empty())
            .ok()?;
        get_region_header(self.client.execute(request).await.ok()?.headers())
    }
}

#[async_trait::async_trait]
impl HttpService for S3HttpService {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let middleware = &self.middleware;
        let is_put = request.method() == Method::PUT;
        let mut is_redirected = false;
        loop {
            let used_region = lock(&middleware.bucket_region).clone();
            let adds_md5 = is_put && middleware.requires_content_md5.load(Ordering::Relaxed);
            let response = self
                .client
                .execute(
                    middleware
                        .adapt_request(&request, &used_region, adds_md5)
                        .await?,
                )
                .await?;
            if !matches!(
                response.status(),
                StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST
            ) {
                return Ok(response);
            }
            let (head, body) = response.into_parts();
            let body = body.bytes().await?;
            let error = String::from_utf8_lossy(&body).into_owned();
            if !is_redirected
                && let Some(region) = self.find_region(&head, &error, &used_region).await
                && region != used_region
                // The region becomes part of the host that receives the credential.
                && is_valid_name(&region, "-")
            {
                *lock(&middleware.bucket_region) = region;
                is_redirected = true;
            } else if is_put && !adds_md5 && error.to_ascii_lowercase().contains("content-md5") {
                middleware
                    .requires_content_md5
                    .store(true, Ordering::Relaxed);
            } else {
                return Ok(HttpResponse::from_parts(head, body.into()));
            }
        }
    }
}

fn get_region_header(headers: &HeaderMap) -> Option<String> {
    headers.get(REGION_HEADER)?.to_str().ok().map(String::from)
}

/// Returns the SHA-256 that the first signature covered, or `None` if the payload was unsigned.
fn parse_payload_digest(headers: &HeaderMap) -> Option<Vec<u8>> {
    let hex = headers.get("x-amz-content-sha256")?.to_str().ok()?;
    (0..hex.len())
        .step_by(2)
        .map(|offset| u8::from_str_radix(hex.get(offset..offset + 2)?, 16).ok())
        .collect()
}

fn to_http_error(cause: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, cause)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::s3::tests::create_endpoint;

    #[test]
    fn redirected_request_keeps_path_and_query() {
        let middleware =
            S3Middleware::new(create_endpoint("lake"), "us-east-1".into(), None, false);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        for suffix in ["/a%20b/c?partNumber=1", "/?list-type=2"] {
            let url = format!("{}{suffix}", middleware.initial_url);
            let request = http::Request::get(url)
                .body(HttpRequestBody::empty())
                .unwrap();
            let adapted = runtime
                .block_on(middleware.adapt_request(&request, "eu-west-1", false))
                .unwrap();
            assert_eq!(
                adapted.uri().to_string(),
                format!("https://lake.s3.eu-west-1.amazonaws.com{suffix}")
            );
        }
    }
}
