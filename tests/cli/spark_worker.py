"""Runs queries in one Spark or Sail session: `python spark_worker.py spark|sail`.

Each line of standard input is a JSON request, and gets one line of JSON on standard output. A result is written as
Parquet, so that the environment of an old PySpark needs no compatible version of PyArrow.
"""

import json
import os
import sys
import traceback
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

LOOPBACK = "127.0.0.1"


def create_spark_session() -> SparkSession:
    # Every setting of the Parquet reader keeps its default.
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": LOOPBACK,
        "spark.driver.bindAddress": LOOPBACK,
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def create_sail_session() -> SparkSession:
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer(ip=LOOPBACK)
    server.start()
    _, port = server.listening_address
    session = SparkSession.builder.remote(f"sc://{LOOPBACK}:{port}").getOrCreate()
    session.conf.set("spark.sql.session.timeZone", "UTC")
    # The server stops when it is garbage collected.
    session.sail_server = server
    return session


def open_table(session: SparkSession, request: dict[str, Any]) -> DataFrame:
    if "table_directory" in request:
        return session.read.format("delta").load(request["table_directory"])
    reader = session.read.options(**request["options"])
    if request["schema"] is not None:
        reader = reader.schema(StructType.fromJson(request["schema"]))
    return reader.parquet(*request["data_files"])


def main() -> None:
    # The JVM inherits standard output, so the responses get a descriptor of their own.
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    session = create_sail_session() if sys.argv[1] == "sail" else create_spark_session()
    for line in sys.stdin:
        request = json.loads(line)
        try:
            open_table(session, request).createOrReplaceTempView("t")
            session.sql(request["query"]).write.parquet(request["output_directory"])
            error = None
        except Exception:
            error = traceback.format_exc()
        print(json.dumps({"error": error}), file=responses, flush=True)
    session.stop()


if __name__ == "__main__":
    main()
