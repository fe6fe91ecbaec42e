"""Hosts: whose turn it is, and how many connections each allows."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from crawler.config.model import Settings
from crawler.store.database import Database, singles

# At a slower pace than this one connection is enough, and keeps the requests evenly spaced.
_PACE_FOR_ONE_CONNECTION = 0.1
_ALLOWED = f"""CASE WHEN h.crawl_delay + :delay > 0 OR h.down_since IS NOT NULL
        OR h.limited_since IS NOT NULL OR h.pace > {_PACE_FOR_ONE_CONNECTION} THEN 1
    WHEN h.throttle < :connections THEN h.throttle ELSE :connections END"""
_FIELDS = f"""h.id, h.name, h.due_at - :now, h.crawl_delay, {_ALLOWED}, h.answered, h.canary,
    h.first_seconds, h.down_since IS NOT NULL, h.has_work = 1 AND h.given_up = 0, h.taken,
    (SELECT coalesce(sum(slots), 0) FROM grants WHERE host_id = h.id AND owner <> :owner),
    (SELECT coalesce(sum(slots), 0) FROM grants WHERE host_id = h.id AND owner = :owner), h.pace"""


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
    # Seconds from one request's start to the next, over all workers, to stay in its rate limit.
    pace: float = 0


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
