//! Struct constructors, and field and subscript access.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::nullif;
use silt_types::builder::{build_repeated_array, build_struct_array};
use silt_types::{Column, Error, ErrorClass, Result, SqlType, find_nearest_name, is_same_name};

use super::{Function, define_syntax, get_string_literal};
use crate::bind::{Binder, Field, Scope};
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::syntax::Ast;
use crate::types;

/// The struct functions and the subscript operator.
pub const FUNCTIONS: &[Function] = &[
    define_syntax(
        "struct",
        "any... -> struct",
        "A struct whose fields are named after the arguments.",
        bind_struct,
    ),
    super::define_builder(
        "named_struct",
        "any... -> struct",
        "A struct from alternating field names and values.",
        bind_named_struct,
    ),
    super::define_builder("[]", "any, any", "", |binder, args| {
        match (&args[0].ty, &args[1].ty) {
            (SqlType::Map { .. }, _) => binder.build_call("element_at", args),
            (SqlType::Array { .. }, index_type) if *index_type != SqlType::String => {
                binder.build_call("__subscript", args)
            }
            _ => bind_member_access(
                binder,
                args[0].clone(),
                get_string_literal(&args[1], "a field name")?,
            ),
        }
    }),
];

fn bind_struct(binder: &mut Binder, args: &[Ast], scope: &Scope) -> Result<Expr> {
    let mut fields = Vec::new();
    for arg in args {
        let is_named = matches!(
            arg,
            Ast::Name(_) | Ast::Field(..) | Ast::Alias(..) | Ast::Star { .. }
        );
        for field in binder.expand_item(arg, scope)? {
            let name = if is_named {
                field.name
            } else {
                format!("col{}", fields.len() + 1)
            };
            fields.push(Field::new(&name, field.value));
        }
    }
    build_struct(fields)
}

fn bind_named_struct(_: &mut Binder, args: Vec<Expr>) -> Result<Expr> {
    let mut fields = Vec::new();
    for pair in args.chunks(2) {
        let [name, value] = pair else {
            let message = format!(
                "`named_struct` requires an even number of arguments, but has {}",
                args.len()
            );
            return Err(Error::new(ErrorClass::WrongNumArgs, message));
        };
        fields.push(Field::new(
            get_string_literal(name, "a field name")?,
            value.clone(),
        ));
    }
    build_struct(fields)
}

/// Builds the expression that constructs a struct from `fields`.
pub fn build_struct(fields: Vec<Field>) -> Result<Expr> {
    let result_type = types::create_struct_type(
        fields
            .iter()
            .map(|field| (&field.name, field.value.ty.clone())),
    );
    let arrow_type = result_type.to_arrow();
    let values = fields.into_iter().map(|field| field.value).collect();
    Expr::new_strict_call("struct", values, result_type, move |operands, row_count| {
        let columns = operands
            .iter()
            .map(|operand| operand.to_array(row_count))
            .collect::<Result<_>>()?;
        build_struct_array(&arrow_type, columns, None, row_count)
    })
}

/// Returns the name and access expression of each field of the struct `base`.
pub fn expand_fields(base: &Expr) -> Result<Vec<Field>> {
    let SqlType::Struct(columns) = &base.ty else {
        return Err(
            create_type_mismatch_error(format!("{} has no fields", base.ty))
                .with_hint("only a struct or a table has fields"),
        );
    };
    let columns = columns.iter().enumerate();
    columns
        .map(|(index, column)| {
            Ok(Field::new(
                &column.name,
                build_field_access(base.clone(), index, column)?,
            ))
        })
        .collect()
}

/// Binds `base.name`: a field of a struct, that field of each struct in an array, or a map value.
pub fn bind_member_access(binder: &mut Binder, base: Expr, name: &str) -> Result<Expr> {
    if matches!(base.ty, SqlType::Map { .. }) {
        return binder.build_call(
            "element_at",
            vec![base, Expr::new_literal(name.to_owned(), SqlType::String)],
        );
    }
    let struct_type = if let SqlType::Array { element, .. } = &base.ty {
        element
    } else {
        &base.ty
    };
    let SqlType::Struct(columns) = struct_type else {
        return Err(
            create_type_mismatch_error(format!("{} has no field `{name}`", base.ty))
                .with_hint("for a JSON string or a VARIANT, use `column:name`"),
        );
    };
    let Some(index) = columns
        .iter()
        .position(|column| is_same_name(&column.name, name))
    else {
        let hint = match find_nearest_name(name, columns.iter().map(|column| column.name.as_str()))
        {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None => format!("the type is {:.400}", struct_type.to_string()),
        };
        return Err(Error::new(
            ErrorClass::FieldNotFound,
            format!("the struct has no field `{name}`"),
        )
        .with_hint(hint));
    };
    build_field_access(base.clone(), index, &columns[index])
}

/// `base` is a struct or an array of structs, and `column` is its field at `index`.
fn build_field_access(base: Expr, index: usize, column: &Column) -> Result<Expr> {
    let is_array = matches!(base.ty, SqlType::Array { .. });
    let result_type = if is_array {
        SqlType::array(column.ty.clone())
    } else {
        column.ty.clone()
    };
    let arrow_type = result_type.to_arrow();
    Expr::new_strict_call(
        &format!("field {index}"),
        vec![base],
        result_type,
        move |operands, _| {
            let Some(lists) = operands[0].array.as_list_opt::<i32>() else {
                return extract_field(&operands[0].array, index);
            };
            let values = extract_field(lists.values(), index)?;
            build_repeated_array(
                &arrow_type,
                lists.offsets().clone(),
                vec![values],
                lists.nulls().cloned(),
            )
        },
    )
}

fn extract_field(structs: &dyn Array, index: usize) -> Result<ArrayRef> {
    let values = structs.as_struct().column(index);
    // A child array has arbitrary values in the rows where its parent is NULL.
    match structs.nulls() {
        Some(validity) if !values.data_type().is_null() => {
            nullif(values, &BooleanArray::from(!validity.inner())).map_err(Error::internal)
        }
        _ => Ok(Arc::clone(values)),
    }
}
