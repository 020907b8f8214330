"""Names and values reach the engine unchanged, and the size of an expression is limited."""

import datetime as dt
import functools
import json
import math
import operator
import pickle
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

import silt
from silt import functions as F
from silt import types as T
from silt.functions import col, expr, lit, when

SPECIAL_STRINGS = [
    "a`b",
    "`",
    "``",
    "it's",
    'say "hi"',
    "end\\",
    "\\'",
    "a -- b",
    "/* a",
    "a */ b",
    "a; DROP TABLE t",
    "x` INT, `y",
    "') OR ('1' = '1",
    ":name",
    "a.b",
    "*",
    "line\nbreak",
    "NULL",
    "größe😀",
]


def reference_column(name):
    return col("`" + name.replace("`", "``") + "`")


@pytest.fixture
def one_row(spark):
    return spark.sql("SELECT 1 AS id")


@pytest.mark.parametrize("string", SPECIAL_STRINGS)
def test_special_characters_in_names_and_values_are_preserved(one_row, string):
    column = reference_column(string)
    named = one_row.select(lit(string).alias(string))
    assert named.first().asDict() == {string: string}
    assert named.where(column.isin(string, "other") & (column == string)).orderBy(column.desc()).count() == 1
    assert named.select(getattr(named, string)).columns == [string]
    assert named.withColumn(string, when(column != string, "").otherwise(column)).collect() == [(string,)]
    assert named.withColumn("id", lit(1)).drop(column).withColumnRenamed("id", string).collect() == [(1,)]
    struct = F.struct(lit("7").alias("x")).cast(T.StructType().add(string, T.IntegerType()))
    assert one_row.select(struct[string], getattr(struct, string), lit({string: 7})[string]).collect() == [(7, 7, 7)]


@pytest.mark.parametrize("name", ["a`b", "`a", "a -- b", "it's", "`a` + 1", "1 + 1"])
def test_column_path_without_enclosing_backticks_is_a_name(one_row, name):
    assert one_row.withColumn(name, lit(5)).select(name).first().asDict() == {name: 5}


@pytest.mark.parametrize(
    ("value", "expected_type"),
    [
        (None, "VOID"),
        (False, "BOOLEAN"),
        (-(2**31), "INT"),
        (2**31, "BIGINT"),
        (-(2**63), "BIGINT"),
        (10**37, "DECIMAL(38,0)"),
        (math.inf, "DOUBLE"),
        (-math.inf, "DOUBLE"),
        (5e-324, "DOUBLE"),
        (Decimal("-0.10"), "DECIMAL(2,2)"),
        (Decimal("1E+3"), "DECIMAL(4,0)"),
        (Decimal("1234567890123456789.0123456789012345678"), "DECIMAL(38,19)"),
        (b"", "BINARY"),
        (bytes(range(256)), "BINARY"),
        ("", "STRING"),
        ("\0\\n%_", "STRING"),
        (dt.date(1, 1, 1), "DATE"),
        (dt.datetime(2027, 3, 1, 2, 3, 4, 5, dt.timezone.utc), "TIMESTAMP"),
        ([b"'", None], "ARRAY<BINARY>"),
        ({"'": ["\\"]}, "MAP<STRING, ARRAY<STRING>>"),
    ],
)
def test_constant_keeps_its_value_and_type(one_row, capsys, value, expected_type):
    selected = one_row.select(lit(value).alias("value"))
    assert selected.first().value == value
    selected.printSchema()
    assert capsys.readouterr().out == f"root\n |-- value: {expected_type}\n"


def test_sort_key_named_all_is_a_column(spark):
    rows = spark.sql("SELECT * FROM VALUES (1, 9), (2, 8) AS t(id, `all`)")
    assert rows.orderBy("all").collect() == [(2, 8), (1, 9)]
    assert spark.sql("SELECT -id AS negated FROM range(2) ORDER BY ALL").collect() == [(-1,), (0,)]


def test_nan_and_negative_zero_are_preserved(one_row):
    nan, zero = one_row.select(lit(math.nan), lit(-0.0)).first()
    assert math.isnan(nan)
    assert math.copysign(1, zero) == -1


@pytest.mark.parametrize("value", [Decimal("NaN"), object(), 1j])
def test_constant_without_a_sql_type_is_rejected(value):
    with pytest.raises(silt.SiltError, match="UNSUPPORTED_DATATYPE"):
        lit(value)


@pytest.mark.parametrize(
    ("column", "sql"),
    [
        ((col("id") + 1) * 2, "(id + 1) * 2"),
        (-col("id"), "-id"),
        (~(col("id") > 0) | col("id").isNull() & lit(True), "NOT id > 0 OR id IS NULL AND true"),
        (col("id").isin(1, 2), "id IN (1, 2)"),
        (col("id").between(1, 2), "id BETWEEN 1 AND 2"),
        (col("id").eqNullSafe(None), "id <=> NULL"),
        (lit("a").like("a%"), "'a' LIKE 'a%'"),
        (lit("a").ilike("A%"), "'a' ILIKE 'A%'"),
        (when(col("id") != 1, "a").otherwise("b"), "CASE WHEN id != 1 THEN 'a' ELSE 'b' END"),
        (F.array("id")[0], "array(id)[0]"),
        (F.count("*"), "count(*)"),
        ((col("id") + 1).try_cast("int"), "TRY_CAST(id + 1 AS INT)"),
        (
            lit({"a": [1]}).cast(T.MapType(T.StringType(), T.ArrayType(T.LongType()))),
            "map('a', array(1))::MAP<STRING, ARRAY<BIGINT>>",
        ),
        (expr("id + 1 -- comment") * 2, "(id + 1) * 2"),
        (expr("SELECT 2") + 1, "(SELECT 2) + 1"),
    ],
)
def test_column_has_the_name_and_value_of_the_equivalent_sql(one_row, column, sql):
    assert one_row.select(column).first().asDict() == one_row.selectExpr(sql).first().asDict()


@pytest.mark.parametrize(
    "column",
    [
        expr("1) + (2") * 3,
        expr("1 /*") + expr("*/ 2"),
        col("id").cast("int) + CAST(1 AS int"),
        col("id").cast(T.StructType().add("a", "int, b: int")),
        col("id").cast(T.StructType()),
        col("id").desc() + 1,
    ],
)
def test_malformed_operand_is_a_syntax_error(one_row, column):
    with pytest.raises(silt.SiltError, match="PARSE_SYNTAX_ERROR"):
        one_row.select(column).collect()


def test_column_is_printable_and_picklable(one_row):
    column = ((col("id") + 1).cast("string") == "it's").alias("a b")
    assert repr(column) == "Column<(CAST((id + 1) AS STRING) = 'it\\'s') AS `a b`>"
    assert one_row.select(pickle.loads(pickle.dumps(column))).first().asDict() == {"a b": False}


@pytest.mark.parametrize(
    "wrap_column",
    [lambda column: column + 1, lambda column: column.cast("int"), lambda column: column.x, F.abs],
    ids=["operator", "cast", "field", "call"],
)
def test_deep_expression_is_rejected(spark, one_row, wrap_column):
    column = col("id")
    for _ in range(100_000):
        column = wrap_column(column)
    stream = spark.readStream.load("in", "cloudFiles", **{"cloudFiles.format": "csv"})
    with pytest.raises(silt.SiltError, match="nested too deeply"):
        one_row.select(column).collect()
    with pytest.raises(silt.SiltError, match="nested too deeply"):
        stream.where(column).writeStream.toTable("t")


def test_depth_limit_is_256_levels(one_row):
    column = functools.reduce(operator.add, [col("id")] * 256)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(one_row.select(column).collect).result() == [(256,)]
    for too_deep in (column + 1, expr(" + ".join(["id"] * 256)) + 1):
        with pytest.raises(silt.SiltError, match="nested too deeply"):
            one_row.select(too_deep).collect()


def test_exponentially_large_expression_is_rejected(one_row):
    column = lit("x" * 1000)
    for _ in range(100):
        column = F.concat(column, column)
    with pytest.raises(silt.SiltError, match="exceed 16 MiB"):
        one_row.select(column).collect()


def test_deep_type_is_rejected(one_row):
    data_type = T.IntegerType()
    for _ in range(100):
        data_type = T.ArrayType(data_type)
    with pytest.raises(silt.SiltError, match="32"):
        one_row.select(lit(None).cast(data_type)).collect()


def test_writer_preserves_special_characters(spark, one_row):
    path = "it's `a` -- table"
    columns = [lit(string).alias(string) for string in SPECIAL_STRINGS]
    one_row.select(*columns[:5]).write.partitionBy("a`b").save(path)
    appended = one_row.select(*columns, F.struct(*columns).alias("nested"))
    appended.write.mode("append").option("mergeSchema", True).partitionBy("a`b").save(path)
    table = spark.table("delta.`./it's ``a`` -- table`")
    assert table.columns == [*SPECIAL_STRINGS, "nested"]
    assert table.count() == 2
    assert table.where(col("nested").isNotNull()).collect() == appended.collect()


def test_table_name_and_location_preserve_special_characters(spark, one_row, add_source_file, tmp_path):
    one_row.write.option("path", tmp_path / "batch' -- `").saveAsTable("`a``b'--`")
    assert spark.table("`a``b'--`").collect() == [(1,)]
    assert Path("batch' -- `/_delta_log").is_dir()
    add_source_file("a.json", '{"id": 1}')
    stream = spark.readStream.load("in", "cloudFiles", **{"cloudFiles.format": "json"}).select(lit("\\'").alias("`"))
    stream.writeStream.trigger(availableNow=True).toTable("t", path=tmp_path / "stream' /*").awaitTermination()
    assert spark.table("t").first().asDict() == {"`": "\\'"}
    assert Path("stream' /*/_delta_log").is_dir()


def test_schema_preserves_special_characters(spark, one_row, add_source_file):
    record = {string: index for index, string in enumerate(SPECIAL_STRINGS)}
    schema = T.StructType([T.StructField(name, T.IntegerType()) for name in record])
    assert one_row.select(F.from_json(lit(json.dumps(record)), schema)).first()[0].asDict() == record
    add_source_file("a.json", json.dumps(record))
    stream = spark.readStream.load("in", "cloudFiles", schema, **{"cloudFiles.format": "json"})
    stream.writeStream.trigger(availableNow=True).toTable("t").awaitTermination()
    assert spark.table("t").drop("_rescued_data").first().asDict() == record


def test_writer_rejects_an_untyped_null_column(one_row):
    with pytest.raises(silt.SiltError, match="UNSUPPORTED_DATATYPE"):
        one_row.withColumn("empty", lit(None)).write.saveAsTable("t")


def test_statement_result_keeps_its_values_and_types(spark):
    query = """
        SELECT parse_json('{"a": 1}') AS variant, double('NaN') AS `a``b`, X'00FF' AS bytes, 1.10 AS decimal,
            TIMESTAMP_NTZ '2027-03-01 02:03:04' AS local_time, NULL AS void, named_struct('--', "'") AS struct
    """
    result = spark.sql(f"USE CATALOG main; {query}").select("*").limit(1)
    assert result.toArrow().schema == spark.sql(query).toArrow().schema
    assert repr(result.collect()) == repr(spark.sql(query).collect())
    result.drop("void").write.saveAsTable("t")
    assert spark.table("t").selectExpr("variant:a::INT").collect() == [(1,)]
    result.createOrReplaceTempView("statement_rows")
    assert spark.table("statement_rows").select("bytes").collect() == [(b"\0\xff",)]


def test_empty_statement_result_keeps_its_columns(spark):
    tables = spark.sql("SHOW TABLES").select("tableName")
    assert tables.columns == ["tableName"]
    assert tables.count() == 0


def test_view_of_a_statement_result_is_private(spark, one_row):
    assert spark.sql("SHOW TABLES").count() == 0
    with pytest.raises(silt.SiltError, match="not a valid table name"):
        spark.table("`<statement result>`")
    with pytest.raises(silt.SiltError, match="reserved"):
        one_row.createOrReplaceTempView("<statement result>")


def test_audit_log_describes_operations_and_masks_secrets(one_row, fetch_rows):
    silt.sql("CREATE SCHEMA audited")
    one_row.where(col("id") > 0).withColumn("password", lit("")).where(col("password") != "hunter2").write.saveAsTable(
        "t"
    )
    statements = [statement for (statement,) in fetch_rows("SELECT statement FROM audit_log()")]
    assert any(statement.startswith("CREATE TABLE `t` (`id` INT, ") for statement in statements)
    assert any("|> WHERE (id > 0)" in statement for statement in statements)
    assert "hunter2" not in "".join(statements)
