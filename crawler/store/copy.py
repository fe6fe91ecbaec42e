"""Copies a crawl from one database to another, of either kind."""

from itertools import islice

from sqlalchemy import delete, func, select

from crawler.config.model import Settings
from crawler.errors import DatabaseError
from crawler.store import analysis, record, schema, tables, workers
from crawler.store.connect import connect, exclusive_use, reading
from crawler.store.database import Database

_ROWS_AT_ONCE = 8192
_FEWER_AT_ONCE = {tables.bodies: 512, tables.payloads: 16}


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
            target.run(delete(tables.files))
            return int(target.value(select(func.count()).select_from(tables.frontier)))


def copy_tables(source: Database, target: Database) -> None:
    """The target has no tables of ours, and is in a write transaction."""
    if source.rows(select(tables.cookies).limit(1)):
        target.make_private()
    schema.create(target)
    for table in tables.metadata.tables.values():
        at_once = _FEWER_AT_ONCE.get(table, _ROWS_AT_ONCE)
        rows = source.stream(select(table).execution_options(yield_per=at_once))
        while batch := list(islice(rows, at_once)):
            columns = zip(*batch, strict=True)
            target.insert_columns(table, dict(zip(table.c.keys(), columns, strict=True)))
    analysis.drop_search_index(target)
