"""The encodings, codecs and footers of silt's data files.

These tests also verify that the tables in `test_cli_engines.py` contain what they are meant to exercise.
"""

import math
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from cli_driver import TABLE, Silt
from cli_samples import assert_rows_equal
from delta_log import list_active_files
from engine_tables import (
    CODECS,
    FLOAT_FILES,
    FORMAT_VERSION_1,
    TABLES,
    SampleTables,
    create_many_pages_rows,
    create_unportable_table,
    load_rows,
)
from parquet_metadata import ColumnChunk, list_variant_groups, read_column_chunks

DICTIONARY_ENCODINGS = {"RLE_DICTIONARY", "PLAIN_DICTIONARY"}


def read_table_chunks(table_directory: Path) -> list[ColumnChunk]:
    chunks = [chunk for path in list_active_files(table_directory) for chunk in read_column_chunks(path)]
    assert chunks
    return chunks


def collect_page_types(chunks: list[ColumnChunk]) -> set[str]:
    return {page_type for chunk in chunks for page_type, _ in chunk.page_counts}


def collect_encodings(chunks: list[ColumnChunk]) -> set[str]:
    return {encoding for chunk in chunks for encoding in chunk.data_page_encodings}


@pytest.mark.parametrize("table_name", TABLES)
def test_pages_use_only_portable_encodings(sample_tables: SampleTables, table_name: str) -> None:
    type_specific_encodings = {"BOOLEAN": {"RLE"}, "INT32": {"DELTA_BINARY_PACKED"}, "INT64": {"DELTA_BINARY_PACKED"}}
    for chunk in read_table_chunks(sample_tables.get_table(table_name).directory):
        allowed = {"PLAIN", *DICTIONARY_ENCODINGS, *type_specific_encodings.get(chunk.physical_type, [])}
        assert chunk.data_page_encodings <= allowed, chunk


@pytest.mark.parametrize("table_name", TABLES)
def test_encoding_stats_match_page_headers(sample_tables: SampleTables, table_name: str) -> None:
    for chunk in read_table_chunks(sample_tables.get_table(table_name).directory):
        assert chunk.encoding_stats == chunk.page_counts, chunk


def test_many_pages_table_covers_each_encoding(sample_tables: SampleTables) -> None:
    chunks = read_table_chunks(sample_tables.get_table("many_pages").directory)
    assert max(chunk.row_group_index for chunk in chunks) >= 1
    first_chunks = {chunk.column_path: chunk for chunk in chunks if chunk.row_group_index == 0}
    assert first_chunks["distinct_string"].page_counts["DATA_PAGE", "PLAIN"] >= 3
    assert first_chunks["dictionary_string"].data_page_encodings == {"RLE_DICTIONARY"}
    assert first_chunks["fallback_string"].data_page_encodings == {"RLE_DICTIONARY", "PLAIN"}
    for column_path, chunk in first_chunks.items():
        if column_path.startswith("delta_"):
            assert chunk.page_counts["DATA_PAGE", "DELTA_BINARY_PACKED"] >= 3, chunk
        if column_path.startswith("plain_"):
            assert "PLAIN" in chunk.data_page_encodings, chunk


@pytest.mark.parametrize(
    ("table_name", "codec", "page_type", "row_group_count"),
    [
        ("encoded", "SNAPPY", "DATA_PAGE", 1),
        ("copied", "GZIP", "DATA_PAGE", 2),
        ("copied_v2_pages", "ZSTD", "DATA_PAGE_V2", 1),
    ],
)
def test_only_compressed_row_groups_are_copied(
    sample_tables: SampleTables, table_name: str, codec: str, page_type: str, row_group_count: int
) -> None:
    chunks = read_table_chunks(sample_tables.get_table(table_name).directory)
    assert {chunk.codec for chunk in chunks} == {codec}
    assert collect_page_types(chunks) == {"DICTIONARY_PAGE", page_type}
    assert len({chunk.row_group_index for chunk in chunks}) == row_group_count


@pytest.mark.parametrize("codec", CODECS)
def test_codec_property_applies_to_every_chunk(sample_tables: SampleTables, codec: str) -> None:
    chunks = read_table_chunks(sample_tables.get_table(f"codec_{codec}").directory)
    assert {chunk.codec for chunk in chunks} == {CODECS[codec]}


def test_chunks_with_the_table_codec_are_copied(silt: Silt) -> None:
    properties = "'delta.parquet.compression.codec' = 'zstd'"
    load_rows(silt, create_many_pages_rows(10_000), properties, compression="zstd")
    source_chunks = read_column_chunks(silt.source_directory / "a.parquet")
    actual = [(chunk.codec, chunk.page_counts) for chunk in read_table_chunks(silt.table_directory)]
    assert actual == [("ZSTD", chunk.page_counts) for chunk in source_chunks]


def test_format_version_1_disables_delta_encoding(sample_tables: SampleTables) -> None:
    chunks = read_table_chunks(sample_tables.get_table("format_1").directory)
    assert collect_encodings(chunks) <= {"PLAIN", *DICTIONARY_ENCODINGS}


def test_format_version_1_does_not_copy_v2_pages(silt: Silt) -> None:
    load_rows(silt, create_many_pages_rows(10_000), FORMAT_VERSION_1, compression="snappy", data_page_version="2.0")
    assert collect_page_types(read_table_chunks(silt.table_directory)) == {"DICTIONARY_PAGE", "DATA_PAGE"}


def test_optimize_full_rewrites_a_single_unportable_file(silt: Silt) -> None:
    rows = create_unportable_table(silt)
    silt.run_sql(f"OPTIMIZE {TABLE}")
    assert "DELTA_LENGTH_BYTE_ARRAY" in collect_encodings(read_table_chunks(silt.table_directory))
    silt.run_sql(f"OPTIMIZE {TABLE} FULL")
    assert "DELTA_LENGTH_BYTE_ARRAY" not in collect_encodings(read_table_chunks(silt.table_directory))
    assert_rows_equal(silt.read_with_deltalake(), rows)


def test_optimize_full_applies_changed_properties(silt: Silt) -> None:
    rows = load_rows(silt, create_many_pages_rows(10_000))
    properties = f"'delta.parquet.compression.codec' = 'gzip', {FORMAT_VERSION_1}"
    silt.run_sql(f"ALTER TABLE {TABLE} SET TBLPROPERTIES ({properties}); OPTIMIZE {TABLE} FULL")
    chunks = read_table_chunks(silt.table_directory)
    assert {chunk.codec for chunk in chunks} == {"GZIP"}
    assert "DELTA_BINARY_PACKED" not in collect_encodings(chunks)
    assert_rows_equal(silt.read_with_deltalake(), rows)
    assert silt.run_copy_into("PARQUET")["num_skipped_files"] == 1


@pytest.mark.parametrize("table_name", ["encoded", "copied", "copied_v2_pages", "float_files"])
def test_nan_count_is_exact(sample_tables: SampleTables, table_name: str) -> None:
    total_nan_count = 0
    for path in list_active_files(sample_tables.get_table(table_name).directory):
        for chunk in read_column_chunks(path):
            if chunk.physical_type in ("FLOAT", "DOUBLE"):
                rows = pq.ParquetFile(path).read_row_group(chunk.row_group_index, [chunk.column_path])
                assert chunk.nan_count == sum(map(math.isnan, rows[0].drop_null().to_pylist())), chunk
                total_nan_count += chunk.nan_count
    assert total_nan_count > 0


def test_pyarrow_accepts_float_bounds_without_nan(sample_tables: SampleTables) -> None:
    data_files = list_active_files(sample_tables.get_table("float_files").directory)
    for path, values in zip(data_files, FLOAT_FILES, strict=True):
        if all(value is not None and not math.isnan(value) for value in values):
            for column_index in (1, 2):
                statistics = pq.read_metadata(path).row_group(0).column(column_index).statistics
                assert (statistics.min, statistics.max) == (min(values), max(values))


@pytest.mark.parametrize(
    ("table_name", "expected"), [("variants", []), ("annotated_variants", ["v", "field", "element"])]
)
def test_variant_logical_type_requires_the_shredding_feature(
    sample_tables: SampleTables, table_name: str, expected: list[str]
) -> None:
    """Engines that support `variantShredding` also support the logical type. Older engines fail on it."""
    (path,) = list_active_files(sample_tables.get_table(table_name).directory)
    assert list_variant_groups(path) == expected
