//! The FROM clause: tables, table functions and joins.

use silt_types::{Error, Result};

use super::Parser;
use super::query::QUERY_DEPTH_COST;
use super::token::Token;
use crate::ast::{Expr, Join, JoinCondition, JoinKind, QueryBody, Table, TableAlias};
use crate::quote_name_if_needed;

const JOIN_OPERATORS: &[(&str, JoinKind)] = &[
    (",", JoinKind::Inner),
    ("JOIN", JoinKind::Inner),
    ("INNER JOIN", JoinKind::Inner),
    ("CROSS JOIN", JoinKind::Inner),
    ("LEFT JOIN", JoinKind::Left),
    ("LEFT OUTER JOIN", JoinKind::Left),
    ("RIGHT JOIN", JoinKind::Right),
    ("RIGHT OUTER JOIN", JoinKind::Right),
    ("FULL JOIN", JoinKind::Full),
    ("FULL OUTER JOIN", JoinKind::Full),
    ("SEMI JOIN", JoinKind::Semi),
    ("LEFT SEMI JOIN", JoinKind::Semi),
    ("ANTI JOIN", JoinKind::Anti),
    ("LEFT ANTI JOIN", JoinKind::Anti),
];

const JOIN_KEYWORDS: &[&str] = &[
    "JOIN", "INNER", "CROSS", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI", "NATURAL", "ON", "USING",
];

impl Parser<'_> {
    pub(super) fn parse_joins(&mut self) -> Result<Vec<Join>> {
        let mut joins = vec![self.parse_aliased_table()?];
        loop {
            if self.consume("LATERAL VIEW") {
                joins.push(self.parse_lateral_view()?);
                continue;
            }
            let is_natural = self.consume("NATURAL");
            let Some(kind) = self.consume_choice(JOIN_OPERATORS) else {
                return if is_natural {
                    Err(self.create_expected_error("JOIN"))
                } else {
                    Ok(joins)
                };
            };
            let mut join = self.parse_aliased_table()?;
            join.kind = kind;
            if is_natural {
                join.condition = JoinCondition::Natural;
            } else if self.consume("ON") {
                join.condition = JoinCondition::On(self.parse_expression()?);
            } else if self.consume("USING") {
                join.condition = JoinCondition::Using(self.parse_list(Self::parse_name)?);
            }
            joins.push(join);
        }
    }

    pub(super) fn parse_aliased_table(&mut self) -> Result<Join> {
        self.consume("LATERAL");
        let mut join = Join::from(self.parse_nested(QUERY_DEPTH_COST / 2, Self::parse_table)?);
        self.reject_table_operators()?;
        if self.consume("AS") || self.is_at_table_alias() {
            let name = self.parse_name()?;
            let columns = if self.is_at("(") {
                self.parse_list(Self::parse_name)?
            } else {
                Vec::new()
            };
            join.alias = Some(TableAlias { name, columns });
        }
        self.reject_table_operators()?;
        Ok(join)
    }

    fn is_at_table_alias(&self) -> bool {
        self.is_at_alias() && !self.is_at_any(JOIN_KEYWORDS)
    }

    #[inline(never)]
    fn reject_table_operators(&self) -> Result<()> {
        for keyword in ["PIVOT", "UNPIVOT", "TABLESAMPLE"] {
            if self.is_at(keyword) && self.look_ahead().is_at_any(&["(", "INCLUDE", "EXCLUDE"]) {
                return Err(Error::unsupported(keyword));
            }
        }
        Ok(())
    }

    fn parse_lateral_view(&mut self) -> Result<Join> {
        let kind = if self.consume("OUTER") {
            JoinKind::Left
        } else {
            JoinKind::Inner
        };
        let function_name = self.parse_name()?;
        let table = self.parse_table_function(&function_name, false)?;
        let mut alias = TableAlias::default();
        if self.is_at_alias() && !self.is_at("AS") {
            alias.name = self.parse_name()?;
        }
        if self.consume("AS") || self.is_at_table_alias() {
            alias.columns = self.parse_comma_separated(Self::parse_name)?;
        }
        Ok(Join {
            kind,
            table,
            alias: Some(alias),
            condition: JoinCondition::None,
        })
    }

    pub fn parse_table(&mut self) -> Result<Table> {
        if self.consume_load_source()? {
            return Ok(Table::LoadSource);
        }
        if self.consume("VALUES") {
            let rows = self.parse_comma_separated(Self::parse_values_row)?;
            return Ok(Table::Query(Box::new(QueryBody::Values(rows).into())));
        }
        if !self.consume("(") {
            self.parse_table_reference()
        } else if self.is_at_query() && !self.is_at_aliased_group() {
            Ok(Table::Query(Box::new(
                self.parse_until_close(Self::parse_query)?,
            )))
        } else {
            Ok(Table::Joined(self.parse_until_close(Self::parse_joins)?))
        }
    }

    fn parse_values_row(&mut self) -> Result<Vec<Expr>> {
        Ok(match self.parse_expression_or_default()? {
            Expr::Call(row) if row.name == "struct" => row.args,
            value => vec![value],
        })
    }

    /// Distinguishes `((SELECT 1) a JOIN b)` from `((SELECT 1) UNION ...)`, at the second parenthesis.
    #[inline(never)]
    fn is_at_aliased_group(&self) -> bool {
        let mut lookahead = self.clone();
        if !lookahead.consume("(") {
            return false;
        }
        lookahead.skip_to_closing_parenthesis();
        lookahead.is_at_alias()
    }

    /// Parses a table name or a table function.
    #[inline(never)]
    fn parse_table_reference(&mut self) -> Result<Table> {
        let is_stream = self.is_at("STREAM")
            && (self.look_ahead().is_at("(") || self.look_ahead().look_ahead().is_at("("));
        if is_stream {
            self.advance();
        }
        let is_parenthesized = is_stream && self.consume("(");
        let name = self.parse_qualified_name()?;
        if !is_stream && (name.len() > 1 || !self.is_at("(")) {
            return self.parse_time_travel(name);
        }
        let function = self.parse_table_function(&name[0], is_stream)?;
        if is_parenthesized {
            self.expect(")")?;
        }
        Ok(function)
    }

    fn parse_time_travel(&mut self, name: Vec<String>) -> Result<Table> {
        let mut version = None;
        let mut timestamp = None;
        if self.consume("@") {
            match self.advance() {
                Token::Word(word) if word.starts_with(['v', 'V']) => {
                    version = Some(Expr::new_string(&word[1..]))
                }
                Token::Number(digits, "") => {
                    let args = vec![
                        Expr::new_string(digits),
                        Expr::new_string("yyyyMMddHHmmssSSS"),
                    ];
                    timestamp = Some(Expr::new_call("to_timestamp", args));
                }
                _ => {
                    let message = "expected a version such as `v3` or a timestamp as yyyyMMddHHmmssSSS after `@`";
                    return Err(self.create_error(message));
                }
            }
        } else if self
            .consume_any(&[
                "VERSION AS OF",
                "FOR VERSION AS OF",
                "FOR SYSTEM_VERSION AS OF",
            ])
            .is_some()
        {
            version = Some(self.parse_expression()?);
        } else if self
            .consume_any(&[
                "TIMESTAMP AS OF",
                "FOR TIMESTAMP AS OF",
                "FOR SYSTEM_TIME AS OF",
            ])
            .is_some()
        {
            timestamp = Some(self.parse_expression()?);
        }
        Ok(Table::Named {
            name,
            version,
            timestamp,
        })
    }

    fn parse_table_function(&mut self, name: &str, is_stream: bool) -> Result<Table> {
        let mut positional = Vec::new();
        let mut named = Vec::new();
        self.parse_list(|parser| {
            match parser.parse_argument_name()? {
                Some(argument_name) => named.push((argument_name, parser.parse_table_argument()?)),
                None => positional.push(parser.parse_table_argument()?),
            }
            Ok(())
        })?;
        Ok(Table::Function {
            name: name.to_lowercase(),
            positional,
            named,
            is_stream,
        })
    }

    /// Parses `name =>` if it comes next. The name may contain dots.
    fn parse_argument_name(&mut self) -> Result<Option<String>> {
        let mut lookahead = self.look_ahead();
        while lookahead.consume(".") {
            lookahead.advance();
        }
        if !lookahead.is_at("=>") {
            return Ok(None);
        }
        let name = self.parse_qualified_name()?.join(".");
        self.expect("=>")?;
        Ok(Some(name))
    }

    /// Parses an expression, or `TABLE(name)`, which is equivalent to the name as a string.
    fn parse_table_argument(&mut self) -> Result<Expr> {
        if !self.consume("TABLE (") {
            return self.parse_expression();
        }
        let parts = self.parse_until_close(Self::parse_qualified_name)?;
        Ok(Expr::new_string(
            parts
                .iter()
                .map(|part| quote_name_if_needed(part))
                .collect::<Vec<_>>()
                .join("."),
        ))
    }
}
