"""`readStream`, `writeStream` and `StreamingQuery`."""

import subprocess
import sys
from pathlib import Path

import pytest

import silt
from silt.functions import col, input_file_name, lit
from silt.types import IntegerType, StructField, StructType


def create_reader(file_format="csv", **options):
    options = {f"cloudFiles.{name}": value for name, value in {"format": file_format, **options}.items()}
    return silt.session().readStream.format("cloudFiles").options(**options)


def load_available_files(writer, table="t"):
    query = writer.trigger(availableNow=True).toTable(table)
    assert query.awaitTermination()
    return query


def start_foreach_batch(batch_function, **options):
    writer = create_reader(**options).load("in").writeStream.foreachBatch(batch_function)
    return writer.option("checkpointLocation", "state").trigger(availableNow=True).start()


def test_columns_are_strings_without_inference_or_schema(add_source_file):
    add_source_file("a.json", '{"id": 1, "o": {"x": 2}}\n')
    load_available_files(
        create_reader("json", schemaLocation="state").load("in").writeStream.option("checkpointLocation", "state"), "a"
    )
    load_available_files(create_reader("json", inferColumnTypes=True).load("in").writeStream, "b")
    load_available_files(
        create_reader("json").schema(StructType([StructField("id", IntegerType(), False)])).load("in").writeStream, "c"
    )
    column_types = [silt.sql(f"SELECT * EXCEPT (_rescued_data) FROM {table}").types for table in "abc"]
    assert column_types == [["STRING", "STRING"], ["BIGINT", "STRUCT<`x`: BIGINT>"], ["INT"]]


def test_operations_support_schema_evolution_and_metadata_column(add_source_file, spark):
    stream = create_reader().load("in").withColumn("id", col("id").cast("int")).drop("secret").where(col("id") > 0)
    stream = stream.select("*", lit("x").alias("tag")).withColumn("file", col("_metadata.file_name"))
    stream = stream.withColumn("has_url", input_file_name().startswith("file://"))
    add_source_file("a.csv", "id\n0\n1\n")
    load_available_files(stream.writeStream.option("mergeSchema", True).partitionBy("tag"))
    add_source_file("b.csv", "id,secret,extra\n2,s,e\n")
    load_available_files(stream.writeStream)
    assert spark.table("t").columns == ["id", "_rescued_data", "tag", "file", "has_url", "extra"]
    expected_rows = [(1, None, "x", "a.csv", True, None), (2, None, "x", "b.csv", True, "e")]
    assert spark.table("t").orderBy("id").collect() == expected_rows
    silt.sql("ALTER TABLE t UNDO LOADS 'a.csv'")
    assert spark.table("t").count() == 1


def test_invalid_value_fails_if_rescued_column_is_dropped(add_source_file, spark):
    add_source_file("a.csv", "id,n\n1,many\n")
    stream = create_reader().schema("id INT, n INT").load("in").withColumn("twice", col("id") * 2)
    for projected_stream in stream.select("id", "n"), stream.drop("_rescued_data"):
        with pytest.raises(silt.StreamingQueryException, match="CAST_INVALID_INPUT"):
            load_available_files(projected_stream.writeStream)
    load_available_files(stream.selectExpr("* EXCEPT (n)").withColumn("file", col("_metadata.file_name")).writeStream)
    assert spark.table("t").columns == ["id", "_rescued_data", "twice", "file"]


def test_available_now_and_once_triggers_terminate(add_source_file):
    for name in "abc":
        add_source_file(f"{name}.csv", "id\n1\n")
    stream = create_reader(maxFilesPerTrigger=2).load("in")
    query = load_available_files(stream.writeStream.queryName("q"))
    assert [(batch["batchId"], batch["numInputRows"]) for batch in query.recentProgress] == [(0, 2), (1, 1)]
    assert (query.lastProgress["name"], query.status["message"], query.isActive) == ("q", "Stopped", False)
    query = stream.writeStream.format("delta").outputMode("append").trigger(once=True).start("once")
    query.awaitTermination()
    assert [batch["numInputRows"] for batch in query.recentProgress] == [3]


@pytest.mark.parametrize("interval", [None, "100 milliseconds"])
def test_continuous_triggers_run_until_stopped(add_source_file, spark, interval):
    add_source_file("a.csv", "id\n1\n")
    writer = create_reader().load("in").writeStream
    query = (writer.trigger(processingTime=interval) if interval else writer).option("path", "./lake").table("t")
    query.processAllAvailable()
    add_source_file("b.csv", "id\n2\n")
    query.processAllAvailable()
    assert spark.table("delta.`./lake`").count() == 2
    assert spark.streams.active == [query] and not query.awaitTermination(0.01)
    query.stop()
    assert spark.streams.awaitAnyTermination() and not spark.streams.active


def test_stream_errors_keep_their_class(add_source_file):
    add_source_file("a.csv", "id\n1\n")
    with pytest.raises(silt.SiltError, match="set a read option on the reader"):
        load_available_files(create_reader().load("in").writeStream.option("header", True))
    with pytest.raises(silt.SiltError, match="UNKNOWN_OPTION"):
        load_available_files(create_reader(unknownOption=1).load("in").writeStream)
    load_available_files(create_reader().load("in").writeStream)
    add_source_file("b.csv", "id,new\n1,2\n")
    with pytest.raises(silt.StreamingQueryException, match="UNKNOWN_FIELD_EXCEPTION"):
        load_available_files(create_reader().load("in").writeStream.option("mergeSchema", False))


def test_failed_batch_is_redelivered_unchanged(add_source_file):
    def record_batch(batch, batch_id):
        received_batches.append((batch_id, sorted(row.id for row in batch.collect())))
        if len(received_batches) == 2:
            raise OSError("disk full")

    received_batches = []
    add_source_file("a.csv", "id\n1\n")
    add_source_file("b.csv", "id\n2\n")
    with pytest.raises(silt.StreamingQueryException, match="disk full") as exc_info:
        start_foreach_batch(record_batch, maxFilesPerTrigger=1).awaitTermination()
    assert isinstance(exc_info.value.__cause__, OSError)
    add_source_file("c.csv", "id\n3\n")
    for _ in range(2):
        start_foreach_batch(record_batch).awaitTermination()
    assert received_batches == [(0, ["1"]), (1, ["2"]), (1, ["2"]), (2, ["3"])]
    assert not list(Path("state/batches").glob("*.parquet"))


CRASHING_JOB = """
import os, sys, silt
def save_batch(batch, batch_id):
    batch.write.mode("append").option("txnAppId", "job").option("txnVersion", batch_id).saveAsTable("t")
    if sys.argv[1] == str(batch_id):
        os._exit(9)
reader = silt.session().readStream.format("cloudFiles").option("cloudFiles.format", "csv")
writer = reader.option("cloudFiles.maxFilesPerTrigger", 1).load("in").writeStream.foreachBatch(save_batch)
writer.option("checkpointLocation", "state").trigger(availableNow=True).start().awaitTermination()
"""


def test_txn_options_give_exactly_once_writes_across_crashes(add_source_file, fetch_rows):
    for file_index in range(3):
        add_source_file(f"{file_index}.csv", f"id\n{file_index}\n")
    for crash_batch_id, expected_status in [("0", 9), ("1", 9), ("none", 0)]:
        assert subprocess.run([sys.executable, "-c", CRASHING_JOB, crash_batch_id]).returncode == expected_status
    assert fetch_rows("SELECT id FROM t ORDER BY id") == [("0",), ("1",), ("2",)]


def test_foreach_batch_merges_through_temp_view(add_source_file, fetch_rows):
    def upsert_batch(batch, _):
        batch.select("id", "name").createOrReplaceTempView("updates")
        batch.sparkSession.sql(
            "MERGE INTO t USING updates u ON t.id = u.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )

    silt.sql("CREATE TABLE t (id STRING, name STRING)")
    add_source_file("a.csv", "id,name\n1,old\n")
    add_source_file("b.csv", "id,name\n1,new\n2,other\n")
    start_foreach_batch(upsert_batch, maxFilesPerTrigger=1).awaitTermination()
    assert fetch_rows("SELECT * FROM t ORDER BY id") == [("1", "new"), ("2", "other")]
