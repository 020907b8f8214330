"""`SparkSession` and its configuration."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

from silt import _native
from silt._api import SESSION
from silt._progress import open_progress_callback
from silt._result import Result, log_warnings
from silt._steps import TableReference
from silt._values import format_option_value, serialize_parameters
from silt.errors import PySparkSubset, SiltError
from silt.spark.dataframe import DataFrame
from silt.spark.query import StreamingQueryManager
from silt.spark.streaming import DataStreamReader, FileStreamSource
from silt.spark.writer import parse_table_name


class RuntimeConfig(PySparkSubset):
    """`spark.conf`."""

    def __init__(self, native_session: _native.Session) -> None:
        self._native = native_session
        self._settings: dict[str, str] = {}

    def set(self, key: str, value: object) -> None:
        """Set the session setting `key`."""
        formatted_value = format_option_value(value)
        warning = self._native.set(key, formatted_value)
        self._settings[key] = formatted_value
        if warning:
            log_warnings([warning])

    def get(self, key: str, *default: str | None) -> str | None:
        """Return the value that was passed to `set` for `key`, or else `default`."""
        if key not in self._settings and not default:
            raise SiltError("RESOURCE_DOES_NOT_EXIST", f"`{key}` has not been set")
        return self._settings.get(key, *default)


class SparkSession(PySparkSubset):
    """The entry point of the PySpark API. `silt.session()` returns it."""

    def __init__(self, native_session: _native.Session) -> None:
        self._native = native_session
        self.conf = RuntimeConfig(native_session)
        self.streams = StreamingQueryManager()

    def _create_dataframe(self, source: TableReference | _native.Query | Result | FileStreamSource) -> DataFrame:
        return DataFrame(self, source)

    def _execute_sql(self, script: str, args: Mapping[str, object] | None = None) -> Result:
        with open_progress_callback(None) as on_progress:
            rows = self._native.sql(script, serialize_parameters(args), None, on_progress)
        return Result._from_statement(rows)

    def _execute_query(self, query: _native.Query) -> Result:
        with open_progress_callback(None) as on_progress:
            rows = self._native.execute_query(query, on_progress)
        return Result._from_statement(rows)

    def _analyze_relation(self, relation: TableReference | _native.Query) -> DataFrame:
        """Resolve the names in `relation` now and read its rows lazily, as Spark does."""
        self._native.plan(relation, [])
        return self._create_dataframe(relation)

    def sql(self, sqlQuery: str, args: Mapping[str, object] | None = None) -> DataFrame:
        """Return a lazy DataFrame for a query. Execute any other statement immediately."""
        query = self._native.parse_query(sqlQuery, serialize_parameters(args))
        if query is not None:
            return self._analyze_relation(query)
        return self._create_dataframe(self._execute_sql(sqlQuery, args))

    def table(self, tableName: str) -> DataFrame:
        """Return a DataFrame over the table `tableName`."""
        return self._analyze_relation(TableReference(parse_table_name(tableName)))

    @property
    def readStream(self) -> DataStreamReader:
        """A new reader for a stream of files."""
        return DataStreamReader(self._create_dataframe)

    def stop(self) -> None:
        """Stop all active streaming queries."""
        for query in self.streams.active:
            query.stop()


@cache
def session() -> SparkSession:
    """Return the process's session, the equivalent of `spark` in a Databricks notebook."""
    return SparkSession(SESSION)
