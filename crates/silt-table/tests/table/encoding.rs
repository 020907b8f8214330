//! The page encoders and the row group copier against the `parquet` crate.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use fastrand::Rng;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use silt_storage::Location;
use silt_table::{SourceRowRange, SourceRun, TableMetadata, TableWriter, WrittenFile};
use silt_types::builder::{ColumnBuilder, ValueBuffer};
use silt_types::parquet_file::ParquetFile;
use silt_types::{SqlType, ddl, to_arrow_schema};

use crate::fixture::create_root;

const COLUMNS: &str = "b BOOLEAN, t TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, d9 DECIMAL(9,2), d18 DECIMAL(18,0), \
    d38 DECIMAL(38,5), s STRING, y BINARY, day DATE, ts TIMESTAMP, ntz TIMESTAMP_NTZ, \
    o STRUCT<a: INT, p: STRUCT<s: STRING, b: BOOLEAN>>, ll ARRAY<ARRAY<BIGINT>>, \
    lo ARRAY<STRUCT<s: STRING, m: MAP<STRING, DOUBLE>>>";

fn create_metadata() -> TableMetadata {
    TableMetadata {
        columns: ddl::parse_columns(COLUMNS).unwrap(),
        ..TableMetadata::default()
    }
}

/// Appends one of `2^bit_count` values, or NULL with a probability of `null_weight / 256`.
fn push_random_value(builder: &mut ColumnBuilder, rng: &mut Rng, bit_count: u32, null_weight: u8) {
    if rng.u8(..) < null_weight {
        return builder.push_null();
    }
    let number = rng.i64(..) >> (64 - bit_count);
    let row = builder.row_count();
    let is_tinyint = *builder.ty() == SqlType::Byte;
    match &mut builder.values {
        ValueBuffer::Boolean(values) => values.push(number & 1 == 1),
        ValueBuffer::Int(values) => values.push(if is_tinyint {
            (number as i8).into()
        } else {
            number as i32
        }),
        ValueBuffer::Long(values) => values.push(number),
        ValueBuffer::Float(values) => values.push(number as f32 / 8.0),
        ValueBuffer::Double(values) => values.push(number as f64 / 7.0),
        ValueBuffer::Decimal(values) => values.push(i128::from(number % 1_000_000_000)),
        ValueBuffer::Bytes { data, .. } => {
            data.extend(
                format!("é{number}")
                    .repeat(number.unsigned_abs() as usize % 5)
                    .bytes(),
            );
        }
        ValueBuffer::Struct(children) => {
            for child in children {
                child.pad_with_nulls(row);
                push_random_value(child, rng, bit_count, null_weight);
            }
        }
        ValueBuffer::Repeated { children, .. } => {
            let (element, keys) = children.split_last_mut().unwrap();
            for _ in 0..rng.usize(..4) {
                for key in keys.iter_mut() {
                    push_random_value(key, rng, bit_count, 0);
                }
                push_random_value(element, rng, bit_count, null_weight);
            }
        }
    }
    builder.finish_row();
}

fn generate_batch(rng: &mut Rng, row_count: usize) -> RecordBatch {
    let columns = create_metadata().columns;
    let mut arrays = Vec::new();
    for column in &columns {
        let mut builder = ColumnBuilder::from_column(column);
        let bit_count = rng.u32(1..=64);
        let null_weight = [0, 0, 30, 250][rng.usize(..4)];
        for _ in 0..row_count {
            push_random_value(&mut builder, rng, bit_count, null_weight);
        }
        arrays.push(builder.finish(row_count).unwrap());
    }
    RecordBatch::try_new(to_arrow_schema(&columns), arrays).unwrap()
}

fn read_written_file(root: &Location, written: &WrittenFile) -> RecordBatch {
    let bytes = written
        .file
        .resolve_location(root)
        .unwrap()
        .read()
        .unwrap()
        .unwrap();
    let reader = ParquetRecordBatchReaderBuilder::try_new(bytes).unwrap();
    let schema = reader.schema().clone();
    concat_batches(
        &schema,
        &reader
            .build()
            .unwrap()
            .map(Result::unwrap)
            .collect::<Vec<_>>(),
    )
    .unwrap()
}

fn encode_batches(root: &Location, batches: &[RecordBatch]) -> WrittenFile {
    let mut writer = TableWriter::new(root, &create_metadata()).unwrap();
    for batch in batches {
        writer
            .write_batch(
                batch.columns(),
                &[SourceRun {
                    source_index: 0,
                    row_count: batch.num_rows(),
                }],
            )
            .unwrap();
    }
    writer.finish().unwrap().remove(0)
}

#[test]
fn encoded_pages_round_trip() {
    let mut rng = Rng::with_seed(1);
    let root = create_root();
    for _ in 0..40 {
        let mut batches = Vec::new();
        for _ in 0..5 {
            let row_count = [1, 2, 9, 513, 1025, 5000][rng.usize(..6)];
            let offset = rng.usize(..11);
            batches.push(generate_batch(&mut rng, row_count + offset).slice(offset, row_count));
        }
        let expected = concat_batches(&batches[0].schema(), &batches).unwrap();
        assert_eq!(
            read_written_file(&root, &encode_batches(&root, &batches)).columns(),
            expected.columns()
        );
    }
}

#[test]
fn copied_row_group_has_the_same_rows_and_statistics_as_an_encoded_one() {
    let mut rng = Rng::with_seed(2);
    let root = create_root();
    for iteration in 0..6 {
        let batch = generate_batch(&mut rng, 60_000);
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(iteration % 3 > 0)
            .build();
        let mut source_writer =
            ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
        source_writer.write(&batch).unwrap();
        let source = ParquetFile::open(Arc::new(source_writer.into_inner().unwrap())).unwrap();
        let mut writer = TableWriter::new(&root, &create_metadata()).unwrap();
        assert!(writer.try_copy_row_group(&source, 0, 7).unwrap());
        let copy = writer.finish().unwrap().remove(0);
        assert_eq!(read_written_file(&root, &copy).columns(), batch.columns());
        assert_eq!(copy.file.stats, encode_batches(&root, &[batch]).file.stats);
        assert_eq!(
            copy.ranges,
            [SourceRowRange {
                source_index: 7,
                first_row: 0,
                row_count: 60_000
            }]
        );
    }
}
