"""`silt load --watch` and `--interval`."""

import signal

import pytest
from cli_driver import TABLE, TIMEOUT_SECONDS, Silt, wait_until


def write_file_atomically(silt: Silt, name: str, content: str) -> None:
    temporary_path = silt.write_source_file(f"{name}.tmp", content)
    temporary_path.rename(temporary_path.with_suffix(""))


def count_loaded_files(silt: Silt) -> int:
    if silt.get_version() < 0:
        return 0
    return silt.select_rows("count(*)", "load_history('./t') WHERE status = 'loaded'")[0][0]


def wait_for_loaded_files(silt: Silt, file_count: int) -> None:
    wait_until(lambda: count_loaded_files(silt) == file_count, f"{file_count} loaded files")


@pytest.mark.parametrize(
    ("trigger_arguments", "stop_signal"),
    [(["--watch"], signal.SIGTERM), (["--interval", "100 milliseconds"], signal.SIGINT)],
    ids=["watch", "interval"],
)
def test_stream_skips_corrupt_and_open_files_and_stops_on_signal(
    silt: Silt, trigger_arguments: list[str], stop_signal: signal.Signals
) -> None:
    with silt.start_command("load", "in", "./t", *trigger_arguments) as stream:
        write_file_atomically(silt, "first.csv", "id\n1\n")
        wait_for_loaded_files(silt, 1)
        write_file_atomically(silt, "corrupt.csv.gz", "this is not gzip")
        write_file_atomically(silt, "new/directory/wider.csv", "id,name\n2,b\n")
        wait_for_loaded_files(silt, 2)
        with (silt.source_directory / "open.csv").open("w") as open_file:
            print("id\n3", file=open_file, flush=True)
            write_file_atomically(silt, "closed.csv", "id\n5\n")
            wait_for_loaded_files(silt, 3)
            print("4", file=open_file)
        wait_for_loaded_files(silt, 4)
        stream.send_signal(stop_signal)
        assert stream.wait(TIMEOUT_SECONDS) == 0
    assert silt.select_rows("id, name") == [(1, None), (2, "b"), (3, None), (4, None), (5, None)]


def test_stream_continues_after_the_source_directory_is_recreated(silt: Silt) -> None:
    write_file_atomically(silt, "a.csv", "id\n1\n")
    with silt.start_command("load", "in", "./t", "--watch"):
        wait_for_loaded_files(silt, 1)
        silt.source_directory.rename(silt.root_directory / "old")
        write_file_atomically(silt, "b.csv", "id\n2\n")
        wait_for_loaded_files(silt, 2)
    assert silt.select_rows("id") == [(1,), (2,)]


def test_file_of_another_format_does_not_block_a_stream(silt: Silt) -> None:
    write_file_atomically(silt, "a.csv", "id\n1\n")
    with silt.start_command("load", "in", "./t", "--watch"):
        wait_for_loaded_files(silt, 1)
        write_file_atomically(silt, "README.md", "This directory receives exports.\n")
        write_file_atomically(silt, "b.csv", "id\n2\n")
        wait_for_loaded_files(silt, 2)
    assert silt.select_rows("id") == [(1,), (2,)]


def test_stream_fails_when_its_table_is_dropped(silt: Silt) -> None:
    write_file_atomically(silt, "a.csv", "id\n1\n")
    clean_source_options = ("-o", "cleanSource=DELETE", "-o", "cleanSource.retentionDuration=0 seconds")
    with silt.start_command("load", "in", "events", "--watch", *clean_source_options) as stream:
        wait_until(lambda: not (silt.source_directory / "a.csv").exists(), "the deletion of a.csv")
        silt.run_sql("DROP TABLE events")
        write_file_atomically(silt, "b.csv", "id\n2\n")
        assert stream.wait(TIMEOUT_SECONDS) == 1
    assert (silt.source_directory / "b.csv").exists()


def test_two_streams_load_each_file_once_and_compact_the_table(silt: Silt) -> None:
    file_count = 80
    arguments = ("load", "in", "./t", "--watch", "-o", "maxFilesPerTrigger=1")
    with silt.start_command(*arguments) as first_stream, silt.start_command(*arguments) as second_stream:
        for index in range(file_count):
            write_file_atomically(silt, f"{index}.csv", f"id\n{index}\n")
        wait_for_loaded_files(silt, file_count)
        wait_until(lambda: silt.run_sql(f"DESCRIBE DETAIL {TABLE}")[0]["numFiles"] < file_count, "a compaction")
        assert (first_stream.poll(), second_stream.poll()) == (None, None)
    silt.run_sql(f"ALTER TABLE {TABLE} UNDO LOADS '0.csv'")
    assert sorted(silt.read_with_deltalake()["id"].to_pylist()) == list(range(1, file_count))


def test_streaming_table_adds_columns_and_supports_full_refresh(silt: Silt) -> None:
    silt.write_source_file("a.csv", "id\n1\n-2\n")
    silt.run_sql("""CREATE OR REFRESH STREAMING TABLE s (CONSTRAINT positive EXPECT (id > 0) ON VIOLATION DROP ROW)
        AS SELECT * FROM STREAM read_files('in', format => 'csv')""")
    silt.write_source_file("b.csv", "id,name\n3,c\n")
    for refresh_mode in ["", "", "FULL"]:
        silt.run_sql(f"REFRESH STREAMING TABLE s {refresh_mode}")
        assert silt.select_rows("id, name", "s") == [(1, None), (3, "c")]
