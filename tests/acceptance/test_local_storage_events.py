"""Loads from local disk that need a running stream or an injected system call error."""

from pathlib import Path

from acceptance_sandbox import COPY_STATEMENT, TABLE, Sandbox, assert_error_class, wait_until


def build_strace_command(path: Path, system_calls: str, errno_name: str) -> list[str]:
    """Return a command prefix that makes `system_calls` on `path` fail with `errno_name`."""
    return ["strace", "-fqq", "-o", "/dev/null", "-P", str(path), "-e", f"inject={system_calls}:error={errno_name}"]


def test_ignore_missing_files_skips_a_file_that_is_missing_after_listing(sandbox: Sandbox) -> None:
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT)")
    sandbox.write_source_file("present.csv", [1])
    sandbox.write_source_file("missing.csv", [2])
    strace = build_strace_command(sandbox.source_directory / "missing.csv", "openat", "ENOENT")
    process = sandbox.run_command(
        "sql", f"{COPY_STATEMENT} FORMAT_OPTIONS ('ignoreMissingFiles' = 'false')", wrapper=strace
    )
    assert_error_class(process, "PATH_NOT_FOUND")
    sandbox.assert_ids([])
    process = sandbox.run_command(
        "sql", f"{COPY_STATEMENT} FORMAT_OPTIONS ('ignoreMissingFiles' = 'true')", wrapper=strace
    )
    assert process.returncode == 0, process.stderr
    assert "missing.csv" in process.stderr
    sandbox.assert_ids([1])


def test_backfill_interval_finds_a_file_without_a_notification(sandbox: Sandbox) -> None:
    # inotify reports no event when the target of a symbolic link is created in another directory.
    link_target = sandbox.root / "late.csv"
    (sandbox.source_directory / "late.csv").symlink_to(link_target)
    sandbox.write_source_file("early.csv", [1])
    with sandbox.start_command("load", "src", "./table", "--watch", "-o", "backfillInterval=1 second"):
        wait_until(sandbox.get_commit_path(0).exists, "the commit of early.csv")
        staged_path = sandbox.root / "staged.csv"
        staged_path.write_text("id\n2\n")
        staged_path.rename(link_target)
        # The timeout is half of the default interval.
        wait_until(sandbox.get_commit_path(1).exists, "the commit of late.csv", timeout_seconds=30)
    sandbox.assert_ids([1, 2])


def test_commit_with_unknown_outcome_keeps_data_files_and_can_be_retried(sandbox: Sandbox) -> None:
    sandbox.run_sql(f"CREATE TABLE {TABLE} (id INT)")
    sandbox.write_source_file("a.csv", [1])
    strace = build_strace_command(sandbox.get_commit_path(1), "link,linkat", "EIO")
    assert_error_class(sandbox.run_command("sql", COPY_STATEMENT, wrapper=strace), "COMMIT_STATE_UNKNOWN")
    assert len(list(sandbox.table_directory.glob("*.parquet"))) == 1
    sandbox.run_sql(COPY_STATEMENT)
    sandbox.assert_ids([1])
