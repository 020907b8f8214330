//! Scripts, and the dispatch to each statement's grammar.

use silt_types::{Error, Result};

use super::Parser;
use super::token::Token;
use crate::ast::{ScriptStatement, Statement};

const STATEMENTS_HINT: &str = "docs/sql.md lists the statements";

/// The first keywords of Databricks statements that are not supported in every form.
const UNSUPPORTED_KEYWORDS: &[&str] = &[
    "ALTER", "ANALYZE", "BEGIN", "CACHE", "CONVERT", "CREATE", "DECLARE", "EXECUTE", "EXPLAIN",
    "FSCK", "GENERATE", "MSCK", "REORG", "SHOW", "SYNC", "UNDROP",
];

impl Parser<'_> {
    /// Parses statements until the end of the input.
    pub fn parse_script(&mut self) -> Result<Vec<ScriptStatement>> {
        let mut statements = Vec::new();
        loop {
            while self.consume(";") {}
            if self.is_at_end() {
                return Ok(statements);
            }
            let start = self.find_token_start();
            let statement = self.parse_statement()?;
            // Published examples omit the `;` before and after COPY INTO.
            let is_terminated = self.is_at_end()
                || self.is_at_phrase(&[";", "COPY INTO"])
                || (matches!(statement, Statement::CopyInto(_))
                    && self.is_at_any(&["CREATE", "SELECT"]));
            if !is_terminated {
                return Err(self.create_expected_error("the end of the statement"));
            }
            statements.push(ScriptStatement {
                statement,
                sql: self.format_source(start..self.previous_token_end()),
            });
        }
    }

    fn parse_statement(&mut self) -> Result<Statement> {
        if self.is_at_top_level_query() {
            return Ok(Statement::Query(Box::new(self.parse_query()?)));
        }
        let rules = [
            Self::parse_load_statement,
            Self::parse_dml_statement,
            Self::parse_catalog_statement,
            Self::parse_table_statement,
            Self::parse_session_statement,
        ];
        for parse_rule in rules {
            if let Some(statement) = parse_rule(self)? {
                return Ok(statement);
            }
        }
        if !self.is_at_any(UNSUPPORTED_KEYWORDS) {
            return Err(self
                .create_expected_error("a statement")
                .with_hint(STATEMENTS_HINT));
        }
        let mut keywords = Vec::new();
        while keywords.len() < 4
            && let Token::Word(keyword) = self.token
        {
            keywords.push(keyword);
            self.advance();
        }
        let error = Error::unsupported(format!("the statement `{:.100} ...`", keywords.join(" ")));
        Err(self.locate_error(error).with_hint(STATEMENTS_HINT))
    }

    fn parse_session_statement(&mut self) -> Result<Option<Statement>> {
        Ok(Some(if self.consume("LIST") {
            let path = self.parse_string()?;
            let credential = self.parse_credential()?;
            Statement::List {
                path,
                credential,
                limit: self.parse_clause("LIMIT", Self::parse_integer)?,
            }
        } else if self
            .consume_any(&["SET TIME ZONE", "SET TIMEZONE"])
            .is_some()
        {
            self.consume("=");
            let value = if self.consume("LOCAL") {
                "UTC".to_owned()
            } else {
                self.parse_option_value()?
            };
            Statement::Set {
                key: "spark.sql.session.timeZone".to_owned(),
                value,
            }
        } else if self.consume("SET") {
            Statement::Set {
                key: self.parse_option_key()?,
                value: self.parse_setting_value()?,
            }
        } else {
            return Ok(None);
        }))
    }

    /// Parses `= value`. An unquoted value extends to the next `;` or the end of the line.
    fn parse_setting_value(&mut self) -> Result<String> {
        if self.is_at("=")
            && matches!(
                self.look_ahead().token,
                Token::String(_) | Token::Parameter(_)
            )
        {
            self.advance();
            return self.parse_option_value();
        }
        self.parse_with_lexer(|lexer| {
            lexer.expect_symbol('=')?;
            Ok(lexer
                .take_while(|character| character != ';' && character != '\n')
                .trim()
                .to_owned())
        })
    }
}
