"""Concurrent loads commit to SeaweedFS, an S3 server whose conditional PUT is atomic.

`SILT_CRASH_ROUNDS` sets the number of rounds in which loads are killed.
"""

import contextlib
import os
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from cli_driver import Silt
from seaweedfs import run_seaweedfs

TABLE_URL = "s3://lake/t"
S3_TABLE = f"delta.`{TABLE_URL}`"


@pytest.fixture
def endpoint_url() -> Iterator[str]:
    with run_seaweedfs() as url:
        yield url


def test_concurrent_loads_load_each_file_once(silt: Silt, endpoint_url: str) -> None:
    silt.environment["AWS_ENDPOINT_URL"] = endpoint_url
    for index in range(8):
        silt.write_source_file(f"{index}.csv", f"id\n{index}\n")
    arguments = ("load", "in", TABLE_URL, "-o", "maxFilesPerTrigger=2")
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: silt.expect_success(*arguments)[-1], range(4)))
    assert sum(result["num_loaded_files"] for result in results) == 8
    assert silt.select_rows("id", S3_TABLE) == [(index,) for index in range(8)]


def test_killed_loads_neither_lose_nor_duplicate_rows(silt: Silt, endpoint_url: str) -> None:
    silt.environment["AWS_ENDPOINT_URL"] = endpoint_url
    rng = random.Random(1)
    commands = [("load", "in", TABLE_URL), ("sql", f"COPY INTO {S3_TABLE} FROM 'in' FILEFORMAT = CSV")]
    silt.run_sql(f"CREATE TABLE {S3_TABLE} (id BIGINT)")
    round_count = int(os.environ.get("SILT_CRASH_ROUNDS", "10"))
    row_count = 0
    kill_count = 0
    estimated_load_seconds = 0.1
    for round_index in range(round_count):
        for _ in range(rng.randint(1, 6)):
            ids = range(row_count, row_count + rng.choice([1, 50, 5000]))
            silt.write_source_file(f"{row_count}.csv", "id\n" + "".join(f"{row_id}\n" for row_id in ids))
            row_count = ids.stop
        start_time = time.monotonic()
        with contextlib.ExitStack() as stack:
            processes = [stack.enter_context(silt.start_command(*rng.choice(commands))) for _ in range(3)]
            for process in processes[1:]:
                time.sleep(rng.uniform(0, estimated_load_seconds / 2))
                process.kill()
            assert processes[0].wait(120) == 0
            kill_count += sum(process.wait() < 0 for process in processes[1:])
        # A failed conditional PUT takes a second on SeaweedFS, so the estimate may grow only gradually.
        estimated_load_seconds = min(estimated_load_seconds * 1.5, time.monotonic() - start_time)
        actual = silt.select_rows("count(*), count(DISTINCT id)", S3_TABLE)
        assert actual == [(row_count, row_count)], f"round {round_index}"
        if round_index % 15 == 14:
            silt.run_sql(f"OPTIMIZE {S3_TABLE}")
    print(f"{round_count} rounds, {kill_count} kills, {row_count} rows")
    assert kill_count >= round_count // 2
