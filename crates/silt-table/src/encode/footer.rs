//! Serializes a data file's footer.

use parquet::file::metadata::{
    FileMetaData, KeyValue, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData,
};
use parquet::schema::types::SchemaDescPtr;
use silt_types::{Error, Result};

const CREATED_BY: &str = concat!(
    "silt version ",
    env!("CARGO_PKG_VERSION"),
    " (build release)"
);

/// `ColumnOrder` unions in Thrift's compact protocol: a field with an empty struct, then two stop bytes.
const TYPE_DEFINED_ORDER: [u8; 3] = [0x1c, 0, 0];
const IEEE_754_TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];
/// What follows `column_orders`: the stop byte of `FileMetaData`, the footer's length and the magic number.
const TRAILER_BYTES: usize = 9;

/// Returns the bytes that end a file with these row groups.
pub fn serialize_footer(
    schema: SchemaDescPtr,
    row_groups: Vec<RowGroupMetaData>,
) -> Result<Vec<u8>> {
    let row_count = row_groups.iter().map(RowGroupMetaData::num_rows).sum();
    let leaf_count = schema.num_columns();
    // Without this key, Spark rejects dates before 1582 because their calendar is unknown.
    let calendar = KeyValue::new("org.apache.spark.version".into(), "3.5.0".to_owned());
    let file = FileMetaData::new(
        1,
        row_count,
        Some(CREATED_BY.into()),
        Some(vec![calendar]),
        schema,
        None,
    );
    let mut footer = Vec::new();
    let metadata = ParquetMetaData::new(file, row_groups);
    ParquetMetaDataWriter::new(&mut footer, &metadata)
        .finish()
        .map_err(Error::internal)?;
    set_type_defined_orders(&mut footer, leaf_count)?;
    Ok(footer)
}

/// Replaces the total order that the `parquet` crate declares for every FLOAT and DOUBLE column.
///
/// Readers that predate that order discard such a column's statistics, and the crate has no setting for it.
fn set_type_defined_orders(footer: &mut [u8], leaf_count: usize) -> Result<()> {
    let end = footer.len() - TRAILER_BYTES;
    let start = end - leaf_count * TYPE_DEFINED_ORDER.len();
    for order in footer[start..end].as_chunks_mut().0 {
        if *order != TYPE_DEFINED_ORDER && *order != IEEE_754_TOTAL_ORDER {
            return Err(Error::internal(
                "the Parquet footer does not end with `column_orders`",
            ));
        }
        *order = TYPE_DEFINED_ORDER;
    }
    Ok(())
}
