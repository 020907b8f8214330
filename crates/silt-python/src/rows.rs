//! A statement's result in memory: as an Arrow stream, as Python values, and as strings.

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchIterator};
use arrow::datatypes::*;
use arrow::ffi_stream::FFI_ArrowArrayStream;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict};
use silt_session::types::{Column, SqlType, to_arrow_schema};
use silt_session::{Error, Result, StatementHandle, StatementResult, types};

use crate::data_type::format_ddl;
use crate::error::to_exception;

#[pyclass(frozen, module = "silt._native")]
#[derive(Default)]
pub struct Rows {
    pub columns: Vec<Column>,
    pub batches: Vec<RecordBatch>,
    #[pyo3(get, name = "notes")]
    pub warnings: Vec<String>,
    pub failure: Option<Error>,
}

impl Rows {
    /// Reads all rows of `result`.
    pub fn collect_result(result: StatementResult, progress: &StatementHandle) -> Result<Self> {
        let mut batches = Vec::new();
        for batch in result.batches {
            // The row of a load reports a commit, which an interrupt cannot undo.
            if result.load_metrics.is_none() {
                progress.cancellation.check_cancelled()?;
            }
            batches.push(batch?);
        }
        Ok(Self {
            columns: result.columns,
            batches,
            warnings: result.warnings,
            failure: result.failure,
        })
    }

    fn iter_rows(&self) -> impl Iterator<Item = (&RecordBatch, usize)> {
        self.batches
            .iter()
            .flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)))
    }
}

#[pymethods]
impl Rows {
    /// The name and DDL type of each column.
    #[getter]
    fn columns(&self) -> Vec<(String, String)> {
        self.columns
            .iter()
            .map(|column| (column.name.clone(), format_ddl(&column.ty)))
            .collect()
    }

    /// The error of a statement that failed, even if it has rows to show.
    #[getter]
    fn failure(&self) -> Option<PyErr> {
        self.failure.as_ref().map(to_exception)
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    #[pyo3(name = "arrow_stream")]
    fn export_arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(
            self.batches.clone().into_iter().map(Ok),
            to_arrow_schema(&self.columns),
        );
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }

    #[pyo3(name = "text")]
    fn format_rows(&self, limit: usize) -> Vec<Vec<Option<String>>> {
        let rows = self.iter_rows().take(limit);
        rows.map(|(batch, row)| {
            batch
                .columns()
                .iter()
                .map(|array| types::format_value(array, row))
                .collect()
        })
        .collect()
    }

    /// `constructors` is the module that constructs the values for which Python has no built-in type.
    #[pyo3(name = "values")]
    fn convert_rows<'py>(
        &self,
        constructors: &Bound<'py, PyAny>,
    ) -> PyResult<Vec<Vec<Bound<'py, PyAny>>>> {
        let mut rows = Vec::new();
        for (batch, row) in self.iter_rows() {
            constructors.py().check_signals()?;
            let columns = self.columns.iter().zip(batch.columns());
            rows.push(
                columns
                    .map(|(column, array)| convert_value(constructors, &column.ty, array, row))
                    .collect::<PyResult<_>>()?,
            );
        }
        Ok(rows)
    }
}

fn convert_array<'py>(
    constructors: &Bound<'py, PyAny>,
    ty: &SqlType,
    array: &dyn Array,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    (0..array.len())
        .map(|row| convert_value(constructors, ty, array, row))
        .collect()
}

fn convert_value<'py>(
    constructors: &Bound<'py, PyAny>,
    ty: &SqlType,
    array: &dyn Array,
    row: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let py = constructors.py();
    let get_micros = || array.as_primitive::<TimestampMicrosecondType>().value(row);
    match ty {
        _ if array.is_null(row) => Ok(py.None().into_bound(py)),
        SqlType::Void => Ok(py.None().into_bound(py)),
        SqlType::Boolean => array.as_boolean().value(row).into_bound_py_any(py),
        SqlType::Byte => array
            .as_primitive::<Int8Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::Short => array
            .as_primitive::<Int16Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::Int => array
            .as_primitive::<Int32Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::Long => array
            .as_primitive::<Int64Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::Float => array
            .as_primitive::<Float32Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::Double => array
            .as_primitive::<Float64Type>()
            .value(row)
            .into_bound_py_any(py),
        SqlType::String | SqlType::Variant => types::format_value(array, row).into_bound_py_any(py),
        SqlType::Binary => Ok(PyBytes::new(py, array.as_binary::<i32>().value(row)).into_any()),
        SqlType::Decimal { .. } => {
            constructors.call_method1("decimal", (types::format_value(array, row),))
        }
        SqlType::Date => {
            constructors.call_method1("date", (array.as_primitive::<Date32Type>().value(row),))
        }
        SqlType::Timestamp => constructors.call_method1("timestamp", (get_micros(),)),
        SqlType::TimestampNtz => constructors.call_method1("timestamp_ntz", (get_micros(),)),
        SqlType::Array { element, .. } => {
            convert_array(constructors, element, &array.as_list::<i32>().value(row))?
                .into_bound_py_any(py)
        }
        SqlType::Map { key, value, .. } => {
            let entries = array.as_map().value(row);
            let keys = convert_array(constructors, key, entries.column(0))?;
            let values = convert_array(constructors, value, entries.column(1))?;
            let dict = PyDict::new(py);
            for (key, value) in keys.into_iter().zip(values) {
                dict.set_item(key, value)?;
            }
            Ok(dict.into_any())
        }
        SqlType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let values =
                members.map(|(field, array)| convert_value(constructors, &field.ty, array, row));
            let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
            constructors.call_method1("Row", (names, values.collect::<PyResult<Vec<_>>>()?))
        }
    }
}
