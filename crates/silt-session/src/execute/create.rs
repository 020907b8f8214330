//! CREATE TABLE.

use silt_catalog::{AccessMode, Catalog, Privilege, Securable, SecurableType, StatementCredential};
use silt_parser::ast::{CreateMode, CreateTable, TableName};
use silt_storage::Location;
use silt_table::operations::{self, RowWriter};
use silt_table::{DeltaTable, Snapshot, Transaction};
use silt_types::{Column, Error, ErrorClass, Result, SqlType};

use super::table_definition::{convert_catalog_options, convert_table_metadata};
use crate::{Session, StatementResult};

impl Session {
    pub(super) fn create_table(&self, create: &CreateTable) -> Result<StatementResult> {
        let name = match &create.name {
            TableName::Path(path) => {
                let root = self
                    .authorize_path(path, AccessMode::Write, &StatementCredential::default())?
                    .location;
                return self.create_table_at(create, &root);
            }
            TableName::Named(parts) => self.qualify_name(SecurableType::Table, parts)?,
        };
        if let Some(existing) =
            self.catalog
                .find_with_use_check(&self.principal, SecurableType::Table, &name)?
        {
            if create.mode != CreateMode::Replace && !self.is_uninitialized_table(&existing)? {
                return handle_existing_table(create, &name);
            }
            return self.replace_registered_table(create, &existing);
        }
        let securable = self.catalog.prepare_securable(
            &self.principal,
            SecurableType::Table,
            &name,
            &convert_catalog_options(create)?,
        )?;
        let root = self.get_writable_root(&securable)?;
        let table = DeltaTable::open(&root)?;
        let result = if table.version().is_some() && create.mode != CreateMode::Replace {
            validate_external_table(create, &table)?;
            StatementResult::empty()
        } else {
            self.create_table_at(create, &root)?
        };
        if self.catalog.register_securable(&securable, None)? {
            return Ok(result);
        }
        // Another session registered the name first.
        if securable.is_managed {
            Catalog::delete_directory(&root)?;
        }
        handle_existing_table(create, &name)
    }

    fn get_writable_root(&self, table: &Securable) -> Result<Location> {
        Ok(self
            .catalog
            .resolve_storage(&self.principal, table, None, AccessMode::Write)?
            .location)
    }

    /// Returns `true` if the principal's `silt load` registered `table` and never made its first commit.
    fn is_uninitialized_table(&self, table: &Securable) -> Result<bool> {
        Ok(table.owner == self.principal.name()
            && table.is_managed
            && DeltaTable::open(&self.get_writable_root(table)?)?
                .version()
                .is_none())
    }

    fn replace_registered_table(
        &self,
        create: &CreateTable,
        existing: &Securable,
    ) -> Result<StatementResult> {
        let privileges = [Privilege::Manage, Privilege::Modify, Privilege::Select];
        self.catalog.require_privileges(
            &self.principal,
            &privileges,
            SecurableType::Table,
            &existing.name,
        )?;
        if let Some((path, _)) = &create.location
            && Some(self.catalog.canonicalize_path(path)?.into()) != existing.url
        {
            return Err(Error::unsupported("replacing a table at another LOCATION")
                .with_hint("drop it first"));
        }
        let result = self.create_table_at(create, &self.get_writable_root(existing)?)?;
        if existing.has_secret() {
            self.catalog
                .set_stream_definition(&self.principal, &existing.name, None)?;
        }
        Ok(result)
    }

    /// Creates or replaces the Delta table at `root`, without changing the catalog.
    pub(super) fn create_table_at(
        &self,
        create: &CreateTable,
        root: &Location,
    ) -> Result<StatementResult> {
        let mut row_count = None;
        DeltaTable::open(root)?.commit_with_retry(Some(self.principal.name()), |snapshot| {
            row_count = None;
            match create.mode {
                CreateMode::IfNotExists if snapshot.version().is_some() => Ok(None),
                CreateMode::ErrorIfExists if snapshot.version().is_some() => {
                    Err(SecurableType::Table.create_already_exists_error(&root.to_string()))
                }
                _ => {
                    let (transaction, inserted_count) = self.prepare_create(create, snapshot)?;
                    row_count = inserted_count;
                    Ok(Some(transaction))
                }
            }
        })?;
        Ok(row_count.map_or_else(StatementResult::empty, StatementResult::from_inserted_rows))
    }

    /// Returns the transaction and, if there is a query, the number of rows that were written.
    fn prepare_create(
        &self,
        create: &CreateTable,
        snapshot: &Snapshot,
    ) -> Result<(Transaction, Option<u64>)> {
        let mut metadata = convert_table_metadata(create)?;
        let query_result = create
            .query
            .as_ref()
            .map(|query| self.execute_query(query))
            .transpose()?;
        if let Some(result) = &query_result
            && metadata.columns.is_empty()
        {
            metadata.columns = result.columns.iter().map(to_storable_column).collect();
        }
        let mut row_count = None;
        let write_rows = query_result.map(|result| {
            |writer: &mut RowWriter| {
                self.write_query_result(
                    writer,
                    result,
                    &Vec::from_iter(0..writer.columns().len()),
                )?;
                row_count = Some(writer.new_row_count());
                Ok(())
            }
        });
        let clustering_columns = create.cluster_columns.as_deref();
        let transaction = operations::create_table(
            snapshot,
            metadata,
            clustering_columns,
            &self.create_compiler(),
            write_rows,
        )?;
        Ok((transaction, row_count))
    }
}

fn handle_existing_table(create: &CreateTable, name: &str) -> Result<StatementResult> {
    if create.mode == CreateMode::IfNotExists {
        Ok(StatementResult::empty())
    } else {
        Err(SecurableType::Table.create_already_exists_error(name))
    }
}

fn to_storable_column(column: &Column) -> Column {
    let mut data_type = column.ty.clone();
    replace_void_types(&mut data_type);
    Column::new(&column.name, data_type)
}

/// Replaces VOID, the type of an untyped NULL, with STRING, because data files cannot store it.
fn replace_void_types(data_type: &mut SqlType) {
    match data_type {
        SqlType::Void => *data_type = SqlType::String,
        SqlType::Array { element, .. } => replace_void_types(element),
        SqlType::Map { key, value, .. } => {
            replace_void_types(key);
            replace_void_types(value);
        }
        SqlType::Struct(fields) => {
            for field in fields {
                replace_void_types(&mut field.ty);
            }
        }
        _ => {}
    }
}

/// Checks that `create` describes the table that already exists at its LOCATION, so that it can be registered.
fn validate_external_table(create: &CreateTable, table: &DeltaTable) -> Result<()> {
    let actual: Vec<_> = table
        .get_metadata()?
        .columns
        .iter()
        .map(format_column)
        .collect();
    let declared: Vec<_> = create
        .columns
        .iter()
        .map(|definition| format_column(&definition.column))
        .collect();
    if create.query.is_none() && (declared.is_empty() || declared == actual) {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::TableExists,
        format!(
            "a table with the columns ({}) is at that LOCATION",
            actual.join(", ")
        ),
    )
    .with_hint("omit the columns to register the existing table"))
}

fn format_column(column: &Column) -> String {
    format!("{} {}", column.name, column.ty).to_lowercase()
}
