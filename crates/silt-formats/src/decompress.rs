//! Streaming decompression of whole files and Avro blocks.

use std::io::{self, BufRead, BufReader, Read};

use silt_types::{Error, ErrorClass, Result};
use sirocco::inflate::Reader;

use crate::input::convert_read_error;

const INPUT_BUFFER_BYTES: usize = 64 << 10;

/// A codec that compresses a whole text file or an Avro block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zlib,
    Zstd,
    Bzip2,
    Xz,
    /// An archive or a Hadoop codec.
    Unsupported,
}

impl Compression {
    /// Returns the codec that the extension of `file_name` identifies.
    pub fn from_file_name(file_name: &str) -> Option<Self> {
        match file_name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Zlib),
            "zst" | "zstd" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            "xz" => Some(Self::Xz),
            "snappy" | "lz4" | "zip" | "tgz" | "7z" => Some(Self::Unsupported),
            _ => None,
        }
    }
}

/// Returns a reader of the decompressed content of `input`.
pub fn create_decompressor<'r>(
    compression: Compression,
    input: impl Read + Send + 'r,
) -> Result<Box<dyn Read + Send + 'r>> {
    let input = BufReader::with_capacity(INPUT_BUFFER_BYTES, input);
    Ok(match compression {
        Compression::Gzip => Box::new(MultiStreamReader(Some(Reader::new(
            sirocco::Format::Gzip,
            input,
        )))),
        Compression::Zlib => Box::new(MultiStreamReader(Some(Reader::new(
            sirocco::Format::Zlib,
            input,
        )))),
        Compression::Zstd => {
            Box::new(zstd::Decoder::with_buffer(input).map_err(convert_read_error)?)
        }
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Compression::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        Compression::Unsupported => {
            return Err(Error::new(
                ErrorClass::UnreadableFile,
                "the file's extension indicates an unsupported archive or compression format",
            )
            .with_hint("extract the file, or compress it with gzip, zstd, bzip2 or xz"));
        }
    })
}

/// Reads concatenated gzip or zlib streams, where the library stops after the first. It holds `None` at the end.
struct MultiStreamReader<R>(Option<Reader<R>>);

impl<R: BufRead> Read for MultiStreamReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let length = member.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let has_next_member = !member.get_mut().fill_buf()?.is_empty();
            if let Some(finished) = self.0.take()
                && has_next_member
            {
                self.0 = Some(Reader::new(
                    finished.decoder().format(),
                    finished.into_inner(),
                ));
            }
        }
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use sirocco::deflate::Level;

    use super::*;

    fn decompress_gzip(compressed: &[u8]) -> io::Result<Vec<u8>> {
        let mut content = Vec::new();
        create_decompressor(Compression::Gzip, compressed)
            .unwrap()
            .read_to_end(&mut content)?;
        Ok(content)
    }

    #[test]
    fn every_gzip_member_is_read_and_every_truncated_member_is_an_error() {
        let members = ["a,b\n", "", "1,2\n"].map(|content| {
            sirocco::compress(sirocco::Format::Gzip, Level::DEFAULT, content.as_bytes())
        });
        let file = members.concat();
        assert_eq!(decompress_gzip(&file).unwrap(), b"a,b\n1,2\n");
        for length in file.len() - members[2].len() + 1..file.len() {
            assert!(
                decompress_gzip(&file[..length]).is_err(),
                "truncated to {length} bytes"
            );
        }
    }

    #[test]
    fn concatenated_zlib_streams_are_all_read() {
        let file = sirocco::compress(sirocco::Format::Zlib, Level::DEFAULT, b"1\n").repeat(2);
        let mut content = Vec::new();
        create_decompressor(Compression::Zlib, &file[..])
            .unwrap()
            .read_to_end(&mut content)
            .unwrap();
        assert_eq!(content, b"1\n1\n");
    }
}
