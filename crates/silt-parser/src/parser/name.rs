//! Names and data types.

use silt_types::lexer::{self, Lexer};
use silt_types::{Result, SqlType, ddl};

use super::Parser;
use super::token::Token;
use crate::ast::TableName;

impl Parser<'_> {
    pub(super) fn is_at_name(&self) -> bool {
        matches!(
            self.token,
            Token::Word(_) | Token::QuotedName(_) | Token::Identifier(_)
        )
    }

    /// Parses an unqualified name in a query.
    pub(super) fn parse_name(&mut self) -> Result<String> {
        let name = match &self.token {
            Token::Word(word) => (*word).to_owned(),
            Token::QuotedName(name) => name.clone(),
            Token::Identifier(parts) if let [name] = &parts[..] => name.clone(),
            _ => return Err(self.create_expected_error("a name")),
        };
        self.advance();
        Ok(name)
    }

    /// Parses an unqualified name where no expression is allowed. It may resemble a number, and may not be empty.
    pub(super) fn parse_simple_name(&mut self) -> Result<String> {
        if matches!(
            self.token,
            Token::Identifier(_) | Token::Parameter(_) | Token::Malformed(_)
        ) {
            self.parse_name()
        } else {
            self.parse_with_lexer(Lexer::parse_name)
        }
    }

    pub(super) fn parse_simple_names(&mut self) -> Result<Vec<String>> {
        self.parse_list(Self::parse_simple_name)
    }

    /// Parses `a.b.c` in a query.
    pub(super) fn parse_qualified_name(&mut self) -> Result<Vec<String>> {
        self.parse_name_parts(Self::parse_name)
    }

    /// Parses `a.b.c` where no expression is allowed.
    pub fn parse_object_name(&mut self) -> Result<Vec<String>> {
        self.parse_name_parts(Self::parse_simple_name)
    }

    fn parse_name_parts(
        &mut self,
        parse_part: fn(&mut Self) -> Result<String>,
    ) -> Result<Vec<String>> {
        let mut parts = Vec::new();
        loop {
            if let Token::Identifier(identifier_parts) = &self.token {
                parts.extend_from_slice(identifier_parts);
                self.advance();
            } else {
                parts.push(parse_part(self)?);
            }
            if !self.consume(".") {
                return Ok(parts);
            }
        }
    }

    /// Parses a qualified name or ``delta.`path` ``. A path that contains `/` needs no backticks.
    pub fn parse_table_name(&mut self) -> Result<TableName> {
        if let Token::Identifier(parts) = &self.token
            && let [format, path] = &parts[..]
            && format.eq_ignore_ascii_case("delta")
        {
            let path = path.clone();
            self.advance();
            return Ok(TableName::Path(path));
        }
        let mut lookahead = self.clone();
        if self.is_at("delta")
            && let Some(path) = lookahead.parse_with_lexer(parse_delta_path)?
        {
            *self = lookahead;
            return Ok(TableName::Path(path));
        }
        self.parse_object_name().map(TableName::Named)
    }

    /// Parses the target type of a cast.
    pub fn parse_cast_type(&mut self) -> Result<SqlType> {
        if self.consume("VOID") {
            return Ok(SqlType::Void);
        }
        // A cast ignores the length of VARCHAR, so it is optional.
        if self.is_at("VARCHAR") && !self.look_ahead().is_at("(") {
            self.advance();
            return Ok(SqlType::String);
        }
        Ok(self
            .parse_with_lexer(|lexer| ddl::parse_data_type(lexer, 0))?
            .0)
    }
}

/// Returns `None` if `delta` is the name of a table, schema or catalog.
fn parse_delta_path(lexer: &mut Lexer) -> Result<Option<String>> {
    if !lexer.consume_keywords("delta") || !lexer.consume_symbol('.') {
        return Ok(None);
    }
    let is_quoted = lexer.remaining().trim_start().starts_with('`');
    let path = if is_quoted {
        lexer.parse_name()?
    } else {
        lexer
            .take_while(|character| !character.is_whitespace() && !"(;".contains(character))
            .to_owned()
    };
    let is_path =
        path.contains('/') || (is_quoted && !matches!(lexer.peek(), Ok(lexer::Token::Symbol('.'))));
    Ok(is_path.then_some(path))
}
