//! Literals and parameter markers.

use silt_types::Result;

use super::Parser;
use super::token::Token;
use crate::ast::{Expr, Literal};

/// The keyword of each typed literal, and the function that converts its string.
const TYPED_LITERALS: &[(&str, &str)] = &[
    ("DATE", "date"),
    ("TIMESTAMP", "timestamp"),
    ("TIMESTAMP_LTZ", "timestamp"),
    ("TIMESTAMP_NTZ", "to_timestamp_ntz"),
    ("X", "unhex"),
];

/// The units of an interval literal, each of which also has a plural.
pub(super) const INTERVAL_UNITS: &[&str] = &[
    "YEAR",
    "MONTH",
    "WEEK",
    "DAY",
    "DAYOFYEAR",
    "HOUR",
    "MINUTE",
    "SECOND",
    "MILLISECOND",
    "MICROSECOND",
];

impl<'a> Parser<'a> {
    #[inline(never)]
    pub(super) fn is_at_negative_number(&self) -> bool {
        self.is_at("-") && matches!(self.look_ahead().token, Token::Number(..))
    }

    /// Parses a literal or a parameter marker if one comes next.
    #[inline(never)]
    pub(super) fn parse_literal(&mut self) -> Result<Option<Expr>> {
        let sign = if self.is_at_negative_number() && self.consume("-") {
            "-"
        } else {
            ""
        };
        let expr = match self.token {
            Token::Number(numeral, suffix) => {
                let literal = Literal::Number {
                    numeral: format!("{sign}{numeral}"),
                    suffix,
                };
                self.advance();
                return self.check_literal(literal).map(Some);
            }
            Token::String(_) => return Ok(Some(self.parse_adjacent_strings())),
            Token::Parameter(parameter) => parameter.to_expr(),
            _ if self.is_at("NULL") => Expr::Literal(Literal::Null),
            _ if self.is_at_any(&["TRUE", "FALSE"]) => {
                Expr::Literal(Literal::Boolean(self.is_at("TRUE")))
            }
            _ if self.is_at("INTERVAL") => return self.parse_interval(),
            _ if self.allows_default && self.is_at("DEFAULT") && !self.look_ahead().is_at(".") => {
                Expr::Default
            }
            _ => return Ok(self.consume_typed_literal()),
        };
        self.advance();
        Ok(Some(expr))
    }

    fn check_literal(&self, literal: Literal) -> Result<Expr> {
        (self.validate_literal)(&literal).map_err(|error| self.locate_error(error))?;
        Ok(Expr::Literal(literal))
    }

    fn parse_adjacent_strings(&mut self) -> Expr {
        let mut value = String::new();
        while let Some(part) = self.consume_string() {
            value += &part;
        }
        Expr::new_string(value)
    }

    /// Consumes a literal such as `DATE '2024-01-31'` or `X'1F'`.
    fn consume_typed_literal(&mut self) -> Option<Expr> {
        let (_, function) = TYPED_LITERALS
            .iter()
            .find(|(keyword, _)| self.is_at(keyword))?;
        self.look_ahead().peek_string()?;
        self.advance();
        Some(Expr::new_call(
            function,
            vec![self.parse_adjacent_strings()],
        ))
    }

    /// Returns `None` if `INTERVAL` is the name of a column.
    fn parse_interval(&mut self) -> Result<Option<Expr>> {
        let mut lookahead = self.look_ahead();
        let mut words = Vec::new();
        while let Some(amount) = lookahead.consume_interval_amount() {
            words.push(amount);
            let Some(unit) = lookahead.consume_interval_unit() else {
                break;
            };
            words.push(unit.to_owned());
            if lookahead.consume("TO") {
                let unit = lookahead
                    .consume_interval_unit()
                    .ok_or_else(|| lookahead.create_expected_error("a unit"))?;
                words.push(format!("to {unit}"));
            }
        }
        if words.is_empty() {
            return Ok(None);
        }
        *self = lookahead;
        self.check_literal(Literal::Interval(words.join(" ")))
            .map(Some)
    }

    /// Consumes a string, or a number that a unit follows, with its sign.
    fn consume_interval_amount(&mut self) -> Option<String> {
        let mut lookahead = self.clone();
        let sign = lookahead.consume_any(&["-", "+"]).unwrap_or_default();
        let amount = match lookahead.peek_numeral() {
            Some(numeral) => {
                lookahead.look_ahead().consume_interval_unit()?;
                numeral
            }
            None => lookahead.peek_string()?,
        };
        let amount = format!("{sign}{amount}");
        *self = lookahead.look_ahead();
        Some(amount)
    }

    fn consume_interval_unit(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.token else {
            return None;
        };
        let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
        INTERVAL_UNITS
            .iter()
            .find(|unit| unit.eq_ignore_ascii_case(singular))?;
        self.advance();
        Some(word)
    }
}
