"""Measure commit latency under `--watch` on a new table, a large ledger and a long log.

    age.py SILT LEDGER_GENERATOR

LEDGER_GENERATOR is the binary that `cargo build --release --workspace --example generate_ledger` builds.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import wait_for_data_commit

SAMPLE_COUNT = 40
LEDGER_FILE_COUNT = 10_000_000
COMMIT_COUNT = 100_000


def add_empty_commits(table: Path) -> None:
    """Extend the log to `COMMIT_COUNT` versions with commits that have only a `commitInfo` action."""
    for version in range(1, COMMIT_COUNT):
        commit = {"commitInfo": {"timestamp": int(time.time() * 1000), "operation": "WRITE"}}
        (table / "_delta_log" / f"{version:020}.json").write_text(json.dumps(commit) + "\n")


def measure_scenario(binary: str, ledger_generator: str, scenario: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        environment = os.environ | {"SILT_HOME": directory}
        table = root / "table"
        source = root / "in"
        source.mkdir()
        subprocess.run([binary, "sql", f"CREATE TABLE delta.`{table}` (id BIGINT)"], env=environment, check=True)
        if scenario == "commits":
            add_empty_commits(table)
        elif scenario == "files":
            subprocess.run([ledger_generator, table, source, str(LEDGER_FILE_COUNT)], check=True)
        load_command = [binary, "load", source, table]
        # The first load is a warm-up, and only the second is reported.
        for name in ("first", "second"):
            (source / f"{name}.json").write_text('{"id":0}\n')
            start_time = time.monotonic()
            subprocess.run(load_command, env=environment, check=True, capture_output=True)
            load_ms = 1000 * (time.monotonic() - start_time)
        version = max(int(path.stem) for path in table.glob("_delta_log/*[0-9].json"))
        latencies_ms = []
        with subprocess.Popen(
            [*load_command, "--watch"], env=environment, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        ) as stream:
            try:
                time.sleep(1)
                for index in range(SAMPLE_COUNT):
                    (root / "next").write_text(f'{{"id":{index}}}\n')
                    start_time = time.monotonic()
                    # Each name sorts into a different row group of the large ledger.
                    (root / "next").rename(source / f"{index * LEDGER_FILE_COUNT // SAMPLE_COUNT + 1:09}-new.json")
                    version = wait_for_data_commit(table, version)
                    latencies_ms.append(1000 * (time.monotonic() - start_time))
                    time.sleep(0.2)
            finally:
                stream.terminate()
    print(
        f"{scenario:8} notified: median {statistics.median(latencies_ms):.0f} ms, worst {max(latencies_ms):.0f} ms;"
        f" one `silt load`: {load_ms:.0f} ms",
        flush=True,
    )


def main(binary: str, ledger_generator: str) -> None:
    for scenario in ("new", "files", "commits"):
        measure_scenario(binary, ledger_generator, scenario)


if __name__ == "__main__":
    main(*sys.argv[1:])
