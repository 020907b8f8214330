//! The tables and volumes of an attached Unity Catalog, and the temporary credentials that it vends.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use silt_storage::{Location, StorageOptions, send_http_request};
use silt_types::{Error, ErrorClass, FileUrl, Result};

use crate::{AccessMode, Catalog, Securable, SecurableType};

/// The JSON pointer of each value in a credential response, and the storage option that it sets.
const VENDED_KEYS: [(&str, &str); 10] = [
    ("/aws_temp_credentials/access_key_id", "AWS_ACCESS_KEY"),
    ("/aws_temp_credentials/secret_access_key", "AWS_SECRET_KEY"),
    ("/aws_temp_credentials/session_token", "AWS_SESSION_TOKEN"),
    ("/aws_temp_credentials/access_point", "AWS_ACCESS_POINT"),
    ("/r2_temp_credentials/access_key_id", "AWS_ACCESS_KEY"),
    ("/r2_temp_credentials/secret_access_key", "AWS_SECRET_KEY"),
    ("/r2_temp_credentials/session_token", "AWS_SESSION_TOKEN"),
    ("/azure_user_delegation_sas/sas_token", "AZURE_SAS_TOKEN"),
    ("/azure_aad/aad_token", "AZURE_BEARER_TOKEN"),
    ("/gcp_oauth_token/oauth_token", "GCP_OAUTH_TOKEN"),
];

const VENDING_HINT: &str = "on Databricks, the metastore must have external data access enabled, and the token's \
    user must have EXTERNAL USE SCHEMA on the schema";

pub(crate) fn create_not_browsable_error() -> Error {
    Error::unsupported("browsing an attached catalog")
        .with_hint("use its tables and volumes by name")
}

/// A client of the Unity Catalog REST API.
struct UnityClient {
    /// The options of `CREATE CATALOG … USING UNITY`.
    settings: BTreeMap<String, String>,
}

struct UnityResponse {
    status: u16,
    body: Value,
}

impl UnityResponse {
    /// Returns the body of a successful response about the securable `name`.
    fn into_body(self, name: &str) -> Result<Value> {
        let class = match self.status {
            200 => return Ok(self.body),
            401 | 403 => ErrorClass::PermissionDenied,
            _ => ErrorClass::Io,
        };
        let message = self.body["message"].as_str().unwrap_or_default();
        Err(Error::new(
            class,
            format!(
                "Unity Catalog answered {} for {name}: {message:.300}",
                self.status
            ),
        ))
    }
}

impl UnityClient {
    fn get_setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str)
    }

    fn send_request(
        &self,
        method: &str,
        api_version: &str,
        path: &str,
        body: String,
    ) -> Result<UnityResponse> {
        let base_url = self
            .get_setting("URL")
            .unwrap_or_default()
            .trim_end_matches('/');
        let url = format!("{base_url}/api/{api_version}/unity-catalog/{path}");
        let authorization = format!("Bearer {}", self.get_setting("TOKEN").unwrap_or_default());
        let headers = [
            ("authorization", authorization.as_str()),
            ("content-type", "application/json"),
        ];
        let (status, body) = send_http_request(method, &url, &headers, body)?;
        Ok(UnityResponse {
            status,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        })
    }

    /// Returns the `TableInfo` or `VolumeInfo` of `securable`. `resource` is `table` or `volume`.
    fn fetch_info(&self, securable: &Securable, resource: &str) -> Result<Value> {
        let (local_catalog, name_in_catalog) = securable.name.split_once('.').unwrap_or_default();
        let remote_name = format!(
            "{}.{name_in_catalog}",
            self.get_setting("CATALOG").unwrap_or(local_catalog)
        );
        let encoded_parts: Vec<_> = remote_name
            .split('.')
            .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string())
            .collect();
        let response = self.send_request(
            "GET",
            "2.1",
            &format!("{resource}s/{}", encoded_parts.join(".")),
            String::new(),
        )?;
        if response.status == 404 {
            return Err(securable.kind.create_not_found_error(&securable.name));
        }
        response.into_body(&securable.name)
    }

    /// Returns the storage options in the response to a credential `request` for the securable `name`.
    fn fetch_credentials(
        &self,
        name: &str,
        resource: &str,
        request: &Value,
    ) -> Result<BTreeMap<String, String>> {
        let path = format!("temporary-{resource}-credentials");
        // The open-source server has this endpoint in API 2.1, and Databricks documents it in 2.0.
        let mut response = self.send_request("POST", "2.1", &path, request.to_string())?;
        if response.status == 404 {
            response = self.send_request("POST", "2.0", &path, request.to_string())?;
        }
        let body = response
            .into_body(name)
            .map_err(|error| error.with_hint(VENDING_HINT))?;
        let mut keys = BTreeMap::new();
        for (pointer, key) in VENDED_KEYS {
            if let Some(value) = body.pointer(pointer).and_then(Value::as_str) {
                keys.insert(key.to_owned(), value.to_owned());
            }
        }
        if keys.is_empty() {
            return Err(Error::unsupported(format!(
                "the type of credential that Unity Catalog vended for {name}"
            ))
            .with_hint(
                "silt accepts credentials for S3, Cloudflare R2, Azure and Google Cloud Storage",
            ));
        }
        Ok(keys)
    }
}

/// Returns the canonical URL of a `storage_location`, and the options that its host implies.
///
/// `r2://bucket@account.r2.cloudflarestorage.com/path` becomes an S3 URL with that host as its endpoint.
fn parse_storage_location(location: &str) -> Result<(FileUrl, StorageOptions)> {
    let mut options = StorageOptions {
        keys: BTreeMap::new(),
        denies_ambient_credentials: true,
    }
    .with_region_of(location);
    let Some(rest) = location.strip_prefix("r2://") else {
        return Ok((Location::canonicalize(location)?, options));
    };
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (bucket, host) = authority.split_once('@').unwrap_or_default();
    let is_host_name = host
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
    if !is_host_name || !host.ends_with(".r2.cloudflarestorage.com") {
        return Err(Error::new(
            ErrorClass::InvalidPath,
            "the `storage_location` from Unity Catalog is not a valid R2 URL",
        ));
    }
    options
        .keys
        .insert("ENDPOINT".into(), format!("https://{host}"));
    options.keys.insert("REGION".into(), "auto".into());
    Ok((
        Location::canonicalize(&format!("s3://{bucket}/{path}"))?,
        options,
    ))
}

impl Catalog {
    /// Returns the URL of a table or volume in an attached catalog, and temporary credentials for it.
    pub(crate) fn resolve_remote_storage(
        &self,
        securable: &Securable,
        mode: AccessMode,
    ) -> Result<(FileUrl, StorageOptions)> {
        let name = &securable.name;
        let catalog = self.get_securable(
            SecurableType::Catalog,
            name.split('.').next().unwrap_or_default(),
        )?;
        let settings = serde_json::from_str(&self.decrypt_secret(&catalog)?.unwrap_or_default())
            .map_err(Error::internal)?;
        let client = UnityClient { settings };
        let (resource, operation) = match (securable.kind, mode) {
            (SecurableType::Table, AccessMode::Read) => ("table", "READ"),
            (SecurableType::Table, AccessMode::Write) => ("table", "READ_WRITE"),
            (_, AccessMode::Read) => ("volume", "READ_VOLUME"),
            (_, AccessMode::Write) => ("volume", "WRITE_VOLUME"),
        };
        let info = client.fetch_info(securable, resource)?;
        let is_readable = resource == "volume" || info["data_source_format"] == "DELTA";
        let is_external = info[format!("{resource}_type")] == "EXTERNAL";
        if !is_readable || (mode == AccessMode::Write && !is_external) {
            return Err(Error::unsupported(format!(
                "the operation {operation} on the {resource} {name}"
            ))
            .with_hint("silt reads Delta tables, and writes only external tables and volumes"));
        }
        let (url, mut options) =
            parse_storage_location(info["storage_location"].as_str().unwrap_or_default())?;
        if self.get_home_url()?.contains_url(&url) {
            return Err(Error::new(
                ErrorClass::LocationOverlap,
                format!("{name} is inside SILT_HOME"),
            ));
        }
        if url.is_local() {
            return Ok((url, StorageOptions::default()));
        }
        let id_field = format!("{resource}_id");
        let request = json!({ &id_field: info[&id_field], "operation": operation });
        options
            .keys
            .extend(client.fetch_credentials(name, resource, &request)?);
        for key in ["ENDPOINT", "REGION"] {
            if let Some(value) = client.get_setting(key) {
                options.keys.insert(key.to_owned(), value.to_owned());
            }
        }
        Ok((url, options))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn r2_location_becomes_s3_url_with_endpoint() {
        let (url, options) =
            parse_storage_location("r2://lake@0a1b.r2.cloudflarestorage.com/tables/t/").unwrap();
        assert_eq!(url.as_str(), "s3://lake/tables/t");
        assert_eq!(
            options.keys["ENDPOINT"],
            "https://0a1b.r2.cloudflarestorage.com"
        );
        assert_eq!(options.keys["REGION"], "auto");
    }

    #[test]
    fn r2_location_in_another_domain_is_rejected() {
        for location in [
            "r2://lake/t",
            "r2://lake@example.com/t",
            "r2://lake@example.com#.r2.cloudflarestorage.com/t",
        ] {
            assert_eq!(
                parse_storage_location(location).unwrap_err().class(),
                ErrorClass::InvalidPath,
                "{location}"
            );
        }
    }
}
