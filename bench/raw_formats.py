"""Compare TEXT loads with Polars and BINARYFILE loads with DuckDB: `raw_formats.py SILT`.

silt is timed as a whole process, up to its durable commit. The peers are timed in this process and only write Snappy
Parquet. The median of three runs is reported, and the outputs' row counts must be equal.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import polars as pl
from deltalake import DeltaTable
from timing import measure_command
from workloads import DEFAULT_CACHE_DIRECTORY, WORKLOADS_BY_NAME, prepare_source_directory

RUN_COUNT = 3


def convert_lines_with_polars(source: Path, output_path: Path) -> None:
    # The separator does not occur in the input, so each line is one field.
    lines = pl.scan_csv(f"{source}/*", has_header=False, separator="\x01", quote_char=None, infer_schema=False)
    lines.sink_parquet(output_path, compression="snappy")


def convert_blobs_with_duckdb(source: Path, output_path: Path) -> None:
    duckdb.execute(f"COPY (FROM read_blob('{source}/*')) TO '{output_path}' (FORMAT parquet, COMPRESSION snappy)")


def count_rows(paths: list[str]) -> int:
    return duckdb.read_parquet(paths).aggregate("count(*)").fetchall()[0][0]


def measure_format(binary: str, file_format: str, workload_name: str, run_peer: Callable[[Path, Path], None]) -> None:
    source = prepare_source_directory(WORKLOADS_BY_NAME[workload_name], DEFAULT_CACHE_DIRECTORY)
    silt_durations = []
    peer_durations = []
    for _ in range(RUN_COUNT):
        with tempfile.TemporaryDirectory() as directory:
            root = Path(directory)
            command = [binary, "load", source, root / "table", "--format", file_format]
            silt_durations.append(measure_command(command, root).seconds)
            start_time = time.perf_counter()
            run_peer(source, root / "peer.parquet")
            peer_durations.append(time.perf_counter() - start_time)
            actual = count_rows(DeltaTable(root / "table").file_uris())
            expected = count_rows([str(root / "peer.parquet")])
            if actual != expected:
                raise RuntimeError(f"{file_format}: row count {actual}, expected {expected}")
    silt_seconds = statistics.median(silt_durations)
    peer_seconds = statistics.median(peer_durations)
    print(f"{file_format:11} silt {silt_seconds:6.2f} s, peer {peer_seconds:6.2f} s", flush=True)


def main(binary: str) -> None:
    measure_format(binary, "text", "csv", convert_lines_with_polars)
    measure_format(binary, "binaryFile", "small-json", convert_blobs_with_duckdb)


if __name__ == "__main__":
    main(*sys.argv[1:])
