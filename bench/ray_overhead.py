"""Measure the overhead of the Ray executor, and the driver's CPU time per file and task group: `ray_overhead.py SILT`.

It connects to the running Ray cluster at RAY_ADDRESS, or on this machine, whose nodes must share this machine's
temporary directory. The package `silt` must be importable, and built from the same source as SILT.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

from workloads import DEFAULT_CACHE_DIRECTORY, TRIPS, Workload, prepare_source_directory

import silt

WORKLOAD = Workload("csv", TRIPS, "csv", file_count=32, rows_per_file=400_000)
ELAPSED_RUN_COUNT = 7
CPU_RUN_COUNT = 3
#: Pairs of a file count and a task group count.
DRIVER_SCENARIOS = [(10_000, 2), (50_000, 2), (50_000, 100), (50_000, 390)]

Loader = Callable[[Path, Path], object]
load_on_ray = partial(silt.load, executor="ray")


def measure_load(load_table: Loader, source: Path, clock: Callable[[], float]) -> float:
    """Load `source` into a new table, and return the seconds that passed on `clock`."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = clock()
        load_table(source, Path(directory, "table"))
        return clock() - start_time


def measure_elapsed_time(binary: str) -> None:
    source = prepare_source_directory(WORKLOAD, DEFAULT_CACHE_DIRECTORY)
    loaders: dict[str, Loader] = {
        "native command": lambda *paths: subprocess.run([binary, "load", *paths], check=True, capture_output=True),
        "silt.load": silt.load,
        "silt.load on Ray": load_on_ray,
    }
    first_seconds = measure_load(load_on_ray, source, time.perf_counter)
    print(f"first load on Ray, including its import and connection: {first_seconds:.2f} s")
    durations: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(ELAPSED_RUN_COUNT):
        for name, load_table in loaders.items():
            durations[name].append(measure_load(load_table, source, time.perf_counter))
    for name, samples in durations.items():
        print(f"{name:17}{statistics.median(samples):6.2f} s", flush=True)


def measure_driver_cpu_time(file_count: int, task_group_count: int) -> None:
    workload = Workload("one-row-csv", TRIPS, "csv", file_count=file_count, rows_per_file=1)
    source = prepare_source_directory(workload, DEFAULT_CACHE_DIRECTORY)
    # For an input of this size, silt creates one task group for each CPU that Ray reports.
    with mock.patch("ray.cluster_resources", return_value={"CPU": task_group_count}):
        samples = [measure_load(load_on_ray, source, time.process_time) for _ in range(CPU_RUN_COUNT)]
    print(f"{file_count:6} files {task_group_count:4} task groups {statistics.median(samples):6.3f} CPU s", flush=True)


def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as silt_home:
        os.environ["SILT_HOME"] = silt_home
        measure_elapsed_time(binary)
        for file_count, task_group_count in DRIVER_SCENARIOS:
            measure_driver_cpu_time(file_count, task_group_count)


if __name__ == "__main__":
    main(*sys.argv[1:])
