"""Generates random SQL that is deterministic and has the same meaning in Spark and DuckDB.

Values come from small sets, so that joins and groups have many matches. Finite doubles are small multiples of 0.5,
so that their sums are exact in any order.
"""

import itertools
import random
from dataclasses import dataclass

INT = "INT"
DOUBLE = "DOUBLE"
STRING = "STRING"
TYPES = [INT, DOUBLE, STRING]

NEGATIVE_NAN = "(CAST('inf' AS DOUBLE) - CAST('inf' AS DOUBLE))"  # The sign bit is set on x86-64.
DOUBLE_LITERALS = [f"CAST('{value}' AS DOUBLE)" for value in ["0", "-0.0", "1", "1.5", "-2", "NaN", "inf", "-inf"]]
LITERALS = {
    INT: ["0", "1", "2", "3", "(-1)"],
    DOUBLE: [*DOUBLE_LITERALS, NEGATIVE_NAN],
    STRING: ["''", "'a'", "'b'", "'B'", "'é'"],
}
COMPARISONS = ["=", "=", "=", "<>", "<", "<=", ">", ">=", "IS NOT DISTINCT FROM"]
JOIN_KINDS = ["INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]
SET_OPERATORS = ["UNION", "UNION ALL", "INTERSECT", "INTERSECT ALL", "EXCEPT", "EXCEPT ALL"]

# The maximum initial row count of each table. Every table also has the column `id`.
TABLE_SIZES = {"t": 10, "u": 8, "v": 2}
TABLE_COLUMNS = {"i": INT, "j": INT, "d": DOUBLE, "s": STRING}


@dataclass(frozen=True)
class Column:
    sql: str
    type: str


Scope = list[Column]


def get_table_scope(alias: str) -> Scope:
    """Return the columns of a table, other than `id`, qualified by `alias`."""
    return [Column(f"{alias}.{name}", column_type) for name, column_type in TABLE_COLUMNS.items()]


class SqlGenerator:
    """`depth` limits the nesting of subqueries, and `outer` has the columns of the enclosing queries."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.ids = itertools.count()

    def is_chosen(self, probability: float) -> bool:
        return self.rng.random() < probability

    def choose_types(self) -> list[str]:
        return self.rng.choices(TYPES, k=self.rng.randint(1, 3))

    def generate_literal(self, value_type: str) -> str:
        return f"CAST(NULL AS {value_type})" if self.is_chosen(0.15) else self.rng.choice(LITERALS[value_type])

    def generate_operand(self, value_type: str, scope: Scope) -> str:
        """Return a column of the type, or a literal if there is none."""
        columns = [column.sql for column in scope if column.type == value_type]
        return self.rng.choice(columns) if columns else self.generate_literal(value_type)

    def generate_value(self, value_type: str, scope: Scope, depth: int = 0) -> str:
        operand = self.generate_operand(value_type, scope)
        match self.rng.randrange(10):
            case 0:
                return f"coalesce({operand}, {self.generate_literal(value_type)})"
            case 1:
                condition = self.generate_condition(scope, depth)
                return f"CASE WHEN {condition} THEN {operand} ELSE {self.generate_operand(value_type, scope)} END"
            case 2 if value_type != STRING:
                return f"({operand} {self.rng.choice('+-')} {self.generate_literal(value_type)})"
            case 3 | 4 if depth > 0:
                return self.generate_scalar_subquery(value_type, scope, depth - 1)
            case _:
                return operand

    def generate_comparison(self, left: Scope, right: Scope) -> str:
        value_type = self.rng.choice(left).type
        operator = self.rng.choice(COMPARISONS)
        return f"({self.generate_operand(value_type, left)} {operator} {self.generate_operand(value_type, right)})"

    def generate_condition(self, scope: Scope, depth: int = 0) -> str:
        column = self.rng.choice(scope)
        negation = self.rng.choice(["", "NOT "])
        match self.rng.randrange(10):
            case 0 | 1:
                operator = self.rng.choice(["AND", "OR"])
                return f"({self.generate_condition(scope, depth)} {operator} {self.generate_condition(scope)})"
            case 2:
                return f"({column.sql} IS {negation}NULL)"
            case 3 | 4 if depth > 0:
                return f"{negation}EXISTS ({self.generate_query(self.choose_types(), scope, depth - 1)})"
            case 5 | 6 if depth > 0:
                return f"({column.sql} {negation}IN ({self.generate_query([column.type], scope, depth - 1)}))"
            case 7 if depth > 0:
                subquery = self.generate_scalar_subquery(column.type, scope, depth - 1)
                return f"({column.sql} {self.rng.choice(COMPARISONS)} {subquery})"
            case _:
                return self.generate_comparison(scope, self.rng.choice([scope, []]))

    def generate_scalar_subquery(self, value_type: str, outer: Scope, depth: int) -> str:
        clauses, scope = self.generate_input(outer, depth)
        if self.is_chosen(0.4):
            value = self.generate_value(value_type, scope)
            order = f"ORDER BY 1 {self.generate_direction()}"
            return f"(SELECT {value} {clauses} {order} LIMIT 1 OFFSET {self.rng.randrange(2)})"
        having = f" HAVING count(*) {self.rng.choice('<>')} 1" if self.is_chosen(0.2) else ""
        return f"(SELECT {self.generate_aggregate(value_type, scope)} {clauses}{having})"

    def generate_aggregate(self, value_type: str, scope: Scope, over: str = "") -> str:
        """Return an aggregate call, which is a window call if there is an `over` clause."""
        columns = [column for column in scope if column.type == value_type]
        function = self.rng.choice({INT: ["count", "sum"], DOUBLE: ["sum"], STRING: []}[value_type] + ["min", "max"])
        argument = self.rng.choice(scope if function == "count" or not columns else columns).sql
        if function != "count" and not columns:
            argument = f"CASE WHEN {argument} IS NULL THEN {self.rng.choice(LITERALS[value_type])} END"
        if not over and self.is_chosen(0.25):
            argument = f"DISTINCT {argument}"
        elif function == "count" and self.is_chosen(0.5):
            argument = "*"
        row_filter = f" FILTER (WHERE {self.generate_condition(scope)})" if self.is_chosen(0.15) else ""
        return f"{function}({argument}){row_filter}{over}"

    def generate_direction(self) -> str:
        return f"{self.rng.choice(['ASC', 'DESC'])} NULLS {self.rng.choice(['FIRST', 'LAST'])}"

    def generate_window_call(self, value_type: str, scope: Scope) -> str:
        partition = f"PARTITION BY {self.rng.choice(scope).sql} " if self.is_chosen(0.6) else ""
        order = f"{partition}ORDER BY {self.rng.choice(scope).sql} {self.generate_direction()}"
        match self.rng.randrange(5):
            case 0:
                return self.generate_aggregate(value_type, scope, f" OVER ({partition})")
            case 1 if value_type == INT:
                return f"{self.rng.choice(['rank', 'dense_rank'])}() OVER ({order})"
            case 2 | 3 if integers := [column.sql for column in scope if column.type == INT]:
                order = f"{partition}ORDER BY {self.rng.choice(integers)} {self.generate_direction()}"
                return self.generate_aggregate(value_type, scope, f" OVER ({order} RANGE {self.generate_frame()})")
            case _:
                return self.generate_aggregate(value_type, scope, f" OVER ({order})")

    def generate_positional_window_call(self, value_type: str, scope: Scope) -> str:
        """Return a call that depends on row positions. Only rows that are equal in all of `scope` can tie."""
        keys = [f"{column.sql} {self.generate_direction()}" for column in self.rng.sample(scope, len(scope))]
        partition = f"PARTITION BY {self.rng.choice(scope).sql} " if self.is_chosen(0.5) else ""
        order = f"{partition}ORDER BY {', '.join(keys)}"
        over = f" OVER ({order} ROWS {self.generate_frame()})"
        operand = self.generate_operand(value_type, scope)
        match self.rng.randrange(6):
            case 0 if value_type == INT:
                return f"{self.rng.choice(['row_number()', 'ntile(3)'])} OVER ({order})"
            case 1:
                return f"{self.rng.choice(['lag', 'lead'])}({operand}, {self.rng.randint(1, 2)}) OVER ({order})"
            case 2:
                return f"{self.rng.choice(['first_value', 'last_value'])}({operand}){over}"
            case _:
                return self.generate_aggregate(value_type, scope, over)

    def generate_frame(self) -> str:
        bounds = ["2 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING"]
        start, end = sorted(self.rng.choices(range(len(bounds)), k=2))
        lower = "UNBOUNDED PRECEDING" if self.is_chosen(0.2) else bounds[start]
        upper = "UNBOUNDED FOLLOWING" if self.is_chosen(0.2) else bounds[end]
        return f"BETWEEN {lower} AND {upper}"

    def generate_relation(self, outer: Scope, depth: int) -> tuple[str, Scope]:
        alias = f"r{next(self.ids)}"
        if depth > 0 and self.is_chosen(0.25):
            types = self.choose_types()
            scope = [Column(f"{alias}.c{index}", column_type) for index, column_type in enumerate(types)]
            return f"({self.generate_query(types, outer, depth - 1)}) AS {alias}", scope
        table = self.rng.choices(list(TABLE_SIZES), weights=list(TABLE_SIZES.values()))[0]
        return f"{table} AS {alias}", get_table_scope(alias)

    def generate_input(self, outer: Scope, depth: int) -> tuple[str, Scope]:
        """Return FROM and WHERE clauses, and the columns of the FROM clause."""
        kind = self.rng.choice(JOIN_KINDS) if self.is_chosen(0.3) else None
        # DuckDB does not support every correlated outer join.
        visible_outer = outer if kind in (None, "INNER", "LEFT") else []
        relation, scope = self.generate_relation(visible_outer, depth)
        if kind:
            right, right_scope = self.generate_relation(visible_outer, depth)
            condition = self.generate_comparison(scope, right_scope)
            if self.is_chosen(0.3):
                condition += f" {self.rng.choice(['AND', 'OR'])} {self.generate_condition(scope + right_scope)}"
            relation += f" {kind} JOIN {right} ON {condition}"
            if kind not in ("SEMI", "ANTI"):
                scope += right_scope
        conjuncts = []
        if outer and self.is_chosen(0.8):
            conjuncts.append(self.generate_comparison(scope, outer))
        if self.is_chosen(0.6 if depth > 0 else 0.3):
            conjuncts.append(self.generate_condition(scope + (outer if self.is_chosen(0.3) else []), depth))
        return f"FROM {relation}" + (f" WHERE {' AND '.join(conjuncts)}" if conjuncts else ""), scope

    def generate_grouping(self, types: list[str], scope: Scope, depth: int) -> tuple[list[str], str]:
        """Return a SELECT list with `types`, and GROUP BY and HAVING clauses."""
        keys = self.rng.sample(scope, min(len(scope), self.rng.randint(0, 2)))
        names = [key.sql for key in keys]
        items = []
        for item_type in types:
            if any(key.type == item_type for key in keys) and self.is_chosen(0.5):
                items.append(self.generate_operand(item_type, keys))
            else:
                items.append(self.generate_aggregate(item_type, scope))
        if not keys:
            return items, ""
        if self.is_chosen(0.3):
            sets = [names] + [[name for name in names if self.is_chosen(0.5)] for _ in range(2)]
            listed = ", ".join(f"({', '.join(grouping_set)})" for grouping_set in sets)
            grouping = self.rng.choice([f"GROUPING SETS ({listed})", f"CUBE ({', '.join(names)})"])
            # For an empty input, DuckDB returns a row for the empty set and Spark does not.
            return items, f" GROUP BY {grouping} HAVING count(*) > 0"
        having = f" HAVING {self.generate_condition(keys, depth)}" if self.is_chosen(0.3) else ""
        return items, f" GROUP BY {', '.join(names)}{having}"

    def generate_select(self, types: list[str], outer: Scope, depth: int) -> str:
        clauses, scope = self.generate_input(outer, depth)
        match self.rng.randrange(8):
            case 0 | 1:
                items, grouping = self.generate_grouping(types, scope, depth)
                clauses += grouping
            case 2:
                items = [self.generate_window_call(item_type, scope) for item_type in types]
            case 3:
                # Two such calls could number tied rows differently, and so pair their results differently.
                items = [self.generate_operand(item_type, scope) for item_type in types[1:]]
                items.insert(0, self.generate_positional_window_call(types[0], scope))
            case _:
                items = [self.generate_value(item_type, scope + outer[:2], depth) for item_type in types]
        select_list = ", ".join(f"{item} AS c{index}" for index, item in enumerate(items))
        return f"SELECT {'DISTINCT ' if self.is_chosen(0.15) else ''}{select_list} {clauses}"

    def generate_query(self, types: list[str], outer: Scope, depth: int) -> str:
        """Return a query whose columns `c0`, `c1` and so on have `types`."""
        query = self.generate_select(types, outer, depth)
        if self.is_chosen(0.2):
            query = f"({query}) {self.rng.choice(SET_OPERATORS)} ({self.generate_select(types, outer, depth)})"
        if self.is_chosen(0.2):
            keys = ", ".join(f"{index + 1} {self.generate_direction()}" for index in range(len(types)))
            query += f" ORDER BY {keys} LIMIT {self.rng.randint(0, 4)} OFFSET {self.rng.randint(0, 2)}"
        return query

    def generate_insert(self, table: str, row_count: int) -> str:
        rows = []
        for _ in range(row_count):
            values = [self.generate_literal(column_type) for column_type in TABLE_COLUMNS.values()]
            rows.append(f"({next(self.ids)}, {', '.join(values)})")
        return f"INSERT INTO {table} VALUES {', '.join(rows)}"

    def generate_setup(self) -> list[str]:
        """Return statements that create the tables, and fill each with up to two data files."""
        columns = ", ".join(f"{name} {column_type}" for name, column_type in TABLE_COLUMNS.items())
        statements = []
        for table, max_row_count in TABLE_SIZES.items():
            statements.append(f"CREATE TABLE {table} (id INT, {columns})")
            for _ in range(2):
                if row_count := self.rng.randint(max_row_count // 4, max_row_count // 2):
                    statements.append(self.generate_insert(table, row_count))
        return statements

    def generate_assignment(self, scope: Scope, depth: int) -> str:
        name, column_type = self.rng.choice(list(TABLE_COLUMNS.items()))
        return f"{name} = {self.generate_value(column_type, scope, depth)}"

    def generate_merge(self, table: str) -> str:
        target = get_table_scope(table)
        source = get_table_scope("src")
        # The source has one row for each key, so that no target row has several matches.
        key = self.rng.choice(list(TABLE_COLUMNS))
        items = ", ".join(name if name == key else f"max({name}) AS {name}" for name in TABLE_COLUMNS)
        statement = (
            f"MERGE INTO {table} USING (SELECT {items} FROM {self.rng.choice(list(TABLE_SIZES))} GROUP BY {key}) AS src"
            f" ON {table}.{key} {self.rng.choice(['=', 'IS NOT DISTINCT FROM'])} src.{key}"
        )
        if self.is_chosen(0.5):
            statement += f" WHEN MATCHED AND {self.generate_comparison(target, source)} THEN DELETE"
        statement += f" WHEN MATCHED THEN UPDATE SET {self.generate_assignment(target + source, 0)}"
        if self.is_chosen(0.7):
            values = ", ".join(column.sql for column in source)
            statement += (
                f" WHEN NOT MATCHED AND {self.generate_condition(source)}"
                f" THEN INSERT (id, {', '.join(TABLE_COLUMNS)}) VALUES ({next(self.ids)}, {values})"
            )
        if self.is_chosen(0.3):
            statement += f" WHEN NOT MATCHED BY SOURCE AND {self.generate_condition(target)} THEN DELETE"
        return statement

    def generate_dml(self, table: str) -> str:
        scope = get_table_scope(table)
        match self.rng.randrange(6):
            case 0:
                return self.generate_insert(table, 4)
            case 1:
                query = self.generate_query(list(TABLE_COLUMNS.values()), [], 1)
                order = ", ".join(f"{index + 2} NULLS FIRST" for index in range(len(TABLE_COLUMNS)))
                return f"INSERT INTO {table} SELECT {next(self.ids)}, * FROM ({query}) AS q ORDER BY {order} LIMIT 3"
            case 2:
                condition = self.generate_condition(scope, 2)
                return f"DELETE FROM {table} WHERE id % 2 = {self.rng.randrange(2)} AND {condition}"
            case 3 | 4:
                assignment = self.generate_assignment(scope, 1)
                return f"UPDATE {table} SET {assignment} WHERE {self.generate_condition(scope, 1)}"
            case _:
                return self.generate_merge(table)
