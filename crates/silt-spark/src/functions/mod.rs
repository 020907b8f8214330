//! The function registry. Each function is declared once, with its names, signature, documentation
//! and implementation.
//!
//! A function either returns Spark's result or is not registered. The crate's tests compare every
//! function with results recorded from Spark. Names that start with two underscores are internal:
//! only the SQL definitions of other functions can call them.

mod aggregate;
mod arithmetic;
mod array;
mod bitwise;
pub mod compare;
mod csv;
mod date;
mod datetime_pattern;
mod encoding;
mod format;
mod generator;
mod hash;
mod interval;
mod java_regex;
mod json;
mod lambda;
pub mod logic;
mod manual;
mod map;
mod math;
mod number_format;
mod options;
mod printf;
mod regex;
mod row_call;
mod sequence;
mod session;
mod signature;
mod string;
mod string_algorithm;
pub mod structure;
mod timestamp;
mod url;
mod variant;

use std::collections::HashMap;
use std::sync::LazyLock;

use silt_types::{Error, ErrorClass, Result, SqlType, find_nearest_name};

use crate::bind::{Binder, Scope};
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::syntax::Ast;
use crate::types;
pub use manual::generate_manual;
pub use row_call::RowCall;
use row_call::{RowArgs, RowFn};
use signature::{Signature, SignatureMatch};

/// The sections of the manual, each with its title and function lists.
const SECTIONS: &[(&str, &[&[Function]])] = &[
    (
        "Conditions and comparisons",
        &[logic::FUNCTIONS, compare::FUNCTIONS],
    ),
    (
        "Numbers",
        &[
            arithmetic::FUNCTIONS,
            bitwise::FUNCTIONS,
            math::FUNCTIONS,
            format::FUNCTIONS,
        ],
    ),
    (
        "Strings",
        &[
            string::FUNCTIONS,
            string_algorithm::FUNCTIONS,
            regex::FUNCTIONS,
            url::FUNCTIONS,
        ],
    ),
    (
        "Dates and times",
        &[
            datetime_pattern::FUNCTIONS,
            date::FUNCTIONS,
            timestamp::FUNCTIONS,
            interval::FUNCTIONS,
        ],
    ),
    (
        "Hashes and encodings",
        &[hash::FUNCTIONS, encoding::FUNCTIONS],
    ),
    (
        "JSON, CSV and VARIANT",
        &[json::FUNCTIONS, csv::FUNCTIONS, variant::FUNCTIONS],
    ),
    (
        "Arrays, maps and structs",
        &[
            array::FUNCTIONS,
            sequence::FUNCTIONS,
            map::FUNCTIONS,
            structure::FUNCTIONS,
        ],
    ),
    ("Higher-order functions", &[lambda::FUNCTIONS]),
    ("Generators", &[generator::FUNCTIONS]),
    ("Aggregates and windows", &[aggregate::FUNCTIONS]),
    ("Session, file metadata and casts", &[session::FUNCTIONS]),
];

/// One overload of a function. Overloads are tried in the order of `SECTIONS`.
pub struct Function {
    /// The name and its aliases, separated by commas.
    names: &'static str,
    /// The parameter and result types, in the notation of the `signature` module.
    signature: &'static str,
    /// The description in the manual. Empty for operators and internal functions, which it omits.
    doc: &'static str,
    /// The implementation.
    pub body: FunctionBody,
}

type BuilderFn = fn(&mut Binder, Vec<Expr>) -> Result<Expr>;
type SyntaxFn = fn(&mut Binder, &[Ast], &Scope) -> Result<Expr>;

/// How a function is implemented.
#[derive(Clone, Copy)]
pub enum FunctionBody {
    /// Evaluates one row. If an argument is NULL, the result is NULL and the function is not called.
    Row(RowFn),
    /// Evaluates one row, including rows with NULL arguments.
    RowWithNulls(RowFn),
    /// A SQL expression whose arguments are named `a`, `b`, `c` and so on.
    Sql(&'static str),
    /// Builds the expression, because its type or structure depends on the arguments.
    Builder(BuilderFn),
    /// Receives unbound arguments, because it takes a lambda or needs the argument names.
    Syntax(SyntaxFn),
    /// Calls the named function, and returns NULL where it would fail.
    Try(&'static str),
    /// Builds an array of structs. Each struct becomes an output row.
    Generator(BuilderFn),
    /// A SQL expression over primitives, which inherit the call's DISTINCT, FILTER and OVER.
    Aggregate(&'static str),
    /// Like `Aggregate`, but requires OVER.
    Window(&'static str),
    /// DataFusion's aggregate or window function of the same name, without the leading underscores.
    Primitive,
}

const fn define_function(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    body: FunctionBody,
) -> Function {
    Function {
        names,
        signature,
        doc,
        body,
    }
}

const fn define_row(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    row_fn: RowFn,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Row(row_fn))
}

const fn define_row_with_nulls(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    row_fn: RowFn,
) -> Function {
    define_function(names, signature, doc, FunctionBody::RowWithNulls(row_fn))
}

const fn define_sql(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    definition: &'static str,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Sql(definition))
}

const fn define_builder(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    builder_fn: BuilderFn,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Builder(builder_fn))
}

const fn define_syntax(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    syntax_fn: SyntaxFn,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Syntax(syntax_fn))
}

const fn define_try(names: &'static str, base_function: &'static str) -> Function {
    define_function(names, "any...", "", FunctionBody::Try(base_function))
}

impl Function {
    /// Returns the primary name.
    pub fn name(&self) -> &'static str {
        self.names.split(',').next().unwrap_or(self.names)
    }

    /// Formats the signature as a Markdown code span, under the name or alias `name`.
    fn format_usage(&self, name: &str) -> String {
        match self.signature.rsplit_once("-> ") {
            Some((parameters, result)) => {
                format!("`{name}({}) -> {result}`", parameters.trim_end())
            }
            None => format!("`{name}({})`", self.signature),
        }
    }
}

static OVERLOADS_BY_NAME: LazyLock<HashMap<&str, Vec<&Function>>> = LazyLock::new(|| {
    let mut overloads_by_name = HashMap::<_, Vec<_>>::new();
    for function in SECTIONS
        .iter()
        .flat_map(|(_, lists)| lists.iter().copied().flatten())
    {
        for name in function.names.split(", ") {
            overloads_by_name.entry(name).or_default().push(function);
        }
    }
    overloads_by_name
});

/// Returns the overloads of the function `name`. The slice is never empty.
pub fn find_overloads(name: &str, allow_internal: bool) -> Result<&'static [&'static Function]> {
    let is_visible = |name: &&str| allow_internal || !name.starts_with("__");
    if is_visible(&name)
        && let Some(overloads) = OVERLOADS_BY_NAME.get(name)
    {
        return Ok(overloads);
    }
    let hint = match find_nearest_name(name, OVERLOADS_BY_NAME.keys().copied().filter(is_visible)) {
        Some(suggestion) => {
            format!("did you mean `{suggestion}`? docs/functions.md lists the supported functions")
        }
        None => "docs/functions.md lists the supported functions".into(),
    };
    Err(Error::new(
        ErrorClass::UnresolvedRoutine,
        format!("unknown function `{name:.100}`"),
    )
    .with_hint(hint))
}

/// Returns `true` if `name` is a generator function such as `explode`.
pub fn is_generator(name: &str) -> bool {
    OVERLOADS_BY_NAME
        .get(name)
        .is_some_and(|overloads| matches!(overloads[0].body, FunctionBody::Generator(_)))
}

/// Selects the overload of `name` that accepts `args` without a cast, or else the first that accepts
/// them with implicit casts. Returns it, the cast arguments followed by any defaults, and the
/// result type.
pub fn resolve_overload(
    binder: &mut Binder,
    name: &str,
    mut args: Vec<Expr>,
) -> Result<(&'static Function, Vec<Expr>, SqlType)> {
    let (function, matched) = select_overload(name, &args)?;
    if !matched.defaults.is_empty() {
        for default in matched.defaults {
            args.push(binder.expand_definition(default, &[])?);
        }
        return resolve_overload(binder, name, args);
    }
    let args = args
        .into_iter()
        .zip(&matched.parameter_types)
        .map(|(arg, ty)| binder.build_cast(arg, ty))
        .collect::<Result<_>>()?;
    Ok((function, args, matched.result_type))
}

fn select_overload(name: &str, args: &[Expr]) -> Result<(&'static Function, SignatureMatch)> {
    let overloads = find_overloads(name, true)?;
    let arg_types: Vec<_> = args.iter().map(|arg| &arg.ty).collect();
    let mut has_valid_arg_count = false;
    let mut first_inexact_match = None;
    for &function in overloads {
        let signature = Signature::parse(function.signature);
        if !signature.accepts_arg_count(args.len()) {
            continue;
        }
        has_valid_arg_count = true;
        let Some(matched) = signature.match_types(&arg_types) else {
            continue;
        };
        if !matched.requires_cast(&arg_types) && !function.signature.starts_with("any") {
            return Ok((function, matched));
        }
        first_inexact_match.get_or_insert((function, matched));
    }
    if let Some(inexact_match) = first_inexact_match {
        return Ok(inexact_match);
    }
    let type_names: Vec<_> = arg_types
        .iter()
        .take(20)
        .map(|ty| types::format_type(ty))
        .collect();
    let message = format!(
        "`{name}` does not accept the arguments ({:.400})",
        type_names.join(", ")
    );
    let error = if has_valid_arg_count {
        create_type_mismatch_error(message)
    } else {
        Error::new(ErrorClass::WrongNumArgs, message)
    };
    let usages: Vec<_> = overloads
        .iter()
        .map(|function| function.format_usage(name))
        .collect();
    Err(error.with_hint(format!(
        "expected {}, where {}",
        usages.join(" or "),
        signature::TYPE_VARIABLE_LEGEND
    )))
}

/// Returns the value of `arg`, which must be a string literal. `description` names it in the error.
fn get_string_literal<'e>(arg: &'e Expr, description: &str) -> Result<&'e str> {
    match arg.as_literal() {
        Some(value) if arg.ty == SqlType::String && !value.is_null() => Ok(value.as_str()),
        _ => Err(
            create_type_mismatch_error(format!("{description} must be a constant string"))
                .with_hint("use a quoted string literal"),
        ),
    }
}
