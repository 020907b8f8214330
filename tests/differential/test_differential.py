"""Runs generated queries and DML in silt and in DuckDB, and compares the rows.

`SILT_BIN` is the binary. `SILT_DIFFERENTIAL_SEEDS=100:200` selects another range of seeds.
"""

import json
import math
import os
import subprocess
from collections import Counter
from pathlib import Path

import duckdb
import pytest
from sql_generator import SqlGenerator

BINARY = os.environ.get("SILT_BIN", "silt")
SEED_RANGE = os.environ.get("SILT_DIFFERENTIAL_SEEDS")
# Seed 156 sorts a union by equal keys, and seed 234 sorts a window by the results of a global aggregate.
SEEDS = range(*map(int, SEED_RANGE.split(":"))) if SEED_RANGE else [0, 1, 2, 3, 156, 234]
QUERY_COUNT = 60
DML_COUNT = 15
STATEMENTS_PER_PROCESS = 40
TIMEOUT_SECONDS = 300
SEPARATOR_COLUMN = "end_of_statement"

Rows = Counter[tuple[object, ...]]


def normalize_value(value: object) -> object:
    """Convert a non-finite double to the string in silt's JSON output. -0.0 already equals 0.0."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    return value


def run_in_duckdb(statements: list[str]) -> list[Rows]:
    results = []
    with duckdb.connect(config={"threads": 1}) as connection:
        for statement in statements:
            rows = connection.execute(statement).fetchall()
            results.append(Counter(tuple(map(normalize_value, row)) for row in rows))
    return results


def run_in_silt(statements: list[str], home_directory: Path) -> list[Rows]:
    results: list[Rows] = []
    for start in range(0, len(statements), STATEMENTS_PER_PROCESS):
        batch = statements[start : start + STATEMENTS_PER_PROCESS]
        script = "".join(f"{statement}; SELECT 1 AS {SEPARATOR_COLUMN};" for statement in batch)
        process = subprocess.run(
            [BINARY, "--output", "json", "sql", script],
            env={**os.environ, "SILT_HOME": str(home_directory)},
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
        rows: Rows = Counter()
        for row in map(json.loads, process.stdout.splitlines()):
            if SEPARATOR_COLUMN in row:
                results.append(rows)
                rows = Counter()
            else:
                rows[tuple(row.values())] += 1
        assert process.returncode == 0, f"{process.stderr}\n{statements[len(results)]}"
    return results


def assert_same_results(statements: list[str], checked_indices: range, home_directory: Path) -> None:
    """Run `statements` in both engines, and compare the results at `checked_indices` as multisets."""
    expected = run_in_duckdb(statements)
    actual = run_in_silt(statements, home_directory)
    for index in checked_indices:
        context = ";\n".join(statements[index - checked_indices.step + 1 : index + 1])
        assert actual[index] == expected[index], context


@pytest.mark.parametrize("seed", SEEDS)
def test_queries_match_duckdb(seed: int, tmp_path: Path) -> None:
    generator = SqlGenerator(seed)
    setup = generator.generate_setup()
    queries = [generator.generate_query(generator.choose_types(), [], index % 3) for index in range(QUERY_COUNT)]
    assert_same_results(setup + queries, range(len(setup), len(setup) + QUERY_COUNT), tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_dml_matches_duckdb(seed: int, tmp_path: Path) -> None:
    generator = SqlGenerator(seed)
    statements = generator.generate_setup()
    first_check = len(statements) + 1
    for table in generator.rng.choices(["t", "u"], k=DML_COUNT):
        statements += [generator.generate_dml(table), f"SELECT * FROM {table}"]
    assert_same_results(statements, range(first_check, len(statements), 2), tmp_path)
