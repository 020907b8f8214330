//! The framing of an Avro object container file.
//!
//! Every block must end with the file's sync marker, so a file that is truncated within a block is an error.

use std::collections::HashMap;
use std::io::{BufRead, Read};

use silt_types::{Column, RandomAccessFile, Result, limits};

use super::create_corrupt_file_error;
use super::decode::{Decoder, MAX_VARINT_BYTES};
use super::schema::{self, Node};
use crate::ReadOptions;
use crate::input::convert_read_error;

/// The lengths of the successive attempts to read the whole header.
pub const HEADER_SEARCH_BYTES: [usize; 2] = [16 << 10, 16 << 20];
/// The length of the random marker that ends the header and each block.
pub const SYNC_MARKER_BYTES: usize = 16;
const MAGIC: &[u8] = b"Obj\x01";

/// The header of a container file.
pub struct FileHeader {
    metadata: HashMap<String, Vec<u8>>,
    pub sync_marker: Vec<u8>,
    /// The header's size in bytes, which is the offset of the first block.
    pub length: u64,
}

impl FileHeader {
    /// Reads the header at the start of `file`.
    pub fn read_from(file: &dyn RandomAccessFile) -> Result<Self> {
        for search_bytes in HEADER_SEARCH_BYTES {
            let prefix = file.read_vec(0, search_bytes)?;
            if !prefix.starts_with(MAGIC) {
                return Err(create_corrupt_file_error(
                    "the first 4 bytes are not Avro's magic number",
                ));
            }
            if let Some(header) = Self::from_prefix(&prefix) {
                return Ok(header);
            }
        }
        Err(create_corrupt_file_error("the header is truncated"))
    }

    /// Parses the first bytes of a file. Returns `None` if they do not contain the whole header.
    fn from_prefix(prefix: &[u8]) -> Option<Self> {
        let mut decoder = Decoder::new(&prefix[MAGIC.len()..]);
        let mut metadata = HashMap::new();
        decoder.read_items(|decoder| {
            let key = String::from_utf8_lossy(decoder.read_bytes()?).into_owned();
            metadata.insert(key, decoder.read_bytes()?.to_vec());
            Some(())
        })?;
        let sync_marker = decoder.read_fixed(SYNC_MARKER_BYTES)?.to_vec();
        Some(Self {
            metadata,
            sync_marker,
            length: (prefix.len() - decoder.remaining.len()) as u64,
        })
    }

    /// Returns the metadata value of `key`, if it exists and is UTF-8.
    pub fn get_metadata(&self, key: &str) -> Option<&str> {
        str::from_utf8(self.metadata.get(key)?).ok()
    }

    /// Returns the node and the column of each top-level field of the writer's schema.
    pub fn parse_schema(&self, options: &ReadOptions) -> Result<(Vec<Node>, Vec<Column>)> {
        schema::parse_schema(
            self.get_metadata("avro.schema").unwrap_or_default(),
            options,
        )
    }
}

/// Reads the compressed bytes of the next block into `block`. Returns its record count.
pub fn read_block(
    reader: &mut impl BufRead,
    sync_marker: &[u8],
    block: &mut Vec<u8>,
) -> Result<usize> {
    let record_count = read_block_header_field(reader)?;
    let length = read_block_header_field(reader)?;
    let read_length = length.min(limits::MAX_RECORD_BYTES + 1) + SYNC_MARKER_BYTES;
    block.clear();
    reader
        .take(read_length as u64)
        .read_to_end(block)
        .map_err(convert_read_error)?;
    if block.len() > limits::MAX_RECORD_BYTES + SYNC_MARKER_BYTES {
        return Err(limits::create_record_size_error());
    }
    if block.get(length..) != Some(sync_marker) {
        let reason =
            format!("a block of {length} bytes is truncated or does not end with the sync marker");
        return Err(create_corrupt_file_error(&reason));
    }
    block.truncate(length);
    Ok(record_count)
}

/// Reads a `long` that must not be negative.
fn read_block_header_field(reader: &mut impl BufRead) -> Result<usize> {
    let mut varint = Vec::new();
    while varint.len() < MAX_VARINT_BYTES && varint.last().is_none_or(|byte| byte & 0x80 != 0) {
        if reader
            .take(1)
            .read_to_end(&mut varint)
            .map_err(convert_read_error)?
            == 0
        {
            break;
        }
    }
    let value = Decoder::new(&varint)
        .read_long()
        .and_then(|value| usize::try_from(value).ok());
    value.ok_or_else(|| create_corrupt_file_error("a block's record count or size is malformed"))
}
