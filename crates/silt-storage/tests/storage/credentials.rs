//! The selection of a credential, and the errors for an invalid one.

use std::process::Command;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use silt_storage::{Location, PutMode, StorageOptions};
use silt_types::{ErrorClass, Result};

use crate::fixture::{
    CLOUDS, Cloud, Proxy, TestDirectory, create_explicit_options, expect_error,
    get_emulator_setting, to_map,
};

const AWS_KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY", "test"), ("AWS_SECRET_KEY", "s3cret")];

/// Creates a bucket and opens it with only `keys`.
fn open_new_bucket(cloud: Cloud, keys: &[(&str, &str)]) -> Result<Location> {
    let access =
        create_explicit_options(&[&[("ENDPOINT", cloud.get_endpoint().as_str())], keys].concat());
    Location::parse(&cloud.format_bucket_url(&cloud.create_bucket()), &access)
}

fn assert_usable(root: &Location) {
    root.join("a").put("text", PutMode::Create).unwrap();
    assert_eq!(
        root.store()
            .list_recursive(root.url(), &|_| true)
            .unwrap()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(root.join("a").read().unwrap().unwrap(), "text");
    root.join("a").delete().unwrap();
}

#[test]
fn invalid_keys_have_databricks_error_classes() {
    let key = BASE64_STANDARD.encode([7; 32]);
    let encryption = [("TYPE", "AWS_SSE_C"), ("MASTER_KEY", key.as_str())];
    let cases: &[(_, &[_], _)] = &[
        (
            Cloud::S3,
            &[("AWS_SECRET_KEY", "s3cret")],
            ErrorClass::CredentialsRequired,
        ),
        (
            Cloud::S3,
            &[("AWS_SESSION_TOKEN", "s3cret")],
            ErrorClass::CredentialsRequired,
        ),
        (
            Cloud::Azure,
            &[("AZURE_CLIENT_SECRET", "s3cret")],
            ErrorClass::CredentialsRequired,
        ),
        (
            Cloud::Azure,
            &[("AZURE_SAS_TOKEN", "")],
            ErrorClass::CredentialsRequired,
        ),
        (
            Cloud::S3,
            &[("AZURE_SAS_TOKEN", "s3cret")],
            ErrorClass::CredentialsNotAllowed,
        ),
        (Cloud::Gcs, &AWS_KEYS, ErrorClass::CredentialsNotAllowed),
        (Cloud::Gcs, &encryption, ErrorClass::EncryptionNotAllowed),
        (Cloud::Azure, &encryption, ErrorClass::EncryptionNotOnAzure),
        (
            Cloud::S3,
            &[("MASTER_KEY", "s3cret")],
            ErrorClass::EncryptionRequired,
        ),
        (
            Cloud::S3,
            &[("TYPE", "AES"), encryption[1]],
            ErrorClass::EncryptionUnexpected,
        ),
        (
            Cloud::S3,
            &[encryption[0], ("MASTER_KEY", "s3cret")],
            ErrorClass::EncryptionUnexpected,
        ),
        (
            Cloud::Azure,
            &[("AZURE_ACCOUNT_KEY", "s3cret!")],
            ErrorClass::InvalidOption,
        ),
        (
            Cloud::Azure,
            &[("AZURE_BEARER_TOKEN", "s3cret\ns3cret")],
            ErrorClass::InvalidOption,
        ),
        (
            Cloud::Gcs,
            &[("GCP_SERVICE_ACCOUNT_KEY", "\"s3cret\"")],
            ErrorClass::InvalidOption,
        ),
    ];
    for (cloud, keys, class) in cases {
        let error = expect_error(open_new_bucket(*cloud, keys));
        assert_eq!(error.class(), *class, "{error}");
        assert!(
            !format!("{error:?} {:?}", create_explicit_options(keys)).contains("s3cret"),
            "{error:?}"
        );
    }
    let local_result = Location::parse(
        TestDirectory::new_local().location.url(),
        &create_explicit_options(&AWS_KEYS),
    );
    assert_eq!(
        expect_error(local_result).class(),
        ErrorClass::CredentialsNotAllowed
    );
}

#[test]
fn unknown_key_suggests_nearest_name() {
    let error =
        expect_error(create_explicit_options(&[("AWS_SECRT_KEY", "s3cret")]).validate_key_names());
    assert_eq!(
        (error.class(), error.hint()),
        (
            ErrorClass::UnknownOption,
            Some("did you mean `AWS_SECRET_KEY`?")
        )
    );
}

#[test]
fn ambient_credentials_apply_only_when_allowed() {
    for cloud in CLOUDS {
        assert_usable(
            &Location::parse(
                &cloud.format_bucket_url(&cloud.create_bucket()),
                &StorageOptions::default(),
            )
            .unwrap(),
        );
        assert_eq!(
            expect_error(open_new_bucket(cloud, &[])).class(),
            ErrorClass::PermissionDenied
        );
    }
    let role = [("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/loader")];
    assert_eq!(
        expect_error(open_new_bucket(Cloud::S3, &role)).class(),
        ErrorClass::PermissionDenied
    );
}

#[test]
fn store_is_cached_per_options() {
    let directory = Cloud::S3.create_directory();
    let open_store = |access: &StorageOptions| {
        Location::parse(&directory.format_url("a"), access)
            .unwrap()
            .store()
            .clone()
    };
    assert!(Arc::ptr_eq(
        &open_store(&directory.access),
        &open_store(&directory.access)
    ));
    assert!(!Arc::ptr_eq(
        &open_store(&directory.access),
        &open_store(&StorageOptions::default())
    ));
}

#[test]
fn role_is_assumed_once() {
    let (proxy, mut directory) = Proxy::start_with_directory(Cloud::S3);
    directory.access.keys.extend(to_map(&[(
        "AWS_ROLE_ARN",
        "arn:aws:iam::123456789012:role/loader",
    )]));
    assert_usable(&Location::parse(directory.location.url(), &directory.access).unwrap());
    assert_eq!(
        proxy
            .take_requests()
            .0
            .iter()
            .filter(|request| *request == "POST /")
            .count(),
        1
    );
}

#[test]
fn sse_c_key_is_accepted() {
    let key = BASE64_STANDARD.encode([7; 32]);
    assert_usable(
        &open_new_bucket(
            Cloud::S3,
            &[
                AWS_KEYS[0],
                AWS_KEYS[1],
                ("TYPE", "AWS_SSE_C"),
                ("MASTER_KEY", &key),
            ],
        )
        .unwrap(),
    );
}

#[test]
fn service_account_uses_self_signed_token() {
    let pem = Command::new("openssl")
        .args(["genrsa", "2048"])
        .output()
        .unwrap()
        .stdout;
    let pem = String::from_utf8(pem).unwrap();
    let key =
        serde_json::json!({ "client_email": "a@b", "private_key_id": "1", "private_key": pem });
    assert_usable(
        &open_new_bucket(Cloud::Gcs, &[("GCP_SERVICE_ACCOUNT_KEY", &key.to_string())]).unwrap(),
    );

    let options = to_map(&[
        ("clientEmail", "a@b"),
        ("privateKeyId", "1"),
        ("privateKey", &pem.replace('\n', "\\n")),
    ]);
    let directory = Cloud::Gcs.create_directory();
    assert_eq!(
        silt_storage::list_subscriptions(&directory.location, &directory.access, &options).unwrap(),
        []
    );
}

/// Returns an account SAS in the format of the "Create an account SAS" reference.
fn create_sas_token(expiry: &str) -> String {
    let signed = format!(
        "{}\nrwdlc\nb\nsco\n\n{expiry}\n\n\n2019-12-12\n",
        get_emulator_setting("AZURE_ACCOUNT")
    );
    let key = ring::hmac::Key::new(
        ring::hmac::HMAC_SHA256,
        &BASE64_STANDARD
            .decode(get_emulator_setting("AZURE_KEY"))
            .unwrap(),
    );
    let signature = BASE64_STANDARD.encode(ring::hmac::sign(&key, signed.as_bytes()));
    let signature: String = url::form_urlencoded::byte_serialize(signature.as_bytes()).collect();
    format!("?sv=2019-12-12&ss=b&srt=sco&sp=rwdlc&se={expiry}&sig={signature}")
}

#[test]
fn sas_token_works_until_expiry() {
    assert_usable(
        &open_new_bucket(
            Cloud::Azure,
            &[("AZURE_SAS_TOKEN", &create_sas_token("2999-01-01T00:00:00Z"))],
        )
        .unwrap(),
    );
    let root = open_new_bucket(
        Cloud::Azure,
        &[("AZURE_SAS_TOKEN", &create_sas_token("2001-01-01T00:00:00Z"))],
    )
    .unwrap();
    assert_denied(&root.join("a"), "SAS token", "sig=");
}

#[test]
fn expired_aws_token_is_not_in_error() {
    let (proxy, directory) = Proxy::start_with_directory(Cloud::S3);
    let response = "<Error><Code>ExpiredToken</Code><Message>It has expired.</Message><Token-0>s3cret</Token-0></Error>";
    proxy.fail_next_requests(99, 400, response);
    assert_denied(&directory.location.join("a"), "AWS keys", "s3cret");
}

#[test]
fn wrong_client_secret_is_denied() {
    let keys = to_map(&[
        ("AZURE_TENANT_ID", "t"),
        ("AZURE_CLIENT_ID", "c"),
        ("AZURE_CLIENT_SECRET", "s3cret"),
    ]);
    let root = Location::parse(
        &Cloud::Azure.format_bucket_url("any"),
        &StorageOptions {
            keys,
            denies_ambient_credentials: false,
        },
    )
    .unwrap();
    assert_denied(&root.join("a"), "service principal", "s3cret");
}

fn assert_denied(file: &Location, description: &str, secret: &str) {
    let listing = file.store().list_recursive(file.url(), &|_| true);
    let put = file.put("x", PutMode::Create);
    let delete = file.delete();
    for error in [
        expect_error(file.stat()),
        expect_error(file.read()),
        expect_error(listing),
        expect_error(put),
        expect_error(delete),
    ] {
        assert_eq!(
            (error.class(), error.format_location().as_deref()),
            (ErrorClass::PermissionDenied, Some(file.url().as_str())),
            "{error}"
        );
        assert!(
            error.message().contains(description) && !format!("{error:?}").contains(secret),
            "{error:?}"
        );
    }
}

/// The environment is process-wide, so each case runs this test again in a child process.
#[test]
fn aws_profile_precedes_instance_role() {
    let metadata_proxy = Proxy::start_for_cloud(Cloud::Gcs, 0);
    if std::env::var_os("AWS_ACCESS_KEY_ID").is_none() {
        let root = Location::parse(
            &Cloud::S3.format_bucket_url(&Cloud::S3.create_bucket()),
            &StorageOptions::default(),
        );
        return println!("{:?}", root.map(|root| assert_usable(&root)));
    }
    let config = tempfile::NamedTempFile::new().unwrap();
    let profiles = r#"
[default]
region = us-east-1
[profile keys]
aws_access_key_id = test
s3 =
  endpoint_url = nested
aws_secret_access_key = test
[profile process]
credential_process = echo '{"Version": 1, "AccessKeyId": "test", "SecretAccessKey": "test"}'
"#;
    std::fs::write(&config, profiles).unwrap();
    for (profile, expected) in [
        ("keys", "Ok(())"),
        ("process", "Ok(())"),
        ("default", "no AWS credential"),
        ("typo", "`typo`"),
    ] {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["aws_profile_precedes", "--nocapture"])
            .env_remove("AWS_ACCESS_KEY_ID")
            .env("AWS_PROFILE", profile);
        command
            .env("AWS_CONFIG_FILE", config.path())
            .env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata_proxy.url);
        let output = command.output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stdout).contains(expected),
            "{profile}: {output:?}"
        );
    }
    assert_eq!(metadata_proxy.take_request_count(), 0);
}
