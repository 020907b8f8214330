"""Timing of commands and commits, shared by the benchmarks."""

import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

POLL_INTERVAL_SECONDS = 0.001


class CommandResult(NamedTuple):
    seconds: float
    peak_mib: float
    stdout: str

    def parse_reported_seconds(self) -> float:
        """Return the duration that a peer printed last, which excludes its start-up and imports."""
        return float(self.stdout.split()[-1])


def measure_command(command: Sequence[str | Path], silt_home: Path) -> CommandResult:
    """Run `command` under GNU time. Raise `RuntimeError` if it fails. `silt_home` must be an existing directory."""
    peak_path = silt_home / "peak"
    start_time = time.perf_counter()
    process = subprocess.run(
        ["/usr/bin/time", "-f", "%M", "-o", peak_path, *command],
        capture_output=True,
        text=True,
        env=os.environ | {"SILT_HOME": str(silt_home)},
    )
    seconds = time.perf_counter() - start_time
    if process.returncode:
        raise RuntimeError(f"exit status {process.returncode}: {process.stderr.strip()[-300:]}")
    return CommandResult(seconds, int(peak_path.read_text()) / 1024, process.stdout)


def wait_for_data_commit(table_directory: Path, after_version: int, timeout_seconds: float = 60) -> int:
    """Return the first version after `after_version` that changes rows, or raise `TimeoutError`."""
    deadline = time.monotonic() + timeout_seconds
    version = after_version + 1
    while time.monotonic() < deadline:
        commit_path = table_directory / "_delta_log" / f"{version:020}.json"
        if not commit_path.exists():
            time.sleep(POLL_INTERVAL_SECONDS)
        elif '"dataChange":true' in commit_path.read_text().replace(" ", ""):
            return version
        else:
            version += 1
    raise TimeoutError(f"no commit after version {after_version} changed rows within {timeout_seconds} s")
