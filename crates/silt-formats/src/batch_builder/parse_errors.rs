//! Applies the parse mode: decides whether an invalid value or record is rescued, kept, dropped or fatal.

use std::sync::Arc;

use silt_types::schema_adapter::ValueError;
use silt_types::{Error, ErrorClass};

use super::{BadRecord, BatchBuilder};
use crate::rescue::{RescuedData, has_only_nulls};
use crate::{ParseMode, ReadInterrupt, ReadResult, UnknownColumnPolicy};

pub(super) enum ParseError {
    /// A value failed to cast, or has no column.
    Value(ValueError),
    /// The record is malformed.
    Record(Error),
}

/// A row's value for the rescued data column or the corrupt record column.
pub(super) enum ErrorColumnValue {
    Rescued {
        data: RescuedData,
        file_url: Arc<str>,
    },
    CorruptRecord(String),
}

/// An error that was not rescued.
struct UnrescuedError {
    error: Error,
    /// The invalid value, or `None` if the record is malformed.
    value: Option<String>,
}

impl BatchBuilder<'_> {
    pub(crate) fn report_value_error(&mut self, row: usize, error: ValueError) {
        self.pending_errors.push((row, ParseError::Value(error)));
    }

    pub(crate) fn report_malformed_record(&mut self, row: usize, error: Error) {
        self.pending_errors.push((row, ParseError::Record(error)));
    }

    /// Applies the unknown column policy to the column `name`. Returns `true` if its values must be rescued.
    pub(crate) fn handle_unknown_column(&self, name: &str) -> ReadResult<bool> {
        match self.schema.unknown_column_policy {
            UnknownColumnPolicy::AddColumns => Err(ReadInterrupt::SchemaChanged),
            UnknownColumnPolicy::Fail(class) => {
                let hint = if class == ErrorClass::UnknownField {
                    "add the column to the table, or set `schemaEvolutionMode` to `addNewColumns` or `rescue`"
                } else {
                    "add the column with COPY_OPTIONS ('mergeSchema' = 'true'), or omit it with a SELECT"
                };
                let message = format!(
                    "the file has a column `{name:.200}` that is not in the table's schema"
                );
                Err(Error::new(class, message).with_hint(hint).into())
            }
            UnknownColumnPolicy::Rescue => Ok(true),
            UnknownColumnPolicy::Ignore => Ok(false),
        }
    }

    /// Handles the reported errors. `get_raw_record` returns the source text of the row at an index.
    #[inline]
    pub(crate) fn handle_parse_errors(
        &mut self,
        get_raw_record: &dyn Fn(usize) -> String,
    ) -> ReadResult {
        if self.pending_errors.is_empty() {
            Ok(())
        } else {
            self.handle_pending_errors(get_raw_record)
        }
    }

    fn handle_pending_errors(&mut self, get_raw_record: &dyn Fn(usize) -> String) -> ReadResult {
        let mut errors = std::mem::take(&mut self.pending_errors);
        errors.sort_by_key(|(row, _)| *row);
        for row_errors in errors.chunk_by(|left, right| left.0 == right.0) {
            let row = row_errors[0].0;
            match self.handle_row_errors(row, row_errors, &|| get_raw_record(row)) {
                Err(ReadInterrupt::FileError(error)) => {
                    return Err(ReadInterrupt::FileError(
                        error.with_line(self.get_line_number(row)),
                    ));
                }
                result => result?,
            }
        }
        Ok(())
    }

    fn get_line_number(&self, row: usize) -> Option<u64> {
        let line_number = self.line_numbers[row];
        (line_number > 0).then_some(line_number)
    }

    fn handle_row_errors(
        &mut self,
        row: usize,
        errors: &[(usize, ParseError)],
        get_raw_record: &dyn Fn() -> String,
    ) -> ReadResult {
        let mut rescued_data = RescuedData::default();
        let unrescued_errors = self.rescue_errors(errors, &mut rescued_data, get_raw_record)?;
        if !unrescued_errors.is_empty() {
            if self.options.mode != Some(ParseMode::Permissive) {
                return self.reject_row(row, unrescued_errors, get_raw_record);
            }
            if let Some(column_index) = self.schema.corrupt_record_index {
                self.error_column_values.push((
                    row,
                    column_index,
                    ErrorColumnValue::CorruptRecord(get_raw_record()),
                ));
            } else if self.schema.unknown_column_policy == UnknownColumnPolicy::AddColumns
                && self.options.should_infer_corrupt_column()
                && unrescued_errors.iter().any(|error| error.value.is_none())
            {
                return Err(ReadInterrupt::SchemaChanged);
            }
        }
        if let Some(column_index) = self.schema.rescued_data_index
            && !rescued_data.is_empty()
        {
            let value = ErrorColumnValue::Rescued {
                data: rescued_data,
                file_url: self.current_file.url.clone(),
            };
            self.error_column_values.push((row, column_index, value));
            self.current_file.rescued_row_count += 1;
        }
        Ok(())
    }

    /// Adds the rescuable `errors` of one row to `rescued_data`, and returns those that the parse mode must handle.
    fn rescue_errors(
        &self,
        errors: &[(usize, ParseError)],
        rescued_data: &mut RescuedData,
        get_raw_record: &dyn Fn() -> String,
    ) -> ReadResult<Vec<UnrescuedError>> {
        let can_rescue_values = self.schema.rescued_data_index.is_some();
        let can_rescue_records = can_rescue_values
            && self.options.mode.is_none()
            && self.options.bad_records_path.is_none();
        let mut unrescued_errors = Vec::new();
        for (_, error) in errors {
            match error {
                ParseError::Record(_) if can_rescue_records => {
                    rescued_data
                        .insert_string(&self.options.corrupt_record_column, &get_raw_record());
                }
                ParseError::Record(error) => unrescued_errors.push(UnrescuedError {
                    error: error.clone(),
                    value: None,
                }),
                ParseError::Value(error) => match &error.cast_failure {
                    Some(failure) if failure.type_source.is_provisional() => {
                        return Err(ReadInterrupt::SchemaChanged);
                    }
                    Some(_) if can_rescue_values => {
                        rescued_data.insert_json(&error.path, &error.json)
                    }
                    Some(_) => {
                        unrescued_errors.push(UnrescuedError {
                            error: error.to_error(),
                            value: Some(error.value.clone()),
                        });
                    }
                    None if self.schema.unknown_column_policy
                        != UnknownColumnPolicy::AddColumns
                        && has_only_nulls(&error.json) => {}
                    None => {
                        if self.handle_unknown_column(&error.path.join("."))? {
                            rescued_data.insert_json(&error.path, &error.json);
                        }
                    }
                },
            }
        }
        Ok(unrescued_errors)
    }

    /// Fails the file or drops `row`, in any mode except PERMISSIVE. `errors` must not be empty.
    fn reject_row(
        &mut self,
        row: usize,
        errors: Vec<UnrescuedError>,
        get_raw_record: &dyn Fn() -> String,
    ) -> ReadResult {
        match self.options.mode {
            Some(ParseMode::DropMalformed) => {}
            _ if self.schema.divert_bad_records => {
                let line_number = self.get_line_number(row);
                for UnrescuedError { error, value } in errors {
                    let bad_record = BadRecord {
                        error: error.with_line(line_number),
                        value,
                        record: get_raw_record(),
                    };
                    self.sink
                        .write_bad_record(self.current_file.index, bad_record)?;
                }
            }
            Some(_) => {
                return Err(errors[0]
                    .error
                    .clone()
                    .with_class(ErrorClass::MalformedRecord)
                    .into());
            }
            None => return Err(errors[0].error.clone().into()),
        }
        self.dropped_rows.push(row);
        Ok(())
    }
}
