"""Clients of the engines that read silt's tables in tests. `scripts/test install` creates their environments."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from delta_log import list_active_files, read_schema

ENVIRONMENTS_DIRECTORY = Path.home() / ".cache/silt/engines"
SPARK_ENGINES = ["spark-3.5.6", "spark-4.0.0", "spark-latest"]
QUERY_TIMEOUT_SECONDS = 600
SELECT_ALL = "SELECT * FROM t"

Options = dict[str, str]


class SparkClient:
    """Sends queries to `spark_worker.py`. In a query, the table is named `t`.

    Sail reads the Delta log itself. PySpark has no Delta connector, so it gets what the connector would pass to its
    Parquet reader: the active data files and the schema from the log.
    """

    def __init__(self, name: str, process: subprocess.Popen[str], directory: Path) -> None:
        self.name = name
        self.process = process
        self.directory = directory
        self.query_count = 0

    def query_table(self, table_directory: Path, query: str = SELECT_ALL, options: Options | None = None) -> pa.Table:
        """Query a Delta table. `options` are for Spark's Parquet reader, so Sail ignores them."""
        if self.name == "sail":
            return self.send_request({"table_directory": str(table_directory), "query": query})
        return self.query_files(list_active_files(table_directory), read_schema(table_directory), query, options)

    def query_files(
        self,
        data_files: list[Path],
        schema: dict[str, Any] | None,
        query: str = SELECT_ALL,
        options: Options | None = None,
    ) -> pa.Table:
        """Query Parquet files. If `schema` is `None`, the engine infers it from a footer."""
        paths = [str(path) for path in data_files]
        return self.send_request({"data_files": paths, "schema": schema, "query": query, "options": options or {}})

    def send_request(self, request: dict[str, Any]) -> pa.Table:
        self.query_count += 1
        output_directory = self.directory / f"result-{self.query_count}"
        print(json.dumps({**request, "output_directory": str(output_directory)}), file=self.process.stdin, flush=True)
        is_ready = select.select([self.process.stdout], [], [], QUERY_TIMEOUT_SECONDS)[0]
        assert is_ready, f"{self.name} timed out after {QUERY_TIMEOUT_SECONDS} s"
        response = self.process.stdout.readline()
        assert response, f"{self.name} exited:\n{(self.directory / 'stderr.log').read_text()}"
        error = json.loads(response)["error"]
        assert error is None, f"{self.name} failed:\n{error}"
        return pq.read_table(output_directory)


@contextlib.contextmanager
def start_engine(name: str) -> Iterator[SparkClient]:
    """Start one session of the engine `name`, which is `sail` or one of `SPARK_ENGINES`."""
    python = Path(sys.executable) if name == "spark-latest" else ENVIRONMENTS_DIRECTORY / name / "bin/python"
    assert python.exists(), f"{python} does not exist: run `scripts/test install`"
    command = [python, Path(__file__).with_name("spark_worker.py"), "sail" if name == "sail" else "spark"]
    # `SPARK_HOME` would replace the version under test.
    environment = {key: value for key, value in os.environ.items() if not key.startswith(("SPARK_", "PYSPARK_"))}
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python), "TZ": "UTC"}
    with (
        tempfile.TemporaryDirectory() as directory,
        Path(directory, "stderr.log").open("w") as log,
        subprocess.Popen(
            command,
            cwd=directory,
            env=environment | {"SPARK_LOCAL_DIRS": directory},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        try:
            yield SparkClient(name, process, Path(directory))
        finally:
            # The process group includes the JVM.
            os.killpg(process.pid, signal.SIGKILL)
