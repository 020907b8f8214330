//! The result of a statement.

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use silt_load::LoadMetrics;
use silt_spark::Batches;
use silt_types::builder::{ColumnBuilder, ValueBuffer};
use silt_types::{Column, Error, Result, SqlType, ddl, to_arrow_schema};

const MAX_BATCH_ROWS: usize = 8192;
/// The maximum number of failed files that get their own warning.
const MAX_FILE_WARNINGS: usize = 20;
const LOAD_RESULT_SCHEMA: &str = "num_affected_rows BIGINT, num_inserted_rows BIGINT, \
    num_skipped_corrupt_files BIGINT, num_loaded_files BIGINT, num_skipped_files BIGINT, num_modified_files BIGINT, \
    num_rescued_rows BIGINT, version BIGINT";

/// The rows and warnings of a statement.
pub struct StatementResult {
    /// Empty for a statement that has no result set.
    pub columns: Vec<Column>,
    /// The rows of a query are computed as they are read.
    pub batches: Batches,
    pub warnings: Vec<String>,
    /// The metrics, if the statement is a load.
    pub load_metrics: Option<LoadMetrics>,
    /// The error of a statement that failed but has rows to show.
    pub failure: Option<Error>,
}

/// A value of a result that is not computed by the query engine.
pub enum ResultValue {
    Null,
    Boolean(bool),
    /// A BIGINT, or a TIMESTAMP in microseconds.
    Integer(i64),
    String(String),
    List(Vec<String>),
    Map(Vec<(String, String)>),
}

/// Creates a row of [`ResultValue`]s from values of different types.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::ResultValue::from($value)),*] };
}

macro_rules! impl_from_value {
    ($($source:ty => $convert:expr;)*) => {
        $(impl From<$source> for ResultValue {
            fn from(value: $source) -> Self {
                $convert(value)
            }
        })*
    };
}

impl_from_value! {
    bool => ResultValue::Boolean;
    i64 => ResultValue::Integer;
    u64 => |number| ResultValue::Integer(number as i64);
    String => ResultValue::String;
    &str => |value: &str| ResultValue::String(value.to_owned());
    Vec<String> => ResultValue::List;
    Vec<(String, String)> => ResultValue::Map;
}

impl<T: Into<ResultValue>> From<Option<T>> for ResultValue {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl ResultValue {
    fn append_to(self, builder: &mut ColumnBuilder) {
        match (self, &mut builder.values) {
            (Self::String(value), _) => return builder.push_bytes(value.as_bytes()),
            (Self::Boolean(value), ValueBuffer::Boolean(values)) => values.push(value),
            (Self::Integer(value), ValueBuffer::Long(values)) => values.push(value),
            (Self::List(elements), ValueBuffer::Repeated { children, .. }) => {
                for element in elements {
                    children[0].push_bytes(element.as_bytes());
                }
            }
            (Self::Map(entries), ValueBuffer::Repeated { children, .. }) => {
                for (key, value) in entries {
                    children[0].push_bytes(key.as_bytes());
                    children[1].push_bytes(value.as_bytes());
                }
            }
            _ => return builder.push_null(),
        }
        builder.finish_row();
    }
}

/// Converts `rows` to batches on demand.
pub(crate) fn convert_rows_to_batches(
    columns: Vec<Column>,
    rows: impl Iterator<Item = Result<Vec<ResultValue>>> + Send + 'static,
) -> Batches {
    let mut rows = rows.peekable();
    Box::new(std::iter::from_fn(move || {
        rows.peek()?;
        Some(collect_batch(&columns, rows.by_ref().take(MAX_BATCH_ROWS)))
    }))
}

fn collect_batch(
    columns: &[Column],
    rows: impl Iterator<Item = Result<Vec<ResultValue>>>,
) -> Result<RecordBatch> {
    let mut builders: Vec<_> = columns.iter().map(ColumnBuilder::from_column).collect();
    let mut row_count = 0;
    for row in rows {
        for (value, builder) in row?.into_iter().zip(&mut builders) {
            value.append_to(builder);
        }
        row_count += 1;
    }
    let arrays = builders
        .iter_mut()
        .map(|builder| builder.finish(row_count))
        .collect::<Result<_>>()?;
    create_batch(columns, arrays, row_count)
}

/// Creates a batch, which has `row_count` rows even if it has no columns.
pub(crate) fn create_batch(
    columns: &[Column],
    arrays: Vec<ArrayRef>,
    row_count: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(row_count));
    RecordBatch::try_new_with_options(to_arrow_schema(columns), arrays, &options)
        .map_err(Error::internal)
}

impl StatementResult {
    /// Creates a result without warnings.
    pub fn new(columns: Vec<Column>, batches: Batches) -> Self {
        Self {
            columns,
            batches,
            warnings: Vec::new(),
            load_metrics: None,
            failure: None,
        }
    }

    /// Creates the result of a statement that has no result set.
    pub fn empty() -> Self {
        Self::new(Vec::new(), Box::new(std::iter::empty()))
    }

    /// Creates a result from `rows` and the DDL of their columns.
    pub fn from_rows(
        schema_ddl: &str,
        rows: impl IntoIterator<Item = Vec<ResultValue>>,
    ) -> Result<Self> {
        let columns = ddl::parse_columns(schema_ddl)?;
        let rows: Vec<_> = rows.into_iter().map(Ok).collect();
        Ok(Self::new(
            columns.clone(),
            convert_rows_to_batches(columns, rows.into_iter()),
        ))
    }

    /// Creates one row with a BIGINT column for each name.
    pub(crate) fn from_counts(counts: &[(impl AsRef<str>, u64)]) -> Self {
        let columns: Vec<_> = counts
            .iter()
            .map(|(name, _)| Column::new(name.as_ref(), SqlType::Long))
            .collect();
        let row: Vec<_> = counts.iter().map(|&(_, count)| count.into()).collect();
        Self::new(
            columns.clone(),
            convert_rows_to_batches(columns, std::iter::once(Ok(row))),
        )
    }

    pub(crate) fn from_inserted_rows(row_count: u64) -> Self {
        Self::from_counts(&[
            ("num_affected_rows", row_count),
            ("num_inserted_rows", row_count),
        ])
    }

    pub(crate) fn with_warning(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Creates the result of a load. Each failed file is a warning, except that with `fails_on_file_error` the first
    /// is the statement's failure.
    pub fn from_load_metrics(metrics: LoadMetrics, fails_on_file_error: bool) -> Result<Self> {
        let row = row![
            metrics.row_count,
            metrics.row_count,
            metrics.failed_files.len() as u64,
            metrics.loaded_file_count,
            metrics.skipped_file_count,
            metrics.modified_file_count,
            metrics.rescued_row_count,
            metrics.version
        ];
        let mut result = Self::from_rows(LOAD_RESULT_SCHEMA, [row])?;
        result.warnings.clone_from(&metrics.warnings);
        if metrics.rescued_row_count > 0 {
            result.warnings.push(format!(
                "{} row(s) have something that did not fit, kept in the rescued data column",
                metrics.rescued_row_count
            ));
        }
        let mut errors = metrics.failed_files.iter().map(|(_, error)| error);
        if fails_on_file_error {
            result.failure = errors.next().cloned();
        }
        for error in errors.by_ref().take(MAX_FILE_WARNINGS) {
            result
                .warnings
                .push(format!("left out a bad file: {error}"));
        }
        let unlisted_count = errors.count();
        if unlisted_count > 0 {
            result.warnings.push(format!(
                "left out {unlisted_count} more bad files, which load_history lists"
            ));
        }
        result.load_metrics = Some(metrics);
        Ok(result)
    }
}
