"""Writes the answers themselves: pages, anchors, bodies and extracted values."""

import json
from collections.abc import Collection, Mapping
from dataclasses import fields
from operator import attrgetter
from typing import Any

from sqlalchemy import delete

from crawler.model import FetchedPage, Outcome, PageTask, Parsed, Revalidation
from crawler.store import archive, checkpoint
from crawler.store.database import Database
from crawler.store.expressions import in_batch
from crawler.store.tables import PAGE_PARTS, anchors, bodies, extractions, pages

_FIELD_PATHS = {field.name: f"parsed.{field.name}" for field in fields(Parsed)} | {
    name: name for name in [*(field.name for field in fields(FetchedPage)), "payload_hash"]
}
# For each column of `pages` that has a field of the same name, how to read it from a FetchedPage.
_GETTERS = {name: attrgetter(path) for name, path in _FIELD_PATHS.items() if name in pages.c}
_FLAGS = ("noindex", "nofollow", "in_scope")
_REVALIDATED = [field.name for field in fields(Revalidation)]
_DELETE_PARTS = [delete(column.table).where(in_batch(column)) for column in PAGE_PARTS]
_DELETE_PAGES = delete(pages).where(in_batch(pages.c.id))


def store(db: Database, outcomes: list[Outcome[PageTask]]) -> None:
    """A new answer replaces the old one, a skip drops it, and a failure leaves it as it is."""
    if not outcomes:
        return
    now = db.now()
    replacing = [outcome for outcome in outcomes if outcome.page or outcome.verdict == "skipped"]
    forget(db, [outcome.task.id for outcome in replacing if outcome.task.old_status])
    _insert(db, outcomes, now)
    unchanged = [
        {"id": outcome.task.id, "fetched_at": now}
        | {name: getattr(outcome.revalidation, name) for name in _REVALIDATED}
        for outcome in outcomes
        if outcome.revalidation
    ]
    db.update(pages, unchanged)


def forget(db: Database, ids: Collection[int], keep_answer: bool = False) -> None:
    checkpoint.keep_parts(db, ids)
    for statement in _DELETE_PARTS:
        db.run_batch(statement, list(ids))
    if not keep_answer:
        db.run_batch(_DELETE_PAGES, list(ids))


def _insert(db: Database, outcomes: list[Outcome[PageTask]], now: float) -> None:
    fetched = {outcome.task.id: outcome.page for outcome in outcomes if outcome.page}
    columns: dict[str, list[Any]] = {
        "id": list(fetched),
        "fetched_at": [now] * len(fetched),
        "elapsed_ms": [round(1000 * (o.elapsed - o.page.held_up)) for o in outcomes if o.page],
    }
    for name, getter in _GETTERS.items():
        columns[name] = list(map(getter, fetched.values()))
    for name in _FLAGS:
        columns[name] = list(map(int, columns[name]))
    db.insert_columns(pages, columns)

    named = {id: page.parsed.anchors for id, page in fetched.items()}
    db.insert(
        anchors,
        [{"page_id": id, "names": json.dumps(n)} for id, n in named.items() if n is not None],
    )
    _insert_values(db, {id: page.parsed.values for id, page in fetched.items()})
    data = {str(page.content_hash): page.compressed for page in fetched.values() if page.compressed}
    # In one order for all workers, or two could each wait for a body that the other has.
    rows = [{"content_hash": digest, "data": data[digest]} for digest in sorted(data)]
    db.insert(bodies, rows, skip_existing=True)
    archive.save(db, (page.payload for page in fetched.values() if page.payload))


def replace_values(db: Database, values: Mapping[int, Mapping[str, list[str]]]) -> None:
    """Set the extracted values of these pages."""
    checkpoint.keep_parts(db, values)
    db.run_batch(delete(extractions).where(in_batch(extractions.c.page_id)), list(values))
    _insert_values(db, values)


def _insert_values(db: Database, values: Mapping[int, Mapping[str, list[str]]]) -> None:
    rows = [
        {"page_id": id, "name": name, "position": position, "value": value}
        for id, by_name in values.items()
        for name, found in by_name.items()
        for position, value in enumerate(found)
    ]
    db.insert(extractions, rows)
