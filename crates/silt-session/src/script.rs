//! Parses a script, and validates the syntax that the query engine, the catalog and the scheduler define.

use silt_parser::Parameter;
use silt_parser::ast::{CatalogStatement, ScriptStatement, Statement};
use silt_types::Result;

use crate::execute::catalog::parse_privileges;
use crate::schedule::Schedule;

/// Parses all statements of `script`. If it succeeds, no statement has a syntax error.
pub fn parse_script(script: &str, parameters: &[Parameter]) -> Result<Vec<ScriptStatement>> {
    let statements = silt_parser::parse_script(script, parameters, silt_spark::validate_literal)?;
    for ScriptStatement { statement, .. } in &statements {
        match statement {
            Statement::Catalog(CatalogStatement::SetGrants { privileges, .. }) => {
                parse_privileges(privileges)?;
            }
            Statement::CreateStreamingTable(create)
                if let Some(clause) = &create.table.schedule =>
            {
                Schedule::from_clause(clause)?;
            }
            _ => {}
        }
    }
    Ok(statements)
}
