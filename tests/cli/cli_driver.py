"""Runs the `silt` binary in a temporary directory, with `in` as the source directory and `t` as the table."""

import contextlib
import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
from delta_log import list_commits
from deltalake import DeltaTable

BINARY = os.environ.get("SILT_BIN", "silt")
TIMEOUT_SECONDS = 45
POLL_INTERVAL_SECONDS = 0.02
TABLE = "delta.`./t`"
MERGE_SCHEMA = "COPY_OPTIONS ('mergeSchema' = 'true')"

Row = dict[str, Any]


def wait_until(condition: Callable[[], object], description: str = "a condition") -> None:
    """Poll `condition` until it is true. Fail with `description` after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(POLL_INTERVAL_SECONDS)


def format_copy_into(file_format: str, clauses: str = "") -> str:
    return f"COPY INTO {TABLE} FROM 'in' FILEFORMAT = {file_format} {clauses}"


def read_with_deltalake(table_directory: Path) -> pa.Table:
    return DeltaTable(table_directory).to_pyarrow_table(engine="datafusion")


class Silt:
    """A temporary directory with its own `SILT_HOME`, and the commands that run in it.

    A `wrapper` is a command, such as `strace`, that takes the `silt` command line as its last arguments.
    """

    def __init__(self, root_directory: Path) -> None:
        self.root_directory = root_directory
        self.source_directory = root_directory / "in"
        self.table_directory = root_directory / "t"
        self.environment = {**os.environ, "SILT_HOME": str(root_directory / "home")}
        self.source_directory.mkdir()

    def write_source_file(self, name: str, content: str | bytes) -> Path:
        path = self.source_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def run_command(self, *arguments: str, wrapper: Sequence[str] = ()) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*wrapper, BINARY, "--output", "json", *arguments],
            cwd=self.root_directory,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )

    @contextlib.contextmanager
    def start_command(self, *arguments: str, stderr: int | None = None) -> Iterator[subprocess.Popen[str]]:
        """Run a command in the background, and kill it when the context exits."""
        with subprocess.Popen(
            [BINARY, *arguments],
            cwd=self.root_directory,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=stderr,
            text=True,
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def expect_success(self, *arguments: str, wrapper: Sequence[str] = ()) -> list[Row]:
        """Run a command that must succeed, and return the rows that it prints."""
        result = self.run_command(*arguments, wrapper=wrapper)
        assert result.returncode == 0, result.stderr
        return [json.loads(line) for line in result.stdout.split("\n") if line]

    def expect_error(self, *arguments: str, error_class: str | None = None, wrapper: Sequence[str] = ()) -> str:
        """Run a command that must fail with `error_class`, or any class but INTERNAL_ERROR, and return its stderr."""
        result = self.run_command(*arguments, wrapper=wrapper)
        assert result.returncode == 1, result.stdout + result.stderr
        assert ("error[" if error_class is None else f"error[{error_class}]") in result.stderr, result.stderr
        assert "INTERNAL_ERROR" not in result.stderr and "panicked" not in result.stderr, result.stderr
        return result.stderr

    def run_sql(self, sql: str) -> list[Row]:
        return self.expect_success("sql", sql)

    def run_load(self, *arguments: str) -> Row:
        return self.expect_success("load", "in", "./t", *arguments)[-1]

    def run_copy_into(self, file_format: str, clauses: str = "") -> Row:
        return self.run_sql(format_copy_into(file_format, clauses))[-1]

    def create_table(self, columns: str = "", clauses: str = "") -> None:
        column_list = f"({columns})" if columns else ""
        self.run_sql(f"CREATE TABLE {TABLE} {column_list} {clauses}")

    def select_rows(self, columns: str = "*", table: str = TABLE) -> list[tuple[Any, ...]]:
        """Return the rows of a query, sorted by its first column."""
        return [tuple(row.values()) for row in self.run_sql(f"SELECT {columns} FROM {table} ORDER BY 1")]

    def get_version(self) -> int:
        """Return the table's latest version, or -1 if the table does not exist."""
        return max((int(path.stem) for path in list_commits(self.table_directory)), default=-1)

    def list_data_files(self) -> list[str]:
        """Return every data file in the table directory, including uncommitted and removed ones."""
        return sorted(str(path) for path in self.table_directory.rglob("part-*.parquet"))

    def read_with_deltalake(self) -> pa.Table:
        return read_with_deltalake(self.table_directory)
