"""Writes the answers themselves: pages, anchors, bodies and extracted values."""

import json
from collections.abc import Collection

from crawler.model import Outcome
from crawler.store.database import Database, Row, singles

_PAGE_COLUMNS = """id:int status:int content_type:text encoding:text title:text size:int
    content_hash:text canonical:text noindex:int nofollow:int location:text in_scope:int
    headers:text etag:text last_modified:text fetched_at:real elapsed_ms:int"""


def forget(db: Database, ids: Collection[int], keep_answer: bool = False) -> None:
    parts = {"edges": "source_id", "anchors": "page_id", "extractions": "page_id"}
    for table, key in (parts if keep_answer else parts | {"pages": "id"}).items():
        sql = f"DELETE FROM {table} WHERE {key} IN (SELECT id FROM batch)"
        db.run_batch(sql, "id:int", singles(ids))


def insert(db: Database, outcomes: list[Outcome], now: float) -> None:
    answers = [(outcome, outcome.page) for outcome in outcomes if outcome.page]
    pages: list[Row] = []
    anchors: list[Row] = []
    values: list[Row] = []
    for outcome, page in answers:
        id, parsed = outcome.task.id, page.parsed
        pages.append(
            (
                *(id, outcome.status, page.media_type, parsed.encoding, parsed.title, page.size),
                *(page.content_hash, parsed.canonical, int(parsed.noindex), int(parsed.nofollow)),
                *(page.location, int(page.in_scope), page.headers, page.etag, page.last_modified),
                *(now, round((outcome.elapsed - page.held_up) * 1000)),
            )
        )
        if parsed.anchors is not None:
            anchors.append((id, json.dumps(parsed.anchors)))
        for name, found in parsed.values.items():
            values += [(id, name, position, value) for position, value in enumerate(found)]
    db.run_batch("INSERT INTO pages SELECT * FROM batch", _PAGE_COLUMNS, pages)
    db.run_batch("INSERT INTO anchors SELECT * FROM batch", "id:int names:text", anchors)
    columns = "id:int name:text position:int value:text"
    db.run_batch("INSERT INTO extractions SELECT * FROM batch", columns, values)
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
