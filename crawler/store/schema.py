"""Creates, recognises and upgrades the schema that `migrations/` defines."""

import re
from pathlib import Path
from string import Template

from crawler.errors import DatabaseError
from crawler.store.database import Database

_PACKAGE = Path(__file__).parent.parent
# Inside the package when installed from a wheel; beside it in a checkout.
MIGRATIONS = next(
    folder
    for folder in (_PACKAGE / "_migrations", _PACKAGE.parent / "migrations")
    if folder.is_dir()
)

# What the scripts' $words become on (SQLite, PostgreSQL).
_WORDS = {
    "int": ("INTEGER", "BIGINT"),
    "real": ("REAL", "DOUBLE PRECISION"),
    "blob": ("BLOB", "BYTEA"),
    "without_rowid": ("WITHOUT ROWID", ""),
    # A B-tree on PostgreSQL cannot hold long values; the write lock keeps them unique there.
    "unique": ("UNIQUE", ""),
    "hashed": ("", "USING hash "),
    "materialized": ("MATERIALIZED", ""),
    # Kept in the file, for the sqlite3 shell: with its own 2 MB, `links` takes twice as long.
    "suggest_cache": ("PRAGMA default_cache_size = 16000", ""),
    "find": ("instr", "strpos"),
    "each_name": ("json_each(a.names)", "json_array_elements_text(a.names::json)"),
    "fetched_at": ("datetime(p.fetched_at, 'unixepoch')", "to_timestamp(p.fetched_at)"),
    # Each planner counts links only when asked for them, but each needs its own phrasing.
    "inlinks": ("(SELECT inlinks FROM counts WHERE target_id = f.id)", "counts.inlinks"),
    "join_counts": ("", "LEFT JOIN counts ON counts.target_id = f.id"),
}


def script_statements(script: Path, dialect: str) -> list[str]:
    words = {word: forms[dialect != "sqlite"] for word, forms in _WORDS.items()}
    text = Template(script.read_text()).substitute(words)
    return [statement.strip() for statement in text.split(";\n") if statement.strip()]


def _scripts() -> dict[str, Path]:
    return {path.name[:4]: path for path in sorted((MIGRATIONS / "versions").glob("*.sql"))}


def objects(kind: str) -> list[str]:
    """The names of our TABLEs or VIEWs, in order of creation."""
    text = "".join(script.read_text() for script in _scripts().values())
    return list(dict.fromkeys(re.findall(rf"CREATE {kind} (\w+)", text)))


def create(db: Database) -> None:
    """Run the scripts as Alembic would, without the time that importing it takes."""
    scripts = _scripts()
    for script in scripts.values():
        for statement in script_statements(script, db.dialect):
            db.connection.exec_driver_sql(statement)
    db.run("CREATE TABLE alembic_version (version_num VARCHAR(32) PRIMARY KEY)")
    db.run("INSERT INTO alembic_version VALUES (:revision)", revision=max(scripts))


def drop(db: Database) -> None:
    for view in reversed(objects("VIEW")):
        db.run(f"DROP VIEW IF EXISTS {view}")
    for table in [*objects("TABLE"), "alembic_version"]:
        db.run(f"DROP TABLE IF EXISTS {table}")


def holds_crawl(db: Database) -> bool:
    """False for an empty database. Refuses a foreign or newer one, and upgrades an older one."""
    tables = db.table_names()
    if not tables:
        return False
    if not {"alembic_version", "crawl", "frontier"} <= tables:
        raise DatabaseError(f"{db.name} is not a crawler database; choose another with --db")
    revision = db.value("SELECT version_num FROM alembic_version")
    if revision not in _scripts():
        raise DatabaseError(f"{db.name} was written by a newer crawler; upgrade to open it")
    if revision != max(_scripts()):
        with db.write():
            migrate(db)
    return True


def migrate(db: Database) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
