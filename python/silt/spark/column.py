"""`pyspark.sql.Column`: an expression, represented as a tree."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NoReturn

from silt import _native
from silt._expressions import Alias, Call, Cast, ColumnReference, Expression, Field, SortOrder, Star, create_constant
from silt.errors import create_unsupported_error
from silt.types import DataType, _to_type_node

_NAME_PART_PATTERN = re.compile(r"`(?P<quoted>(?:[^`]|``)*)`(?=\.|\Z)|[^.]+")
#: The unimplemented methods of PySpark's `Column`, which `__getattr__` must not treat as struct fields.
_UNSUPPORTED_ATTRIBUTE_PATTERN = re.compile(
    "(asc|desc)_nulls_(first|last)|dropFields|withField|outer|over|transform|when|otherwise|_.*"
)


def _create_call(function: str, *arguments: object) -> Column:
    return Column(Call(function, tuple(map(to_expression, arguments))))


def _create_operator_method(operator: str) -> Callable[[Column, object], Column]:
    return lambda left, right: _create_call(operator, left, right)


def _create_reflected_operator_method(operator: str) -> Callable[[Column, object], Column]:
    return lambda right, left: _create_call(operator, left, right)


def _create_function_method(function: str) -> Callable[..., Column]:
    return lambda *arguments: _create_call(function, *arguments)


class Column:
    """An expression over the columns of a DataFrame."""

    def __init__(self, expression: Expression, *, alias: str | None = None) -> None:
        #: The node for use inside another expression.
        self._expression = expression
        #: The node for use in a select list.
        self._select_item = expression if alias is None else Alias(expression, alias)
        self._output_name = expression.name if alias is None and isinstance(expression, ColumnReference) else alias

    __add__ = _create_operator_method("+")
    __radd__ = _create_reflected_operator_method("+")
    __sub__ = _create_operator_method("-")
    __rsub__ = _create_reflected_operator_method("-")
    __mul__ = _create_operator_method("*")
    __rmul__ = _create_reflected_operator_method("*")
    __truediv__ = _create_operator_method("/")
    __rtruediv__ = _create_reflected_operator_method("/")
    __mod__ = _create_operator_method("%")
    __rmod__ = _create_reflected_operator_method("%")
    __and__ = _create_operator_method("and")
    __rand__ = _create_reflected_operator_method("and")
    __or__ = _create_operator_method("or")
    __ror__ = _create_reflected_operator_method("or")
    __lt__ = _create_operator_method("<")
    __le__ = _create_operator_method("<=")
    __gt__ = _create_operator_method(">")
    __ge__ = _create_operator_method(">=")
    bitwiseAND = _create_operator_method("&")
    bitwiseOR = _create_operator_method("|")
    bitwiseXOR = _create_operator_method("^")
    eqNullSafe = _create_operator_method("<=>")
    like = _create_operator_method("like")
    ilike = _create_operator_method("ilike")
    rlike = _create_operator_method("rlike")
    contains = _create_function_method("contains")
    startswith = _create_function_method("startswith")
    endswith = _create_function_method("endswith")
    isNull = _create_function_method("isnull")
    isNotNull = _create_function_method("isnotnull")
    isNaN = _create_function_method("isnan")
    substr = _create_function_method("substring")
    __pow__ = _create_function_method("pow")
    __neg__ = _create_function_method("negative")

    def __eq__(self, other: object) -> Column:  # type: ignore[override]
        return _create_call("=", self, other)

    def __ne__(self, other: object) -> Column:  # type: ignore[override]
        return _create_call("!=", self, other)

    def __invert__(self) -> Column:
        return _create_call("not", self)

    def alias(self, name: str) -> Column:
        """Return this column with the output name `name`."""
        return Column(self._expression, alias=name)

    name = alias

    def cast(self, dataType: DataType | str) -> Column:
        """Cast to `dataType`. An invalid value is an error."""
        return self._build_cast(dataType, is_try=False)

    astype = cast

    def try_cast(self, dataType: DataType | str) -> Column:
        """Cast to `dataType`. An invalid value becomes NULL."""
        return self._build_cast(dataType, is_try=True)

    def _build_cast(self, data_type: DataType | str, *, is_try: bool) -> Column:
        return Column(Cast(self._expression, _to_type_node(data_type), is_try), alias=self._output_name)

    def isin(self, *values: object) -> Column:
        """Test for membership in `values`, or in a single collection."""
        candidates = values[0] if len(values) == 1 and isinstance(values[0], list | set | tuple) else values
        return _create_call("in", self, *candidates) if candidates else Column(create_constant(False))

    def between(self, lowerBound: object, upperBound: object) -> Column:
        """Test for the range from `lowerBound` to `upperBound`, inclusive."""
        return _create_call("between", self, lowerBound, upperBound)

    def asc(self) -> Column:
        """Return an ascending sort key."""
        return Column(SortOrder(self._expression, is_descending=False))

    def desc(self) -> Column:
        """Return a descending sort key."""
        return Column(SortOrder(self._expression, is_descending=True))

    def getItem(self, key: object) -> Column:
        """Return the array element, map value or struct field at `key`."""
        return _create_call("[]", self, key)

    __getitem__ = getField = getItem

    def __getattr__(self, name: str) -> Column:
        if _UNSUPPORTED_ATTRIBUTE_PATTERN.fullmatch(name):
            raise create_unsupported_error(f"`Column.{name}` on this column")
        return Column(Field(self._expression, name))

    def __bool__(self) -> NoReturn:
        raise TypeError("cannot convert a Column to bool; combine conditions with `&`, `|` and `~`")

    def __iter__(self) -> NoReturn:
        raise TypeError("a Column is not iterable")

    def __repr__(self) -> str:
        return f"Column<{_native.format_expression(self._select_item)}>"


class CaseWhenColumn(Column):
    """A CASE expression that accepts further branches."""

    def __init__(self, branches: tuple[Expression, ...]) -> None:
        """`branches` alternates between conditions and results."""
        super().__init__(Call("case", branches))
        self._branches = branches

    def when(self, condition: Column, value: object) -> CaseWhenColumn:
        """Add a branch whose result is `value` where `condition` is true."""
        return CaseWhenColumn((*self._branches, to_expression(condition), to_expression(value)))

    def otherwise(self, value: object) -> Column:
        """Set the result for the rows that match no branch."""
        return Column(Call("case", (*self._branches, to_expression(value))))


def to_expression(value: object) -> Expression:
    """Return the expression of a column, or of a constant `value`."""
    return value._expression if isinstance(value, Column) else create_constant(value)


def parse_column_path(path: str) -> Column:
    """Return the column at `path`, in which a dot outside backticks selects a struct field."""
    parts = list(_NAME_PART_PATTERN.finditer(path))
    if not parts:
        return Column(ColumnReference(path))
    names = [part[0] if part["quoted"] is None else part["quoted"].replace("``", "`") for part in parts]
    if parts[-1][0] == "*":
        return Column(Star(tuple(names[:-1])))
    expression: Expression = ColumnReference(names[0])
    for name in names[1:]:
        expression = Field(expression, name)
    return Column(expression)


def to_column(column: Column | str) -> Column:
    """Return `column`, converting a string as a column name."""
    if not isinstance(column, Column | str):
        raise TypeError(f"expected a Column or a column name, not {column!r}; use `lit` for a constant")
    return parse_column_path(column) if isinstance(column, str) else column
