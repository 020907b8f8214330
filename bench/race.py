#!/usr/bin/env python3
"""Compare `silt` with the fastest peer on the same files, and verify each engine's output.

    pip install -r bench/requirements.txt
    race.py [--bin target/release/silt] [--runs 3] [--need 2.0] [WORKLOAD ...]

silt is timed as a whole process, up to its durable Delta commit; peers.py describes the peers. The engines run in
alternation, and the median time is reported. With --need, the exit status is 1 unless silt is that many times faster
than the fastest peer on every workload, and writes at most 1.15 times as many bytes.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
from deltalake import DeltaTable
from peers import PEERS
from timing import CommandResult, measure_command
from workloads import (
    DEFAULT_CACHE_DIRECTORY,
    WORKLOADS,
    Workload,
    compute_checksum,
    generate_rows,
    get_arrow_schema,
    prepare_source_directory,
)

MAX_SIZE_RATIO = 1.15


@dataclass(frozen=True)
class Sample:
    seconds: float
    peak_mib: float
    output_mib: float


def run_silt(binary: Path, workload: Workload, source: Path, output_directory: Path) -> CommandResult:
    """Load `source` into a new table at `output_directory`. CREATE TABLE is not timed."""
    home = output_directory.parent
    if workload.infer_schema:
        return measure_command([binary, "load", source, output_directory], home)
    table = f"delta.`{output_directory}`"
    measure_command([binary, "sql", f"CREATE TABLE {table} ({workload.dataset.columns})"], home)
    options = "FORMAT_OPTIONS ('header' = 'true')" if workload.file_format == "csv" else ""
    statement = f"COPY INTO {table} FROM '{source}' FILEFORMAT = {workload.file_format} {options}"
    return measure_command([binary, "sql", statement], home)


def run_peer(peer_name: str, workload: Workload, source: Path, output_directory: Path) -> CommandResult:
    """Convert `source` to Parquet in the existing `output_directory`. The peer's start-up is not timed."""
    schema_path = output_directory.with_name("schema")
    schema_path.write_bytes(get_arrow_schema(workload).serialize())
    script = Path(__file__).with_name("peers.py")
    command = [sys.executable, script, peer_name, workload.file_format, source, schema_path, output_directory]
    result = measure_command(command, output_directory.parent)
    return result._replace(seconds=result.parse_reported_seconds())


def measure_engine(engine: str, binary: Path, workload: Workload, source: Path, expected: list | None) -> Sample:
    """Run `engine` once. Unless `expected` is None, compare it with the checksum of the output."""
    with tempfile.TemporaryDirectory() as directory:
        output_directory = Path(directory, "out")
        output_directory.mkdir()
        if engine == "silt":
            result = run_silt(binary, workload, source, output_directory)
            paths = DeltaTable(output_directory).file_uris()
        else:
            result = run_peer(engine, workload, source, output_directory)
            paths = [str(path) for path in output_directory.iterdir()]
        if expected is not None:
            actual = compute_checksum(workload, duckdb.read_parquet(paths))
            if actual != expected:
                raise RuntimeError(f"checksum {actual}, expected {expected}")
        return Sample(result.seconds, result.peak_mib, sum(map(os.path.getsize, paths)) / 2**20)


def measure_workload(workload: Workload, source: Path, args: argparse.Namespace) -> tuple[float, float]:
    """Print one workload's timings. Return silt's speed and output size as ratios to the fastest peer's."""
    expected = compute_checksum(workload, generate_rows(workload))
    engines = [name for name, peer in PEERS.items() if workload.file_format in peer.file_formats]
    if args.bin:
        engines.append("silt")
    samples: dict[str, list[Sample]] = {engine: [] for engine in engines}
    input_mib = sum(path.stat().st_size for path in source.iterdir()) / 2**20
    print(f"{workload.name}: {workload.file_count} files, {input_mib:.0f} MiB")
    for iteration in range(args.runs):
        for engine in list(samples):
            try:
                sample = measure_engine(engine, args.bin, workload, source, expected if iteration == 0 else None)
                samples[engine].append(sample)
            except RuntimeError as error:
                print(f"  {engine:11} failed: {error}")
                del samples[engine]
    medians = {engine: statistics.median(sample.seconds for sample in samples[engine]) for engine in samples}
    for engine in sorted(samples, key=medians.get):
        last_sample = samples[engine][-1]
        print(
            f"  {engine:11}{medians[engine]:7.2f} s {input_mib / medians[engine]:6.0f} MiB/s"
            f" {last_sample.peak_mib:6.0f} MiB peak {last_sample.output_mib:6.1f} MiB written"
        )
    if "silt" not in samples:
        return 0.0, 0.0
    fastest_peer = min((engine for engine in samples if engine != "silt"), key=medians.get)
    size_ratio = samples["silt"][-1].output_mib / samples[fastest_peer][-1].output_mib
    return medians[fastest_peer] / medians["silt"], size_ratio


def main(workloads: list[Workload], prepare_source: Callable[[Workload, Path], Path] = prepare_source_directory) -> int:
    workloads_by_name = {workload.name: workload for workload in workloads}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(workloads_by_name))
    parser.add_argument("--bin", type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--need", type=float, default=0.0)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    args = parser.parse_args()
    duckdb.execute("SET TimeZone = 'UTC'")
    ratios = {}
    for name in args.names or workloads_by_name:
        workload = workloads_by_name[name]
        ratios[name] = measure_workload(workload, prepare_source(workload, args.cache), args)
    if args.bin:
        print("; ".join(f"{name} {speedup:.2f}x (size {size:.2f})" for name, (speedup, size) in ratios.items()))
    meets_target = all(speedup >= args.need and size <= MAX_SIZE_RATIO for speedup, size in ratios.values())
    return int(args.need > 0 and not meets_target)


if __name__ == "__main__":
    sys.exit(main(WORKLOADS))
