//! DataFrame operations.
//!
//! As in Spark, a hidden column such as `_metadata` can be referenced after any operation that does not aggregate.

use silt_types::{Result, is_same_name};

use super::scope::Visibility;
use super::{Binder, BoundRelation, Field, Scope};
use crate::plan::PlanNode;
use crate::syntax::{Ast, DataFrameOperation, Select, SortKey};

impl Binder<'_> {
    #[inline(never)]
    pub(super) fn bind_data_frame(
        &mut self,
        mut input: BoundRelation,
        operations: &[DataFrameOperation],
    ) -> Result<BoundRelation> {
        for operation in operations {
            input = self.bind_operation(input, operation)?;
        }
        Ok(input)
    }

    fn bind_operation(
        &mut self,
        mut input: BoundRelation,
        operation: &DataFrameOperation,
    ) -> Result<BoundRelation> {
        let mut select = Select {
            items: vec![Ast::new_star()],
            ..Select::default()
        };
        let mut sort_keys: &[SortKey<Ast>] = &[];
        match operation {
            DataFrameOperation::Select(items) => select.items.clone_from(items),
            DataFrameOperation::Filter(condition) => select.filter = Some(condition.clone()),
            DataFrameOperation::Sort(keys) => sort_keys = keys,
            DataFrameOperation::Distinct => select.is_distinct = true,
            DataFrameOperation::WithColumns(columns) => {
                return self.bind_with_columns(input, columns);
            }
            DataFrameOperation::Rename { old_name, new_name } => {
                for field in input
                    .fields
                    .iter_mut()
                    .filter(|field| is_visible_as(field, old_name))
                {
                    field.name.clone_from(new_name);
                }
                return Ok(input);
            }
            DataFrameOperation::Drop(names) => {
                input
                    .fields
                    .retain(|field| !names.iter().any(|name| is_visible_as(field, name)));
                return Ok(input);
            }
            DataFrameOperation::Limit(row_count) => {
                input.plan = input.plan.with_parent(PlanNode::Limit {
                    skip: 0,
                    fetch: Some(*row_count),
                })?;
                return Ok(input);
            }
        }
        self.bind_projection(input, &select, sort_keys)
    }

    fn bind_projection(
        &mut self,
        input: BoundRelation,
        select: &Select,
        sort_keys: &[SortKey<Ast>],
    ) -> Result<BoundRelation> {
        let hidden = input
            .fields
            .iter()
            .filter(|field| field.visibility == Visibility::Hidden)
            .cloned()
            .collect();
        self.bind_select_clauses(input, select, sort_keys, hidden, &Scope::EMPTY)
    }

    fn bind_with_columns(
        &mut self,
        input: BoundRelation,
        columns: &[(String, Ast)],
    ) -> Result<BoundRelation> {
        let mut items = vec![Ast::new_star()];
        items.extend(
            columns
                .iter()
                .map(|(name, value)| Ast::Alias(Box::new(value.clone()), vec![name.clone()])),
        );
        let input_count = input
            .fields
            .iter()
            .filter(|field| field.visibility == Visibility::Visible)
            .count();
        let BoundRelation { plan, mut fields } = self.bind_projection(
            input,
            &Select {
                items,
                ..Select::default()
            },
            &[],
        )?;
        let computed_fields = fields.split_off(input_count);
        for computed in computed_fields {
            let mut is_replacement = false;
            if computed.visibility == Visibility::Visible {
                for field in fields
                    .iter_mut()
                    .filter(|field| is_visible_as(field, &computed.name))
                {
                    *field = computed.clone();
                    is_replacement = true;
                }
            }
            if !is_replacement {
                fields.push(computed);
            }
        }
        Ok(BoundRelation { plan, fields })
    }
}

fn is_visible_as(field: &Field, name: &str) -> bool {
    field.visibility == Visibility::Visible && is_same_name(&field.name, name)
}
