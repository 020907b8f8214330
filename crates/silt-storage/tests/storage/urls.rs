//! Canonicalization of URLs.

use silt_storage::Location;
use silt_types::{ErrorClass, FileUrl};

use crate::fixture::{TestDirectory, expect_error};

const ONELAKE_URL: &str = "abfss://Ws@onelake.dfs.fabric.microsoft.com/l.Lakehouse";

#[test]
fn equivalent_urls_have_one_canonical_form() {
    for (url, expected) in [
        ("s3a://b/x/", "s3://b/x"),
        ("S3N://b//x/./y/../z", "s3://b/x/z"),
        ("s3://b/", "s3://b"),
        ("gs://b.c_d/a%20b/*.cs?", "gs://b.c_d/a%20b/*.cs?"),
        (
            "wasbs://c@Acct.blob.core.windows.net/X",
            "abfss://c@acct.dfs.core.windows.net/X",
        ),
        (
            "abfs://c@acct.dfs.core.usgovcloudapi.net",
            "abfss://c@acct.dfs.core.usgovcloudapi.net",
        ),
        (
            "abfss://Ws@onelake.dfs.fabric.microsoft.com/l.Lakehouse/",
            ONELAKE_URL,
        ),
        (
            "wasbs://Ws@OneLake.blob.fabric.microsoft.com/l.Lakehouse",
            ONELAKE_URL,
        ),
        (
            "abfss://Ws@westus2-onelake.dfs.fabric.microsoft.com/l.Lakehouse",
            ONELAKE_URL,
        ),
        (
            "abfss://Ws@westus2-api.onelake.fabric.microsoft.com/l.Lakehouse",
            ONELAKE_URL,
        ),
        ("memory://b/x/", "memory://b/x"),
    ] {
        assert_eq!(Location::canonicalize(url).unwrap().as_str(), expected);
        assert_eq!(Location::canonicalize(expected).unwrap().as_str(), expected);
    }
}

#[test]
fn malformed_url_is_rejected_without_being_quoted() {
    for url in [
        "s3://",
        "s3:/b/s3cret",
        "s3://b/../s3cret",
        "s3://../s3cret",
        "s3a://id:s3cret@b/x",
        "s3a://id:s3cret/more@b/x",
        "abfss://c/s3cret",
        "abfss://w@s3cret.dfs.fabric.microsoft.com/x",
        "abfss://w@s3cret.invalid-onelake.dfs.fabric.microsoft.com/x",
        "abfss://w:s3cret@onelake.dfs.fabric.microsoft.com/x",
        "abfss://c@acct.dfs.s3cret.invalid/x",
        "wasbs://c@acct.blob.core.windows.net/x?sv=1&sig=s3cret",
        "wasbs://c@acct.blob.core.windows.net?sig=s3cret",
    ] {
        let error = expect_error(Location::canonicalize(url));
        assert_eq!(error.class(), ErrorClass::InvalidPath, "{url}");
        assert!(!format!("{error:?}").contains("s3cret"), "{error:?}");
    }
    assert_eq!(
        expect_error(Location::canonicalize("ftp://b/x")).class(),
        ErrorClass::Unsupported
    );
}

#[test]
fn bucket_has_no_parent_and_contains_only_its_keys() {
    let root = TestDirectory::new_in_memory().location.parent().unwrap();
    assert_eq!(root.url(), "memory://bucket");
    assert!(root.parent().is_none());
    assert!(
        FileUrl::from_canonical("s3://b").contains_url("s3://b")
            && FileUrl::from_canonical("s3://b").contains_url("s3://b/x")
    );
    assert!(!FileUrl::from_canonical("s3://b").contains_url("s3://b2/x"));
}
