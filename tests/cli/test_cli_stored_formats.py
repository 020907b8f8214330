"""Tables and catalogs of every format version remain readable.

Never modify the fixtures in `stored/`. Add a directory for each new format version.
"""

import shutil
from pathlib import Path

import pytest
from cli_driver import TABLE, Silt

REPOSITORY_ROOT = Path(__file__).parents[2]
FIXTURE_DIRECTORIES = sorted(Path(__file__).with_name("stored").iterdir())

pytestmark = pytest.mark.parametrize("fixture_directory", FIXTURE_DIRECTORIES, ids=lambda directory: directory.name)


def test_stored_table_retains_rows_and_load_history(silt: Silt, fixture_directory: Path) -> None:
    shutil.copytree(fixture_directory / "orders", silt.table_directory)
    shutil.copytree(REPOSITORY_ROOT / "examples/orders", silt.source_directory, dirs_exist_ok=True)
    assert silt.select_rows("id, customer") == [(1, "Ada"), (2, "Lovelace, Ltd."), (3, "Grace")]
    silt.run_sql(f"ALTER TABLE {TABLE} RELOCATE LOADS FROM '/srv/landing' TO '{silt.source_directory}'")
    assert silt.run_copy_into("CSV")["num_skipped_files"] == 2
    silt.run_sql(f"ALTER TABLE {TABLE} UNDO LOADS '2027-01-04.csv'")
    assert silt.select_rows("id") == [(3,)]


def test_stored_catalog_retains_tables_and_grants(silt: Silt, fixture_directory: Path) -> None:
    shutil.copytree(fixture_directory / "home", silt.root_directory / "home")
    assert [row["tableName"] for row in silt.run_sql("SHOW TABLES IN sales")] == ["orders"]
    grants = silt.run_sql("SHOW GRANTS ON TABLE sales.orders")
    assert [(row["Principal"], row["ActionType"]) for row in grants] == [("analyst", "SELECT")]
