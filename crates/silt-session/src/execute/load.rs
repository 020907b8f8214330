//! COPY INTO and Auto Loader: authorizes every path that a load accesses, and configures the load.

use std::sync::Arc;
use std::time::Duration;

use silt_catalog::{AccessMode, AuthorizedLocation, SecurableOptions, StatementCredential};
use silt_formats::Format;
use silt_load::options::CleanSource;
use silt_load::{
    Cluster, ContinuousLoad, LoadContext, LoadMode, LoadOptions, LoadSpec, Loader, StreamEvent,
    ValidationError, split_glob,
};
use silt_parser::ast::{CopyInto, TableName};
use silt_parser::{LoadQuery, quote_string};
use silt_storage::{Location, StorageOptions};
use silt_table::{DeltaTable, TableMetadata};
use silt_types::{Error, ErrorClass, Result};

use crate::resolve::{convert_credential, parse_name_or_path};
use crate::{ResultValue, Session, StatementResult, row};

/// The arguments of an Auto Loader run from `silt load` or Python.
#[derive(Clone, Default)]
pub struct LoadRequest {
    /// A path or URL, which may contain a glob.
    pub source: String,
    /// A table name, or a path.
    pub target: String,
    pub options: Vec<(String, String)>,
    /// A select list, or a query whose table is named `__files`.
    pub select: Option<String>,
    /// The partition columns, if the load creates the table. An existing table must have the same ones.
    pub partition_by: Vec<String>,
}

/// An authorized load, which is independent of its session.
pub struct PreparedLoad {
    pub load: Loader,
    /// The target table, which may not exist yet.
    pub table: DeltaTable,
    /// The storage options of the source.
    pub source_options: StorageOptions,
}

impl PreparedLoad {
    /// Loads the pending files.
    pub fn execute_load(&mut self) -> Result<StatementResult> {
        StatementResult::from_load_metrics(
            self.load.load_files(&mut self.table)?,
            self.load.spec.fails_on_skipped_files(),
        )
    }

    /// Returns for each source file whether it would be loaded, and the reason.
    pub fn explain_load(&self) -> Result<StatementResult> {
        let files = self.load.explain_files(&self.table)?;
        let rows = files.into_iter().map(|(path, is_pending, status)| {
            row![
                path,
                if is_pending { "load" } else { "skip" },
                status.name()
            ]
        });
        StatementResult::from_rows("path STRING, action STRING, reason STRING", rows)
    }

    /// Loads files as they arrive, until a stop is requested through the load's `progress`.
    pub fn run_stream(
        &mut self,
        interval: Option<Duration>,
        on_event: &mut dyn FnMut(StreamEvent),
    ) -> Result<()> {
        ContinuousLoad {
            loader: &self.load,
            access: &self.source_options,
            interval,
        }
        .run_until_stopped(&mut self.table, on_event)
    }

    fn validate_rows(&self, row_limit: Option<usize>) -> Result<StatementResult> {
        let validation = self.load.validate_files(&self.table, row_limit)?;
        let Some(first) = validation.errors.first() else {
            let preview = StatementResult::new(
                validation.columns,
                Box::new(validation.preview.into_iter().map(Ok)),
            );
            return Ok(StatementResult {
                warnings: validation.warnings,
                ..preview
            });
        };
        let message = format!(
            "VALIDATE found {} fault(s); the first: {}",
            validation.errors.len(),
            first.error.message()
        );
        let mut failure = Error::new(first.error.class(), message)
            .with_file(&first.path)
            .with_line(first.error.line());
        if let Some(hint) = first.error.hint() {
            failure = failure.with_hint(hint);
        }
        let rows = validation.errors.into_iter().map(to_validation_row);
        let result = StatementResult::from_rows(
            "path STRING, line BIGINT, column STRING, value STRING, error STRING",
            rows,
        )?;
        Ok(StatementResult {
            warnings: validation.warnings,
            failure: Some(failure),
            ..result
        })
    }
}

fn to_validation_row(ValidationError { path, value, error }: ValidationError) -> Vec<ResultValue> {
    row![
        path,
        error.line(),
        error.column(),
        value,
        format!("[{}] {}", error.class().name(), error.message())
    ]
}

pub(super) fn parse_stream_options(pairs: &[(String, String)]) -> Result<LoadOptions> {
    let mut options = LoadOptions::default();
    for (name, value) in pairs {
        options.set_stream_option(name, value)?;
    }
    Ok(options)
}

impl Session {
    /// Authorizes `source` and the paths in `options`. Returns the load and the source's storage options.
    pub(super) fn create_load(
        &self,
        mode: LoadMode,
        source: &str,
        credential: &StatementCredential,
        options: LoadOptions,
    ) -> Result<(Loader, StorageOptions)> {
        // A SAS token in the URL must be rejected before its `?` is interpreted as a wildcard.
        if source.contains("://") {
            Location::canonicalize(source)?;
        }
        let (directory, glob) = split_glob(source);
        let cleans_source = options.clean_source != CleanSource::Off && mode != LoadMode::ReadFiles;
        let authorized = self.authorize_path(
            directory,
            if cleans_source {
                AccessMode::Write
            } else {
                AccessMode::Read
            },
            credential,
        )?;
        let uses_remote_events =
            options.use_notifications == Some(true) && authorized.location.is_remote();
        if !options.notification_options.is_empty() || uses_remote_events {
            // The server would send requests to a queue address that the user chooses.
            self.principal.require_admin("use notification queues")?;
        }
        let mut spec = LoadSpec::new(mode, authorized.location.clone(), options);
        if let Some(path) = spec.options.get_reader_option("badRecordsPath") {
            spec.bad_records = Some(self.authorize_output_path(path, directory, credential)?);
        }
        if let Some(path) = &spec.options.clean_destination {
            let destination = self.authorize_output_path(path, directory, credential)?;
            spec.source = authorized.with_move_destination(&destination);
            spec.clean_destination = Some(destination);
        }
        spec.source_glob = glob.map(str::to_owned);
        spec.zone = self.state.time_zone;
        spec.user = Some(self.principal.name().to_owned());
        let context = LoadContext::new(Arc::new(self.create_compiler()), self.progress.clone());
        Ok((Loader { spec, context }, authorized.storage_options))
    }

    /// Authorizes writing to `path`. The source's credential applies only within the source's bucket.
    fn authorize_output_path(
        &self,
        path: &str,
        source: &str,
        source_credential: &StatementCredential,
    ) -> Result<Location> {
        let is_same_bucket = self.get_bucket(path) == self.get_bucket(source);
        let credential = if is_same_bucket {
            source_credential
        } else {
            &StatementCredential::default()
        };
        Ok(self
            .authorize_path(path, AccessMode::Write, credential)?
            .location)
    }

    /// Returns the scheme and bucket of `path`, or `None` if it is invalid.
    fn get_bucket(&self, path: &str) -> Option<String> {
        let url = self.catalog.canonicalize_path(path).ok()?;
        Some(url.bucket_root().to_owned())
    }

    /// Binds `load` to its target table and to the session's executor.
    pub(super) fn bind_target_table(
        &self,
        mut load: Loader,
        source_access: StorageOptions,
        target: AuthorizedLocation,
    ) -> Result<PreparedLoad> {
        let [catalog, schema] = self.state.namespace.clone();
        load.context.cluster = self.executor.clone().map(|executor| Cluster {
            scheduler: executor,
            source_access: source_access.clone(),
            table_access: target.storage_options,
            session_names: [self.principal.name().to_owned(), catalog, schema],
        });
        Ok(PreparedLoad {
            load,
            table: DeltaTable::open(&target.location)?,
            source_options: source_access,
        })
    }

    pub(super) fn execute_copy_into(&self, copy: CopyInto) -> Result<StatementResult> {
        let mut options = LoadOptions::default();
        options.format = Some(Format::from_name(&copy.format)?);
        for (name, value) in &copy.format_options {
            options.set_format_option(name, value)?;
        }
        for (name, value) in &copy.copy_options {
            options.set_copy_option(name, value)?;
        }
        let source_credential = convert_credential(&copy.source.credential);
        let (mut load, access) = self.create_load(
            LoadMode::CopyInto,
            &copy.source.path,
            &source_credential,
            options,
        )?;
        load.spec.files = copy.files;
        load.spec.pattern = copy.pattern;
        load.spec.select = copy.query;
        load.spec.by_position = copy.by_position;
        let target = self.authorize_table(
            &copy.target,
            AccessMode::Write,
            &convert_credential(&copy.target_credential),
        )?;
        let mut prepared = self.bind_target_table(load, access, target)?;
        if prepared.table.version().is_none() {
            return Err(
                Error::new(ErrorClass::MissingTable, "there is no Delta table here")
                    .with_file(&prepared.table.root().to_string())
                    .with_hint("create it with CREATE TABLE, or use `silt load`, which creates it"),
            );
        }
        match copy.validation {
            _ if copy.is_explain => prepared.explain_load(),
            Some(validation) => prepared.validate_rows(validation.row_limit),
            None => prepared.execute_load(),
        }
    }

    /// Authorizes and audits a load. Unless `is_dry_run`, a named target that does not exist is registered now.
    pub fn prepare_load(
        &mut self,
        request: &LoadRequest,
        is_dry_run: bool,
    ) -> Result<PreparedLoad> {
        self.execute_with_audit(&format_audit_statement(request), |session| {
            let options = parse_stream_options(&request.options)?;
            let (mut load, access) = session.create_load(
                LoadMode::AutoLoader,
                &request.source,
                &StatementCredential::default(),
                options,
            )?;
            load.spec.select = request
                .select
                .as_deref()
                .map(LoadQuery::parse_select_option)
                .transpose()?;
            load.spec.new_table = Some(TableMetadata {
                partition_columns: request.partition_by.clone(),
                ..TableMetadata::default()
            });
            let target =
                session.authorize_load_target(&parse_name_or_path(&request.target)?, is_dry_run)?;
            let prepared = session.bind_target_table(load, access, target)?;
            validate_partition_columns(&prepared.table, &request.partition_by)?;
            Ok(prepared)
        })
    }

    fn authorize_load_target(
        &self,
        name: &TableName,
        is_dry_run: bool,
    ) -> Result<AuthorizedLocation> {
        let kind = silt_catalog::SecurableType::Table;
        if let TableName::Named(parts) = name
            && let name = self.qualify_name(kind, parts)?
            && self
                .catalog
                .find_with_use_check(&self.principal, kind, &name)?
                .is_none()
        {
            let securable = self.catalog.prepare_securable(
                &self.principal,
                kind,
                &name,
                &SecurableOptions::default(),
            )?;
            if is_dry_run {
                return self.catalog.resolve_storage(
                    &self.principal,
                    &securable,
                    None,
                    AccessMode::Write,
                );
            }
            self.catalog.register_securable(&securable, None)?;
        }
        self.authorize_table(name, AccessMode::Write, &StatementCredential::default())
    }
}

/// Describes `request` for the audit log, in a syntax whose secrets the log can redact.
fn format_audit_statement(request: &LoadRequest) -> String {
    let options: Vec<_> = request
        .options
        .iter()
        .map(|(name, value)| format!("{} = {}", quote_string(name), quote_string(value)))
        .collect();
    format!(
        "LOAD {} INTO {} OPTIONS ({})",
        quote_string(&request.source),
        quote_string(&request.target),
        options.join(", ")
    )
}

fn validate_partition_columns(table: &DeltaTable, requested: &[String]) -> Result<()> {
    if table.version().is_none() || requested.is_empty() {
        return Ok(());
    }
    let actual = &table.get_metadata()?.partition_columns;
    if actual
        .iter()
        .map(|name| name.to_lowercase())
        .eq(requested.iter().map(|name| name.to_lowercase()))
    {
        return Ok(());
    }
    let message = format!(
        "the table exists, and is partitioned by ({}), not by ({})",
        actual.join(", "),
        requested.join(", ")
    );
    Err(Error::new(ErrorClass::InvalidOption, message))
}
