//! The `cloudFiles.*` options for file notifications.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use silt_types::{Error, ErrorClass, Result, find_nearest_name};

use crate::StorageOptions;
use crate::cloud::Cloud::{self, Aws, Azure, Gcp};
use crate::cloud::is_valid_name;

const TAG_PREFIX: &str = "resourceTag.";
const MAX_FETCH_PARALLELISM: usize = 64;

macro_rules! options {
    ($($name:literal $clouds:tt $doc:literal;)*) => {
        /// The name, without `cloudFiles.`, and description of each option. `resourceTag.` is a prefix.
        pub const NOTIFICATION_OPTIONS: &[(&str, &str)] = &[$(($name, $doc),)*];

        /// The clouds to which each option applies.
        const OPTION_CLOUDS: &[(&str, &[Cloud])] = &[$(($name, &$clouds),)*];
    };
}

options! {
    "fetchParallelism" [Aws, Azure, Gcp] "How many threads read the queue; 1 by default.";
    "resourceTag." [Aws, Azure, Gcp] "With a key after the dot, a tag for the resources that silt creates.";
    "pathRewrites" [] "Rejected: silt has no mounts, so a file has only its own URL.";
    "queueUrl" [Aws] "An SQS queue to read, instead of creating one.";
    "region" [Aws] "The AWS region of the bucket and the queue.";
    "restrictNotificationSetupToSameAWSAccountId" [Aws] "Let only a bucket of the topic's own account publish to it.";
    "awsAccessKey" [Aws] "The access key for SNS and SQS, with `awsSecretKey`.";
    "awsSecretKey" [Aws] "The secret of `awsAccessKey`.";
    "roleArn" [Aws] "A role to assume for SNS and SQS.";
    "roleExternalId" [Aws] "The external id with which the role is assumed.";
    "roleSessionName" [Aws] "The session name with which the role is assumed; `silt` by default.";
    "stsEndpoint" [Aws] "The STS endpoint at which the role is assumed.";
    "queueName" [Azure] "A queue in the storage account to read, instead of creating one.";
    "resourceGroup" [Azure] "The storage account's resource group.";
    "subscriptionId" [Azure] "The Azure subscription that holds `resourceGroup`.";
    "connectionString" [Azure] "The storage account's connection string, with a key or a SAS token, for the queue.";
    "tenantId" [Azure] "The tenant of the service principal.";
    "clientId" [Azure] "The service principal's id.";
    "clientSecret" [Azure] "The service principal's secret.";
    "subscription" [Gcp] "A Pub/Sub subscription to read, instead of creating one.";
    "projectId" [Gcp] "The Google Cloud project of the topic and the subscription.";
    "client" [Gcp] "The service account's client id.";
    "clientEmail" [Gcp] "The service account's address, with `privateKey` and `privateKeyId`.";
    "privateKey" [Gcp] "The service account's private key, in PEM.";
    "privateKeyId" [Gcp] "The id of `privateKey`.";
}

/// The options that are aliases of a credential's keys.
const CREDENTIAL_OPTIONS: [(&str, &str); 5] = [
    ("awsAccessKey", "AWS_ACCESS_KEY"),
    ("awsSecretKey", "AWS_SECRET_KEY"),
    ("tenantId", "AZURE_TENANT_ID"),
    ("clientId", "AZURE_CLIENT_ID"),
    ("clientSecret", "AZURE_CLIENT_SECRET"),
];
const SERVICE_ACCOUNT_OPTIONS: [&str; 4] = ["client", "clientEmail", "privateKey", "privateKeyId"];

const ROLE_OPTIONS: [&str; 3] = ["roleExternalId", "roleSessionName", "stsEndpoint"];
const RESERVED_TAGS: [&str; 5] = ["", "vendor", "streamId", "path", "checkpointLocation"];

/// Options whose names are known and apply to the source's cloud.
pub struct NotificationOptions<'a>(&'a BTreeMap<String, String>);

/// Returns the error "`cloudFiles.<name>` <problem>".
pub fn create_option_error(name: &str, problem: &str) -> Error {
    Error::new(
        ErrorClass::InvalidOption,
        format!("`cloudFiles.{name}` {problem}"),
    )
}

fn validate_option_name(
    name: &str,
    cloud: Option<Cloud>,
    storage_options: &StorageOptions,
) -> Result<()> {
    let declared_name = if name.starts_with(TAG_PREFIX) {
        TAG_PREFIX
    } else {
        name
    };
    let Some((_, clouds)) = OPTION_CLOUDS
        .iter()
        .find(|(known, _)| *known == declared_name)
    else {
        let error = Error::new(
            ErrorClass::UnknownOption,
            format!("unknown option `cloudFiles.{name}`"),
        );
        return Err(
            match find_nearest_name(name, OPTION_CLOUDS.iter().map(|(known, _)| *known)) {
                Some(nearest) => error.with_hint(format!("did you mean `{nearest}`?")),
                None => error,
            },
        );
    };
    if clouds.is_empty() {
        return Err(Error::unsupported(format!("`cloudFiles.{name}`"))
            .with_hint("load the files by their own URL"));
    }
    if !cloud.is_some_and(|cloud| clouds.contains(&cloud)) {
        return Err(create_option_error(
            name,
            &format!(
                "does not apply to {}:// URLs",
                cloud.map_or("file", Cloud::scheme)
            ),
        ));
    }
    if storage_options.denies_ambient_credentials && matches!(name, "roleArn" | "stsEndpoint") {
        return Err(Error::new(
            ErrorClass::PermissionDenied,
            format!("only an admin may set `cloudFiles.{name}`"),
        ));
    }
    if name
        .strip_prefix(TAG_PREFIX)
        .is_some_and(|tag| RESERVED_TAGS.contains(&tag))
    {
        return Err(create_option_error(name, "is reserved"));
    }
    Ok(())
}

impl<'a> NotificationOptions<'a> {
    /// Validates the names in `options`. `cloud` is `None` for a local source.
    pub fn new(
        options: &'a BTreeMap<String, String>,
        cloud: Option<Cloud>,
        storage_options: &StorageOptions,
    ) -> Result<Self> {
        for name in options.keys() {
            validate_option_name(name, cloud, storage_options)?;
        }
        Ok(Self(options))
    }

    /// Returns the trimmed value of the option `name`.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.trim())
    }

    /// Returns the option `name`, or the error "is required `purpose`".
    pub fn get_required(&self, name: &str, purpose: &str) -> Result<&'a str> {
        self.get(name)
            .ok_or_else(|| create_option_error(name, &format!("is required {purpose}")))
    }

    /// Parses the option `name`, which is `false` by default.
    pub fn parse_boolean(&self, name: &str) -> Result<bool> {
        let value = self.get(name).unwrap_or("false");
        value.to_lowercase().parse().map_err(|_| {
            create_option_error(name, &format!("must be true or false, not `{value}`"))
        })
    }

    /// Returns the number of threads that poll the queue.
    pub fn parse_fetch_parallelism(&self) -> Result<usize> {
        let value = self.get("fetchParallelism").unwrap_or("1");
        match value.parse() {
            Ok(thread_count @ 1..=MAX_FETCH_PARALLELISM) => Ok(thread_count),
            _ => {
                let problem =
                    format!("must be a number from 1 to {MAX_FETCH_PARALLELISM}, not `{value}`");
                Err(create_option_error("fetchParallelism", &problem))
            }
        }
    }

    /// Returns the tags for new resources.
    pub fn collect_tags(&self) -> BTreeMap<&'a str, &'a str> {
        let tags = self
            .0
            .iter()
            .filter_map(|(name, value)| Some((name.strip_prefix(TAG_PREFIX)?, value.as_str())));
        tags.chain([("vendor", "silt")]).collect()
    }

    /// Returns the storage options for queues: `file_options`, overridden by these options.
    pub fn create_queue_options(&self, file_options: &StorageOptions) -> Result<StorageOptions> {
        let mut keys: Vec<_> = CREDENTIAL_OPTIONS
            .iter()
            .filter_map(|(name, key)| Some((*key, self.get(name)?.to_owned())))
            .collect();
        if self.contains_any(&SERVICE_ACCOUNT_OPTIONS) {
            keys.push((
                "GCP_SERVICE_ACCOUNT_KEY",
                self.build_service_account_key()?.to_string(),
            ));
        }
        let mut queue_options = if keys.is_empty() {
            file_options.clone()
        } else {
            file_options.with_credential(keys)
        };
        for (name, key) in [("region", "REGION"), ("roleArn", "AWS_ROLE_ARN")] {
            if let Some(value) = self.get(name) {
                queue_options.keys.insert(key.to_owned(), value.to_owned());
            }
        }
        if self.contains_any(&ROLE_OPTIONS) && queue_options.get_key("AWS_ROLE_ARN").is_none() {
            return Err(create_option_error(
                "roleArn",
                "is required with the other role options",
            ));
        }
        Ok(queue_options)
    }

    fn contains_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.0.contains_key(*name))
    }

    fn build_service_account_key(&self) -> Result<Value> {
        let purpose = "with the other service account options";
        Ok(json!({
            "client_id": self.get("client"),
            "client_email": self.get_required("clientEmail", purpose)?,
            // A key that is pasted from its JSON file still has escaped line breaks.
            "private_key": self.get_required("privateKey", purpose)?.replace("\\n", "\n"),
            "private_key_id": self.get_required("privateKeyId", purpose)?,
        }))
    }
}

/// Returns the `value` of the option `name` if it is safe as one segment of a URL's path.
pub fn validate_path_segment<'a>(name: &str, value: &'a str) -> Result<&'a str> {
    if is_valid_name(value, "-_.:~") {
        Ok(value)
    } else {
        Err(create_option_error(name, "is not a valid name"))
    }
}
