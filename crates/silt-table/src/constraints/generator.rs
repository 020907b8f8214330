//! Computes the values of default, generated and identity columns.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::kernels::zip::zip;
use silt_types::{Error, ErrorClass, Result, render};

use super::expression::Expression;
use crate::metadata::Identity;

/// A compiled `ColumnGeneration`.
pub(super) enum ColumnGenerator {
    Default(Box<dyn Expression>),
    Generated(Box<dyn Expression>),
    Identity(IdentitySequence),
}

/// Assigns the values of an identity column to concurrent writers.
pub(super) struct IdentitySequence {
    pub identity: Identity,
    pub assigned_count: AtomicI64,
}

impl ColumnGenerator {
    /// Returns the completed column at `index` of `batch`. `is_provided` marks the rows that have their own value.
    pub fn generate_column(
        &self,
        batch: &RecordBatch,
        index: usize,
        is_provided: BooleanBuffer,
        violations: &mut Vec<(usize, Error)>,
    ) -> Result<ArrayRef> {
        let provided = batch.column(index);
        let name = batch.schema_ref().field(index).name();
        let generated = match self {
            Self::Default(_) if is_provided.count_set_bits() == batch.num_rows() => {
                return Ok(provided.clone());
            }
            Self::Default(expression) => expression.evaluate(batch)?,
            Self::Generated(expression) => {
                let generated = expression.evaluate(batch)?;
                for row in is_provided.set_indices() {
                    if provided.slice(row, 1).to_data() != generated.slice(row, 1).to_data() {
                        violations.push((
                            row,
                            create_mismatch_error(provided, &generated, row).with_column(name),
                        ));
                    }
                }
                return Ok(generated);
            }
            Self::Identity(sequence) => {
                if !sequence.identity.allows_explicit_values {
                    for row in is_provided.set_indices() {
                        violations.push((row, create_explicit_identity_error().with_column(name)));
                    }
                }
                sequence
                    .assign_values(&is_provided)
                    .map_err(|error| error.with_column(name))?
            }
        };
        zip(&BooleanArray::new(is_provided, None), provided, &generated).map_err(Error::internal)
    }
}

impl IdentitySequence {
    /// Returns an array with a new value in each row that is not marked in `is_provided`.
    fn assign_values(&self, is_provided: &BooleanBuffer) -> Result<ArrayRef> {
        let count = is_provided.len() - is_provided.count_set_bits();
        let first_ordinal = self
            .assigned_count
            .fetch_add(count as i64, Ordering::Relaxed);
        let mut values = vec![0; is_provided.len()];
        for (ordinal, row) in (first_ordinal..).zip((!is_provided).set_indices()) {
            values[row] = self.get_value(ordinal).ok_or_else(|| {
                Error::new(
                    ErrorClass::ArithmeticOverflow,
                    "the identity column's next value exceeds the range of BIGINT",
                )
            })?;
        }
        Ok(Arc::new(Int64Array::from(values)))
    }

    /// Returns the value that follows `ordinal` others after the high-water mark, or `None` if it overflows.
    fn get_value(&self, ordinal: i64) -> Option<i64> {
        let Identity {
            start,
            step,
            high_water_mark,
            ..
        } = self.identity;
        let first_value =
            high_water_mark.map_or(Some(start), |last_value| last_value.checked_add(step))?;
        first_value.checked_add(ordinal.checked_mul(step)?)
    }

    /// Returns the last assigned value, or `None` if none was assigned.
    pub fn get_last_value(&self) -> Option<i64> {
        let count = self.assigned_count.load(Ordering::Relaxed);
        if count == 0 {
            return None;
        }
        // A batch that overflowed was rejected, but earlier ones may have used every value up to the limit.
        Some(
            self.get_value(count - 1)
                .unwrap_or(if self.identity.step > 0 {
                    i64::MAX
                } else {
                    i64::MIN
                }),
        )
    }
}

fn create_mismatch_error(provided: &ArrayRef, generated: &ArrayRef, row: usize) -> Error {
    let provided_value = render::format_json(provided, row);
    let generated_value = render::format_json(generated, row);
    Error::new(
        ErrorClass::CheckViolated,
        format!("the value {provided_value} differs from the generated {generated_value}"),
    )
    .with_hint("omit the column")
}

fn create_explicit_identity_error() -> Error {
    Error::new(
        ErrorClass::IdentityGiven,
        "a value is given for a column that is GENERATED ALWAYS AS IDENTITY",
    )
    .with_hint("omit the column")
}

#[cfg(test)]
mod tests {
    use arrow::array::AsArray;
    use arrow::datatypes::Int64Type;

    use super::*;

    fn create_sequence(start: i64, step: i64, high_water_mark: Option<i64>) -> IdentitySequence {
        let identity = Identity {
            start,
            step,
            high_water_mark,
            allows_explicit_values: true,
        };
        IdentitySequence {
            identity,
            assigned_count: AtomicI64::new(0),
        }
    }

    #[test]
    fn identity_values_continue_after_high_water_mark_and_skip_provided_rows() {
        let sequence = create_sequence(1, -5, Some(-9));
        assert_eq!(sequence.get_last_value(), None);
        let values = sequence
            .assign_values(&vec![false, true, false].into())
            .unwrap();
        assert_eq!(values.as_primitive::<Int64Type>().values(), &[-14, 0, -19]);
        assert_eq!(sequence.get_last_value(), Some(-19));
    }

    #[test]
    fn exhausted_identity_sequence_fails_instead_of_repeating_a_value() {
        let sequence = create_sequence(1, 1, Some(i64::MAX));
        assert_eq!(
            sequence
                .assign_values(&vec![false].into())
                .unwrap_err()
                .class(),
            ErrorClass::ArithmeticOverflow
        );
    }
}
