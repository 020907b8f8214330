//! The operations of `dbutils.fs`.

use pyo3::prelude::*;
use silt_session::catalog::{AccessMode, StatementCredential};
use silt_session::{Error, ErrorClass, Result};

use crate::rows::Rows;
use crate::session::Session;

#[pyclass(frozen, module = "silt._native")]
pub struct Files(pub Session);

#[pymethods]
impl Files {
    #[pyo3(name = "list")]
    fn list_directory(&self, py: Python<'_>, path: String) -> PyResult<Rows> {
        self.0.run_in_session(py, None, move |session| {
            Rows::collect_result(
                session.execute_list(&path, &StatementCredential::default(), None)?,
                &session.progress,
            )
        })
    }

    #[pyo3(name = "copy")]
    fn copy_files(
        &self,
        py: Python<'_>,
        source: String,
        destination: String,
        is_recursive: bool,
    ) -> PyResult<u64> {
        self.0.run_in_session(py, None, move |session| {
            validate_copy_destination(session, &source, &destination)?;
            session.copy_files(&source, &destination, is_recursive)
        })
    }

    #[pyo3(name = "remove")]
    fn remove_files(&self, py: Python<'_>, path: String, is_recursive: bool) -> PyResult<u64> {
        self.0.run_in_session(py, None, move |session| {
            session.remove_files(&path, is_recursive)
        })
    }

    #[pyo3(name = "put")]
    fn write_file(
        &self,
        py: Python<'_>,
        path: String,
        mut content: Vec<u8>,
        overwrite: bool,
    ) -> PyResult<()> {
        self.0.run_in_session(py, None, move |session| {
            let file = session.authorize_location(&path, AccessMode::Write)?;
            if silt_session::Session::write_file(&file, overwrite, &mut || {
                Ok(std::mem::take(&mut content))
            })? {
                return Ok(());
            }
            Err(Error::new(ErrorClass::ObjectExists, "the file exists")
                .with_file(&path)
                .with_hint("pass overwrite=True"))
        })
    }

    #[pyo3(name = "head")]
    fn read_prefix(&self, py: Python<'_>, path: String, max_bytes: usize) -> PyResult<Vec<u8>> {
        self.0.run_in_session(py, None, move |session| {
            let location = session.authorize_location(&path, AccessMode::Read)?;
            let Some(file) = location.stat()? else {
                return Err(Error::new(ErrorClass::PathNotFound, "no such file").with_file(&path));
            };
            location.store().open(&file)?.read_vec(0, max_bytes)
        })
    }

    /// Has no effect on an object store, which has no directories.
    fn create_directories(&self, py: Python<'_>, path: String) -> PyResult<()> {
        self.0.run_in_session(py, None, move |session| {
            if let Some(local_path) = session
                .authorize_location(&path, AccessMode::Write)?
                .url()
                .local_path()
            {
                std::fs::create_dir_all(local_path)
                    .map_err(|cause| Error::new(ErrorClass::Io, cause).with_file(&path))?;
            }
            Ok(())
        })
    }
}

/// Rejects a copy onto or into `source`, because `mv` then removes `source` and would remove the copy too.
fn validate_copy_destination(
    session: &silt_session::Session,
    source: &str,
    destination: &str,
) -> Result<()> {
    let source_location = session.authorize_location(source, AccessMode::Read)?;
    let source_prefix = format!("{}/", source_location.url());
    let destination_prefix = format!(
        "{}/",
        session
            .authorize_location(destination, AccessMode::Read)?
            .url()
    );
    let is_parent_of_file = source_prefix
        .strip_prefix(&destination_prefix)
        .is_some_and(|name| name.matches('/').count() == 1)
        && source_location.stat_unless_directory()?.is_some();
    if destination_prefix.starts_with(&source_prefix) || is_parent_of_file {
        return Err(Error::new(
            ErrorClass::InvalidPath,
            "the source cannot be copied onto or into itself",
        )
        .with_file(source));
    }
    Ok(())
}
