//! The ledger of source files that a table has loaded.
//!
//! A file counts as loaded exactly when the table's current version references its entry. Segments are written
//! first, and the commit that adds the rows names the head segment, so a crash between the two leaves only
//! unreferenced segments. `docs/ledger-format.md` specifies the files.

mod encoding;
mod entry;
mod merge;
mod segment;
mod update;

use std::collections::HashSet;
use std::sync::Arc;

use silt_storage::Location;
use silt_types::byte_range::MAX_WHOLE_DOWNLOAD_BYTES;
use silt_types::{FileMeta, FileUrl, Lease, Result, parallel};

use crate::add_file::AddFile;
use encoding::SegmentRef;
pub use entry::{DataFileRowRange, Entry, FileLoadState, Status};
use merge::{is_tombstone, merge_entries};
pub(crate) use segment::{LEDGER_DIRECTORY, create_corruption_error};
use segment::{Segment, get_segment_location};
pub use update::LedgerUpdate;

/// The table property that is set when the table has a ledger.
pub const LEDGER_PROPERTY: &str = "silt.ledger";

/// One immutable state of a table's ledger: a list of segments, in which newer entries hide older ones.
#[derive(Clone)]
pub struct Ledger {
    root: Location,
    /// Oldest first. The last is the head.
    segment_refs: Vec<SegmentRef>,
    head: Option<Arc<Segment>>,
    /// The downloads of the small segments, which every lookup reads.
    _leases: Arc<[Lease]>,
}

impl Ledger {
    /// Creates the ledger of a table at `root` that has never recorded a load.
    pub fn empty(root: &Location) -> Self {
        Self {
            root: root.clone(),
            segment_refs: Vec::new(),
            head: None,
            _leases: Arc::default(),
        }
    }

    pub(crate) fn open(root: &Location, head_number: i64) -> Result<Self> {
        let head = Segment::open(root, head_number, None)?;
        Ok(Self::new(root, head.list_segment_refs()?, head))
    }

    fn new(root: &Location, segment_refs: Vec<SegmentRef>, head: Segment) -> Self {
        Self {
            root: root.clone(),
            segment_refs,
            head: Some(Arc::new(head)),
            _leases: Arc::default(),
        }
    }

    /// Starts to download the small segments of a remote table, and keeps them in memory.
    pub(crate) fn prefetch_segments(self) -> Result<Self> {
        if !self.root.is_remote() {
            return Ok(self);
        }
        let mut leases = Vec::new();
        for segment_ref in &self.segment_refs {
            if let Some(size) = segment_ref
                .size
                .filter(|&size| size <= MAX_WHOLE_DOWNLOAD_BYTES)
            {
                let file = FileMeta::new_immutable(
                    get_segment_location(&self.root, segment_ref.number).url(),
                    size,
                );
                leases.push(self.root.store().open(&file)?.prefetch(0..size));
            }
        }
        Ok(Self {
            _leases: leases.into(),
            ..self
        })
    }

    /// Returns the table version that last wrote the ledger, or `None` if none has, not even an empty one.
    pub fn version(&self) -> Option<u64> {
        self.segment_refs.last().map(|head| head.version)
    }

    pub(crate) fn head_number(&self) -> i64 {
        self.segment_refs.last().map_or(0, |head| head.number)
    }

    pub(crate) fn list_segment_urls(&self) -> Vec<FileUrl> {
        let numbers = self
            .segment_refs
            .iter()
            .map(|segment_ref| segment_ref.number);
        numbers
            .map(|number| get_segment_location(&self.root, number).url().to_owned())
            .collect()
    }

    /// Deletes the head segment after another writer took its version. VACUUM deletes it if this fails.
    pub(crate) fn delete_head(self) {
        let _ = get_segment_location(&self.root, self.head_number()).delete();
    }

    fn open_segment(&self, index: usize) -> Result<Arc<Segment>> {
        match &self.head {
            Some(head) if index + 1 == self.segment_refs.len() => Ok(head.clone()),
            _ => {
                let SegmentRef { number, size, .. } = self.segment_refs[index];
                Ok(Arc::new(Segment::open(&self.root, number, size)?))
            }
        }
    }

    fn open_segments_from(&self, first_index: usize) -> Result<Vec<Arc<Segment>>> {
        let indices = (first_index..self.segment_refs.len()).collect();
        parallel::map(self.root.store().concurrency(), indices, |index| {
            self.open_segment(index)
        })
    }

    /// Returns the state of each of `files`, which must be sorted by URL.
    pub fn get_load_states(&self, files: &[FileMeta]) -> Result<Vec<FileLoadState>> {
        let mut states = vec![FileLoadState::New; files.len()];
        for segment in self.open_segments_from(0)? {
            segment.update_load_states(files, &mut states)?;
        }
        Ok(states)
    }

    /// Returns the existing entries for `sorted_urls`.
    pub fn get_entries(&self, sorted_urls: &[&str]) -> Result<Vec<Entry>> {
        if sorted_urls.is_empty() {
            return Ok(Vec::new());
        }
        let entries = self.merge_segments_from(0, Some(sorted_urls))?;
        collect_matching(entries, |entry| {
            sorted_urls.binary_search(&&*entry.file.url).is_ok()
        })
    }

    /// Reads all entries, in ascending URL order.
    pub fn read_entries(&self) -> Result<impl Iterator<Item = Result<Entry>> + Send + use<>> {
        self.merge_segments_from(0, None)
    }

    /// Returns the entries that match `predicate`, in ascending URL order.
    pub fn find_entries(&self, predicate: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        collect_matching(self.read_entries()?, predicate)
    }

    /// Returns the entries that have rows in `files`.
    ///
    /// Older segments are read only until every row is accounted for, so the cost of compacting a stream's newest
    /// files does not grow with the ledger.
    pub(crate) fn find_entries_in_data_files(&self, files: &[AddFile]) -> Result<Vec<Entry>> {
        let paths: HashSet<_> = files.iter().map(|file| &*file.path).collect();
        let stored_row_count: Option<u64> = files.iter().map(AddFile::stored_row_count).sum();
        let mut entries = Vec::new();
        for first_index in (0..self.segment_refs.len()).rev() {
            if stored_row_count
                == Some(
                    entries
                        .iter()
                        .map(|entry| count_rows_in(entry, &paths))
                        .sum(),
                )
            {
                break;
            }
            let merged = self.merge_segments_from(first_index, None)?;
            entries = collect_matching(merged, |entry| count_rows_in(entry, &paths) > 0)?;
        }
        Ok(entries)
    }

    /// Merges the segments from `first_index` on. With `sorted_urls`, it skips row groups that contain none of them.
    fn merge_segments_from(
        &self,
        first_index: usize,
        sorted_urls: Option<&[&str]>,
    ) -> Result<impl Iterator<Item = Result<Entry>> + Send + use<>> {
        let segments = self
            .open_segments_from(first_index)?
            .into_iter()
            .zip(&self.segment_refs[first_index..]);
        let streams = segments
            .map(|(segment, segment_ref)| segment.read_entries(segment_ref.version, sorted_urls));
        Ok(merge_entries(streams.collect()).filter(|entry| !is_tombstone(entry)))
    }
}

fn collect_matching(
    entries: impl Iterator<Item = Result<Entry>>,
    predicate: impl Fn(&Entry) -> bool,
) -> Result<Vec<Entry>> {
    entries
        .filter(|entry| entry.as_ref().map_or(true, &predicate))
        .collect()
}

/// Returns the number of rows that `entry` has in the data files at `paths`.
fn count_rows_in(entry: &Entry, paths: &HashSet<&str>) -> u64 {
    entry
        .row_ranges
        .iter()
        .flatten()
        .filter(|range| paths.contains(&*range.data_file))
        .map(|range| range.row_count)
        .sum()
}
