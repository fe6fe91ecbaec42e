"""Opens a database by the name that the user gave."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from crawler.errors import DatabaseError, SettingsError
from crawler.store import schema
from crawler.store.database import Database
from crawler.store.locks import run_lock


def is_server(name: str) -> bool:
    if name.startswith(("postgresql://", "postgres://")):
        return True
    if "://" in name:
        raise SettingsError("database: should be a file name or a postgresql:// URL")
    return False


def connect(name: str, create: bool = False, patience: float = 60) -> Database:
    if is_server(name):
        from crawler.store.postgres import Postgres

        return Postgres(name)
    from crawler.store.sqlite import Sqlite

    if Path(name).is_dir():
        raise DatabaseError(f"{name} is a folder, not a database; try {Path(name, 'crawl.db')}")
    if not create and not Path(name).exists():
        raise DatabaseError(f"{name} does not exist; start with `crawler run URL`, or use --db")
    return Sqlite(name, create, patience)


def open_crawl(name: str) -> Database:
    db = connect(name)
    try:
        if not schema.holds_crawl(db):
            raise DatabaseError(f"{db.name} holds no crawl yet; start with `crawler run URL`")
    except BaseException:
        db.close()
        raise
    return db


@contextmanager
def reading(name: str) -> Iterator[Database]:
    """One consistent view of a crawl, which may be running."""
    with open_crawl(name) as db, db.snapshot():
        yield db


def exclusive_use(name: str) -> AbstractContextManager[None]:
    """A file has one supervisor at a time; a server is there to be shared."""
    refusal = f"{name} is in use by another crawl; `crawler status` shows it"
    return nullcontext() if is_server(name) else run_lock(name, refusal)


def holds_sqlite(path: Path) -> bool:
    """Asked of SQLite, since opening the file by other means would drop its locks."""
    if not path.is_file():
        return False
    try:
        with connect(str(path)) as db:
            return bool(db.table_names())
    except DatabaseError:
        return False
