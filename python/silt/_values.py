"""Conversion between Python and SQL values.

The native module calls `Row`, `decimal`, `date`, `timestamp` and `timestamp_ntz` by name to construct result values.
"""

from __future__ import annotations

import datetime as dt
import numbers
import os
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, SupportsIndex

from silt.errors import SiltError

_EPOCH = dt.datetime(1970, 1, 1)

StrPath = str | os.PathLike[str]


class Row(tuple[Any, ...]):
    """A tuple whose values are also accessible by column name, as `row.total` or `row["total"]`."""

    __fields__: list[str]

    def __new__(cls, names: list[str], values: Iterable[Any]) -> Row:
        row = super().__new__(cls, values)
        row.__fields__ = names
        return row

    def __getnewargs__(self) -> tuple[list[str], tuple[Any, ...]]:
        return self.__fields__, tuple(self)

    def __getitem__(self, key: str | SupportsIndex | slice) -> Any:
        return self.asDict()[key] if isinstance(key, str) else super().__getitem__(key)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in self.__fields__:
            raise AttributeError(name)
        return self[name]

    def asDict(self) -> dict[str, Any]:
        """Return the values by column name."""
        return dict(zip(self.__fields__, self, strict=True))

    def __repr__(self) -> str:
        return "Row(" + ", ".join(f"{name}={value!r}" for name, value in zip(self.__fields__, self, strict=True)) + ")"


decimal = Decimal


def date(days: int) -> dt.date:
    """Convert `days` since the Unix epoch to a date."""
    return (_EPOCH + dt.timedelta(days)).date()


def timestamp_ntz(micros: int) -> dt.datetime:
    """Convert `micros` since the Unix epoch to a naive datetime."""
    return _EPOCH + dt.timedelta(microseconds=micros)


def timestamp(micros: int) -> dt.datetime:
    """Convert `micros` since the Unix epoch to a datetime in UTC."""
    return timestamp_ntz(micros).replace(tzinfo=dt.timezone.utc)


def quote_name(name: str) -> str:
    """Quote `name` as a SQL identifier."""
    return "`" + name.replace("`", "``") + "`"


def format_option_value(value: object) -> str:
    """Format an option's `value` as a string, with booleans in lowercase."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def format_load_target(target: StrPath) -> str:
    """Format the `target` of a load. A string is unchanged, and a path object is always a table path."""
    return target if isinstance(target, str) else format_table_path(target)


def format_table_path(path: StrPath) -> str:
    """Format `path` so that it contains a `/`, which distinguishes it from a table name."""
    path_string = os.fspath(path)
    return path_string if "/" in path_string else f"./{path_string}"


def serialize_scalar(value: object) -> tuple[str | None, str | None]:
    """Return the string form and the SQL type of `value`."""
    match value:
        case None:
            return None, None
        case bool():
            return format_option_value(value), "BOOLEAN"
        case str() | os.PathLike():
            return os.fspath(value), "STRING"
        case numbers.Integral() if -(2**63) <= int(value) < 2**63:
            return str(value), "INT" if -(2**31) <= int(value) < 2**31 else "BIGINT"
        case int():
            return str(value), "DECIMAL(38,0)"
        case numbers.Real():
            return repr(float(value)), "DOUBLE"
        case Decimal() if value.is_finite():
            fixed_point = format(value, "f")
            integer_digits, _, fraction_digits = fixed_point.lstrip("-").partition(".")
            scale = len(fraction_digits)
            precision = max(len(integer_digits.lstrip("0")) + scale, 1)
            return fixed_point, f"DECIMAL({precision},{scale})"
        case dt.datetime():
            return value.isoformat(), "TIMESTAMP"
        case dt.date():
            return value.isoformat(), "DATE"
    raise SiltError("UNSUPPORTED_DATATYPE", f"cannot convert a value of type {type(value).__name__} to a SQL scalar")


def serialize_parameters(values: Mapping[str, object] | None) -> list[tuple[str, str | None, str | None]]:
    """Return the name, string form and SQL type of each parameter in `values`."""
    if not isinstance(values, Mapping | None):
        raise SiltError(
            "UNSUPPORTED_FEATURE",
            "positional parameters are not supported",
            None,
            "use `:name` markers, and pass a dict",
        )
    return [(name, *serialize_scalar(value)) for name, value in (values or {}).items()]
