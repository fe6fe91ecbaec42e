"""Opens a database by the name that the user gave."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from crawler.errors import DatabaseError, InUse, SettingsError, missing_extra
from crawler.store import schema, workers
from crawler.store.database import Database
from crawler.store.locks import run_lock
from crawler.store.sqlite import Sqlite


def is_server(name: str) -> bool:
    if name.startswith(("postgresql://", "postgres://")):
        return True
    if "://" in name:
        raise SettingsError("database: should be a file name or a postgresql:// URL")
    return False


def connect(name: str, create: bool = False, patience: float = 60) -> Database:
    if is_server(name):
        try:
            from crawler.store.postgres import Postgres
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        return Postgres(name)
    if Path(name).is_dir():
        raise DatabaseError(f"{name} is a folder, not a database; try {Path(name, 'crawl.db')}")
    if not create and not Path(name).exists():
        raise DatabaseError(f"{name} does not exist; start with `crawler run URL`, or use --db")
    return Sqlite(name, create, patience)


def open_crawl(name: str) -> Database:
    """A crawl to read, in today's format."""
    with ExitStack() as on_error:
        db = on_error.enter_context(connect(name))
        if not schema.holds_crawl(db):
            raise DatabaseError(f"{db.name} holds no crawl yet; start with `crawler run URL`")
        if schema.is_outdated(db):
            _upgrade_for_reading(db)
        on_error.pop_all()
    return db


def _upgrade_for_reading(db: Database) -> None:
    if not isinstance(db, Sqlite):
        upgrade(db)
        return
    try:
        if db.is_writable:
            with exclusive_use(db.name):
                upgrade(db)
            return
    except InUse:
        pass
    # The file is read-only, or an earlier release is crawling into it.
    db.switch_to_private_copy()
    schema.migrate(db)


def upgrade(db: Database) -> None:
    """Bring an older crawl to today's format. The caller has `exclusive_use` of the database."""
    if not (schema.holds_crawl(db) and schema.is_outdated(db)):
        return
    with db.write():
        # Another machine may have done it, and begun to crawl, while this one waited for the lock.
        if not schema.is_outdated(db):
            return
        if is_server(db.name) and workers.living(db):
            raise InUse(f"an earlier release is crawling into {db.name}; stop that first")
        schema.migrate(db)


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
