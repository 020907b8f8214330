//! The SQLite database, which is created and opened on first use.

use std::cell::OnceCell;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior};
use silt_storage::Location;
use silt_types::{Error, ErrorClass, FileUrl, Result};

const FILE_NAME: &str = "catalog.db";
const FORMAT_VERSION: u32 = 1;
const BUSY_TIMEOUT: Duration = Duration::from_secs(60);
const SCHEMA_SQL: &str = "
    CREATE TABLE objects (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, name TEXT NOT NULL, owner TEXT NOT NULL,
        url TEXT, is_managed INTEGER NOT NULL DEFAULT 0, credential INTEGER, comment TEXT, secret BLOB,
        UNIQUE (kind, name));
    CREATE TABLE principals (name TEXT PRIMARY KEY, is_group INTEGER NOT NULL);
    CREATE TABLE members (
        group_name TEXT REFERENCES principals ON DELETE CASCADE, member TEXT REFERENCES principals ON DELETE CASCADE,
        PRIMARY KEY (group_name, member));
    CREATE TABLE grants (
        object INTEGER REFERENCES objects ON DELETE CASCADE, principal TEXT REFERENCES principals ON DELETE CASCADE,
        privilege TEXT, PRIMARY KEY (object, principal, privilege));
    CREATE TABLE tokens (
        id TEXT PRIMARY KEY, hash BLOB NOT NULL UNIQUE, principal TEXT NOT NULL REFERENCES principals ON DELETE CASCADE,
        created_at INTEGER NOT NULL, expires_at INTEGER);
    CREATE TABLE audit (id INTEGER PRIMARY KEY, time INTEGER, principal TEXT, statement TEXT, error TEXT, millis INTEGER);
    INSERT INTO principals VALUES ('admin', 0), ('account users', 1);
    INSERT INTO objects (kind, name, owner)
        VALUES ('METASTORE', '', 'admin'), ('CATALOG', 'main', 'admin'), ('SCHEMA', 'main.default', 'admin');";

/// A connection to the catalog in one home directory.
pub struct Catalog {
    home: PathBuf,
    connection: OnceCell<Connection>,
}

pub(crate) fn to_catalog_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::CatalogError, cause)
        .with_hint("SILT_HOME is the directory that contains the catalog")
}

impl Catalog {
    /// Returns the catalog in the directory `home`, without opening or creating it.
    pub fn new(home: &Path) -> Result<Self> {
        Ok(Self {
            home: std::path::absolute(home).map_err(to_catalog_error)?,
            connection: OnceCell::new(),
        })
    }

    /// The absolute path of the home directory.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// Returns `true` if the database has been created.
    pub fn exists(&self) -> bool {
        self.connection.get().is_some() || self.home.join(FILE_NAME).exists()
    }

    pub(crate) fn get_home_url(&self) -> Result<FileUrl> {
        Location::canonicalize(&self.home.to_string_lossy())
    }

    fn get_connection(&self) -> Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let path = self.home.join(FILE_NAME);
        let connection = self
            .open_database(&path)
            .map_err(|error| error.with_file(&path.to_string_lossy()))?;
        Ok(self.connection.get_or_init(|| connection))
    }

    fn open_database(&self, path: &Path) -> Result<Connection> {
        if !path.exists() {
            self.create_database(path)?;
        }
        let connection = Connection::open(path).map_err(to_catalog_error)?;
        connection
            .busy_timeout(BUSY_TIMEOUT)
            .map_err(to_catalog_error)?;
        connection
            .execute_batch("PRAGMA foreign_keys = ON")
            .map_err(to_catalog_error)?;
        let version: u32 = connection
            .query_row("PRAGMA user_version", [], |row| row.get(0))
            .map_err(to_catalog_error)?;
        if version != FORMAT_VERSION {
            let message = format!(
                "the catalog has format {version}, and this version of silt reads {FORMAT_VERSION}"
            );
            return Err(to_catalog_error(message).with_hint("upgrade silt"));
        }
        Ok(connection)
    }

    /// Initializes a temporary file and links it to `path`, so that no process sees an incomplete schema.
    fn create_database(&self, path: &Path) -> Result<()> {
        let temporary_path = self.home.join(format!(".{}.tmp", uuid::Uuid::new_v4()));
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.home)
            .map_err(to_catalog_error)?;
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&temporary_path)
            .map_err(to_catalog_error)?;
        let script = format!(
            "PRAGMA journal_mode = WAL; BEGIN; {SCHEMA_SQL} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
        );
        Connection::open(&temporary_path)
            .and_then(|connection| connection.execute_batch(&script))
            .map_err(to_catalog_error)?;
        // Another process may have created the database in the meantime.
        if let Err(cause) = fs::hard_link(&temporary_path, path)
            && !path.exists()
        {
            return Err(to_catalog_error(cause));
        }
        fs::remove_file(temporary_path).map_err(to_catalog_error)?;
        File::open(&self.home)
            .and_then(|directory| directory.sync_all())
            .map_err(to_catalog_error)
    }

    /// Runs a statement and returns the number of changed rows.
    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        let mut statement = self
            .get_connection()?
            .prepare_cached(sql)
            .map_err(to_catalog_error)?;
        statement.execute(params).map_err(to_catalog_error)
    }

    pub(crate) fn query_rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self
            .get_connection()?
            .prepare_cached(sql)
            .map_err(to_catalog_error)?;
        statement
            .query_map(params, map_row)
            .and_then(Iterator::collect)
            .map_err(to_catalog_error)
    }

    /// Runs `operation` with the write lock, so that its privilege checks still hold when it commits.
    pub(crate) fn run_in_transaction<T>(&self, operation: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction =
            Transaction::new_unchecked(self.get_connection()?, TransactionBehavior::Immediate)
                .map_err(to_catalog_error)?;
        let result = operation()?;
        transaction.commit().map_err(to_catalog_error)?;
        Ok(result)
    }

    /// Runs `operation` without an fsync, so a power failure may lose its writes.
    pub(crate) fn run_without_sync(&self, operation: impl FnOnce() -> Result<()>) -> Result<()> {
        self.set_synchronous("NORMAL")?;
        let result = operation();
        result.and(self.set_synchronous("FULL"))
    }

    fn set_synchronous(&self, level: &str) -> Result<()> {
        self.get_connection()?
            .pragma_update(None, "synchronous", level)
            .map_err(to_catalog_error)
    }
}
