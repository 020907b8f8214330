"""Inference of column types and of CSV headers."""

from cli_driver import MERGE_SCHEMA, Silt, format_copy_into


def test_inferred_types_cover_the_last_row(silt: Silt) -> None:
    silt.write_source_file("a.csv", "a,b,c\n" + "1000000,2000000,3000000\n" * 400_000 + "007,2.5,3000000000\n")
    silt.create_table()
    silt.run_copy_into("CSV", f"FORMAT_OPTIONS ('header' = 'true', 'inferSchema' = 'true') {MERGE_SCHEMA}")
    assert silt.select_rows("count(*), min(a), min(b), max(c)") == [(400_001, "007", 2.5, 3_000_000_000)]


def test_two_line_header_is_rejected_without_skip_rows(silt: Silt) -> None:
    silt.write_source_file("a.csv", "Details,,Values,\nid,name,amount,day\n1,Ada,2.5,2024-01-31\n")
    silt.expect_error("load", "in", "./t", error_class="AMBIGUOUS_HEADER")
    assert silt.run_load("-o", "skipRows=1")["num_inserted_rows"] == 1


def test_header_that_resembles_the_column_names_is_rejected(silt: Silt) -> None:
    silt.write_source_file("a.csv", "First Name,Last Name\nAda,Lovelace\n")
    silt.create_table("first_name STRING, last_name STRING")
    silt.expect_error("sql", format_copy_into("CSV"), error_class="AMBIGUOUS_HEADER")
