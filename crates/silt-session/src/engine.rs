//! Implements the load crate's compiler interface with `silt-spark`.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use silt_load::{Batches, FileBatches, Transform, TransformCompiler};
use silt_parser::{LoadQuery, parse_expression};
use silt_spark::QuerySettings;
use silt_table::{Expression, ExpressionCompiler};
use silt_types::text::Zone;
use silt_types::{Column, FileMeta, Result, SqlType};

/// Compiles with a session's settings.
pub struct SparkCompiler {
    settings: QuerySettings,
    /// If `false`, `current_timestamp()` is the time of compilation, so each batch of a stream has its own.
    has_fixed_time: bool,
}

struct Compiled<T>(T);

/// Creates the compiler for a remote worker, with `now` as the driver's `current_timestamp()` in microseconds.
pub fn create_worker_compiler(
    [user, catalog, schema]: [String; 3],
    zone: Zone,
    now: i64,
) -> Arc<dyn TransformCompiler> {
    Arc::new(SparkCompiler {
        settings: QuerySettings {
            zone,
            now,
            user,
            catalog,
            schema,
        },
        has_fixed_time: true,
    })
}

impl SparkCompiler {
    pub fn new(settings: QuerySettings) -> Self {
        Self {
            settings,
            has_fixed_time: false,
        }
    }

    fn get_current_settings(&self) -> QuerySettings {
        let now = if self.has_fixed_time {
            self.settings.now
        } else {
            silt_table::now_micros()
        };
        QuerySettings {
            now,
            ..self.settings.clone()
        }
    }
}

impl TransformCompiler for SparkCompiler {
    fn compile_transform(&self, query: &LoadQuery, input: &[Column]) -> Result<Box<dyn Transform>> {
        Ok(Box::new(Compiled(silt_spark::Transform::compile(
            query.query(),
            input,
            &self.get_current_settings(),
        )?)))
    }
}

impl ExpressionCompiler for SparkCompiler {
    fn compile_expression(
        &self,
        sql: &str,
        columns: &[Column],
        to: &SqlType,
    ) -> Result<Box<dyn Expression>> {
        let ast = parse_expression(sql)?;
        Ok(Box::new(Compiled(silt_spark::Expression::compile(
            &ast,
            columns,
            Some(to),
            &self.get_current_settings(),
        )?)))
    }
}

impl Transform for Compiled<silt_spark::Transform> {
    fn columns(&self) -> &[Column] {
        self.0.columns()
    }

    fn get_input_indices(&self) -> Vec<usize> {
        self.0.get_input_indices()
    }

    fn is_row_wise(&self) -> bool {
        self.0.is_row_wise()
    }

    fn transform_batch(&self, batch: &RecordBatch, file: &FileMeta) -> Result<RecordBatch> {
        self.0.transform_batch(batch, file)
    }

    fn transform_stream(&self, input: FileBatches) -> Result<Batches> {
        self.0.transform_stream(input)
    }
}

impl Expression for Compiled<silt_spark::Expression> {
    fn get_input_indices(&self) -> Vec<usize> {
        self.0.get_input_indices()
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.0.evaluate(batch)
    }
}
