"""Deletion vectors, in-commit timestamps and V2 checkpoints, including log entries that only other engines write."""

import base64
import datetime as dt
import json
import os
import struct
import uuid
from typing import Any

import pyarrow.parquet as pq
import pytest
from acceptance_sandbox import COPY_STATEMENT, TABLE, Sandbox, assert_error_class

DELETION_VECTOR_MAGIC = 1681511377
ROARING_COOKIE_WITHOUT_RUNS = 12346
BASE85_TO_Z85 = bytes.maketrans(
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~",
    b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#",
)


def build_inline_deletion_vector(row_indices: list[int]) -> dict[str, Any]:
    """Return a descriptor whose bitmap has one array container. `row_indices` must be sorted and below 65,536."""
    cardinality = len(row_indices)
    # The fields are the cookie, the container count, and the container's key, cardinality minus 1 and offset.
    bitmap = struct.pack(f"<IIHHI{cardinality}H", ROARING_COOKIE_WITHOUT_RUNS, 1, 0, cardinality - 1, 16, *row_indices)
    serialized = struct.pack("<IQI", DELETION_VECTOR_MAGIC, 1, 0) + bitmap
    return {
        "storageType": "i",
        "pathOrInlineDv": base64.b85encode(serialized, pad=True).translate(BASE85_TO_Z85).decode(),
        "sizeInBytes": len(serialized),
        "cardinality": cardinality,
    }


def find_actions(sandbox: Sandbox, version: int, action_type: str) -> list[dict[str, Any]]:
    return [action[action_type] for action in sandbox.read_actions(version) if action_type in action]


def delete_commits(sandbox: Sandbox, versions: range) -> None:
    for version in versions:
        sandbox.get_commit_path(version).unlink()


@pytest.fixture
def deletion_vector_table(sandbox: Sandbox) -> Sandbox:
    """Load the ids 0 to 4, delete 1 and 3 with a deletion vector in version 2, and load the id 5 in version 3."""
    properties = "'delta.enableDeletionVectors' = 'true', 'delta.checkpointInterval' = '4'"
    sandbox.write_source_file("a.csv", range(5))
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT) TBLPROPERTIES ({properties}); {COPY_STATEMENT}")
    (add,) = find_actions(sandbox, 1, "add")
    remove = {"path": add["path"], "dataChange": True, "deletionTimestamp": add["modificationTime"]}
    add["stats"] = json.dumps(json.loads(add["stats"]) | {"tightBounds": False})
    add["deletionVector"] = build_inline_deletion_vector([1, 3])
    sandbox.write_actions(2, [{"commitInfo": {"operation": "DELETE"}}, {"remove": remove}, {"add": add}])
    sandbox.write_source_file("b.csv", [5])
    sandbox.run_sql(COPY_STATEMENT)
    return sandbox


@pytest.mark.parametrize(
    ("statement", "expected_ids"),
    [
        (COPY_STATEMENT, [0, 2, 4, 5]),
        (f"OPTIMIZE {TABLE}", [0, 2, 4, 5]),
        (f"DELETE FROM {TABLE} WHERE id = 2", [0, 4, 5]),
        (f"UPDATE {TABLE} SET id = id + 10 WHERE id IN (3, 4)", [0, 2, 5, 14]),
        (f"ALTER TABLE {TABLE} ALTER COLUMN id TYPE BIGINT", [0, 2, 4, 5]),
        (f"ALTER TABLE {TABLE} UNDO LOADS 'b.csv'", [0, 2, 4]),
        (f"TRUNCATE TABLE {TABLE}", []),
        (f"TRUNCATE TABLE {TABLE}; RESTORE TABLE {TABLE} TO VERSION AS OF 2", [0, 2, 4]),
        (f"RESTORE TABLE {TABLE} TO VERSION AS OF 1", [0, 1, 2, 3, 4]),
        (f"VACUUM {TABLE} RETAIN 0 HOURS", [0, 2, 4, 5]),
    ],
)
def test_statement_applies_deletion_vector(
    deletion_vector_table: Sandbox, statement: str, expected_ids: list[int]
) -> None:
    deletion_vector_table.run_sql(statement)
    deletion_vector_table.assert_ids(expected_ids)
    assert deletion_vector_table.run_sql(f"SELECT count(*) AS n FROM {TABLE}") == [{"n": len(expected_ids)}]


def test_undo_loads_rejects_a_file_with_deleted_rows(deletion_vector_table: Sandbox) -> None:
    process = deletion_vector_table.run_command("sql", f"ALTER TABLE {TABLE} UNDO LOADS 'a.csv'")
    assert_error_class(process, "ROWS_NOT_TRACEABLE")
    deletion_vector_table.assert_ids([0, 2, 4, 5])


def test_checkpoint_preserves_deletion_vector(deletion_vector_table: Sandbox) -> None:
    deletion_vector_table.run_sql(f"INSERT INTO {TABLE} VALUES (6)")
    delete_commits(deletion_vector_table, range(4))
    deletion_vector_table.assert_ids([0, 2, 4, 5, 6])


def test_in_commit_timestamp_increases_after_a_commit_with_a_future_timestamp(sandbox: Sandbox) -> None:
    future_millis = 4_000_000_000_000
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT) TBLPROPERTIES ('delta.enableInCommitTimestamps' = 'true')")
    assert "inCommitTimestamp" in find_actions(sandbox, 0, "protocol")[0]["writerFeatures"]
    sandbox.write_actions(1, [{"commitInfo": {"operation": "WRITE", "inCommitTimestamp": future_millis}}])
    sandbox.write_source_file("a.csv", [1])
    sandbox.run_sql(COPY_STATEMENT)
    # The protocol requires `commitInfo` to be the first action.
    assert sandbox.read_actions(2)[0]["commitInfo"]["inCommitTimestamp"] == future_millis + 1
    sandbox.assert_ids([1])


def test_enabling_in_commit_timestamps_records_version_and_timestamp(sandbox: Sandbox) -> None:
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT); INSERT INTO {TABLE} VALUES (1)")
    sandbox.run_sql(f"ALTER TABLE {TABLE} SET TBLPROPERTIES ('delta.enableInCommitTimestamps' = 'true')")
    configuration = find_actions(sandbox, 2, "metaData")[0]["configuration"]
    timestamp = find_actions(sandbox, 2, "commitInfo")[0]["inCommitTimestamp"]
    assert configuration["delta.inCommitTimestampEnablementVersion"] == "2"
    assert configuration["delta.inCommitTimestampEnablementTimestamp"] == str(timestamp)


def test_time_travel_uses_in_commit_timestamps_instead_of_modification_times(sandbox: Sandbox) -> None:
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT) TBLPROPERTIES ('delta.enableInCommitTimestamps' = 'true')")
    sandbox.run_sql(f"INSERT INTO {TABLE} VALUES (1); INSERT INTO {TABLE} VALUES (2)")
    for version in range(3):
        os.utime(sandbox.get_commit_path(version), (version + 1, version + 1))
    millis = find_actions(sandbox, 1, "commitInfo")[0]["inCommitTimestamp"]
    timestamp = dt.datetime(1970, 1, 1) + dt.timedelta(milliseconds=millis)
    assert sandbox.run_sql(f"SELECT id FROM {TABLE} TIMESTAMP AS OF '{timestamp}'") == [{"id": 1}]


@pytest.fixture
def v2_checkpoint_table(sandbox: Sandbox) -> Sandbox:
    """Load the ids 1 and 2 in one version each, with a V2 checkpoint at version 2."""
    properties = "'delta.checkpointPolicy' = 'v2', 'delta.checkpointInterval' = '2'"
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT) TBLPROPERTIES ({properties})")
    for row_id in (1, 2):
        sandbox.write_source_file(f"{row_id}.csv", [row_id])
        sandbox.run_sql(COPY_STATEMENT)
    return sandbox


def assert_checkpoint_has_rows_and_ledger(sandbox: Sandbox) -> None:
    """Delete the commits before the checkpoint, and check that the next two loads add only their new files."""
    delete_commits(sandbox, range(2))
    for row_id in (3, 4):
        sandbox.write_source_file(f"{row_id}.csv", [row_id])
        (result,) = sandbox.run_sql(COPY_STATEMENT)
        assert (result["num_loaded_files"], result["num_skipped_files"]) == (1, row_id - 1)
    sandbox.assert_ids([1, 2, 3, 4])


def test_v2_checkpoint_is_written(v2_checkpoint_table: Sandbox) -> None:
    assert "v2Checkpoint" in find_actions(v2_checkpoint_table, 0, "protocol")[0]["readerFeatures"]
    (checkpoint_path,) = v2_checkpoint_table.log_directory.glob("*.checkpoint.*")
    metadata = pq.read_table(checkpoint_path)["checkpointMetadata"].drop_null().to_pylist()
    assert [action["version"] for action in metadata] == [2]
    assert_checkpoint_has_rows_and_ledger(v2_checkpoint_table)


def test_v2_checkpoint_with_json_manifest_and_sidecar_is_read(v2_checkpoint_table: Sandbox) -> None:
    log_directory = v2_checkpoint_table.log_directory
    (checkpoint_path,) = log_directory.glob("*.checkpoint.*")
    checkpoint = pq.read_table(checkpoint_path)
    sidecar_path = log_directory / "_sidecars" / f"{uuid.uuid4()}.parquet"
    sidecar_path.parent.mkdir()
    pq.write_table(checkpoint.filter(checkpoint["add"].is_valid()).select(["add", "remove"]), sidecar_path)
    manifest = [
        {"checkpointMetadata": {"version": 2}},
        {"sidecar": {"path": sidecar_path.name, "sizeInBytes": sidecar_path.stat().st_size, "modificationTime": 0}},
        {"protocol": find_actions(v2_checkpoint_table, 0, "protocol")[0]},
        {"metaData": find_actions(v2_checkpoint_table, 1, "metaData")[0]},
        {"txn": find_actions(v2_checkpoint_table, 2, "txn")[0]},
    ]
    manifest_path = log_directory / f"{2:020}.checkpoint.{uuid.uuid4()}.json"
    manifest_path.write_text("".join(json.dumps(action) + "\n" for action in manifest))
    checkpoint_path.unlink()
    (log_directory / "_last_checkpoint").write_text(json.dumps({"version": 2, "size": len(manifest)}))
    assert_checkpoint_has_rows_and_ledger(v2_checkpoint_table)
