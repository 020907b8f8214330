//! The interface that each file format implements.
//!
//! Calls through these traits are dynamic and happen once for a split. The loops over rows are inside them.

use std::ops::Range;

use silt_types::infer::InferredFields;
use silt_types::{FileMeta, Result};

use crate::byte_ranges::{list_text_ranges, list_text_sample_ranges};
use crate::split::is_splittable_text;
use crate::{
    BatchBuilder, FileSplit, HeaderPolicy, OpenSplit, ReadOptions, ReadResult, ReadSchema,
};

/// The properties of a file format, and the factory of its readers.
///
/// The byte ranges are predictions for the prefetcher. A wrong one costs a request or some bytes, and never changes
/// the rows.
///
/// The provided methods split and read delimited text. A binary format must override them.
pub trait FileFormat {
    /// Returns the format's `FILEFORMAT` keyword, in upper case.
    fn name(&self) -> &'static str;

    /// Returns the file name extensions that identify the format, in lower case.
    fn extensions(&self) -> &'static [&'static str];

    /// Returns `true` if the files are text, which may be compressed as a whole.
    fn is_text(&self) -> bool;

    /// Returns `true` if the column types are known without reading any values.
    fn has_declared_schema(&self) -> bool;

    /// Returns `true` if a reader can start in the middle of `file`.
    fn is_splittable(&self, file: &FileMeta, options: &ReadOptions) -> bool {
        is_splittable_text(file, options)
    }

    /// Returns the range of `file` that [`list_read_ranges`](Self::list_read_ranges) reads, if it reads any.
    fn get_footer_range(&self, _file: &FileMeta) -> Option<Range<u64>> {
        None
    }

    /// Returns the ranges that [`FormatReader::read_split`] reads, in that order.
    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        _read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        Ok(list_text_ranges(split))
    }

    /// Returns the ranges that [`FormatReader::infer_schema`] reads, in that order.
    fn list_inference_ranges(
        &self,
        file: &FileMeta,
        split: FileSplit,
        max_bytes: usize,
    ) -> Vec<Range<u64>> {
        list_text_sample_ranges(file, split, max_bytes)
    }

    /// Creates the reader of one worker thread.
    fn create_reader(&self) -> Box<dyn FormatReader>;
}

/// Decodes the splits of one format. It may cache state, because all calls have the same options and read schema.
pub trait FormatReader: Send {
    /// Returns the columns of `split`, from the file's metadata or from about the first `max_bytes` of the split.
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        header_policy: &HeaderPolicy,
        max_bytes: usize,
    ) -> ReadResult<InferredFields>;

    /// Appends the rows of `split` to `batch_builder`.
    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult;
}
