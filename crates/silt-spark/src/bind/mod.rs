//! The binder: resolves the names of a syntax tree, checks its types, and builds a plan.

mod call;
mod column_name;
mod data_frame;
mod dml;
mod expression;
mod grouping;
mod join;
mod literal;
mod query;
mod relation;
mod scope;
mod select;

use std::rc::Rc;
use std::sync::Arc;

use silt_types::{Column, Result, SqlType};

use crate::error::{MAX_DEPTH, create_depth_limit_error};
use crate::expr::{Expr, ExprKind};
use crate::frame::ColumnId;
use crate::plan::{AggregateCall, Plan, PlanNode};
use crate::syntax::{Ast, Query, TableAlias};
use crate::{QuerySettings, RelationResolverFn, interval, types};
pub use dml::AssignedValue;
pub use literal::validate_literal;
pub use scope::{Field, Scope, ScopeKind};

/// Each reference to a WITH query is bound separately, so short SQL can expand to very many queries.
const MAX_QUERY_COUNT: usize = 10_000;

/// The state of binding one statement.
pub struct Binder<'a> {
    pub settings: Arc<QuerySettings>,
    resolve: RelationResolverFn<'a>,
    next_id: usize,
    depth: usize,
    query_count: usize,
    /// The number of lambda parameters in scope.
    lambda_parameter_count: usize,
    /// The WITH queries in scope, innermost last.
    named_queries: Vec<Rc<(TableAlias, Query)>>,
    /// The aggregate and window calls of the current SELECT. `None` where they are not allowed.
    collected_calls: Option<grouping::CollectedCalls>,
    /// The DISTINCT, FILTER and OVER of the aggregate whose definition is being expanded.
    modifiers: AggregateCall,
    /// `true` if the function being expanded returns NULL instead of an error.
    pub is_try: bool,
    is_in_aggregate: bool,
    is_in_where: bool,
    is_in_definition: bool,
    /// The column ids of the most recently resolved relation.
    scanned_ids: Vec<ColumnId>,
}

/// A plan with the names of its output columns.
struct BoundRelation {
    plan: Plan,
    fields: Vec<Field>,
}

/// A complete query that is ready to execute.
pub struct BoundQuery {
    pub plan: Plan,
    pub columns: Vec<Column>,
    /// The id of each of `columns`.
    pub output_ids: Vec<ColumnId>,
    pub scanned_ids: Vec<ColumnId>,
}

impl<'a> Binder<'a> {
    /// Creates a binder that finds relations with `resolve`.
    pub fn new(settings: &QuerySettings, resolve: RelationResolverFn<'a>) -> Self {
        Self {
            settings: Arc::new(settings.clone()),
            resolve,
            next_id: 0,
            depth: 0,
            query_count: 0,
            lambda_parameter_count: 0,
            named_queries: Vec::new(),
            collected_calls: None,
            modifiers: AggregateCall::default(),
            is_try: false,
            is_in_aggregate: false,
            is_in_where: false,
            is_in_definition: false,
            scanned_ids: Vec::new(),
        }
    }

    /// Binds `query`, which has no enclosing query.
    pub fn bind_top_level_query(mut self, query: &Query) -> Result<BoundQuery> {
        let bound = self.bind_query(query, &Scope::EMPTY)?;
        self.finish_query(bound)
    }

    fn finish_query(mut self, mut bound: BoundRelation) -> Result<BoundQuery> {
        // No table can store an interval, so it is returned as a string.
        if bound
            .fields
            .iter()
            .any(|field| interval::is_interval(&field.value.ty))
        {
            for field in bound
                .fields
                .iter_mut()
                .filter(|field| interval::is_interval(&field.value.ty))
            {
                field.value = self.build_cast(field.value.clone(), &SqlType::String)?;
            }
            bound = self.build_projection(bound.plan, bound.fields)?;
        }
        Ok(BoundQuery {
            columns: bound
                .fields
                .iter()
                .map(|field| Column::new(&field.name, field.value.ty.clone()))
                .collect(),
            output_ids: bound
                .fields
                .iter()
                .filter_map(|field| field.value.as_column())
                .collect(),
            plan: bound.plan,
            scanned_ids: self.scanned_ids,
        })
    }

    /// Binds an expression over `columns`, whose ids are their indices.
    pub fn bind_standalone_expression(&mut self, ast: &Ast, columns: &[Column]) -> Result<Expr> {
        let fields: Vec<_> = columns
            .iter()
            .map(|column| self.allocate_field(column))
            .collect();
        self.bind_expression(ast, &Scope::EMPTY.with_fields(&fields, ScopeKind::Input))
    }

    fn allocate_column(&mut self, name: &str, ty: SqlType) -> (ColumnId, Expr) {
        let id = ColumnId(self.next_id);
        self.next_id += 1;
        (id, Expr::new_leaf(ExprKind::Column(id), name, ty))
    }

    fn allocate_field(&mut self, column: &Column) -> Field {
        Field::new(
            &column.name,
            self.allocate_column(&column.name, types::strip_metadata(&column.ty))
                .1,
        )
    }

    /// Computes each field as a new column, and drops all other columns.
    fn build_projection(&mut self, plan: Plan, fields: Vec<Field>) -> Result<BoundRelation> {
        let (values, fields) = self.assign_output_columns(fields);
        Ok(BoundRelation {
            plan: plan.with_parent(PlanNode::Project(values))?,
            fields,
        })
    }

    fn assign_output_columns(&mut self, fields: Vec<Field>) -> (Vec<(ColumnId, Expr)>, Vec<Field>) {
        let mut values = Vec::new();
        let mut output_fields = Vec::new();
        for field in fields {
            let (id, column) = self.allocate_column(&field.name, field.value.ty.clone());
            values.push((id, field.value));
            output_fields.push(Field::new(&field.name, column));
        }
        (values, output_fields)
    }

    /// Runs `bind`, which can recurse. `depth_cost` is its stack usage, in levels of an expression.
    fn bind_nested<T>(
        &mut self,
        depth_cost: usize,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.depth += depth_cost;
        let exceeds_limit = self.depth > 2 * MAX_DEPTH || self.query_count > MAX_QUERY_COUNT;
        let bound = if exceeds_limit {
            Err(create_depth_limit_error())
        } else {
            bind(self)
        };
        self.depth -= depth_cost;
        bound
    }
}
