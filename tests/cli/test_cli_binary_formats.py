"""Parquet, ORC and Avro sources load with equal values, whatever their types, encodings and codecs."""

import datetime as dt
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pytest
from cli_driver import Silt
from cli_samples import BINARY_FORMAT_ENCODERS, assert_rows_equal, encode_parquet, generate_sample_rows, repeat_rows

SAMPLE_ROWS = generate_sample_rows(1500)
PARQUET_V2_ENCODINGS = {
    "int64": "DELTA_BINARY_PACKED",
    "random_string": "DELTA_BYTE_ARRAY",
    "binary": "DELTA_LENGTH_BYTE_ARRAY",
    "float64": "BYTE_STREAM_SPLIT",
}


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        *[("parquet", {"compression": codec}) for codec in ["none", "snappy", "gzip", "zstd", "lz4", "brotli"]],
        *[("parquet", {"data_page_version": version, "row_group_size": 100}) for version in ["1.0", "2.0"]],
        ("parquet", {"use_deprecated_int96_timestamps": True, "store_decimal_as_integer": True}),
        ("parquet", {"use_compliant_nested_type": False, "store_schema": False}),
        ("parquet", {"use_dictionary": False, "column_encoding": PARQUET_V2_ENCODINGS}),
        *[("orc", {"compression": codec}) for codec in ["uncompressed", "snappy", "zlib", "zstd", "lz4"]],
        ("orc", {"file_version": "0.11"}),
        ("orc", {"dictionary_key_size_threshold": 1.0, "stripe_size": 1024, "batch_size": 100}),
        *[("avro", {"codec": codec}) for codec in ["null", "deflate", "bzip2", "xz", "snappy", "zstandard"]],
    ],
    ids=str,
)
def test_every_type_round_trips(silt: Silt, file_format: str, options: dict[str, Any]) -> None:
    silt.write_source_file(f"a.{file_format}", BINARY_FORMAT_ENCODERS[file_format](SAMPLE_ROWS, **options))
    assert silt.run_load()["num_rescued_rows"] == 0
    assert_rows_equal(silt.read_with_deltalake(), SAMPLE_ROWS)


@pytest.mark.parametrize(
    ("file_format", "repeat_count", "options"),
    [
        ("parquet", 60, {"row_group_size": 25_000, "use_dictionary": False, "data_page_version": "1.0"}),
        ("parquet", 60, {"row_group_size": 25_000, "use_dictionary": False, "data_page_version": "2.0"}),
        ("parquet", 60, {"use_dictionary": False, "store_decimal_as_integer": True, "write_statistics": False}),
        ("orc", 50, {"stripe_size": 1 << 20}),
    ],
    ids=str,
)
def test_large_file_round_trips(silt: Silt, file_format: str, repeat_count: int, options: dict[str, Any]) -> None:
    rows = repeat_rows(SAMPLE_ROWS, repeat_count)
    silt.write_source_file(f"a.{file_format}", BINARY_FORMAT_ENCODERS[file_format](rows, **options))
    silt.run_load()
    assert_rows_equal(silt.read_with_deltalake(), rows)


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([255], pa.uint8()), 255),
        (pa.array([2**32 - 1], pa.uint32()), 2**32 - 1),
        (pa.array([2**64 - 1], pa.uint64()), Decimal(2**64 - 1)),
        (pa.array([1.5], pa.float32()).cast(pa.float16()), 1.5),
        (pa.array([-1], pa.timestamp("ns", "Asia/Tokyo")), dt.datetime.fromisoformat("1969-12-31 23:59:59.999999Z")),
        (pa.array([1], pa.timestamp("ms")), dt.datetime.fromisoformat("1970-01-01 00:00:00.001")),
        (pa.array([86_400_000], pa.date64()), dt.date(1970, 1, 2)),
        (pa.array([dt.date(1, 1, 1)]), dt.date(1, 1, 1)),
        (pa.array([Decimal("1.5")], pa.decimal256(20, 1)), Decimal("1.5")),
        (pa.array(["a"]).dictionary_encode(), "a"),
        (pa.array(["a"], pa.large_string()), "a"),
        (pa.array([b"ab"], pa.binary(2)), b"ab"),
        (pa.array([[1, 2]], pa.list_(pa.int8(), 2)), [1, 2]),
        (pa.array([None]), None),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_parquet_type_is_converted_to_a_delta_type(silt: Silt, column: pa.Array, expected: object) -> None:
    silt.write_source_file("a.parquet", encode_parquet(pa.table({"v": column})))
    silt.run_load()
    assert silt.read_with_deltalake()["v"].to_pylist() == [expected]
