#!/usr/bin/env python3
"""Benchmark loads that transform their rows, against the same query in DuckDB.

    transform.py --bin target/release/silt [--need 2] [CASE ...]

silt is timed as a whole process, up to its durable commit. DuckDB is timed in this process and only writes
Parquet. Both outputs must have the same checksum. With --need, the exit status is 1 unless silt is that many times
faster in every case, within MAX_PEAK_MIB.
"""

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb
from deltalake import DeltaTable
from timing import measure_command
from workloads import DEFAULT_CACHE_DIRECTORY, WORKLOADS_BY_NAME, prepare_source_directory

MAX_PEAK_MIB = 512


@dataclass(frozen=True)
class Case:
    """`{source}` in a query is the source directory. `checksum` is a DuckDB aggregate over the output."""

    name: str
    workload: str
    silt_query: str
    silt_format: str
    duckdb_query: str
    checksum: str = "count(*), sum(hash(COLUMNS(*)::VARCHAR))"


CSV = "CSV FORMAT_OPTIONS ('header' = 'true')"
CASES = [
    Case(
        "strings", "csv",
        """SELECT trip_id, upper(trim(zone)) AS area, sha2(driver, 256) AS driver,
            regexp_replace(note, '[0-9]+', '#') AS note, concat_ws('-', payment, vendor) AS kind,
            date_format(pickup_at::TIMESTAMP, 'yyyy-MM') AS period FROM '{source}'""",
        CSV,
        """SELECT trip_id, upper(trim("zone")) AS area, sha256(driver) AS driver,
            regexp_replace(note, '[0-9]+', '#', 'g') AS note, concat_ws('-', payment, vendor) AS kind,
            strftime(pickup_at, '%Y-%m') AS period FROM read_csv('{source}/*')""",
    ),
    Case(
        "from-json", "json",
        """SELECT from_json(value, 'event_id BIGINT, url STRING, customer STRUCT<id: BIGINT, country: STRING>')
            AS event, value:amount::DOUBLE AS amount FROM '{source}'""",
        "TEXT",
        """SELECT from_json(json, '{{"event_id": "BIGINT", "url": "VARCHAR",
            "customer": {{"id": "BIGINT", "country": "VARCHAR"}}}}') AS event, (json ->> 'amount')::DOUBLE AS amount
            FROM read_ndjson_objects('{source}/*')""",
    ),
    Case(
        "variant", "json",
        "SELECT * FROM '{source}'",
        "JSON FORMAT_OPTIONS ('singleVariantColumn' = 'event')",
        "SELECT json::VARIANT AS event FROM read_ndjson_objects('{source}/*')",
        "count(*), count(event)",
    ),
    Case(
        "window", "csv",
        """SELECT * FROM '{source}' QUALIFY
            row_number() OVER (PARTITION BY driver, pickup_at ORDER BY trip_id::BIGINT DESC) = 1""",
        CSV,
        """FROM read_csv('{source}/*', all_varchar = true) QUALIFY
            row_number() OVER (PARTITION BY driver, pickup_at ORDER BY trip_id::BIGINT DESC) = 1""",
    ),
]  # fmt: skip


def measure_case(case: Case, args: argparse.Namespace) -> tuple[float, float]:
    """Print one case's timings; return silt's speed-up and its peak MiB."""
    source = prepare_source_directory(WORKLOADS_BY_NAME[case.workload], args.cache)
    samples = []
    for iteration in range(args.runs):
        with tempfile.TemporaryDirectory() as directory:
            home = Path(directory)
            table = f"delta.`{directory}/table`"
            statement = f"""CREATE TABLE {table}; COPY INTO {table} FROM ({case.silt_query.format(source=source)})
                FILEFORMAT = {case.silt_format} COPY_OPTIONS ('mergeSchema' = 'true')"""
            silt_seconds, peak_mib, _ = measure_command([args.bin, "sql", statement], home)
            start_time = time.perf_counter()
            query = case.duckdb_query.format(source=source)
            duckdb.execute(f"COPY ({query}) TO '{home}/duckdb' (FORMAT parquet, PER_THREAD_OUTPUT)")
            samples.append((silt_seconds, time.perf_counter() - start_time, peak_mib))
            if iteration == 0:
                actual = duckdb.read_parquet(DeltaTable(home / "table").file_uris()).aggregate(case.checksum).fetchall()
                expected = duckdb.read_parquet(f"{home}/duckdb/*").aggregate(case.checksum).fetchall()
                if actual != expected:
                    raise RuntimeError(f"{case.name}: checksum {actual}, expected {expected}")
    silt_seconds, duckdb_seconds, peak_mib = map(statistics.median, zip(*samples, strict=True))
    print(f"{case.name:14} silt {silt_seconds:6.2f} s {peak_mib:5.0f} MiB peak, duckdb {duckdb_seconds:6.2f} s")
    return duckdb_seconds / silt_seconds, peak_mib


def main(cases: list[Case]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(case.name for case in cases))
    parser.add_argument("--bin", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--need", type=float, default=0.0)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    args = parser.parse_args()
    duckdb.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
    results = {case.name: measure_case(case, args) for case in cases if not args.names or case.name in args.names}
    print("; ".join(f"{name} {speedup:.2f}x in {peak_mib:.0f} MiB" for name, (speedup, peak_mib) in results.items()))
    misses_target = any(speedup < args.need or peak_mib > MAX_PEAK_MIB for speedup, peak_mib in results.values())
    return int(args.need > 0 and misses_target)


if __name__ == "__main__":
    sys.exit(main(CASES))
