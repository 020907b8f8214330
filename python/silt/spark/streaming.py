"""`DataStreamReader` and `DataStreamWriter`, which collect the options of one Auto Loader stream."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from silt import _native
from silt._result import Result
from silt._steps import Request, Step, TableReference
from silt._values import StrPath, format_table_path
from silt.errors import create_invalid_option_error, create_unsupported_error
from silt.spark.builder import BaseWriter, OptionBuilder
from silt.spark.query import BatchHandler, StreamingQuery, Trigger
from silt.spark.writer import convert_table_path, parse_table_name
from silt.types import StructType

if TYPE_CHECKING:
    from silt.spark.dataframe import DataFrame
    from silt.spark.session import SparkSession

#: The subdirectory of `checkpointLocation` with the Delta table that holds the pending batch of `foreachBatch`.
BATCH_TABLE_DIRECTORY = "batches"


class FileStreamSource(NamedTuple):
    """The source path and reader options of a stream."""

    path: str
    options: list[tuple[str, str]]


class DataStreamReader(OptionBuilder):
    """`spark.readStream`."""

    def __init__(self, create_dataframe: Callable[[FileStreamSource], DataFrame]) -> None:
        super().__init__()
        self._create_dataframe = create_dataframe
        self._format = ""

    def format(self, source: str) -> DataStreamReader:
        """Set the stream format. `load` accepts only `cloudFiles`."""
        self._format = source
        return self

    def schema(self, schema: StructType | str) -> DataStreamReader:
        """Declare the schema of the files, which disables inference."""
        return self.option("schema", schema if isinstance(schema, str) else schema.toDDL())

    def load(
        self,
        path: StrPath | None = None,
        format: str | None = None,
        schema: StructType | str | None = None,
        **options: object,
    ) -> DataFrame:
        """Return a streaming DataFrame over the files at `path`."""
        stream_format = format or self._format
        if stream_format.lower() != "cloudfiles":
            raise create_unsupported_error(f"the stream format `{stream_format}`", 'use `.format("cloudFiles")`')
        if schema is not None:
            self.schema(schema)
        self.options(**options)
        path = path or self._get_option("path")
        file_format = self._get_option("cloudFiles.format")
        if not path or not file_format:
            raise create_invalid_option_error("`cloudFiles` requires `path` and the option `cloudFiles.format`")
        # The last value of an option takes precedence, so the defaults come first.
        default_options = [("inferColumnTypes", "false")] if file_format.lower() in ("csv", "json", "xml") else []
        user_options = [option for key, option in self._options.items() if key != "path"]
        return self._create_dataframe(FileStreamSource(os.fspath(path), default_options + user_options))


class DataStreamWriter(BaseWriter):
    """`DataFrame.writeStream`."""

    def __init__(self, session: SparkSession, source: FileStreamSource, steps: list[Step]) -> None:
        super().__init__()
        self._session = session
        self._source = source
        self._steps = steps
        self._trigger = Trigger(is_continuous=True)
        self._batch_function: Callable[[DataFrame, int], object] | None = None

    def outputMode(self, outputMode: str) -> DataStreamWriter:
        """Check that `outputMode` is `append` or `update`, which are equivalent without aggregation."""
        if outputMode.lower() not in ("append", "update"):
            raise create_unsupported_error(f"the output mode `{outputMode}`", "use `append`")
        return self

    def queryName(self, queryName: str) -> DataStreamWriter:
        """Set the query's name, which must be unique among the active queries."""
        return self.option("queryName", queryName)

    def trigger(
        self,
        *,
        processingTime: str | None = None,
        once: bool | None = None,
        continuous: str | None = None,
        availableNow: bool | None = None,
    ) -> DataStreamWriter:
        """Set when batches run. By default, files are loaded as they arrive."""
        if continuous is not None:
            hint = "without a trigger, files are loaded as they arrive"
            raise create_unsupported_error("the `continuous` trigger", hint)
        if [bool(processingTime), bool(once), bool(availableNow)].count(True) != 1:
            message = "`trigger` requires exactly one of `processingTime`, `once=True` and `availableNow=True`"
            raise create_invalid_option_error(message)
        interval_seconds = _native.Stream.seconds(processingTime) if processingTime else None
        self._trigger = Trigger(
            is_continuous=bool(processingTime), interval_seconds=interval_seconds or None, is_single_batch=bool(once)
        )
        return self

    def foreachBatch(self, func: Callable[[DataFrame, int], object]) -> DataStreamWriter:
        """Call `func` at least once with each batch and its id, instead of writing a table."""
        self._batch_function = func
        return self

    def _apply_options(
        self,
        format: str = "delta",
        outputMode: str = "append",
        partitionBy: str | list[str] | None = None,
        **options: object,
    ) -> None:
        self.format(format).outputMode(outputMode).partitionBy(partitionBy or self._partition_columns)
        self.options(**options)
        self._validate_option_names("checkpointLocation", "mergeSchema", "path", "queryName")

    def toTable(self, tableName: str, **options: object) -> StreamingQuery:
        """Start loading into `tableName`. `options` are writer options, `format`, `outputMode` or `partitionBy`."""
        self._apply_options(**options)  # type: ignore[arg-type]
        if self._batch_function is not None:
            raise create_invalid_option_error("`toTable` cannot be combined with `foreachBatch`; call `start()`")
        if path := self._get_option("path"):
            table = parse_table_name(tableName)
            Result._from_statement(self._session._native.create_table(table, None, [], path, if_not_exists=True))
        return self._start_query(tableName, None)

    table = toTable

    def start(self, path: StrPath | None = None, **options: object) -> StreamingQuery:
        """Start loading into the Delta table at `path`, or start calling the `foreachBatch` function."""
        self._apply_options(**options)  # type: ignore[arg-type]
        path = path or self._get_option("path")
        batch_function = self._batch_function
        if batch_function is None:
            if not path:
                raise create_invalid_option_error("`start` requires the table's `path`; use `toTable` for a table name")
            return self._start_query(format_table_path(path), None)
        checkpoint_location = self._get_option("checkpointLocation")
        if not checkpoint_location or path or self._partition_columns:
            message = "`foreachBatch` requires `checkpointLocation`, and does not accept `path` or `partitionBy`"
            raise create_invalid_option_error(message)
        batch_table_path = f"{checkpoint_location.rstrip('/')}/{BATCH_TABLE_DIRECTORY}"

        def handle_batch(batch_id: int, version: int) -> None:
            relation = TableReference(convert_table_path(batch_table_path), version)
            batch_function(self._session._create_dataframe(relation), batch_id)

        return self._start_query(batch_table_path, handle_batch)

    def _start_query(self, target: str, batch_handler: BatchHandler | None) -> StreamingQuery:
        options = list(self._source.options)
        normalized_options = {key.lower().removeprefix("cloudfiles."): value.lower() for key, value in options}
        default_evolution_mode = "rescue" if "schema" in normalized_options else "addnewcolumns"
        evolution_mode = normalized_options.get("schemaevolutionmode", default_evolution_mode)
        if self._get_boolean_option("mergeSchema") is False and evolution_mode == "addnewcolumns":
            options.append(("schemaEvolutionMode", "failOnNewColumns"))
        if self._trigger.is_single_batch:
            options += [("maxFilesPerTrigger", str(2**31 - 1)), ("maxBytesPerTrigger", str(sys.maxsize))]
        request = Request(self._source.path, target, options, None, self._partition_columns)
        stream = self._session._native.stream(request, self._steps)
        return StreamingQuery(stream, self._source.path, self._get_option("queryName"), self._trigger, batch_handler)
