//! The execution of each statement, as methods of the session.

mod alter;
pub mod catalog;
mod create;
mod describe;
mod dml;
pub mod files;
mod insert;
pub mod load;
mod maintenance;
mod query;
mod row_writer;
pub mod streaming_table;
mod table_definition;
pub mod view;

use silt_catalog::SecurableType;
use silt_parser::ast::Statement;
use silt_types::Result;

use crate::resolve::convert_credential;
use crate::{Session, StatementResult};

impl Session {
    pub(crate) fn execute_statement(&mut self, statement: Statement) -> Result<StatementResult> {
        match statement {
            Statement::Query(query) => self
                .execute_query(&query)
                .map(|rows| StatementResult::new(rows.columns, rows.batches)),
            Statement::CopyInto(copy) => self.execute_copy_into(*copy),
            Statement::CreateTable(create) => self.create_table(&create),
            Statement::CreateStreamingTable(create) => self.create_streaming_table(&create),
            Statement::Refresh { name, is_full } => self
                .refresh_streaming_table(&self.qualify_name(SecurableType::Table, &name)?, is_full),
            Statement::Insert(insert) => self.execute_insert(&insert),
            Statement::Dml(statement) => self.execute_dml(&statement),
            Statement::AlterTable(table, action) => self.alter_table(&table, &action),
            Statement::Truncate(table) => self.truncate_table(&table),
            Statement::Vacuum {
                table,
                retention,
                is_dry_run,
            } => self.vacuum_table(&table, retention, is_dry_run),
            Statement::Maintenance(table, statement) => {
                self.execute_maintenance(&table, &statement)
            }
            Statement::Describe(table, statement) => self.describe_table(&table, &statement),
            Statement::Catalog(statement) => self.execute_catalog_statement(statement),
            Statement::List {
                path,
                credential,
                limit,
            } => self.execute_list(&path, &convert_credential(&credential), limit),
            Statement::Set { key, value } => {
                let warning = self.set_config(&key, &value)?;
                Ok(StatementResult {
                    warnings: warning.into_iter().collect(),
                    ..StatementResult::empty()
                })
            }
        }
    }
}
