"""`pyspark.sql.functions`. Each builds a call to the SQL function with its name; see docs/functions.md."""

from __future__ import annotations

from collections.abc import Callable

from silt._expressions import Call, ColumnReference, Expression, Field, Sql, create_constant
from silt.errors import create_unsupported_error
from silt.spark.column import CaseWhenColumn, Column, parse_column_path, to_column, to_expression
from silt.types import DataType

#: The functions that treat every string argument as a column name.
_COLUMN_ARGUMENT_FUNCTIONS = """
    abs acos add_months array array_compact array_distinct array_except array_intersect array_max array_min
    array_repeat array_union arrays_overlap arrays_zip ascii asin atan atan2 avg base64 bin bit_count bit_length btrim
    cbrt ceil char_length coalesce collect_list collect_set concat contains cos cosh cot count count_if crc32
    current_catalog current_date current_schema current_timestamp current_timezone current_user date_add
    date_from_unix_date date_sub datediff day dayname dayofmonth dayofweek dayofyear degrees endswith equal_null exp
    explode explode_outer expm1 factorial find_in_set flatten floor get greatest hash hex hour hypot ifnull initcap
    inline isnan isnotnull isnull json_array_length json_object_keys last_day least left length levenshtein ln log log10
    log1p log2 lower ltrim make_date make_timestamp map_concat map_entries map_from_arrays map_from_entries map_keys
    map_values mask max md5 min minute monotonically_increasing_id month monthname months_between named_struct nanvl
    negative nullif nvl nvl2 octet_length parse_json parse_url pmod posexplode pow quarter radians regexp_count
    regexp_extract_all regexp_like regexp_substr repeat replace reverse right rint rtrim second sequence sha1 sign sin
    sinh size slice soundex split_part sqrt startswith str_to_map struct substring sum tan tanh timestamp_micros
    timestamp_millis timestamp_seconds to_binary to_char to_number to_timestamp_ntz trim try_add try_divide
    try_element_at try_multiply try_parse_json try_subtract try_to_number try_to_timestamp typeof unbase64 unhex
    unix_date unix_micros unix_millis unix_seconds upper url_decode url_encode uuid weekday weekofyear xxhash64 year
""".split()  # noqa: SIM905

#: The other functions, with PySpark's parameter names. A parameter with the prefix `'` treats a string as a
#: constant. The last parameter also describes any further arguments.
_PARAMETERS_BY_FUNCTION = {
    "array_append": "col 'value",
    "array_contains": "col 'value",
    "array_join": "col 'delimiter 'null_replacement",
    "array_position": "col 'value",
    "array_remove": "col 'element",
    "bround": "col scale",
    "concat_ws": "'sep cols",
    "conv": "col fromBase toBase",
    "date_format": "date 'format",
    "date_trunc": "'format timestamp",
    "decode": "col 'charset",
    "element_at": "col 'extraction",
    "encode": "col 'charset",
    "format_number": "col d",
    "format_string": "'format cols",
    "from_csv": "col 'schema 'options",
    "from_json": "col 'schema 'options",
    "from_unixtime": "timestamp 'format",
    "from_utc_timestamp": "timestamp 'tz",
    "get_json_object": "col 'path",
    "instr": "str 'substr",
    "json_tuple": "col 'fields",
    "locate": "'substr str pos",
    "lpad": "col len 'pad",
    "map_contains_key": "col 'value",
    "next_day": "date 'dayOfWeek",
    "raise_error": "'errMsg",
    "rand": "seed",
    "regexp_extract": "str 'pattern idx",
    "regexp_replace": "string 'pattern 'replacement",
    "round": "col scale",
    "rpad": "col len 'pad",
    "schema_of_json": "'json 'options",
    "sha2": "col numBits",
    "sort_array": "col asc",
    "split": "str 'pattern limit",
    "substring_index": "str 'delim count",
    "to_csv": "col 'options",
    "to_date": "col 'format",
    "to_json": "col 'options",
    "to_timestamp": "col 'format",
    "to_utc_timestamp": "timestamp 'tz",
    "translate": "srcCol 'matching 'replace",
    "trunc": "date 'format",
    "try_to_date": "col 'format",
    "try_variant_get": "v 'path 'targetType",
    "unix_timestamp": "timestamp 'format",
    "variant_get": "v 'path 'targetType",
}
#: The functions that also accept their arguments as one list.
_LIST_ARGUMENT_FUNCTIONS = ("array", "create_map", "map_concat", "struct")


def col(col: str) -> Column:
    """Return the column named `col`. A dot selects a struct field."""
    return parse_column_path(col)


column = col


def lit(col: object) -> Column:
    """Return a column with the constant value `col`."""
    return col if isinstance(col, Column) else Column(create_constant(col))


def expr(str: str) -> Column:
    """Return a column for the SQL expression `str`."""
    return Column(Sql(str))


def when(condition: Column, value: object) -> CaseWhenColumn:
    """Start a CASE expression whose result is `value` where `condition` is true."""
    return CaseWhenColumn(()).when(condition, value)


def input_file_name() -> Column:
    """Return the URL of each row's source file."""
    return Column(Field(ColumnReference("_metadata"), "file_path"), alias="input_file_name()")


def _convert_argument(value: object, parameter: str) -> Expression:
    if isinstance(value, DataType):
        return create_constant(value.simpleString())
    if isinstance(value, str) and not parameter.startswith("'"):
        return to_column(value)._expression
    return to_expression(value)


def _bind_arguments(
    function_name: str, parameters: list[str], args: tuple[object, ...], kwargs: dict[str, object]
) -> list[object]:
    """Return `args` followed by the values of `kwargs`, in the order of `parameters`."""
    arguments = list(args)
    if function_name in _LIST_ARGUMENT_FUNCTIONS and len(args) == 1 and isinstance(args[0], list | tuple):
        arguments = list(args[0])
    for parameter in parameters[len(arguments) :]:
        keyword = parameter.lstrip("'")
        if keyword not in kwargs:
            break
        arguments.append(kwargs.pop(keyword))
    if kwargs:
        feature = f"the keyword argument `{next(iter(kwargs))}` in this call to `{function_name}`"
        raise create_unsupported_error(feature, "pass the arguments by position")
    while arguments and arguments[-1] is None and len(parameters) > 1:
        arguments.pop()
    return arguments


def _create_function(name: str, parameters: list[str]) -> Callable[..., Column]:
    def build_call(*args: object, **kwargs: object) -> Column:
        arguments = []
        for index, value in enumerate(_bind_arguments(name, parameters, args, kwargs)):
            if name == "struct" and isinstance(value, Column):
                arguments.append(value._select_item)
            else:
                arguments.append(_convert_argument(value, parameters[min(index, len(parameters) - 1)]))
        # PySpark takes the string first, and SQL takes the characters to trim first.
        if name in ("trim", "ltrim", "rtrim"):
            arguments.reverse()
        sql_name = "map" if name == "create_map" else name
        return Column(Call(sql_name, tuple(arguments)))

    build_call.__name__ = build_call.__qualname__ = name
    return build_call


_FUNCTIONS = {name: _create_function(name, ["col"]) for name in [*_COLUMN_ARGUMENT_FUNCTIONS, "create_map"]}
_FUNCTIONS |= {name: _create_function(name, parameters.split()) for name, parameters in _PARAMETERS_BY_FUNCTION.items()}

__all__ = ["col", "column", "expr", "input_file_name", "lit", "when", *_FUNCTIONS]


def __getattr__(name: str) -> Callable[..., Column]:
    if name not in _FUNCTIONS:
        raise create_unsupported_error(
            f"`pyspark.sql.functions.{name}`", "`expr` accepts any function in docs/functions.md"
        )
    return _FUNCTIONS[name]
