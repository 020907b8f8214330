//! Function calls: overload resolution, argument coercion, and the expansion of definitions.

use std::mem::replace;

use silt_types::{Result, SqlType};

use super::{Binder, Field, Scope, ScopeKind};
use crate::error::{create_invalid_query_error, create_type_mismatch_error};
use crate::expr::Expr;
use crate::functions::{self, Function, FunctionBody, RowCall, structure};
use crate::plan::PlanNode;
use crate::syntax::{Ast, Call};

impl Binder<'_> {
    pub(super) fn bind_call(&mut self, call: &Call, scope: &Scope) -> Result<Expr> {
        let overloads = functions::find_overloads(&call.name, self.is_in_definition)?;
        let has_lambda = call.args.iter().any(|arg| matches!(arg, Ast::Lambda(..)));
        let has_modifiers = call.is_distinct
            || call.filter.is_some()
            || call.over.is_some()
            || !call.order.is_empty();
        match overloads[if has_lambda { overloads.len() - 1 } else { 0 }].body {
            FunctionBody::Aggregate(_) | FunctionBody::Window(_) => {
                self.bind_aggregate_call(call, scope)
            }
            _ if has_modifiers => Err(create_invalid_query_error(format!(
                "`{}` takes no DISTINCT, FILTER or OVER",
                call.name
            ))),
            FunctionBody::Generator(_) => Err(create_invalid_query_error(format!(
                "the generator `{}` cannot be part of an expression",
                call.name
            ))
            .with_hint("make it a whole item of the SELECT list, or use LATERAL VIEW")),
            FunctionBody::Syntax(bind) => bind(self, &call.args, scope),
            _ => {
                let args = self.bind_arguments(&call.args, scope)?;
                self.build_call(&call.name, args)
            }
        }
    }

    /// Binds `args`, and expands each `*` to its columns.
    pub fn bind_arguments(&mut self, args: &[Ast], scope: &Scope) -> Result<Vec<Expr>> {
        let mut values = Vec::with_capacity(args.len());
        for arg in args {
            match arg {
                Ast::Star { .. } => values.extend(
                    self.expand_item(arg, scope)?
                        .into_iter()
                        .map(|field| field.value),
                ),
                _ => values.push(self.bind_expression(arg, scope)?),
            }
        }
        Ok(values)
    }

    /// Builds a call of the function `name`, with `args` coerced to its signature.
    #[inline(never)]
    pub fn build_call(&mut self, name: &str, args: Vec<Expr>) -> Result<Expr> {
        let (function, args, result_type) = functions::resolve_overload(self, name, args)?;
        match function.body {
            FunctionBody::Row(row) => {
                RowCall::new(function.name(), row).bind(self, args, result_type)
            }
            FunctionBody::RowWithNulls(row) => RowCall::new(function.name(), row)
                .with_nulls()
                .bind(self, args, result_type),
            FunctionBody::Builder(build) => build(self, args),
            FunctionBody::Generator(build) => build(self, args),
            FunctionBody::Sql(definition)
            | FunctionBody::Aggregate(definition)
            | FunctionBody::Window(definition) => self.expand_definition(definition, &args),
            FunctionBody::Try(other) => {
                let was_try = replace(&mut self.is_try, true);
                let call = self.build_call(other, args);
                self.is_try = was_try;
                call
            }
            FunctionBody::Primitive => self.build_primitive_call(function, args, result_type),
            FunctionBody::Syntax(_) => Err(create_type_mismatch_error(format!(
                "`{name}` takes a lambda"
            ))),
        }
    }

    /// Binds a built-in `definition`, in which `a`, `b`, `c` and so on refer to `args`. It never contains user input.
    pub fn expand_definition(&mut self, definition: &str, args: &[Expr]) -> Result<Expr> {
        let fields: Vec<_> = ('a'..='z')
            .zip(args)
            .map(|(name, arg)| Field::new(&name.to_string(), arg.clone()))
            .collect();
        let ast = silt_parser::parse_expression(definition)?;
        let was_in_definition = replace(&mut self.is_in_definition, true);
        let bound =
            self.bind_expression(&ast, &Scope::EMPTY.with_fields(&fields, ScopeKind::Local));
        self.is_in_definition = was_in_definition;
        bound
    }

    /// Returns the operator that produces a generator's rows and the columns that it adds, or `None` for other calls.
    pub(super) fn bind_generator(
        &mut self,
        (name, args): (&str, &[Ast]),
        is_outer: bool,
        names: &[String],
        scope: &Scope,
    ) -> Result<Option<(PlanNode, Vec<Field>)>> {
        let base_name = name.strip_suffix("_outer").unwrap_or(name);
        if !functions::is_generator(base_name) {
            return Ok(None);
        }
        let args = self.bind_arguments(args, scope)?;
        let mut rows = self.build_call(base_name, args)?;
        if is_outer || base_name != name {
            rows = self.expand_definition("if(size(a) > 0, a, array(NULL))", &[rows])?;
        }
        let (id, row) = self.allocate_column(
            "",
            crate::types::get_element_type(&rows.ty).unwrap_or(SqlType::Void),
        );
        let mut fields = structure::expand_fields(&row)?;
        super::relation::rename_fields(&mut fields, names)?;
        Ok(Some((PlanNode::Explode(id, rows), fields)))
    }

    fn build_primitive_call(
        &mut self,
        function: &Function,
        args: Vec<Expr>,
        result_type: SqlType,
    ) -> Result<Expr> {
        let mut call = self.modifiers.clone();
        call.function = function.name().trim_start_matches('_');
        call.args = args;
        self.register_aggregate_call(call, result_type)
    }
}
