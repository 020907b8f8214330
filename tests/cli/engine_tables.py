"""Tables that together contain every type, encoding and codec that silt writes, with their source values."""

import datetime as dt
import functools
import json
import math
import random
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from cli_driver import MERGE_SCHEMA, TABLE, Silt
from cli_samples import encode_parquet, generate_sample_rows, repeat_rows
from delta_log import get_commit_path, list_active_files
from deltalake import convert_to_deltalake

#: The Parquet codec for each value of `delta.parquet.compression.codec`.
CODECS = {
    "uncompressed": "UNCOMPRESSED",
    "none": "UNCOMPRESSED",
    "snappy": "SNAPPY",
    "gzip": "GZIP",
    "zstd": "ZSTD",
    "lz4_raw": "LZ4_RAW",
}
FORMAT_VERSION_1 = "'delta.parquet.format.version' = '1.0.0'"
#: The largest precision for each byte width from 1 to 16, and the smallest for INT32, INT64 and a byte array.
DECIMAL_PRECISIONS = [1, 2, 4, 6, 9, 10, 11, 14, 16, 18, 19, 21, 23, 26, 28, 31, 33, 35, 38]
SPECIAL_FLOATS = [math.nan, -0.0, 0.0, math.inf, -math.inf, 1.5, -2.25, 2.0**-149]
#: Around the limits of the type, the Gregorian calendar's start, 1900 (where Spark's rebasing ends) and the epoch.
BOUNDARY_DATES = ["0001-01-01", "1000-03-01", "1582-10-04", "1582-10-10", "1899-12-31", "1969-12-31", "9999-12-31"]
#: The values of a FLOAT and a DOUBLE column, one list for each data file.
FLOAT_FILES = [
    [1.0, math.nan, 2.0],
    [math.nan, math.nan, None],
    [-3.0, -0.0],
    [-0.0, 0.0, 3.0],
    [0.0, 4.0],
    [-math.inf, -1.0],
    [7.0, math.inf],
    [None],
]


@dataclass
class SampleTable:
    directory: Path
    expected: pa.Table


def create_column(row_count: int, data_type: pa.DataType, get_value: Callable[[int], Any]) -> pa.Array:
    """Return a column in which every seventh value is NULL."""
    return pa.array([None if index % 7 == 3 else get_value(index) for index in range(row_count)], data_type)


def create_cyclic_column(row_count: int, data_type: pa.DataType, values: list[Any]) -> pa.Array:
    # The division keeps a list of seven values from aligning with the NULLs.
    return create_column(row_count, data_type, lambda index: values[index // 2 % len(values)])


def create_decimal_column(row_count: int, precision: int) -> pa.Array:
    rng = random.Random(precision)
    scale = precision // 3
    max_unscaled = 10**precision - 1
    unscaled = [max_unscaled, -max_unscaled, 0, -1, *(rng.randint(-max_unscaled, max_unscaled) for _ in range(999))]
    values = [Decimal(f"{value}e-{scale}") for value in unscaled]
    return create_cyclic_column(row_count, pa.decimal128(precision, scale), values)


@functools.cache
def create_all_types_rows() -> pa.Table:
    rows = repeat_rows(generate_sample_rows(6000), 3)
    row_count = len(rows)
    dates = [dt.date.fromisoformat(date) for date in BOUNDARY_DATES]
    timestamps = [dt.datetime.combine(date, time) for date in dates for time in (dt.time.min, dt.time.max)]
    columns = {
        "special_float": create_cyclic_column(row_count, pa.float32(), SPECIAL_FLOATS),
        "special_double": create_cyclic_column(row_count, pa.float64(), SPECIAL_FLOATS),
        "boundary_date": create_cyclic_column(row_count, pa.date32(), dates),
        "boundary_timestamp": create_cyclic_column(row_count, pa.timestamp("us", "UTC"), timestamps),
        "boundary_timestamp_ntz": create_cyclic_column(row_count, pa.timestamp("us"), timestamps),
        **{f"decimal_{precision}": create_decimal_column(row_count, precision) for precision in DECIMAL_PRECISIONS},
    }
    for name, column in columns.items():
        rows = rows.append_column(name, column)
    return rows


@functools.cache
def create_many_pages_rows(row_count: int) -> pa.Table:
    """Return rows with distinct strings, dictionaries that overflow after several pages, and small deltas."""
    rng = random.Random(row_count)

    def create_distinct_string(index: int) -> str:
        return f"{index}é{rng.randbytes(rng.randrange(120)).hex()}"

    def get_fallback_key(index: int) -> int:
        return (index % 5 if index < 17_000 else index) * 2_654_435_761 % 2**31

    generators = {
        "distinct_string": (pa.string(), create_distinct_string),
        "distinct_binary": (pa.binary(), lambda _: rng.randbytes(rng.randrange(40))),
        "distinct_strings": (pa.list_(pa.string()), lambda index: [f"a{index}", None, f"{index}bc"][: index % 4]),
        "dictionary_string": (pa.string(), lambda index: "x" * (index % 11)),
        "fallback_string": (pa.string(), lambda index: f"{get_fallback_key(index):x}" * 14),
        "delta_byte": (pa.int8(), lambda index: index % 256 - 128),
        "delta_short": (pa.int16(), lambda index: index % 65_536 - 32_768),
        "delta_int": (pa.int32(), lambda index: 2**31 - 1 - index * 3),
        "delta_long": (pa.int64(), lambda index: -(2**63) + index * 100 + rng.randrange(100)),
        # The difference between the limits overflows.
        "delta_wrapping_int": (pa.int32(), lambda index: [2**31 - 1, -(2**31)][index % 2]),
        "delta_wrapping_long": (pa.int64(), lambda index: [2**63 - 1, -(2**63)][index % 2]),
        "delta_date": (pa.date32(), lambda index: index - 719_162),
        "delta_timestamp": (pa.timestamp("us", "UTC"), lambda index: index * 999 - 10**16),
        "delta_decimal_9": (pa.decimal128(9, 2), lambda index: Decimal(index - 500).scaleb(-2)),
        "delta_decimal_18": (pa.decimal128(18, 2), lambda index: Decimal(10**17 - index).scaleb(-2)),
        "delta_longs": (pa.list_(pa.int64()), lambda index: [index, None, index + 1][: index % 4]),
        "plain_long": (pa.int64(), lambda _: rng.getrandbits(64) - 2**63),
        "plain_double": (pa.float64(), lambda _: rng.gauss()),
        "plain_decimal": (pa.decimal128(38, 0), lambda _: Decimal(rng.getrandbits(120) - 2**119)),
    }
    columns = {name: create_column(row_count, *generator) for name, generator in generators.items()}
    return pa.table({"id": pa.array(range(row_count), pa.int64()), **columns})


def load_rows(silt: Silt, rows: pa.Table, properties: str = "", **source_options: Any) -> pa.Table:
    """Load `rows` from a Parquet file. Its chunks are encoded again unless `source_options` give a compression."""
    silt.write_source_file(
        "a.parquet", encode_parquet(rows, **{"compression": "none", "data_page_version": "1.0", **source_options})
    )
    silt.create_table(clauses=f"TBLPROPERTIES ({properties})" if properties else "")
    silt.run_copy_into("PARQUET", MERGE_SCHEMA)
    return rows


def load_with_codec(silt: Silt, codec: str) -> pa.Table:
    # The source's chunks could be copied if the table had no codec.
    source_codec = "zstd" if codec == "snappy" else "snappy"
    properties = f"'delta.parquet.compression.codec' = '{codec}'"
    return load_rows(silt, create_many_pages_rows(10_000), properties, compression=source_codec)


def create_unportable_table(silt: Silt) -> pa.Table:
    """Create a table with DELTA_LENGTH_BYTE_ARRAY strings, which Spark 3.5.6 and 4.0.0 decode incorrectly."""
    rows = create_many_pages_rows(10_000).select(["id", "distinct_string"])
    silt.table_directory.mkdir()
    encodings = {"distinct_string": "DELTA_LENGTH_BYTE_ARRAY"}
    pq.write_table(rows, silt.table_directory / "a.parquet", use_dictionary=False, column_encoding=encodings)
    convert_to_deltalake(silt.table_directory)
    return rows


def optimize_unportable_table(silt: Silt) -> pa.Table:
    rows = create_unportable_table(silt)
    silt.run_sql(f"OPTIMIZE {TABLE} FULL")
    return rows


def add_table_feature(silt: Silt, feature: str) -> None:
    """Add a reader and writer feature to version 0, as if another engine had created the table."""
    commit_path = get_commit_path(silt.table_directory, 0)
    actions = [json.loads(line) for line in commit_path.read_bytes().splitlines()]
    (protocol,) = [action["protocol"] for action in actions if "protocol" in action]
    protocol["readerFeatures"].append(feature)
    protocol["writerFeatures"].append(feature)
    commit_path.write_text("".join(f"{json.dumps(action)}\n" for action in actions))


def load_variants(silt: Silt, *, has_shredding_feature: bool) -> pa.Table:
    """Load VARIANT columns. The returned rows have their values as JSON."""
    scalars = [True, -7, 2**40, 1.5, "", "é" * 70, [], {}]
    records = []
    for index in range(10_000):
        value = scalars[index // 2 % len(scalars)] if index % 2 else {"a": [index, None], f"k{index % 9}": f"v{index}"}
        is_null = index % 7 == 3
        records.append({"id": index} if is_null else {"id": index, "v": value, "s": {"field": value}, "l": [value]})
    silt.write_source_file("a.json", "".join(f"{json.dumps(record)}\n" for record in records))
    silt.create_table("id BIGINT, v VARIANT, s STRUCT<field: VARIANT>, l ARRAY<VARIANT>")
    if has_shredding_feature:
        add_table_feature(silt, "variantShredding")
    silt.run_copy_into("JSON")
    values = [
        json.dumps(record["v"], separators=(",", ":"), ensure_ascii=False) if "v" in record else None
        for record in records
    ]
    return pa.table({"id": range(len(records)), "v": values, "field": values, "element": values})


def load_float_files(silt: Silt) -> pa.Table:
    silt.create_table("id BIGINT, f FLOAT, d DOUBLE")
    parts = []
    for file_index, values in enumerate(FLOAT_FILES):
        ids = [file_index * 10 + index for index in range(len(values))]
        part = pa.table({"id": ids, "f": pa.array(values, pa.float32()), "d": pa.array(values, pa.float64())})
        silt.write_source_file(f"{file_index}.parquet", encode_parquet(part))
        silt.run_copy_into("PARQUET")
        parts.append(part)
    assert len(list_active_files(silt.table_directory)) == len(FLOAT_FILES)
    return pa.concat_tables(parts)


#: The tables whose `SELECT *` equals the source rows in every engine.
ROUND_TRIP_TABLES: dict[str, Callable[[Silt], pa.Table]] = {
    "encoded": lambda silt: load_rows(silt, create_all_types_rows()),
    "copied": lambda silt: load_rows(silt, create_all_types_rows(), compression="gzip", row_group_size=9000),
    "copied_v2_pages": lambda silt: load_rows(
        silt, create_all_types_rows(), compression="zstd", data_page_version="2.0", store_decimal_as_integer=True
    ),
    "many_pages": lambda silt: load_rows(silt, create_many_pages_rows(80_000)),
    "format_1": lambda silt: load_rows(silt, create_many_pages_rows(10_000), FORMAT_VERSION_1),
    "optimized_full": optimize_unportable_table,
    **{f"codec_{codec}": functools.partial(load_with_codec, codec=codec) for codec in CODECS},
}
TABLES = {
    **ROUND_TRIP_TABLES,
    "variants": functools.partial(load_variants, has_shredding_feature=False),
    "annotated_variants": functools.partial(load_variants, has_shredding_feature=True),
    "float_files": load_float_files,
}


class SampleTables:
    """Creates each of `TABLES` on first use. Tests must not modify them."""

    def __init__(self, root_directory: Path) -> None:
        self.root_directory = root_directory
        self.tables: dict[str, SampleTable] = {}

    def get_table(self, name: str) -> SampleTable:
        if name not in self.tables:
            silt = Silt(Path(tempfile.mkdtemp(prefix=name, dir=self.root_directory)))
            # One thread writes one file, whose pages and row groups do not depend on the machine.
            silt.environment["SILT_THREADS"] = "1"
            self.tables[name] = SampleTable(silt.table_directory, TABLES[name](silt))
        return self.tables[name]
