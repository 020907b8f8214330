import os
from pathlib import Path

import pytest

import silt


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Give each test its own working directory and catalog, and make subprocesses import the same package."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SILT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(Path(silt.__file__).parents[1]), prepend=os.pathsep)
    yield
    silt.session().stop()
    silt.session().streams.resetTerminated()


@pytest.fixture
def add_source_file():
    """A function that atomically writes a file to the directory `in`."""

    def write_file_atomically(relative_path, content):
        path = Path("in", relative_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = Path("temporary")
        temporary_path.write_text(content)
        temporary_path.rename(path)

    return write_file_atomically


@pytest.fixture
def fetch_rows():
    """A function that runs a query and returns its rows as tuples."""
    return lambda query: [tuple(row) for row in silt.sql(query)]


@pytest.fixture
def spark():
    return silt.session()
