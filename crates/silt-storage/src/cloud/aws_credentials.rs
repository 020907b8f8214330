//! The AWS credential provider chain.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential};
use serde_json::Value;
use silt_types::{Error, ErrorClass, Result};
use url::{Host, Url};

use super::aws::format_host;
use super::aws_profile::Profile;
use super::provider::{CredentialProvider, TOKEN_RETRY, TemporaryCredential};
use super::rest::{create_missing_field_error, get_string};
use super::{error, send_http_request};
use crate::StorageOptions;

const CONTAINER_ROLE: &str = "the container's AWS role";
const FULL_URI_VARIABLE: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const TOKEN_FILE_VARIABLE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";

/// The link-local addresses of the ECS and EKS credential agents.
const AGENT_IPV4_ADDRESSES: [Ipv4Addr; 2] = [
    Ipv4Addr::new(169, 254, 170, 2),
    Ipv4Addr::new(169, 254, 170, 23),
];
const AGENT_IPV6_ADDRESS: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x23);

/// A shared provider of AWS credentials.
pub type AwsProvider = Arc<CredentialProvider<AwsCredential>>;

/// Returns the first configured source of credentials, or `None` if requests are not to be signed.
///
/// The order is: keys in `options`, keys in the environment, the profile, a web identity, the container's
/// role and the instance's role.
pub fn find_provider(
    options: &StorageOptions,
    profile: &Profile,
    region: &str,
) -> Result<Option<AwsProvider>> {
    if let Some(key_id) = options.get_key("AWS_ACCESS_KEY")
        && let Some(secret_key) = options.get_key("AWS_SECRET_KEY")
    {
        let token = options.get_key("AWS_SESSION_TOKEN").map(String::from);
        let credential = AwsCredential {
            key_id: key_id.into(),
            secret_key: secret_key.into(),
            token,
        };
        return Ok(Some(CredentialProvider::from_static(
            "the given AWS keys",
            credential,
        )));
    }
    options.require_ambient_credentials()?;
    if options.is_variable_true("AWS_SKIP_SIGNATURE") {
        return Ok(None);
    }
    if let Some(key_id) = options.get_variable("AWS_ACCESS_KEY_ID")
        && let Some(secret_key) = options.get_variable("AWS_SECRET_ACCESS_KEY")
    {
        let credential = AwsCredential {
            key_id,
            secret_key,
            token: options.get_variable("AWS_SESSION_TOKEN"),
        };
        return Ok(Some(CredentialProvider::from_static(
            "the AWS keys in the environment",
            credential,
        )));
    }
    match profile.create_provider() {
        Some(provider) => Ok(Some(provider)),
        None => find_role_provider(options, region).map(Some),
    }
}

fn find_role_provider(options: &StorageOptions, region: &str) -> Result<AwsProvider> {
    let is_set = |name| options.get_variable(name).is_some();
    let description = if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") && is_set("AWS_ROLE_ARN") {
        "the AWS web identity"
    } else if is_set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        CONTAINER_ROLE
    } else if let Some(url) = options.get_variable(FULL_URI_VARIABLE) {
        // `object_store` ignores this variable unless the token is in a file.
        validate_container_url(&url)?;
        let options = options.clone();
        return Ok(CredentialProvider::from_fetcher(
            CONTAINER_ROLE,
            move || fetch_container_credential(&url, &options),
        ));
    } else if options.is_variable_true("AWS_EC2_METADATA_DISABLED") {
        return Err(Error::new(ErrorClass::PermissionDenied, "no AWS credential was found").with_hint(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give WITH (CREDENTIAL (...))",
        ));
    } else {
        "the EC2 instance's role"
    };
    // `object_store` exposes its providers only through a store.
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name("unused")
        .with_retry(TOKEN_RETRY);
    if !is_set("AWS_ENDPOINT_URL_STS") {
        // The builder's default is in `amazonaws.com` for every partition.
        builder = builder.with_config(
            AmazonS3ConfigKey::StsEndpoint,
            format!("https://{}", format_host("sts", region)),
        );
    }
    if let Some(endpoint) = options.get_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
        builder = builder.with_metadata_endpoint(endpoint.trim_end_matches('/'));
    }
    let store = builder
        .build()
        .map_err(|_| error::create_malformed_credential_error(description))?;
    Ok(CredentialProvider::new(description, store.credentials()))
}

/// Rejects a `url` that would send the token unencrypted to another machine, as the AWS SDKs do.
fn validate_container_url(url: &str) -> Result<()> {
    let is_allowed = Url::parse(url).is_ok_and(|url| match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => {
            address.is_loopback() || AGENT_IPV4_ADDRESSES.contains(&address)
        }
        Some(Host::Ipv6(address)) => address.is_loopback() || address == AGENT_IPV6_ADDRESS,
        None => false,
    });
    if !is_allowed {
        return Err(Error::new(
            ErrorClass::InvalidOption,
            format!(
                "{FULL_URI_VARIABLE} must be an https:// URL, or have a loopback, ECS or EKS address"
            ),
        ));
    }
    Ok(())
}

fn fetch_container_credential(
    url: &str,
    options: &StorageOptions,
) -> Result<TemporaryCredential<AwsCredential>> {
    // The file is rotated, so it is read for each request.
    let token = match options.get_variable(TOKEN_FILE_VARIABLE) {
        Some(path) => Some(std::fs::read_to_string(&path).map_err(|cause| {
            Error::new(
                ErrorClass::Io,
                format!("cannot read {TOKEN_FILE_VARIABLE} ({path}): {cause}"),
            )
        })?),
        None => options.get_variable("AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    };
    let headers = token
        .as_deref()
        .map(|token| ("authorization", token.trim()));
    let (status, body) = send_http_request("GET", url, headers.as_slice(), "")?;
    if status != 200 {
        return Err(error::from_response(
            "sign in",
            CONTAINER_ROLE,
            status,
            &String::from_utf8_lossy(&body),
        ));
    }
    let json: Value =
        serde_json::from_slice(&body).map_err(|_| create_missing_field_error("JSON"))?;
    let credential = AwsCredential {
        key_id: get_string(&json, "AccessKeyId")?.to_owned(),
        secret_key: get_string(&json, "SecretAccessKey")?.to_owned(),
        token: json["Token"].as_str().map(String::from),
    };
    Ok((
        credential,
        json["Expiration"]
            .as_str()
            .and_then(|time| time.parse().ok()),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_url_must_be_local_or_encrypted() {
        for url in [
            "http://127.0.0.1:8080/role",
            "http://localhost/",
            "http://[::1]/",
            "https://example.com/",
        ] {
            assert!(validate_container_url(url).is_ok(), "{url}");
        }
        for url in [
            "http://example.com/",
            "http://192.0.2.1/",
            "http://localhost.example.com/",
            "role",
        ] {
            assert_eq!(
                validate_container_url(url).unwrap_err().class(),
                ErrorClass::InvalidOption,
                "{url}"
            );
        }
    }
}
