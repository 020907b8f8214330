"""Append PySpark's result to each line of spark_golden.tsv that has only its SQL.

A line is an expression, or a query that starts with SELECT. `#zone` sets the session time zone, and `#with` sets the
common table expressions of the queries below it.
"""

import json
import logging
from pathlib import Path

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

GOLDEN_FILE = Path(__file__).with_name("spark_golden.tsv")


def create_session() -> SparkSession:
    """Start a single-threaded local session in UTC."""
    spark = (
        SparkSession.builder.master("local[1]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.sql.shuffle.partitions", "1")
        .config("spark.sql.codegen.wholeStage", "false")
        .config("spark.sql.session.timeZone", "UTC")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("OFF")
    return spark


def run_case(spark: SparkSession, sql: str, with_clause: str) -> tuple[str, str]:
    """Return the result's types and its values as JSON, or "error" and the error class."""
    is_query = sql.startswith("SELECT")
    try:
        result = spark.sql(f"{with_clause} {sql}" if is_query else f"SELECT {sql} AS v FROM VALUES (0)")
        types = [field.dataType.simpleString() for field in result.schema]
        names = [f"c{index}" for index in range(len(types))]
        casts = [f"hex({name})" if ty == "binary" else f"string({name})" for name, ty in zip(names, types, strict=True)]
        rows = [list(row) for row in result.toDF(*names).selectExpr(*casts).collect()]
    except Exception as error:
        condition = error.getCondition() if isinstance(error, PySparkException) else None
        return "error", (condition or "").split(".")[0]
    if not is_query:
        return types[0], json.dumps(rows[0][0], ensure_ascii=False)
    columns = ", ".join(f"{name} {ty}" for name, ty in zip(result.columns, types, strict=True))
    return columns, json.dumps(rows, ensure_ascii=False)


def main() -> None:
    logging.disable()
    spark = create_session()
    lines = []
    with_clause = ""
    for line in GOLDEN_FILE.read_text().splitlines():
        if line.startswith("#zone "):
            spark.conf.set("spark.sql.session.timeZone", line.removeprefix("#zone "))
        elif line.startswith("#with "):
            with_clause = "WITH " + line.removeprefix("#with ")
        elif line and not line.startswith("#") and "\t" not in line:
            line = "\t".join([line, *run_case(spark, line, with_clause)])
        lines.append(line)
    GOLDEN_FILE.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
