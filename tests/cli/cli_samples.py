"""Sample rows of every type, and their encoding in each file format by other libraries."""

import csv
import datetime as dt
import gzip
import io
import json
import random
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from xml.sax.saxutils import escape

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet

ValueGenerator = Callable[[random.Random], Any]

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
NULL_PROBABILITY = 0.15
POINT_TYPE = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
AVRO_PRIMITIVE_TYPES = {
    pa.bool_(): "boolean",
    pa.int8(): "int",
    pa.int16(): "int",
    pa.int32(): "int",
    pa.int64(): "long",
    pa.float32(): "float",
    pa.float64(): "double",
    pa.string(): "string",
    pa.binary(): "bytes",
}


def create_integer_generator(bit_width: int) -> ValueGenerator:
    limit = 1 << bit_width - 1
    return lambda rng: rng.choice([-limit, limit - 1, rng.randrange(-limit, limit), rng.randrange(100)])


def create_decimal_generator(precision: int, scale: int) -> ValueGenerator:
    return lambda rng: Decimal(f"{rng.randrange(1 - 10**precision, 10**precision)}e-{scale}")


def create_list_generator(generate_element: ValueGenerator) -> ValueGenerator:
    return lambda rng: [generate_nullable(rng, generate_element) for _ in range(rng.randrange(4))]


def generate_nullable(rng: random.Random, generate_value: ValueGenerator) -> Any:
    return None if rng.random() < NULL_PROBABILITY else generate_value(rng)


def generate_string(rng: random.Random) -> str:
    return "".join(rng.choices('ab ,"\n\\é日🙂', k=rng.randrange(12)))


def generate_timestamp(rng: random.Random) -> dt.datetime:
    return EPOCH + dt.timedelta(microseconds=rng.randrange(-(2 * 10**15), 4 * 10**15))


def generate_point(rng: random.Random) -> dict[str, Any]:
    return {
        "x": generate_nullable(rng, create_integer_generator(32)),
        "tags": generate_nullable(rng, create_list_generator(generate_string)),
    }


def generate_point_map(rng: random.Random) -> list[tuple[str, Any]]:
    return [(key, generate_nullable(rng, generate_point)) for key in "abc"[: rng.randrange(4)]]


SAMPLE_COLUMNS: dict[str, tuple[pa.DataType, ValueGenerator]] = {
    "boolean": (pa.bool_(), lambda rng: rng.random() < 0.5),
    "int8": (pa.int8(), create_integer_generator(8)),
    "int16": (pa.int16(), create_integer_generator(16)),
    "int32": (pa.int32(), create_integer_generator(32)),
    "int64": (pa.int64(), create_integer_generator(64)),
    "float32": (pa.float32(), lambda rng: rng.randrange(-9999, 9999) / 8),
    "float64": (pa.float64(), lambda rng: rng.gauss() * 10.0 ** rng.randrange(-30, 30)),
    "decimal_7_2": (pa.decimal128(7, 2), create_decimal_generator(7, 2)),
    "decimal_18_4": (pa.decimal128(18, 4), create_decimal_generator(18, 4)),
    "decimal_38_10": (pa.decimal128(38, 10), create_decimal_generator(38, 10)),
    "repeated_string": (pa.string(), lambda rng: rng.choice(["", "red", "grün"])),
    "random_string": (pa.string(), generate_string),
    "binary": (pa.binary(), lambda rng: rng.randbytes(rng.randrange(9))),
    "date": (pa.date32(), lambda rng: generate_timestamp(rng).date()),
    "timestamp": (pa.timestamp("us", "UTC"), generate_timestamp),
    "all_null": (pa.string(), lambda _: None),
    "int64_list": (pa.list_(pa.int64()), create_list_generator(create_integer_generator(64))),
    "nested_list": (pa.list_(pa.list_(pa.string())), create_list_generator(create_list_generator(generate_string))),
    "point": (POINT_TYPE, generate_point),
    "point_list": (pa.list_(POINT_TYPE), create_list_generator(generate_point)),
    "point_map": (pa.map_(pa.string(), POINT_TYPE), generate_point_map),
}


def generate_sample_rows(row_count: int) -> pa.Table:
    """Return an `id` column and `SAMPLE_COLUMNS`, with NULLs at every level."""
    rng = random.Random(row_count)
    columns = {"id": pa.array(range(row_count), pa.int64())}
    for name, (data_type, generate_value) in SAMPLE_COLUMNS.items():
        columns[name] = pa.array([generate_nullable(rng, generate_value) for _ in range(row_count)], data_type)
    return pa.table(columns)


def generate_ambiguous_rows(row_count: int, lines_per_value: int) -> pa.Table:
    """Return values that contain CSV, JSON and XML records, so that a split can start at a false record boundary."""
    records = ["7,inner\n", '8,""\n', '{"id": 9, "note": "},{"}\n', "<row><id>6</id></row>\n"]
    notes = [f"{records[index % len(records)] * lines_per_value}end" for index in range(row_count)]
    return pa.table({"id": range(row_count), "note": notes})


def repeat_rows(rows: pa.Table, repeat_count: int) -> pa.Table:
    """Concatenate copies of `rows`, and assign a new `id` sequence."""
    repeated = pa.concat_tables([rows] * repeat_count).combine_chunks()
    return repeated.set_column(0, "id", pa.array(range(len(repeated)), pa.int64()))


def to_comparable(column: pa.ChunkedArray) -> pa.Array:
    """Return floats as their bits, so that NaN equals itself and -0.0 differs from 0.0."""
    array = column.combine_chunks()
    if pa.types.is_floating(array.type):
        return array.view(pa.int32() if array.type == pa.float32() else pa.int64())
    return array


def assert_rows_equal(actual: pa.Table, expected: pa.Table) -> None:
    """Compare the columns of `expected`, which is sorted by `id`. `actual` may be in any order."""
    assert len(actual) == len(expected), f"{len(actual)} rows, expected {len(expected)}"
    actual = actual.select(expected.column_names).cast(expected.schema).sort_by("id")
    names = expected.column_names
    unequal_columns = [name for name in names if not to_comparable(actual[name]).equals(to_comparable(expected[name]))]
    assert not unequal_columns, f"unequal columns: {unequal_columns}"


def encode_parquet(rows: pa.Table, **options: Any) -> bytes:
    output = io.BytesIO()
    pyarrow.parquet.write_table(rows, output, **options)
    return output.getvalue()


def encode_orc(rows: pa.Table, **options: Any) -> bytes:
    output = io.BytesIO()
    pyarrow.orc.write_table(rows, output, **options)
    return output.getvalue()


def to_avro_type(data_type: pa.DataType, record_name: str) -> Any:
    def to_nullable(child_type: pa.DataType, child_name: str) -> list[Any]:
        return ["null", to_avro_type(child_type, child_name)]

    if pa.types.is_struct(data_type):
        fields = [
            {"name": field.name, "type": to_nullable(field.type, f"{record_name}_{field.name}")} for field in data_type
        ]
        return {"type": "record", "name": record_name, "fields": fields}
    if pa.types.is_map(data_type):
        return {"type": "map", "values": to_nullable(data_type.item_type, record_name)}
    if pa.types.is_list(data_type):
        return {"type": "array", "items": to_nullable(data_type.value_type, record_name)}
    if pa.types.is_decimal(data_type):
        return {"type": "bytes", "logicalType": "decimal", "precision": data_type.precision, "scale": data_type.scale}
    if pa.types.is_date(data_type):
        return {"type": "int", "logicalType": "date"}
    if pa.types.is_timestamp(data_type):
        return {"type": "long", "logicalType": "timestamp-micros"}
    return AVRO_PRIMITIVE_TYPES[data_type]


def encode_avro(rows: pa.Table, **options: Any) -> bytes:
    output = io.BytesIO()
    schema = to_avro_type(pa.struct(rows.schema), "row")
    fastavro.writer(output, schema, rows.to_pylist(maps_as_pydicts="strict"), **options)
    return output.getvalue()


def encode_csv(rows: pa.Table) -> bytes:
    output = io.StringIO()
    csv.writer(output).writerows([rows.column_names, *(row.values() for row in rows.to_pylist())])
    return output.getvalue().encode()


def encode_multi_member_gzip_csv(rows: pa.Table) -> bytes:
    content = encode_csv(rows)
    return gzip.compress(content[:999], 1) + gzip.compress(content[999:], 1)


def encode_json_lines(rows: pa.Table) -> bytes:
    return "".join(f"{json.dumps(row)}\n" for row in rows.to_pylist()).encode()


def encode_xml(rows: pa.Table) -> bytes:
    """Encode the columns `id` and `note`. Each row is followed by a comment that contains a row."""
    elements = []
    for row in rows.to_pylist():
        note = f"<![CDATA[{row['note']}]]>" if row["id"] % 2 else escape(row["note"])
        elements.append(f"<row><id>{row['id']}</id><note>{note}</note></row>\n<!--\n<row><id>-1</id></row>\n-->\n")
    return f"<rows>\n{''.join(elements)}</rows>".encode()


def get_file_format(file_name: str) -> str:
    return file_name.split(".")[1]


def format_reader_options(file_name: str, *options: str) -> str:
    """Return a FORMAT_OPTIONS clause with `options` and those that the file's format requires."""
    if get_file_format(file_name) == "xml":
        options = ("'rowTag' = 'row'", *options)
    return f"FORMAT_OPTIONS ({', '.join(options)})" if options else ""


BINARY_FORMAT_ENCODERS: dict[str, Callable[..., bytes]] = {
    "parquet": encode_parquet,
    "orc": encode_orc,
    "avro": encode_avro,
}
#: By file name, each way to delimit the records of `generate_ambiguous_rows`.
RECORD_ENCODERS: dict[str, Callable[[pa.Table], bytes]] = {
    "a.csv": encode_csv,
    "a.csv.gz": encode_multi_member_gzip_csv,
    "lines.json": encode_json_lines,
    "array.json": lambda rows: json.dumps(rows.to_pylist()).encode(),
    "pretty.json": lambda rows: json.dumps(rows.to_pylist(), indent=0).encode(),
    "concatenated.json": lambda rows: "\n".join(json.dumps(row, indent=0) for row in rows.to_pylist()).encode(),
    "a.xml": encode_xml,
    "a.avro": encode_avro,
}
