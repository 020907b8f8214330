"""Measure each feature through each interface, on a small and a large input: `interfaces.py SILT CSV_DIRECTORY`.

CSV_DIRECTORY contains the `csv` workload's files, which `race.py csv` generates. The package `silt` must be importable,
and built from the same source as SILT.
"""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.request import Request, urlopen

from workloads import TRIPS

import silt

RUN_COUNT = 3
COPY = "COPY INTO {table} FROM '{source}' FILEFORMAT = CSV"
CREATE = f"CREATE TABLE {{table}} ({TRIPS.columns})"
COPY_EACH_FILE = "; ".join(f"{COPY} PATTERN = '*{index}.csv'" for index in range(8))
XML_ROW = "<trip><trip_id>{0}</trip_id><pickup_at>{2}</pickup_at><zone>{12}</zone></trip>\n"

StatementRunner = Callable[[str], object]


@dataclass(frozen=True)
class Feature:
    setup_sql: str
    statement: str
    #: The arguments of the equivalent `silt load` command, or None if there is none.
    load_arguments: str | None = None
    extension: str = "csv"


FEATURES = {
    "plain": Feature(CREATE, COPY, ""),
    "VALIDATE": Feature(CREATE, f"{COPY} VALIDATE ALL"),
    # No value of `payment` is an INT, so every row has a rescued value.
    "rescue": Feature(
        CREATE.replace("payment STRING", "payment INT").replace("note STRING", "note STRING, _rescued_data STRING"),
        f"{COPY} FORMAT_OPTIONS ('rescuedDataColumn' = '_rescued_data')",
        "-o rescuedDataColumn=_rescued_data",
    ),
    "XML": Feature(
        "CREATE TABLE {table} (trip_id BIGINT, pickup_at TIMESTAMP, zone STRING)",
        COPY.replace("CSV", "XML FORMAT_OPTIONS ('rowTag' = 'trip')"),
        "-o rowTag=trip",
        "xml",
    ),
    "TEXT": Feature("CREATE TABLE {table} (value STRING)", COPY.replace("CSV", "TEXT"), "--format text"),
    "replace": Feature(f"{CREATE}; {COPY}", f"{COPY} COPY_OPTIONS ('onModified' = 'replace')", "-o onModified=replace"),
    "OPTIMIZE": Feature(f"{CREATE}; {COPY_EACH_FILE}", "OPTIMIZE {table}"),
    "load_history": Feature(f"{CREATE}; {COPY}", "SELECT * FROM load_history('{path}')"),
}


def write_source_files(csv_directory: Path, output_directory: Path, max_rows: int | None) -> None:
    """Copy the first `max_rows` rows of each file to `csv/`, and write three of their columns to `xml/`."""
    for extension in ("csv", "xml"):
        (output_directory / extension).mkdir(parents=True)
    for path in csv_directory.iterdir():
        with path.open() as file:
            lines = list(itertools.islice(file, None if max_rows is None else max_rows + 1))
        (output_directory / "csv" / path.name).write_text("".join(lines))
        elements = "".join(XML_ROW.format(*line.split(",")) for line in lines[1:])
        (output_directory / "xml" / f"{path.stem}.xml").write_text(f"<all>{elements}</all>")


def run_command(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def post_statement(url: str, token: str, statement: str) -> None:
    body = json.dumps({"statement": statement, "wait_timeout": "50s"}).encode()
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    with urlopen(Request(f"{url}/api/2.0/sql/statements", body, headers)) as response:
        status = json.load(response)["status"]
    assert status["state"] == "SUCCEEDED", status


def measure_feature(feature: Feature, source: Path, table: Path, run_statement: StatementRunner) -> float:
    """Return the median milliseconds of the feature's statement."""
    placeholders = {"table": f"delta.`{table}`", "source": source, "path": table}
    durations = []
    for _ in range(RUN_COUNT):
        silt.sql(feature.setup_sql.format(**placeholders))
        # `replace` must find one modified file in eight.
        min(source.iterdir()).touch()
        os.sync()
        start_time = time.perf_counter()
        run_statement(feature.statement.format(**placeholders))
        durations.append(time.perf_counter() - start_time)
        shutil.rmtree(table)
    return 1000 * statistics.median(durations)


def main(binary: str, csv_directory: str, root: Path) -> None:
    os.environ["SILT_HOME"] = str(root / "home")
    token = json.loads(run_command(binary, "token", "create", "admin", "--output", "json"))["token"]
    table = root / "table"
    server = subprocess.Popen([binary, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True)
    try:
        assert server.stderr
        url = server.stderr.readline().split()[-1]
        for size, max_rows in (("small", 20), ("large", None)):
            write_source_files(Path(csv_directory), root / size, max_rows)
            for feature_name, feature in FEATURES.items():
                source = root / size / feature.extension
                interfaces: dict[str, StatementRunner] = {
                    "SQL": lambda statement: run_command(binary, "sql", statement),
                    "HTTP": lambda statement: post_statement(url, token, statement),
                    "Python": silt.sql,
                }
                if feature.load_arguments is not None:
                    command = [binary, "load", source, table, *feature.load_arguments.split()]
                    interfaces["load"] = lambda _, command=command: run_command(*command)
                timings = [
                    f"{interface} {measure_feature(feature, source, table, run_statement):5.0f} ms"
                    for interface, run_statement in interfaces.items()
                ]
                print(f"{size} {feature_name:13}", *timings, sep="  ", flush=True)
    finally:
        server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], sys.argv[2], Path(temporary_directory))
