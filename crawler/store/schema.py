"""Creates, recognises and upgrades the schema that `migrations/` defines."""

from pathlib import Path
from string import Template

from sqlalchemy import Column, MetaData, String, Table, insert, select
from sqlalchemy.schema import CreateTable, DropTable

from crawler.errors import DatabaseError
from crawler.store import tables
from crawler.store.database import Database

_PACKAGE = Path(__file__).parent.parent
# Inside the package when installed from a wheel; beside it in a checkout.
MIGRATIONS = next(
    folder
    for folder in (_PACKAGE / "_migrations", _PACKAGE.parent / "migrations")
    if folder.is_dir()
)

_alembic_version = Table(
    "alembic_version", MetaData(), Column("version_num", String(32), primary_key=True)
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
    **{
        f"item_{n}": (f"json_extract(each_name.value, '$[{n}]')", f"each_name.value::json ->> {n}")
        for n in range(3)
    },
    # The words come split and folded. PostgreSQL's vector has room for only so much of a text.
    "create_search_index": (
        "CREATE VIRTUAL TABLE search_index USING fts5(title, words, tokenize = 'ascii')",
        """CREATE TABLE search_index (
            rowid BIGINT PRIMARY KEY, title TEXT, words TEXT,
            vector tsvector GENERATED ALWAYS AS (
                setweight(to_tsvector('simple', title), 'A')
                || to_tsvector('simple', left(words, 500000))
            ) STORED
        )""",
    ),
    "index_search_index": ("", "CREATE INDEX search_by_word ON search_index USING gin (vector)"),
    "fetched_at": ("datetime(p.fetched_at, 'unixepoch')", "to_timestamp(p.fetched_at)"),
    # Each planner counts links only when asked for them, but each needs its own phrasing.
    "inlinks": ("(SELECT inlinks FROM counts WHERE target_id = f.id)", "counts.inlinks"),
    "join_counts": ("", "LEFT JOIN counts ON counts.target_id = f.id"),
}


def script_statements(script: Path, dialect: str) -> list[str]:
    column = ("sqlite", "postgresql").index(dialect)
    words = {word: spellings[column] for word, spellings in _WORDS.items()}
    text = Template(script.read_text()).substitute(words)
    return [statement.strip() for statement in text.split(";\n") if statement.strip()]


def _scripts() -> dict[str, Path]:
    return {path.name[:4]: path for path in sorted((MIGRATIONS / "versions").glob("*.sql"))}


def create(db: Database) -> None:
    """Run the scripts as Alembic would, without the time that importing it takes."""
    db.check_suitable()
    scripts = _scripts()
    for script in scripts.values():
        for statement in script_statements(script, db.connection.dialect.name):
            db.run_sql(statement)
    db.run(CreateTable(_alembic_version))
    db.run(insert(_alembic_version).values(version_num=max(scripts)))


def drop(db: Database) -> None:
    for view in reversed(tables.views.tables):
        db.run_sql(f"DROP VIEW IF EXISTS {view}")
    for table in [*tables.metadata.tables.values(), tables.search_index, _alembic_version]:
        db.run(DropTable(table, if_exists=True))


def holds_crawl(db: Database) -> bool:
    """False for an empty database. Refuses a foreign or newer one."""
    names = db.table_names()
    if not names:
        return False
    if not {_alembic_version.name, tables.crawl.name, tables.frontier.name} <= names:
        raise DatabaseError(f"{db.name} is not a crawler database; choose another with --db")
    if _revision(db) not in _scripts():
        raise DatabaseError(f"{db.name} was written by a newer crawler; upgrade to open it")
    return True


def is_outdated(db: Database) -> bool:
    return _revision(db) != max(_scripts())


def _revision(db: Database) -> str:
    return str(db.value(select(_alembic_version.c.version_num)))


def migrate(db: Database, revision: str = "head") -> None:
    """Call it inside a transaction, so that a kill leaves the old format whole."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db.connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with db.explained():
        command.upgrade(config, revision)
