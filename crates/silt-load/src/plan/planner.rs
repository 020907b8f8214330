//! Derives the read schema, the transformation and the table's new metadata from the inferred schema.

use silt_formats::{HeaderPolicy, ReadOptions, ReadSchema, UnknownColumnPolicy};
use silt_parser::LoadQuery;
use silt_table::{ColumnGeneration, TableMetadata};
use silt_types::infer::{InferenceOptions, InferredFields};
use silt_types::{
    Column, Error, ErrorClass, Result, SqlType, TypeSource, cast, ddl, find_column, is_same_name,
    schema_adapter, to_arrow_schema,
};

use super::hints::apply_schema_hint;
use super::infer::InferredSchema;
use super::stage_plan::{CompiledPlan, ReaderConfig, StagePlan, TransformPlan};
use crate::context::ResolvedLoad;
use crate::engine::Transform;
use crate::options::SchemaEvolutionMode;

const DEFAULT_RESCUE_COLUMN: &str = "_rescued_data";

/// The inputs of planning that do not depend on the content of the files. It does no I/O.
pub(crate) struct LoadPlanner<'a> {
    load: &'a ResolvedLoad<'a>,
    reader: &'a ReaderConfig,
    read_options: &'a ReadOptions,
    /// The table's metadata before the load, or its initial metadata if it does not exist.
    current_metadata: TableMetadata,
    is_new_table: bool,
    partition_fields: InferredFields,
    /// The source columns that the table or the `schema` option fixes.
    pub known_columns: Vec<Column>,
    pub header: HeaderPolicy,
}

impl<'a> LoadPlanner<'a> {
    /// `table_metadata` is `None` if the table does not exist.
    pub fn new(
        load: &'a ResolvedLoad<'a>,
        reader: &'a ReaderConfig,
        read_options: &'a ReadOptions,
        table_metadata: Option<&TableMetadata>,
        partition_fields: InferredFields,
    ) -> Result<Self> {
        let spec = load.spec;
        let current_metadata = table_metadata
            .or(spec.new_table.as_ref())
            .cloned()
            .unwrap_or_default();
        let stored_columns = if spec.select.is_none() {
            current_metadata.columns.clone()
        } else if load.policy.schema.has_incremental_transform {
            current_metadata.get_source_columns()?
        } else {
            Vec::new()
        };
        let mut planner = Self {
            load,
            reader,
            read_options,
            current_metadata,
            is_new_table: table_metadata.is_none(),
            partition_fields,
            known_columns: if stored_columns.is_empty() {
                spec.options.schema.clone()
            } else {
                stored_columns
            },
            header: HeaderPolicy::default(),
        };
        planner.header = planner.create_header()?;
        Ok(planner)
    }

    /// Returns `true` if no plan is possible before the files are sampled.
    pub fn requires_inference(&self) -> bool {
        self.known_columns.is_empty() && self.may_add_columns()
    }

    /// Returns `true` if an unknown source column is added to the schema.
    pub fn may_add_columns(&self) -> bool {
        self.get_source_column_policy() == UnknownColumnPolicy::AddColumns
    }

    /// Creates and compiles the plan of a stage, given the `inferred` schema of the source.
    pub fn create_plan(&self, inferred: &InferredSchema) -> Result<CompiledPlan> {
        let ResolvedLoad {
            spec,
            context,
            policy,
        } = self.load;
        let mut read_schema = self.create_read_schema(inferred)?;
        let (mut transform, compiled_query) = spec
            .select
            .as_ref()
            .map(|query| self.plan_transform(query, &mut read_schema))
            .transpose()?
            .unzip();
        let output_schema = transform
            .as_mut()
            .map_or(&mut read_schema, |transform| &mut transform.output_schema);
        let mut metadata = self.current_metadata.clone();
        metadata.columns = finalize_columns(&output_schema.columns);
        output_schema.presence_tracked_indices = (0..metadata.columns.len())
            .filter(|&index| {
                metadata
                    .get_column_generation(&metadata.columns[index])
                    .is_some()
            })
            .collect();
        if policy.schema.has_incremental_transform {
            metadata.set_source_columns(&finalize_columns(&read_schema.columns));
        }
        if policy.schema.has_target_table
            && (self.is_new_table || metadata.columns != self.current_metadata.columns)
        {
            metadata.validate_and_upgrade_protocol(if self.is_new_table {
                None
            } else {
                Some(&self.current_metadata)
            })?;
        }
        let partition_column_indices = self
            .partition_fields
            .names()
            .filter_map(|name| find_column(&read_schema.columns, name))
            .collect();
        let stage_plan = StagePlan {
            reader: self.reader.clone(),
            read_schema,
            partition_discovery: policy.partition_discovery.clone(),
            partition_column_indices,
            transform,
            table_metadata: metadata,
            expectations: spec.expectations.clone(),
            file_errors: policy.file_errors,
            diverts_violations: policy.is_validation,
            created_at_micros: silt_types::clock::now_micros(),
        };
        CompiledPlan::with_compiled_query(stage_plan, compiled_query, &*context.compiler)
    }

    fn get_rescue_column_name(&self) -> Option<&str> {
        let default_name = self
            .load
            .policy
            .schema
            .rescues_by_default
            .then_some(DEFAULT_RESCUE_COLUMN);
        self.read_options
            .rescued_data_column
            .as_deref()
            .or(default_name)
    }

    fn is_computed(&self, column: &Column) -> bool {
        matches!(
            self.current_metadata.get_column_generation(column),
            Some(ColumnGeneration::Generated(_) | ColumnGeneration::Identity(_))
        )
    }

    /// Returns `false` for a column that the table, the reader or a partition directory fills.
    fn accepts_positional_value(&self, column: &Column) -> bool {
        let rescue_column = self.get_rescue_column_name().unwrap_or_default();
        let reserved_names = [
            DEFAULT_RESCUE_COLUMN,
            rescue_column,
            &self.read_options.corrupt_record_column,
        ];
        !self.is_computed(column)
            && !reserved_names
                .iter()
                .any(|name| is_same_name(name, &column.name))
            && self.partition_fields.get(&column.name).is_none()
    }

    /// Returns the indices of the columns that the values of a record, or of a query, fill in order.
    fn get_positional_indices(&self, columns: &[Column]) -> Result<Vec<usize>> {
        let names = self.load.spec.by_position.as_deref().unwrap_or_default();
        if names.is_empty() {
            return Ok((0..columns.len())
                .filter(|&index| self.accepts_positional_value(&columns[index]))
                .collect());
        }
        ddl::check_names(names.iter().map(String::as_str))?;
        let mut indices = Vec::new();
        for name in names {
            let Some(index) =
                find_column(columns, name).filter(|&index| !self.is_computed(&columns[index]))
            else {
                let message = format!("the table has no column `{name}` that accepts values");
                return Err(Error::new(ErrorClass::UnresolvedColumn, message));
            };
            indices.push(index);
        }
        Ok(indices)
    }

    fn create_header(&self) -> Result<HeaderPolicy> {
        let expects_header = self.load.policy.schema.expects_header;
        let is_by_position = self.load.spec.by_position.is_some();
        let has_known_columns = !self.known_columns.is_empty();
        if self.load.spec.select.is_some() {
            let columns = if has_known_columns {
                &self.known_columns
            } else {
                &self.current_metadata.columns
            };
            // The output names of a query match a header only by chance, so they do not override `expects_header`.
            let has_no_names = is_by_position || (expects_header && !has_known_columns);
            let indices = if has_no_names {
                Vec::new()
            } else {
                self.get_positional_indices(columns)?
            };
            return Ok(HeaderPolicy {
                column_names: indices
                    .iter()
                    .map(|&index| columns[index].name.clone())
                    .collect(),
                has_header_if_unmatched: Some(expects_header),
                positional_indices: None,
                match_by_position: false,
            });
        }
        let indices = self.get_positional_indices(&self.known_columns)?;
        let has_positions = is_by_position
            || (has_known_columns && find_column(&self.known_columns, "_c0").is_none());
        Ok(HeaderPolicy {
            column_names: indices
                .iter()
                .map(|&index| self.known_columns[index].name.clone())
                .collect(),
            has_header_if_unmatched: if expects_header && !indices.is_empty() {
                None
            } else {
                Some(expects_header)
            },
            positional_indices: has_positions.then_some(indices),
            match_by_position: is_by_position,
        })
    }

    /// Returns what a column that is not in `columns` leads to.
    fn get_unknown_column_policy(&self, columns: &[Column]) -> UnknownColumnPolicy {
        let has_columns = !columns.is_empty();
        if self.read_options.fail_on_unknown_fields && has_columns {
            return UnknownColumnPolicy::Fail(ErrorClass::UnknownField);
        }
        match self.load.policy.schema.evolution_mode {
            None if has_columns && self.get_rescue_column_name().is_some() => {
                UnknownColumnPolicy::Rescue
            }
            None => UnknownColumnPolicy::Fail(ErrorClass::SchemaMismatch),
            Some(_) if !has_columns => UnknownColumnPolicy::AddColumns,
            Some(SchemaEvolutionMode::AddNewColumns) => UnknownColumnPolicy::AddColumns,
            Some(SchemaEvolutionMode::Rescue) => UnknownColumnPolicy::Rescue,
            Some(SchemaEvolutionMode::FailOnNewColumns) => {
                UnknownColumnPolicy::Fail(ErrorClass::UnknownField)
            }
            Some(SchemaEvolutionMode::None) => UnknownColumnPolicy::Ignore,
        }
    }

    fn get_source_column_policy(&self) -> UnknownColumnPolicy {
        if self.load.policy.schema.always_infers_transform_input {
            return UnknownColumnPolicy::AddColumns;
        }
        self.get_unknown_column_policy(&self.known_columns)
    }

    fn create_read_schema(&self, inferred: &InferredSchema) -> Result<ReadSchema> {
        let mut column_policy = self.get_source_column_policy();
        let mut columns = self.known_columns.clone();
        match column_policy {
            UnknownColumnPolicy::AddColumns => self.add_inferred_columns(&mut columns, inferred)?,
            UnknownColumnPolicy::Fail(class) => {
                if let Some(name) = self
                    .partition_fields
                    .names()
                    .find(|name| find_column(&columns, name).is_none())
                {
                    return Err(create_unknown_column_error(class, name).with_hint(
                        "a `key=value` directory provides it; add it to the table, or set 'partitionColumns' = ''",
                    ));
                }
            }
            UnknownColumnPolicy::Rescue | UnknownColumnPolicy::Ignore => {}
        }
        let rescue = self.resolve_rescue_column(&mut columns, column_policy)?;
        // Every row has been read, so a field that is still unknown has no type that a column can have.
        if inferred.is_exhaustive && column_policy == UnknownColumnPolicy::AddColumns {
            column_policy = if rescue.is_some() {
                UnknownColumnPolicy::Rescue
            } else {
                UnknownColumnPolicy::Fail(ErrorClass::SchemaMismatch)
            };
        }
        ddl::check_columns(&columns)?;
        Ok(ReadSchema {
            corrupt_record_index: find_string_column(
                &columns,
                &self.read_options.corrupt_record_column,
            ),
            columns,
            header_policy: self.header.clone(),
            unknown_column_policy: column_policy,
            rescued_data_index: rescue,
            divert_bad_records: self.load.policy.diverts_bad_records,
            ..ReadSchema::default()
        })
    }

    fn add_inferred_columns(
        &self,
        columns: &mut Vec<Column>,
        inferred: &InferredSchema,
    ) -> Result<()> {
        let style = self
            .read_options
            .to_inference_options(!inferred.is_exhaustive);
        inferred.fields.append_missing_columns(columns, &style);
        // A partition directory overrides both the value and the type of a file's column of the same name.
        let new_columns = columns.split_off(self.known_columns.len());
        columns.extend(
            new_columns
                .into_iter()
                .filter(|column| self.partition_fields.get(&column.name).is_none()),
        );
        self.partition_fields.append_missing_columns(
            columns,
            &InferenceOptions {
                infer_int: true,
                ..InferenceOptions::default()
            },
        );
        let hints = &self.load.spec.options.schema_hints;
        if !hints.is_empty() {
            for (path, hinted_type) in hints {
                apply_schema_hint(columns, &self.known_columns, path, hinted_type)?;
            }
            inferred.fields.append_missing_columns(columns, &style);
        }
        Ok(())
    }

    /// Returns the index of the rescued data column, and adds the column if it is required and missing.
    fn resolve_rescue_column(
        &self,
        columns: &mut Vec<Column>,
        column_policy: UnknownColumnPolicy,
    ) -> Result<Option<usize>> {
        let Some(name) = self.get_rescue_column_name() else {
            return Ok(None);
        };
        if let Some(index) = find_column(columns, name) {
            let column = &columns[index];
            if column.ty != SqlType::String {
                let message = format!(
                    "the rescued data column must be a STRING, not {}",
                    column.ty
                );
                return Err(
                    Error::new(ErrorClass::InvalidOption, message).with_column(&column.name)
                );
            }
            return Ok(Some(index));
        }
        let is_requested = self.read_options.rescued_data_column.is_some()
            || column_policy == UnknownColumnPolicy::Rescue;
        let is_table_schema = !self.known_columns.is_empty()
            && self.load.spec.select.is_none()
            && !self.current_metadata.columns.is_empty();
        if is_table_schema && !is_requested {
            return Ok(None);
        }
        if !self.load.policy.schema.may_add_rescue_column
            && column_policy != UnknownColumnPolicy::AddColumns
        {
            return Err(create_unknown_column_error(
                ErrorClass::SchemaMismatch,
                name,
            ));
        }
        columns.push(Column::new(name, SqlType::String));
        Ok(Some(columns.len() - 1))
    }

    /// Compiles `query`, and removes from `read_schema` what the query does not use.
    fn plan_transform(
        &self,
        query: &LoadQuery,
        read_schema: &mut ReadSchema,
    ) -> Result<(TransformPlan, Box<dyn Transform>)> {
        let compiled_query = self
            .load
            .context
            .compiler
            .compile_transform(query, &read_schema.columns)?;
        if self.load.policy.schema.has_incremental_transform && !compiled_query.is_row_wise() {
            return Err(Error::unsupported("an aggregate, window, DISTINCT, ORDER BY or LIMIT over a stream")
                .with_hint("each micro-batch would be evaluated separately; load the rows, then query the table"));
        }
        let input_indices = compiled_query.get_input_indices();
        read_schema.unused_indices = (0..read_schema.columns.len())
            .filter(|index| !input_indices.contains(index))
            .collect();
        read_schema.rescued_data_index = read_schema
            .rescued_data_index
            .filter(|index| input_indices.contains(index));
        if read_schema.unknown_column_policy == UnknownColumnPolicy::Rescue
            && read_schema.rescued_data_index.is_none()
        {
            read_schema.unknown_column_policy = UnknownColumnPolicy::Ignore;
        }
        let mut result_columns = compiled_query.columns().to_vec();
        if self.load.spec.by_position.is_some() {
            self.rename_by_position(&mut result_columns)?;
        }
        let transform = TransformPlan {
            query: query.clone(),
            output_schema: self.create_output_schema(&result_columns)?,
            output_names: result_columns
                .into_iter()
                .map(|column| column.name)
                .collect(),
        };
        Ok((transform, compiled_query))
    }

    fn rename_by_position(&self, result_columns: &mut [Column]) -> Result<()> {
        let table_columns = &self.current_metadata.columns;
        let indices = self.get_positional_indices(table_columns)?;
        if indices.len() != result_columns.len() {
            let message = format!(
                "the SELECT has {} columns, expected {}",
                result_columns.len(),
                indices.len()
            );
            return Err(Error::new(ErrorClass::ArityMismatch, message));
        }
        for (column, index) in result_columns.iter_mut().zip(indices) {
            column.name.clone_from(&table_columns[index].name);
        }
        Ok(())
    }

    fn create_output_schema(&self, result_columns: &[Column]) -> Result<ReadSchema> {
        let mut columns = self.current_metadata.columns.clone();
        let column_policy = self.get_unknown_column_policy(&columns);
        let result_schema = to_arrow_schema(result_columns);
        let result_fields = cast::to_inferred_fields(result_schema.fields(), 0)?;
        if column_policy == UnknownColumnPolicy::AddColumns {
            result_fields.append_missing_columns(&mut columns, &InferenceOptions::default());
        } else if let UnknownColumnPolicy::Fail(class) = column_policy
            && let Some(name) = schema_adapter::find_unknown_field(result_schema.fields(), &columns)
        {
            return Err(create_unknown_column_error(class, &name));
        }
        let rescue = self
            .get_rescue_column_name()
            .and_then(|name| find_string_column(&columns, name));
        let rescues_unknown_columns =
            column_policy == UnknownColumnPolicy::Rescue && rescue.is_some();
        Ok(ReadSchema {
            columns,
            rescued_data_index: rescue,
            unknown_column_policy: if rescues_unknown_columns {
                UnknownColumnPolicy::Rescue
            } else {
                UnknownColumnPolicy::Ignore
            },
            divert_bad_records: self.load.policy.diverts_bad_records,
            ..ReadSchema::default()
        })
    }
}

fn find_string_column(columns: &[Column], name: &str) -> Option<usize> {
    find_column(columns, name).filter(|&index| columns[index].ty == SqlType::String)
}

fn create_unknown_column_error(class: ErrorClass, name: &str) -> Error {
    Error::new(class, format!("the table has no column `{name}`"))
        .with_hint("add it to the table, or set COPY_OPTIONS ('mergeSchema' = 'true')")
}

/// Returns the columns as a table stores them. A sampled type is final once every row has been read with it.
fn finalize_columns(columns: &[Column]) -> Vec<Column> {
    let mut columns = columns.to_vec();
    for column in &mut columns {
        column.visit_fields_mut(&mut |field| {
            field.type_source = match field.type_source {
                TypeSource::Sampled => TypeSource::Inferred,
                TypeSource::AllNullSample => TypeSource::Declared,
                origin => origin,
            };
        });
    }
    columns
}
