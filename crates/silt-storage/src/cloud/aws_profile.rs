//! The AWS profile in `~/.aws`.
//!
//! Static keys and `credential_process` are handled here. Single sign-on and role chains are delegated to the
//! AWS CLI.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use object_store::aws::AwsCredential;
use serde_json::Value;
use silt_types::{Error, ErrorClass, Result};

use super::aws_credentials::AwsProvider;
use super::provider::{CredentialProvider, TemporaryCredential};
use crate::StorageOptions;

const DESCRIPTION: &str = "the AWS profile";

/// The settings that only the AWS CLI can resolve.
const CLI_SETTINGS: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// The merged settings of one profile in the `config` and `credentials` files.
pub struct Profile {
    name: String,
    settings: HashMap<String, String>,
}

impl Profile {
    /// Loads the profile that AWS_PROFILE selects. It is empty if `options` deny ambient credentials.
    pub fn load(options: &StorageOptions) -> Result<Self> {
        let selected_name = options.get_variable("AWS_PROFILE");
        let name = selected_name.clone().unwrap_or_else(|| "default".into());
        let mut settings = HashMap::new();
        for (variable, file_name) in [
            ("AWS_CONFIG_FILE", "config"),
            ("AWS_SHARED_CREDENTIALS_FILE", "credentials"),
        ] {
            let default_path = options
                .get_variable("HOME")
                .map(|home| format!("{home}/.aws/{file_name}"));
            if let Some(path) = options.get_variable(variable).or(default_path)
                && let Ok(ini) = std::fs::read_to_string(path)
            {
                settings.extend(parse_section(&ini, &name));
            }
        }
        if selected_name.is_some() && settings.is_empty() {
            return Err(Error::new(
                ErrorClass::InvalidOption,
                format!("AWS_PROFILE is `{name}`, but ~/.aws has no such profile"),
            ));
        }
        Ok(Self { name, settings })
    }

    /// Returns the setting `name`, or `None` if it is missing or empty.
    pub fn get_setting(&self, name: &str) -> Option<String> {
        self.settings
            .get(name)
            .filter(|value| !value.is_empty())
            .cloned()
    }

    /// Returns a provider of the profile's credential, or `None` if it defines none.
    pub fn create_provider(&self) -> Option<AwsProvider> {
        let command: Vec<String> = if CLI_SETTINGS
            .iter()
            .any(|name| self.settings.contains_key(*name))
        {
            [
                "aws",
                "configure",
                "export-credentials",
                "--format",
                "process",
                "--profile",
                &self.name,
            ]
            .map(String::from)
            .into()
        } else if let Some(key_id) = self.get_setting("aws_access_key_id") {
            let secret_key = self.get_setting("aws_secret_access_key")?;
            let token = self.get_setting("aws_session_token");
            return Some(CredentialProvider::from_static(
                DESCRIPTION,
                AwsCredential {
                    key_id,
                    secret_key,
                    token,
                },
            ));
        } else {
            vec![
                "sh".into(),
                "-c".into(),
                self.get_setting("credential_process")?,
            ]
        };
        let name = self.name.clone();
        Some(CredentialProvider::from_fetcher(DESCRIPTION, move || {
            run_credential_process(&command).ok_or_else(|| {
                Error::new(ErrorClass::PermissionDenied, format!("the AWS profile `{name}` returned no credential"))
                    .with_hint("`aws configure export-credentials` shows why; single sign-on needs `aws sso login`")
            })
        }))
    }
}

/// Returns the top-level settings in the section of `profile`.
fn parse_section(ini: &str, profile: &str) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let mut is_in_section = false;
    let mut is_nested = false;
    for line in ini
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        if let Some((heading, _)) = line
            .trim()
            .strip_prefix('[')
            .and_then(|rest| rest.split_once(']'))
        {
            is_in_section = heading.strip_prefix("profile ").unwrap_or(heading).trim() == profile;
            is_nested = false;
        } else if is_in_section && let Some((name, value)) = line.split_once('=') {
            // Indented lines after `s3 =` are settings of that service.
            if !(is_nested && line.starts_with(char::is_whitespace)) {
                is_nested = value.trim().is_empty();
                settings.push((name.trim().to_lowercase(), value.trim().to_owned()));
            }
        }
    }
    settings
}

/// Runs `command` and parses its output. Error output is discarded, because it may contain secrets.
fn run_credential_process(command: &[String]) -> Option<TemporaryCredential<AwsCredential>> {
    let output = Command::new(&command[0])
        .args(&command[1..])
        .stdin(Stdio::null())
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    let json: Value = serde_json::from_slice(&output.stdout).ok()?;
    let get_field = |name: &str| json[name].as_str().map(String::from);
    let credential = AwsCredential {
        key_id: get_field("AccessKeyId")?,
        secret_key: get_field("SecretAccessKey")?,
        token: get_field("SessionToken"),
    };
    Some((
        credential,
        get_field("Expiration").and_then(|time| time.parse().ok()),
    ))
}
