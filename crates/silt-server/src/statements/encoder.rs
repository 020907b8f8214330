//! Encodes record batches as JSON, CSV or Arrow IPC chunks, up to a byte limit.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use arrow::ipc::writer::StreamWriter;
use axum::body::Bytes;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use silt_session::types::Column;
use silt_session::{Error, Result, types};

use super::request::ResultFormat;

/// A chunk is finished once it reaches this size.
const TARGET_CHUNK_BYTES: usize = 4 << 20;
/// The rows in one Arrow IPC message, and so the granularity at which the byte limit truncates Arrow results.
const ARROW_MESSAGE_ROWS: usize = 2048;

/// Consecutive rows of a result, encoded as one document.
pub struct Chunk {
    pub bytes: Bytes,
    /// The index in the result of the chunk's first row.
    pub row_offset: usize,
    pub row_count: usize,
}

/// Appends rows to the current chunk, and starts a new chunk at `TARGET_CHUNK_BYTES`.
pub struct ChunkEncoder<'a> {
    format: ResultFormat,
    columns: &'a [Column],
    finished_chunks: Vec<Chunk>,
    /// The current chunk, in JSON or CSV format.
    text_buffer: Vec<u8>,
    /// The current chunk, in Arrow format.
    arrow_writer: Option<StreamWriter<Vec<u8>>>,
    chunk_row_offset: usize,
    chunk_row_count: usize,
    remaining_bytes: usize,
}

impl<'a> ChunkEncoder<'a> {
    /// Creates an encoder that accepts rows up to a total of `byte_limit`.
    pub fn new(format: ResultFormat, columns: &'a [Column], byte_limit: usize) -> Self {
        Self {
            format,
            columns,
            finished_chunks: Vec::new(),
            text_buffer: Vec::new(),
            arrow_writer: None,
            chunk_row_offset: 0,
            chunk_row_count: 0,
            remaining_bytes: byte_limit,
        }
    }

    /// Appends the rows of `batch`. Returns `false` if the byte limit excluded any of them.
    pub fn append_batch(&mut self, batch: &RecordBatch) -> Result<bool> {
        match self.format {
            ResultFormat::ArrowStream => self.append_arrow_rows(batch),
            ResultFormat::JsonArray | ResultFormat::Csv => self.append_text_rows(batch),
        }
    }

    /// Finishes the current chunk, and returns all chunks. No chunk is empty.
    pub fn into_chunks(mut self) -> Result<Vec<Chunk>> {
        self.finish_chunk()?;
        Ok(self.finished_chunks)
    }

    fn append_text_rows(&mut self, batch: &RecordBatch) -> Result<bool> {
        let is_json = self.format == ResultFormat::JsonArray;
        for row_index in 0..batch.num_rows() {
            let values = batch
                .columns()
                .iter()
                .map(|array| format_value(array, row_index));
            let is_chunk_start = self.chunk_row_count == 0;
            let encoded_row = if is_json {
                format!(
                    "{}{}",
                    if is_chunk_start { '[' } else { ',' },
                    Value::from_iter(values)
                )
            } else if is_chunk_start && self.chunk_row_offset == 0 {
                let header =
                    format_csv_record(self.columns.iter().map(|column| Some(column.name.clone())));
                header + &format_csv_record(values)
            } else {
                format_csv_record(values)
            };
            let closing_bracket_bytes = usize::from(is_json && is_chunk_start);
            if !self.try_reserve_bytes(encoded_row.len() + closing_bracket_bytes) {
                return Ok(false);
            }
            self.text_buffer.extend(encoded_row.as_bytes());
            self.chunk_row_count += 1;
            if self.text_buffer.len() >= TARGET_CHUNK_BYTES {
                self.finish_chunk()?;
            }
        }
        Ok(true)
    }

    fn append_arrow_rows(&mut self, batch: &RecordBatch) -> Result<bool> {
        for row_offset in (0..batch.num_rows()).step_by(ARROW_MESSAGE_ROWS) {
            let slice = batch.slice(
                row_offset,
                ARROW_MESSAGE_ROWS.min(batch.num_rows() - row_offset),
            );
            let previous_length = self
                .arrow_writer
                .as_ref()
                .map_or(0, |writer| writer.get_ref().len());
            let mut writer = match self.arrow_writer.take() {
                Some(writer) => writer,
                None => StreamWriter::try_new(Vec::new(), slice.schema_ref())
                    .map_err(Error::internal)?,
            };
            writer.write(&slice).map_err(Error::internal)?;
            let new_length = writer.get_ref().len();
            if !self.try_reserve_bytes(new_length - previous_length) {
                writer.get_mut().truncate(previous_length);
                self.arrow_writer = Some(writer);
                return Ok(false);
            }
            self.arrow_writer = Some(writer);
            self.chunk_row_count += slice.num_rows();
            if new_length >= TARGET_CHUNK_BYTES {
                self.finish_chunk()?;
            }
        }
        Ok(true)
    }

    fn try_reserve_bytes(&mut self, byte_count: usize) -> bool {
        if byte_count > self.remaining_bytes {
            return false;
        }
        self.remaining_bytes -= byte_count;
        true
    }

    fn finish_chunk(&mut self) -> Result<()> {
        if self.chunk_row_count == 0 {
            return Ok(());
        }
        if self.format == ResultFormat::JsonArray {
            self.text_buffer.push(b']');
        }
        let mut bytes = match self.arrow_writer.take() {
            Some(writer) => writer.into_inner().map_err(Error::internal)?,
            None => std::mem::take(&mut self.text_buffer),
        };
        bytes.shrink_to_fit();
        let row_count = std::mem::take(&mut self.chunk_row_count);
        self.finished_chunks.push(Chunk {
            bytes: bytes.into(),
            row_offset: self.chunk_row_offset,
            row_count,
        });
        self.chunk_row_offset += row_count;
        Ok(())
    }
}

/// Formats a value as Databricks does, except that a timestamp keeps its microseconds. `None` is NULL.
fn format_value(array: &dyn Array, row_index: usize) -> Option<String> {
    if array.is_null(row_index) {
        return None;
    }
    match array.data_type() {
        DataType::Binary => Some(BASE64_STANDARD.encode(array.as_binary::<i32>().value(row_index))),
        DataType::Timestamp(TimeUnit::Microsecond, time_zone) => {
            let micros = array
                .as_primitive::<TimestampMicrosecondType>()
                .value(row_index);
            let Some(timestamp) = chrono::DateTime::from_timestamp_micros(micros) else {
                return types::format_value(array, row_index);
            };
            let pattern = if micros % 1000 == 0 {
                "%Y-%m-%dT%H:%M:%S%.3f"
            } else {
                "%Y-%m-%dT%H:%M:%S%.6f"
            };
            let suffix = if time_zone.is_some() { "Z" } else { "" };
            Some(format!("{}{suffix}", timestamp.format(pattern)))
        }
        _ => types::format_value(array, row_index),
    }
}

fn format_csv_record(values: impl Iterator<Item = Option<String>>) -> String {
    values.map(format_csv_field).collect::<Vec<_>>().join(",") + "\n"
}

/// NULL is `null`, so the string "null" is quoted.
fn format_csv_field(value: Option<String>) -> String {
    match value {
        None => "null".to_owned(),
        Some(string)
            if string.is_empty() || string == "null" || string.contains([',', '"', '\n', '\r']) =>
        {
            format!("\"{}\"", string.replace('"', "\"\""))
        }
        Some(string) => string,
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, BinaryArray, StringArray, TimestampMicrosecondArray};
    use arrow::ipc::reader::StreamReader;
    use silt_session::types::SqlType;

    use super::*;

    /// Encodes one STRING column. Returns the chunks, and whether all `values` were within `byte_limit`.
    fn encode_strings(
        format: ResultFormat,
        values: &[Option<&str>],
        byte_limit: usize,
    ) -> (Vec<Chunk>, bool) {
        let columns = [Column::new("s", SqlType::String)];
        let array: ArrayRef = Arc::new(StringArray::from(values.to_vec()));
        let mut encoder = ChunkEncoder::new(format, &columns, byte_limit);
        let is_complete = encoder
            .append_batch(&RecordBatch::try_from_iter([("s", array)]).unwrap())
            .unwrap();
        (encoder.into_chunks().unwrap(), is_complete)
    }

    #[test]
    fn json_byte_limit_includes_the_closing_bracket() {
        let values = [Some("a"), None];
        let expected_json = r#"[["a"],[null]]"#;
        let (chunks, is_complete) =
            encode_strings(ResultFormat::JsonArray, &values, expected_json.len());
        assert!(is_complete);
        assert_eq!(chunks[0].bytes, expected_json);
        let (chunks, is_complete) =
            encode_strings(ResultFormat::JsonArray, &values, expected_json.len() - 1);
        assert!(!is_complete);
        assert_eq!(chunks[0].bytes, r#"[["a"]]"#);
    }

    #[test]
    fn csv_distinguishes_null_from_strings() {
        let values = [None, Some("null"), Some(""), Some("a\"b"), Some("c")];
        let (chunks, _) = encode_strings(ResultFormat::Csv, &values, usize::MAX);
        assert_eq!(chunks[0].bytes, "s\nnull\n\"null\"\n\"\"\n\"a\"\"b\"\nc\n");
    }

    #[test]
    fn csv_header_is_only_in_the_first_chunk() {
        let large_value = "x".repeat(TARGET_CHUNK_BYTES);
        let (chunks, _) = encode_strings(
            ResultFormat::Csv,
            &[Some(&large_value), Some("y")],
            usize::MAX,
        );
        assert_eq!(chunks.len(), 2);
        assert!(chunks[0].bytes.starts_with(b"s\nx"));
        assert_eq!(chunks[1].bytes, "y\n");
        assert_eq!(chunks[1].row_offset, 1);
    }

    #[test]
    fn truncated_arrow_chunk_is_a_valid_stream() {
        let values = vec![Some("0123456789"); 2 * ARROW_MESSAGE_ROWS];
        let (chunks, is_complete) =
            encode_strings(ResultFormat::ArrowStream, &values, 20 * ARROW_MESSAGE_ROWS);
        assert!(!is_complete);
        assert_eq!(chunks[0].row_count, ARROW_MESSAGE_ROWS);
        let reader = StreamReader::try_new(&chunks[0].bytes[..], None).unwrap();
        assert_eq!(
            reader.map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
            ARROW_MESSAGE_ROWS
        );
    }

    #[test]
    fn formats_timestamps_and_binary_values() {
        let timestamps = TimestampMicrosecondArray::from(vec![1_000, 1_001]);
        assert_eq!(
            format_value(&timestamps, 0).unwrap(),
            "1970-01-01T00:00:00.001"
        );
        assert_eq!(
            format_value(&timestamps.with_timezone("UTC"), 1).unwrap(),
            "1970-01-01T00:00:00.001001Z"
        );
        assert_eq!(
            format_value(&BinaryArray::from_vec(vec![&[0, 255]]), 0).unwrap(),
            "AP8="
        );
    }
}
