//! Adds entries to a ledger, and compacts its segments so that only a few stay live.

use silt_storage::Location;
use silt_types::Result;

use super::Ledger;
use super::encoding::SegmentRef;
use super::entry::Entry;
use super::merge::{EntryStream, is_tombstone, merge_entries};
use super::segment::{self, Segment};

/// The maximum number of entries in the head, which each commit attempt writes again.
const MAX_HEAD_ENTRIES: u64 = 512;
/// A segment is merged with the newer ones unless it has more than this many times their entries.
const TIER_RATIO: u64 = 3;

/// The next state of a ledger, except for its head segment, which depends on the commit's version.
pub struct LedgerUpdate {
    retained_segments: Vec<SegmentRef>,
    /// The new entries, if they are too many for the head.
    new_segment: Option<SegmentRef>,
    head_entries: Vec<Entry>,
}

impl Ledger {
    /// Prepares to record `entries`, which must be sorted by URL, replacing any existing entries for their files.
    pub fn prepare_sorted_update(
        &self,
        estimated_count: usize,
        entries: impl Iterator<Item = Result<Entry>> + Send,
    ) -> Result<LedgerUpdate> {
        let mut retained_segments = self.segment_refs.clone();
        let mut entry_count = estimated_count as u64;
        let mut streams: Vec<EntryStream> = vec![Box::new(entries)];
        while let Some(segment_ref) =
            retained_segments.pop_if(|segment_ref| should_merge(segment_ref, entry_count))
        {
            let segment = self.open_segment(retained_segments.len())?;
            streams.insert(0, segment.read_entries(segment_ref.version, None));
            entry_count += segment_ref.entry_count;
        }
        // A tombstone is needed as long as an older segment may contain its file.
        let keeps_tombstones = !retained_segments.is_empty();
        let merged =
            merge_entries(streams).filter(|entry| keeps_tombstones || !is_tombstone(entry));
        if entry_count <= MAX_HEAD_ENTRIES {
            return Ok(LedgerUpdate {
                retained_segments,
                new_segment: None,
                head_entries: merged.collect::<Result<_>>()?,
            });
        }
        let new_segment = Some(segment::write_segment(&self.root, merged)?);
        Ok(LedgerUpdate {
            retained_segments,
            new_segment,
            head_entries: Vec::new(),
        })
    }

    /// Prepares to record `entries`, in any order, replacing any existing entries for their files.
    pub fn prepare_update(&self, mut entries: Vec<Entry>) -> Result<LedgerUpdate> {
        entries.sort_by(|left, right| left.file.url.cmp(&right.file.url));
        self.prepare_sorted_update(entries.len(), entries.into_iter().map(Ok))
    }
}

fn should_merge(segment_ref: &SegmentRef, newer_entry_count: u64) -> bool {
    segment_ref.entry_count <= newer_entry_count * TIER_RATIO
        || segment_ref.entry_count + newer_entry_count <= MAX_HEAD_ENTRIES
}

impl LedgerUpdate {
    /// Writes the head segment for a commit at `version`, and returns the ledger that the commit would create.
    pub(crate) fn write_head(&self, root: &Location, version: u64) -> Result<Ledger> {
        let number = segment::generate_segment_number();
        let mut segment_refs = self.retained_segments.clone();
        segment_refs.extend(self.new_segment.map(|segment_ref| SegmentRef {
            version,
            ..segment_ref
        }));
        segment_refs.push(SegmentRef {
            number,
            version,
            entry_count: self.head_entries.len() as u64,
            size: None,
        });
        let head = Segment::write_head(root, number, &self.head_entries, &segment_refs)?;
        Ledger::new(root, segment_refs, head).prefetch_segments()
    }
}
