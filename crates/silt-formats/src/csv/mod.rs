//! The CSV reader, which tokenizes each block into field offsets and then parses it column by column.

mod block_reader;
mod field_decoder;
mod field_offsets;
mod format;
mod header;
mod infer;
mod layout;
mod scalar_tokenizer;
mod simd_tokenizer;
mod unescape;

use std::collections::HashMap;
use std::sync::Arc;

use silt_types::builder::CHUNK_ROWS;
use silt_types::schema_adapter::{CastFailure, ValueError};
use silt_types::simd::SetBits;
use silt_types::text::{CastErrorKind, Syntax};
use silt_types::{
    Error, ErrorClass, SqlType, TypeSource, ddl, find_column, fold_name, limits, render, variant,
};

use crate::json::format_typed_value;
use crate::{BatchBuilder, OpenSplit, ParseMode, ReadOptions, ReadResult, UnknownColumnPolicy};
use block_reader::{BlockReader, BlockReaderState};
pub use format::CsvFormat;
use layout::FileLayout;

/// The buffers and cached results that are reused between files.
#[derive(Default)]
pub struct CsvReaderState {
    block_reader: BlockReaderState,
    /// The most recent layout, and the binding of each of its fields.
    cached_bindings: Option<(Arc<FileLayout>, Arc<[FieldBinding]>)>,
}

/// The destination of the values at one field position.
#[derive(Clone, Copy)]
enum FieldBinding {
    /// The column at this index of the read schema.
    Column(usize),
    /// The read schema has no such column, so each non-empty value is reported as an error.
    Unknown,
    /// The values are not read.
    Skipped,
}

fn create_field_count_error(options: &ReadOptions) -> Error {
    match options.max_columns {
        limits::MAX_COLUMNS => limits::create_column_count_error(),
        max_columns => Error::new(
            ErrorClass::LimitExceeded,
            format!("a record's field count exceeds `maxColumns` ({max_columns})"),
        ),
    }
}

/// Appends the rows of `split` to `batch_builder`.
fn read_split(
    split: &OpenSplit,
    options: &ReadOptions,
    buffer: &mut Vec<u8>,
    state: &mut CsvReaderState,
    batch_builder: &mut BatchBuilder,
) -> ReadResult {
    let header_policy = &batch_builder.read_schema().header_policy;
    let mut reader = BlockReader::open(
        split,
        options,
        buffer,
        &mut state.block_reader,
        header_policy,
    )?;
    let layout = reader.layout.clone();
    if split.is_first() {
        for warning in &layout.warnings {
            batch_builder.add_warning(warning);
        }
    }
    let bindings = match &state.cached_bindings {
        Some((cached_layout, bindings)) if Arc::ptr_eq(cached_layout, &layout) => bindings.clone(),
        _ => {
            let bindings: Arc<[_]> = bind_fields(&layout, options, batch_builder)?.into();
            state.cached_bindings = Some((layout, bindings.clone()));
            bindings
        }
    };
    while reader.read_block(bindings.len())? {
        let first_row = batch_builder.line_numbers.len();
        let line_numbers = reader
            .offsets
            .records
            .iter()
            .map(|record| reader.get_line_number(record));
        batch_builder.line_numbers.extend(line_numbers);
        for (record_index, error) in std::mem::take(&mut reader.offsets.errors) {
            let row = first_row + record_index;
            // Only PERMISSIVE mode reads the fields of a malformed record.
            if options.mode != Some(ParseMode::Permissive) {
                reader.offsets.clear_record(record_index);
            } else if batch_builder.read_schema().rescued_data_index.is_some() {
                rescue_extra_fields(&reader, record_index, bindings.len(), row, batch_builder);
            }
            batch_builder.report_malformed_record(row, error);
        }
        match &options.single_variant_column {
            Some(column_name) => decode_variants(&reader, column_name, first_row, batch_builder)?,
            None => decode_fields(&reader, &bindings, first_row, batch_builder),
        }
        batch_builder.handle_parse_errors(&|row| reader.get_raw_record(row - first_row))?;
        batch_builder.add_input_bytes(reader.offsets.byte_count)?;
    }
    Ok(())
}

/// Reports each field of a record after the first `field_count` as an invalid value, so that it is rescued.
fn rescue_extra_fields(
    reader: &BlockReader,
    record_index: usize,
    field_count: usize,
    row: usize,
    batch_builder: &mut BatchBuilder,
) {
    for (field_index, value) in reader
        .decode_record(record_index)
        .into_iter()
        .enumerate()
        .skip(field_count)
    {
        let failure = CastFailure {
            kind: CastErrorKind::Invalid,
            target_type: SqlType::Void,
            type_source: TypeSource::Declared,
        };
        let error = ValueError::from_string(vec![format!("_c{field_index}")], value, Some(failure));
        batch_builder.report_value_error(row, error);
    }
}

/// Maps each field position of `layout` to a column, by position or by name.
fn bind_fields(
    layout: &FileLayout,
    options: &ReadOptions,
    batch_builder: &BatchBuilder,
) -> ReadResult<Vec<FieldBinding>> {
    let schema = batch_builder.read_schema();
    let bind_column = |index: usize| {
        if schema.unused_indices.contains(&index) {
            FieldBinding::Skipped
        } else {
            FieldBinding::Column(index)
        }
    };
    if options.single_variant_column.is_some() || layout.field_names.is_empty() {
        return Ok(vec![FieldBinding::Skipped; layout.field_names.len()]);
    }
    if let Some(positional_indices) = &schema.header_policy.positional_indices
        && (!layout.has_header || schema.header_policy.match_by_position)
    {
        check_field_count(layout, positional_indices.len(), options)?;
        return Ok(positional_indices
            .iter()
            .copied()
            .map(bind_column)
            .collect());
    }
    ddl::check_names(layout.field_names.iter().map(String::as_str))?;
    let column_indices: HashMap<_, _> = schema
        .columns
        .iter()
        .enumerate()
        .map(|(index, column)| (fold_name(&column.name), index))
        .collect();
    let mut bindings = Vec::with_capacity(layout.field_names.len());
    for (field_index, name) in layout.field_names.iter().enumerate() {
        // An optional field is subject to the unknown column policy only where it has a value.
        let is_optional = field_index >= layout.required_field_count;
        bindings.push(match column_indices.get(&fold_name(name)) {
            Some(&column_index) => bind_column(column_index),
            None if is_optional && schema.unknown_column_policy != UnknownColumnPolicy::Ignore => {
                FieldBinding::Unknown
            }
            None if batch_builder.handle_unknown_column(name)? => FieldBinding::Unknown,
            None => FieldBinding::Skipped,
        });
    }
    Ok(bindings)
}

/// Fails if `layout` cannot fill `column_count` columns by position, unless the options tolerate malformed records.
fn check_field_count(
    layout: &FileLayout,
    column_count: usize,
    options: &ReadOptions,
) -> ReadResult {
    let field_count = layout.field_names.len();
    let allows_malformed_records = matches!(
        options.mode,
        Some(ParseMode::Permissive | ParseMode::DropMalformed)
    ) || options.bad_records_path.is_some();
    if allows_malformed_records
        || (layout.required_field_count..=field_count).contains(&column_count)
    {
        return Ok(());
    }
    let message = format!(
        "the file has {field_count} fields and no header, but {column_count} columns are expected"
    );
    Err(Error::new(ErrorClass::ArityMismatch, message)
        .with_hint("check `sep` and `header`, or list the columns that the file has: COPY INTO t (a, b) FROM …")
        .into())
}

/// Parses the block's fields into the column builders. The block's first record is at `first_row` of the batch.
///
/// All columns of one chunk of rows are parsed before the next chunk, so that its bytes stay in the L1 cache.
fn decode_fields(
    reader: &BlockReader,
    bindings: &[FieldBinding],
    first_row: usize,
    batch_builder: &mut BatchBuilder,
) {
    let options = reader.dialect.options;
    let columns = &batch_builder.read_schema().columns;
    let mut decoder = reader.create_decoder();
    let mut errors = Vec::new();
    let mut report_error = |record_index: usize, name: &String, value: &[u8], cast_failure| {
        let value = String::from_utf8_lossy(value).into_owned();
        errors.push((
            first_row + record_index,
            ValueError::from_string(vec![name.clone()], value, cast_failure),
        ));
    };
    for chunk_start in (0..reader.offsets.records.len()).step_by(CHUNK_ROWS) {
        for (field_index, binding) in bindings.iter().enumerate() {
            match *binding {
                FieldBinding::Skipped => {}
                FieldBinding::Unknown => {
                    decoder.load_chunk(field_index, chunk_start, "");
                    for row in SetBits(decoder.chunk.valid_mask) {
                        let value = decoder
                            .chunk
                            .get_value(row, &mut decoder.unescaper)
                            .as_bytes();
                        if !value.is_empty() {
                            report_error(
                                chunk_start + row,
                                &reader.layout.field_names[field_index],
                                value,
                                None,
                            );
                        }
                    }
                }
                FieldBinding::Column(column_index) => {
                    let column = &columns[column_index];
                    let builder = &mut batch_builder.builders[column_index];
                    let empty_value = if matches!(column.ty, SqlType::String) {
                        &options.empty_value
                    } else {
                        ""
                    };
                    decoder.load_chunk(field_index, chunk_start, empty_value);
                    builder.pad_with_nulls(first_row + chunk_start);
                    let mut on_error = |row, value: &[u8], kind| {
                        let failure = CastFailure {
                            kind,
                            target_type: column.ty.clone(),
                            type_source: column.type_source,
                        };
                        report_error(chunk_start + row, &column.name, value, Some(failure));
                    };
                    builder.parse_and_extend(
                        &decoder.chunk,
                        &mut decoder.unescaper,
                        &options.parse_options,
                        Syntax::String,
                        &mut on_error,
                    );
                }
            }
        }
    }
    for (row, error) in errors {
        batch_builder.report_value_error(row, error);
    }
}

/// Appends each record of the block as one object to the VARIANT column `column_name`.
fn decode_variants(
    reader: &BlockReader,
    column_name: &str,
    first_row: usize,
    batch_builder: &mut BatchBuilder,
) -> ReadResult {
    let Some(column_index) = find_column(&batch_builder.read_schema().columns, column_name) else {
        batch_builder.handle_unknown_column(column_name)?;
        return Ok(());
    };
    let parse_options = &reader.dialect.options.parse_options;
    let builder = &mut batch_builder.builders[column_index];
    for (record_index, record) in reader.offsets.records.iter().enumerate() {
        if record.field_count == 0 {
            continue;
        }
        let fields = reader.decode_record(record_index);
        let values = fields
            .iter()
            .map(|field| format_typed_value(field, parse_options));
        let json = render::format_json_object(reader.layout.field_names.iter().zip(values));
        builder.pad_with_nulls(first_row + record_index);
        builder.push_variant(&variant::encode_json(&json)?);
    }
    Ok(())
}
