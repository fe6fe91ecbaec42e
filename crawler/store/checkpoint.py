"""The crawl as it was before a refresh, kept until the refresh is accepted or undone.

The small tables are copied whole. A page's edges, anchors and values move into the checkpoint only
when the page is replaced. Bodies are stored by hash, and none is deleted meanwhile.
"""

from collections.abc import Collection

from crawler.store import hosts
from crawler.store.database import Database, singles

_COPIED = ("frontier", "pages", "previous")
# The tables that hold parts of a page, each with the column that names the page.
PAGE_PARTS = {"edges": "source_id", "anchors": "page_id", "extractions": "page_id"}


def exists(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM checkpoint"))


def take(db: Database) -> None:
    db.run("INSERT INTO checkpoint SELECT id, settings, phase, twins, refreshed_at FROM crawl")
    for table in _COPIED:
        db.run(f"INSERT INTO checkpoint_{table} SELECT * FROM {table}")


def keep_parts(db: Database, page_ids: Collection[int]) -> None:
    """Call before these pages' parts are deleted. Only the first version of each is kept."""
    first_time = db.packed_batch(
        "old.id",
        """FROM batch CROSS JOIN checkpoint_pages old WHERE old.id = batch.id
        AND NOT EXISTS (SELECT 1 FROM checkpoint_replaced WHERE id = old.id)""",
        "id:int",
        singles(page_ids),
    )
    db.run_batch("INSERT INTO checkpoint_replaced SELECT id FROM batch", "id:int", first_time)
    for table, key in PAGE_PARTS.items():
        db.run_batch(
            f"""INSERT INTO checkpoint_{table}
            SELECT * FROM {table} WHERE {key} IN (SELECT id FROM batch)""",
            "id:int",
            first_time,
        )


def restore(db: Database) -> None:
    """No worker may hold a claim."""
    fetched_since = """SELECT id FROM pages EXCEPT SELECT id FROM checkpoint_pages
        UNION SELECT id FROM checkpoint_replaced"""
    for table, key in PAGE_PARTS.items():
        db.run(f"DELETE FROM {table} WHERE {key} IN ({fetched_since})")
    for table in _COPIED:
        db.run(f"DELETE FROM {table}")
    for table in (*_COPIED, *PAGE_PARTS):
        db.run(f"INSERT INTO {table} SELECT * FROM checkpoint_{table}")
    db.run(
        """UPDATE crawl SET settings = old.settings, phase = old.phase, twins = old.twins,
            refreshed_at = old.refreshed_at FROM checkpoint old"""
    )
    db.run("DELETE FROM failures WHERE url_id > (SELECT max(id) FROM frontier)")
    hosts.recount(db)
    discard(db)


def discard(db: Database) -> None:
    db.run("DELETE FROM checkpoint")
    for table in (*_COPIED, *PAGE_PARTS, "replaced"):
        db.run(f"DELETE FROM checkpoint_{table}")
    db.run(
        """DELETE FROM bodies WHERE content_hash IN (SELECT content_hash FROM bodies
            EXCEPT SELECT content_hash FROM pages EXCEPT SELECT content_hash FROM previous)"""
    )
