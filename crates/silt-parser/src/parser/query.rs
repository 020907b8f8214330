//! Queries: WITH, set operations, and SELECT with its clauses.

use std::mem::take;

use silt_types::{Error, Result};

use super::{MAX_DEPTH, Parser, create_depth_error};
use crate::ast::{Expr, Grouping, Query, QueryBody, Select, SetOperator, TableAlias, Window};

/// One level of queries uses as much stack as this many levels of an expression.
pub(super) const QUERY_DEPTH_COST: usize = 6;
/// Spark's limit is 4,096 grouping sets.
const MAX_CUBE_KEYS: usize = 12;

const UNION_OPERATORS: &[(&str, SetOperator)] = &[
    ("UNION", SetOperator::Union),
    ("EXCEPT", SetOperator::Except),
    ("MINUS", SetOperator::Except),
];
const INTERSECT_OPERATORS: &[(&str, SetOperator)] = &[("INTERSECT", SetOperator::Intersect)];

/// Keywords that end an expression, and so are an alias only after AS.
const CLAUSE_KEYWORDS: &[&str] = &[
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "QUALIFY",
    "WINDOW",
    "ORDER",
    "SORT",
    "CLUSTER",
    "DISTRIBUTE",
    "LIMIT",
    "OFFSET",
    "UNION",
    "EXCEPT",
    "MINUS",
    "INTERSECT",
    "LATERAL",
    "SELECT",
];

impl Parser<'_> {
    /// Returns `true` if a query starts here, where an expression or a table could start too.
    #[inline(never)]
    pub(super) fn is_at_query(&self) -> bool {
        let mut lookahead = self.clone();
        let parenthesis_count = (0..3).take_while(|_| lookahead.consume("(")).count();
        lookahead.is_at_any(&["SELECT", "WITH"])
            || (parenthesis_count < 2
                && lookahead.consume("VALUES")
                && !lookahead.is_at_any(&[",", ")"]))
    }

    /// Returns `true` if a query starts here, where a statement or a column list could start too.
    pub(super) fn is_at_top_level_query(&self) -> bool {
        let mut lookahead = self.clone();
        while lookahead.consume("(") {}
        lookahead.is_at_any(&["SELECT", "WITH", "VALUES", "TABLE", "FROM"])
    }

    pub(super) fn is_at_alias(&self) -> bool {
        self.is_at_name() && !self.is_at_any(CLAUSE_KEYWORDS)
    }

    pub fn parse_query(&mut self) -> Result<Query> {
        let allowed_default = take(&mut self.allows_default);
        let result = self.parse_nested(QUERY_DEPTH_COST, |parser| {
            let mut with = Vec::new();
            if parser.consume("WITH") {
                with = parser.parse_comma_separated(Self::parse_common_table_expression)?;
            }
            let body = parser.parse_set_operations(UNION_OPERATORS, |parser| {
                parser.parse_set_operations(INTERSECT_OPERATORS, Self::parse_query_primary)
            })?;
            let mut query = Query {
                with,
                ..body.into()
            };
            if parser.consume_any(&["ORDER BY", "SORT BY"]).is_some() {
                query.order = parser.parse_sort_keys()?;
            }
            if !parser.consume("LIMIT ALL") {
                query.limit = parser.parse_clause("LIMIT", Self::parse_expression)?;
            }
            query.offset = parser.parse_clause("OFFSET", Self::parse_expression)?;
            Ok(query)
        });
        self.allows_default = allowed_default;
        result
    }

    fn parse_common_table_expression(&mut self) -> Result<(TableAlias, Query)> {
        if self.is_at("RECURSIVE") {
            return Err(Error::unsupported("WITH RECURSIVE"));
        }
        let mut alias = TableAlias {
            name: self.parse_name()?,
            columns: Vec::new(),
        };
        if self.is_at("(") && !self.is_at_query() {
            alias.columns = self.parse_list(Self::parse_name)?;
        }
        self.consume("AS");
        self.expect("(")?;
        Ok((alias, self.parse_until_close(Self::parse_query)?))
    }

    /// Parses operands that are combined by `operators`, which have equal precedence.
    fn parse_set_operations(
        &mut self,
        operators: &[(&str, SetOperator)],
        parse_operand: fn(&mut Self) -> Result<QueryBody>,
    ) -> Result<QueryBody> {
        let mut body = parse_operand(self)?;
        let mut height = 0;
        while let Some(next_operator) = self.consume_choice(operators) {
            let is_all = self.consume_any(&["ALL", "DISTINCT"]) == Some("ALL");
            let right = parse_operand(self)?;
            match &mut body {
                QueryBody::Set {
                    operator,
                    keeps_duplicates,
                    operands,
                } if *operator == next_operator && *keeps_duplicates == is_all => {
                    operands.push(right);
                }
                _ if height > MAX_DEPTH => return Err(create_depth_error()),
                _ => {
                    height += QUERY_DEPTH_COST;
                    body = QueryBody::Set {
                        operator: next_operator,
                        keeps_duplicates: is_all,
                        operands: vec![body, right],
                    };
                }
            }
        }
        Ok(body)
    }

    fn parse_query_primary(&mut self) -> Result<QueryBody> {
        if self.consume("SELECT") {
            self.parse_select().map(QueryBody::Select)
        } else if self.consume("(") {
            Ok(QueryBody::Nested(Box::new(
                self.parse_until_close(Self::parse_query)?,
            )))
        } else if self.is_at("VALUES") || self.consume("TABLE") {
            Ok(Select {
                items: vec![Expr::new_star()],
                from: self.parse_joins()?,
                ..Select::default()
            }
            .into())
        } else {
            Err(self.create_expected_error("a query"))
        }
    }

    fn parse_select(&mut self) -> Result<Box<Select>> {
        let mut select = Box::<Select>::default();
        select.is_distinct = self.consume_any(&["DISTINCT", "ALL"]) == Some("DISTINCT");
        select.items = self.parse_select_items()?;
        select.from = self
            .parse_clause("FROM", Self::parse_joins)?
            .unwrap_or_default();
        select.filter = self.parse_clause("WHERE", Self::parse_expression)?;
        select.group = self.parse_clause("GROUP BY", Self::parse_grouping)?;
        select.having = self.parse_clause("HAVING", Self::parse_expression)?;
        select.qualify = self.parse_clause("QUALIFY", Self::parse_expression)?;
        if self.consume("WINDOW") {
            select.windows = self.parse_comma_separated(Self::parse_named_window)?;
        }
        if select.qualify.is_none() {
            select.qualify = self.parse_clause("QUALIFY", Self::parse_expression)?;
        }
        Ok(select)
    }

    pub fn parse_select_items(&mut self) -> Result<Vec<Expr>> {
        self.parse_comma_separated(Self::parse_select_item)
    }

    fn parse_select_item(&mut self) -> Result<Expr> {
        let value = self.parse_expression()?;
        let has_as = self.consume("AS");
        if !has_as && !self.is_at_alias() {
            return Ok(value);
        }
        let names = if self.is_at("(") {
            self.parse_list(Self::parse_name)?
        } else {
            vec![self.parse_name()?]
        };
        Ok(Expr::Alias(Box::new(value), names))
    }

    fn parse_named_window(&mut self) -> Result<(String, Window)> {
        let name = self.parse_name()?;
        self.expect("AS")?;
        Ok((name, self.parse_window()?))
    }

    fn parse_grouping(&mut self) -> Result<Grouping> {
        if self.consume("ALL") {
            return Ok(Grouping::All);
        }
        if self.consume("GROUPING SETS") {
            return self
                .parse_list(Self::parse_grouping_set)
                .map(Grouping::Sets);
        }
        let prefix = self.consume_choice(&[("ROLLUP (", false), ("CUBE (", true)]);
        let keys = self.parse_comma_separated(Self::parse_expression)?;
        if prefix.is_some() {
            self.expect(")")?;
        }
        let Some(is_cube) =
            prefix.or_else(|| self.consume_choice(&[("WITH ROLLUP", false), ("WITH CUBE", true)]))
        else {
            return Ok(Grouping::Keys(keys));
        };
        if keys.len() > MAX_CUBE_KEYS {
            let message = format!(
                "ROLLUP and CUBE take at most {MAX_CUBE_KEYS} keys, found {}",
                keys.len()
            );
            return Err(self.create_error(message));
        }
        Ok(Grouping::Sets(if is_cube {
            expand_cube(&keys)
        } else {
            expand_rollup(&keys)
        }))
    }

    fn parse_grouping_set(&mut self) -> Result<Vec<Expr>> {
        if self.is_at("(") {
            self.parse_list(Self::parse_expression)
        } else {
            Ok(vec![self.parse_expression()?])
        }
    }
}

fn expand_rollup(keys: &[Expr]) -> Vec<Vec<Expr>> {
    (0..=keys.len())
        .rev()
        .map(|length| keys[..length].to_vec())
        .collect()
}

fn expand_cube(keys: &[Expr]) -> Vec<Vec<Expr>> {
    let mut sets = Vec::new();
    for omitted_mask in 0..1_usize << keys.len() {
        let included = keys
            .iter()
            .enumerate()
            .filter(|(index, _)| omitted_mask >> index & 1 == 0);
        sets.push(included.map(|(_, key)| key.clone()).collect());
    }
    sets
}
