"""Runs the binary that `SILT_BIN` names in a temporary directory."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder

BINARY = os.environ.get("SILT_BIN", "silt")
TIMEOUT_SECONDS = 45
POLL_INTERVAL_SECONDS = 0.02
TABLE = "delta.`./table`"
COPY_STATEMENT = f"COPY INTO {TABLE} FROM 'src' FILEFORMAT = CSV"


def wait_until(condition: Callable[[], object], description: str, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
    """Poll `condition` until it is true. Fail with `description` after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s waiting for {description}"
        time.sleep(POLL_INTERVAL_SECONDS)


class Sandbox:
    """A working directory with the source `src`, the table `table`, and none of the caller's cloud settings."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.source_directory = root / "src"
        self.source_directory.mkdir()
        self.table_directory = root / "table"
        self.log_directory = self.table_directory / "_delta_log"
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "SILT_HOME": str(root / "home"),
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def write_source_file(self, name: str, ids: Sequence[int]) -> None:
        """Write a CSV file with the one column `id`."""
        (self.source_directory / name).write_text("id\n" + "".join(f"{row_id}\n" for row_id in ids))

    def run_command(self, *arguments: str, wrapper: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        command = [*wrapper, BINARY, "--output", "json", *arguments]
        return subprocess.run(
            command, cwd=self.root, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )

    def run_sql(self, sql: str) -> list[dict[str, Any]]:
        """Run `sql`, which must succeed, and return its rows."""
        process = self.run_command("sql", sql)
        assert process.returncode == 0, process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    @contextlib.contextmanager
    def start_command(self, *arguments: str) -> Iterator[None]:
        """Run a command in the background, and kill it when the block exits."""
        with subprocess.Popen([BINARY, *arguments], cwd=self.root, env=self.environment) as process:
            try:
                yield
            finally:
                process.kill()

    def get_commit_path(self, version: int) -> Path:
        return self.log_directory / f"{version:020}.json"

    def read_actions(self, version: int) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.get_commit_path(version).read_text().splitlines()]

    def write_actions(self, version: int, actions: list[dict[str, Any]]) -> None:
        self.get_commit_path(version).write_text("".join(json.dumps(action) + "\n" for action in actions))

    def assert_ids(self, expected: list[int]) -> None:
        """Check that silt and `deltalake` both read the sorted values `expected` from the column `id`."""
        assert [row["id"] for row in self.run_sql(f"SELECT id FROM {TABLE} ORDER BY id")] == expected
        query = QueryBuilder().register("t", DeltaTable(self.table_directory))
        assert sorted(pa.table(query.execute("SELECT id FROM t").read_all())["id"].to_pylist()) == expected


def assert_error_class(process: subprocess.CompletedProcess[str], error_class: str) -> None:
    assert process.returncode == 1, process.stderr
    assert f"error[{error_class}]" in process.stderr
