//! The exact JSON of the actions in a commit file.

use std::sync::Arc;

use silt_table::{
    AddFile, ClusteringDomain, DeltaTable, Metric, Operation, UncommittedFiles, WrittenFile,
};
use silt_types::clock::ManualClock;

use crate::fixture::{commit_successfully, create_root, get_commit_location, initialize_table};

/// Returns the lines of the latest commit, with its random ids and the crate version masked.
fn read_latest_commit(table: &DeltaTable) -> Vec<String> {
    let bytes = get_commit_location(table.root(), table.version().unwrap())
        .read()
        .unwrap()
        .unwrap();
    let commit_info = table.read_history(Some(1)).unwrap().remove(0).fields;
    let json = String::from_utf8(bytes.to_vec())
        .unwrap()
        .replace(commit_info["txnId"].as_str().unwrap(), "TXN")
        .replace(&table.get_metadata().unwrap().id, "ID")
        .replace(
            &format!(":{}", table.get_metadata().unwrap().created_at.unwrap()),
            ":CREATED",
        )
        .replace(concat!("silt/", env!("CARGO_PKG_VERSION")), "ENGINE");
    json.lines().map(str::to_owned).collect()
}

fn create_table_at_fixed_time(properties: &[(&str, &str)]) -> DeltaTable {
    let mut table =
        DeltaTable::open_with_clock(&create_root(), Arc::new(ManualClock::new(5_000_000))).unwrap();
    initialize_table(&mut table, properties);
    table
}

fn describe_file(path: &str) -> AddFile {
    AddFile {
        path: path.into(),
        size: 10,
        modification_time: 1,
        stats: Some(r#"{"numRecords":3}"#.into()),
        ..AddFile::default()
    }
}

#[test]
fn first_commit_has_protocol_and_metadata() {
    let expected = [
        concat!(
            r#"{"commitInfo":{"timestamp":5000,"operation":"CREATE TABLE","operationParameters":{"partitionBy":"[]"},"#,
            r#""operationMetrics":{},"isolationLevel":"WriteSerializable","isBlindAppend":true,"#,
            r#""engineInfo":"ENGINE","txnId":"TXN"}}"#,
        ),
        r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}"#,
        concat!(
            r#"{"metaData":{"id":"ID","name":null,"description":null,"format":{"provider":"parquet","options":{}},"#,
            r#""schemaString":"{\"type\":\"struct\",\"fields\":[{\"name\":\"id\",\"type\":\"long\","#,
            r#"\"nullable\":true,\"metadata\":{}}]}","partitionColumns":[],"configuration":{"owner":"alice"},"#,
            r#""createdTime":CREATED}}"#,
        ),
    ];
    assert_eq!(
        read_latest_commit(&create_table_at_fixed_time(&[("owner", "alice")])),
        expected
    );
}

#[test]
fn data_commit_has_transaction_domain_and_file_actions() {
    let mut table = create_table_at_fixed_time(&[
        ("delta.enableRowTracking", "true"),
        ("delta.enableInCommitTimestamps", "true"),
        ("delta.feature.clustering", "supported"),
    ]);
    let mut transaction = table.begin_transaction(Operation::Update {
        predicate: Some("id = 1".into()),
    });
    transaction.set_user(Some("alice"));
    transaction.add_metric(Metric::UpdatedRows, 1);
    transaction.add_metric(Metric::DeletedRows, 0);
    transaction.set_app_version("job".into(), 7);
    transaction.set_clustering(ClusteringDomain::new(vec![vec!["id".into()]]));
    transaction.remove_files(vec![AddFile {
        base_row_id: Some(9),
        ..describe_file("old")
    }]);
    transaction.add_existing_files(vec![describe_file("new")]);
    let change_file = WrittenFile {
        file: describe_file("change"),
        ranges: Vec::new(),
    };
    transaction.add_change_files(UncommittedFiles::new(table.root(), vec![change_file]));
    commit_successfully(&mut table, transaction);
    let expected = [
        concat!(
            r#"{"commitInfo":{"timestamp":5000,"operation":"UPDATE","#,
            r#""operationParameters":{"predicate":"[\"id = 1\"]"},"#,
            r#""operationMetrics":{"numUpdatedRows":"1","numDeletedRows":"0"},"isolationLevel":"WriteSerializable","#,
            r#""isBlindAppend":false,"engineInfo":"ENGINE","txnId":"TXN","readVersion":0,"#,
            r#""tags":{"delta.rowTracking.preserved":"false"},"userName":"alice","inCommitTimestamp":5001}}"#,
        ),
        r#"{"txn":{"appId":"job","version":7,"lastUpdated":5000}}"#,
        concat!(
            r#"{"domainMetadata":{"domain":"delta.clustering","#,
            r#""configuration":"{\"clusteringColumns\":[[\"id\"]]}","removed":false}}"#,
        ),
        concat!(
            r#"{"domainMetadata":{"domain":"delta.rowTracking","#,
            r#""configuration":"{\"rowIdHighWaterMark\":2}","removed":false}}"#,
        ),
        concat!(
            r#"{"remove":{"path":"old","partitionValues":{},"size":10,"baseRowId":9,"dataChange":true,"#,
            r#""deletionTimestamp":5000,"extendedFileMetadata":true}}"#,
        ),
        concat!(
            r#"{"add":{"path":"new","partitionValues":{},"size":10,"modificationTime":1,"#,
            r#""stats":"{\"numRecords\":3}","baseRowId":0,"defaultRowCommitVersion":1,"dataChange":true}}"#,
        ),
        r#"{"cdc":{"path":"change","partitionValues":{},"size":10,"dataChange":false}}"#,
    ];
    assert_eq!(read_latest_commit(&table), expected);
}
