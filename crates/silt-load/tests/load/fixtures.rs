//! Tables, loaders and a query compiler for tests over an in-memory store.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, take_record_batch};
use arrow::datatypes::{DataType, Int64Type};
use silt_load::{
    Batches, FileBatches, LoadContext, LoadMode, LoadOptions, LoadSpec, Loader, Transform,
    TransformCompiler,
};
use silt_parser::LoadQuery;
use silt_storage::{FileSystem, Location};
use silt_table::{
    CommitResult, DeltaTable, Expression, ExpressionCompiler, Operation, TableMetadata,
};
use silt_types::{Column, Error, ErrorClass, FileMeta, FileUrl, Result, SqlType, ddl, find_column};

pub const SOURCE_URL: &str = "memory://bucket/in";
pub const TABLE_URL: &str = "memory://bucket/table";
pub const LOG_URL: &str = "memory://bucket/table/_delta_log";

pub fn create_location(store: &Arc<impl FileSystem + 'static>, url: &str) -> Location {
    Location::new(store.clone(), FileUrl::from_canonical(url))
}

pub fn create_metadata(columns: &str, checkpoint_interval: usize) -> TableMetadata {
    let mut metadata = TableMetadata {
        columns: ddl::parse_columns(columns).unwrap(),
        ..TableMetadata::default()
    };
    metadata.properties.insert(
        "delta.checkpointInterval".into(),
        checkpoint_interval.to_string(),
    );
    metadata
}

pub fn create_table(root: &Location, metadata: TableMetadata) -> DeltaTable {
    let mut table = DeltaTable::open(root).unwrap();
    let partition_columns = metadata.partition_columns.clone();
    let mut transaction = table.begin_transaction(Operation::CreateTable {
        replaces_table: false,
        has_query: false,
        partition_columns,
    });
    transaction.set_metadata(metadata);
    assert!(matches!(
        table.commit_transaction(transaction).unwrap(),
        CommitResult::Committed { version: 0 }
    ));
    table
}

pub fn create_loader(source: Location, mode: LoadMode, options: &[(&str, &str)]) -> Loader {
    let mut parsed_options = LoadOptions::default();
    for (name, value) in options {
        // `mergeSchema` is also the name of a reader option, which `set_stream_option` would set.
        parsed_options
            .set_copy_option(name, value)
            .or_else(|_| parsed_options.set_stream_option(name, value))
            .unwrap();
    }
    let context = LoadContext::new(Arc::new(TestCompiler), Arc::default());
    Loader {
        spec: LoadSpec::new(mode, source, parsed_options),
        context,
    }
}

/// Compiles every query to a [`ReversingTransform`].
pub struct TestCompiler;

impl TransformCompiler for TestCompiler {
    fn compile_transform(&self, _: &LoadQuery, input: &[Column]) -> Result<Box<dyn Transform>> {
        let input_indices: Vec<_> = (0..input.len())
            .filter(|&index| input[index].name != "_rescued_data")
            .collect();
        let columns = input_indices
            .iter()
            .map(|&index| input[index].clone())
            .collect();
        Ok(Box::new(ReversingTransform {
            input_indices,
            columns,
        }))
    }
}

impl ExpressionCompiler for TestCompiler {
    fn compile_expression(
        &self,
        sql: &str,
        _: &[Column],
        _: &SqlType,
    ) -> Result<Box<dyn Expression>> {
        Err(Error::internal(format!("unexpected expression {sql}")))
    }
}

/// Reverses each batch. It fails on a row whose `file_id`, `file_version` and `row_index` sum to a multiple of 7.
struct ReversingTransform {
    input_indices: Vec<usize>,
    columns: Vec<Column>,
}

impl Transform for ReversingTransform {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn get_input_indices(&self) -> Vec<usize> {
        self.input_indices.clone()
    }

    fn is_row_wise(&self) -> bool {
        true
    }

    fn transform_batch(&self, batch: &RecordBatch, _: &FileMeta) -> Result<RecordBatch> {
        let batch = batch.project(&self.input_indices).unwrap();
        let mut sums = vec![0; batch.num_rows()];
        for name in ["file_id", "file_version", "row_index"] {
            let column = cast(
                batch.column(find_column(&self.columns, name).unwrap()),
                &DataType::Int64,
            )
            .unwrap();
            for (sum, value) in sums
                .iter_mut()
                .zip(column.as_primitive::<Int64Type>().values())
            {
                *sum += value;
            }
        }
        if sums.iter().any(|sum| sum % 7 == 0) {
            return Err(Error::new(
                ErrorClass::UserRaised,
                "the transform rejects this row",
            ));
        }
        let reversed_indices = UInt32Array::from_iter_values((0..batch.num_rows() as u32).rev());
        Ok(take_record_batch(&batch, &reversed_indices).unwrap())
    }

    fn transform_stream(&self, _: FileBatches) -> Result<Batches> {
        Err(Error::internal("a row-wise query was run over all files"))
    }
}
