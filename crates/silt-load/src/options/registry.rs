//! Declares each option once, for parsing, suggestions and the manual.

use regex::Regex;
use silt_formats::options::OptionHandling::{Ignored, Set, Unsupported};
use silt_formats::options::{
    OptionSpec, READER_OPTIONS, create_unknown_option_error, format_markdown_table, parse_boolean,
};
use silt_formats::{Format, ReadOptions, specs, store};
use silt_storage::NOTIFICATION_OPTIONS;
use silt_types::glob::compile_glob;
use silt_types::{Result, ddl};

use super::parse::{
    parse_allow_overwrites, parse_byte_size, parse_clean_source, parse_duration,
    parse_evolution_mode, parse_name_list, parse_on_modified, parse_positive_count,
    validate_timestamp,
};
use super::values::LoadOptions;

const ALL: &[Format] = &[];
const STREAM_OPTION_PREFIX: &str = "cloudFiles.";

static FILE_OPTIONS: &[OptionSpec<LoadOptions>] = specs! {
    ["ignoreCorruptFiles"] ALL, "`false`",
        "Skips all rows of a corrupt file, records the file as failed and succeeds. The next run retries it."
        => store!(ignore_corrupt_files = parse_boolean);
    ["ignoreMissingFiles"] ALL, "`true`", "Skips a file that is deleted after it is listed."
        => store!(ignore_missing_files ?= parse_boolean);
    ["modifiedAfter"] ALL, "", "Only files modified after this time, such as `2027-03-01T08:00:00`."
        => store!(modified_after ?= validate_timestamp);
    ["modifiedBefore"] ALL, "", "Only files modified before this time."
        => store!(modified_before ?= validate_timestamp);
    ["pathGlobFilter", "fileNamePattern"] ALL, "", "Only files whose name matches this glob."
        => store!(path_glob_filter ?= |value| compile_glob(value).map_err(|error| error.message().to_owned()));
    ["recursiveFileLookup"] ALL, "`false` in COPY INTO, else `true`",
        "Lists every subdirectory. In COPY INTO, `true` also disables the columns from `key=value` directories."
        => store!(recursive_file_lookup ?= parse_boolean);
    ["ignoredPathSegmentRegex"] ALL, "`^[._]`", "Matches the names of hidden files and directories."
        => store!(ignored_path_segment_regex ?= |value| Regex::new(value).map_err(|error| error.to_string()));
    ["partitionColumns"] ALL, "all",
        "The `key=value` directories that become columns, separated by commas; empty for none."
        => store!(partition_columns ?= parse_name_list);
};

static COPY_OPTIONS: &[OptionSpec<LoadOptions>] = specs! {
    ["force"] ALL, "`false`", "Loads files that are already loaded, which duplicates their rows."
        => store!(force = parse_boolean);
    ["mergeSchema"] ALL, "`false`", "Adds the files' new columns to the table." => store!(merge_schema = parse_boolean);
    ["onModified"] ALL, "`skip`",
        "For a loaded file that has changed: `skip` it with a warning, `fail`, `append` it again, or `replace` its rows."
        => store!(on_modified = parse_on_modified);
    ["overwrite"] ALL, "`false`", "Replaces all rows and the load history in one commit."
        => store!(overwrite = parse_boolean);
    ["markLoaded"] ALL, "`false`", "Records the files as loaded without reading them." => store!(mark_loaded = parse_boolean);
};

static STREAM_OPTIONS: &[OptionSpec<LoadOptions>] = specs! {
    ["format"] ALL, "from the extensions", "`csv`, `json`, `parquet`, `avro`, `orc`, `xml`, `text` or `binaryFile`."
        => store!(format ?= parse_format);
    ["schema"] ALL, "", "The files' columns, as in `id INT, ts TIMESTAMP`, for a table that has none yet."
        => store!(schema = |value| ddl::parse_columns(value).map_err(|error| error.message().to_owned()));
    ["schemaHints"] ALL, "", "Types for new columns, such as `ts TIMESTAMP, addr.zip STRING, lines.element.qty INT`."
        => store!(schema_hints = |value| ddl::parse_hints(value).map_err(|error| error.message().to_owned()));
    ["schemaEvolutionMode"] ALL, "`addNewColumns`; `rescue` with `schema`",
        "For a new column: `addNewColumns`, `rescue` its values, `failOnNewColumns`, or with `none` drop it."
        => store!(schema_evolution_mode ?= parse_evolution_mode);
    ["includeExistingFiles"] ALL, "`true`",
        "`false` marks the existing files as loaded, if the table has no load history yet."
        => store!(include_existing_files ?= parse_boolean);
    ["allowOverwrites"] ALL, "`false`", "Appends a loaded file again when it changes, as `onModified` = `append` does."
        => store!(on_modified = parse_allow_overwrites);
    ["maxFilesPerTrigger"] ALL, "`200000`", "The maximum number of files in one commit."
        => store!(max_files_per_trigger ?= parse_positive_count);
    ["maxBytesPerTrigger"] ALL, "`32g`", "A commit ends with the file that reaches this total size."
        => store!(max_bytes_per_trigger ?= parse_byte_size);
    ["backfillInterval"] ALL, "`1 day`; on disk `1 minute`",
        "How often a continuous load that uses notifications also lists the source."
        => store!(backfill_interval ?= parse_duration);
    ["cleanSource"] ALL, "`OFF`", "`DELETE` or `MOVE` source files that are loaded and unchanged."
        => store!(clean_source = parse_clean_source);
    ["cleanSource.retentionDuration"] ALL, "`30 days`", "How long after its load a file is deleted or moved."
        => store!(clean_retention ?= parse_duration);
    ["cleanSource.moveDestination"] ALL, "", "A directory outside the source, in the same store."
        => store!(clean_destination ?= |value| Ok(value.to_owned()));
    ["useNotifications"] ALL, "`true` on disk, else `false`",
        "Makes a continuous load discover files through inotify or a queue."
        => store!(use_notifications ?= parse_boolean);
    ["useManagedFileEvents"] ALL, "`false`", "Only `false`." => Set(|_, value| reject_managed_file_events(value));
    ["schemaLocation", "checkpointLocation"] ALL, "", "The table stores its own schema and load history."
        => Set(|_, _| Ok(()));
    ["maxFileAge"] ALL, "", "The load history never expires." => Ignored;
    ["useIncrementalListing", "listOnStart", "validateOptions"] ALL, "",
        "Each run lists the whole source, and options are always validated." => Ignored;
    ["useStrictGlobber"] ALL, "`true`", "Only `true`." => Set(|_, value| require_strict_globber(value));
    ["databricks.serviceCredential"] ALL, "", "set the cloud provider's credentials in the options or the environment."
        => Unsupported;
};

fn parse_format(value: &str) -> Result<Format, String> {
    Format::from_name(value.trim()).map_err(|error| error.hint().unwrap_or_default().to_owned())
}

fn reject_managed_file_events(value: &str) -> Result<(), String> {
    if parse_boolean(value)? {
        return Err("managed file events are a Databricks service; set `useNotifications`".into());
    }
    Ok(())
}

fn require_strict_globber(value: &str) -> Result<(), String> {
    if !parse_boolean(value)? {
        return Err("`*` never matches across directories in silt; use `**`".into());
    }
    Ok(())
}

fn list_names<T>(specs: &'static [OptionSpec<T>]) -> impl Iterator<Item = &'static str> {
    specs.iter().flat_map(|spec| spec.names.iter().copied())
}

fn list_notification_names() -> impl Iterator<Item = &'static str> {
    NOTIFICATION_OPTIONS.iter().map(|(name, _)| *name)
}

fn strip_prefix_ignore_case<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (start, rest) = name.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix).then_some(rest)
}

/// Returns the canonical name of a notification option. A declared name that ends with `.` is a prefix.
fn find_notification_option(name: &str) -> Option<String> {
    for declared_name in list_notification_names() {
        if let Some(suffix) = strip_prefix_ignore_case(name, declared_name)
            && (suffix.is_empty() || declared_name.ends_with('.'))
        {
            return Some(format!("{declared_name}{suffix}"));
        }
    }
    None
}

impl LoadOptions {
    /// Sets one of COPY INTO's `FORMAT_OPTIONS`.
    pub fn set_format_option(&mut self, name: &str, value: &str) -> Result<()> {
        if let Some(spec) = OptionSpec::find(READER_OPTIONS, name) {
            // An invalid value is rejected even if the source has no files.
            spec.apply(&mut ReadOptions::new(Format::Csv), self.format, name, value)?;
            self.reader
                .0
                .push((spec.get_declared_name(name).to_owned(), value.to_owned()));
            return Ok(());
        }
        if let Some(spec) = OptionSpec::find(FILE_OPTIONS, name) {
            return self.apply_option(spec, name, value);
        }
        let error = create_unknown_option_error(
            name,
            list_names(READER_OPTIONS).chain(list_names(FILE_OPTIONS)),
        );
        if OptionSpec::find(COPY_OPTIONS, name).is_some() {
            Err(error.with_hint(format!("`{name}` belongs in COPY_OPTIONS")))
        } else if OptionSpec::find(STREAM_OPTIONS, name).is_some() {
            Err(error.with_hint(format!(
                "`{name}` is an option of `silt load` and read_files"
            )))
        } else {
            Err(error)
        }
    }

    /// Sets one of COPY INTO's `COPY_OPTIONS`.
    pub fn set_copy_option(&mut self, name: &str, value: &str) -> Result<()> {
        if OptionSpec::find(FILE_OPTIONS, name).is_some() {
            self.set_format_option(name, value)
        } else if let Some(spec) = OptionSpec::find(COPY_OPTIONS, name) {
            self.apply_option(spec, name, value)
        } else if OptionSpec::find(READER_OPTIONS, name).is_some() {
            Err(create_unknown_option_error(name, [])
                .with_hint(format!("`{name}` belongs in FORMAT_OPTIONS")))
        } else {
            Err(create_unknown_option_error(name, list_names(COPY_OPTIONS)))
        }
    }

    /// Sets any option of Auto Loader, with or without the prefix `cloudFiles.`.
    pub fn set_stream_option(&mut self, name: &str, value: &str) -> Result<()> {
        let name = strip_prefix_ignore_case(name, STREAM_OPTION_PREFIX).unwrap_or(name);
        if let Some(canonical_name) = find_notification_option(name) {
            self.notification_options
                .insert(canonical_name, value.to_owned());
            return Ok(());
        }
        if OptionSpec::find(READER_OPTIONS, name).is_some()
            || OptionSpec::find(FILE_OPTIONS, name).is_some()
        {
            return self.set_format_option(name, value);
        }
        if let Some(spec) =
            OptionSpec::find(COPY_OPTIONS, name).or_else(|| OptionSpec::find(STREAM_OPTIONS, name))
        {
            return self.apply_option(spec, name, value);
        }
        let load_names = [FILE_OPTIONS, COPY_OPTIONS, STREAM_OPTIONS]
            .into_iter()
            .flat_map(list_names);
        Err(create_unknown_option_error(
            name,
            load_names
                .chain(list_names(READER_OPTIONS))
                .chain(list_notification_names()),
        ))
    }

    fn apply_option(&mut self, spec: &OptionSpec<Self>, name: &str, value: &str) -> Result<()> {
        let warning = spec.apply(self, None, name, value)?;
        self.warnings.extend(warning);
        Ok(())
    }
}

/// Returns the content of `docs/options.md`.
pub fn render_options_page() -> String {
    let notification_rows: String = NOTIFICATION_OPTIONS
        .iter()
        .map(|(name, doc)| format!("| `{name}` | {doc} |\n"))
        .collect();
    format!(
        "# Options\n\nThis page is generated from the tables that the options are parsed by. Names ignore case. An unknown \
         name is an error.\n`silt load -o` and `read_files` take them all, with or without `cloudFiles.`.\n\n\
         ## Reading (`FORMAT_OPTIONS`)\n\n{}\n## Choosing files (`FORMAT_OPTIONS`)\n\n{}\n## Loading (`COPY_OPTIONS`)\n\n{}\n\
         ## Auto Loader\n\n{}\n## Notification queues\n\n| Option | Meaning |\n|---|---|\n{notification_rows}",
        format_markdown_table(READER_OPTIONS),
        format_markdown_table(FILE_OPTIONS),
        format_markdown_table(COPY_OPTIONS),
        format_markdown_table(STREAM_OPTIONS)
    )
}
