#!/usr/bin/env python3
"""Benchmark applying one change file to an existing table, against delta-rs and DuckDB.

    upsert.py --bin target/release/silt [--mode merge|keyed] [--deletion-vectors] [--need 3] [SCENARIO ...]

`merge` runs MERGE INTO, and `keyed` runs COPY INTO with the `keys` option. silt is timed as a whole process,
up to its durable commit. The peers are timed after their imports and do not fsync; DuckDB rewrites plain Parquet
and commits nothing. Every result's rows are checked. With --need, the exit status is 1 unless silt is that many
times faster than the fastest peer in every scenario, within --max-mib.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
from deltalake import DeltaTable, QueryBuilder, write_deltalake
from timing import measure_command
from workloads import TRIPS, Workload, generate_rows

# The condition on `trip_id` that selects the changed rows; `{row_count}` is the table's row count.
SCENARIOS = {
    "scattered": "hash(trip_id + {seed}) % 100 = 0",
    "recent": "trip_id >= {row_count} * 0.98 AND hash(trip_id + {seed}) % 2 = 0",
    "quarter": "hash(trip_id + {seed}) % 4 = 0",
}
FILE_COUNT = 8
CHECKSUM_QUERY = "SELECT count(*), sum(trip_id), sum(passengers), sum(version), sum(length(zone)) FROM t"


def generate_inputs(directory: Path, row_count: int, condition: str) -> list[tuple]:
    """Write `base/*.parquet` and `changes/0.parquet`; return the checksum of the expected result."""
    base = pa.table(generate_rows(Workload("base", TRIPS, "parquet", 1, row_count)).select("*, 0::BIGINT AS version"))
    connection = duckdb.connect()
    connection.register("base", base)
    connection.execute(f"""SET TimeZone = 'UTC';
        CREATE TABLE changes AS
        SELECT * REPLACE (CASE WHEN kind < 2 THEN trip_id + {row_count} ELSE trip_id END AS trip_id,
                          passengers + 1 AS passengers, 1::BIGINT AS version), kind = 2 AS is_deleted
        FROM (SELECT *, hash(trip_id * 31) % 10 AS kind FROM base WHERE {condition}) ORDER BY hash(trip_id * 7);
        ALTER TABLE changes DROP COLUMN kind;
        CREATE VIEW t AS FROM base ANTI JOIN changes USING (trip_id)
        UNION ALL SELECT * EXCLUDE (is_deleted) FROM changes WHERE NOT is_deleted""")
    for name in ("base", "changes"):
        (directory / name).mkdir()
    pyarrow.parquet.write_table(pa.table(connection.sql("FROM changes")), directory / "changes" / "0.parquet")
    for index in range(FILE_COUNT):
        part = base.slice(index * row_count // FILE_COUNT, row_count // FILE_COUNT)
        pyarrow.parquet.write_table(part, directory / "base" / f"{index}.parquet")
        write_deltalake(directory / "deltalake", part, mode="append")
    return connection.sql(CHECKSUM_QUERY).fetchall()


def run_peer(name: str, directory: Path, table: Path) -> float:
    start_time = time.perf_counter()
    if name == "deltalake":
        changes = pyarrow.parquet.read_table(directory / "changes")
        (
            DeltaTable(table).merge(changes, "t.trip_id = s.trip_id", "s", "t", streamed_exec=False)
            .when_matched_delete("s.is_deleted").when_matched_update_all(except_cols=["is_deleted"])
            .when_not_matched_insert_all("NOT s.is_deleted", except_cols=["is_deleted"]).execute()
        )  # fmt: skip
    else:
        changes = f"'{directory}/changes/*.parquet'"
        duckdb.execute(f"""SET preserve_insertion_order = false;
            COPY (FROM '{directory}/base/*.parquet' ANTI JOIN {changes} USING (trip_id)
                  UNION ALL SELECT * EXCLUDE (is_deleted) FROM {changes} WHERE NOT is_deleted)
            TO '{table}' (FORMAT parquet, COMPRESSION snappy, PER_THREAD_OUTPUT)""")
    return time.perf_counter() - start_time


def build_statement(mode: str, directory: Path, table: Path) -> str:
    if mode == "keyed":
        return f"""COPY INTO delta.`{table}` FROM '{directory}/changes' FILEFORMAT = PARQUET COPY_OPTIONS (
            'keys' = 'trip_id', 'sequenceBy' = 'version',
            'deleteWhen' = 'is_deleted', 'exceptColumns' = 'is_deleted')"""
    return f"""MERGE INTO delta.`{table}` t USING (SELECT * FROM parquet.`{directory}/changes/`) s
        ON t.trip_id = s.trip_id WHEN MATCHED AND s.is_deleted THEN DELETE WHEN MATCHED THEN UPDATE SET *
        WHEN NOT MATCHED AND NOT s.is_deleted THEN INSERT *"""


def create_silt_table(args: argparse.Namespace, directory: Path) -> None:
    table = f"delta.`{directory}/silt`"
    properties = "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')" if args.deletion_vectors else ""
    loads = [f"COPY INTO {table} FROM '{path}' FILEFORMAT = PARQUET" for path in sorted(directory.glob("base/*"))]
    create = f"CREATE TABLE {table} ({TRIPS.columns}, version BIGINT) {properties}"
    measure_command([args.bin, "sql", ";".join([create, *loads])], directory)


def compute_checksum(name: str, table: Path) -> list[tuple]:
    if name == "duckdb":
        return duckdb.sql(f"WITH t AS (FROM '{table}/*.parquet') {CHECKSUM_QUERY}").fetchall()
    result = pa.table(QueryBuilder().register("t", DeltaTable(table)).execute(CHECKSUM_QUERY).read_all())
    return [tuple(result.to_pylist()[0].values())]


def measure_scenario(scenario: str, args: argparse.Namespace, directory: Path) -> tuple[float, float]:
    """Print one scenario's timings; return silt's speed-up over the fastest peer, and its peak MiB."""
    expected = generate_inputs(directory, args.rows, SCENARIOS[scenario].format(row_count=args.rows, seed=args.seed))
    create_silt_table(args, directory)
    samples: dict[str, list[tuple[float, float]]] = {"silt": [], "deltalake": [], "duckdb": []}
    table = directory / "table"
    for iteration in range(args.runs):
        for name, results in samples.items():
            shutil.rmtree(table, ignore_errors=True)
            if name != "duckdb":
                subprocess.run(["cp", "-al", directory / name, table], check=True)
            subprocess.run(["sync"], check=True)
            if name == "silt":
                statement = build_statement(args.mode, directory, table)
                seconds, peak_mib, _ = measure_command([args.bin, "sql", statement], directory)
            else:
                result = measure_command([sys.executable, __file__, "peer", name, directory, table], directory)
                seconds = result.parse_reported_seconds()
                peak_mib = result.peak_mib
            if iteration == 0 and (actual := compute_checksum(name, table)) != expected:
                raise RuntimeError(f"{name}: checksum {actual}, expected {expected}")
            results.append((seconds, peak_mib))
    medians = {name: statistics.median(seconds for seconds, _ in results) for name, results in samples.items()}
    print(scenario)
    for name, seconds in medians.items():
        print(f"  {name:10}{seconds:7.2f} s {samples[name][-1][1]:6.0f} MiB peak")
    return min(medians["deltalake"], medians["duckdb"]) / medians["silt"], samples["silt"][-1][1]


def main() -> int:
    if sys.argv[1:2] == ["peer"]:
        print(run_peer(sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=" ".join(SCENARIOS))
    parser.add_argument("--bin", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--mode", choices=["merge", "keyed"], default="merge")
    parser.add_argument("--deletion-vectors", action="store_true")
    parser.add_argument("--rows", type=int, default=8_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--need", type=float, default=0.0)
    parser.add_argument("--max-mib", type=float, default=512)
    args = parser.parse_args()
    results = {}
    for scenario in args.scenarios or SCENARIOS:
        with tempfile.TemporaryDirectory() as directory:
            results[scenario] = measure_scenario(scenario, args, Path(directory))
    print("; ".join(f"{name} {speedup:.2f}x in {peak_mib:.0f} MiB" for name, (speedup, peak_mib) in results.items()))
    misses_target = any(speedup < args.need or peak_mib > args.max_mib for speedup, peak_mib in results.values())
    return int(args.need > 0 and misses_target)


if __name__ == "__main__":
    sys.exit(main())
