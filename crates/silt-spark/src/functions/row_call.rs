//! Evaluates a function that is implemented for one row over a batch of rows.

use std::any::Any;
use std::borrow::Cow;
use std::sync::OnceLock;

use arrow::array::ArrayRef;
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result, SqlType};

use crate::bind::Binder;
use crate::error::create_overflow_error;
use crate::expr::Expr;
use crate::frame::Operand;
use crate::value::{Value, ValueReader, ValueWriter};
use crate::{decimal, types};

/// Evaluates a function for one row.
pub type RowFn = for<'a> fn(RowArgs<'a>) -> Result<Value<'a>>;
/// Evaluates a function for a whole batch. It returns `None` to fall back to the [`RowFn`].
pub type VectorizedFn = fn(&CallContext, &[Operand]) -> Option<Result<ArrayRef>>;

/// The properties of one function call that are the same for every row.
pub struct CallContext {
    /// The argument types, after implicit casts.
    pub arg_types: Vec<SqlType>,
    /// The type of the call.
    pub result_type: SqlType,
    /// The session time zone.
    pub zone: Zone,
    /// Whether the call is the `try_` form, which returns NULL for an invalid value.
    pub is_try: bool,
    /// For each literal argument, the cache of its compiled form. `None` for other arguments.
    compiled_args: Vec<Option<OnceLock<Box<dyn Any + Send + Sync>>>>,
}

/// The arguments of a call for one row.
#[derive(Clone, Copy)]
pub struct RowArgs<'a> {
    /// The argument values.
    pub values: &'a [Value<'a>],
    /// The types and settings of the call.
    pub context: &'a CallContext,
}

impl<'a> RowArgs<'a> {
    /// Returns the argument at `index`, or NULL if it was omitted.
    #[inline]
    pub fn get(self, index: usize) -> &'a Value<'a> {
        self.values.get(index).unwrap_or(&Value::Null)
    }

    /// Returns the integer, date or timestamp argument at `index`.
    #[inline]
    pub fn get_i64(self, index: usize) -> i64 {
        self.get(index).as_i64()
    }

    /// Returns the floating-point argument at `index`.
    #[inline]
    pub fn get_f64(self, index: usize) -> f64 {
        self.get(index).as_f64()
    }

    /// Returns the string argument at `index`.
    #[inline]
    pub fn get_str(self, index: usize) -> &'a str {
        self.get(index).as_str()
    }

    /// Returns the bytes of the binary or string argument at `index`.
    #[inline]
    pub fn get_bytes(self, index: usize) -> &'a [u8] {
        self.get(index).as_bytes()
    }

    /// Returns the elements, entries or fields of the argument at `index`.
    #[inline]
    pub fn get_list(self, index: usize) -> &'a [Value<'a>] {
        self.get(index).as_list()
    }

    /// Returns the type of the argument at `index`.
    pub fn get_type(self, index: usize) -> &'a SqlType {
        &self.context.arg_types[index]
    }

    /// Compiles the string argument at `index` into a pattern, path or zone. A literal is compiled once.
    pub fn get_compiled<T: Any + Clone + Send + Sync>(
        self,
        index: usize,
        compile: fn(&str) -> Result<T>,
    ) -> Result<Cow<'a, T>> {
        self.context
            .get_or_compile(index, &|| compile(self.get_str(index)))
    }
}

impl CallContext {
    /// Returns `true` if the argument at `index` is a literal.
    pub fn is_literal(&self, index: usize) -> bool {
        matches!(self.compiled_args.get(index), Some(Some(_)))
    }

    /// Returns the result of `compile`, which is cached if the argument at `index` is a literal.
    pub fn get_or_compile<T: Any + Clone + Send + Sync>(
        &self,
        index: usize,
        compile: &dyn Fn() -> Result<T>,
    ) -> Result<Cow<'_, T>> {
        if let Some(Some(cache)) = self.compiled_args.get(index)
            && let Some(cached) = cache
                .get_or_init(|| Box::new(compile()))
                .downcast_ref::<Result<T>>()
        {
            return cached.as_ref().map(Cow::Borrowed).map_err(Clone::clone);
        }
        compile().map(Cow::Owned)
    }

    /// Functions compute in 64 or 128 bits, so the range of a narrower result type is checked here.
    #[inline]
    fn check_result_range<'a>(&self, value: Value<'a>) -> Result<Value<'a>> {
        let ty = &self.result_type;
        match value {
            Value::Int(integer) if !types::is_in_range(ty, integer) => {
                Err(create_overflow_error(integer, ty))
            }
            Value::Decimal(unscaled) if !decimal::is_in_range(unscaled, ty) => {
                Err(decimal::create_out_of_range_error(
                    &decimal::format_decimal(unscaled, decimal::get_scale(ty)),
                    ty,
                ))
            }
            _ => Ok(value),
        }
    }
}

/// Builds the expression that calls a [`RowFn`].
#[derive(Clone, Copy)]
pub struct RowCall {
    name: &'static str,
    row_fn: RowFn,
    vectorized_fn: Option<VectorizedFn>,
    accepts_nulls: bool,
}

impl RowCall {
    /// Creates a call whose result is NULL if any argument is NULL.
    pub fn new(name: &'static str, row_fn: RowFn) -> Self {
        Self {
            name,
            row_fn,
            vectorized_fn: None,
            accepts_nulls: false,
        }
    }

    /// Passes NULL arguments to the function.
    pub fn with_nulls(self) -> Self {
        Self {
            accepts_nulls: true,
            ..self
        }
    }

    /// Adds a vectorized implementation, which is tried first for each batch.
    pub fn with_vectorized_fn(self, vectorized_fn: VectorizedFn) -> Self {
        Self {
            vectorized_fn: Some(vectorized_fn),
            ..self
        }
    }

    /// Returns the expression that applies the function to `args`.
    pub fn bind(self, binder: &Binder, args: Vec<Expr>, result_type: SqlType) -> Result<Expr> {
        let context = CallContext {
            arg_types: args.iter().map(|arg| arg.ty.clone()).collect(),
            result_type: result_type.clone(),
            zone: binder.settings.zone,
            is_try: binder.is_try,
            compiled_args: args
                .iter()
                .map(|arg| arg.as_literal().map(|_| OnceLock::new()))
                .collect(),
        };
        let name = if context.is_try {
            Cow::Owned(format!("try_{}", self.name))
        } else {
            self.name.into()
        };
        Expr::new_strict_call(&name, args, result_type, move |operands, row_count| {
            if let Some(vectorized_fn) = self.vectorized_fn
                && let Some(result) = vectorized_fn(&context, operands)
            {
                return result;
            }
            self.evaluate_rows(&context, operands, row_count)
        })
    }

    fn evaluate_rows(
        &self,
        context: &CallContext,
        operands: &[Operand],
        row_count: usize,
    ) -> Result<ArrayRef> {
        let readers: Vec<_> = operands
            .iter()
            .map(|operand| ValueReader::new(operand.array.as_ref()))
            .collect();
        let mut values: Vec<_> = readers.iter().map(|reader| reader.get(0)).collect();
        let non_constant_indices: Vec<_> = (0..operands.len())
            .filter(|&index| !operands[index].is_constant)
            .collect();
        let mut writer = ValueWriter::new(&context.result_type.to_arrow(), row_count);
        for row in 0..row_count {
            for &index in &non_constant_indices {
                values[index] = readers[index].get(row);
            }
            if !self.accepts_nulls && values.iter().any(Value::is_null) {
                writer.push(&Value::Null)?;
                continue;
            }
            match (self.row_fn)(RowArgs {
                values: &values,
                context,
            })
            .and_then(|value| context.check_result_range(value))
            {
                Ok(value) => writer.push(&value)?,
                Err(error) if context.is_try && is_data_error(&error) => {
                    writer.push(&Value::Null)?
                }
                Err(error) => return Err(error),
            }
        }
        writer.finish()
    }
}

/// A `try_` function suppresses errors in the data, but not errors in the query or exceeded limits.
fn is_data_error(error: &Error) -> bool {
    !matches!(
        error.class(),
        ErrorClass::InvalidDatetimePattern
            | ErrorClass::InvalidIndexOfZero
            | ErrorClass::LimitExceeded
    )
}
