#!/usr/bin/env python3
"""Benchmark loading from an object store with realistic latency, against Polars.

    cloud.py --bin target/release/silt [--need 2] [WORKLOAD ...]

The source is a read-only mock of S3 on loopback: every request waits FIRST_BYTE_SECONDS, and each response is
limited to BYTES_PER_SECOND. Both engines write to local disk. With --need, the exit status is 1 unless silt is
that many times faster on every workload, requests at most MAX_BYTE_RATIO times the source's bytes, and stays within
MAX_PEAK_MIB. The mock serves about 2,500 requests a second, which limits the `small-*` workloads, so those only have
to match Polars.
"""

import argparse
import os
import statistics
import sys
import tempfile
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

import duckdb
from deltalake import DeltaTable
from peers import create_polars_job
from timing import measure_command
from workloads import (
    DEFAULT_CACHE_DIRECTORY,
    WORKLOADS_BY_NAME,
    Workload,
    compute_checksum,
    generate_rows,
    get_arrow_schema,
    prepare_source_directory,
)

FIRST_BYTE_SECONDS = 0.03
BYTES_PER_SECOND = 90e6
CHUNK_BYTES = 1 << 20
PAGE_SIZE = 1000
MAX_BYTE_RATIO = 1.05
MAX_PEAK_MIB = 384
MAX_FILE_COUNT = 4000
DEFAULT_WORKLOADS = ["csv", "csv-one-file", "csv-gzip", "json", "parquet", "small-csv"]


class Sample(NamedTuple):
    seconds: float
    peak_mib: float
    request_count: float
    #: The requested bytes divided by the source's size.
    byte_ratio: float


class ObjectServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), ObjectHandler)
        self.directory = directory
        self.sizes = {f"in/{path.name}": path.stat().st_size for path in sorted(directory.iterdir())}
        self.requested_bytes: list[int] = []

    def handle_error(self, *_: object) -> None:
        """Clients close connections early when they cancel a request."""


class ObjectHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ObjectServer

    def log_message(self, *_: object) -> None:
        pass

    def send_headers(self, status: int, length: int, **headers: str) -> None:
        self.server.requested_bytes.append(length if self.command == "GET" and "ETag" in headers else 0)
        time.sleep(FIRST_BYTE_SECONDS)
        self.send_response(status)
        for name, value in {"Content_Length": str(length), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def send_listing(self, query: dict[str, list[str]]) -> None:
        prefix = query.get("prefix", [""])[0]
        start = (query.get("continuation-token") or query.get("start-after") or [""])[0]
        keys = [key for key in self.server.sizes if key.startswith(prefix) and key > start]
        body = "".join(
            f'<Contents><Key>{key}</Key><Size>{self.server.sizes[key]}</Size><ETag>"1"</ETag>'
            "<LastModified>2024-01-01T00:00:00.000Z</LastModified></Contents>"
            for key in keys[:PAGE_SIZE]
        )
        body += f"<IsTruncated>{str(len(keys) > PAGE_SIZE).lower()}</IsTruncated>"
        if len(keys) > PAGE_SIZE:
            body += f"<NextContinuationToken>{keys[PAGE_SIZE - 1]}</NextContinuationToken>"
        encoded = f"<ListBucketResult>{body}</ListBucketResult>".encode()
        self.send_headers(200, len(encoded))
        self.wfile.write(encoded)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        key = unquote(url.path).removeprefix("/bucket").lstrip("/")
        if not key:
            return self.send_listing(parse_qs(url.query))
        if key not in self.server.sizes:
            return self.send_headers(404, 0)
        size = self.server.sizes[key]
        headers = {"ETag": '"1"', "Last_Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}
        start = 0
        end = size
        if byte_range := self.headers["Range"]:
            first, last = byte_range.removeprefix("bytes=").split("-")
            if first:
                start = int(first)
                end = min(int(last or size) + 1, size)
            else:
                start = max(size - int(last), 0)
            headers["Content_Range"] = f"bytes {start}-{end - 1}/{size}"
        self.send_headers(206 if byte_range else 200, end - start, **headers)
        if self.command == "GET":
            start_time = time.perf_counter()
            with (self.server.directory / key.removeprefix("in/")).open("rb") as file:
                for offset in range(start, end, CHUNK_BYTES):
                    byte_count = min(CHUNK_BYTES, end - offset)
                    send_time = start_time + (offset + byte_count - start) / BYTES_PER_SECOND
                    time.sleep(max(0.0, send_time - time.perf_counter()))
                    self.connection.sendfile(file, offset, byte_count)

    do_HEAD = do_GET


def run_polars(workload: Workload, output_directory: Path) -> float:
    run_job = create_polars_job(workload.file_format, "s3://bucket/in", get_arrow_schema(workload), output_directory)
    start_time = time.perf_counter()
    run_job()
    return time.perf_counter() - start_time


def measure_engine(engine: str, binary: Path, workload: Workload, server: ObjectServer, verify_rows: bool) -> Sample:
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        server.requested_bytes.clear()
        if engine == "silt":
            table = f"delta.`{home}/table`"
            measure_command([binary, "sql", f"CREATE TABLE {table} ({workload.dataset.columns})"], home)
            statement = f"COPY INTO {table} FROM 's3://bucket/in' FILEFORMAT = {workload.file_format}"
            result = measure_command([binary, "sql", statement], home)
            seconds = result.seconds
            paths = DeltaTable(home / "table").file_uris()
        else:
            result = measure_command([sys.executable, __file__, "polars", workload.name, home], home)
            seconds = result.parse_reported_seconds()
            paths = [str(home / "0.parquet")]
        if verify_rows:
            actual = compute_checksum(workload, duckdb.read_parquet(paths))
            expected = compute_checksum(workload, generate_rows(workload))
            if actual != expected:
                raise RuntimeError(f"{engine} on {workload.name}: checksum {actual}, expected {expected}")
    byte_ratio = sum(server.requested_bytes) / sum(server.sizes.values())
    return Sample(seconds, result.peak_mib, len(server.requested_bytes), byte_ratio)


def measure_workload(workload: Workload, args: argparse.Namespace) -> tuple[float, float, float]:
    """Print one workload's timings; return silt's speed-up, its requested bytes per source byte, and its peak MiB."""
    server = ObjectServer(prepare_source_directory(workload, args.cache))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}",
        AWS_ALLOW_HTTP="true",
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_EC2_METADATA_DISABLED="true",
    )
    samples: dict[str, list[Sample]] = {"silt": [], "polars": []}
    for iteration in range(args.runs):
        for engine, engine_samples in samples.items():
            engine_samples.append(measure_engine(engine, args.bin, workload, server, verify_rows=iteration == 0))
    server.shutdown()
    medians = {engine: Sample(*map(statistics.median, zip(*samples[engine], strict=True))) for engine in samples}
    print(workload.name)
    for engine, median in medians.items():
        print(
            f"  {engine:8}{median.seconds:7.2f} s {median.peak_mib:5.0f} MiB peak"
            f" {median.request_count:6.0f} requests {median.byte_ratio:5.2f}x bytes"
        )
    return medians["polars"].seconds / medians["silt"].seconds, medians["silt"].byte_ratio, medians["silt"].peak_mib


def main() -> int:
    if sys.argv[1:2] == ["polars"]:
        print(run_polars(WORKLOADS_BY_NAME[sys.argv[2]], Path(sys.argv[3])))
        return 0
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=" ".join(DEFAULT_WORKLOADS))
    parser.add_argument("--bin", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--need", type=float, default=0.0)
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE_DIRECTORY)
    args = parser.parse_args()
    duckdb.execute("SET TimeZone = 'UTC'")
    results = {}
    for name in args.names or DEFAULT_WORKLOADS:
        workload = WORKLOADS_BY_NAME[name]
        results[name] = measure_workload(replace(workload, file_count=min(workload.file_count, MAX_FILE_COUNT)), args)
    summaries = [
        f"{name} {speedup:.2f}x ({byte_ratio:.2f}x bytes, {peak_mib:.0f} MiB)"
        for name, (speedup, byte_ratio, peak_mib) in results.items()
    ]
    print("; ".join(summaries))
    meets_target = all(
        speedup >= (1.0 if name.startswith("small-") else args.need)
        and byte_ratio <= MAX_BYTE_RATIO
        and peak_mib <= MAX_PEAK_MIB
        for name, (speedup, byte_ratio, peak_mib) in results.items()
    )
    return int(args.need > 0 and not meets_target)


if __name__ == "__main__":
    sys.exit(main())
