//! Resolves and authorizes names, paths and tables.

use silt_catalog::{AccessMode, AuthorizedLocation, SecurableType, StatementCredential};
use silt_parser::ast::{CredentialClause, TableName};
use silt_table::DeltaTable;
use silt_types::{Error, ErrorClass, Result};

use crate::Session;

const MAX_NAME_BYTES: usize = 255;

impl Session {
    /// Returns the fully qualified name in lower case, as the catalog stores it.
    pub(crate) fn qualify_name(&self, kind: SecurableType, parts: &[String]) -> Result<String> {
        if parts.len() > kind.name_part_count()
            || !parts.iter().all(|part| is_valid_name_part(part))
        {
            let message = format!(
                "`{:.200}` is not a valid {} name",
                parts.join("."),
                kind.name().to_lowercase()
            );
            return Err(Error::new(ErrorClass::Syntax, message).with_hint(
                "a name has no dots, slashes or spaces; a table at a path is delta.`path`, and is dropped by removing \
                 its directory",
            ));
        }
        Ok([
            &self.state.namespace[..kind.name_part_count() - parts.len()],
            parts,
        ]
        .concat()
        .join(".")
        .to_lowercase())
    }

    /// Authorizes access to `path`, and resolves its credential.
    pub fn authorize_path(
        &self,
        path: &str,
        access_mode: AccessMode,
        credential: &StatementCredential,
    ) -> Result<AuthorizedLocation> {
        let mut credential = credential.clone();
        self.apply_credential_settings(path, &mut credential);
        self.catalog
            .authorize_path(&self.principal, path, access_mode, &credential)
    }

    /// Authorizes access to a table's location. A table that is named by its path need not exist.
    pub(crate) fn authorize_table(
        &self,
        name: &TableName,
        access_mode: AccessMode,
        credential: &StatementCredential,
    ) -> Result<AuthorizedLocation> {
        match name {
            TableName::Path(path) => self.authorize_path(path, access_mode, credential),
            TableName::Named(parts) => {
                let name = self.qualify_name(SecurableType::Table, parts)?;
                let privileges = access_mode.get_required_privileges(SecurableType::Table);
                let securable = self.catalog.require_privileges(
                    &self.principal,
                    privileges,
                    SecurableType::Table,
                    &name,
                )?;
                self.catalog
                    .resolve_storage(&self.principal, &securable, None, access_mode)
            }
        }
    }

    /// Authorizes and opens a table that must exist.
    pub(crate) fn open_existing_table(
        &self,
        name: &TableName,
        access_mode: AccessMode,
    ) -> Result<DeltaTable> {
        let table = DeltaTable::open(
            &self
                .authorize_table(name, access_mode, &StatementCredential::default())?
                .location,
        )?;
        if table.version().is_none() {
            let error = Error::new(ErrorClass::TableNotFound, "there is no Delta table here");
            return Err(error.with_file(&table.root().to_string()));
        }
        Ok(table)
    }

    /// Authorizes and opens an existing table. `name_or_path` is a path if it contains `/`.
    pub fn open_table(&self, name_or_path: &str, access_mode: AccessMode) -> Result<DeltaTable> {
        self.open_existing_table(&parse_name_or_path(name_or_path)?, access_mode)
    }
}

fn is_valid_name_part(part: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&part.len())
        && !part.contains(|character: char| {
            matches!(character, '.' | '/' | ' ') || character.is_control()
        })
}

pub(crate) fn parse_name_or_path(name_or_path: &str) -> Result<TableName> {
    if name_or_path.contains('/') && !name_or_path.starts_with("delta.`") {
        return Ok(TableName::Path(name_or_path.to_owned()));
    }
    silt_parser::parse_table_name(name_or_path).map_err(|_| {
        Error::new(
            ErrorClass::Syntax,
            format!("`{name_or_path:.200}` is neither a table name nor a path"),
        )
        .with_hint("a path contains a `/`, as in ./orders")
    })
}

pub(crate) fn convert_credential(clause: &CredentialClause) -> StatementCredential {
    StatementCredential {
        name: clause.name.clone(),
        keys: clause.options.clone(),
        has_inline_keys: clause.has_inline_credential,
    }
}
