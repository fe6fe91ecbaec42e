"""Hosts: whose turn it is, and how many connections each allows."""

from collections.abc import Collection, Mapping
from itertools import starmap
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Double,
    Integer,
    Select,
    bindparam,
    case,
    delete,
    exists,
    func,
    or_,
    select,
    union,
    update,
)

from crawler.config.model import Settings
from crawler.store.database import Database
from crawler.store.expressions import batch_rows, in_batch, select_fields
from crawler.store.tables import HAS_WORK, IS_READY, constant, frontier, grants, hosts, in_state

# At a slower pace than this one connection is enough, and keeps the requests evenly spaced.
_PACE_FOR_ONE_CONNECTION = 0.1
# A host is large once so many of its URLs have been taken, and while more than that are ready.
_URLS_OF_LARGE_HOST = 64
_HTTP_BIT = 1
_HTTPS_BIT = 2


class Host(NamedTuple):
    """A host as one worker saw it in its last commit."""

    id: int
    name: str
    # Seconds until it may be asked again; negative once it is due.
    wait: float = 0
    crawl_delay: float = 0
    # Seconds from one request's start to the next, over all workers, to stay in its rate limit.
    pace: float = 0
    # The connections that it allows all workers, and those that are in use.
    allowed: int = 1
    granted: int = 0
    granted_to_others: int = 0
    # The bits of the schemes on which it has answered.
    answered: int = 0
    canary: str | None = None
    first_seconds: float | None = None
    is_down: bool = False
    given_up: bool = False
    has_work: bool = True
    taken: int = 0
    is_large: bool = False


class Seat(NamedTuple):
    """A worker's place among the live ones. It decides the worker's share of each host."""

    rank: int
    workers: int


def scheme_bit(url: str) -> int:
    return _HTTPS_BIT if url.startswith("https:") else _HTTP_BIT


_NOW = bindparam("now", type_=Double)
_IS_OWNERS = grants.c.owner == bindparam("worker")


def _allowed_connections() -> ColumnElement[int]:
    most = bindparam("connections", type_=Integer)
    needs_only_one = or_(
        hosts.c.crawl_delay + bindparam("delay") > 0,
        hosts.c.down_since.is_not(None),
        hosts.c.limited_since.is_not(None),
        hosts.c.pace > _PACE_FOR_ONE_CONNECTION,
    )
    return case((needs_only_one, 1), (hosts.c.throttle < most, hosts.c.throttle), else_=most)


def _is_large() -> ColumnElement[bool]:
    ready = select(frontier.c.id).where(frontier.c.host_id == hosts.c.id, IS_READY)
    has_many_ready = ready.offset(constant(_URLS_OF_LARGE_HOST)).exists()
    return (hosts.c.taken >= _URLS_OF_LARGE_HOST) & has_many_ready


def _select_held_and_due() -> Select[Any]:
    allowed = _allowed_connections()
    of_host = grants.c.host_id == hosts.c.id
    granted = select(func.coalesce(func.sum(grants.c.slots), 0)).where(of_host)
    place = (hosts.c.id + bindparam("rank")) % bindparam("workers")
    due = (
        select(hosts.c.id)
        .where(HAS_WORK, hosts.c.due_at <= _NOW, place < allowed)
        .where(~exists().where(of_host, _IS_OWNERS))
        .order_by(hosts.c.due_at)
        .limit(bindparam("most"))
        .subquery("due")
    )
    chosen = union(select(grants.c.host_id).where(_IS_OWNERS), select(due.c.id))
    fields = select_fields(
        Host,
        hosts,
        wait=hosts.c.due_at - _NOW,
        allowed=allowed,
        granted=granted.where(_IS_OWNERS).scalar_subquery(),
        granted_to_others=granted.where(~_IS_OWNERS).scalar_subquery(),
        is_down=hosts.c.down_since.is_not(None),
        has_work=HAS_WORK,
        is_large=_is_large(),
    )
    return fields.where(hosts.c.id.in_(chosen)).order_by(hosts.c.due_at)


_HELD_AND_DUE = _select_held_and_due()
_IDS = select(hosts.c.name, hosts.c.id).where(in_batch(hosts.c.name))
_LAST_ID = select(func.coalesce(func.max(hosts.c.id), 0))
_WAKE = update(hosts).where(in_batch(hosts.c.id), hosts.c.has_work == 0).values(has_work=1)
_MARK_IDLE = update(hosts).where(in_batch(hosts.c.id), hosts.c.has_work == 1).values(has_work=0)
_END_GRANTS = delete(grants).where(in_batch(grants.c.host_id), _IS_OWNERS)
_changes = batch_rows(hosts.c.id, hosts.c.taken)
_ADD_TAKEN = (
    update(hosts).where(hosts.c.id == _changes.c.id).values(taken=hosts.c.taken + _changes.c.taken)
)
_times = batch_rows(hosts.c.id, hosts.c.due_at)
_POSTPONE = (
    update(hosts)
    .where(hosts.c.id == _times.c.id, hosts.c.due_at < _times.c.due_at)
    .values(due_at=_times.c.due_at)
)


def host_ids(db: Database, names: set[str]) -> dict[str, int]:
    """The ids of these hosts, adding those that are new."""
    found = {host.name: host.id for host in db.rows_for_batch(_IDS, list(names))}
    if new_names := sorted(names.difference(found)):
        new = {name: id for id, name in enumerate(new_names, db.value(_LAST_ID) + 1)}
        now = db.now()
        db.insert(hosts, [{"id": id, "name": name, "due_at": now} for name, id in new.items()])
        found |= new
    return found


def wake(db: Database, ids: Collection[int]) -> None:
    db.run_batch(_WAKE, list(ids))


def mark_idle(db: Database, ids: Collection[int]) -> None:
    db.run_batch(_MARK_IDLE, list(ids))


def add_taken(db: Database, changes: Mapping[int, int]) -> None:
    db.run_batch(_ADD_TAKEN, [{"id": id, "taken": change} for id, change in changes.items()])


def held_and_due(
    db: Database, settings: Settings, owner: str, seat: Seat, now: float, most: int
) -> tuple[list[Host], list[Host]]:
    """The hosts that a worker has a grant for, and those next in turn that it has a share of."""
    rows = db.rows(
        _HELD_AND_DUE,
        worker=owner,
        rank=seat.rank,
        workers=seat.workers,
        now=now,
        most=most,
        delay=settings.delay,
        connections=settings.connections,
    )
    found = list(starmap(Host, rows))
    return [host for host in found if host.granted], [host for host in found if not host.granted]


def set_grants(db: Database, owner: str, slots: Mapping[int, int]) -> None:
    db.run_batch(_END_GRANTS, [id for id, count in slots.items() if not count], worker=owner)
    granted = [{"host_id": id, "owner": owner, "slots": n} for id, n in slots.items() if n]
    db.upsert(grants, granted)


def postpone(db: Database, times: Mapping[int, float]) -> None:
    """Let no request start before these times, which also sends the hosts to the queue's end."""
    db.run_batch(_POSTPONE, [{"id": id, "due_at": time} for id, time in times.items()])


def set_throttles(db: Database, allowed: Mapping[int, int], connections: int) -> None:
    """A host that is allowed all `connections` again is no longer throttled."""
    rows = [{"id": id, "throttle": n if n < connections else None} for id, n in allowed.items()]
    db.update(hosts, rows)


def recount(db: Database) -> None:
    """Set `taken` and `has_work` from the frontier, after a change to many of its rows."""
    counts = (
        select(
            frontier.c.host_id,
            func.count().filter(~in_state("pending")).label("taken"),
            func.max(case((IS_READY, constant(1)), else_=constant(0))).label("has_work"),
        )
        .where(~in_state("skipped"))
        .group_by(frontier.c.host_id)
        .subquery()
    )
    db.run(update(hosts).values(taken=0, has_work=0))
    db.run(
        update(hosts)
        .where(hosts.c.id == counts.c.host_id)
        .values(taken=counts.c.taken, has_work=counts.c.has_work)
    )
