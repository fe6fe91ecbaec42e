"""Read queries about what a running refresh has cost, measured against its checkpoint."""

from typing import NamedTuple

from crawler.model import Role
from crawler.store.database import Database

# The pages that a visitor could open before the refresh.
_FORMER_PAGES = f"""FROM checkpoint_pages old
    JOIN checkpoint_frontier was ON was.id = old.id
    JOIN frontier f ON f.id = old.id
    LEFT JOIN pages p ON p.id = old.id
    WHERE old.status < 300 AND old.location IS NULL AND old.in_scope = 1
        AND was.state <> 'skipped' AND was.roles & {Role.PAGE} <> 0"""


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


def by_host(db: Database) -> list[HostDamage]:
    rows = db.rows(
        f"""SELECT (SELECT name FROM hosts WHERE id = f.host_id), count(*),
            count(*) FILTER (WHERE f.state = 'done' AND p.status >= 400),
            count(*) FILTER (WHERE f.state = 'failed' AND was.state <> 'failed'),
            count(*) FILTER (WHERE f.reason = 'unlinked')
        {_FORMER_PAGES} GROUP BY f.host_id"""
    )
    return [HostDamage(*row) for row in rows]


def changes(db: Database) -> list[Change]:
    rows = db.packed(
        "f.url, old.content_hash, old.title, p.content_hash, p.title, p.location, f.state = 'done'",
        f"""{_FORMER_PAGES} AND (f.state = 'done' OR f.reason = 'unlinked') AND p.status < 400
        AND (p.location IS NOT NULL OR p.content_hash <> old.content_hash)""",
    )
    return [Change(*row) for row in rows]


def worked_before(db: Database, url_id: int) -> bool:
    sql = "SELECT 1 FROM checkpoint_pages WHERE id = :id AND status < 400"
    return bool(db.value(sql, id=url_id))


def was_page(db: Database, url_id: int) -> bool:
    sql = "SELECT 1 FROM checkpoint_pages WHERE id = :id AND status < 300"
    return bool(db.value(sql, id=url_id))
