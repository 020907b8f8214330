//! CREATE TABLE and CREATE OR REPLACE TABLE.

use silt_types::{Error, Result, SqlType};

use super::load_history::create_empty_ledger;
use super::row_writer::RowWriter;
use crate::constraints::{ExpressionCompiler, WriteConstraints};
use crate::delta::{Metric, Operation, ReadSet, Snapshot, Transaction};
use crate::metadata::{ClusteringDomain, TableFeature, TableMetadata};
use crate::{ledger, mapping};

/// Creates a table with the declared `metadata`, or replaces the rows, metadata and ledger of an existing one.
///
/// `write_rows` writes the result of the statement's query, if it has one.
pub fn create_table(
    snapshot: &Snapshot,
    mut metadata: TableMetadata,
    clustering_columns: Option<&[String]>,
    compiler: &dyn ExpressionCompiler,
    write_rows: Option<impl FnOnce(&mut RowWriter) -> Result<()>>,
) -> Result<Transaction> {
    let current_metadata = snapshot.get_metadata()?;
    let replaces_table = snapshot.version().is_some();
    if replaces_table {
        metadata.preserve_high_water_marks(&current_metadata);
        // Column mapping stays enabled, because readers rely on the protocol.
        if let Some(mode) = current_metadata.get_property(mapping::MODE_PROPERTY) {
            metadata
                .properties
                .insert(mapping::MODE_PROPERTY.into(), mode.into());
        }
    }
    if clustering_columns.is_some() {
        metadata.protocol.add_feature(TableFeature::Clustering)?;
    }
    metadata.validate_and_upgrade_protocol(None)?;
    metadata.validate_replacement(&current_metadata)?;
    let constraints = WriteConstraints::compile(&metadata, &[], compiler)?;

    let mut transaction = snapshot.begin_transaction(Operation::CreateTable {
        replaces_table,
        has_query: write_rows.is_some(),
        partition_columns: metadata.partition_columns.clone(),
    });
    transaction.set_read_set(ReadSet::WholeTable);
    transaction.remove_files(snapshot.list_files()?);
    if metadata.protocol.supports_feature(TableFeature::Clustering) {
        transaction.set_clustering(create_clustering_domain(
            &metadata,
            clustering_columns.unwrap_or_default(),
        )?);
    }
    if current_metadata
        .get_property(ledger::LEDGER_PROPERTY)
        .is_some()
        || snapshot.get_ledger().is_err()
    {
        transaction.set_ledger_update(create_empty_ledger(snapshot)?);
    }
    let Some(write_rows) = write_rows else {
        transaction.set_metadata(metadata);
        return Ok(transaction);
    };
    let mut writer = RowWriter::with_constraints(snapshot.root(), metadata, constraints)?;
    write_rows(&mut writer)?;
    let row_count = writer.new_row_count();
    let files = writer.finish(&mut transaction)?;
    transaction.add_metric(Metric::OutputFiles, files.len() as u64);
    transaction.add_metric(Metric::OutputRows, row_count);
    transaction.add_written_files(files);
    Ok(transaction)
}

fn create_clustering_domain(
    metadata: &TableMetadata,
    column_names: &[String],
) -> Result<ClusteringDomain> {
    let mut column_paths = Vec::new();
    for name in column_names {
        let index = metadata.find_column_index(name)?;
        let data_type = &metadata.columns[index].ty;
        if data_type.is_nested()
            || matches!(
                data_type,
                SqlType::Boolean | SqlType::Binary | SqlType::Variant
            )
        {
            let error = Error::unsupported(format!(
                "clustering by {data_type}, which has no statistics,"
            ));
            return Err(error.with_column(name));
        }
        column_paths.push(vec![metadata.get_physical_name(index)]);
    }
    Ok(ClusteringDomain::new(column_paths))
}
