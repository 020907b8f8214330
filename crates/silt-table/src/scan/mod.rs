//! Reads the data files of a snapshot.

mod file_reader;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use silt_storage::{ReadPlanner, TaskQueue};
use silt_types::byte_range::{MAX_WHOLE_DOWNLOAD_BYTES, get_footer_range};
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, ErrorClass, FileMeta, RandomAccessFile, Result, catch_panic};

use crate::add_file::AddFile;
use crate::delta::Snapshot;
use crate::metadata::TableMetadata;
use file_reader::{DataFileReader, ScanSchema};

impl Snapshot {
    /// Reads the indices of the rows that the deletion vector of `file` deletes, in ascending order.
    pub(crate) fn read_deleted_rows(&self, file: &AddFile) -> Result<Vec<u64>> {
        match &file.deletion_vector {
            Some(vector) => self.get_kernel_snapshot()?.read_deleted_rows(vector),
            None => Ok(Vec::new()),
        }
    }

    /// Reads the live rows of `file`, in order, with the table's columns at the indices of `projection`.
    pub fn read_file(&self, file: &AddFile, projection: &[usize]) -> Result<FileBatches> {
        let mut files = self
            .scan_files([file.clone()].into(), projection, 1)
            .start_stream(0);
        files
            .next()
            .ok_or_else(|| Error::internal("a scan of one file is empty"))?
            .1
    }

    /// Returns a one-row array for each partition column, with its value in `file`. It sends no request.
    pub fn get_partition_values(&self, file: &AddFile) -> Result<Vec<ArrayRef>> {
        let metadata = self.get_metadata()?;
        let values = ScanSchema::new(&metadata, &metadata.list_partition_indices())
            .parse_partition_values(file)?;
        Ok(values.into_iter().flatten().collect())
    }

    /// Prepares to read `files` with `stream_count` parallel streams, which download ahead of their readers.
    pub fn scan_files(
        &self,
        files: Arc<[AddFile]>,
        projection: &[usize],
        stream_count: usize,
    ) -> TableScan {
        TableScan {
            queue: TaskQueue::new(files.len(), stream_count, self.root().is_remote()),
            snapshot: self.clone(),
            metadata_override: None,
            files,
            projection: projection.into(),
        }
    }
}

/// The live rows of one data file, in order.
pub type FileBatches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A scan of data files. Each file goes to exactly one stream, and a single stream reads them in order.
#[derive(Clone)]
pub struct TableScan {
    queue: Arc<TaskQueue>,
    snapshot: Snapshot,
    metadata_override: Option<Arc<TableMetadata>>,
    files: Arc<[AddFile]>,
    projection: Arc<[usize]>,
}

impl TableScan {
    /// Reads the files under `metadata` instead of the snapshot's, for files that are not committed yet.
    pub(crate) fn with_metadata(self, metadata: Arc<TableMetadata>) -> Self {
        Self {
            metadata_override: Some(metadata),
            ..self
        }
    }

    /// Returns one stream's files, each as its index in the scan and its rows.
    pub fn start_stream(
        &self,
        stream_index: usize,
    ) -> impl Iterator<Item = (usize, Result<FileBatches>)> + Send + use<> {
        let scan = self.clone();
        let files = self.queue.start_worker(stream_index, self.clone());
        files.map(move |(file_index, opened)| (file_index, scan.read_batches(file_index, opened)))
    }

    fn create_scan_schema(&self) -> Result<ScanSchema> {
        let metadata = match &self.metadata_override {
            Some(metadata) => metadata.clone(),
            None => self.snapshot.get_metadata()?,
        };
        Ok(ScanSchema::new(&metadata, &self.projection))
    }

    fn read_batches(
        &self,
        file_index: usize,
        opened: Result<Arc<dyn RandomAccessFile>>,
    ) -> Result<FileBatches> {
        let data_file = &self.files[file_index];
        let path = data_file
            .resolve_location(self.snapshot.root())?
            .to_string();
        let mut reader = detect_corruption(&path, || {
            let file = ParquetFile::open(opened?)?;
            DataFileReader::new(
                file,
                data_file,
                self.create_scan_schema()?,
                self.snapshot.read_deleted_rows(data_file)?,
            )
        })?;
        Ok(Box::new(std::iter::from_fn(move || {
            detect_corruption(&path, || reader.read_batch()).transpose()
        })))
    }
}

/// Runs `read`, and reports a missing or undecodable data file at `path` as a corrupt table.
fn detect_corruption<T>(path: &str, read: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(ErrorClass::UnreadableFile, read).map_err(|error| match error.class() {
        ErrorClass::UnreadableFile | ErrorClass::PathNotFound => {
            Error::new(ErrorClass::TableCorrupt, error.message()).with_file(path)
        }
        _ => error.with_file(path),
    })
}

impl ReadPlanner for TableScan {
    fn open_file(&self, task_index: usize) -> Result<Arc<dyn RandomAccessFile>> {
        let file = &self.files[task_index];
        let location = file.resolve_location(self.snapshot.root())?;
        location
            .store()
            .open(&FileMeta::new_immutable(location.url(), file.size))
    }

    fn get_footer_range(&self, task_index: usize) -> Option<Range<u64>> {
        let size = self.files[task_index].size;
        (size > MAX_WHOLE_DOWNLOAD_BYTES).then(|| get_footer_range(size))
    }

    fn list_byte_ranges(
        &self,
        task_index: usize,
        file: &Arc<dyn RandomAccessFile>,
    ) -> Result<Vec<Range<u64>>> {
        if self.get_footer_range(task_index).is_none() {
            let whole_file = 0..file.size();
            return Ok(vec![whole_file]);
        }
        let file = ParquetFile::open(file.clone())?;
        let field_indices = self.create_scan_schema()?.project_fields(&file);
        Ok(file.list_byte_ranges(0..file.footer().num_row_groups(), &field_indices))
    }
}
