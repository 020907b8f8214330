//! Lowers calls of aggregate and window functions.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_window::all_default_window_functions;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    self as logical, AggregateUDF, WindowFrame, WindowFrameBound, WindowFrameUnits,
    WindowFunctionDefinition,
};
use silt_types::{Error, SqlType};

use super::scalar::{lower_expression, lower_key, lower_sort_keys};
use super::sliding::WindowAggregate;
use super::to_datafusion_error;
use crate::expr::Expr;
use crate::plan::{AggregateCall, WindowSpec};
use crate::types;

/// Lowers a call without an OVER clause.
pub fn lower_aggregate(call: &AggregateCall) -> Result<logical::Expr> {
    Ok(logical::Expr::AggregateFunction(
        AggregateFunction::new_udf(
            find_aggregate_function(call.function)?,
            lower_arguments(call)?,
            call.is_distinct,
            lower_filter(call)?,
            lower_sort_keys(&call.order, lower_key)?,
            get_null_treatment(call),
        ),
    ))
}

/// Lowers a call with an OVER clause whose keys are already normalized.
pub fn lower_window(call: &AggregateCall) -> Result<logical::Expr> {
    if !call.order.is_empty() {
        let error = Error::unsupported("WITHIN GROUP together with OVER")
            .with_hint("put the sort keys in the OVER clause");
        return Err(to_datafusion_error(error));
    }
    let over = call.over.clone().unwrap_or_default();
    let mut window = WindowFunction::new(find_window_function(call)?, lower_arguments(call)?);
    window.params.partition_by = over
        .partition
        .iter()
        .map(lower_expression)
        .collect::<Result<_>>()?;
    window.params.order_by = lower_sort_keys(&over.order, lower_expression)?;
    window.params.window_frame = lower_frame(&over);
    window.params.filter = lower_filter(call)?;
    window.params.null_treatment = get_null_treatment(call);
    window.params.distinct = call.is_distinct;
    Ok(window.into())
}

fn find_window_function(call: &AggregateCall) -> Result<WindowFunctionDefinition> {
    // DataFusion applies FILTER and DISTINCT only to aggregates. `first_value` exists in both forms.
    if call.filter.is_none()
        && !call.is_distinct
        && let Some(function) = all_default_window_functions()
            .into_iter()
            .find(|known| known.name() == call.function)
    {
        return Ok(WindowFunctionDefinition::WindowUDF(function));
    }
    let has_float_argument = call.args.iter().any(|arg| types::is_floating(&arg.ty));
    let is_retractable = matches!(call.function, "count" | "min" | "max" | "sum")
        && !has_float_argument
        && !call.is_distinct;
    let aggregate = WindowAggregate {
        function: find_aggregate_function(call.function)?,
        is_retractable,
    };
    Ok(WindowFunctionDefinition::AggregateUDF(Arc::new(
        AggregateUDF::new_from_impl(aggregate),
    )))
}

fn find_aggregate_function(name: &str) -> Result<Arc<AggregateUDF>> {
    let function = all_default_aggregate_functions()
        .into_iter()
        .find(|known| known.name() == name);
    function.ok_or_else(|| {
        to_datafusion_error(Error::unsupported(format!(
            "`{name}` with FILTER or DISTINCT"
        )))
    })
}

fn lower_arguments(call: &AggregateCall) -> Result<Vec<logical::Expr>> {
    call.args
        .iter()
        .map(|arg| lower_argument(call, arg))
        .collect()
}

fn lower_argument(call: &AggregateCall, arg: &Expr) -> Result<logical::Expr> {
    // Spark's sums start at 0.0, so they are never -0.0.
    let is_normalized = call.is_distinct || matches!(call.function, "sum" | "avg");
    let lowered = if is_normalized {
        lower_key(arg)?
    } else {
        lower_expression(arg)?
    };
    // DataFusion's sums wrap on overflow, so they are computed in a wider type and narrowed afterwards.
    Ok(match (call.function, &arg.ty) {
        ("sum", ty) if types::is_integral(ty) => {
            logical::cast(lowered, DataType::Decimal128(20, 0))
        }
        (
            "sum",
            SqlType::Decimal {
                precision: 29..,
                scale,
            },
        ) => logical::cast(lowered, DataType::Decimal256(50, *scale as i8)),
        _ => lowered,
    })
}

fn lower_filter(call: &AggregateCall) -> Result<Option<Box<logical::Expr>>> {
    call.filter
        .as_ref()
        .map(|filter| lower_expression(filter).map(Box::new))
        .transpose()
}

fn get_null_treatment(call: &AggregateCall) -> Option<NullTreatment> {
    call.ignores_nulls.then_some(NullTreatment::IgnoreNulls)
}

fn lower_frame(over: &WindowSpec) -> WindowFrame {
    let Some(frame) = over.frame else {
        return WindowFrame::new((!over.order.is_empty()).then_some(false));
    };
    let units = if frame.is_range {
        WindowFrameUnits::Range
    } else {
        WindowFrameUnits::Rows
    };
    let unbounded = ScalarValue::UInt64(None);
    WindowFrame::new_bounds(
        units,
        frame
            .start
            .map_or(WindowFrameBound::Preceding(unbounded.clone()), |offset| {
                lower_bound(offset, units)
            }),
        frame
            .end
            .map_or(WindowFrameBound::Following(unbounded), |offset| {
                lower_bound(offset, units)
            }),
    )
}

fn lower_bound(offset: i64, units: WindowFrameUnits) -> WindowFrameBound {
    // DataFusion parses a RANGE offset from a string, as the type of the sort key.
    let distance = match units {
        WindowFrameUnits::Range => ScalarValue::from(offset.unsigned_abs().to_string()),
        _ => ScalarValue::from(offset.unsigned_abs()),
    };
    match offset {
        0 => WindowFrameBound::CurrentRow,
        ..0 => WindowFrameBound::Preceding(distance),
        _ => WindowFrameBound::Following(distance),
    }
}
