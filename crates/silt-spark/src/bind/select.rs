//! One SELECT, in the order in which its clauses apply.

use std::collections::BTreeSet;

use silt_types::{Result, SqlType};

use super::column_name::derive_column_name;
use super::grouping::{CollectedCalls, GroupingScope, create_sort_key};
use super::scope::Visibility;
use super::{Binder, BoundRelation, Field, Scope, ScopeKind};
use crate::error::create_invalid_query_error;
use crate::expr::Expr;
use crate::plan::{AggregateCall, Plan, PlanNode};
use crate::syntax::{Ast, Grouping, Literal, Select, SortKey};

/// The clauses that can contain aggregate and window calls, bound over the input of the aggregation.
struct Clauses {
    items: Vec<Field>,
    /// Each operator appends a column that the items reference.
    generators: Vec<PlanNode>,
    having: Option<Expr>,
    qualify: Option<Expr>,
    order: Vec<SortKey<Expr>>,
}

impl Clauses {
    fn outputs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.items
            .iter_mut()
            .map(|item| &mut item.value)
            .chain(self.order.iter_mut().map(|key| &mut key.value))
    }

    fn expressions_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        let generated = self.generators.iter_mut().filter_map(|step| match step {
            PlanNode::Explode(_, rows) => Some(rows),
            _ => None,
        });
        let items = self.items.iter_mut().map(|item| &mut item.value);
        let order = self.order.iter_mut().map(|key| &mut key.value);
        items
            .chain(generated)
            .chain(&mut self.having)
            .chain(&mut self.qualify)
            .chain(order)
    }
}

impl Binder<'_> {
    pub(super) fn bind_select(
        &mut self,
        select: &Select,
        order: &[SortKey<Ast>],
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let input = self.bind_from_clause(&select.from, outer)?;
        self.bind_select_clauses(input, select, order, Vec::new(), outer)
    }

    pub(super) fn bind_where(
        &mut self,
        input: Plan,
        condition: &Ast,
        scope: &Scope,
    ) -> Result<Plan> {
        self.is_in_where = true;
        let condition = self.bind_filter(condition, scope)?;
        self.is_in_where = false;
        input.with_parent(PlanNode::Filter(condition))
    }

    /// Binds the clauses after FROM. `hidden_fields` stay in the result as hidden columns, unless rows are grouped.
    #[inline(never)]
    pub(super) fn bind_select_clauses(
        &mut self,
        input: BoundRelation,
        select: &Select,
        order: &[SortKey<Ast>],
        mut hidden_fields: Vec<Field>,
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let BoundRelation { mut plan, fields } = input;
        if let Some(condition) = &select.filter {
            plan = self.bind_where(
                plan,
                condition,
                &outer.with_fields(&fields, ScopeKind::Input),
            )?;
        }
        self.collected_calls = Some(CollectedCalls {
            named_windows: select.windows.clone(),
            ..CollectedCalls::default()
        });
        let mut clauses = self.bind_clauses(select, order, &fields, outer)?;
        let mut summaries = self.collected_calls.take().unwrap_or_default();

        let is_grouped = select.group.is_some() || !summaries.aggregates.is_empty();
        if is_grouped || select.is_distinct {
            hidden_fields.clear();
        }
        let visible_count = clauses.items.len();
        clauses.items.extend(hidden_fields);
        if is_grouped {
            let aliases = outer.with_fields(&clauses.items, ScopeKind::Local);
            let keys = self.bind_grouping_keys(
                select.group.as_ref(),
                &clauses.items,
                &summaries,
                &aliases.with_fields(&fields, ScopeKind::Input),
            )?;
            if keys.0.is_empty() && !keys.1.is_empty() && summaries.aggregates.is_empty() {
                // Empty grouping sets still group the rows, and DataFusion requires a key or a call.
                let args = vec![Expr::new_literal(true, SqlType::Boolean)];
                let (id, _) = self.allocate_column("", SqlType::Long);
                summaries.aggregates.push((
                    id,
                    AggregateCall {
                        function: "count",
                        args,
                        ..AggregateCall::default()
                    },
                ));
            }
            if !keys.0.is_empty() || !summaries.aggregates.is_empty() {
                let ungrouped = fields
                    .iter()
                    .flat_map(|field| field.value.get_column_ids())
                    .collect();
                let groups;
                (plan, groups) =
                    self.build_aggregation(plan, keys, summaries.aggregates, ungrouped)?;
                let windows = summaries
                    .windows
                    .iter_mut()
                    .flat_map(|(_, window)| window.expressions_mut());
                self.rewrite_all_after_grouping(clauses.expressions_mut().chain(windows), &groups)?;
            }
        }
        let windows = summaries
            .windows
            .into_iter()
            .map(|(id, window)| PlanNode::Window(id, window));
        let steps = clauses
            .having
            .take()
            .map(PlanNode::Filter)
            .into_iter()
            .chain(windows)
            .chain(clauses.generators.drain(..));
        plan = steps
            .chain(clauses.qualify.take().map(PlanNode::Filter))
            .try_fold(plan, Plan::with_parent)?;

        if select.is_distinct {
            let keys = clauses
                .items
                .iter()
                .map(|item| item.value.clone())
                .collect();
            let ungrouped: BTreeSet<_> = clauses
                .order
                .iter()
                .flat_map(|key| key.value.get_column_ids())
                .collect();
            let ungrouped = ungrouped
                .into_iter()
                .filter(|id| !id.is_parameter())
                .collect();
            let groups;
            (plan, groups) =
                self.build_aggregation(plan, (keys, Vec::new()), Vec::new(), ungrouped)?;
            self.rewrite_all_after_grouping(clauses.outputs_mut(), &groups)?;
        }
        if !clauses.order.is_empty() {
            // A subquery may become a join, which would undo a sort below it.
            if clauses.outputs_mut().any(|value| value.has_subquery()) {
                let values = clauses
                    .outputs_mut()
                    .map(|value| Field::new("", value.clone()))
                    .collect();
                let computed = self.build_projection(plan, values)?;
                for (value, field) in clauses.outputs_mut().zip(computed.fields) {
                    *value = field.value;
                }
                plan = computed.plan;
            }
            plan = plan.with_parent(PlanNode::Sort(clauses.order))?;
        }
        let mut bound = self.build_projection(plan, clauses.items)?;
        for field in &mut bound.fields[visible_count..] {
            field.visibility = Visibility::Hidden;
        }
        Ok(bound)
    }

    fn rewrite_all_after_grouping<'e>(
        &mut self,
        values: impl Iterator<Item = &'e mut Expr>,
        groups: &GroupingScope,
    ) -> Result<()> {
        for value in values {
            *value = self.rewrite_after_grouping(value, groups)?;
        }
        Ok(())
    }

    fn bind_clauses(
        &mut self,
        select: &Select,
        order: &[SortKey<Ast>],
        input: &[Field],
        outer: &Scope,
    ) -> Result<Clauses> {
        let mut items = Vec::new();
        let mut aliases = Vec::new();
        let mut generators = Vec::new();
        for item in &select.items {
            let lateral = outer.with_fields(&aliases, ScopeKind::Local);
            let fields = self.bind_item(
                item,
                &mut generators,
                &lateral.with_fields(input, ScopeKind::Input),
            )?;
            if matches!(item, Ast::Alias(..)) {
                aliases.extend(fields.iter().cloned());
            }
            items.extend(fields);
        }
        if items.is_empty() {
            return Err(create_invalid_query_error("the query selects no column"));
        }
        let scope = outer.with_fields(input, ScopeKind::Input);
        let lateral = outer.with_fields(&aliases, ScopeKind::Local);
        let output_scope = scope.with_fields(&items, ScopeKind::Output);
        let having = select
            .having
            .as_ref()
            .map(|condition| self.bind_condition(condition, &output_scope))
            .transpose()?;
        let qualify = select
            .qualify
            .as_ref()
            .map(|condition| {
                self.bind_condition(condition, &lateral.with_fields(input, ScopeKind::Input))
            })
            .transpose()?;
        let order = self.bind_order_by(order, &items, &output_scope)?;
        Ok(Clauses {
            items,
            generators,
            having,
            qualify,
            order,
        })
    }

    fn bind_item(
        &mut self,
        item: &Ast,
        generators: &mut Vec<PlanNode>,
        scope: &Scope,
    ) -> Result<Vec<Field>> {
        let (value, names) = if let Ast::Alias(value, names) = item {
            (&**value, &names[..])
        } else {
            (item, &[][..])
        };
        if let Ast::Call(call) = value
            && let Some((step, fields)) =
                self.bind_generator((&call.name, &call.args), false, names, scope)?
        {
            generators.push(step);
            return Ok(fields);
        }
        if matches!(item, Ast::Star { .. }) {
            return self.expand_item(item, scope);
        }
        if names.len() > 1 {
            return Err(create_invalid_query_error(
                "only a generator such as `explode` takes several names",
            ));
        }
        let mut value = self.bind_expression(value, scope)?;
        if value.is_volatile && !names.is_empty() {
            // A one-row generator evaluates it once, so that every reference to the alias has the same value.
            let (id, column) = self.allocate_column("", value.ty.clone());
            generators.push(PlanNode::Explode(
                id,
                self.build_call("array", vec![value])?,
            ));
            value = column;
        }
        Ok(vec![Field::new(&derive_column_name(item), value)])
    }

    pub(super) fn bind_order_by(
        &mut self,
        keys: &[SortKey<Ast>],
        items: &[Field],
        scope: &Scope,
    ) -> Result<Vec<SortKey<Expr>>> {
        if let [key @ SortKey { value: Ast::Name(name), .. }] = keys
            && name.eq_ignore_ascii_case("all")
            // As in Spark, a column with this name takes precedence over the keyword.
            && scope.find_column(std::slice::from_ref(name), false)?.is_none()
        {
            return items
                .iter()
                .map(|item| create_sort_key(key, item.value.clone()))
                .collect();
        }
        keys.iter()
            .map(|key| create_sort_key(key, self.bind_key(&key.value, items, scope)?))
            .collect()
    }

    /// Binds a sort or grouping key. An INT literal is a position in the select list, counted from 1.
    fn bind_key(&mut self, key: &Ast, items: &[Field], scope: &Scope) -> Result<Expr> {
        let position = match key {
            Ast::Literal(Literal::Number {
                numeral,
                suffix: "",
            }) if let Ok(position) = numeral.parse::<i32>() => position,
            _ => return self.bind_expression(key, scope),
        };
        match usize::try_from(position)
            .ok()
            .and_then(|position| items.get(position.checked_sub(1)?))
        {
            Some(item) => Ok(item.value.clone()),
            None => Err(create_invalid_query_error(format!(
                "the SELECT list has no position {position}"
            ))),
        }
    }

    /// Returns the distinct grouping keys, and the key indices of each grouping set.
    fn bind_grouping_keys(
        &mut self,
        grouping: Option<&Grouping>,
        items: &[Field],
        summaries: &CollectedCalls,
        scope: &Scope,
    ) -> Result<(Vec<Expr>, Vec<Vec<usize>>)> {
        let key_sets = match grouping {
            None => &[][..],
            Some(Grouping::Keys(keys)) => std::slice::from_ref(keys),
            Some(Grouping::Sets(sets)) => sets,
            Some(Grouping::All) => {
                let values = items.iter().map(|item| item.value.clone());
                return Ok((
                    values
                        .filter(|value| !summaries.is_referenced_by(value))
                        .collect(),
                    Vec::new(),
                ));
            }
        };
        let mut keys = Vec::new();
        let mut sets = Vec::new();
        for set in key_sets {
            let mut key_indices = Vec::new();
            for key in set {
                let key = self.bind_key(key, items, scope)?;
                if summaries.is_referenced_by(&key) {
                    return Err(create_invalid_query_error(
                        "GROUP BY cannot name an aggregate or a window",
                    ));
                }
                key_indices.push(
                    keys.iter()
                        .position(|known| *known == key)
                        .unwrap_or(keys.len()),
                );
                if key_indices.last() == Some(&keys.len()) {
                    keys.push(key);
                }
            }
            sets.push(key_indices);
        }
        Ok((
            keys,
            if matches!(grouping, Some(Grouping::Sets(_))) {
                sets
            } else {
                Vec::new()
            },
        ))
    }
}
