"""The stored robots.txt of each origin, fetched by one worker for all."""

from collections.abc import Collection
from typing import NamedTuple

from crawler.model import Outcome, Role, Task
from crawler.parse.robots import Robots
from crawler.store import hosts
from crawler.store.database import Database, singles
from crawler.store.graph import Graph
from crawler.urls import host_of, origin_of, resolve

LIFETIME = 24 * 3600


class StoredRobots(NamedTuple):
    origin: str
    owner: str | None
    attempts: int
    fetched_at: float | None
    body: str | None
    reason: str | None
    error: str | None


def read_or_claim(
    db: Database, owner: str, origins: Collection[str], now: float
) -> tuple[list[StoredRobots], list[StoredRobots]]:
    """Those that are fresh, and those that `owner` must now fetch. Others are on their way."""
    db.run_batch(
        "INSERT INTO robots (origin) SELECT origin FROM batch WHERE true ON CONFLICT DO NOTHING",
        "origin:text",
        singles(origins),
    )
    fresh, claimed = [], []
    for row in db.packed_batch(
        ", ".join(f"r.{name}" for name in StoredRobots._fields),
        "FROM batch CROSS JOIN robots r WHERE r.origin = batch.origin",
        "origin:text",
        singles(origins),
    ):
        stored = StoredRobots(*row)
        if stored.fetched_at and now - stored.fetched_at < LIFETIME:
            fresh.append(stored)
        elif stored.owner in (None, owner):
            claimed.append(stored)
    set_owner(db, owner, [stored.origin for stored in claimed])
    return fresh, claimed


def set_owner(db: Database, owner: str | None, origins: Collection[str]) -> None:
    sql = "UPDATE robots SET owner = :owner WHERE origin IN (SELECT origin FROM batch)"
    db.run_batch(sql, "origin:text", singles(origins), owner=owner)


def save(db: Database, graph: Graph, outcomes: Collection[Outcome], now: float) -> None:
    # When a fetch fails, the rules from before stay in force, as RFC 9309 allows.
    db.run_batch(
        """UPDATE robots SET owner = NULL, attempts = batch.attempts, fetched_at = batch.fetched_at,
            body = coalesce(batch.body, robots.body), reason = batch.reason, error = batch.error
        FROM batch WHERE robots.origin = batch.origin""",
        "origin:text attempts:int fetched_at:real body:text reason:text error:text",
        [
            (
                origin_of(outcome.task.url),
                0 if ended else outcome.task.attempts + (outcome.verdict == "retry"),
                now if ended else None,
                outcome.robots_text,
                outcome.reason or ("robots" if outcome.status else None),
                outcome.error or outcome.detail,
            )
            for outcome in outcomes
            for ended in [outcome.verdict not in ("retry", "outage")]
        ],
    )
    settings = graph.admission.settings
    for outcome in outcomes:
        if outcome.robots_text is None:
            continue
        robots = Robots(outcome.robots_text)
        if settings.robots:
            _set_crawl_delay(db, outcome.task, robots, now)
        seed_sitemaps(graph, origin_of(outcome.task.url), robots)


def _set_crawl_delay(db: Database, task: Task, robots: Robots, now: float) -> None:
    """A host has a robots.txt for each scheme, and the longer delay holds."""
    other = f"{'http' if task.url.startswith('https') else 'https'}://{host_of(task.url)}"
    body = db.value("SELECT body FROM robots WHERE origin = :other", other=other)
    delay = max(robots.crawl_delay, Robots(body or "").crawl_delay)
    db.run("UPDATE hosts SET crawl_delay = :delay WHERE id = :id", id=task.host_id, delay=delay)
    if delay:
        hosts.postpone(db, {task.host_id: now + delay})


def seed_sitemaps(graph: Graph, origin: str, robots: Robots) -> None:
    admission = graph.admission
    if admission.settings.sitemaps and admission.scope.covers_host(host_of(origin)):
        urls = [resolve(origin + "/", href) for href in robots.sitemaps or ["/sitemap.xml"]]
        graph.seed([url for url in urls if url], Role.SITEMAP)
