//! INSERT.

use std::borrow::Cow;

use silt_catalog::AccessMode;
use silt_parser::ast::{Expr, Insert, Literal, Query};
use silt_parser::parse_expression;
use silt_table::operations::{RowWriter, append_rows, overwrite_rows};
use silt_table::{ColumnGeneration, Snapshot, TableMetadata, Transaction};
use silt_types::{Error, Result, ddl};

use crate::{Session, StatementResult};

impl Session {
    pub(super) fn execute_insert(&self, insert: &Insert) -> Result<StatementResult> {
        let mut table = self.open_existing_table(&insert.table, AccessMode::Write)?;
        let mut row_count = 0;
        table.commit_with_retry(Some(self.principal.name()), |snapshot| {
            row_count = 0;
            if let Some((app_id, version)) = &self.app_transaction
                && snapshot.read_app_version(app_id)? >= Some(*version)
            {
                return Ok(None);
            }
            let (transaction, inserted_count) = self.prepare_insert(insert, snapshot)?;
            row_count = inserted_count;
            Ok(Some(transaction))
        })?;
        Ok(StatementResult::from_inserted_rows(row_count))
    }

    /// Writes the data files, and returns the transaction with the row count.
    fn prepare_insert(&self, insert: &Insert, snapshot: &Snapshot) -> Result<(Transaction, u64)> {
        let metadata = snapshot.get_metadata()?;
        let mut writer = RowWriter::new(snapshot, &self.create_compiler())?;
        let result = self.execute_query(&*substitute_defaults(insert, &metadata)?)?;
        let column_indices = match &insert.columns {
            None if insert.is_by_name => {
                let names: Vec<_> = result
                    .columns
                    .iter()
                    .map(|column| column.name.clone())
                    .collect();
                find_column_indices(&metadata, &names)?
            }
            _ => find_positional_columns(insert, &metadata, result.columns.len())?,
        };
        self.write_query_result(&mut writer, result, &column_indices)?;
        let row_count = writer.new_row_count();
        let mut transaction = if insert.is_overwrite {
            overwrite_rows(snapshot, writer)?
        } else {
            append_rows(snapshot, writer)?
        };
        if let Some((app_id, version)) = &self.app_transaction {
            transaction.set_app_version(app_id.clone(), *version);
        }
        Ok((transaction, row_count))
    }
}

fn find_column_indices(metadata: &TableMetadata, names: &[String]) -> Result<Vec<usize>> {
    ddl::check_names(names.iter().map(String::as_str))?;
    names
        .iter()
        .map(|name| metadata.find_column_index(name))
        .collect()
}

/// Returns the columns that receive `value_count` values by position. A shorter row skips the computed columns.
fn find_positional_columns(
    insert: &Insert,
    metadata: &TableMetadata,
    value_count: usize,
) -> Result<Vec<usize>> {
    if let Some(names) = &insert.columns {
        return find_column_indices(metadata, names);
    }
    let has_all_values = value_count == metadata.columns.len();
    Ok((0..metadata.columns.len())
        .filter(|&index| has_all_values || !metadata.is_computed_column(index))
        .collect())
}

/// Returns the query with each `DEFAULT` in its VALUES list replaced with the default of the column that it fills.
fn substitute_defaults<'a>(insert: &'a Insert, metadata: &TableMetadata) -> Result<Cow<'a, Query>> {
    let has_default = insert
        .query
        .as_values()
        .is_some_and(|rows| rows.iter().flatten().any(is_default));
    if !has_default || (insert.is_by_name && insert.columns.is_none()) {
        return Ok(Cow::Borrowed(&insert.query));
    }
    let mut query = insert.query.clone();
    if let Some(rows) = query.as_values_mut() {
        let column_indices = find_positional_columns(insert, metadata, rows[0].len())?;
        for row in rows {
            for (index, value) in row
                .iter_mut()
                .enumerate()
                .filter(|(_, value)| is_default(value))
            {
                *value = match column_indices.get(index) {
                    Some(&column_index) => parse_default(metadata, column_index)?,
                    // The writer reports the surplus value.
                    None => Expr::Literal(Literal::Null),
                };
            }
        }
    }
    Ok(Cow::Owned(query))
}

fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Default)
}

fn parse_default(metadata: &TableMetadata, column_index: usize) -> Result<Expr> {
    let column = &metadata.columns[column_index];
    match metadata.get_column_generation(column) {
        // Without the cast, `DEFAULT 1` on a STRING column would make the other rows' strings integers.
        Some(ColumnGeneration::Default(sql)) => {
            Ok(Expr::new_cast(parse_expression(&sql)?, column.ty.clone()))
        }
        Some(ColumnGeneration::Generated(_) | ColumnGeneration::Identity(_)) => Err(
            Error::unsupported("DEFAULT for a generated or identity column")
                .with_column(&column.name)
                .with_hint("omit the column from the list"),
        ),
        None => Ok(Expr::Literal(Literal::Null)),
    }
}
