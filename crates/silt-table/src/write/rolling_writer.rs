//! Writes consecutive data files up to a target size, and syncs each in the background while the next is written.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::{Array, ArrayRef};
use silt_storage::{Location, Upload};
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, Result};

use super::batch::{concat_columns, slice_columns};
use super::partition::PartitionKey;
use super::{SourceRowRange, SourceRun, WrittenFile};
use crate::encode::{DataFileLayout, ParquetEncoder};
use crate::{AddFile, delete_data_files};

/// The size at which a data file is closed.
pub const TARGET_FILE_BYTES: u64 = 256 << 20;
/// A larger batch is divided into several pages.
pub const MAX_PAGE_ROWS: usize = 16_384;
/// A batch with fewer rows and bytes than these is concatenated with the following ones into one page.
const MIN_PAGE_ROWS: usize = 1024;
const MIN_PAGE_BYTES: usize = 1 << 20;
const MAX_PENDING_BATCHES: usize = 32;
const MAX_CONCURRENT_SYNCS: usize = 16;
const FILE_NAME_PREFIX: &str = "part-";

/// Returns `true` if `name` has the form that silt gives its data files.
pub fn is_data_file_name(name: &str) -> bool {
    let Some((id, _)) = name
        .strip_prefix(FILE_NAME_PREFIX)
        .and_then(|suffix| suffix.split_once('.'))
    else {
        return false;
    };
    name.ends_with(".parquet") && uuid::Uuid::try_parse(id).is_ok()
}

/// The directory and layout of the files to write.
#[derive(Clone)]
pub struct Destination {
    pub root: Location,
    /// A directory below `root` with a trailing slash, or the empty string.
    pub prefix: &'static str,
    pub layout: Arc<DataFileLayout>,
}

struct OpenFile {
    upload: Box<dyn Upload>,
    metadata: WrittenFile,
}

impl OpenFile {
    fn create(destination: &Destination, partition: &PartitionKey) -> Result<Self> {
        let Destination {
            root,
            prefix,
            layout,
        } = destination;
        let suffix = layout.codec().file_suffix();
        let path = format!(
            "{prefix}{}{FILE_NAME_PREFIX}{}{suffix}",
            partition.directory,
            uuid::Uuid::new_v4()
        );
        let upload = root.join(&path).create()?;
        let partition_values = partition.values.clone();
        let file = AddFile {
            path: AddFile::encode_path(&path),
            partition_values,
            ..AddFile::default()
        };
        Ok(Self {
            upload,
            metadata: WrittenFile {
                file,
                ranges: Vec::new(),
            },
        })
    }

    /// Records that the file's next rows are those of `run`.
    fn record_source_run(&mut self, run: SourceRun) {
        if run.row_count == 0 {
            return;
        }
        let ranges = &mut self.metadata.ranges;
        let first_row = ranges
            .last()
            .map_or(0, |last| last.first_row + last.row_count);
        match ranges.last_mut() {
            Some(last) if last.source_index == run.source_index => {
                last.row_count += run.row_count as u64
            }
            _ => ranges.push(SourceRowRange {
                source_index: run.source_index,
                first_row,
                row_count: run.row_count as u64,
            }),
        }
    }
}

/// Writes one data file at a time. Dropping it deletes the files that [`Self::finish_writers`] has not returned.
pub struct RollingFileWriter {
    destination: Destination,
    pub encoder: ParquetEncoder,
    partition: PartitionKey,
    open_file: Option<OpenFile>,
    /// The batches of the open file that have not been encoded yet.
    pending_batches: Vec<Vec<ArrayRef>>,
    written_files: Vec<WrittenFile>,
    /// The threads that make closed files durable, oldest first.
    sync_threads: VecDeque<JoinHandle<Result<()>>>,
}

impl RollingFileWriter {
    /// Creates a writer without a partition. It opens a file at the first write.
    pub fn new(destination: &Destination) -> Self {
        Self {
            destination: destination.clone(),
            encoder: ParquetEncoder::new(destination.layout.clone()),
            partition: PartitionKey::default(),
            open_file: None,
            pending_batches: Vec::new(),
            written_files: Vec::new(),
            sync_threads: VecDeque::new(),
        }
    }

    /// Closes the open file, and writes the following files to `partition`.
    pub fn switch_partition(&mut self, partition: PartitionKey) -> Result<()> {
        self.close_file()?;
        self.partition = partition;
        Ok(())
    }

    /// Writes the stored `columns` of a batch, whose rows `source_runs` cover in order.
    pub fn write_batch(&mut self, columns: Vec<ArrayRef>, source_runs: &[SourceRun]) -> Result<()> {
        let open_file = match &mut self.open_file {
            Some(open_file) => open_file,
            None => self
                .open_file
                .insert(OpenFile::create(&self.destination, &self.partition)?),
        };
        for &run in source_runs {
            open_file.record_source_run(run);
        }
        let is_small = columns[0].len() < MIN_PAGE_ROWS
            && columns
                .iter()
                .map(Array::get_buffer_memory_size)
                .sum::<usize>()
                < MIN_PAGE_BYTES;
        if !is_small {
            self.encode_pending_batches()?;
        }
        self.pending_batches.push(columns);
        if !is_small
            || self.pending_batches.len() >= MAX_PENDING_BATCHES
            || self
                .pending_batches
                .iter()
                .map(|batch| batch[0].len())
                .sum::<usize>()
                >= MIN_PAGE_ROWS
        {
            self.encode_pending_batches()?;
        }
        if self.encoder.written_bytes() >= TARGET_FILE_BYTES {
            self.close_file()?;
        }
        Ok(())
    }

    /// Copies a row group of `file` without re-encoding it. Returns `false` if the caller must decode it instead.
    pub fn try_copy_row_group(
        &mut self,
        file: &ParquetFile,
        row_group_index: usize,
        source_index: u32,
    ) -> Result<bool> {
        let row_group = file.footer().row_group(row_group_index);
        let Some(leaf_indices) = self.encoder.map_chunks_to_leaves(row_group) else {
            return Ok(false);
        };
        if !self.encoder.can_append_row_group(row_group)
            || self.encoder.written_bytes() >= TARGET_FILE_BYTES
        {
            self.close_file()?;
        }
        let open_file = match &mut self.open_file {
            Some(open_file) => open_file,
            None => self
                .open_file
                .insert(OpenFile::create(&self.destination, &self.partition)?),
        };
        let is_copied = self.encoder.try_copy_row_group(
            file,
            row_group,
            &leaf_indices,
            &mut *open_file.upload,
        )?;
        if is_copied {
            open_file.record_source_run(SourceRun {
                source_index,
                row_count: row_group.num_rows() as usize,
            });
        }
        Ok(is_copied)
    }

    fn encode_pending_batches(&mut self) -> Result<()> {
        if let Some(open_file) = &mut self.open_file
            && !self.pending_batches.is_empty()
        {
            let columns = concat_columns(&std::mem::take(&mut self.pending_batches))?;
            let row_count = columns[0].len();
            for start in (0..row_count).step_by(MAX_PAGE_ROWS) {
                let page_columns =
                    slice_columns(&columns, start..row_count.min(start + MAX_PAGE_ROWS));
                self.encoder
                    .write_batch(&page_columns, &mut *open_file.upload)?;
            }
        }
        Ok(())
    }

    /// Closes `writers`, and returns their files once all are durable.
    pub fn finish_writers(mut writers: Vec<Self>) -> Result<Vec<WrittenFile>> {
        for writer in &mut writers {
            writer.close_file()?;
        }
        for writer in &mut writers {
            writer.wait_for_syncs(0)?;
        }
        Ok(writers
            .iter_mut()
            .flat_map(|writer| std::mem::take(&mut writer.written_files))
            .collect())
    }

    /// Finishes the open file, if any, and starts to sync it. A file without rows is discarded.
    pub fn close_file(&mut self) -> Result<()> {
        self.encode_pending_batches()?;
        let Some(OpenFile {
            mut upload,
            mut metadata,
        }) = self.open_file.take()
        else {
            return Ok(());
        };
        let encoded = self.encoder.finish_file(&mut *upload)?;
        if metadata.ranges.is_empty() {
            return Ok(());
        }
        metadata.file.size = encoded.size;
        metadata.file.stats = Some(encoded.stats);
        metadata.file.modification_time = crate::now_micros() / 1000;
        self.written_files.push(metadata);
        self.sync_threads
            .push_back(thread::spawn(move || upload.finish()));
        self.wait_for_syncs(MAX_CONCURRENT_SYNCS)
    }

    /// Joins all but the newest `max_remaining` sync threads, even after one fails, and returns the first error.
    fn wait_for_syncs(&mut self, max_remaining: usize) -> Result<()> {
        let mut result = Ok(());
        for sync_thread in self
            .sync_threads
            .drain(..self.sync_threads.len().saturating_sub(max_remaining))
        {
            let sync_result = sync_thread.join().unwrap_or_else(|_| {
                Err(Error::internal(
                    "a thread panicked while syncing a data file",
                ))
            });
            result = result.and(sync_result);
        }
        result
    }
}

impl Drop for RollingFileWriter {
    fn drop(&mut self) {
        // A file that is still being synced could appear after its deletion.
        let _ = self.wait_for_syncs(0);
        delete_data_files(
            &self.destination.root,
            self.written_files.iter().map(|written| &written.file),
        );
    }
}
