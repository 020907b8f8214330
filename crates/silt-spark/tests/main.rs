//! The crate's tests, in one binary so that DataFusion is linked once.

mod interface;
mod spark_golden;

use arrow::array::{Array, AsArray, RecordBatch};
use silt_spark::{
    Batches, QueryResult, QuerySettings, Relation, RelationResolverFn, cast_array, execute_query,
};
use silt_types::text::Zone;
use silt_types::{Column, Error, ErrorClass, Result, SqlType};

type Table = Vec<Vec<Option<String>>>;

fn create_settings() -> QuerySettings {
    QuerySettings {
        zone: Zone::UTC,
        now: 1_700_000_000_000_000,
        user: "ann".into(),
        catalog: "main".into(),
        schema: "default".into(),
    }
}

fn execute_sql(
    sql: &str,
    settings: &QuerySettings,
    resolve: RelationResolverFn,
) -> Result<QueryResult> {
    execute_query(&silt_parser::parse_query(sql)?, settings, resolve)
}

/// Runs a query that reads no table.
fn run_query(sql: &str, settings: &QuerySettings) -> Result<(Vec<Column>, Table)> {
    let rows = execute_sql(sql, settings, &|relation: &Relation| {
        Err(Error::new(
            ErrorClass::TableNotFound,
            format!("{relation:?}"),
        ))
    })?;
    Ok((rows.columns, collect_rows(rows.batches, settings)?))
}

fn collect_rows(batches: Batches, settings: &QuerySettings) -> Result<Table> {
    Ok(batches
        .map(|batch| format_batch(&batch?, settings))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// Formats each value as CAST to STRING does, and binary values in hexadecimal.
fn format_batch(batch: &RecordBatch, settings: &QuerySettings) -> Result<Table> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        let strings = cast_array(column, &SqlType::String, settings)?;
        for (index, row) in rows.iter_mut().enumerate() {
            row.push(strings.is_valid(index).then(|| {
                match column.as_binary_opt::<i32>() {
                    Some(bytes) => bytes
                        .value(index)
                        .iter()
                        .map(|byte| format!("{byte:02X}"))
                        .collect(),
                    None => strings.as_string::<i32>().value(index).to_owned(),
                }
            }));
        }
    }
    Ok(rows)
}
