//! The batches that the writers buffer, and how they are sliced, concatenated and reordered.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{concat, take};
use arrow::datatypes::UInt32Type;
use silt_types::{Error, Result};

use super::SourceRun;

/// Returns the `rows` of each of `columns`.
pub fn slice_columns(columns: &[ArrayRef], rows: Range<usize>) -> Vec<ArrayRef> {
    columns
        .iter()
        .map(|column| column.slice(rows.start, rows.len()))
        .collect()
}

/// Concatenates each column of `batches`, of which there must be at least one.
pub fn concat_columns(batches: &[Vec<ArrayRef>]) -> Result<Vec<ArrayRef>> {
    (0..batches[0].len())
        .map(|index| concat_arrays(batches.iter().map(|batch| &*batch[index])))
        .collect()
}

fn concat_arrays<'a>(arrays: impl Iterator<Item = &'a dyn Array>) -> Result<ArrayRef> {
    concat(&arrays.collect::<Vec<_>>()).map_err(Error::internal)
}

/// Rows of a partitioned table, each with its source file and partition.
#[derive(Clone, Debug, PartialEq)]
pub struct RoutedBatch {
    /// The columns that data files contain.
    pub columns: Vec<ArrayRef>,
    pub source_indices: UInt32Array,
    pub partition_ids: UInt32Array,
}

impl RoutedBatch {
    /// Creates a batch whose rows `source_runs` cover in order.
    pub fn new(columns: Vec<ArrayRef>, source_runs: &[SourceRun], partition_ids: Vec<u32>) -> Self {
        let mut source_indices = Vec::with_capacity(partition_ids.len());
        for run in source_runs {
            source_indices.resize(source_indices.len() + run.row_count, run.source_index);
        }
        Self {
            columns,
            source_indices: source_indices.into(),
            partition_ids: partition_ids.into(),
        }
    }

    /// Returns the number of rows.
    pub fn row_count(&self) -> usize {
        self.partition_ids.len()
    }

    /// Returns the partition id of each row.
    pub fn partition_ids(&self) -> &ScalarBuffer<u32> {
        self.partition_ids.values()
    }

    /// Returns the size of the rows in bytes, without the parts of shared buffers that are outside them.
    pub fn compute_size(&self) -> usize {
        let column_sizes = self
            .columns
            .iter()
            .map(|column| column.to_data().get_slice_memory_size().unwrap_or(0));
        column_sizes.sum::<usize>() + 2 * size_of::<u32>() * self.row_count()
    }

    /// Returns the runs of consecutive rows with the same source file.
    pub fn list_source_runs(&self) -> Vec<SourceRun> {
        let runs = self
            .source_indices
            .values()
            .chunk_by(|left, right| left == right);
        runs.map(|run| SourceRun {
            source_index: run[0],
            row_count: run.len(),
        })
        .collect()
    }

    /// Returns `rows` without copying them.
    pub fn slice_rows(&self, rows: Range<usize>) -> Self {
        Self {
            source_indices: self.source_indices.slice(rows.start, rows.len()),
            partition_ids: self.partition_ids.slice(rows.start, rows.len()),
            columns: slice_columns(&self.columns, rows),
        }
    }

    /// Concatenates `batches`, of which there must be at least one.
    pub fn concat_batches(batches: &[Self]) -> Result<Self> {
        Self::concat_and_map(batches, Ok)
    }

    /// Returns the rows at the distinct `row_indices` of the concatenation of `batches`.
    pub fn take_rows(batches: &[Self], row_indices: &UInt32Array) -> Result<Self> {
        let is_sorted = row_indices.values().is_sorted();
        Self::concat_and_map(batches, |array| {
            if is_sorted && array.len() == row_indices.len() {
                return Ok(array);
            }
            take(&array, row_indices, None).map_err(Error::internal)
        })
    }

    /// Concatenates and maps one array at a time, which keeps the intermediate copy in the CPU cache.
    fn concat_and_map(
        batches: &[Self],
        map_array: impl Fn(ArrayRef) -> Result<ArrayRef>,
    ) -> Result<Self> {
        let mut columns = Vec::with_capacity(batches[0].columns.len());
        for index in 0..batches[0].columns.len() {
            columns.push(map_array(concat_arrays(
                batches.iter().map(|batch| &*batch.columns[index]),
            )?)?);
        }
        let source_indices = map_array(concat_arrays(
            batches.iter().map(|batch| &batch.source_indices as _),
        )?)?;
        let partition_ids = map_array(concat_arrays(
            batches.iter().map(|batch| &batch.partition_ids as _),
        )?)?;
        Ok(Self::from_arrays(columns, &source_indices, &partition_ids))
    }

    fn from_arrays(
        columns: Vec<ArrayRef>,
        source_indices: &ArrayRef,
        partition_ids: &ArrayRef,
    ) -> Self {
        Self {
            columns,
            source_indices: source_indices.as_primitive::<UInt32Type>().clone(),
            partition_ids: partition_ids.as_primitive::<UInt32Type>().clone(),
        }
    }

    /// Converts the batch to its representation in a spill file.
    pub fn into_spill_batch(self) -> Result<RecordBatch> {
        let mut arrays: Vec<ArrayRef> =
            vec![Arc::new(self.source_indices), Arc::new(self.partition_ids)];
        arrays.extend(self.columns);
        RecordBatch::try_from_iter_with_nullable(arrays.into_iter().map(|array| ("", array, true)))
            .map_err(Error::internal)
    }

    /// Reverses [`Self::into_spill_batch`].
    pub fn from_spill_batch(batch: &RecordBatch) -> Result<Self> {
        let [source_indices, partition_ids, columns @ ..] = batch.columns() else {
            return Err(Error::internal("a spilled batch has fewer than 2 columns"));
        };
        Ok(Self::from_arrays(
            columns.to_vec(),
            source_indices,
            partition_ids,
        ))
    }
}
