//! Expressions: operators by precedence, and their operands.

use std::mem::replace;

use silt_types::Result;

use super::token::Token;
use super::{MAX_DEPTH, Parser, create_depth_error};
use crate::ast::{Call, Expr, JsonPathStep, SourcedExpr};

const NOT_PRECEDENCE: u8 = 3;
const PREDICATE_PRECEDENCE: u8 = 4;
/// The lowest precedence that binds tighter than every predicate.
pub(super) const OPERAND_PRECEDENCE: u8 = 5;
const UNARY_PRECEDENCE: u8 = 12;

/// The token, function name and precedence of each binary operator.
const BINARY_OPERATORS: &[(&str, &str, u8)] = &[
    ("OR", "or", 1),
    ("AND", "and", 2),
    ("=", "=", 5),
    ("==", "=", 5),
    ("<=>", "<=>", 5),
    ("<>", "!=", 5),
    ("!=", "!=", 5),
    ("<", "<", 5),
    ("<=", "<=", 5),
    (">", ">", 5),
    (">=", ">=", 5),
    ("|", "|", 6),
    ("^", "^", 7),
    ("&", "&", 8),
    ("<<", "shiftleft", 9),
    (">>", "shiftright", 9),
    (">>>", "shiftrightunsigned", 9),
    ("+", "+", 10),
    ("-", "-", 10),
    ("||", "concat", 10),
    ("*", "*", 11),
    ("/", "/", 11),
    ("%", "%", 11),
    ("DIV", "div", 11),
];
const UNARY_OPERATORS: &[(&str, &str)] = &[("-", "negative"), ("+", "positive"), ("~", "~")];
const PREDICATE_KEYWORDS: &[&str] = &["BETWEEN", "IN", "LIKE", "ILIKE", "RLIKE", "REGEXP"];

/// Returns `true` if `function_name` is also the token of a binary operator.
pub fn is_binary_operator(function_name: &str) -> bool {
    BINARY_OPERATORS
        .iter()
        .any(|(token, ..)| token.eq_ignore_ascii_case(function_name))
}

fn negate_if(is_negated: bool, predicate: Expr) -> Expr {
    if is_negated {
        Expr::new_call("not", vec![predicate])
    } else {
        predicate
    }
}

fn check_height(expr: Expr) -> Result<Expr> {
    if expr.height() > MAX_DEPTH {
        Err(create_depth_error())
    } else {
        Ok(expr)
    }
}

impl Parser<'_> {
    pub fn parse_expression(&mut self) -> Result<Expr> {
        self.parse_subexpression(0)
    }

    pub(super) fn parse_sourced_expression(&mut self) -> Result<SourcedExpr> {
        let start = self.find_token_start();
        let expr = self.parse_expression()?;
        Ok(SourcedExpr {
            expr,
            sql: self.format_source(start..self.previous_token_end()),
        })
    }

    /// Parses an expression in which an unquoted `DEFAULT` is [`Expr::Default`].
    pub(super) fn parse_expression_or_default(&mut self) -> Result<Expr> {
        let allowed_default = replace(&mut self.allows_default, true);
        let result = self.parse_expression();
        self.allows_default = allowed_default;
        result
    }

    /// Parses an expression whose operators have at least `min_precedence`.
    pub(super) fn parse_subexpression(&mut self, min_precedence: u8) -> Result<Expr> {
        self.parse_nested(1, |parser| {
            let mut left = parser.parse_prefix()?;
            loop {
                let operator = BINARY_OPERATORS
                    .iter()
                    .find(|(token, ..)| parser.is_at(token));
                if let Some(&(token, function, precedence)) =
                    operator.filter(|operator| operator.2 >= min_precedence)
                {
                    parser.advance();
                    let mut args = vec![left, parser.parse_subexpression(precedence + 1)?];
                    // Generated SQL has long chains of these operators. One call for a chain keeps the tree shallow.
                    while matches!(function, "and" | "or" | "concat") && parser.consume(token) {
                        args.push(parser.parse_subexpression(precedence + 1)?);
                    }
                    left = check_height(Expr::new_call(function, args))?;
                } else if min_precedence <= PREDICATE_PRECEDENCE && parser.is_at_predicate() {
                    left = check_height(parser.parse_predicate(left)?)?;
                } else {
                    return Ok(left);
                }
            }
        })
    }

    fn parse_prefix(&mut self) -> Result<Expr> {
        if self.consume_any(&["NOT", "!"]).is_some() {
            return Ok(Expr::new_call(
                "not",
                vec![self.parse_subexpression(NOT_PRECEDENCE)?],
            ));
        }
        if !self.is_at_negative_number()
            && let Some(function) = self.consume_choice(UNARY_OPERATORS)
        {
            return Ok(Expr::new_call(
                function,
                vec![self.parse_subexpression(UNARY_PRECEDENCE)?],
            ));
        }
        let primary = self.parse_primary()?;
        self.parse_postfix(primary)
    }

    #[inline(never)]
    fn is_at_predicate(&self) -> bool {
        self.is_at("IS")
            || self.is_at_any(PREDICATE_KEYWORDS)
            || (self.is_at("NOT") && self.look_ahead().is_at_any(PREDICATE_KEYWORDS))
    }

    #[inline(never)]
    fn parse_predicate(&mut self, value: Expr) -> Result<Expr> {
        if self.consume("IS") {
            return self.parse_is_predicate(value);
        }
        let is_negated = self.consume("NOT");
        let mut function = self.parse_name()?.to_ascii_lowercase();
        if function == "in" && self.look_ahead().is_at_query() {
            self.expect("(")?;
            let query = Box::new(self.parse_until_close(Self::parse_query)?);
            return Ok(negate_if(is_negated, Expr::InQuery(Box::new(value), query)));
        }
        let mut args = vec![value];
        if function == "in" {
            args.extend(self.parse_list(Self::parse_expression)?);
        } else if function == "between" {
            args.push(self.parse_subexpression(OPERAND_PRECEDENCE)?);
            self.expect("AND")?;
            args.push(self.parse_subexpression(OPERAND_PRECEDENCE)?);
        } else if let Some(quantifier) = self.consume_any(&["ANY", "SOME", "ALL"]) {
            args.extend(self.parse_list(Self::parse_expression)?);
            function += if (quantifier == "ALL") != is_negated {
                " all"
            } else {
                " any"
            };
        } else {
            args.push(self.parse_subexpression(OPERAND_PRECEDENCE)?);
            args.extend(self.parse_clause("ESCAPE", Self::parse_primary)?);
        }
        Ok(negate_if(is_negated, Expr::new_call(&function, args)))
    }

    fn parse_is_predicate(&mut self, value: Expr) -> Result<Expr> {
        let is_negated = self.consume("NOT");
        if self.consume_any(&["NULL", "UNKNOWN"]).is_some() {
            Ok(Expr::new_call(
                if is_negated { "isnotnull" } else { "isnull" },
                vec![value],
            ))
        } else if self.is_at_any(&["TRUE", "FALSE"]) {
            Ok(negate_if(
                is_negated,
                Expr::new_call("<=>", vec![value, self.parse_primary()?]),
            ))
        } else {
            self.expect("DISTINCT FROM")?;
            let other = self.parse_subexpression(OPERAND_PRECEDENCE)?;
            Ok(negate_if(
                !is_negated,
                Expr::new_call("<=>", vec![value, other]),
            ))
        }
    }

    #[inline(never)]
    fn parse_postfix(&mut self, mut value: Expr) -> Result<Expr> {
        while let Some(operator) = self.consume_any(&[".", "[", "::", "?::", ":"]) {
            value = check_height(match operator {
                "." if self.is_at("*") => {
                    let qualifier = value.to_qualified_name();
                    return self.parse_star(
                        qualifier
                            .ok_or_else(|| self.create_error("only a name can precede `.*`"))?,
                    );
                }
                "." => Expr::Field(Box::new(value), self.parse_name()?),
                "[" => {
                    let index = self.parse_expression()?;
                    self.expect("]")?;
                    Expr::new_call("[]", vec![value, index])
                }
                ":" => Expr::JsonPath(Box::new(value), self.parse_json_path()?),
                _ => {
                    let to = Box::new(self.parse_cast_type()?);
                    Expr::Cast {
                        value: Box::new(value),
                        to,
                        is_try: operator == "?::",
                    }
                }
            })?;
        }
        Ok(value)
    }

    fn parse_json_path(&mut self) -> Result<Vec<JsonPathStep>> {
        let mut steps = Vec::new();
        loop {
            if self.consume("[") {
                steps.push(if let Some(key) = self.consume_string() {
                    JsonPathStep::Key(key)
                } else if self.consume("*") {
                    JsonPathStep::Wildcard
                } else if self.peek_numeral().is_some() {
                    JsonPathStep::Index(self.parse_integer()?)
                } else {
                    return Err(self
                        .create_expected_error("an index, a quoted key or `*` in the JSON path"));
                });
                self.expect("]")?;
            } else if steps.is_empty() || self.consume(".") {
                steps.push(JsonPathStep::Field(self.parse_name()?));
            } else {
                return Ok(steps);
            }
        }
    }

    #[inline(never)]
    fn parse_star(&mut self, qualifier: Vec<String>) -> Result<Expr> {
        self.expect("*")?;
        let mut except = Vec::new();
        if self.is_at_phrase(&["EXCEPT ("]) && !self.look_ahead().is_at_query() {
            self.advance();
            except = self.parse_list(Self::parse_qualified_name)?;
        }
        Ok(Expr::Star { qualifier, except })
    }

    fn parse_primary(&mut self) -> Result<Expr> {
        if let Some(literal) = self.parse_literal()? {
            return Ok(literal);
        }
        if self.is_at("*") {
            return self.parse_star(Vec::new());
        }
        if self.consume("(") {
            return self.parse_until_close(Self::parse_operand);
        }
        if let Some(expr) = self.parse_special_form()? {
            return Ok(expr);
        }
        if matches!(&self.token, Token::Identifier(parts) if parts.len() > 1) {
            return self.parse_qualified_identifier();
        }
        if self.is_at_any(&["FROM", "SELECT", "WHERE"]) || !self.is_at_name() {
            return Err(self.create_expected_error("an expression"));
        }
        let name = self.parse_name()?;
        if self.consume("(") {
            self.parse_call(name.to_lowercase())
        } else {
            Ok(Expr::Name(name))
        }
    }

    #[inline(never)]
    fn parse_qualified_identifier(&mut self) -> Result<Expr> {
        let Token::Identifier(mut parts) = self.advance() else {
            return Err(self.create_expected_error("a name"));
        };
        let base = Expr::Name(parts.remove(0));
        parts.into_iter().try_fold(base, |base, name| {
            check_height(Expr::Field(Box::new(base), name))
        })
    }

    /// Parses the content of parentheses.
    #[inline(never)]
    pub fn parse_operand(&mut self) -> Result<Expr> {
        if self.is_at_any(&["SELECT", "WITH"]) {
            return Ok(Expr::Subquery(Box::new(self.parse_query()?)));
        }
        let mut items = self.parse_comma_separated(Self::parse_argument)?;
        Ok(if items.len() == 1 {
            items.remove(0)
        } else {
            Expr::new_call("struct", items)
        })
    }

    /// Parses a call after its opening parenthesis.
    #[inline(never)]
    fn parse_call(&mut self, name: String) -> Result<Expr> {
        let mut call = Box::new(Call {
            name,
            ..Call::default()
        });
        call.is_distinct = self.consume_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        if !self.is_at(")") {
            call.args = self.parse_comma_separated(Self::parse_argument)?;
        }
        self.parse_call_modifiers(&mut call)?;
        Ok((*call).into())
    }

    /// Parses an expression, a lambda, or `value AS name`.
    fn parse_argument(&mut self) -> Result<Expr> {
        if let Some(parameters) = self.consume_lambda_parameters() {
            return Ok(Expr::Lambda(parameters, Box::new(self.parse_expression()?)));
        }
        let value = self.parse_expression()?;
        Ok(if self.consume("AS") {
            Expr::Alias(Box::new(value), vec![self.parse_name()?])
        } else {
            value
        })
    }

    #[inline(never)]
    fn consume_lambda_parameters(&mut self) -> Option<Vec<String>> {
        if !self.is_at_name() && !self.is_at("(") {
            return None;
        }
        let mut lookahead = self.clone();
        let is_parenthesized = lookahead.consume("(");
        let mut names = Vec::new();
        while names.is_empty() || (is_parenthesized && lookahead.consume(",")) {
            names.push(match lookahead.advance() {
                Token::Word(name) => name.to_owned(),
                Token::QuotedName(name) => name,
                _ => return None,
            });
        }
        if !lookahead.consume(if is_parenthesized { ") ->" } else { "->" }) {
            return None;
        }
        *self = lookahead;
        Some(names)
    }
}
