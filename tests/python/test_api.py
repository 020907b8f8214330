"""`silt.sql`, `silt.load`, `dbutils` and `python -m silt`."""

import datetime as dt
import os
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

import silt
from silt import dbutils

#: Runs for several seconds, so that the load is still running at the first progress callback.
SLOW_SELECT = "id, sha2(repeat('x', 20000000 + id), 256) AS digest"


def test_load_reads_each_file_once(add_source_file, fetch_rows):
    add_source_file("a.csv", "id;day\n1;01.03.2027\n")
    assert silt.load("in", Path("t"), dry_run=True).one() == ("a.csv", "load", "new")
    options = {"sep": ";", "header": True, "dateFormat": "dd.MM.yyyy", "schemaHints": "day DATE"}
    assert silt.load(Path("in"), Path("t"), partition_by="day", **options).one().num_inserted_rows == 1
    assert silt.load("in", "./t", **options).one()["num_skipped_files"] == 1
    assert fetch_rows("SELECT id, day FROM delta.`./t`") == [(1, dt.date(2027, 3, 1))]


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -7,
        2**40,
        0.1,
        float("inf"),
        "it's \\ :v",
        Decimal("-0.050"),
        dt.date(1, 2, 3),
        dt.datetime(2027, 3, 1, 8, 0, 0, 5, dt.timezone.utc),
    ],
)
def test_parameter_round_trips(value):
    (returned_value,) = silt.sql("SELECT :v", {"v": value}).one()
    assert (returned_value, type(returned_value)) == (value, type(value))


def test_nested_values_convert_to_python_and_pickle():
    row = silt.sql("SELECT array(1, NULL) a, map('k', X'01') m, named_struct('x', 1) s, parse_json('[1]') v").one()
    assert (row.a, row.m, row.s.x, row.v) == ([1, None], {"k": b"\x01"}, 1, "[1]")
    assert pickle.loads(pickle.dumps(row)).asDict() == row.asDict()


def test_result_converts_to_dataframes_html_and_text():
    result = silt.sql("SELECT * FROM VALUES (9007199254740993, '<b>'), (NULL, NULL) AS t(n, s)")
    assert result.to_arrow().to_pydict() == {"n": [9007199254740993, None], "s": ["<b>", None]}
    assert result.to_polars().rows() == result.rows()
    assert result.to_pandas()["n"][0] == 9007199254740993
    assert "<td>&lt;b&gt;</td>" in result._repr_html_()
    assert repr(result).splitlines()[-1].split() == ["NULL", "NULL"]


def test_error_has_class_location_and_result(add_source_file):
    add_source_file("a.csv", "id\n1\nmany\n")
    silt.sql("CREATE TABLE t (id INT)")
    with pytest.raises(silt.SiltError) as exc_info:
        silt.sql("COPY INTO t FROM 'in' FILEFORMAT = CSV")
    error = pickle.loads(pickle.dumps(exc_info.value))
    assert error.error_class == "CAST_INVALID_INPUT" and "a.csv:3" in error.place
    with pytest.raises(silt.SiltError) as exc_info:
        silt.sql("COPY INTO t FROM 'in' FILEFORMAT = CSV VALIDATE ALL")
    assert exc_info.value.result.one().value == "many"
    with pytest.raises(silt.SiltError, match=r"UNKNOWN_OPTION(.|\n)*schemaHints"):
        silt.load("in", "t", schemaHint="id INT")


def test_concurrent_threads_load_each_file_once(add_source_file, fetch_rows):
    for file_index in range(20):
        add_source_file(f"{file_index}.csv", f"id\n{file_index}\n")
    with ThreadPoolExecutor(4) as pool:
        loaded_file_counts = pool.map(lambda _: silt.load("in", "./t").one().num_loaded_files, range(4))
    assert sum(loaded_file_counts) == 20
    assert fetch_rows("SELECT count(*), count(DISTINCT id) FROM delta.`./t`") == [(20, 20)]


def test_sigint_from_progress_callback_cancels_load(add_source_file):
    for file_index in range(40):
        add_source_file(f"{file_index}.csv", "id\n1\n2\n3\n")

    def send_sigint_once(completed_files, total_files, *_):
        nonlocal is_signal_sent
        if total_files == 40 and not is_signal_sent:
            is_signal_sent = True
            os.kill(os.getpid(), signal.SIGINT)

    is_signal_sent = False
    with pytest.raises(KeyboardInterrupt):
        silt.load("in", "./t", select=SLOW_SELECT, progress=send_sigint_once)
    assert not list(Path("t").rglob("*.*"))


def test_module_runs_as_cli(add_source_file):
    def run_load(*command):
        return subprocess.run([*command, "load", "in", "./t"], capture_output=True, text=True)

    assert "error[PATH_NOT_FOUND]" in run_load(sys.executable, "-m", "silt").stderr
    add_source_file("a.csv", "id\n1\n")
    assert run_load(sys.executable, "-m", "silt", "--output", "json").stdout.startswith('{"num_affected_rows":1,')
    assert run_load(sys.executable, "-m", "silt", "--unknown-flag").returncode == 2
    native_process = run_load(os.environ.get("SILT_BIN", "silt"), "--executor", "ray")
    assert native_process.returncode == 1 and "silt-loader[ray]" in native_process.stderr


def test_dbutils_secrets_reads_environment(monkeypatch):
    monkeypatch.setenv("SILT_SECRET_MY_SCOPE_KEY", "s")
    assert dbutils.secrets.get("my-scope", "key") == "s"
    with pytest.raises(silt.SiltError, match="SILT_SECRET_MY_SCOPE_OTHER"):
        dbutils.secrets.get("my-scope", "other")


def test_dbutils_fs_operates_on_volumes():
    silt.sql("CREATE VOLUME v")
    volume_path = "/Volumes/main/default/v"
    fs = dbutils.fs
    assert (
        fs.mkdirs(f"{volume_path}/d")
        and fs.put(f"{volume_path}/a", "text")
        and fs.mv(f"{volume_path}/a", f"{volume_path}/d/b")
    )
    assert [(entry.name, entry.isDir()) for entry in fs.ls(volume_path)] == [("d/", True)]
    with pytest.raises(silt.SiltError, match="exists"):
        fs.put(f"{volume_path}/d/b", "other")
    for source, target in [("d/b", "d/b"), ("d/b", "d"), ("d", "d/e")]:
        with pytest.raises(silt.SiltError, match="itself"):
            fs.mv(f"{volume_path}/{source}", f"{volume_path}/{target}", recurse=True)
    assert fs.head(f"{volume_path}/d/b", 3) == "tex"
    assert fs.rm(f"{volume_path}/d/b") and not fs.rm(f"{volume_path}/d/b")
