//! A source as a DataFusion table. Sources block, so they run only on blocking threads.

use std::fmt;
use std::sync::{Arc, Mutex};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use silt_types::Error;

use super::to_datafusion_error;
use crate::sources::create_batch;
use crate::{Batches, Source};

/// A source whose columns have the names in `schema`.
pub struct SourceTable {
    pub source: Arc<dyn Source>,
    pub schema: SchemaRef,
}

impl fmt::Debug for SourceTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SourceTable")
    }
}

#[async_trait]
impl TableProvider for SourceTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection.map_or_else(
            || (0..self.schema.fields().len()).collect(),
            <[usize]>::to_vec,
        );
        let schema = Arc::new(self.schema.project(&projection)?);
        let source = self.source.clone();
        let task = tokio::task::spawn_blocking(move || source.scan(&projection));
        let streams = task
            .await
            .map_err(Error::internal)
            .flatten()
            .map_err(to_datafusion_error)?;
        // A table can have thousands of streams, and each partition occupies a thread.
        let partition_count = streams.len().clamp(1, session.config().target_partitions());
        let mut stream_groups: Vec<Vec<Batches>> =
            (0..partition_count).map(|_| Vec::new()).collect();
        for (index, stream) in streams.into_iter().enumerate() {
            stream_groups[index % partition_count].push(stream);
        }
        let mut partitions: Vec<Arc<dyn PartitionStream>> = Vec::new();
        for group in stream_groups {
            partitions.push(Arc::new(SourcePartition {
                schema: schema.clone(),
                streams: Mutex::new(Some(group)),
            }));
        }
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            partitions,
            None,
            [],
            false,
            limit,
        )?))
    }
}

struct SourcePartition {
    schema: SchemaRef,
    /// `None` once the partition has been executed.
    streams: Mutex<Option<Vec<Batches>>>,
}

impl fmt::Debug for SourcePartition {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SourcePartition")
    }
}

impl PartitionStream for SourcePartition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let streams = self
            .streams
            .lock()
            .ok()
            .and_then(|mut streams| streams.take());
        let mut receiver = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 2);
        let sender = receiver.tx();
        let schema = self.schema.clone();
        receiver.spawn_blocking(move || {
            let streams = streams.ok_or_else(|| {
                to_datafusion_error(Error::internal("a scan partition was executed twice"))
            })?;
            for batch in streams.into_iter().flatten() {
                let renamed = batch.and_then(|batch| {
                    create_batch(&schema, batch.columns().to_vec(), batch.num_rows())
                });
                let is_error = renamed.is_err();
                if sender
                    .blocking_send(renamed.map_err(to_datafusion_error))
                    .is_err()
                    || is_error
                {
                    break;
                }
            }
            Ok(())
        });
        receiver.build()
    }
}
