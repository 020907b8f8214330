//! Serializes encoded values as compressed Parquet pages.

use parquet::basic::{Encoding, PageType};
use parquet::file::metadata::PageEncodingStats;
use silt_types::Result;

use super::bits::write_zigzag_varint;
use super::compression::{Compressor, SnappyHistory};

/// Consecutive pages of one column chunk, with their headers.
#[derive(Default)]
pub struct PageBuffer {
    pub bytes: Vec<u8>,
    /// The size that `bytes` would have without compression.
    pub uncompressed_size: usize,
    last_encoding: Option<Encoding>,
    snappy_history: SnappyHistory,
}

impl PageBuffer {
    /// Removes the pages, and keeps the compression history for the next chunk.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.uncompressed_size = 0;
    }

    /// Appends a page. `encoding` is `None` for a dictionary page.
    pub fn push_page(
        &mut self,
        body: &[u8],
        value_count: usize,
        encoding: Option<Encoding>,
        compressor: &mut Compressor,
    ) -> Result<()> {
        if self.last_encoding != encoding {
            self.last_encoding = encoding;
            self.snappy_history.pages_to_skip = 0;
        }
        let compressed = compressor.compress_page(body, &mut self.snappy_history)?;
        let compressed_size = compressed.prefix.len() + compressed.bytes.len();
        let start = self.bytes.len();
        write_page_header(
            body.len(),
            compressed_size,
            value_count,
            encoding,
            &mut self.bytes,
        );
        self.uncompressed_size += self.bytes.len() - start + body.len();
        self.bytes.extend(compressed.prefix);
        self.bytes.extend_from_slice(compressed.bytes);
        Ok(())
    }
}

/// Counts one page in a column chunk's `encoding_stats`.
pub fn count_page(stats: &mut Vec<PageEncodingStats>, page_type: PageType, encoding: Encoding) {
    match stats
        .iter_mut()
        .find(|entry| entry.page_type == page_type && entry.encoding == encoding)
    {
        Some(entry) => entry.count += 1,
        None => stats.push(PageEncodingStats {
            page_type,
            encoding,
            count: 1,
        }),
    }
}

/// Writes a `PageHeader` in Thrift's compact protocol.
fn write_page_header(
    uncompressed_size: usize,
    compressed_size: usize,
    value_count: usize,
    encoding: Option<Encoding>,
    output: &mut Vec<u8>,
) {
    const STRUCT: u8 = 0x0c;
    const STOP: u8 = 0;
    const RLE: usize = Encoding::RLE as usize;
    if let Some(encoding) = encoding {
        write_i32_fields(
            &[
                PageType::DATA_PAGE as usize,
                uncompressed_size,
                compressed_size,
            ],
            output,
        );
        // Field 5, `data_page_header`.
        output.push(2 << 4 | STRUCT);
        write_i32_fields(&[value_count, encoding as usize, RLE, RLE], output);
    } else {
        write_i32_fields(
            &[
                PageType::DICTIONARY_PAGE as usize,
                uncompressed_size,
                compressed_size,
            ],
            output,
        );
        // Field 7, `dictionary_page_header`.
        output.push(4 << 4 | STRUCT);
        write_i32_fields(&[value_count, Encoding::PLAIN as usize], output);
    }
    output.extend([STOP, STOP]);
}

/// Writes `i32` fields that have consecutive field ids.
fn write_i32_fields(values: &[usize], output: &mut Vec<u8>) {
    const NEXT_I32_FIELD: u8 = 0x15;
    for &value in values {
        output.push(NEXT_I32_FIELD);
        write_zigzag_varint(value as i64, output);
    }
}
