//! Executes a stage in this process, and writes its rows to data files.

use std::sync::Mutex;

use silt_formats::{BadRecord, BatchSink, DecodedBatch, ReadInterrupt, ReadResult};
use silt_storage::Location;
use silt_table::{SourceRun, TableWriter};
use silt_types::Result;
use silt_types::parallel::lock;
use silt_types::parquet_file::ParquetFile;

use super::pipeline::run_pipeline;
use super::result::StageResult;
use super::stage::{Stage, StageExecutor, StageInput};
use crate::bad_records::{BadRecordsWriter, RecordOrigin};

pub(crate) struct LocalExecutor<'a> {
    pub table_root: &'a Location,
    pub bad_records: &'a Mutex<BadRecordsWriter>,
    pub max_worker_count: usize,
}

impl StageExecutor for LocalExecutor<'_> {
    fn execute_stage(&mut self, input: StageInput) -> Result<StageResult> {
        let stage = Stage::new(input, self.max_worker_count);
        let create_writer =
            TableWriter::create_factory(self.table_root, &input.plan.stage_plan.table_metadata)?;
        let create_sink = || TableSink {
            stage: &stage,
            writer: create_writer(),
            bad_records: self.bad_records,
        };
        let writers = run_pipeline(&stage, create_sink, TableSink::close_sink)?;
        let mut result = stage.take_result();
        // Dropping the writers of an aborted stage deletes their files.
        if !result.is_aborted {
            result.data_files =
                TableWriter::close_writers(writers.into_iter().flatten().collect())?;
        }
        Ok(result)
    }
}

struct TableSink<'a> {
    stage: &'a Stage<'a>,
    writer: TableWriter,
    bad_records: &'a Mutex<BadRecordsWriter>,
}

impl TableSink<'_> {
    /// Flushes the writer on the worker's thread. Returns `None` if the stage is aborted.
    fn close_sink(mut self) -> Result<Option<TableWriter>> {
        if self.stage.is_aborted() {
            return Ok(None);
        }
        self.writer.close_open_files()?;
        Ok(Some(self.writer))
    }
}

impl BatchSink for TableSink<'_> {
    fn write_batch(&mut self, batch: DecodedBatch) -> ReadResult {
        let spans: Vec<_> = batch
            .source_runs
            .iter()
            .map(|&(tag, rows)| SourceRun {
                source_index: tag,
                row_count: rows,
            })
            .collect();
        self.writer
            .write_batch(&batch.columns, &spans)
            .map_err(ReadInterrupt::SinkError)
    }

    fn write_bad_record(&mut self, file_index: u32, record: BadRecord) -> ReadResult {
        let file = self.stage.input.files.get(file_index as usize);
        // A line number is relative to its split, and a row without lineage has none.
        let has_line_number = file.is_some() && !self.stage.is_split(file_index);
        let line_number = if has_line_number {
            record.error.line()
        } else {
            None
        };
        let origin = RecordOrigin {
            stage_number: self.stage.input.stage_number,
            file_index,
        };
        let url = file.map_or("", |file| &file.url);
        lock(self.bad_records)
            .spool_record(origin, url, &record, line_number)
            .map_err(ReadInterrupt::SinkError)
    }

    fn add_warning(&mut self, file_index: u32, warning: &str) {
        self.stage.record_warning(file_index, warning);
    }

    fn try_copy_row_group(
        &mut self,
        file_index: u32,
        file: &ParquetFile,
        row_group_index: usize,
    ) -> ReadResult<bool> {
        self.writer
            .try_copy_row_group(file, row_group_index, file_index)
            .map_err(ReadInterrupt::SinkError)
    }

    fn notify_input_ending(&mut self) {
        self.writer.reduce_row_group_size();
    }
}
