//! The parser for Databricks SQL, and one syntax tree for statements, queries and expressions.
//!
//! Other crates work on the [`ast`] and never scan SQL source. Where Delta metadata or the catalog must store SQL,
//! the tree keeps the source of the node, with parameters printed as literals, and that source is parsed again
//! when it is used.
//!
//! ```
//! use silt_parser::ast::Statement;
//!
//! let script = silt_parser::parse_script("DELETE FROM t WHERE id = 1; SELECT 1", &[], |_| Ok(()))?;
//! assert!(matches!(script[0].statement, Statement::Dml(_)));
//! assert_eq!(script[1].sql, "SELECT 1");
//! # Ok::<(), silt_types::Error>(())
//! ```

#![forbid(unsafe_code)]

pub mod ast;
mod lexical;
mod load_query;
mod parameter;
mod parser;
#[cfg(test)]
mod tests;

use silt_types::{Result, SqlType};

use ast::{Expr, Literal, Query, ScriptStatement, TableName};
pub use lexical::{
    is_script_complete, quote_name, quote_name_if_needed, quote_string, redact_secrets,
};
pub use load_query::LoadQuery;
pub use parameter::Parameter;
use parser::Parser;
pub use parser::{check_depth, is_binary_operator};

/// Rejects a literal whose value is invalid, such as `300Y`. The query engine defines the values of literals.
pub type LiteralValidator = fn(&Literal) -> Result<()>;

/// Parses every statement of `script`, so that a syntax error is found before any statement runs.
pub fn parse_script(
    script: &str,
    parameters: &[Parameter],
    validate_literal: LiteralValidator,
) -> Result<Vec<ScriptStatement>> {
    let parameters = parameters
        .iter()
        .map(Parameter::resolve_type)
        .collect::<Result<Vec<_>>>()?;
    Parser::new(script, &parameters, validate_literal)?.parse_script()
}

/// Parses `sql` as one query.
pub fn parse_query(sql: &str) -> Result<Query> {
    Parser::parse_all(sql, Parser::parse_query)
}

/// Parses `sql` as one expression.
pub fn parse_expression(sql: &str) -> Result<Expr> {
    Parser::parse_all(sql, Parser::parse_expression)
}

/// Parses `sql` as comma-separated expressions with optional aliases.
pub fn parse_select_items(sql: &str) -> Result<Vec<Expr>> {
    Parser::parse_all(sql, Parser::parse_select_items)
}

/// Parses `sql` as the content of parentheses: an expression with an optional alias, a lambda, a tuple or a query.
pub fn parse_operand(sql: &str) -> Result<Expr> {
    Parser::parse_all(sql, Parser::parse_operand)
}

/// Parses `sql` as the target type of a cast.
pub fn parse_cast_type(sql: &str) -> Result<SqlType> {
    Parser::parse_all(sql, Parser::parse_cast_type)
}

/// Parses `sql` as a qualified table name or ``delta.`path` ``.
pub fn parse_table_name(sql: &str) -> Result<TableName> {
    Parser::parse_all(sql, Parser::parse_table_name)
}

/// Parses `sql` as names that are separated by dots.
pub fn parse_qualified_name(sql: &str) -> Result<Vec<String>> {
    Parser::parse_all(sql, Parser::parse_object_name)
}
