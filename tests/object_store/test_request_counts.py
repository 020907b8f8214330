"""A load or a scan requests each byte of an object store once, in few requests and few round trips."""

import functools
import gzip
import io
import json
import random

import fastavro
import pyarrow as pa
import pyarrow.csv
import pyarrow.orc
import pyarrow.parquet
import pytest

MIB = 1 << 20
MAX_BYTE_RATIO = 1.05
COLUMNS = "id BIGINT, payload STRING"
LOCAL_TABLE = "delta.`./t`"
REMOTE_TABLE = "delta.`s3://bucket/t`"
PAYLOAD_LENGTH = 200
# About 20 MiB in each uncompressed format, which makes several splits.
LARGE_ROW_COUNT = 100_000
# Long enough that requests which are sent together all arrive before the first response.
DELAY_SECONDS = 0.3


@functools.cache
def create_rows(row_count):
    rng = random.Random(row_count)
    payloads = ["x" + rng.randbytes(PAYLOAD_LENGTH // 2).hex()[1:] for _ in range(row_count)]
    return pa.table({"id": range(row_count), "payload": payloads})


def serialize_with(write, rows, **options):
    output = io.BytesIO()
    write(rows, output, **options)
    return output.getvalue()


def write_avro(rows, output):
    fields = [{"name": "id", "type": "long"}, {"name": "payload", "type": "string"}]
    fastavro.writer(output, {"type": "record", "name": "row", "fields": fields}, rows.to_pylist(), sync_interval=64_000)


def serialize_xml(rows):
    elements = (f"<row><id>{row['id']}</id><payload>{row['payload']}</payload></row>\n" for row in rows.to_pylist())
    return f"<rows>{''.join(elements)}</rows>".encode()


SERIALIZERS = {
    "csv": lambda rows: serialize_with(pyarrow.csv.write_csv, rows),
    "csv.gz": lambda rows: gzip.compress(serialize_with(pyarrow.csv.write_csv, rows), 1),
    "json": lambda rows: "".join(json.dumps(row) + "\n" for row in rows.to_pylist()).encode(),
    "xml": serialize_xml,
    "parquet": lambda rows: serialize_with(pyarrow.parquet.write_table, rows, row_group_size=30_000),
    "orc": lambda rows: serialize_with(pyarrow.orc.write_table, rows, stripe_size=6 * MIB),
    "avro": lambda rows: serialize_with(write_avro, rows),
}


@functools.cache
def serialize_rows(extension, row_count):
    return SERIALIZERS[extension](create_rows(row_count))


def put_source_files(bucket, extension, row_counts):
    for index, row_count in enumerate(row_counts):
        bucket.put_object(f"in/{index:04}.{extension}", serialize_rows(extension, row_count))


def format_copy(extension, table=LOCAL_TABLE, source="'s3://bucket/in'"):
    file_format = extension.split(".")[0]
    options = "FORMAT_OPTIONS ('rowTag' = 'row')" if file_format == "xml" else ""
    return f"COPY INTO {table} FROM {source} FILEFORMAT = {file_format} {options}"


def assert_rows_loaded(run_silt, row_counts, table=LOCAL_TABLE):
    query = f"SELECT count(*) AS row_count, sum(id) AS id_sum, sum(length(payload)) AS payload_bytes FROM {table}"
    assert run_silt("sql", query) == [
        {
            "row_count": sum(row_counts),
            "id_sum": sum(count * (count - 1) // 2 for count in row_counts),
            "payload_bytes": PAYLOAD_LENGTH * sum(row_counts),
        }
    ]


def assert_downloaded_once(bucket, prefix, max_request_count):
    assert bucket.count_downloaded_bytes(prefix) <= MAX_BYTE_RATIO * bucket.count_stored_bytes(prefix)
    assert len(bucket.list_downloads(prefix)) <= max_request_count


@pytest.mark.parametrize("extension", SERIALIZERS)
@pytest.mark.parametrize("is_inferred", [False, True], ids=["declared", "inferred"])
@pytest.mark.parametrize(
    ("row_counts", "max_request_count"),
    [([LARGE_ROW_COUNT] * 3, 70), ([LARGE_ROW_COUNT], 40), ([4000] * 30, 75), ([5] * 200, 200)],
    ids=["large-files", "one-file", "medium-files", "small-files"],
)
def test_load_downloads_each_byte_once(bucket, run_silt, extension, is_inferred, row_counts, max_request_count):
    put_source_files(bucket, extension, row_counts)
    if is_inferred:
        run_silt("load", "s3://bucket/in", "./t", *(["-o", "rowTag=row"] if extension == "xml" else []))
    else:
        run_silt("sql", f"CREATE TABLE {LOCAL_TABLE} ({COLUMNS}); {format_copy(extension)}")
    assert_downloaded_once(bucket, "in/", max_request_count)
    assert_rows_loaded(run_silt, row_counts)


@pytest.mark.parametrize(("file_format", "expected_row_count"), [("TEXT", 2 * LARGE_ROW_COUNT), ("BINARYFILE", 2)])
@pytest.mark.parametrize("is_inferred", [False, True], ids=["declared", "inferred"])
def test_schemaless_load_downloads_each_byte_once(bucket, run_silt, file_format, expected_row_count, is_inferred):
    put_source_files(bucket, "json", [LARGE_ROW_COUNT] * 2)
    columns = (
        "value STRING"
        if file_format == "TEXT"
        else "path STRING, modificationTime TIMESTAMP, length BIGINT, content BINARY"
    )
    if is_inferred:
        result = run_silt("load", "s3://bucket/in", "./t", "--format", file_format)
    else:
        result = run_silt("sql", f"CREATE TABLE {LOCAL_TABLE} ({columns}); {format_copy(file_format)}")
    assert result[-1]["num_inserted_rows"] == expected_row_count
    assert_downloaded_once(bucket, "in/", 50)


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_read_files_reuses_what_inference_downloaded(bucket, run_silt, extension):
    put_source_files(bucket, extension, [LARGE_ROW_COUNT] * 2)
    assert_rows_loaded(run_silt, [LARGE_ROW_COUNT] * 2, "read_files('s3://bucket/in')")
    assert_downloaded_once(bucket, "in/", 50)


@pytest.mark.parametrize(
    ("write", "extension", "options"),
    [
        (pyarrow.parquet.write_table, "parquet", {"row_group_size": 1 << 30}),
        (pyarrow.orc.write_table, "orc", {"stripe_size": 1 << 30}),
    ],
    ids=["parquet", "orc"],
)
@pytest.mark.parametrize("select", ["", "id, a, b, c, d, e, f, g, h"], ids=["all-columns", "select"])
def test_row_group_larger_than_the_window_is_downloaded_once(bucket, run_silt, write, extension, options, select):
    rows = create_rows(LARGE_ROW_COUNT)
    wide_rows = pa.table({"id": rows["id"]} | dict.fromkeys("abcdefgh", rows["payload"]))
    bucket.put_object(f"in/wide.{extension}", serialize_with(write, wide_rows, **options))
    result = run_silt("load", "s3://bucket/in", "./t", *(["--select", select] if select else []))
    assert result[-1]["num_inserted_rows"] == LARGE_ROW_COUNT
    assert_downloaded_once(bucket, "in/", 200)
    assert_rows_loaded(run_silt, [LARGE_ROW_COUNT], f"(SELECT id, h AS payload FROM {LOCAL_TABLE} WHERE a = h)")


@pytest.mark.parametrize("extension", ["parquet", "orc"])
def test_load_skips_the_columns_that_its_select_does_not_use(bucket, run_silt, extension):
    put_source_files(bucket, extension, [LARGE_ROW_COUNT] * 2)
    copy = format_copy(extension, source="(SELECT id FROM 's3://bucket/in')")
    result = run_silt("sql", f"CREATE TABLE {LOCAL_TABLE} (id BIGINT); {copy}")
    assert result[-1]["num_inserted_rows"] == 2 * LARGE_ROW_COUNT
    assert bucket.count_downloaded_bytes("in/") < 0.15 * bucket.count_stored_bytes("in/")


def test_table_scan_downloads_only_the_selected_columns_once(bucket, run_silt):
    row_counts = [LARGE_ROW_COUNT] * 3
    put_source_files(bucket, "csv", row_counts)
    run_silt("load", "s3://bucket/in", "s3://bucket/t")
    assert any("partNumber" in request.query for request in bucket.requests)
    assert_rows_loaded(run_silt, row_counts, REMOTE_TABLE)
    assert_downloaded_once(bucket, "t/part-", 50)
    assert run_silt("sql", f"SELECT max(id) AS id FROM {REMOTE_TABLE}") == [{"id": LARGE_ROW_COUNT - 1}]
    assert bucket.count_downloaded_bytes("t/part-") < 0.1 * bucket.count_stored_bytes("t/part-")


@pytest.mark.parametrize("earlier_load_count", [1, 13], ids=["without-checkpoint", "after-checkpoint"])
def test_round_trips_of_a_small_load_and_of_an_idle_run(bucket, run_silt, earlier_load_count):
    put_source_files(bucket, "csv", [5] * earlier_load_count)
    run_silt("load", "s3://bucket/in", "s3://bucket/t", "-o", "maxFilesPerTrigger=1")
    bucket.delay_seconds = DELAY_SECONDS

    assert run_silt("load", "s3://bucket/in", "s3://bucket/t")[-1]["num_loaded_files"] == 0
    # `_last_checkpoint`, the log's listing, its last commit, and the ledger's head. The source is listed meanwhile.
    assert bucket.count_round_trips() <= 4

    bucket.put_object("in/new.csv", serialize_rows("csv", 5))
    assert run_silt("load", "s3://bucket/in", "s3://bucket/t")[-1]["num_loaded_files"] == 1
    # Then the log's other files, the source file, the data file, the ledger's head, the commit, and its check.
    assert bucket.count_round_trips() <= 10


@pytest.mark.parametrize("row_count", [5, LARGE_ROW_COUNT], ids=["small", "split"])
@pytest.mark.parametrize("extension", ["csv", "json"])
def test_text_object_with_gzip_content_encoding_is_decoded(bucket, run_silt, extension, row_count):
    content = serialize_rows(extension, row_count)
    bucket.put_object(f"in/encoded.{extension}", gzip.compress(content, 1), Content_Encoding="gzip")
    bucket.put_object(f"in/named.{extension}.gz", gzip.compress(content, 1), Content_Encoding="gzip")
    bucket.put_object(f"in/mislabelled.{extension}", content, Content_Encoding="gzip")
    run_silt("load", "gs://bucket/in", "./t")
    assert_rows_loaded(run_silt, [row_count] * 3)


@pytest.mark.parametrize("file_format", ["parquet", "orc", "avro", "binaryfile"])
def test_binary_object_with_gzip_content_encoding_is_rejected(bucket, run_silt, file_format):
    content = serialize_rows("csv" if file_format == "binaryfile" else file_format, 5)
    bucket.put_object("in/a", gzip.compress(content), Content_Encoding="gzip")
    error = run_silt("load", "gs://bucket/in", "./t", "--format", file_format, expected_status=1)
    assert "Content-Encoding: gzip" in error


@pytest.mark.parametrize("ignores_missing_files", [False, True])
def test_object_deleted_after_the_listing_follows_ignore_missing_files(bucket, run_silt, ignores_missing_files):
    put_source_files(bucket, "csv", [5, 5])
    bucket.listed_only_keys.add("in/0001.csv")
    option = f"FORMAT_OPTIONS ('ignoreMissingFiles' = '{ignores_missing_files}')"
    script = f"CREATE TABLE {LOCAL_TABLE} ({COLUMNS}); {format_copy('csv')} {option}"
    if ignores_missing_files:
        assert run_silt("sql", script)[-1]["num_loaded_files"] == 1
    else:
        assert "PATH_NOT_FOUND" in run_silt("sql", script, expected_status=1)


@pytest.mark.parametrize("extension", SERIALIZERS)
def test_denied_range_is_not_skipped_as_a_corrupt_file(bucket, run_silt, extension):
    put_source_files(bucket, extension, [LARGE_ROW_COUNT])
    bucket.denied_offset = bucket.count_stored_bytes("in/") // 2
    options = ["-o", "ignoreCorruptFiles=true", *(["-o", "rowTag=row"] if extension == "xml" else [])]
    assert "PERMISSION_DENIED" in run_silt("load", "s3://bucket/in", "./t", *options, expected_status=1)


def test_footer_larger_than_the_guess_is_downloaded_once(bucket, run_silt):
    content = serialize_with(pyarrow.parquet.write_table, create_rows(LARGE_ROW_COUNT), row_group_size=25)
    assert pyarrow.parquet.read_metadata(io.BytesIO(content)).serialized_size > MIB
    bucket.put_object("in/a.parquet", content)
    run_silt("sql", f"CREATE TABLE {LOCAL_TABLE} ({COLUMNS}); {format_copy('parquet')}")
    assert_downloaded_once(bucket, "in/", 40)
    assert_rows_loaded(run_silt, [LARGE_ROW_COUNT])


def test_delete_and_optimize_need_no_round_trip_for_each_data_file(bucket, run_silt):
    file_count = 30
    rows = f"SELECT id, id % {file_count} AS k FROM range({2 * file_count})"
    run_silt("sql", f"CREATE TABLE {REMOTE_TABLE} PARTITIONED BY (k) AS {rows}")
    run_silt("sql", f"OPTIMIZE {REMOTE_TABLE} WHERE k = 3")
    assert bucket.list_downloads("t/k=") == []
    bucket.delay_seconds = DELAY_SECONDS
    assert run_silt("sql", f"DELETE FROM {REMOTE_TABLE} WHERE id < {file_count}")[-1]["num_affected_rows"] == file_count
    assert bucket.count_round_trips() < file_count / 2
