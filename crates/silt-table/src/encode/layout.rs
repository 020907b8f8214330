//! The Parquet schema of a table's data files, and the columns that have Delta statistics.

use std::slice::Iter;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as PhysicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::{
    PrimitiveTypeBuilder, SchemaDescPtr, SchemaDescriptor, Type, TypePtr,
};
use serde_json::Value;
use silt_types::{Column, Error, Result, SqlType, render};

use super::Codec;
use super::stats::ColumnStats;
use crate::mapping;

/// The table settings that affect how pages and schemas are written.
#[derive(Clone, Copy)]
pub struct EncodingOptions {
    /// The codec of every chunk. With `None`, pages use Snappy and copied chunks keep their codec.
    pub codec: Option<Codec>,
    /// Whether integers may be DELTA_BINARY_PACKED, and copied chunks may have version 2 pages.
    pub allows_format_version_2: bool,
    /// Whether VARIANT groups get their logical type, on which Spark 4.0 and older fail.
    pub annotates_variants: bool,
}

/// The Parquet schema and encoding options of a table's data files.
pub struct DataFileLayout {
    /// The stored columns, under their physical names.
    columns: Vec<Column>,
    pub(super) schema: SchemaDescPtr,
    pub(super) leaf_types: Vec<SqlType>,
    pub(super) options: EncodingOptions,
    /// For each field that is not a struct, in schema order, whether it has statistics in the log.
    statistics_flags: Vec<bool>,
}

/// Converts columns to Parquet types, and collects the type of each leaf.
struct SchemaBuilder {
    leaf_types: Vec<SqlType>,
    annotates_variants: bool,
}

impl DataFileLayout {
    /// Creates the layout of `columns`. Fields past the end of `statistics_flags` have no statistics in the log.
    pub fn new(
        columns: Vec<Column>,
        statistics_flags: Vec<bool>,
        options: EncodingOptions,
    ) -> Result<Self> {
        let mut builder = SchemaBuilder {
            leaf_types: Vec::new(),
            annotates_variants: options.annotates_variants,
        };
        let fields = builder.convert_columns(&columns).map_err(Error::internal)?;
        let root = Type::group_type_builder("schema")
            .with_fields(fields)
            .build()
            .map_err(Error::internal)?;
        let schema = Arc::new(SchemaDescriptor::new(Arc::new(root)));
        Ok(Self {
            columns,
            schema,
            leaf_types: builder.leaf_types,
            options,
            statistics_flags,
        })
    }

    /// Returns the codec of the pages that silt encodes.
    pub fn codec(&self) -> Codec {
        self.options.codec.unwrap_or_default()
    }

    /// Returns the `stats` of the `add` action of a file with `row_count` rows and `leaf_stats`.
    pub(super) fn format_delta_stats(&self, row_count: u64, leaf_stats: &[ColumnStats]) -> String {
        let members = collect_stats_members(
            &self.columns,
            &mut leaf_stats.iter(),
            &mut self.statistics_flags.iter(),
        );
        let [min_values, max_values, null_counts] = members.map(render::format_json_object);
        format!(
            r#"{{"numRecords":{row_count},"minValues":{min_values},"maxValues":{max_values},"nullCount":{null_counts}}}"#
        )
    }
}

/// Returns the names and JSON values of the members of `minValues`, `maxValues` and `nullCount` for `columns`.
fn collect_stats_members(
    columns: &[Column],
    leaf_stats: &mut Iter<ColumnStats>,
    statistics_flags: &mut Iter<bool>,
) -> [Vec<(String, String)>; 3] {
    let mut objects: [Vec<_>; 3] = Default::default();
    for column in columns {
        let values = match &column.ty {
            SqlType::Struct(fields) => collect_stats_members(fields, leaf_stats, statistics_flags)
                .map(|members| (!members.is_empty()).then(|| render::format_json_object(members))),
            ty => {
                let column_stats: Vec<_> = leaf_stats.take(count_leaves(ty)).collect();
                let has_statistics = statistics_flags.next() == Some(&true);
                let [stats] = column_stats[..] else { continue };
                if !has_statistics || ty.is_nested() {
                    continue;
                }
                let [min, max] = stats
                    .format_delta_bounds(ty)
                    .map_or([None, None], |bounds| bounds.map(Some));
                [min, max, Some(stats.null_count.to_string())]
            }
        };
        for (members, value) in objects.iter_mut().zip(values) {
            if let Some(value) = value {
                members.push((column.name.clone(), value));
            }
        }
    }
    objects
}

fn count_leaves(ty: &SqlType) -> usize {
    match ty {
        SqlType::Void => 0,
        SqlType::Variant => 2,
        _ if ty.is_nested() => ty.children().into_iter().map(count_leaves).sum(),
        _ => 1,
    }
}

impl SchemaBuilder {
    /// Converts the columns that have at least one leaf.
    fn convert_columns(&mut self, columns: &[Column]) -> Result<Vec<TypePtr>, ParquetError> {
        let stored_columns = columns.iter().filter(|column| count_leaves(&column.ty) > 0);
        stored_columns
            .map(|column| self.convert_type(column, &column.name, &column.ty, Repetition::OPTIONAL))
            .collect()
    }

    /// Converts the node at `path`, which starts at the nearest struct field, `field`, such as `tags.element.key`.
    fn convert_type(
        &mut self,
        field: &Column,
        path: &str,
        ty: &SqlType,
        repetition: Repetition,
    ) -> Result<TypePtr, ParquetError> {
        let (name, field_id) = match path
            .get(field.name.len()..)
            .and_then(|suffix| suffix.rsplit_once('.'))
        {
            Some((_, name)) => (
                name,
                mapping::NESTED_ID_KEYS
                    .iter()
                    .find_map(|key| field.metadata.get(*key)?.get(path)),
            ),
            None => (path, field.metadata.get(mapping::FIELD_ID_KEY)),
        };
        let field_id = field_id.and_then(Value::as_i64).map(|id| id as i32);
        let mut convert_child = |name: &str, ty, repetition| {
            self.convert_type(field, &format!("{path}.{name}"), ty, repetition)
        };
        let (logical_type, children) = match ty {
            SqlType::Array { element, .. } => {
                let element = convert_child("element", element, Repetition::OPTIONAL)?;
                (
                    Some(LogicalType::List),
                    vec![create_repeated_group("list", vec![element])?],
                )
            }
            SqlType::Map { key, value, .. } => {
                let key = convert_child("key", key, Repetition::REQUIRED)?;
                let value = convert_child("value", value, Repetition::OPTIONAL)?;
                (
                    Some(LogicalType::Map),
                    vec![create_repeated_group("key_value", vec![key, value])?],
                )
            }
            SqlType::Variant => {
                let metadata = convert_child("metadata", &SqlType::Binary, Repetition::REQUIRED)?;
                let value = convert_child("value", &SqlType::Binary, Repetition::REQUIRED)?;
                (
                    self.annotates_variants
                        .then(|| LogicalType::variant(Some(1))),
                    vec![metadata, value],
                )
            }
            SqlType::Struct(columns) => (None, self.convert_columns(columns)?),
            scalar_type => {
                self.leaf_types.push(scalar_type.clone());
                let builder = create_primitive_builder(name, scalar_type);
                return builder
                    .with_repetition(repetition)
                    .with_id(field_id)
                    .build()
                    .map(Arc::new);
            }
        };
        Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_logical_type(logical_type)
            .with_fields(children)
            .with_id(field_id)
            .build()
            .map(Arc::new)
    }
}

fn create_repeated_group(name: &str, fields: Vec<TypePtr>) -> Result<TypePtr, ParquetError> {
    Type::group_type_builder(name)
        .with_repetition(Repetition::REPEATED)
        .with_fields(fields)
        .build()
        .map(Arc::new)
}

fn create_primitive_builder<'a>(name: &'a str, ty: &SqlType) -> PrimitiveTypeBuilder<'a> {
    let (physical_type, logical_type) = match *ty {
        SqlType::Boolean => (PhysicalType::BOOLEAN, None),
        SqlType::Byte => (PhysicalType::INT32, Some(LogicalType::integer(8, true))),
        SqlType::Short => (PhysicalType::INT32, Some(LogicalType::integer(16, true))),
        SqlType::Int => (PhysicalType::INT32, None),
        SqlType::Long => (PhysicalType::INT64, None),
        SqlType::Float => (PhysicalType::FLOAT, None),
        SqlType::Double => (PhysicalType::DOUBLE, None),
        SqlType::Date => (PhysicalType::INT32, Some(LogicalType::Date)),
        SqlType::Timestamp | SqlType::TimestampNtz => (
            PhysicalType::INT64,
            Some(LogicalType::timestamp(
                *ty == SqlType::Timestamp,
                TimeUnit::MICROS,
            )),
        ),
        SqlType::String => (PhysicalType::BYTE_ARRAY, Some(LogicalType::String)),
        SqlType::Decimal { precision, scale } => {
            let builder = match precision {
                ..=9 => Type::primitive_type_builder(name, PhysicalType::INT32),
                10..=18 => Type::primitive_type_builder(name, PhysicalType::INT64),
                _ => Type::primitive_type_builder(name, PhysicalType::FIXED_LEN_BYTE_ARRAY)
                    .with_length(16),
            };
            return builder
                .with_logical_type(Some(LogicalType::decimal(scale.into(), precision.into())))
                .with_precision(precision.into())
                .with_scale(scale.into());
        }
        _ => (PhysicalType::BYTE_ARRAY, None),
    };
    Type::primitive_type_builder(name, physical_type).with_logical_type(logical_type)
}
