//! A session that multiple Python threads can use concurrently.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use pyo3::prelude::*;
use silt_session::load::LoadRequest;
use silt_session::sql::{LoadQuery, Parameter, ScriptStatement, Statement, parse_qualified_name};
use silt_session::{
    Error, ErrorClass, Result, SessionState, StatementHandle, StatementResult, lock,
};

use crate::data_frame::{Operation, Query, RESULT_VIEW_NAME, Relation, convert_operations};
use crate::error::to_exception;
use crate::files::Files;
use crate::interrupt::run_interruptibly;
use crate::ray::wrap_executor;
use crate::rows::Rows;
use crate::stream::Stream;
use crate::table::{build_add_columns, build_create_table, build_describe_detail, build_insert};

/// Each call opens its own session from the shared state, so that no statement waits for another.
#[pyclass(frozen, module = "silt._native")]
#[derive(Clone)]
pub struct Session {
    /// `None` uses `SILT_HOME`.
    home: Option<PathBuf>,
    state: Arc<Mutex<Option<SessionState>>>,
}

/// `silt._steps.Request`.
#[derive(FromPyObject)]
pub struct PyLoadRequest {
    source: String,
    target: String,
    options: Vec<(String, String)>,
    select: Option<String>,
    partition_by: Vec<String>,
}

impl From<PyLoadRequest> for LoadRequest {
    fn from(
        PyLoadRequest {
            source,
            target,
            options,
            select,
            partition_by,
        }: PyLoadRequest,
    ) -> Self {
        Self {
            source,
            target,
            options,
            select,
            partition_by,
        }
    }
}

/// The name, value and type name of a parameter.
type PyParameter = (String, Option<String>, Option<String>);

fn convert_parameter((name, value, ty): PyParameter) -> Parameter {
    Parameter { name, value, ty }
}

/// Returns the rows of the last result that `execute` produces, with the warnings of all results and any error.
fn collect_last_result(
    session: &mut silt_session::Session,
    execute: impl FnOnce(
        &mut silt_session::Session,
        &mut dyn FnMut(StatementResult) -> Result<()>,
    ) -> Result<()>,
) -> Rows {
    let progress = session.progress.clone();
    let mut last = Rows::default();
    let outcome = execute(session, &mut |result| {
        let mut rows = Rows::collect_result(result, &progress)?;
        rows.warnings.splice(0..0, last.warnings.drain(..));
        last = rows;
        Ok(())
    });
    match outcome {
        Err(error) if last.failure.is_none() => Rows {
            warnings: last.warnings,
            failure: Some(error),
            ..Rows::default()
        },
        _ => last,
    }
}

fn execute_statement(session: &mut silt_session::Session, statement: ScriptStatement) -> Rows {
    collect_last_result(session, |session, on_result| {
        session.execute_statements(vec![statement], on_result)
    })
}

impl Session {
    fn open_session(&self, progress: Arc<StatementHandle>) -> Result<silt_session::Session> {
        let mut session = silt_session::Session::open(
            &self
                .home
                .clone()
                .map_or_else(silt_cli::get_home_directory, Ok)?,
            None,
        )?;
        session.progress = progress;
        if let Some(state) = &*lock(&self.state) {
            session.set_state(state.clone());
        }
        Ok(session)
    }

    /// Runs `operation` interruptibly in a new session, and merges its state changes into the shared state.
    pub fn run_in_session<T: Send + 'static>(
        &self,
        py: Python<'_>,
        on_progress: Option<&Py<PyAny>>,
        operation: impl FnOnce(&mut silt_session::Session) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let shared = self.clone();
        run_interruptibly(py, on_progress, move |progress| {
            let mut session = shared.open_session(progress)?;
            let initial_state = session.clone_state();
            let result = operation(&mut session);
            lock(&shared.state)
                .get_or_insert_with(|| initial_state.clone())
                .merge_changes(&initial_state, session.clone_state());
            result
        })
    }
}

#[pymethods]
impl Session {
    #[new]
    fn new(home: Option<PathBuf>) -> Self {
        Self {
            home,
            state: Arc::default(),
        }
    }

    /// Returns the last statement's rows, with the warnings of all statements.
    #[pyo3(name = "sql")]
    fn execute_script(
        &self,
        py: Python<'_>,
        script: String,
        parameters: Vec<PyParameter>,
        executor: Option<Py<PyAny>>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Rows> {
        let parameters: Vec<_> = parameters.into_iter().map(convert_parameter).collect();
        self.run_in_session(py, on_progress.as_ref(), move |session| {
            session.executor = executor.map(wrap_executor);
            Ok(collect_last_result(session, |session, on_result| {
                session.execute_script(&script, &parameters, on_result)
            }))
        })
    }

    #[pyo3(name = "load")]
    fn execute_load(
        &self,
        py: Python<'_>,
        request: PyLoadRequest,
        is_dry_run: bool,
        executor: Option<Py<PyAny>>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Rows> {
        self.run_in_session(py, on_progress.as_ref(), move |session| {
            session.executor = executor.map(wrap_executor);
            let mut prepared = session.prepare_load(&request.into(), is_dry_run)?;
            Rows::collect_result(
                if is_dry_run {
                    prepared.explain_load()?
                } else {
                    prepared.execute_load()?
                },
                &session.progress,
            )
        })
    }

    #[pyo3(name = "stream")]
    fn prepare_stream(
        &self,
        py: Python<'_>,
        request: PyLoadRequest,
        operations: Vec<Operation>,
    ) -> PyResult<Stream> {
        self.run_in_session(py, None, move |session| {
            let (operations, _) = convert_operations(&operations)?;
            let mut prepared = session.prepare_load(&request.into(), false)?;
            if !operations.is_empty() {
                prepared.load.spec.select = Some(LoadQuery::from_operations(operations));
            }
            Ok(Stream::new(prepared))
        })
    }

    /// Returns the query if `script` is exactly one query. Otherwise, or if it is malformed, returns `None`.
    fn parse_query(
        &self,
        py: Python<'_>,
        script: String,
        parameters: Vec<PyParameter>,
    ) -> PyResult<Option<Query>> {
        let parameters: Vec<_> = parameters.into_iter().map(convert_parameter).collect();
        run_interruptibly(py, None, move |_| {
            // Executing a malformed script reports its error and records it in the audit log.
            let statements =
                silt_session::sql::parse_script(&script, &parameters).unwrap_or_default();
            Ok(match <[ScriptStatement; 1]>::try_from(statements) {
                Ok(
                    [
                        ScriptStatement {
                            statement: Statement::Query(ast),
                            sql,
                        },
                    ],
                ) => Some(Query {
                    ast: ast.into(),
                    description: sql,
                    input_rows: None,
                }),
                _ => None,
            })
        })
    }

    /// Returns the query of a DataFrame, and an empty result with its columns.
    #[pyo3(name = "plan")]
    fn plan_data_frame(
        &self,
        py: Python<'_>,
        relation: Relation,
        operations: Vec<Operation>,
    ) -> PyResult<(Query, Rows)> {
        self.run_in_session(py, None, move |session| {
            let query = Query::new(relation, &operations)?;
            let columns =
                query.with_input(session, |session| session.describe_query(&query.ast))?;
            Ok((
                query,
                Rows {
                    columns,
                    ..Rows::default()
                },
            ))
        })
    }

    /// Returns the rows of `query`.
    fn execute_query(
        &self,
        py: Python<'_>,
        query: Query,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Rows> {
        self.run_in_session(py, on_progress.as_ref(), move |session| {
            let statement = Statement::Query(Box::new((*query.ast).clone()));
            let statement = ScriptStatement {
                statement,
                sql: query.description.clone(),
            };
            Ok(query.with_input(session, |session| execute_statement(session, statement)))
        })
    }

    /// Inserts the rows of `query` into `table` by column name. `app_transaction` is `txnAppId` and `txnVersion`.
    fn insert_query(
        &self,
        py: Python<'_>,
        query: Query,
        table: Vec<String>,
        is_overwrite: bool,
        app_transaction: Option<(String, i64)>,
        on_progress: Option<Py<PyAny>>,
    ) -> PyResult<Rows> {
        self.run_in_session(py, on_progress.as_ref(), move |session| {
            session.app_transaction = app_transaction;
            let statement = build_insert(&table, &query, is_overwrite);
            Ok(query.with_input(session, |session| execute_statement(session, statement)))
        })
    }

    /// Creates `table` with the columns of `schema`, or without columns if it is `None`.
    fn create_table(
        &self,
        py: Python<'_>,
        table: Vec<String>,
        schema: Option<Py<Rows>>,
        partition_columns: Vec<String>,
        location: Option<String>,
        if_not_exists: bool,
    ) -> PyResult<Rows> {
        let columns = schema
            .map(|schema| schema.get().columns.clone())
            .unwrap_or_default();
        self.run_in_session(py, None, move |session| {
            let statement =
                build_create_table(&table, &columns, partition_columns, location, if_not_exists)?;
            Ok(execute_statement(session, statement))
        })
    }

    /// Adds the columns of `schema` that are in `names` to `table`.
    fn add_columns(
        &self,
        py: Python<'_>,
        table: Vec<String>,
        schema: &Rows,
        names: Vec<String>,
    ) -> PyResult<Rows> {
        let columns: Vec<_> = schema
            .columns
            .iter()
            .filter(|column| names.contains(&column.name))
            .cloned()
            .collect();
        self.run_in_session(py, None, move |session| {
            Ok(execute_statement(
                session,
                build_add_columns(&table, &columns)?,
            ))
        })
    }

    /// Returns the result of DESCRIBE DETAIL for `table`.
    fn describe_detail(&self, py: Python<'_>, table: Vec<String>) -> PyResult<Rows> {
        self.run_in_session(py, None, move |session| {
            Ok(execute_statement(session, build_describe_detail(&table)))
        })
    }

    fn create_view(&self, py: Python<'_>, name: String, query: Query) -> PyResult<()> {
        self.run_in_session(py, None, move |session| {
            if name.to_lowercase() == RESULT_VIEW_NAME {
                return Err(Error::new(
                    ErrorClass::Syntax,
                    format!("the view name `{name}` is reserved"),
                ));
            }
            query.with_input(session, |session| session.create_view(&name, &query.ast))
        })
    }

    /// Returns the parts of the qualified `name`.
    #[staticmethod]
    fn parse_qualified_name(name: &str) -> PyResult<Vec<String>> {
        parse_qualified_name(name).map_err(|error| to_exception(&error))
    }

    /// Returns a warning if the setting has no effect.
    #[pyo3(name = "set")]
    fn set_config(&self, py: Python<'_>, key: String, value: String) -> PyResult<Option<String>> {
        self.run_in_session(py, None, move |session| session.set_config(&key, &value))
    }

    #[pyo3(name = "files")]
    fn create_file_operations(&self) -> Files {
        Files(self.clone())
    }
}
