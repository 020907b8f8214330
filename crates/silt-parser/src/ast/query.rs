//! Queries.

use super::{Expr, SortKey, Window};

/// A query with its WITH, ORDER BY, LIMIT and OFFSET clauses.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub with: Vec<(TableAlias, Query)>,
    pub body: QueryBody,
    pub order: Vec<SortKey<Expr>>,
    pub limit: Option<Expr>,
    pub offset: Option<Expr>,
}

/// The part of a query that produces rows.
#[derive(Clone, Debug, PartialEq)]
pub enum QueryBody {
    Select(Box<Select>),
    Values(Vec<Vec<Expr>>),
    /// A query in parentheses.
    Nested(Box<Query>),
    /// A set operation, applied to `operands` from left to right.
    Set {
        operator: SetOperator,
        keeps_duplicates: bool,
        operands: Vec<QueryBody>,
    },
}

/// The operator of a set operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SetOperator {
    Union,
    Except,
    Intersect,
}

/// A SELECT with its clauses up to QUALIFY.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Select {
    pub is_distinct: bool,
    pub items: Vec<Expr>,
    pub from: Vec<Join>,
    pub filter: Option<Expr>,
    pub group: Option<Grouping>,
    pub having: Option<Expr>,
    pub windows: Vec<(String, Window)>,
    pub qualify: Option<Expr>,
}

/// A GROUP BY clause.
#[derive(Clone, Debug, PartialEq)]
pub enum Grouping {
    All,
    Keys(Vec<Expr>),
    /// GROUPING SETS, or the expansion of ROLLUP or CUBE.
    Sets(Vec<Vec<Expr>>),
}

/// A table of a FROM clause, and how it is joined to the preceding tables.
#[derive(Clone, Debug, PartialEq)]
pub struct Join {
    pub kind: JoinKind,
    pub table: Table,
    pub alias: Option<TableAlias>,
    pub condition: JoinCondition,
}

/// The type of a join. A cross join is an inner join without a condition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

/// The criteria of a join.
#[derive(Clone, Debug, PartialEq)]
pub enum JoinCondition {
    None,
    On(Expr),
    Using(Vec<String>),
    Natural,
}

/// A relation in a FROM clause.
#[derive(Clone, Debug, PartialEq)]
pub enum Table {
    /// A table, view or WITH query, with optional time travel.
    Named {
        name: Vec<String>,
        version: Option<Expr>,
        timestamp: Option<Expr>,
    },
    /// A table function or generator, with `name` in lower case.
    Function {
        name: String,
        positional: Vec<Expr>,
        named: Vec<(String, Expr)>,
        is_stream: bool,
    },
    Query(Box<Query>),
    /// Joins in parentheses.
    Joined(Vec<Join>),
    /// The source files of a load. It has no name, so it cannot collide with a table or WITH query.
    LoadSource,
    /// A relation with DataFrame operations applied in order. It has no SQL syntax.
    DataFrame(Box<Table>, Vec<DataFrameOperation>),
}

/// A DataFrame method call. Its result depends on the input columns, so it is resolved when the query is bound.
#[derive(Clone, Debug, PartialEq)]
pub enum DataFrameOperation {
    Select(Vec<Expr>),
    /// Replaces each named column, or appends it if there is none.
    WithColumns(Vec<(String, Expr)>),
    /// Renames a column if it exists.
    Rename {
        old_name: String,
        new_name: String,
    },
    /// Removes those of the named columns that exist.
    Drop(Vec<String>),
    Filter(Expr),
    Sort(Vec<SortKey<Expr>>),
    Limit(usize),
    Distinct,
}

/// `AS name (column, ...)`
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableAlias {
    pub name: String,
    pub columns: Vec<String>,
}

impl Query {
    /// Creates `SELECT * FROM table`.
    pub fn from_table(table: Table) -> Self {
        QueryBody::from(Select {
            items: vec![Expr::new_star()],
            from: vec![table.into()],
            ..Select::default()
        })
        .into()
    }

    /// Returns the rows of a VALUES list whose columns are the query's columns, in the same order.
    pub fn as_values(&self) -> Option<&[Vec<Expr>]> {
        match &self.body {
            QueryBody::Values(rows) => Some(rows),
            QueryBody::Nested(query) => query.as_values(),
            QueryBody::Select(select) if select.items == [Expr::new_star()] => {
                match &select.from[..] {
                    [
                        Join {
                            table: Table::Query(query),
                            ..
                        },
                    ] => query.as_values(),
                    _ => None,
                }
            }
            QueryBody::Select(_) | QueryBody::Set { .. } => None,
        }
    }

    /// The mutable form of [`as_values`](Self::as_values).
    pub fn as_values_mut(&mut self) -> Option<&mut [Vec<Expr>]> {
        match &mut self.body {
            QueryBody::Values(rows) => Some(rows),
            QueryBody::Nested(query) => query.as_values_mut(),
            QueryBody::Select(select) if select.items == [Expr::new_star()] => {
                match &mut select.from[..] {
                    [
                        Join {
                            table: Table::Query(query),
                            ..
                        },
                    ] => query.as_values_mut(),
                    _ => None,
                }
            }
            QueryBody::Select(_) | QueryBody::Set { .. } => None,
        }
    }
}

impl From<QueryBody> for Query {
    fn from(body: QueryBody) -> Self {
        Self {
            with: Vec::new(),
            body,
            order: Vec::new(),
            limit: None,
            offset: None,
        }
    }
}

impl From<Select> for QueryBody {
    fn from(select: Select) -> Self {
        Self::Select(Box::new(select))
    }
}

impl From<Table> for Join {
    fn from(table: Table) -> Self {
        Self {
            kind: JoinKind::Inner,
            table,
            alias: None,
            condition: JoinCondition::None,
        }
    }
}
