//! The XML reader, which parses each row element into a tree and then decodes the tree into the column builders.

mod decoder;
mod format;
mod infer;
mod records;
mod tree;

use silt_types::find_column;

use crate::{BatchBuilder, OpenSplit, ReadOptions, ReadResult, UnknownColumnPolicy};
use decoder::Decoder;
pub use format::XmlFormat;

/// Appends the rows of `split` to `batch_builder`.
fn read_split(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    batch_builder: &mut BatchBuilder,
) -> ReadResult {
    let schema = batch_builder.read_schema();
    let mut variant_column_index = None;
    if let Some(column_name) = &options.single_variant_column {
        variant_column_index = find_column(&schema.columns, column_name);
        if variant_column_index.is_none() {
            batch_builder.handle_unknown_column(column_name)?;
            return Ok(());
        }
    }
    let report_unknown_fields = schema.unknown_column_policy != UnknownColumnPolicy::Ignore;
    let mut value_errors = Vec::new();
    records::visit_records(
        split,
        options,
        buffer,
        &mut |tree, raw_record, line_number| {
            if let Ok(tree) = &tree {
                let row = batch_builder.line_numbers.len();
                let builders = &mut batch_builder.builders;
                let mut decoder = Decoder {
                    options,
                    raw_record,
                    errors: &mut value_errors,
                    report_unknown_fields,
                };
                if let Some(index) = variant_column_index {
                    builders[index].pad_with_nulls(row);
                    decoder.decode_value(
                        tree.root(),
                        &mut builders[index],
                        &schema.columns[index].ty,
                    );
                } else {
                    decoder.decode_struct(tree.root(), builders, &schema.columns, row);
                }
            }
            batch_builder.finish_record(
                line_number,
                raw_record.as_bytes(),
                &mut value_errors,
                tree.err(),
            )?;
            Ok(true)
        },
    )
}
