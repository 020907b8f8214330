"""File names, special files and partition directories in a source directory."""

import os

from cli_driver import Silt


def test_names_with_special_characters_load_once(silt: Silt) -> None:
    names = ["a%20b.csv", "a b.csv", "c[1].csv", "d#?.csv", "é.CSV", "q'.csv", "x*.csv", "new\nline.csv"]
    for name in names:
        silt.write_source_file(name, "id\n1\n")
    os.mkfifo(silt.source_directory / "pipe.csv")
    (silt.source_directory / "dangling.csv").symlink_to("missing")
    (silt.source_directory / "loop").symlink_to(".")
    assert silt.run_load()["num_loaded_files"] == len(names)
    assert silt.run_load()["num_loaded_files"] == 0
    assert silt.select_rows("file_name", "load_history('./t')") == [(name,) for name in sorted(names)]


def test_invalid_utf8_name_does_not_block_other_files(silt: Silt) -> None:
    silt.write_source_file(os.fsdecode(b"invalid\xff.csv"), "id\n1\n")
    silt.write_source_file("valid.csv", "id\n2\n")
    assert "UTF-8" in silt.run_command("load", "in", "./t").stderr
    assert silt.select_rows("id") == [(2,)]


def test_partition_directory_overrides_a_column_with_a_warning(silt: Silt) -> None:
    silt.write_source_file("year=2025/a.json", '{"id": 1, "year": 1999}')
    result = silt.run_command("load", "in", "./t")
    assert result.returncode == 0, result.stderr
    (warning,) = result.stderr.splitlines()
    assert warning.startswith("note:") and "`year`" in warning and "year=2025/a.json" in warning
    assert silt.select_rows("id, year, _rescued_data") == [(1, 2025, None)]
