//! The expression tree of a Python `Column`, and its conversion to the syntax tree.

use std::fmt::{self, Display, Formatter};

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use silt_session::sql::{
    Expr, Parameter, SortKey, check_depth, is_binary_operator, parse_operand, parse_select_items,
    quote_name_if_needed,
};
use silt_session::types::SqlType;
use silt_session::{Error, ErrorClass, Result, limits};

use crate::data_type::{format_ddl, read_data_type};
use crate::error::{call_python, to_exception};
use crate::interrupt::run_interruptibly;

/// The size of a node without its strings, for the limit on the size of a query.
const NODE_BYTES: usize = 16;

/// A node of `silt._expressions`. [`ExpressionReader`] bounds the height of the tree, so its methods may recurse.
pub enum Expression {
    ColumnReference(String),
    Star(Vec<String>),
    Field(Box<Expression>, String),
    Literal(Parameter),
    Call(String, Vec<Expression>),
    Cast {
        value: Box<Expression>,
        data_type: SqlType,
        is_try: bool,
    },
    Alias(Box<Expression>, String),
    SortOrder {
        value: Box<Expression>,
        is_descending: bool,
    },
    /// The user's SQL. It is parsed separately, so it cannot affect the nodes around it.
    Sql(String),
}

/// Copies the expressions of one query from Python, and limits their depth and total size.
#[derive(Default)]
pub struct ExpressionReader {
    /// A node counts once for each reference to it, so `column + column` doubles the size.
    total_bytes: usize,
}

impl ExpressionReader {
    /// Reads the tree at `root`. The calling thread must have the stack size that the nesting limits assume.
    pub fn read_expression(&mut self, root: &Py<PyAny>) -> Result<Expression> {
        call_python(|py| self.read_node(root.bind(py), 1))
    }

    fn read_node(&mut self, node: &Bound<'_, PyAny>, depth: usize) -> PyResult<Expression> {
        check_depth(depth).map_err(|error| to_exception(&error))?;
        let mut read_child = |child: Bound<'_, PyAny>| self.read_node(&child, depth + 1);
        let expression = match node.get_type().name()?.to_str()? {
            "ColumnReference" => Expression::ColumnReference(node.getattr("name")?.extract()?),
            "Star" => Expression::Star(node.getattr("qualifier")?.extract()?),
            "Field" => {
                let (base, name) = node.extract()?;
                Expression::Field(Box::new(read_child(base)?), name)
            }
            "Literal" => {
                let (value, ty) = node.extract()?;
                Expression::Literal(Parameter {
                    name: "value".to_owned(),
                    value,
                    ty,
                })
            }
            "Call" => {
                let (function, arguments): (String, Vec<Bound<'_, PyAny>>) = node.extract()?;
                Expression::Call(
                    function,
                    arguments
                        .into_iter()
                        .map(read_child)
                        .collect::<PyResult<_>>()?,
                )
            }
            "Cast" => {
                let (value, data_type, is_try): (_, Bound<'_, PyAny>, _) = node.extract()?;
                let data_type = read_data_type(&data_type)?;
                Expression::Cast {
                    value: Box::new(read_child(value)?),
                    data_type,
                    is_try,
                }
            }
            "Alias" => {
                let (value, name) = node.extract()?;
                Expression::Alias(Box::new(read_child(value)?), name)
            }
            "SortOrder" => {
                let (value, is_descending) = node.extract()?;
                Expression::SortOrder {
                    value: Box::new(read_child(value)?),
                    is_descending,
                }
            }
            "Sql" => Expression::Sql(node.getattr("source")?.extract()?),
            other => {
                return Err(PyTypeError::new_err(format!(
                    "expected an expression, not a value of type {other}"
                )));
            }
        };
        self.total_bytes += NODE_BYTES + expression.count_string_bytes();
        if self.total_bytes > limits::MAX_STATEMENT_BYTES {
            return Err(to_exception(&create_size_error()));
        }
        Ok(expression)
    }
}

fn create_size_error() -> Error {
    let message = format!(
        "the expressions of the DataFrame exceed {} MiB",
        limits::MAX_STATEMENT_BYTES >> 20
    );
    Error::new(ErrorClass::LimitExceeded, message)
        .with_hint("compute a repeated expression once, with `withColumn`")
}

impl Expression {
    /// Converts an operand, a condition or the value of a column.
    pub fn to_expr(&self) -> Result<Expr> {
        let expr = match self {
            Self::ColumnReference(name) => Expr::Name(name.clone()),
            Self::Star(qualifier) => Expr::Star {
                qualifier: qualifier.clone(),
                except: Vec::new(),
            },
            Self::Field(base, name) => Expr::Field(Box::new(base.to_expr()?), name.clone()),
            Self::Literal(parameter) => parameter.to_constant()?,
            Self::Call(function, arguments) => Expr::new_call(
                function,
                arguments.iter().map(Self::to_expr).collect::<Result<_>>()?,
            ),
            Self::Cast {
                value,
                data_type,
                is_try,
            } => Expr::Cast {
                value: Box::new(value.to_expr()?),
                to: Box::new(data_type.clone()),
                is_try: *is_try,
            },
            Self::Alias(value, name) => Expr::Alias(Box::new(value.to_expr()?), vec![name.clone()]),
            Self::SortOrder { .. } => {
                return Err(Error::new(
                    ErrorClass::Syntax,
                    "`asc()` and `desc()` are valid only as a key of `orderBy`",
                ));
            }
            Self::Sql(source) => parse_operand(source)?,
        };
        check_depth(expr.height())?;
        Ok(expr)
    }

    /// Converts an argument of `select`. The user's SQL may be several items, each with an alias.
    pub fn to_select_items(&self) -> Result<Vec<Expr>> {
        match self {
            Self::Sql(source) => parse_select_items(source),
            _ => Ok(vec![self.to_expr()?]),
        }
    }

    /// Converts an argument of `orderBy`. As in Spark, NULL is the smallest value.
    pub fn to_sort_key(&self) -> Result<SortKey<Expr>> {
        let (value, is_descending) = match self {
            Self::SortOrder {
                value,
                is_descending,
            } => (&**value, *is_descending),
            _ => (self, false),
        };
        Ok(SortKey {
            value: value.to_expr()?,
            is_descending,
            nulls_first: !is_descending,
        })
    }

    /// Returns the length of the strings in this node, excluding its children.
    fn count_string_bytes(&self) -> usize {
        match self {
            Self::ColumnReference(string)
            | Self::Field(_, string)
            | Self::Call(string, _)
            | Self::Alias(_, string)
            | Self::Sql(string) => string.len(),
            Self::Star(qualifier) => qualifier.iter().map(String::len).sum(),
            Self::Literal(parameter) => parameter.value.as_ref().map_or(0, String::len),
            Self::Cast { data_type, .. } => format_ddl(data_type).len(),
            Self::SortOrder { .. } => 0,
        }
    }
}

/// The form for `repr` and the audit log, which is never executed. Values are quoted so that the log can mask secrets.
impl Display for Expression {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::ColumnReference(name) => formatter.write_str(&quote_name_if_needed(name)),
            Self::Star(qualifier) => {
                for name in qualifier {
                    write!(formatter, "{}.", quote_name_if_needed(name))?;
                }
                formatter.write_str("*")
            }
            Self::Field(base, name) => write!(formatter, "{base}.{}", quote_name_if_needed(name)),
            // `to_expr` reports an invalid type.
            Self::Literal(parameter) => {
                formatter.write_str(parameter.to_sql().as_deref().unwrap_or("?"))
            }
            Self::Call(function, arguments) => match &arguments[..] {
                [base, key] if function == "[]" => write!(formatter, "{base}[{key}]"),
                [left, right] if is_binary_operator(function) => {
                    write!(formatter, "({left} {} {right})", function.to_uppercase())
                }
                _ => write!(formatter, "{function}({})", format_list(arguments)),
            },
            Self::Cast {
                value,
                data_type,
                is_try,
            } => {
                let function = if *is_try { "TRY_CAST" } else { "CAST" };
                write!(
                    formatter,
                    "{function}({value} AS {})",
                    format_ddl(data_type)
                )
            }
            Self::Alias(value, name) => {
                write!(formatter, "{value} AS {}", quote_name_if_needed(name))
            }
            Self::SortOrder {
                value,
                is_descending,
            } => {
                write!(
                    formatter,
                    "{value} {}",
                    if *is_descending { "DESC" } else { "ASC" }
                )
            }
            // The newline terminates a trailing comment, which would hide the rest of the line from the audit log.
            Self::Sql(source) if source.contains("--") => write!(formatter, "({source}\n)"),
            Self::Sql(source) => write!(formatter, "({source})"),
        }
    }
}

/// Formats `items` with commas between them.
pub fn format_list(items: impl IntoIterator<Item = impl Display>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// Formats the expression tree at `root` for `repr`.
#[pyfunction]
pub fn format_expression(py: Python<'_>, root: Py<PyAny>) -> PyResult<String> {
    run_interruptibly(py, None, move |_| {
        Ok(ExpressionReader::default()
            .read_expression(&root)?
            .to_string())
    })
}
