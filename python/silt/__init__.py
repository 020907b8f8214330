"""Loads files into Delta Lake tables, each file exactly once.

silt.load("landing/", "lake/orders")
silt.sql("SELECT * FROM delta.`lake/orders`").to_pandas()
"""

from silt import dbutils, functions, types
from silt._api import load, sql
from silt._magic import load_ipython_extension
from silt._native import __version__
from silt._result import Result
from silt._values import Row
from silt.errors import SiltError, StreamingQueryException, UnsupportedError
from silt.spark.column import Column
from silt.spark.dataframe import DataFrame
from silt.spark.query import StreamingQuery
from silt.spark.session import SparkSession, session

__all__ = [
    "Column",
    "DataFrame",
    "Result",
    "Row",
    "SiltError",
    "SparkSession",
    "StreamingQuery",
    "StreamingQueryException",
    "UnsupportedError",
    "__version__",
    "dbutils",
    "functions",
    "load",
    "load_ipython_extension",
    "session",
    "sql",
    "types",
]
