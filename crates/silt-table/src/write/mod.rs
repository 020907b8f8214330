//! Writes batches of a table's rows to durable data files, and records the source file of each row.

mod batch;
mod partition;
mod partitioned_writer;
mod rolling_writer;
mod sorter;

use std::sync::Arc;

use arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};
use silt_storage::Location;
use silt_types::parquet_file::ParquetFile;
use silt_types::{Column, Result, SqlType};

use crate::{AddFile, TableMetadata};
use partition::PartitionRegistry;
use partitioned_writer::PartitionedWriter;
use rolling_writer::{Destination, RollingFileWriter};
pub use rolling_writer::{TARGET_FILE_BYTES, is_data_file_name};

/// The target size of row groups when the input is about to end.
const FINAL_ROW_GROUP_BYTES: usize = 2 << 20;

/// The source index of rows that come from no source file.
pub const NO_SOURCE_FILE: u32 = u32::MAX;

/// Consecutive rows of a batch that come from one source file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceRun {
    /// The caller's index of the source file.
    pub source_index: u32,
    /// The number of rows.
    pub row_count: usize,
}

/// Consecutive rows of a data file that come from one source file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceRowRange {
    /// The caller's index of the source file.
    #[serde(rename = "tag")]
    pub source_index: u32,
    /// The index of the first row in the data file.
    #[serde(rename = "first")]
    pub first_row: u64,
    /// The number of rows.
    #[serde(rename = "count")]
    pub row_count: u64,
}

/// A finished data file and its row lineage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WrittenFile {
    /// The file's `add` action.
    pub file: AddFile,
    /// The source of every row, in row order.
    pub ranges: Vec<SourceRowRange>,
}

/// Writes a table's data files on one thread. Dropping an unfinished writer deletes its files.
pub struct TableWriter {
    /// The indices of the columns that data files contain.
    stored_indices: Vec<usize>,
    mode: WriterMode,
}

enum WriterMode {
    Unpartitioned {
        encoding_writer: Box<RollingFileWriter>,
        /// Copied row groups keep their source's schema, so they go to separate files. `None` with column mapping.
        copying_writer: Option<Box<RollingFileWriter>>,
    },
    Partitioned(Box<PartitionedWriter>),
}

/// Creates writers that share a layout and partition ids.
struct TableWriterFactory {
    stored_indices: Vec<usize>,
    destination: Destination,
    partitions: Option<Arc<PartitionRegistry>>,
    allow_copy: bool,
}

impl TableWriterFactory {
    /// With `change_type_column`, the writers write change data files, which have it as their last column.
    fn new(
        root: &Location,
        definition: &TableMetadata,
        change_type_column: Option<Column>,
    ) -> Result<Self> {
        let mut stored_indices = definition.list_stored_indices();
        let mut prefix = "";
        if change_type_column.is_some() {
            stored_indices.push(definition.columns.len());
            prefix = "_change_data/";
        }
        let layout = Arc::new(definition.create_layout(change_type_column)?);
        Ok(Self {
            stored_indices,
            destination: Destination {
                root: root.clone(),
                prefix,
                layout,
            },
            partitions: PartitionRegistry::from_definition(definition)?.map(Arc::new),
            allow_copy: !definition.has_column_mapping(),
        })
    }

    fn create_writer(&self) -> TableWriter {
        let destination = &self.destination;
        let mode = match &self.partitions {
            Some(partitions) => WriterMode::Partitioned(Box::new(PartitionedWriter::new(
                destination,
                partitions.clone(),
            ))),
            None => WriterMode::Unpartitioned {
                encoding_writer: Box::new(RollingFileWriter::new(destination)),
                copying_writer: self
                    .allow_copy
                    .then(|| Box::new(RollingFileWriter::new(destination))),
            },
        };
        TableWriter {
            stored_indices: self.stored_indices.clone(),
            mode,
        }
    }
}

impl TableWriter {
    /// Creates a writer of data files below `root`.
    pub fn new(root: &Location, definition: &TableMetadata) -> Result<Self> {
        Ok(TableWriterFactory::new(root, definition, None)?.create_writer())
    }

    /// Creates a writer for the change data feed. The last column of its batches is `_change_type`.
    pub fn for_change_data(root: &Location, definition: &TableMetadata) -> Result<Self> {
        let change_type_column = Column::new("_change_type", SqlType::String);
        Ok(TableWriterFactory::new(root, definition, Some(change_type_column))?.create_writer())
    }

    /// Returns a function that creates writers for parallel use. Pass them all to `close_writers`.
    pub fn create_factory(
        root: &Location,
        definition: &TableMetadata,
    ) -> Result<impl Fn() -> Self + Sync + use<>> {
        let factory = TableWriterFactory::new(root, definition, None)?;
        Ok(move || factory.create_writer())
    }

    /// Copies a row group of `file` without re-encoding it. Returns `false` if the caller must decode it instead.
    pub fn try_copy_row_group(
        &mut self,
        file: &ParquetFile,
        row_group_index: usize,
        source_index: u32,
    ) -> Result<bool> {
        match &mut self.mode {
            WriterMode::Unpartitioned {
                copying_writer: Some(writer),
                ..
            } => writer.try_copy_row_group(file, row_group_index, source_index),
            _ => Ok(false),
        }
    }

    /// Writes a batch. `columns` are all of the table's columns, and `source_runs` cover their rows in order.
    pub fn write_batch(&mut self, columns: &[ArrayRef], source_runs: &[SourceRun]) -> Result<()> {
        if source_runs.iter().all(|run| run.row_count == 0) {
            return Ok(());
        }
        let stored_columns: Vec<_> = self
            .stored_indices
            .iter()
            .map(|&index| columns[index].clone())
            .collect();
        match &mut self.mode {
            WriterMode::Partitioned(writer) => {
                writer.write_batch(columns, stored_columns, source_runs)
            }
            WriterMode::Unpartitioned {
                encoding_writer, ..
            } => encoding_writer.write_batch(stored_columns, source_runs),
        }
    }

    /// Makes the remaining row groups small, so that little data is left to sync when the input ends.
    pub fn reduce_row_group_size(&mut self) {
        if let WriterMode::Unpartitioned {
            encoding_writer, ..
        } = &mut self.mode
        {
            encoding_writer.encoder.target_row_group_bytes = FINAL_ROW_GROUP_BYTES;
        }
    }

    /// Closes the open files, which is the part of finishing that needs no other writer. No rows may follow.
    pub fn close_open_files(&mut self) -> Result<()> {
        match &mut self.mode {
            WriterMode::Partitioned(writer) => writer.close_open_files(),
            WriterMode::Unpartitioned {
                encoding_writer,
                copying_writer,
            } => {
                if let Some(writer) = copying_writer {
                    writer.close_file()?;
                }
                encoding_writer.close_file()
            }
        }
    }

    /// Writes the remaining rows, and returns the files once all are durable.
    pub fn finish(self) -> Result<Vec<WrittenFile>> {
        Self::close_writers(vec![self])
    }

    /// Finishes the `writers` of one factory. The rows that they have buffered for one partition share a file.
    pub fn close_writers(writers: Vec<Self>) -> Result<Vec<WrittenFile>> {
        let mut file_writers = Vec::new();
        let mut partitioned_writers = Vec::new();
        for mut writer in writers {
            writer.close_open_files()?;
            match writer.mode {
                WriterMode::Unpartitioned {
                    encoding_writer,
                    copying_writer,
                } => {
                    file_writers.push(*encoding_writer);
                    file_writers.extend(copying_writer.map(|writer| *writer));
                }
                WriterMode::Partitioned(writer) => partitioned_writers.push(*writer),
            }
        }
        file_writers.extend(PartitionedWriter::write_deferred_rows(partitioned_writers)?);
        RollingFileWriter::finish_writers(file_writers)
    }
}
