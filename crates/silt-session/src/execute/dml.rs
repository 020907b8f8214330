//! DELETE, UPDATE and MERGE.
//!
//! One query returns the new rows and the ids of the rows to remove. Each data file that contains such a row is
//! then rewritten without it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::filter;
use arrow::datatypes::{Int32Type, Int64Type};
use silt_catalog::AccessMode;
use silt_parser::ast::{
    Assignment, ClauseKind, DmlAction, DmlClause, DmlOperation, DmlStatement, Expr,
};
use silt_spark::{AssignedValue, QuerySettings, ROW_ID_COLUMN_COUNT};
use silt_table::operations::{DmlWriter, NewRows, RowCounts, RowPosition};
use silt_table::{ColumnGeneration, Operation, Snapshot, TableMetadata, Transaction};
use silt_types::{Error, ErrorClass, Result, is_same_name};

use super::query::RelationResolver;
use super::row_writer::cast_to_columns;
use crate::sources::TableSource;
use crate::{Session, StatementResult};

impl Session {
    pub(super) fn execute_dml(&self, statement: &DmlStatement) -> Result<StatementResult> {
        let mut table = self.open_existing_table(&statement.table, AccessMode::Write)?;
        let mut counts = RowCounts::default();
        table.commit_with_retry(Some(self.principal.name()), |snapshot| {
            let (transaction, attempt_counts) = self.prepare_dml(statement, snapshot)?;
            counts = attempt_counts;
            Ok(transaction)
        })?;
        let mut columns = vec![(
            "num_affected_rows",
            counts.updated + counts.deleted + counts.inserted,
        )];
        if matches!(statement.operation, DmlOperation::Merge { .. }) {
            columns.extend([
                ("num_updated_rows", counts.updated),
                ("num_deleted_rows", counts.deleted),
                ("num_inserted_rows", counts.inserted),
            ]);
        }
        Ok(StatementResult::from_counts(&columns))
    }

    /// Writes the new files, and returns the transaction unless no row changes.
    fn prepare_dml(
        &self,
        statement: &DmlStatement,
        snapshot: &Snapshot,
    ) -> Result<(Option<Transaction>, RowCounts)> {
        let target = Arc::new(TableSource::new(snapshot.clone(), self.progress.clone())?);
        let metadata = snapshot.get_metadata()?;
        let mut writer = DmlWriter::new(snapshot, &target.files, &self.create_compiler())?;
        let mut clause_columns = Vec::new();
        let mut clause_values = Vec::new();
        for clause in &statement.clauses {
            let (column_indices, values) = resolve_assignments(statement, clause, &metadata)?
                .into_iter()
                .unzip();
            clause_columns.push(column_indices);
            clause_values.push(values);
        }
        let resolver = RelationResolver::new(self);
        let settings = self.get_query_settings();
        let result = silt_spark::execute_dml_query(
            statement,
            target.clone(),
            &clause_values,
            &settings,
            &|relation| resolver.resolve_relation(relation),
        )?;
        for batch in result.batches {
            self.progress.cancellation.check_cancelled()?;
            apply_clauses(
                &mut writer,
                &batch?,
                &statement.clauses,
                &clause_columns,
                &settings,
            )?;
        }
        let counts = writer.row_counts();
        Ok((
            writer.into_transaction(convert_operation(statement), || {
                self.progress.cancellation.check_cancelled()
            })?,
            counts,
        ))
    }
}

fn convert_operation(statement: &DmlStatement) -> Operation {
    let predicate = statement.clauses[0]
        .condition
        .as_ref()
        .map(|condition| condition.sql.clone());
    match &statement.operation {
        DmlOperation::Delete => Operation::Delete { predicate },
        DmlOperation::Update => Operation::Update { predicate },
        DmlOperation::Merge { condition, .. } => Operation::Merge {
            predicate: Some(condition.sql.clone()),
        },
    }
}

/// Passes a batch of the DML query to `writer`. `clause_columns` has the indices of the columns that each clause
/// assigns.
fn apply_clauses(
    writer: &mut DmlWriter,
    batch: &RecordBatch,
    clauses: &[DmlClause],
    clause_columns: &[Vec<usize>],
    settings: &QuerySettings,
) -> Result<()> {
    let row_ids = &batch.columns()[..ROW_ID_COLUMN_COUNT];
    let clause_indices = batch
        .column(ROW_ID_COLUMN_COUNT)
        .as_primitive::<Int32Type>();
    let mut remaining_values = &batch.columns()[ROW_ID_COLUMN_COUNT + 1..];
    for (index, (clause, column_indices)) in clauses.iter().zip(clause_columns).enumerate() {
        let values;
        (values, remaining_values) = remaining_values.split_at(column_indices.len());
        let mask = BooleanArray::from_unary(clause_indices, |clause_index| {
            clause_index as usize == index
        });
        let row_count = mask.true_count();
        if row_count == 0 {
            continue;
        }
        if matches!(clause.action, DmlAction::Delete) {
            writer.delete_rows(&list_row_positions(row_ids, &mask))?;
            continue;
        }
        let columns = cast_to_columns(
            &filter_arrays(values, &mask)?,
            column_indices,
            writer.columns(),
            settings,
        )?;
        let rows = NewRows { columns, row_count };
        if clause.kind == ClauseKind::NotMatchedByTarget {
            writer.insert_rows(rows)?;
        } else {
            writer.update_rows(&list_row_positions(row_ids, &mask), rows)?;
        }
    }
    Ok(())
}

fn list_row_positions(row_ids: &[ArrayRef], mask: &BooleanArray) -> Vec<RowPosition> {
    let file_indices = row_ids[0].as_primitive::<Int64Type>();
    let row_indices = row_ids[1].as_primitive::<Int64Type>();
    let rows = (0..mask.len()).filter(|&row| mask.is_valid(row) && mask.value(row));
    rows.map(|row| RowPosition {
        file_index: file_indices.value(row) as usize,
        row_index: row_indices.value(row) as usize,
    })
    .collect()
}

fn filter_arrays(arrays: &[ArrayRef], mask: &BooleanArray) -> Result<Vec<ArrayRef>> {
    arrays
        .iter()
        .map(|array| filter(array, mask).map_err(Error::internal))
        .collect()
}

/// Returns the index and value of each column that `clause` writes. The others get their default or generated value.
fn resolve_assignments<'a>(
    statement: &DmlStatement,
    clause: &'a DmlClause,
    metadata: &'a TableMetadata,
) -> Result<Vec<(usize, AssignedValue<'a>)>> {
    let is_insert = clause.kind == ClauseKind::NotMatchedByTarget;
    let explicit_values = match &clause.action {
        DmlAction::Delete => return Ok(Vec::new()),
        DmlAction::AssignAll => BTreeMap::new(),
        DmlAction::Assign(assignments) => {
            index_assignments(assignments, &statement.alias, is_insert, metadata)?
        }
    };
    let mut values = Vec::new();
    for (index, column) in metadata.columns.iter().enumerate() {
        let value = match (
            explicit_values.get(&index),
            metadata.get_column_generation(column),
        ) {
            (Some(Expr::Default), _) | (None, Some(ColumnGeneration::Generated(_))) => continue,
            (Some(value), _) => AssignedValue::Expression(value),
            (None, None | Some(ColumnGeneration::Default(_)))
                if matches!(clause.action, DmlAction::AssignAll) =>
            {
                AssignedValue::SourceColumn(&column.name)
            }
            (None, _) if is_insert => continue,
            (None, _) => AssignedValue::TargetColumn(index),
        };
        values.push((index, value));
    }
    Ok(values)
}

/// Returns the assigned values by column index.
fn index_assignments<'a>(
    assignments: &'a [Assignment],
    target_alias: &str,
    is_insert: bool,
    metadata: &TableMetadata,
) -> Result<BTreeMap<usize, &'a Expr>> {
    let mut values = BTreeMap::new();
    for Assignment { column, value } in assignments {
        let name = match &column[..] {
            [name] => name,
            [qualifier, name] if is_same_name(qualifier, target_alias) => name,
            _ => {
                return Err(Error::unsupported(format!(
                    "assigning to a field of a struct (`{}`)",
                    column.join(".")
                ))
                .with_hint("assign the whole struct, with named_struct"));
            }
        };
        let index = metadata.find_column_index(name)?;
        if let Some(ColumnGeneration::Identity(identity)) =
            metadata.get_column_generation(&metadata.columns[index])
            && !(identity.allows_explicit_values && is_insert)
        {
            return Err(Error::new(
                ErrorClass::IdentityGiven,
                "an identity column cannot be assigned",
            )
            .with_column(name));
        }
        if values.insert(index, value).is_some() {
            return Err(Error::new(
                ErrorClass::DuplicateColumns,
                format!("the column `{name}` is assigned twice"),
            ));
        }
    }
    Ok(values)
}
