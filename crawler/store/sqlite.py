"""The SQLite dialect."""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import NullPool, Select, Table, Text, create_engine, func, literal_column, select
from sqlalchemy.dialects.sqlite import Insert, insert

from crawler.errors import Busy, DatabaseError
from crawler.store.database import Columns, Database
from crawler.store.locks import open_lock, side_file, try_lock
from crawler.store.tables import search_index

_OLDEST_VERSION = (3, 35)
_MOST_ROWS = 512
_WEIGHT_OF_TITLE = 10
_CRAWLING_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = NORMAL",
    "secure_delete = ON",
    # A page that several commits rewrite is copied from the log only once.
    "wal_autocheckpoint = 32000",
    "journal_size_limit = 268435456",
    # A batch that outgrows the cache would read and write pages twice.
    "cache_size = -32000",
    "temp_store = MEMORY",
)
_ADVICE = {
    "SQLITE_FULL": "the disk is full. Free some space, then resume",
    "SQLITE_IOERR": "a write failed, perhaps on a full disk. Mend that, then resume",
    "SQLITE_READONLY": "it is read-only. Make it and its folder writable, then resume",
    "SQLITE_CANTOPEN": "it cannot be opened. Check that its folder exists and is writable",
    "SQLITE_BUSY": "another program keeps it locked. End that transaction, then resume",
    "SQLITE_NOTADB": "this is not a crawler database; choose another with --db",
}


@lru_cache(maxsize=512)
def _values_clause(names: tuple[str, ...], rows: int) -> str:
    row = f"({','.join('?' * len(names))})"
    return f"WITH new ({','.join(names)}) AS (VALUES {','.join([row] * rows)})"


class Sqlite(Database):
    """A database in a file, with a side file as its write lock."""

    def __init__(self, name: str, create: bool = False, patience: float = 60) -> None:
        self.name = name
        self.path = Path(name).resolve()
        self._lock: int | None = None
        self.is_private = False
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise DatabaseError(f"SQLite 3.35 or later is needed, not {sqlite3.sqlite_version}")
        self.is_writable = os.access(self.path, os.W_OK) and os.access(self.path.parent, os.W_OK)
        options = "mode=rwc" if create else "mode=rw"
        if not self.is_writable and self.path.exists() and not side_file(name, "wal").exists():
            # SQLite would fail to make its side files, or leave read-only ones behind.
            options = "immutable=1"
        self._open(f"{self.path.as_uri()}?{options}", patience)

    def _open(self, uri: str, patience: float) -> None:
        def connect() -> sqlite3.Connection:
            self._driver = sqlite3.connect(
                uri, timeout=patience, uri=True, cached_statements=512, check_same_thread=False
            )
            return self._driver

        engine = create_engine(
            "sqlite://", creator=connect, poolclass=NullPool, isolation_level="AUTOCOMMIT"
        )
        with self.explained():
            self.connection = engine.connect()

    def switch_to_private_copy(self) -> None:
        """Go on with a temporary copy, which nobody else sees and which is gone once it closes."""
        if self.is_private:
            return
        self.is_private = True
        original = self._driver
        with closing(self.connection):
            self._open("", patience=0)
            try:
                original.backup(self._driver)
            except sqlite3.Error as error:
                raise self._explain(error) from None

    def now(self) -> float:
        return time.time()

    def ranked_matches(self, phrases: list[str]) -> Select[Any]:
        index = literal_column(search_index.name, Text)
        score = -func.bm25(index, _WEIGHT_OF_TITLE, 1)
        query = " ".join(f'"{phrase}"' for phrase in phrases)
        found = select(search_index.c.rowid.label("id"), score.label("score"))
        return found.where(index.match(query))

    def check_suitable(self) -> None:
        """Any file will do."""

    def prepare_for_crawling(self, lease: float = 600) -> None:
        for pragma in _CRAWLING_PRAGMAS:
            self.run_sql(f"PRAGMA {pragma}").close()

    def lock(self) -> None:
        """Every write transaction has it from its start."""

    @contextmanager
    def _locked(self, patience: float | None = None) -> Iterator[None]:
        # Before 3.51.3, SQLite can lose commits if one connection writes while another
        # checkpoints. Checkpoints happen inside COMMIT, so this lock covers both.
        if self.is_private:
            yield
            return
        if self._lock is None:
            self._lock = open_lock(self.name, "write")
        if patience is None:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        elif not try_lock(self._lock, patience):
            raise Busy(f"{self.name} is being written")
        try:
            yield
        finally:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    @contextmanager
    def write(self, patience: float | None = None) -> Iterator[None]:
        with self._locked(patience), self._transaction("BEGIN IMMEDIATE"):
            yield

    def snapshot(self) -> AbstractContextManager[None]:
        # Reports look up the targets of links all over the frontier.
        self.run_sql("PRAGMA cache_size = -64000")
        return self._transaction("BEGIN")

    def make_private(self) -> None:
        for path in (self.path, side_file(self.name, "wal"), side_file(self.name, "shm")):
            with suppress(FileNotFoundError):
                path.chmod(0o600)

    def erase_deleted(self) -> None:
        with self._locked():
            # A long reader must not hold up the end of the crawl; its exit removes the log.
            self.run_sql("PRAGMA busy_timeout = 2000").close()
            self.run_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()

    def _dialect_insert(self, table: Table) -> Insert:
        return insert(table)

    def _bulk_sources(
        self, table: Table, columns: Columns
    ) -> Iterator[tuple[str, str, tuple[Any, ...]]]:
        width = len(columns)
        total = len(next(iter(columns.values())))
        for start in range(0, total, _MOST_ROWS):
            count = min(_MOST_ROWS, total - start)
            # Padding to a power of two keeps the statements few, so that they stay compiled.
            padded = 1 << (count - 1).bit_length()
            cells = [0] * (width * padded)
            for place, column in enumerate(columns.values()):
                cells[place : width * count : width] = column[start : start + count]
            yield _values_clause(tuple(columns), padded), "LIMIT ?", (*cells, count)

    def _explain(self, error: BaseException) -> DatabaseError:
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
        kind = Busy if code == "SQLITE_BUSY" else DatabaseError
        return kind(f"{self.name}: {_ADVICE.get(code, error)}")

    def close(self) -> None:
        super().close()
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None
