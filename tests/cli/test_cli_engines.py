"""Other engines read silt's tables, value for value."""

import math
import operator
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cli_driver import TABLE, Silt, read_with_deltalake
from cli_samples import assert_rows_equal
from delta_log import list_active_files, read_schema
from engine_clients import SPARK_ENGINES, SparkClient, start_engine
from engine_tables import ROUND_TRIP_TABLES, SampleTables

VARIANTS_AS_JSON = "SELECT id, to_json(v) AS v, to_json(s.field) AS field, to_json(l[0]) AS element FROM t"
COMPARISONS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, ">": operator.gt}
FLOAT_FILTERS = [(">", 5.0), ("<>", 1.0), ("=", 2.0), ("<", -2.0), ("=", math.nan), ("<", math.nan), ("=", 0.0)]
TABLE_FEATURES = {
    "partitions": "PARTITIONED BY (part)",
    "column_mapping": "PARTITIONED BY (part) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
    "clustering": "CLUSTER BY (part)",
    "checkpoints": "TBLPROPERTIES ('delta.checkpointInterval' = '2')",
    "v2_checkpoints": "TBLPROPERTIES ('delta.checkpointInterval' = '2', 'delta.checkpointPolicy' = 'v2')",
    "row_tracking": "TBLPROPERTIES ('delta.enableRowTracking' = 'true', 'delta.enableInCommitTimestamps' = 'true')",
    "change_data": "TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true', 'delta.enableDeletionVectors' = 'true')",
}


@pytest.fixture(scope="module", params=[*SPARK_ENGINES, "sail"])
def engine(request: pytest.FixtureRequest) -> Iterator[SparkClient]:
    with start_engine(request.param) as client:
        yield client


def read_with_duckdb(table_directory: Path) -> pa.Table:
    return pa.table(duckdb.read_parquet([str(path) for path in list_active_files(table_directory)]))


def read_with_polars(table_directory: Path) -> pa.Table:
    return polars.read_parquet(list_active_files(table_directory)).to_arrow()


def replace_variant_types(data_type: Any) -> Any:
    """Return a Spark JSON schema in which each VARIANT is the struct that stores it."""
    if data_type == "variant":
        fields = [{"name": name, "type": "binary", "nullable": True, "metadata": {}} for name in ("metadata", "value")]
        return {"type": "struct", "fields": fields}
    if isinstance(data_type, dict):
        return {key: replace_variant_types(value) for key, value in data_type.items()}
    if isinstance(data_type, list):
        return [replace_variant_types(element) for element in data_type]
    return data_type


def filter_ids(rows: pa.Table, column: str, comparison: str, literal: float) -> list[int]:
    """Filter as Spark SQL does: NaN equals itself and exceeds every other value, and -0.0 equals 0.0."""

    def get_sort_key(value: float) -> tuple[bool, float]:
        return (True, 0.0) if math.isnan(value) else (False, value)

    return [
        row["id"]
        for row in rows.to_pylist()
        if row[column] is not None and COMPARISONS[comparison](get_sort_key(row[column]), get_sort_key(literal))
    ]


def format_float_filter(column: str, comparison: str, literal: float) -> str:
    value = "NaN" if math.isnan(literal) else literal
    return f"{column} {comparison} CAST('{value}' AS {'FLOAT' if column == 'f' else 'DOUBLE'})"


@pytest.mark.parametrize("table_name", ROUND_TRIP_TABLES)
def test_engine_reads_source_values(engine: SparkClient, sample_tables: SampleTables, table_name: str) -> None:
    table = sample_tables.get_table(table_name)
    assert_rows_equal(engine.query_table(table.directory), table.expected)


@pytest.mark.parametrize("table_name", ROUND_TRIP_TABLES)
@pytest.mark.parametrize("read_table", [read_with_deltalake, read_with_duckdb, read_with_polars])
def test_library_reads_source_values(
    sample_tables: SampleTables, table_name: str, read_table: Callable[[Path], pa.Table]
) -> None:
    table = sample_tables.get_table(table_name)
    assert_rows_equal(read_table(table.directory), table.expected)


def test_engine_infers_table_schema_from_footer(engine: SparkClient, sample_tables: SampleTables) -> None:
    table = sample_tables.get_table("encoded")
    expressions = ", ".join(f"typeof(`{name}`) AS `{name}`" for name in table.expected.column_names)
    query = f"SELECT {expressions} FROM t WHERE id = 0"
    inferred_types = engine.query_files(list_active_files(table.directory), None, query).to_pylist()
    assert len(inferred_types) == 1
    assert inferred_types == engine.query_table(table.directory, query).to_pylist()


def test_engine_reads_variants(engine: SparkClient, sample_tables: SampleTables) -> None:
    table = sample_tables.get_table("variants")
    data_files = list_active_files(table.directory)
    stored_rows = pq.read_table(data_files)
    if engine.name == "spark-3.5.6":
        # Spark 3 has no VARIANT type, and reads the two binary fields instead.
        for schema in [replace_variant_types(read_schema(table.directory)), None]:
            assert engine.query_files(data_files, schema).sort_by("id").to_pylist() == stored_rows.to_pylist()
    elif engine.name == "sail":
        # Sail reads a VARIANT in an array as its two binary fields.
        assert_rows_equal(engine.query_table(table.directory, VARIANTS_AS_JSON), table.expected.drop_columns("element"))
        actual = engine.query_table(table.directory, "SELECT id, l FROM t").sort_by("id")
        assert actual["l"].to_pylist() == stored_rows["l"].to_pylist()
    else:
        assert_rows_equal(engine.query_table(table.directory, VARIANTS_AS_JSON), table.expected)


@pytest.mark.parametrize("engine", ["spark-latest", "sail"], indirect=True)
def test_engine_reads_annotated_variants(engine: SparkClient, sample_tables: SampleTables) -> None:
    table = sample_tables.get_table("annotated_variants")
    expected = table.expected.drop_columns("element") if engine.name == "sail" else table.expected
    assert_rows_equal(engine.query_table(table.directory, VARIANTS_AS_JSON), expected)


def test_engine_reads_other_columns_beside_variants(engine: SparkClient, sample_tables: SampleTables) -> None:
    table = sample_tables.get_table("variants")
    actual = engine.query_files(list_active_files(table.directory), None, "SELECT id FROM t")
    assert_rows_equal(actual, table.expected.select(["id"]))


@pytest.mark.parametrize("column", ["f", "d"])
def test_engine_filters_nan_and_signed_zero(engine: SparkClient, sample_tables: SampleTables, column: str) -> None:
    table = sample_tables.get_table("float_files")
    expected = {format_float_filter(column, *case): filter_ids(table.expected, column, *case) for case in FLOAT_FILTERS}
    # Each branch of the union is a scan with its own pushed-down filter.
    query = " UNION ALL ".join(
        f'SELECT "{predicate}" AS predicate, id FROM t WHERE {predicate}' for predicate in expected
    )
    rows = engine.query_table(table.directory, query)
    actual = {predicate: [] for predicate in expected}
    for row in rows.sort_by("id").to_pylist():
        actual[row["predicate"]].append(row["id"])
    assert actual == expected


@pytest.mark.parametrize("column", ["f", "d"])
def test_duckdb_filters_nan_and_signed_zero(sample_tables: SampleTables, column: str) -> None:
    table = sample_tables.get_table("float_files")
    relation = duckdb.read_parquet([str(path) for path in list_active_files(table.directory)])
    for case in FLOAT_FILTERS:
        rows = relation.filter(format_float_filter(column, *case)).order("id").fetchall()
        assert [row[0] for row in rows] == filter_ids(table.expected, column, *case), case


@pytest.mark.parametrize("feature", TABLE_FEATURES)
@pytest.mark.parametrize("engine", ["sail"], indirect=True)
def test_sail_reads_table_after_loads_and_rewrites(silt: Silt, engine: SparkClient, feature: str) -> None:
    partition_values = [None, "x y", "a/%=é"]
    silt.create_table("id BIGINT, part STRING, name STRING", TABLE_FEATURES[feature])
    for start in (0, 10, 20):
        lines = [f"{index},{partition_values[index % 3] or ''},n{index}\n" for index in range(start, start + 10)]
        silt.write_source_file(f"{start}.csv", "id,part,name\n" + "".join(lines))
        silt.run_copy_into("CSV")
    silt.run_sql(f"""
        OPTIMIZE {TABLE};
        ALTER TABLE {TABLE} UNDO LOADS '10.csv';
        DELETE FROM {TABLE} WHERE id = 5;
        UPDATE {TABLE} SET name = 'updated' WHERE id = 25""")
    expected = [
        {"id": index, "part": partition_values[index % 3], "name": "updated" if index == 25 else f"n{index}"}
        for index in [*range(10), *range(20, 30)]
        if index != 5
    ]
    assert engine.query_table(silt.table_directory).sort_by("id").to_pylist() == expected
