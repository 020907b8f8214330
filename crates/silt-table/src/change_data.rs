//! The files of the change data feed.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use silt_storage::Location;
use silt_types::Result;

use crate::metadata::{TableFeature, TableMetadata};
use crate::uncommitted::UncommittedFiles;
use crate::write::{NO_SOURCE_FILE, SourceRun, TableWriter};

/// The value of a change row's `_change_type` column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeType {
    /// A new row.
    Insert,
    /// A deleted row.
    Delete,
    /// An updated row, before the update.
    UpdatePreimage,
    /// An updated row, after the update.
    UpdatePostimage,
}

impl ChangeType {
    fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::UpdatePreimage => "update_preimage",
            Self::UpdatePostimage => "update_postimage",
        }
    }
}

/// Writes change rows, or discards them if the table has no change data feed.
pub struct ChangeDataWriter {
    root: Location,
    writer: Option<TableWriter>,
}

impl ChangeDataWriter {
    /// Creates a writer for the table at `root`.
    pub fn new(root: &Location, metadata: &TableMetadata) -> Result<Self> {
        let is_enabled = metadata.is_feature_enabled(TableFeature::ChangeDataFeed);
        let writer = if is_enabled {
            Some(TableWriter::for_change_data(root, metadata)?)
        } else {
            None
        };
        Ok(Self {
            root: root.clone(),
            writer,
        })
    }

    /// Returns `true` if the table has a change data feed.
    pub fn is_enabled(&self) -> bool {
        self.writer.is_some()
    }

    /// Writes the rows of `columns`, which are all the table's columns, as changes of `change_type`.
    pub fn write_changes(&mut self, columns: &[ArrayRef], change_type: ChangeType) -> Result<()> {
        let Some(writer) = &mut self.writer else {
            return Ok(());
        };
        let row_count = columns[0].len();
        let change_types: ArrayRef =
            Arc::new(StringArray::new_repeated(change_type.name(), row_count));
        writer.write_batch(
            &[columns, &[change_types]].concat(),
            &[SourceRun {
                source_index: NO_SOURCE_FILE,
                row_count,
            }],
        )
    }

    /// Returns the change files once they are durable.
    pub fn finish(self) -> Result<UncommittedFiles> {
        let files = match self.writer {
            Some(writer) => writer.finish()?,
            None => Vec::new(),
        };
        Ok(UncommittedFiles::new(&self.root, files))
    }
}
