"""The stored robots.txt of each origin, fetched by one worker for all."""

from collections.abc import Collection
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select, update

from crawler.config.start import base_on
from crawler.model import Outcome, RobotsTask, Role
from crawler.parse.robots import Robots
from crawler.store.database import Database
from crawler.store.expressions import in_batch, select_fields
from crawler.store.graph import Graph
from crawler.store.hosts import postpone
from crawler.store.tables import hosts, robots
from crawler.urls import host_of, origin_of, resolve

LIFETIME = 24 * 3600


class StoredRobots(NamedTuple):
    """An origin's row in `robots`."""

    origin: str
    owner: str | None
    attempts: int
    fetched_at: float | None
    body: str | None
    reason: str | None
    error: str | None


_BY_ORIGIN = select_fields(StoredRobots, robots).where(in_batch(robots.c.origin))
_BODY = select(robots.c.body).where(robots.c.origin == bindparam("origin"))


def read_or_claim(
    db: Database, owner: str, origins: Collection[str], now: float
) -> tuple[list[StoredRobots], list[StoredRobots]]:
    """Those that are fresh, and those that `owner` must now fetch. Others are on their way."""
    db.insert(robots, [{"origin": origin} for origin in origins], skip_existing=True)
    fresh = []
    claimed = []
    for stored in starmap(StoredRobots, db.rows_for_batch(_BY_ORIGIN, list(origins))):
        if stored.fetched_at and now - stored.fetched_at < LIFETIME:
            fresh.append(stored)
        elif stored.owner in (None, owner):
            claimed.append(stored)
    set_owner(db, owner, [stored.origin for stored in claimed])
    return fresh, claimed


def set_owner(db: Database, owner: str | None, origins: Collection[str]) -> None:
    db.update(robots, [{"origin": origin, "owner": owner} for origin in origins])


def release_all(db: Database, owner: str) -> None:
    db.run(update(robots).where(robots.c.owner == owner).values(owner=None))


def save(db: Database, graph: Graph, outcomes: Collection[Outcome[RobotsTask]], now: float) -> None:
    read = [outcome for outcome in outcomes if outcome.robots_text is not None]
    unread = [outcome for outcome in outcomes if outcome.robots_text is None]
    # When a fetch fails, the rules from before stay in force, as RFC 9309 allows.
    db.update(robots, [_after_attempt(outcome, now) for outcome in unread])
    db.update(robots, [_after_attempt(o, now) | {"body": o.robots_text} for o in read])
    for outcome in read:
        rules = Robots(outcome.robots_text or "")
        if graph.admission.settings.robots:
            _set_crawl_delay(db, outcome.task, rules, now)
        seed_sitemaps(graph, origin_of(outcome.task.url), rules)


def _after_attempt(outcome: Outcome[RobotsTask], now: float) -> dict[str, Any]:
    row = {
        "origin": origin_of(outcome.task.url),
        "owner": None,
        "attempts": outcome.task.attempts,
        "fetched_at": None,
        # A server that answers, but not with its rules, allows nothing.
        "reason": outcome.reason or ("robots" if outcome.status else None),
        "error": outcome.error or outcome.detail,
    }
    if outcome.ends_task:
        return row | {"attempts": 0, "fetched_at": now}
    if outcome.uses_attempt:
        return row | {"attempts": outcome.task.attempts + 1}
    return row


def _set_crawl_delay(db: Database, task: RobotsTask, rules: Robots, now: float) -> None:
    """A host has a robots.txt for each scheme, and the longer delay holds."""
    other_scheme = "http" if task.url.startswith("https:") else "https"
    other_body = db.value(_BODY, origin=f"{other_scheme}://{host_of(task.url)}")
    delay = max(rules.crawl_delay, Robots(other_body or "").crawl_delay)
    db.update(hosts, [{"id": task.host_id, "crawl_delay": delay}])
    if delay:
        postpone(db, {task.host_id: now + delay})


def seed_sitemaps(graph: Graph, origin: str, rules: Robots) -> None:
    admission = graph.admission
    if admission.settings.sitemaps and admission.scope.covers_host(host_of(origin)):
        base = base_on(origin, admission.settings.folder_origin)
        urls = [resolve(origin + "/", href) for href in rules.sitemaps or [f"{base}/sitemap.xml"]]
        graph.seed([url for url in urls if url], Role.SITEMAP)
