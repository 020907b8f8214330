//! The plan of a stage.
//!
//! A stage has no access to the load's specification or options, only to its [`StagePlan`]. An option therefore
//! has the same effect in this process and on a remote worker.

use serde::{Deserialize, Serialize};
use silt_formats::{Format, ReadOptions, ReadSchema};
use silt_parser::LoadQuery;
use silt_table::{Expectation, TableMetadata, WriteConstraints};
use silt_types::text::Zone;
use silt_types::{Error, ErrorClass, Result};

use crate::context::ResolvedLoad;
use crate::engine::{Transform, TransformCompiler};
use crate::options::RawReaderOptions;
use crate::partition_directories::PartitionDiscovery;
use crate::policy::FileErrorPolicy;

/// The serializable inputs of the reader's options.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReaderConfig {
    #[serde(with = "format_name")]
    format: Format,
    #[serde(with = "zone_name")]
    pub zone: Zone,
    options: RawReaderOptions,
    infers_types_by_default: bool,
}

impl ReaderConfig {
    pub fn new(load: &ResolvedLoad, format: Format) -> Result<Self> {
        let spec = load.spec;
        if spec.by_position.is_some() && format != Format::Csv && spec.select.is_none() {
            let message = format!(
                "BY POSITION and column lists require CSV or a SELECT, not {}",
                format.name()
            );
            return Err(Error::new(ErrorClass::InvalidOption, message));
        }
        Ok(Self {
            format,
            zone: spec.zone,
            options: spec.options.reader.clone(),
            infers_types_by_default: load.policy.schema.infers_types_by_default,
        })
    }

    /// Parses the reader options, and applies the load's default for type inference.
    pub fn create_read_options(&self) -> Result<ReadOptions> {
        let (mut read_options, _) = self.options.parse_options(self.format, self.zone)?;
        if self.infers_types_by_default {
            read_options.infer_types.get_or_insert(true);
        }
        Ok(read_options)
    }
}

/// Everything that determines how a stage turns source files into rows of the table.
#[derive(Serialize, Deserialize)]
pub(crate) struct StagePlan {
    pub reader: ReaderConfig,
    /// The columns that the readers fill.
    pub read_schema: ReadSchema,
    pub partition_discovery: PartitionDiscovery,
    /// The columns of `read_schema` that partition directories provide.
    pub partition_column_indices: Vec<usize>,
    pub transform: Option<TransformPlan>,
    /// The metadata that the table has after the commit.
    pub table_metadata: TableMetadata,
    pub expectations: Vec<Expectation>,
    pub file_errors: FileErrorPolicy,
    /// Passes rows that violate a constraint to the sink as bad records, instead of failing their file.
    pub diverts_violations: bool,
    /// The value of `current_timestamp()` on remote workers.
    pub created_at_micros: i64,
}

/// The query of a load, and how its result maps to the table.
#[derive(Serialize, Deserialize)]
pub(crate) struct TransformPlan {
    pub query: LoadQuery,
    /// The name of the table column that each result column fills.
    pub output_names: Vec<String>,
    /// The schema that the result is cast to.
    pub output_schema: ReadSchema,
}

/// A [`StagePlan`] with the state that each process derives from it.
pub(crate) struct CompiledPlan {
    pub stage_plan: StagePlan,
    pub read_options: ReadOptions,
    pub constraints: WriteConstraints,
    compiled_query: Option<Box<dyn Transform>>,
}

impl CompiledPlan {
    /// Compiles the query and the constraints of `stage_plan`.
    pub fn compile_plan(stage_plan: StagePlan, compiler: &dyn TransformCompiler) -> Result<Self> {
        let compiled_query = match &stage_plan.transform {
            Some(transform) => Some(
                compiler.compile_transform(&transform.query, &stage_plan.read_schema.columns)?,
            ),
            None => None,
        };
        Self::with_compiled_query(stage_plan, compiled_query, compiler)
    }

    /// Reuses the query that the planner compiled to derive the plan.
    pub(super) fn with_compiled_query(
        stage_plan: StagePlan,
        compiled_query: Option<Box<dyn Transform>>,
        compiler: &dyn TransformCompiler,
    ) -> Result<Self> {
        let read_options = stage_plan.reader.create_read_options()?;
        let constraints = WriteConstraints::compile(
            &stage_plan.table_metadata,
            &stage_plan.expectations,
            compiler,
        )?;
        Ok(Self {
            stage_plan,
            read_options,
            constraints,
            compiled_query,
        })
    }

    /// Returns the plan of the load's query and its compiled form, if the load has a query.
    pub fn transform(&self) -> Option<(&TransformPlan, &dyn Transform)> {
        self.stage_plan
            .transform
            .as_ref()
            .zip(self.compiled_query.as_deref())
    }

    /// Returns `true` if each output row comes from exactly one source file.
    pub fn has_row_lineage(&self) -> bool {
        self.compiled_query
            .as_ref()
            .is_none_or(|query| query.is_row_wise())
    }

    /// Returns `true` if the data files that were written under `self` are valid under `next`.
    pub fn is_write_compatible(&self, next: &Self) -> bool {
        self.stage_plan
            .table_metadata
            .is_write_compatible(&next.stage_plan.table_metadata)
            && self.stage_plan.read_schema.columns == next.stage_plan.read_schema.columns
    }
}

mod format_name {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use silt_formats::Format;

    pub fn serialize<S: Serializer>(format: &Format, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(format.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Format, D::Error> {
        Format::from_name(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

mod zone_name {
    use serde::{Deserialize, Deserializer, Serializer, de};
    use silt_types::text::Zone;

    pub fn serialize<S: Serializer>(zone: &Zone, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&zone.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Zone, D::Error> {
        let name = String::deserialize(deserializer)?;
        Zone::parse(&name).ok_or_else(|| de::Error::custom(format!("unknown time zone {name}")))
    }
}
