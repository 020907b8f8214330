//! Named parameters.

use silt_types::lexer::{Lexer, Token};
use silt_types::{Error, ErrorClass, Result, SqlType, ddl};

use crate::ast::{Expr, Literal};
use crate::quote_string;

/// The value of a `:name` marker.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// `None` is NULL.
    pub value: Option<String>,
    /// The name of a scalar SQL type. `None` is STRING.
    pub ty: Option<String>,
}

/// A parameter whose type name is parsed.
#[derive(Debug)]
pub(crate) struct TypedParameter {
    pub name: String,
    pub literal: Literal,
    /// The type to cast `literal` to, if the literal has another type.
    cast_type: Option<SqlType>,
}

impl Parameter {
    /// Formats the value as a SQL expression.
    pub fn to_sql(&self) -> Result<String> {
        Ok(self.resolve_type()?.to_sql())
    }

    /// Returns the value as a literal, with a cast if the literal has another type.
    pub fn to_constant(&self) -> Result<Expr> {
        Ok(self.resolve_type()?.to_constant())
    }

    pub(crate) fn resolve_type(&self) -> Result<TypedParameter> {
        let data_type = self.parse_type()?;
        // Integers and booleans need no cast, so they are also valid as a row count, a version or an option value.
        let (literal, cast_type) = match (&self.value, data_type) {
            (None, _) if self.ty.is_none() => (Literal::Null, None),
            (None, data_type) => (Literal::Null, Some(data_type)),
            (Some(value), SqlType::String) => (Literal::String(value.clone()), None),
            (Some(value), SqlType::Int) if let Ok(number @ 0..) = value.parse::<i32>() => (
                Literal::Number {
                    numeral: number.to_string(),
                    suffix: "",
                },
                None,
            ),
            (Some(value), SqlType::Boolean) if let Ok(flag) = value.to_lowercase().parse() => {
                (Literal::Boolean(flag), None)
            }
            (Some(value), data_type) => (Literal::String(value.clone()), Some(data_type)),
        };
        Ok(TypedParameter {
            name: self.name.clone(),
            literal,
            cast_type,
        })
    }

    fn parse_type(&self) -> Result<SqlType> {
        let type_name = self.ty.as_deref().unwrap_or("STRING");
        let mut lexer = Lexer::new(type_name);
        let is_void = lexer.consume_keywords("VOID") || lexer.consume_keywords("NULL");
        let data_type = if is_void {
            SqlType::String
        } else {
            ddl::parse_data_type(&mut lexer, 0)?.0
        };
        if lexer.peek()? != Token::End || data_type.is_nested() {
            let message = format!(
                "the type of the parameter `{}` ({type_name:.60}) is not a scalar type",
                self.name
            );
            return Err(Error::new(ErrorClass::UnsupportedType, message));
        }
        Ok(data_type)
    }
}

impl TypedParameter {
    /// Returns the literal if it has the parameter's type without a cast.
    pub fn as_literal(&self) -> Option<&Literal> {
        if self.cast_type.is_none() {
            Some(&self.literal)
        } else {
            None
        }
    }

    /// Returns the value if it is a string literal.
    pub fn as_string(&self) -> Option<&str> {
        match self.as_literal()? {
            Literal::String(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the expression that replaces the parameter's marker.
    pub fn to_expr(&self) -> Expr {
        Expr::Parameter(Box::new(self.to_constant()))
    }

    fn to_constant(&self) -> Expr {
        let literal = Expr::Literal(self.literal.clone());
        match &self.cast_type {
            Some(cast_type) => Expr::new_cast(literal, cast_type.clone()),
            None => literal,
        }
    }

    /// Formats the value as SQL source.
    pub fn to_sql(&self) -> String {
        let literal = match &self.literal {
            Literal::Null => "NULL".to_owned(),
            Literal::Boolean(flag) => flag.to_string(),
            Literal::Number { numeral, suffix } => format!("{numeral}{suffix}"),
            Literal::String(value) => quote_string(value),
            Literal::Interval(value) => format!("INTERVAL {}", quote_string(value)),
        };
        match &self.cast_type {
            Some(cast_type) => format!("CAST({literal} AS {cast_type})"),
            None => literal,
        }
    }
}
