//! Temporary views. A view is materialized in memory, so it stays valid after its source is deleted.

use std::sync::Arc;

use arrow::array::RecordBatch;
use silt_parser::ast::Query;
use silt_spark::{Batches, Source};
use silt_types::{Column, Error, Result};

use crate::Session;

#[derive(Clone)]
pub(crate) struct View {
    columns: Arc<Vec<Column>>,
    batches: Arc<Vec<RecordBatch>>,
}

impl PartialEq for View {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.batches, &other.batches)
    }
}

impl Source for View {
    fn columns(&self) -> Vec<Column> {
        self.columns.to_vec()
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let batches = self
            .batches
            .iter()
            .map(|batch| batch.project(projection).map_err(Error::internal));
        Ok(vec![Box::new(batches.collect::<Vec<_>>().into_iter())])
    }
}

impl Session {
    /// Executes `query`, and makes its rows available to this session's later queries as `name`.
    pub fn create_view(&mut self, name: &str, query: &Query) -> Result<()> {
        let result = self.execute_query(query)?;
        let mut batches = Vec::new();
        for batch in result.batches {
            self.progress.cancellation.check_cancelled()?;
            batches.push(batch?);
        }
        let view = View {
            columns: Arc::new(result.columns),
            batches: Arc::new(batches),
        };
        self.state.views.insert(name.to_lowercase(), view);
        Ok(())
    }

    /// Runs `operation` while `batches` are available as the view `name`, which must be in lower case and unused.
    pub fn with_view<T>(
        &mut self,
        name: &str,
        columns: Vec<Column>,
        batches: Vec<RecordBatch>,
        operation: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.state.views.insert(
            name.to_owned(),
            View {
                columns: Arc::new(columns),
                batches: Arc::new(batches),
            },
        );
        let result = operation(self);
        self.state.views.remove(name);
        result
    }
}
