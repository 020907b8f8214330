//! What a table applies to each written row: defaults, generated and identity values, and constraints.

mod column;
mod expression;
mod generator;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::SchemaRef;
use serde::{Deserialize, Serialize};
use silt_types::{Column, Error, ErrorClass, Result, SqlType, render, to_arrow_schema};

use crate::metadata::{ColumnGeneration, TableMetadata};
use column::{has_column_constraints, validate_column};
pub use expression::{Expression, ExpressionCompiler};
use generator::{ColumnGenerator, IdentitySequence};

/// A named condition on each row of a load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expectation {
    /// The name in errors and warnings.
    pub name: String,
    /// The condition, which a row violates if it is false or NULL.
    pub sql: String,
    /// What happens to a violating row.
    pub on_violation: OnViolation,
}

/// The handling of a row that violates an expectation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum OnViolation {
    /// Write the row, and count it in a warning.
    Count,
    /// Drop the row, and count it in a warning.
    DropRow,
    /// Report the row as an error.
    Fail,
}

/// A compiled expectation or CHECK constraint.
struct RowCheck {
    expectation: Expectation,
    error_class: ErrorClass,
    condition: Box<dyn Expression>,
    violation_count: AtomicU64,
}

/// The compiled column generators and constraints of a table. Concurrent writers may share it.
pub struct WriteConstraints {
    columns: Vec<Column>,
    schema: SchemaRef,
    /// Each generator with the index of its column.
    generators: Vec<(usize, ColumnGenerator)>,
    checks: Vec<RowCheck>,
    /// The columns that contain NOT NULL or a maximum length.
    constrained_indices: Vec<usize>,
    /// The STRING and BINARY partition columns, in which Delta stores an empty value as NULL.
    string_partition_indices: Vec<usize>,
}

impl WriteConstraints {
    /// Compiles the generators and constraints of `metadata`, and the additional `expectations`.
    pub fn compile(
        metadata: &TableMetadata,
        expectations: &[Expectation],
        compiler: &dyn ExpressionCompiler,
    ) -> Result<Self> {
        let columns = metadata.columns.clone();
        let mut generators = Vec::new();
        for (index, column) in columns.iter().enumerate() {
            if let Some(generation) = metadata.get_column_generation(column) {
                let generator = compile_generator(generation, &columns, &column.ty, compiler);
                generators.push((
                    index,
                    generator.map_err(|error| error.with_column(&column.name))?,
                ));
            }
        }
        let mut checks = Vec::new();
        for expectation in expectations {
            checks.push(RowCheck::compile(
                expectation.clone(),
                ErrorClass::ExpectationFailed,
                &columns,
                compiler,
            )?);
        }
        for (name, sql) in metadata.list_check_constraints() {
            let expectation = Expectation {
                name,
                sql,
                on_violation: OnViolation::Fail,
            };
            checks.push(RowCheck::compile(
                expectation,
                ErrorClass::CheckViolated,
                &columns,
                compiler,
            )?);
        }
        let constrained_indices = (0..columns.len())
            .filter(|&index| has_column_constraints(&columns[index]))
            .collect();
        let mut string_partition_indices = metadata.list_partition_indices();
        string_partition_indices
            .retain(|&index| matches!(columns[index].ty, SqlType::String | SqlType::Binary));
        let schema = to_arrow_schema(&columns);
        let constraints = Self {
            columns,
            schema,
            generators,
            checks,
            constrained_indices,
            string_partition_indices,
        };
        for (index, generator) in &constraints.generators {
            if matches!(generator, ColumnGenerator::Generated(_))
                && constraints.is_generation_input(*index)
            {
                let error = Error::unsupported("generating a column from a generated one");
                return Err(error.with_column(&constraints.columns[*index].name));
            }
        }
        Ok(constraints)
    }

    /// Accepts provided values in every identity column, because an updated row keeps its value.
    pub(crate) fn allow_explicit_identity_values(&mut self) {
        for (_, generator) in &mut self.generators {
            if let ColumnGenerator::Identity(sequence) = generator {
                sequence.identity.allows_explicit_values = true;
            }
        }
    }

    /// Returns `true` if a generated column depends on the column at `index`.
    pub(crate) fn is_generation_input(&self, index: usize) -> bool {
        self.generators.iter().any(|(_, generator)| {
            matches!(generator, ColumnGenerator::Generated(expression) if expression.get_input_indices().contains(&index))
        })
    }

    /// Returns the indices of the default, generated and identity columns, in the order of their presence masks.
    pub fn list_generated_columns(&self) -> Vec<usize> {
        self.generators.iter().map(|(index, _)| *index).collect()
    }

    /// Returns `true` if there is no generator and no constraint.
    pub fn is_empty(&self) -> bool {
        self.generators.is_empty() && self.checks.is_empty() && self.constrained_indices.is_empty()
    }

    /// Returns `true` if the table has an identity column.
    pub fn has_identity_columns(&self) -> bool {
        self.iter_identity_sequences().next().is_some()
    }

    /// Returns `true` if an expectation drops its violating rows.
    pub fn may_drop_rows(&self) -> bool {
        self.checks
            .iter()
            .any(|check| check.expectation.on_violation == OnViolation::DropRow)
    }

    /// Returns `arrays` with generated values and without dropped rows, and appends each violation to `violations`
    /// with its row index in `arrays`.
    ///
    /// `presence_masks` has an element for each of `list_generated_columns`: the rows that provide a value or NULL,
    /// or `None` if all do. An empty slice leaves all columns as they are.
    pub fn apply_to_rows(
        &self,
        mut arrays: Vec<ArrayRef>,
        presence_masks: &[Option<NullBuffer>],
        violations: &mut Vec<(usize, Error)>,
    ) -> Result<Vec<ArrayRef>> {
        self.generate_columns(&mut arrays, presence_masks, violations)?;
        let retained_rows = self.evaluate_checks(&arrays, violations)?;
        for &index in &self.constrained_indices {
            validate_column(&arrays[index], &self.columns[index], &mut |row, error| {
                violations.push((row, error))
            });
        }
        let Some(retained_rows) = retained_rows else {
            return Ok(arrays);
        };
        violations.retain(|(row, _)| retained_rows.value(*row));
        let mask = BooleanArray::new(retained_rows, None);
        arrays
            .iter()
            .map(|array| arrow::compute::filter(array, &mask).map_err(Error::internal))
            .collect()
    }

    /// Like `apply_to_rows`, but fails with the first violation.
    pub(crate) fn apply_or_fail(
        &self,
        arrays: Vec<ArrayRef>,
        presence_masks: &[Option<NullBuffer>],
    ) -> Result<Vec<ArrayRef>> {
        let mut violations = Vec::new();
        let arrays = self.apply_to_rows(arrays, presence_masks, &mut violations)?;
        match violations.into_iter().next() {
            Some((_, error)) => Err(error),
            None => Ok(arrays),
        }
    }

    fn to_batch(&self, arrays: &[ArrayRef]) -> Result<RecordBatch> {
        RecordBatch::try_new(self.schema.clone(), arrays.to_vec()).map_err(Error::internal)
    }

    fn generate_columns(
        &self,
        arrays: &mut [ArrayRef],
        presence_masks: &[Option<NullBuffer>],
        violations: &mut Vec<(usize, Error)>,
    ) -> Result<()> {
        // Generated columns come last, because they may depend on defaults.
        for is_generated_pass in [false, true] {
            for ((index, generator), presence_mask) in self.generators.iter().zip(presence_masks) {
                if matches!(generator, ColumnGenerator::Generated(_)) != is_generated_pass {
                    continue;
                }
                let is_provided = match presence_mask {
                    Some(mask) => mask.inner().clone(),
                    None => BooleanBuffer::new_set(arrays[*index].len()),
                };
                arrays[*index] = generator.generate_column(
                    &self.to_batch(arrays)?,
                    *index,
                    is_provided,
                    violations,
                )?;
            }
            for &index in &self.string_partition_indices {
                arrays[index] = replace_empty_with_null(&arrays[index])?;
            }
        }
        Ok(())
    }

    /// Returns the rows that no expectation drops, or `None` if no expectation can drop rows.
    fn evaluate_checks(
        &self,
        arrays: &[ArrayRef],
        violations: &mut Vec<(usize, Error)>,
    ) -> Result<Option<BooleanBuffer>> {
        let mut retained_rows: Option<BooleanBuffer> = None;
        for check in &self.checks {
            let batch = self.to_batch(arrays)?;
            let is_satisfied = check.evaluate_condition(&batch)?;
            match check.expectation.on_violation {
                OnViolation::Count => {}
                OnViolation::DropRow => {
                    retained_rows = Some(match retained_rows {
                        Some(retained_rows) => &retained_rows & &is_satisfied,
                        None => is_satisfied,
                    });
                }
                OnViolation::Fail => {
                    for row in (!&is_satisfied).set_indices() {
                        violations.push((row, check.create_violation_error(&batch, row)));
                    }
                }
            }
        }
        Ok(retained_rows)
    }

    fn iter_identity_sequences(&self) -> impl Iterator<Item = (usize, &IdentitySequence)> {
        self.generators
            .iter()
            .filter_map(|(index, generator)| match generator {
                ColumnGenerator::Identity(sequence) => Some((*index, sequence)),
                _ => None,
            })
    }

    /// Advances the high-water mark of each identity column in `metadata` to the last assigned value.
    pub fn update_identity_high_water_marks(&self, metadata: &mut TableMetadata) {
        for (index, sequence) in self.iter_identity_sequences() {
            if let Some(last_value) = sequence.get_last_value() {
                metadata.set_identity_high_water_mark(index, last_value);
            }
        }
    }

    /// Continues the identity sequences of `previous`, which must have been compiled for the same columns.
    pub fn continue_identity_sequences(&self, previous: &Self) {
        for ((_, sequence), (_, previous)) in self
            .iter_identity_sequences()
            .zip(previous.iter_identity_sequences())
        {
            sequence
                .assigned_count
                .store(previous.assigned_count.load(Relaxed), Relaxed);
        }
    }

    /// Returns a warning for each expectation whose violating rows were kept or dropped.
    pub fn iter_warnings(&self) -> impl Iterator<Item = String> {
        self.checks.iter().filter_map(RowCheck::format_warning)
    }
}

impl RowCheck {
    fn compile(
        expectation: Expectation,
        error_class: ErrorClass,
        columns: &[Column],
        compiler: &dyn ExpressionCompiler,
    ) -> Result<Self> {
        let condition =
            compiler.compile_expression(&expectation.sql, columns, &SqlType::Boolean)?;
        Ok(Self {
            expectation,
            error_class,
            condition,
            violation_count: AtomicU64::new(0),
        })
    }

    /// Returns the rows that satisfy the condition, and counts the others. In Delta, NULL is a violation.
    fn evaluate_condition(&self, batch: &RecordBatch) -> Result<BooleanBuffer> {
        let result = self.condition.evaluate(batch)?;
        let values = result.as_boolean().values();
        let is_satisfied = result
            .nulls()
            .map_or_else(|| values.clone(), |nulls| values & nulls.inner());
        self.violation_count.fetch_add(
            (is_satisfied.len() - is_satisfied.count_set_bits()) as u64,
            Relaxed,
        );
        Ok(is_satisfied)
    }

    fn create_violation_error(&self, batch: &RecordBatch, row: usize) -> Error {
        let mut values = Vec::new();
        for index in self.condition.get_input_indices() {
            let name = batch.schema_ref().field(index).name();
            values.push(format!(
                "{name} = {:.200}",
                render::format_json(batch.column(index), row)
            ));
        }
        let Expectation { name, sql, .. } = &self.expectation;
        Error::new(
            self.error_class,
            format!(
                "the constraint {name} ({sql}) is violated by {}",
                values.join(", ")
            ),
        )
    }

    fn format_warning(&self) -> Option<String> {
        let action = match self.expectation.on_violation {
            OnViolation::Count => "kept",
            OnViolation::DropRow => "dropped",
            OnViolation::Fail => return None,
        };
        let count = self.violation_count.load(Relaxed);
        (count > 0).then(|| {
            format!(
                "{action} {count} row(s) that violate the expectation {}",
                self.expectation.name
            )
        })
    }
}

fn compile_generator(
    generation: ColumnGeneration,
    columns: &[Column],
    data_type: &SqlType,
    compiler: &dyn ExpressionCompiler,
) -> Result<ColumnGenerator> {
    Ok(match generation {
        ColumnGeneration::Default(sql) => {
            ColumnGenerator::Default(compiler.compile_expression(&sql, columns, data_type)?)
        }
        ColumnGeneration::Generated(sql) => {
            ColumnGenerator::Generated(compiler.compile_expression(&sql, columns, data_type)?)
        }
        ColumnGeneration::Identity(identity) => ColumnGenerator::Identity(IdentitySequence {
            identity,
            assigned_count: AtomicI64::new(0),
        }),
    })
}

/// Replaces the empty values of a STRING or BINARY array with NULL.
fn replace_empty_with_null(array: &ArrayRef) -> Result<ArrayRef> {
    let offsets = match array.as_string_opt::<i32>() {
        Some(strings) => strings.offsets(),
        None => array.as_binary::<i32>().offsets(),
    };
    let is_empty = BooleanBuffer::collect_bool(array.len(), |row| offsets[row] == offsets[row + 1]);
    arrow::compute::nullif(array, &is_empty.into()).map_err(Error::internal)
}
