#!/usr/bin/env python3
"""Benchmark loading from the S3 server at `AWS_ENDPOINT_URL`, against Polars. It fills the bucket `lake`.

    python scripts/emulators.py python scripts/seaweedfs.py python bench/s3_server.py --bin SILT [WORKLOAD ...]

Each engine writes to local disk, and then to the same bucket.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pyarrow.fs
from peers import create_polars_job
from timing import measure_command
from workloads import DEFAULT_CACHE_DIRECTORY, WORKLOADS_BY_NAME, Workload, get_arrow_schema, prepare_source_directory

BUCKET = "lake"
DEFAULT_WORKLOADS = ["csv", "json", "parquet"]


def run_polars(workload: Workload, output_directory: str) -> float:
    source = f"s3://{BUCKET}/{workload.name}"
    run_job = create_polars_job(workload.file_format, source, get_arrow_schema(workload), output_directory)
    start_time = time.perf_counter()
    run_job()
    return time.perf_counter() - start_time


def measure_engine(engine: str, binary: Path, workload: Workload, writes_to_bucket: bool) -> float:
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        output = f"s3://{BUCKET}/{uuid.uuid4()}" if writes_to_bucket else f"{home}/output"
        (home / "output").mkdir()
        if engine == "polars":
            return measure_command(
                [sys.executable, __file__, "polars", workload.name, output], home
            ).parse_reported_seconds()
        table = f"delta.`{output}`"
        measure_command([binary, "sql", f"CREATE TABLE {table} ({workload.dataset.columns})"], home)
        statement = f"COPY INTO {table} FROM 's3://{BUCKET}/{workload.name}' FILEFORMAT = {workload.file_format}"
        seconds = measure_command([binary, "sql", statement], home).seconds
        row_count = measure_command([binary, "sql", f"SELECT count(*) FROM {table}"], home).stdout.split()[-1]
        if int(row_count) != workload.file_count * workload.rows_per_file:
            raise RuntimeError(f"silt loaded {row_count} rows of {workload.name}")
        return seconds


def main() -> None:
    if sys.argv[1:2] == ["polars"]:
        print(run_polars(WORKLOADS_BY_NAME[sys.argv[2]], sys.argv[3]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=DEFAULT_WORKLOADS)
    parser.add_argument("--bin", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    os.environ["AWS_ALLOW_HTTP"] = "true"
    server = pyarrow.fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region=os.environ["AWS_REGION"])
    for name in args.names:
        workload = WORKLOADS_BY_NAME[name]
        source_directory = str(prepare_source_directory(workload, DEFAULT_CACHE_DIRECTORY))
        pyarrow.fs.copy_files(source_directory, f"{BUCKET}/{name}", destination_filesystem=server)
        for writes_to_bucket in (False, True):
            samples: dict[str, list[float]] = {"silt": [], "polars": []}
            for _ in range(args.runs):
                for engine, seconds in samples.items():
                    seconds.append(measure_engine(engine, args.bin, workload, writes_to_bucket))
            silt_seconds, polars_seconds = map(statistics.median, samples.values())
            destination = "bucket" if writes_to_bucket else "disk"
            speedup = polars_seconds / silt_seconds
            print(f"{name} to {destination}: silt {silt_seconds:.2f} s, Polars {polars_seconds:.2f} s, {speedup:.2f}x")


if __name__ == "__main__":
    main()
