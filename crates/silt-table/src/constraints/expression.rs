//! The interface through which the table crate evaluates SQL, without depending on a query engine.

use arrow::array::{ArrayRef, RecordBatch};
use silt_types::{Column, Result, SqlType};

/// Compiles the SQL of defaults, generated columns and constraints.
pub trait ExpressionCompiler: Send + Sync {
    /// Compiles `sql` over rows with `columns`, and casts its result to `result_type`.
    fn compile_expression(
        &self,
        sql: &str,
        columns: &[Column],
        result_type: &SqlType,
    ) -> Result<Box<dyn Expression>>;
}

/// A compiled SQL expression.
pub trait Expression: Send + Sync {
    /// Returns the indices of the columns that the expression reads.
    fn get_input_indices(&self) -> Vec<usize>;

    /// Returns the expression's value for each row of `batch`.
    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef>;
}
