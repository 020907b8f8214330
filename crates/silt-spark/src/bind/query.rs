//! Complete queries: WITH, set operations, ORDER BY and LIMIT.

use std::mem::take;
use std::rc::Rc;

use silt_types::{Result, SqlType};

use super::{Binder, BoundRelation, Field, Scope, ScopeKind};
use crate::error::create_invalid_query_error;
use crate::expr::Expr;
use crate::functions::logic::build_logical_expr;
use crate::plan::{AggregateCall, Plan, PlanNode, WindowSpec};
use crate::syntax::{Ast, JoinKind, Query, QueryBody, SetOperator};
use crate::types;

/// One level of queries uses as much stack as this many levels of an expression.
const QUERY_DEPTH_COST: usize = 6;

impl Binder<'_> {
    pub(super) fn bind_query(&mut self, query: &Query, outer: &Scope) -> Result<BoundRelation> {
        let outer_calls = take(&mut self.collected_calls);
        let was_in_aggregate = take(&mut self.is_in_aggregate);
        let was_in_where = take(&mut self.is_in_where);
        let outer_named_query_count = self.named_queries.len();
        self.named_queries
            .extend(query.with.iter().cloned().map(Rc::new));
        let bound = self.bind_nested(QUERY_DEPTH_COST, |binder| match &query.body {
            QueryBody::Select(select) => binder.bind_select(select, &query.order, outer),
            body => {
                let bound = binder.bind_body(body, outer)?;
                binder.bind_sort(bound, query, outer)
            }
        })?;
        self.named_queries.truncate(outer_named_query_count);
        self.collected_calls = outer_calls;
        self.is_in_aggregate = was_in_aggregate;
        self.is_in_where = was_in_where;
        self.query_count += 1;
        self.bind_limit(bound, query)
    }

    fn bind_body(&mut self, body: &QueryBody, outer: &Scope) -> Result<BoundRelation> {
        self.bind_nested(QUERY_DEPTH_COST / 2, |binder| match body {
            QueryBody::Select(select) => binder.bind_select(select, &[], outer),
            QueryBody::Values(rows) => binder.bind_values(rows),
            QueryBody::Nested(query) => binder.bind_query(query, outer),
            QueryBody::Set {
                operator,
                keeps_duplicates,
                operands,
            } => {
                binder.query_count += operands.len();
                let operands = operands
                    .iter()
                    .map(|operand| binder.bind_body(operand, outer))
                    .collect::<Result<_>>()?;
                binder.build_set_operation(*operator, *keeps_duplicates, operands)
            }
        })
    }

    #[inline(never)]
    fn bind_sort(
        &mut self,
        BoundRelation { mut plan, fields }: BoundRelation,
        query: &Query,
        outer: &Scope,
    ) -> Result<BoundRelation> {
        if !query.order.is_empty() {
            plan = plan.with_parent(PlanNode::Sort(self.bind_order_by(
                &query.order,
                &fields,
                &outer.with_fields(&fields, ScopeKind::Input),
            )?))?;
        }
        Ok(BoundRelation { plan, fields })
    }

    #[inline(never)]
    fn bind_limit(
        &mut self,
        BoundRelation { mut plan, fields }: BoundRelation,
        query: &Query,
    ) -> Result<BoundRelation> {
        let fetch = query
            .limit
            .as_ref()
            .map(|ast| self.evaluate_row_count(ast))
            .transpose()?;
        let skip = query
            .offset
            .as_ref()
            .map(|ast| self.evaluate_row_count(ast))
            .transpose()?
            .unwrap_or(0);
        if fetch.is_some() || skip > 0 {
            plan = plan.with_parent(PlanNode::Limit { skip, fetch })?;
        }
        Ok(BoundRelation { plan, fields })
    }

    fn evaluate_row_count(&mut self, ast: &Ast) -> Result<usize> {
        let row_count = self.evaluate_constant(ast, &SqlType::Long)?;
        if row_count.is_null() || row_count.as_i64() < 0 {
            return Err(create_invalid_query_error(
                "LIMIT and OFFSET take a count of 0 or more",
            ));
        }
        Ok(row_count.as_i64() as usize)
    }

    #[inline(never)]
    fn build_set_operation(
        &mut self,
        operator: SetOperator,
        keeps_duplicates: bool,
        mut operands: Vec<BoundRelation>,
    ) -> Result<BoundRelation> {
        let column_count = operands[0].fields.len();
        if operands
            .iter()
            .any(|operand| operand.fields.len() != column_count)
        {
            return Err(create_invalid_query_error(
                "the queries of a set operation have different numbers of columns",
            ));
        }
        for index in 0..column_count {
            let description = format!("column {} of a set operation", index + 1);
            let ty = types::unify_types(
                &description,
                operands
                    .iter()
                    .map(|operand| &operand.fields[index].value.ty),
            )?;
            for field in operands
                .iter_mut()
                .map(|operand| &mut operand.fields[index])
            {
                field.value = self.build_cast(field.value.clone(), &ty)?;
            }
        }
        if operator == SetOperator::Union {
            let all = self.build_union(operands)?;
            return if keeps_duplicates {
                Ok(all)
            } else {
                self.build_distinct(all)
            };
        }
        let kind = if operator == SetOperator::Except {
            JoinKind::Anti
        } else {
            JoinKind::Semi
        };
        let mut left = operands.remove(0);
        for right in operands {
            // With ALL, numbering the duplicates of each row makes them match one to one.
            let (left_input, right_input) = match keeps_duplicates {
                true => (
                    self.append_duplicate_number(left)?,
                    self.append_duplicate_number(right)?,
                ),
                false => (self.build_distinct(left)?, right),
            };
            let equalities = left_input
                .fields
                .iter()
                .zip(right_input.fields)
                .map(|(left, right)| self.build_call("<=>", vec![left.value.clone(), right.value]));
            let condition = build_logical_expr(equalities.collect::<Result<_>>()?, false)?;
            let plan = Plan::new(
                PlanNode::Join(kind, Some(condition)),
                vec![left_input.plan, right_input.plan],
            )?;
            left = self.build_projection(plan, left_input.fields[..column_count].to_vec())?;
        }
        Ok(left)
    }

    fn build_union(&mut self, operands: Vec<BoundRelation>) -> Result<BoundRelation> {
        let (first, fields) = self.assign_output_columns(operands[0].fields.clone());
        let aligned = operands.into_iter().map(|operand| {
            let values = first
                .iter()
                .zip(operand.fields)
                .map(|((id, _), field)| (*id, field.value));
            operand
                .plan
                .with_parent(PlanNode::Project(values.collect()))
        });
        Ok(BoundRelation {
            plan: Plan::new(PlanNode::Union, aligned.collect::<Result<_>>()?)?,
            fields,
        })
    }

    fn build_distinct(&mut self, rows: BoundRelation) -> Result<BoundRelation> {
        let (keys, fields) = self.assign_output_columns(rows.fields);
        Ok(BoundRelation {
            plan: rows.plan.with_parent(PlanNode::Aggregate {
                keys,
                calls: Vec::new(),
            })?,
            fields,
        })
    }

    /// Appends a column that numbers the duplicates of each row.
    fn append_duplicate_number(
        &mut self,
        BoundRelation { plan, mut fields }: BoundRelation,
    ) -> Result<BoundRelation> {
        let over = WindowSpec {
            partition: fields.iter().map(|field| field.value.clone()).collect(),
            ..WindowSpec::default()
        };
        let (id, number) = self.allocate_column("", SqlType::Long);
        let plan = plan.with_parent(PlanNode::Window(
            id,
            AggregateCall {
                function: "row_number",
                over: Some(over),
                ..AggregateCall::default()
            },
        ))?;
        fields.push(Field::new("", Expr::from_aggregate_column(number)?));
        Ok(BoundRelation { plan, fields })
    }
}
