//! The sequence of commits in the log.

use serde_json::Value;
use silt_types::{FileMeta, Result, parallel};

use super::listing::LogListing;
use super::log_files::{is_checkpoint, is_commit};
use super::summary::CommitSummary;

const MAX_CONCURRENT_READS: usize = 16;

/// One entry of a table's history.
#[derive(Clone, Debug)]
pub struct CommitInfo {
    /// The version that the commit created.
    pub version: u64,
    /// The time that time travel uses, in milliseconds since the Unix epoch: the in-commit timestamp, or else the
    /// modification time of the commit file.
    pub timestamp: i64,
    /// The writer's clock at the commit, in milliseconds. Unlike the modification time, it survives a table copy.
    pub writer_timestamp: i64,
    /// The `commitInfo` action, whose fields differ between engines.
    pub fields: Value,
}

/// Reads the listed commits from `first_version` to `last_version` inclusive, and returns them newest first.
pub(super) fn read_commits(
    listing: &LogListing,
    first_version: u64,
    last_version: Option<u64>,
) -> Result<Vec<(CommitInfo, CommitSummary)>> {
    let files = listing
        .iter_versions()
        .filter(|(version, file)| {
            is_commit(file) && *version >= first_version && Some(*version) <= last_version
        })
        .collect();
    let thread_count = listing
        .root()
        .store()
        .concurrency()
        .min(MAX_CONCURRENT_READS);
    let summaries = parallel::map(thread_count, files, |(version, file): (u64, &FileMeta)| {
        Ok(listing
            .read_commit(version)?
            .map(|summary| (version, file.modified / 1000, summary)))
    })?;
    let mut commits = Vec::new();
    let mut min_timestamp = i64::MIN;
    for (version, modified_millis, summary) in summaries.into_iter().flatten() {
        let fields = summary.commit_info.clone();
        // As in Spark, a modification time is raised if it is not later than the previous commit's.
        let timestamp = fields["inCommitTimestamp"]
            .as_i64()
            .unwrap_or(modified_millis.max(min_timestamp));
        min_timestamp = timestamp.saturating_add(1);
        let writer_timestamp = fields["timestamp"].as_i64().unwrap_or(timestamp);
        commits.push((
            CommitInfo {
                version,
                timestamp,
                writer_timestamp,
                fields,
            },
            summary,
        ));
    }
    commits.reverse();
    Ok(commits)
}

/// Returns the earliest version that can be replayed from `log`, a listing of the whole log in version order.
pub(super) fn find_earliest_version(log: &[(u64, &FileMeta)]) -> u64 {
    // A put that succeeds after log cleanup leaves a stray file before a gap. No version is replayed from it.
    let version_before_gap = log
        .windows(2)
        .rfind(|pair| pair[1].0 > pair[0].0 + 1)
        .map(|pair| pair[0].0);
    log.iter()
        .find(|(version, file)| {
            Some(*version) > version_before_gap && (*version == 0 || is_checkpoint(file))
        })
        .map_or(0, |(version, _)| *version)
}

/// Returns `true` if a RESTORE in `commits`, which are newest first, has reverted `version` or has an unknown target.
pub(super) fn is_reverted_by_restore(
    commits: &[(CommitInfo, CommitSummary)],
    version: u64,
) -> bool {
    let mut effective_version = u64::MAX;
    for (commit, summary) in commits {
        if !summary.is_restore() || commit.version <= version || commit.version > effective_version
        {
            continue;
        }
        match find_restore_target(commit, commits) {
            Some(target_version) if target_version >= version => effective_version = target_version,
            _ => return true,
        }
    }
    false
}

fn find_restore_target(
    restore: &CommitInfo,
    commits: &[(CommitInfo, CommitSummary)],
) -> Option<u64> {
    if let Some(version) = get_integer_parameter(restore, "version") {
        return Some(version as u64);
    }
    let timestamp = get_integer_parameter(restore, "datetime")?;
    commits
        .iter()
        .find(|(commit, _)| commit.timestamp <= timestamp)
        .map(|(commit, _)| commit.version)
}

fn get_integer_parameter(commit: &CommitInfo, key: &str) -> Option<i64> {
    let value = &commit.fields["operationParameters"][key];
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn find_earliest_in(files: &[(u64, &str)]) -> u64 {
        let files: Vec<_> = files
            .iter()
            .map(|(version, suffix)| {
                (
                    *version,
                    FileMeta::new_immutable(&format!("memory://log/{version:020}.{suffix}"), 1),
                )
            })
            .collect();
        find_earliest_version(
            &files
                .iter()
                .map(|(version, file)| (*version, file))
                .collect::<Vec<_>>(),
        )
    }

    #[test]
    fn earliest_version_is_zero_or_the_first_checkpoint() {
        assert_eq!(
            find_earliest_in(&[(0, "json"), (1, "checkpoint.parquet"), (1, "json")]),
            0
        );
        assert_eq!(
            find_earliest_in(&[
                (3, "json"),
                (4, "checkpoint.parquet"),
                (4, "json"),
                (5, "json")
            ]),
            4
        );
    }

    #[test]
    fn stray_file_before_a_gap_is_not_a_version() {
        assert_eq!(
            find_earliest_in(&[
                (2, "checkpoint.parquet"),
                (6, "checkpoint.parquet"),
                (6, "json")
            ]),
            6
        );
        assert_eq!(
            find_earliest_in(&[(0, "json"), (6, "checkpoint.parquet"), (6, "json")]),
            6
        );
    }

    /// Creates the commits 0 to 9, at 1000 times their version. `restores` has the parameters of each RESTORE.
    fn create_history(restores: &[(u64, Value)]) -> Vec<(CommitInfo, CommitSummary)> {
        let mut commits = Vec::new();
        for version in (0..10).rev() {
            let fields = match restores
                .iter()
                .find(|(restore_version, _)| *restore_version == version)
            {
                Some((_, parameters)) => {
                    json!({"operation": "RESTORE", "operationParameters": parameters})
                }
                None => Value::Null,
            };
            let timestamp = version as i64 * 1000;
            let summary = CommitSummary {
                commit_info: fields.clone(),
                ..CommitSummary::default()
            };
            commits.push((
                CommitInfo {
                    version,
                    timestamp,
                    writer_timestamp: timestamp,
                    fields,
                },
                summary,
            ));
        }
        commits
    }

    #[test]
    fn restore_reverts_the_versions_after_its_target() {
        for parameters in [
            json!({"version": 3}),
            json!({"version": "3"}),
            json!({"datetime": "3500"}),
        ] {
            let history = create_history(&[(6, parameters)]);
            let reverted: Vec<_> = (0..10)
                .filter(|&version| is_reverted_by_restore(&history, version))
                .collect();
            assert_eq!(reverted, [4, 5]);
        }
    }

    #[test]
    fn restore_that_was_itself_reverted_has_no_effect() {
        let history = create_history(&[(6, json!({"version": 1})), (8, json!({"version": 5}))]);
        assert!(!is_reverted_by_restore(&history, 4));
    }

    #[test]
    fn restore_with_unknown_target_counts_as_reverting() {
        assert!(is_reverted_by_restore(
            &create_history(&[(6, json!({"timestamp": "yesterday"}))]),
            4
        ));
    }
}
