"""The PostgreSQL dialect."""

import json
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import (
    LargeBinary,
    NullPool,
    Select,
    Table,
    column,
    create_engine,
    extract,
    func,
    select,
)
from sqlalchemy.dialects.postgresql import TSVECTOR, Insert, insert

from crawler.errors import ConnectionLost, DatabaseError, SettingsError
from crawler.store.database import Columns, Database
from crawler.store.tables import search_index

_TAKE_WRITE_LOCK = select(func.pg_advisory_xact_lock(int.from_bytes(b"crawler")))
_NOW = select(extract("epoch", func.clock_timestamp()))
_MOST_ROWS = 20_000
# How ts_rank allows for the length of a text.
_BY_LOG_OF_LENGTH = 1
_DEFAULT_OPTIONS = {
    "connect_timeout": 10,
    # Notice a cut network, which would otherwise look like a slow answer for ever.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
_CRAWLING_SETTINGS = (
    # As on SQLite: a crash of the server can cost the last commits, never integrity.
    "synchronous_commit = off",
    # Statistics lag far behind a growing crawl, and every statement has an index to use.
    "enable_seqscan = off",
    "enable_hashjoin = off",
    "enable_mergejoin = off",
    "enable_bitmapscan = off",
    "jit = off",
)
# A lost connection, a shutdown, and the timeout of an idle transaction.
_LOST = ("08", "57P", "25P03")
# A deadlock and a duplicate key come of writing a page whose claim is being lost. Connecting
# anew drops that page.
_LOST_CLAIM = ("40P01", "23505")
_PASSWORD = re.compile(r"(\w+://[^:/@]*):([^@]*)@")
_PASSWORD_PARAMETER = re.compile(r"(?<=[?&])(ssl)?password=[^&]*&?")


class Postgres(Database):
    """A database on a server, with an advisory lock as its write lock."""

    locks_late = True

    def __init__(self, address: str) -> None:
        self.name, options = _read_address(address)
        # What each write transaction sets. A pooler would not keep a session's settings.
        self._settings: list[str] = []
        engine = create_engine(
            "postgresql+psycopg://",
            creator=lambda: _connect(options),
            poolclass=NullPool,
            isolation_level="AUTOCOMMIT",
            use_native_hstore=False,
        )
        with self.explained():
            self.connection = engine.connect()

    def now(self) -> float:
        return float(self.value(_NOW))

    def ranked_matches(self, phrases: list[str]) -> Select[Any]:
        index = search_index.c
        vector = column("vector", TSVECTOR)
        query = func.plainto_tsquery("simple", " ".join(phrases))
        score = func.ts_rank(vector, query, _BY_LOG_OF_LENGTH)
        found = select(index.rowid.label("id"), score.label("score")).where(vector.op("@@")(query))
        # A vector forgets the places of words late in a long text, so it cannot find phrases.
        text = " " + index.title + " . " + index.words + " "
        return found.where(*(text.contains(f" {each} ") for each in phrases if " " in each))

    def check_suitable(self) -> None:
        encoding = self.value(select(func.current_setting("server_encoding")))
        if encoding != "UTF8":
            raise DatabaseError(
                f"{self.name} has the encoding {encoding}, which cannot hold every page's text. "
                "Create the database with ENCODING 'UTF8' TEMPLATE template0"
            )

    def prepare_for_crawling(self, lease: float = 600) -> None:
        # A machine that is cut off while it holds the write lock must lose it, and before the
        # leases of those that wait for the lock run out.
        idle_seconds = min(lease, 86_400) / 2
        timeout = f"idle_in_transaction_session_timeout = {1000 * idle_seconds:.0f}"
        self._settings = [f"SET LOCAL {setting}" for setting in (*_CRAWLING_SETTINGS, timeout)]

    @contextmanager
    def write(self, patience: float | None = None) -> Iterator[None]:
        with self.write_locking_late():
            self.lock()
            yield

    def write_locking_late(self) -> AbstractContextManager[None]:
        # Whatever the server's default is, a writer must see what the last lock holder committed.
        return self._transaction(
            ";".join(["BEGIN ISOLATION LEVEL READ COMMITTED", *self._settings])
        )

    def lock(self) -> None:
        self.value(_TAKE_WRITE_LOCK)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ")

    def make_private(self) -> None:
        """Tables are private to their owner already."""

    def erase_deleted(self) -> None:
        # Unlike DELETE, this removes the table's file.
        self.run_sql("TRUNCATE cookies")

    def _dialect_insert(self, table: Table) -> Insert:
        return insert(table)

    def _bulk_sources(
        self, table: Table, columns: Columns
    ) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
        """Columns travel as JSON arrays: Python writes those far faster than the driver's own."""
        arrays, cells, packers = [], [], []
        for name in columns:
            kind = table.c[name].type
            is_binary = isinstance(kind, LargeBinary)
            arrays.append(
                "unnest(%b::bytea[])" if is_binary else "json_array_elements_text(%s::json)"
            )
            cells.append(f"CAST(c.{name} AS {kind.compile(self.connection.dialect)})")
            packers.append(list if is_binary else json.dumps)
        names = ", ".join(columns)
        source = f"""WITH new ({names}) AS (
            SELECT {", ".join(cells)} FROM ROWS FROM ({", ".join(arrays)}) c ({names}))"""
        for start in range(0, len(next(iter(columns.values()))), _MOST_ROWS):
            parts = [cells[start : start + _MOST_ROWS] for cells in columns.values()]
            yield source, "", tuple(pack(part) for pack, part in zip(packers, parts, strict=True))

    def _explain(self, error: BaseException) -> DatabaseError:
        message = f"{self.name}: {str(error).splitlines()[0]}"
        code = getattr(error, "sqlstate", None)
        if code is None:
            is_lost = isinstance(error, psycopg.OperationalError)
        else:
            is_lost = code.startswith(_LOST + _LOST_CLAIM)
        return ConnectionLost(message) if is_lost else DatabaseError(message)


def _read_address(address: str) -> tuple[str, dict[str, Any]]:
    """The URL without its passwords, and libpq's options. libpq reads it, so any form works."""
    options: dict[str, Any] = {}
    # The password is taken out first, because libpq's messages quote what it cannot read.
    if found := _PASSWORD.match(address):
        options["password"] = unquote(found[2])
        rest = address[found.end() :]
        if "@" in rest.partition("?")[0]:
            raise SettingsError("database: write an @ in the password as %40")
        address = f"{found[1]}@{rest}"
    try:
        options |= conninfo_to_dict(address)
    except psycopg.Error:
        raise SettingsError("database: not a valid postgresql:// URL") from None
    name = _PASSWORD_PARAMETER.sub("", address).rstrip("?&")
    return name, _DEFAULT_OPTIONS | options | {"client_encoding": "utf8"}


def _connect(options: dict[str, Any]) -> psycopg.Connection[Any]:
    connection = psycopg.connect(**options, autocommit=True)
    # A pooler makes up its own process ids, and may run each transaction on another server
    # process, where a prepared statement is unknown.
    if connection.execute("SELECT pg_backend_pid()").fetchone() != (connection.info.backend_pid,):
        connection.prepare_threshold = None
    return connection
