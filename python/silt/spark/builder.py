"""Base classes of the readers and writers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from silt._values import format_option_value
from silt.errors import PySparkSubset, SiltError, create_invalid_option_error, create_unsupported_error

BuilderT = TypeVar("BuilderT", bound="OptionBuilder")
WriterT = TypeVar("WriterT", bound="BaseWriter")


class OptionBuilder(PySparkSubset):
    """Collects options, whose names are case-insensitive."""

    def __init__(self) -> None:
        #: Maps the lowercase name to the original name and the value.
        self._options: dict[str, tuple[str, str]] = {}

    def option(self: BuilderT, key: str, value: object) -> BuilderT:
        """Set the option `key`. A `value` of `None` removes it."""
        if value is None:
            self._options.pop(key.lower(), None)
        else:
            self._options[key.lower()] = key, format_option_value(value)
        return self

    def options(self: BuilderT, **options: object) -> BuilderT:
        """Set several options."""
        for key, value in options.items():
            self.option(key, value)
        return self

    def _get_option(self, key: str) -> str | None:
        return self._options.get(key.lower(), (key, None))[1]

    def _get_boolean_option(self, key: str) -> bool | None:
        value = self._get_option(key)
        if value is None:
            return None
        if value.lower() not in ("true", "false"):
            raise create_invalid_option_error(f"`{key}` must be true or false, not `{value}`")
        return value.lower() == "true"


class BaseWriter(OptionBuilder):
    """The methods that the batch and streaming writers share."""

    def __init__(self) -> None:
        super().__init__()
        self._partition_columns: list[str] = []

    def format(self: WriterT, source: str) -> WriterT:
        """Check that `source` is `delta`, the only output format."""
        if source.lower() != "delta":
            raise create_unsupported_error(f"writing the format `{source}`", "silt writes only Delta tables")
        return self

    def partitionBy(self: WriterT, *cols: str | Sequence[str]) -> WriterT:
        """Set the partition columns of a new table."""
        self._partition_columns = [name for names in cols for name in ([names] if isinstance(names, str) else names)]
        return self

    def _validate_option_names(self, *valid_names: str) -> None:
        """Reject any other option. Spark silently ignores a reader option on a writer, which hides mistakes."""
        for lowercase_name, (name, _) in self._options.items():
            if lowercase_name not in map(str.lower, valid_names):
                hint = f"the writer accepts {', '.join(valid_names)}; set a read option on the reader"
                raise SiltError("UNKNOWN_OPTION", f"unknown writer option `{name}`", None, hint)
