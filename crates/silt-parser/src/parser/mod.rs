//! A recursive descent parser with one token of lookahead. Clone it to look further ahead.
//!
//! This module has the token handling. Each submodule adds the methods for one part of the grammar.

mod catalog;
mod dml;
mod expr;
mod literal;
mod load;
mod name;
mod option;
mod query;
mod relation;
mod special_form;
mod statement;
mod table;
mod table_definition;
mod token;
mod window;

use std::ops::Range;
use std::rc::Rc;

use silt_types::lexer::Lexer;
use silt_types::{Error, ErrorClass, Result, limits};

use crate::load_query::LoadSyntax;
use crate::parameter::TypedParameter;
use crate::{LiteralValidator, quote_name};
pub use expr::is_binary_operator;
use load::ParsedLoadSource;
use token::Token;

/// The maximum nesting depth of expressions.
const MAX_DEPTH: usize = 256;

#[derive(Clone)]
pub(crate) struct Parser<'a> {
    source: &'a str,
    parameters: &'a [TypedParameter],
    validate_literal: LiteralValidator,
    /// Positioned at the end of the previous token.
    before_token: Lexer<'a>,
    after_token: Lexer<'a>,
    token: Token<'a>,
    depth: usize,
    /// `true` where an unquoted `DEFAULT` is a keyword and not a column.
    allows_default: bool,
    /// Set while the query of a load is parsed.
    load_syntax: Option<LoadSyntax>,
    load_source: Option<Rc<ParsedLoadSource>>,
}

impl<'a> Parser<'a> {
    pub fn new(
        source: &'a str,
        parameters: &'a [TypedParameter],
        validate_literal: LiteralValidator,
    ) -> Result<Self> {
        if source.len() > limits::MAX_STATEMENT_BYTES {
            return Err(limits::create_statement_size_error());
        }
        let mut parser = Self {
            source,
            parameters,
            validate_literal,
            before_token: Lexer::new(source),
            after_token: Lexer::new(source),
            token: Token::End,
            depth: 0,
            allows_default: false,
            load_syntax: None,
            load_source: None,
        };
        parser.advance();
        Ok(parser)
    }

    /// Parses all of `source` with `parse_rule`. A final `;` is allowed.
    pub fn parse_all<T>(
        source: &'a str,
        parse_rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut parser = Self::new(source, &[], |_| Ok(()))?;
        let node = parse_rule(&mut parser)?;
        parser.consume(";");
        if parser.is_at_end() {
            Ok(node)
        } else {
            Err(parser.create_expected_error("the end"))
        }
    }

    /// Consumes and returns the current token.
    fn advance(&mut self) -> Token<'a> {
        self.before_token = self.after_token;
        let next = token::read_token(&mut self.after_token, &self.token, self.parameters);
        std::mem::replace(&mut self.token, next.unwrap_or_else(Token::Malformed))
    }

    /// Returns a parser that is one token further.
    fn look_ahead(&self) -> Self {
        let mut lookahead = self.clone();
        lookahead.advance();
        lookahead
    }

    /// Parses from the current token with the lexer, for syntax that does not consist of the parser's tokens.
    fn parse_with_lexer<T>(
        &mut self,
        parse_rule: impl FnOnce(&mut Lexer<'a>) -> Result<T>,
    ) -> Result<T> {
        let mut lexer = self.before_token;
        lexer.skip_whitespace()?;
        let node = parse_rule(&mut lexer)?;
        self.after_token = lexer;
        // The consumed source counts as an operand, so that `.1` after it is not a number.
        self.token = Token::Word("");
        self.advance();
        Ok(node)
    }

    fn is_at_end(&self) -> bool {
        matches!(self.token, Token::End)
    }

    /// Returns `true` if the current token is the keyword or symbol `expected`.
    fn is_at(&self, expected: &str) -> bool {
        matches!(self.token, Token::Word(token) | Token::Symbol(token) if token.eq_ignore_ascii_case(expected))
    }

    fn is_at_any(&self, candidates: &[&str]) -> bool {
        candidates.iter().any(|candidate| self.is_at(candidate))
    }

    /// Returns `true` if one of `phrases` comes next.
    fn is_at_phrase(&self, phrases: &[&'static str]) -> bool {
        self.clone().consume_any(phrases).is_some()
    }

    /// Consumes `phrase`, a sequence of space-separated keywords and symbols, if all of it comes next.
    fn consume(&mut self, phrase: &str) -> bool {
        let Some((first, remaining)) = phrase.split_once(' ') else {
            let is_next = self.is_at(phrase);
            if is_next {
                self.advance();
            }
            return is_next;
        };
        if !self.is_at(first) {
            return false;
        }
        let mut lookahead = self.look_ahead();
        let is_next = lookahead.consume(remaining);
        if is_next {
            *self = lookahead;
        }
        is_next
    }

    /// Consumes and returns the first of `phrases` that comes next.
    fn consume_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.consume(phrase))
    }

    /// Consumes the first phrase of `choices` that comes next, and returns its value.
    fn consume_choice<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices
            .iter()
            .find(|(phrase, _)| self.consume(phrase))
            .map(|(_, value)| *value)
    }

    fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.consume(phrase) {
            Ok(())
        } else {
            Err(self.create_expected_error(&format!("`{phrase}`")))
        }
    }

    /// Parses `phrase` and then `parse_rule`, if `phrase` comes next.
    fn parse_clause<T>(
        &mut self,
        phrase: &str,
        parse_rule: fn(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        if self.consume(phrase) {
            parse_rule(self).map(Some)
        } else {
            Ok(None)
        }
    }

    /// Parses `parse_rule` and then `)`.
    fn parse_until_close<T>(&mut self, parse_rule: fn(&mut Self) -> Result<T>) -> Result<T> {
        let node = parse_rule(self)?;
        self.expect(")")?;
        Ok(node)
    }

    /// Parses one or more items with commas between them.
    fn parse_comma_separated<T>(
        &mut self,
        mut parse_item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![parse_item(self)?];
        while self.consume(",") {
            items.push(parse_item(self)?);
        }
        Ok(items)
    }

    /// Parses `(item, ...)`, which may be empty.
    fn parse_list<T>(&mut self, parse_item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect("(")?;
        let items = if self.is_at(")") {
            Vec::new()
        } else {
            self.parse_comma_separated(parse_item)?
        };
        self.expect(")")?;
        Ok(items)
    }

    /// Runs a rule that can recurse. `depth_cost` is its stack usage, in levels of an expression.
    fn parse_nested<T>(
        &mut self,
        depth_cost: usize,
        parse_rule: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.depth += depth_cost;
        let result = if self.depth > MAX_DEPTH {
            Err(create_depth_error())
        } else {
            parse_rule(self)
        };
        self.depth -= depth_cost;
        result
    }

    /// Returns the byte offset of the current token.
    fn find_token_start(&self) -> usize {
        let mut lexer = self.before_token;
        if lexer.skip_whitespace().is_ok() {
            lexer.offset()
        } else {
            self.before_token.offset()
        }
    }

    /// Returns the byte offset after the last consumed token.
    fn previous_token_end(&self) -> usize {
        self.before_token.offset()
    }

    /// Returns the source in `span`, with parameters printed as literals and `IDENTIFIER(...)` as a name.
    fn format_source(&self, span: Range<usize>) -> String {
        let source = &self.source[span];
        let mut lexer = Lexer::new(source);
        let mut output = String::new();
        let mut copied_length = 0;
        let mut previous = Token::End;
        loop {
            let mut token_start = lexer;
            previous = match token::read_token(&mut lexer, &previous, self.parameters) {
                Ok(Token::End) | Err(_) => return output + &source[copied_length..],
                Ok(token) => token,
            };
            let printed = match &previous {
                Token::Parameter(parameter) => parameter.to_sql(),
                Token::Identifier(parts) => parts
                    .iter()
                    .map(|part| quote_name(part))
                    .collect::<Vec<_>>()
                    .join("."),
                _ => continue,
            };
            if token_start.skip_whitespace().is_ok() {
                output += &source[copied_length..token_start.offset()];
                output += &printed;
                copied_length = lexer.offset();
            }
        }
    }

    fn create_expected_error(&self, expected: &str) -> Error {
        match &self.token {
            Token::Malformed(error) => error.clone(),
            Token::Symbol(":") => self
                .before_token
                .create_expected_error(expected)
                .with_hint("pass a value for each `:name` parameter marker"),
            _ => self.before_token.create_expected_error(expected),
        }
    }

    fn create_error(&self, message: impl std::fmt::Display) -> Error {
        self.before_token.create_error(message)
    }

    /// Adds the line of the last consumed token to `error`.
    fn locate_error(&self, error: Error) -> Error {
        error.with_line(self.before_token.count_lines())
    }
}

/// Rejects an expression that is nested `depth` levels deep, if the parser would. It bounds trees that are not parsed.
pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        Err(create_depth_error())
    } else {
        Ok(())
    }
}

fn create_depth_error() -> Error {
    Error::new(
        ErrorClass::LimitExceeded,
        format!("the query is nested too deeply: the limit is {MAX_DEPTH} levels"),
    )
    .with_hint("split it into several statements, with a table for each step")
}
