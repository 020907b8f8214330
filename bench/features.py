"""Compare load features with a plain load, and measure the I/O lower bound (the floor) of a load.

    features.py SILT CSV_DIRECTORY [DIRECTORY ...]

CSV_DIRECTORY contains the `csv` workload's files, which `race.py csv` generates. The lower bound is printed for it and
for each additional DIRECTORY.
"""

import gzip
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import measure_command
from workloads import TRIPS

RUN_COUNT = 3
EXAMPLE_DIRECTORY = Path(__file__).resolve().parent.parent / "examples/orders"
SELECT_LIST = """trip_id::BIGINT AS trip_id, vendor::INT AS vendor, passengers::INT AS passengers,
    distance::DOUBLE AS distance, fare::DECIMAL(10,2) AS fare, input_file_name() AS file,
    to_timestamp(pickup_at, "yyyy-MM-dd'T'HH:mm:ssX") AS pickup_at,
    dropoff_at, lon, lat, payment, tip, is_shared, zone, driver, note"""


def measure_copy(binary: str, root: str, table_definition: str, source: str, clauses: str = "") -> tuple[float, float]:
    """Return the median seconds and the peak MiB of one COPY INTO statement."""
    results = []
    for _ in range(RUN_COUNT):
        # Keep every table until the end: ext4 creates files slowly where files were just deleted.
        home = Path(tempfile.mkdtemp(dir=root))
        table = f"delta.`{home}/t`"
        measure_command([binary, "sql", f"CREATE TABLE {table} {table_definition}"], home)
        statement = f"COPY INTO {table} FROM {source} FILEFORMAT = CSV {clauses} FORMAT_OPTIONS ('header' = 'true')"
        results.append(measure_command([binary, "sql", statement], home))
    return statistics.median(result.seconds for result in results), max(result.peak_mib for result in results)


def read_and_discard(path: Path) -> None:
    buffer = bytearray(1 << 18)
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def write_and_sync(path: Path, byte_count: int) -> None:
    block = os.urandom(1 << 20)
    with path.open("wb", buffering=0) as file:
        for _ in range(byte_count >> 20):
            file.write(block)
        os.fsync(file.fileno())


def measure_io_lower_bound(binary: str, source: Path) -> float:
    """Return the seconds to read and gunzip `source` on every core, while writing and syncing silt's output size."""
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(1 + (os.cpu_count() or 1)) as pool:
        environment = os.environ | {"SILT_HOME": directory}
        subprocess.run([binary, "load", source, f"{directory}/t"], check=True, capture_output=True, env=environment)
        output_bytes = sum(path.stat().st_size for path in Path(directory).glob("t/*.parquet"))
        start_time = time.perf_counter()
        write_future = pool.submit(write_and_sync, Path(directory, "output"), output_bytes)
        list(pool.map(read_and_discard, source.iterdir()))
        write_future.result()
        return time.perf_counter() - start_time


def build_partitioned_definition(expression: str) -> str:
    return f"({TRIPS.columns}, part INT GENERATED ALWAYS AS (int({expression}))) PARTITIONED BY (part)"


def main(binary: str, csv_directory: str, *other_directories: str) -> None:
    source = f"'{csv_directory}'"
    cases = {
        "plain": (f"({TRIPS.columns})", source),
        "SELECT": (f"({TRIPS.columns}, file STRING)", f"(SELECT {SELECT_LIST} FROM {source})"),
        "365 sorted": (build_partitioned_definition("trip_id div 8768"), source),
        "365 unsorted": (build_partitioned_definition("trip_id % 365"), source),
        "10,000 partitions": (build_partitioned_definition("trip_id % 10000"), source),
        "VALIDATE ALL": (f"({TRIPS.columns})", source, "VALIDATE ALL"),
        "three rows": ("(id INT, customer STRING, total DOUBLE, placed_on DATE)", f"'{EXAMPLE_DIRECTORY}'"),
    }
    with tempfile.TemporaryDirectory() as root:
        for name, case in cases.items():
            seconds, peak_mib = measure_copy(binary, root, *case)
            print(f"{name:18} {seconds:6.3f} s {peak_mib:5.0f} MiB", flush=True)
    for directory in map(Path, (csv_directory, *other_directories)):
        print(f"I/O lower bound of {directory.name}: {measure_io_lower_bound(binary, directory):.2f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
