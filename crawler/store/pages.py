"""Writes the answers themselves: pages, anchors, bodies and extracted values."""

import json
from collections.abc import Collection, Mapping

from crawler.model import Outcome
from crawler.store import checkpoint
from crawler.store.database import Database, Row, singles

_PAGE_COLUMNS = """id:int status:int content_type:text encoding:text title:text size:int
    content_hash:text canonical:text noindex:int nofollow:int location:text in_scope:int
    headers:text etag:text last_modified:text fetched_at:real elapsed_ms:int login_form:text"""


def forget(db: Database, ids: Collection[int], keep_answer: bool = False) -> None:
    checkpoint.keep_parts(db, ids)
    parts = checkpoint.PAGE_PARTS
    for table, key in (parts if keep_answer else parts | {"pages": "id"}).items():
        sql = f"DELETE FROM {table} WHERE {key} IN (SELECT id FROM batch)"
        db.run_batch(sql, "id:int", singles(ids))


def insert(db: Database, outcomes: list[Outcome], now: float) -> None:
    answers = [(outcome, outcome.page) for outcome in outcomes if outcome.page]
    pages: list[Row] = []
    anchors: list[Row] = []
    for outcome, page in answers:
        id, parsed = outcome.task.id, page.parsed
        pages.append(
            (
                *(id, outcome.status, page.media_type, parsed.encoding, parsed.title, page.size),
                *(page.content_hash, parsed.canonical, int(parsed.noindex), int(parsed.nofollow)),
                *(page.location, int(page.in_scope), page.headers, page.etag, page.last_modified),
                *(now, round((outcome.elapsed - page.held_up) * 1000), parsed.login_form),
            )
        )
        if parsed.anchors is not None:
            anchors.append((id, json.dumps(parsed.anchors)))
    db.run_batch("INSERT INTO pages SELECT * FROM batch", _PAGE_COLUMNS, pages)
    db.run_batch("INSERT INTO anchors SELECT * FROM batch", "id:int names:text", anchors)
    _insert_values(db, {outcome.task.id: page.parsed.values for outcome, page in answers})
    db.run_batch(
        "INSERT INTO bodies SELECT * FROM batch WHERE true ON CONFLICT DO NOTHING",
        "content_hash:text data:blob",
        # In one order for all workers, or two could each wait for a body that the other has.
        sorted((page.content_hash, page.compressed) for _, page in answers if page.compressed),
    )


def touch(db: Database, outcomes: list[Outcome], now: float) -> None:
    db.run_batch(
        """UPDATE pages SET fetched_at = :now, etag = batch.etag, last_modified = batch.modified
        FROM batch WHERE pages.id = batch.id""",
        "id:int etag:text modified:text",
        [(o.task.id, o.task.etag, o.task.last_modified) for o in outcomes],
        now=now,
    )


def replace_values(db: Database, values: Mapping[int, Mapping[str, list[str]]]) -> None:
    """Set the extracted values of these pages."""
    checkpoint.keep_parts(db, values)
    sql = "DELETE FROM extractions WHERE page_id IN (SELECT id FROM batch)"
    db.run_batch(sql, "id:int", singles(values))
    _insert_values(db, values)


def _insert_values(db: Database, values: Mapping[int, Mapping[str, list[str]]]) -> None:
    db.run_batch(
        "INSERT INTO extractions SELECT * FROM batch",
        "id:int name:text position:int value:text",
        [
            (id, name, position, value)
            for id, by_name in values.items()
            for name, found in by_name.items()
            for position, value in enumerate(found)
        ],
    )
