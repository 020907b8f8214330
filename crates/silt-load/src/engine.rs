//! The interface between a load and the query engine. A load without a query or constraints never calls it.

use arrow::array::RecordBatch;
use silt_parser::LoadQuery;
use silt_table::ExpressionCompiler;
use silt_types::{Column, FileMeta, Result};

/// A stream of record batches.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;
/// A stream of record batches, each with the source file that all its rows come from.
pub type FileBatches = Box<dyn Iterator<Item = Result<(RecordBatch, FileMeta)>> + Send>;

/// Compiles a load's query, and the expressions in a table's metadata.
pub trait TransformCompiler: ExpressionCompiler {
    /// Compiles `query` for source files with the columns `input`.
    fn compile_transform(&self, query: &LoadQuery, input: &[Column]) -> Result<Box<dyn Transform>>;
}

/// The compiled query of a load.
pub trait Transform: Send + Sync {
    /// Returns the output columns.
    fn columns(&self) -> &[Column];

    /// Returns the indices of the input columns that the query reads.
    fn get_input_indices(&self) -> Vec<usize>;

    /// Returns `true` if each output row depends on one input row, so that batches can be transformed separately.
    fn is_row_wise(&self) -> bool;

    /// Transforms one batch of `file`. The query must be row-wise.
    fn transform_batch(&self, batch: &RecordBatch, file: &FileMeta) -> Result<RecordBatch>;

    /// Runs the query over all batches of the load.
    fn transform_stream(&self, input: FileBatches) -> Result<Batches>;
}
