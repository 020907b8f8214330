//! The region, credential and service endpoints that apply to an AWS request.

use object_store::aws::AwsCredential;
use silt_types::{Error, ErrorClass, Result};

use super::aws_credentials::{AwsProvider, find_provider};
use super::aws_profile::Profile;
use super::is_valid_name;
use super::provider::CredentialProvider;
use super::rest::{RestClient, Signer};
use crate::StorageOptions;

const DEFAULT_REGION: &str = "us-east-1";
const DEFAULT_DOMAIN: &str = "amazonaws.com";

/// The region prefix and DNS suffix of each partition that does not use [`DEFAULT_DOMAIN`].
const PARTITION_DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov"),
];

/// Returns the host of `service` in `region`, such as `sqs.eu-west-1.amazonaws.com`.
pub fn format_host(service: &str, region: &str) -> String {
    let partition = PARTITION_DOMAINS
        .iter()
        .find(|(prefix, _)| region.starts_with(prefix));
    let domain = partition.map_or(DEFAULT_DOMAIN, |(_, domain)| domain);
    format!("{service}.{region}.{domain}")
}

/// Returns `true` if `url` is an endpoint of Amazon S3 itself, and not of an S3-compatible store.
pub fn is_amazon_s3_url(url: &str) -> bool {
    let Ok(url) = url::Url::parse(url) else {
        return false;
    };
    let host = url.host_str().unwrap_or_default();
    let domains = PARTITION_DOMAINS
        .iter()
        .map(|(_, domain)| *domain)
        .chain([DEFAULT_DOMAIN]);
    let mut labels = domains
        .filter_map(|domain| host.strip_suffix(domain)?.strip_suffix('.'))
        .flat_map(|rest| rest.split('.'));
    // A compatible store behind a load balancer also has a host in Amazon's domain.
    !host.contains(".elb.") && labels.any(|label| label == "s3" || label.starts_with("s3-"))
}

/// The optional parameters of STS AssumeRole.
#[derive(Default)]
pub struct RoleOptions<'a> {
    pub external_id: Option<&'a str>,
    pub session_name: Option<&'a str>,
    pub sts_endpoint: Option<&'a str>,
}

/// The AWS configuration from the storage options, the environment and the profile.
pub struct AwsConfig {
    pub options: StorageOptions,
    profile: Profile,
    /// `None` sends requests unsigned.
    pub provider: Option<AwsProvider>,
    /// The configured region, which need not be the bucket's.
    pub region: String,
}

impl AwsConfig {
    /// Resolves the configuration without sending a request.
    pub fn new(options: &StorageOptions, role: &RoleOptions) -> Result<Self> {
        let profile = Profile::load(options)?;
        let region = options
            .get_key("REGION")
            .map(String::from)
            .or_else(|| options.get_variable("AWS_REGION"))
            .or_else(|| options.get_variable("AWS_DEFAULT_REGION"))
            .or_else(|| profile.get_setting("region"))
            .unwrap_or_else(|| DEFAULT_REGION.into());
        if !is_valid_name(&region, "-") {
            return Err(Error::new(
                ErrorClass::InvalidOption,
                "the AWS region (`REGION` or AWS_REGION) is malformed",
            )
            .with_hint("a region has only letters, digits and `-`, as in eu-west-1"));
        }
        let provider = find_provider(options, &profile, &region)?;
        let mut config = Self {
            options: options.clone(),
            profile,
            provider,
            region,
        };
        if let Some(role_arn) = options.get_key("AWS_ROLE_ARN") {
            config.provider = Some(config.assume_role(role_arn, role)?);
        }
        Ok(config)
    }

    /// Returns the custom endpoint of `service`, if one is configured.
    ///
    /// An `ENDPOINT` of Amazon S3 applies only to S3. Any other applies to every service.
    pub fn get_endpoint(&self, service: &str) -> Option<String> {
        if let Some(endpoint) = self.options.get_key("ENDPOINT")
            && (service == "s3" || !is_amazon_s3_url(endpoint))
        {
            return Some(endpoint.to_owned());
        }
        let service_variable = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
        [&service_variable, "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
            .iter()
            .find_map(|name| self.options.get_variable(name))
            .or_else(|| self.profile.get_setting("endpoint_url"))
    }

    /// Returns a signer for `service` in the configured region.
    fn create_signer(&self, service: &'static str) -> Signer {
        match &self.provider {
            Some(provider) => Signer::Aws {
                provider: provider.clone(),
                service,
                region: self.region.clone(),
            },
            None => Signer::Anonymous,
        }
    }

    /// Returns a client of `service`, such as `sqs`, in the configured region.
    pub fn create_client(&self, service: &'static str) -> Result<RestClient> {
        let url = self
            .get_endpoint(service)
            .unwrap_or_else(|| format!("https://{}", format_host(service, &self.region)));
        RestClient::new(&url, self.create_signer(service))
    }

    fn assume_role(&self, role_arn: &str, role: &RoleOptions) -> Result<AwsProvider> {
        let sts = match role.sts_endpoint {
            Some(url) => RestClient::new(url, self.create_signer("sts"))?,
            None => self.create_client("sts")?,
        };
        let role_arn = role_arn.to_owned();
        let session_name = role.session_name.unwrap_or("silt").to_owned();
        let external_id = role.external_id.map(String::from);
        Ok(CredentialProvider::from_fetcher(
            "the assumed AWS role",
            move || {
                let mut form = vec![
                    ("Action", "AssumeRole"),
                    ("Version", "2011-06-15"),
                    ("RoleArn", role_arn.as_str()),
                    ("RoleSessionName", session_name.as_str()),
                ];
                if let Some(external_id) = &external_id {
                    form.push(("ExternalId", external_id));
                }
                let response = sts
                    .request("POST", "/")
                    .form(&form)
                    .send(&format!("assume the role {role_arn}"))?;
                let credential = AwsCredential {
                    key_id: response.get_element("AccessKeyId")?,
                    secret_key: response.get_element("SecretAccessKey")?,
                    token: Some(response.get_element("SessionToken")?),
                };
                Ok((credential, response.get_element("Expiration")?.parse().ok()))
            },
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_uses_partition_domain() {
        for (region, expected) in [
            ("eu-west-1", "s3.eu-west-1.amazonaws.com"),
            ("us-gov-west-1", "s3.us-gov-west-1.amazonaws.com"),
            ("cn-north-1", "s3.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", "s3.eusc-de-east-1.amazonaws.eu"),
            ("us-iso-east-1", "s3.us-iso-east-1.c2s.ic.gov"),
            ("us-isob-east-1", "s3.us-isob-east-1.sc2s.sgov.gov"),
            ("eu-isoe-west-1", "s3.eu-isoe-west-1.cloud.adc-e.uk"),
            ("us-isof-south-1", "s3.us-isof-south-1.csp.hci.ic.gov"),
        ] {
            assert_eq!(format_host("s3", region), expected);
            assert!(
                is_amazon_s3_url(&format!("https://{expected}")),
                "{expected}"
            );
        }
    }

    #[test]
    fn compatible_store_is_not_amazon_s3() {
        for url in [
            "http://127.0.0.1:9000",
            "https://s3.example.com",
            "https://s3.amazonaws.com.example.com",
            "https://s3-gateway-1.eu-west-1.elb.amazonaws.com",
            "https://ec2-192-0-2-1.compute-1.amazonaws.com",
        ] {
            assert!(!is_amazon_s3_url(url), "{url}");
        }
        assert!(is_amazon_s3_url(
            "https://bucket.vpce-1a2b.s3.eu-west-1.vpce.amazonaws.com"
        ));
    }

    #[test]
    fn amazon_s3_endpoint_applies_only_to_s3() {
        let get_sts_url = |endpoint: &str| {
            let keys = [
                ("AWS_ACCESS_KEY", "a"),
                ("AWS_SECRET_KEY", "b"),
                ("REGION", "eusc-de-east-1"),
                ("ENDPOINT", endpoint),
            ];
            let keys = keys
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into();
            let config = AwsConfig::new(
                &StorageOptions {
                    keys,
                    denies_ambient_credentials: true,
                },
                &RoleOptions::default(),
            )
            .unwrap();
            config.create_client("sts").unwrap().url
        };
        assert_eq!(
            get_sts_url("https://s3.eusc-de-east-1.amazonaws.eu"),
            "https://sts.eusc-de-east-1.amazonaws.eu"
        );
        assert_eq!(
            get_sts_url("http://127.0.0.1:9000"),
            "http://127.0.0.1:9000"
        );
    }
}
