//! Incomplete blobs, asynchronous copies, hierarchical namespaces and OneLake.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use silt_storage::{Location, PutMode, subscribe};
use silt_types::{ErrorClass, FileMeta};

use crate::fixture::{
    Cloud, Proxy, create_explicit_options, expect_error, generate_unique_name, send_azure,
    send_request, to_map,
};

/// The directory `in` of a new mock account that has a hierarchical namespace.
struct HierarchicalDirectory {
    proxy: Proxy,
    location: Location,
}

impl HierarchicalDirectory {
    fn new(container_url: &str) -> Self {
        let proxy = Proxy::start(json!({ "target": "adls" }));
        let access =
            create_explicit_options(&[("ENDPOINT", &proxy.url), ("AZURE_BEARER_TOKEN", "test")]);
        let location = Location::parse(&format!("{container_url}/in"), &access).unwrap();
        Self { proxy, location }
    }

    fn put_blob(&self, path: &str, headers: &[(&str, &str)], content: &str) {
        send_request(
            "PUT",
            &format!("{}/c/in/{path}", self.proxy.url),
            headers,
            content,
        );
    }

    /// Returns the names of the files and directories in the container.
    fn list_names(&self) -> Vec<String> {
        let listing = send_request("GET", &format!("{}/c?comp=list", self.proxy.url), &[], "");
        listing
            .split("<Name>")
            .skip(1)
            .map(|rest| rest.split_once('<').unwrap().0.to_owned())
            .collect()
    }
}

fn list_files(directory: &Location) -> Vec<FileMeta> {
    directory
        .store()
        .list_recursive(directory.url(), &|_| true)
        .unwrap()
        .unwrap()
}

fn get_incomplete_names(directory: &Location) -> Vec<String> {
    let urls = directory.store().list_files_open_for_write(directory.url());
    let mut names: Vec<_> = urls
        .iter()
        .map(|url| url[directory.url().len() + 1..].to_owned())
        .collect();
    names.sort();
    names
}

#[test]
fn append_blob_and_leased_blob_are_incomplete() {
    for uses_listing in [true, false] {
        let (proxy, directory) = Proxy::start_with_directory(Cloud::Azure);
        let send_put = |path: &str, headers: &[(&str, &str)], content: &str| {
            send_azure(
                "PUT",
                &format!(
                    "{}/{}/in/{path}",
                    Cloud::Azure.get_endpoint(),
                    directory.bucket
                ),
                headers,
                content,
            )
        };
        let observe_files = || {
            if uses_listing {
                assert_eq!(directory.list_files().len(), 3);
                return;
            }
            for name in ["append", "block", "leased"] {
                directory.location.join(name).stat().unwrap().unwrap();
            }
        };
        send_put("append", &[("x-ms-blob-type", "AppendBlob")], "");
        send_put("append?comp=appendblock", &[], "1\n");
        send_put("block", &[("x-ms-blob-type", "BlockBlob")], "1\n");
        send_put("leased", &[("x-ms-blob-type", "BlockBlob")], "1\n");
        send_put(
            "leased?comp=lease",
            &[
                ("x-ms-lease-action", "acquire"),
                ("x-ms-lease-duration", "-1"),
            ],
            "",
        );
        observe_files();
        // Another load's check of whether the directory is a file must not clear the state.
        assert_eq!(directory.location.stat().unwrap(), None);
        proxy.take_requests();
        assert_eq!(
            get_incomplete_names(&directory.location),
            ["append", "leased"]
        );
        assert_eq!(proxy.take_request_count(), 0);

        send_put("append?comp=seal", &[], "");
        send_put(
            "leased?comp=lease",
            &[
                ("x-ms-lease-action", "break"),
                ("x-ms-lease-break-period", "0"),
            ],
            "",
        );
        observe_files();
        assert_eq!(get_incomplete_names(&directory.location), [""; 0]);
    }
}

#[test]
fn s3_and_gcs_report_no_incomplete_file_without_request() {
    for cloud in [Cloud::S3, Cloud::Gcs] {
        let (proxy, directory) = Proxy::start_with_directory(cloud);
        directory.put_file("a", "text");
        proxy.take_requests();
        assert_eq!(
            (
                get_incomplete_names(&directory.location),
                proxy.take_request_count()
            ),
            (vec![], 0)
        );
    }
}

#[test]
fn old_files_are_complete_without_delay() {
    let directory = HierarchicalDirectory::new(&Cloud::Azure.format_bucket_url("c"));
    directory.put_blob("flushed", &[("x-mock-age", "60")], "1\n");
    directory.put_blob(
        "append",
        &[("x-mock-age", "3700"), ("x-ms-blob-type", "AppendBlob")],
        "1\n",
    );
    assert_eq!(list_files(&directory.location).len(), 2);
    directory.proxy.take_requests();
    assert_eq!(
        (
            get_incomplete_names(&directory.location),
            directory.proxy.take_request_count()
        ),
        (vec![], 0)
    );
}

#[test]
fn new_file_is_incomplete_while_flushes_continue() {
    let directory = HierarchicalDirectory::new(&Cloud::Azure.format_bucket_url("c"));
    directory.put_blob("finished", &[], "1\n");
    directory.put_blob("growing", &[], "1\n");
    assert_eq!(list_files(&directory.location).len(), 2);
    let start_time = Instant::now();
    thread::scope(|scope| {
        let check = scope.spawn(|| get_incomplete_names(&directory.location));
        while !check.is_finished() {
            directory.put_blob("growing", &[], &format!("{:?}\n", start_time.elapsed()));
            thread::sleep(Duration::from_millis(200));
        }
        assert_eq!(check.join().unwrap(), ["growing"]);
    });
}

#[test]
fn move_deletes_source_only_after_copy_succeeds() {
    let directory = HierarchicalDirectory::new(&Cloud::Azure.format_bucket_url("c"));
    let source = directory.location.join("a");
    let destination = directory.location.join("b");
    let put_source = |statuses| {
        directory.put_blob(
            "a",
            &[
                ("x-ms-blob-type", "PageBlob"),
                ("x-mock-copy-statuses", statuses),
            ],
            "text",
        );
    };
    put_source("pending,failed");
    let error = expect_error(source.store().rename(source.url(), destination.url()));
    assert!(error.message().contains("`failed`"), "{error}");
    assert_eq!(directory.list_names(), ["in", "in/a"]);

    put_source("pending,pending,success");
    assert!(
        source
            .store()
            .rename(source.url(), destination.url())
            .unwrap()
    );
    assert_eq!(directory.list_names(), ["in", "in/b"]);
    assert_eq!(destination.read().unwrap().unwrap(), "text");
}

#[test]
fn emptied_directories_are_deleted_below_root() {
    let directory = HierarchicalDirectory::new(&Cloud::Azure.format_bucket_url("c"));
    let root = &directory.location;
    for path in ["a/b/1", "a/c/2", "d/e/3", "d/kept"] {
        directory.put_blob(path, &[], "text");
    }
    let delete_files = |files: &[FileMeta]| {
        let urls: Vec<_> = files.iter().map(|file| file.url.clone()).collect();
        for url in &urls {
            root.store().delete(url).unwrap();
        }
        root.store().delete_empty_directories(root.url(), &urls);
    };
    let files = list_files(root);
    delete_files(&files[..3]);
    assert_eq!(directory.list_names(), ["in", "in/d", "in/d/kept"]);
    delete_files(&files[3..]);
    assert_eq!(directory.list_names(), ["in"]);
}

#[test]
fn flat_namespace_keeps_file_named_as_prefix() {
    let (proxy, directory) = Proxy::start_with_directory(Cloud::Azure);
    directory.put_file("a", "text");
    proxy.take_requests();
    directory
        .location
        .store()
        .delete_empty_directories(directory.location.url(), &[directory.format_url("a/b")]);
    assert_eq!(proxy.take_request_count(), 0);
}

#[test]
fn network_rule_error_names_blob_endpoint() {
    let (proxy, directory) = Proxy::start_with_directory(Cloud::Azure);
    let body = "<Error><Code>AuthorizationFailure</Code></Error>";
    proxy.configure(
        json!({ "fail": 99, "status": 403, "body": body, "headers": { "x-ms-error-code": "AuthorizationFailure" } }),
    );
    let file = directory.location.join("a");
    for error in [
        expect_error(file.stat_unless_directory()),
        expect_error(file.read()),
        expect_error(file.store().list_recursive(file.url(), &|_| true)),
    ] {
        assert_eq!(error.class(), ErrorClass::PermissionDenied);
        assert!(
            error
                .hint()
                .unwrap()
                .contains("private endpoint exists for `blob`"),
            "{error:?}"
        );
    }
}

#[test]
fn onelake_workspace_is_readable_and_writable() {
    let directory = HierarchicalDirectory::new(
        "abfss://My_Space@westus-onelake.blob.fabric.microsoft.com/lake.Lakehouse",
    );
    let file = directory.location.join("a");
    assert_eq!(
        file.url(),
        "abfss://My_Space@onelake.dfs.fabric.microsoft.com/lake.Lakehouse/in/a"
    );
    assert!(file.put("text", PutMode::Create).unwrap());
    assert!(!file.put("other", PutMode::Create).unwrap());
    assert_eq!(
        list_files(&directory.location),
        [file.stat().unwrap().unwrap()]
    );
    assert_eq!(file.read().unwrap().unwrap(), "text");
    assert_eq!(
        directory.proxy.take_requests().0[0],
        "PUT /My_Space/lake.Lakehouse/in/a"
    );

    let access = create_explicit_options(&[
        ("ENDPOINT", &directory.proxy.url),
        ("AZURE_BEARER_TOKEN", "test"),
    ]);
    let error = expect_error(subscribe(
        &directory.location,
        &access,
        &generate_unique_name(),
        &to_map(&[]),
    ));
    assert!(
        error.class() == ErrorClass::Unsupported && error.message().contains("OneLake"),
        "{error}"
    );
}
