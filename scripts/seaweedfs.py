"""Runs a command beside SeaweedFS, an S3 server whose conditional PUT is atomic.

    python scripts/emulators.py python scripts/seaweedfs.py COMMAND...

The server listens on loopback and has one empty bucket, `lake`. `AWS_ENDPOINT_URL` leads the command to it.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from pyarrow.fs import S3FileSystem

LOOPBACK = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 60
PORT_FLAGS = [f"{server}.port{suffix}" for server in ("s3", "master", "volume", "filer") for suffix in ("", ".grpc")]
CREDENTIALS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}


def wait_for_port(port: int) -> None:
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        time.sleep(0.05)
    raise TimeoutError(f"SeaweedFS did not listen on port {port} within {STARTUP_TIMEOUT_SECONDS} s")


@contextlib.contextmanager
def run_seaweedfs() -> Iterator[str]:
    """Start a server in a temporary directory, and yield its endpoint URL."""
    binary = os.environ.get("SILT_TEST_SEAWEEDFS_BIN")
    if not binary:
        raise RuntimeError("SILT_TEST_SEAWEEDFS_BIN is not set: run this under `python scripts/emulators.py`")
    with contextlib.ExitStack() as stack:
        ports = {flag: stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1] for flag in PORT_FLAGS}
    with tempfile.TemporaryDirectory() as directory:
        command = [binary, "server", f"-dir={directory}", f"-ip={LOOPBACK}", "-master.peers=none", "-s3"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3.port.iceberg=0"]
        command += [f"-{flag}={port}" for flag, port in ports.items()]
        # The server logs each volume that it creates, which would bury the command's output.
        with subprocess.Popen(
            command, cwd=directory, env=os.environ | CREDENTIALS, stderr=subprocess.DEVNULL
        ) as server:
            try:
                wait_for_port(ports["s3.port"])
                url = f"http://{LOOPBACK}:{ports['s3.port']}"
                options = {"endpoint_override": url, "region": "us-east-1", "allow_bucket_creation": True}
                S3FileSystem(access_key="test", secret_key="test", **options).create_dir("lake")
                yield url
            finally:
                server.kill()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with run_seaweedfs() as endpoint_url:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | CREDENTIALS | {"AWS_ENDPOINT_URL": endpoint_url}))
