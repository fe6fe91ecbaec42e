"""Records what a batch of outcomes says of its hosts: latency, pauses and outages."""

from collections.abc import Collection
from dataclasses import dataclass

from crawler.config.model import Settings
from crawler.model import Outcome
from crawler.store.database import Database, singles
from crawler.store.hosts import postpone, scheme_bit

_LONGEST_PROBE_WAIT = 10


@dataclass
class _Health:
    """In the order of the batch's columns."""

    requests: int = 0
    seconds: float = 0
    given_back: int = 0
    answered: int = 0
    canary: str | None = None
    first_seconds: float | None = None
    # The latest evidence: an error if the host is down, "" if it is up.
    outage: str | None = None


def record(db: Database, settings: Settings, outcomes: Collection[Outcome], now: float) -> None:
    health: dict[int, _Health] = {}
    pauses: dict[int, float] = {}
    for outcome in outcomes:
        task = outcome.task
        host = health.get(task.host_id) or health.setdefault(task.host_id, _Health())
        host.requests += outcome.elapsed > 0
        host.seconds += outcome.elapsed
        host.given_back += bool(task.id) and outcome.verdict in ("retry", "outage", "skipped")
        if outcome.pause:
            pauses[task.host_id] = max(pauses.get(task.host_id, 0), now + outcome.pause)
        if outcome.verdict == "outage":
            host.outage = outcome.error
        elif outcome.verdict in ("done", "unchanged"):
            host.outage = ""
            host.answered |= scheme_bit(task.url)
            if task.id and outcome.status == 200:
                host.canary = task.url
                host.first_seconds = host.first_seconds or outcome.elapsed
    db.run_batch(
        """UPDATE hosts SET requests = hosts.requests + b.requests,
            request_seconds = request_seconds + b.seconds, taken = taken - b.given_back,
            answered = hosts.answered | b.answered, canary = coalesce(b.canary, hosts.canary),
            first_seconds = coalesce(hosts.first_seconds, b.first),
            error = nullif(coalesce(b.outage, error), ''),
            down_since = CASE WHEN b.outage = '' THEN NULL
                WHEN b.outage IS NULL THEN down_since ELSE coalesce(down_since, :now) END,
            given_up = CASE WHEN b.outage IS NULL THEN given_up
                WHEN b.outage <> '' AND :now - coalesce(down_since, :now) >= :most THEN 1 ELSE 0 END
        FROM batch b WHERE hosts.id = b.id""",
        """id:int requests:int seconds:real given_back:int answered:int canary:text first:real
        outage:text""",
        [(id, *vars(host).values()) for id, host in health.items()],
        now=now,
        most=settings.max_outage,
    )
    for id, down_since in db.packed_batch(
        "h.id, h.down_since",
        "FROM batch CROSS JOIN hosts h WHERE h.id = batch.id",
        "id:int",
        singles(id for id, host in health.items() if host.outage),
    ):
        probe_wait = min((now - down_since) / 4, _LONGEST_PROBE_WAIT)
        pauses[id] = max(pauses.get(id, 0), now + probe_wait)
    postpone(db, pauses)
