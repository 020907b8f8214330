//! Aggregates, windows and GROUP BY.
//!
//! Each aggregate or window call is collected and replaced with a reference to a new column. Once a
//! SELECT is bound, its expressions are rewritten in terms of the grouping keys and those columns.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::Arc;

use arrow::array::Int64Array;
use silt_types::{Error, ErrorClass, Result, SqlType, is_same_name};

use super::{Binder, Field, Scope};
use crate::error::{create_invalid_query_error, create_type_mismatch_error};
use crate::expr::Expr;
use crate::frame::ColumnId;
use crate::functions::{self, FunctionBody};
use crate::plan::{AggregateCall, Plan, PlanNode, WindowSpec};
use crate::syntax::{Ast, Call, SortKey, Window};
use crate::types;
use crate::value::Value;

/// The grouping id is a non-negative BIGINT with one bit for each key.
const MAX_GROUPING_SET_KEYS: usize = 62;

/// The aggregate and window calls of one SELECT, each with its output column.
#[derive(Default)]
pub struct CollectedCalls {
    pub named_windows: Vec<(String, Window)>,
    pub aggregates: Vec<(ColumnId, AggregateCall)>,
    pub windows: Vec<(ColumnId, AggregateCall)>,
}

impl CollectedCalls {
    /// Returns `true` if `value` references the output of one of the calls.
    pub fn is_referenced_by(&self, value: &Expr) -> bool {
        let references = value.get_references();
        self.aggregates
            .iter()
            .chain(&self.windows)
            .any(|(id, _)| references.contains_key(id))
    }
}

/// Maps expressions over the input of an aggregation to expressions over its output.
pub struct GroupingScope {
    /// Each key expression and its output column.
    keys: Vec<(Expr, Expr)>,
    /// With grouping sets: a bit for each key, which is 1 if the row's set omits that key.
    grouping_id: Option<Expr>,
    /// The input columns, which are unavailable outside keys and aggregates.
    ungrouped: BTreeSet<ColumnId>,
    /// Subqueries are compared by identity, so all copies of one must share one rewrite.
    rewritten_subqueries: RefCell<Vec<(Expr, Expr)>>,
}

impl GroupingScope {
    fn find_key_index(&self, value: &Expr) -> Option<usize> {
        self.keys.iter().position(|(key, _)| key == value)
    }

    /// Fails if `value` is a reference to an ungrouped column.
    fn check_grouped(&self, value: &Expr) -> Result<()> {
        if value
            .as_column()
            .is_some_and(|id| self.ungrouped.contains(&id))
        {
            let message = format!(
                "the column `{}` is neither grouped nor aggregated",
                value.name
            );
            return Err(Error::new(ErrorClass::MissingAggregation, message)
                .with_hint("add it to GROUP BY, or wrap it in an aggregate such as `any_value`"));
        }
        Ok(())
    }

    fn rewrite_subquery(&self, subquery: &Expr) -> Result<Option<Expr>> {
        if let Some((_, rewritten)) = self
            .rewritten_subqueries
            .borrow()
            .iter()
            .find(|(known, _)| known == subquery)
        {
            return Ok(Some(rewritten.clone()));
        }
        let rewritten = subquery.map_subquery(&mut |value| self.rewrite_outer_references(value))?;
        self.rewritten_subqueries
            .borrow_mut()
            .extend(rewritten.clone().map(|value| (subquery.clone(), value)));
        Ok(rewritten)
    }

    /// Replaces the grouping keys in `value`, an expression of a subquery, with their output columns.
    fn rewrite_outer_references(&self, value: &Expr) -> Result<Expr> {
        value.replace(&mut |part| match self.find_key_index(part) {
            Some(index) if !part.get_column_ids().is_empty() => {
                Ok(Some(self.keys[index].1.clone()))
            }
            _ => {
                self.check_grouped(part)?;
                self.rewrite_subquery(part)
            }
        })
    }
}

impl Binder<'_> {
    /// Binds a call of an aggregate or window function.
    #[inline(never)]
    pub(super) fn bind_aggregate_call(&mut self, call: &Call, scope: &Scope) -> Result<Expr> {
        // An aggregate's definition can call other aggregates, which inherit its modifiers.
        if self.is_in_definition {
            let args = self.bind_arguments(&call.args, scope)?;
            return self.build_call(&call.name, args);
        }
        if self.collected_calls.is_none() || self.is_in_aggregate {
            return Err(create_invalid_query_error(format!(
                "the aggregate or window function `{}` is not allowed here",
                call.name
            ))
            .with_hint("compute it in a subquery, or filter on it with HAVING or QUALIFY"));
        }
        if call.over.is_none()
            && matches!(
                functions::find_overloads(&call.name, false)?[0].body,
                FunctionBody::Window(_)
            )
        {
            return Err(create_invalid_query_error(format!(
                "the window function `{}` requires an OVER clause",
                call.name
            )));
        }
        self.is_in_aggregate = call.over.is_none();
        let args = match &call.args[..] {
            [Ast::Star { .. }] | [] if call.name == "count" && !call.is_distinct => {
                vec![Expr::new_literal(true, SqlType::Boolean)]
            }
            args => self.bind_arguments(args, scope)?,
        };
        let modifiers = AggregateCall {
            is_distinct: call.is_distinct,
            ignores_nulls: call.ignores_nulls,
            filter: call
                .filter
                .as_ref()
                .map(|filter| self.bind_condition(filter, scope))
                .transpose()?,
            order: self.bind_sort_keys(&call.order, scope)?,
            over: call
                .over
                .as_ref()
                .map(|window| self.bind_window_spec(window, scope))
                .transpose()?,
            ..AggregateCall::default()
        };
        self.is_in_aggregate = false;
        let outer_modifiers = replace(&mut self.modifiers, modifiers);
        let bound = self.build_call(&call.name, args);
        self.modifiers = outer_modifiers;
        bound
    }

    /// Returns the DISTINCT, FILTER and OVER of the aggregate whose definition is being expanded.
    pub fn modifiers_mut(&mut self) -> &mut AggregateCall {
        &mut self.modifiers
    }

    /// Adds `call` to the current SELECT unless it has an equal call, and returns its result as `ty`.
    pub fn register_aggregate_call(&mut self, call: AggregateCall, ty: SqlType) -> Result<Expr> {
        let (mut id, _) = self.allocate_column("", SqlType::Void);
        let collected = self
            .collected_calls
            .as_mut()
            .ok_or_else(|| create_invalid_query_error("an aggregate is not allowed here"))?;
        let calls = if call.over.is_some() {
            &mut collected.windows
        } else {
            &mut collected.aggregates
        };
        match calls.iter().find(|(_, other)| *other == call) {
            Some((existing_id, _)) => id = *existing_id,
            None => calls.push((id, call)),
        }
        Expr::from_aggregate_column(Expr::new_column(id, ty))
    }

    fn bind_window_spec(&mut self, window: &Window, scope: &Scope) -> Result<WindowSpec> {
        if let Some(name) = &window.name {
            let mut named_windows = self
                .collected_calls
                .iter()
                .flat_map(|collected| &collected.named_windows);
            let found = named_windows
                .find(|(known, window)| is_same_name(known, name) && window.name.is_none());
            let (_, window) = found
                .ok_or_else(|| {
                    create_invalid_query_error(format!("the window `{name}` is not defined"))
                })?
                .clone();
            return self.bind_nested(1, |binder| binder.bind_window_spec(&window, scope));
        }
        let partition = self.bind_arguments(&window.partition, scope)?;
        partition.iter().try_for_each(check_orderable)?;
        Ok(WindowSpec {
            partition,
            order: self.bind_sort_keys(&window.order, scope)?,
            frame: window.frame,
        })
    }

    fn bind_sort_keys(
        &mut self,
        keys: &[SortKey<Ast>],
        scope: &Scope,
    ) -> Result<Vec<SortKey<Expr>>> {
        keys.iter()
            .map(|key| create_sort_key(key, self.bind_expression(&key.value, scope)?))
            .collect()
    }

    /// Aggregates `plan` by `keys`. Each grouping set in `sets`, which may be empty, lists indices into `keys`.
    pub(super) fn build_aggregation(
        &mut self,
        mut plan: Plan,
        (keys, sets): (Vec<Expr>, Vec<Vec<usize>>),
        calls: Vec<(ColumnId, AggregateCall)>,
        ungrouped: BTreeSet<ColumnId>,
    ) -> Result<(Plan, GroupingScope)> {
        keys.iter().try_for_each(check_orderable)?;
        let mut values = keys.clone();
        // A single empty set is a global aggregate, which has one row even for an empty input.
        let has_sets = sets.len() > 1 || sets.iter().any(|set| !set.is_empty());
        if has_sets {
            // Rows are grouped by the index of their set, because repeated sets have equal grouping ids.
            let (id, set_index) = self.allocate_column("", SqlType::Long);
            let indices = Expr::new_literal(
                (0..sets.len()).collect::<Value>(),
                SqlType::array(SqlType::Long),
            );
            plan = plan.with_parent(PlanNode::Explode(id, indices))?;
            let grouping_id = create_grouping_id(keys.len(), &sets, set_index.clone())?;
            for (index, value) in values.iter_mut().enumerate() {
                let bit = Expr::new_literal(get_key_bit(keys.len(), index), SqlType::Long);
                *value = self.expand_definition(
                    "if(a & b = 0, c, NULL)",
                    &[grouping_id.clone(), bit, value.clone()],
                )?;
            }
            values.push(set_index);
        }
        let (key_columns, mut fields) = self.assign_output_columns(
            values
                .into_iter()
                .map(|value| Field::new("", value))
                .collect(),
        );
        let set_index = fields.split_off(keys.len()).pop();
        let scope = GroupingScope {
            grouping_id: set_index
                .map(|field| create_grouping_id(keys.len(), &sets, field.value))
                .transpose()?,
            keys: keys
                .into_iter()
                .zip(fields.into_iter().map(|field| field.value))
                .collect(),
            ungrouped,
            rewritten_subqueries: RefCell::default(),
        };
        Ok((
            plan.with_parent(PlanNode::Aggregate {
                keys: key_columns,
                calls,
            })?,
            scope,
        ))
    }

    /// Rewrites `value` in terms of the aggregation's output. Fails if it needs an ungrouped column.
    pub(super) fn rewrite_after_grouping(
        &mut self,
        value: &Expr,
        scope: &GroupingScope,
    ) -> Result<Expr> {
        value.replace(&mut |part| match (
            scope.find_key_index(part),
            part.as_call("grouping_id"),
            &scope.grouping_id,
        ) {
            // A literal stays one, because some arguments, such as the offset of `lag`, must be constant.
            (Some(_), _, None) if part.as_literal().is_some() => Ok(None),
            (Some(index), ..) => Ok(Some(scope.keys[index].1.clone())),
            (_, Some([]), Some(grouping_id)) => Ok(Some(grouping_id.clone())),
            (_, Some(keys), Some(grouping_id)) => self
                .select_grouping_bits(grouping_id, keys, scope)
                .map(Some),
            _ => {
                scope.check_grouped(part)?;
                scope.rewrite_subquery(part)
            }
        })
    }

    /// Returns the bits of `grouping_id` for `keys`, with the first key's as the most significant.
    fn select_grouping_bits(
        &mut self,
        grouping_id: &Expr,
        keys: &[Expr],
        scope: &GroupingScope,
    ) -> Result<Expr> {
        let mut bits = Expr::new_literal(0_i64, SqlType::Long);
        for key in keys {
            let Some(index) = scope.find_key_index(key) else {
                return Err(create_invalid_query_error(
                    "each argument of `grouping` and `grouping_id` must be a GROUP BY key",
                ));
            };
            let shift = Expr::new_literal(scope.keys.len() - 1 - index, SqlType::Int);
            bits = self
                .expand_definition("a * 2 + (b >> c & 1)", &[bits, grouping_id.clone(), shift])?;
        }
        Ok(bits)
    }
}

/// Returns the grouping id of the set at `set_index`.
fn create_grouping_id(key_count: usize, sets: &[Vec<usize>], set_index: Expr) -> Result<Expr> {
    if key_count > MAX_GROUPING_SET_KEYS {
        return Err(create_invalid_query_error(format!(
            "the grouping sets have {key_count} distinct keys, and the maximum is {MAX_GROUPING_SET_KEYS}"
        )));
    }
    let ids = sets.iter().map(|set| {
        (0..key_count)
            .filter(|index| !set.contains(index))
            .map(|index| get_key_bit(key_count, index))
            .sum::<i64>()
    });
    Expr::new_lookup(
        Arc::new(Int64Array::from_iter_values(ids)),
        set_index,
        SqlType::Long,
    )
}

fn get_key_bit(key_count: usize, key_index: usize) -> i64 {
    1 << (key_count - 1 - key_index)
}

/// Returns `key` with the bound expression `value`. Fails if its type has no order.
pub fn create_sort_key(key: &SortKey<Ast>, value: Expr) -> Result<SortKey<Expr>> {
    check_orderable(&value)?;
    Ok(SortKey {
        value,
        is_descending: key.is_descending,
        nulls_first: key.nulls_first,
    })
}

fn check_orderable(value: &Expr) -> Result<()> {
    if !types::is_orderable(&value.ty) {
        return Err(create_type_mismatch_error(format!(
            "values of the type {} cannot be sorted or grouped",
            value.ty
        )));
    }
    Ok(())
}
