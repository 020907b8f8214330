"""Runs the silt binary in a temporary SILT_HOME, and connects to it with the Databricks SDK."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from databricks.sdk import WorkspaceClient
from databricks.sdk.service.sql import StatementResponse, StatementState

SILT_BINARY = os.environ.get("SILT_BIN", "silt")
VOLUME_PATH = "/Volumes/main/default/landing"
UNFINISHED_STATES = (StatementState.PENDING, StatementState.RUNNING)
#: Only prevents a hang. No test depends on timing.
TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition: Callable[[], object], description: str) -> None:
    """Poll `condition` until it is true. Fail with `description` after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out after {TIMEOUT_SECONDS} s waiting for {description}"
        time.sleep(POLL_INTERVAL_SECONDS)


class SdkClient(WorkspaceClient):
    """The unmodified SDK client, with convenience methods. `fields` are fields of the execute request."""

    def submit_statement(self, sql: str, **fields) -> StatementResponse:
        return self.statement_execution.execute_statement(sql, "any", **fields)

    def get_state(self, response: StatementResponse) -> StatementState:
        return self.statement_execution.get_statement(response.statement_id).status.state

    def wait_for_statement(self, response: StatementResponse) -> StatementResponse:
        """Return the final response for the statement of `response`."""
        if response.status.state not in UNFINISHED_STATES:
            return response
        wait_until(lambda: self.get_state(response) not in UNFINISHED_STATES, "the statement to finish")
        return self.statement_execution.get_statement(response.statement_id)

    def execute_sql(self, sql: str, **fields) -> list[list[str | None]]:
        """Assert that `sql` succeeds, and return the rows of its first chunk."""
        response = self.wait_for_statement(self.submit_statement(sql, **fields))
        assert response.status.state == StatementState.SUCCEEDED, response.status
        return (response.result and response.result.data_array) or []

    def execute_failing_sql(self, sql: str, **fields) -> str:
        """Assert that `sql` fails, and return its error message."""
        response = self.wait_for_statement(self.submit_statement(sql, **fields))
        assert response.status.state == StatementState.FAILED, response
        return response.status.error.message


class SiltInstance:
    """A SILT_HOME below the directory `root`, and at most one server process for it."""

    def __init__(self, root: Path):
        self.root = root
        self.log_path = root / "server.log"
        self.environment = os.environ | {"SILT_HOME": str(root / "home")}
        self.process: subprocess.Popen | None = None
        self.url = ""

    def run_unchecked(self, *arguments: str) -> subprocess.CompletedProcess:
        command = [SILT_BINARY, "--output", "json", *arguments]
        return subprocess.run(
            command, env=self.environment, cwd=self.root, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )

    def run_command(self, *arguments: str) -> list[dict]:
        """Assert that the command succeeds, and return its rows."""
        process = self.run_unchecked(*arguments)
        assert process.returncode == 0, process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    def run_failing_command(self, *arguments: str) -> str:
        """Assert that the command exits with status 1, and return its stderr."""
        process = self.run_unchecked(*arguments)
        assert process.returncode == 1, process.stdout + process.stderr
        return process.stderr

    def run_sql(self, script: str) -> list[dict]:
        """Run `script` as the admin, through the CLI."""
        return self.run_command("sql", script)

    def count_rows(self, table: str) -> int:
        return self.run_sql(f"SELECT count(*) AS row_count FROM {table}")[0]["row_count"]

    def write_file(self, relative_path: str, content: str) -> None:
        """Write a file atomically, so that a concurrent load cannot read partial content."""
        path = self.root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = self.root / "temporary"
        temporary_path.write_text(content)
        temporary_path.replace(path)

    def read_home_files(self) -> bytes:
        """Return the concatenated content of all files in SILT_HOME."""
        return b"".join(path.read_bytes() for path in (self.root / "home").rglob("*") if path.is_file())

    def create_token(self, user: str, *flags: str) -> str:
        return self.run_command("token", "create", user, *flags)[0]["token"]

    def create_client(self, user: str = "ana", token: str | None = None) -> SdkClient:
        return SdkClient(host=self.url, token=token or self.create_token(user), auth_type="pat")

    def start_server(self, *flags: str) -> None:
        """Start the server on an unused port, and set `url`."""
        with self.log_path.open("w") as log_file:
            command = [SILT_BINARY, "serve", "--port", "0", *flags]
            self.process = subprocess.Popen(command, env=self.environment, cwd=self.root, stderr=log_file)
        wait_until(lambda: "\n" in self.log_path.read_text(), "the server's first log line")
        first_line = self.log_path.read_text().splitlines()[0]
        assert first_line.startswith("listening on "), first_line
        self.url = first_line.split()[-1]

    def stop_server(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(TIMEOUT_SECONDS)

    def kill_server(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
