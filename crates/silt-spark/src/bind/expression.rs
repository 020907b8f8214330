//! Names, stars, casts, lambdas and subqueries.

use std::sync::Arc;

use silt_types::{Error, ErrorClass, Result, SqlType, is_same_name};

use super::literal::evaluate_literal;
use super::scope::Visibility;
use super::{Binder, BoundRelation, Field, Scope, ScopeKind};
use crate::cast::Cast;
use crate::error::{create_invalid_query_error, create_type_mismatch_error};
use crate::expr::{Expr, ExprKind};
use crate::frame::{ColumnId, Operand};
use crate::functions::structure;
use crate::plan::{AggregateCall, Plan, PlanNode};
use crate::syntax::{Ast, JsonPathStep, Query};
use crate::types;

/// Functions that may be written without parentheses, unless a column has their name.
const NILADIC_FUNCTIONS: [&str; 5] = [
    "current_date",
    "current_timestamp",
    "current_user",
    "session_user",
    "user",
];

impl Binder<'_> {
    /// Resolves the names in `ast` within `scope`, and checks its types.
    pub fn bind_expression(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        self.bind_nested(1, |binder| match ast {
            Ast::Call(call) => binder.bind_call(call, scope),
            other => binder.bind_operand(other, scope),
        })
    }

    #[inline(never)]
    fn bind_operand(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        match ast {
            Ast::Literal(literal) => evaluate_literal(literal).map(|(value, ty)| Expr::new_literal(value, ty)),
            Ast::Parameter(value) => self.bind_expression(value, scope),
            Ast::Default => Err(Error::new(ErrorClass::UnresolvedColumn, "DEFAULT does not refer to a column here")
                .with_hint(
                    "use DEFAULT as a parent value in INSERT ... VALUES, or in an assignment of UPDATE or MERGE",
                )),
            Ast::JsonPath(base, steps) => {
                let base = self.bind_expression(base, scope)?;
                self.build_call(":", vec![base, Expr::new_literal(format_json_path(steps), SqlType::String)])
            }
            Ast::Name(name) => self.resolve_name(std::slice::from_ref(name), scope),
            Ast::Field(base, name) => match ast.to_qualified_name() {
                Some(parts) => self.resolve_name(&parts, scope),
                None => {
                    let base = self.bind_expression(base, scope)?;
                    structure::bind_member_access(self, base, name)
                }
            },
            Ast::Cast { value, to, is_try } => {
                let value = self.bind_expression(value, scope)?;
                let cast = self.build_cast_with_mode(value, to, *is_try || self.is_try)?;
                // In decimal arithmetic `3::INT` has the precision of INT, and the literal `3` has precision 1.
                Ok(cast
                    .as_literal()
                    .map_or(cast.clone(), |_| Expr::new_leaf(cast.kind.clone(), "cast", cast.ty.clone())))
            }
            Ast::Call(call) => self.bind_call(call, scope),
            Ast::Alias(value, _) => self.bind_expression(value, scope),
            Ast::Subquery(query) => self.bind_scalar_subquery(query, scope),
            Ast::Exists(query) if self.is_in_where => {
                Ok(create_exists_predicate("exists", self.bind_query(query, scope)?.plan))
            }
            // DataFusion has EXISTS only in filters.
            Ast::Exists(query) => {
                let rows = self.bind_query(query, scope)?;
                let count = AggregateCall {
                    function: "count",
                    args: vec![Expr::new_literal(true, SqlType::Boolean)],
                    ..AggregateCall::default()
                };
                let count = self.build_aggregate_subquery(rows, count, SqlType::Long)?;
                self.expand_definition("a > 0", &[count])
            }
            Ast::InQuery(value, query) => {
                let (value, mut rows) = self.bind_in_operands(value, query, scope)?;
                let candidate = rows.fields.remove(0).value;
                let candidates = self.build_array_subquery(rows, candidate)?;
                self.build_call("__in", vec![value, candidates])
            }
            Ast::Star { .. } => {
                Err(create_invalid_query_error("`*` is not allowed here").with_hint("name the columns"))
            }
            Ast::Lambda(..) => Err(create_invalid_query_error("this function does not take a lambda")),
        }
    }

    /// Resolves a column, a nested field, or a function that needs no parentheses.
    pub fn resolve_name(&mut self, parts: &[String], scope: &Scope) -> Result<Expr> {
        if let Some((column, part_count)) = scope.find_column(parts, self.is_in_aggregate)? {
            return parts[part_count..].iter().try_fold(column, |base, name| {
                structure::bind_member_access(self, base, name)
            });
        }
        match NILADIC_FUNCTIONS
            .iter()
            .find(|function| matches!(parts, [name] if is_same_name(name, function)))
        {
            Some(function) => self.build_call(function, Vec::new()),
            None => Err(scope.create_unresolved_error(parts)),
        }
    }

    /// Binds an expression that must be a BOOLEAN.
    pub(super) fn bind_condition(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        let condition = self.bind_expression(ast, scope)?;
        if !matches!(condition.ty, SqlType::Boolean | SqlType::Void) {
            return Err(create_type_mismatch_error(format!(
                "a condition must be a BOOLEAN, not {}",
                types::format_type(&condition.ty)
            )));
        }
        self.build_cast(condition, &SqlType::Boolean)
    }

    /// Evaluates an expression that references no column, as a value of type `ty`.
    pub(super) fn evaluate_constant(
        &mut self,
        ast: &Ast,
        ty: &SqlType,
    ) -> Result<crate::value::Value<'static>> {
        let value = self.bind_expression(ast, &Scope::EMPTY)?;
        self.build_cast(value, ty)?.evaluate_constant()
    }

    /// Casts `value` to the type `to`.
    pub fn build_cast(&self, value: Expr, to: &SqlType) -> Result<Expr> {
        self.build_cast_with_mode(value, to, false)
    }

    /// Casts `value` to the type `to`. With `is_try`, an invalid value becomes NULL.
    pub fn build_cast_with_mode(&self, value: Expr, to: &SqlType, is_try: bool) -> Result<Expr> {
        let to = types::strip_metadata(to);
        if value.ty == to {
            return Ok(value);
        }
        let cast = Cast::new(&value.ty, &to, self.settings.zone, is_try)?;
        let column = value
            .as_column()
            .map(|_| value.name.clone())
            .filter(|name| !name.is_empty());
        let kernel = move |args: &[Operand], _| {
            cast.cast_array(&args[0].array).map_err(|error| {
                column
                    .iter()
                    .fold(error, |error, name| error.with_column(name))
            })
        };
        Expr::new_strict_call(
            if is_try { "try_cast" } else { "cast" },
            vec![value],
            to,
            kernel,
        )
    }

    /// Casts `values` to their least common type. `description` names them in the error.
    pub fn cast_to_common_type(&self, description: &str, values: Vec<Expr>) -> Result<Vec<Expr>> {
        let ty = types::unify_types(description, values.iter().map(|value| &value.ty))?;
        values
            .into_iter()
            .map(|value| self.build_cast(value, &ty))
            .collect()
    }

    /// Returns the columns that a `*` expands to, or any other expression as one field.
    pub fn expand_item(&mut self, ast: &Ast, scope: &Scope) -> Result<Vec<Field>> {
        match ast {
            Ast::Star { qualifier, except } => self.expand_star(qualifier, except, scope),
            _ => Ok(vec![Field::new(
                &ast.get_explicit_name().unwrap_or_default(),
                self.bind_expression(ast, scope)?,
            )]),
        }
    }

    #[inline(never)]
    fn expand_star(
        &mut self,
        qualifier: &[String],
        except: &[Vec<String>],
        scope: &Scope,
    ) -> Result<Vec<Field>> {
        let is_selected = |field: &&Field| match field.visibility {
            Visibility::Visible => field.matches_qualifier(qualifier),
            Visibility::Qualified => !qualifier.is_empty() && field.matches_qualifier(qualifier),
            Visibility::Hidden => false,
        };
        let mut fields: Vec<_> = scope
            .get_input_fields()
            .iter()
            .filter(is_selected)
            .cloned()
            .collect();
        if fields.is_empty() && !qualifier.is_empty() {
            fields = structure::expand_fields(&self.resolve_name(qualifier, scope)?)?;
        }
        for path in except {
            self.remove_field(&mut fields, path)?;
        }
        Ok(fields)
    }

    /// Removes the column or nested field at `path`.
    fn remove_field(&mut self, fields: &mut Vec<Field>, path: &[String]) -> Result<()> {
        let found = (0..path.len().min(4)).rev().find_map(|name_index| {
            let is_named = |field: &Field| {
                is_same_name(&field.name, &path[name_index])
                    && field.matches_qualifier(&path[..name_index])
            };
            Some((fields.iter().position(is_named)?, &path[name_index + 1..]))
        });
        match found.ok_or_else(|| {
            Scope::EMPTY
                .with_fields(fields, ScopeKind::Input)
                .create_unresolved_error(path)
        })? {
            (index, []) => drop(fields.remove(index)),
            (index, inner_path) => {
                let parent = fields[index].value.clone();
                let mut children = structure::expand_fields(&parent)?;
                self.remove_field(&mut children, inner_path)?;
                fields[index].value = self.expand_definition(
                    "if(a IS NULL, NULL, b)",
                    &[parent, structure::build_struct(children)?],
                )?;
            }
        }
        Ok(())
    }

    /// Runs `bind` with new lambda parameters of these types.
    pub fn with_parameters<const N: usize, T>(
        &mut self,
        types: [SqlType; N],
        bind: impl FnOnce(&mut Self, [Expr; N]) -> Result<T>,
    ) -> Result<T> {
        let parameters = types.map(|ty| {
            self.lambda_parameter_count += 1;
            Expr::new_leaf(
                ExprKind::Column(ColumnId::from_parameter_index(self.lambda_parameter_count)),
                "",
                ty,
            )
        });
        let bound = bind(self, parameters);
        self.lambda_parameter_count -= N;
        bound
    }

    /// Binds the body of a lambda whose parameters refer to a prefix of `values`.
    pub fn bind_lambda(&mut self, ast: &Ast, values: &[Expr], scope: &Scope) -> Result<Expr> {
        match ast {
            Ast::Lambda(names, body) if names.len() <= values.len() => {
                let fields: Vec<_> = names
                    .iter()
                    .zip(values)
                    .map(|(name, value)| Field::new(name, value.clone()))
                    .collect();
                self.bind_expression(body, &scope.with_fields(&fields, ScopeKind::Local))
            }
            _ => Err(create_invalid_query_error(format!(
                "a lambda with at most {} parameters is needed here",
                values.len()
            ))
            .with_hint("write it as `x -> x + 1` or `(x, y) -> x + y`")),
        }
    }

    fn bind_scalar_subquery(&mut self, query: &Query, scope: &Scope) -> Result<Expr> {
        let rows = self.bind_query(query, scope)?;
        let [Field { value, .. }] = &rows.fields[..] else {
            return Err(create_invalid_query_error(
                "a scalar subquery must have exactly one column",
            ));
        };
        let value = value.clone();
        if rows.plan.is_single_row() {
            return Ok(Expr::new_leaf(
                ExprKind::Subquery(Arc::new(rows.plan)),
                "",
                value.ty.clone(),
            ));
        }
        let values = self.build_array_subquery(rows, value)?;
        self.build_call("__only", vec![values])
    }

    /// Returns a subquery for the array of `value` over `rows`, which is NULL if there are no rows.
    fn build_array_subquery(&mut self, rows: BoundRelation, value: Expr) -> Result<Expr> {
        let ty = SqlType::array(value.ty.clone());
        self.build_aggregate_subquery(
            rows,
            AggregateCall {
                function: "array_agg",
                args: vec![value],
                ..AggregateCall::default()
            },
            ty,
        )
    }

    fn build_aggregate_subquery(
        &mut self,
        rows: BoundRelation,
        summary: AggregateCall,
        ty: SqlType,
    ) -> Result<Expr> {
        let (id, _) = self.allocate_column("", ty.clone());
        let plan = rows.plan.with_parent(PlanNode::Aggregate {
            keys: Vec::new(),
            calls: vec![(id, summary)],
        })?;
        Ok(Expr::new_leaf(ExprKind::Subquery(Arc::new(plan)), "", ty))
    }

    /// Binds both operands of `value IN (query)` with a common type. The query's result has one field.
    fn bind_in_operands(
        &mut self,
        value: &Ast,
        query: &Query,
        scope: &Scope,
    ) -> Result<(Expr, BoundRelation)> {
        let value = self.bind_expression(value, scope)?;
        let mut rows = self.bind_query(query, scope)?;
        let candidate = if rows.fields.len() == 1 {
            rows.fields.remove(0).value
        } else {
            structure::build_struct(rows.fields)?
        };
        let operands =
            crate::functions::compare::coerce_for_comparison(self, "IN", vec![value, candidate])?;
        Ok((
            operands[0].clone(),
            BoundRelation {
                plan: rows.plan,
                fields: vec![Field::new("", operands[1].clone())],
            },
        ))
    }

    /// Binds the condition of WHERE. An EXISTS or IN that is a top-level conjunct becomes a semi or anti join.
    pub(super) fn bind_filter(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        let (name, plan) = match ast {
            Ast::Call(call) if call.name == "and" => {
                let parts = call
                    .args
                    .iter()
                    .map(|part| self.bind_nested(1, |binder| binder.bind_filter(part, scope)));
                return crate::functions::logic::build_logical_expr(
                    parts.collect::<Result<_>>()?,
                    false,
                );
            }
            Ast::Call(call) => match (call.name.as_str(), &call.args[..]) {
                ("not", [Ast::Exists(query)]) => {
                    ("not exists", self.bind_query(query, scope)?.plan)
                }
                _ => return self.bind_condition(ast, scope),
            },

            Ast::InQuery(value, query) => {
                let (value, mut rows) = self.bind_in_operands(value, query, scope)?;
                let is_match = self.build_call("=", vec![value, rows.fields.remove(0).value])?;
                ("exists", rows.plan.with_parent(PlanNode::Filter(is_match))?)
            }
            _ => return self.bind_condition(ast, scope),
        };
        Ok(create_exists_predicate(name, plan))
    }
}

/// Formats `steps` in the syntax of `get_json_object`, where a name in backticks ignores letter case.
pub(super) fn format_json_path(steps: &[JsonPathStep]) -> String {
    let mut path = String::from("$");
    for step in steps {
        path += &match step {
            JsonPathStep::Field(name) if !name.contains('`') => format!(".`{name}`"),
            JsonPathStep::Field(key) | JsonPathStep::Key(key) if key.contains("']") => {
                format!("[\"{key}\"]")
            }
            JsonPathStep::Field(key) | JsonPathStep::Key(key) => format!("['{key}']"),
            JsonPathStep::Index(index) => format!("[{index}]"),
            JsonPathStep::Wildcard => "[*]".to_owned(),
        };
    }
    path
}

fn create_exists_predicate(name: &str, plan: Plan) -> Expr {
    Expr::new_leaf(ExprKind::Exists(Arc::new(plan)), name, SqlType::Boolean)
}
