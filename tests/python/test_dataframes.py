"""Non-streaming DataFrames, columns and functions."""

import datetime as dt

import pytest

import silt
from silt import functions as F
from silt import types as T
from silt.functions import col, expr, lit, when


@pytest.fixture
def dataframe(spark):
    return spark.sql("SELECT * FROM VALUES (1, 'a-b', named_struct('x', 5)), (2, NULL, NULL) AS t(id, `s s`, st);")


def test_operations_preserve_spark_column_order(dataframe):
    transformed = dataframe.withColumn("ID", col("id") + 1).withColumn("n", lit(0)).withColumnRenamed("s s", "s")
    transformed = transformed.drop("st", "missing").where("id > 2 -- comment").selectExpr("*", "id * 2 AS twice")
    assert transformed.first().asDict() == {"ID": 3, "s": None, "n": 0, "twice": 6}
    assert dataframe.select(col("id").cast("string"), "st.x", expr("id + 1 AS next")).columns == ["id", "x", "next"]


@pytest.mark.parametrize(
    ("column", "expected_value"),
    [
        ((1 - col("id")) * -2 + 7 / col("id") % 4, 3.0),
        ((col("id") == 1) & ~col("s s").isNull() | lit(False), True),
        (when(col("id") > 1, "big").when(col("id").isin([1, 5]), "one").otherwise(None), "one"),
        (col("st").x + col("st")["x"] + col("st").getField("x"), 15),
        (col("id").cast(T.DecimalType(4, 1)).cast("string"), "1.0"),
        (col("s s").try_cast("int"), None),
        (col("s s").substr(1, 2).startswith("a") & col("s s").rlike(r"^\w") & col("id").between(0, 1), True),
        (F.split("s s", "-")[1], "b"),
        (F.concat_ws("/", F.upper("s s"), "id"), "A-B/1"),
        (F.regexp_replace("s s", r"\W", "'"), "a'b"),
        (F.trim("s s", lit("a")), "-b"),
        (F.to_date(lit("01.03.2027"), format="dd.MM.yyyy"), dt.date(2027, 3, 1)),
        (F.from_json(lit('{"a b":1}'), T.StructType().add("a b", T.LongType()), {"mode": "FAILFAST"})["a b"], 1),
        (F.to_json(F.struct("id", lit(2).alias("two"))), '{"id":1,"two":2}'),
        (F.create_map([lit("k"), "id"]), {"k": 1}),
        (F.explode(F.array("id")), 1),
    ],
)
def test_column_expression_evaluates(dataframe, column, expected_value):
    assert dataframe.where(dataframe.id == 1).withColumn("value", column).first().value == expected_value


def test_every_function_resolves_in_sql(dataframe):
    for name in F._FUNCTIONS:
        try:
            dataframe.select(getattr(F, name)()).collect()
        except silt.SiltError as error:
            assert error.error_class != "UNRESOLVED_ROUTINE", name


def test_statement_runs_once_and_returns_a_dataframe(spark):
    spark.sql("CREATE TABLE t (id INT)")
    insert_result = spark.sql("INSERT INTO t VALUES (:id)", {"id": 1})
    assert insert_result.select("num_inserted_rows").collect() == [(1,)] and insert_result.count() == 1
    assert spark.table("main.default.t").toPandas()["id"].tolist() == [1]
    with pytest.raises(silt.SiltError, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.table("missing")


def test_writer_honors_save_modes(spark, dataframe, fetch_rows):
    dataframe.select("id").write.saveAsTable("t")
    with pytest.raises(silt.SiltError, match="ALREADY_EXISTS"):
        dataframe.select("id").write.saveAsTable("t")
    dataframe.write.mode("ignore").saveAsTable("t")
    with pytest.raises(silt.SiltError, match="UNRESOLVED_COLUMN"):
        dataframe.write.mode("append").saveAsTable("t")
    dataframe.drop("s s").write.mode("append").option("mergeSchema", True).saveAsTable("t")
    assert fetch_rows("SELECT count(*), count(st) FROM t") == [(4, 1)]
    dataframe.select("id").limit(1).write.mode("overwrite").saveAsTable("t")
    assert spark.table("t").count() == 1
    for _ in range(2):
        dataframe.write.format("delta").mode("append").partitionBy("id").save("p")
    assert spark.table("delta.`./p`").count() == 4


def test_conf_sets_supported_keys_and_rejects_others(spark, fetch_rows):
    spark.conf.set("spark.sql.session.timeZone", "+02:00")
    try:
        assert fetch_rows("SELECT hour(timestamp_seconds(0))") == [(2,)]
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")
    spark.conf.set("fs.azure.account.key.shop.dfs.core.windows.net", "dGVzdA==")
    assert spark.conf.get("missing", "default") == "default"
    with pytest.raises(silt.SiltError, match="UNSUPPORTED_FEATURE"):
        spark.conf.set("spark.sql.caseSensitive", True)


@pytest.mark.parametrize(
    "expression",
    [
        "spark.sparkContext",
        "spark.streams.addListener",
        "spark.readStream.format('kafka').load('in')",
        "stream.groupBy",
        "stream.collect()",
        "stream.writeStream.format('console')",
        "stream.writeStream.outputMode('complete')",
        "stream.writeStream.trigger(continuous='1 second')",
        "stream.writeStream.foreach",
        "silt.functions.udf",
        "silt.functions.col('a').over",
        "silt.types.CalendarIntervalType",
        "silt.dbutils.widgets",
        "silt.dbutils.fs.mount",
    ],
)
def test_unimplemented_pyspark_api_raises_unsupported_error(spark, expression):
    stream = spark.readStream.load("in", "cloudFiles", **{"cloudFiles.format": "csv"})
    with pytest.raises(silt.UnsupportedError, match="not supported by silt"):
        eval(expression, {"silt": silt, "spark": spark, "stream": stream})


def test_sql_argument_cannot_change_the_surrounding_query(dataframe):
    for transformed in (
        dataframe.where("id = 1 UNION SELECT 1, 'x', NULL"),
        dataframe.selectExpr("1 FROM range(5) --"),
    ):
        with pytest.raises(silt.SiltError, match="PARSE_SYNTAX_ERROR"):
            transformed.collect()


def test_sort_limit_and_distinct_apply_in_call_order(spark):
    digits = spark.sql("SELECT id % :modulus AS digit FROM range(20)", {"modulus": 5})
    assert digits.distinct().orderBy(col("digit").desc()).limit(2).collect() == [(4,), (3,)]
    assert digits.orderBy("digit").limit(5).distinct().count() == 2


def test_long_chain_of_operations_is_planned(spark):
    counter = spark.sql("SELECT 0 AS total")
    for _ in range(100):
        counter = counter.withColumn("total", col("total") + 1)
    assert counter.collect() == [(100,)]


def test_integer_parameter_is_not_a_select_list_position():
    result = silt.sql("SELECT id FROM range(3) ORDER BY :key, id DESC", {"key": 1})
    assert [row.id for row in result] == [2, 1, 0]
