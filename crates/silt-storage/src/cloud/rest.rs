//! Signed requests to a cloud's REST services. Every request must be idempotent, because it may be retried.

use std::sync::Arc;

use bytes::Bytes;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::azure::{AzureAuthorizer, AzureCredential};
use object_store::client::HttpRequest;
use object_store::gcp::GcpCredential;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use silt_types::{Error, ErrorClass, Result};

use super::provider::CredentialProvider;
use super::s3_middleware::S3Middleware;
use super::{error, transport};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Percent-encodes a path segment, or the name or value of a query parameter.
pub fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn encode_pairs(pairs: &[(&str, &str)]) -> String {
    pairs
        .iter()
        .map(|(name, value)| format!("{}={}", percent_encode(name), percent_encode(value)))
        .collect::<Vec<_>>()
        .join("&")
}

/// The method and credential with which requests are authorized.
#[derive(Clone)]
pub enum Signer {
    Anonymous,
    Aws {
        provider: Arc<CredentialProvider<AwsCredential>>,
        service: &'static str,
        region: String,
    },
    Azure {
        provider: Arc<CredentialProvider<AzureCredential>>,
        account: String,
    },
    Gcp(Arc<CredentialProvider<GcpCredential>>),
}

impl Signer {
    /// The credential's name in error messages.
    pub fn description(&self) -> &'static str {
        match self {
            Self::Anonymous => "no credential",
            Self::Aws { provider, .. } => provider.description,
            Self::Azure { provider, .. } => provider.description,
            Self::Gcp(provider) => provider.description,
        }
    }

    fn sign_request(&self, request: &mut HttpRequest) -> Result<()> {
        match self {
            Self::Anonymous => {}
            Self::Aws {
                provider,
                service,
                region,
            } => {
                AwsAuthorizer::new(&*provider.wait_for_credential()?, service, region)
                    .try_authorize(request, None)
                    .map_err(|_| error::create_malformed_credential_error(provider.description))?;
            }
            Self::Azure { provider, account } => {
                AzureAuthorizer::new(&*provider.wait_for_credential()?, account)
                    .try_authorize(request)
                    .map_err(|_| error::create_malformed_credential_error(provider.description))?;
            }
            Self::Gcp(provider) => {
                let header =
                    format!("Bearer {}", provider.wait_for_credential()?.bearer).try_into();
                request.headers_mut().insert(
                    "authorization",
                    header.map_err(|_| {
                        error::create_malformed_credential_error(provider.description)
                    })?,
                );
            }
        }
        Ok(())
    }
}

/// A client of one REST service or resource.
#[derive(Clone)]
pub struct RestClient {
    /// The base URL, with no trailing slash.
    pub url: String,
    pub signer: Signer,
    pub s3_middleware: Option<Arc<S3Middleware>>,
}

impl RestClient {
    pub fn new(url: &str, signer: Signer) -> Result<Self> {
        Ok(Self {
            url: transport::parse_url(url)?
                .as_str()
                .trim_end_matches('/')
                .to_owned(),
            signer,
            s3_middleware: None,
        })
    }

    /// Returns a client of the bucket that `middleware` serves.
    pub fn for_s3(middleware: Arc<S3Middleware>) -> Self {
        let signer = match middleware.provider.clone() {
            Some(provider) => Signer::Aws {
                provider,
                service: "s3",
                region: middleware.initial_region.clone(),
            },
            None => Signer::Anonymous,
        };
        Self {
            url: middleware.initial_url.clone(),
            signer,
            s3_middleware: Some(middleware),
        }
    }

    /// Returns a client whose base URL has the percent-encoded `segment` appended.
    pub fn join(self, segment: &str) -> Self {
        Self {
            url: format!("{}/{segment}", self.url),
            ..self
        }
    }

    /// Starts a request. `path` is percent-encoded, and is empty or starts with a slash.
    pub fn request(&self, method: &'static str, path: &str) -> RestRequest<'_> {
        let url = format!("{}{path}", self.url);
        let request = RestRequest {
            client: self,
            method,
            url,
            headers: Vec::new(),
            body: Bytes::new(),
            accepted_statuses: &[],
        };
        if self
            .s3_middleware
            .as_ref()
            .is_some_and(|middleware| middleware.is_requester_pays)
        {
            return request.header("x-amz-request-payer", "requester");
        }
        request
    }
}

/// A builder of one request.
#[must_use]
pub struct RestRequest<'a> {
    client: &'a RestClient,
    method: &'static str,
    url: String,
    headers: Vec<(String, String)>,
    body: Bytes,
    accepted_statuses: &'a [u16],
}

impl<'a> RestRequest<'a> {
    /// Appends `pairs` to the URL's query.
    pub fn query(mut self, pairs: &[(&str, &str)]) -> Self {
        self.url
            .push(if self.url.contains('?') { '&' } else { '?' });
        self.url += &encode_pairs(pairs);
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sets the body and its `content-type` header.
    pub fn body(self, content_type: &str, body: String) -> Self {
        Self {
            body: body.into(),
            ..self
        }
        .header("content-type", content_type)
    }

    /// Sets the body to the URL-encoded `pairs`.
    pub fn form(self, pairs: &[(&str, &str)]) -> Self {
        self.body("application/x-www-form-urlencoded", encode_pairs(pairs))
    }

    /// Sets the body to the JSON `value`.
    pub fn json(self, value: &Value) -> Self {
        self.body("application/json", value.to_string())
    }

    /// Makes [`send`](Self::send) return responses with these `statuses` instead of an error.
    pub fn accept_statuses(self, statuses: &'a [u16]) -> Self {
        Self {
            accepted_statuses: statuses,
            ..self
        }
    }

    /// Signs and sends the request. An error's message starts with "cannot `action`".
    pub fn send(self, action: &str) -> Result<RestResponse> {
        let headers: Vec<_> = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .collect();
        let mut request = transport::build_request(self.method, &self.url, &headers, self.body)?;
        self.client.signer.sign_request(&mut request)?;
        let (head, body) =
            transport::send_with_retry(&request, true, self.client.s3_middleware.as_ref())?
                .into_parts();
        let response = RestResponse {
            status: head.status.as_u16(),
            text: String::from_utf8_lossy(&body).into(),
            head,
        };
        if response.is_success() || self.accepted_statuses.contains(&response.status) {
            return Ok(response);
        }
        // A response to HEAD has no body, so Azure repeats the error code in a header.
        let body = match response.get_header("x-ms-error-code") {
            Some(code) if response.text.is_empty() => format!("<Code>{code}</Code>"),
            _ => response.text,
        };
        Err(error::from_response(
            action,
            self.client.signer.description(),
            response.status,
            &body,
        ))
    }
}

/// A response whose body has been read.
pub struct RestResponse {
    pub status: u16,
    pub text: String,
    head: http::response::Parts,
}

impl RestResponse {
    pub fn is_success(&self) -> bool {
        self.head.status.is_success()
    }

    pub fn get_header(&self, name: &str) -> Option<&str> {
        self.head.headers.get(name)?.to_str().ok()
    }

    /// Parses the body. An empty body is `null`.
    pub fn parse_json(&self) -> Result<Value> {
        if self.text.trim().is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_str(&self.text).map_err(|_| create_missing_field_error("JSON"))
    }

    /// Returns the text of the required XML element `name`.
    pub fn get_element(&self, name: &str) -> Result<String> {
        super::xml::find_text(&self.text, name).ok_or_else(|| create_missing_field_error(name))
    }
}

/// Returns the required string field `name` of `object`.
pub fn get_string<'a>(object: &'a Value, name: &str) -> Result<&'a str> {
    object[name]
        .as_str()
        .ok_or_else(|| create_missing_field_error(name))
}

/// Returns the elements of `array`. The services omit an empty array, so any other value has none.
pub fn get_array(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the error for a response in which `field` is missing or malformed.
pub fn create_missing_field_error(field: &str) -> Error {
    Error::new(ErrorClass::Io, format!("the response has no valid {field}"))
        .with_hint("check the endpoint")
}
