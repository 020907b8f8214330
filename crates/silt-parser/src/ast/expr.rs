//! Expressions.

use silt_types::SqlType;

use super::Query;

/// An expression, before name resolution and type checking.
#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    /// A constant.
    Literal(Literal),
    /// The value of a `:name` marker. Unlike an integer literal, it is never a position in the select list.
    Parameter(Box<Expr>),
    /// The keyword `DEFAULT` in a row of VALUES or in an assignment.
    Default,
    /// A column, or the first part of a qualified name.
    Name(String),
    /// `base.name`
    Field(Box<Expr>, String),
    /// `base:path`
    JsonPath(Box<Expr>, Vec<JsonPathStep>),
    /// `qualifier.* EXCEPT (column, ...)`
    Star {
        qualifier: Vec<String>,
        except: Vec<Vec<String>>,
    },
    /// A function call or an operator.
    Call(Box<Call>),
    /// `CAST(value AS to)`, or `TRY_CAST` if `is_try`.
    Cast {
        value: Box<Expr>,
        to: Box<SqlType>,
        is_try: bool,
    },
    /// `(parameter, ...) -> body`
    Lambda(Vec<String>, Box<Expr>),
    /// `value AS name`. A generator takes several names.
    Alias(Box<Expr>, Vec<String>),
    /// A scalar subquery.
    Subquery(Box<Query>),
    /// `EXISTS (query)`
    Exists(Box<Query>),
    /// `value IN (query)`
    InQuery(Box<Expr>, Box<Query>),
}

/// A constant as it is written.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Null,
    Boolean(bool),
    /// `numeral` includes the sign and exponent. `suffix` selects the type, and is in upper case or empty.
    Number {
        numeral: String,
        suffix: &'static str,
    },
    String(String),
    /// The amounts and units after `INTERVAL`, separated by spaces.
    Interval(String),
}

/// One step of the path after `:`.
#[derive(Clone, Debug, PartialEq)]
pub enum JsonPathStep {
    /// `.name`, which ignores letter case.
    Field(String),
    /// `['name']`, which is case-sensitive.
    Key(String),
    /// `[index]`
    Index(usize),
    /// `[*]`
    Wildcard,
}

/// A call of a scalar, aggregate or window function.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Call {
    /// The function name in lower case.
    pub name: String,
    pub args: Vec<Expr>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    /// `FILTER (WHERE ...)`
    pub filter: Option<Expr>,
    /// `WITHIN GROUP (ORDER BY ...)`
    pub order: Vec<SortKey<Expr>>,
    pub over: Option<Window>,
    pub(crate) height: usize,
}

/// The specification after `OVER`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// A reference to a window of the WINDOW clause. If it is set, the other fields are empty.
    pub name: Option<String>,
    pub partition: Vec<Expr>,
    pub order: Vec<SortKey<Expr>>,
    pub frame: Option<WindowFrame>,
}

/// A ROWS or RANGE frame. A bound is an offset from the current row, negative before it. `None` is unbounded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowFrame {
    pub is_range: bool,
    pub start: Option<i64>,
    pub end: Option<i64>,
}

/// One key of an ORDER BY clause.
#[derive(Clone, Debug, PartialEq)]
pub struct SortKey<T> {
    pub value: T,
    pub is_descending: bool,
    pub nulls_first: bool,
}

/// An expression with its source, for metadata that must store SQL.
#[derive(Clone, Debug, PartialEq)]
pub struct SourcedExpr {
    pub expr: Expr,
    /// The source from the first token to the last, with parameters printed as literals.
    pub sql: String,
}

impl Expr {
    /// Creates a call of the function `name`.
    pub fn new_call(name: &str, args: Vec<Expr>) -> Self {
        Call {
            name: name.to_owned(),
            args,
            ..Call::default()
        }
        .into()
    }

    /// Creates a string literal.
    pub fn new_string(value: impl Into<String>) -> Self {
        Self::Literal(Literal::String(value.into()))
    }

    /// Creates `CAST(value AS to)`.
    pub fn new_cast(value: Expr, to: SqlType) -> Self {
        Self::Cast {
            value: Box::new(value),
            to: Box::new(to),
            is_try: false,
        }
    }

    /// Creates an unqualified `*`.
    pub fn new_star() -> Self {
        Self::Star {
            qualifier: Vec::new(),
            except: Vec::new(),
        }
    }

    /// Returns the parts of `a.b.c`, or `None` for any other expression.
    pub fn to_qualified_name(&self) -> Option<Vec<String>> {
        match self {
            Self::Name(name) => Some(vec![name.clone()]),
            Self::Field(base, name) => {
                let mut parts = base.to_qualified_name()?;
                parts.push(name.clone());
                Some(parts)
            }
            _ => None,
        }
    }

    /// Returns the alias, or the name of the column, field or JSON key that is referenced, ignoring casts.
    pub fn get_explicit_name(&self) -> Option<String> {
        match self {
            Self::Name(name) | Self::Field(_, name) => Some(name.clone()),
            Self::Alias(_, names) => names.first().cloned(),
            Self::Cast { value, .. } => value.get_explicit_name(),
            Self::JsonPath(_, steps) => steps.iter().rev().find_map(|step| match step {
                JsonPathStep::Field(name) | JsonPathStep::Key(name) => Some(name.clone()),
                JsonPathStep::Index(_) | JsonPathStep::Wildcard => None,
            }),
            _ => None,
        }
    }

    /// Returns the number of levels in this expression. A subquery counts as one level.
    pub fn height(&self) -> usize {
        match self {
            Self::Call(call) => call.height,
            Self::Field(child, _)
            | Self::JsonPath(child, _)
            | Self::Cast { value: child, .. }
            | Self::Lambda(_, child)
            | Self::Alias(child, _)
            | Self::InQuery(child, _) => 1 + child.height(),
            _ => 1,
        }
    }
}

impl From<Call> for Expr {
    fn from(mut call: Call) -> Self {
        call.height = 1 + call.args.iter().map(Expr::height).max().unwrap_or(0);
        Self::Call(Box::new(call))
    }
}
