"""A file that is read in splits or blocks yields each record once, with its correct line number."""

import pytest
from cli_driver import TABLE, Silt, format_copy_into
from cli_samples import (
    RECORD_ENCODERS,
    assert_rows_equal,
    format_reader_options,
    generate_ambiguous_rows,
    get_file_format,
)


@pytest.mark.parametrize(("row_count", "lines_per_value"), [(20_000, 40), (4, 200_000)], ids=["short", "long"])
@pytest.mark.parametrize("file_name", RECORD_ENCODERS)
def test_split_file_yields_each_record_once(silt: Silt, file_name: str, row_count: int, lines_per_value: int) -> None:
    rows = generate_ambiguous_rows(row_count, lines_per_value)
    silt.write_source_file(file_name, RECORD_ENCODERS[file_name](rows))
    silt.create_table("id BIGINT, note STRING")
    silt.run_copy_into(get_file_format(file_name), format_reader_options(file_name))
    assert_rows_equal(silt.read_with_deltalake(), rows)


@pytest.mark.parametrize("file_name", ["a.csv", "lines.json", "pretty.json", "a.xml"])
def test_error_in_last_split_has_the_file_line_number(silt: Silt, file_name: str) -> None:
    content = RECORD_ENCODERS[file_name](generate_ambiguous_rows(20_000, 40))
    silt.write_source_file(file_name, content.replace(b"19990", b"199.5"))
    silt.create_table("id BIGINT, note STRING")
    value_line_number = content[: content.index(b"19990")].count(b"\n") + 1
    # The location is the start of the record, which in `pretty.json` is the preceding line.
    record_line_number = value_line_number - 1 if file_name == "pretty.json" else value_line_number
    statement = format_copy_into(get_file_format(file_name), format_reader_options(file_name))
    message = silt.expect_error("sql", statement, error_class="CAST_INVALID_INPUT")
    assert f"{file_name}:{record_line_number}," in message


def test_xml_block_boundary_may_be_at_any_offset_in_a_row(silt: Silt) -> None:
    row = '<r k="v"><!-- c --><?p q?><a><![CDATA[x]]>&amp;é</a><b/></r>\r\n<!-- d -->'
    row_length = len(row.encode())
    for offset in range(row_length):
        silt.write_source_file(f"{offset}.xml", f"<rows>{' ' * offset}{row * 2000}</rows>")
    silt.run_load("-o", "rowTag=r")
    assert silt.run_sql(f"SELECT a, count(*) AS n FROM {TABLE} GROUP BY a") == [{"a": "x&é", "n": 2000 * row_length}]
