//! The file metadata and the read interface that storage provides to the readers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{FileUrl, Result};

/// The metadata of one version of a file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileMeta {
    /// The canonical URL, which identifies the file. Its path is not percent-encoded.
    pub url: FileUrl,
    /// The size in bytes.
    pub size: u64,
    /// The modification time in microseconds since the Unix epoch.
    pub modified: i64,
    /// The ETag, if the store provides one.
    pub etag: Option<Box<str>>,
    /// The URL before symbolic links were resolved, if the listing followed a link to a directory.
    #[serde(rename = "listed_as")]
    pub unresolved_url: Option<Box<str>>,
}

impl FileMeta {
    /// Returns the last segment of the URL.
    pub fn name(&self) -> &str {
        self.url.file_name()
    }

    /// Returns the path relative to `directory_url`, or the file name if the file is outside that directory.
    pub fn get_relative_path(&self, directory_url: &str) -> &str {
        let relative_path = match &self.unresolved_url {
            Some(url) => url
                .strip_prefix(directory_url)
                .and_then(|path| path.strip_prefix('/')),
            None => self.url.get_relative_path(directory_url),
        };
        relative_path.unwrap_or_else(|| self.name())
    }

    /// Returns the path of a local file, or the URL of any other.
    pub fn format_display_path(&self) -> &str {
        self.url.display_path()
    }

    /// Compares the ETags if both versions have one, and otherwise the sizes and modification times.
    pub fn is_same_version(&self, other: &Self) -> bool {
        match (&self.etag, &other.etag) {
            (Some(etag), Some(other_etag)) => etag == other_etag,
            _ => self.size == other.size && self.modified == other.modified,
        }
    }

    /// Creates the metadata of a file that is never overwritten, such as a data file, without a listing.
    pub fn new_immutable(url: &str, size: u64) -> Self {
        Self {
            url: FileUrl::from_canonical(url),
            size,
            ..Self::default()
        }
    }

    /// Returns `true` if `actual`, from a store's response, is this version. An immutable file is compared by size.
    pub fn matches_response(&self, actual: &Self) -> bool {
        let is_immutable = self.etag.is_none() && self.modified == 0;
        self.size == actual.size && (is_immutable || self.is_same_version(actual))
    }
}

/// Keeps prefetched bytes in memory. Dropping the last lease on a download cancels or frees it.
#[must_use]
#[derive(Default)]
pub struct Lease {
    _downloads: Option<Box<dyn Send + Sync>>,
}

impl Lease {
    /// Creates a lease that owns `downloads`.
    pub fn new(downloads: impl Send + Sync + 'static) -> Self {
        Self {
            _downloads: Some(Box::new(downloads)),
        }
    }
}

/// One version of a file, readable at any offset from any thread.
pub trait RandomAccessFile: Send + Sync {
    /// Returns the size in bytes.
    fn size(&self) -> u64;

    /// Fills `buffer` from `offset`. The range must lie within [`size`](Self::size).
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()>;

    /// Returns `true` if the file was modified or deleted after it was listed.
    fn has_changed(&self) -> bool;

    /// Returns `true` if a read is a network request, so that prefetching saves time.
    fn is_remote(&self) -> bool {
        false
    }

    /// Returns `true` if the file has `Content-Encoding: gzip`. That is known only after a successful read.
    fn is_gzip_encoded(&self) -> bool {
        false
    }

    /// Starts to download `range` of a remote file. The bytes stay in memory until the lease is dropped.
    fn prefetch(&self, _range: Range<u64>) -> Lease {
        Lease::default()
    }

    /// Declares that this reader has finished with `range`, so that a prefetcher can free it and fetch more.
    fn release(&self, _range: Range<u64>) {}

    /// Reads `max_length` bytes from `offset`, or fewer at the end of the file.
    fn read_vec(&self, offset: u64, max_length: usize) -> Result<Vec<u8>> {
        let mut buffer =
            vec![0; self.size().saturating_sub(offset).min(max_length as u64) as usize];
        if !buffer.is_empty() {
            self.read_at(offset, &mut buffer)?;
        }
        Ok(buffer)
    }
}

impl RandomAccessFile for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        buffer.copy_from_slice(&self[offset as usize..][..buffer.len()]);
        Ok(())
    }

    fn has_changed(&self) -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relative_path_uses_the_unresolved_url_and_whole_segments() {
        let mut file = FileMeta::new_immutable("file:///data/2024/a.csv", 1);
        assert_eq!(file.get_relative_path("file:///data"), "2024/a.csv");
        assert_eq!(file.get_relative_path("file:///data/20"), "a.csv");
        file.unresolved_url = Some("file:///input/link/a.csv".into());
        assert_eq!(file.get_relative_path("file:///input"), "link/a.csv");
    }

    #[test]
    fn etag_takes_precedence_over_the_modification_time() {
        let listed = FileMeta {
            size: 1,
            modified: 5,
            etag: Some("a".into()),
            ..FileMeta::default()
        };
        assert!(listed.matches_response(&FileMeta {
            modified: 6,
            ..listed.clone()
        }));
        assert!(!listed.matches_response(&FileMeta {
            etag: Some("b".into()),
            ..listed.clone()
        }));
        assert!(!listed.matches_response(&FileMeta {
            etag: None,
            modified: 6,
            ..listed.clone()
        }));
        assert!(FileMeta::new_immutable("", 1).matches_response(&listed));
        assert!(!FileMeta::new_immutable("", 2).matches_response(&listed));
    }
}
