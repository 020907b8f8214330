"""`pyspark.sql.DataFrame`: a relation or a file stream, with a list of operations to apply to it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from silt import _native, _steps
from silt._expressions import Call, ColumnReference, Sql, Star
from silt._result import MAX_DISPLAYED_ROWS, Result
from silt._values import Row
from silt.errors import create_unsupported_error
from silt.spark.column import Column, parse_column_path, to_column
from silt.spark.streaming import DataStreamWriter, FileStreamSource
from silt.spark.writer import DataFrameWriter

if TYPE_CHECKING:
    import pandas
    import pyarrow

    from silt.spark.session import SparkSession

T = TypeVar("T")

#: The unimplemented attributes of PySpark's `DataFrame`. The columns of a stream are unknown until it starts, so
#: `__getattr__` treats every other attribute of a stream as a column name.
_UNSUPPORTED_ATTRIBUTE_PATTERN = re.compile(
    r"__.*|_repr_.*|_ipython_.*|agg|alias|approxQuantile|asTable|checkpoint|coalesce|colRegex|corr|cov|create.*View"
    r"|crossJoin|crosstab|cube|describe|display|drop_?[dD]uplicates.*|dropna|exceptAll|exists|explain|fillna|foreach.*"
    r"|freqItems|group[bB]y|groupingSets|hint|inputFiles|intersect.*|isLocal|join|lateralJoin|localCheckpoint|mapIn.*"
    r"|melt|mergeInto|metadataColumn|na|observe|offset|pandas_api|plot|randomSplit|rdd|registerTempTable|repartition.*"
    r"|replace|rollup|sameSemantics|sample(By)?|scalar|schema|semanticHash|sortWithinPartitions|stat|storageLevel"
    r"|subtract|summary|tail|to|toDF|toJSON|toLocalIterator|transpose|union(All|ByName)?|unpivot|withMetadata"
    r"|withWatermark|writeTo"
)


def _flatten_arguments(values: Sequence[T | Sequence[T]]) -> list[T]:
    """Flatten `values`, because PySpark accepts either several arguments or one list."""
    return [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]  # type: ignore[misc]


class DataFrame:
    """An immutable, lazily evaluated table or stream."""

    def __init__(
        self,
        session: SparkSession,
        source: _steps.TableReference | _native.Query | Result | FileStreamSource,
        steps: Iterable[_steps.Step] = (),
    ) -> None:
        """`source` is a table, a parsed query, the result of an executed statement, or a file stream."""
        self.sparkSession = session
        self._source = source
        self._steps = list(steps)

    def _append_step(self, step: _steps.Step) -> DataFrame:
        return DataFrame(self.sparkSession, self._source, [*self._steps, step])

    def select(self, *cols: Column | str | Sequence[Column | str]) -> DataFrame:
        """Project the columns `cols`."""
        columns: list[Column | str] = _flatten_arguments(cols)
        return self._append_step(_steps.Select([to_column(column)._select_item for column in columns]))

    def selectExpr(self, *expr: str | Sequence[str]) -> DataFrame:
        """Project the SQL expressions `expr`."""
        sources: list[str] = _flatten_arguments(expr)
        return self._append_step(_steps.Select([Sql(source) for source in sources]))

    def withColumn(self, colName: str, col: Column) -> DataFrame:
        """Add or replace the column `colName`."""
        return self.withColumns({colName: col})

    def withColumns(self, colsMap: Mapping[str, Column]) -> DataFrame:
        """Add or replace each column in `colsMap`."""
        values = [(name, to_column(value)._expression) for name, value in colsMap.items()]
        return self._append_step(_steps.WithColumns(values))

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        """Rename the column `existing`, if it exists."""
        return self._append_step(_steps.Rename(existing, new))

    def withColumnsRenamed(self, colsMap: Mapping[str, str]) -> DataFrame:
        """Apply the renames in `colsMap` in order."""
        renames = [_steps.Rename(old, new) for old, new in colsMap.items()]
        return DataFrame(self.sparkSession, self._source, [*self._steps, *renames])

    def where(self, condition: Column | str) -> DataFrame:
        """Keep the rows for which `condition` is true."""
        return self._append_step(_steps.Where(Sql(condition) if isinstance(condition, str) else condition._expression))

    filter = where

    def drop(self, *cols: Column | str) -> DataFrame:
        """Remove the columns `cols`, ignoring those that do not exist."""
        names = [column if isinstance(column, str) else column._output_name for column in cols]
        return self._append_step(_steps.Drop([name for name in names if name is not None]))

    def transform(self, func: Callable[..., DataFrame], *args: Any, **kwargs: Any) -> DataFrame:
        """Return `func(self, *args, **kwargs)`."""
        return func(self, *args, **kwargs)

    def __getitem__(self, name: str) -> Column:
        return parse_column_path(name)

    def __getattr__(self, name: str) -> Column:
        if _UNSUPPORTED_ATTRIBUTE_PATTERN.fullmatch(name) or not (self.isStreaming or name in self.columns):
            raise create_unsupported_error(f"`DataFrame.{name}`")
        return Column(ColumnReference(name))

    @property
    def isStreaming(self) -> bool:
        """Whether the source is a file stream."""
        return isinstance(self._source, FileStreamSource)

    @property
    def writeStream(self) -> DataStreamWriter:
        """A new writer for this stream."""
        if not isinstance(self._source, FileStreamSource):
            raise create_unsupported_error("`writeStream` on a non-streaming DataFrame", "use `write`")
        return DataStreamWriter(self.sparkSession, self._source, self._steps)

    @property
    def write(self) -> DataFrameWriter:
        """A new writer for this non-streaming DataFrame."""
        return DataFrameWriter(self.sparkSession, *self._plan_query())

    def _plan_query(self) -> tuple[_native.Query, Result]:
        """Return the parsed query, and an empty result with its columns."""
        if isinstance(self._source, FileStreamSource):
            raise create_unsupported_error(
                "a batch operation on a streaming DataFrame", "write it with `writeStream`, and read the table"
            )
        if isinstance(self._source, Result) and not self._source.columns:
            raise create_unsupported_error("querying a statement that returns no columns")
        relation = self._source._rows if isinstance(self._source, Result) else self._source
        query, empty_rows = self.sparkSession._native.plan(relation, self._steps)
        return query, Result(empty_rows)

    def _append_batch_step(self, step: _steps.Step) -> DataFrame:
        """Append an operation that needs all rows, and so is an error on a stream."""
        query, _ = self._plan_query()
        return DataFrame(self.sparkSession, query, [step])

    def _collect_result(self, max_rows: int | None = None) -> Result:
        if isinstance(self._source, Result) and not self._steps:
            return self._source
        dataframe = self if max_rows is None else self.limit(max_rows)
        query, _ = dataframe._plan_query()
        return self.sparkSession._execute_query(query)

    def limit(self, num: int) -> DataFrame:
        """Keep the first `num` rows."""
        return self._append_batch_step(_steps.Limit(num))

    def orderBy(self, *cols: Column | str | Sequence[Column | str]) -> DataFrame:
        """Sort by `cols`."""
        columns: list[Column | str] = _flatten_arguments(cols)
        return self._append_batch_step(_steps.Sort([to_column(column)._expression for column in columns]))

    sort = orderBy

    def distinct(self) -> DataFrame:
        """Remove duplicate rows."""
        return self._append_batch_step(_steps.Distinct())

    def cache(self, *_: object) -> DataFrame:
        """Return this DataFrame unchanged. silt has no cache, and caching does not affect results."""
        return self

    persist = unpersist = cache

    def createOrReplaceTempView(self, name: str) -> None:
        """Create the view `name`. Unlike in Spark, it is an in-memory snapshot of the current rows."""
        self.sparkSession._native.create_view(name, self._plan_query()[0])

    @property
    def columns(self) -> list[str]:
        """The name of each column."""
        return self._plan_query()[1].columns

    def printSchema(self) -> None:
        """Print the name and SQL type of each column."""
        _, schema = self._plan_query()
        print("root", *map(" |-- {}: {}".format, schema.columns, schema.types), sep="\n")

    def collect(self) -> list[Row]:
        """Return all rows."""
        return self._collect_result().rows()

    def take(self, num: int) -> list[Row]:
        """Return the first `num` rows."""
        return self._collect_result(num).rows()[:num]

    def first(self) -> Row | None:
        """Return the first row, or `None` if there is none."""
        return next(iter(self.take(1)), None)

    def head(self, n: int | None = None) -> Row | list[Row] | None:
        """Return the first `n` rows, or without `n` the first row."""
        return self.first() if n is None else self.take(n)

    def count(self) -> int:
        """Return the number of rows."""
        return int(self._append_batch_step(_steps.Select([Call("count", (Star(),))]))._collect_result().one()[0])

    def isEmpty(self) -> bool:
        """Return whether there are no rows."""
        return not self.take(1)

    def show(self, n: int = 20, truncate: bool | int = True) -> None:
        """Print the first `n` rows. `truncate` is the maximum cell width, and `True` means 20."""
        max_cell_width = 20 if truncate is True else int(truncate)
        print(self._collect_result(n + 1)._format_text_table(n, max_cell_width))

    def toPandas(self) -> pandas.DataFrame:
        """Return all rows as a pandas DataFrame."""
        return self._collect_result().to_pandas()

    def toArrow(self) -> pyarrow.Table:
        """Return all rows as a PyArrow table."""
        return self._collect_result().to_arrow()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._collect_result().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str | None:
        return None if self.isStreaming else self._collect_result(MAX_DISPLAYED_ROWS + 1)._repr_html_()

    def __repr__(self) -> str:
        return "DataFrame[stream]" if self.isStreaming else "DataFrame"
