"""Runs SQL on the table `t` of a temporary directory. `SILT_BIN` names the binary."""

import json
import os
import subprocess

import pytest

TIMEOUT_SECONDS = 60


@pytest.fixture
def run_sql(tmp_path):
    """Return a function that runs a script and gives its rows, or with `expected_status` 1 its error."""

    def run_script(script, expected_status=0):
        process = subprocess.run(
            [os.environ.get("SILT_BIN", "silt"), "--output", "json", "sql", script.replace("$table", "delta.`./t`")],
            cwd=tmp_path,
            env=os.environ | {"SILT_HOME": str(tmp_path / "home")},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
        )
        assert process.returncode == expected_status, process.stderr
        return process.stderr if expected_status else [json.loads(line) for line in process.stdout.splitlines()]

    return run_script
