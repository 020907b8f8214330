//! Constant arguments of statements: strings, counts, option lists and credentials.

use std::collections::BTreeMap;

use silt_types::Result;
use silt_types::lexer::Lexer;

use super::Parser;
use super::token::Token;
use crate::ast::{CredentialClause, KeyValuePairs, Literal};

impl Parser<'_> {
    /// Returns the value of the current token if it is a string literal or a STRING parameter.
    pub(super) fn peek_string(&self) -> Option<&str> {
        match &self.token {
            Token::String(value) => Some(value),
            Token::Parameter(parameter) => parameter.as_string(),
            _ => None,
        }
    }

    /// Returns the current token if it is a number without a suffix or a non-negative INT parameter.
    pub(super) fn peek_numeral(&self) -> Option<&str> {
        match &self.token {
            Token::Number(numeral, "") => Some(numeral),
            Token::Parameter(parameter)
                if let Some(Literal::Number { numeral, .. }) = parameter.as_literal() =>
            {
                Some(numeral)
            }
            _ => None,
        }
    }

    pub(super) fn consume_string(&mut self) -> Option<String> {
        let value = self.peek_string()?.to_owned();
        self.advance();
        Some(value)
    }

    pub(super) fn parse_string(&mut self) -> Result<String> {
        self.consume_string()
            .ok_or_else(|| self.create_expected_error("a quoted string"))
    }

    pub(super) fn parse_string_or_null(&mut self) -> Result<Option<String>> {
        if self.consume("NULL") {
            Ok(None)
        } else {
            self.parse_string().map(Some)
        }
    }

    /// Parses an integer without a sign.
    pub(super) fn parse_integer<T: std::str::FromStr>(&mut self) -> Result<T> {
        let value = self.peek_numeral().and_then(|numeral| numeral.parse().ok());
        let value = value.ok_or_else(|| self.create_expected_error("a whole number"))?;
        self.advance();
        Ok(value)
    }

    /// Parses a string, or a name whose dots are part of the key.
    pub(super) fn parse_option_key(&mut self) -> Result<String> {
        match self.consume_string() {
            Some(key) => Ok(key),
            None => Ok(self
                .parse_with_lexer(Lexer::parse_qualified_name)?
                .join(".")),
        }
    }

    /// Parses a string, a parameter, or an unquoted word or number.
    pub(super) fn parse_option_value(&mut self) -> Result<String> {
        let value = match &self.token {
            Token::String(value) => value.clone(),
            Token::Parameter(parameter) => match &parameter.literal {
                Literal::String(value) | Literal::Number { numeral: value, .. } => value.clone(),
                Literal::Boolean(flag) => flag.to_string(),
                Literal::Null | Literal::Interval(_) => {
                    return Err(self.create_error(format!(
                        "the parameter `{}` must not be NULL",
                        parameter.name
                    )));
                }
            },
            Token::Word(_) | Token::Number(..) | Token::Symbol("-") => {
                return self.parse_with_lexer(|lexer| {
                    Ok(lexer
                        .take_while(|character| {
                            character.is_alphanumeric() || "_.-+/".contains(character)
                        })
                        .into())
                });
            }
            _ => return Err(self.create_expected_error("a value")),
        };
        self.advance();
        Ok(value)
    }

    /// Parses `key = value`, `key => value` or `key value`.
    pub(super) fn parse_option(&mut self) -> Result<(String, String)> {
        let key = self.parse_option_key()?;
        self.consume_any(&["=>", "= >", "="]);
        Ok((key, self.parse_option_value()?))
    }

    pub(super) fn parse_options(&mut self) -> Result<KeyValuePairs> {
        self.parse_list(Self::parse_option)
    }

    /// Parses options with secret values. The error does not quote the unexpected token, which may be a secret.
    pub(super) fn parse_secret_options(&mut self) -> Result<BTreeMap<String, String>> {
        let Ok(options) = self.parse_options() else {
            return Err(self.create_error("expected a list such as (KEY = 'value', …)"));
        };
        Ok(options
            .into_iter()
            .map(|(key, value)| (key.to_uppercase(), value))
            .collect())
    }

    /// Parses `WITH (CREDENTIAL ... ENCRYPTION ...)` if it comes next.
    pub(super) fn parse_credential(&mut self) -> Result<CredentialClause> {
        let mut credential = CredentialClause::default();
        if !self.consume("WITH (") {
            return Ok(credential);
        }
        loop {
            if self
                .consume_any(&["CREDENTIAL", "STORAGE CREDENTIAL"])
                .is_some()
            {
                if self.is_at("(") {
                    credential.options.extend(self.parse_secret_options()?);
                    credential.has_inline_credential = true;
                } else {
                    credential.name = Some(self.parse_simple_name()?);
                }
            } else if self.consume("ENCRYPTION") {
                credential.options.extend(self.parse_secret_options()?);
            } else if !self.consume(",") {
                self.expect(")")?;
                return Ok(credential);
            }
        }
    }
}
