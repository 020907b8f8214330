//! One Delta table: its metadata, its data files, its ledger of source files, and transactions on it.
//!
//! A `DeltaTable` is a handle to the latest known [`Snapshot`]. A change is a [`Transaction`] that begins at a
//! snapshot and is committed through the handle. The Delta kernel reads the log; this crate does all writing.
//!
//! Each module imports only those that are listed before it:
//!
//! 1. `add_file`, `mapping` and [`encode`]: data files and their encoding.
//! 2. `metadata`: schema, properties and protocol.
//! 3. `write`, `uncommitted`, `change_data`, [`ledger`] and `constraints`, which do not depend on the Delta log.
//! 4. `delta`: snapshots, transactions and the commit protocol.
//! 5. `scan` and [`operations`].

#![forbid(unsafe_code)]

mod add_file;
mod change_data;
mod constraints;
mod delta;
pub mod encode;
pub mod ledger;
mod mapping;
mod metadata;
pub mod operations;
mod scan;
mod uncommitted;
mod write;

pub use add_file::{AddFile, delete_data_files};
pub use constraints::{Expectation, Expression, ExpressionCompiler, OnViolation, WriteConstraints};
pub use delta::{
    CommitInfo, CommitResult, DeltaTable, Metric, Operation, OperationMetrics, ReadSet, Snapshot,
    Transaction,
};
pub use metadata::{ClusteringDomain, ColumnGeneration, Identity, TableFeature, TableMetadata};
pub use scan::{FileBatches, TableScan};
pub use silt_types::clock::now_micros;
pub use uncommitted::UncommittedFiles;
pub use write::{
    NO_SOURCE_FILE, SourceRowRange, SourceRun, TARGET_FILE_BYTES, TableWriter, WrittenFile,
};
