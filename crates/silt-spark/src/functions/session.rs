//! Session and source file metadata, nondeterministic functions, and function-style casts.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use silt_types::{Error, ErrorClass, Result, SqlType};

use super::{Function, define_builder, define_sql, define_syntax, structure};
use crate::bind::{Binder, Scope};
use crate::error::create_invalid_query_error;
use crate::expr::Expr;
use crate::syntax::Ast;
use crate::transform::METADATA_COLUMN_NAME;
use crate::types;
use crate::value::Value;

/// The session, file and cast functions.
pub const FUNCTIONS: &[Function] = &[
    define_syntax(
        "input_file_name",
        "-> string",
        "The URL of the row's source file: `_metadata.file_path`.",
        |binder, args, scope| bind_file_metadata(binder, args, scope, "file_path"),
    ),
    define_syntax(
        "input_file_block_start",
        "-> bigint",
        "Always 0, because a file is one block.",
        |binder, args, scope| bind_file_metadata(binder, args, scope, "file_block_start"),
    ),
    define_syntax(
        "input_file_block_length",
        "-> bigint",
        "The size of the source file in bytes.",
        |binder, args, scope| bind_file_metadata(binder, args, scope, "file_block_length"),
    ),
    define_builder(
        "current_timestamp, now, getdate",
        "-> timestamp",
        "The start time of the statement.",
        |binder, _| Ok(Expr::new_literal(binder.settings.now, SqlType::Timestamp)),
    ),
    define_sql(
        "current_date, curdate",
        "-> date",
        "The start date of the statement.",
        "date(now())",
    ),
    define_sql(
        "localtimestamp",
        "-> timestamp_ntz",
        "The start time of the statement, in the session time zone.",
        "now()::TIMESTAMP_NTZ",
    ),
    define_builder(
        "current_timezone",
        "-> string",
        "The session time zone.",
        |binder, _| build_string_literal(&binder.settings.zone.name()),
    ),
    define_builder(
        "current_user, session_user, user",
        "-> string",
        "The user who runs the statement.",
        |binder, _| build_string_literal(&binder.settings.user),
    ),
    define_builder(
        "current_catalog",
        "-> string",
        "The current catalog.",
        |binder, _| build_string_literal(&binder.settings.catalog),
    ),
    define_builder(
        "current_schema, current_database",
        "-> string",
        "The current schema.",
        |binder, _| build_string_literal(&binder.settings.schema),
    ),
    define_builder(
        "uuid",
        "-> string",
        "A random UUID for each row.",
        |_, _| {
            Ok(Expr::new_volatile_call("uuid", SqlType::String, || {
                uuid::Uuid::new_v4().to_string().into()
            }))
        },
    ),
    define_builder(
        "rand, random",
        "-> double",
        "A random number in [0, 1). A seed is not supported.",
        |_, _| {
            Ok(Expr::new_volatile_call("rand", SqlType::Double, || {
                fastrand::f64().into()
            }))
        },
    ),
    define_builder(
        "monotonically_increasing_id",
        "-> bigint",
        "An ID that is unique among the rows of the statement.",
        |_, _| {
            let next_id = Arc::new(AtomicI64::new(0));
            Ok(Expr::new_volatile_call(
                "monotonically_increasing_id",
                SqlType::Long,
                move || Value::Int(next_id.fetch_add(1, Ordering::Relaxed)),
            ))
        },
    ),
    define_builder(
        "typeof",
        "any -> string",
        "The name of the argument's type.",
        |_, args| build_string_literal(&format_type_name(&args[0].ty)),
    ),
    define_sql("boolean", "any -> boolean", "A cast.", "a::BOOLEAN"),
    define_sql("tinyint", "any -> tinyint", "A cast.", "a::TINYINT"),
    define_sql("smallint", "any -> smallint", "A cast.", "a::SMALLINT"),
    define_sql("int", "any -> int", "A cast.", "a::INT"),
    define_sql("bigint", "any -> bigint", "A cast.", "a::BIGINT"),
    define_sql("float", "any -> float", "A cast.", "a::FLOAT"),
    define_sql("double", "any -> double", "A cast.", "a::DOUBLE"),
    define_sql("decimal", "any -> decimal(10,0)", "A cast.", "a::DECIMAL"),
    define_sql("string", "any -> string", "A cast.", "a::STRING"),
    define_sql("binary", "any -> binary", "A cast.", "a::BINARY"),
    define_sql("date", "any -> date", "A cast.", "a::DATE"),
    define_sql("timestamp", "any -> timestamp", "A cast.", "a::TIMESTAMP"),
];

fn build_string_literal(string: &str) -> Result<Expr> {
    Ok(Expr::new_literal(string.to_owned(), SqlType::String))
}

fn bind_file_metadata(
    binder: &mut Binder,
    args: &[Ast],
    scope: &Scope,
    field_name: &str,
) -> Result<Expr> {
    if !args.is_empty() {
        return Err(Error::new(
            ErrorClass::WrongNumArgs,
            "the `input_file_` functions take no arguments",
        ));
    }
    let metadata = scope.find_hidden_column(METADATA_COLUMN_NAME).ok_or_else(|| {
        create_invalid_query_error("the `input_file_` functions require a file source")
            .with_hint("call the function in the SELECT that reads the files, in COPY INTO or over `read_files`")
    })?;
    structure::bind_member_access(binder, metadata, field_name)
}

fn format_type_name(ty: &SqlType) -> String {
    match ty {
        SqlType::Array { element, .. } => format!("array<{}>", format_type_name(element)),
        SqlType::Map { key, value, .. } => {
            format!("map<{},{}>", format_type_name(key), format_type_name(value))
        }
        SqlType::Struct(fields) if !crate::interval::is_interval(ty) => {
            let fields: Vec<_> = fields
                .iter()
                .map(|field| format!("{}:{}", field.name, format_type_name(&field.ty)))
                .collect();
            format!("struct<{}>", fields.join(","))
        }
        _ => types::format_type(ty).to_lowercase(),
    }
}
