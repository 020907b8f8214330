"""Writes to partitioned tables."""

import pytest
from cli_driver import TABLE, Silt


@pytest.mark.parametrize(
    ("sql_type", "values"),
    [
        ("STRING", ["a b", "a/b=%c", "é#?+:*", "é" * 300]),
        ("DATE", ["0001-01-01", "9999-12-31"]),
        ("TIMESTAMP", ["2024-01-01 10:00:00.123456", "1969-12-31 23:59:59.9"]),
        ("TIMESTAMP_NTZ", ["2024-01-01 10:00:00.123456"]),
        ("DECIMAL(5,2)", ["1.50", "0"]),
        ("DOUBLE", ["1.5", "1e300"]),
        ("BOOLEAN", ["true", "false"]),
    ],
)
def test_partition_values_round_trip(silt: Silt, sql_type: str, values: list[str]) -> None:
    silt.create_table(f"data {sql_type}, part {sql_type}, one INT", "PARTITIONED BY (part)")
    silt.write_source_file("a.csv", "data,part,one\n" + "".join(f"{value},{value},1\n" for value in [*values, ""]))
    silt.run_copy_into("CSV")
    assert silt.select_rows("count_if(data <=> part)") == [(len(values) + 1,)]
    rows = silt.read_with_deltalake()
    assert rows["data"].to_pylist() == rows["part"].to_pylist()


def test_partition_column_name_is_case_insensitive(silt: Silt) -> None:
    silt.create_table("a INT, p STRING", "PARTITIONED BY (P)")
    silt.run_sql(f"INSERT INTO {TABLE} VALUES (1, 'x')")
    assert silt.read_with_deltalake().to_pylist() == [{"a": 1, "p": "x"}]


def test_empty_partition_value_violates_not_null(silt: Silt) -> None:
    silt.create_table("a INT, p STRING NOT NULL", "PARTITIONED BY (p)")
    silt.expect_error("sql", f"INSERT INTO {TABLE} VALUES (1, '')", error_class="DELTA_NOT_NULL_CONSTRAINT_VIOLATED")


@pytest.mark.parametrize(
    ("partition_expression", "max_file_count"),
    [("id div 3000", 140), ("id % 3", 6), ("id % 200", 200), ("if(id % 500 = 0, id % 7, id div 9000)", 100)],
)
def test_any_partition_order_bounds_file_count_and_preserves_lineage(
    silt: Silt, partition_expression: str, max_file_count: int
) -> None:
    silt.environment["SILT_THREADS"] = "2"
    for file_index in range(4):
        ids = range(file_index * 100_000, (file_index + 1) * 100_000)
        lines = [f"{row_id},note {row_id:040}\n" for row_id in ids]
        silt.write_source_file(f"{file_index}.csv", "id,note\n" + "".join(lines))
    columns = f"id INT, note STRING, p INT GENERATED ALWAYS AS (int({partition_expression}))"
    silt.create_table(columns, "PARTITIONED BY (p)")
    silt.run_copy_into("CSV")
    assert len(silt.list_data_files()) <= max_file_count
    silt.run_sql(f"ALTER TABLE {TABLE} UNDO LOADS '1.csv'")
    is_valid = f"p = int({partition_expression}) AND int(substr(note, 6)) = id AND id div 100000 <> 1"
    assert silt.select_rows(f"count(*), count(DISTINCT id), count_if({is_valid})") == [(300_000,) * 3]


def test_rows_that_exceed_the_sort_buffer_give_one_file_per_partition(silt: Silt) -> None:
    silt.environment["SILT_THREADS"] = "1"
    silt.write_source_file("a.csv", "id\n" + "".join(f"{row_id}\n" for row_id in range(200_000)))
    select_list = "int(id) id, int(id) % 100 p, repeat(lpad(id, 10, '.'), 120) body"
    silt.run_load("--select", select_list, "--partition-by", "p")
    is_valid = "p = id % 100 AND body = repeat(lpad(string(id), 10, '.'), 120)"
    assert silt.select_rows(f"count(*), count(DISTINCT id), count_if({is_valid})") == [(200_000,) * 3]
    assert len(silt.list_data_files()) == 100
