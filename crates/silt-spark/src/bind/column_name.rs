//! The name of a result column that has no alias.

use silt_parser::is_binary_operator;
use silt_types::text::Zone;

use super::expression::format_json_path;
use super::literal::evaluate_literal;
use crate::cast;
use crate::syntax::{Ast, Call, Literal};

/// Returns the name that Spark gives to the select item `item`.
pub(super) fn derive_column_name(item: &Ast) -> String {
    item.get_explicit_name()
        .unwrap_or_else(|| format_expression(item))
}

fn format_expression(ast: &Ast) -> String {
    match ast {
        Ast::Literal(Literal::Null) => "NULL".into(),
        // Binding reports an invalid literal.
        Ast::Literal(literal) => evaluate_literal(literal)
            .map(|(value, ty)| cast::format_value(&value, &ty, Zone::UTC))
            .unwrap_or_default(),
        Ast::Parameter(value) => format_expression(value),
        Ast::Default => "DEFAULT".into(),
        Ast::Name(name) => name.clone(),
        Ast::Field(base, name) => format!("{}.{name}", format_expression(base)),
        Ast::JsonPath(base, steps) => format!(
            ":({}, {})",
            format_expression(base),
            format_json_path(steps)
        ),
        Ast::Star { .. } => "*".into(),
        Ast::Call(call) => format_call(call),
        Ast::Cast { value, to, is_try } => {
            format!(
                "{}CAST({} AS {to})",
                if *is_try { "TRY_" } else { "" },
                format_expression(value)
            )
        }
        Ast::Lambda(parameters, body) => {
            format!("({}) -> {}", parameters.join(", "), format_expression(body))
        }
        Ast::Alias(value, names) => format!("{} AS {}", format_expression(value), names.join(", ")),
        Ast::Subquery(_) => "scalarsubquery()".into(),
        Ast::Exists(_) => "exists()".into(),
        Ast::InQuery(value, _) => format!("({} IN (listquery()))", format_expression(value)),
    }
}

fn format_call(call: &Call) -> String {
    let args: Vec<_> = call.args.iter().map(format_expression).collect();
    match (call.name.as_str(), &args[..]) {
        ("count", [star]) if star == "*" => "count(1)".into(),
        ("[]", [base, index]) => format!("{base}[{index}]"),
        ("not", [condition]) => format!("(NOT {condition})"),
        ("negative", [value]) => format!("(- {value})"),
        ("isnull", [value]) => format!("({value} IS NULL)"),
        ("isnotnull", [value]) => format!("({value} IS NOT NULL)"),
        ("like", [value, pattern]) => format!("{value} LIKE {pattern}"),
        ("in", [value, list @ ..]) => format!("({value} IN ({}))", list.join(", ")),
        ("case", _) => {
            let branches = args.chunks(2).map(|branch| match branch {
                [condition, result] => format!("WHEN {condition} THEN {result} "),
                else_branch => format!("ELSE {} ", else_branch.concat()),
            });
            format!("CASE {}END", branches.collect::<String>())
        }
        (name, _) if is_binary_operator(name) => {
            format!("({})", args.join(&format!(" {} ", name.to_uppercase())))
        }
        (name, _) => format!(
            "{name}({}{})",
            if call.is_distinct { "DISTINCT " } else { "" },
            args.join(", ")
        ),
    }
}
