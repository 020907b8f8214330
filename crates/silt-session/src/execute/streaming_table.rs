//! Streaming tables. The catalog stores the CREATE statement, and each refresh parses it and runs Auto Loader.

use silt_catalog::{AccessMode, SecurableType, StatementCredential};
use silt_load::Loader;
use silt_parser::ast::{
    self, CreateMode, CreateStreamingTable, Statement, TableName, ViolationAction,
};
use silt_storage::StorageOptions;
use silt_table::{Expectation, OnViolation};
use silt_types::{Error, ErrorClass, Result};

use super::load::{PreparedLoad, parse_stream_options};
use super::table_definition::{convert_catalog_options, convert_table_metadata};
use crate::schedule::Schedule;
use crate::script::parse_script;
use crate::{Session, StatementResult};

/// A streaming table as the scheduler sees it.
#[derive(PartialEq)]
pub struct StreamingTable {
    /// The fully qualified name.
    pub name: String,
    pub owner: String,
    /// `None` if the table is refreshed only on request.
    pub schedule: Option<Schedule>,
    /// The stored CREATE statement. It may contain secrets.
    pub definition: String,
}

impl Session {
    pub(super) fn create_streaming_table(
        &self,
        create: &CreateStreamingTable,
    ) -> Result<StatementResult> {
        let table = &create.table;
        let TableName::Named(parts) = &table.name else {
            return Err(
                Error::unsupported("a streaming table at a path").with_hint("use `silt load`")
            );
        };
        if table.cluster_columns.is_some() && table.columns.is_empty() {
            let error = Error::unsupported("CLUSTER BY on a streaming table without a column list");
            return Err(error.with_hint("declare its columns"));
        }
        let name = self.qualify_name(SecurableType::Table, parts)?;
        // An invalid source or option must be reported before anything is created.
        let (load, _) = self.create_streaming_load(create)?;
        let definition =
            create.format_definition(&get_absolute_source_path(&create.source.path, &load));
        match (
            self.catalog
                .find_with_use_check(&self.principal, SecurableType::Table, &name)?,
            table.mode,
        ) {
            (Some(_), CreateMode::IfNotExists) => return Ok(StatementResult::empty()),
            (Some(existing), CreateMode::Replace) if existing.has_secret() => {
                self.catalog
                    .set_stream_definition(&self.principal, &name, Some(&definition))?;
            }
            (Some(_), _) => return Err(SecurableType::Table.create_already_exists_error(&name)),
            (None, _) => {
                let options = convert_catalog_options(table)?;
                let securable = self.catalog.prepare_securable(
                    &self.principal,
                    SecurableType::Table,
                    &name,
                    &options,
                )?;
                if !table.columns.is_empty() {
                    let root = self
                        .catalog
                        .resolve_storage(&self.principal, &securable, None, AccessMode::Write)?
                        .location;
                    self.create_table_at(table, &root)?;
                }
                self.catalog
                    .register_securable(&securable, Some(&definition))?;
            }
        }
        self.refresh_streaming_table(&name, false)
    }

    fn create_streaming_load(
        &self,
        create: &CreateStreamingTable,
    ) -> Result<(Loader, StorageOptions)> {
        let options = parse_stream_options(&create.source.options)?;
        self.create_load(
            silt_load::LoadMode::AutoLoader,
            &create.source.path,
            &StatementCredential::default(),
            options,
        )
    }

    pub(super) fn refresh_streaming_table(
        &self,
        name: &str,
        is_full: bool,
    ) -> Result<StatementResult> {
        let mut prepared = self.prepare_streaming_table_load(name)?;
        prepared.load.spec.options.overwrite = is_full;
        prepared.execute_load()
    }

    /// Authorizes and returns the load of the streaming table with the fully qualified `name`.
    pub fn prepare_streaming_table_load(&self, name: &str) -> Result<PreparedLoad> {
        let securable = self.catalog.require_privileges(
            &self.principal,
            AccessMode::Write.get_required_privileges(SecurableType::Table),
            SecurableType::Table,
            name,
        )?;
        // The admin's file access is unrestricted, so the definition could read files that its owner may not.
        if self.principal.is_admin()
            && securable.has_secret()
            && securable.owner != self.principal.name()
        {
            let mut owner_session = Session::open(self.catalog.home(), None)?;
            owner_session.principal = self.catalog.resolve_principal(&securable.owner, true)?;
            owner_session.state.time_zone = self.state.time_zone;
            owner_session.progress = self.progress.clone();
            owner_session.executor = self.executor.clone();
            return owner_session.prepare_streaming_table_load(name);
        }
        let Some(definition) = self.catalog.decrypt_secret(&securable)? else {
            return Err(Error::new(
                ErrorClass::TableNotFound,
                format!("`{name}` is not a streaming table"),
            ));
        };
        let create = parse_definition(&definition)?;
        let (mut load, source_access) = self.create_streaming_load(&create)?;
        load.spec.new_table = Some(convert_table_metadata(&create.table)?);
        load.spec.expectations = create
            .table
            .expectations
            .iter()
            .map(convert_expectation)
            .collect();
        load.spec.select = create.query;
        let target =
            self.catalog
                .resolve_storage(&self.principal, &securable, None, AccessMode::Write)?;
        self.bind_target_table(load, source_access, target)
    }

    /// Returns the streaming tables that are visible to the principal.
    pub fn list_streaming_tables(&self) -> Result<Vec<StreamingTable>> {
        let mut tables = Vec::new();
        for securable in
            self.catalog
                .list_securables(&self.principal, SecurableType::Table, None)?
        {
            let Some(definition) = self.catalog.decrypt_secret(&securable)? else {
                continue;
            };
            // One malformed definition must not hide the other tables. Refreshing its table reports the error.
            let clause = parse_definition(&definition)
                .ok()
                .and_then(|create| create.table.schedule);
            let schedule = clause.as_ref().map(Schedule::from_clause).transpose()?;
            tables.push(StreamingTable {
                name: securable.name,
                owner: securable.owner,
                schedule,
                definition,
            });
        }
        Ok(tables)
    }
}

fn parse_definition(definition: &str) -> Result<CreateStreamingTable> {
    match parse_script(definition, &[])?
        .pop()
        .map(|parsed| parsed.statement)
    {
        Some(Statement::CreateStreamingTable(create)) => Ok(*create),
        _ => Err(Error::new(
            ErrorClass::CatalogError,
            "the stored definition is not a CREATE STREAMING TABLE statement",
        )),
    }
}

/// Returns `path` in a form that is independent of the working directory, which may differ at the next refresh.
fn get_absolute_source_path(path: &str, load: &Loader) -> String {
    if path.starts_with('/') || path.contains(":/") {
        return path.to_owned();
    }
    match &load.spec.source_glob {
        Some(glob) => format!("{}/{glob}", load.spec.source),
        None => load.spec.source.to_string(),
    }
}

fn convert_expectation(expectation: &ast::Expectation) -> Expectation {
    let on_violation = match expectation.action {
        ViolationAction::Warn => OnViolation::Count,
        ViolationAction::DropRow => OnViolation::DropRow,
        ViolationAction::FailUpdate => OnViolation::Fail,
    };
    Expectation {
        name: expectation.name.clone(),
        sql: expectation.condition.sql.clone(),
        on_violation,
    }
}
