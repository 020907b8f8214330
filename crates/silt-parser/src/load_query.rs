//! The query that a load applies to the rows of its source files.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use silt_types::Result;

use crate::ast::{DataFrameOperation, Query, Table};
use crate::parser::Parser;

/// How a query refers to the source files of its load.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum LoadSyntax {
    /// `FROM 'path' [WITH (CREDENTIAL ...)]`
    CopyInto,
    /// `FROM STREAM read_files('path', ...)`
    StreamingTable,
    /// A select list without a FROM clause, or a query with `FROM __files`.
    SelectOption,
}

/// A query that reads [`Table::LoadSource`].
///
/// It is serialized as its source, because the tree can exceed the recursion limit of a deserializer. The source
/// can contain credentials. A query that was built from DataFrame operations has no source and cannot be serialized.
#[derive(Clone)]
pub struct LoadQuery {
    query: Arc<Query>,
    source: Option<(LoadSyntax, String)>,
}

impl LoadQuery {
    pub(crate) fn new(query: Query, syntax: LoadSyntax, sql: String) -> Self {
        Self {
            query: Arc::new(query),
            source: Some((syntax, sql)),
        }
    }

    /// Parses the `select` option of a load: a select list, or a query whose table is named `__files`.
    pub fn parse_select_option(sql: &str) -> Result<Self> {
        Self::parse_source(LoadSyntax::SelectOption, sql)
    }

    /// Creates the query that applies `operations` to the rows of the source files.
    pub fn from_operations(operations: Vec<DataFrameOperation>) -> Self {
        let query = Query::from_table(Table::DataFrame(Box::new(Table::LoadSource), operations));
        Self {
            query: Arc::new(query),
            source: None,
        }
    }

    /// Returns the syntax tree.
    pub fn query(&self) -> &Query {
        &self.query
    }

    fn parse_source(syntax: LoadSyntax, sql: &str) -> Result<Self> {
        let query = Parser::parse_all(sql, |parser| parser.parse_load_query(syntax))?;
        Ok(Self::new(query, syntax, sql.to_owned()))
    }
}

impl Serialize for LoadQuery {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.source {
            Some(source) => source.serialize(serializer),
            None => Err(serde::ser::Error::custom(
                "DataFrame operations cannot be sent to a remote worker",
            )),
        }
    }
}

impl<'de> Deserialize<'de> for LoadQuery {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (syntax, sql) = <(LoadSyntax, String)>::deserialize(deserializer)?;
        Self::parse_source(syntax, &sql).map_err(serde::de::Error::custom)
    }
}
