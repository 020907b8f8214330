//! Empty directories on each backend, and direct requests to the emulators.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use serde_json::{Value, json};
use silt_storage::memory::MemoryFileSystem;
use silt_storage::{
    FileEventSource, FileEvents, Location, PutMode, StorageOptions, send_http_request,
};
use silt_types::{Error, FileMeta, FileUrl, Result};
use tempfile::TempDir;

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Returns the variable `SILT_TEST_<name>`.
pub fn get_emulator_setting(name: &str) -> String {
    std::env::var(format!("SILT_TEST_{name}"))
        .expect("run the tests through `python scripts/emulators.py`")
}

pub fn generate_unique_name() -> String {
    format!("t{}", uuid::Uuid::new_v4().simple())
}

pub fn to_map(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs
        .iter()
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect()
}

/// Returns options with `keys` that deny ambient credentials.
pub fn create_explicit_options(keys: &[(&str, &str)]) -> StorageOptions {
    StorageOptions {
        keys: to_map(keys),
        denies_ambient_credentials: true,
    }
}

pub fn expect_error<T>(result: Result<T>) -> Error {
    result.err().expect("expected an error")
}

/// Sends a request that must succeed, and returns the body of the response.
pub fn send_request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> String {
    let (status, response) = send_http_request(method, url, headers, body.to_owned()).unwrap();
    let response = String::from_utf8_lossy(&response).into_owned();
    assert!(status < 300, "{method} {url}: {status} {response}");
    response
}

pub fn send_json(method: &str, url: &str, body: Value) -> Value {
    let response = send_request(
        method,
        url,
        &[("content-type", "application/json")],
        &body.to_string(),
    );
    serde_json::from_str(&response).unwrap_or_default()
}

/// moto does not verify the signature, but routes by the service in its scope.
pub fn send_aws(
    service: &str,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> String {
    let scope = format!(
        "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/{service}/aws4_request, Signature=0"
    );
    send_request(
        method,
        &format!("{}{path}", get_emulator_setting("S3")),
        &[headers, &[("authorization", &scope)]].concat(),
        body,
    )
}

pub fn send_azure(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> String {
    let request = http::Request::builder()
        .method(method)
        .uri(url)
        .header("content-length", body.len());
    let request = headers.iter().fold(request, |request, (name, value)| {
        request.header(*name, *value)
    });
    let mut request = request.body(String::new().into()).unwrap();
    let key = AzureCredential::AccessKey(
        AzureAccessKey::try_new(&get_emulator_setting("AZURE_KEY")).unwrap(),
    );
    AzureAuthorizer::new(&key, &get_emulator_setting("AZURE_ACCOUNT"))
        .try_authorize(&mut request)
        .unwrap();
    request.headers_mut().remove("content-length");
    let signed: Vec<_> = request
        .headers()
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    send_request(method, url, &signed, body)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    S3,
    Azure,
    Gcs,
}

pub const CLOUDS: [Cloud; 3] = [Cloud::S3, Cloud::Azure, Cloud::Gcs];

impl Cloud {
    pub fn format_bucket_url(self, bucket: &str) -> String {
        match self {
            Self::S3 => format!("s3://{bucket}"),
            Self::Azure => format!(
                "abfss://{bucket}@{}.dfs.core.windows.net",
                get_emulator_setting("AZURE_ACCOUNT")
            ),
            Self::Gcs => format!("gs://{bucket}"),
        }
    }

    pub fn get_endpoint(self) -> String {
        get_emulator_setting(["S3", "AZURE_BLOB", "GCS"][self as usize])
    }

    pub fn create_options(self, endpoint: &str) -> StorageOptions {
        let endpoint_key = ("ENDPOINT", endpoint);
        match self {
            Self::S3 => create_explicit_options(&[
                endpoint_key,
                ("AWS_ACCESS_KEY", "test"),
                ("AWS_SECRET_KEY", "test"),
            ]),
            Self::Azure => create_explicit_options(&[
                endpoint_key,
                ("AZURE_ACCOUNT_KEY", &get_emulator_setting("AZURE_KEY")),
            ]),
            Self::Gcs => create_explicit_options(&[endpoint_key, ("GCP_OAUTH_TOKEN", "test")]),
        }
    }

    pub fn create_bucket(self) -> String {
        let name = generate_unique_name();
        let endpoint = self.get_endpoint();
        match self {
            Self::S3 => send_aws("s3", "PUT", &format!("/{name}"), &[], ""),
            Self::Azure => send_azure(
                "PUT",
                &format!("{endpoint}/{name}?restype=container"),
                &[],
                "",
            ),
            Self::Gcs => send_request("PUT", &format!("{endpoint}/{name}"), &[], ""),
        };
        name
    }

    pub fn create_directory(self) -> TestDirectory {
        let bucket = self.create_bucket();
        let access = self.create_options(&self.get_endpoint());
        let location =
            Location::parse(&format!("{}/in", self.format_bucket_url(&bucket)), &access).unwrap();
        TestDirectory {
            location,
            access,
            bucket,
            _temporary_directory: None,
        }
    }
}

pub struct TestDirectory {
    pub location: Location,
    pub access: StorageOptions,
    pub bucket: String,
    _temporary_directory: Option<TempDir>,
}

impl TestDirectory {
    pub fn new_local() -> Self {
        let temporary_directory = TempDir::new().unwrap();
        let access = StorageOptions::default();
        let location = Location::parse(temporary_directory.path().to_str().unwrap(), &access)
            .unwrap()
            .join("in");
        std::fs::create_dir(location.to_string()).unwrap();
        Self {
            location,
            access,
            bucket: String::new(),
            _temporary_directory: Some(temporary_directory),
        }
    }

    pub fn new_in_memory() -> Self {
        let location = Location::new(
            Arc::new(MemoryFileSystem::default()),
            FileUrl::from_canonical("memory://bucket/in"),
        );
        Self {
            location,
            access: StorageOptions::default(),
            bucket: "bucket".into(),
            _temporary_directory: None,
        }
    }

    pub fn format_url(&self, path: &str) -> FileUrl {
        self.location.url().join(path)
    }

    pub fn put_file(&self, path: &str, content: impl AsRef<[u8]>) -> FileMeta {
        let file = self.location.join(path);
        assert!(
            file.put(content.as_ref().to_vec(), PutMode::Overwrite)
                .unwrap()
        );
        file.stat().unwrap().unwrap()
    }

    pub fn list_files(&self) -> Vec<FileMeta> {
        self.location
            .store()
            .list_recursive(self.location.url(), &|_| true)
            .unwrap()
            .unwrap()
    }

    pub fn get_relative_paths(&self, files: &[FileMeta]) -> Vec<String> {
        files
            .iter()
            .map(|file| file.get_relative_path(self.location.url()).to_owned())
            .collect()
    }
}

/// Counts, delays and fails the requests to an emulator.
pub struct Proxy {
    pub url: String,
}

impl Proxy {
    pub fn start_for_cloud(cloud: Cloud, delay_ms: u32) -> Self {
        Self::start(json!({ "target": format!("{cloud:?}").to_lowercase(), "delay_ms": delay_ms }))
    }

    /// Starts a proxy with the `options` that `scripts/mocks/proxy.py` documents.
    pub fn start(options: Value) -> Self {
        Self {
            url: send_json("POST", &get_emulator_setting("PROXY"), options)["url"]
                .as_str()
                .unwrap()
                .to_owned(),
        }
    }

    pub fn configure(&self, options: Value) {
        send_json("POST", &format!("{}/_proxy", self.url), options);
    }

    /// Returns a new proxy, and a new directory in `cloud` whose requests go through it.
    pub fn start_with_directory(cloud: Cloud) -> (Self, TestDirectory) {
        let proxy = Self::start_for_cloud(cloud, 0);
        let mut directory = cloud.create_directory();
        let account = if cloud == Cloud::Azure {
            format!("/{}", get_emulator_setting("AZURE_ACCOUNT"))
        } else {
            String::new()
        };
        directory.access = cloud.create_options(&format!("{}{account}", proxy.url));
        directory.location = Location::parse(directory.location.url(), &directory.access).unwrap();
        (proxy, directory)
    }

    /// Returns the requests since the last call, and their peak concurrency.
    pub fn take_requests(&self) -> (Vec<String>, u64) {
        let mut log = send_json("GET", &format!("{}/_proxy", self.url), Value::Null);
        (
            serde_json::from_value(log["requests"].take()).unwrap(),
            log["peak"].as_u64().unwrap(),
        )
    }

    pub fn take_request_count(&self) -> usize {
        self.take_requests().0.len()
    }

    pub fn fail_next_requests(&self, request_count: u32, status: u16, body: &str) {
        self.configure(json!({ "fail": request_count, "status": status, "body": body }));
    }
}

/// Accumulates events until they satisfy `condition`, and returns them.
pub fn wait_until_events(
    notifications: &mut dyn FileEventSource,
    condition: impl Fn(&FileEvents) -> bool,
) -> FileEvents {
    let start_time = Instant::now();
    let mut events = FileEvents::default();
    while !condition(&events) {
        assert!(
            start_time.elapsed() < TIMEOUT,
            "timed out after {TIMEOUT:?} with only {events:?}"
        );
        events.merge(
            notifications
                .wait_for_events(Duration::from_secs(1))
                .unwrap(),
        );
    }
    events
}

/// Returns `len` deterministic random bytes, in which a read at a wrong offset is detectable.
pub fn generate_random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(len as u64).fill(&mut bytes);
    bytes
}
