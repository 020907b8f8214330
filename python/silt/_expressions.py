"""The expression tree of a `Column`.

The native module converts it to a syntax tree. It identifies a node by its class name, and reads its fields by name or
position. Nodes are immutable, so trees can share them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from silt._values import Row, serialize_scalar


class ColumnReference(NamedTuple):
    """The column `name`."""

    name: str


class Star(NamedTuple):
    """All columns, or all fields of the struct at the path `qualifier`."""

    qualifier: tuple[str, ...] = ()


class Field(NamedTuple):
    """The field `name` of the struct `base`."""

    base: Expression
    name: str


class Literal(NamedTuple):
    """A scalar constant, as its string form and the name of its type. `None` in both is NULL."""

    value: str | None
    type_name: str | None


class Call(NamedTuple):
    """A call of `function`, in lowercase. As in the syntax tree, operators and CASE are calls."""

    function: str
    arguments: tuple[Expression, ...]


class Cast(NamedTuple):
    """A cast of `value`. If `is_try`, an invalid value becomes NULL."""

    value: Expression
    data_type: TypeNode
    is_try: bool


class Alias(NamedTuple):
    """`value` with the output name `name`."""

    value: Expression
    name: str


class SortOrder(NamedTuple):
    """A sort key."""

    value: Expression
    is_descending: bool


class Sql(NamedTuple):
    """SQL that the user wrote. It is parsed separately from the rest of the tree."""

    source: str


class ArrayTypeNode(NamedTuple):
    """An array type."""

    element: TypeNode


class MapTypeNode(NamedTuple):
    """A map type."""

    key: TypeNode
    value: TypeNode


class StructTypeNode(NamedTuple):
    """A struct type, with the name and type of each field."""

    fields: tuple[tuple[str, TypeNode], ...]


Expression = ColumnReference | Star | Field | Literal | Call | Cast | Alias | SortOrder | Sql
#: A string is the name of a scalar type, or a type that the user wrote in SQL.
TypeNode = str | ArrayTypeNode | MapTypeNode | StructTypeNode


def create_constant(value: object) -> Expression:
    """Return the expression that evaluates to `value`."""
    match value:
        case bytes() | bytearray():
            return Call("unhex", (create_constant(value.hex()),))
        case Row():
            return Call("named_struct", _create_key_value_arguments(value.asDict()))
        case Mapping():
            return Call("map", _create_key_value_arguments(value))
        case list() | tuple():
            return Call("array", tuple(map(create_constant, value)))
    return Literal(*serialize_scalar(value))


def _create_key_value_arguments(mapping: Mapping[Any, Any]) -> tuple[Expression, ...]:
    return tuple(create_constant(item) for entry in mapping.items() for item in entry)
