//! The canonical URL of a file or directory.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

const LOCAL_PREFIX: &str = "file://";

/// A canonical URL: `scheme://bucket/path` or `file:///path`, with no trailing slash and no percent-encoding.
///
/// It is compared, hashed and serialized like its string.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FileUrl(String);

impl FileUrl {
    /// Wraps `url` without a check. It must come from a canonicalizer, a listing or stored state.
    pub fn from_canonical(url: impl Into<String>) -> Self {
        Self(url.into())
    }

    /// Returns the URL of the local `path`, which must be absolute and resolved.
    pub fn from_local_path(path: &str) -> Self {
        Self([LOCAL_PREFIX, path.trim_end_matches('/')].concat())
    }

    /// Returns the path in `url` if it starts with `file://`. `url` need not be canonical.
    pub fn parse_local_path(url: &str) -> Option<&str> {
        url.strip_prefix(LOCAL_PREFIX)
    }

    /// Returns the URL as a string.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns `true` if the URL is in the local file system.
    pub fn is_local(&self) -> bool {
        self.local_path().is_some()
    }

    /// Returns the path of a local URL. The path of the root directory is empty.
    pub fn local_path(&self) -> Option<&str> {
        Self::parse_local_path(&self.0)
    }

    /// Returns the path of a local URL, or the whole of any other URL.
    pub fn display_path(&self) -> &str {
        self.local_path().unwrap_or(&self.0)
    }

    /// Returns the scheme and the bucket, such as `s3://bucket`. That is `file://` for a local URL.
    pub fn bucket_root(&self) -> &str {
        match self.0.match_indices('/').nth(2) {
            Some((path_start, _)) => &self.0[..path_start],
            None => &self.0,
        }
    }

    /// Returns `true` if both URLs are in one bucket, or both are local.
    pub fn is_same_bucket(&self, other: &Self) -> bool {
        self.bucket_root() == other.bucket_root()
    }

    /// Returns the last segment.
    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Returns the parent directory, or `None` at the root of a bucket or of the local file system.
    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.0.rsplit_once('/')?;
        parent.contains("://").then(|| Self::from_canonical(parent))
    }

    /// Appends the literal `relative_path`, which must not contain `..`.
    pub fn join(&self, relative_path: &str) -> Self {
        Self([&self.0, "/", relative_path].concat())
    }

    /// Returns `true` if `url` is this URL or is below it, comparing whole path segments.
    pub fn contains_url(&self, url: &str) -> bool {
        url.strip_prefix(&self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Returns the path relative to `directory_url`, or `None` unless this URL is strictly below it.
    pub fn get_relative_path(&self, directory_url: &str) -> Option<&str> {
        self.0.strip_prefix(directory_url)?.strip_prefix('/')
    }
}

impl Deref for FileUrl {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for FileUrl {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for FileUrl {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<FileUrl> for String {
    fn from(url: FileUrl) -> Self {
        url.0
    }
}

impl PartialEq<str> for FileUrl {
    fn eq(&self, other: &str) -> bool {
        self.0 == other
    }
}

impl fmt::Display for FileUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Debug for FileUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashSet};

    use super::*;

    fn create_url(url: &str) -> FileUrl {
        FileUrl::from_canonical(url)
    }

    #[test]
    fn only_a_local_url_has_a_local_path() {
        let local = FileUrl::from_local_path("/data/a b/");
        assert_eq!(local.as_str(), "file:///data/a b");
        assert!(local.is_local());
        assert_eq!(local.local_path(), Some("/data/a b"));
        assert_eq!(local.display_path(), "/data/a b");
        assert_eq!(FileUrl::from_local_path("/").as_str(), "file://");

        let remote = create_url("s3://bucket/file://a");
        assert!(!remote.is_local());
        assert_eq!(remote.local_path(), None);
        assert_eq!(remote.display_path(), "s3://bucket/file://a");
    }

    #[test]
    fn bucket_root_has_the_scheme_and_the_authority() {
        for (url, expected) in [
            ("s3://bucket", "s3://bucket"),
            ("s3://bucket/a/b", "s3://bucket"),
            ("abfss://container@host/a", "abfss://container@host"),
            ("file://", "file://"),
            ("file:///a/b", "file://"),
        ] {
            assert_eq!(create_url(url).bucket_root(), expected);
        }
        let url = create_url("s3://bucket/a");
        assert!(url.is_same_bucket(&create_url("s3://bucket")));
        assert!(!url.is_same_bucket(&create_url("s3://bucket2/a")));
        assert!(!url.is_same_bucket(&create_url("gs://bucket/a")));
    }

    #[test]
    fn parent_reverses_join_and_stops_at_the_root() {
        for root in ["s3://bucket", "file://"].map(create_url) {
            let file = root.join("a/b.csv");
            assert_eq!(file.as_str(), format!("{root}/a/b.csv"));
            assert_eq!(file.file_name(), "b.csv");
            assert_eq!(file.parent(), Some(root.join("a")));
            assert_eq!(root.parent(), None);
            assert_eq!(root.join("a").parent(), Some(root));
        }
    }

    #[test]
    fn containment_compares_whole_segments() {
        let directory = create_url("s3://bucket/in");
        for (url, is_contained, relative_path) in [
            ("s3://bucket/in", true, None),
            ("s3://bucket/in/a/b", true, Some("a/b")),
            ("s3://bucket/in2/a", false, None),
            ("s3://bucket", false, None),
        ] {
            assert_eq!(directory.contains_url(url), is_contained, "{url}");
            assert_eq!(create_url(url).get_relative_path(&directory), relative_path);
        }
    }

    #[test]
    fn order_hash_and_serialization_match_the_string() {
        let sorted_strings = ["s3://b/a", "s3://b/a.csv", "s3://b/a/b", "s3://b/a0"];
        let urls = sorted_strings.map(create_url);
        let sorted_urls = BTreeSet::from(urls.clone());
        assert!(sorted_urls.iter().map(FileUrl::as_str).eq(sorted_strings));
        assert!(HashSet::from(urls.clone()).contains("s3://b/a/b"));

        let json = serde_json::to_string(&urls[0]).unwrap();
        assert_eq!(json, r#""s3://b/a""#);
        assert_eq!(serde_json::from_str::<FileUrl>(&json).unwrap(), urls[0]);
    }
}
