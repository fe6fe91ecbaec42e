"""Read queries about how far a crawl has come. Each uses an index, so size hardly matters."""

from collections.abc import Iterator
from typing import NamedTuple

from crawler.model import Role
from crawler.store.database import Database, Row

_UNUSUAL = "(status <> 200 OR state = 'failed')"


class Counts(NamedTuple):
    pending: int
    claimed: int
    done: int
    failed: int
    skipped: int


def counts(db: Database) -> Counts:
    def count(condition: str) -> str:
        return f"(SELECT count(*) FROM frontier WHERE {condition})"

    ready, waiting, claimed, failed, skipped, total = db.rows(
        f"""SELECT {count("state = 'pending' AND due_at IS NULL")}, {count("due_at IS NOT NULL")},
            {count("owner IS NOT NULL")}, {count(_UNUSUAL + " AND state = 'failed'")},
            {count("state = 'skipped'")}, (SELECT coalesce(max(id), 0) FROM frontier)"""
    )[0]
    # Ids have no gaps, so the one large class need not be counted.
    done = total - ready - waiting - claimed - failed - skipped
    return Counts(ready + waiting, claimed, done, failed, skipped)


def statuses(db: Database, done: int) -> dict[int, int]:
    rows = db.rows(
        f"""SELECT state, status, count(*) FROM frontier
        WHERE {_UNUSUAL} AND state IN ('done', 'failed') GROUP BY state, status"""
    )
    found = {200: done - sum(count for state, _, count in rows if state == "done")}
    for _, status, count in rows:
        found[status] = found.get(status, 0) + count
    return dict(sorted((status, count) for status, count in found.items() if status and count))


def skip_reasons(db: Database) -> dict[str, int]:
    sql = "SELECT reason, count(*) FROM frontier WHERE state = 'skipped' GROUP BY reason"
    return {reason: count for reason, count in sorted(db.rows(sql), key=lambda row: -row[1])}


def common_errors(db: Database, most: int) -> list[Row]:
    return db.rows(
        f"""SELECT error, count(*) FROM frontier WHERE {_UNUSUAL} AND state = 'failed'
        GROUP BY error ORDER BY 2 DESC, 1 LIMIT :most""",
        most=most,
    )


class HostFigures(NamedTuple):
    host: str
    requests: int
    mean_ms: float
    crawl_delay: float
    throttled_to: int | None
    down: bool
    error: str | None
    # `login` or `ban`, if it turns the crawl away.
    shut_out: str | None


def _hosts(db: Database, rest: str, most: int) -> list[HostFigures]:
    rows = db.rows(
        f"""SELECT name, requests, 1000 * request_seconds / requests, crawl_delay, throttle,
            down_since, error, shut_out FROM hosts WHERE requests > 0 {rest}, name LIMIT :most""",
        most=most,
    )
    return [
        HostFigures(n, r, round(ms, 1), d, t, bool(down), *why)
        for n, r, ms, d, t, down, *why in rows
    ]


def slowest_hosts(db: Database, most: int) -> list[HostFigures]:
    return _hosts(db, "ORDER BY 3 DESC", most)


def busiest_hosts(db: Database, most: int) -> list[HostFigures]:
    return _hosts(db, "ORDER BY requests DESC", most)


def delaying_hosts(db: Database, most: int) -> list[HostFigures]:
    return _hosts(db, "AND crawl_delay > 0 ORDER BY crawl_delay DESC", most)


def down_hosts(db: Database, most: int) -> list[HostFigures]:
    return _hosts(db, "AND down_since IS NOT NULL AND has_work = 1 ORDER BY requests DESC", most)


def limiting_hosts(db: Database, most: int) -> dict[str, float]:
    """The hosts that answer 429, each with the seconds between requests that it seems to allow."""
    sql = "SELECT name, pace FROM hosts WHERE pace > 0 OR limited_since IS NOT NULL LIMIT :most"
    return {name: pace for name, pace in db.rows(sql, most=most)}


def behind_login(db: Database) -> int:
    """How many URLs redirect to a login page."""
    sql = """SELECT count(*) FROM edges e JOIN pages p ON p.id = e.target_id
        WHERE e.kind = 'redirect' AND p.login_form = 'page'"""
    return int(db.value(sql))


def start_urls(db: Database) -> list[Row]:
    """The start URLs and where they redirect: url, state, reason, detail, status, error."""
    return db.rows(
        f"""SELECT url, state, reason, detail, status, error FROM frontier
        WHERE roles & {Role.START} <> 0 ORDER BY id LIMIT 100"""
    )


def pending_urls(db: Database) -> Iterator[str]:
    sql = "SELECT url FROM frontier WHERE state IN ('pending', 'claimed') ORDER BY priority, id"
    return (url for (url,) in db.stream(sql))


def committed_after(db: Database, serial: int) -> tuple[int, list[Row]]:
    """The latest serial, and the id, URL and state of what was committed after `serial`."""
    rows = db.rows(
        "SELECT id, url, state, serial FROM frontier WHERE serial > :serial ORDER BY serial, id",
        serial=serial,
    )
    return (rows[-1][3] if rows else serial), [row[:3] for row in rows]
