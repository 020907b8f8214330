//! TRUNCATE, VACUUM, OPTIMIZE, RESTORE, and the statements that edit a table's load history.

use std::time::Duration;

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use silt_catalog::{AccessMode, StatementCredential};
use silt_parser::ast::{Expr, MaintenanceStatement, TableName};
use silt_spark::Expression;
use silt_table::operations::{self, Compaction};
use silt_table::{AddFile, Snapshot, Transaction};
use silt_types::{Error, ErrorClass, Result, SqlType};

use crate::result::create_batch;
use crate::{Session, StatementResult, row};

impl Session {
    /// Commits the removal of every data file. It deletes no file from storage.
    pub(super) fn truncate_table(&self, name: &TableName) -> Result<StatementResult> {
        self.commit_operation(name, |snapshot| {
            operations::truncate_table(snapshot).map(Some)
        })
    }

    /// Deletes from storage the files that no version within `retention` needs. It commits nothing.
    pub(super) fn vacuum_table(
        &self,
        name: &TableName,
        retention: Option<Duration>,
        is_dry_run: bool,
    ) -> Result<StatementResult> {
        let table = self.open_existing_table(name, AccessMode::Write)?;
        if is_dry_run {
            let files = operations::list_expired_files(&table, retention)?;
            return StatementResult::from_rows(
                "path STRING",
                files.into_iter().map(|file| row![String::from(file.url)]),
            );
        }
        let files = operations::vacuum_table(&table, retention)?;
        let file_count = files.len() as u64;
        let byte_count = files.iter().map(|file| file.size).sum();
        Ok(StatementResult::from_counts(&[
            ("num_deleted_files", file_count),
            ("num_deleted_bytes", byte_count),
        ]))
    }

    pub(super) fn execute_maintenance(
        &self,
        name: &TableName,
        statement: &MaintenanceStatement,
    ) -> Result<StatementResult> {
        let result = self.commit_operation(name, |snapshot| {
            self.prepare_maintenance(snapshot, statement)
        })?;
        Ok(match statement {
            MaintenanceStatement::Optimize {
                has_zorder: true, ..
            } => result.with_warning(
                "ZORDER BY has no effect: silt compacts small files and does not sort their rows",
            ),
            _ => result,
        })
    }

    /// Commits the result of `create_transaction`, and returns its metrics and version as a row.
    fn commit_operation(
        &self,
        name: &TableName,
        create_transaction: impl FnMut(&Snapshot) -> Result<Option<Transaction>>,
    ) -> Result<StatementResult> {
        let mut table = self.open_existing_table(name, AccessMode::Write)?;
        let Some(metrics) =
            table.commit_with_retry(Some(self.principal.name()), create_transaction)?
        else {
            return Ok(StatementResult::empty().with_warning("there was nothing to change"));
        };
        let mut counts: Vec<_> = metrics
            .into_iter()
            .map(|(metric, count)| (metric.column_name(), count))
            .collect();
        if let Some(version) = table.version() {
            counts.push(("version", version));
        }
        Ok(StatementResult::from_counts(&counts))
    }

    fn prepare_maintenance(
        &self,
        snapshot: &Snapshot,
        statement: &MaintenanceStatement,
    ) -> Result<Option<Transaction>> {
        match statement {
            MaintenanceStatement::ForgetLoads(pattern) => {
                operations::forget_loads(snapshot, pattern.as_deref())
            }
            MaintenanceStatement::UndoLoads(pattern) => operations::undo_loads(snapshot, pattern),
            MaintenanceStatement::RelocateLoads { old_path, new_path } => {
                let old_url = self.catalog.canonicalize_path(old_path)?;
                let new_location = self
                    .authorize_path(new_path, AccessMode::Read, &StatementCredential::default())?
                    .location;
                operations::relocate_loads(snapshot, &old_url, &new_location)
            }
            MaintenanceStatement::Optimize {
                is_full, condition, ..
            } => {
                let files = match condition {
                    Some(condition) => self.filter_files_by_partition(snapshot, condition)?,
                    None => snapshot.list_files()?,
                };
                operations::optimize_files(
                    snapshot,
                    files,
                    if *is_full {
                        Compaction::Full
                    } else {
                        Compaction::SmallFiles
                    },
                )
            }
            MaintenanceStatement::RestoreVersion(version) => {
                operations::restore_table(snapshot, &snapshot.open_at_version(*version)?).map(Some)
            }
            MaintenanceStatement::RestoreTimestamp(timestamp) => operations::restore_table(
                snapshot,
                &snapshot.open_at_timestamp(self.evaluate_timestamp(timestamp)?)?,
            )
            .map(Some),
        }
    }

    /// Returns the value of a constant expression in microseconds since the epoch.
    fn evaluate_timestamp(&self, timestamp: &Expr) -> Result<i64> {
        let expression = Expression::compile(
            timestamp,
            &[],
            Some(&SqlType::Timestamp),
            &self.get_query_settings(),
        )?;
        let values = expression.evaluate(&create_batch(&[], Vec::new(), 1)?)?;
        let value = values
            .as_primitive::<TimestampMicrosecondType>()
            .iter()
            .next()
            .flatten();
        value.ok_or_else(|| {
            Error::new(
                ErrorClass::InvalidParameterValue,
                "the value of TIMESTAMP AS OF is NULL",
            )
        })
    }

    /// Returns the data files whose partition values satisfy `condition`.
    fn filter_files_by_partition(
        &self,
        snapshot: &Snapshot,
        condition: &Expr,
    ) -> Result<Vec<AddFile>> {
        let metadata = snapshot.get_metadata()?;
        let partition_indices = metadata.list_partition_indices();
        let columns: Vec<_> = partition_indices
            .iter()
            .map(|&index| metadata.columns[index].clone())
            .collect();
        let predicate = Expression::compile(
            condition,
            &columns,
            Some(&SqlType::Boolean),
            &self.get_query_settings(),
        )
        .map_err(|error| match error.class() {
            ErrorClass::UnresolvedColumn => {
                error.with_hint("the WHERE clause of OPTIMIZE may name only partition columns")
            }
            _ => error,
        })?;
        let mut files = Vec::new();
        for file in snapshot.list_files()? {
            let partition_values =
                create_batch(&columns, snapshot.get_partition_values(&file)?, 1)?;
            if predicate
                .evaluate(&partition_values)?
                .as_boolean()
                .true_count()
                > 0
            {
                files.push(file);
            }
        }
        Ok(files)
    }
}
