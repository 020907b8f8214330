//! The Delta kernel's view of one version, read through silt's own store.
//!
//! The kernel sees every table at one placeholder URL, so it never escapes or parses a real path.

use std::sync::Arc;

use arrow::array::RecordBatch;
use delta_kernel::actions::deletion_vector::DeletionVectorDescriptor;
use delta_kernel::engine::arrow_data::EngineDataArrowExt;
use delta_kernel::scan::StatsOptions;
use delta_kernel::table_configuration::TableConfiguration;
use delta_kernel::{Engine, FilteredEngineData, KernelError, SnapshotRef};
use delta_kernel_engine::DefaultEngineBuilder;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use silt_types::{Error, ErrorClass, Result};

use super::adapter::ObjectStoreAdapter;
use super::listing::LogListing;
use super::summary::FileReference;
use crate::add_file::{AddFile, DeletionVector};
use crate::metadata::TableMetadata;

const PLACEHOLDER_ROOT: &str = "memory:///table/";

/// A snapshot of the Delta kernel, with the engine that reads it.
pub struct KernelSnapshot {
    snapshot: SnapshotRef,
    engine: Arc<dyn Engine>,
}

/// The actions of a checkpoint that is not written yet.
pub(super) struct CheckpointData {
    pub relative_path: String,
    pub batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
}

impl KernelSnapshot {
    pub(super) fn open(version: u64, listing: Arc<LogListing>) -> Result<Self> {
        listing.prefetch_replay(version)?;
        let root = listing.root().to_string();
        let store = ObjectStoreAdapter {
            root: listing.root().clone(),
            listing,
        };
        let engine: Arc<dyn Engine> = Arc::new(DefaultEngineBuilder::new(Arc::new(store)).build());
        let snapshot = delta_kernel::Snapshot::builder_for(PLACEHOLDER_ROOT)
            .at_version(version)
            .build(&*engine);
        let snapshot = snapshot.map_err(|cause| convert_error(cause).with_file(&root))?;
        if snapshot.table_configuration().is_catalog_managed() {
            return Err(create_catalog_managed_error().with_file(&root));
        }
        Ok(Self { snapshot, engine })
    }

    pub(super) fn to_metadata(&self) -> Result<TableMetadata> {
        let configuration = self.snapshot.table_configuration();
        TableMetadata::from_actions(
            convert_action(configuration.metadata())?,
            convert_action(configuration.protocol())?,
        )
    }

    pub(super) fn read_app_version(&self, app_id: &str) -> Result<Option<i64>> {
        self.snapshot
            .reader()
            .get_app_id_version(app_id, &*self.engine)
            .map_err(convert_error)
    }

    pub(super) fn read_domain(&self, name: &str) -> Result<Option<String>> {
        self.snapshot
            .reader()
            .get_domain_metadata_internal(name, &*self.engine)
            .map_err(convert_error)
    }

    pub(super) fn list_files(&self, metadata: &TableMetadata) -> Result<Vec<AddFile>> {
        let statistics = match metadata.get_property("delta.checkpoint.writeStatsAsJson") {
            Some("false") => StatsOptions::all(),
            _ => StatsOptions::json_only(),
        };
        let scan = self
            .snapshot
            .clone()
            .scan_builder()
            .with_stats(statistics)
            .without_row_transforms()
            .build();
        let mut files = Vec::new();
        for scan_metadata in scan
            .map_err(convert_error)?
            .scan_metadata(&*self.engine)
            .map_err(convert_error)?
        {
            let batch = to_record_batch(scan_metadata.map_err(convert_error)?.scan_files)?;
            for mut row in to_json_rows(&batch)? {
                if let Some(Value::Object(constants)) = row.remove("fileConstantValues") {
                    row.extend(constants);
                }
                files.push(serde_json::from_value(row.into()).map_err(Error::internal)?);
            }
        }
        Ok(files)
    }

    pub(super) fn read_checkpoint_data(&self) -> Result<CheckpointData> {
        let writer = self
            .snapshot
            .clone()
            .create_checkpoint_writer(&*self.engine)
            .map_err(convert_error)?;
        let data = writer
            .checkpoint_data(&*self.engine)
            .map_err(convert_error)?;
        Ok(CheckpointData {
            relative_path: to_relative_path(&writer.checkpoint_path().map_err(convert_error)?),
            batches: Box::new(data.map(|data| to_record_batch(data.map_err(convert_error)?))),
        })
    }

    /// Lists the `remove` actions that a checkpoint of this version would contain.
    pub fn list_tombstones(&self) -> Result<Vec<FileReference>> {
        let mut tombstones = Vec::new();
        for batch in self.read_checkpoint_data()?.batches {
            let batch = batch?;
            let removes = batch
                .project(&Vec::from_iter(batch.schema().index_of("remove")))
                .map_err(Error::internal)?;
            for action in to_json_rows(&removes)?
                .into_iter()
                .filter_map(|mut row| row.remove("remove"))
            {
                tombstones.push(serde_json::from_value(action).map_err(Error::internal)?);
            }
        }
        Ok(tombstones)
    }

    /// Reads the indices of the rows that `vector` deletes, in ascending order.
    pub fn read_deleted_rows(&self, vector: &DeletionVector) -> Result<Vec<u64>> {
        let descriptor = to_descriptor(vector)?;
        descriptor
            .row_indexes(self.engine.storage_handler(), self.snapshot.table_root())
            .map_err(convert_error)
    }

    /// Returns the percent-encoded path of the file that stores `vector`, or `None` if it is inline.
    pub fn get_deletion_vector_path(&self, vector: &DeletionVector) -> Result<Option<String>> {
        let url = to_descriptor(vector)?
            .absolute_path(self.snapshot.table_root())
            .map_err(convert_error)?;
        Ok(url.as_ref().map(to_relative_path))
    }
}

/// Rejects `metadata` if committing it would make the table unreadable.
pub(super) fn validate_readable(metadata: &TableMetadata) -> Result<()> {
    let metadata_action = convert_action(&metadata.to_action())?;
    let protocol_action = convert_action(&metadata.protocol)?;
    let root = PLACEHOLDER_ROOT.parse().map_err(Error::internal)?;
    match TableConfiguration::try_new(metadata_action, protocol_action, root, 0) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::new(
            ErrorClass::Unsupported,
            format!("Delta does not allow such a table: {cause}"),
        )),
    }
}

/// Converts between the kernel's and silt's type for one action, through their common JSON form.
fn convert_action<T: DeserializeOwned>(action: &impl Serialize) -> Result<T> {
    serde_json::to_value(action)
        .and_then(serde_json::from_value)
        .map_err(|cause| {
            Error::new(
                ErrorClass::TableCorrupt,
                format!("the table's metadata is malformed: {cause}"),
            )
        })
}

/// Converts a kernel error. An error that silt's own store raised is returned unchanged.
fn convert_error(cause: impl Into<delta_kernel::Error>) -> Error {
    let cause = match cause.into() {
        delta_kernel::Error::Kernel(cause) => cause,
        other => {
            return Error::new(
                ErrorClass::TableCorrupt,
                other.to_string().replace(PLACEHOLDER_ROOT, ""),
            );
        }
    };
    let cause = cause.without_backtrace();
    let mut source: Option<&(dyn std::error::Error + 'static)> = match cause {
        KernelError::ObjectStore(store_error) => Some(store_error),
        other => Some(other),
    };
    while let Some(error) = source {
        if let Some(store_error) = error.downcast_ref::<Error>() {
            return store_error.clone();
        }
        source = error.source();
    }
    let message = cause.to_string().replace(PLACEHOLDER_ROOT, "");
    match cause {
        KernelError::MaxCatalogVersion(_) => create_catalog_managed_error(),
        KernelError::Unsupported(_) => Error::new(ErrorClass::UnsupportedTable, message),
        _ => Error::new(ErrorClass::TableCorrupt, message),
    }
}

fn create_catalog_managed_error() -> Error {
    Error::new(
        ErrorClass::UnsupportedTable,
        "silt cannot read or write a table with the Delta feature `catalogManaged`",
    )
    .with_hint("its latest commits are known only to its catalog; use a table whose commits are in `_delta_log`")
}

fn to_record_batch(data: FilteredEngineData) -> Result<RecordBatch> {
    data.apply_selection_vector()
        .and_then(|data| data.try_into_record_batch())
        .map_err(convert_error)
}

fn to_json_rows(batch: &RecordBatch) -> Result<Vec<Map<String, Value>>> {
    let mut writer = arrow::json::ArrayWriter::new(Vec::new());
    writer.write(batch).map_err(Error::internal)?;
    writer.finish().map_err(Error::internal)?;
    serde_json::from_slice(&writer.into_inner()).map_err(Error::internal)
}

fn to_relative_path(url: &url::Url) -> String {
    url.as_str()
        .strip_prefix(PLACEHOLDER_ROOT)
        .unwrap_or(url.as_str())
        .to_owned()
}

fn to_descriptor(vector: &DeletionVector) -> Result<DeletionVectorDescriptor> {
    let DeletionVector {
        storage_type,
        path_or_inline_dv,
        offset,
        size_in_bytes,
        cardinality,
    } = vector;
    let storage_type = storage_type.parse().map_err(convert_error)?;
    DeletionVectorDescriptor::try_new(
        storage_type,
        path_or_inline_dv,
        *offset,
        *size_in_bytes,
        *cardinality,
    )
    .map_err(convert_error)
}
