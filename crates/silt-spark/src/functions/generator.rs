//! Generator functions, which produce rows. The `_outer` form of a generator produces one row of
//! NULLs for an input that would produce no rows.

use silt_types::{Result, SqlType};

use super::{BuilderFn, Function, FunctionBody, RowArgs, RowCall, define_function, structure};
use crate::bind::{Binder, Field};
use crate::error::create_invalid_argument_error;
use crate::expr::Expr;
use crate::types;
use crate::value::Value;
use crate::variant::VariantNode;

const MAX_STACK_ROWS: i64 = 10_000;

const fn define_generator(
    names: &'static str,
    signature: &'static str,
    doc: &'static str,
    builder_fn: BuilderFn,
) -> Function {
    define_function(names, signature, doc, FunctionBody::Generator(builder_fn))
}

/// The generator functions.
pub const FUNCTIONS: &[Function] = &[
    define_generator(
        "explode, explode_outer",
        "array<T> -> col",
        "One row per element. An `_outer` form returns a row of NULLs for an empty or NULL input.",
        |binder, args| binder.expand_definition("transform(a, col -> struct(col))", &args),
    ),
    define_generator(
        "explode",
        "map<K,V> -> key, value",
        "One row per entry.",
        |binder, args| binder.build_call("map_entries", args),
    ),
    define_generator(
        "posexplode, posexplode_outer",
        "array<T> -> pos, col",
        "One row per element, with its zero-based index.",
        |binder, args| {
            binder.expand_definition("transform(a, (col, pos) -> struct(pos, col))", &args)
        },
    ),
    define_generator(
        "posexplode",
        "map<K,V> -> pos, key, value",
        "One row per entry, with its zero-based index.",
        |binder, args| {
            binder.expand_definition(
                "transform(map_entries(a), (entry, pos) -> struct(pos, entry.key, entry.value))",
                &args,
            )
        },
    ),
    define_generator(
        "inline, inline_outer",
        "array<T> -> its fields",
        "One row per struct.",
        |_, mut args| Ok(args.remove(0)),
    ),
    define_generator(
        "stack",
        "int, any, any... -> col0, col1…",
        "Distributes the values over n rows, in row-major order.",
        bind_stack,
    ),
    define_generator(
        "json_tuple",
        "string, string, string... -> c0, c1…",
        "One row with the named members of a JSON object.",
        bind_json_tuple,
    ),
    define_generator(
        "variant_explode, variant_explode_outer",
        "variant -> pos, key, value",
        "One row per member or element.",
        bind_variant_explode,
    ),
];

fn bind_stack(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let row_count = match args[0].as_literal().map(Value::as_i64) {
        Some(row_count @ 1..=MAX_STACK_ROWS) => row_count as usize,
        _ => {
            return Err(create_invalid_argument_error(format!(
                "the row count of `stack` must be a constant from 1 to {MAX_STACK_ROWS}"
            )));
        }
    };
    let values = &args[1..];
    let column_count = values.len().div_ceil(row_count);
    let mut rows = Vec::with_capacity(row_count);
    for row_index in 0..row_count {
        let fields = (0..column_count).map(|column_index| {
            let value = values.get(row_index * column_count + column_index).cloned();
            Field::new(
                &format!("col{column_index}"),
                value.unwrap_or_else(|| Expr::new_null(SqlType::Void)),
            )
        });
        rows.push(structure::build_struct(fields.collect())?);
    }
    binder.build_call("array", rows)
}

fn bind_json_tuple(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let mut fields = Vec::new();
    for (index, name) in args[1..].iter().enumerate() {
        let member = binder.build_call("__json_member", vec![args[0].clone(), name.clone()])?;
        fields.push(Field::new(&format!("c{index}"), member));
    }
    binder.build_call("array", vec![structure::build_struct(fields)?])
}

fn bind_variant_explode(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let row_type = types::create_struct_type([
        ("pos", SqlType::Int),
        ("key", SqlType::String),
        ("value", SqlType::Variant),
    ]);
    RowCall::new("variant_explode", explode_variant).bind(binder, args, SqlType::array(row_type))
}

fn explode_variant(args: RowArgs) -> Result<Value> {
    let children: Vec<_> = match VariantNode::decode(args.get(0))? {
        VariantNode::Array(elements) => elements
            .into_iter()
            .map(|element| (None, element))
            .collect(),
        VariantNode::Object(members) => members
            .into_iter()
            .map(|(key, member)| (Some(key), member))
            .collect(),
        _ => Vec::new(),
    };
    let children = children.into_iter().enumerate();
    children
        .map(|(index, (key, child))| {
            Ok(Value::List(vec![index.into(), key.into(), child.encode()?]))
        })
        .collect()
}
