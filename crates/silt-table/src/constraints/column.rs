//! NOT NULL and CHAR or VARCHAR lengths, at any nesting depth.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use silt_types::{Column, Error, ErrorClass, SqlType, render};

/// Receives the index of a violating row, and the error.
type ViolationSink<'a> = &'a mut dyn FnMut(usize, Error);

/// Returns `true` if `column` or one of its nested values is NOT NULL or has a maximum length.
pub(super) fn has_column_constraints(column: &Column) -> bool {
    let mut is_constrained = column.ty.contains(&|data_type| {
        matches!(
            data_type,
            SqlType::Array {
                contains_null: false,
                ..
            } | SqlType::Map {
                contains_null: false,
                ..
            }
        )
    });
    column.visit_fields(&mut |field| {
        is_constrained |= !field.nullable || field.max_chars().is_some()
    });
    is_constrained
}

/// Reports each value of `array` that violates a constraint of `column`.
pub(super) fn validate_column(array: &ArrayRef, column: &Column, report_violation: ViolationSink) {
    ValueConstraints::from_field(column).validate_values(array, None, report_violation);
}

/// The constraints on a field, or on the elements of an array or map in it.
struct ValueConstraints<'a> {
    field: &'a Column,
    data_type: &'a SqlType,
    is_nullable: bool,
}

impl<'a> ValueConstraints<'a> {
    fn from_field(field: &'a Column) -> Self {
        Self {
            field,
            data_type: &field.ty,
            is_nullable: field.nullable,
        }
    }

    /// Validates `array`, except the rows in which `parent_nulls` marks an enclosing struct as NULL.
    fn validate_values(
        &self,
        array: &ArrayRef,
        parent_nulls: Option<&NullBuffer>,
        report_violation: ViolationSink,
    ) {
        if !self.is_nullable && array.null_count() > 0 {
            let error = Error::new(
                ErrorClass::NotNullViolated,
                "a NOT NULL column has no value",
            )
            .with_column(&self.field.name);
            for row in
                (0..array.len()).filter(|&row| is_valid(parent_nulls, row) && array.is_null(row))
            {
                report_violation(row, error.clone());
            }
        }
        let nulls = NullBuffer::union(parent_nulls, array.nulls());
        let nulls = nulls.as_ref();
        match self.data_type {
            SqlType::Array {
                element,
                contains_null,
            } => {
                let list = array.as_list::<i32>();
                let constraints = Self {
                    field: self.field,
                    data_type: element,
                    is_nullable: *contains_null,
                };
                constraints.validate_elements(
                    list.offsets(),
                    list.values(),
                    nulls,
                    report_violation,
                );
            }
            SqlType::Map {
                value,
                contains_null,
                ..
            } => {
                let map = array.as_map();
                let constraints = Self {
                    field: self.field,
                    data_type: value,
                    is_nullable: *contains_null,
                };
                constraints.validate_elements(map.offsets(), map.values(), nulls, report_violation);
            }
            SqlType::Struct(fields) => {
                for (field, child) in fields.iter().zip(array.as_struct().columns()) {
                    Self::from_field(field).validate_values(child, nulls, report_violation);
                }
            }
            SqlType::String => self.validate_lengths(array, nulls, report_violation),
            _ => {}
        }
    }

    /// Validates the `elements` of a list or map, and reports each violation at the row that contains it.
    fn validate_elements(
        &self,
        offsets: &[i32],
        elements: &ArrayRef,
        row_nulls: Option<&NullBuffer>,
        report_violation: ViolationSink,
    ) {
        let start = offsets[0] as usize;
        let end = offsets[offsets.len() - 1] as usize;
        self.validate_values(
            &elements.slice(start, end - start),
            None,
            &mut |element_index, error| {
                let row =
                    offsets.partition_point(|&offset| offset as usize <= start + element_index) - 1;
                if is_valid(row_nulls, row) {
                    report_violation(row, error);
                }
            },
        );
    }

    fn validate_lengths(
        &self,
        array: &ArrayRef,
        nulls: Option<&NullBuffer>,
        report_violation: ViolationSink,
    ) {
        let Some(max_length) = self.field.max_chars() else {
            return;
        };
        let strings = array.as_string::<i32>();
        for row in 0..strings.len() {
            // The byte length is an upper bound that is cheaper than the character count.
            if strings.value_length(row) as usize > max_length
                && is_valid(nulls, row)
                && strings.value(row).chars().count() > max_length
            {
                let message = format!(
                    "{} is longer than {max_length} characters",
                    render::format_excerpt(strings.value(row))
                );
                report_violation(
                    row,
                    Error::new(ErrorClass::ExceedsVarchar, message).with_column(&self.field.name),
                );
            }
        }
    }
}

fn is_valid(nulls: Option<&NullBuffer>, row: usize) -> bool {
    nulls.is_none_or(|nulls| nulls.is_valid(row))
}
