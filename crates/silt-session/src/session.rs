//! The session: one principal's state, and the execution and auditing of scripts.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use silt_catalog::{AuditEntry, Catalog, PrincipalContext};
use silt_load::{ClusterScheduler, FileScan, StatementHandle};
use silt_parser::ast::{ScriptStatement, Statement};
use silt_parser::{Parameter, redact_secrets};
use silt_spark::QuerySettings;
use silt_types::parallel::lock;
use silt_types::text::Zone;
use silt_types::{ErrorClass, Result, catch_panic};

use crate::engine::SparkCompiler;
use crate::script::parse_script;
use crate::{SessionState, StatementResult};

/// Authorizes and executes statements for one principal.
pub struct Session {
    pub catalog: Catalog,
    /// The principal that statements are authorized for.
    pub principal: PrincipalContext,
    /// Replace it to monitor or cancel the next statement separately from earlier ones.
    pub progress: Arc<StatementHandle>,
    /// Runs the tasks of loads remotely. `None` runs them in this process.
    pub executor: Option<Arc<dyn ClusterScheduler>>,
    /// The `txnAppId` and `txnVersion` of an idempotent write. INSERT skips a table that has recorded that version.
    pub app_transaction: Option<(String, i64)>,
    pub(crate) state: SessionState,
    /// The `read_files` calls of the current statement, whose warnings its result includes.
    pub(crate) file_scans: Mutex<Vec<Arc<FileScan>>>,
}

impl Session {
    /// Opens a session for `user`, or for the admin if it is `None`. The admin's catalog is opened on first use.
    pub fn open(home: &Path, user: Option<&str>) -> Result<Self> {
        let catalog = Catalog::new(home)?;
        let caller = match user {
            Some(user) => catalog.resolve_principal(user, false)?,
            None => PrincipalContext::admin(),
        };
        let state = SessionState {
            namespace: ["main".into(), "default".into()],
            time_zone: Zone::UTC,
            credential_settings: BTreeMap::new(),
            views: BTreeMap::new(),
        };
        Ok(Self {
            catalog,
            principal: caller,
            progress: Arc::default(),
            executor: None,
            app_transaction: None,
            state,
            file_scans: Mutex::default(),
        })
    }

    /// Executes the statements of `script` in order, until one fails. If any has a syntax error, none is executed.
    ///
    /// `on_result` receives each statement's result, and need not read all its rows.
    pub fn execute_script(
        &mut self,
        script: &str,
        parameters: &[Parameter],
        on_result: &mut dyn FnMut(StatementResult) -> Result<()>,
    ) -> Result<()> {
        match catch_panic(ErrorClass::Internal, || parse_script(script, parameters)) {
            Ok(statements) => self.execute_statements(statements, on_result),
            Err(error) => self.execute_with_audit(script, |_| Err(error)),
        }
    }

    /// Executes and audits parsed `statements` in order, until one fails.
    pub fn execute_statements(
        &mut self,
        statements: Vec<ScriptStatement>,
        on_result: &mut dyn FnMut(StatementResult) -> Result<()>,
    ) -> Result<()> {
        for ScriptStatement { statement, sql } in statements {
            self.execute_with_audit(&sql, |session| {
                let result = session.execute_with_scan_warnings(statement)?;
                let failure = result.failure.clone();
                on_result(result)?;
                failure.map_or(Ok(()), Err)
            })?;
        }
        Ok(())
    }

    fn execute_with_scan_warnings(&mut self, statement: Statement) -> Result<StatementResult> {
        // A query is still reading when its result is returned, so its reader warnings would depend on timing.
        let is_query = matches!(statement, Statement::Query(_));
        lock(&self.file_scans).clear();
        let result = self.execute_statement(statement);
        let scans = std::mem::take(&mut *lock(&self.file_scans));
        let mut result = result?;
        for scan in scans {
            result.warnings.extend_from_slice(scan.planning_warnings());
            if !is_query {
                result.warnings.extend(scan.list_reader_warnings());
            }
        }
        Ok(result)
    }

    /// Runs `operation`. If the catalog exists, records `statement` and the outcome in the audit log.
    pub fn execute_with_audit<T>(
        &mut self,
        statement: &str,
        operation: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let time = silt_table::now_micros();
        let start = Instant::now();
        let result = catch_panic(ErrorClass::Internal, || {
            self.progress.cancellation.check_cancelled()?;
            operation(self)
        });
        if self.catalog.exists() {
            // The operation may have committed, so a failure to audit it must not be reported as its failure.
            let _ = self.catalog.append_audit_entry(&AuditEntry {
                time,
                principal: self.principal.name().to_owned(),
                statement: redact_secrets(statement),
                error: result
                    .as_ref()
                    .err()
                    .map(|error| error.class().name().to_owned()),
                millis: start.elapsed().as_millis() as i64,
            });
        }
        result
    }

    /// Returns the settings for a query that starts now.
    pub(crate) fn get_query_settings(&self) -> QuerySettings {
        let [catalog, schema] = self.state.namespace.clone();
        let user = self.principal.name().to_owned();
        QuerySettings {
            zone: self.state.time_zone,
            now: silt_table::now_micros(),
            user,
            catalog,
            schema,
        }
    }

    pub(crate) fn create_compiler(&self) -> SparkCompiler {
        SparkCompiler::new(self.get_query_settings())
    }
}
