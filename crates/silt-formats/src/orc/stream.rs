//! Reads one stream of an ORC file, and decompresses it one chunk at a time.

use std::ops::Range;
use std::sync::Arc;

use silt_types::{RandomAccessFile, Result, limits};

use super::create_corrupt_file_error;
use super::proto::CompressionKind;

/// The number of zero bytes after the buffered bytes, which let a decoder load a whole word at any offset.
const PADDING_BYTES: usize = 16;
const UNCOMPRESSED_READ_BYTES: usize = 64 << 10;
const CHUNK_HEADER_BYTES: usize = 3;
/// A chunk's header has 23 bits for its length.
const MAX_CHUNK_BYTES: usize = 1 << 23;

/// An open ORC file and its compression settings.
#[derive(Clone)]
pub struct OrcFile {
    pub content: Arc<dyn RandomAccessFile>,
    pub codec: CompressionKind,
    /// The maximum size of a decompressed chunk.
    pub compression_block_size: usize,
}

/// A buffered reader of the decompressed bytes of one stream.
pub struct Stream {
    file: OrcFile,
    start_offset: u64,
    unread_range: Range<u64>,
    /// The header of the next chunk, which is read together with the previous chunk.
    next_header: Option<[u8; CHUNK_HEADER_BYTES]>,
    compressed: Vec<u8>,
    buffer: Vec<u8>,
    /// The unconsumed part of `buffer`.
    window: Range<usize>,
}

impl Stream {
    /// Creates a reader of the stream that is stored in `range` of `file`.
    pub fn new(file: &OrcFile, range: Range<u64>) -> Result<Self> {
        let file_size = file.content.size();
        if range.start > range.end || range.end > file_size {
            let reason =
                format!("the stream at bytes {range:?} is outside the file of {file_size} bytes");
            return Err(create_corrupt_file_error(&reason));
        }
        Ok(Self {
            file: file.clone(),
            start_offset: range.start,
            unread_range: range,
            next_header: None,
            compressed: Vec::new(),
            buffer: vec![0; PADDING_BYTES],
            window: 0..0,
        })
    }

    /// Returns at least the next `min_length` bytes, or all that remain, followed by [`PADDING_BYTES`] zeros.
    #[inline]
    pub fn peek_bytes(&mut self, min_length: usize) -> Result<&[u8]> {
        if self.window.len() < min_length && !self.unread_range.is_empty() {
            self.fill_window(min_length)?;
        }
        Ok(&self.buffer[self.window.start..self.window.end + PADDING_BYTES])
    }

    /// Skips `length` bytes that were peeked. Fails if they include padding.
    #[inline]
    pub fn consume(&mut self, length: usize) -> Result<()> {
        self.window.start += length;
        if self.window.start > self.window.end {
            return Err(create_corrupt_file_error("unexpected end of stream"));
        }
        Ok(())
    }

    /// Reads the next `length` bytes.
    pub fn read_bytes(&mut self, length: usize) -> Result<&[u8]> {
        self.peek_bytes(length)?;
        self.consume(length)?;
        Ok(&self.buffer[self.window.start - length..self.window.start])
    }

    /// Reads all remaining bytes, up to the record size limit.
    pub fn into_bytes(mut self) -> Result<Vec<u8>> {
        self.fill_window(limits::MAX_RECORD_BYTES + 1)?;
        if !self.unread_range.is_empty() {
            return Err(limits::create_record_size_error());
        }
        Ok(self.buffer[self.window].to_vec())
    }

    fn fill_window(&mut self, min_length: usize) -> Result<()> {
        self.buffer.copy_within(self.window.clone(), 0);
        self.window = 0..self.window.len();
        while self.window.end < min_length && !self.unread_range.is_empty() {
            self.window.end += self.append_chunk()?;
        }
        self.buffer[self.window.end..][..PADDING_BYTES].fill(0);
        Ok(())
    }

    /// Replaces `self.compressed` with up to `max_length` further bytes of the file.
    fn read_compressed(&mut self, max_length: usize) -> Result<()> {
        self.compressed.resize(
            max_length.min((self.unread_range.end - self.unread_range.start) as usize),
            0,
        );
        self.file
            .content
            .read_at(self.unread_range.start, &mut self.compressed)?;
        self.unread_range.start += self.compressed.len() as u64;
        self.file
            .content
            .release(self.start_offset..self.unread_range.start);
        Ok(())
    }

    /// Reads the next chunk into the start of `self.compressed`. Returns its length and codec.
    fn read_chunk(&mut self) -> Result<(usize, CompressionKind)> {
        if self.file.codec == CompressionKind::None {
            self.read_compressed(UNCOMPRESSED_READ_BYTES)?;
            return Ok((self.compressed.len(), CompressionKind::None));
        }
        if self.next_header.is_none() {
            self.read_compressed(CHUNK_HEADER_BYTES)?;
            self.next_header = self.compressed.first_chunk().copied();
        }
        let Some([low, middle, high]) = self.next_header else {
            return Err(create_corrupt_file_error(
                "a compression chunk's header is truncated",
            ));
        };
        let length = u32::from_le_bytes([low, middle, high, 0]) as usize >> 1;
        self.read_compressed(length + CHUNK_HEADER_BYTES)?;
        let Some(following_bytes) = self.compressed.get(length..) else {
            return Err(create_corrupt_file_error(&format!(
                "a compression chunk of {length} bytes is truncated"
            )));
        };
        self.next_header = following_bytes.first_chunk().copied();
        let is_uncompressed = low & 1 == 1;
        Ok((
            length,
            if is_uncompressed {
                CompressionKind::None
            } else {
                self.file.codec
            },
        ))
    }

    /// Decompresses the next chunk into the buffer after the window. Returns its decompressed length.
    fn append_chunk(&mut self) -> Result<usize> {
        let (length, codec) = self.read_chunk()?;
        let chunk = &self.compressed[..length];
        let max_output_length = match codec {
            CompressionKind::None => length,
            CompressionKind::Snappy => snap::raw::decompress_len(chunk)
                .unwrap_or(0)
                .min(MAX_CHUNK_BYTES),
            _ => self.file.compression_block_size.min(MAX_CHUNK_BYTES),
        };
        let output_range = self.window.end..self.window.end + max_output_length;
        self.buffer
            .resize(self.buffer.len().max(output_range.end + PADDING_BYTES), 0);
        decompress_chunk(codec, chunk, &mut self.buffer[output_range]).ok_or_else(|| {
            create_corrupt_file_error(&format!(
                "cannot decompress a chunk with the codec {codec:?}"
            ))
        })
    }
}

/// Returns the decompressed length, or `None` if `chunk` is corrupt or `output` is too short.
fn decompress_chunk(codec: CompressionKind, chunk: &[u8], output: &mut [u8]) -> Option<usize> {
    match codec {
        CompressionKind::None => {
            output.get_mut(..chunk.len())?.copy_from_slice(chunk);
            Some(chunk.len())
        }
        CompressionKind::Snappy => snap::raw::Decoder::new().decompress(chunk, output).ok(),
        CompressionKind::Zstd => zstd::bulk::decompress_to_buffer(chunk, output).ok(),
        CompressionKind::Lz4 => lz4_flex::block::decompress_into(chunk, output).ok(),
        CompressionKind::Lzo => {
            let decompressed = lzokay_native::decompress_all(chunk, None).ok()?;
            decompress_chunk(CompressionKind::None, &decompressed, output)
        }
        CompressionKind::Zlib => {
            let mut decoder = sirocco::inflate::Decoder::new(sirocco::Format::Deflate);
            let progress = decoder.decompress(chunk, output, true).ok()?;
            progress.done.then_some(progress.output.len())
        }
    }
}
