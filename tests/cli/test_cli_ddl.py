"""CREATE TABLE and ALTER TABLE follow the writer requirements of the Delta protocol."""

import os

import pyarrow as pa
import pytest
from cli_driver import TABLE, Silt
from delta_log import get_commit_path, read_latest_actions
from deltalake import write_deltalake

ICEBERG_V2 = "TBLPROPERTIES ('delta.enableIcebergCompatV2' = 'true')"
GENERATED_COLUMNS = "x INT, g STRING GENERATED ALWAYS AS (CAST(x AS STRING))"
IDENTITY_COLUMNS = "id BIGINT GENERATED ALWAYS AS IDENTITY, a INT"
UNSUPPORTED = "UNSUPPORTED_FEATURE"


@pytest.mark.parametrize(
    ("columns", "clauses", "error_class"),
    [
        ("v VARIANT DEFAULT parse_json('{}')", "", UNSUPPORTED),
        ("x STRING, v VARIANT GENERATED ALWAYS AS (parse_json(x))", "", UNSUPPORTED),
        ("x INT, g INT GENERATED ALWAYS AS (h + 1), h INT GENERATED ALWAYS AS (x + 1)", "", UNSUPPORTED),
        ("a INT", "TBLPROPERTIES ('delta.columnMapping.mode' = 'nmae')", "INVALID_OPTION"),
        ("a INT", "TBLPROPERTIES ('delta.enableVariantShredding' = 'true')", "DELTA_UNSUPPORTED_FEATURES_FOR_WRITE"),
        ("a INT, _change_type STRING", "TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')", UNSUPPORTED),
        ("a INT, v VARIANT", ICEBERG_V2, UNSUPPORTED),
        ("a ARRAY<INT>", ICEBERG_V2.replace("V2", "V1"), UNSUPPORTED),
        ("a INT", ICEBERG_V2.replace(")", ", 'delta.enableDeletionVectors' = 'true')"), UNSUPPORTED),
        ("a INT, b BOOLEAN", "CLUSTER BY (b)", UNSUPPORTED),
        ("a INT, p INT", "PARTITIONED BY (p) TBLPROPERTIES ('delta.feature.clustering' = 'supported')", UNSUPPORTED),
    ],
)
def test_invalid_create_table_is_rejected(silt: Silt, columns: str, clauses: str, error_class: str) -> None:
    silt.expect_error("sql", f"CREATE TABLE {TABLE} ({columns}) {clauses}", error_class=error_class)
    assert silt.get_version() == -1


@pytest.mark.parametrize(
    ("columns", "alteration", "error_class"),
    [
        ("v VARIANT", "ALTER COLUMN v SET DEFAULT parse_json('{}')", UNSUPPORTED),
        (GENERATED_COLUMNS, "ALTER COLUMN x TYPE DOUBLE", UNSUPPORTED),
        (IDENTITY_COLUMNS, "ALTER COLUMN id TYPE STRING", UNSUPPORTED),
        (IDENTITY_COLUMNS, "ALTER COLUMN id SET DEFAULT 1", UNSUPPORTED),
        ("a INT", f"SET {ICEBERG_V2}", UNSUPPORTED),
        ("a INT", "UNSET TBLPROPERTIES ('delta.rowTracking.materializedRowIdColumnName')", "INVALID_OPTION"),
    ],
)
def test_invalid_alter_table_is_rejected(silt: Silt, columns: str, alteration: str, error_class: str) -> None:
    silt.create_table(columns)
    silt.expect_error("sql", f"ALTER TABLE {TABLE} {alteration}", error_class=error_class)
    assert silt.get_version() == 0


def test_table_is_not_created_in_a_directory_with_other_files(silt: Silt) -> None:
    """VACUUM would delete those files."""
    silt.write_source_file("a.csv", "a\n1\n")
    silt.table_directory.mkdir()
    existing_file = silt.table_directory / "existing.csv"
    existing_file.write_text("a\n2\n")
    os.utime(existing_file, (0, 0))
    silt.expect_error("load", "in", "./t", error_class="DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION")
    assert list(silt.table_directory.iterdir()) == [existing_file]


def test_failed_first_load_does_not_reserve_the_table_name(silt: Silt) -> None:
    silt.write_source_file("a.csv", b"a\n\xff\n")
    silt.expect_error("load", "in", "orders", error_class="FAILED_READ_FILE")
    silt.write_source_file("a.csv", "a\n1\n")
    silt.expect_success("load", "in", "orders")
    assert silt.run_sql("SELECT a FROM orders") == [{"a": 1}]


def test_create_table_as_select_keeps_containers_of_untyped_nulls(silt: Silt) -> None:
    query = "SELECT 1 id, array(NULL, NULL) l, named_struct('x', NULL) s, map('k', NULL) m"
    silt.run_sql(f"CREATE TABLE {TABLE} AS {query}")
    assert silt.select_rows() == [(1, [None, None], {"x": None}, {"k": None})]


def test_replace_table_restarts_the_identity_sequence(silt: Silt) -> None:
    silt.create_table(IDENTITY_COLUMNS)
    new_columns = IDENTITY_COLUMNS.replace("IDENTITY", "IDENTITY (START WITH 1000 INCREMENT BY 10)")
    insert = f"INSERT INTO {TABLE} (a) VALUES (1)"
    silt.run_sql(f"{insert}; CREATE OR REPLACE TABLE {TABLE} ({new_columns}); {insert}")
    assert silt.select_rows("id") == [(1000,)]


def test_set_not_null_adds_the_invariants_feature(silt: Silt) -> None:
    silt.create_table("a INT", "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    commit_path = get_commit_path(silt.table_directory, 0)
    commit_path.write_text(commit_path.read_text().replace(',"invariants"', ""))
    silt.run_sql(f"ALTER TABLE {TABLE} ALTER COLUMN a SET NOT NULL")
    assert "invariants" in read_latest_actions(silt.table_directory, "protocol")[0]["writerFeatures"]


def test_set_property_does_not_enable_column_mapping(silt: Silt) -> None:
    write_deltalake(silt.table_directory, pa.table({"first name": ["a"]}))
    silt.run_sql(f"ALTER TABLE {TABLE} SET TBLPROPERTIES ('owner' = 'me')")
    assert read_latest_actions(silt.table_directory, "protocol") == []


def test_drop_and_rename_column_update_the_statistics_columns(silt: Silt) -> None:
    silt.create_table("a INT, b INT, c INT", "TBLPROPERTIES ('delta.dataSkippingStatsColumns' = 'a,b,c')")
    silt.run_sql(f"ALTER TABLE {TABLE} DROP COLUMN a; ALTER TABLE {TABLE} RENAME COLUMN b TO d")
    (metadata,) = read_latest_actions(silt.table_directory, "metaData")
    assert metadata["configuration"]["delta.dataSkippingStatsColumns"] == "`d`,c"
