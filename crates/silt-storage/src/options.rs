//! Storage options: credentials, endpoints and encryption, and which combinations are valid.

use std::collections::BTreeMap;
use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use silt_types::{Error, ErrorClass, Result, find_nearest_name};

use crate::cloud::{Cloud, parse_onelake_region};

/// The credential and settings with which a store is opened.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StorageOptions {
    /// The values by their upper-case names in `WITH (CREDENTIAL (...) ENCRYPTION (...))`.
    pub keys: BTreeMap<String, String>,
    /// If `true`, only `keys` are used, and never this process's environment, profile or role.
    pub denies_ambient_credentials: bool,
}

/// A set of keys that are used together.
struct CredentialType {
    cloud: Cloud,
    required: &'static [&'static str],
    optional: &'static [&'static str],
}

const CREDENTIAL_TYPES: &[CredentialType] = &[
    CredentialType {
        cloud: Cloud::Aws,
        required: &["AWS_ACCESS_KEY", "AWS_SECRET_KEY"],
        optional: &["AWS_SESSION_TOKEN"],
    },
    CredentialType {
        cloud: Cloud::Aws,
        required: &["AWS_ROLE_ARN"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Aws,
        required: &[],
        optional: &["AWS_REQUEST_PAYER", "AWS_ACCESS_POINT"],
    },
    CredentialType {
        cloud: Cloud::Azure,
        required: &["AZURE_SAS_TOKEN"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Azure,
        required: &["AZURE_ACCOUNT_KEY"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Azure,
        required: &["AZURE_BEARER_TOKEN"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Azure,
        required: &["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Gcp,
        required: &["GCP_SERVICE_ACCOUNT_KEY"],
        optional: &[],
    },
    CredentialType {
        cloud: Cloud::Gcp,
        required: &["GCP_OAUTH_TOKEN"],
        optional: &[],
    },
];
const ENDPOINT_KEYS: [&str; 2] = ["ENDPOINT", "REGION"];
const ENCRYPTION_KEYS: [&str; 2] = ["TYPE", "MASTER_KEY"];

impl CredentialType {
    fn iter_names(&self) -> impl Iterator<Item = &'static str> {
        self.required.iter().chain(self.optional).copied()
    }
}

fn iter_known_names() -> impl Iterator<Item = &'static str> {
    CREDENTIAL_TYPES
        .iter()
        .flat_map(CredentialType::iter_names)
        .chain(ENDPOINT_KEYS)
        .chain(ENCRYPTION_KEYS)
}

fn create_wrong_scheme_error(name: &str, cloud: Option<Cloud>) -> Error {
    let scheme = cloud.map_or("file", Cloud::scheme);
    Error::new(
        ErrorClass::CredentialsNotAllowed,
        format!("`{name}` does not apply to {scheme}:// URLs"),
    )
}

impl StorageOptions {
    /// Returns an error if a key is unknown to every store.
    pub fn validate_key_names(&self) -> Result<()> {
        let Some(name) = self
            .keys
            .keys()
            .find(|name| iter_known_names().all(|known| known != *name))
        else {
            return Ok(());
        };
        let hint = match find_nearest_name(name, iter_known_names()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!(
                "the keys are {}",
                iter_known_names().collect::<Vec<_>>().join(", ")
            ),
        };
        Err(Error::new(
            ErrorClass::UnknownOption,
            format!("unknown credential key `{name}`"),
        )
        .with_hint(hint))
    }

    /// Sets `REGION`, unless it is set, to the region in the host of `url`. Only OneLake URLs have one.
    ///
    /// Call this before `url` is canonicalized, which removes the region.
    #[must_use]
    pub fn with_region_of(mut self, url: &str) -> Self {
        if let Some(region) = parse_onelake_region(url) {
            self.keys.entry("REGION".into()).or_insert(region);
        }
        self
    }

    /// Returns an error if the keys are incomplete or do not apply to `cloud`, which is `None` for local files.
    pub(crate) fn validate(&self, cloud: Option<Cloud>) -> Result<()> {
        self.validate_key_names()?;
        for credential_type in CREDENTIAL_TYPES {
            self.validate_credential(credential_type, cloud)?;
        }
        if cloud.is_none()
            && let Some(name) = self.find_first_name(ENDPOINT_KEYS)
        {
            return Err(create_wrong_scheme_error(name, cloud));
        }
        if self.find_first_name(ENCRYPTION_KEYS).is_some() {
            self.validate_encryption(cloud)?;
        }
        Ok(())
    }

    fn validate_credential(
        &self,
        credential_type: &CredentialType,
        cloud: Option<Cloud>,
    ) -> Result<()> {
        let Some(name) = self.find_first_name(credential_type.iter_names()) else {
            return Ok(());
        };
        if Some(credential_type.cloud) != cloud {
            return Err(create_wrong_scheme_error(name, cloud));
        }
        if let Some(missing) = credential_type
            .required
            .iter()
            .find(|name| self.get_key(name).is_none())
        {
            return Err(Error::new(
                ErrorClass::CredentialsRequired,
                format!("the credential requires `{missing}`"),
            ));
        }
        // Every value but this JSON document can become part of an HTTP header.
        for name in credential_type
            .iter_names()
            .filter(|name| *name != "GCP_SERVICE_ACCOUNT_KEY")
        {
            if self
                .get_key(name)
                .is_some_and(|value| value.contains(char::is_control))
            {
                return Err(Error::new(
                    ErrorClass::InvalidOption,
                    format!("`{name}` contains a control character"),
                ));
            }
        }
        Ok(())
    }

    fn validate_encryption(&self, cloud: Option<Cloud>) -> Result<()> {
        if cloud != Some(Cloud::Aws) {
            let class = if cloud == Some(Cloud::Azure) {
                ErrorClass::EncryptionNotOnAzure
            } else {
                ErrorClass::EncryptionNotAllowed
            };
            let scheme = cloud.map_or("file", Cloud::scheme);
            return Err(Error::new(
                class,
                format!("ENCRYPTION applies only to S3, and not to {scheme}:// URLs"),
            ));
        }
        if !self
            .get_encryption_key("TYPE")?
            .eq_ignore_ascii_case("AWS_SSE_C")
        {
            return Err(Error::new(
                ErrorClass::EncryptionUnexpected,
                "`TYPE` in ENCRYPTION must be 'AWS_SSE_C'",
            ));
        }
        if !BASE64_STANDARD
            .decode(self.get_encryption_key("MASTER_KEY")?)
            .is_ok_and(|key| key.len() == 32)
        {
            return Err(Error::new(
                ErrorClass::EncryptionUnexpected,
                "`MASTER_KEY` must be 32 bytes in base64",
            ));
        }
        Ok(())
    }

    fn get_encryption_key(&self, name: &str) -> Result<&str> {
        self.get_key(name).ok_or_else(|| {
            Error::new(
                ErrorClass::EncryptionRequired,
                format!("ENCRYPTION requires `{name}`"),
            )
        })
    }

    fn find_first_name(
        &self,
        names: impl IntoIterator<Item = &'static str>,
    ) -> Option<&'static str> {
        names.into_iter().find(|name| self.keys.contains_key(*name))
    }

    /// Returns the trimmed value of the key `name`, or `None` if it is missing or blank.
    pub(crate) fn get_key(&self, name: &str) -> Option<&str> {
        self.keys
            .get(name)
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// Returns the trimmed environment variable `name`, or `None` if it is blank or ambient credentials are denied.
    pub(crate) fn get_variable(&self, name: &str) -> Option<String> {
        if self.denies_ambient_credentials {
            return None;
        }
        Some(std::env::var(name).ok()?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(crate) fn is_variable_true(&self, name: &str) -> bool {
        self.get_variable(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true") || value == "1")
    }

    /// Returns an error if ambient credentials are denied. Call it before every use of one.
    pub(crate) fn require_ambient_credentials(&self) -> Result<()> {
        if self.denies_ambient_credentials {
            return Err(Error::new(
                ErrorClass::PermissionDenied,
                "no keys are given, and only the admin may use the server's own credentials",
            )
            .with_hint("use a volume, an external location, a named credential or inline keys"));
        }
        Ok(())
    }

    /// Returns options with the same endpoint and region, and with `keys` as the credential.
    pub(crate) fn with_credential(
        &self,
        keys: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        let mut options = self.clone();
        options
            .keys
            .retain(|name, _| ENDPOINT_KEYS.contains(&name.as_str()));
        options.keys.extend(
            keys.into_iter()
                .map(|(name, value)| (name.to_owned(), value)),
        );
        options
    }
}

/// Prints the names of the keys and never their values.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("StorageOptions")
            .field("keys", &self.keys.keys())
            .field(
                "denies_ambient_credentials",
                &self.denies_ambient_credentials,
            )
            .finish()
    }
}
