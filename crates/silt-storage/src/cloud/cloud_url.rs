//! Canonicalization and parsing of cloud URLs.
//!
//! Errors never include the URL, because a malformed one may contain a secret.

use silt_types::{Error, ErrorClass, FileUrl, Result};

/// A credential is sent to the host in an Azure URL, so that host must be Azure's.
const AZURE_DOMAINS: [&str; 3] = [
    "core.windows.net",
    "core.usgovcloudapi.net",
    "core.chinacloudapi.cn",
];

const ONELAKE_DOMAIN: &str = "fabric.microsoft.com";

/// A provider of object storage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Azure,
    Gcp,
}

impl Cloud {
    fn from_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" | "s3n" => Some(Self::Aws),
            "abfss" | "abfs" | "wasbs" | "wasb" => Some(Self::Azure),
            "gs" => Some(Self::Gcp),
            _ => None,
        }
    }

    /// The scheme of canonical URLs.
    pub fn scheme(self) -> &'static str {
        match self {
            Self::Aws => "s3",
            Self::Azure => "abfss",
            Self::Gcp => "gs",
        }
    }
}

/// The parts of a canonical cloud URL.
#[derive(Clone, Copy)]
pub struct CloudUrl<'a> {
    pub cloud: Cloud,
    pub url: &'a str,
    /// The URL of the bucket or container.
    pub root: &'a str,
    pub bucket: &'a str,
    /// The storage account and its domain, on Azure.
    pub account: &'a str,
    pub domain: &'a str,
}

impl<'a> CloudUrl<'a> {
    /// Parses the canonical `url`. Returns `None` if it is not a cloud URL.
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let authority = rest.split('/').next()?;
        let (bucket, host) = authority.split_once('@').unwrap_or((authority, ""));
        let (account, domain) = host.split_once(".dfs.").unwrap_or_default();
        let root = &url[..url.len() - rest.len() + authority.len()];
        Some(Self {
            cloud: Cloud::from_scheme(scheme)?,
            url,
            root,
            bucket,
            account,
            domain,
        })
    }

    /// Returns `true` if the URL is in Microsoft Fabric's OneLake.
    pub fn is_onelake(&self) -> bool {
        self.domain == ONELAKE_DOMAIN
    }

    /// Returns the prefix of the keys below this directory, which is empty at the root.
    pub fn format_key_prefix(&self) -> String {
        self.url[self.root.len()..]
            .strip_prefix('/')
            .map_or_else(String::new, |path| format!("{path}/"))
    }
}

/// Returns the canonical form of the URL `<scheme>:<rest>`.
pub fn canonicalize_url(scheme: &str, rest: &str) -> Result<FileUrl> {
    let cloud = Cloud::from_scheme(scheme);
    if cloud.is_none() && scheme != "memory" {
        let error = Error::unsupported(format!("the scheme `{scheme}`"));
        return Err(error.with_hint("use a path, or an s3://, abfss://, wasbs:// or gs:// URL"));
    }
    let rest = rest.strip_prefix("//").unwrap_or_default();
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    if path
        .split_once('?')
        .is_some_and(|(_, query)| query.split('&').any(|field| field.starts_with("sig=")))
    {
        return Err(create_invalid_path_error("the URL contains a SAS token")
            .with_hint("give it as AZURE_SAS_TOKEN in WITH (CREDENTIAL (...))"));
    }
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => {
                segments.pop().ok_or_else(|| {
                    create_invalid_path_error("`..` in the URL refers to a path above the bucket")
                })?;
            }
            name => segments.push(name),
        }
    }
    let root = match cloud {
        Some(Cloud::Azure) => canonicalize_azure_root(authority)?,
        _ if is_valid_name(authority, "-._") => {
            format!("{}://{authority}", cloud.map_or("memory", Cloud::scheme))
        }
        _ => {
            let hint = format!(
                "write {scheme}://bucket/path, and give any keys in WITH (CREDENTIAL (...))"
            );
            return Err(
                create_invalid_path_error("the URL has no valid bucket name").with_hint(hint),
            );
        }
    };
    let url = segments
        .into_iter()
        .fold(root, |url, segment| url + "/" + segment);
    Ok(FileUrl::from_canonical(url))
}

fn canonicalize_azure_root(authority: &str) -> Result<String> {
    let (container, host) = authority.split_once('@').unwrap_or_default();
    let host = host.to_ascii_lowercase();
    if host.ends_with(ONELAKE_DOMAIN) {
        if is_valid_name(container, "-_.") && parse_onelake_host(&host).is_some() {
            return Ok(format!("abfss://{container}@onelake.dfs.{ONELAKE_DOMAIN}"));
        }
        return Err(create_invalid_path_error("the URL names no OneLake workspace").with_hint(
            "write abfss://workspace@onelake.dfs.fabric.microsoft.com/item.Lakehouse/path, with GUIDs if the \
             workspace's name has spaces; give a private link's address as ENDPOINT",
        ));
    }
    let container = container.to_ascii_lowercase();
    let (account, domain) = host
        .split_once(".dfs.")
        .or_else(|| host.split_once(".blob."))
        .unwrap_or_default();
    if is_valid_name(container.trim_start_matches('$'), "-")
        && is_valid_name(account, "")
        && AZURE_DOMAINS.contains(&domain)
    {
        return Ok(format!("abfss://{container}@{account}.dfs.{domain}"));
    }
    Err(
        create_invalid_path_error("the URL names no Azure container")
            .with_hint("write abfss://container@account.dfs.core.windows.net/path"),
    )
}

/// Returns the region in a OneLake `host`, which is empty for the global endpoint.
fn parse_onelake_host(host: &str) -> Option<&str> {
    let labels = host.strip_suffix(ONELAKE_DOMAIN)?;
    let prefix = ["onelake.dfs.", "onelake.blob.", "api.onelake."]
        .iter()
        .find_map(|end| labels.strip_suffix(end))?;
    if prefix.is_empty() {
        return Some(prefix);
    }
    prefix
        .strip_suffix('-')
        .filter(|region| is_valid_name(region, ""))
}

/// Returns the region of a regional OneLake `url`, which the canonical URL omits.
pub fn parse_onelake_region(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://")?;
    if Cloud::from_scheme(&scheme.to_ascii_lowercase()) != Some(Cloud::Azure) {
        return None;
    }
    let (_, host) = rest.split('/').next()?.split_once('@')?;
    parse_onelake_host(&host.to_ascii_lowercase())
        .filter(|region| !region.is_empty())
        .map(String::from)
}

/// Returns `true` if `name` starts with an ASCII letter or digit and contains only those and `punctuation`.
pub fn is_valid_name(name: &str, punctuation: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || punctuation.contains(character))
}

fn create_invalid_path_error(message: &str) -> Error {
    Error::new(ErrorClass::InvalidPath, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_splits_bucket_account_and_prefix() {
        let s3 = CloudUrl::parse("s3://lake/a/b").unwrap();
        assert_eq!(
            (s3.cloud, s3.root, s3.bucket, s3.account),
            (Cloud::Aws, "s3://lake", "lake", "")
        );
        assert_eq!(s3.format_key_prefix(), "a/b/");

        let azure = CloudUrl::parse("abfss://c@acct.dfs.core.windows.net").unwrap();
        assert_eq!(
            (azure.bucket, azure.account, azure.domain),
            ("c", "acct", "core.windows.net")
        );
        assert_eq!(azure.format_key_prefix(), "");
        assert!(!azure.is_onelake());

        assert!(
            CloudUrl::parse("abfss://w@onelake.dfs.fabric.microsoft.com/x")
                .unwrap()
                .is_onelake()
        );
        assert!(CloudUrl::parse("file:///a").is_none());
    }

    #[test]
    fn only_regional_onelake_host_has_region() {
        for (url, expected) in [
            (
                "abfss://w@WestUS2-onelake.dfs.fabric.microsoft.com/x",
                Some("westus2"),
            ),
            (
                "wasbs://w@westus-api.onelake.fabric.microsoft.com",
                Some("westus"),
            ),
            ("abfss://w@onelake.dfs.fabric.microsoft.com/x", None),
            (
                "abfss://c@acct.dfs.core.windows.net/w@westus-onelake.dfs.fabric.microsoft.com",
                None,
            ),
            ("s3://w@westus-onelake.dfs.fabric.microsoft.com", None),
        ] {
            assert_eq!(parse_onelake_region(url).as_deref(), expected, "{url}");
        }
    }
}
