//! The query that finds the rows that DELETE, UPDATE or MERGE changes.
//!
//! One query covers all clauses, so the source, the join condition and each clause's condition are evaluated once,
//! even if they are not deterministic.

use std::sync::Arc;

use silt_types::{Error, Result, SqlType};

use super::relation::apply_alias;
use super::{Binder, BoundQuery, BoundRelation, Field, Scope, ScopeKind};
use crate::Source;
use crate::expr::Expr;
use crate::plan::{Plan, PlanNode};
use crate::syntax::{Ast, ClauseKind, DmlOperation, DmlStatement, Join, JoinKind, TableAlias};

/// The new value of a column in a row that a clause inserts or updates.
#[derive(Clone, Copy)]
pub enum AssignedValue<'a> {
    Expression(&'a Ast),
    /// The present value of the target's column with this index.
    TargetColumn(usize),
    /// The source's column with this name.
    SourceColumn(&'a str),
}

/// The rows that some clause applies to.
struct AffectedRows {
    plan: Plan,
    source_fields: Vec<Field>,
    /// The index of the first clause that applies to the row.
    clause_index: Expr,
}

impl Binder<'_> {
    /// Binds the query whose result [`execute_dml_query`](crate::execute_dml_query) describes.
    pub fn bind_dml(
        mut self,
        statement: &DmlStatement,
        target: Arc<dyn Source>,
        clause_values: &[Vec<AssignedValue>],
    ) -> Result<BoundQuery> {
        let (mut target, row_id) = self.bind_scan_with_row_id(target)?;
        apply_alias(
            &mut target.fields,
            &TableAlias {
                name: statement.alias.clone(),
                columns: Vec::new(),
            },
        )?;
        let target_fields = target.fields.clone();
        let AffectedRows {
            plan,
            source_fields,
            clause_index,
        } = match &statement.operation {
            DmlOperation::Merge { source, condition } => {
                self.bind_merge(statement, target, &row_id, source, &condition.expr)?
            }
            DmlOperation::Delete | DmlOperation::Update => {
                self.bind_filtered_target(statement, target)?
            }
        };
        let mut outputs = row_id;
        outputs.push(clause_index.clone());
        for (index, (clause, values)) in statement.clauses.iter().zip(clause_values).enumerate() {
            let visible_fields = get_visible_fields(clause.kind, &target_fields, &source_fields);
            let is_selected = self.build_call(
                "=",
                vec![clause_index.clone(), Expr::new_literal(index, SqlType::Int)],
            )?;
            for value in values {
                let value = match *value {
                    AssignedValue::Expression(ast) => self.bind_expression(
                        ast,
                        &Scope::EMPTY.with_fields(&visible_fields, ScopeKind::Input),
                    )?,
                    AssignedValue::TargetColumn(column_index) => {
                        target_fields[column_index].value.clone()
                    }
                    AssignedValue::SourceColumn(name) => self.resolve_name(
                        &[name.to_owned()],
                        &Scope::EMPTY.with_fields(&source_fields, ScopeKind::Input),
                    )?,
                };
                // A value must not fail for a row that belongs to another clause.
                let needs_guard = statement.clauses.len() > 1 && value.as_column().is_none();
                outputs.push(if needs_guard {
                    self.build_call("case", vec![is_selected.clone(), value])?
                } else {
                    value
                });
            }
        }
        let bound = self.build_projection(
            plan,
            outputs
                .into_iter()
                .map(|value| Field::new("", value))
                .collect(),
        )?;
        self.finish_query(bound)
    }

    fn bind_filtered_target(
        &mut self,
        statement: &DmlStatement,
        target: BoundRelation,
    ) -> Result<AffectedRows> {
        let BoundRelation { mut plan, fields } = target;
        if let Some(condition) = statement
            .clauses
            .first()
            .and_then(|clause| clause.condition.as_ref())
        {
            plan = self.bind_where(
                plan,
                &condition.expr,
                &Scope::EMPTY.with_fields(&fields, ScopeKind::Input),
            )?;
        }
        Ok(AffectedRows {
            plan,
            source_fields: Vec::new(),
            clause_index: Expr::new_literal(0_i64, SqlType::Int),
        })
    }

    fn bind_merge(
        &mut self,
        statement: &DmlStatement,
        target: BoundRelation,
        row_id: &[Expr],
        source: &Join,
        join_condition: &Ast,
    ) -> Result<AffectedRows> {
        let (source, source_marker) = self.bind_merge_source(source)?;
        let all_fields = get_visible_fields(ClauseKind::Matched, &target.fields, &source.fields);
        let join_condition = self.bind_condition(
            join_condition,
            &Scope::EMPTY.with_fields(&all_fields, ScopeKind::Input),
        )?;
        // The left input is the build side of a hash join, and the source is usually the smaller one.
        let join = PlanNode::Join(choose_join_kind(statement), Some(join_condition));
        let plan = Plan::new(join, vec![source.plan, target.plan])?;

        let target_marker = row_id
            .first()
            .ok_or_else(|| Error::internal("the target of MERGE has no row ids"))?;
        let markers = [target_marker.clone(), source_marker];
        let mut branches = Vec::new();
        for (index, clause) in statement.clauses.iter().enumerate() {
            let kind_condition = match clause.kind {
                ClauseKind::Matched => "a IS NOT NULL AND b IS NOT NULL",
                ClauseKind::NotMatchedByTarget => "a IS NULL",
                ClauseKind::NotMatchedBySource => "b IS NULL",
            };
            let mut applies = self.expand_definition(kind_condition, &markers)?;
            if let Some(condition) = &clause.condition {
                let visible_fields =
                    get_visible_fields(clause.kind, &target.fields, &source.fields);
                let condition = self.bind_condition(
                    &condition.expr,
                    &Scope::EMPTY.with_fields(&visible_fields, ScopeKind::Input),
                )?;
                applies = self.build_call("case", vec![applies, condition])?;
            }
            branches.extend([applies, Expr::new_literal(index, SqlType::Int)]);
        }

        let (clause_index_id, clause_index) = self.allocate_column("", SqlType::Int);
        let retained = all_fields.iter().map(|field| &field.value).chain(row_id);
        let mut columns: Vec<_> = retained
            .filter_map(|value| Some((value.as_column()?, value.clone())))
            .collect();
        columns.push((clause_index_id, self.build_call("case", branches)?));
        let has_clause = self.build_call("isnotnull", vec![clause_index.clone()])?;
        let plan = plan
            .with_parent(PlanNode::Project(columns))?
            .with_parent(PlanNode::Filter(has_clause))?;
        Ok(AffectedRows {
            plan,
            source_fields: source.fields,
            clause_index,
        })
    }

    /// Also returns a column that is NULL only where an outer join has no source row.
    fn bind_merge_source(&mut self, source: &Join) -> Result<(BoundRelation, Expr)> {
        let BoundRelation { plan, mut fields } =
            self.bind_from_clause(std::slice::from_ref(source), &Scope::EMPTY)?;
        let (marker_id, marker) = self.allocate_column("", SqlType::Boolean);
        let mut columns = vec![(marker_id, Expr::new_literal(true, SqlType::Boolean))];
        for field in &mut fields {
            let (id, column) = self.allocate_column(&field.name, field.value.ty.clone());
            columns.push((id, std::mem::replace(&mut field.value, column)));
        }
        Ok((
            BoundRelation {
                plan: plan.with_parent(PlanNode::Project(columns))?,
                fields,
            },
            marker,
        ))
    }
}

/// Returns the join of the source to the target that keeps the unmatched rows that the clauses need.
fn choose_join_kind(statement: &DmlStatement) -> JoinKind {
    let has_kind = |kind| statement.clauses.iter().any(|clause| clause.kind == kind);
    match (
        has_kind(ClauseKind::NotMatchedByTarget),
        has_kind(ClauseKind::NotMatchedBySource),
    ) {
        (false, false) => JoinKind::Inner,
        (true, false) => JoinKind::Left,
        (false, true) => JoinKind::Right,
        (true, true) => JoinKind::Full,
    }
}

fn get_visible_fields(
    kind: ClauseKind,
    target_fields: &[Field],
    source_fields: &[Field],
) -> Vec<Field> {
    match kind {
        ClauseKind::Matched => [target_fields, source_fields].concat(),
        ClauseKind::NotMatchedByTarget => source_fields.to_vec(),
        ClauseKind::NotMatchedBySource => target_fields.to_vec(),
    }
}
