"""One connection to a crawl's database, and the few things that differ between dialects.

Statements are written once, with :named parameters. Many rows go in as a table called `batch`,
and come out packed in one JSON value, because each step of a cursor gives up the GIL.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import lru_cache
from typing import Any, Self

from sqlalchemy import Connection, CursorResult
from sqlalchemy.exc import DBAPIError

from crawler.errors import DatabaseError

Row = Sequence[Any]
Columns = Sequence[Sequence[Any]]
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")


@lru_cache(maxsize=1024)
def _positional(sql: str, marker: str) -> tuple[str, list[str]]:
    escaped = sql.replace("%", "%%") if marker == "%s" else sql
    return _PARAMETER.sub(marker, escaped), _PARAMETER.findall(sql)


class Database(ABC):
    dialect: str
    # For messages: never holds a password.
    name: str
    connection: Connection
    locks_late = False
    _marker: str
    # The functions that make a JSON array of a row, and of all rows.
    _json_row: str
    _json_rows: str
    # Keeps a correlated subquery from being run for each row of the table it filters.
    in_subquery: str
    # Makes an ORDER BY on text independent of the server's locale.
    bytewise: str
    # Gives the `fetched_at` of the `urls` view as ISO 8601 text.
    utc_text: str

    @abstractmethod
    def now(self) -> float:
        """Unix seconds, by a clock that all workers share."""

    @abstractmethod
    def table_names(self) -> set[str]: ...

    @abstractmethod
    def write(self, patience: float | None = None) -> AbstractContextManager[None]:
        """A transaction that no other writer runs beside. Raises Busy after `patience` seconds."""

    def write_locking_late(self) -> AbstractContextManager[None]:
        """Like `write`, but until `lock` is called other writers may run, if `locks_late`."""
        return self.write()

    def lock(self) -> None:  # noqa: B027
        pass

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """A transaction in which all reads see one moment of the crawl."""

    @abstractmethod
    def prepare_for_crawling(self, lease: float = 600) -> None:
        """`lease` is how long the others let this connection be silent."""

    @abstractmethod
    def make_private(self) -> None:
        """Called before a cookie is stored."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Called after cookies were deleted, outside a transaction."""

    @abstractmethod
    def _batches(self, columns: str, values: Columns) -> Iterator[tuple[str, list[Any]]]:
        """WITH clauses that together give the values as `batch`, each with its parameters."""

    @abstractmethod
    def _explain(self, error: BaseException) -> DatabaseError: ...

    def _execute(
        self, sql: str, named: dict[str, Any], prefix: str = "", leading: Sequence[Any] = ()
    ) -> CursorResult[Any]:
        statement, names = _positional(sql, self._marker)
        try:
            return self.connection.exec_driver_sql(
                prefix + statement, (*leading, *[named[name] for name in names])
            )
        except DBAPIError as error:
            raise self._explain(error.orig or error) from None

    def run(self, sql: str, /, **named: Any) -> int:
        with self._execute(sql, named) as result:
            return result.rowcount

    def stream(self, sql: str, /, **named: Any) -> Iterator[Row]:
        try:
            for rows in self._execute(sql, named).partitions(2000):
                yield from rows
        except DBAPIError as error:
            raise self._explain(error.orig or error) from None

    def rows(self, sql: str, /, **named: Any) -> list[Row]:
        return list(self.stream(sql, **named))

    def value(self, sql: str, /, **named: Any) -> Any:
        return self._execute(sql, named).scalar()

    def run_batch(self, sql: str, columns: str, rows: Sequence[Row], /, **named: Any) -> None:
        """`columns` is like "id:int url:text". The first column must not be NULL or 0."""
        if rows:
            self.run_columns(sql, columns, list(zip(*rows, strict=True)), **named)

    def run_columns(self, sql: str, columns: str, values: Columns, /, **named: Any) -> None:
        """Like `run_batch`, for values that are in columns already."""
        for prefix, leading in self._batches(columns, values):
            self._execute(sql, named, prefix, leading)

    def packed(self, fields: str, rest: str, /, **named: Any) -> list[list[Any]]:
        """The rows of `SELECT fields rest`, in no promised order."""
        return _unpack(self._execute(self._packing(fields, rest), named))

    def packed_batch(
        self, fields: str, rest: str, columns: str, rows: Sequence[Row], /, **named: Any
    ) -> list[list[Any]]:
        if not rows:
            return []
        sql = self._packing(fields, rest)
        found = []
        for prefix, leading in self._batches(columns, list(zip(*rows, strict=True))):
            found += _unpack(self._execute(sql, named, prefix, leading))
        return found

    def json_list(self, value: str, order: str) -> str:
        """An aggregate over rows that an index already gives in this order."""
        return f"{self._json_rows}({value})"

    def json_text(self, *parts: str) -> str:
        return f"CAST({self._json_row}({', '.join(parts)}) AS TEXT)"

    def _packing(self, fields: str, rest: str) -> str:
        return f"SELECT CAST({self._json_rows}({self._json_row}({fields})) AS TEXT) {rest}"

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self.run(begin)
            yield
            self.run("COMMIT")
        except BaseException:
            # After some errors the database has rolled back already.
            if not self.connection.invalidated:
                with suppress(DatabaseError):
                    self.run("ROLLBACK")
            raise

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _unpack(result: CursorResult[Any]) -> list[list[Any]]:
    rows: list[list[Any]] = json.loads(result.scalar() or "[]")
    return rows


def singles(values: Any) -> list[Row]:
    """Values as rows of one column."""
    return list(zip(values, strict=True))
