//! Errors, column types and value conversions that every other crate shares.
//!
//! A value is converted to a type only if the conversion is lossless. [`text`] defines the string
//! syntax of each type, [`builder`] parses whole columns, and [`infer`] computes the narrowest type
//! that represents all values of a column.

pub mod builder;
pub mod byte_range;
pub mod calendar;
pub mod cast;
pub mod clock;
pub mod ddl;
mod error;
mod file;
mod file_url;
pub mod glob;
pub mod infer;
pub mod lexer;
pub mod limits;
pub mod parallel;
pub mod parquet_file;
pub mod render;
mod schema;
pub mod schema_adapter;
pub mod simd;
pub mod text;
pub mod variant;

pub use error::{Error, ErrorClass, Result, catch_panic, find_nearest_name};
pub use file::{FileMeta, Lease, RandomAccessFile};
pub use file_url::FileUrl;
pub use schema::{
    Column, SqlType, TypeSource, find_column, fold_name, is_same_name, to_arrow_schema,
};
