"""A signal, or a change to the source file, during a load commits no partial result."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator

import pytest
from cli_driver import TABLE, TIMEOUT_SECONDS, Silt, wait_until

ROW_COUNT = 1_000_000
# The hash makes the load slow enough to be suspended between its first write and its last read.
QUERY = "SELECT file_version, id, sha2(id, 512) AS digest FROM 'in'"
COPY_INTO = f"COPY INTO {TABLE} FROM ({QUERY}) FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"


def create_csv(file_version: int) -> str:
    return "file_version,id\n" + "".join(f"{file_version},{index}\n" for index in range(ROW_COUNT))


@contextlib.contextmanager
def start_suspended_load(silt: Silt) -> Iterator[subprocess.Popen[str]]:
    """Start to load `a.csv`, and suspend the process after it creates a data file and before it commits."""
    silt.create_table("file_version INT, id INT, digest STRING")
    silt.write_source_file("a.csv", create_csv(file_version=1))
    silt.environment["SILT_THREADS"] = "1"
    with silt.start_command("sql", COPY_INTO, stderr=subprocess.PIPE) as process:
        wait_until(silt.list_data_files, "a data file")
        process.send_signal(signal.SIGSTOP)
        _, status = os.waitpid(process.pid, os.WUNTRACED)
        assert os.WIFSTOPPED(status) and silt.get_version() == 0, "the load committed before SIGSTOP"
        del silt.environment["SILT_THREADS"]
        yield process


def resume_load(process: subprocess.Popen[str]) -> str:
    """Resume `process`, wait for it to exit, and return its stderr."""
    process.send_signal(signal.SIGCONT)
    return process.communicate(timeout=TIMEOUT_SECONDS)[1]


def assert_table_has_file_version(silt: Silt, file_version: int) -> None:
    actual = silt.select_rows("min(file_version), max(file_version), count(*), count(DISTINCT id)")
    assert actual == [(file_version, file_version, ROW_COUNT, ROW_COUNT)]


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_cancelled_load_commits_nothing_and_deletes_its_data_files(silt: Silt, stop_signal: signal.Signals) -> None:
    with start_suspended_load(silt) as process:
        process.send_signal(stop_signal)
        assert "error[CANCELLED]" in resume_load(process)
        assert process.returncode == 1
    assert silt.get_version() == 0
    assert silt.list_data_files() == []
    silt.run_sql(COPY_INTO)
    assert_table_has_file_version(silt, 1)


def test_killed_load_commits_nothing(silt: Silt) -> None:
    with start_suspended_load(silt) as process:
        process.kill()
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGKILL
    assert silt.get_version() == 0
    silt.run_sql(COPY_INTO)
    assert_table_has_file_version(silt, 1)


@pytest.mark.parametrize("change", ["delete", "truncate", "overwrite", "rename"])
def test_source_file_changed_during_read_is_deferred_to_the_next_load(silt: Silt, change: str) -> None:
    source_path = silt.source_directory / "a.csv"
    new_content = create_csv(file_version=2)
    with start_suspended_load(silt) as process:
        if change == "delete":
            source_path.unlink()
        elif change == "rename":
            silt.write_source_file(".next", new_content).rename(source_path)
        else:
            source_path.write_text(new_content if change == "overwrite" else "")
        stderr = resume_load(process)
        assert process.returncode == 0, stderr
        assert stderr.startswith("note:") and "a.csv" in stderr
    assert silt.select_rows("count(*)") == [(0,)]
    assert silt.list_data_files() == []
    silt.write_source_file("a.csv", new_content)
    silt.run_sql(COPY_INTO)
    assert_table_has_file_version(silt, 2)
