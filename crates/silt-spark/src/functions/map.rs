//! Map functions. The keys of a map are unique and not NULL.

use std::collections::BTreeSet;

use silt_types::{Error, ErrorClass, Result, SqlType, render};

use super::java_regex::JavaRegex;
use super::{Function, RowArgs, RowCall, define_builder, define_row, define_sql};
use crate::bind::Binder;
use crate::cast::format_value;
use crate::error::{create_invalid_argument_error, create_type_mismatch_error};
use crate::expr::Expr;
use crate::types;
use crate::value::Value;

/// The map functions.
pub const FUNCTIONS: &[Function] = &[
    define_builder(
        "map",
        "any... -> map<K,V>",
        "A map from alternating keys and values.",
        bind_map,
    ),
    define_row(
        "map_from_arrays",
        "array<K>, array<V> -> map<K,V>",
        "A map from an array of keys and an array of values.",
        zip_keys_and_values,
    ),
    define_builder(
        "map_from_entries",
        "array<T> -> map<K,V>",
        "A map from structs of a key and a value.",
        bind_map_from_entries,
    ),
    define_row(
        "str_to_map",
        "string, string=',', string=':' -> map<string,string>",
        "Splits a string into entries, and each entry into key and value. Both delimiters are regular expressions.",
        parse_map,
    ),
    define_row(
        "map_concat",
        "map<K,V>... -> map<K,V>",
        "The entries of all the maps.",
        |args| validate_keys(args, args.values.iter().flat_map(Value::as_list).collect()),
    ),
    define_row("map_keys", "map<K,V> -> array<K>", "The keys.", |args| {
        Ok(args
            .get_list(0)
            .iter()
            .map(|entry| entry.get_element(0))
            .collect())
    }),
    define_row(
        "map_values",
        "map<K,V> -> array<V>",
        "The values.",
        |args| {
            Ok(args
                .get_list(0)
                .iter()
                .map(|entry| entry.get_element(1))
                .collect())
        },
    ),
    define_builder(
        "map_entries",
        "map<K,V> -> array<struct>",
        "The entries, as structs of `key` and `value`.",
        |binder, args| {
            let result_type =
                SqlType::array(types::get_element_type(&args[0].ty).unwrap_or(SqlType::Void));
            RowCall::new("map_entries", |args| Ok(args.get(0).clone())).bind(
                binder,
                args,
                result_type,
            )
        },
    ),
    define_row(
        "element_at",
        "map<K,V>, K -> V",
        "The value for the key, or NULL.",
        |args| {
            Ok(args
                .get_list(0)
                .iter()
                .find(|entry| entry.get_element(0) == args.get(1))
                .map(|entry| entry.get_element(1))
                .into())
        },
    ),
    define_sql(
        "map_contains_key",
        "map<K,V>, K -> boolean",
        "Whether the map contains the key.",
        "array_contains(map_keys(a), b)",
    ),
    define_row(
        "size, cardinality",
        "map<K,V> -> int",
        "The number of entries.",
        |args| Ok(args.get_list(0).len().into()),
    ),
];

fn bind_map(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    if args.len() % 2 == 1 {
        let message = format!(
            "`map` requires an even number of arguments, but has {}",
            args.len()
        );
        return Err(Error::new(ErrorClass::WrongNumArgs, message));
    }
    let keys = binder.build_call("array", args.iter().step_by(2).cloned().collect())?;
    let values = binder.build_call("array", args.iter().skip(1).step_by(2).cloned().collect())?;
    binder.build_call("map_from_arrays", vec![keys, values])
}

fn zip_keys_and_values(args: RowArgs) -> Result<Value> {
    let keys = args.get_list(0);
    let values = args.get_list(1);
    if keys.len() != values.len() {
        return Err(create_invalid_argument_error(format!(
            "cannot build a map from {} keys and {} values",
            keys.len(),
            values.len()
        )));
    }
    validate_keys(
        args,
        keys.iter()
            .zip(values)
            .map(|(key, value)| Value::from_iter([key, value]))
            .collect(),
    )
}

fn bind_map_from_entries(binder: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let result_type = match types::get_element_type(&args[0].ty) {
        Some(SqlType::Struct(fields)) if fields.len() == 2 => {
            SqlType::map(fields[0].ty.clone(), fields[1].ty.clone())
        }
        _ => {
            return Err(create_type_mismatch_error(
                "`map_from_entries` requires an array of structs with two fields",
            ));
        }
    };
    let call = RowCall::new("map_from_entries", |args| {
        if args.get_list(0).contains(&Value::Null) {
            Ok(Value::Null)
        } else {
            validate_keys(args, args.get(0).clone())
        }
    });
    call.bind(binder, args, result_type)
}

fn parse_map(args: RowArgs) -> Result<Value> {
    let entry_delimiter = args.get_compiled(1, JavaRegex::compile)?;
    let key_value_delimiter = args.get_compiled(2, JavaRegex::compile)?;
    let entries = entry_delimiter.split(args.get_str(0), -1)?.into_iter();
    let map = entries
        .map(|entry| key_value_delimiter.split(entry, 2).map(Value::from_iter))
        .collect::<Result<_>>()?;
    validate_keys(args, map)
}

/// Returns `map`, or an error if it has a NULL or duplicate key.
fn validate_keys<'a>(args: RowArgs, map: Value<'a>) -> Result<Value<'a>> {
    let mut seen_keys = BTreeSet::new();
    for key in map.as_list().iter().map(|entry| entry.get_element(0)) {
        if key.is_null() {
            return Err(Error::new(ErrorClass::NullMapKey, "a map key is NULL")
                .with_hint("filter out entries with a NULL key, or use `coalesce`"));
        }
        if !seen_keys.insert(key) {
            let key = render::format_excerpt(&format_value(
                key,
                args.context.result_type.children()[0],
                args.context.zone,
            ));
            return Err(Error::new(
                ErrorClass::DuplicatedMapKey,
                format!("duplicate map key {key}"),
            )
            .with_hint("remove the duplicate keys first"));
        }
    }
    Ok(map)
}
