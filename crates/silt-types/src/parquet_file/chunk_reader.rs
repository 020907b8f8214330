//! Adapts a [`RandomAccessFile`] to the `parquet` crate, with a read buffer for each column chunk.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use crate::byte_range::prefetch_columns;
use crate::parallel::lock;
use crate::{Error, ErrorClass, Lease, RandomAccessFile, Result};

/// A local file up to this size is read with one call.
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;
/// The total size of the buffers of a row group's columns, unless their pages are larger.
const TOTAL_BUFFER_BYTES: usize = 4 << 20;
const MIN_BUFFER_BYTES: usize = 32 << 10;

/// Serves the `parquet` crate's reads of one file.
#[derive(Clone)]
pub struct BufferedChunkReader {
    pub file: Arc<dyn RandomAccessFile>,
    /// The content of a small local file.
    whole_file: Option<Bytes>,
    /// The selected column chunks of a row group, in file order.
    chunks: Arc<[BufferedChunk]>,
    /// The size of a read within one of `chunks`.
    buffer_bytes: usize,
    _downloads: Option<Arc<RowGroupDownloads>>,
    /// The last error of a read of `chunks`.
    storage_error: Arc<Mutex<Option<Error>>>,
}

struct BufferedChunk {
    range: Range<u64>,
    buffer: Mutex<ReadBuffer>,
}

#[derive(Default)]
struct ReadBuffer {
    /// The file offset of `bytes`.
    offset: u64,
    bytes: Bytes,
}

/// Keeps a row group's downloads in memory until its reader is dropped.
struct RowGroupDownloads {
    file: Arc<dyn RandomAccessFile>,
    end_offset: u64,
    _leases: Vec<Lease>,
}

impl Drop for RowGroupDownloads {
    fn drop(&mut self) {
        self.file.release(0..self.end_offset);
    }
}

impl BufferedChunkReader {
    /// Creates a reader without column buffers. It reads a small local file into memory.
    pub fn new(file: Arc<dyn RandomAccessFile>) -> Result<Self> {
        let mut whole_file = None;
        if file.size() <= MAX_SMALL_FILE_BYTES && !file.is_remote() {
            whole_file = Some(file.read_vec(0, MAX_SMALL_FILE_BYTES as usize)?.into());
        }
        Ok(Self {
            file,
            whole_file,
            chunks: Arc::new([]),
            buffer_bytes: 0,
            _downloads: None,
            storage_error: Arc::default(),
        })
    }

    /// Returns a reader that prefetches and buffers `chunk_ranges`, which must be in file order.
    pub fn with_chunks(&self, chunk_ranges: Vec<Range<u64>>) -> Self {
        let downloads = RowGroupDownloads {
            file: self.file.clone(),
            end_offset: chunk_ranges.last().map_or(0, |range| range.end),
            _leases: prefetch_columns(&*self.file, &chunk_ranges),
        };
        Self {
            buffer_bytes: (TOTAL_BUFFER_BYTES / chunk_ranges.len().max(1)).max(MIN_BUFFER_BYTES),
            chunks: chunk_ranges
                .into_iter()
                .map(|range| BufferedChunk {
                    range,
                    buffer: Mutex::default(),
                })
                .collect(),
            _downloads: Some(Arc::new(downloads)),
            storage_error: Arc::default(),
            ..self.clone()
        }
    }

    /// Returns the error with which the store failed a read, if it did.
    pub fn take_storage_error(&self) -> Option<Error> {
        lock(&self.storage_error).take()
    }

    fn read_from_file(&self, offset: u64, length: usize) -> Result<Bytes> {
        let bytes = self.file.read_vec(offset, length);
        bytes
            .map(Bytes::from)
            .inspect_err(|error| *lock(&self.storage_error) = Some(error.clone()))
    }

    /// Returns an error unless the file contains `length` bytes at `offset`.
    pub fn validate_range(&self, offset: u64, length: usize) -> Result<()> {
        let file_size = self.file.size();
        if offset.saturating_add(length as u64) > file_size {
            let message = format!(
                "cannot read {length} bytes at offset {offset} of a file of {file_size} bytes"
            );
            return Err(Error::new(ErrorClass::UnreadableFile, message));
        }
        Ok(())
    }

    /// Returns `min_length` bytes from `offset`, and any further bytes that are buffered.
    fn read_at_least(&self, offset: u64, min_length: usize) -> Result<Bytes> {
        self.validate_range(offset, min_length)?;
        if let Some(content) = &self.whole_file {
            return Ok(content.slice(offset as usize..));
        }
        let preceding_count = self
            .chunks
            .partition_point(|chunk| chunk.range.start <= offset);
        let Some(chunk) = self.chunks[..preceding_count].last() else {
            return self.read_from_file(offset, min_length);
        };
        let mut buffer = lock(&chunk.buffer);
        if offset < buffer.offset
            || offset + min_length as u64 > buffer.offset + buffer.bytes.len() as u64
        {
            let read_ahead_length = chunk
                .range
                .end
                .saturating_sub(offset)
                .min(self.buffer_bytes as u64) as usize;
            self.file.release(chunk.range.start..offset);
            let bytes = self.read_from_file(offset, min_length.max(read_ahead_length))?;
            *buffer = ReadBuffer { offset, bytes };
        }
        Ok(buffer.bytes.slice((offset - buffer.offset) as usize..))
    }
}

impl Length for BufferedChunkReader {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for BufferedChunkReader {
    type T = SequentialReader;

    fn get_read(&self, offset: u64) -> Result<SequentialReader, ParquetError> {
        Ok(SequentialReader {
            reader: self.clone(),
            next_offset: offset,
            buffered: Bytes::new(),
        })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self
            .read_at_least(offset, length)
            .map_err(|error| ParquetError::External(Box::new(error)))?;
        Ok(bytes.slice(..length))
    }
}

/// Reads from an offset onwards, as the `parquet` crate does for page headers.
pub struct SequentialReader {
    reader: BufferedChunkReader,
    /// The file offset of the byte after `buffered`.
    next_offset: u64,
    buffered: Bytes,
}

impl Read for SequentialReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.buffered.is_empty() {
            self.buffered = self
                .reader
                .read_at_least(self.next_offset, buffer.len())
                .map_err(io::Error::other)?;
            self.next_offset += self.buffered.len() as u64;
        }
        let length = buffer.len().min(self.buffered.len());
        self.buffered.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
