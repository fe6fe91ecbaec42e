"""Copies a crawl from one database to another, of either kind."""

from itertools import islice

from sqlalchemy import inspect

from crawler.config.model import Settings
from crawler.errors import DatabaseError
from crawler.store import record, schema, workers
from crawler.store.connect import connect, exclusive_use, reading
from crawler.store.database import Database

_KINDS = {int: "int", float: "real", str: "text", bytes: "blob"}


def copy_crawl(source_name: str, target_name: str) -> int:
    """All or nothing. Returns the number of URLs."""
    with (
        reading(source_name) as source,
        exclusive_use(target_name),
        connect(target_name, create=True) as target,
    ):
        if target.table_names():
            raise DatabaseError(f"{target.name} is not empty; copy to a new database")
        target.prepare_for_crawling()
        with target.write():
            copy_tables(source, target)
            # The source's workers do not come along, nor do a mirror's files.
            for worker in workers.leases(target):
                workers.retire(target, Settings(), worker)
            record.update(target, mirror=None)
            target.run("DELETE FROM files")
            return int(target.value("SELECT count(*) FROM frontier"))


def copy_tables(source: Database, target: Database) -> None:
    """The target has no tables of ours, and is in a write transaction."""
    if source.value("SELECT 1 FROM cookies LIMIT 1"):
        target.make_private()
    schema.create(target)
    for table in schema.objects("TABLE"):
        _copy_table(source, target, table)


def _copy_table(source: Database, target: Database, table: str) -> None:
    columns = inspect(source.connection).get_columns(table)
    typed = " ".join(f"{column['name']}:{_KINDS[column['type'].python_type]}" for column in columns)
    rows = source.stream(f"SELECT * FROM {table}")
    while batch := list(islice(rows, 512 if table == "bodies" else 8192)):
        target.run_batch(f"INSERT INTO {table} SELECT * FROM batch", typed, batch)
