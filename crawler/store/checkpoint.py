"""The crawl as it was before a refresh, kept until the refresh is accepted or undone.

The small tables are copied whole. A page's edges, anchors and values move into the checkpoint only
when the page is replaced. Bodies are stored by hash, and none is deleted meanwhile.
"""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Insert, Select, Table, delete, except_, func, insert, select, update

from crawler.store import archive
from crawler.store.database import Database
from crawler.store.expressions import in_batch
from crawler.store.hosts import recount
from crawler.store.tables import (
    CHECKPOINT_OF,
    PAGE_PARTS,
    bodies,
    checkpoint,
    checkpoint_replaced,
    crawl,
    credits,
    failures,
    families,
    frontier,
    marks,
    pages,
    previous,
)

_COPIED_WHOLE = (frontier, pages, previous, families, credits)
_old_pages = CHECKPOINT_OF[pages]


def _copy(rows: Select[Any], target: Table) -> Insert:
    return insert(target).from_select(rows.selected_columns.keys(), rows)


_NOT_YET_REPLACED = select(_old_pages.c.id).where(
    in_batch(_old_pages.c.id),
    ~select(checkpoint_replaced).where(checkpoint_replaced.c.id == _old_pages.c.id).exists(),
)
_KEEP_PARTS = [
    _copy(select(column.table).where(in_batch(column)), CHECKPOINT_OF[column.table])
    for column in PAGE_PARTS
]


def exists(db: Database) -> bool:
    return db.value(select(checkpoint.c.id)) is not None


def take(db: Database) -> None:
    db.run(_copy(select(*(crawl.c[column.name] for column in checkpoint.c)), checkpoint))
    for table in _COPIED_WHOLE:
        db.run(_copy(select(table), CHECKPOINT_OF[table]))


def keep_parts(db: Database, page_ids: Collection[int]) -> None:
    """Call before these pages' parts are deleted. Only the first version of each is kept."""
    ids = [page.id for page in db.rows_for_batch(_NOT_YET_REPLACED, list(page_ids))]
    db.insert(checkpoint_replaced, [{"id": id} for id in ids])
    for statement in _KEEP_PARTS:
        db.run_batch(statement, ids)


def restore(db: Database) -> None:
    """No worker may hold a claim."""
    new_pages = except_(select(pages.c.id), select(_old_pages.c.id))
    for column in PAGE_PARTS:
        for ids in (new_pages, select(checkpoint_replaced.c.id)):
            db.run(delete(column.table).where(column.in_(ids)))
    for table in _COPIED_WHOLE:
        db.run(delete(table))
    for table, saved in CHECKPOINT_OF.items():
        db.run(_copy(select(saved), table))
    db.run(update(crawl).values(db.rows(select(checkpoint))[0]._asdict()))
    last_id = select(func.max(frontier.c.id)).scalar_subquery()
    db.run(delete(failures).where(failures.c.url_id > last_id))
    last_serial = select(func.coalesce(func.max(frontier.c.serial), 0)).scalar_subquery()
    db.run(delete(marks).where(marks.c.serial > last_serial))
    recount(db)
    discard(db)


def discard(db: Database) -> None:
    for table in (checkpoint, checkpoint_replaced, *CHECKPOINT_OF.values()):
        db.run(delete(table))
    unused = except_(*(select(table.c.content_hash) for table in (bodies, pages, previous)))
    db.run(delete(bodies).where(bodies.c.content_hash.in_(unused)))
    archive.drop_unused(db)
