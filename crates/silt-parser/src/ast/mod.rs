//! The syntax tree of statements, queries and expressions.
//!
//! Operators and keyword forms are represented as calls of the equivalent function, so there are few node types.
//! The parser bounds the height of the tree, so code that walks it may recurse.

mod catalog;
mod expr;
mod query;
mod statement;
mod table;

pub use catalog::*;
pub use expr::*;
pub use query::*;
pub use statement::*;
pub use table::*;
