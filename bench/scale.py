#!/usr/bin/env python3
"""Measure an incremental load from a large source, and the commit latency of `--watch`.

    scale.py --bin target/release/silt rerun [--files 1000000]
    scale.py --bin target/release/silt latency

rerun: after --files files are loaded, the time to find and load ten more, as a ratio to one `find` that reads every
size and modification time. The exit status is 1 if the ratio exceeds 1.0, or if a load uses more than 512 MiB.
latency: the time from a file's rename to its commit. The exit status is 1 if the median exceeds 100 ms.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
from deltalake import DeltaTable
from timing import measure_command, wait_for_data_commit

MAX_PEAK_MIB = 512
MAX_MEDIAN_LATENCY_MS = 100
RERUN_COUNT = 3
FILES_PER_RERUN = 10
LATENCY_INITIAL_FILE_COUNT = 20_000
LATENCY_SAMPLE_COUNT = 50


def add_source_files(source: Path, ids: range) -> None:
    for row_id in ids:
        directory = source / f"d{row_id // 10_000}" / f"h{row_id // 500}"
        directory.mkdir(parents=True, exist_ok=True)
        (directory / f"event-{row_id * 2654435761 % 2**32:08x}.json").write_text(f'{{"id":{row_id}}}\n')


def count_rows(table: Path) -> int:
    return sum(pa.table(DeltaTable(table).get_add_actions())["num_records"].to_pylist())


def measure_rerun(binary: Path, root: Path, file_count: int) -> bool:
    """Print the measurements, and return whether they meet the targets."""
    source = root / "in"
    table = root / "table"
    add_source_files(source, range(file_count))
    first_load = measure_command([binary, "load", source, table], root)
    peak_mib = first_load.peak_mib
    final_file_count = file_count + RERUN_COUNT * FILES_PER_RERUN
    ratios = []
    for first_id in range(file_count, final_file_count, FILES_PER_RERUN):
        add_source_files(source, range(first_id, first_id + FILES_PER_RERUN))
        listing = measure_command(["find", source, "-type", "f", "-fprintf", os.devnull, "%s %T@"], root)
        rerun = measure_command([binary, "load", source, table], root)
        ratios.append(rerun.seconds / listing.seconds)
        peak_mib = max(peak_mib, rerun.peak_mib)
    ratio = statistics.median(ratios)
    row_count = count_rows(table)
    files_per_second = file_count / first_load.seconds
    print(f"first load {files_per_second:.0f} files/s; rerun {ratio:.2f}x find; {peak_mib:.0f} MiB; {row_count} rows")
    return ratio <= 1.0 and peak_mib <= MAX_PEAK_MIB and row_count == final_file_count


def measure_latency(binary: Path, root: Path) -> bool:
    """Print the measurements, and return whether they meet the targets."""
    source = root / "in"
    table = root / "table"
    add_source_files(source, range(LATENCY_INITIAL_FILE_COUNT))
    measure_command([binary, "load", source, table], root)
    stream = subprocess.Popen(
        [binary, "load", source, table, "--watch"],
        env=os.environ | {"SILT_HOME": str(root)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    latencies_ms = []
    try:
        time.sleep(2)
        for index in range(LATENCY_SAMPLE_COUNT):
            version = DeltaTable(table).version()
            (root / "next").write_text(f'{{"id":{-1 - index}}}\n')
            start_time = time.perf_counter()
            (root / "next").rename(source / f"late-{index}.json")
            wait_for_data_commit(table, version, timeout_seconds=10)
            latencies_ms.append(1000 * (time.perf_counter() - start_time))
            time.sleep(0.3)
    finally:
        stream.terminate()
        stream.wait(30)
    median_ms = statistics.median(latencies_ms)
    row_count = count_rows(table)
    print(f"file to commit: median {median_ms:.0f} ms, worst {max(latencies_ms):.0f} ms; {row_count} rows")
    return median_ms <= MAX_MEDIAN_LATENCY_MS and row_count == LATENCY_INITIAL_FILE_COUNT + LATENCY_SAMPLE_COUNT


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["rerun", "latency"])
    parser.add_argument("--bin", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--files", type=int, default=1_000_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        if args.measure == "rerun":
            return int(not measure_rerun(args.bin, Path(root), args.files))
        return int(not measure_latency(args.bin, Path(root)))


if __name__ == "__main__":
    sys.exit(main())
