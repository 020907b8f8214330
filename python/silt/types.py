"""`pyspark.sql.types`, for declaring a schema or the type of a cast."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar

from silt import _expressions
from silt._values import Row as Row
from silt._values import quote_name
from silt.errors import PySparkSubset, create_unsupported_error


@dataclass
class DataType(PySparkSubset):
    """The base class of all SQL types."""

    _sql_name: ClassVar[str]

    def simpleString(self) -> str:
        """Return the type in SQL syntax."""
        return self._sql_name


class BooleanType(DataType):
    _sql_name = "boolean"


class ByteType(DataType):
    _sql_name = "tinyint"


class ShortType(DataType):
    _sql_name = "smallint"


class IntegerType(DataType):
    _sql_name = "int"


class LongType(DataType):
    _sql_name = "bigint"


class FloatType(DataType):
    _sql_name = "float"


class DoubleType(DataType):
    _sql_name = "double"


class StringType(DataType):
    _sql_name = "string"


class BinaryType(DataType):
    _sql_name = "binary"


class DateType(DataType):
    _sql_name = "date"


class TimestampType(DataType):
    _sql_name = "timestamp"


class TimestampNTZType(DataType):
    _sql_name = "timestamp_ntz"


class VariantType(DataType):
    _sql_name = "variant"


@dataclass
class DecimalType(DataType):
    precision: int = 10
    scale: int = 0

    def simpleString(self) -> str:
        return f"decimal({self.precision},{self.scale})"


@dataclass
class ArrayType(DataType):
    elementType: DataType
    containsNull: bool = True

    def simpleString(self) -> str:
        return f"array<{self.elementType.simpleString()}>"


@dataclass
class MapType(DataType):
    keyType: DataType
    valueType: DataType
    valueContainsNull: bool = True

    def simpleString(self) -> str:
        return f"map<{self.keyType.simpleString()},{self.valueType.simpleString()}>"


@dataclass
class StructField(PySparkSubset):
    """A field of a struct. As in Spark, a column that is read from files is nullable regardless of `nullable`."""

    name: str
    dataType: DataType | str
    nullable: bool = True
    metadata: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.metadata:
            raise create_unsupported_error("a field's `metadata`", "declare the column in CREATE TABLE, with a COMMENT")


@dataclass
class StructType(DataType):
    fields: list[StructField] = field(default_factory=list)

    def add(self, field: StructField | str, data_type: DataType | str = "", nullable: bool = True) -> StructType:
        """Append `field`, which is a `StructField` or the name of one."""
        self.fields.append(StructField(field, data_type, nullable) if isinstance(field, str) else field)
        return self

    def fieldNames(self) -> list[str]:
        """Return the name of each field."""
        return [field.name for field in self]

    def __iter__(self) -> Iterator[StructField]:
        return iter(self.fields)

    def toDDL(self) -> str:
        """Return the fields as a SQL column list."""
        return ", ".join(f"{quote_name(field.name)} {_format_type(field.dataType)}" for field in self)

    def simpleString(self) -> str:
        return "struct<" + ",".join(f"{quote_name(field.name)}:{_format_type(field.dataType)}" for field in self) + ">"


def _format_type(data_type: DataType | str) -> str:
    return data_type if isinstance(data_type, str) else data_type.simpleString()


def _to_type_node(data_type: DataType | str) -> _expressions.TypeNode:
    """Return an immutable copy of `data_type` for the native module."""
    match data_type:
        case ArrayType():
            return _expressions.ArrayTypeNode(_to_type_node(data_type.elementType))
        case MapType():
            return _expressions.MapTypeNode(_to_type_node(data_type.keyType), _to_type_node(data_type.valueType))
        case StructType():
            fields = tuple((field.name, _to_type_node(field.dataType)) for field in data_type)
            return _expressions.StructTypeNode(fields)
    return _format_type(data_type)


__all__ = ["Row", "StructField", *(name for name in dir() if name.endswith("Type"))]


def __getattr__(name: str) -> Any:
    raise create_unsupported_error(f"`pyspark.sql.types.{name}`")
