"""Runs `silt` against a model of S3 on loopback. `SILT_BIN` names the binary."""

import json
import os
import subprocess
import threading

import pytest
from s3_model import S3Model

TIMEOUT_SECONDS = 120


@pytest.fixture
def bucket():
    with S3Model() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_silt(bucket, tmp_path):
    """Return a function that runs a command and gives its rows, or with `expected_status` 1 its error."""
    endpoint = f"http://127.0.0.1:{bucket.server_port}"
    environment = os.environ | {
        "SILT_HOME": str(tmp_path / "home"),
        "SILT_THREADS": "2",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "STORAGE_EMULATOR_HOST": endpoint,
    }

    def run_command(*arguments, expected_status=0):
        bucket.requests.clear()
        command = [os.environ.get("SILT_BIN", "silt"), "--output", "json", *arguments]
        process = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS
        )
        assert process.returncode == expected_status, process.stderr
        return process.stderr if expected_status else [json.loads(line) for line in process.stdout.splitlines()]

    return run_command
