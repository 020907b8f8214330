"""silt's exceptions. Match on `error_class`, which is stable across releases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from silt._result import Result


class SiltError(Exception):
    """An error with a class, a message, and optionally a location (`place`) and a hint."""

    #: The result of a failed statement that has one: the errors from VALIDATE, or the counts of a partial load.
    result: Result | None = None

    def __init__(self, error_class: str, message: str, place: str | None = None, hint: str | None = None) -> None:
        super().__init__(error_class, message, place, hint)
        self.error_class = error_class
        self.message = message
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        lines = [f"[{self.error_class}] {self.message}"]
        if self.place:
            lines.append(f"  at {self.place}")
        if self.hint:
            lines.append(f"hint: {self.hint}")
        return "\n".join(lines)

    def getCondition(self) -> str:
        """Return `error_class`, as PySpark's exceptions do."""
        return self.error_class

    getErrorClass = getCondition


class StreamingQueryException(SiltError):
    """The error that terminated a streaming query. It has the `error_class` of its cause."""


class UnsupportedError(SiltError, AttributeError):
    """A PySpark feature that silt does not implement. It is an `AttributeError`, so `hasattr` returns `False`."""


def create_unsupported_error(
    feature: str, hint: str = "docs/python.md lists the supported PySpark API"
) -> UnsupportedError:
    """Return an UNSUPPORTED_FEATURE error that names `feature`."""
    return UnsupportedError("UNSUPPORTED_FEATURE", f"{feature} is not supported by silt", None, hint)


def create_invalid_option_error(message: str) -> SiltError:
    """Return an INVALID_OPTION error."""
    return SiltError("INVALID_OPTION", message)


class PySparkSubset:
    """The base of a class that implements part of a PySpark class. Other attributes raise `UnsupportedError`."""

    #: The name in error messages, if it differs from the class name.
    _pyspark_name: ClassVar[str | None] = None

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise create_unsupported_error(f"`{self._pyspark_name or type(self).__name__}.{name}`")
