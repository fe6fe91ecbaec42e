"""The PostgreSQL dialect."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from crawler.errors import ConnectionLost, DatabaseError, SettingsError, missing_extra
from crawler.store.database import Columns, Database, Row

_WRITE_LOCK = 0x637261776C6572
_TYPES = {"int": "bigint", "real": "float8", "text": "text", "blob": "bytea"}
_MOST_ROWS = 20_000
_CONNECTION = {
    "connect_timeout": 10,
    # Notice a cut network, which would otherwise look like a slow answer for ever.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "client_encoding": "utf8",
}


@lru_cache(maxsize=128)
def _unnest_clause(columns: str) -> str:
    """Columns travel as JSON arrays: Python writes those far faster than the driver's own."""
    pairs = [column.split(":") for column in columns.split()]
    sources = ", ".join(
        "unnest(CAST(%b AS bytea[]))"
        if kind == "blob"
        else "json_array_elements_text(CAST(%s AS json))"
        for _, kind in pairs
    )
    typed = ", ".join(f"CAST(c.{name} AS {_TYPES[kind]}) AS {name}" for name, kind in pairs)
    names = ", ".join(name for name, _ in pairs)
    return f"WITH batch AS (SELECT {typed} FROM ROWS FROM ({sources}) c ({names})) "


class Postgres(Database):
    dialect = "postgresql"
    locks_late = True
    _marker = "%s"
    _json_row = "json_build_array"
    _json_rows = "json_agg"
    in_subquery = "= ANY (ARRAY({}))"
    bytewise = 'COLLATE "C"'
    utc_text = """to_char({} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""

    def __init__(self, address: str) -> None:
        try:
            url = make_url(address).set(drivername="postgresql+psycopg")
        except (ArgumentError, ValueError):
            raise SettingsError("database: not a valid postgresql:// URL") from None
        if "@" in (url.host or ""):
            raise SettingsError("database: write an @ in the password as %40")
        public = url._replace(drivername="postgresql", password=None)
        self.name = str(public.difference_update_query(["password", "sslpassword"]))
        self._cursors = count()
        try:
            self.connection = create_engine(
                url, poolclass=NullPool, isolation_level="AUTOCOMMIT", connect_args=_CONNECTION
            ).connect()
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        except DBAPIError as error:
            raise self._explain(error.orig or error) from None

    def now(self) -> float:
        return float(self.value("SELECT extract(epoch FROM clock_timestamp())"))

    def table_names(self) -> set[str]:
        sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        return {name for (name,) in self.rows(sql)}

    def prepare_for_crawling(self, lease: float = 600) -> None:
        for setting in (
            # As on SQLite: a crash of the server can cost the last commits, never integrity.
            "synchronous_commit = off",
            # Statistics lag far behind a growing crawl, and every statement has an index to use.
            "enable_seqscan = off",
            "enable_hashjoin = off",
            "enable_mergejoin = off",
            "enable_bitmapscan = off",
            "jit = off",
            # A machine that is cut off while it holds the write lock must lose it, and
            # before the leases of those that wait for the lock run out.
            f"idle_in_transaction_session_timeout = {min(lease, 86_400) * 500:.0f}",
        ):
            self.run(f"SET {setting}")

    @contextmanager
    def write(self, patience: float | None = None) -> Iterator[None]:
        with self._transaction("BEGIN"):
            self.lock()
            yield

    def write_locking_late(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def lock(self) -> None:
        self.value(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ")

    def rows(self, sql: str, /, **named: Any) -> list[Row]:
        return list(super().stream(sql, **named))

    def stream(self, sql: str, /, **named: Any) -> Iterator[Row]:
        # The driver would otherwise hold the whole result in memory.
        cursor = f"rows_{next(self._cursors)}"
        self.run(f"DECLARE {cursor} NO SCROLL CURSOR WITH HOLD FOR {sql}", **named)
        while rows := self.rows(f"FETCH 2000 FROM {cursor}"):
            yield from rows
        self.run(f"CLOSE {cursor}")

    def json_list(self, value: str, order: str) -> str:
        return f"coalesce(json_agg({value} ORDER BY {order}), '[]')"

    def make_private(self) -> None:
        """Tables are private to their owner already."""

    def erase_deleted(self) -> None:
        # Unlike DELETE, this removes the table's file.
        self.run("TRUNCATE cookies")

    def _batches(self, columns: str, values: Columns) -> Iterator[tuple[str, list[Any]]]:
        packers = [list if name.endswith(":blob") else json.dumps for name in columns.split()]
        for start in range(0, len(values[0]), _MOST_ROWS):
            parts = [column[start : start + _MOST_ROWS] for column in values]
            yield _unnest_clause(columns), [pack(p) for pack, p in zip(packers, parts, strict=True)]

    def _explain(self, error: BaseException) -> DatabaseError:
        # No code means no answer; 08 is a lost connection, 57P a shutdown, 25P03 the timeout above.
        # 40P01 and 23505 come of writing a page whose claim is being lost: the next try drops it.
        code = getattr(error, "sqlstate", None)
        gone = type(error).__name__ == "OperationalError" and code is None
        lost = gone or (code or "").startswith(("08", "57P", "25P03", "40P01", "23505"))
        message = f"{self.name}: {str(error).splitlines()[0]}"
        return ConnectionLost(message) if lost else DatabaseError(message)
