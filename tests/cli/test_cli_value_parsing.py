"""A CSV, JSON or XML value is loaded without loss, or the load fails with an error that names the cause."""

from typing import Any

import pytest
from cli_driver import TABLE, Silt, format_copy_into

ROW_TAG = "'rowTag' = 'r'"
MALFORMED_RECORD = "MALFORMED_RECORD_IN_PARSING"
INVALID_INPUT = "CAST_INVALID_INPUT"
SCHEMA_MISMATCH = "COPY_INTO_SCHEMA_MISMATCH_WITH_TARGET_TABLE"


def prepare_copy_into(silt: Silt, file_format: str, content: str | bytes, sql_type: str, options: str) -> str:
    """Create a source file and a table with the column `v`, and return the statement that loads it."""
    silt.write_source_file(f"a.{file_format}", content)
    silt.create_table(f"v {sql_type}")
    return format_copy_into(file_format, f"FORMAT_OPTIONS ({options})" if options else "")


@pytest.mark.parametrize(
    ("file_format", "content", "sql_type", "options", "expected"),
    [
        ("csv", 'v\n"C:\\dir\\"\n', "STRING", "", "C:\\dir\\"),
        ("csv", 'v\n"x\\"y"\n', "STRING", "'escape' = '\\\\'", 'x"y'),
        ("csv", 'v\n"x\n', "STRING", "'quote' = ''", '"x'),
        ("csv", '#"\nv\n"\n#y"\n', "STRING", "'comment' = '#'", "\n#y"),
        ("csv", 'v\n"x||y"\n', "STRING", "'sep' = '||'", "x||y"),
        ("csv", "v\nZoë\n".encode("utf-16"), "STRING", "", "Zoë"),
        ("csv", "v\nabcd\n", "BINARY", "", b"abcd".hex()),
        ("csv", "v\n1.234,5\n", "DECIMAL(10,2)", "'locale' = 'de-DE', 'sep' = ';'", "1234.50"),
        ("csv", "v\n2024-10-27 02:30:00\n", "TIMESTAMP", "'timeZone' = 'Europe/Oslo'", "2024-10-27 00:30:00"),
        ("json", '{"v": "aGk="}', "BINARY", "", b"hi".hex()),
        ("json", '{"v": {"b": 1.50}}', "STRING", "", '{"b":1.50}'),
        ("json", '{"v": 1700000000}', "TIMESTAMP", "", "2023-11-14 22:13:20"),
        ("json", "{}", "INT DEFAULT 7", "", 7),
        ("json", '{"v": null}', "INT DEFAULT 7", "", None),
        ("xml", "<x><r><v><![CDATA[<r>]]></v></r><!-- <r/> --></x>", "STRING", ROW_TAG, "<r>"),
        ("xml", '<x xmlns:xsi="u"><r><v xsi:nil="true"/></r></x>', "INT", ROW_TAG, None),
    ],
)
def test_valid_value_is_loaded(
    silt: Silt, file_format: str, content: str | bytes, sql_type: str, options: str, expected: Any
) -> None:
    silt.run_sql(prepare_copy_into(silt, file_format, content, sql_type, options))
    assert silt.select_rows() == [(expected,)]


@pytest.mark.parametrize(
    ("file_format", "content", "sql_type", "options", "error_class", "cause"),
    [
        ("csv", 'v\n"x\\"y"\n', "STRING", "", MALFORMED_RECORD, "escape"),
        ("csv", 'v\n"x\ny\n', "STRING", "", MALFORMED_RECORD, "no closing quote"),
        ("csv", b"v\n\xe9\n", "STRING", "", "FAILED_READ_FILE", "encoding"),
        ("csv", "v\n2024-02-30\n", "DATE", "", INVALID_INPUT, "2024-02-30"),
        ("csv", "v\n2024-01-01T10:00:00+02:00\n", "TIMESTAMP_NTZ", "", INVALID_INPUT, "zone"),
        ("csv", "v\n1e39\n", "FLOAT", "", "CAST_OVERFLOW", "1e39"),
        ("csv", "v\n1.5\n", "DOUBLE", "'locale' = 'de-DE'", INVALID_INPUT, "locale"),
        ("json", '{"v": 1, "V": 2}', "INT", "", MALFORMED_RECORD, "duplicate key"),
        ("json", '{"v": {"k": 1, "k": 2}}', "MAP<STRING, INT>", "", MALFORMED_RECORD, "a.json:1"),
        ("json", '{"v": {"1": 1, "01": 2}}', "MAP<INT, INT>", "", MALFORMED_RECORD, "a.json:1"),
        ("json", '{"v": {"x": 1, "y": 2}}', "STRUCT<x: INT>", "", SCHEMA_MISMATCH, "v.y"),
        ("json", '{"v": 1700000000000}', "TIMESTAMP", "", "CAST_OVERFLOW", "1700000000000"),
        ("xml", "<x><r><v>1</v><v>2</v></r></x>", "INT", ROW_TAG, INVALID_INPUT, "`v`"),
        ("xml", "<x><R><v>1</v></R></x>", "INT", ROW_TAG, "XML_ROW_TAG_MISSING", "rowTag"),
    ],
)
def test_invalid_value_is_rejected(
    silt: Silt, file_format: str, content: str | bytes, sql_type: str, options: str, error_class: str, cause: str
) -> None:
    statement = prepare_copy_into(silt, file_format, content, sql_type, options)
    message = silt.expect_error("sql", statement, error_class=error_class)
    assert cause in message
    assert f"a.{file_format}" in message
    assert silt.get_version() == 0


def test_map_keys_that_are_equal_after_a_cast_are_rejected(silt: Silt) -> None:
    silt.create_table("v MAP<INT, INT>")
    silt.write_source_file("a.csv", "a\n1\n")
    query = "SELECT map('1', 1, '{}', 2) AS v FROM 'in'"
    statement = f"COPY INTO {TABLE} FROM ({query}) FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')"
    assert "duplicate keys" in silt.expect_error("sql", statement.format("01"), error_class=INVALID_INPUT)
    silt.run_sql(statement.format("02"))
    assert silt.run_sql(f"SELECT v FROM {TABLE}") == [{"v": {"1": 1, "2": 2}}]
