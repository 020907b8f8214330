"""The `deltalake` package reads silt's column mapping, Iceberg compatibility and change data feed."""

import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
from cli_driver import TABLE, Silt, format_copy_into
from deltalake import DeltaTable


def test_source_field_ids_are_not_copied(silt: Silt) -> None:
    field_ids = {"a": "2", "b": "1"}
    schema = pa.schema(pa.field(name, pa.int64(), metadata={"PARQUET:field_id": field_ids[name]}) for name in field_ids)
    rng = random.Random(0)
    values = [rng.getrandbits(62) for _ in range(200_000)]
    pq.write_table(pa.table([values, values[::-1]], schema=schema), silt.source_directory / "a.parquet")
    silt.create_table("a BIGINT, b BIGINT")
    silt.run_copy_into("PARQUET")
    silt.run_sql(f"ALTER TABLE {TABLE} RENAME COLUMN a TO c")
    assert silt.read_with_deltalake()["c"].to_pylist() == values


def test_column_that_is_dropped_and_added_again_is_null(silt: Silt) -> None:
    silt.write_source_file("a.csv", "id,a b,c\n1,x,5\n")
    silt.run_load()
    alterations = ["RENAME COLUMN c TO d", "DROP COLUMN `a b`", "ADD COLUMN `a b` STRING"]
    silt.run_sql("".join(f"ALTER TABLE {TABLE} {alteration};" for alteration in alterations))
    assert silt.read_with_deltalake().select(["a b", "d"]).to_pylist() == [{"a b": None, "d": 5}]


def test_array_in_iceberg_compatible_table_round_trips(silt: Silt) -> None:
    silt.create_table("a INT, l ARRAY<INT>", "TBLPROPERTIES ('delta.enableIcebergCompatV2' = 'true')")
    silt.run_sql(f"INSERT INTO {TABLE} VALUES (1, array(2))")
    assert silt.read_with_deltalake().to_pylist() == [{"a": 1, "l": [2]}]


def test_replaying_the_change_data_feed_gives_the_table(silt: Silt) -> None:
    clauses = "PARTITIONED BY (part) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')"
    silt.create_table("id INT, part STRING", clauses)
    silt.write_source_file("a.csv", "id,part\n1,x\n2,y\n")
    silt.write_source_file("b.csv", "id,part\n3,x\n4,y\n")
    silt.run_copy_into("CSV")
    silt.write_source_file("a.csv", "id,part\n5,x\n")
    silt.run_sql(f"""
        {format_copy_into("CSV", "COPY_OPTIONS ('onModified' = 'replace')")};
        OPTIMIZE {TABLE};
        ALTER TABLE {TABLE} UNDO LOADS 'a.csv';
        UPDATE {TABLE} SET part = 'z' WHERE id = 3;
        MERGE INTO {TABLE} t USING (SELECT 6 id, 'x' part) s ON t.id = s.id
            WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND id = 4 THEN DELETE""")
    row_counts = Counter()
    for change in pa.table(DeltaTable(silt.table_directory).load_cdf(starting_version=0).read_all()).to_pylist():
        is_insertion = change["_change_type"] in ("insert", "update_postimage")
        row_counts[change["id"], change["part"]] += 1 if is_insertion else -1
    expected_rows = [(3, "z"), (6, "x")]
    assert row_counts == Counter(expected_rows)
    assert silt.select_rows() == expected_rows
