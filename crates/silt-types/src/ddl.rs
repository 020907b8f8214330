//! The parser for data types and column definitions in Spark's DDL syntax.

use std::collections::HashSet;

use crate::lexer::{Lexer, Token};
use crate::{Column, Error, ErrorClass, Result, SqlType, fold_name, limits};

/// Parses `name TYPE, ...`.
///
/// ```
/// let columns = silt_types::ddl::parse_columns("id long, tags array<string>")?;
/// assert_eq!(columns[1].ty.to_string(), "ARRAY<STRING>");
/// # Ok::<(), silt_types::Error>(())
/// ```
pub fn parse_columns(ddl: &str) -> Result<Vec<Column>> {
    let columns = parse_list(ddl, |lexer| parse_field(lexer, 0))?;
    check_columns(&columns)?;
    Ok(columns)
}

/// Parses `path.to.field TYPE, ...`.
pub fn parse_hints(ddl: &str) -> Result<Vec<(Vec<String>, SqlType)>> {
    parse_list(ddl, |lexer| {
        Ok((lexer.parse_qualified_name()?, parse_data_type(lexer, 0)?.0))
    })
}

fn parse_list<T>(ddl: &str, parse_item: impl FnMut(&mut Lexer) -> Result<T>) -> Result<Vec<T>> {
    let mut lexer = Lexer::new(ddl);
    let items = lexer.parse_separated(',', parse_item)?;
    if lexer.peek()? == Token::End {
        Ok(items)
    } else {
        Err(lexer.create_expected_error("`,`"))
    }
}

/// Parses the `[:] TYPE` that follows a column's name, and returns the column.
pub fn parse_column_type(lexer: &mut Lexer, name: String) -> Result<Column> {
    parse_field_type(lexer, name, 0)
}

/// Rejects duplicate names, and more than [`limits::MAX_COLUMNS`] columns including nested fields.
pub fn check_columns(columns: &[Column]) -> Result<()> {
    let mut column_count = 0;
    for column in columns {
        column.visit_fields(&mut |_| column_count += 1);
    }
    if column_count > limits::MAX_COLUMNS {
        return Err(limits::create_column_count_error());
    }
    check_names(columns.iter().map(|column| column.name.as_str()))
}

/// Rejects two names that differ only in case.
pub fn check_names<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(fold_name(name))) {
        Some(name) => Err(Error::new(
            ErrorClass::DuplicateColumns,
            format!("two columns are named `{name}`"),
        )
        .with_hint("names are compared without case or surrounding spaces; rename one")),
        None => Ok(()),
    }
}

fn parse_field_type(lexer: &mut Lexer, name: String, depth: usize) -> Result<Column> {
    lexer.consume_symbol(':');
    let (ty, char_type) = parse_data_type(lexer, depth)?;
    let mut column = Column::new(name, ty);
    if let Some(char_type) = char_type {
        column
            .metadata
            .insert(Column::VARCHAR_KEY.to_owned(), char_type.into());
    }
    Ok(column)
}

/// Parses `name TYPE [NOT NULL] [COMMENT '...']`.
fn parse_field(lexer: &mut Lexer, depth: usize) -> Result<Column> {
    let name = lexer.parse_name()?;
    let mut column = parse_field_type(lexer, name, depth)?;
    loop {
        if lexer.consume_keywords("NOT NULL") {
            column.nullable = false;
        } else if lexer.consume_keywords("COMMENT") {
            column
                .metadata
                .insert("comment".into(), lexer.parse_string()?.into());
        } else if !lexer.consume_keywords("NULL") {
            return Ok(column);
        }
    }
}

/// Parses a type at nesting level `depth`. For CHAR and VARCHAR, also returns the declaration with its length.
pub fn parse_data_type(lexer: &mut Lexer, depth: usize) -> Result<(SqlType, Option<String>)> {
    if depth > limits::MAX_TYPE_DEPTH {
        return Err(limits::create_type_depth_error());
    }
    let Token::Word(word) = lexer.peek()? else {
        return Err(lexer.create_expected_error("a type"));
    };
    lexer.read_token()?;
    let ty = match word.to_ascii_uppercase().as_str() {
        "BOOLEAN" => SqlType::Boolean,
        "TINYINT" | "BYTE" => SqlType::Byte,
        "SMALLINT" | "SHORT" => SqlType::Short,
        "INT" | "INTEGER" => SqlType::Int,
        "BIGINT" | "LONG" => SqlType::Long,
        "FLOAT" | "REAL" => SqlType::Float,
        "DOUBLE" => SqlType::Double,
        "STRING" => SqlType::String,
        "BINARY" => SqlType::Binary,
        "DATE" => SqlType::Date,
        "TIMESTAMP" | "TIMESTAMP_LTZ" => SqlType::Timestamp,
        "TIMESTAMP_NTZ" => SqlType::TimestampNtz,
        "VARIANT" => SqlType::Variant,
        "DECIMAL" | "DEC" | "NUMERIC" => parse_decimal(lexer)?,
        kind @ ("CHAR" | "CHARACTER" | "VARCHAR") => {
            lexer.expect_symbol('(')?;
            let length = lexer.parse_unsigned()?;
            lexer.expect_symbol(')')?;
            let kind = if kind == "VARCHAR" { "varchar" } else { "char" };
            return Ok((SqlType::String, Some(format!("{kind}({length})"))));
        }
        "ARRAY" => parse_type_arguments(lexer, |lexer| {
            Ok(SqlType::array(parse_data_type(lexer, depth + 1)?.0))
        })?,
        "MAP" => parse_type_arguments(lexer, |lexer| {
            let key = parse_data_type(lexer, depth + 1)?.0;
            lexer.expect_symbol(',')?;
            Ok(SqlType::map(key, parse_data_type(lexer, depth + 1)?.0))
        })?,
        "STRUCT" => parse_type_arguments(lexer, |lexer| {
            let fields = lexer.parse_separated(',', |lexer| parse_field(lexer, depth + 1))?;
            check_names(fields.iter().map(|field| field.name.as_str()))?;
            Ok(SqlType::Struct(fields))
        })?,
        _ => {
            let supported_types = "BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p,s), STRING, \
                         BINARY, DATE, TIMESTAMP, TIMESTAMP_NTZ, VARIANT, ARRAY<>, MAP<> and STRUCT<>";
            return Err(Error::new(
                ErrorClass::UnsupportedType,
                format!("the type `{word:.60}` is not supported"),
            )
            .with_line(lexer.count_lines())
            .with_hint(format!("the types are {supported_types}")));
        }
    };
    Ok((ty, None))
}

fn parse_type_arguments(
    lexer: &mut Lexer,
    parse_arguments: impl FnOnce(&mut Lexer) -> Result<SqlType>,
) -> Result<SqlType> {
    lexer.expect_symbol('<')?;
    let ty = parse_arguments(lexer)?;
    lexer.expect_symbol('>')?;
    Ok(ty)
}

fn parse_decimal(lexer: &mut Lexer) -> Result<SqlType> {
    let mut arguments = vec![10];
    if lexer.consume_symbol('(') {
        arguments = lexer.parse_separated(',', Lexer::parse_unsigned)?;
        lexer.expect_symbol(')')?;
    }
    match arguments[..] {
        [precision @ 1..=38] => Ok(SqlType::Decimal { precision: precision as u8, scale: 0 }),
        [precision @ 1..=38, scale] if scale <= precision => {
            Ok(SqlType::Decimal { precision: precision as u8, scale: scale as u8 })
        }
        _ => Err(lexer.create_error(
            "DECIMAL(precision, scale) requires a precision of 1 to 38 and a scale of at most the precision",
        )),
    }
}
