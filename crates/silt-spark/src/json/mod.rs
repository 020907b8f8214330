//! Parses and formats JSON strings as Spark's JSON functions do.

mod parse;
mod path;
mod write;

pub use parse::{JsonKind, JsonSyntax, JsonValue};
pub use path::{JsonPath, PathSegment};
pub use write::{JsonFormatter, format_array};
