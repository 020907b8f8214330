//! The Parquet format. Its reader copies or decodes one row group at a time.

use std::ops::Range;

use silt_types::calendar::RebaseMode;
use silt_types::infer::InferredFields;
use silt_types::parquet_file::ParquetFile;
use silt_types::{Error, ErrorClass, FileMeta, Result, byte_range, cast};

use crate::byte_ranges::get_columnar_footer_range;
use crate::file_format::{FileFormat, FormatReader};
use crate::{
    BatchBuilder, FileSplit, HeaderPolicy, OpenSplit, ReadOptions, ReadResult, ReadSchema,
};

const MAX_BATCH_ROWS: i64 = 8192;
const TARGET_BATCH_BYTES: i64 = 4 << 20;

/// The Parquet format, and its stateless reader.
pub struct ParquetFormat;

impl FileFormat for ParquetFormat {
    fn name(&self) -> &'static str {
        "PARQUET"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["parquet", "parq", "pq"]
    }

    fn is_text(&self) -> bool {
        false
    }

    fn has_declared_schema(&self) -> bool {
        true
    }

    fn is_splittable(&self, _file: &FileMeta, _options: &ReadOptions) -> bool {
        true
    }

    fn get_footer_range(&self, file: &FileMeta) -> Option<Range<u64>> {
        get_columnar_footer_range(file)
    }

    fn list_read_ranges(
        &self,
        split: &OpenSplit,
        read_schema: &ReadSchema,
    ) -> Result<Vec<Range<u64>>> {
        if self.get_footer_range(split.file_meta).is_none() {
            let whole_file = 0..split.file_meta.size;
            return Ok(vec![whole_file]);
        }
        let file = ParquetFile::open(split.file.clone())?;
        Ok(file.list_byte_ranges(
            list_row_groups(split, &file),
            &read_schema.list_used_fields(file.schema()),
        ))
    }

    fn list_inference_ranges(
        &self,
        file: &FileMeta,
        _split: FileSplit,
        _max_bytes: usize,
    ) -> Vec<Range<u64>> {
        vec![byte_range::get_footer_range(file.size)]
    }

    fn create_reader(&self) -> Box<dyn FormatReader> {
        Box::new(Self)
    }
}

impl FormatReader for ParquetFormat {
    fn infer_schema(
        &mut self,
        split: &OpenSplit,
        _: &ReadOptions,
        _: &HeaderPolicy,
        _: usize,
    ) -> ReadResult<InferredFields> {
        Ok(cast::to_inferred_fields(
            ParquetFile::open(split.file.clone())?.schema().fields(),
            0,
        )?)
    }

    fn read_split(
        &mut self,
        split: &OpenSplit,
        options: &ReadOptions,
        batch_builder: &mut BatchBuilder,
    ) -> ReadResult {
        let file = ParquetFile::open(split.file.clone())?;
        batch_builder.check_schema(file.schema())?;
        let rebase = file.get_rebase_spec(
            options.datetime_rebase.unwrap_or(RebaseMode::Corrected),
            options.int96_rebase.unwrap_or(RebaseMode::Corrected),
        );
        let used_fields = batch_builder.read_schema().list_used_fields(file.schema());
        for index in list_row_groups(split, &file) {
            if rebase.is_identity() && batch_builder.try_copy_row_group(&file, index)? {
                continue;
            }
            let row_group = file.footer().row_group(index);
            let expected_row_count = row_group.num_rows();
            let row_bytes = (row_group.total_byte_size() / expected_row_count).max(1);
            let batch_rows = (TARGET_BATCH_BYTES / row_bytes).clamp(1, MAX_BATCH_ROWS);
            let mut row_count = 0;
            for batch in file.read_row_group(index, &used_fields, batch_rows as usize)? {
                let batch = batch?;
                row_count += batch.num_rows() as i64;
                batch_builder.push_batch(&rebase.rebase_batch(batch)?, None)?;
            }
            if row_count != expected_row_count {
                let message = format!(
                    "row group {index} has {row_count} rows, but its `num_rows` is {expected_row_count}"
                );
                return Err(Error::new(ErrorClass::UnreadableFile, message).into());
            }
        }
        Ok(())
    }
}

/// Returns the indices of the row groups that have rows and start in `split`.
fn list_row_groups(split: &OpenSplit, file: &ParquetFile) -> Vec<usize> {
    let mut indices = Vec::new();
    for (index, row_group) in file.footer().row_groups().iter().enumerate() {
        let offset = row_group
            .columns()
            .first()
            .map_or(0, |chunk| chunk.byte_range().0);
        if split.contains_offset(offset) && row_group.num_rows() != 0 {
            indices.push(index);
        }
    }
    indices
}
