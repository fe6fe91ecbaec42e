"""Read queries about what a running refresh has cost, measured against its checkpoint."""

from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import Select, func, select

from crawler.model import Role
from crawler.store.database import Database
from crawler.store.expressions import select_fields
from crawler.store.tables import CHECKPOINT_OF, frontier, has_role, hosts, in_state, pages

_old_pages = CHECKPOINT_OF[pages]
_old_frontier = CHECKPOINT_OF[frontier]
_IS_UNLINKED = frontier.c.reason == "unlinked"


class HostDamage(NamedTuple):
    """Of a host's former pages, how many have met each fate."""

    host: str
    pages: int
    gone: int
    refused: int
    unlinked: int


class Change(NamedTuple):
    """A former page that has another answer now."""

    url: str
    old_hash: str | None
    old_title: str | None
    content_hash: str | None
    title: str | None
    location: str | None
    is_linked: bool


def _of_former_pages(fields: Select[Any]) -> Select[Any]:
    """Those that a visitor could open before the refresh."""
    return (
        fields.select_from(_old_pages)
        .join(_old_frontier, _old_frontier.c.id == _old_pages.c.id)
        .join(frontier, frontier.c.id == _old_pages.c.id)
        .outerjoin(pages, pages.c.id == _old_pages.c.id)
        .where(_old_pages.c.status < 300, _old_pages.c.location.is_(None))
        .where(_old_pages.c.in_scope == 1, _old_frontier.c.state != "skipped")
        .where(has_role(Role.PAGE, _old_frontier))
    )


def by_host(db: Database) -> list[HostDamage]:
    fields = select_fields(
        HostDamage,
        host=select(hosts.c.name).where(hosts.c.id == frontier.c.host_id).scalar_subquery(),
        pages=func.count(),
        gone=func.count().filter(in_state("done"), pages.c.status >= 400),
        refused=func.count().filter(in_state("failed"), _old_frontier.c.state != "failed"),
        unlinked=func.count().filter(_IS_UNLINKED),
    )
    return list(starmap(HostDamage, db.rows(_of_former_pages(fields).group_by(frontier.c.host_id))))


def changes(db: Database) -> list[Change]:
    fields = select_fields(
        Change,
        pages,
        frontier,
        old_hash=_old_pages.c.content_hash,
        old_title=_old_pages.c.title,
        is_linked=in_state("done"),
    )
    differs = pages.c.location.is_not(None) | (pages.c.content_hash != _old_pages.c.content_hash)
    has_answered = (in_state("done") | _IS_UNLINKED) & (pages.c.status < 400)
    return list(starmap(Change, db.rows(_of_former_pages(fields).where(has_answered, differs))))


def old_status(db: Database, url_id: int) -> int | None:
    status: int | None = db.value(select(_old_pages.c.status).where(_old_pages.c.id == url_id))
    return status
