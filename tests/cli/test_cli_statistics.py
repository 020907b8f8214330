"""The statistics in the Delta log and in Parquet footers are exact, and data skipping loses no row."""

import datetime as dt
import json
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from cli_driver import TABLE, Silt
from cli_samples import SAMPLE_COLUMNS
from delta_log import list_active_files, read_active_add_actions
from engine_tables import SampleTables

MAX_CHARACTER = chr(0x10FFFF)
COLUMNS_WITHOUT_DELTA_BOUNDS = ["boolean", "binary", "all_null"]


@pytest.mark.parametrize("table_name", ["encoded", "copied"])
def test_delta_statistics_are_exact(sample_tables: SampleTables, table_name: str) -> None:
    ((path, add_action),) = read_active_add_actions(sample_tables.get_table(table_name).directory).items()
    statistics = json.loads(add_action["stats"], parse_float=Decimal)
    rows = pq.read_table(path)
    assert statistics["numRecords"] == len(rows)
    assert statistics["nullCount"]["point"]["x"] == rows.flatten()["point.x"].null_count
    for name in ["id", *SAMPLE_COLUMNS, "boundary_date", "boundary_timestamp", "boundary_timestamp_ntz"]:
        if pa.types.is_nested(rows[name].type):
            continue
        assert statistics["nullCount"][name] == rows[name].null_count
        if name in COLUMNS_WITHOUT_DELTA_BOUNDS:
            continue
        expected_min, expected_max = (bound.as_py() for bound in pc.min_max(rows[name]).values())
        parse_bound = getattr(type(expected_min), "fromisoformat", type(expected_min))
        actual_min = parse_bound(statistics["minValues"][name])
        actual_max = parse_bound(statistics["maxValues"][name])
        if isinstance(expected_min, dt.datetime):
            # The protocol allows truncation to milliseconds.
            assert dt.timedelta(0) <= expected_min - actual_min < dt.timedelta(milliseconds=1), name
            assert abs(expected_max - actual_max) < dt.timedelta(milliseconds=1), name
        else:
            assert (actual_min, actual_max) == (expected_min, expected_max), name


@pytest.mark.parametrize("table_name", ["encoded", "copied"])
def test_parquet_statistics_are_exact(sample_tables: SampleTables, table_name: str) -> None:
    (path,) = list_active_files(sample_tables.get_table(table_name).directory)
    file = pq.ParquetFile(path)
    for row_group_index in range(file.num_row_groups):
        row_group = file.metadata.row_group(row_group_index)
        rows = file.read_row_group(row_group_index)
        for chunk in map(row_group.column, range(row_group.num_columns)):
            name = chunk.path_in_schema
            if name not in rows.column_names:
                continue
            assert chunk.statistics.null_count == rows[name].null_count, name
            # Only a column with NaN or without values may lack bounds.
            if chunk.statistics.has_min_max or name not in ("special_float", "special_double", "all_null"):
                actual = {"min": chunk.statistics.min, "max": chunk.statistics.max}
                assert actual == pc.min_max(rows[name]).as_py(), name


@pytest.mark.parametrize(
    ("sql_type", "lines", "predicate"),
    [
        pytest.param("DOUBLE", "1\nNaN\n", "v > 5", id="nan"),
        pytest.param("DOUBLE", "1\n-Inf\n", "v < 0", id="infinity"),
        pytest.param("FLOAT", "0.1\n", "v >= 0.1::FLOAT", id="inexact_float"),
        pytest.param("STRING", f"a\n{'z' * 99}\n", f"v = '{'z' * 99}'", id="long_string"),
        pytest.param("STRING", f"a\n{MAX_CHARACTER * 99}\n", f"v = '{MAX_CHARACTER * 99}'", id="max_character"),
        pytest.param("TIMESTAMP", "2024-01-01 00:00:00.000999\n", "v > '2024-01-01 00:00:00.000500'", id="micros"),
        pytest.param("TIMESTAMP", "1969-12-31 23:59:59.999001\n", "v < '1969-12-31 23:59:59.999500'", id="pre_epoch"),
    ],
)
def test_data_skipping_keeps_matching_row(silt: Silt, sql_type: str, lines: str, predicate: str) -> None:
    silt.write_source_file("a.csv", f"v\n{lines}")
    silt.create_table(f"v {sql_type}")
    silt.run_copy_into("CSV")
    assert silt.select_rows("count(*)", f"{TABLE} WHERE {predicate}") == [(1,)]
    assert len(duckdb.read_parquet(silt.list_data_files()).filter(predicate)) == 1
