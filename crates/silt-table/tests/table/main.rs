//! Tests of the table crate through its public interface, on an in-memory store.

mod commit_format;
mod encoding;
mod fixture;
mod ledger;
mod retention;
mod transaction;
mod vacuum_directories;
