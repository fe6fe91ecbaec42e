"""Locks on side files of a SQLite database. The database's own files are SQLite's to open."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from crawler.errors import DatabaseError, InUse

# Long enough for the workers of a killed supervisor to notice and leave.
_PATIENCE = 1.0


def side_file(database: str, suffix: str) -> Path:
    return Path(f"{Path(database).resolve()}-{suffix}")


def open_lock(database: str, suffix: str) -> int:
    try:
        return os.open(side_file(database, suffix), os.O_RDONLY | os.O_CREAT, 0o666)
    except OSError as error:
        raise DatabaseError(f"{database}: cannot write in its folder: {error.strerror}") from None


def try_lock(lock: int, patience: float) -> bool:
    give_up = time.monotonic() + patience
    while time.monotonic() < give_up:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        time.sleep(0.002)
    return False


def _take_run_lock(database: str, refusal: str) -> int:
    while True:
        lock = open_lock(database, "run")
        locked = try_lock(lock, _PATIENCE)
        # The last holder may have removed the file since it was opened.
        with suppress(FileNotFoundError):
            if locked and os.path.samestat(os.fstat(lock), side_file(database, "run").stat()):
                return lock
        os.close(lock)
        if not locked:
            raise InUse(refusal)


@contextmanager
def run_lock(database: str, refusal: str) -> Iterator[None]:
    """Held by a supervisor and inherited by its workers, so it lasts until all are gone."""
    lock = _take_run_lock(database, refusal)
    os.set_inheritable(lock, True)
    try:
        yield
    finally:
        for suffix in ("write", "run"):
            with suppress(OSError):
                side_file(database, suffix).unlink()
        os.close(lock)


def wait_until_free(database: str, patience: float = 10) -> None:
    lock = open_lock(database, "run")
    try_lock(lock, patience)
    os.close(lock)


def remove_database(database: str) -> None:
    for path in (side_file(database, "wal"), side_file(database, "shm"), Path(database)):
        path.unlink(missing_ok=True)
