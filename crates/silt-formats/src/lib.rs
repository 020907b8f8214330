//! Decodes source files into Arrow batches: one module for each format, the reader options, and schema inference.
//!
//! A [`SplitReader`] parses a [`FileSplit`] of a file directly into the columns of a [`ReadSchema`]. It reports each type mismatch
//! and malformed record to [`BatchBuilder`], which applies the parse mode.
//!
//! To add a format, implement `FileFormat` in a new module and add a line to the list in `format.rs`.

mod avro;
mod batch_builder;
mod binary_file;
mod byte_ranges;
mod csv;
mod decompress;
mod file_format;
mod format;
mod input;
mod json;
pub mod options;
mod orc;
mod parquet;
mod read_ahead;
mod read_schema;
mod reader;
mod rescue;
mod split;
mod text;
mod xml;

pub use batch_builder::{BadRecord, BatchBuilder, BatchSink, DecodedBatch};
pub use format::Format;
pub use options::{ParseMode, ReadOptions};
pub use read_schema::{HeaderPolicy, ReadSchema, UnknownColumnPolicy};
pub use reader::{ReadInterrupt, ReadResult, SplitReader};
pub use split::{FileSplit, OpenSplit};
