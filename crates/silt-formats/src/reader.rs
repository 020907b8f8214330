//! The entry point for reading a split, and the error handling that all formats share.

use silt_types::infer::InferredFields;
use silt_types::{Error, ErrorClass, SqlType, catch_panic};

use crate::batch_builder::create_declared_fields;
use crate::file_format::FormatReader;
use crate::{BatchBuilder, Format, HeaderPolicy, OpenSplit, ReadOptions};

/// The reason that reading a split ended early.
#[derive(Debug)]
pub enum ReadInterrupt {
    /// The file could not be read or decoded.
    FileError(Error),
    /// The file has a column or value that requires the schema to be inferred again.
    SchemaChanged,
    /// The split may not start or end at a record boundary, so the file must be read as one split.
    InvalidSplitBoundary,
    /// The sink has reached its row limit.
    LimitReached,
    /// The sink failed for a reason that is unrelated to the file.
    SinkError(Error),
}

impl From<Error> for ReadInterrupt {
    fn from(error: Error) -> Self {
        Self::FileError(error)
    }
}

/// The result of an operation that can end the read of a split early.
pub type ReadResult<T = ()> = Result<T, ReadInterrupt>;

/// Reads consecutive splits with one read schema, and reuses its buffers and caches between them.
pub struct SplitReader<'a> {
    options: &'a ReadOptions,
    format_reader: Box<dyn FormatReader>,
}

impl<'a> SplitReader<'a> {
    /// Creates a reader for `options.format`.
    pub fn new(options: &'a ReadOptions) -> Self {
        Self {
            options,
            format_reader: options.format.implementation().create_reader(),
        }
    }

    /// Appends the rows of `split` to `batch_builder`.
    pub fn read_split(
        &mut self,
        split: &OpenSplit,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        catch_file_errors(split, self.options.format, || {
            self.format_reader
                .read_split(split, self.options, batch_builder)
        })
    }

    /// Infers the columns of `split` from about its first `max_bytes`.
    pub fn infer_schema(
        &mut self,
        split: &OpenSplit,
        header_policy: &HeaderPolicy,
        max_bytes: usize,
    ) -> ReadResult<InferredFields> {
        let options = self.options;
        catch_file_errors(split, options.format, || {
            if let Some(column_name) = &options.single_variant_column
                && !options.format.has_declared_schema()
            {
                return Ok(create_declared_fields([(
                    &**column_name,
                    SqlType::Variant,
                )])?);
            }
            self.format_reader
                .infer_schema(split, options, header_policy, max_bytes)
        })
    }
}

/// Runs `read`, converts a library's panic on a corrupt file to an error, and adds the file's path to a file error.
fn catch_file_errors<T>(
    split: &OpenSplit,
    format: Format,
    read: impl FnOnce() -> ReadResult<T>,
) -> ReadResult<T> {
    match catch_panic(ErrorClass::UnreadableFile, || {
        Ok(read_with_encoding_check(split, format, read))
    }) {
        Ok(Err(ReadInterrupt::FileError(error))) | Err(error) => Err(ReadInterrupt::FileError(
            error.with_file(split.file_meta.format_display_path()),
        )),
        Ok(result) => result,
    }
}

/// Runs `read`. If a binary file is unreadable because of its `Content-Encoding`, returns an error that says so.
fn read_with_encoding_check<T>(
    split: &OpenSplit,
    format: Format,
    read: impl FnOnce() -> ReadResult<T>,
) -> ReadResult<T> {
    split.load_content_encoding(format)?;
    let result = read();
    if let Err(ReadInterrupt::FileError(error)) = &result
        && error.class() == ErrorClass::UnreadableFile
        && !format.is_text()
    {
        split.reject_gzip_encoding(format)?;
    }
    result
}
