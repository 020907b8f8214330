//! The credential, project and service endpoints that apply to a Google Cloud request.

use std::sync::Arc;

use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use serde_json::Value;
use silt_types::Result;

use super::file_system::CloudFileSystem;
use super::provider::{CredentialProvider, TOKEN_RETRY};
use super::rest::{RestClient, Signer};
use super::transport::{RETRY, SharedClient};
use super::{CloudUrl, error};
use crate::StorageOptions;

type GcpProvider = Arc<CredentialProvider<GcpCredential>>;

/// The Google Cloud configuration from the storage options and the environment.
pub struct GcpConfig<'a> {
    options: &'a StorageOptions,
    provider: GcpProvider,
}

impl<'a> GcpConfig<'a> {
    pub fn new(options: &'a StorageOptions) -> Result<Self> {
        Ok(Self {
            options,
            provider: find_provider(options)?,
        })
    }

    /// Returns a client of Cloud Storage.
    pub fn create_storage_client(&self) -> Result<RestClient> {
        self.create_client(
            self.get_storage_endpoint()
                .as_deref()
                .unwrap_or("https://storage.googleapis.com"),
        )
    }

    /// Returns a client of Pub/Sub.
    pub fn create_pubsub_client(&self) -> Result<RestClient> {
        // A token for a compatible store must not be sent to Google.
        let compatible_endpoint = self
            .get_storage_endpoint()
            .filter(|url| !url.contains(".googleapis.com"));
        let endpoint = self
            .get_emulator_url("PUBSUB_EMULATOR_HOST")
            .or(compatible_endpoint);
        self.create_client(
            endpoint
                .as_deref()
                .unwrap_or("https://pubsub.googleapis.com"),
        )
    }

    /// Returns the project of the service account in the options, or else the one that the environment gives.
    pub fn find_project(&self) -> Option<String> {
        if let Some(project) = self
            .options
            .get_key("GCP_SERVICE_ACCOUNT_KEY")
            .and_then(parse_project_id)
        {
            return Some(project);
        }
        if let Some(project) = self.options.get_variable("GOOGLE_CLOUD_PROJECT") {
            return Some(project);
        }
        let key_path = self
            .options
            .get_variable("GOOGLE_APPLICATION_CREDENTIALS")?;
        parse_project_id(&std::fs::read_to_string(key_path).ok()?)
    }

    fn get_storage_endpoint(&self) -> Option<String> {
        self.options
            .get_key("ENDPOINT")
            .map(String::from)
            .or_else(|| self.get_emulator_url("STORAGE_EMULATOR_HOST"))
    }

    fn get_emulator_url(&self, variable: &str) -> Option<String> {
        let host = self.options.get_variable(variable)?;
        Some(if host.contains("://") {
            host
        } else {
            format!("http://{host}")
        })
    }

    fn create_client(&self, url: &str) -> Result<RestClient> {
        RestClient::new(url, Signer::Gcp(self.provider.clone()))
    }
}

fn parse_project_id(service_account_key: &str) -> Option<String> {
    serde_json::from_str::<Value>(service_account_key).ok()?["project_id"]
        .as_str()
        .map(String::from)
}

fn find_provider(options: &StorageOptions) -> Result<GcpProvider> {
    if let Some(token) = options.get_key("GCP_OAUTH_TOKEN") {
        return Ok(CredentialProvider::from_static(
            "the given OAuth token",
            GcpCredential {
                bearer: token.to_owned(),
            },
        ));
    }
    if let Some(key) = options.get_key("GCP_SERVICE_ACCOUNT_KEY") {
        let builder = GoogleCloudStorageBuilder::new()
            .with_service_account_key(key)
            .with_http_connector(SharedClient);
        return build_provider("the given service account key", builder);
    }
    options.require_ambient_credentials()?;
    if options.get_variable("STORAGE_EMULATOR_HOST").is_some() {
        return Ok(CredentialProvider::from_static(
            "an emulator's token",
            GcpCredential {
                bearer: "emulator".into(),
            },
        ));
    }
    let builder = GoogleCloudStorageBuilder::from_env().with_retry(TOKEN_RETRY);
    build_provider("Google's application default credentials", builder)
}

fn build_provider(
    description: &'static str,
    builder: GoogleCloudStorageBuilder,
) -> Result<GcpProvider> {
    // `object_store` exposes its providers only through a store.
    let store = builder.with_bucket_name("unused").build();
    let store = store.map_err(|_| error::create_malformed_credential_error(description))?;
    Ok(CredentialProvider::new(description, store.credentials()))
}

/// Creates the store of the bucket in `url`, without sending a request.
pub(super) fn create_store(url: &CloudUrl, options: &StorageOptions) -> Result<CloudFileSystem> {
    let config = GcpConfig::new(options)?;
    let client = config.create_storage_client()?;
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(url.bucket)
        .with_base_url(&client.url)
        .with_credentials(config.provider)
        .with_retry(RETRY)
        .with_http_connector(SharedClient);
    CloudFileSystem::new(url, client.join(url.bucket), builder.build())
}
