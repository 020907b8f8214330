"""VACUUM and RESTORE."""

import json
import os
import time

from cli_driver import TABLE, Silt
from delta_log import get_commit_path, read_latest_actions
from deltalake import DeltaTable

SECONDS_PER_DAY = 86_400


def test_vacuum_retains_a_file_whose_tombstone_is_only_in_a_checkpoint(silt: Silt) -> None:
    properties = {"deletedFileRetentionDuration": "90 days", "logRetentionDuration": "0 days", "checkpointInterval": 1}
    property_list = ", ".join(f"'delta.{name}' = '{value}'" for name, value in properties.items())
    silt.create_table("a INT", f"TBLPROPERTIES ({property_list})")
    configuration = DeltaTable(silt.table_directory).metadata().configuration
    assert configuration["delta.deletedFileRetentionDuration"] == "interval 90 days"
    silt.run_sql(f"INSERT INTO {TABLE} VALUES (1); DELETE FROM {TABLE}")

    (silt.table_directory / "metadata").mkdir()
    untracked_files = [silt.table_directory / "metadata/v1.metadata.json", silt.table_directory / "orphan.parquet"]
    for path in untracked_files:
        path.touch()
    expired_time = time.time() - 100 * SECONDS_PER_DAY
    for path in [*silt.list_data_files(), *untracked_files]:
        os.utime(path, (expired_time, expired_time))
    silt.run_sql(f"INSERT INTO {TABLE} VALUES (2);" * 8)
    assert not get_commit_path(silt.table_directory, 2).exists()
    candidates = [row["path"].rsplit("/", 1)[1] for row in silt.run_sql(f"VACUUM {TABLE} DRY RUN")]
    assert candidates == ["orphan.parquet"]


def test_restore_from_a_checkpoint_keeps_partition_values_and_statistics(silt: Silt) -> None:
    properties = """'delta.checkpointInterval' = '1',
        'delta.checkpoint.writeStatsAsJson' = 'false', 'delta.checkpoint.writeStatsAsStruct' = 'true'"""
    silt.create_table("a INT, p INT", f"PARTITIONED BY (p) TBLPROPERTIES ({properties})")
    silt.run_sql(f"INSERT INTO {TABLE} VALUES (1, NULL); TRUNCATE TABLE {TABLE}")
    silt.run_sql(f"RESTORE TABLE {TABLE} TO VERSION AS OF 1")
    (add_action,) = read_latest_actions(silt.table_directory, "add")
    assert add_action["partitionValues"] == {"p": None}
    assert json.loads(add_action["stats"])["numRecords"] == 1


def test_restore_reverts_the_clustering_columns(silt: Silt) -> None:
    silt.create_table("a INT", "CLUSTER BY (a)")
    silt.run_sql(f"CREATE OR REPLACE TABLE {TABLE} (b INT) CLUSTER BY (b); RESTORE TABLE {TABLE} TO VERSION AS OF 0")
    domain_metadata = read_latest_actions(silt.table_directory, "domainMetadata")[0]
    assert json.loads(domain_metadata["configuration"]) == {"clusteringColumns": [["a"]]}
