//! One immutable Parquet file of ledger entries, sorted by URL.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use silt_storage::{Location, PutMode};
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, ErrorClass, FileMeta, RandomAccessFile, Result, catch_panic, parallel};
use uuid::Uuid;

use super::encoding::{
    COLUMN_COUNT, KEY_COLUMN_COUNT, KeyColumns, ROW_GROUP_SIZE, SegmentFooter, SegmentRef,
    compute_checksum, decode_entries, encode_segment,
};
use super::entry::{Entry, FileLoadState, Status};
use super::merge::EntryStream;

pub(crate) const LEDGER_DIRECTORY: &str = "_silt/ledger";
const MAX_CONCURRENT_READS: usize = 16;

pub(super) struct Segment {
    root: Location,
    number: i64,
    file: ParquetFile,
    footer: SegmentFooter,
}

pub(super) fn get_segment_location(root: &Location, number: i64) -> Location {
    root.join(&format!("{LEDGER_DIRECTORY}/{number}.parquet"))
}

/// Returns 63 random bits. The fixed bits of a UUID are at different offsets in its two halves.
pub(super) fn generate_segment_number() -> i64 {
    (Uuid::new_v4().as_u64_pair().0 ^ Uuid::new_v4().as_u64_pair().1) as i64 & i64::MAX
}

/// Returns the error for a corrupt ledger in the table at `root`.
pub(crate) fn create_corruption_error(root: &Location, cause: impl Display) -> Error {
    Error::new(
        ErrorClass::LedgerCorrupt,
        format!("the table's load history is corrupt: {cause}"),
    )
    .with_file(&root.to_string())
    .with_hint(
        "undo the cause if you can; otherwise run ALTER TABLE … FORGET LOADS, then COPY INTO with \
             COPY_OPTIONS ('markLoaded' = 'true') for the files whose rows are in the table",
    )
}

/// Runs `read`, and reports a missing or undecodable segment as a corrupt ledger. Storage errors are unchanged.
fn detect_corruption<T>(
    root: &Location,
    number: i64,
    read: impl FnOnce() -> Result<T>,
) -> Result<T> {
    catch_panic(ErrorClass::UnreadableFile, read).map_err(|error| {
        let path = format!("{LEDGER_DIRECTORY}/{number}.parquet");
        match error.class() {
            ErrorClass::PathNotFound => create_corruption_error(root, format!("{path} is missing")),
            ErrorClass::UnreadableFile => {
                create_corruption_error(root, format!("{path} cannot be read: {}", error.message()))
            }
            _ => error,
        }
    })
}

impl Segment {
    /// Opens the segment `number`. Without `expected_size` the whole file is read at once.
    pub fn open(root: &Location, number: i64, expected_size: Option<u64>) -> Result<Self> {
        let location = get_segment_location(root, number);
        detect_corruption(root, number, || {
            let file: Arc<dyn RandomAccessFile> = match expected_size {
                Some(size) => location
                    .store()
                    .open(&FileMeta::new_immutable(location.url(), size))?,
                None => Arc::new(Vec::from(
                    location
                        .read()?
                        .ok_or_else(|| Error::new(ErrorClass::PathNotFound, ""))?,
                )),
            };
            // Reading a truncated file fails with an I/O error, so only its size shows that it is corrupt.
            Self::parse(root, number, file).or_else(|error| {
                match (location.stat()?, expected_size) {
                    (Some(actual), Some(size)) if actual.size != size => {
                        let message =
                            format!("its size has changed from {size} to {} bytes", actual.size);
                        Err(Error::new(ErrorClass::UnreadableFile, message))
                    }
                    _ => Err(error),
                }
            })
        })
    }

    fn parse(root: &Location, number: i64, file: Arc<dyn RandomAccessFile>) -> Result<Self> {
        let file = ParquetFile::open(file)?;
        let footer = SegmentFooter::parse(&file)?;
        Ok(Self {
            root: root.clone(),
            number,
            file,
            footer,
        })
    }

    /// Writes the head segment `number`, which must be the last of `segment_refs`.
    pub fn write_head(
        root: &Location,
        number: i64,
        entries: &[Entry],
        segment_refs: &[SegmentRef],
    ) -> Result<Self> {
        let mut bytes = Vec::new();
        encode_segment(
            entries.iter().cloned().map(Ok),
            segment_refs,
            &mut |chunk| {
                bytes.extend_from_slice(chunk);
                Ok(())
            },
        )?;
        get_segment_location(root, number).put(bytes.clone(), PutMode::Overwrite)?;
        Self::parse(root, number, Arc::new(bytes))
    }

    /// Returns the live segments that this head lists.
    pub fn list_segment_refs(&self) -> Result<Vec<SegmentRef>> {
        if self
            .footer
            .segments
            .last()
            .is_none_or(|last| last.number != self.number)
        {
            return Err(create_corruption_error(
                &self.root,
                "its head lists no segments",
            ));
        }
        Ok(self.footer.segments.clone())
    }

    /// Reads the first `column_count` columns of a row group, and verifies their checksum.
    fn read_row_group(&self, index: usize, column_count: usize) -> Result<RecordBatch> {
        detect_corruption(&self.root, self.number, || {
            let mut batches = self.file.read_row_group(
                index,
                &Vec::from_iter(0..column_count),
                ROW_GROUP_SIZE,
            )?;
            match batches.next().transpose()? {
                Some(batch) if compute_checksum(&batch) == self.footer.row_groups[index].crc32 => {
                    Ok(batch)
                }
                _ => Err(Error::new(
                    ErrorClass::UnreadableFile,
                    format!("the checksum of row group {index} is wrong"),
                )),
            }
        })
    }

    /// Returns the index of each row group whose URL bounds include some of `sorted_items`, with their indices.
    fn find_row_groups<T>(
        &self,
        sorted_items: &[T],
        get_url: impl Fn(&T) -> &str,
    ) -> Vec<(usize, Range<usize>)> {
        let mut row_groups = Vec::new();
        for (index, row_group) in self.footer.row_groups.iter().enumerate() {
            let start = sorted_items.partition_point(|item| get_url(item) < &*row_group.first_url);
            let end = sorted_items.partition_point(|item| get_url(item) <= &*row_group.last_url);
            if start < end {
                row_groups.push((index, start..end));
            }
        }
        row_groups
    }

    /// Overwrites the element of `states` for each of the sorted `files` that has an entry in this segment.
    pub fn update_load_states(
        &self,
        files: &[FileMeta],
        states: &mut [FileLoadState],
    ) -> Result<()> {
        let mut tasks = Vec::new();
        let mut remaining_states = states;
        let mut offset = 0;
        for (row_group_index, range) in self.find_row_groups(files, |file| &file.url) {
            let (task_states, rest) =
                remaining_states[range.start - offset..].split_at_mut(range.len());
            remaining_states = rest;
            offset = range.end;
            tasks.push((row_group_index, &files[range], task_states));
        }
        let thread_count = parallel::get_thread_count()
            .max(self.root.store().concurrency().min(MAX_CONCURRENT_READS));
        parallel::map(thread_count, tasks, |(index, files, states)| {
            self.search_row_group(index, files, states)
        })?;
        Ok(())
    }

    fn search_row_group(
        &self,
        index: usize,
        files: &[FileMeta],
        states: &mut [FileLoadState],
    ) -> Result<()> {
        let batch = self.read_row_group(index, KEY_COLUMN_COUNT)?;
        let keys = KeyColumns::new(&batch);
        let mut row = 0;
        for (file, state) in files.iter().zip(states) {
            while row + 1 < batch.num_rows() && keys.urls.value(row) < &*file.url {
                row += 1;
            }
            if keys.urls.value(row) == file.url.as_str() {
                *state = match keys.get_status(row) {
                    Status::Forgotten => FileLoadState::New,
                    Status::Failed => FileLoadState::Failed,
                    _ if keys.get_file_version(row).is_same_version(file) => FileLoadState::Loaded,
                    _ => FileLoadState::Modified,
                };
            }
        }
        Ok(())
    }

    /// Reads all entries, or with `sorted_urls` only the row groups that may contain those URLs.
    pub fn read_entries(
        self: Arc<Self>,
        segment_version: u64,
        sorted_urls: Option<&[&str]>,
    ) -> EntryStream<'static> {
        let row_group_indices: Vec<_> = match sorted_urls {
            Some(urls) => self
                .find_row_groups(urls, |url| url)
                .into_iter()
                .map(|(index, _)| index)
                .collect(),
            None => (0..self.footer.row_groups.len()).collect(),
        };
        Box::new(row_group_indices.into_iter().flat_map(move |index| {
            match self.decode_row_group(index, segment_version) {
                Ok(entries) => entries.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    fn decode_row_group(&self, index: usize, segment_version: u64) -> Result<Vec<Entry>> {
        let batch = self.read_row_group(index, COLUMN_COUNT)?;
        detect_corruption(&self.root, self.number, || {
            Ok(decode_entries(&batch, segment_version))
        })
    }
}

/// Writes a segment that is not a head. Its directory entry becomes durable when the head is written.
pub(super) fn write_segment(
    root: &Location,
    entries: impl Iterator<Item = Result<Entry>>,
) -> Result<SegmentRef> {
    let number = generate_segment_number();
    let mut upload = get_segment_location(root, number).create()?;
    let mut size = 0;
    let entry_count = encode_segment(entries, &[], &mut |chunk| {
        size += chunk.len() as u64;
        upload.write(&[chunk])
    })?;
    upload.finish()?;
    for directory in [root, &root.join("_silt")] {
        root.store().sync_directory(directory.url())?;
    }
    Ok(SegmentRef {
        number,
        version: 0,
        entry_count,
        size: Some(size),
    })
}
