//! Converts the clauses of CREATE and ALTER TABLE to Delta metadata.
//!
//! Delta stores defaults, generation expressions and constraints as SQL, so their source is stored.

use silt_catalog::SecurableOptions;
use silt_parser::ast::{ColumnDefinition, CreateTable};
use silt_table::{ColumnGeneration, Identity, TableMetadata};
use silt_types::{Column, Error, Result};

/// Returns the table's catalog entry.
pub fn convert_catalog_options(create: &CreateTable) -> Result<SecurableOptions> {
    let mut options = SecurableOptions {
        comment: create.comment.clone(),
        ..SecurableOptions::default()
    };
    if let Some((path, credential)) = &create.location {
        if !credential.options.is_empty() {
            return Err(Error::unsupported("inline keys for a table's LOCATION")
                .with_hint("name a storage credential"));
        }
        options.path = Some(path.clone());
        options.credential.clone_from(&credential.name);
    }
    Ok(options)
}

/// Returns the declared metadata, before validation and before the protocol is chosen.
pub fn convert_table_metadata(create: &CreateTable) -> Result<TableMetadata> {
    let mut metadata = TableMetadata {
        columns: create.columns.iter().map(convert_column).collect(),
        partition_columns: create.partition_columns.clone(),
        comment: create.comment.clone(),
        ..TableMetadata::default()
    };
    for (key, value) in &create.properties {
        metadata.set_user_property(key, value)?;
    }
    for (name, condition) in &create.checks {
        metadata.set_check_constraint(name, &condition.sql);
    }
    Ok(metadata)
}

/// Returns the column with its default, generation expression or identity sequence in its metadata.
pub fn convert_column(definition: &ColumnDefinition) -> Column {
    let mut column = definition.column.clone();
    if let Some(default) = &definition.default {
        ColumnGeneration::Default(default.sql.clone()).add_to_column(&mut column);
    }
    if let Some(generated) = &definition.generated {
        ColumnGeneration::Generated(generated.sql.clone()).add_to_column(&mut column);
    }
    if let Some(identity) = &definition.identity {
        let identity = Identity {
            start: identity.start,
            step: identity.step,
            high_water_mark: None,
            allows_explicit_values: identity.allows_explicit_values,
        };
        ColumnGeneration::Identity(identity).add_to_column(&mut column);
    }
    column
}
