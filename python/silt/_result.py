"""The result of a statement."""

from __future__ import annotations

import html
import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from silt import _native, _values
from silt._values import Row

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

MAX_DISPLAYED_ROWS = 50


def log_warnings(warnings: Iterable[str]) -> None:
    """Log each of `warnings` to the logger `silt`."""
    for warning in warnings:
        logging.getLogger("silt").warning("note: %s", warning)


def _format_text_cell(value: str, max_width: int) -> str:
    """Escape unprintable characters, and truncate to `max_width` if it is positive."""
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in value)
    return escaped[: max_width - 1] + "…" if 0 < max_width < len(escaped) else escaped


def _format_html_row(cell_tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{cell_tag}>{html.escape(cell)}</{cell_tag}>" for cell in cells) + "</tr>"


class Result:
    """Rows in memory. Implements the Arrow C stream interface, so Arrow libraries read it without a copy."""

    def __init__(self, rows: _native.Rows) -> None:
        self._rows = rows

    @classmethod
    def _from_statement(cls, rows: _native.Rows) -> Result:
        """Log the statement's warnings, and raise its error if it failed."""
        log_warnings(rows.notes)
        if (error := rows.failure) is not None:
            error.result = cls(rows) if rows.columns else None
            raise error
        return cls(rows)

    @property
    def columns(self) -> list[str]:
        """The name of each column."""
        return [name for name, _ in self._rows.columns]

    @property
    def types(self) -> list[str]:
        """The SQL type of each column."""
        return [sql_type for _, sql_type in self._rows.columns]

    @property
    def notes(self) -> list[str]:
        """The statement's warnings."""
        return self._rows.notes

    def rows(self) -> list[Row]:
        """Return all rows as Python values."""
        column_names = self.columns
        return [Row(column_names, values) for values in self._rows.values(_values)]

    def one(self) -> Row:
        """Return the only row, such as the counts of a load. Raise `ValueError` unless there is exactly one."""
        if len(self) != 1:
            raise ValueError(f"expected exactly 1 row, but the result has {len(self)}")
        return self.rows()[0]

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.arrow_stream()

    def to_arrow(self) -> pyarrow.Table:
        """Convert to a PyArrow table."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_stream(self).read_all()

    def to_pandas(self) -> pandas.DataFrame:
        """Convert to pandas. Integers and booleans get nullable dtypes, so a NULL does not convert them to floats."""
        import pandas
        import pyarrow

        dtypes = {getattr(pyarrow, f"int{bits}")(): getattr(pandas, f"Int{bits}Dtype")() for bits in (8, 16, 32, 64)}
        dtypes[pyarrow.bool_()] = pandas.BooleanDtype()
        dataframe: pandas.DataFrame = self.to_arrow().to_pandas(types_mapper=dtypes.get)
        return dataframe

    def to_polars(self) -> polars.DataFrame:
        """Convert to a Polars DataFrame."""
        import polars

        return polars.DataFrame(self)

    def _format_rows(self, max_rows: int) -> list[list[str]]:
        return [["NULL" if value is None else value for value in row] for row in self._rows.text(max_rows)]

    def _format_footer(self, max_rows: int) -> str:
        return f"only the first {max_rows} rows are shown" if len(self) > max_rows else ""

    def _format_text_table(self, max_rows: int = MAX_DISPLAYED_ROWS, max_cell_width: int = 0) -> str:
        rows = [self.columns, *self._format_rows(max_rows)]
        rows = [[_format_text_cell(value, max_cell_width) for value in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join([*lines, self._format_footer(max_rows)]).rstrip()

    def __repr__(self) -> str:
        return self._format_text_table() if self.columns else "OK"

    def _repr_html_(self) -> str | None:
        if not self.columns:
            return None
        header = _format_html_row("th", self.columns)
        body = "".join(_format_html_row("td", row) for row in self._format_rows(MAX_DISPLAYED_ROWS))
        return f"<table><thead>{header}</thead><tbody>{body}</tbody></table>{self._format_footer(MAX_DISPLAYED_ROWS)}"
