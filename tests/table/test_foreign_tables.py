"""Tables that another engine wrote: old calendars, table features, properties and commit times."""

import io
import json
import os
import time

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# 0001-01-01 in the Julian and in the proleptic Gregorian calendar, as days since 1970.
JULIAN_FIRST_DAY = -719_164
GREGORIAN_FIRST_DAY = -719_162
MICROS_PER_DAY = 86_400_000_000
LEGACY_FOOTER = {"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""}


def get_commit_path(tmp_path, version):
    return tmp_path / f"t/_delta_log/{version:020}.json"


def read_actions(tmp_path, version, name):
    actions = map(json.loads, get_commit_path(tmp_path, version).read_text().splitlines())
    return [action[name] for action in actions if name in action]


def commit_actions(tmp_path, *actions):
    version = max(int(path.stem) for path in tmp_path.glob("t/_delta_log/*.json")) + 1
    get_commit_path(tmp_path, version).write_text("".join(json.dumps(action) + "\n" for action in actions))


def add_data_file(tmp_path, name, rows, footer):
    with pq.ParquetWriter(tmp_path / "t" / name, rows.schema, store_schema=False) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata(footer)
    size = (tmp_path / "t" / name).stat().st_size
    add = {"path": name, "size": size, "partitionValues": {}, "modificationTime": 0, "dataChange": True}
    commit_actions(tmp_path, {"add": add})


def create_protocol(reader_features, writer_features):
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": reader_features + writer_features}
    if reader_features:
        protocol |= {"minReaderVersion": 3, "readerFeatures": reader_features}
    return {"protocol": protocol}


def create_metadata(tmp_path, properties):
    return {"metaData": read_actions(tmp_path, 0, "metaData")[0] | {"configuration": properties}}


@pytest.mark.parametrize(
    "rewrite",
    [
        "OPTIMIZE $table FULL",
        "UPDATE $table SET id = 2 WHERE id = 2",
        "DELETE FROM $table WHERE id = 2",
        "MERGE INTO $table t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE",
        "ALTER TABLE $table ALTER COLUMN id TYPE STRING",
    ],
)
def test_rewrite_keeps_julian_dates(run_sql, tmp_path, rewrite):
    run_sql("CREATE TABLE $table (id BIGINT, day DATE, time TIMESTAMP, days ARRAY<DATE>)")
    rows = {
        "id": [1, 2],
        "day": pa.array([JULIAN_FIRST_DAY, 0], pa.date32()),
        "time": pa.array([JULIAN_FIRST_DAY * MICROS_PER_DAY, 0], pa.timestamp("us", "UTC")),
        "days": pa.array([[JULIAN_FIRST_DAY], []], pa.list_(pa.date32())),
    }
    add_data_file(tmp_path, "legacy.parquet", pa.table(rows), LEGACY_FOOTER)
    query = "SELECT string(day) AS day, string(time) AS time, string(days[0]) AS first FROM $table WHERE id = 1"
    expected = [{"day": "0001-01-01", "time": "0001-01-01 00:00:00", "first": "0001-01-01"}]
    assert run_sql(query) == expected
    run_sql(rewrite)
    assert run_sql(query) == expected
    rewritten = pq.read_table(tmp_path / "t" / read_actions(tmp_path, 2, "add")[0]["path"])
    assert GREGORIAN_FIRST_DAY in rewritten["day"].cast(pa.int32()).to_pylist()


def test_julian_timestamp_keeps_its_local_time_in_the_writer_zone(run_sql, tmp_path):
    run_sql("CREATE TABLE $table (time TIMESTAMP)")
    # The legacy Java API puts Los Angeles eight hours behind UTC on every date before 1900.
    stored_micros = [day * MICROS_PER_DAY + 8 * 3_600_000_000 for day in (JULIAN_FIRST_DAY, -62_091, 0)]
    rows = pa.table({"time": pa.array(stored_micros, pa.timestamp("us", "UTC"))})
    add_data_file(tmp_path, "a.parquet", rows, LEGACY_FOOTER | {"org.apache.spark.timeZone": "America/Los_Angeles"})
    result = run_sql("SET TIME ZONE 'America/Los_Angeles'; SELECT string(time) AS time FROM $table ORDER BY 1")
    assert [row["time"] for row in result[-3:]] == ["0001-01-01 00:00:00", "1800-01-01 00:00:00", "1970-01-01 00:00:00"]


def test_catalog_managed_table_is_rejected_by_name(run_sql, tmp_path):
    run_sql("CREATE TABLE $table (id INT)")
    commit_actions(
        tmp_path,
        {"commitInfo": {"inCommitTimestamp": int(time.time() * 1000)}},
        create_protocol(["catalogManaged"], ["inCommitTimestamp"]),
        create_metadata(tmp_path, {"delta.enableInCommitTimestamps": "true"}),
    )
    for statement in ("SELECT * FROM $table", "INSERT INTO $table VALUES (1)"):
        error = run_sql(statement, expected_status=1)
        assert "catalogManaged" in error
        assert "DAMAGED" not in error


@pytest.mark.parametrize(("features", "is_log_cleaned"), [(["checkpointProtection"], False), ([], True)])
def test_checkpoint_protection_allows_writes_and_stops_log_cleanup(run_sql, tmp_path, features, is_log_cleaned):
    run_sql("CREATE TABLE $table (id INT)")
    properties = {"delta.checkpointInterval": "1", "delta.logRetentionDuration": "interval 0 days"}
    commit_actions(tmp_path, create_protocol([], features), create_metadata(tmp_path, properties))
    run_sql("INSERT INTO $table VALUES (1);" * 10)
    assert run_sql("SELECT count(*) AS row_count FROM $table") == [{"row_count": 10}]
    assert (tmp_path / f"t/_delta_log/{11:020}.checkpoint.parquet").exists()
    assert get_commit_path(tmp_path, 0).exists() != is_log_cleaned


def test_table_with_variant_shredding_takes_unshredded_values(run_sql, tmp_path):
    run_sql("CREATE TABLE $table (v VARIANT)")
    commit_actions(tmp_path, create_protocol(["variantType", "variantShredding"], []))
    run_sql("""INSERT INTO $table SELECT parse_json('{"a":1}')""")
    assert run_sql("SELECT to_json(v) AS v FROM $table") == [{"v": '{"a":1}'}]
    data_file = tmp_path / "t" / read_actions(tmp_path, 2, "add")[0]["path"]
    assert "Variant" in str(pq.read_metadata(data_file).schema)


def test_symlink_manifest_property_is_rejected_until_it_is_unset(run_sql, tmp_path):
    key = "delta.compatibility.symlinkFormatManifest.enabled"
    assert key in run_sql(f"CREATE TABLE $table (id INT) TBLPROPERTIES ('{key}' = 'true')", expected_status=1)
    run_sql("CREATE TABLE $table (id INT)")
    commit_actions(tmp_path, create_metadata(tmp_path, {key: "true"}))
    assert key in run_sql("INSERT INTO $table VALUES (1)", expected_status=1)
    run_sql(f"ALTER TABLE $table UNSET TBLPROPERTIES ('{key}'); INSERT INTO $table VALUES (1)")
    assert run_sql("SELECT id FROM $table") == [{"id": 1}]


@pytest.mark.parametrize("mapping_mode", ["none", "name"])
def test_only_the_listed_columns_have_statistics(run_sql, tmp_path, mapping_mode):
    properties = f"'delta.dataSkippingStatsColumns' = 'ID, s.shown', 'delta.columnMapping.mode' = '{mapping_mode}'"
    run_sql(
        f"""CREATE TABLE $table (secret STRING, s STRUCT<hidden: STRING, shown: STRING>, id INT)
            TBLPROPERTIES ({properties});
            INSERT INTO $table VALUES ('private-1', named_struct('hidden', 'private-2', 'shown', 'public'), 7)"""
    )
    assert "private" not in get_commit_path(tmp_path, 1).read_text()
    struct_minimums, id_minimum = json.loads(read_actions(tmp_path, 1, "add")[0]["stats"])["minValues"].values()
    assert (list(struct_minimums.values()), id_minimum) == (["public"], 7)


def test_clustering_column_must_have_statistics(run_sql):
    create = "CREATE TABLE $table (a INT, b INT) CLUSTER BY (b)"
    properties = "TBLPROPERTIES ('delta.dataSkippingStatsColumns' = 'a')"
    assert "must have statistics" in run_sql(f"{create} {properties}", expected_status=1)
    assert "must have statistics" in run_sql(f"{create}; ALTER TABLE $table SET {properties}", expected_status=1)


def test_time_travel_uses_commit_file_times_made_monotonic(run_sql, tmp_path):
    run_sql("CREATE TABLE $table (id INT);" + "".join(f"INSERT INTO $table VALUES ({id});" for id in (1, 2, 3)))
    start = 1_577_836_800  # 2020-01-01T00:00:00Z
    for version, seconds in enumerate([0, 100, 50, 200]):
        os.utime(get_commit_path(tmp_path, version), (start + seconds, start + seconds))
    for time_of_day, expected_id in [("00:01:40", 1), ("00:01:40.001", 2), ("00:03:20", 3)]:
        run_sql(f"RESTORE TABLE $table TO TIMESTAMP AS OF '2020-01-01 {time_of_day}'")
        assert run_sql("SELECT max(id) AS id FROM $table") == [{"id": expected_id}]


def test_unknown_and_invalid_avro_logical_types_are_ignored(run_sql, tmp_path):
    types = {
        "seconds": {"type": "long", "logicalType": "timestamp-seconds"},
        "scale": {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 3},
        "size": {"type": "fixed", "name": "f", "size": 1, "logicalType": "decimal", "precision": 3},
    }
    schema = json.dumps({"type": "record", "name": "r", "fields": [{"name": k, "type": v} for k, v in types.items()]})
    # fastavro rejects these schemas, so the container is assembled from its parts.
    sync_marker = bytes(range(16))
    record = b"\x0e" + b"\x02a" + b"b"
    container = io.BytesIO()
    container.write(b"Obj\x01")
    fastavro.schemaless_writer(container, {"type": "map", "values": "bytes"}, {"avro.schema": schema.encode()})
    container.write(sync_marker + bytes([2, 2 * len(record)]) + record + sync_marker)
    (tmp_path / "a.avro").write_bytes(container.getvalue())
    result = run_sql("SELECT seconds, string(scale) AS scale, string(size) AS size FROM read_files('a.avro')")
    assert result == [{"seconds": 7, "scale": "a", "size": "b"}]
