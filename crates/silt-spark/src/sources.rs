//! The sources of VALUES and `range`.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use silt_types::{Column, Error, Result, SqlType, to_arrow_schema};

use crate::{Batches, Source};

const MAX_BATCH_ROWS: usize = 8192;

/// Creates a batch, which has `row_count` rows even if it has no columns.
pub fn create_batch(
    schema: &SchemaRef,
    arrays: Vec<ArrayRef>,
    row_count: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(schema.clone(), arrays, &options).map_err(Error::internal)
}

/// The rows of a VALUES list.
pub struct ValuesSource {
    columns: Vec<Column>,
    batch: RecordBatch,
}

impl ValuesSource {
    pub fn new(columns: Vec<Column>, arrays: Vec<ArrayRef>, row_count: usize) -> Result<Self> {
        Ok(Self {
            batch: create_batch(&to_arrow_schema(&columns), arrays, row_count)?,
            columns,
        })
    }
}

impl Source for ValuesSource {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        Ok(vec![Box::new(std::iter::once(
            self.batch.project(projection).map_err(Error::internal),
        ))])
    }
}

/// `range(start, end, step)`. `step` is not zero.
#[derive(Clone, Copy)]
pub struct RangeSource {
    pub start: i64,
    pub end: i64,
    pub step: i64,
}

impl Source for RangeSource {
    fn columns(&self) -> Vec<Column> {
        vec![Column::new("id", SqlType::Long)]
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let Self { start, end, step } = *self;
        let schema = Arc::new(
            to_arrow_schema(&self.columns())
                .project(projection)
                .map_err(Error::internal)?,
        );
        let mut ids = std::iter::successors(Some(start), move |id| id.checked_add(step))
            .take_while(move |&id| if step > 0 { id < end } else { id > end })
            .fuse();
        Ok(vec![Box::new(std::iter::from_fn(move || {
            let chunk = Int64Array::from(ids.by_ref().take(MAX_BATCH_ROWS).collect::<Vec<_>>());
            let row_count = chunk.len();
            if row_count == 0 {
                return None;
            }
            let chunk: ArrayRef = Arc::new(chunk);
            Some(create_batch(
                &schema,
                vec![chunk; schema.fields().len()],
                row_count,
            ))
        }))])
    }
}
