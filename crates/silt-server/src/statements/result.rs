//! A statement's result: its encoded chunks and its manifest.

use serde_json::{Value, json};
use silt_session::types::{Column, SqlType};
use silt_session::{Error, ErrorClass, Result, StatementHandle, StatementResult};

use super::encoder::{Chunk, ChunkEncoder};
use super::request::{Disposition, ExecuteRequest, ResultFormat};

const MAX_INLINE_BYTES: usize = 25 << 20;
const MAX_EXTERNAL_LINKS_BYTES: usize = 256 << 20;

/// A statement's rows, encoded as the chunks that the client fetches.
pub struct EncodedResult {
    pub format: ResultFormat,
    pub disposition: Disposition,
    pub chunks: Vec<Chunk>,
    pub warnings: Vec<String>,
    columns: Vec<Column>,
    is_truncated: bool,
}

impl EncodedResult {
    /// Encodes `statement_result`, and stops reading it at the row or byte limit of `request`.
    pub fn encode(
        statement_result: StatementResult,
        request: &ExecuteRequest,
        progress: &StatementHandle,
    ) -> Result<Self> {
        let StatementResult {
            columns,
            batches,
            warnings,
            ..
        } = statement_result;
        let max_bytes = match request.disposition {
            Disposition::Inline => MAX_INLINE_BYTES,
            Disposition::ExternalLinks => MAX_EXTERNAL_LINKS_BYTES,
        };
        let byte_limit = request.byte_limit.unwrap_or(usize::MAX);
        let mut encoder = ChunkEncoder::new(request.format, &columns, byte_limit.min(max_bytes));
        let mut remaining_rows = request.row_limit.unwrap_or(usize::MAX);
        let mut is_truncated = false;
        for (batch_index, batch) in batches.enumerate() {
            // A statement that has committed returns one batch, and must not be reported as cancelled.
            if batch_index > 0 {
                progress.cancellation.check_cancelled()?;
            }
            let batch = batch?;
            let row_count = batch.num_rows().min(remaining_rows);
            remaining_rows -= row_count;
            let is_within_byte_limit = encoder.append_batch(&batch.slice(0, row_count))?;
            if !is_within_byte_limit
                && request.disposition == Disposition::Inline
                && byte_limit > max_bytes
            {
                return Err(Error::new(
                    ErrorClass::LimitExceeded,
                    "the result exceeds the INLINE limit of 25 MiB",
                )
                .with_hint(
                    "set `disposition` to EXTERNAL_LINKS, or set `row_limit` or `byte_limit`",
                ));
            }
            if !is_within_byte_limit || row_count < batch.num_rows() {
                is_truncated = true;
                break;
            }
        }
        let chunks = encoder.into_chunks()?;
        Ok(Self {
            format: request.format,
            disposition: request.disposition,
            chunks,
            warnings,
            columns,
            is_truncated,
        })
    }

    /// Returns the total size of the chunks.
    pub fn byte_count(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes.len()).sum()
    }

    /// Returns the API's `manifest` object.
    pub fn build_manifest(&self) -> Value {
        let columns: Vec<_> = self
            .columns
            .iter()
            .enumerate()
            .map(|(position, column)| build_column_info(position, column))
            .collect();
        let chunks: Vec<_> = (0..self.chunks.len())
            .map(|chunk_index| self.build_chunk_info(chunk_index))
            .collect();
        json!({
            "format": self.format,
            "schema": {"column_count": columns.len(), "columns": columns},
            "total_chunk_count": self.chunks.len(),
            "total_row_count": self.chunks.iter().map(|chunk| chunk.row_count).sum::<usize>(),
            "total_byte_count": self.byte_count(),
            "truncated": self.is_truncated,
            "chunks": chunks,
        })
    }

    /// Returns the API's description of the chunk `chunk_index`, without its data.
    pub fn build_chunk_info(&self, chunk_index: usize) -> Value {
        let Chunk {
            bytes,
            row_offset,
            row_count,
        } = &self.chunks[chunk_index];
        json!({"chunk_index": chunk_index, "row_offset": row_offset, "row_count": row_count, "byte_count": bytes.len()})
    }
}

fn build_column_info(position: usize, column: &Column) -> Value {
    let type_name = match column.ty {
        SqlType::Boolean => "BOOLEAN",
        SqlType::Byte => "BYTE",
        SqlType::Short => "SHORT",
        SqlType::Int => "INT",
        SqlType::Long => "LONG",
        SqlType::Float => "FLOAT",
        SqlType::Double => "DOUBLE",
        SqlType::Decimal { .. } => "DECIMAL",
        SqlType::String | SqlType::Variant => "STRING",
        SqlType::Binary => "BINARY",
        SqlType::Date => "DATE",
        SqlType::Timestamp | SqlType::TimestampNtz => "TIMESTAMP",
        SqlType::Void => "NULL",
        SqlType::Array { .. } => "ARRAY",
        SqlType::Map { .. } => "MAP",
        SqlType::Struct(_) => "STRUCT",
    };
    let mut column_info = json!({"name": column.name, "position": position, "type_name": type_name, "type_text": column.ty.to_string()});
    if let SqlType::Decimal { precision, scale } = column.ty {
        column_info["type_precision"] = precision.into();
        column_info["type_scale"] = scale.into();
    }
    column_info
}
