//! An external sort by partition id, in bounded memory.
//!
//! The input is sorted chunks. When they exceed the memory budget, some are merged and spilled to a temporary file as
//! one sorted run. At the end, all chunks and runs are merged.

use std::fs::File;
use std::io::{BufReader, Seek};
use std::ops::Range;
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use silt_types::{Error, ErrorClass, Result};

use super::batch::RoutedBatch;

const MAX_BUFFERED_BYTES: usize = 128 << 20;
const SPILL_BATCH_BYTES: usize = 256 << 10;
/// When there are this many spilled runs, they are merged into one.
const MAX_SPILLED_RUNS: usize = 64;

/// Non-empty batches whose rows are in ascending order of partition id.
type SortedRun = Box<dyn Iterator<Item = Result<RoutedBatch>> + Send>;

/// The deferred rows of one writer.
#[derive(Default)]
pub struct ExternalSorter {
    chunks: Vec<SortedChunk>,
    spilled_runs: Vec<SortedRun>,
}

struct SortedChunk {
    batch: RoutedBatch,
    size: usize,
}

/// Consecutive rows of one partition, of at most about [`SPILL_BATCH_BYTES`].
pub struct PartitionSlice {
    pub partition_id: u32,
    batch: Arc<RoutedBatch>,
    /// The slice's rows in `batch`.
    pub rows: Range<usize>,
    pub estimated_bytes: usize,
}

impl PartitionSlice {
    /// Returns the slice's rows without copying them.
    pub fn into_batch(self) -> RoutedBatch {
        self.batch.slice_rows(self.rows)
    }
}

fn create_spill_error(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorClass::Io,
        format!("cannot spill rows to a temporary file: {cause}"),
    )
    .with_hint("set `TMPDIR` to a directory with enough free space for the load")
}

impl ExternalSorter {
    /// Adds a non-empty `batch` that is sorted by partition id, and spills if the memory budget is exceeded.
    pub fn push_chunk(&mut self, batch: RoutedBatch) -> Result<()> {
        self.chunks.push(SortedChunk {
            size: batch.compute_size(),
            batch,
        });
        while self.chunks.iter().map(|chunk| chunk.size).sum::<usize>() > MAX_BUFFERED_BYTES {
            self.spill_chunks()?;
        }
        Ok(())
    }

    fn spill_chunks(&mut self) -> Result<()> {
        // A load that barely exceeds the budget spills little. The runs of a larger one grow to the whole budget.
        let retained_count = self
            .chunks
            .len()
            .saturating_sub(1 + self.spilled_runs.len() / 2);
        let mut input = Self {
            chunks: self.chunks.split_off(retained_count),
            spilled_runs: Vec::new(),
        };
        if self.spilled_runs.len() >= MAX_SPILLED_RUNS {
            input.spilled_runs = std::mem::take(&mut self.spilled_runs);
        }
        let file = write_spill_file(merge_sorters([input]))?;
        let batches =
            StreamReader::try_new(BufReader::new(file), None).map_err(create_spill_error)?;
        self.spilled_runs.push(Box::new(batches.map(|batch| {
            RoutedBatch::from_spill_batch(&batch.map_err(create_spill_error)?)
        })));
        Ok(())
    }

    fn into_runs(self) -> impl Iterator<Item = SortedRun> {
        let chunk_runs = self
            .chunks
            .into_iter()
            .map(|chunk| Box::new(std::iter::once(Ok(chunk.batch))) as SortedRun);
        chunk_runs.chain(self.spilled_runs)
    }
}

/// Writes `slices` to a temporary file as an Arrow IPC stream, and returns the file, positioned at its start.
fn write_spill_file(slices: impl Iterator<Item = Result<PartitionSlice>>) -> Result<File> {
    let mut file = tempfile::tempfile().map_err(create_spill_error)?;
    let mut slices = slices.peekable();
    let mut writer = None;
    let mut pending_batches = Vec::new();
    let mut pending_bytes = 0;
    while let Some(slice) = slices.next().transpose()? {
        pending_bytes += slice.estimated_bytes;
        pending_batches.push(slice.into_batch());
        if pending_bytes >= SPILL_BATCH_BYTES || slices.peek().is_none() {
            let batch = RoutedBatch::concat_batches(&pending_batches)?.into_spill_batch()?;
            pending_batches.clear();
            pending_bytes = 0;
            let writer = match &mut writer {
                Some(writer) => writer,
                None => writer.insert(
                    StreamWriter::try_new_buffered(&file, &batch.schema())
                        .map_err(create_spill_error)?,
                ),
            };
            writer.write(&batch).map_err(create_spill_error)?;
        }
    }
    writer
        .map_or(Ok(()), |mut writer| writer.finish())
        .map_err(create_spill_error)?;
    file.rewind().map_err(create_spill_error)?;
    Ok(file)
}

/// Returns all rows of `sorters`, in ascending order of partition id.
pub fn merge_sorters(
    sorters: impl IntoIterator<Item = ExternalSorter>,
) -> impl Iterator<Item = Result<PartitionSlice>> + Send {
    let mut runs: Vec<_> = sorters
        .into_iter()
        .flat_map(ExternalSorter::into_runs)
        .map(|run| slice_run(run).peekable())
        .collect();
    let mut current_partition_id = 0;
    let mut run_index = 0;
    std::iter::from_fn(move || {
        loop {
            if run_index == runs.len() {
                current_partition_id = runs
                    .iter_mut()
                    .filter_map(|run| run.peek().map(get_merge_key))
                    .min()?;
                run_index = 0;
            }
            match runs[run_index].next_if(|slice| get_merge_key(slice) <= current_partition_id) {
                None => run_index += 1,
                slice => return slice,
            }
        }
    })
}

/// An error has the lowest key, so that the merge returns it immediately.
#[inline(always)]
fn get_merge_key(slice: &Result<PartitionSlice>) -> u32 {
    slice.as_ref().map_or(0, |slice| slice.partition_id)
}

/// Divides `run` into slices.
fn slice_run(mut run: SortedRun) -> impl Iterator<Item = Result<PartitionSlice>> {
    let mut batch = Arc::new(RoutedBatch::new(Vec::new(), &[], Vec::new()));
    let mut next_row = 0;
    let mut row_bytes = 0;
    std::iter::from_fn(move || {
        if next_row == batch.row_count() {
            batch = match run.next()? {
                Ok(batch) => Arc::new(batch),
                Err(error) => return Some(Err(error)),
            };
            next_row = 0;
            row_bytes = batch.compute_size() / batch.row_count() + 1;
        }
        let remaining_ids = &batch.partition_ids()[next_row..];
        let partition_id = remaining_ids[0];
        let max_row_count = SPILL_BATCH_BYTES / row_bytes + 1;
        let row_count = remaining_ids
            .iter()
            .take(max_row_count)
            .take_while(|&&id| id == partition_id)
            .count();
        let rows = next_row..next_row + row_count;
        next_row = rows.end;
        Some(Ok(PartitionSlice {
            partition_id,
            batch: batch.clone(),
            rows,
            estimated_bytes: row_count * row_bytes,
        }))
    })
}

#[cfg(test)]
mod tests {
    use arrow::array::{AsArray, UInt32Array};
    use arrow::datatypes::UInt32Type;

    use super::super::SourceRun;
    use super::*;

    #[test]
    fn merge_returns_each_buffered_and_spilled_row_once_in_partition_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut sorters = [ExternalSorter::default(), ExternalSorter::default()];
        let mut expected = Vec::new();
        // Enough spills that the runs of the first sorter are merged into one.
        for source_index in 0..3 * MAX_SPILLED_RUNS as u32 {
            let mut partition_ids: Vec<u32> =
                (0..rng.usize(1..50)).map(|_| rng.u32(..20)).collect();
            partition_ids.sort_unstable();
            let values: Vec<u32> = partition_ids.iter().map(|_| rng.u32(..)).collect();
            expected.extend(
                partition_ids
                    .iter()
                    .zip(&values)
                    .map(|(&id, &value)| (id, source_index, value)),
            );
            let source_run = SourceRun {
                source_index,
                row_count: values.len(),
            };
            let batch = RoutedBatch::new(
                vec![Arc::new(UInt32Array::from(values))],
                &[source_run],
                partition_ids,
            );
            sorters[usize::from(source_index % 3 == 2)]
                .push_chunk(batch)
                .unwrap();
            if source_index % 3 == 1 || source_index == 0 {
                sorters[0].spill_chunks().unwrap();
            }
        }
        assert!(sorters[0].spilled_runs.len() < MAX_SPILLED_RUNS);
        let mut actual = Vec::new();
        for slice in merge_sorters(sorters) {
            let slice = slice.unwrap();
            let partition_id = slice.partition_id;
            let batch = slice.into_batch();
            let values = batch.columns[0].as_primitive::<UInt32Type>().values();
            let rows = batch.source_indices.values().iter().zip(values);
            actual.extend(rows.map(|(&source_index, &value)| (partition_id, source_index, value)));
        }
        assert!(actual.is_sorted_by_key(|row| row.0));
        actual.sort_unstable();
        expected.sort_unstable();
        assert_eq!(actual, expected);
    }
}
