"""End-to-end tests of the `silt` command. `SILT_BIN` is the path of the binary."""

from pathlib import Path

import pytest
from cli_driver import Silt
from engine_tables import SampleTables


@pytest.fixture
def silt(tmp_path: Path) -> Silt:
    return Silt(tmp_path)


@pytest.fixture(scope="session")
def sample_tables(tmp_path_factory: pytest.TempPathFactory) -> SampleTables:
    return SampleTables(tmp_path_factory.mktemp("sample_tables"))
