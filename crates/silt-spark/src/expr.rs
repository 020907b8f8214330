//! A typed expression that evaluates itself over Arrow arrays.
//!
//! Every cast is a node, so a function receives exactly the types in its signature. The same tree
//! runs on a load's worker threads and, wrapped as one function, inside DataFusion.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array};
use arrow::compute::take;
use silt_types::{Error, Result, SqlType, limits};

use crate::error::{MAX_DEPTH, create_depth_limit_error, create_invalid_argument_error};
use crate::frame::{ColumnId, EvalBatch, Operand};
use crate::plan::Plan;
use crate::value::{Value, ValueReader, build_array};

/// Implicit casts and functions defined in SQL add levels to those in the source.
const MAX_HEIGHT: usize = 3 * MAX_DEPTH;
/// Aliases share subtrees, so the node count can be exponential in the length of the SQL.
const MAX_NODE_COUNT: usize = 4_000_000;

/// The implementation of a call. It evaluates its own arguments, so it can skip rows.
pub type Evaluator = Arc<dyn Fn(&[Expr], &EvalBatch) -> Result<Operand> + Send + Sync>;

/// Column expressions by id.
pub type ColumnReferences = BTreeMap<ColumnId, Expr>;

/// A shared, immutable expression tree.
#[derive(Clone)]
pub struct Expr(Arc<ExprNode>);

/// The root of an expression tree.
pub struct ExprNode {
    pub kind: ExprKind,
    /// The name of the function or column, or empty for a literal in the source. Calls with equal
    /// names, types and arguments are equal.
    pub name: String,
    pub ty: SqlType,
    pub args: Vec<Expr>,
    /// Whether two evaluations over the same row can differ.
    pub is_volatile: bool,
    height: usize,
    node_count: usize,
}

/// How a node computes its value.
#[derive(Clone)]
pub enum ExprKind {
    Literal(Value<'static>),
    Column(ColumnId),
    Call(Evaluator),
    /// The value of a plan that has exactly one row and one column.
    Subquery(Arc<Plan>),
    /// Whether the plan has a row, negated if the node's name is `not exists`.
    Exists(Arc<Plan>),
}

impl std::ops::Deref for Expr {
    type Target = ExprNode;

    fn deref(&self) -> &ExprNode {
        &self.0
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Self) -> bool {
        if Arc::ptr_eq(&self.0, &other.0) {
            return true;
        }
        match (&self.kind, &other.kind) {
            _ if self.is_volatile => false,
            (ExprKind::Column(a), ExprKind::Column(b)) => a == b,
            (ExprKind::Literal(a), ExprKind::Literal(b)) => self.ty == other.ty && a == b,
            (ExprKind::Call(_), ExprKind::Call(_)) => {
                self.name == other.name
                    && self.node_count == other.node_count
                    && self.ty == other.ty
                    && self.args == other.args
            }
            _ => false,
        }
    }
}

impl ExprNode {
    fn new_leaf(kind: ExprKind, name: &str, ty: SqlType) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            ty,
            args: Vec::new(),
            is_volatile: false,
            height: 1,
            node_count: 1,
        }
    }
}

impl Expr {
    /// Creates a node without arguments.
    pub fn new_leaf(kind: ExprKind, name: &str, ty: SqlType) -> Self {
        Self(Arc::new(ExprNode::new_leaf(kind, name, ty)))
    }

    /// Creates a literal. `value` must be valid for `ty`.
    pub fn new_literal(value: impl Into<Value<'static>>, ty: SqlType) -> Self {
        Self::new_leaf(ExprKind::Literal(value.into()), "", ty)
    }

    /// Creates a NULL literal.
    pub fn new_null(ty: SqlType) -> Self {
        Self::new_literal(Value::Null, ty)
    }

    /// Creates a reference to an unnamed column.
    pub fn new_column(id: ColumnId, ty: SqlType) -> Self {
        Self::new_leaf(ExprKind::Column(id), "", ty)
    }

    /// Creates a call that selects the rows for which each argument is evaluated. A call whose
    /// arguments are all literals is folded.
    pub fn new_lazy_call(
        name: &str,
        args: Vec<Expr>,
        ty: SqlType,
        evaluator: Evaluator,
    ) -> Result<Self> {
        let height = 1 + args.iter().map(|arg| arg.height).max().unwrap_or(0);
        let node_count = 1 + args.iter().map(|arg| arg.node_count).sum::<usize>();
        if height > MAX_HEIGHT || node_count > MAX_NODE_COUNT {
            return Err(create_depth_limit_error());
        }
        check_type_size(&ty, 0, &mut 0)?;
        let is_volatile = args.iter().any(|arg| arg.is_volatile);
        let is_foldable = args.iter().all(|arg| arg.as_literal().is_some());
        let kind = ExprKind::Call(evaluator);
        let node = ExprNode {
            kind,
            name: name.to_owned(),
            ty,
            args,
            is_volatile,
            height,
            node_count,
        };
        let call = Self(Arc::new(node));
        // An error is deferred to execution, because the call may be in a branch that no row takes.
        if is_foldable && let Ok(value) = call.evaluate_constant() {
            return Ok(Self::new_leaf(
                ExprKind::Literal(value),
                name,
                call.ty.clone(),
            ));
        }
        Ok(call)
    }

    /// Creates a call that evaluates all `args` and passes them to `kernel` with their row count.
    pub fn new_strict_call(
        name: &str,
        args: Vec<Expr>,
        ty: SqlType,
        kernel: impl Fn(&[Operand], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Self> {
        let evaluator = move |args: &[Expr], batch: &EvalBatch| {
            let operands = args
                .iter()
                .map(|arg| arg.evaluate(batch))
                .collect::<Result<Vec<_>>>()?;
            let is_constant = operands.iter().all(|operand| operand.is_constant);
            let row_count = if is_constant { 1 } else { batch.row_count };
            Ok(Operand {
                array: kernel(&operands, row_count)?,
                is_constant,
            })
        };
        Self::new_lazy_call(name, args, ty, Arc::new(evaluator))
    }

    /// Creates a call that returns the element of `values` at the 0-based `index`.
    ///
    /// Equality ignores `values`, so the binder must not use one `index` with two arrays.
    pub fn new_lookup(values: ArrayRef, index: Expr, ty: SqlType) -> Result<Self> {
        Self::new_strict_call("lookup", vec![index], ty, move |args, _| {
            take(&values, &args[0].array, None).map_err(Error::internal)
        })
    }

    /// Wraps the output column of an aggregate or window function in an identity call.
    ///
    /// DataFusion chooses the column's type. Passing it to a call casts it to the declared type.
    pub fn from_aggregate_column(column: Expr) -> Result<Self> {
        let ty = column.ty.clone();
        Self::new_strict_call("result", vec![column], ty, |args, _| {
            Ok(args[0].array.clone())
        })
    }

    /// Creates a call that invokes `generate` once for each row.
    pub fn new_volatile_call(
        name: &str,
        ty: SqlType,
        generate: impl Fn() -> Value<'static> + Send + Sync + 'static,
    ) -> Self {
        let arrow_type = ty.to_arrow();
        let kind = ExprKind::Call(Arc::new(move |_, batch| {
            let values: Vec<_> = (0..batch.row_count).map(|_| generate()).collect();
            Ok(build_array(&arrow_type, &values)?.into())
        }));
        Self(Arc::new(ExprNode {
            is_volatile: true,
            ..ExprNode::new_leaf(kind, name, ty)
        }))
    }

    /// Returns the value if this is a literal.
    pub fn as_literal(&self) -> Option<&Value<'static>> {
        if let ExprKind::Literal(value) = &self.kind {
            Some(value)
        } else {
            None
        }
    }

    /// Returns the id if this is a column reference.
    pub fn as_column(&self) -> Option<ColumnId> {
        if let ExprKind::Column(id) = self.kind {
            Some(id)
        } else {
            None
        }
    }

    /// Returns the arguments if this is a call of `function`.
    pub fn as_call(&self, function: &str) -> Option<&[Expr]> {
        (matches!(self.kind, ExprKind::Call(_)) && self.name == function).then_some(&self.args)
    }

    /// Returns the plan if this is a scalar or EXISTS subquery.
    pub fn as_subquery(&self) -> Option<&Plan> {
        if let ExprKind::Subquery(plan) | ExprKind::Exists(plan) = &self.kind {
            Some(plan)
        } else {
            None
        }
    }

    /// Evaluates an expression that references no column.
    pub fn evaluate_constant(&self) -> Result<Value<'static>> {
        match self.as_literal() {
            Some(value) => Ok(value.clone()),
            None => Ok(
                ValueReader::new(self.evaluate(&EvalBatch::new(1))?.array.as_ref())
                    .get(0)
                    .into_owned(),
            ),
        }
    }

    /// Evaluates the expression over `batch`. The result may be a constant.
    pub fn evaluate(&self, batch: &EvalBatch) -> Result<Operand> {
        match &self.kind {
            _ if batch.row_count == 0 => Ok(new_empty_array(&self.ty.to_arrow()).into()),
            ExprKind::Literal(value) => {
                build_array(&self.ty.to_arrow(), [value]).map(Operand::new_constant)
            }
            ExprKind::Column(id) => match batch.columns.get(id) {
                Some(column) => Ok(column.clone()),
                None if id.is_parameter() => Err(create_invalid_argument_error(
                    "a lambda parameter is not allowed in a subquery or a constant argument",
                )),
                None => Err(create_invalid_argument_error(format!(
                    "expected a constant, but found the column `{}`",
                    self.name
                ))),
            },
            ExprKind::Call(evaluator) => evaluator(&self.args, batch),
            ExprKind::Subquery(_) | ExprKind::Exists(_) => {
                Err(Error::unsupported("a subquery in a constant expression"))
            }
        }
    }

    /// Evaluates the expression to an array with one value for each row of `batch`.
    pub fn evaluate_to_array(&self, batch: &EvalBatch) -> Result<ArrayRef> {
        self.evaluate(batch)?.to_array(batch.row_count)
    }

    /// Calls `visitor` on every node in pre-order. It does not enter subqueries.
    pub fn visit(&self, visitor: &mut dyn FnMut(&Expr)) {
        visitor(self);
        for arg in &self.args {
            arg.visit(visitor);
        }
    }

    /// Returns the ids of the columns and lambda parameters that are referenced outside subqueries.
    pub fn get_column_ids(&self) -> BTreeSet<ColumnId> {
        let mut ids = BTreeSet::new();
        self.visit(&mut |part| ids.extend(part.as_column()));
        ids
    }

    /// Returns the input columns that the expression needs, including its subqueries' outer references.
    pub fn get_references(&self) -> ColumnReferences {
        let mut references = ColumnReferences::new();
        self.visit(&mut |part| match &part.kind {
            ExprKind::Column(id) if !id.is_parameter() => {
                drop(references.insert(*id, part.clone()))
            }
            ExprKind::Subquery(plan) | ExprKind::Exists(plan) => {
                references.extend(plan.get_outer_references())
            }
            _ => {}
        });
        references
    }

    /// Returns `true` if any node is a subquery.
    pub fn has_subquery(&self) -> bool {
        self.as_subquery().is_some() || self.args.iter().any(Self::has_subquery)
    }

    /// Returns the operands of nested ANDs in evaluation order, or the expression itself.
    pub fn split_conjuncts(&self) -> Vec<Expr> {
        match self.as_call("and") {
            Some(operands) => operands.iter().flat_map(Self::split_conjuncts).collect(),
            None => vec![self.clone()],
        }
    }

    /// Replaces each outermost node for which `get_replacement` returns an expression, which must
    /// have the same type. It does not enter subqueries.
    pub fn replace(
        &self,
        get_replacement: &mut dyn FnMut(&Expr) -> Result<Option<Expr>>,
    ) -> Result<Self> {
        match (get_replacement(self)?, &self.kind) {
            (Some(replacement), _) => Ok(replacement),
            (None, ExprKind::Call(evaluator)) if !self.args.is_empty() => {
                let args = self
                    .args
                    .iter()
                    .map(|arg| arg.replace(get_replacement))
                    .collect::<Result<_>>()?;
                Self::new_lazy_call(&self.name, args, self.ty.clone(), evaluator.clone())
            }
            _ => Ok(self.clone()),
        }
    }

    /// If this is a subquery, returns it with `map` applied to every expression of its plan.
    pub fn map_subquery(&self, map: &mut dyn FnMut(&Expr) -> Result<Expr>) -> Result<Option<Self>> {
        let kind = match &self.kind {
            ExprKind::Subquery(plan) => ExprKind::Subquery(Arc::new(plan.map_expressions(map)?)),
            ExprKind::Exists(plan) => ExprKind::Exists(Arc::new(plan.map_expressions(map)?)),
            _ => return Ok(None),
        };
        Ok(Some(Self::new_leaf(kind, &self.name, self.ty.clone())))
    }
}

fn check_type_size(ty: &SqlType, depth: usize, field_count: &mut usize) -> Result<()> {
    *field_count += 1;
    // The limits exceed a table's, because functions wrap columns in arrays and structs.
    if depth > 2 * limits::MAX_TYPE_DEPTH {
        return Err(limits::create_type_depth_error());
    }
    if *field_count > 4 * limits::MAX_COLUMNS {
        return Err(limits::create_column_count_error());
    }
    for child in ty.children() {
        check_type_size(child, depth + 1, field_count)?;
    }
    Ok(())
}
