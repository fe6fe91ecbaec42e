"""What a mirror has saved, and which files it has written."""

from collections.abc import Collection
from itertools import starmap
from typing import NamedTuple

from sqlalchemy import delete, select, tuple_

from crawler.model import Saved
from crawler.store.database import Database
from crawler.store.expressions import batch_rows, select_fields
from crawler.store.tables import HAS_BODY, IS_REDIRECT, edges, files, frontier, in_state, pages


class Written(NamedTuple):
    """One version of a file that the mirror has written."""

    path: str
    digest: str
    page_id: int
    recipe: str


_SAVED = (
    select_fields(Saved, frontier, pages, is_stored=HAS_BODY)
    .join_from(frontier, pages, pages.c.id == frontier.c.id)
    # A page that a refresh had no budget left for is still there.
    .where(~in_state("skipped") | frontier.c.reason.in_(["max_pages", "max_pages_per_host"]))
    # The views of an app are all drawn from one file.
    .where(~frontier.c.url.contains("#"))
    .where(pages.c.status < 300, pages.c.status != 204, pages.c.content_hash.is_not(None))
)


def saved(db: Database) -> list[Saved]:
    return list(starmap(Saved, db.rows(_SAVED)))


def saved_in_commits(db: Database, first: int, last: int) -> list[Saved]:
    return list(starmap(Saved, db.rows(_SAVED.where(frontier.c.serial.between(first, last)))))


def redirect_hops(db: Database) -> dict[str, tuple[str, str | None]]:
    """The next URL and fragment of each HTTP redirect."""
    rows = db.rows(
        select(frontier.c.url, pages.c.location, edges.c.fragment)
        .join_from(edges, frontier, frontier.c.id == edges.c.source_id)
        .join(pages, pages.c.id == frontier.c.id)
        .where(IS_REDIRECT, pages.c.status >= 300)
    )
    return {row.url: (row.location, row.fragment) for row in rows}


def written(db: Database) -> list[Written]:
    return list(starmap(Written, db.rows(select_fields(Written, files))))


def add(db: Database, new: Collection[Written]) -> None:
    db.upsert(files, [file._asdict() for file in new])


def forget(db: Database, old: Collection[Written]) -> None:
    key = tuple_(files.c.path, files.c.digest)
    statement = delete(files).where(key.in_(select(batch_rows(files.c.path, files.c.digest))))
    db.run_batch(statement, [file._asdict() for file in old])
