//! Queries, and the resolution of the tables and table functions that they read.

use std::cell::RefCell;
use std::sync::Arc;

use silt_catalog::{AccessMode, AuditEntry, StatementCredential};
use silt_formats::Format;
use silt_load::{FileScan, LoadMode};
use silt_parser::ast::{Query, TableName};
use silt_spark::{AsOf, QueryResult, Relation, Source};
use silt_table::ledger::{Entry, Status};
use silt_types::parallel::lock;
use silt_types::{Column, Error, ErrorClass, Result};

use super::load::parse_stream_options;
use crate::sources::{CellSource, FileSource, TableSource};
use crate::{ResultValue, Session, row};

const LOAD_HISTORY_SCHEMA: &str = "path STRING, file_name STRING, size BIGINT, modified_at TIMESTAMP, status STRING, \
    num_rows BIGINT, loaded_at TIMESTAMP, version BIGINT, error STRING";
const CLOUD_FILES_STATE_SCHEMA: &str = "path STRING, size BIGINT, create_time TIMESTAMP, discovery_time TIMESTAMP, \
    commit_time TIMESTAMP, archive_time TIMESTAMP, source_id STRING, processed_time TIMESTAMP, \
    ingestion_state STRING, archive_mode STRING, move_location STRING";
const AUDIT_LOG_SCHEMA: &str = "event_time TIMESTAMP, principal STRING, statement STRING, status STRING, error STRING, duration_ms BIGINT";
const TABLE_FUNCTIONS_HINT: &str = "the table functions are read_files('path', option => 'value'), \
    load_history('table'), cloud_files_state(TABLE(t)) and audit_log()";

/// Resolves each relation once, so that all references to a table in a query read the same version.
pub struct RelationResolver<'a> {
    session: &'a Session,
    resolved: RefCell<Vec<(Relation, Arc<dyn Source>)>>,
}

impl<'a> RelationResolver<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            resolved: RefCell::default(),
        }
    }

    pub fn resolve_relation(&self, relation: &Relation) -> Result<Arc<dyn Source>> {
        if let Some((_, source)) = self
            .resolved
            .borrow()
            .iter()
            .find(|(resolved, _)| resolved == relation)
        {
            return Ok(source.clone());
        }
        let source = match relation {
            Relation::Table { name, as_of } => self.session.resolve_table(name, *as_of)?,
            Relation::Function {
                is_stream: true, ..
            }
            | Relation::LoadSource => {
                return Err(Error::unsupported("STREAM outside CREATE STREAMING TABLE"));
            }
            Relation::Function {
                name,
                positional,
                named,
                ..
            } => self
                .session
                .resolve_table_function(name, positional, named)?,
        };
        self.resolved
            .borrow_mut()
            .push((relation.clone(), source.clone()));
        Ok(source)
    }
}

impl Session {
    pub(super) fn execute_query(&self, query: &Query) -> Result<QueryResult> {
        let resolver = RelationResolver::new(self);
        silt_spark::execute_query(query, &self.get_query_settings(), &|relation| {
            resolver.resolve_relation(relation)
        })
    }

    /// Returns the columns of `query` without reading its rows.
    pub fn describe_query(&self, query: &Query) -> Result<Vec<Column>> {
        Ok(self.execute_query(query)?.columns)
    }

    fn resolve_table_function(
        &self,
        name: &str,
        arguments: &[String],
        options: &[(String, String)],
    ) -> Result<Arc<dyn Source>> {
        match (name, arguments, options) {
            ("read_files", [path], _) => self.create_file_source(path, options),
            ("load_history", [table], []) => {
                self.create_ledger_source(table, LOAD_HISTORY_SCHEMA, to_load_history_row)
            }
            ("cloud_files_state", [table], []) => {
                self.create_ledger_source(table, CLOUD_FILES_STATE_SCHEMA, to_cloud_files_state_row)
            }
            ("audit_log", [], []) => {
                let entries: Arc<[AuditEntry]> =
                    self.catalog.list_audit_entries(&self.principal)?.into();
                CellSource::shared(AUDIT_LOG_SCHEMA, move || {
                    let entries = entries.clone();
                    Ok(Box::new(
                        (0..entries.len()).map(move |index| Ok(to_audit_log_row(&entries[index]))),
                    ))
                })
            }
            _ => {
                let message = format!("there is no table function `{name}` with these arguments");
                Err(Error::new(ErrorClass::UnresolvedRoutine, message)
                    .with_hint(TABLE_FUNCTIONS_HINT))
            }
        }
    }

    fn create_ledger_source(
        &self,
        table: &str,
        schema_ddl: &str,
        to_row: fn(Entry) -> Vec<ResultValue>,
    ) -> Result<Arc<dyn Source>> {
        let ledger = self.open_table(table, AccessMode::Read)?.get_ledger()?;
        CellSource::shared(schema_ddl, move || {
            Ok(Box::new(
                ledger.read_entries()?.map(move |entry| entry.map(to_row)),
            ))
        })
    }

    fn resolve_table(&self, name: &[String], as_of: Option<AsOf>) -> Result<Arc<dyn Source>> {
        let name = match name {
            [name]
                if as_of.is_none()
                    && let Some(view) = self.state.views.get(&name.to_lowercase()) =>
            {
                return Ok(Arc::new(view.clone()));
            }
            [format, path] if format.eq_ignore_ascii_case("delta") => TableName::Path(path.clone()),
            [format, path]
                if path.contains(['/', '.'])
                    || (Format::from_name(format).is_ok() && !self.has_schema(format)) =>
            {
                let options = [
                    ("format".into(), format.clone()),
                    ("schemaEvolutionMode".into(), "none".into()),
                ];
                return self.create_file_source(path, &options);
            }
            _ => TableName::Named(name.to_vec()),
        };
        let table = self.open_existing_table(&name, AccessMode::Read)?;
        let table = match as_of {
            Some(AsOf::Version(version)) => table.open_at_version(version)?,
            Some(AsOf::Timestamp(timestamp)) => table.open_at_timestamp(timestamp)?,
            None => table.snapshot().clone(),
        };
        Ok(Arc::new(TableSource::new(table, self.progress.clone())?))
    }

    fn has_schema(&self, name: &str) -> bool {
        let kind = silt_catalog::SecurableType::Schema;
        self.qualify_name(kind, &[name.to_owned()])
            .is_ok_and(|name| {
                self.catalog
                    .describe_securable(&self.principal, kind, &name)
                    .is_ok()
            })
    }

    fn create_file_source(
        &self,
        path: &str,
        options: &[(String, String)],
    ) -> Result<Arc<dyn Source>> {
        let (load, _) = self.create_load(
            LoadMode::ReadFiles,
            path,
            &StatementCredential::default(),
            parse_stream_options(options)?,
        )?;
        let scan = Arc::new(FileScan::new(load)?);
        lock(&self.file_scans).push(scan.clone());
        Ok(Arc::new(FileSource(scan)))
    }
}

fn to_load_history_row(entry: Entry) -> Vec<ResultValue> {
    let file = &entry.file;
    let row_count = if entry.status == Status::Loaded {
        entry.row_count()
    } else {
        None
    };
    row![
        &*file.url,
        file.name(),
        file.size,
        file.modified,
        entry.status.name(),
        row_count,
        entry.recorded_at,
        entry.version,
        entry.error
    ]
}

fn to_cloud_files_state_row(
    Entry {
        file,
        status,
        recorded_at,
        ..
    }: Entry,
) -> Vec<ResultValue> {
    let (state, commit_time) = if status == Status::Failed {
        ("SKIPPED_CORRUPTED", None)
    } else {
        ("INGESTED", Some(recorded_at))
    };
    row![
        String::from(file.url),
        file.size,
        file.modified,
        recorded_at,
        commit_time,
        ResultValue::Null,
        "0",
        recorded_at,
        state,
        ResultValue::Null,
        ResultValue::Null
    ]
}

fn to_audit_log_row(entry: &AuditEntry) -> Vec<ResultValue> {
    let status = if entry.error.is_some() {
        "FAILED"
    } else {
        "SUCCEEDED"
    };
    row![
        entry.time,
        &*entry.principal,
        &*entry.statement,
        status,
        entry.error.clone(),
        entry.millis
    ]
}
