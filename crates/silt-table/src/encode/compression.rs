//! Compresses page bodies with a table's codec.

use parquet::basic::Compression;
use silt_types::{Error, Result};

use super::bits::write_varint;
use super::snappy::{SnappyEncoder, encode_literal_tag};

/// After a page that Snappy barely shrinks, this many pages are stored as literals without an attempt.
const SKIPPED_PAGE_COUNT: u32 = 24;
/// A smaller page has too few bytes to divide among the lanes of a [`SnappyEncoder`].
const MIN_PARALLEL_SEARCH_BYTES: usize = 24 << 10;
/// Snappy cannot shrink a page of this size by enough to matter.
const MAX_LITERAL_BYTES: usize = 64;
/// The fastest standard level. Pages are already encoded, so higher levels gain little.
const ZSTD_LEVEL: i32 = 1;

/// A value of `delta.parquet.compression.codec` that silt writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Codec {
    Uncompressed,
    #[default]
    Snappy,
    Gzip,
    Zstd,
    Lz4Raw,
}

impl Codec {
    /// Parses a property value in any letter case. Returns `None` for a codec that silt does not write.
    pub fn parse(value: &str) -> Option<Self> {
        match value.to_ascii_lowercase().as_str() {
            "uncompressed" | "none" => Some(Self::Uncompressed),
            "snappy" => Some(Self::Snappy),
            "gzip" => Some(Self::Gzip),
            "zstd" => Some(Self::Zstd),
            "lz4_raw" => Some(Self::Lz4Raw),
            _ => None,
        }
    }

    /// Returns the suffix that Spark gives a data file with this codec.
    pub fn file_suffix(self) -> &'static str {
        match self {
            Self::Uncompressed => ".parquet",
            Self::Snappy => ".snappy.parquet",
            Self::Gzip => ".gz.parquet",
            Self::Zstd => ".zstd.parquet",
            Self::Lz4Raw => ".lz4raw.parquet",
        }
    }

    pub(super) fn to_parquet(self) -> Compression {
        match self {
            Self::Uncompressed => Compression::UNCOMPRESSED,
            Self::Snappy => Compression::SNAPPY,
            Self::Gzip => Compression::GZIP(Default::default()),
            Self::Zstd => Compression::ZSTD(Default::default()),
            Self::Lz4Raw => Compression::LZ4_RAW,
        }
    }
}

/// How well Snappy compressed a column's recent pages, which decides how the next page is compressed.
#[derive(Default)]
pub struct SnappyHistory {
    /// The number of further pages to store without an attempt.
    pub pages_to_skip: u32,
    has_many_matches: bool,
}

/// A compressed page body: `prefix` followed by `bytes`.
pub struct CompressedBody<'a> {
    pub prefix: Vec<u8>,
    pub bytes: &'a [u8],
}

/// The compression contexts and the output buffer that all columns of a file share.
pub struct Compressor {
    codec: Codec,
    snap_encoder: snap::raw::Encoder,
    lane_encoder: SnappyEncoder,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    output: Vec<u8>,
}

impl Compressor {
    /// Creates a compressor for `codec`.
    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            snap_encoder: snap::raw::Encoder::new(),
            lane_encoder: SnappyEncoder::default(),
            zstd: None,
            output: Vec::new(),
        }
    }

    /// Returns the codec of the pages that it compresses.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// Compresses one page. The result borrows `body` where the bytes are stored unchanged.
    pub fn compress_page<'a>(
        &'a mut self,
        body: &'a [u8],
        history: &mut SnappyHistory,
    ) -> Result<CompressedBody<'a>> {
        let length = match self.codec {
            Codec::Uncompressed => {
                return Ok(CompressedBody {
                    prefix: Vec::new(),
                    bytes: body,
                });
            }
            Codec::Snappy => match self.try_compress_snappy(body, history) {
                Some(length) => length,
                None => {
                    // A chunk has one codec, so an incompressible page is a Snappy stream of one literal.
                    let mut prefix = Vec::new();
                    write_varint(body.len() as u64, &mut prefix);
                    prefix.extend(encode_literal_tag(body.len()));
                    return Ok(CompressedBody {
                        prefix,
                        bytes: body,
                    });
                }
            },
            Codec::Gzip => {
                self.output = sirocco::compress(
                    sirocco::Format::Gzip,
                    sirocco::deflate::Level::DEFAULT,
                    body,
                );
                self.output.len()
            }
            Codec::Zstd => self.compress_zstd(body).map_err(Error::internal)?,
            Codec::Lz4Raw => {
                self.grow_output(lz4_flex::block::get_maximum_output_size(body.len()));
                lz4_flex::block::compress_into(body, &mut self.output).map_err(Error::internal)?
            }
        };
        Ok(CompressedBody {
            prefix: Vec::new(),
            bytes: &self.output[..length],
        })
    }

    fn grow_output(&mut self, min_length: usize) {
        if self.output.len() < min_length {
            self.output.resize(min_length, 0);
        }
    }

    /// Returns the compressed length, or `None` if the page is skipped or shrinks by less than an eighth.
    fn try_compress_snappy(&mut self, body: &[u8], history: &mut SnappyHistory) -> Option<usize> {
        if history.pages_to_skip > 0 || body.len() <= MAX_LITERAL_BYTES {
            history.pages_to_skip = history.pages_to_skip.saturating_sub(1);
            return None;
        }
        // The fixed-width stores of `SnappyEncoder` may pass the end of its output.
        self.grow_output(snap::raw::max_compress_len(body.len()) + 64);
        let length = if history.has_many_matches && body.len() >= MIN_PARALLEL_SEARCH_BYTES {
            self.lane_encoder.compress(body, &mut self.output)
        } else {
            self.snap_encoder
                .compress(body, &mut self.output)
                .unwrap_or(body.len())
        };
        history.has_many_matches = length < body.len() / 3 * 2;
        if length >= body.len() - body.len() / 8 {
            history.pages_to_skip = SKIPPED_PAGE_COUNT;
            return None;
        }
        Some(length)
    }

    fn compress_zstd(&mut self, body: &[u8]) -> std::io::Result<usize> {
        self.grow_output(zstd::zstd_safe::compress_bound(body.len()));
        let context = match &mut self.zstd {
            Some(context) => context,
            None => self.zstd.insert(zstd::bulk::Compressor::new(ZSTD_LEVEL)?),
        };
        context.compress_to_buffer(body, &mut self.output[..])
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn decompress_page(codec: Codec, compressed: &[u8], length: usize) -> Vec<u8> {
        match codec {
            Codec::Uncompressed => compressed.to_vec(),
            Codec::Snappy => snap::raw::Decoder::new()
                .decompress_vec(compressed)
                .unwrap(),
            Codec::Gzip => {
                let mut body = Vec::new();
                sirocco::inflate::Reader::new(sirocco::Format::Gzip, compressed)
                    .read_to_end(&mut body)
                    .unwrap();
                body
            }
            Codec::Zstd => zstd::bulk::decompress(compressed, length).unwrap(),
            Codec::Lz4Raw => {
                let mut body = vec![0; length];
                assert_eq!(
                    lz4_flex::block::decompress_into(compressed, &mut body).unwrap(),
                    length
                );
                body
            }
        }
    }

    #[test]
    fn each_codec_round_trips_pages_of_any_size_and_entropy() {
        let mut rng = fastrand::Rng::with_seed(1);
        for codec in [
            Codec::Uncompressed,
            Codec::Snappy,
            Codec::Gzip,
            Codec::Zstd,
            Codec::Lz4Raw,
        ] {
            let mut compressor = Compressor::new(codec);
            for max_byte in [0, 1, 15, 255] {
                let mut history = SnappyHistory::default();
                // The fixed lengths are those at which the tag of a Snappy literal grows.
                let random_lengths = [(); 6].map(|()| rng.usize(..4 * MIN_PARALLEL_SEARCH_BYTES));
                for length in [0, 1, 60, 61, 256, 257, 65_536, 65_537]
                    .into_iter()
                    .chain(random_lengths)
                {
                    let body: Vec<u8> = (0..length).map(|_| rng.u8(..=max_byte)).collect();
                    let page = compressor.compress_page(&body, &mut history).unwrap();
                    let actual =
                        decompress_page(codec, &[&page.prefix, page.bytes].concat(), length);
                    assert!(
                        actual == body,
                        "{codec:?}, {length} bytes of at most {max_byte}"
                    );
                }
            }
        }
    }

    #[test]
    fn snappy_is_retried_after_the_skipped_pages() {
        let mut compressor = Compressor::new(Codec::Snappy);
        let mut history = SnappyHistory::default();
        let mut incompressible_body = [0; 1000];
        fastrand::Rng::with_seed(1).fill(&mut incompressible_body);
        assert_eq!(
            compressor.try_compress_snappy(&incompressible_body, &mut history),
            None
        );
        for _ in 0..SKIPPED_PAGE_COUNT {
            assert_eq!(
                compressor.try_compress_snappy(&[0; 1000], &mut history),
                None
            );
        }
        assert!(
            compressor
                .try_compress_snappy(&[0; 1000], &mut history)
                .is_some()
        );
    }
}
