//! Decompresses Avro blocks.

use std::io::Read;

use silt_types::{Error, Result, limits};
use sirocco::inflate::Decoder;

use super::create_corrupt_file_error;
use crate::decompress::{Compression, create_decompressor};
use crate::input::convert_read_error;

const INITIAL_INFLATE_BUFFER_BYTES: usize = 128 << 10;

/// Decompresses the blocks of one file into a reused buffer.
pub struct BlockDecompressor<'a> {
    codec_name: &'a str,
    inflater: Box<Decoder>,
    output: Vec<u8>,
}

impl<'a> BlockDecompressor<'a> {
    /// Creates a decompressor for `codec_name`, the value of `avro.codec`.
    pub fn new(codec_name: &'a str) -> Self {
        Self {
            codec_name,
            inflater: Box::new(Decoder::new(sirocco::Format::Deflate)),
            output: Vec::new(),
        }
    }

    /// Returns the decompressed content of `block`, which may not exceed the record size limit.
    pub fn decompress_block<'b>(&'b mut self, block: &'b [u8]) -> Result<&'b [u8]> {
        match self.codec_name {
            "null" => Ok(block),
            "deflate" => self.decompress_deflate(block),
            "snappy" => self.decompress_snappy(block),
            "zstandard" => self.decompress_stream(Compression::Zstd, block),
            "bzip2" => self.decompress_stream(Compression::Bzip2, block),
            "xz" => self.decompress_stream(Compression::Xz, block),
            codec_name => Err(create_corrupt_file_error(&format!(
                "unsupported `avro.codec` `{codec_name:.40}`"
            ))),
        }
    }

    fn decompress_deflate(&mut self, mut input: &[u8]) -> Result<&[u8]> {
        self.inflater.reset();
        self.output
            .resize(self.output.len().max(INITIAL_INFLATE_BUFFER_BYTES), 0);
        loop {
            let progress = self.inflater.decompress(input, &mut self.output, true);
            let progress = progress.map_err(|_| create_decompression_error(self.codec_name))?;
            input = &input[progress.consumed..];
            if progress.done {
                return Ok(&self.output[..self.inflater.total_out() as usize]);
            }
            if self.output.len() > limits::MAX_RECORD_BYTES {
                return Err(limits::create_record_size_error());
            }
            self.output
                .resize((2 * self.output.len()).min(limits::MAX_RECORD_BYTES + 1), 0);
        }
    }

    fn decompress_snappy(&mut self, block: &[u8]) -> Result<&[u8]> {
        let create_error = || create_decompression_error(self.codec_name);
        let (compressed, checksum) = block.split_last_chunk().ok_or_else(create_error)?;
        let length = snap::raw::decompress_len(compressed).map_err(|_| create_error())?;
        if length > limits::MAX_RECORD_BYTES {
            return Err(limits::create_record_size_error());
        }
        self.output.resize(length, 0);
        snap::raw::Decoder::new()
            .decompress(compressed, &mut self.output)
            .map_err(|_| create_error())?;
        if crc32fast::hash(&self.output).to_be_bytes() != *checksum {
            return Err(create_error());
        }
        Ok(&self.output)
    }

    fn decompress_stream(&mut self, compression: Compression, block: &[u8]) -> Result<&[u8]> {
        self.output.clear();
        create_decompressor(compression, block)?
            .take(limits::MAX_RECORD_BYTES as u64 + 1)
            .read_to_end(&mut self.output)
            .map_err(convert_read_error)?;
        if self.output.len() > limits::MAX_RECORD_BYTES {
            return Err(limits::create_record_size_error());
        }
        Ok(&self.output)
    }
}

fn create_decompression_error(codec_name: &str) -> Error {
    create_corrupt_file_error(&format!(
        "cannot decompress a block with the codec `{codec_name}`"
    ))
}

#[cfg(test)]
mod tests {
    use silt_types::ErrorClass;
    use sirocco::deflate::Level;

    use super::*;

    fn compress_block(codec_name: &str, content: &[u8]) -> Vec<u8> {
        let mut block = Vec::new();
        match codec_name {
            "deflate" => {
                block = sirocco::compress(sirocco::Format::Deflate, Level::DEFAULT, content)
            }
            "snappy" => {
                block = snap::raw::Encoder::new().compress_vec(content).unwrap();
                block.extend(crc32fast::hash(content).to_be_bytes());
            }
            "zstandard" => block = zstd::bulk::compress(content, 1).unwrap(),
            "bzip2" => {
                bzip2::read::BzEncoder::new(content, bzip2::Compression::fast())
                    .read_to_end(&mut block)
                    .unwrap();
            }
            "xz" => {
                liblzma::read::XzEncoder::new(content, 1)
                    .read_to_end(&mut block)
                    .unwrap();
            }
            _ => unreachable!("no compressor for {codec_name}"),
        }
        block
    }

    #[test]
    fn each_codec_round_trips_and_rejects_a_truncated_block() {
        let mut rng = fastrand::Rng::with_seed(1);
        for codec_name in ["deflate", "snappy", "zstandard", "bzip2", "xz"] {
            let mut decompressor = BlockDecompressor::new(codec_name);
            for length in [100, 3 * INITIAL_INFLATE_BUFFER_BYTES, 0, 5000] {
                let content: Vec<u8> = (0..length).map(|_| rng.u8(..8)).collect();
                let block = compress_block(codec_name, &content);
                assert!(
                    decompressor.decompress_block(&block).unwrap() == content,
                    "{codec_name}, {length} bytes"
                );
                let error = decompressor
                    .decompress_block(&block[..block.len() / 2])
                    .unwrap_err();
                assert_eq!(
                    error.class(),
                    ErrorClass::UnreadableFile,
                    "{codec_name}, {length} bytes"
                );
            }
        }
    }
}
