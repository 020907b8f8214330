"""The load request and DataFrame operations that are passed to the native module, which reads their fields by name."""

from typing import NamedTuple

from silt._expressions import Expression


class Request(NamedTuple):
    """The arguments of a load."""

    source: str
    target: str
    options: list[tuple[str, str]]
    select: str | None
    partition_by: list[str]


class TableReference(NamedTuple):
    """A table or view. `name` is the parts of its qualified name, or `delta` and a path."""

    name: list[str]
    version: int | None = None


class Select(NamedTuple):
    """Project `items`."""

    items: list[Expression]


class WithColumns(NamedTuple):
    """Add or replace columns. Each of `values` is a column name and an expression."""

    values: list[tuple[str, Expression]]


class Rename(NamedTuple):
    """Rename the column `old`, if it exists."""

    old: str
    new: str


class Drop(NamedTuple):
    """Remove the columns `names`, if they exist."""

    names: list[str]


class Where(NamedTuple):
    """Keep the rows for which `condition` is true."""

    condition: Expression


class Sort(NamedTuple):
    """Sort by `keys`."""

    keys: list[Expression]


class Limit(NamedTuple):
    """Keep the first `row_count` rows."""

    row_count: int


class Distinct(NamedTuple):
    """Remove duplicate rows. The field only identifies the operation."""

    is_distinct: bool = True


Step = Select | WithColumns | Rename | Drop | Where | Sort | Limit | Distinct
