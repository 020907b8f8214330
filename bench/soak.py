"""Add files to a stream at a constant rate, and print its resource use over time: `soak.py SILT [MINUTES]`.

The exit status is 1 if a row is lost or duplicated, or if memory, file descriptors or median latency grow by more than
half from the second period to the last.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable
from timing import wait_for_data_commit

FILES_PER_SECOND = 5
ROWS_PER_FILE = 50
PERIOD_COUNT = 5


class PeriodSample(NamedTuple):
    resident_mib: float
    descriptor_count: int
    median_latency_ms: float


def sample_process(pid: int, latencies_ms: list[float]) -> PeriodSample:
    process_directory = Path(f"/proc/{pid}")
    resident_pages = int((process_directory / "statm").read_text().split()[1])
    return PeriodSample(
        resident_mib=resident_pages * os.sysconf("SC_PAGESIZE") / 2**20,
        descriptor_count=len(os.listdir(process_directory / "fd")),
        median_latency_ms=statistics.median(latencies_ms),
    )


def count_ledger_segments(table: Path) -> int:
    head_path = table / f"_silt/ledger/{DeltaTable(table).transaction_version('silt.ledger')}.parquet"
    return pq.read_metadata(head_path).metadata[b"silt.ledger"].count(b'"number"')


def run_periods(pid: int, source: Path, table: Path, period_seconds: float) -> tuple[list[PeriodSample], int]:
    """Add files for `PERIOD_COUNT` periods. Return a sample for each period, and the number of files."""
    staged_path = source.with_name("next")
    samples = []
    file_count = 0
    version = -1
    print("files  MiB  descriptors  median ms  p99 ms  data files  segments")
    for _ in range(PERIOD_COUNT):
        latencies_ms = []
        period_end = time.monotonic() + period_seconds
        while time.monotonic() < period_end:
            first_id = file_count * ROWS_PER_FILE
            rows = (f'{{"id":{first_id + index},"note":"row {index}"}}\n' for index in range(ROWS_PER_FILE))
            staged_path.write_text("".join(rows))
            start_time = time.monotonic()
            staged_path.rename(source / f"{file_count}.json")
            version = wait_for_data_commit(table, version)
            latencies_ms.append(1000 * (time.monotonic() - start_time))
            file_count += 1
            time.sleep(max(0, start_time + 1 / FILES_PER_SECOND - time.monotonic()))
        sample = sample_process(pid, latencies_ms)
        samples.append(sample)
        p99_ms = statistics.quantiles(latencies_ms, n=100)[98]
        print(
            f"{file_count:5} {sample.resident_mib:4.0f} {sample.descriptor_count:12} {sample.median_latency_ms:10.1f}"
            f" {p99_ms:7.0f} {len(DeltaTable(table).file_uris()):11} {count_ledger_segments(table):9}",
            flush=True,
        )
    return samples, file_count


def main(binary: str, minutes: str = "20") -> int:
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "table")
        source = Path(directory, "in")
        source.mkdir()
        with subprocess.Popen(
            [binary, "load", source, table, "--watch"],
            env=os.environ | {"SILT_HOME": directory},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as stream:
            try:
                samples, file_count = run_periods(stream.pid, source, table, float(minutes) * 60 / PERIOD_COUNT)
            finally:
                stream.terminate()
        ids = DeltaTable(table).to_pyarrow_table(engine="datafusion")["id"]
    expected_row_count = file_count * ROWS_PER_FILE
    print(f"{len(ids)} rows, expected {expected_row_count}")
    has_expected_rows = len(ids) == pc.count_distinct(ids).as_py() == expected_row_count
    has_grown = any(last > 1.5 * second + 2 for second, last in zip(samples[1], samples[-1], strict=True))
    return int(not has_expected_rows or has_grown)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
