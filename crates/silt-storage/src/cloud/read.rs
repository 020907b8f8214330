//! Reads one version of an object with range requests that all its readers share.
//!
//! A downloaded range stays in memory while a lease holds it, and no byte in memory or in flight is requested again.
//! Every response must have the listed ETag, so the bytes of two versions never mix.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, Weak};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{Attribute, GetOptions, ObjectStoreExt};
use silt_types::parallel::lock;
use silt_types::{Error, ErrorClass, FileMeta, FileUrl, Lease, RandomAccessFile, Result};
use tokio::sync::Semaphore;

use super::file_system::{ObjectHandle, create_file_meta};
use super::runtime::Pending;
use crate::flat;
use crate::prefetch::MAX_REQUEST_BYTES;

/// A smaller chunk of a response is copied.
const MIN_SHARED_CHUNK_BYTES: usize = 192 << 10;

/// Bounds the connections of the process, well below the usual limit of 1,024 file descriptors.
static REQUEST_PERMITS: Semaphore = Semaphore::const_new(256);

/// The objects that are open or have leases.
static OPEN_VERSIONS: LazyLock<Mutex<HashMap<VersionKey, Weak<ObjectVersion>>>> =
    LazyLock::new(Mutex::default);

/// Identifies an object's version as one store, and so one credential, sees it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct VersionKey {
    store_address: usize,
    url: Arc<str>,
    size: u64,
    modified: i64,
    etag: Option<Box<str>>,
}

/// A handle to one version of an object. Opening it sends no request.
pub struct OpenObject(Arc<ObjectVersion>);

struct ObjectVersion {
    key: VersionKey,
    object: ObjectHandle,
    listed: FileMeta,
    has_changed: AtomicBool,
    is_gzip_encoded: AtomicBool,
    /// Segments by start offset. The live ones do not overlap.
    segments: Mutex<BTreeMap<u64, Weak<Segment>>>,
}

/// A response body as it arrived. Keeping the chunks saves a copy of every byte.
struct Body {
    chunks: Vec<Bytes>,
    /// The file offset at which each chunk ends.
    chunk_ends: Vec<u64>,
}

/// One range request. Dropping it cancels the request.
struct Segment {
    range: Range<u64>,
    /// The first reader waits for the response, and the others wait for that reader.
    body: LazyLock<Result<Body>, Box<dyn FnOnce() -> Result<Body> + Send>>,
}

impl OpenObject {
    pub fn new(object: ObjectHandle, listed: &FileMeta) -> Self {
        let key = VersionKey {
            store_address: Arc::as_ptr(&object.store).addr(),
            url: object.url.clone(),
            size: listed.size,
            modified: listed.modified,
            etag: listed.etag.clone(),
        };
        let mut versions = lock(&OPEN_VERSIONS);
        if let Some(version) = versions.get(&key).and_then(Weak::upgrade) {
            return Self(version);
        }
        let version = Arc::new(ObjectVersion {
            key: key.clone(),
            object,
            listed: listed.clone(),
            has_changed: AtomicBool::new(false),
            is_gzip_encoded: AtomicBool::new(false),
            segments: Mutex::default(),
        });
        versions.insert(key, Arc::downgrade(&version));
        Self(version)
    }

    /// Returns the segments that cover `range`, in order, and requests those that are missing.
    fn acquire_segments(&self, range: Range<u64>) -> Vec<Arc<Segment>> {
        let mut segments = lock(&self.0.segments);
        let mut acquired = Vec::new();
        let mut offset = range.start;
        while offset < range.end {
            let previous = segments
                .range(..=offset)
                .next_back()
                .and_then(|(_, segment)| segment.upgrade());
            let segment = match previous {
                Some(segment) if segment.range.end > offset => segment,
                _ => {
                    let next_live = segments
                        .range(offset + 1..range.end)
                        .find(|(_, segment)| segment.strong_count() > 0);
                    let gap_bytes = next_live.map_or(range.end, |(start, _)| *start) - offset;
                    let end = offset + gap_bytes.div_ceil(gap_bytes.div_ceil(MAX_REQUEST_BYTES));
                    // A dead entry inside the new segment would hide it from the lookup above.
                    segments.extract_if(offset..end, |_, _| true).for_each(drop);
                    let segment = self.request_segment(offset..end);
                    segments.insert(offset, Arc::downgrade(&segment));
                    segment
                }
            };
            offset = segment.range.end;
            acquired.push(segment);
        }
        acquired
    }

    fn request_segment(&self, range: Range<u64>) -> Arc<Segment> {
        let response = Pending::start(self.0.clone().download_range(range.clone()));
        Arc::new(Segment {
            range,
            body: LazyLock::new(Box::new(|| response.wait())),
        })
    }
}

impl ObjectVersion {
    async fn download_range(self: Arc<Self>, range: Range<u64>) -> Result<Body> {
        let _permit = REQUEST_PERMITS.acquire().await.map_err(Error::internal)?;
        let ObjectHandle {
            store, path, url, ..
        } = &self.object;
        // One response cannot mix versions, so for the whole object the check of the served ETag below is enough.
        let mut options = GetOptions::default();
        if range != (0..self.listed.size) {
            options.if_match = self.listed.etag.as_ref().map(|etag| format!("\"{etag}\""));
            options.range = Some(range.clone().into());
        }
        let response = match store.get_opts(path, options).await {
            // Azure also fails the precondition for a deleted blob.
            Err(cause @ object_store::Error::Precondition { .. }) => match store.head(path).await {
                Err(missing @ object_store::Error::NotFound { .. }) => Err(missing),
                _ => Err(cause),
            },
            other => other,
        };
        let response = response.map_err(|cause| self.convert_error(&cause))?;
        let meta = &response.meta;
        if !self.listed.matches_response(&create_file_meta(
            FileUrl::default(),
            meta.size,
            meta.last_modified,
            meta.e_tag.as_deref(),
        )) {
            self.has_changed.store(true, Ordering::Relaxed);
            return Err(flat::create_replaced_error(url));
        }
        if response
            .attributes
            .get(&Attribute::ContentEncoding)
            .is_some_and(|value| value.eq_ignore_ascii_case("gzip"))
        {
            self.is_gzip_encoded.store(true, Ordering::Relaxed);
        }
        let mut body = Body {
            chunks: Vec::new(),
            chunk_ends: Vec::new(),
        };
        let mut end = range.start;
        let mut stream = response.into_stream();
        while let Some(chunk) = stream
            .try_next()
            .await
            .map_err(|cause| self.convert_error(&cause))?
        {
            end += chunk.len() as u64;
            // A chunk keeps the HTTP client's whole read buffer allocated.
            body.chunks.push(if chunk.len() < MIN_SHARED_CHUNK_BYTES {
                Bytes::copy_from_slice(&chunk)
            } else {
                chunk
            });
            body.chunk_ends.push(end);
        }
        if end != range.end {
            let message =
                format!("cannot read: the response for bytes {range:?} ends at offset {end}");
            return Err(Error::new(ErrorClass::Io, message).with_file(url));
        }
        Ok(body)
    }

    fn convert_error(&self, cause: &object_store::Error) -> Error {
        if !matches!(cause, object_store::Error::Precondition { .. }) {
            return self.object.convert_error("read", cause);
        }
        self.has_changed.store(true, Ordering::Relaxed);
        flat::create_replaced_error(&self.object.url)
    }
}

impl Drop for ObjectVersion {
    fn drop(&mut self) {
        let mut versions = lock(&OPEN_VERSIONS);
        // Another thread may have opened the object again since the last handle was dropped.
        if versions
            .get(&self.key)
            .is_some_and(|version| version.strong_count() == 0)
        {
            versions.remove(&self.key);
        }
    }
}

impl Body {
    /// Copies the bytes from the file offset `offset` to the start of `buffer`, and returns how many there were.
    fn copy_to(&self, offset: u64, buffer: &mut [u8]) -> usize {
        let first_index = self.chunk_ends.partition_point(|&end| end <= offset);
        let mut copied = 0;
        for (chunk, &end) in self.chunks[first_index..]
            .iter()
            .zip(&self.chunk_ends[first_index..])
        {
            let available = (end - offset) as usize - copied;
            let length = available.min(buffer.len() - copied);
            buffer[copied..][..length].copy_from_slice(&chunk[chunk.len() - available..][..length]);
            copied += length;
            if copied == buffer.len() {
                break;
            }
        }
        copied
    }
}

impl RandomAccessFile for OpenObject {
    fn size(&self) -> u64 {
        self.0.listed.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let Some(end) = offset
            .checked_add(buffer.len() as u64)
            .filter(|end| *end <= self.size())
        else {
            return Err(Error::new(ErrorClass::Io, "cannot read past the end")
                .with_file(&self.0.object.url));
        };
        let mut copied = 0;
        for segment in self.acquire_segments(offset..end) {
            match LazyLock::force(&segment.body) {
                Ok(body) => copied += body.copy_to(offset + copied as u64, &mut buffer[copied..]),
                Err(error) => {
                    // The error may be transient, so the next read sends a new request.
                    lock(&self.0.segments).remove(&segment.range.start);
                    return Err(error.clone());
                }
            }
        }
        Ok(())
    }

    fn has_changed(&self) -> bool {
        self.0.has_changed.load(Ordering::Relaxed)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn is_gzip_encoded(&self) -> bool {
        self.0.is_gzip_encoded.load(Ordering::Relaxed)
    }

    fn prefetch(&self, range: Range<u64>) -> Lease {
        // The lease also holds the version, so that a later `open` finds the segments.
        Lease::new((
            self.0.clone(),
            self.acquire_segments(range.start..range.end.min(self.size())),
        ))
    }
}
