//! A sliding window over a text file's content: decompressed, transcoded to UTF-8 and validated.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use silt_types::parquet_file::convert_decode_error;
use silt_types::{Error, ErrorClass, RandomAccessFile, limits};

use crate::decompress::create_decompressor;
use crate::options::Charset;
use crate::read_ahead::{ReadAhead, fill_buffer};
use crate::{OpenSplit, ReadInterrupt, ReadOptions, ReadResult};

/// The number of zero bytes after the window, which let parsers load whole words without checking for the end.
pub const PADDING_BYTES: usize = 128;
/// The size of one read.
pub const BLOCK_BYTES: usize = 128 << 10;

/// A sliding window of valid UTF-8 over a byte range of a file.
pub struct TextInput<'a> {
    reader: Box<dyn Read + Send>,
    buffer: &'a mut Vec<u8>,
    /// The unconsumed part of `buffer`.
    window: Range<usize>,
    /// Bytes that were read but are not in the window, such as an incomplete character.
    undecoded_bytes: Vec<u8>,
    charset: Charset,
    /// `None` for UTF-8.
    decoder: Option<Decoder>,
    is_at_file_start: bool,
    is_whole_file: bool,
    allow_nul: bool,
    is_at_end: bool,
    /// Whether an invalid byte sequence follows the window.
    has_invalid_sequence: bool,
}

impl<'a> TextInput<'a> {
    /// Opens `range` of the split's file, and reads the first block into `buffer`.
    pub fn open(
        split: &OpenSplit,
        range: Range<u64>,
        options: &ReadOptions,
        buffer: &'a mut Vec<u8>,
    ) -> ReadResult<Self> {
        let is_at_file_start = range.start == 0;
        let mut reader: Box<dyn Read + Send> =
            Box::new(FileRangeReader::new(split.file.clone(), range));
        if let Some(compression) = split.get_compression()? {
            reader = create_decompressor(compression, reader)?;
            if split.has_idle_core && split.file_meta.size > BLOCK_BYTES as u64 {
                reader = Box::new(ReadAhead::new(reader));
            }
        }
        let delimiters = [&options.sep, &options.line_sep];
        let mut input = Self {
            reader,
            buffer,
            window: 0..0,
            undecoded_bytes: Vec::new(),
            charset: options.encoding,
            decoder: None,
            is_at_file_start,
            is_whole_file: split.is_whole_file(),
            allow_nul: delimiters
                .into_iter()
                .flatten()
                .any(|delimiter| delimiter.contains('\0')),
            is_at_end: false,
            has_invalid_sequence: false,
        };
        input.read_block()?;
        Ok(input)
    }

    /// Returns the window's bytes, followed by [`PADDING_BYTES`] zeros.
    #[inline]
    pub fn padded_window(&self) -> &[u8] {
        &self.buffer[self.window.start..self.window.end + PADDING_BYTES]
    }

    /// Returns the window's bytes.
    #[inline]
    pub fn window(&self) -> &[u8] {
        &self.buffer[self.window.clone()]
    }

    /// Returns `true` if the window contains all remaining input.
    #[inline]
    pub fn is_at_end(&self) -> bool {
        self.is_at_end
    }

    /// Removes the first `length` bytes from the window.
    #[inline]
    pub fn consume(&mut self, length: usize) {
        self.window.start += length;
    }

    /// Extends the window by at least its own length, or to the end of the input.
    ///
    /// `line_number` is that of the window's first byte, and locates an error.
    pub fn extend_window(&mut self, line_number: u64) -> ReadResult {
        if self.has_invalid_sequence {
            let encoding = self.decoder.as_ref().map_or(UTF_8, Decoder::encoding);
            let error =
                create_encoding_error(&format!("invalid {} byte sequence", encoding.name()));
            return Err(error
                .with_line(line_number + count_lines(self.window()))
                .into());
        }
        if self.window.len() > limits::MAX_RECORD_BYTES {
            return Err(limits::create_record_size_error()
                .with_line(line_number)
                .into());
        }
        self.read_block()
    }

    fn read_block(&mut self) -> ReadResult {
        let retained_length = self.window.len();
        self.buffer.copy_within(self.window.clone(), 0);
        let requested_length = retained_length
            .min(limits::MAX_RECORD_BYTES + 2 - retained_length)
            .max(BLOCK_BYTES);
        let read_start = retained_length + self.undecoded_bytes.len();
        self.grow_buffer(read_start + requested_length);
        self.buffer[retained_length..read_start].copy_from_slice(&self.undecoded_bytes);
        let destination = &mut self.buffer[read_start..read_start + requested_length];
        let read_length = fill_buffer(&mut self.reader, destination).map_err(convert_read_error)?;
        let read_end = read_start + read_length;
        let is_last_block = read_length < requested_length;
        let is_first_block = std::mem::take(&mut self.is_at_file_start);
        let bom_length = if is_first_block {
            self.detect_encoding(read_end)?
        } else {
            0
        };
        self.window =
            bom_length..self.decode_in_place(retained_length + bom_length..read_end, is_last_block);
        self.is_at_end = is_last_block && !self.has_invalid_sequence;
        self.buffer[self.window.end..][..PADDING_BYTES].fill(0);
        if is_first_block && !self.allow_nul && self.window().iter().take(4).any(|&byte| byte == 0)
        {
            let message = "the first 4 bytes contain a NUL byte, which indicates UTF-16, UTF-32 or a binary file";
            return Err(create_encoding_error(message).into());
        }
        Ok(())
    }

    fn grow_buffer(&mut self, min_length: usize) {
        if self.buffer.len() < min_length + PADDING_BYTES {
            self.buffer
                .reserve_exact(min_length + PADDING_BYTES - self.buffer.len());
            self.buffer.resize(min_length + PADDING_BYTES, 0);
        }
    }

    /// Sets the decoder from the file's first `length` bytes. Returns the length of the byte order mark.
    fn detect_encoding(&mut self, length: usize) -> ReadResult<usize> {
        let (encoding, bom_length) = match (Encoding::for_bom(&self.buffer[..length]), self.charset)
        {
            (Some(detected), _) => detected,
            (None, Charset::Named(encoding)) => (encoding, 0),
            (None, Charset::Utf16) => {
                let message = "UTF-16 without a byte order mark is either UTF-16LE or UTF-16BE";
                return Err(create_encoding_error(message).into());
            }
        };
        if encoding != UTF_8 {
            if !self.is_whole_file {
                return Err(ReadInterrupt::InvalidSplitBoundary);
            }
            self.decoder = Some(encoding.new_decoder_without_bom_handling());
        }
        Ok(bom_length)
    }

    /// Validates or transcodes `range` of the buffer. Returns the offset at which the valid UTF-8 ends.
    fn decode_in_place(&mut self, range: Range<usize>, is_last_block: bool) -> usize {
        self.undecoded_bytes.clear();
        let Some(mut decoder) = self.decoder.take() else {
            let Err(error) = simdutf8::compat::from_utf8(&self.buffer[range.clone()]) else {
                return range.end;
            };
            let valid_end = range.start + error.valid_up_to();
            self.has_invalid_sequence = error.error_len().is_some() || is_last_block;
            self.undecoded_bytes
                .extend_from_slice(&self.buffer[valid_end..range.end]);
            return valid_end;
        };
        let encoded = self.buffer[range.clone()].to_vec();
        let max_end = range.start + 3 * encoded.len() + 16;
        self.grow_buffer(max_end);
        let (result, _, decoded_length) = decoder.decode_to_utf8_without_replacement(
            &encoded,
            &mut self.buffer[range.start..max_end],
            is_last_block,
        );
        self.decoder = Some(decoder);
        self.has_invalid_sequence = result != DecoderResult::InputEmpty;
        range.start + decoded_length
    }
}

fn create_encoding_error(message: &str) -> Error {
    Error::new(ErrorClass::UnreadableFile, message).with_hint(
        "set `encoding` to the file's character set, such as 'windows-1252' or 'UTF-16LE'; \
         a compressed file must have its codec's extension",
    )
}

/// Returns the storage error that `cause` wraps, or else a decompression error.
pub fn convert_read_error(cause: io::Error) -> Error {
    cause.downcast::<Error>().unwrap_or_else(|cause| {
        convert_decode_error(io::Error::other(format!("cannot decompress: {cause}")))
            .with_hint("the file is cut short, corrupt or misnamed")
    })
}

/// Returns the number of line terminators in `bytes`: LF, CRLF or CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    let lone_returns =
        memchr::memchr_iter(b'\r', bytes).filter(|&offset| bytes.get(offset + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

/// Returns the offsets at which the first line ends and the second starts, or `None` if more input is needed.
#[inline]
pub fn find_line_end(
    bytes: &[u8],
    line_separator: Option<&str>,
    is_at_end: bool,
) -> Option<(usize, usize)> {
    let offsets = match line_separator {
        Some(separator) => memchr::memmem::find(bytes, separator.as_bytes())
            .map(|end| (end, end + separator.len())),
        None => match memchr::memchr2(b'\n', b'\r', bytes)
            .map(|end| (end, bytes[end], bytes.get(end + 1)))
        {
            Some((end, b'\r', Some(b'\n'))) => Some((end, end + 2)),
            Some((_, b'\r', None)) if !is_at_end => None,
            Some((end, ..)) => Some((end, end + 1)),
            None => None,
        },
    };
    offsets.or(is_at_end.then_some((bytes.len(), bytes.len())))
}

/// Reads a byte range of a file sequentially.
pub struct FileRangeReader {
    file: Arc<dyn RandomAccessFile>,
    unread_range: Range<u64>,
}

impl FileRangeReader {
    /// Creates a reader of `range` of `file`.
    pub fn new(file: Arc<dyn RandomAccessFile>, range: Range<u64>) -> Self {
        Self {
            file,
            unread_range: range,
        }
    }
}

impl Read for FileRangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Range { start, end } = self.unread_range;
        let length = (end - start).min(buffer.len() as u64) as usize;
        if length > 0 {
            self.file
                .read_at(start, &mut buffer[..length])
                .map_err(io::Error::other)?;
            self.unread_range.start += length as u64;
            self.file.release(0..self.unread_range.start);
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_line_terminator_counts_once() {
        assert_eq!(count_lines(b"a\nb\r\nc\rd\r\r\ne"), 5);
    }

    #[test]
    fn trailing_carriage_return_ends_a_line_only_at_the_end_of_the_input() {
        assert_eq!(find_line_end(b"ab\r", None, false), None);
        assert_eq!(find_line_end(b"ab\r", None, true), Some((2, 3)));
        assert_eq!(find_line_end(b"ab\r\nc", None, false), Some((2, 4)));
        assert_eq!(find_line_end(b"a\nb||c", Some("||"), false), Some((3, 5)));
        assert_eq!(find_line_end(b"ab", None, true), Some((2, 2)));
    }
}
