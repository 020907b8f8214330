//! Spark and Hadoop settings.

use silt_catalog::StatementCredential;
use silt_formats::options::create_invalid_value_error;
use silt_types::text::Zone;
use silt_types::{Error, Result};

use crate::Session;

const REQUESTER_PAYS_SETTING: &str = "fs.s3a.requester.pays.enabled";
/// The prefix of each Hadoop credential setting, and the storage option that it sets.
const CREDENTIAL_SETTINGS: [(&str, &str); 11] = [
    ("fs.s3a.access.key", "AWS_ACCESS_KEY"),
    ("fs.s3a.secret.key", "AWS_SECRET_KEY"),
    ("fs.s3a.session.token", "AWS_SESSION_TOKEN"),
    ("fs.s3a.endpoint.region", "REGION"),
    ("fs.s3a.endpoint", "ENDPOINT"),
    (REQUESTER_PAYS_SETTING, "AWS_REQUEST_PAYER"),
    ("fs.azure.account.key", "AZURE_ACCOUNT_KEY"),
    ("fs.azure.sas.fixed.token", "AZURE_SAS_TOKEN"),
    ("fs.azure.account.oauth2.client.id", "AZURE_CLIENT_ID"),
    (
        "fs.azure.account.oauth2.client.secret",
        "AZURE_CLIENT_SECRET",
    ),
    ("fs.azure.account.oauth2.client.endpoint", "AZURE_TENANT_ID"),
];
/// The prefix of each URL scheme, and the prefix of the settings that apply to it.
const SCHEME_SETTINGS: [(&str, &str); 3] = [
    ("s3", "fs.s3a."),
    ("abfs", "fs.azure."),
    ("wasb", "fs.azure."),
];
/// The prefixes of settings that do not affect results.
const IGNORED_SETTINGS: [&str; 12] = [
    "spark.sql.shuffle.",
    "spark.sql.adaptive.",
    "spark.sql.files.max",
    "spark.databricks.io.",
    "spark.databricks.delta.optimize",
    "spark.databricks.delta.autoCompact",
    "spark.databricks.delta.retentionDurationCheck",
    "spark.databricks.cloudFiles.schemaInference.",
    "fs.azure.account.auth.type",
    "fs.azure.account.oauth.provider",
    "fs.azure.sas.token.provider",
    "fs.s3a.aws.credentials.provider",
];

impl Session {
    /// Sets the Spark setting `key`. Returns a warning if the setting has no effect.
    pub fn set_config(&mut self, key: &str, value: &str) -> Result<Option<String>> {
        let key = key.strip_prefix("spark.hadoop.").unwrap_or(key);
        if key.eq_ignore_ascii_case("spark.sql.session.timeZone") {
            self.state.time_zone = Zone::parse(value).ok_or_else(|| {
                create_invalid_value_error(
                    key,
                    value,
                    "expected a zone such as 'Europe/Oslo' or '+02:00'",
                )
            })?;
        } else if CREDENTIAL_SETTINGS
            .iter()
            .any(|(prefix, _)| key.starts_with(prefix))
        {
            if key.starts_with(REQUESTER_PAYS_SETTING)
                && !value.eq_ignore_ascii_case("true")
                && !value.eq_ignore_ascii_case("false")
            {
                return Err(create_invalid_value_error(
                    key,
                    value,
                    "expected true or false",
                ));
            }
            self.state
                .credential_settings
                .insert(key.to_owned(), value.to_owned());
        } else if IGNORED_SETTINGS
            .iter()
            .any(|prefix| key.starts_with(prefix))
        {
            return Ok(Some(format!("the setting `{key}` has no effect in silt")));
        } else if !(key == "spark.sql.ansi.enabled" && value.eq_ignore_ascii_case("true")) {
            return Err(Error::unsupported(format!("the setting `{key:.200}`"))
                .with_hint("docs/sql.md lists the settings"));
        }
        Ok(None)
    }

    /// Adds the credential settings that apply to `path`, unless `credential` has a name or inline keys.
    pub(crate) fn apply_credential_settings(
        &self,
        path: &str,
        credential: &mut StatementCredential,
    ) {
        if credential.name.is_some() || credential.has_inline_keys || !path.contains("://") {
            return;
        }
        let Some((_, scheme_prefix)) = SCHEME_SETTINGS
            .iter()
            .find(|(scheme, _)| path.starts_with(scheme))
        else {
            return;
        };
        for (key, value) in &self.state.credential_settings {
            let Some((prefix, option)) = CREDENTIAL_SETTINGS
                .iter()
                .find(|(prefix, _)| key.starts_with(prefix))
            else {
                continue;
            };
            // A key that ends in `.ACCOUNT.dfs.core.windows.net` applies only to that account.
            let account = key[prefix.len()..].split('.').nth(1);
            if !key.starts_with(scheme_prefix)
                || account.is_some_and(|name| !path.contains(&format!("@{name}.")))
            {
                continue;
            }
            // The tenant id is the first path segment of the OAuth endpoint.
            let value = if *option == "AZURE_TENANT_ID" {
                value.split('/').nth(3).unwrap_or(value)
            } else {
                value
            };
            credential
                .keys
                .insert((*option).to_owned(), value.to_owned());
            // Inline keys bypass the catalog's privileges, so only options that authenticate count as such.
            credential.has_inline_keys |=
                !matches!(*option, "ENDPOINT" | "REGION" | "AWS_REQUEST_PAYER");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_fixture::TestFixture;

    fn get_credential(session: &Session, path: &str) -> StatementCredential {
        let mut credential = StatementCredential::default();
        session.apply_credential_settings(path, &mut credential);
        credential
    }

    #[test]
    fn requester_pays_sets_the_storage_key_for_s3_only() {
        let mut fixture = TestFixture::new();
        for value in ["true", "false"] {
            fixture.execute_script(&format!(
                "SET spark.hadoop.fs.s3a.requester.pays.enabled = {value}"
            ));
            let credential = get_credential(&fixture.session, "s3://bucket/data");
            assert_eq!(credential.keys["AWS_REQUEST_PAYER"], value);
            assert!(!credential.has_inline_keys);
            let azure_path = "abfss://container@account.dfs.core.windows.net/data";
            assert!(get_credential(&fixture.session, azure_path).keys.is_empty());
        }
    }

    #[test]
    fn requester_pays_is_denied_to_a_user_without_inline_keys() {
        let mut fixture = TestFixture::new();
        fixture.execute_script("CREATE USER analyst");
        let mut session = Session::open(&fixture.home_directory(), Some("analyst")).unwrap();
        session.set_config(REQUESTER_PAYS_SETTING, "true").unwrap();
        // The denial precedes the creation of a client, so no endpoint is needed.
        let error = session
            .authorize_location("s3://bucket/data", silt_catalog::AccessMode::Read)
            .err()
            .unwrap();
        assert!(error.to_string().contains("AWS_REQUEST_PAYER"), "{error}");
    }

    #[test]
    fn requester_pays_rejects_a_value_that_is_not_boolean() {
        let mut fixture = TestFixture::new();
        let error = fixture
            .session
            .set_config(REQUESTER_PAYS_SETTING, "yes")
            .unwrap_err();
        assert!(
            error.to_string().contains("expected true or false"),
            "{error}"
        );
    }
}
