"""The expressions that SQLite and PostgreSQL spell differently, as constructs of SQLAlchemy Core.

A statement that works on many rows gets them as one JSON parameter, the batch. So its text is the
same for any number of rows, and it is compiled once and sent once.
"""

import json
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    FromClause,
    ScalarSelect,
    Select,
    Subquery,
    Text,
    TypeDecorator,
    bindparam,
    cast,
    literal_column,
    select,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine


def _function(
    name: str, sqlite: str, postgresql: str, result: TypeEngine[Any] | None = None
) -> type[FunctionElement[Any]]:
    """A function with a spelling for each dialect, in which {0} is its first argument."""
    attributes = {"name": name, "inherit_cache": True, "type": result or Text()}
    construct = type(name, (FunctionElement,), attributes)

    @compiles(construct)
    def spell(element: FunctionElement[Any], compiler: SQLCompiler, **options: Any) -> str:
        arguments = [compiler.process(argument, **options) for argument in element.clauses]
        spelling = sqlite if compiler.dialect.name == "sqlite" else postgresql
        return spelling.format(*arguments, all=", ".join(arguments))

    return construct


# For an ORDER BY that does not depend on the server's locale.
bytewise = _function("bytewise", "{0}", '{0} COLLATE "C"')
# Keeps SQLite from going by a column's index, where another condition leaves fewer rows to read.
unindexed = _function("unindexed", "+{0}", "{0}")
iso_time = _function(
    "iso_time",
    "replace({0}, ' ', 'T') || 'Z'",
    """to_char({0} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')""",
)
json_array = _function("json_array", "json_array({all})", "json_build_array({all})")
# An aggregate of its first argument, in the order of the second. SQLite takes the rows as they
# come, so an index must give them in that order.
json_list = _function(
    "json_list", "json_group_array({0})", "coalesce(json_agg({0} ORDER BY {1}), '[]')"
)
_json_values = _function("json_values", "json_each({0})", "json_array_elements_text({0}::json)")
_json_rows = _function("json_rows", "json_each({0})", "jsonb_array_elements({0}::jsonb)")
_json_cell = _function("json_cell", "json_extract({0}, '$[{1}]')", "{0} ->> {1}")
_is_among = _function("is_among", "{0} IN {1}", "{0} = ANY (ARRAY{1})", Boolean())


def is_among(column: ColumnElement[Any], subquery: ScalarSelect[Any]) -> ColumnElement[bool]:
    """IN for a correlated subquery, which PostgreSQL would run for each row of `column`'s table."""
    return _is_among(column, subquery).as_comparison(1, 2)


class _Batch(TypeDecorator[Any]):
    """A list as JSON. With `names`, its items are dicts, and each becomes a list of those keys."""

    impl = Text
    cache_ok = True

    def __init__(self, names: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.names = names

    def process_bind_param(self, value: Iterable[Any] | None, dialect: Dialect) -> str:
        items = value or ()
        return json.dumps(list(map(itemgetter(*self.names), items) if self.names else items))


def batch_values(like: ColumnElement[Any]) -> Select[Any]:
    """The batch, if it is a list of values for that column."""
    values = _json_values(bindparam("batch", type_=_Batch())).table_valued("value")
    return select(cast(values.c.value, like.type).label("value"))


def in_batch(column: ColumnElement[Any]) -> ColumnElement[bool]:
    return column.in_(batch_values(column))


def batch_rows(*columns: Column[Any]) -> Subquery:
    """The batch, if it is a list of dicts: a table with the names and types of these columns."""
    names = tuple(column.name for column in columns)
    rows = _json_rows(bindparam("batch", type_=_Batch(names))).table_valued("value")
    cells = [
        cast(_json_cell(rows.c.value, literal_column(str(place))), column.type).label(column.name)
        for place, column in enumerate(columns)
    ]
    return select(*cells).subquery("batch")


def select_fields(record: Any, *tables: FromClause, **named: ColumnElement[Any]) -> Select[Any]:
    """A column for each field of a dataclass or named tuple, so that `record(*row)` is right.

    It is the one in `named`, or else the one of that name in the first table that has it.
    """
    found = {column.name: column for table in reversed(tables) for column in table.c} | named
    return select(*(found[name].label(name) for name in record.__match_args__))
