//! The query of a load, which reads the rows of source files and their `_metadata`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use silt_types::{
    Column, Error, ErrorClass, FileMeta, Result, SqlType, catch_panic, to_arrow_schema,
};

use crate::bind::{Binder, BoundQuery};
use crate::frame::{ColumnId, EvalBatch, Operand};
use crate::plan::{Plan, PlanNode};
use crate::sources::create_batch;
use crate::value::{Value, build_array};
use crate::{Batches, QuerySettings, Relation, Source, engine, syntax, types};

type FileBatches = Box<dyn Iterator<Item = Result<(RecordBatch, FileMeta)>> + Send>;

/// The name of the hidden column that describes a row's source file.
pub const METADATA_COLUMN_NAME: &str = "_metadata";

/// Returns the definition of `_metadata`.
pub fn create_metadata_column() -> Column {
    let fields = [
        ("file_path", SqlType::String),
        ("file_name", SqlType::String),
        ("file_size", SqlType::Long),
        ("file_block_start", SqlType::Long),
        ("file_block_length", SqlType::Long),
        ("file_modification_time", SqlType::Timestamp),
    ];
    Column::new(METADATA_COLUMN_NAME, types::create_struct_type(fields))
}

/// Returns the `_metadata` of `file`, repeated `row_count` times.
pub fn create_metadata_array(file: &FileMeta, row_count: usize) -> Result<ArrayRef> {
    create_metadata_operand(file)?.to_array(row_count)
}

fn create_metadata_operand(file: &FileMeta) -> Result<Operand> {
    let size = Value::Int(file.size as i64);
    let fields = vec![
        file.url.as_str().into(),
        file.name().into(),
        size.clone(),
        Value::Int(0),
        size,
        file.modified.into(),
    ];
    build_array(
        &create_metadata_column().ty.to_arrow(),
        [&Value::List(fields)],
    )
    .map(Operand::new_constant)
}

/// A compiled query whose only table is the load's source.
pub struct Transform {
    query: syntax::Query,
    settings: QuerySettings,
    input: Vec<Column>,
    bound: BoundQuery,
    schema: SchemaRef,
    /// The index and id of each scanned column that the query references. `_metadata` is last.
    referenced_columns: Vec<(usize, ColumnId)>,
    is_row_wise: bool,
}

impl Transform {
    /// Compiles `query` for source files with the columns `input`.
    pub fn compile(
        query: &syntax::Query,
        input: &[Column],
        settings: &QuerySettings,
    ) -> Result<Self> {
        catch_panic(ErrorClass::Internal, || {
            let query = query.clone();
            let files: Arc<dyn Source> = Arc::new(LoadSource {
                input: input.to_vec(),
                batches: Mutex::new(None),
            });
            let mut bound = bind_load_query(&query, settings, &files)?;
            let leaf = std::iter::successors(Some(&bound.plan), |plan| plan.inputs.first()).last();
            let reads_files = matches!(leaf.map(|plan| &plan.node), Some(PlanNode::Scan(source, _)) if Arc::ptr_eq(source, &files));
            let is_row_wise = reads_files && bound.plan.is_row_wise();
            if is_row_wise {
                prune_projections(&mut bound.plan, &bound.output_ids);
            }
            let mut referenced = BTreeSet::new();
            bound.plan.collect_columns(&mut referenced);
            let referenced_columns = bound
                .scanned_ids
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, id)| referenced.contains(id))
                .collect();
            let schema = to_arrow_schema(&bound.columns);
            Ok(Self {
                query,
                settings: settings.clone(),
                input: input.to_vec(),
                bound,
                schema,
                referenced_columns,
                is_row_wise,
            })
        })
    }

    /// Returns the output columns.
    pub fn columns(&self) -> &[Column] {
        &self.bound.columns
    }

    /// Returns the indices of the referenced input columns. The content of the others is ignored.
    pub fn get_input_indices(&self) -> Vec<usize> {
        self.referenced_columns
            .iter()
            .map(|(index, _)| *index)
            .filter(|&index| index < self.input.len())
            .collect()
    }

    /// Returns `true` if batches can be transformed separately.
    pub fn is_row_wise(&self) -> bool {
        self.is_row_wise
    }

    /// Transforms `batch` on the caller's thread. It has all input columns, without `_metadata`.
    pub fn transform_batch(&self, batch: &RecordBatch, file: &FileMeta) -> Result<RecordBatch> {
        let result = catch_panic(ErrorClass::Internal, || {
            let mut scanned = EvalBatch::new(batch.num_rows());
            for &(index, id) in &self.referenced_columns {
                let is_data = index < self.input.len();
                scanned.columns.insert(
                    id,
                    if is_data {
                        batch.column(index).clone().into()
                    } else {
                        create_metadata_operand(file)?
                    },
                );
            }
            let frame = self.bound.plan.evaluate_batch(scanned)?;
            let arrays = self
                .bound
                .output_ids
                .iter()
                .map(|id| frame.columns[id].to_array(frame.row_count));
            create_batch(
                &self.schema,
                arrays.collect::<Result<_>>()?,
                frame.row_count,
            )
        });
        result.map_err(|error| error.with_file(file.format_display_path()))
    }

    /// Runs the query over all batches. It need not be row-wise.
    pub fn transform_stream(&self, input: FileBatches) -> Result<Batches> {
        catch_panic(ErrorClass::Internal, || {
            let files: Arc<dyn Source> = Arc::new(LoadSource {
                input: self.input.clone(),
                batches: Mutex::new(Some(input)),
            });
            let bound = bind_load_query(&self.query, &self.settings, &files)?;
            engine::execute_plan(&bound.plan, &bound.columns)
        })
    }
}

/// Removes from a row-wise plan every projected value that does not contribute to `output_ids`.
///
/// A load must know whether `_rescued_data` reaches the table. If it does not, an invalid value has to be an error.
fn prune_projections(mut plan: &mut Plan, output_ids: &[ColumnId]) {
    let mut required: BTreeSet<_> = output_ids.iter().copied().collect();
    loop {
        match &mut plan.node {
            PlanNode::Project(values) => {
                values.retain(|(id, _)| required.contains(id));
                required = values
                    .iter()
                    .flat_map(|(_, value)| value.get_column_ids())
                    .collect();
            }
            PlanNode::Filter(value) | PlanNode::Explode(_, value) => {
                required.extend(value.get_column_ids())
            }
            _ => return,
        }
        plan = &mut plan.inputs[0];
    }
}

fn bind_load_query(
    query: &syntax::Query,
    settings: &QuerySettings,
    files: &Arc<dyn Source>,
) -> Result<BoundQuery> {
    let is_resolved = std::cell::Cell::new(false);
    let resolve = |relation: &Relation| match relation {
        Relation::LoadSource if !is_resolved.replace(true) => Ok(files.clone()),
        _ => Err(
            Error::unsupported("reading a second table in a load's SELECT")
                .with_hint("load the files into a table first, and join that"),
        ),
    };
    Binder::new(settings, &resolve).bind_top_level_query(query)
}

/// The rows of a load. They can be scanned once.
struct LoadSource {
    input: Vec<Column>,
    batches: Mutex<Option<FileBatches>>,
}

impl Source for LoadSource {
    fn columns(&self) -> Vec<Column> {
        self.input
            .iter()
            .cloned()
            .chain([create_metadata_column()])
            .collect()
    }

    fn hidden_column_count(&self) -> usize {
        1
    }

    fn scan(&self, projection: &[usize]) -> Result<Vec<Batches>> {
        let batches = self.batches.lock().map_err(Error::internal)?.take();
        let batches = batches.ok_or_else(|| Error::internal("a load's rows were read twice"))?;
        let schema = Arc::new(
            to_arrow_schema(&self.columns())
                .project(projection)
                .map_err(Error::internal)?,
        );
        let projection = projection.to_vec();
        let input_count = self.input.len();
        Ok(vec![Box::new(batches.map(move |item| {
            let (batch, file) = item?;
            let rows = batch.num_rows();
            let column = |&index: &usize| {
                if index < input_count {
                    Ok(batch.column(index).clone())
                } else {
                    create_metadata_array(&file, rows)
                }
            };
            create_batch(
                &schema,
                projection.iter().map(column).collect::<Result<_>>()?,
                rows,
            )
        }))])
    }
}
