"""The bodies that only an archive keeps, in pieces; and the answers that an archive is made of."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import NamedTuple

import zstandard
from sqlalchemy import bindparam, delete, exists, func, select

from crawler.model import Role
from crawler.payloads import Payload
from crawler.store import queries
from crawler.store.database import Database
from crawler.store.expressions import select_fields
from crawler.store.tables import HAS_BODY, frontier, has_role, in_state, pages, payloads


class Archived(NamedTuple):
    """One answer, as the site sent it."""

    url: str
    status: int
    content_type: str | None
    title: str | None
    fetched_at: float
    # A JSON array of "name: value".
    response_headers: str
    # If its body is in `payloads`. Otherwise that is in `bodies`, or there is none.
    payload_hash: str | None
    content_hash: str | None
    roles: int


_IS_WANTED = (
    in_state("done", "failed")
    & ((pages.c.in_scope == 1) | has_role(Role.ASSET))
    # The views of an app are all drawn from one answer.
    & ~frontier.c.url.contains("#")
)
_ANSWERS = pages.join(frontier, frontier.c.id == pages.c.id)
_IS_STORED = select(exists().where(payloads.c.hash == bindparam("hash")))
_PIECE = select(payloads.c.data).where(
    payloads.c.hash == bindparam("hash"), payloads.c.position == bindparam("position")
)


def save(db: Database, new: Iterable[Payload]) -> None:
    # In one order for all workers, or two could each wait for a piece that the other has.
    for payload in sorted(new, key=lambda each: each.hash):
        if db.value(_IS_STORED, hash=payload.hash):
            continue
        for position, piece in enumerate(payload.pieces()):
            row = {"hash": payload.hash, "position": position, "data": zstandard.compress(piece, 1)}
            db.insert(payloads, [row], skip_existing=True)


def drop_unused(db: Database) -> None:
    used = select(pages.c.payload_hash).where(pages.c.payload_hash.is_not(None))
    unused = select(payloads.c.hash).except_(used)
    db.run(delete(payloads).where(payloads.c.hash.in_(unused)))


def count_incomplete(db: Database) -> int:
    """The answers whose headers or whose body, as it was sent, the crawl has not kept."""
    is_as_sent = HAS_BODY & pages.c.rendering.is_distinct_from("added")
    lacks_body = (pages.c.status < 300) & pages.c.payload_hash.is_(None) & ~is_as_sent
    is_incomplete = pages.c.response_headers.is_(None) | lacks_body
    return int(
        db.value(select(func.count()).select_from(_ANSWERS).where(_IS_WANTED, is_incomplete))
    )


def answers(db: Database) -> Iterator[Archived]:
    fields = select_fields(Archived, pages, frontier).select_from(_ANSWERS)
    return starmap(Archived, db.stream(fields.where(_IS_WANTED).order_by(pages.c.id)))


def body_pieces(db: Database, answer: Archived) -> Iterator[bytes]:
    if answer.payload_hash is None:
        yield queries.body(db, answer.content_hash) or b""
        return
    position = 0
    while (data := db.value(_PIECE, hash=answer.payload_hash, position=position)) is not None:
        yield queries.unpacked(data)
        position += 1
