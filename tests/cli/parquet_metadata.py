"""Decodes the parts of a Parquet file's metadata that PyArrow does not expose.

A Thrift struct is decoded to a dictionary by field id. The ids are those of `parquet.thrift`.
"""

import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

Struct = dict[int, Any]

CODECS = ["UNCOMPRESSED", "SNAPPY", "GZIP", "LZO", "BROTLI", "LZ4", "ZSTD", "LZ4_RAW"]
PAGE_TYPES = ["DATA_PAGE", "INDEX_PAGE", "DICTIONARY_PAGE", "DATA_PAGE_V2"]
PHYSICAL_TYPES = ["BOOLEAN", "INT32", "INT64", "INT96", "FLOAT", "DOUBLE", "BYTE_ARRAY", "FIXED_LEN_BYTE_ARRAY"]
ENCODINGS = {
    0: "PLAIN",
    2: "PLAIN_DICTIONARY",
    3: "RLE",
    4: "BIT_PACKED",
    5: "DELTA_BINARY_PACKED",
    6: "DELTA_LENGTH_BYTE_ARRAY",
    7: "DELTA_BYTE_ARRAY",
    8: "RLE_DICTIONARY",
    9: "BYTE_STREAM_SPLIT",
}
#: For each page type, the field of `PageHeader` that holds its header, and the field in that with the encoding.
ENCODING_FIELD_IDS = {"DATA_PAGE": (5, 2), "DICTIONARY_PAGE": (7, 2), "DATA_PAGE_V2": (8, 4)}
VARIANT_LOGICAL_TYPE_ID = 16

# The type codes of Thrift's compact protocol.
TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


@dataclass
class ColumnChunk:
    row_group_index: int
    column_path: str
    physical_type: str
    codec: str
    nan_count: int | None
    #: The number of pages by page type and encoding, according to the footer.
    encoding_stats: Counter[tuple[str, str]]
    #: The same, according to the page headers.
    page_counts: Counter[tuple[str, str]]

    @property
    def data_page_encodings(self) -> set[str]:
        return {encoding for page_type, encoding in self.page_counts if page_type != "DICTIONARY_PAGE"}


def read_varint(stream: BinaryIO) -> int:
    value = 0
    shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value


def read_value(stream: BinaryIO, type_code: int) -> Any:
    if type_code in (TRUE, FALSE):
        return type_code == TRUE
    if type_code == BYTE:
        return stream.read(1)[0]
    if type_code in (I16, I32, I64):
        zigzag = read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if type_code == BINARY:
        return stream.read(read_varint(stream))
    if type_code == LIST:
        length, element_type_code = divmod(stream.read(1)[0], 16)
        if length == 15:
            length = read_varint(stream)
        return [read_value(stream, element_type_code) for _ in range(length)]
    assert type_code == STRUCT, f"unexpected Thrift type code {type_code}"
    return read_struct(stream)


def read_struct(stream: BinaryIO) -> Struct:
    fields = {}
    field_id = 0
    while header := stream.read(1)[0]:
        id_delta, type_code = divmod(header, 16)
        field_id = field_id + id_delta if id_delta else read_value(stream, I16)
        fields[field_id] = read_value(stream, type_code)
    return fields


def read_footer(path: Path) -> Struct:
    with path.open("rb") as file:
        file.seek(-8, io.SEEK_END)
        footer_length = int.from_bytes(file.read(4), "little")
        file.seek(-8 - footer_length, io.SEEK_END)
        return read_struct(file)


def list_variant_groups(path: Path) -> list[str]:
    """Return the names of the schema elements that have the VARIANT logical type."""
    elements = read_footer(path)[2]
    return [element[4].decode() for element in elements if VARIANT_LOGICAL_TYPE_ID in element.get(10, {})]


def count_pages(file: BinaryIO, offset: int, length: int) -> Counter[tuple[str, str]]:
    page_counts = Counter()
    file.seek(offset)
    while file.tell() < offset + length:
        header = read_struct(file)
        page_type = PAGE_TYPES[header[1]]
        header_field_id, encoding_field_id = ENCODING_FIELD_IDS[page_type]
        encoding = header[header_field_id][encoding_field_id]
        page_counts[page_type, ENCODINGS[encoding]] += 1
        file.seek(header[3], io.SEEK_CUR)
    assert file.tell() == offset + length, "the last page ends outside its column chunk"
    return page_counts


def read_column_chunk(file: BinaryIO, row_group_index: int, metadata: Struct) -> ColumnChunk:
    encoding_stats = Counter()
    for entry in metadata.get(13, []):
        encoding_stats[PAGE_TYPES[entry[1]], ENCODINGS[entry[2]]] += entry[3]
    first_page_offset = metadata.get(11, metadata[9])
    return ColumnChunk(
        row_group_index=row_group_index,
        column_path=b".".join(metadata[3]).decode(),
        physical_type=PHYSICAL_TYPES[metadata[1]],
        codec=CODECS[metadata[4]],
        nan_count=metadata.get(12, {}).get(9),
        encoding_stats=encoding_stats,
        page_counts=count_pages(file, first_page_offset, length=metadata[7]),
    )


def read_column_chunks(path: Path) -> list[ColumnChunk]:
    row_groups = read_footer(path)[4]
    with path.open("rb") as file:
        return [
            read_column_chunk(file, row_group_index, chunk[3])
            for row_group_index, row_group in enumerate(row_groups)
            for chunk in row_group[1]
        ]
