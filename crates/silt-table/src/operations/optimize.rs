//! OPTIMIZE, and the automatic compaction of a stream's files.

use std::collections::BTreeMap;

use silt_types::Result;

use super::rewrite::compact_files;
use crate::add_file::AddFile;
use crate::delta::{Operation, Snapshot, Transaction};
use crate::write::TARGET_FILE_BYTES;

/// Selects the data files that [`optimize_files`] rewrites.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compaction {
    /// The small files of each partition that has several.
    SmallFiles,
    /// Groups of at least `min_file_count` small files of similar size, so that a stream rewrites each row only a
    /// few times.
    SizeTiered { min_file_count: usize },
    /// Every file, which applies the table's current codec and encodings.
    Full,
}

/// Compacts those of `files` that `compaction` selects.
pub fn optimize_files(
    snapshot: &Snapshot,
    files: Vec<AddFile>,
    compaction: Compaction,
) -> Result<Option<Transaction>> {
    let groups = plan_groups(files, compaction);
    if groups.is_empty() {
        return Ok(None);
    }
    compact_files(snapshot, groups)?
        .into_transaction(snapshot, Operation::Optimize)
        .map(Some)
}

/// Returns the groups of files to rewrite together. Each is within one partition, and in modification order.
fn plan_groups(files: Vec<AddFile>, compaction: Compaction) -> Vec<Vec<AddFile>> {
    let min_file_count = match compaction {
        Compaction::SmallFiles => 2,
        Compaction::SizeTiered { min_file_count } => min_file_count,
        Compaction::Full => 1,
    };
    let (small_files, large_files): (Vec<_>, Vec<_>) = files
        .into_iter()
        .partition(|file| file.size < TARGET_FILE_BYTES / 2);
    let mut groups_by_key: BTreeMap<_, Vec<Vec<AddFile>>> = BTreeMap::new();
    for file in small_files {
        let size_tier = match compaction {
            Compaction::SizeTiered { .. } => (file.size >> 16).checked_ilog(16),
            Compaction::SmallFiles | Compaction::Full => None,
        };
        let groups = groups_by_key
            .entry((file.partition_values.clone(), size_tier))
            .or_default();
        match groups.last_mut() {
            Some(group) if group.iter().map(|file| file.size).sum::<u64>() < TARGET_FILE_BYTES => {
                group.push(file)
            }
            _ => groups.push(vec![file]),
        }
    }
    let mut groups: Vec<_> = groups_by_key.into_values().flatten().collect();
    groups.retain(|group| group.len() >= min_file_count);
    if compaction == Compaction::Full {
        groups.extend(large_files.into_iter().map(|file| vec![file]));
    }
    for group in &mut groups {
        group.sort_by_key(|file| file.modification_time);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plans `files`, each given as its partition value and size, and returns their indices.
    fn plan_indices(files: &[(&str, u64)], compaction: Compaction) -> Vec<Vec<i64>> {
        let files = files
            .iter()
            .enumerate()
            .rev()
            .map(|(index, &(partition, size))| AddFile {
                partition_values: [("p".into(), Some(partition.into()))].into(),
                size,
                modification_time: index as i64,
                ..AddFile::default()
            });
        let groups = plan_groups(files.collect(), compaction);
        groups
            .iter()
            .map(|group| group.iter().map(|file| file.modification_time).collect())
            .collect()
    }

    #[test]
    fn small_files_are_grouped_by_partition_in_modification_order() {
        let files = [("a", 1), ("b", 1), ("a", TARGET_FILE_BYTES / 2), ("a", 1)];
        assert_eq!(plan_indices(&files, Compaction::SmallFiles), [[0, 3]]);
        assert_eq!(
            plan_indices(&files, Compaction::Full),
            [vec![0, 3], vec![1], vec![2]]
        );
    }

    #[test]
    fn group_ends_at_the_target_file_size() {
        assert_eq!(
            plan_indices(&[("a", TARGET_FILE_BYTES / 4); 6], Compaction::SmallFiles),
            [vec![2, 3, 4, 5], vec![0, 1]]
        );
    }

    #[test]
    fn size_tiered_compaction_skips_tiers_with_too_few_files() {
        let files = [
            ("a", 100),
            ("a", 10 << 20),
            ("a", 200),
            ("a", 10 << 20),
            ("a", 300),
        ];
        assert_eq!(
            plan_indices(&files, Compaction::SizeTiered { min_file_count: 3 }),
            [[0, 2, 4]]
        );
    }
}
