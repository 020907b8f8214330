//! Recursive listing of a key prefix, with one request per page.
//!
//! The listing of `object_store` cannot distinguish a directory marker from an empty file, and one key such as
//! `a//b` fails all of it. Here that key is listed, and only reading it fails.

use std::borrow::Cow;
use std::time::Instant;

use chrono::DateTime;
use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use silt_types::{FileMeta, FileUrl, Result};

use super::Cloud;
use super::azure_blob::{BlobProperties, ResponseTime};
use super::file_system::{CloudFileSystem, create_file_meta};
use super::rest::{RestRequest, create_missing_field_error};

/// The metadata key with which Azure and Hadoop mark a blob as a directory.
pub const DIRECTORY_MARKER_KEY: &str = "hdi_isfolder";

/// One response of S3's ListObjectsV2, which Google's XML API also implements, or of Azure's List Blobs.
#[derive(Default)]
struct Page<'a> {
    entries: Vec<Entry<'a>>,
    next_token: Option<String>,
    is_truncated: bool,
}

#[derive(Default)]
struct Entry<'a> {
    key: Option<Cow<'a, str>>,
    size: Option<u64>,
    modified: Cow<'a, str>,
    etag: Option<Cow<'a, str>>,
    has_directory_marker: bool,
    properties: BlobProperties<'a>,
}

impl Entry<'_> {
    fn to_file(&self, root: &str) -> Option<FileMeta> {
        let modified = DateTime::parse_from_rfc3339(&self.modified)
            .or_else(|_| DateTime::parse_from_rfc2822(&self.modified));
        let url = FileUrl::from_canonical(format!("{root}/{}", self.key.as_ref()?));
        Some(create_file_meta(
            url,
            self.size?,
            modified.ok()?.to_utc(),
            self.etag.as_deref(),
        ))
    }

    fn is_directory(&self) -> bool {
        let key = self.key.as_deref().unwrap_or_default();
        let is_marked = self.has_directory_marker
            || self.properties.resource_type == "directory"
            || key.ends_with("_$folder$");
        key.ends_with('/') || (is_marked && self.size == Some(0))
    }
}

/// Returns the files below `directory`, sorted by URL.
///
/// With an `offset`, the store may omit the names that sort before it and the files in subdirectories.
pub fn list_files(
    bucket: &CloudFileSystem,
    directory: &str,
    offset: Option<&str>,
) -> Result<Vec<FileMeta>> {
    let key = bucket.get_key(directory)?;
    let prefix = if key.is_empty() {
        String::new()
    } else {
        format!("{key}/")
    };
    let mut files =
        fetch_pages(bucket, &prefix, offset).map_err(|error| error.with_file(directory))?;
    files.sort_by(|a, b| a.url.cmp(&b.url));
    Ok(files)
}

fn fetch_pages(
    bucket: &CloudFileSystem,
    prefix: &str,
    offset: Option<&str>,
) -> Result<Vec<FileMeta>> {
    let mut files = Vec::new();
    let mut token = None;
    loop {
        let request_start = Instant::now();
        let response = build_page_request(bucket, prefix, offset, token.as_deref()).send("list")?;
        let response_time = ResponseTime::new(request_start, &response);
        let page =
            parse_page(&response.text).ok_or_else(|| create_missing_field_error("listing"))?;
        for entry in page.entries.iter().filter(|entry| !entry.is_directory()) {
            let file = entry
                .to_file(&bucket.root)
                .ok_or_else(|| create_missing_field_error("entry in its listing"))?;
            if bucket.cloud == Cloud::Azure {
                bucket
                    .blobs
                    .record_blob(&file, &entry.properties, &response_time);
            }
            files.push(file);
        }
        token = match page.next_token {
            Some(next_token) => Some(next_token),
            None if page.is_truncated => {
                return Err(create_missing_field_error("NextContinuationToken"));
            }
            None => return Ok(files),
        };
    }
}

/// The page size is left to the service, whose default is its maximum.
fn build_page_request<'a>(
    bucket: &'a CloudFileSystem,
    prefix: &str,
    offset: Option<&str>,
    token: Option<&str>,
) -> RestRequest<'a> {
    let is_azure = bucket.cloud == Cloud::Azure;
    let mut request = bucket.client.request("GET", "");
    if is_azure {
        // OneLake does not document `copy`.
        let include = if bucket.is_onelake {
            "metadata"
        } else {
            "copy,metadata"
        };
        request = request.query(&[
            ("restype", "container"),
            ("comp", "list"),
            ("include", include),
        ]);
    } else {
        request = request.query(&[("list-type", "2")]);
    }
    if !prefix.is_empty() {
        request = request.query(&[("prefix", prefix)]);
    }
    // Azure rejects a delimiter together with a `startFrom` that contains one.
    if offset.is_some() && !is_azure {
        request = request.query(&[("delimiter", "/")]);
    }
    if let Some(token) = token {
        request = request.query(&[(
            if is_azure {
                "marker"
            } else {
                "continuation-token"
            },
            token,
        )]);
    } else if let Some(offset) = offset.filter(|offset| !offset.is_empty()) {
        request = request.query(&[(
            if is_azure { "startFrom" } else { "start-after" },
            &format!("{prefix}{offset}"),
        )]);
    }
    request
}

/// Returns `None` unless `xml` is a complete listing document.
fn parse_page(xml: &str) -> Option<Page<'_>> {
    let mut reader = Reader::from_str(xml);
    let mut page = Page::default();
    loop {
        match reader.read_event().ok()? {
            Event::Start(tag) => match tag.name().0 {
                "Contents" | "Blob" => page.entries.push(parse_entry(&mut reader, &tag)?),
                "NextContinuationToken" | "NextMarker" => {
                    page.next_token = Some(read_text(&mut reader, &tag)?.into_owned())
                        .filter(|token| !token.is_empty());
                }
                "IsTruncated" => page.is_truncated = read_text(&mut reader, &tag)? == "true",
                _ => {}
            },
            Event::End(tag) if is_root_element(tag.name().0) => return Some(page),
            Event::Empty(tag) if is_root_element(tag.name().0) => return Some(page),
            Event::Eof => return None,
            _ => {}
        }
    }
}

fn is_root_element(name: &str) -> bool {
    matches!(name, "ListBucketResult" | "EnumerationResults")
}

/// Reads the content and the end tag of the element that `start_tag` opened.
fn parse_entry<'a>(reader: &mut Reader<&'a [u8]>, start_tag: &BytesStart) -> Option<Entry<'a>> {
    let mut entry = Entry::default();
    loop {
        let tag = match reader.read_event().ok()? {
            Event::Start(tag) => tag,
            Event::End(tag) if tag.name() == start_tag.name() => return Some(entry),
            Event::Eof => return None,
            _ => continue,
        };
        match tag.name().0 {
            "Key" | "Name" => entry.key = Some(read_text(reader, &tag)?),
            "Size" | "Content-Length" => entry.size = read_text(reader, &tag)?.parse().ok(),
            "LastModified" | "Last-Modified" => entry.modified = read_text(reader, &tag)?,
            "ETag" | "Etag" => entry.etag = Some(read_text(reader, &tag)?),
            "BlobType" => entry.properties.blob_type = read_text(reader, &tag)?,
            "LeaseState" => entry.properties.lease_state = read_text(reader, &tag)?,
            "CopyStatus" => entry.properties.copy_status = read_text(reader, &tag)?,
            "ResourceType" => entry.properties.resource_type = read_text(reader, &tag)?,
            "Sealed" => entry.properties.is_sealed = read_text(reader, &tag)? == "true",
            // The children have user-defined names, which must not be taken for the ones above.
            "Metadata" | "UserMetadata" => {
                let metadata = reader.read_text(tag.name()).ok()?;
                entry.has_directory_marker =
                    metadata.contains(&format!("<{DIRECTORY_MARKER_KEY}>"));
            }
            _ => {}
        }
    }
}

/// Reads the unescaped text of the element that `start_tag` opened. Whitespace is kept, as keys may have it.
fn read_text<'a>(reader: &mut Reader<&'a [u8]>, start_tag: &BytesStart) -> Option<Cow<'a, str>> {
    let escaped = reader.read_text(start_tag.name()).ok()?.into_inner();
    match quick_xml::escape::unescape(&escaped) {
        Ok(Cow::Owned(text)) => Some(Cow::Owned(text)),
        _ => Some(escaped),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn s3_page_keeps_whitespace_and_unescapes() {
        let xml = "<ListBucketResult><Name>lake</Name><NextContinuationToken>a&amp;b</NextContinuationToken>\
            <Contents><Key> a&lt;b </Key><LastModified>1970-01-01T00:00:02.500Z</LastModified>\
            <ETag>&quot;e&quot;</ETag><Size>7</Size></Contents></ListBucketResult>";
        let page = parse_page(xml).unwrap();
        let file = page.entries[0].to_file("s3://lake").unwrap();
        assert_eq!(
            (file.url.as_str(), file.size, file.modified),
            ("s3://lake/ a<b ", 7, 2_000_000)
        );
        assert_eq!(file.etag.as_deref(), Some("e"));
        assert_eq!(page.next_token.as_deref(), Some("a&b"));
    }

    #[test]
    fn user_metadata_does_not_override_properties() {
        let xml = "\u{feff}<?xml version=\"1.0\"?><EnumerationResults><Blobs><Blob><Name>a</Name><Properties>\
            <Content-Length>7</Content-Length><BlobType>AppendBlob</BlobType><CopyStatus>pending</CopyStatus></Properties>\
            <Metadata><Name>b</Name><Size>1</Size><Sealed>true</Sealed></Metadata></Blob></Blobs><NextMarker />\
            </EnumerationResults>";
        let page = parse_page(xml).unwrap();
        let Entry {
            key,
            size,
            properties,
            ..
        } = &page.entries[0];
        assert_eq!((key.as_deref(), *size), (Some("a"), Some(7)));
        assert_eq!(
            (
                &*properties.blob_type,
                &*properties.copy_status,
                properties.is_sealed
            ),
            ("AppendBlob", "pending", false)
        );
        assert_eq!(page.next_token, None);
    }

    #[test]
    fn incomplete_document_is_not_a_page() {
        for xml in [
            "",
            "<html></html>",
            "<ListBucketResult>",
            "<ListBucketResult><Contents><Key>a</Key></ListBucketResult>",
        ] {
            assert!(parse_page(xml).is_none(), "{xml}");
        }
    }
}
