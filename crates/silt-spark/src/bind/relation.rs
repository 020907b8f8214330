//! The relations of a FROM clause: tables, table functions, WITH queries and VALUES.

use std::sync::Arc;

use silt_types::{Column, Result, SqlType, is_same_name};

use super::scope::Visibility;
use super::{Binder, BoundRelation, Field, Scope};
use crate::error::{create_invalid_argument_error, create_invalid_query_error};
use crate::expr::Expr;
use crate::plan::{Plan, PlanNode};
use crate::sources::{RangeSource, ValuesSource};
use crate::syntax::{Ast, Table, TableAlias};
use crate::value::{Value, ValueWriter};
use crate::{AsOf, ROW_ID_COLUMN_COUNT, Relation, Source, types};

impl Binder<'_> {
    pub(super) fn bind_table(
        &mut self,
        table: &Table,
        alias: Option<&TableAlias>,
        outer: &Scope,
    ) -> Result<BoundRelation> {
        let mut bound = match table {
            Table::Query(query) => self.bind_query(query, outer)?,
            Table::Joined(joins) => {
                self.bind_nested(3, |binder| binder.bind_from_clause(joins, outer))?
            }
            Table::Named {
                name,
                version,
                timestamp,
            } => self.bind_named_table(name, version, timestamp)?,
            Table::Function {
                name,
                positional,
                named,
                is_stream,
            } => self.bind_table_function(name, positional, named, *is_stream)?,
            Table::LoadSource => self.bind_relation(&Relation::LoadSource)?,
            Table::DataFrame(input, operations) => {
                let input = self.bind_nested(1, |binder| binder.bind_table(input, None, outer))?;
                self.bind_data_frame(input, operations)?
            }
        };
        if let Some(alias) = alias {
            apply_alias(&mut bound.fields, alias)?;
        }
        Ok(bound)
    }

    fn bind_named_table(
        &mut self,
        name: &[String],
        version: &Option<Ast>,
        timestamp: &Option<Ast>,
    ) -> Result<BoundRelation> {
        let named = self
            .named_queries
            .iter()
            .rposition(|named| matches!(name, [name] if is_same_name(name, &named.0.name)));
        if let Some(index) = named {
            // A WITH query can reference only those that precede it.
            let later = self.named_queries.split_off(index);
            let mut bound = self.bind_query(&later[0].1, &Scope::EMPTY)?;
            apply_alias(&mut bound.fields, &later[0].0)?;
            self.named_queries.extend(later);
            return Ok(bound);
        }
        let as_of = match (version, timestamp) {
            (Some(version), _) => Some(AsOf::Version(
                self.evaluate_as_of(version, SqlType::Long)? as u64
            )),
            (_, Some(timestamp)) => Some(AsOf::Timestamp(
                self.evaluate_as_of(timestamp, SqlType::Timestamp)?,
            )),
            _ => None,
        };
        let mut bound = self.bind_relation(&Relation::Table {
            name: name.to_vec(),
            as_of,
        })?;
        let namespace = [self.settings.catalog.clone(), self.settings.schema.clone()];
        let qualifier = [&namespace[..3_usize.saturating_sub(name.len())], name].concat();
        for field in &mut bound.fields {
            field.qualifier.clone_from(&qualifier);
        }
        Ok(bound)
    }

    #[inline(never)]
    fn bind_table_function(
        &mut self,
        name: &str,
        positional: &[Ast],
        named: &[(String, Ast)],
        is_stream: bool,
    ) -> Result<BoundRelation> {
        if name == "range" {
            let numbers = positional
                .iter()
                .map(|ast| Ok(self.evaluate_constant(ast, &SqlType::Long)?.as_i64()));
            let (start, end, step) = match numbers.collect::<Result<Vec<_>>>()?[..] {
                [end] => (0, end, 1),
                [start, end] => (start, end, 1),
                [start, end, step] | [start, end, step, _] if step != 0 => (start, end, step),
                _ => {
                    return Err(create_invalid_argument_error(
                        "`range` takes an end, or a start, an end and a step other than 0",
                    ));
                }
            };
            return self.bind_scan(Arc::new(RangeSource { start, end, step }));
        }
        let positional = positional
            .iter()
            .map(|ast| self.evaluate_string_argument(name, ast))
            .collect::<Result<_>>()?;
        let named = named
            .iter()
            .map(|(key, ast)| Ok((key.clone(), self.evaluate_string_argument(name, ast)?)))
            .collect::<Result<_>>()?;
        self.bind_relation(&Relation::Function {
            name: name.to_owned(),
            positional,
            named,
            is_stream,
        })
    }

    fn evaluate_as_of(&mut self, ast: &Ast, ty: SqlType) -> Result<i64> {
        match self.evaluate_constant(ast, &ty)? {
            Value::Int(value) if value >= 0 || ty == SqlType::Timestamp => Ok(value),
            _ => Err(create_invalid_argument_error(
                "AS OF takes a timestamp, or a version of 0 or more",
            )),
        }
    }

    fn evaluate_string_argument(&mut self, function_name: &str, ast: &Ast) -> Result<String> {
        match self.evaluate_constant(ast, &SqlType::String)? {
            Value::Null => Err(create_invalid_argument_error(format!(
                "an argument of `{function_name}` is NULL"
            ))),
            value => Ok(value.as_str().to_owned()),
        }
    }

    fn bind_relation(&mut self, relation: &Relation) -> Result<BoundRelation> {
        let bound = self.bind_scan((self.resolve)(relation)?)?;
        self.scanned_ids = bound
            .fields
            .iter()
            .filter_map(|field| field.value.as_column())
            .collect();
        Ok(bound)
    }

    fn bind_scan(&mut self, source: Arc<dyn Source>) -> Result<BoundRelation> {
        Ok(self.bind_scan_with_row_id(source)?.0)
    }

    /// Returns the row id columns separately. They are not fields, so no name can refer to them.
    pub(super) fn bind_scan_with_row_id(
        &mut self,
        source: Arc<dyn Source>,
    ) -> Result<(BoundRelation, Vec<Expr>)> {
        let mut fields: Vec<_> = source
            .columns()
            .iter()
            .map(|column| self.allocate_field(column))
            .collect();
        let ids = fields
            .iter()
            .filter_map(|field| field.value.as_column())
            .collect();
        let row_id_count = if source.has_row_id() {
            ROW_ID_COLUMN_COUNT
        } else {
            0
        };
        let row_id = fields
            .drain(fields.len() - row_id_count..)
            .map(|field| field.value)
            .collect();
        for field in fields.iter_mut().rev().take(source.hidden_column_count()) {
            field.visibility = Visibility::Hidden;
        }
        Ok((
            BoundRelation {
                plan: Plan::new(PlanNode::Scan(source, ids), Vec::new())?,
                fields,
            },
            row_id,
        ))
    }

    /// Returns one row without columns, the input of a SELECT without FROM.
    pub(super) fn build_single_row(&mut self) -> Result<BoundRelation> {
        self.bind_values(&[Vec::new()])
    }

    #[inline(never)]
    pub(super) fn bind_values(&mut self, rows: &[Vec<Ast>]) -> Result<BoundRelation> {
        let column_count = rows[0].len();
        if rows.iter().any(|row| row.len() != column_count) {
            return Err(create_invalid_query_error(
                "the rows of VALUES have different numbers of values",
            ));
        }
        let mut columns = Vec::new();
        let mut arrays = Vec::new();
        for index in 0..column_count {
            let values = rows
                .iter()
                .map(|row| self.bind_expression(&row[index], &Scope::EMPTY))
                .collect::<Result<Vec<_>>>()?;
            let ty = types::unify_types(
                &format!("column {} of VALUES", index + 1),
                values.iter().map(|value| &value.ty),
            )?;
            let mut writer = ValueWriter::new(&ty.to_arrow(), values.len());
            for value in values {
                writer.push(&self.build_cast(value, &ty)?.evaluate_constant()?)?;
            }
            let name = if let Ast::Alias(_, names) = &rows[0][index] {
                names[0].clone()
            } else {
                format!("col{}", index + 1)
            };
            columns.push(Column::new(name, ty));
            arrays.push(writer.finish()?);
        }
        self.bind_scan(Arc::new(ValuesSource::new(columns, arrays, rows.len())?))
    }
}

/// Qualifies `fields` with the alias, and renames them to its column list.
pub fn apply_alias(fields: &mut [Field], alias: &TableAlias) -> Result<()> {
    for field in fields.iter_mut() {
        field.qualifier = vec![alias.name.clone()];
    }
    rename_fields(fields, &alias.columns)
}

/// Renames the visible fields to `names`, unless it is empty.
pub fn rename_fields(fields: &mut [Field], names: &[String]) -> Result<()> {
    let visible_fields: Vec<_> = fields
        .iter_mut()
        .filter(|field| field.visibility == Visibility::Visible)
        .collect();
    if !names.is_empty() && names.len() != visible_fields.len() {
        return Err(create_invalid_query_error(format!(
            "{} names are given for {} columns",
            names.len(),
            visible_fields.len()
        )));
    }
    for (field, name) in visible_fields.into_iter().zip(names) {
        field.name.clone_from(name);
    }
    Ok(())
}
