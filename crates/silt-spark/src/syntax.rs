//! The syntax tree. Its expression type is imported as `Ast`, because `Expr` in this crate is a bound expression.

pub use silt_parser::ast::{Expr as Ast, *};
pub use silt_parser::quote_name_if_needed;
