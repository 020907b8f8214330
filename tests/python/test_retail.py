"""The retail example, as a script and as a notebook."""

import subprocess
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

EXAMPLE_DIRECTORY = Path(__file__).parents[2] / "examples/retail"
EXPECTED_TOTALS = "Row(sales=7, coupons=1)\n" * 2


def test_script_prints_expected_totals():
    process = subprocess.run(
        [sys.executable, "retail.py"], cwd=EXAMPLE_DIRECTORY, stdout=subprocess.PIPE, text=True, check=True
    )
    assert process.stdout.endswith(EXPECTED_TOTALS)


def test_notebook_prints_expected_totals(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(EXAMPLE_DIRECTORY / "retail.ipynb", as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": EXAMPLE_DIRECTORY}}).execute()
    *_, sql_cell, last_cell = notebook.cells
    assert "<td>bergen</td>" in sql_cell.outputs[-1].data["text/html"]
    assert "".join(output.get("text", "") for output in last_cell.outputs) == EXPECTED_TOTALS
