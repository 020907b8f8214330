//! Aggregates over window frames whose start moves.
//!
//! DataFusion subtracts the rows that leave a frame. For floating-point values, that keeps their
//! rounding errors, infinities and NaNs in all later results, and some aggregates have no inverse.
//! Like Spark, this module aggregates each frame from its own rows instead.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::compute::concat;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;

/// An aggregate for use as a window function.
///
/// It does not forward `reverse_expr`, so the optimizer cannot evaluate it in reverse row order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct WindowAggregate {
    pub function: Arc<AggregateUDF>,
    /// Whether `function` can retract rows exactly, which takes constant time for each row.
    pub is_retractable: bool,
}

impl AggregateUDFImpl for WindowAggregate {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, arg_types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(arg_types)
    }

    fn return_type(&self, arg_types: &[DataType]) -> Result<DataType> {
        self.function.return_type(arg_types)
    }

    fn return_field(&self, arg_fields: &[FieldRef]) -> Result<FieldRef> {
        self.function.return_field(arg_fields)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.function.default_value(data_type)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.function.accumulator(args)
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if self.is_retractable {
            return self.function.create_sliding_accumulator(args);
        }
        Ok(Box::new(FrameAccumulator {
            function: self.function.clone(),
            return_field: args.return_field,
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            expr_fields: args.expr_fields.to_vec(),
            ignore_nulls: args.ignore_nulls,
            is_distinct: args.is_distinct,
            frame_values: Vec::new(),
        }))
    }
}

/// Buffers the rows of the current frame, and aggregates them with a new accumulator for each result.
#[derive(Debug)]
struct FrameAccumulator {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
    ignore_nulls: bool,
    is_distinct: bool,
    /// One array for each argument, or empty before the first row.
    frame_values: Vec<ArrayRef>,
}

impl Accumulator for FrameAccumulator {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.frame_values.is_empty() {
            self.frame_values = values.to_vec();
            return Ok(());
        }
        for (buffered, added) in self.frame_values.iter_mut().zip(values) {
            *buffered = concat(&[buffered.as_ref(), added.as_ref()])?;
        }
        Ok(())
    }

    /// Rows leave a frame in the order in which they entered it.
    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (buffered, removed) in self.frame_values.iter_mut().zip(values) {
            *buffered = buffered.slice(removed.len(), buffered.len() - removed.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut accumulator = self.function.accumulator(AccumulatorArgs {
            return_field: self.return_field.clone(),
            schema: &self.schema,
            ignore_nulls: self.ignore_nulls,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: self.is_distinct,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })?;
        if self
            .frame_values
            .first()
            .is_some_and(|values| !values.is_empty())
        {
            accumulator.update_batch(&self.frame_values)?;
        }
        accumulator.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self
                .frame_values
                .iter()
                .map(|values| values.get_array_memory_size())
                .sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a sliding accumulator has no partial state")
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        internal_err!("a sliding accumulator has no partial state")
    }
}
