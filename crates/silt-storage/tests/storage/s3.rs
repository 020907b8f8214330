//! The bucket settings of Amazon S3, against a mock that enforces them and verifies signatures.

use std::process::Command;

use serde_json::{Value, json};
use silt_storage::{Location, PutMode, StorageOptions, subscribe};
use silt_types::{ErrorClass, Result};

use crate::fixture::{
    Cloud, Proxy, expect_error, generate_random_bytes, generate_unique_name, send_aws, to_map,
};

fn start_proxy(rules: Value) -> Proxy {
    Proxy::start(json!({ "target": "s3", "s3_rules": rules }))
}

fn open_new_bucket(proxy: &Proxy, keys: &[(&str, &str)]) -> Result<Location> {
    let mut access = Cloud::S3.create_options(&proxy.url);
    access.keys.extend(to_map(keys));
    Location::parse(
        &Cloud::S3.format_bucket_url(&Cloud::S3.create_bucket()),
        &access,
    )
}

fn list_names(root: &Location) -> Result<Vec<String>> {
    let files = root.store().list_recursive(root.url(), &|_| true)?.unwrap();
    Ok(files.iter().map(|file| file.name().to_owned()).collect())
}

/// Sends each kind of request: list, put, copy, head, get, delete and a multipart upload.
fn run_every_operation(root: &Location) -> Result<()> {
    assert_eq!(list_names(root)?, [""; 0]);
    assert!(root.join("a b+").put("text", PutMode::Create)?);
    assert!(
        root.store()
            .rename(root.join("a b+").url(), root.join("moved").url())?
    );
    assert_eq!(root.join("moved").read()?.unwrap(), "text");
    let content = generate_random_bytes(9 << 20);
    let mut upload = root.join("large").create()?;
    upload.write(&[&content])?;
    upload.finish()?;
    assert!(root.join("large").read()?.unwrap() == content);
    assert_eq!(list_names(root)?, ["large", "moved"]);
    Ok(())
}

fn count_operation_requests(rules: Value, keys: &[(&str, &str)]) -> usize {
    let proxy = start_proxy(rules);
    run_every_operation(&open_new_bucket(&proxy, keys).unwrap()).unwrap();
    proxy.take_request_count()
}

#[test]
fn wrong_region_costs_one_redirect() {
    let baseline =
        count_operation_requests(json!({ "region": "eu-west-1" }), &[("REGION", "eu-west-1")]);
    for (region_source, extra_request_count) in [("header", 1), ("body", 1), ("head_bucket", 2)] {
        let rules = json!({ "region": "eu-west-1", "region_source": region_source });
        let request_count = count_operation_requests(rules, &[("REGION", "us-west-2")]);
        assert_eq!(
            request_count,
            baseline + extra_request_count,
            "{region_source}"
        );
    }
}

#[test]
fn correct_region_costs_no_request() {
    let proxy = start_proxy(json!({}));
    assert_eq!(
        list_names(&open_new_bucket(&proxy, &[]).unwrap()).unwrap(),
        [""; 0]
    );
    assert_eq!(proxy.take_request_count(), 1);
}

#[test]
fn first_head_or_put_follows_region() {
    for region_source in ["header", "body", "head_bucket"] {
        let proxy = start_proxy(json!({ "region": "eu-west-1", "region_source": region_source }));
        assert_eq!(
            open_new_bucket(&proxy, &[])
                .unwrap()
                .join("a")
                .stat()
                .unwrap(),
            None
        );
        assert!(
            open_new_bucket(&proxy, &[])
                .unwrap()
                .join("a")
                .put("text", PutMode::Create)
                .unwrap()
        );
    }
}

#[test]
fn malformed_region_is_not_followed() {
    let proxy = start_proxy(json!({ "region": "a.b/c" }));
    let error = expect_error(list_names(&open_new_bucket(&proxy, &[]).unwrap()));
    assert!(
        error.hint().unwrap().contains("another region"),
        "{error:?}"
    );
    assert_eq!(proxy.take_request_count(), 1);
}

#[test]
fn notification_topic_is_in_bucket_region() {
    let bucket = generate_unique_name();
    let constraint = "<LocationConstraint>eu-west-1</LocationConstraint>";
    let body = format!("<CreateBucketConfiguration>{constraint}</CreateBucketConfiguration>");
    send_aws(
        "s3",
        "PUT",
        &format!("/{bucket}"),
        &[("content-type", "application/xml")],
        &body,
    );
    let access = Cloud::S3.create_options(&Cloud::S3.get_endpoint());
    let root = Location::parse(&Cloud::S3.format_bucket_url(&bucket), &access).unwrap();
    subscribe(&root, &access, &generate_unique_name(), &to_map(&[])).unwrap();
    let configuration = send_aws("s3", "GET", &format!("/{bucket}?notification"), &[], "");
    assert!(
        configuration.contains("arn:aws:sns:eu-west-1:"),
        "{configuration}"
    );
}

#[test]
fn requester_pays_header_is_signed_on_every_request() {
    for region in ["us-east-1", "eu-west-1"] {
        let proxy = start_proxy(json!({ "is_requester_pays": true, "region": region }));
        run_every_operation(
            &open_new_bucket(&proxy, &[("AWS_REQUEST_PAYER", "requester")]).unwrap(),
        )
        .unwrap();
        assert_eq!(
            expect_error(list_names(&open_new_bucket(&proxy, &[]).unwrap())).class(),
            ErrorClass::PermissionDenied
        );
        assert_eq!(
            expect_error(open_new_bucket(&proxy, &[("AWS_REQUEST_PAYER", "owner")])).class(),
            ErrorClass::InvalidOption
        );
    }
}

#[test]
fn object_lock_gets_content_md5_after_one_rejection() {
    let baseline = count_operation_requests(json!({}), &[]);
    assert_eq!(
        count_operation_requests(json!({ "checksum_headers": ["content-md5"] }), &[]),
        baseline + 1
    );
}

#[test]
fn directory_bucket_is_rejected() {
    let error = expect_error(Location::parse(
        "s3://b--use1-az4--x-s3/in",
        &Cloud::S3.create_options(&Cloud::S3.get_endpoint()),
    ));
    assert!(
        error.class() == ErrorClass::Unsupported && error.message().contains("S3 Express"),
        "{error}"
    );
}

/// Runs [`run_every_operation`] in a child process whose only AWS keys are in `variables`, and returns its output.
fn run_in_environment(proxy: &Proxy, variables: &[(&str, &str)]) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["s3::environment_configures_store", "--exact", "--nocapture"]);
    command
        .env("SILT_TEST_CHILD_BUCKET", Cloud::S3.create_bucket())
        .env("AWS_ENDPOINT_URL", &proxy.url);
    command
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env_remove("AWS_ACCESS_KEY_ID")
        .envs(variables.iter().copied());
    let output = command.output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

#[test]
fn environment_configures_store() {
    if let Ok(bucket) = std::env::var("SILT_TEST_CHILD_BUCKET") {
        let root = Location::parse(
            &Cloud::S3.format_bucket_url(&bucket),
            &StorageOptions::default(),
        );
        println!("{:?}", root.and_then(|root| run_every_operation(&root)));
        return;
    }
    let token_file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token_file, "token\n").unwrap();
    let token_path = token_file.path().to_str().unwrap();
    let has_token = json!({ "container_token": "token" });
    let requires_checksum = |name: &str| json!({ "checksum_headers": [format!("x-amz-checksum-{name}")], "region": "eu-west-1" });
    let cases: [(Value, &[_], _); 9] = [
        (json!({}), &[], "Ok(())"),
        (
            has_token.clone(),
            &[("AWS_CONTAINER_AUTHORIZATION_TOKEN", "token")],
            "Ok(())",
        ),
        (
            has_token.clone(),
            &[("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token_path)],
            "Ok(())",
        ),
        (
            has_token,
            &[("AWS_CONTAINER_AUTHORIZATION_TOKEN", "other")],
            "the container's AWS role: status 401",
        ),
        (
            json!({ "is_requester_pays": true }),
            &[("AWS_REQUEST_PAYER", "requester")],
            "Ok(())",
        ),
        (
            json!({}),
            &[
                ("AWS_REQUEST_PAYER", "true"),
                ("AWS_SKIP_SIGNATURE", "true"),
            ],
            "requires a credential",
        ),
        (
            requires_checksum("crc64nvme"),
            &[("AWS_CHECKSUM_ALGORITHM", "crc64nvme")],
            "Ok(())",
        ),
        (
            requires_checksum("sha256"),
            &[("AWS_CHECKSUM_ALGORITHM", "sha256")],
            "Ok(())",
        ),
        (
            json!({}),
            &[("AWS_CHECKSUM_ALGORITHM", "md5")],
            "expected crc64nvme or sha256",
        ),
    ];
    for (rules, variables, expected) in cases {
        let proxy = start_proxy(rules);
        let credentials_url = format!("{}/_credentials", proxy.url);
        let output = run_in_environment(
            &proxy,
            &[
                variables,
                &[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &credentials_url)],
            ]
            .concat(),
        );
        assert!(output.contains(expected), "{variables:?}: {output}");
    }
}
