//! The request counts of the cloud file systems, and their handling of failed requests.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;
use silt_storage::{
    Location, PutMode, ReadPlanner, TaskQueue, prefetch_sequentially, send_http_request,
};
use silt_types::{ErrorClass, FileMeta, RandomAccessFile, Result};

use crate::fixture::{
    CLOUDS, Cloud, Proxy, expect_error, generate_random_bytes, generate_unique_name, send_aws,
    send_azure, send_json,
};

/// Creates a bucket with `keys` in the GCS mock. The emulators are too slow for this many objects.
fn create_seeded_bucket(keys: impl IntoIterator<Item = String>) -> String {
    let bucket = generate_unique_name();
    let keys = Vec::from_iter(keys);
    send_json(
        "POST",
        &format!("{}/{bucket}?seed", Cloud::Gcs.get_endpoint()),
        json!({ "keys": keys, "content": "1,2\n" }),
    );
    bucket
}

fn list_directory(cloud: Cloud, bucket: &str, endpoint: &str) -> (Location, Vec<FileMeta>) {
    let directory = Location::parse(
        &format!("{}/in", cloud.format_bucket_url(bucket)),
        &cloud.create_options(endpoint),
    )
    .unwrap();
    let files = directory
        .store()
        .list_recursive(directory.url(), &|_| true)
        .unwrap()
        .unwrap();
    (directory, files)
}

#[test]
fn recursive_listing_sends_one_request_per_page() {
    let bucket =
        create_seeded_bucket((0..87_610).map(|file| format!("in/hour={}/{file}.csv", file / 10)));
    for (cloud, page_count) in [(Cloud::S3, 88), (Cloud::Azure, 18), (Cloud::Gcs, 88)] {
        let proxy = Proxy::start_for_cloud(Cloud::Gcs, 0);
        let (_, files) = list_directory(cloud, &bucket, &proxy.url);
        assert_eq!(
            (files.len(), proxy.take_request_count()),
            (87_610, page_count),
            "{cloud:?}"
        );
        assert!(files.is_sorted_by(|a, b| a.url < b.url));
    }
}

#[test]
fn each_small_operation_is_one_request() {
    for cloud in CLOUDS {
        let (proxy, directory) = Proxy::start_with_directory(cloud);
        for index in 0..5 {
            let mut upload = directory
                .location
                .join(&format!("{index}/a/b"))
                .create()
                .unwrap();
            upload.write(&[b"text"]).unwrap();
            upload.finish().unwrap();
        }
        assert_eq!(proxy.take_request_count(), 5);
        let files = directory.list_files();
        assert_eq!((files.len(), proxy.take_request_count()), (5, 1));
        let file = directory.location.store().open(&files[0]).unwrap();
        let _lease = file.prefetch(0..4);
        assert_eq!(
            [file.read_vec(2, 2).unwrap(), file.read_vec(0, 2).unwrap()],
            [b"xt", b"te"]
        );
        assert_eq!((file.has_changed(), proxy.take_request_count()), (false, 1));
    }
}

/// Plans a read of each whole file.
struct WholeFiles<'a> {
    directory: &'a Location,
    files: &'a [FileMeta],
}

impl ReadPlanner for WholeFiles<'_> {
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>> {
        self.directory.store().open(&self.files[task_index])
    }

    fn get_footer_range(&self, _: usize) -> Option<Range<u64>> {
        None
    }

    fn list_byte_ranges(
        &self,
        _: usize,
        file: &Arc<dyn RandomAccessFile>,
    ) -> Result<Vec<Range<u64>>> {
        let whole_file = 0..file.size();
        Ok(vec![whole_file])
    }
}

#[test]
fn small_files_are_requested_concurrently_and_once() {
    let proxy = Proxy::start_for_cloud(Cloud::Gcs, 100);
    let (directory, files) = list_directory(
        Cloud::S3,
        &create_seeded_bucket((0..1000).map(|file| format!("in/{file}.csv"))),
        &proxy.url,
    );
    proxy.take_requests();
    let planner = WholeFiles {
        directory: &directory,
        files: &files,
    };
    for (_, file) in TaskQueue::new(files.len(), 1, true).start_worker(0, planner) {
        assert_eq!(file.unwrap().read_vec(0, 9).unwrap(), b"1,2\n");
    }
    let (requests, max_concurrency) = proxy.take_requests();
    assert!(
        requests.len() == files.len() && max_concurrency > 30,
        "{} requests, {max_concurrency} concurrent",
        requests.len()
    );
}

#[test]
fn a_large_file_is_prefetched_in_few_concurrent_requests() {
    const READ_BYTES: usize = 300_000;
    let content = generate_random_bytes(60 << 20);
    let direct = Cloud::Gcs.create_directory();
    let proxy = Proxy::start_for_cloud(Cloud::Gcs, 200);
    let listed = direct.put_file("big", &content);
    let file = list_directory(Cloud::Gcs, &direct.bucket, &proxy.url)
        .0
        .store()
        .open(&listed)
        .unwrap();
    proxy.take_requests();
    let file = prefetch_sequentially(file, 0..listed.size);
    for (index, chunk) in content.chunks(READ_BYTES).enumerate() {
        let offset = (index * READ_BYTES) as u64;
        file.release(0..offset);
        assert!(file.read_vec(offset, chunk.len()).unwrap() == chunk);
    }
    let (requests, max_concurrency) = proxy.take_requests();
    assert!(
        requests.len() <= 30 && max_concurrency >= 4,
        "{} requests, {max_concurrency} concurrent",
        requests.len()
    );
}

#[test]
fn the_blocks_of_two_versions_never_mix() {
    for cloud in CLOUDS {
        let directory = cloud.create_directory();
        let file = directory
            .location
            .store()
            .open(&directory.put_file("big", vec![1; 3 << 20]))
            .unwrap();
        assert_eq!(file.read_vec(0, 1).unwrap(), [1]);
        directory.put_file("big", vec![2; 3 << 20]);
        assert!(
            file.read_vec(2 << 20, 1).is_err() && file.has_changed(),
            "{cloud:?}"
        );
    }
}

#[test]
fn transient_errors_are_retried() {
    for cloud in CLOUDS {
        let (proxy, directory) = Proxy::start_with_directory(cloud);
        proxy.fail_next_requests(2, 503, "");
        assert!(
            directory
                .location
                .join("a")
                .put("text", PutMode::Create)
                .unwrap()
        );
        proxy.fail_next_requests(2, 500, "");
        let files = directory.list_files();
        proxy.fail_next_requests(2, 429, "");
        assert_eq!(
            directory
                .location
                .store()
                .open(&files[0])
                .unwrap()
                .read_vec(0, 4)
                .unwrap(),
            b"text"
        );
        assert_eq!(proxy.take_request_count(), 9);
    }
}

#[test]
fn a_post_that_may_have_been_applied_is_not_retried() {
    let proxy = Proxy::start_for_cloud(Cloud::Gcs, 0);
    proxy.fail_next_requests(1, 500, "oops");
    assert_eq!(
        send_http_request("POST", &proxy.url, &[], "").unwrap(),
        (500, "oops".into())
    );
}

#[test]
fn an_incomplete_listing_response_is_an_error() {
    let (proxy, directory) = Proxy::start_with_directory(Cloud::S3);
    for response in [
        "<html>Sign in</html>",
        "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
    ] {
        proxy.fail_next_requests(1, 200, response);
        assert_eq!(
            expect_error(
                directory
                    .location
                    .store()
                    .list_recursive(directory.location.url(), &|_| true)
            )
            .class(),
            ErrorClass::Io
        );
    }
}

#[test]
fn a_missing_bucket_is_not_found() {
    for cloud in CLOUDS {
        let root = Location::parse(
            &cloud.format_bucket_url(&generate_unique_name()),
            &cloud.create_options(&cloud.get_endpoint()),
        )
        .unwrap();
        assert_eq!(
            expect_error(root.store().list_recursive(root.url(), &|_| true)).class(),
            ErrorClass::PathNotFound
        );
        assert_eq!(
            expect_error(root.join("a").put("x", PutMode::Create)).class(),
            ErrorClass::PathNotFound
        );
    }
}

#[test]
fn directory_markers_are_not_files() {
    let s3 = Cloud::S3.create_directory();
    for key in ["in/", "in/a/", "in/b_%24folder%24", "in/empty"] {
        send_aws("s3", "PUT", &format!("/{}/{key}", s3.bucket), &[], "");
    }
    assert_eq!(s3.get_relative_paths(&s3.list_files()), ["empty"]);

    let azure = Cloud::Azure.create_directory();
    let marker = [
        ("x-ms-blob-type", "BlockBlob"),
        ("x-ms-meta-hdi_isfolder", "true"),
    ];
    send_azure(
        "PUT",
        &format!("{}/{}/in/a", Cloud::Azure.get_endpoint(), azure.bucket),
        &marker,
        "",
    );
    assert_eq!(
        (azure.list_files(), azure.location.join("a").stat().unwrap()),
        (vec![], None)
    );
}

#[test]
fn a_key_with_no_valid_url_fails_only_that_file() {
    let bucket = create_seeded_bucket(["in/../b", "in/a//b", "in/good"].map(String::from));
    let (directory, files) = list_directory(Cloud::Gcs, &bucket, &Cloud::Gcs.get_endpoint());
    let classes: Vec<_> = files
        .iter()
        .map(|file| {
            directory
                .store()
                .open(file)
                .err()
                .map(|error| error.class())
        })
        .collect();
    assert_eq!(
        classes,
        [
            Some(ErrorClass::InvalidPath),
            Some(ErrorClass::InvalidPath),
            None
        ]
    );
    assert_eq!(
        expect_error(directory.store().delete(&files[0].url)).class(),
        ErrorClass::InvalidPath
    );
}
