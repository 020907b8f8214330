"""Loads on a Ray cluster of two nodes. Run these tests through `test_ray.py`, which creates their namespaces."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import ray
from ray.cluster_utils import Cluster

import silt

FILE_COUNT = 300
ROWS_PER_FILE = 10
#: Makes each task group run long enough for a test to find its worker process.
SLOW_SELECT = "id, sha2(repeat('x', 300000 + id), 256) AS digest"


@pytest.fixture(scope="module", autouse=True)
def ray_cluster():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("lo", "e"))] == ["lo"]
    generate_token_command = [sys.executable, "-m", "ray.scripts.scripts", "get-auth-token", "--generate"]
    subprocess.run(generate_token_command, stdout=subprocess.DEVNULL, check=True)
    # `ray start` cannot add a second node with the loopback-only settings, so use Ray's test utility.
    cluster = Cluster()
    for _ in range(2):
        cluster.add_node(num_cpus=1, object_store_memory=80_000_000, include_dashboard=False)
    os.environ["RAY_ADDRESS"] = cluster.address
    ray.init(include_dashboard=False)
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
    yield
    ray.shutdown()
    cluster.shutdown()


@pytest.fixture
def source_files(add_source_file):
    for file_index in range(FILE_COUNT):
        add_source_file(
            f"part={file_index % 2}/{file_index:03}.csv",
            "id\n" + "".join(f"{file_index * ROWS_PER_FILE + row}\n" for row in range(ROWS_PER_FILE)),
        )


def assert_rows_loaded_exactly_once(fetch_rows, table="delta.`./t`"):
    expected_count = FILE_COUNT * ROWS_PER_FILE
    assert fetch_rows(f"SELECT count(*), count(DISTINCT id) FROM {table}") == [(expected_count, expected_count)]


def start_slow_load():
    """Start a load, wait until a worker runs one of its tasks, and return the driver and the worker's PID."""
    command = [sys.executable, "-m", "silt", "load", "in", "./t", "--executor", "ray", "--select", SLOW_SELECT]
    driver = subprocess.Popen(command)
    while driver.poll() is None:
        for cmdline_path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if cmdline_path.read_bytes().startswith(b"ray::execute_task_group"):
                    return driver, int(cmdline_path.parent.name)
        time.sleep(0.02)
    raise AssertionError("the load finished before any worker process was found")


def test_load_succeeds_after_worker_is_killed(source_files, fetch_rows):
    driver, worker_pid = start_slow_load()
    os.kill(worker_pid, signal.SIGKILL)
    assert driver.wait() == 0
    assert_rows_loaded_exactly_once(fetch_rows)
    assert len(silt.sql("DESCRIBE HISTORY delta.`./t`")) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_killed_driver_commits_nothing(source_files, fetch_rows, signal_number):
    driver, _ = start_slow_load()
    driver.send_signal(signal_number)
    assert driver.wait() == (1 if signal_number == signal.SIGINT else -signal_number)
    assert not list(Path("t").glob("_delta_log/*.json"))
    for expected_file_count in FILE_COUNT, 0:
        assert silt.load("in", "./t", executor="ray").one().num_loaded_files == expected_file_count
    assert_rows_loaded_exactly_once(fetch_rows)


def test_result_matches_local_executor(source_files, add_source_file, fetch_rows):
    add_source_file("part=1/wider.csv", "id,note\n0.5,new\n")
    add_source_file("part=1/zcorrupt.csv.gz", "no gzip")
    add_source_file("part=0/split.csv", "id,note\n" + "".join(f'{row},"a\n{row},b"\n' for row in range(500_000)))
    select_list = "*, _metadata.file_name AS file, current_timestamp() AS at"
    options = {"select": select_list, "partition_by": "part", "ignoreCorruptFiles": True}
    counts = [silt.load("in", executor, executor=executor, **options).one() for executor in ("ray", "local")]
    assert counts[0] == counts[1] and counts[0].num_skipped_corrupt_files == 1
    for table in "ray", "local":
        silt.sql(f"ALTER TABLE {table} UNDO LOADS '299.csv'")
    summary_query_prefix = "SELECT count(*), count(DISTINCT at), sum(hash(id, note, part, file)), typeof(max(id)) FROM "
    assert fetch_rows(summary_query_prefix + "ray") == fetch_rows(summary_query_prefix + "local")


def test_constraint_violation_commits_nothing(source_files, add_source_file, fetch_rows):
    add_source_file("part=1/z.csv", "id\n1\n-1\n")
    silt.sql("CREATE TABLE delta.`./t` (id INT, part INT); ALTER TABLE delta.`./t` ADD CONSTRAINT c CHECK (id >= 0)")
    with pytest.raises(silt.SiltError, match=r"DELTA_VIOLATE_CONSTRAINT(.|\n)*z\.csv:3"):
        silt.sql("COPY INTO delta.`./t` FROM 'in' FILEFORMAT = CSV", executor="ray")
    assert fetch_rows("SELECT count(*) FROM delta.`./t`") == [(0,)]


def test_non_distributable_loads_run_on_the_driver(source_files, fetch_rows):
    silt.sql("CREATE TABLE t (n BIGINT GENERATED ALWAYS AS IDENTITY, id INT, part INT)")
    assert "on the driver" in silt.sql("COPY INTO t FROM 'in' FILEFORMAT = CSV", executor="ray").notes[0]
    assert_rows_loaded_exactly_once(fetch_rows, "(SELECT n AS id FROM t)")
    script = "CREATE TABLE u (n BIGINT); COPY INTO u FROM (SELECT count(*) AS n FROM 'in') FILEFORMAT = CSV"
    assert "on the driver" in silt.sql(script, executor="ray").notes[0]
