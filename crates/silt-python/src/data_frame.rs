//! Converts a DataFrame's relation and operations to a syntax tree.

use std::sync::Arc;

use pyo3::prelude::*;
use silt_session::sql::{DataFrameOperation, Expr, Table, quote_name};
use silt_session::{Error, ErrorClass, Result};

use crate::expression::{Expression, ExpressionReader, format_list};
use crate::rows::Rows;
use crate::table::format_table_name;

/// The view through which a query reads the result of a statement. No table and no other view can have this name.
pub const RESULT_VIEW_NAME: &str = "<statement result>";

/// A parsed query that Python can execute, insert into a table, or use as the relation of another DataFrame.
#[pyclass(frozen, from_py_object, module = "silt._native")]
#[derive(Clone)]
pub struct Query {
    pub ast: Arc<silt_session::sql::Query>,
    /// The query as the audit log shows it, with operations in pipe syntax. It is never parsed.
    pub description: String,
    /// The rows that `ast` reads as [`RESULT_VIEW_NAME`].
    pub input_rows: Option<Arc<Py<Rows>>>,
}

/// The input of a DataFrame.
#[derive(FromPyObject)]
pub enum Relation {
    Query(Query),
    /// The result of a statement.
    Rows(Py<Rows>),
    /// `silt._steps.TableReference`.
    Table {
        name: Vec<String>,
        version: Option<u64>,
    },
}

/// A DataFrame method call. Each variant is a named tuple in `silt._steps`, recognized by its field names.
///
/// Each Python object is the root of an [`Expression`].
#[derive(FromPyObject)]
pub enum Operation {
    Select {
        items: Vec<Py<PyAny>>,
    },
    WithColumns {
        values: Vec<(String, Py<PyAny>)>,
    },
    Rename {
        old: String,
        new: String,
    },
    Drop {
        names: Vec<String>,
    },
    Where {
        condition: Py<PyAny>,
    },
    Sort {
        keys: Vec<Py<PyAny>>,
    },
    Limit {
        row_count: i64,
    },
    Distinct {
        #[pyo3(attribute("is_distinct"))]
        _is_distinct: bool,
    },
}

impl Query {
    /// Creates the query that applies `operations` to `relation`.
    pub fn new(relation: Relation, operations: &[Operation]) -> Result<Self> {
        let (table, mut description, input_rows) = match relation {
            Relation::Query(query) => (
                Table::Query(Box::new(Arc::unwrap_or_clone(query.ast))),
                query.description,
                query.input_rows,
            ),
            Relation::Rows(rows) => {
                let (table, description) =
                    create_named_table(vec![RESULT_VIEW_NAME.to_owned()], None);
                (table, description, Some(Arc::new(rows)))
            }
            Relation::Table { name, version } => {
                let (table, description) = create_named_table(name, version);
                (table, description, None)
            }
        };
        let (operations, operations_description) = convert_operations(operations)?;
        description += &operations_description;
        let ast =
            silt_session::sql::Query::from_table(Table::DataFrame(Box::new(table), operations));
        Ok(Self {
            ast: Arc::new(ast),
            description,
            input_rows,
        })
    }

    /// Runs `operation` while `session` can resolve the relation of this query.
    pub fn with_input<T>(
        &self,
        session: &mut silt_session::Session,
        operation: impl FnOnce(&mut silt_session::Session) -> T,
    ) -> T {
        let Some(rows) = &self.input_rows else {
            return operation(session);
        };
        let Rows {
            columns, batches, ..
        } = rows.get();
        session.with_view(
            RESULT_VIEW_NAME,
            columns.clone(),
            batches.clone(),
            operation,
        )
    }
}

/// Returns the table and its description.
fn create_named_table(name: Vec<String>, version: Option<u64>) -> (Table, String) {
    let mut description = format!("SELECT * FROM {}", format_table_name(&name));
    if let Some(version) = version {
        description += &format!(" VERSION AS OF {version}");
    }
    let version = version.map(|version| Expr::new_string(version.to_string()));
    (
        Table::Named {
            name,
            version,
            timestamp: None,
        },
        description,
    )
}

/// Returns the syntax trees of `operations`, and their description in pipe syntax.
pub fn convert_operations(operations: &[Operation]) -> Result<(Vec<DataFrameOperation>, String)> {
    let mut reader = ExpressionReader::default();
    let mut nodes = Vec::new();
    let mut description = String::new();
    for operation in operations {
        let (node, node_description) = operation.convert(&mut reader)?;
        nodes.push(node);
        description += &format!("\n|> {node_description}");
    }
    Ok((nodes, description))
}

impl Operation {
    /// Returns the syntax tree and the description.
    fn convert(&self, reader: &mut ExpressionReader) -> Result<(DataFrameOperation, String)> {
        Ok(match self {
            Self::Select { items } => {
                let items = read_expressions(reader, items)?;
                let mut select_items = Vec::new();
                for item in &items {
                    select_items.extend(item.to_select_items()?);
                }
                (
                    DataFrameOperation::Select(select_items),
                    format!("SELECT {}", format_list(&items)),
                )
            }
            Self::WithColumns { values } => {
                let mut columns = Vec::new();
                let mut descriptions = Vec::new();
                for (name, root) in values {
                    let value = reader.read_expression(root)?;
                    columns.push((name.clone(), value.to_expr()?));
                    descriptions.push(format!("{value} AS {}", quote_name(name)));
                }
                (
                    DataFrameOperation::WithColumns(columns),
                    format!("EXTEND {}", format_list(descriptions)),
                )
            }
            Self::Rename { old, new } => {
                let description = format!("RENAME {} AS {}", quote_name(old), quote_name(new));
                (
                    DataFrameOperation::Rename {
                        old_name: old.clone(),
                        new_name: new.clone(),
                    },
                    description,
                )
            }
            Self::Drop { names } => {
                let description = format!(
                    "DROP {}",
                    format_list(names.iter().map(|name| quote_name(name)))
                );
                (DataFrameOperation::Drop(names.clone()), description)
            }
            Self::Where { condition } => {
                let condition = reader.read_expression(condition)?;
                (
                    DataFrameOperation::Filter(condition.to_expr()?),
                    format!("WHERE {condition}"),
                )
            }
            Self::Sort { keys } => {
                let keys = read_expressions(reader, keys)?;
                let sort_keys = keys
                    .iter()
                    .map(Expression::to_sort_key)
                    .collect::<Result<_>>()?;
                (
                    DataFrameOperation::Sort(sort_keys),
                    format!("ORDER BY {}", format_list(&keys)),
                )
            }
            Self::Limit { row_count } => {
                let Ok(limit) = usize::try_from(*row_count) else {
                    let message =
                        format!("the argument of `limit` must be 0 or more, not {row_count}");
                    return Err(Error::new(ErrorClass::QueryFailed, message));
                };
                (DataFrameOperation::Limit(limit), format!("LIMIT {limit}"))
            }
            Self::Distinct { .. } => (DataFrameOperation::Distinct, "SELECT DISTINCT *".to_owned()),
        })
    }
}

fn read_expressions(reader: &mut ExpressionReader, roots: &[Py<PyAny>]) -> Result<Vec<Expression>> {
    roots
        .iter()
        .map(|root| reader.read_expression(root))
        .collect()
}
