//! What queries read: Delta tables, files, and rows that silt keeps.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use silt_load::{FileScan, StatementHandle};
use silt_spark::{Batches, Source};
use silt_table::{AddFile, Snapshot};
use silt_types::{Column, Error, ErrorClass, Result, SqlType, ddl, find_column, parallel};

use crate::ResultValue;
use crate::result::{convert_rows_to_batches, create_batch};

/// Hidden columns that tell a row's data file, by its place in `files`, and its place in that.
pub const ROW_ID: [&str; 2] = ["__file", "__row"];

#[derive(Clone)]
pub struct TableSource {
    pub table: Snapshot,
    pub files: Arc<[AddFile]>,
    columns: Vec<Column>,
    progress: Arc<StatementHandle>,
}

impl TableSource {
    pub fn new(table: Snapshot, progress: Arc<StatementHandle>) -> Result<Self> {
        let mut columns = table.get_metadata()?.columns.clone();
        if columns.is_empty() {
            return Err(
                Error::new(ErrorClass::NoColumns, "the table has no columns yet")
                    .with_hint("load it first, with COPY_OPTIONS ('mergeSchema' = 'true')"),
            );
        }
        columns.extend(ROW_ID.map(|name| Column::new(name, SqlType::Long)));
        let mut files = table.list_files()?;
        files.sort_by_key(|file| file.modification_time);
        Ok(Self {
            files: files.into(),
            table,
            columns,
            progress,
        })
    }

    fn stored_column_count(&self) -> usize {
        self.columns.len() - ROW_ID.len()
    }

    /// Returns batches without columns that count the table's rows, if every file's statistics state them.
    fn count_rows_from_log(&self) -> Option<Batches> {
        const BATCH_ROWS: u64 = 1 << 16;
        let row_count = self
            .files
            .iter()
            .map(AddFile::live_row_count)
            .sum::<Option<u64>>()?;
        let first_rows = (0..row_count).step_by(BATCH_ROWS as usize);
        Some(Box::new(first_rows.map(move |first| {
            create_batch(
                &[],
                Vec::new(),
                (row_count - first).min(BATCH_ROWS) as usize,
            )
        })))
    }

    /// Adds the hidden columns of `projection` to the batches of the file at index `number`.
    fn add_row_ids(&self, number: usize, batches: Batches, projection: &[usize]) -> Batches {
        let stored_count = self.stored_column_count();
        let columns: Vec<_> = projection
            .iter()
            .map(|&index| self.columns[index].clone())
            .collect();
        let projection = projection.to_vec();
        let progress = self.progress.clone();
        let mut first = 0;
        Box::new(batches.map(move |batch| {
            let batch = progress.cancellation.check_cancelled().and(batch)?;
            let rows = batch.num_rows();
            let mut stored = batch.columns().iter();
            let array = |&index: &usize| match index.checked_sub(stored_count) {
                None => stored.next().cloned(),
                Some(0) => Some(Arc::new(Int64Array::from_value(number as i64, rows)) as ArrayRef),
                Some(_) => Some(
                    Arc::new(Int64Array::from_iter_values(first..first + rows as i64)) as ArrayRef,
                ),
            };
            let arrays = projection.iter().filter_map(array).collect();
            first += rows as i64;
            create_batch(&columns, arrays, rows)
        }))
    }
}

impl Source for TableSource {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn has_row_id(&self) -> bool {
        true
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        const STREAM_BYTES: u64 = 4 << 20;
        if projection.is_empty()
            && let Some(batches) = self.count_rows_from_log()
        {
            return Ok(vec![batches]);
        }
        // One stream keeps a small table's rows in the order that they were written.
        let total_bytes: u64 = self.files.iter().map(|file| file.size).sum();
        let stream_count =
            parallel::get_thread_count().min(1 + (total_bytes / STREAM_BYTES) as usize);
        let stored: Vec<_> = projection
            .iter()
            .copied()
            .filter(|&index| index < self.stored_column_count())
            .collect();
        let scan = self
            .table
            .scan_files(self.files.clone(), &stored, stream_count);
        let mut streams: Vec<Batches> = Vec::new();
        for stream_index in 0..stream_count {
            let source = self.clone();
            let projection = projection.to_vec();
            streams.push(Box::new(scan.start_stream(stream_index).flat_map(
                move |(file_index, batches)| match batches {
                    Ok(batches) => source.add_row_ids(file_index, batches, &projection),
                    Err(error) => Box::new(std::iter::once(Err(error))),
                },
            )));
        }
        Ok(streams)
    }
}

pub struct FileSource(pub Arc<FileScan>);

impl Source for FileSource {
    fn columns(&self) -> Vec<Column> {
        self.0
            .columns()
            .iter()
            .cloned()
            .chain((self.hidden_column_count() > 0).then(silt_spark::create_metadata_column))
            .collect()
    }

    fn hidden_column_count(&self) -> usize {
        usize::from(
            find_column(self.0.columns(), &silt_spark::create_metadata_column().name).is_none(),
        )
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let all = self.columns();
        let project = |stream: silt_load::FileBatches| {
            let (projection, columns): (Vec<_>, Vec<_>) = projection
                .iter()
                .map(|&index| (index, all[index].clone()))
                .unzip();
            Box::new(stream.map(move |part| {
                let (batch, file) = part?;
                let array = |&index: &usize| {
                    batch.columns().get(index).cloned().map_or_else(
                        || silt_spark::create_metadata_array(&file, batch.num_rows()),
                        Ok,
                    )
                };
                create_batch(
                    &columns,
                    projection.iter().map(array).collect::<Result<_>>()?,
                    batch.num_rows(),
                )
            })) as Batches
        };
        Ok(self.0.create_streams().into_iter().map(project).collect())
    }
}

type CellRows = Box<dyn Iterator<Item = Result<Vec<ResultValue>>> + Send>;

pub struct CellSource {
    columns: Vec<Column>,
    rows: Box<dyn Fn() -> Result<CellRows> + Send + Sync>,
}

impl CellSource {
    /// `columns` is their DDL.
    pub fn shared(
        columns: &str,
        rows: impl Fn() -> Result<CellRows> + Send + Sync + 'static,
    ) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(Self {
            columns: ddl::parse_columns(columns)?,
            rows: Box::new(rows),
        }))
    }
}

impl Source for CellSource {
    fn columns(&self) -> Vec<Column> {
        self.columns.clone()
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let projection = projection.to_vec();
        let project =
            move |batch: Result<RecordBatch>| batch?.project(&projection).map_err(Error::internal);
        Ok(vec![Box::new(
            convert_rows_to_batches(self.columns.clone(), (self.rows)()?).map(project),
        )])
    }
}
