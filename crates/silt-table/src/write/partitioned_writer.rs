//! Writes each row of a partitioned table to a file of its partition.
//!
//! Incoming rows are sorted by partition in chunks. While a chunk has few partitions, as when the input is in time
//! order, each has an open file. Otherwise the rows are deferred to an external sort and written at the end. The rows
//! of a partition whose file has been closed are deferred too, so a writer never reopens a partition.

use std::iter::Peekable;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, UInt32Array};
use foldhash::HashSet;
use silt_types::Result;
use silt_types::parallel::{self, lock};

use super::SourceRun;
use super::batch::RoutedBatch;
use super::partition::{PartitionIdCache, PartitionRegistry};
use super::rolling_writer::{Destination, MAX_PAGE_ROWS, RollingFileWriter};
use super::sorter::{ExternalSorter, PartitionSlice, merge_sorters};

/// The size of a chunk that is written directly to open files, which is small enough for the CPU cache.
const DIRECT_CHUNK_BYTES: usize = 2 << 20;
/// The size of a chunk that is deferred, which is large so that the sorted runs are long.
const DEFERRED_CHUNK_BYTES: usize = 16 << 20;
/// A file that receives no rows from this many consecutive chunks is closed.
const MAX_IDLE_CHUNKS: u64 = 4;
/// This many open files share the memory budget of one row group.
const FILES_PER_MEMORY_BUDGET: usize = 3;
/// The deferred rows of a partition up to this size are written by one thread, to one file.
const SLICE_GROUP_BYTES: usize = 32 << 20;
/// Slices are concatenated into batches of up to about this size.
const MAX_CONCATENATED_BYTES: usize = 4 << 20;

/// Distributes one thread's rows among the files of their partitions.
pub struct PartitionedWriter {
    destination: Destination,
    partitions: Arc<PartitionRegistry>,
    id_cache: PartitionIdCache,
    /// The unsorted batches of the current chunk.
    chunk_batches: Vec<RoutedBatch>,
    chunk_bytes: usize,
    /// Whether the last chunk had too many partitions for open files, or only closed partitions.
    expects_deferred_chunk: bool,
    /// The number of chunks that have been flushed, including the one in progress.
    chunk_number: u64,
    open_partitions: Vec<OpenPartition>,
    /// Writers without an open file, which own reusable buffers and the files that they have written.
    idle_writers: Vec<RollingFileWriter>,
    closed_partition_ids: HashSet<u32>,
    deferred_rows: ExternalSorter,
}

struct OpenPartition {
    partition_id: u32,
    /// The last chunk that had rows of the partition.
    last_chunk_number: u64,
    writer: RollingFileWriter,
}

/// What happens to a chunk's rows of a partition that has no open file.
#[derive(Clone, Copy, PartialEq)]
enum NewPartitionPolicy {
    OpenFile,
    Defer,
}

impl PartitionedWriter {
    /// Creates a writer that takes its partition ids from `partitions`.
    pub fn new(destination: &Destination, partitions: Arc<PartitionRegistry>) -> Self {
        Self {
            destination: destination.clone(),
            partitions,
            id_cache: PartitionIdCache::default(),
            chunk_batches: Vec::new(),
            chunk_bytes: 0,
            expects_deferred_chunk: false,
            chunk_number: 0,
            open_partitions: Vec::new(),
            idle_writers: Vec::new(),
            closed_partition_ids: HashSet::default(),
            deferred_rows: ExternalSorter::default(),
        }
    }

    /// Each open file uses a file descriptor or, on an object store, the buffer of an upload part.
    fn get_max_open_files(&self) -> usize {
        if self.destination.root.is_remote() {
            8
        } else {
            (256 / parallel::get_thread_count()).clamp(4, 24)
        }
    }

    /// Adds a batch. `table_columns` are all of its columns, and `stored_columns` those that data files contain.
    pub fn write_batch(
        &mut self,
        table_columns: &[ArrayRef],
        stored_columns: Vec<ArrayRef>,
        source_runs: &[SourceRun],
    ) -> Result<()> {
        let partition_ids = self
            .partitions
            .assign_ids(table_columns, &mut self.id_cache)?;
        let batch = RoutedBatch::new(stored_columns, source_runs, partition_ids);
        self.chunk_bytes += batch.compute_size();
        self.chunk_batches.push(batch);
        let max_chunk_bytes = if self.expects_deferred_chunk {
            DEFERRED_CHUNK_BYTES
        } else {
            DIRECT_CHUNK_BYTES
        };
        if self.chunk_bytes >= max_chunk_bytes {
            self.flush_chunk(NewPartitionPolicy::OpenFile)?;
        }
        Ok(())
    }

    /// Flushes the last chunk and closes all files. Deferred rows remain for [`Self::write_deferred_rows`].
    pub fn close_open_files(&mut self) -> Result<()> {
        self.flush_chunk(NewPartitionPolicy::Defer)?;
        self.close_idle_partitions(0)
    }

    /// Sorts the current chunk, writes the rows of open partitions, and defers the others.
    fn flush_chunk(&mut self, policy: NewPartitionPolicy) -> Result<()> {
        let batches = std::mem::take(&mut self.chunk_batches);
        self.chunk_bytes = 0;
        self.chunk_number += 1;
        let row_counts = count_partition_rows(&batches);
        self.update_open_partitions(&row_counts, policy)?;
        let mut is_open = vec![false; row_counts.len()];
        for open in &self.open_partitions {
            if open.last_chunk_number == self.chunk_number {
                is_open[open.partition_id as usize] = true;
            }
        }
        let (direct_indices, deferred_indices) = sort_row_indices(&batches, row_counts, &is_open);
        if !deferred_indices.is_empty() {
            self.deferred_rows
                .push_chunk(RoutedBatch::take_rows(&batches, &deferred_indices)?)?;
        }
        if !direct_indices.is_empty() {
            self.write_to_open_partitions(&RoutedBatch::take_rows(&batches, &direct_indices)?)?;
        }
        Ok(())
    }

    /// Closes idle files, and opens one for each new partition of the chunk if the limit allows all of them.
    fn update_open_partitions(
        &mut self,
        row_counts: &[u32],
        policy: NewPartitionPolicy,
    ) -> Result<()> {
        let max_open_files = self.get_max_open_files();
        let has_rows = |partition_id: u32| {
            row_counts
                .get(partition_id as usize)
                .is_some_and(|&count| count > 0)
        };
        for open in &mut self.open_partitions {
            if has_rows(open.partition_id) {
                open.last_chunk_number = self.chunk_number;
            }
        }
        let mut partition_ids: Vec<_> = (0..row_counts.len() as u32)
            .filter(|&id| has_rows(id) && !self.closed_partition_ids.contains(&id))
            .take(max_open_files + 1)
            .collect();
        let exceeds_max_open_files = partition_ids.len() > max_open_files;
        self.expects_deferred_chunk = exceeds_max_open_files || partition_ids.is_empty();
        if exceeds_max_open_files || policy == NewPartitionPolicy::Defer {
            partition_ids.clear();
        }
        partition_ids.retain(|&id| {
            self.open_partitions
                .iter()
                .all(|open| open.partition_id != id)
        });
        // If the new partitions would exceed `max_open_files`, close every file that this chunk does not use.
        let needs_eviction = self.open_partitions.len() + partition_ids.len() > max_open_files;
        self.close_idle_partitions(if needs_eviction { 1 } else { MAX_IDLE_CHUNKS })?;
        for partition_id in partition_ids {
            let mut writer = self.take_idle_writer();
            writer.switch_partition(self.partitions.get_key(partition_id))?;
            self.open_partitions.push(OpenPartition {
                partition_id,
                last_chunk_number: self.chunk_number,
                writer,
            });
        }
        Ok(())
    }

    fn take_idle_writer(&mut self) -> RollingFileWriter {
        self.idle_writers
            .pop()
            .unwrap_or_else(|| RollingFileWriter::new(&self.destination))
    }

    /// Closes the files that received no rows from the last `min_idle_chunks` chunks. With 0, closes all files.
    fn close_idle_partitions(&mut self, min_idle_chunks: u64) -> Result<()> {
        let is_idle = |open: &mut OpenPartition| {
            open.last_chunk_number + min_idle_chunks <= self.chunk_number
        };
        for mut open in self.open_partitions.extract_if(.., is_idle) {
            open.writer.close_file()?;
            self.closed_partition_ids.insert(open.partition_id);
            self.idle_writers.push(open.writer);
        }
        Ok(())
    }

    fn write_to_open_partitions(&mut self, sorted_batch: &RoutedBatch) -> Result<()> {
        let partition_ids = sorted_batch.partition_ids();
        let budget_divisor = self.open_partitions.len().div_ceil(FILES_PER_MEMORY_BUDGET);
        for open in &mut self.open_partitions {
            let start = partition_ids.partition_point(|&id| id < open.partition_id);
            let end = partition_ids.partition_point(|&id| id <= open.partition_id);
            open.writer.encoder.budget_divisor = budget_divisor;
            if start < end {
                write_routed_batch(&mut open.writer, sorted_batch.slice_rows(start..end))?;
            }
        }
        Ok(())
    }

    /// Merges the deferred rows of `writers` and writes them, on one thread for each. Returns all their file writers.
    pub fn write_deferred_rows(mut writers: Vec<Self>) -> Result<Vec<RollingFileWriter>> {
        let sorters: Vec<_> = writers
            .iter_mut()
            .map(|writer| std::mem::take(&mut writer.deferred_rows))
            .collect();
        let slices = Mutex::new(merge_sorters(sorters).peekable());
        let file_writers = parallel::map(writers.len(), writers, |writer| {
            writer.drain_slices(&slices)
        })?;
        Ok(file_writers.into_iter().flatten().collect())
    }

    /// Writes groups of `slices` until none is left, and returns this writer's file writers.
    fn drain_slices(
        mut self,
        slices: &Mutex<Peekable<impl Iterator<Item = Result<PartitionSlice>>>>,
    ) -> Result<Vec<RollingFileWriter>> {
        let mut writer = self.take_idle_writer();
        writer.encoder.budget_divisor = 1;
        let mut current_partition_id = None;
        loop {
            let group = take_slice_group(&mut lock(slices))?;
            let Some(&PartitionSlice { partition_id, .. }) = group.first() else {
                break;
            };
            if current_partition_id != Some(partition_id) {
                current_partition_id = Some(partition_id);
                writer.switch_partition(self.partitions.get_key(partition_id))?;
            }
            write_slice_group(&mut writer, group)?;
        }
        writer.close_file()?;
        self.idle_writers.push(writer);
        Ok(self.idle_writers)
    }
}

/// Returns the number of rows of `batches` by partition id.
fn count_partition_rows(batches: &[RoutedBatch]) -> Vec<u32> {
    let mut row_counts = Vec::new();
    for &partition_id in batches.iter().flat_map(RoutedBatch::partition_ids) {
        if partition_id as usize >= row_counts.len() {
            row_counts.resize(partition_id as usize + 1, 0);
        }
        row_counts[partition_id as usize] += 1;
    }
    row_counts
}

/// Returns the indices of the rows of open partitions and those of the other rows, each stably sorted by partition.
fn sort_row_indices(
    batches: &[RoutedBatch],
    row_counts: Vec<u32>,
    is_open: &[bool],
) -> (UInt32Array, UInt32Array) {
    // A counting sort. Each count becomes the position of its partition's next row.
    let mut positions = row_counts;
    let mut total_count = 0;
    let [direct_count, row_count] = [true, false].map(|select_open| {
        for (position, &is_open) in positions.iter_mut().zip(is_open) {
            if is_open == select_open {
                total_count += std::mem::replace(position, total_count);
            }
        }
        total_count as usize
    });
    let mut row_indices = vec![0; row_count];
    for (&partition_id, row_index) in batches.iter().flat_map(RoutedBatch::partition_ids).zip(0..) {
        row_indices[positions[partition_id as usize] as usize] = row_index;
        positions[partition_id as usize] += 1;
    }
    let row_indices = UInt32Array::from(row_indices);
    (
        row_indices.slice(0, direct_count),
        row_indices.slice(direct_count, row_count - direct_count),
    )
}

/// Takes the next slices of one partition, up to about [`SLICE_GROUP_BYTES`]. The result is empty at the end.
fn take_slice_group(
    slices: &mut Peekable<impl Iterator<Item = Result<PartitionSlice>>>,
) -> Result<Vec<PartitionSlice>> {
    let mut group: Vec<PartitionSlice> = Vec::new();
    let mut group_bytes = 0;
    while let Some(slice) = slices.next_if(|slice| match (slice, group.first()) {
        (Ok(slice), Some(first)) => {
            slice.partition_id == first.partition_id && group_bytes < SLICE_GROUP_BYTES
        }
        _ => true,
    }) {
        let slice = slice?;
        group_bytes += slice.estimated_bytes;
        group.push(slice);
    }
    Ok(group)
}

/// Concatenates the slices of `group` into batches of about one page, and writes those.
fn write_slice_group(writer: &mut RollingFileWriter, group: Vec<PartitionSlice>) -> Result<()> {
    let mut slices = group.into_iter().peekable();
    let mut page_batches = Vec::new();
    let mut page_rows = 0;
    let mut page_bytes = 0;
    while let Some(slice) = slices.next() {
        page_rows += slice.rows.len();
        page_bytes += slice.estimated_bytes;
        page_batches.push(slice.into_batch());
        if page_bytes >= MAX_CONCATENATED_BYTES
            || slices
                .peek()
                .is_none_or(|next| page_rows + next.rows.len() > MAX_PAGE_ROWS)
        {
            let batch = RoutedBatch::concat_batches(&page_batches)?;
            page_batches.clear();
            write_routed_batch(writer, batch)?;
            page_rows = 0;
            page_bytes = 0;
        }
    }
    Ok(())
}

fn write_routed_batch(writer: &mut RollingFileWriter, batch: RoutedBatch) -> Result<()> {
    let source_runs = batch.list_source_runs();
    writer.write_batch(batch.columns, &source_runs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn row_indices_are_separated_by_open_state_and_stably_sorted() {
        let batches = [vec![3, 0, 1], vec![0, 3, 4, 1]].map(|ids| {
            RoutedBatch::new(
                Vec::new(),
                &[SourceRun {
                    source_index: 0,
                    row_count: ids.len(),
                }],
                ids,
            )
        });
        let row_counts = count_partition_rows(&batches);
        assert_eq!(row_counts, [2, 2, 0, 2, 1]);
        let (direct_indices, deferred_indices) =
            sort_row_indices(&batches, row_counts, &[false, true, false, true, false]);
        assert_eq!(direct_indices.values(), &[2, 6, 0, 4]);
        assert_eq!(deferred_indices.values(), &[1, 3, 5]);
    }
}
