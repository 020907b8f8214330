"""`DataFrameWriter`: batch writes, implemented with CREATE TABLE and INSERT."""

from __future__ import annotations

from typing import TYPE_CHECKING

from silt import _native
from silt._progress import open_progress_callback
from silt._result import Result
from silt._steps import TableReference
from silt._values import StrPath, format_table_path
from silt.errors import SiltError, create_invalid_option_error
from silt.spark.builder import BaseWriter

if TYPE_CHECKING:
    from silt.spark.session import SparkSession

_SAVE_MODES = ("append", "overwrite", "ignore", "error", "errorifexists")


def parse_table_name(name: str) -> list[str]:
    """Return the parts of the table `name`, which may be qualified."""
    return _native.Session.parse_qualified_name(name)


def convert_table_path(path: StrPath) -> list[str]:
    """Return the parts of the name of the Delta table at `path`."""
    return ["delta", format_table_path(path)]


class DataFrameWriter(BaseWriter):
    """`DataFrame.write`. `schema` is an empty result with the columns of `query`."""

    def __init__(self, session: SparkSession, query: _native.Query, schema: Result) -> None:
        super().__init__()
        self._session = session
        self._query = query
        self._schema = schema
        self._save_mode = "error"

    def mode(self, saveMode: str) -> DataFrameWriter:
        """Set the behaviour when the table exists."""
        if saveMode.lower() not in _SAVE_MODES:
            raise create_invalid_option_error(f"`saveMode` must be one of {', '.join(_SAVE_MODES)}, not `{saveMode}`")
        self._save_mode = saveMode.lower()
        return self

    def saveAsTable(self, name: str) -> None:
        """Write to the table `name`. The option `path` sets the location of a new table."""
        self._write_table(parse_table_name(name), self._get_option("path") or None)

    def save(self, path: StrPath | None = None) -> None:
        """Write to the Delta table at `path`."""
        path = path or self._get_option("path")
        if not path:
            raise create_invalid_option_error("`save` requires the argument or option `path`")
        self._write_table(convert_table_path(path), None)

    def _parse_app_transaction(self) -> tuple[str, int] | None:
        app_id = self._get_option("txnAppId")
        version = self._get_option("txnVersion")
        if app_id is None and version is None:
            return None
        if app_id is None or version is None:
            raise create_invalid_option_error("`txnAppId` and `txnVersion` must be set together")
        if not version.isdecimal():
            raise create_invalid_option_error(f"`txnVersion` must be a non-negative integer, not `{version}`")
        return app_id, int(version)

    def _get_table_columns(self, table: list[str]) -> list[str] | None:
        """Return the column names of `table`, or `None` if it does not exist."""
        try:
            return Result(self._session._native.plan(TableReference(table), [])[1]).columns
        except SiltError as error:
            if error.error_class == "TABLE_OR_VIEW_NOT_FOUND":
                return None
            if error.error_class == "DELTA_READ_TABLE_WITHOUT_COLUMNS":
                return []
            raise

    def _write_table(self, table: list[str], location: str | None) -> None:
        self._validate_option_names("mergeSchema", "path", "txnAppId", "txnVersion")
        app_transaction = self._parse_app_transaction()
        existing_columns = self._get_table_columns(table)
        if existing_columns is not None and self._save_mode == "ignore":
            return
        must_create = self._save_mode in ("error", "errorifexists")
        if existing_columns is None or must_create:
            rows = self._session._native.create_table(
                table, self._schema._rows, self._partition_columns, location, if_not_exists=not must_create
            )
            Result._from_statement(rows)
        else:
            self._validate_partition_columns(table)
            self._merge_schema(table, existing_columns)
        is_overwrite = self._save_mode == "overwrite"
        with open_progress_callback(None) as on_progress:
            rows = self._session._native.insert_query(self._query, table, is_overwrite, app_transaction, on_progress)
        Result._from_statement(rows)

    def _merge_schema(self, table: list[str], existing_columns: list[str]) -> None:
        """If `mergeSchema` is set, add the query's columns that are not in `existing_columns` to `table`."""
        existing_names = {name.lower() for name in existing_columns}
        new_names = [name for name in self._schema.columns if name.lower() not in existing_names]
        if new_names and self._get_boolean_option("mergeSchema"):
            Result._from_statement(self._session._native.add_columns(table, self._schema._rows, new_names))

    def _validate_partition_columns(self, table: list[str]) -> None:
        if not self._partition_columns:
            return
        detail = Result._from_statement(self._session._native.describe_detail(table)).one()
        table_partition_columns = detail["partitionColumns"]
        if list(map(str.lower, table_partition_columns)) != list(map(str.lower, self._partition_columns)):
            raise create_invalid_option_error(
                f"`partitionBy` ({', '.join(self._partition_columns)}) differs from the partition columns "
                f"of the existing table ({', '.join(table_partition_columns)})"
            )
