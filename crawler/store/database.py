"""One connection to a crawl's database."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, Self

from sqlalchemy import (
    Connection,
    CursorResult,
    Executable,
    Select,
    Table,
    Update,
    inspect,
    update,
)
from sqlalchemy.exc import DBAPIError

from crawler.errors import DatabaseError
from crawler.store.expressions import batch_rows

# A row that was read: SQLAlchemy's named tuple, whose columns a type checker cannot know.
Row = Any
# A row to write, by the names of its columns.
Values = Mapping[str, Any]
# Many rows, as a list for each column.
Columns = Mapping[str, Sequence[Any]]
_ROWS_AT_ONCE = 2000


class Database(ABC):
    """Runs statements, and raises what goes wrong as a DatabaseError that a user can act on.

    A statement outside `write` or `snapshot` is a transaction of its own.
    """

    # For messages: never holds a password.
    name: str
    connection: Connection
    # Whether a transaction can write its own rows before it takes the write lock.
    locks_late = False

    @abstractmethod
    def now(self) -> float:
        """Unix seconds, by a clock that all workers share."""

    @abstractmethod
    def write(self, patience: float | None = None) -> AbstractContextManager[None]:
        """A transaction that no other writer runs beside. Raises Busy after `patience` seconds."""

    def write_locking_late(self) -> AbstractContextManager[None]:
        """Like `write`, but until `lock` is called other writers may run, if `locks_late`."""
        return self.write()

    @abstractmethod
    def lock(self) -> None:
        """Take the write lock, if the transaction does not have it yet."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """A transaction in which all reads see one moment of the crawl."""

    @abstractmethod
    def prepare_for_crawling(self, lease: float = 600) -> None:
        """`lease` is how long the others let this connection be silent."""

    @abstractmethod
    def ranked_matches(self, phrases: list[str]) -> Select[Any]:
        """The `id` and `score` of each page in the search index that has all the phrases."""

    @abstractmethod
    def check_suitable(self) -> None:
        """Called before the tables are created. Raises DatabaseError if a crawl would fail here."""

    @abstractmethod
    def make_private(self) -> None:
        """Called before a cookie is stored."""

    @abstractmethod
    def erase_deleted(self) -> None:
        """Called after cookies were deleted, outside a transaction."""

    @abstractmethod
    def _dialect_insert(self, table: Table) -> Any:
        """The dialect's own INSERT, which has ON CONFLICT."""

    @abstractmethod
    def _bulk_sources(
        self, table: Table, columns: Columns
    ) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
        """Together, these give the rows as a table called `new`.

        Each is a WITH clause, a clause that ends a SELECT from it, and their parameters.
        """

    @abstractmethod
    def _explain(self, error: BaseException) -> DatabaseError: ...

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self._explain(error.orig or error) from None

    def run(self, statement: Executable, /, **parameters: Any) -> CursorResult[Any]:
        with self.explained():
            return self.connection.execute(statement, parameters)

    def run_sql(self, sql: str, parameters: tuple[Any, ...] | None = None) -> CursorResult[Any]:
        """For what Core cannot say: transactions, settings, and the migrations' scripts."""
        with self.explained():
            return self.connection.exec_driver_sql(sql, parameters)

    def rows(self, statement: Executable, /, **parameters: Any) -> Sequence[Row]:
        with self.explained():
            return self.connection.execute(statement, parameters).all()

    def values(self, statement: Executable, /, **parameters: Any) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.rows(statement, **parameters)]

    def value(self, statement: Executable, /, **parameters: Any) -> Any:
        return self.run(statement, **parameters).scalar()

    def stream(self, statement: Executable, /, **parameters: Any) -> Iterator[Row]:
        """Rows that are never all in memory. Use it inside a transaction."""
        options = {"yield_per": _ROWS_AT_ONCE, **statement.get_execution_options()}
        with (
            self.explained(),
            self.connection.execute(statement, parameters, execution_options=options) as result,
        ):
            for rows in result.partitions():
                yield from rows

    def run_batch(self, statement: Executable, batch: Collection[Any], /, **others: Any) -> None:
        """For a statement with `in_batch` or `batch_rows`. An empty batch costs nothing."""
        if batch:
            self.run(statement, batch=batch, **others)

    def rows_for_batch(
        self, statement: Executable, batch: Collection[Any], /, **others: Any
    ) -> Sequence[Row]:
        return self.rows(statement, batch=batch, **others) if batch else []

    def update(self, table: Table, rows: Sequence[Values]) -> None:
        """Find each row by its primary key, and set its other columns."""
        if rows:
            self.run(_update_by_key(table, tuple(rows[0])), batch=rows)

    def upsert(self, table: Table, rows: Sequence[Values]) -> None:
        """Insert each row, or replace the one that has its primary key."""
        if not rows:
            return
        insert = self._dialect_insert(table)
        others = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        statement = insert.on_conflict_do_update(index_elements=table.primary_key, set_=others)
        with self.explained():
            self.connection.execute(statement, rows)

    def insert(self, table: Table, rows: Sequence[Values], skip_existing: bool = False) -> None:
        if rows:
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            self.insert_columns(table, columns, skip_existing)

    def insert_columns(
        self,
        table: Table,
        columns: Columns,
        skip_existing: bool = False,
        empty_as_null: Collection[str] = (),
    ) -> None:
        """Like `insert`. In the columns of `empty_as_null`, "" stands for None, which binds slowly.

        This is plain SQL, because edges come by the million. An edge takes 1.3 µs this way,
        and 5.0 µs through Core's executemany.
        """
        # A column of nothing but None need not be bound at all.
        columns = {name: cells for name, cells in columns.items() if not _is_all_none(cells)}
        if not columns:
            return
        cells = [f"nullif({name}, '')" if name in empty_as_null else name for name in columns]
        insert = f"INSERT INTO {table.name} ({', '.join(columns)}) SELECT {', '.join(cells)}"
        conflict = "ON CONFLICT DO NOTHING" if skip_existing else ""
        for source, ending, parameters in self._bulk_sources(table, columns):
            self.run_sql(f"{source} {insert} FROM new {ending} {conflict}", parameters)

    def table_names(self) -> set[str]:
        with self.explained():
            return set(inspect(self.connection).get_table_names())

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            self.run_sql(begin)
            yield
            self.run_sql("COMMIT")
        except BaseException:
            # After some errors the database has rolled back already.
            if not self.connection.invalidated:
                with suppress(DatabaseError):
                    self.run_sql("ROLLBACK")
            raise

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _is_all_none(cells: Sequence[Any]) -> bool:
    return not cells or (cells[0] is None and cells.count(None) == len(cells))


@cache
def _update_by_key(table: Table, names: tuple[str, ...]) -> Update:
    batch = batch_rows(*(table.c[name] for name in names))
    same_key = [key == batch.c[key.name] for key in table.primary_key]
    others = {name: batch.c[name] for name in names if not table.c[name].primary_key}
    return update(table).where(*same_key).values(others)
