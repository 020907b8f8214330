//! ALTER TABLE for columns, constraints and properties.

use arrow::array::{ArrayRef, RecordBatch};
use silt_types::schema_adapter::{self, SchemaAdapter};
use silt_types::text::ParseOptions;
use silt_types::{
    Column, Error, ErrorClass, Result, SqlType, TypeSource, find_column, is_same_name,
};

use super::rewrite::rewrite_with_schema;
use crate::constraints::{ExpressionCompiler, WriteConstraints};
use crate::delta::{Operation, ReadSet, Snapshot, Transaction};
use crate::metadata::{ColumnGeneration, TableMetadata, properties};

/// A change to a table's metadata.
#[derive(Clone, Debug)]
pub enum MetadataChange<'a> {
    /// Appends columns to the schema.
    AddColumns(Vec<Column>),
    /// Drops columns. With `if_exists`, an unknown name is ignored.
    DropColumns {
        names: &'a [String],
        if_exists: bool,
    },
    /// Renames a column.
    RenameColumn { name: &'a str, new_name: &'a str },
    /// Changes a column's type, and rewrites the data files. `char_type` is a declared CHAR or VARCHAR type.
    SetColumnType {
        name: &'a str,
        data_type: &'a SqlType,
        char_type: Option<&'a str>,
    },
    /// Drops or sets NOT NULL.
    SetColumnNullable { name: &'a str, is_nullable: bool },
    /// Sets or drops the SQL of a column's default value.
    SetColumnDefault { name: &'a str, sql: Option<&'a str> },
    /// Sets a column's comment.
    SetColumnComment { name: &'a str, comment: &'a str },
    /// Adds a CHECK constraint, which the existing rows must satisfy.
    AddCheck { name: &'a str, sql: &'a str },
    /// Drops a CHECK constraint. With `if_exists`, an unknown name is ignored.
    DropCheck { name: &'a str, if_exists: bool },
    /// Sets table properties.
    SetProperties(&'a [(String, String)]),
    /// Removes table properties.
    UnsetProperties(&'a [String]),
    /// Sets or removes the table's comment.
    SetComment(Option<&'a str>),
}

impl MetadataChange<'_> {
    fn to_operation(&self) -> Operation {
        match self {
            Self::AddColumns(_) => Operation::AddColumns,
            Self::DropColumns { .. } => Operation::DropColumns,
            Self::RenameColumn { .. } => Operation::RenameColumn,
            Self::SetColumnType { .. }
            | Self::SetColumnNullable { .. }
            | Self::SetColumnDefault { .. }
            | Self::SetColumnComment { .. } => Operation::ChangeColumn,
            Self::AddCheck { .. } => Operation::AddConstraint,
            Self::DropCheck { .. } => Operation::DropConstraint,
            Self::SetProperties(_) | Self::SetComment(_) => Operation::SetProperties,
            Self::UnsetProperties(_) => Operation::UnsetProperties,
        }
    }
}

/// Applies `change`, after it has validated or rewritten the existing rows if the change affects them.
pub fn alter_table(
    snapshot: &Snapshot,
    change: &MetadataChange,
    compiler: &dyn ExpressionCompiler,
) -> Result<Option<Transaction>> {
    let mut previous = (*snapshot.get_metadata()?).clone();
    let removes_name = matches!(
        change,
        MetadataChange::DropColumns { .. } | MetadataChange::RenameColumn { .. }
    );
    if removes_name {
        previous.enable_column_mapping()?;
    }
    let mut metadata = previous.clone();
    apply_change(snapshot, &mut metadata, change)?;
    metadata.validate_and_upgrade_protocol(Some(&previous))?;
    let constraints = match WriteConstraints::compile(&metadata, &[], compiler) {
        Err(error) if removes_name && error.class() == ErrorClass::UnresolvedColumn => {
            return Err(error.with_hint(
                "a constraint or a generated column needs this column; drop that first",
            ));
        }
        result => result?,
    };
    let mut transaction = snapshot.begin_transaction(change.to_operation());
    match change {
        MetadataChange::SetColumnType { name, .. }
            if let index = metadata.find_column_index(name)?
                && metadata.columns[index].ty != previous.columns[index].ty =>
        {
            transaction = rewrite_column(snapshot, &metadata, index, &constraints)?;
            transaction.set_read_set(ReadSet::WholeTable);
        }
        MetadataChange::AddCheck { .. }
        | MetadataChange::SetColumnNullable {
            is_nullable: false, ..
        }
        | MetadataChange::SetColumnType {
            char_type: Some(_), ..
        } => {
            validate_existing_rows(snapshot, &metadata, &constraints)?;
            transaction.set_read_set(ReadSet::WholeTable);
        }
        // Such a column can be added only to an empty table, so a concurrent append conflicts.
        MetadataChange::AddColumns(columns) if columns.iter().any(requires_values) => {
            transaction.set_read_set(ReadSet::WholeTable);
        }
        _ => {}
    }
    if metadata == *snapshot.get_metadata()? {
        return Ok(None);
    }
    transaction.set_metadata(metadata);
    Ok(Some(transaction))
}

/// Returns `true` if NULL would be an incorrect value for `column` in existing rows.
fn requires_values(column: &Column) -> bool {
    !column.nullable || !ColumnGeneration::list_declared_features(column).is_empty()
}

fn apply_change(
    snapshot: &Snapshot,
    metadata: &mut TableMetadata,
    change: &MetadataChange,
) -> Result<()> {
    match *change {
        MetadataChange::AddColumns(ref columns) => add_columns(snapshot, metadata, columns)?,
        MetadataChange::DropColumns { names, if_exists } => {
            for name in names {
                if !if_exists || find_column(&metadata.columns, name).is_some() {
                    drop_column(snapshot, metadata, name)?;
                }
            }
        }
        MetadataChange::RenameColumn { name, new_name } => {
            get_column_mut(metadata, name)?.name = new_name.to_owned();
            for partition_column in metadata
                .partition_columns
                .iter_mut()
                .filter(|column| is_same_name(column, name))
            {
                *partition_column = new_name.to_owned();
            }
            metadata.update_statistics_columns(name, Some(new_name));
        }
        MetadataChange::SetColumnType {
            name,
            data_type,
            char_type,
        } => {
            let column = get_column_mut(metadata, name)?;
            column.ty = data_type.clone();
            column.type_source = TypeSource::Declared;
            set_column_metadata(column, "delta.typeChanges", None);
            set_column_metadata(column, Column::VARCHAR_KEY, char_type);
        }
        MetadataChange::SetColumnNullable { name, is_nullable } => {
            get_column_mut(metadata, name)?.nullable = is_nullable;
        }
        MetadataChange::SetColumnDefault { name, sql } => {
            let column = get_column_mut(metadata, name)?;
            ColumnGeneration::remove_default(column);
            if let Some(sql) = sql {
                ColumnGeneration::Default(sql.to_owned()).add_to_column(column);
            }
        }
        MetadataChange::SetColumnComment { name, comment } => {
            set_column_metadata(get_column_mut(metadata, name)?, "comment", Some(comment));
        }
        MetadataChange::AddCheck { name, sql } => {
            if metadata.set_check_constraint(name, sql).is_some() {
                return Err(Error::new(
                    ErrorClass::ObjectExists,
                    format!("the constraint `{name}` exists already"),
                ));
            }
        }
        MetadataChange::DropCheck { name, if_exists } => {
            if metadata.remove_check_constraint(name).is_none() && !if_exists {
                return Err(Error::new(
                    ErrorClass::ObjectNotFound,
                    format!("there is no constraint `{name}`"),
                ));
            }
        }
        MetadataChange::SetProperties(pairs) => {
            for (key, value) in pairs {
                metadata.set_user_property(key, value)?;
            }
        }
        MetadataChange::UnsetProperties(keys) => {
            for key in keys {
                properties::validate_user_key(key)?;
                metadata.properties.remove(key);
            }
        }
        MetadataChange::SetComment(comment) => metadata.comment = comment.map(str::to_owned),
    }
    Ok(())
}

fn get_column_mut<'a>(metadata: &'a mut TableMetadata, name: &str) -> Result<&'a mut Column> {
    let index = metadata.find_column_index(name)?;
    Ok(&mut metadata.columns[index])
}

fn set_column_metadata(column: &mut Column, key: &str, value: Option<&str>) {
    column.metadata.shift_remove(key);
    if let Some(value) = value {
        column.metadata.insert(key.to_owned(), value.into());
    }
}

fn add_columns(
    snapshot: &Snapshot,
    metadata: &mut TableMetadata,
    columns: &[Column],
) -> Result<()> {
    if let Some(column) = columns.iter().find(|column| requires_values(column))
        && !snapshot.list_files()?.is_empty()
    {
        return Err(Error::unsupported(
            "adding a NOT NULL, generated or defaulted column to a table with rows",
        )
        .with_column(&column.name)
        .with_hint(
            "add it without these clauses, then use ALTER COLUMN to SET DEFAULT or SET NOT NULL",
        ));
    }
    metadata.columns.extend_from_slice(columns);
    Ok(())
}

fn drop_column(snapshot: &Snapshot, metadata: &mut TableMetadata, name: &str) -> Result<()> {
    let index = metadata.find_column_index(name)?;
    let physical_name = metadata.get_physical_name(index);
    let clustering = snapshot.read_clustering()?;
    if metadata.columns.len() == 1
        || clustering
            .column_paths
            .iter()
            .any(|path| path.first() == Some(&physical_name))
    {
        return Err(
            Error::unsupported("dropping a clustering column, or the only column,")
                .with_column(name),
        );
    }
    metadata.columns.remove(index);
    metadata.update_statistics_columns(name, None);
    Ok(())
}

/// Rewrites every data file with the new type of the column at `index`.
fn rewrite_column(
    snapshot: &Snapshot,
    metadata: &TableMetadata,
    index: usize,
    constraints: &WriteConstraints,
) -> Result<Transaction> {
    if metadata.is_computed_column(index) || constraints.is_generation_input(index) {
        let action = "changing the type of a generated or identity column, or of one that another is generated from,";
        return Err(Error::unsupported(action).with_column(&metadata.columns[index].name));
    }
    let rewrite = rewrite_with_schema(snapshot, metadata, &|batch| {
        constraints.apply_or_fail(cast_column(batch, &metadata.columns, index)?, &[])
    })?;
    rewrite.into_transaction(snapshot, Operation::ChangeColumn)
}

/// Casts the column at `index` to its type in `columns`. As in a load, the cast must be lossless.
fn cast_column(batch: &RecordBatch, columns: &[Column], index: usize) -> Result<Vec<ArrayRef>> {
    let adapter = SchemaAdapter {
        parse_options: &ParseOptions::default(),
        field_mapping: &schema_adapter::map_fields_by_name,
        report_unknown_fields: true,
    };
    let input = batch.project(&[index]).map_err(Error::internal)?;
    let mut errors = Vec::new();
    let output = adapter.adapt_fields(
        input.schema_ref().fields(),
        input.columns(),
        &columns[index..=index],
        &mut errors,
    )?;
    if let Some((_, error)) = errors.first() {
        return Err(error.to_error().with_hint(
            "nothing was changed; correct the value, or choose a type that can store it",
        ));
    }
    let mut arrays = batch.columns().to_vec();
    arrays.splice(index..=index, output.into_iter().flatten());
    Ok(arrays)
}

fn validate_existing_rows(
    snapshot: &Snapshot,
    metadata: &TableMetadata,
    constraints: &WriteConstraints,
) -> Result<()> {
    let projection = Vec::from_iter(0..metadata.columns.len());
    for (_, batches) in snapshot
        .scan_files(snapshot.list_files()?.into(), &projection, 1)
        .start_stream(0)
    {
        for batch in batches? {
            constraints.apply_or_fail(batch?.columns().to_vec(), &[])?;
        }
    }
    Ok(())
}
