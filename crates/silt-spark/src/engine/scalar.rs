//! Lowers an expression to one DataFusion function of the columns that it references.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::datatypes::DataType;
use datafusion::common::{Column, ScalarValue};
use datafusion::error::Result;
use datafusion::logical_expr::{
    self as logical, ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, SortExpr, Volatility,
};

use super::float::normalize_floats;
use super::{cast_to_declared_type, to_datafusion_error};
use crate::expr::{ColumnReferences, Expr, ExprKind};
use crate::frame::{ColumnId, EvalBatch, Operand};
use crate::functions::logic::build_logical_expr;
use crate::syntax::SortKey;

/// Returns the DataFusion column for `id`.
pub fn to_column(id: ColumnId) -> Column {
    Column::new_unqualified(format!("c{}", id.0))
}

/// Lowers `expression`, which has no subqueries.
pub fn lower_expression(expression: &Expr) -> Result<logical::Expr> {
    match &expression.kind {
        ExprKind::Column(id) if !id.is_parameter() => Ok(logical::Expr::Column(to_column(*id))),
        ExprKind::Literal(_) if !expression.ty.is_nested() => {
            let array = expression
                .evaluate_to_array(&EvalBatch::new(1))
                .map_err(to_datafusion_error)?;
            Ok(logical::lit(ScalarValue::try_from_array(&array, 0)?))
        }
        _ if expression.is_volatile => Ok(wrap_as_function(expression, Volatility::Volatile)),
        _ => Ok(wrap_as_function(expression, Volatility::Immutable)),
    }
}

/// Lowers an expression that DataFusion hashes, sorts or compares.
pub fn lower_key(key: &Expr) -> Result<logical::Expr> {
    lower_expression(&normalize_floats(key).map_err(to_datafusion_error)?)
}

/// Lowers the keys of ORDER BY, using `lower` for their expressions.
pub fn lower_sort_keys(
    keys: &[SortKey<Expr>],
    lower: fn(&Expr) -> Result<logical::Expr>,
) -> Result<Vec<SortExpr>> {
    keys.iter()
        .map(|key| Ok(lower(&key.value)?.sort(!key.is_descending, key.nulls_first)))
        .collect()
}

/// Returns the AND of `conjuncts`, or `None` if there are none.
pub fn combine_conjuncts(conjuncts: Vec<Expr>) -> silt_types::Result<Option<Expr>> {
    if conjuncts.is_empty() {
        Ok(None)
    } else {
        build_logical_expr(conjuncts, false).map(Some)
    }
}

/// Lowers `condition` to at most two predicates. The first has the equalities that can be join
/// keys. The second is one function, in which each of the other conjuncts guards the next.
pub fn lower_join_condition(condition: &Expr) -> Result<Vec<logical::Expr>> {
    let mut equalities = Vec::new();
    let mut residual = Vec::new();
    for conjunct in condition.split_conjuncts() {
        match as_equality(&conjunct) {
            Some((left, operator, right)) => {
                equalities.push(logical::binary_expr(
                    lower_key(left)?,
                    operator,
                    lower_key(right)?,
                ));
            }
            None => residual.push(conjunct),
        }
    }
    let mut predicates = Vec::from_iter(logical::utils::conjunction(equalities));
    if let Some(residual) = combine_conjuncts(residual).map_err(to_datafusion_error)? {
        predicates.push(lower_expression(&residual)?);
    }
    Ok(predicates)
}

/// Matches `=` or `<=>` with a column reference on each side.
fn as_equality(conjunct: &Expr) -> Option<(&Expr, Operator, &Expr)> {
    let (operands, operator) = match conjunct.as_call("=") {
        Some(operands) => (operands, Operator::Eq),
        None => (conjunct.as_call("<=>")?, Operator::IsNotDistinctFrom),
    };
    match operands {
        [left, right]
            if !left.get_column_ids().is_empty() && !right.get_column_ids().is_empty() =>
        {
            Some((left, operator, right))
        }
        _ => None,
    }
}

/// Lowers `expression` to a function call. DataFusion infers nothing about the result of a volatile one.
pub fn wrap_as_function(expression: &Expr, volatility: Volatility) -> logical::Expr {
    static NEXT_FUNCTION_ID: AtomicUsize = AtomicUsize::new(0);
    let parameters = expression.get_references();
    let args: Vec<_> = parameters
        .keys()
        .map(|id| logical::Expr::Column(to_column(*id)))
        .collect();
    let function = ExpressionFunction {
        name: format!("f{}", NEXT_FUNCTION_ID.fetch_add(1, Ordering::Relaxed)),
        signature: match args.len() {
            0 => Signature::nullary(volatility),
            arg_count => Signature::any(arg_count, volatility),
        },
        parameters,
        body: expression.clone(),
    };
    ScalarUDF::new_from_impl(function).call(args)
}

struct ExpressionFunction {
    /// Unique within the process.
    name: String,
    signature: Signature,
    parameters: ColumnReferences,
    body: Expr,
}

impl fmt::Debug for ExpressionFunction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

impl PartialEq for ExpressionFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ExpressionFunction {}

impl Hash for ExpressionFunction {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

impl ScalarUDFImpl for ExpressionFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.body.ty.to_arrow())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut batch = EvalBatch::new(call.number_rows);
        for ((id, parameter), arg) in self.parameters.iter().zip(call.args) {
            let (array, is_constant) = match arg {
                ColumnarValue::Array(array) => (array, false),
                ColumnarValue::Scalar(scalar) => (scalar.to_array()?, true),
            };
            let array =
                cast_to_declared_type(&array, &parameter.ty).map_err(to_datafusion_error)?;
            batch.columns.insert(*id, Operand { array, is_constant });
        }
        self.body
            .evaluate_to_array(&batch)
            .map(ColumnarValue::Array)
            .map_err(to_datafusion_error)
    }
}
