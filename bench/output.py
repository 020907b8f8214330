"""Measure peak memory at ten times the input size, and DuckDB's scan time of the output: `output.py SILT`."""

import os
import sys
import tempfile
import timeit
from pathlib import Path

import duckdb
from race import run_peer
from timing import measure_command
from workloads import DEFAULT_CACHE_DIRECTORY, WORKLOADS, Workload, prepare_source_directory

INPUT_MULTIPLIER = 10
FASTEST_PEERS = {
    "csv": "polars",
    "csv-gzip": "polars",
    "json": "duckdb",
    "parquet": "polars",
    "orc": "clickhouse",
    "avro": "clickhouse",
    "small-csv": "polars",
    "small-json": "polars",
}


def load_table(binary: str, workload: Workload, source: Path, output_directory: Path) -> float:
    """Load `source` into a new table at `output_directory`, and return the peak memory in MiB."""
    table = f"delta.`{output_directory}`"
    script = (
        f"CREATE TABLE {table} ({workload.dataset.columns});"
        f" COPY INTO {table} FROM '{source}' FILEFORMAT = {workload.file_format}"
    )
    return measure_command([binary, "sql", script], output_directory.parent).peak_mib


def measure_scan(directory: Path) -> float:
    """Return the minimum seconds of five reads of every value in the Parquet files in `directory`."""
    paths = [str(path) for path in directory.iterdir() if path.is_file()]
    return min(
        timeit.repeat(lambda: duckdb.read_parquet(paths).aggregate("max(hash(*COLUMNS(*)))").fetchall(), number=1)
    )


def measure_workload(binary: str, workload: Workload, root: Path) -> None:
    source = prepare_source_directory(workload, DEFAULT_CACHE_DIRECTORY)
    peer_name = FASTEST_PEERS[workload.name]
    (root / "peer").mkdir()
    run_peer(peer_name, workload, source, root / "peer")
    load_table(binary, workload, source, root / "silt")
    large_source = root / "large-source"
    large_source.mkdir()
    for copy_index in range(INPUT_MULTIPLIER):
        for path in source.iterdir():
            os.link(path, large_source / f"{copy_index}-{path.name}")
    peak_mib = load_table(binary, workload, large_source, root / "large-table")
    scan_ratio = measure_scan(root / "silt") / measure_scan(root / "peer")
    print(
        f"{workload.name:11} {peak_mib:4.0f} MiB at {INPUT_MULTIPLIER}x input; scan {scan_ratio:.2f}x {peer_name}'s",
        flush=True,
    )


def main(binary: str) -> None:
    for workload in WORKLOADS:
        if workload.name in FASTEST_PEERS:
            with tempfile.TemporaryDirectory() as root:
                measure_workload(binary, workload, Path(root))


if __name__ == "__main__":
    main(*sys.argv[1:])
