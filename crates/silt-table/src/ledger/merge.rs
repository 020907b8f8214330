//! The k-way merge of sorted entry streams.

use silt_types::Result;

use super::entry::{Entry, Status};

/// Entries in ascending URL order.
pub(super) type EntryStream<'a> = Box<dyn Iterator<Item = Result<Entry>> + Send + 'a>;

pub(super) fn is_tombstone(entry: &Result<Entry>) -> bool {
    entry
        .as_ref()
        .is_ok_and(|entry| entry.status == Status::Forgotten)
}

/// Merges `streams`, which are ordered oldest first. Of the entries for one URL, only the newest is returned.
pub(super) fn merge_entries(
    streams: Vec<EntryStream<'_>>,
) -> impl Iterator<Item = Result<Entry>> + Send {
    let mut streams: Vec<_> = streams.into_iter().map(Iterator::peekable).collect();
    std::iter::from_fn(move || {
        let heads = streams
            .iter_mut()
            .enumerate()
            .rev()
            .filter_map(|(index, stream)| Some((index, stream.peek()?)));
        // An error sorts first, so it is returned immediately.
        let (newest_index, _) =
            heads.min_by_key(|(_, head)| head.as_ref().ok().map(|entry| &entry.file.url))?;
        let entry = streams[newest_index].next()?;
        if let Ok(entry) = &entry {
            for older_stream in &mut streams[..newest_index] {
                older_stream.next_if(|head| {
                    head.as_ref()
                        .is_ok_and(|head| head.file.url == entry.file.url)
                });
            }
        }
        Some(entry)
    })
}
