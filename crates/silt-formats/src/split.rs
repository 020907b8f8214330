//! File splits: the byte ranges that tasks read, and their alignment to record boundaries.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use silt_types::{Error, ErrorClass, FileMeta, RandomAccessFile, Result};

use crate::decompress::Compression;
use crate::{Format, ReadInterrupt, ReadOptions, ReadResult};

/// The lengths of the successive searches for a record boundary after a split's nominal boundary.
pub const BOUNDARY_SEARCH_BYTES: [usize; 3] = [32 << 10, 256 << 10, 2 << 20];
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// A byte range of a file.
///
/// A reader moves both ends to the next record boundary by the same rule, so each record is in exactly one split.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileSplit {
    /// The offset of the first byte.
    pub start: u64,
    /// The offset after the last byte.
    pub end: u64,
}

/// A split and its open file.
pub struct OpenSplit<'a> {
    /// The file's metadata from the listing.
    pub file_meta: &'a FileMeta,
    /// The file's content.
    pub file: Arc<dyn RandomAccessFile>,
    /// The split's nominal byte range.
    pub bounds: FileSplit,
    /// Whether an idle core can decompress while this thread parses.
    pub has_idle_core: bool,
}

impl FileSplit {
    /// Returns the split that covers all of `file`.
    pub fn from_whole_file(file: &FileMeta) -> Self {
        Self {
            start: 0,
            end: file.size,
        }
    }

    /// Divides `file` into equal splits of at most `max_split_bytes`, or returns one split if it is not splittable.
    pub fn plan_splits(file: &FileMeta, options: &ReadOptions, max_split_bytes: u64) -> Vec<Self> {
        if file.size <= max_split_bytes
            || !options.format.implementation().is_splittable(file, options)
        {
            return vec![Self::from_whole_file(file)];
        }
        let split_count = file.size.div_ceil(max_split_bytes);
        let get_offset = |index: u64| {
            (u128::from(file.size) * u128::from(index) / u128::from(split_count)) as u64
        };
        (0..split_count)
            .map(|index| Self {
                start: get_offset(index),
                end: get_offset(index + 1),
            })
            .collect()
    }
}

/// Returns `true` if `file` is uncompressed UTF-8 with the default line separators.
pub fn is_splittable_text(file: &FileMeta, options: &ReadOptions) -> bool {
    Compression::from_file_name(file.name()).is_none()
        && options.encoding.is_utf8()
        && options.line_sep.is_none()
}

impl OpenSplit<'_> {
    /// Returns `true` if the split starts at the start of the file.
    pub fn is_first(&self) -> bool {
        self.bounds.start == 0
    }

    /// Returns `true` if the split ends at the end of the file.
    pub fn is_last(&self) -> bool {
        self.bounds.end >= self.file_meta.size
    }

    /// Returns `true` if the split covers the whole file.
    pub fn is_whole_file(&self) -> bool {
        self.is_first() && self.is_last()
    }

    /// Waits for the first response of a remote text file, which states the object's `Content-Encoding`.
    pub(crate) fn load_content_encoding(&self, format: Format) -> Result<()> {
        if self.file.is_remote() && format.is_text() {
            self.file.read_vec(self.bounds.start, 1)?;
        }
        Ok(())
    }

    /// Returns `true` if the store labels the object as gzip, and its first bytes confirm it.
    fn is_gzip_encoded(&self) -> Result<bool> {
        Ok(self.file.is_gzip_encoded() && self.file.read_vec(0, GZIP_MAGIC.len())? == GZIP_MAGIC)
    }

    /// Returns the codec of a text file, from its extension or else its `Content-Encoding`.
    pub(crate) fn get_compression(&self) -> ReadResult<Option<Compression>> {
        let compression = Compression::from_file_name(self.file_meta.name());
        if compression.is_some() || !self.is_gzip_encoded()? {
            return Ok(compression);
        }
        if self.is_whole_file() {
            Ok(Some(Compression::Gzip))
        } else {
            Err(ReadInterrupt::InvalidSplitBoundary)
        }
    }

    /// Rejects an object of a binary format that is stored gzip-encoded.
    pub(crate) fn reject_gzip_encoding(&self, format: Format) -> Result<()> {
        if !self.is_gzip_encoded()? {
            return Ok(());
        }
        let message = format!(
            "the object has `Content-Encoding: gzip`, which silt does not decode for {}",
            format.name()
        );
        Err(Error::new(ErrorClass::UnreadableFile, message)
            .with_hint("upload the file again without that encoding"))
    }

    /// Returns `true` if the row group or stripe that starts at `offset` belongs to this split.
    pub(crate) fn contains_offset(&self, offset: u64) -> bool {
        offset >= self.bounds.start && (offset < self.bounds.end || self.is_last())
    }

    /// Returns the split's range with each end moved to the next record boundary.
    ///
    /// `find_boundary` returns the offset of the first boundary in the bytes that follow an end.
    pub fn align_to_records(
        &self,
        find_boundary: impl Fn(&[u8]) -> Option<usize>,
    ) -> ReadResult<Range<u64>> {
        let start = self.align_offset(self.bounds.start, &find_boundary)?;
        let end = self.align_offset(self.bounds.end, &find_boundary)?;
        if start > end {
            return Err(ReadInterrupt::InvalidSplitBoundary);
        }
        Ok(start..end)
    }

    fn align_offset(
        &self,
        offset: u64,
        find_boundary: impl Fn(&[u8]) -> Option<usize>,
    ) -> ReadResult<u64> {
        if offset == 0 || offset >= self.file_meta.size {
            return Ok(offset);
        }
        for search_bytes in BOUNDARY_SEARCH_BYTES {
            let window = self.file.read_vec(offset, search_bytes)?;
            if let Some(boundary) = find_boundary(&window) {
                return Ok(offset + boundary as u64);
            }
            // The end of the file is a boundary too.
            if window.len() < search_bytes {
                return Ok(offset + window.len() as u64);
            }
        }
        Err(ReadInterrupt::InvalidSplitBoundary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_splittable_files_are_divided() {
        let cases = [
            (Format::Csv, "data.csv", 4),
            (Format::Csv, "data.csv.gz", 1),
            (Format::Json, "data.json", 4),
            (Format::Xml, "data.xml.zst", 1),
            (Format::Text, "data.txt", 4),
            (Format::Parquet, "data.gz", 4),
            (Format::Orc, "data.orc", 4),
            (Format::Avro, "data.avro", 4),
            (Format::BinaryFile, "data.bin", 1),
        ];
        for (format, file_name, expected_count) in cases {
            let splits = FileSplit::plan_splits(
                &FileMeta::new_immutable(file_name, 1001),
                &ReadOptions::new(format),
                300,
            );
            assert_eq!(splits.len(), expected_count, "{file_name}");
            assert_eq!((splits[0].start, splits[expected_count - 1].end), (0, 1001));
            assert!(
                splits
                    .array_windows()
                    .all(|[left, right]| left.end == right.start)
            );
        }
    }

    #[test]
    fn aligned_splits_contain_each_line_once() {
        let content = b"a\nbbbbbbbbbbbb\n\ncc\nddddd";
        let file_meta = FileMeta::new_immutable("data.txt", content.len() as u64);
        for max_split_bytes in 1..=file_meta.size {
            let mut next_offset = 0;
            for bounds in
                FileSplit::plan_splits(&file_meta, &ReadOptions::new(Format::Text), max_split_bytes)
            {
                let file = Arc::new(content.to_vec());
                let split = OpenSplit {
                    file_meta: &file_meta,
                    file,
                    bounds,
                    has_idle_core: false,
                };
                let range = split
                    .align_to_records(|window| {
                        memchr::memchr(b'\n', window).map(|offset| offset + 1)
                    })
                    .unwrap();
                assert_eq!(range.start, next_offset);
                assert!(range.end == file_meta.size || content[range.end as usize - 1] == b'\n');
                next_offset = range.end;
            }
            assert_eq!(next_offset, file_meta.size);
        }
    }
}
