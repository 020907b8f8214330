//! Runs a load: takes the listed files through the ledger to one commit for each micro-batch.

use silt_formats::Format;
use silt_storage::Location;
use silt_table::DeltaTable;
use silt_table::ledger::FileLoadState;
use silt_types::{Error, ErrorClass, FileMeta, Result, parallel};

use crate::batch::{create_empty_overwrite_error, load_micro_batch, mark_existing_files};
use crate::clean_source::clean_loaded_files;
use crate::context::{LoadContext, ResolvedLoad};
use crate::discovery::{
    DiscoveryStatus, FileLister, FileSelection, get_load_decisions, infer_format, read_ledger,
};
use crate::foreach_batch::is_batch_table;
use crate::metrics::LoadMetrics;
use crate::options::{CleanSource, OnModified};
use crate::policy::{BatchLimits, WriteMode};
use crate::spec::LoadSpec;

/// A load that can be run, explained or validated.
#[derive(Clone)]
pub struct Loader {
    /// What is loaded.
    pub spec: LoadSpec,
    /// The services that the load uses.
    pub context: LoadContext,
}

impl Loader {
    /// Loads the source files that `table` has not loaded yet.
    pub fn load_files(&self, table: &mut DeltaTable) -> Result<LoadMetrics> {
        let (load, mut metrics) = self.resolve_options()?;
        let source = &self.spec.source;
        let (discovered, ()) = parallel::join(
            source.is_remote() || table.root().is_remote(),
            || FileLister::discover_files(&load, Some(table.root()), &mut metrics),
            || table.prefetch_metadata(),
        );
        let (lister, files) = discovered?;
        // An object store does not distinguish an empty directory from a mistyped path.
        if files.is_empty() && source.is_remote() {
            metrics.add_warning(format!("found no files to load under {source}"));
        }
        load_listed_files(&load, table, &lister.root, files, &mut None, &mut metrics)?;
        if metrics.loaded_file_count == 0
            && metrics.skipped_file_count > 0
            && is_emptied_after_load(table)?
        {
            metrics.add_warning(
                "the table is empty, but its load history has these files; ALTER TABLE … FORGET LOADS clears it",
            );
        }
        if table.version().is_none() {
            metrics.add_warning(format!(
                "table {} was not created: 0 files were loaded from {source}",
                table.root()
            ));
        }
        Ok(metrics)
    }

    /// Returns the relative path of each file below the source, whether it would be loaded, and why.
    pub fn explain_files(
        &self,
        table: &DeltaTable,
    ) -> Result<Vec<(String, bool, DiscoveryStatus)>> {
        let (load, _) = self.resolve_options()?;
        let lister = FileLister::resolve_source(&load, Some(table.root()))?;
        let root = &lister.root;
        let files = lister.list_unfiltered_files()?;
        let open_urls = root.store().list_files_open_for_write(root.url());
        let only_marks_files = should_mark_existing_files(&load, table)?;
        let mut rows = Vec::new();
        for (file, decision) in files
            .iter()
            .zip(get_load_decisions(&load.policy, table, &files)?)
        {
            let (should_load, reason) = match lister.get_skip_reason(file) {
                Some(reason) => (false, reason),
                None if decision.should_load && open_urls.contains(&file.url) => {
                    (false, DiscoveryStatus::BeingWritten)
                }
                None => (
                    decision.should_load && !only_marks_files,
                    get_ledger_reason(decision.load_state),
                ),
            };
            rows.push((
                file.get_relative_path(root.url()).to_owned(),
                should_load,
                reason,
            ));
        }
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(rows)
    }

    pub(crate) fn resolve_options(&self) -> Result<(ResolvedLoad<'_>, LoadMetrics)> {
        ResolvedLoad::resolve_options(&self.spec, &self.context)
    }
}

fn get_ledger_reason(load_state: FileLoadState) -> DiscoveryStatus {
    match load_state {
        FileLoadState::New | FileLoadState::Failed => DiscoveryStatus::New,
        FileLoadState::Loaded => DiscoveryStatus::Loaded,
        FileLoadState::Modified => DiscoveryStatus::Modified,
    }
}

fn is_emptied_after_load(table: &DeltaTable) -> Result<bool> {
    // The first test needs no request, and each of the others reads the log.
    Ok(table.get_ledger()?.version() != table.version()
        && table.list_files()?.is_empty()
        && !is_batch_table(table)?)
}

fn should_mark_existing_files(load: &ResolvedLoad, table: &DeltaTable) -> Result<bool> {
    let has_ledger = read_ledger(&load.policy, table)?.version().is_some();
    Ok(!has_ledger && load.spec.options.include_existing_files == Some(false))
}

/// Loads the pending files among `files`, which are sorted by URL.
///
/// `stream_format` is the format of the files that earlier calls loaded. This call sets it.
pub(crate) fn load_listed_files(
    load: &ResolvedLoad,
    table: &mut DeltaTable,
    source_root: &Location,
    mut files: Vec<FileMeta>,
    stream_format: &mut Option<Format>,
    metrics: &mut LoadMetrics,
) -> Result<()> {
    let options = &load.spec.options;
    let root_url = source_root.url();
    notify_batch_end(load, table, &LoadMetrics::default())?;
    if should_mark_existing_files(load, table)? && mark_existing_files(load, table, &files)? {
        let file_count = files.len();
        metrics.add_warning(format!(
            "marked {file_count} existing files as loaded, as `includeExistingFiles` is false"
        ));
        metrics.version = table.version();
        return Ok(());
    }
    if let (Some(format), None) = (*stream_format, options.format) {
        let has_other_format = |file: &mut FileMeta| {
            infer_format(options, std::slice::from_ref(file), Some(format)).is_err()
        };
        let other_files: Vec<_> = files.extract_if(.., has_other_format).collect();
        let message = format!(
            "skipped files whose extension is not that of {}",
            format.name()
        );
        metrics.add_file_warning(
            &message,
            other_files
                .iter()
                .map(|file| file.get_relative_path(root_url)),
        );
    }
    // Loaded files count too, so that a source never changes its format. An error matters only if a file is read.
    let inferred_format = infer_format(options, &files, *stream_format);
    let FileSelection {
        mut pending_files,
        mut loaded_files,
        modified_paths,
        skipped_file_count,
    } = FileSelection::from_listing(load, table, root_url, files)?;
    metrics.skipped_file_count += skipped_file_count;
    report_modified_files(load, &modified_paths, metrics)?;
    defer_open_files(source_root, &mut pending_files, metrics);
    if !pending_files.is_empty() {
        let mut format = None;
        if load.policy.write_mode != WriteMode::MarkLoaded {
            let inferred_format = inferred_format?;
            *stream_format = Some(inferred_format);
            format = Some(inferred_format);
            if options.format.is_none() {
                metrics
                    .warnings
                    .extend(load.spec.get_reader_warnings(inferred_format)?);
            }
        }
        load_batches(load, table, source_root, &pending_files, format, metrics)?;
    } else if load.policy.write_mode == WriteMode::Overwrite {
        return Err(create_empty_overwrite_error());
    }
    if options.clean_source != CleanSource::Off {
        loaded_files.extend(pending_files);
        clean_loaded_files(load.spec, table, source_root, loaded_files, metrics)?;
    }
    metrics.version = table.version();
    Ok(())
}

fn load_batches(
    load: &ResolvedLoad,
    table: &mut DeltaTable,
    source_root: &Location,
    mut files: &[FileMeta],
    format: Option<Format>,
    metrics: &mut LoadMetrics,
) -> Result<()> {
    while !files.is_empty() {
        if load.policy.stops_between_batches && load.cancellation().is_stopping() {
            break;
        }
        let (batch_files, remaining_files) =
            files.split_at(count_batch_files(files, load.policy.batch_limits));
        files = remaining_files;
        let batch_metrics = load_micro_batch(load, table, source_root, batch_files, format)?;
        notify_batch_end(load, table, &batch_metrics)?;
        metrics.merge_metrics(batch_metrics);
    }
    // After a commit, a cancellation must not report that nothing was loaded.
    if metrics.version.is_none() {
        load.cancellation().check_cancelled()?;
    }
    Ok(())
}

/// Returns how many of the first `files` form the next micro-batch.
fn count_batch_files(files: &[FileMeta], limits: Option<BatchLimits>) -> usize {
    let Some(limits) = limits else {
        return files.len();
    };
    let mut total_bytes = 0;
    for (file, file_count) in files.iter().zip(1..) {
        total_bytes += file.size;
        if file_count >= limits.max_file_count || total_bytes >= limits.max_bytes {
            return file_count;
        }
    }
    files.len()
}

fn notify_batch_end(
    load: &ResolvedLoad,
    table: &mut DeltaTable,
    metrics: &LoadMetrics,
) -> Result<()> {
    match &load.context.after_batch {
        Some(callback) => callback(table, metrics),
        None => Ok(()),
    }
}

fn report_modified_files(
    load: &ResolvedLoad,
    paths: &[String],
    metrics: &mut LoadMetrics,
) -> Result<()> {
    metrics.modified_file_count += paths.len() as u64;
    if let (Some(first_path), OnModified::Fail) = (paths.first(), load.spec.options.on_modified) {
        return Err(Error::new(
            ErrorClass::FileModified,
            format!("{} file(s) changed after they were loaded", paths.len()),
        )
        .with_file(first_path)
        .with_hint(
            "set `onModified` to `replace` to replace their rows, or to `append` or `skip`",
        ));
    }
    if !load.policy.should_load_file(FileLoadState::Modified) {
        metrics.add_file_warning(
            "skipped files that changed after they were loaded ('onModified' = 'replace' reloads them)",
            paths.iter().map(String::as_str),
        );
    }
    Ok(())
}

/// Removes the files that are open for writing from `files`.
fn defer_open_files(source_root: &Location, files: &mut Vec<FileMeta>, metrics: &mut LoadMetrics) {
    if files.is_empty() {
        return;
    }
    let open_urls = source_root
        .store()
        .list_files_open_for_write(source_root.url());
    let open_files: Vec<_> = files
        .extract_if(.., |file| open_urls.contains(&file.url))
        .collect();
    metrics.add_file_warning(
        "deferred files to a later run, as they are still being written",
        open_files
            .iter()
            .map(|file| file.get_relative_path(source_root.url())),
    );
    metrics
        .deferred_urls
        .extend(open_files.into_iter().map(|file| file.url));
}
