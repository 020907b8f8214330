"""Loads without write permission, disk space or enough file descriptors."""

import os

import pytest
from cli_driver import TABLE, Silt, format_copy_into


def test_read_only_table_fails_only_when_there_are_new_files(silt: Silt) -> None:
    silt.write_source_file("a.csv", "id\n1\n")
    silt.run_load()
    # Root bypasses file permissions unless it loses this capability.
    unprivileged = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    for directory in [silt.table_directory, *silt.table_directory.rglob("*/")]:
        directory.chmod(0o555)
    assert silt.expect_success("load", "in", "./t", wrapper=unprivileged)[0]["num_skipped_files"] == 1
    silt.write_source_file("b.csv", "id\n2\n")
    message = silt.expect_error("load", "in", "./t", error_class="IO_ERROR", wrapper=unprivileged)
    assert "permission denied" in message.lower()
    assert silt.get_version() == 0


@pytest.mark.parametrize(
    ("fault_injector", "expected_message"),
    [
        ("strace -fqq -o /dev/null -e inject=fsync,fdatasync:error=ENOSPC", "No space left"),
        ("strace -fqq -o /dev/null -e inject=link,linkat:error=ENOSPC", "No space left"),
        ("env --ignore-signal=XFSZ prlimit --fsize=100000", "too large"),
    ],
    ids=["fsync", "link", "write"],
)
def test_write_error_does_not_mark_the_source_file_corrupt(
    silt: Silt, fault_injector: str, expected_message: str
) -> None:
    """The errors are injected, because mounting a small file system requires privileges."""
    silt.create_table("payload STRING")
    silt.write_source_file("a.csv", f"payload\n{os.urandom(500_000).hex()}\n")
    statement = format_copy_into("CSV", "FORMAT_OPTIONS ('ignoreCorruptFiles' = 'true')")
    assert expected_message in silt.expect_error("sql", statement, wrapper=fault_injector.split())
    assert silt.select_rows("status", "load_history('./t')") == []
    silt.run_sql(statement)
    assert silt.select_rows("length(payload)") == [(1_000_000,)]


def test_load_and_query_succeed_with_64_file_descriptors(silt: Silt) -> None:
    for index in range(300):
        silt.write_source_file(f"{index % 50}/{index}.csv", f"id,part\n{index},{index}\n")
    prlimit = ["prlimit", "--nofile=64"]
    silt.expect_success("load", "in", "./t", "--partition-by", "part", wrapper=prlimit)
    assert silt.expect_success("sql", f"SELECT count(DISTINCT id) n FROM {TABLE}", wrapper=prlimit) == [{"n": 300}]
