"""A table's rows and its load history stay consistent through loads, UNDO LOADS, OPTIMIZE and RESTORE."""

import copy
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from cli_driver import TABLE, Silt

TABLE_CLAUSES = {
    "unpartitioned": "",
    "partitioned": "PARTITIONED BY (part)",
    "column_mapping": "PARTITIONED BY (part) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')",
    "clustered": "CLUSTER BY (part) TBLPROPERTIES ('delta.checkpointInterval' = '2')",
    "row_tracking": """TBLPROPERTIES ('delta.enableRowTracking' = 'true', 'delta.enableInCommitTimestamps' = 'true',
        'delta.enableChangeDataFeed' = 'true', 'delta.enableDeletionVectors' = 'true')""",
}
PARTITION_VALUES = [None, "x y", "a/%"]

#: By file name, the ids that each load of the file inserted.
LoadHistory = dict[str, list[list[int]]]


def apply_load(history: LoadHistory, source_files: dict[str, list[int]], on_modified: str) -> None:
    """Update `history` as COPY INTO does with the option `onModified`."""
    for name, ids in source_files.items():
        is_modified = name in history and history[name][-1] != ids
        if name not in history or (is_modified and on_modified == "replace"):
            history[name] = [ids]
        elif is_modified and on_modified == "append":
            history[name].append(ids)


def list_ids(history: LoadHistory) -> list[int]:
    return sorted(row_id for loads in history.values() for ids in loads for row_id in ids)


@pytest.mark.parametrize("table_type", TABLE_CLAUSES)
def test_random_operations_match_a_model(silt: Silt, table_type: str) -> None:
    rng = random.Random(table_type)
    id_sequence = itertools.count()
    silt.create_table("id INT, part STRING", TABLE_CLAUSES[table_type])
    source_files: dict[str, list[int]] = {}
    history: LoadHistory = {}
    history_by_version: dict[int, LoadHistory] = {0: {}}
    for _ in range(20):
        for name in rng.sample([f"{letter}.csv" for letter in "abcdef"], 2):
            source_files[name] = [next(id_sequence) for _ in range(rng.choice([1, 3, 20]))]
            lines = [f"{row_id},{PARTITION_VALUES[row_id % 3] or ''}\n" for row_id in source_files[name]]
            silt.write_source_file(name, "id,part\n" + "".join(lines))
        operation = rng.choice(["skip", "append", "replace", "replace", "undo", "optimize", "restore"])
        match operation:
            case "undo" if history:
                name = rng.choice(sorted(history))
                silt.run_sql(f"ALTER TABLE {TABLE} UNDO LOADS '{name}'")
                del history[name]
            case "optimize":
                silt.run_sql(f"OPTIMIZE {TABLE}")
            case "restore":
                version = rng.choice(sorted(history_by_version)[-4:])
                silt.run_sql(f"RESTORE {TABLE} TO VERSION AS OF {version}")
                history = copy.deepcopy(history_by_version[version])
            case "skip" | "append" | "replace":
                silt.run_copy_into("CSV", f"COPY_OPTIONS ('onModified' = '{operation}')")
                apply_load(history, source_files, on_modified=operation)
        history_by_version[silt.get_version()] = copy.deepcopy(history)
        assert [row_id for (row_id,) in silt.select_rows("id")] == list_ids(history), operation
    silt.run_sql(f"VACUUM {TABLE} RETAIN 0 HOURS")
    expected = [{"id": row_id, "part": PARTITION_VALUES[row_id % 3]} for row_id in list_ids(history)]
    assert sorted(silt.read_with_deltalake().to_pylist(), key=lambda row: row["id"]) == expected
    assert silt.select_rows("file_name", "load_history('./t')") == [(name,) for name in sorted(history)]


@pytest.mark.parametrize("table_type", ["unpartitioned", "partitioned"])
def test_undo_removes_the_rows_of_every_split(silt: Silt, table_type: str) -> None:
    silt.create_table("id INT, part STRING, padding STRING", TABLE_CLAUSES[table_type])
    ids_by_file = {"a.csv": range(5), "b.csv": range(5, 100_000), "c.csv": range(100_000, 100_005)}
    for name, ids in ids_by_file.items():
        lines = [f"{row_id},{row_id % 7},{row_id:0100}\n" for row_id in ids]
        silt.write_source_file(name, "id,part,padding\n" + "".join(lines))
    silt.run_copy_into("CSV")
    silt.run_sql(f"OPTIMIZE {TABLE}; ALTER TABLE {TABLE} UNDO LOADS 'b.csv'")
    assert silt.select_rows("id") == [(row_id,) for row_id in [*ids_by_file["a.csv"], *ids_by_file["c.csv"]]]


def test_optimize_preserves_row_lineage_in_every_ledger_segment(silt: Silt) -> None:
    for ids in (range(600), range(600, 603), range(603, 606)):
        for row_id in ids:
            silt.write_source_file(f"{row_id}.csv", f"id\n{row_id}\n")
        silt.run_load()
    silt.run_sql(f"OPTIMIZE {TABLE}")
    undone_ids = (7, 604)
    for row_id in undone_ids:
        silt.run_sql(f"ALTER TABLE {TABLE} UNDO LOADS '{row_id}.csv'")
    assert silt.select_rows("id") == [(row_id,) for row_id in range(606) if row_id not in undone_ids]


def test_concurrent_loads_and_compactions_assign_unique_identity_values(silt: Silt) -> None:
    silt.create_table("id BIGINT GENERATED ALWAYS AS IDENTITY, n INT", TABLE_CLAUSES["row_tracking"])
    for index in range(24):
        silt.write_source_file(f"{index}.csv", f"n\n{index}\n")
    load_arguments = ("load", "in", "./t", "-o", "maxFilesPerTrigger=2", "-o", "schemaEvolutionMode=none")
    optimize_arguments = ("sql", f"OPTIMIZE {TABLE};" * 10)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda arguments: silt.expect_success(*arguments), [load_arguments, optimize_arguments] * 2))
    assert silt.select_rows("count(*), count(DISTINCT id), count(DISTINCT n)") == [(24, 24, 24)]
