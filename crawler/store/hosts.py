"""Hosts: whose turn it is, how many connections each allows, and how healthy it is."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from crawler.config.model import Settings
from crawler.model import Outcome
from crawler.store.database import Database, singles

_LONGEST_PROBE_WAIT = 10
_ALLOWED = """CASE WHEN h.crawl_delay + :delay > 0 OR h.down_since IS NOT NULL THEN 1
    WHEN h.throttle < :connections THEN h.throttle ELSE :connections END"""
_FIELDS = f"""h.id, h.name, h.due_at - :now, h.crawl_delay, {_ALLOWED}, h.answered, h.canary,
    h.first_seconds,    h.down_since IS NOT NULL, h.has_work = 1 AND h.given_up = 0, h.taken,
    (SELECT coalesce(sum(slots), 0) FROM grants WHERE host_id = h.id AND owner <> :owner),
    (SELECT coalesce(sum(slots), 0) FROM grants WHERE host_id = h.id AND owner = :owner)"""


class Host(NamedTuple):
    id: int
    name: str
    # Seconds until it may be asked again; negative once it is due.
    wait: float
    crawl_delay: float
    allowed: int
    answered: int
    canary: str | None
    first_seconds: float | None
    down: bool
    has_work: bool
    taken: int
    granted_to_others: int
    granted: int


def scheme_bit(url: str) -> int:
    return 2 if url.startswith("https:") else 1


def ids(db: Database, names: set[str]) -> dict[str, int]:
    """The ids of these hosts, adding those that are new."""
    rest = "FROM batch CROSS JOIN hosts h WHERE h.name = batch.name"
    found = {n: id for n, id in db.packed_batch("h.name, h.id", rest, "name:text", singles(names))}
    if new := sorted(names.difference(found)):
        rows = list(enumerate(new, (db.value("SELECT max(id) FROM hosts") or 0) + 1))
        sql = "INSERT INTO hosts (id, name, due_at) SELECT id, name, :now FROM batch"
        db.run_batch(sql, "id:int name:text", rows, now=db.now())
        found |= {name: id for id, name in rows}
    return found


def wake(db: Database, host_ids: Iterable[int], has_work: int = 1) -> None:
    db.run_batch(
        """UPDATE hosts SET has_work = :has_work
        FROM batch WHERE hosts.id = batch.id AND has_work <> :has_work""",
        "id:int",
        singles(host_ids),
        has_work=has_work,
    )


def held_and_due(
    db: Database, settings: Settings, owner: str, seat: tuple[int, int], now: float, most: int
) -> tuple[list[Host], list[Host]]:
    """The hosts that a worker has a grant for, and those next in turn that it has a share of."""
    rows = db.packed(
        _FIELDS,
        f"""FROM (
            SELECT host_id AS id FROM grants WHERE owner = :owner
            UNION SELECT id FROM (
                SELECT id FROM hosts h WHERE has_work = 1 AND given_up = 0 AND due_at <= :now
                    AND (id + :rank) % :workers < {_ALLOWED}
                    AND NOT EXISTS (SELECT 1 FROM grants WHERE host_id = h.id AND owner = :owner)
                ORDER BY due_at LIMIT :most
            ) due
        ) chosen CROSS JOIN hosts h WHERE h.id = chosen.id""",
        owner=owner,
        rank=seat[0],
        workers=seat[1],
        now=now,
        most=most,
        delay=settings.delay,
        connections=settings.connections,
    )
    found = sorted((Host(*row) for row in rows), key=lambda host: host.wait)
    return [host for host in found if host.granted], [host for host in found if not host.granted]


def set_grants(db: Database, owner: str, slots: Mapping[int, int]) -> None:
    db.run_batch(
        "DELETE FROM grants WHERE owner = :owner AND host_id IN (SELECT id FROM batch)",
        "id:int",
        singles(id for id, count in slots.items() if not count),
        owner=owner,
    )
    db.run_batch(
        """INSERT INTO grants SELECT id, :owner, slots FROM batch WHERE true
        ON CONFLICT (host_id, owner) DO UPDATE SET slots = excluded.slots""",
        "id:int slots:int",
        [(id, count) for id, count in slots.items() if count],
        owner=owner,
    )


def postpone(db: Database, times: Mapping[int, float]) -> None:
    """Let no request start before these times, which also sends the hosts to the queue's end."""
    db.run_batch(
        """UPDATE hosts SET due_at = batch.due_at
        FROM batch WHERE hosts.id = batch.id AND hosts.due_at < batch.due_at""",
        "id:int due_at:real",
        list(times.items()),
    )


def set_throttles(db: Database, throttles: Mapping[int, int | None]) -> None:
    sql = "UPDATE hosts SET throttle = batch.throttle FROM batch WHERE hosts.id = batch.id"
    db.run_batch(sql, "id:int throttle:int", list(throttles.items()))


@dataclass(slots=True)
class _Health:
    requests: int = 0
    seconds: float = 0
    given_back: int = 0
    answered: int = 0
    canary: str | None = None
    first_seconds: float | None = None
    # The latest evidence: an error if the host is down, "" if it is up.
    outage: str | None = None


def record_health(
    db: Database, settings: Settings, outcomes: Collection[Outcome], now: float
) -> None:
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
        [
            (
                id,
                h.requests,
                h.seconds,
                h.given_back,
                h.answered,
                h.canary,
                h.first_seconds,
                h.outage,
            )
            for id, h in health.items()
        ],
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


def recount(db: Database) -> None:
    """Set `taken` and `has_work` from the frontier, after a change to many of its rows."""
    db.run("UPDATE hosts SET taken = 0, has_work = 0")
    db.run(
        """UPDATE hosts SET taken = counts.taken, has_work = counts.has_work FROM (
            SELECT host_id, count(*) FILTER (WHERE state <> 'pending') AS taken,
                max(CASE WHEN state = 'pending' THEN 1 ELSE 0 END) AS has_work
            FROM frontier WHERE state <> 'skipped' GROUP BY host_id
        ) counts WHERE hosts.id = counts.host_id"""
    )
