"""Read queries about how far a crawl has come. Each uses an index, so size hardly matters."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, ScalarSelect, bindparam, func, select

from crawler.model import Role
from crawler.store.database import Database, Row
from crawler.store.expressions import select_fields
from crawler.store.tables import (
    IS_READY,
    IS_REDIRECT,
    IS_UNUSUAL,
    edges,
    frontier,
    has_role,
    hosts,
    in_state,
    pages,
)


class Counts(NamedTuple):
    """URLs by state."""

    pending: int
    claimed: int
    done: int
    failed: int
    skipped: int


class HostFigures(NamedTuple):
    """How a host has answered."""

    host: str
    requests: int
    mean_ms: float
    crawl_delay: float
    throttled_to: int | None
    down: bool
    error: str | None
    # `login` or `ban`, if it turns the crawl away.
    shut_out: str | None


def _count(condition: ColumnElement[bool]) -> ScalarSelect[int]:
    return select(func.count()).select_from(frontier).where(condition).scalar_subquery()


_COUNTS = select(
    (_count(IS_READY) + _count(frontier.c.due_at.is_not(None))).label("pending"),
    _count(frontier.c.owner.is_not(None)).label("claimed"),
    _count(IS_UNUSUAL & in_state("failed")).label("failed"),
    _count(in_state("skipped")).label("skipped"),
    select(func.coalesce(func.max(frontier.c.id), 0)).scalar_subquery().label("total"),
)
_MEAN_MS = 1000 * hosts.c.request_seconds / hosts.c.requests
_HOST_FIGURES = select_fields(
    HostFigures,
    hosts,
    host=hosts.c.name,
    mean_ms=_MEAN_MS,
    throttled_to=hosts.c.throttle,
    down=hosts.c.down_since.is_not(None),
).where(hosts.c.requests > 0)
_COMMITTED_AFTER = (
    select(frontier.c.id, frontier.c.url, frontier.c.state, frontier.c.serial)
    .where(frontier.c.serial > bindparam("serial"))
    .order_by(frontier.c.serial, frontier.c.id)
)


def counts(db: Database) -> Counts:
    (row,) = db.rows(_COUNTS)
    # Ids have no gaps, so the one large class need not be counted.
    done = row.total - row.pending - row.claimed - row.failed - row.skipped
    return Counts(row.pending, row.claimed, done, row.failed, row.skipped)


def statuses(db: Database, done: int) -> dict[int, int]:
    rows = db.rows(
        select(frontier.c.state, frontier.c.status, func.count().label("urls"))
        .where(IS_UNUSUAL, frontier.c.state.in_(["done", "failed"]))
        .group_by(frontier.c.state, frontier.c.status)
    )
    found = Counter({200: done - sum(row.urls for row in rows if row.state == "done")})
    for row in rows:
        found[row.status] += row.urls
    return dict(sorted((status, count) for status, count in found.items() if status and count))


def _most_common(
    db: Database, column: ColumnElement[str], among: ColumnElement[bool], most: int | None = None
) -> dict[str, int]:
    grouped = select(column, func.count()).where(among).group_by(column)
    rows = db.rows(grouped.order_by(func.count().desc(), column).limit(most))
    return {value: count for value, count in rows}


def skip_reasons(db: Database) -> dict[str, int]:
    return _most_common(db, frontier.c.reason, in_state("skipped"))


def common_errors(db: Database, most: int) -> dict[str, int]:
    return _most_common(db, frontier.c.error, IS_UNUSUAL & in_state("failed"), most)


def _top_hosts(
    db: Database, by: ColumnElement[Any], most: int, *conditions: ColumnElement[bool]
) -> list[HostFigures]:
    rows = db.rows(_HOST_FIGURES.where(*conditions).order_by(by.desc(), hosts.c.name).limit(most))
    return [HostFigures(*row)._replace(mean_ms=round(row.mean_ms, 1)) for row in rows]


def slowest_hosts(db: Database, most: int) -> list[HostFigures]:
    return _top_hosts(db, _MEAN_MS, most)


def busiest_hosts(db: Database, most: int) -> list[HostFigures]:
    return _top_hosts(db, hosts.c.requests, most)


def delaying_hosts(db: Database, most: int) -> list[HostFigures]:
    return _top_hosts(db, hosts.c.crawl_delay, most, hosts.c.crawl_delay > 0)


def down_hosts(db: Database, most: int) -> list[HostFigures]:
    is_down = hosts.c.down_since.is_not(None) & (hosts.c.has_work == 1)
    return _top_hosts(db, hosts.c.requests, most, is_down)


def limiting_hosts(db: Database, most: int) -> dict[str, float]:
    """The hosts that answer 429, each with the seconds between requests that it seems to allow."""
    is_limiting = (hosts.c.pace > 0) | hosts.c.limited_since.is_not(None)
    rows = db.rows(select(hosts.c.name, hosts.c.pace).where(is_limiting).limit(most))
    return {host.name: host.pace for host in rows}


def behind_login(db: Database) -> int:
    """How many URLs redirect to a login page."""
    form = select(pages.c.login_form).where(pages.c.id == edges.c.target_id).scalar_subquery()
    redirects = select(func.count()).select_from(edges).where(IS_REDIRECT)
    return int(db.value(redirects.where(form == "page")))


def pages_of_start_hosts(db: Database) -> tuple[int, int]:
    """Of those that links lead to: how many are in scope, and how many are not."""
    start = frontier.alias("start")
    start_hosts = select(start.c.host_id).where(has_role(Role.START, start))
    linked = has_role(Role.PAGE) & ~has_role(Role.START) & frontier.c.host_id.in_(start_hosts)
    outside = func.count().filter(in_state("skipped") & (frontier.c.reason == "scope"))
    (row,) = db.rows(select(func.count().label("all"), outside.label("outside")).where(linked))
    return row.all - row.outside, row.outside


def pending_urls(db: Database) -> Iterator[str]:
    left = select(frontier.c.url).where(in_state("pending", "claimed"))
    return (row.url for row in db.stream(left.order_by(frontier.c.priority, frontier.c.id)))


def committed_after(db: Database, serial: int) -> tuple[int, Sequence[Row]]:
    """The latest serial, and the id, URL and state of what was committed after `serial`."""
    rows = db.rows(_COMMITTED_AFTER, serial=serial)
    return (rows[-1].serial if rows else serial), rows
