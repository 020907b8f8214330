//! Binds the tables of a FROM clause, and joins them from left to right.

use silt_types::{Result, is_same_name};

use super::relation::apply_alias;
use super::scope::{Visibility, find_field};
use super::{Binder, BoundRelation, Field, Scope, ScopeKind};
use crate::error::create_invalid_query_error;
use crate::functions::{self, logic::build_logical_expr};
use crate::plan::{Plan, PlanNode};
use crate::syntax::{Join, JoinCondition, JoinKind, Table};

impl Binder<'_> {
    /// Binds a FROM clause. An empty one has one row and no columns.
    pub(super) fn bind_from_clause(
        &mut self,
        joins: &[Join],
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let mut joined = None;
        for join in joins {
            joined = Some(match (&join.table, joined) {
                (Table::Function { name, .. }, left)
                    if functions::is_generator(name.trim_end_matches("_outer")) =>
                {
                    self.bind_lateral_generator(left, join, outer)?
                }
                (table, None) => self.bind_table(table, join.alias.as_ref(), outer)?,
                (table, Some(left)) => {
                    let right = self.bind_table(table, join.alias.as_ref(), outer)?;
                    self.bind_join(left, right, join, outer)?
                }
            });
        }
        joined.map_or_else(|| self.build_single_row(), Ok)
    }

    /// Binds a generator, which can reference the columns of `left`.
    #[inline(never)]
    fn bind_lateral_generator(
        &mut self,
        left: Option<BoundRelation>,
        join: &Join,
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let BoundRelation { plan, mut fields } =
            left.map_or_else(|| self.build_single_row(), Ok)?;
        let create_error = || {
            create_invalid_query_error(
                "a generator must follow a comma or LATERAL VIEW, without ON or USING",
            )
        };
        let (
            Table::Function {
                name, positional, ..
            },
            JoinCondition::None,
        ) = (&join.table, &join.condition)
        else {
            return Err(create_error());
        };
        let scope = outer.with_fields(&fields, ScopeKind::Input);
        let generator =
            self.bind_generator((name, positional), join.kind == JoinKind::Left, &[], &scope)?;
        let (node, mut generated_fields) = generator.ok_or_else(create_error)?;
        if let Some(alias) = &join.alias {
            apply_alias(&mut generated_fields, alias)?;
        }
        fields.extend(generated_fields);
        Ok(BoundRelation {
            plan: plan.with_parent(node)?,
            fields,
        })
    }

    #[inline(never)]
    fn bind_join(
        &mut self,
        left: BoundRelation,
        right: BoundRelation,
        join: &Join,
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let left_width = left.fields.len();
        let mut fields = [&left.fields[..], &right.fields].concat();
        let key_names: Vec<_> = match &join.condition {
            JoinCondition::Using(names) => names.clone(),
            JoinCondition::Natural => {
                let is_visible = |field: &&Field| field.visibility == Visibility::Visible;
                let is_shared = |name: &String| {
                    right
                        .fields
                        .iter()
                        .filter(is_visible)
                        .any(|field| is_same_name(&field.name, name))
                };
                left.fields
                    .iter()
                    .filter(is_visible)
                    .map(|field| field.name.clone())
                    .filter(is_shared)
                    .collect()
            }
            _ => Vec::new(),
        };
        let mut conjuncts = Vec::new();
        let mut keys = Vec::new();
        for name in &key_names {
            let left_key = resolve_using_key(&mut fields[..left_width], name)?;
            let right_key = resolve_using_key(&mut fields[left_width..], name)?;
            let operands = vec![left_key.value.clone(), right_key.value.clone()];
            keys.push(match join.kind {
                JoinKind::Full => Field::new(
                    &left_key.name,
                    self.build_call("coalesce", operands.clone())?,
                ),
                JoinKind::Right => Field::new(&right_key.name, right_key.value),
                _ => Field::new(&left_key.name, left_key.value),
            });
            conjuncts.push(self.build_call("=", operands)?);
        }
        if let JoinCondition::On(condition) = &join.condition {
            conjuncts.push(
                self.bind_condition(condition, &outer.with_fields(&fields, ScopeKind::Input))?,
            );
        }
        if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) {
            fields.truncate(left_width);
        }
        let condition = if conjuncts.is_empty() {
            None
        } else {
            Some(build_logical_expr(conjuncts, false)?)
        };
        let plan = Plan::new(
            PlanNode::Join(join.kind, condition),
            vec![left.plan, right.plan],
        )?;
        Ok(BoundRelation {
            plan,
            fields: [keys, fields].concat(),
        })
    }
}

/// Finds the USING column `name` in one side's `fields`, and makes it visible only by its qualified name.
fn resolve_using_key(fields: &mut [Field], name: &str) -> Result<Field> {
    let create_error = || {
        Scope::EMPTY
            .with_fields(fields, ScopeKind::Input)
            .create_unresolved_error(&[name.to_owned()])
    };
    let key = find_field(fields, &[], name)?
        .ok_or_else(create_error)?
        .clone();
    for field in fields {
        if field.value == key.value && is_same_name(&field.name, name) {
            field.visibility = Visibility::Qualified;
        }
    }
    Ok(key)
}
