//! Standalone expressions over a table's columns, and casts of whole arrays.

use arrow::array::{ArrayRef, RecordBatch};
use silt_types::{Column, Error, ErrorClass, Result, SqlType, catch_panic, variant};

use crate::bind::Binder;
use crate::cast::Cast;
use crate::error::create_type_mismatch_error;
use crate::expr::Expr;
use crate::frame::{ColumnId, EvalBatch};
use crate::syntax::Ast;
use crate::{QuerySettings, engine, types};

/// A compiled constraint, default or generation expression. It is evaluated on the caller's thread.
pub struct Expression {
    value: Expr,
    ty: SqlType,
    /// The referenced columns, whose ids are their indices.
    inputs: Vec<ColumnId>,
}

impl Expression {
    /// Compiles `ast` over `columns`. With `to`, the result is cast as if it were stored in a column of that type.
    pub fn compile(
        ast: &Ast,
        columns: &[Column],
        to: Option<&SqlType>,
        settings: &QuerySettings,
    ) -> Result<Self> {
        catch_panic(ErrorClass::Internal, || {
            let reject_relations = |_: &_| Err(Error::unsupported("a subquery in this expression"));
            let mut binder = Binder::new(settings, &reject_relations);
            let mut value = binder.bind_standalone_expression(ast, columns)?;
            if value.has_subquery() {
                return Err(Error::unsupported("a subquery in this expression"));
            }
            if let Some(to) = to {
                if !types::can_cast_implicitly(&value.ty, &types::strip_metadata(to)) {
                    return Err(create_type_mismatch_error(format!(
                        "{} cannot be stored as {to}",
                        types::format_type(&value.ty)
                    )));
                }
                value = binder.build_cast(value, to)?;
            }
            let inputs = value
                .get_column_ids()
                .into_iter()
                .filter(|id| id.0 < columns.len())
                .collect();
            Ok(Self {
                ty: to.unwrap_or(&value.ty).clone(),
                value,
                inputs,
            })
        })
    }

    /// Returns the type of the result.
    pub fn data_type(&self) -> &SqlType {
        &self.ty
    }

    /// Returns the indices of the referenced columns.
    pub fn get_input_indices(&self) -> Vec<usize> {
        self.inputs.iter().map(|id| id.0).collect()
    }

    /// Evaluates the expression for each row of `batch`, which has the columns that it was compiled for.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        catch_panic(ErrorClass::Internal, || {
            let columns = self
                .inputs
                .iter()
                .map(|&id| (id, batch.column(id.0).clone().into()))
                .collect();
            self.value.evaluate_to_array(&EvalBatch {
                row_count: batch.num_rows(),
                columns,
            })
        })
    }
}

/// Applies Spark's ANSI CAST. Struct fields are matched by position.
pub fn cast_array(array: &ArrayRef, to: &SqlType, settings: &QuerySettings) -> Result<ArrayRef> {
    catch_panic(ErrorClass::Internal, || {
        let from = convert_arrow_type(array.data_type())?;
        let cast = Cast::new(&from, &types::strip_metadata(to), settings.zone, false)?;
        cast.cast_array(&engine::cast_to_declared_type(array, &from)?)
    })
}

fn convert_arrow_type(ty: &arrow::datatypes::DataType) -> Result<SqlType> {
    use arrow::datatypes::DataType::*;
    Ok(match ty {
        Null => SqlType::Void,
        _ if variant::is_variant(ty) => SqlType::Variant,
        List(element) => SqlType::array(convert_arrow_type(element.data_type())?),
        Map(entry, _) => {
            let entry = convert_arrow_type(entry.data_type())?;
            types::with_children(
                &SqlType::map(SqlType::Void, SqlType::Void),
                entry.children().into_iter().cloned().collect(),
            )
        }
        Struct(fields) => {
            let fields = fields.iter().map(|field| {
                Ok(Column::new(
                    field.name(),
                    convert_arrow_type(field.data_type())?,
                ))
            });
            SqlType::Struct(fields.collect::<Result<_>>()?)
        }
        scalar => silt_types::cast::to_scalar_type(scalar)?,
    })
}
