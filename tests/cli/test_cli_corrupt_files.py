"""A corrupt or oversized source file causes a classified error, and none of its rows is committed."""

import bz2
import gzip
import json
import lzma
import random
from collections.abc import Callable

import pyarrow as pa
import pytest
from cli_driver import MERGE_SCHEMA, Silt, format_copy_into
from cli_samples import (
    BINARY_FORMAT_ENCODERS,
    RECORD_ENCODERS,
    encode_avro,
    encode_csv,
    encode_json_lines,
    encode_orc,
    encode_parquet,
    encode_xml,
    format_reader_options,
    generate_ambiguous_rows,
    generate_sample_rows,
    get_file_format,
)

#: By file name, the encodings in which truncation is detectable.
TERMINATED_ENCODERS: dict[str, Callable[[pa.Table], bytes]] = {
    "a.csv.gz": lambda rows: gzip.compress(encode_csv(rows)),
    "a.csv.bz2": lambda rows: bz2.compress(encode_csv(rows)),
    "a.csv.xz": lambda rows: lzma.compress(encode_csv(rows)),
    "a.json.zst": lambda rows: pa.compress(encode_json_lines(rows), "zstd", asbytes=True),
    "a.json": RECORD_ENCODERS["array.json"],
    "a.xml": encode_xml,
    "a.parquet": encode_parquet,
    "a.orc": encode_orc,
    "a.avro": encode_avro,
}
OVERSIZED_FILES: dict[str, Callable[[], bytes]] = {
    "deep.json": lambda: b'{"a":' * 100_000 + b"1" + b"}" * 100_000,
    "deep.xml": lambda: b"<row>" + b"<a>" * 100_000 + b"</a>" * 100_000 + b"</row>",
    "wide.csv": lambda: ",".join(f"c{index}" for index in range(20_001)).encode() + b"\n1\n",
    "wide.json": lambda: json.dumps({f"c{index}": 1 for index in range(20_001)}).encode(),
    "long.csv.gz": lambda: gzip.compress(b'a\n"') + gzip.compress(b"x" * (1 << 20)) * 1000,
    "long.json.gz": lambda: gzip.compress(b'{"a":"') + gzip.compress(b"x" * (1 << 20)) * 1000,
}


@pytest.mark.parametrize("file_name", TERMINATED_ENCODERS)
def test_truncated_file_loads_no_rows_until_it_is_repaired(silt: Silt, file_name: str) -> None:
    content = TERMINATED_ENCODERS[file_name](generate_ambiguous_rows(5000, 2))
    file_format = get_file_format(file_name)
    options = format_reader_options(file_name)
    silt.create_table("id BIGINT, note STRING")
    for length in [3, len(content) // 2, len(content) - 2]:
        silt.write_source_file(file_name, content[:length])
        assert file_name in silt.expect_error("sql", format_copy_into(file_format, options))
    result = silt.run_copy_into(file_format, format_reader_options(file_name, "'ignoreCorruptFiles' = 'true'"))
    assert (result["num_inserted_rows"], result["num_skipped_corrupt_files"]) == (0, 1)
    silt.write_source_file(file_name, content)
    assert silt.run_copy_into(file_format, options)["num_inserted_rows"] == 5000


@pytest.mark.parametrize("file_format", BINARY_FORMAT_ENCODERS)
def test_file_with_a_corrupt_byte_is_loaded_or_skipped(silt: Silt, file_format: str) -> None:
    options = {"compression": "none"} if file_format == "parquet" else {}
    content = BINARY_FORMAT_ENCODERS[file_format](generate_sample_rows(1500)[:20], **options)
    silt.write_source_file(f"valid.{file_format}", content)
    silt.run_load()
    rng = random.Random(0)
    for index in range(300):
        corrupt_content = bytearray(content)
        corrupt_content[rng.randrange(len(content))] = rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])
        silt.write_source_file(f"{index}.{file_format}", bytes(corrupt_content))
    result = silt.run_load("-o", "ignoreCorruptFiles=true", "-o", "schemaEvolutionMode=rescue")
    assert result["num_skipped_corrupt_files"] + result["num_loaded_files"] == 300
    assert len(silt.read_with_deltalake()) == 20 + result["num_inserted_rows"]


@pytest.mark.parametrize("file_name", OVERSIZED_FILES)
def test_file_that_exceeds_a_limit_is_rejected(silt: Silt, file_name: str) -> None:
    silt.write_source_file(file_name, OVERSIZED_FILES[file_name]())
    silt.create_table()
    statement = format_copy_into(get_file_format(file_name), f"{format_reader_options(file_name)} {MERGE_SCHEMA}")
    silt.expect_error("sql", statement, error_class="LIMIT_EXCEEDED")
    assert silt.get_version() == 0


def test_unmatched_bracket_in_json_lines_affects_only_its_line(silt: Silt) -> None:
    silt.write_source_file("a.json", '{"id": 1}\n[\n{"id": 2}\n{"id": 3}\n{"id": 4}\n')
    assert silt.run_load()["num_rescued_rows"] == 1
    assert silt.select_rows("id") == [(None,), (1,), (2,), (3,), (4,)]
