//! The credential and service endpoints that apply to an Azure storage account.

use std::collections::HashMap;
use std::sync::Arc;

use object_store::azure::{AzureConfigKey, AzureCredential, MicrosoftAzureBuilder};
use silt_types::{Error, ErrorClass, Result};

use super::azure_principal::{SERVICE_PRINCIPAL, ServicePrincipal};
use super::file_system::CloudFileSystem;
use super::provider::{CredentialProvider, TOKEN_RETRY};
use super::rest::{RestClient, Signer};
use super::transport::{RETRY, SharedClient};
use super::{CloudUrl, error, is_valid_name};
use crate::StorageOptions;

/// The settings of `object_store` that select an ambient credential, in its order of precedence.
const AMBIENT_CREDENTIALS: [(AzureConfigKey, &str); 5] = [
    (AzureConfigKey::Token, "the bearer token in the environment"),
    (
        AzureConfigKey::AccessKey,
        "the account key in the environment",
    ),
    (
        AzureConfigKey::FederatedTokenFile,
        "the Azure workload identity",
    ),
    (AzureConfigKey::ClientSecret, SERVICE_PRINCIPAL),
    (AzureConfigKey::SasKey, "the SAS token in the environment"),
];

type AzureProvider = Arc<CredentialProvider<AzureCredential>>;

/// A key or token, with its description and the `object_store` setting that takes it.
struct Secret {
    description: &'static str,
    setting: AzureConfigKey,
    value: String,
}

/// The configuration of one storage account, from the storage options and the environment.
pub struct AzureConfig<'a> {
    url: CloudUrl<'a>,
    options: &'a StorageOptions,
    /// The fields of the connection string, by their lower-case names.
    connection: HashMap<String, String>,
    /// `false` if the connection string is from the environment.
    is_connection_explicit: bool,
}

impl<'a> AzureConfig<'a> {
    /// The order of precedence is `connection_string`, `options`, and the environment's connection string.
    pub fn new(
        url: &CloudUrl<'a>,
        options: &'a StorageOptions,
        connection_string: Option<&str>,
    ) -> Result<Self> {
        if url.is_onelake()
            && options
                .get_key("REGION")
                .is_some_and(|region| !is_valid_name(region, ""))
        {
            return Err(Error::new(
                ErrorClass::InvalidOption,
                "`REGION` is not the name of an Azure region",
            )
            .with_hint("a region has only letters and digits, as in westeurope"));
        }
        let ambient_string = options
            .get_variable("AZURE_STORAGE_CONNECTION_STRING")
            .unwrap_or_default();
        let mut connection = parse_connection_string(connection_string.unwrap_or(&ambient_string));
        if connection
            .get("accountname")
            .is_some_and(|account| account != url.account)
        {
            if connection_string.is_some() {
                let message = format!(
                    "`connectionString` is not for the storage account `{}`",
                    url.account
                );
                return Err(Error::new(ErrorClass::InvalidOption, message));
            }
            connection.clear();
        }
        Ok(Self {
            url: *url,
            options,
            connection,
            is_connection_explicit: connection_string.is_some(),
        })
    }

    fn get_blob_endpoint(&self) -> String {
        let CloudUrl {
            account, domain, ..
        } = self.url;
        let custom_endpoint = self
            .options
            .get_key("ENDPOINT")
            .map(String::from)
            .or_else(|| self.connection.get("blobendpoint").cloned())
            .or_else(|| self.options.get_variable("AZURE_STORAGE_ENDPOINT"));
        match (custom_endpoint, self.options.get_key("REGION")) {
            (Some(endpoint), _) => endpoint,
            (None, Some(region)) if self.url.is_onelake() => {
                format!("https://{region}-{account}.blob.{domain}")
            }
            (None, _) => format!("https://{account}.blob.{domain}"),
        }
    }

    /// Returns a client of the account's Queue service.
    pub fn create_queue_client(&self) -> Result<RestClient> {
        let blob_endpoint = self.get_blob_endpoint();
        let endpoint = match self.connection.get("queueendpoint") {
            Some(endpoint) => endpoint.trim_end_matches('/').to_owned(),
            None if blob_endpoint.contains(".blob.") => {
                blob_endpoint.replacen(".blob.", ".queue.", 1)
            }
            None => {
                return Err(Error::new(
                    ErrorClass::InvalidOption,
                    "the queue endpoint cannot be derived from the Blob endpoint",
                )
                .with_hint("give `cloudFiles.connectionString` with a QueueEndpoint"));
            }
        };
        let default_endpoint = format!("https://{}.queue.{}", self.url.account, self.url.domain);
        let has_custom_endpoint = ["queueendpoint", "blobendpoint"]
            .iter()
            .any(|name| self.connection.contains_key(*name));
        if self.options.denies_ambient_credentials
            && has_custom_endpoint
            && endpoint != default_endpoint
        {
            return Err(Error::new(
                ErrorClass::PermissionDenied,
                "only an admin may set an endpoint in `connectionString`",
            ));
        }
        RestClient::new(&endpoint, self.create_signer(self.find_storage_provider()?))
    }

    /// Returns a client of Azure Resource Manager, which accepts only a service principal.
    pub fn create_management_client(&self) -> Result<RestClient> {
        let (_, management_url) = self.get_sovereign_cloud_urls();
        let provider = self
            .find_principal(management_url, |name| {
                self.options.get_key(name).map(String::from)
            })
            .or_else(|| {
                self.find_principal(management_url, |name| self.options.get_variable(name))
            });
        let Some(provider) = provider else {
            return Err(Error::new(
                ErrorClass::CredentialsRequired,
                "setting up notifications on Azure requires a service principal",
            )
            .with_hint("give `cloudFiles.tenantId`, `clientId` and `clientSecret`, or name a queue with `queueName`"));
        };
        let custom_url = self.options.get_variable("AZURE_RESOURCE_MANAGER_URL");
        RestClient::new(
            custom_url.as_deref().unwrap_or(management_url),
            self.create_signer(provider),
        )
    }

    /// Returns the URLs of Microsoft Entra and of Resource Manager in the account's cloud.
    fn get_sovereign_cloud_urls(&self) -> (&'static str, &'static str) {
        match self.url.domain {
            "core.usgovcloudapi.net" => (
                "https://login.microsoftonline.us",
                "https://management.usgovcloudapi.net",
            ),
            "core.chinacloudapi.cn" => (
                "https://login.chinacloudapi.cn",
                "https://management.chinacloudapi.cn",
            ),
            _ => (
                "https://login.microsoftonline.com",
                "https://management.azure.com",
            ),
        }
    }

    fn get_authority_url(&self) -> String {
        self.options
            .get_variable("AZURE_AUTHORITY_HOST")
            .unwrap_or_else(|| self.get_sovereign_cloud_urls().0.into())
    }

    fn create_signer(&self, provider: AzureProvider) -> Signer {
        Signer::Azure {
            provider,
            account: self.url.account.to_owned(),
        }
    }

    /// Returns the first configured credential for blobs and queues.
    fn find_storage_provider(&self) -> Result<AzureProvider> {
        if self.is_connection_explicit
            && let Some(secret) = self.find_connection_secret()
        {
            return self.build_secret_provider(secret);
        }
        if let Some(secret) = self.find_option_secret() {
            return self.build_secret_provider(secret);
        }
        let get_option = |name: &str| self.options.get_key(name).map(String::from);
        if let Some(provider) = self.find_principal("https://storage.azure.com", get_option) {
            return Ok(provider);
        }
        if let Some(secret) = self.find_connection_secret() {
            return self.build_secret_provider(secret);
        }
        // The Azure CLI's variable, which `object_store` does not read.
        if let Some(value) = self.options.get_variable("AZURE_STORAGE_KEY") {
            let description = "the account key in the environment";
            return self.build_secret_provider(Secret {
                description,
                setting: AzureConfigKey::AccessKey,
                value,
            });
        }
        self.build_ambient_provider()
    }

    fn find_option_secret(&self) -> Option<Secret> {
        let candidates = [
            (
                "AZURE_SAS_TOKEN",
                AzureConfigKey::SasKey,
                "the given SAS token",
            ),
            (
                "AZURE_ACCOUNT_KEY",
                AzureConfigKey::AccessKey,
                "the given account key",
            ),
            (
                "AZURE_BEARER_TOKEN",
                AzureConfigKey::Token,
                "the given bearer token",
            ),
        ];
        candidates
            .into_iter()
            .find_map(|(name, setting, description)| {
                Some(Secret {
                    description,
                    setting,
                    value: self.options.get_key(name)?.to_owned(),
                })
            })
    }

    fn find_connection_secret(&self) -> Option<Secret> {
        let candidates = [
            (
                "accountkey",
                AzureConfigKey::AccessKey,
                "the connection string's account key",
            ),
            (
                "sharedaccesssignature",
                AzureConfigKey::SasKey,
                "the connection string's SAS token",
            ),
        ];
        candidates
            .into_iter()
            .find_map(|(name, setting, description)| {
                Some(Secret {
                    description,
                    setting,
                    value: self.connection.get(name)?.clone(),
                })
            })
    }

    fn build_secret_provider(&self, secret: Secret) -> Result<AzureProvider> {
        let builder = MicrosoftAzureBuilder::new().with_config(secret.setting, secret.value);
        self.build_provider(
            secret.description,
            builder.with_http_connector(SharedClient),
        )
    }

    fn build_ambient_provider(&self) -> Result<AzureProvider> {
        self.options.require_ambient_credentials()?;
        let builder = MicrosoftAzureBuilder::from_env()
            .with_retry(TOKEN_RETRY)
            .with_authority_host(self.get_authority_url());
        let description = match AMBIENT_CREDENTIALS
            .iter()
            .find(|(setting, _)| builder.get_config_value(setting).is_some())
        {
            Some((_, description)) => description,
            None if self.options.is_variable_true("AZURE_USE_AZURE_CLI") => "the Azure CLI's login",
            None => "the Azure managed identity",
        };
        self.build_provider(description, builder)
    }

    fn build_provider(
        &self,
        description: &'static str,
        builder: MicrosoftAzureBuilder,
    ) -> Result<AzureProvider> {
        // `object_store` exposes its providers only through a store.
        let store = builder
            .with_account(self.url.account)
            .with_container_name(self.url.bucket)
            .build();
        let store = store.map_err(|_| error::create_malformed_credential_error(description))?;
        Ok(CredentialProvider::new(description, store.credentials()))
    }

    /// Returns a provider of tokens for `resource`, if `get_setting` gives all parts of a service principal.
    fn find_principal(
        &self,
        resource: &str,
        get_setting: impl Fn(&str) -> Option<String>,
    ) -> Option<AzureProvider> {
        let principal = ServicePrincipal {
            authority_url: self.get_authority_url(),
            tenant_id: get_setting("AZURE_TENANT_ID")?,
            client_id: get_setting("AZURE_CLIENT_ID")?,
            client_secret: get_setting("AZURE_CLIENT_SECRET")?,
            scope: format!("{resource}/.default"),
        };
        Some(CredentialProvider::from_fetcher(
            SERVICE_PRINCIPAL,
            move || principal.fetch_token(),
        ))
    }
}

fn parse_connection_string(connection_string: &str) -> HashMap<String, String> {
    let fields = connection_string
        .split(';')
        .filter_map(|field| field.split_once('='));
    fields
        .map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned()))
        .collect()
}

/// Creates the store of the container in `url`, without sending a request.
pub(super) fn create_store(url: &CloudUrl, options: &StorageOptions) -> Result<CloudFileSystem> {
    let config = AzureConfig::new(url, options, None)?;
    let provider = config.find_storage_provider()?;
    let client = RestClient::new(
        &config.get_blob_endpoint(),
        config.create_signer(provider.clone()),
    )?;
    let builder = MicrosoftAzureBuilder::new()
        .with_account(url.account)
        .with_container_name(url.bucket)
        .with_endpoint(client.url.clone())
        .with_credentials(provider)
        .with_retry(RETRY)
        .with_http_connector(SharedClient);
    CloudFileSystem::new(url, client.join(url.bucket), builder.build())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Location;

    fn get_blob_endpoint(url: &str, options: StorageOptions) -> Result<String> {
        let canonical_url = Location::canonicalize(url)?;
        let options = StorageOptions {
            denies_ambient_credentials: true,
            ..options
        }
        .with_region_of(url);
        Ok(
            AzureConfig::new(&CloudUrl::parse(&canonical_url).unwrap(), &options, None)?
                .get_blob_endpoint(),
        )
    }

    #[test]
    fn blob_endpoint_keeps_domain_and_onelake_region() {
        for (url, expected) in [
            (
                "abfss://c@acct.dfs.core.chinacloudapi.cn/x",
                "https://acct.blob.core.chinacloudapi.cn",
            ),
            (
                "abfss://w@onelake.dfs.fabric.microsoft.com/x",
                "https://onelake.blob.fabric.microsoft.com",
            ),
            (
                "abfss://w@westus2-onelake.dfs.fabric.microsoft.com/x",
                "https://westus2-onelake.blob.fabric.microsoft.com",
            ),
        ] {
            assert_eq!(
                get_blob_endpoint(url, StorageOptions::default()).unwrap(),
                expected
            );
        }
    }

    #[test]
    fn onelake_region_cannot_change_domain() {
        let options = StorageOptions {
            keys: [("REGION".into(), "example.com/".into())].into(),
            denies_ambient_credentials: true,
        };
        let error =
            get_blob_endpoint("abfss://w@onelake.dfs.fabric.microsoft.com", options).unwrap_err();
        assert_eq!(error.class(), ErrorClass::InvalidOption);
    }
}
