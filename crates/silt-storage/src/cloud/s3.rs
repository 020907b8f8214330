//! Addressing and configuration of an S3 bucket.

use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, Checksum};
use silt_types::{Error, ErrorClass, Result};

use super::aws::{AwsConfig, RoleOptions, format_host, is_amazon_s3_url};
use super::file_system::CloudFileSystem;
use super::rest::RestClient;
use super::s3_middleware::{REGION_HEADER, S3Connector, S3Middleware};
use super::transport::{RETRY, parse_url};
use super::{CloudUrl, is_valid_name};
use crate::StorageOptions;

const ACCESS_POINT_KEY: &str = "AWS_ACCESS_POINT";
const REQUEST_PAYER_KEY: &str = "AWS_REQUEST_PAYER";
const CHECKSUM_VARIABLE: &str = "AWS_CHECKSUM_ALGORITHM";

/// The name suffixes of directory buckets (S3 Express One Zone) and of their access points.
const DIRECTORY_BUCKET_SUFFIXES: [&str; 2] = ["--x-s3", "--xa-s3"];

/// Everything but the region that determines a bucket's HTTP URL.
pub struct BucketEndpoint {
    bucket: String,
    custom_endpoint: Option<String>,
    access_point: Option<AccessPoint>,
}

struct AccessPoint {
    arn: String,
    region: String,
    /// `<name>-<account>`, the first label of the host.
    host_label: String,
}

impl AccessPoint {
    fn parse(arn: &str) -> Result<Self> {
        if let ["arn", _, "s3", region, account, resource] =
            arn.splitn(6, ':').collect::<Vec<_>>()[..]
            && let Some(("accesspoint", name)) = resource.split_once(['/', ':'])
            && [region, account, name]
                .iter()
                .all(|part| is_valid_name(part, "-"))
        {
            return Ok(Self {
                arn: arn.into(),
                region: region.into(),
                host_label: format!("{name}-{account}"),
            });
        }
        Err(Error::new(
            ErrorClass::InvalidOption,
            format!("`{ACCESS_POINT_KEY}` is not the ARN of a regional S3 access point"),
        )
        .with_hint("write arn:aws:s3:<region>:<account>:accesspoint/<name>"))
    }
}

impl BucketEndpoint {
    fn new(
        bucket: &str,
        custom_endpoint: Option<&str>,
        access_point_arn: Option<&str>,
    ) -> Result<Self> {
        if DIRECTORY_BUCKET_SUFFIXES
            .iter()
            .any(|suffix| bucket.ends_with(suffix))
        {
            return Err(Error::unsupported(format!(
                "the directory bucket (S3 Express One Zone) `{bucket}`"
            ))
            .with_hint("use a general purpose bucket"));
        }
        let custom_endpoint = custom_endpoint.map(parse_url).transpose()?;
        let custom_endpoint =
            custom_endpoint.map(|url| url.as_str().trim_end_matches('/').to_owned());
        let access_point = access_point_arn.map(AccessPoint::parse).transpose()?;
        Ok(Self {
            bucket: bucket.to_owned(),
            custom_endpoint,
            access_point,
        })
    }

    fn is_amazon_s3(&self) -> bool {
        self.custom_endpoint.as_deref().is_none_or(is_amazon_s3_url)
    }

    /// Returns the access point that requests go through. A compatible store has none.
    fn get_access_point(&self) -> Option<&AccessPoint> {
        self.access_point.as_ref().filter(|_| self.is_amazon_s3())
    }

    /// Returns the bucket's URL in `region`, with no trailing slash.
    pub fn format_url(&self, region: &str) -> String {
        let bucket = &self.bucket;
        match (&self.custom_endpoint, self.get_access_point()) {
            (Some(endpoint), Some(point)) => {
                endpoint.replacen("://", &format!("://{}.", point.host_label), 1)
            }
            (None, Some(point)) => format!(
                "https://{}.{}",
                point.host_label,
                format_host("s3-accesspoint", region)
            ),
            (Some(endpoint), None) => format!("{endpoint}/{bucket}"),
            (None, None) if is_valid_name(bucket, "-") && *bucket == bucket.to_lowercase() => {
                format!("https://{bucket}.{}", format_host("s3", region))
            }
            // The name is not a valid host label, or the wildcard certificate does not cover it.
            (None, None) => format!("https://{}/{bucket}", format_host("s3", region)),
        }
    }

    /// Returns the part of `x-amz-copy-source` that precedes the key.
    fn format_copy_source(&self) -> String {
        match self.get_access_point() {
            Some(point) => format!("{}/object", point.arn),
            None => self.bucket.clone(),
        }
    }
}

/// Returns a REST client whose base URL is `bucket`.
pub fn create_client(bucket: &str, config: &AwsConfig) -> Result<RestClient> {
    Ok(RestClient::for_s3(create_middleware(bucket, config)?))
}

/// Returns the region of the bucket of `client`, or `None` if the store does not report one.
pub fn fetch_bucket_region(client: &RestClient) -> Result<Option<String>> {
    // HeadBucket returns the header even when it denies access.
    let response = client
        .request("HEAD", "")
        .accept_statuses(&[301, 400, 403, 404])
        .send("find the bucket's region")?;
    Ok(response
        .get_header(REGION_HEADER)
        .filter(|region| is_valid_name(region, "-"))
        .map(String::from))
}

fn create_middleware(bucket: &str, config: &AwsConfig) -> Result<Arc<S3Middleware>> {
    let custom_endpoint = config.get_endpoint("s3");
    let endpoint = BucketEndpoint::new(
        bucket,
        custom_endpoint.as_deref(),
        config.options.get_key(ACCESS_POINT_KEY),
    )?;
    let region = endpoint
        .access_point
        .as_ref()
        .map_or(&config.region, |point| &point.region)
        .clone();
    let is_requester_pays = parse_request_payer(&config.options)?;
    if is_requester_pays && config.provider.is_none() {
        return Err(Error::new(
            ErrorClass::InvalidOption,
            format!("`{REQUEST_PAYER_KEY}` requires a credential, but AWS_SKIP_SIGNATURE is set"),
        ));
    }
    Ok(Arc::new(S3Middleware::new(
        endpoint,
        region,
        config.provider.clone(),
        is_requester_pays,
    )))
}

fn parse_request_payer(options: &StorageOptions) -> Result<bool> {
    let value = options
        .get_key(REQUEST_PAYER_KEY)
        .map(String::from)
        .or_else(|| options.get_variable(REQUEST_PAYER_KEY));
    match value.map(|value| value.to_lowercase()).as_deref() {
        Some("requester" | "true") => Ok(true),
        Some("false") | None => Ok(false),
        Some(_) => Err(Error::new(
            ErrorClass::InvalidOption,
            format!("`{REQUEST_PAYER_KEY}` must be 'requester', 'true' or 'false'"),
        )),
    }
}

/// Selects the checksum of uploads, which Object Lock requires.
///
/// On Amazon S3 it is CRC-64/NVME, which replaces the slower SHA-256 of a signed payload. A compatible
/// store may reject checksum headers, so by default it gets none; [`S3Middleware`] adds Content-MD5 if the
/// store demands it.
fn select_checksum(endpoint: &BucketEndpoint, setting: Option<&str>) -> Result<Option<Checksum>> {
    let Some(setting) = setting else {
        return Ok(endpoint.is_amazon_s3().then_some(Checksum::CRC64NVME));
    };
    setting.parse().map(Some).map_err(|()| {
        Error::new(
            ErrorClass::InvalidOption,
            format!("{CHECKSUM_VARIABLE} is `{setting}`; expected crc64nvme or sha256"),
        )
    })
}

/// Creates the store of the bucket in `url`, without sending a request.
pub(super) fn create_store(url: &CloudUrl, options: &StorageOptions) -> Result<CloudFileSystem> {
    let config = AwsConfig::new(options, &RoleOptions::default())?;
    let middleware = create_middleware(url.bucket, &config)?;
    let mut builder = AmazonS3Builder::new()
        // With a virtual-hosted endpoint, the builder uses the bucket's name only in `x-amz-copy-source`.
        .with_virtual_hosted_style_request(true)
        .with_endpoint(&middleware.initial_url)
        .with_bucket_name(middleware.endpoint.format_copy_source())
        .with_region(&middleware.initial_region)
        .with_request_payer(middleware.is_requester_pays)
        .with_retry(RETRY)
        .with_http_connector(S3Connector(middleware.clone()));
    builder = match config.provider {
        Some(provider) => builder.with_credentials(provider),
        None => builder.with_skip_signature(true),
    };
    if let Some(checksum) = select_checksum(
        &middleware.endpoint,
        options.get_variable(CHECKSUM_VARIABLE).as_deref(),
    )? {
        builder = builder
            .with_checksum_algorithm(checksum)
            .with_unsigned_payload(checksum == Checksum::CRC64NVME);
    }
    if let Some(key) = options.get_key("MASTER_KEY") {
        builder = builder.with_ssec_encryption(key);
    } else if let Some(key_id) = options.get_variable("AWS_SSE_KMS_KEY_ID") {
        builder = builder.with_sse_kms_encryption(key_id);
    }
    CloudFileSystem::new(url, RestClient::for_s3(middleware), builder.build())
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    const ARN: &str = "arn:aws:s3:eu-west-1:123456789012:accesspoint/sales";

    pub fn create_endpoint(bucket: &str) -> BucketEndpoint {
        BucketEndpoint::new(bucket, None, None).unwrap()
    }

    #[test]
    fn url_depends_on_bucket_name_endpoint_and_access_point() {
        let private = "https://accesspoint.vpce-1.s3.eu-west-1.vpce.amazonaws.com";
        for (bucket, endpoint, arn, expected) in [
            (
                "lake",
                None,
                None,
                "https://lake.s3.eu-west-1.amazonaws.com",
            ),
            ("a.b", None, None, "https://s3.eu-west-1.amazonaws.com/a.b"),
            (
                "Lake",
                None,
                None,
                "https://s3.eu-west-1.amazonaws.com/Lake",
            ),
            (
                "lake",
                Some("http://127.0.0.1:9000/"),
                None,
                "http://127.0.0.1:9000/lake",
            ),
            (
                "lake",
                Some("http://127.0.0.1:9000"),
                Some(ARN),
                "http://127.0.0.1:9000/lake",
            ),
            (
                "lake",
                None,
                Some(ARN),
                "https://sales-123456789012.s3-accesspoint.eu-west-1.amazonaws.com",
            ),
            (
                "lake",
                Some(private),
                Some(ARN),
                &private.replace("//", "//sales-123456789012."),
            ),
        ] {
            assert_eq!(
                BucketEndpoint::new(bucket, endpoint, arn)
                    .unwrap()
                    .format_url("eu-west-1"),
                expected
            );
        }
    }

    #[test]
    fn copy_source_names_access_point() {
        assert_eq!(create_endpoint("lake").format_copy_source(), "lake");
        assert_eq!(
            BucketEndpoint::new("lake", None, Some(ARN))
                .unwrap()
                .format_copy_source(),
            format!("{ARN}/object")
        );
    }

    #[test]
    fn malformed_access_point_is_rejected() {
        for arn in [
            "sales",
            "arn:aws:s3::1:accesspoint/global",
            "arn:aws:s3:eu-west-1:1:accesspoint/a.example.com/",
        ] {
            assert_eq!(
                AccessPoint::parse(arn).err().unwrap().class(),
                ErrorClass::InvalidOption,
                "{arn}"
            );
        }
    }

    #[test]
    fn only_amazon_s3_has_default_checksum() {
        let compatible = BucketEndpoint::new("lake", Some("http://127.0.0.1:9000"), None).unwrap();
        assert_eq!(
            select_checksum(&create_endpoint("lake"), None).unwrap(),
            Some(Checksum::CRC64NVME)
        );
        assert_eq!(select_checksum(&compatible, None).unwrap(), None);
        assert_eq!(
            select_checksum(&compatible, Some("SHA256")).unwrap(),
            Some(Checksum::SHA256)
        );
        assert_eq!(
            select_checksum(&compatible, Some("md5"))
                .unwrap_err()
                .class(),
            ErrorClass::InvalidOption
        );
    }
}
