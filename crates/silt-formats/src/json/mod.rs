//! The JSON reader, which parses directly into the column builders without an intermediate tree.

mod decoder;
mod error;
mod field_resolver;
mod format;
mod infer;
mod lexer;
mod records;

use silt_types::infer::InferredType;
use silt_types::schema_adapter::ValueError;
use silt_types::text::{ParseOptions, Syntax};
use silt_types::{Error, render};

use crate::{BatchBuilder, OpenSplit, ReadOptions, ReadResult, UnknownColumnPolicy};
use decoder::Decoder;
use error::JsonResult;
use field_resolver::{FieldResolver, UNKNOWN_FIELD};
pub use format::JsonFormat;
use lexer::Lexer;
use records::RecordVisitor;

/// Appends the rows of `split` to `batch_builder`. `resolver` must have been created from the read schema.
fn read_split(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    resolver: &mut FieldResolver,
    batch_builder: &mut BatchBuilder,
) -> ReadResult {
    let mut variant_column_index = None;
    if let Some(column_name) = &options.single_variant_column {
        let index = resolver.find_field(column_name);
        if index == UNKNOWN_FIELD {
            batch_builder.handle_unknown_column(column_name)?;
            return Ok(());
        }
        variant_column_index = Some(index as usize);
    }
    let mut visitor = DecodingVisitor {
        batch_builder,
        resolver,
        value_errors: Vec::new(),
        variant_column_index,
    };
    records::visit_records(split, options, buffer, &mut visitor)
}

struct DecodingVisitor<'a, 'b> {
    batch_builder: &'a mut BatchBuilder<'b>,
    resolver: &'a mut FieldResolver,
    /// The errors of the current record.
    value_errors: Vec<ValueError>,
    /// The index of `singleVariantColumn`, which receives each entire record.
    variant_column_index: Option<usize>,
}

impl RecordVisitor for DecodingVisitor<'_, '_> {
    #[inline]
    fn parse_record(&mut self, lexer: &mut Lexer) -> JsonResult {
        let row = self.batch_builder.line_numbers.len();
        let report_unknown_fields =
            self.batch_builder.read_schema().unknown_column_policy != UnknownColumnPolicy::Ignore;
        let builders = &mut self.batch_builder.builders;
        let mut decoder = Decoder {
            lexer,
            errors: &mut self.value_errors,
            report_unknown_fields,
        };
        let Some(column_index) = self.variant_column_index else {
            return decoder.decode_object(builders, self.resolver, row, 0);
        };
        let field = &mut self.resolver.fields[column_index];
        builders[column_index].pad_with_nulls(row);
        decoder.decode_value(&mut builders[column_index], &mut field.nested_resolver, 0)?;
        ValueError::prefix_paths(&mut self.value_errors, &field.name);
        Ok(())
    }

    fn rollback_record(&mut self) {
        self.value_errors.clear();
        self.batch_builder.discard_unfinished_row();
    }

    #[inline]
    fn finish_record(
        &mut self,
        raw_record: &[u8],
        line_number: u64,
        error: Option<Error>,
    ) -> ReadResult<bool> {
        self.batch_builder
            .finish_record(line_number, raw_record, &mut self.value_errors, error)?;
        Ok(true)
    }
}

/// Formats the untyped string `value` as JSON: as a number or boolean if that is lossless, and as null if it is empty.
pub fn format_typed_value(value: &str, options: &ParseOptions) -> String {
    if value.is_empty() {
        return "null".into();
    }
    match options.infer_type(value, Syntax::String) {
        InferredType::Boolean => value.trim().to_lowercase(),
        InferredType::Number(_)
            if options.locale.is_none() && value.trim().parse::<serde_json::Number>().is_ok() =>
        {
            value.trim().to_owned()
        }
        _ => render::format_json_string(value),
    }
}
