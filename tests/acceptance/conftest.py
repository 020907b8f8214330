"""Fixtures of the acceptance tests that are written in Python."""

from pathlib import Path

import pytest
from acceptance_sandbox import Sandbox


@pytest.fixture
def sandbox(tmp_path: Path) -> Sandbox:
    return Sandbox(tmp_path)
